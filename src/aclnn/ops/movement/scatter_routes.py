"""The kernels by which a card scatters elements. An index that is broadcast along rows has kernels of its own."""

import math

from aclnn.level0 import moves
from aclnn.level0.elements import SCATTER_IN_PLACE, SCATTERED_ON_AI_CORE, scatter_step
from aclnn.level0.layouts import needs_no_copy
from aclnn.ops import Composer, Core, Interim, Operand, Step, kernels
from aclnn.ops.movement.common import gathered
from aclnn.ops.movement.indices import Route, launched, record_sort
from aclnn.ops.promotion import is_floating
from aclnn.ops.terms import DType, Family

SCATTER_ADD = Step("ScatterAdd", Core.AICORE)
_LINEAR_INDEX = Step("LinearIndex", Core.AICORE)
_SORTED_ROWS = Step("ScatterAddWithSorted", Core.AICORE)


def step_for_rows(call: Composer, x: Interim, dim: int, index: Operand, source: Interim, reduction: str) -> Step | None:
    """The 950's kernel, where the index is a column that was broadcast to whole slices."""
    if not call.chip.is_950 or x.dtype not in SCATTERED_ON_AI_CORE[call.chip] or index.rank < 2:
        return None
    if index.spec.strides != (1,) + (0,) * (index.rank - 1) or source.shape != index.shape:
        return None
    if source.shape[1:] != x.shape[1:]:
        return None
    if reduction == "add" and index.rank == 2 and dim in (0, -2) and len(index.spec.storage_shape) == 1:
        return SCATTER_ADD
    return kernels.SCATTER_UPDATE if reduction == "none" and dim == 0 and not needs_no_copy(index.spec) else None


def _is_sorted_by_rows(index: Operand, axis: int) -> bool:
    """Of A2 and A3."""
    strides = index.spec.strides
    if index.rank not in (2, 3) or axis == index.rank - 1 or len(index.spec.storage_shape) != 1:
        return False
    return strides[-2:] == (1, 0) and strides[0] != 0 and math.prod(index.shape[:-1]) < 2**24


def _record_sorted(call: Composer, x: Interim, index: Operand, source: Interim, reduction: str) -> Route:
    if x.dtype is DType.UINT8:
        x, source = call.record_cast(x, DType.INT32), call.record_cast(source, DType.INT32)
    rows = moves.with_shape(moves.as_given(index), index.shape[:-1])
    rows = call.record(_LINEAR_INDEX, rows if index.rank == 2 else call.record_move("Slice", rows), dtype=DType.INT32)
    in_order = record_sort(call, rows) if is_floating(x.dtype) or reduction != "add" else (rows,)
    return launched(call, _SORTED_ROWS, x, source, *in_order)


def record_scatter(
    call: Composer,
    x: Interim,
    dim: int,
    index: Operand,
    source: Interim,
    reduction: str,
    *,
    with_self: bool,
    is_in_place: bool,
) -> Route:
    """`x` and `source` are contiguous, and have an axis."""
    chip, last, axis = call.chip, len(x.shape) - 1, dim % len(x.shape)
    is_listed = x.dtype in SCATTERED_ON_AI_CORE[chip] and chip.family is not Family.ASCEND310P
    is_tuned = is_listed and chip.is_a2_or_a3
    if is_tuned and with_self and _is_sorted_by_rows(index, axis):
        return _record_sorted(call, x, index, source, reduction)
    if step := step_for_rows(call, x, dim, index, source, reduction):
        return launched(call, step, x, source)
    places = gathered(call, index)
    if is_swapped := axis != last and is_listed and not chip.is_950:
        x, places, source = (moves.swapped(call, each, axis, last) for each in (x, places, source))
    places = call.record(_LINEAR_INDEX, places, dtype=DType.INT32) if is_tuned else places
    job = (x.shape, places.shape, source.shape), last if is_swapped else axis, reduction
    if x.dtype is DType.BF16 and reduction != "none" and scatter_step(chip, x.dtype, *job).on_ai_core is Core.AICPU:
        x, source = call.record_cast(x, DType.FLOAT), call.record_cast(source, DType.FLOAT)
    x = moves.copied(call, x) if (chip.is_950 or is_tuned) and not is_in_place else x
    step = scatter_step(chip, x.dtype, *job, with_self)
    made, core = launched(call, step, x, places, source, shape=None if step is SCATTER_IN_PLACE else x.shape)
    return Route(moves.swapped(call, made, axis, last) if is_swapped else made, core)
