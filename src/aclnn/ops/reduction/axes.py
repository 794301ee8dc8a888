"""The axes that a reduction folds, and the shape that it leaves."""

from collections.abc import Callable, Sequence

from aclnn.core.dtypes import DType
from aclnn.core.spec import Shape
from aclnn.core.status import AclnnError, invalid
from aclnn.ir.array import Array, full
from aclnn.level0.composer import Composer, Operand
from aclnn.ops import checks

Axes = tuple[int, ...]


def axes_of(name: str, dims: Sequence[int], x: Operand, *, may_repeat: bool = False) -> Axes:
    """From 0. An empty list means all, and a tensor without axes counts as having one."""
    axes = [checks.axis_of(f"{name}[{place}]", dim, x) for place, dim in enumerate(dims)]
    if len(set(axes)) < len(axes) and not may_repeat:
        raise invalid(f"{name} is {list(dims)}, but must not name an axis twice")
    return tuple(axes or range(max(x.rank, 1)))


def read_with_an_axis(call: Composer, x: Operand, dtype: DType | None = None) -> Array:
    return call.read(x, dtype).reshape(x.shape or (1,))


def reduced_shape(x: Operand, dims: Sequence[int], keep: bool) -> Shape:
    axes = axes_of("dim", dims, x, may_repeat=True)
    return tuple(1 if axis in axes else size for axis, size in enumerate(x.shape) if keep or axis not in axes)


def require_result_shape(out: Operand, shape: Shape, failure: Callable[[str], AclnnError] = invalid) -> None:
    """A single element may have any number of axes."""
    if out.shape != shape and set(out.shape + shape) != {1}:
        raise failure(f"{out.name} has shape {list(out.shape)}, but must have shape {list(shape)}")


def require_elements_along(x: Operand, axes: Sequence[int]) -> None:
    for axis in axes:
        if x.rank and x.shape[axis] == 0:
            raise invalid(f"{x.name} has shape {list(x.shape)}, but axis {axis}, which is reduced, must not be empty")


def fill(call: Composer, out: Operand, value: float) -> None:
    call.write(out, full(out.shape, value, out.dtype))
