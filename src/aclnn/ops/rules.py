"""What the fused operators' tilings share. A check that takes several rules passes over a tensor that is null."""

from collections.abc import Sequence
from typing import Any

from aclnn.ops import Composer, Core, Operand, Step, checks, invalid
from aclnn.ops.terms import ByChip, DType

FLOATS_FROM_A2 = ByChip("", from_a2="FLOAT FLOAT16 BF16")
FLOATS_WITH_310P = ByChip("", from_a2="FLOAT FLOAT16 BF16", on_310p="FLOAT FLOAT16")
FLOATS_BEFORE_950 = ByChip("", from_a2="FLOAT FLOAT16 BF16", not_on_950="FLOAT FLOAT16 BF16")
FROM_A2, WITH_310P, ONLY_A2_A3 = "an A2 or later", "a 310P, or an A2 or later", "an A2 or an A3"


def kernel(name: str) -> Step:
    return Step(name, Core.AICORE)


def are_empty(*outputs: Operand | None) -> bool:
    """A generated entry point then returns before the tiling."""
    return all(each is None or each.is_empty for each in outputs)


def require_dtypes(call: Composer, *rules: tuple[Operand | None, str | DType | ByChip]) -> None:
    for x, takes in rules:
        if x:
            listed = takes if isinstance(takes, ByChip) else ByChip(takes if isinstance(takes, str) else takes.name)
            checks.require_supported(call, listed, x)


def require_ranks(*rules: tuple[Any, ...]) -> None:
    """A tensor and the numbers of axes that it may have."""
    for x, *ranks in rules:
        if x:
            checks.require_rank(x, *ranks)


def require_shapes(*rules: tuple[Any, ...]) -> None:
    """A tensor and the shapes that it may have. The message names the first."""
    for x, *shapes in rules:
        if x and x.shape not in shapes:
            checks.require_shape(x, shapes[0])


def require_bounds(*rules: tuple[str, int, int, int]) -> None:
    """What is counted, its number, and the lowest and highest that it may be."""
    for name, value, lowest, highest in rules:
        if not lowest <= value <= highest:
            wanted = f"{lowest}" if lowest == highest else f"from {lowest} to {highest}"
            raise invalid(f"{name} is {value}, but here must be {wanted}")


def require_given(reason: str, **tensors: object) -> None:
    for name in (name for name, x in tensors.items() if not x):
        raise invalid(f"{name} is null, but is required {reason}")


def require_absent(reason: str, *tensors: Operand | None) -> None:
    for x in filter(None, tensors):
        raise invalid(f"{x.name} is given, but must be null {reason}")


def require_axes(x: Operand, least: int, most: int = checks.MOST_AXES) -> None:
    if not least <= x.rank <= most:
        raise invalid(f"{x.name} has {x.rank} axes, but must have from {least} to {most}")


def require_among(name: str, value: object, choices: Sequence[object], when: str = "") -> None:
    if not any(value == choice for choice in choices):
        raise invalid(f"{name} is {value!r}, but{when and ' '}{when} must be {' or '.join(map(repr, choices))}")
