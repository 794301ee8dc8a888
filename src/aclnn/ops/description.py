"""An operator's dtypes and roundings in words, for its docstring, `aclnn ops` and the reference."""

import json
from collections import defaultdict
from collections.abc import Callable, Collection, Hashable, Iterable, Sequence
from functools import cache
from pathlib import Path
from typing import TypeVar

from aclnn.core.chips import REPRESENTATIVES, ByChip
from aclnn.core.dtypes import DType
from aclnn.ops.declaration import Operator
from aclnn.ops.signature import Param

ROUNDINGS = Path(__file__).with_name("roundings.json")
"""`python -m tools.reference` reads them off the operators' graphs."""

CHIP_NAMES = ("310B", "310P", "910A", "A2", "A3", "950")  # in the order of REPRESENTATIVES
_CHIP_RANGES = {
    CHIP_NAMES: "",
    CHIP_NAMES[3:]: "from A2 on",
    CHIP_NAMES[:3]: "before A2",
    CHIP_NAMES[:-1]: "before the 950",
    (*CHIP_NAMES[:2], *CHIP_NAMES[3:]): "on all but 910A",
}
SHORTHANDS = {
    "ints": "INT8 INT16 INT32 INT64 UINT8",
    "wide uints": "UINT16 UINT32 UINT64",
    "complex": "COMPLEX64 COMPLEX128",
    "FP8": "FLOAT8_E5M2 FLOAT8_E4M3FN",
    "FP4": "FLOAT4_E2M1 FLOAT4_E1M2",
}

T = TypeVar("T")
K = TypeVar("K", bound=Hashable)


def grouped(items: Iterable[T], key: Callable[[T], K]) -> dict[K, list[T]]:
    groups = defaultdict(list)
    for item in items:
        groups[key(item)].append(item)
    return dict(groups)


def chips_text(chips: Collection[str]) -> str:
    """Nothing for all six."""
    in_order = tuple(name for name in CHIP_NAMES if name in chips)
    return _CHIP_RANGES.get(in_order, f"on {', '.join(in_order)}")


def dtypes_text(supported: ByChip, *, is_shortened: bool = False) -> str:
    """What every chip takes, and then what only some do."""

    def chips_taking(dtype: DType) -> tuple[str, ...]:
        return tuple(name for name, chip in zip(CHIP_NAMES, REPRESENTATIVES, strict=True) if dtype in supported[chip])

    by_chips = grouped(filter(chips_taking, DType), chips_taking)
    parts = []
    for chips in sorted(by_chips, key=lambda chips: (-len(chips), list(map(CHIP_NAMES.index, chips)))):
        names, where = [dtype.name for dtype in by_chips[chips]], chips_text(chips)
        parts.append(f"{where}: " * bool(where) + ", ".join(_shortened(names) if is_shortened else names))
    return "; ".join(parts) or "no chip"


def _shortened(names: Sequence[str]) -> Sequence[str]:
    for shorthand, members in SHORTHANDS.items():
        if set(members.split()) <= set(names):
            names = list(dict.fromkeys(shorthand if name in members.split() else name for name in names))
    return names


def dtype_lines(operator: Operator, name_of: Callable[[Param], str], *, is_shortened: bool = False) -> list[str]:
    """Parameters with the same list share a line."""
    texts = {param: dtypes_text(param.dtypes, is_shortened=is_shortened) for param in operator.params if param.dtypes}
    alike = grouped(texts, texts.__getitem__)
    return [f"{', '.join(f'`{name_of(param)}`' for param in params)}: {text}" for text, params in alike.items()]


def rounding_of(operator: Operator) -> str:
    """Nothing for an operator that was declared outside the package."""
    return _roundings().get(operator.name, "")


@cache
def _roundings() -> dict[str, str]:
    table: dict[str, str] = json.loads(ROUNDINGS.read_text("utf-8"))
    return table
