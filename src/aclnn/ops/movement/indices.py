"""Tensors of indices, as the operators that pick and place take them."""

from aclnn.ir.array import Array
from aclnn.ir.formulas import where
from aclnn.ops import Composer, Operand, invalid
from aclnn.ops.movement.common import with_an_axis
from aclnn.ops.terms import DType, Shape


def checked_places(call: Composer, index: Operand, x: Operand, axis: int, *, from_end: bool) -> Array:
    """The places along an axis of `x` that `index` names, from 0. A bad index faults the run."""
    places = with_an_axis(call, index)
    call.check_indices(index, x, axis, from_end=from_end)
    if not from_end:
        return places
    places = places.to(DType.INT64)
    return where(places < 0, places + (x.shape or (1,))[axis], places)


def require_within(index: Operand, x: Operand, free_axis: int | None = None) -> None:
    """For indices that stand each for one element, and so may cover just the front of each axis."""
    sizes = zip(index.shape or (1,), x.shape or (1,), strict=True)
    for axis, (size, limit) in enumerate(sizes):
        if axis != free_axis and size > limit:
            raise invalid(
                f"index has shape {list(index.shape)}, larger on axis {axis} than {x.name}'s, {list(x.shape)}"
            )


def require_rank_of(x: Operand, other: Operand, *, scalar_is_vector: bool = True) -> None:
    if other.rank != x.rank and not (scalar_is_vector and other.rank + x.rank == 1):
        raise invalid(f"{other.name} has {other.rank} axes, but must have {x.rank}, as {x.name} has")


def front(values: Array, shape: Shape, free_axis: int | None = None) -> Array:
    for axis, size in enumerate(shape):
        if axis != free_axis:
            values = values.sliced(axis, 0, size)
    return values
