"""Tensors of indices, as the operators that pick and place take them."""

from typing import NamedTuple

from aclnn.ir import structure
from aclnn.ir.array import Array
from aclnn.ir.formulas import where
from aclnn.level0.conversion import saturated
from aclnn.ops import Composer, Core, Interim, Operand, Step, invalid, kernels
from aclnn.ops.movement.common import elements
from aclnn.ops.terms import DType, Shape


class Route(NamedTuple):
    """Where a card's steps leave the result, and the core of the one that follows the indices."""

    made: Interim
    core: Core


def launched(call: Composer, step: Step, x: Interim, *reads: Interim, shape: Shape | None = None) -> Route:
    """The result is new if it has a `shape`, and otherwise takes the place of `x`."""
    if shape is None:
        call.launch(step, x.dtype, x, *reads)
    return Route(x if shape is None else call.record(step, x, *reads, shape=shape), step.core(call.chip, x.dtype))


def record_sort(call: Composer, keys: Interim) -> tuple[Interim, ...]:
    """The keys in order, and where each came from. Before the 950, INT32 keys are sorted as if they were FLOAT."""
    if keys.size == 1:
        return (keys,)
    step = kernels.sort_step(call.chip, keys.size, is_stable_ascending=True)
    return call.record(step, keys, by=DType.FLOAT), call.record_result(DType.INT32, keys.shape)


def checked_places(
    call: Composer, index: Operand, x: Operand, axis: int, *, from_end: bool, core: Core | None = None
) -> Array:
    """The places along an axis of `x` that `index` names, from 0. A bad index faults the run.

    With the `core` of the kernel that follows them, the caller has recorded how a card reads `index`.
    """
    places = elements(index) if core else call.view(index).reshape(index.shape or (1,))
    call.check_indices(index, x, axis, from_end=from_end, core=core or Core.UNKNOWN)
    if not from_end:
        return places
    places = places.to(DType.INT64)
    return where(places < 0, places + (x.shape or (1,))[axis], places)


def rounded_at(call: Composer, core: Core, background: Array, axis: int, places: Array, sums: Array) -> Array:
    """Rounds what was accumulated into `background`. FLOAT16 saturates only where an index points."""
    if background.dtype is not DType.FLOAT16 or not call.chip.saturates or core is Core.AICPU:
        return sums.to(background.dtype)
    changed = structure.gather(front(sums, places.shape, axis), axis, places)
    return structure.scatter(background, axis, places, Array(saturated(changed.node)).to(DType.FLOAT16).stored())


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
