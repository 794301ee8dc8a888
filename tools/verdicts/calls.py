"""A call, and its notation in reports, hints and samples: `A2 f16[2,3]/[1,2]+4@NCL#[12] -1 f64:0.5 (b[2];-) -`.

That is the chip and the C arguments. A tensor has its dtype and shape, and then whichever of its strides and offset,
format and storage shape are not the plain ones. A scalar has its dtype and value. `-` is a null pointer.
"""

import json
import re
from collections.abc import Sequence
from typing import Any, NamedTuple

from aclnn.core.chips import REPRESENTATIVES, Chip
from aclnn.core.dtypes import DType
from aclnn.core.scalar import Scalar, make_scalar
from aclnn.core.spec import Format, Spec, raw_spec, row_major
from aclnn.ops.declaration import Operator
from aclnn.ops.kinds import Item, ParamKind
from aclnn.plans.operands import Arguments

CHIPS = dict(zip(("310B", "310P", "910A", "A2", "A3", "950"), REPRESENTATIVES, strict=True))
CHIP_NAMES = {chip: name for name, chip in CHIPS.items()}

_SHORTER = {"FLOAT": "f32", "DOUBLE": "f64", "BOOL": "b", "FLOAT16": "f16", "DT_UNDEFINED": "undefined"}
DTYPE_NAMES = {
    dtype: _SHORTER.get(dtype.name) or re.sub(r"^(?:(I)NT|(U)INT|(C)OMPLEX|FLOAT\d_)", r"\1\2\3", dtype.name).lower()
    for dtype in DType
}
_DTYPES = {name: dtype for dtype, name in DTYPE_NAMES.items()}
_TENSOR = re.compile(r"(\w+)\[(.*?)\](?:/\[(.*?)\])?(?:\+(\d+))?(?:@(\w+))?(?:#\[(.*?)\])?")


class Call(NamedTuple):
    operator: Operator
    chip: Chip
    arguments: Arguments

    def __str__(self) -> str:
        return " ".join([CHIP_NAMES[self.chip], *self._words()])

    def with_names(self) -> str:
        named = (f"{param.name}={word}" for param, word in zip(self.operator.params, self._words(), strict=True))
        return " ".join([CHIP_NAMES[self.chip], *named])

    def _words(self) -> list[str]:
        return [_written(param.kind, x) for param, x in zip(self.operator.params, self.arguments, strict=True)]


def read_call(operator: Operator, text: str) -> Call:
    """Also with the parameters' names, as reports show a call."""
    chip, *words = text.split()
    if chip not in CHIPS or len(words) != len(operator.params):
        names = " ".join(param.name for param in operator.params)
        raise ValueError(f"{text!r} is no call of {operator.name}: give one of {', '.join(CHIPS)}, and then {names}")
    pairs = zip(operator.params, words, strict=True)
    return Call(operator, CHIPS[chip], tuple(_read(p.kind, word.removeprefix(f"{p.name}=")) for p, word in pairs))


def _written(kind: ParamKind, value: Any) -> str:
    if value is None or not kind.is_sequence:
        return _written_item(kind.item, value)
    members = [_written_item(kind.item, member) for member in value]
    return f"({';'.join(members)})" if kind.item in (Item.TENSOR, Item.SCALAR) else f"[{','.join(members)}]"


def _read(kind: ParamKind, word: str) -> Any:
    if word == "-" or not kind.is_sequence:
        return _read_item(kind.item, word)
    return tuple(_read_item(kind.item, x) for x in word[1:-1].split(";" if word[0] == "(" else ",") if x)


def _written_item(item: Item, value: Any) -> str:
    if value is None:
        return "-"
    if item is Item.TENSOR:
        return _written_tensor(value)
    if item is Item.SCALAR:
        return f"{DTYPE_NAMES[value.dtype]}:{value.value!r}"
    if item is Item.DTYPE:
        return DTYPE_NAMES[value]
    if item is Item.TEXT:
        return json.dumps(value).replace(" ", r"\u0020")
    return repr(float(value) if item is Item.REAL else int(value))


def _read_item(item: Item, word: str) -> Any:
    if word == "-":
        return None
    if item is Item.TENSOR:
        return _read_tensor(word)
    if item is Item.SCALAR:
        return _read_scalar(word)
    if item is Item.DTYPE:
        return _DTYPES[word]
    if item is Item.TEXT:
        return json.loads(word)
    return float(word) if item is Item.REAL else bool(int(word)) if item is Item.TRUTH else int(word)


def _listed(sizes: Sequence[int]) -> str:
    return f"[{','.join(map(str, sizes))}]"


def _written_tensor(spec: Spec) -> str:
    word = DTYPE_NAMES[spec.dtype] + _listed(spec.shape)
    word += "" if spec.strides == row_major(spec.shape) else f"/{_listed(spec.strides)}"
    word += f"+{spec.offset}" if spec.offset else ""
    word += "" if spec.format is Format.ND else f"@{spec.format.name}"
    smallest = raw_spec(spec.dtype, spec.shape, spec.strides, spec.offset, spec.format, None).storage_shape
    return word if spec.storage_shape == smallest else f"{word}#{_listed(spec.storage_shape)}"


def _read_tensor(word: str) -> Spec:
    if not (match := _TENSOR.fullmatch(word)):
        raise ValueError(f"{word!r} is no tensor, as f16[2,3] and f16[2,3]/[1,2]+4@NCL#[12] are")
    shape, strides, storage = (None if x is None else tuple(json.loads(f"[{x}]")) for x in match.group(2, 3, 6))
    return raw_spec(_DTYPES[match[1]], shape or (), strides, int(match[4] or 0), match[5] or Format.ND, storage)


def _read_scalar(word: str) -> Scalar:
    name, _, value = word.partition(":")
    if value in ("True", "False"):
        return make_scalar(value == "True", _DTYPES[name])
    number = int if value.lstrip("-").isdigit() else complex if "j" in value else float
    return make_scalar(number(value), _DTYPES[name])
