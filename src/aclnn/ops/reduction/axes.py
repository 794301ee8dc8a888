"""The axes that a reduction folds, and the shape that it leaves."""

from collections.abc import Sequence

from aclnn.ir.array import Array
from aclnn.ops import Composer, Operand, checks
from aclnn.ops.terms import DType, Shape

Axes = tuple[int, ...]


def reduced_axes(name: str, dims: Sequence[int], x: Operand, *, may_repeat: bool = False) -> Axes:
    """From 0. An empty list means all, and a tensor without axes counts as having one."""
    return tuple(checks.axes_of(name, dims, x, may_repeat=may_repeat) or range(max(x.rank, 1)))


def length_along(x: Operand, axis: int) -> int:
    return x.shape[axis] if x.rank else 1


def read_with_an_axis(call: Composer, x: Operand, dtype: DType | None = None) -> Array:
    return call.read(x, dtype).reshape(x.shape or (1,))


def reduced_shape(x: Operand, dims: Sequence[int], keep: bool) -> Shape:
    axes = reduced_axes("dim", dims, x, may_repeat=True)
    return tuple(1 if axis in axes else size for axis, size in enumerate(x.shape) if keep or axis not in axes)
