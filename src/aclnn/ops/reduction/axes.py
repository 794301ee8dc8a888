"""The axes that a reduction folds, and the shape that it leaves."""

from collections.abc import Sequence

from aclnn.core.dtypes import DType
from aclnn.core.spec import Shape
from aclnn.core.status import invalid
from aclnn.ir.array import Array, full
from aclnn.level0.composer import Composer
from aclnn.level0.operand import Operand
from aclnn.ops import checks

Axes = tuple[int, ...]


def reduced_axes(name: str, dims: Sequence[int], x: Operand, *, may_repeat: bool = False) -> Axes:
    """From 0. An empty list means all, and a tensor without axes counts as having one."""
    return tuple(checks.axes_of(name, dims, x, may_repeat=may_repeat) or range(max(x.rank, 1)))


def read_with_an_axis(call: Composer, x: Operand, dtype: DType | None = None) -> Array:
    return call.read(x, dtype).reshape(x.shape or (1,))


def reduced_shape(x: Operand, dims: Sequence[int], keep: bool) -> Shape:
    axes = reduced_axes("dim", dims, x, may_repeat=True)
    return tuple(1 if axis in axes else size for axis, size in enumerate(x.shape) if keep or axis not in axes)


def require_elements_along(x: Operand, axes: Sequence[int]) -> None:
    for axis in axes:
        if x.rank and x.shape[axis] == 0:
            raise invalid(f"{x.name} has shape {list(x.shape)}, but axis {axis}, which is reduced, must not be empty")


def fill(call: Composer, out: Operand, value: float) -> None:
    call.write(out, full(out.shape, value, out.dtype))
