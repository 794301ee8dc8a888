"""What a Python caller may leave unsaid, beyond a plain default: an argument that follows from the others, and one
value in place of a list."""

import re
from collections.abc import Callable
from types import SimpleNamespace
from typing import Any, NamedTuple

from aclnn.core.dtypes import DType, is_integer
from aclnn.ops.kinds import ParamKind

_ONE_IS_ENOUGH = {
    ParamKind.INT_ARRAY: ("dim", "dims", "normalizedShape", "shifts"),
    ParamKind.TENSOR_LIST: ("key", "value"),
}
_BY_AXIS = ("kernelSize", "stride", "strides", "padding", "paddings", "dilation", "outputSize")


class LeftOut:
    """The type of `LEFT_OUT`, which stands for an implied argument until the others are known."""


LEFT_OUT = LeftOut()


class Implied(NamedTuple):
    """`value` gets the other arguments by their Python names: a `Spec` for a tensor, and None for an `out` to come."""

    words: str  # for the reference
    value: Callable[[SimpleNamespace], Any]


def _widened(dtype: DType) -> DType:
    return DType.INT64 if dtype is DType.BOOL or is_integer(dtype) else dtype


LIKE_X = Implied("that of `out`, else that of `x`", lambda given: (given.out or given.x).dtype)
ACCUMULATED = Implied(
    "that of `out`, else INT64 for integers and booleans, else that of `x`",
    lambda given: given.out.dtype if given.out else _widened(given.x.dtype),
)


def for_each_axis(number: int) -> Implied:
    """Of an image `x`."""
    return Implied(f"{number} for each spatial axis", lambda given: [number] * (given.x.rank - 2))


def copies_of_one(operator: str, param: str, kind: ParamKind) -> int:
    """How long the list is that a single value stands for, or 0 where it must be a list."""
    if param in _ONE_IS_ENOUGH.get(kind, ()):
        return 1
    axes = re.search(r"([123])(?:d|col)", operator)
    if not (axes and kind is ParamKind.INT_ARRAY and param in _BY_AXIS):
        return 0
    return int(axes[1]) * (2 if "Pad" in operator else 1)
