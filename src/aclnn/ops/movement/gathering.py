"""Reading at places that a tensor of indices names."""

import math

from aclnn.ir import structure
from aclnn.ir.array import Array
from aclnn.level0 import moves
from aclnn.level0.elements import gather_step
from aclnn.level0.layouts import needs_no_copy
from aclnn.ops import Composer, Core, Operand, Step, checks, invalid, kernels, step_failed
from aclnn.ops.movement.common import BASIC, deliver, elements, gathered, mover, stored_size
from aclnn.ops.movement.indices import Route, checked_places, front, launched, require_rank_of, require_within
from aclnn.ops.terms import COMPLEX, INDICES, WIDE_UNSIGNED, ByChip, DType, Family, Shape, dtypes, resized

_TAKEN = ByChip(f"{BASIC} DOUBLE {COMPLEX}", from_a2="BF16", on_950="UINT16")
_SELECTED = ByChip(f"{BASIC} DOUBLE {WIDE_UNSIGNED} {COMPLEX}", from_a2="BF16")
_GATHERED = ByChip(f"{BASIC} DOUBLE {WIDE_UNSIGNED}", from_a2="BF16", on_950="FLOAT8_E5M2 FLOAT8_E4M3FN FLOAT8_E8M0")
_BY_V3 = ByChip("", from_a2=f"{BASIC} BF16 {WIDE_UNSIGNED}")
_BY_ELEMENTS_V2 = dtypes("FLOAT FLOAT16 BF16 INT32")
_GATHER_V3 = Step("GatherV3", Core.AICORE)
_PARAMS = "(Tensor self, int64_t dim, Tensor index, out Tensor out)"


def _taken_shape(x: Operand, dim: int, index: Operand) -> Shape:
    axis = checks.axis_of("dim", dim, x)
    return resized(x.shape, axis, *index.shape or (1,)) if x.rank else ()


def _take(
    call: Composer, step: Step, x: Operand, dim: int, index: Operand, out: Operand, shape: Shape, *, from_end: bool
) -> None:
    if not (x.is_empty or index.is_empty):
        axis, table = dim % max(x.rank, 1), Array(x.node)
        made, core = launched(call, step, gathered(call, x), gathered(call, index), shape=shape)
        places = checked_places(call, index, x, axis, from_end=from_end, core=core)
        deliver(call, out, structure.take(table, axis, places) if x.rank else table, made)
    elif not out.is_empty:
        empty = x if x.is_empty else index
        call.depart(f"out has {out.size} elements, but a card sets none, as {empty.name} is empty")


@mover(f"GatherV2{_PARAMS}", "nn/gather_v2", _TAKEN, _taken_shape)
def gather_v2(call: Composer, x: Operand, dim: int, index: Operand, out: Operand) -> None:
    """The slices along the axis `dim` that `index` names. The axes of `index` take that axis's place.

    A negative index counts from the end. An `index` without axes counts as having shape [1]. A `self` without axes is
    copied, however many indices name it.
    """
    checks.require_supported(call, INDICES, index)
    checks.require_rank_at_most(call, checks.MOST_AXES, x, index)
    checks.require_shape(out, _taken_shape(x, dim, index))
    _take(call, kernels.GATHER, x, dim, index, out, out.shape, from_end=True)


def _batched_shape(x: Operand, dim: int, index: Operand, batch_rank: int, mode: int) -> Shape:
    return resized(x.shape, dim % x.rank, *index.shape[batch_rank:]) if x.rank else ()


@mover(
    "GatherV3(Tensor self, int64_t dim, Tensor index, int64_t batchDims = 0, int64_t mode = 1, out Tensor out)",
    "nn/gather_v3",
    ByChip(f"{BASIC} DOUBLE {COMPLEX} BF16"),
    _batched_shape,
)
def gather_v3(call: Composer, x: Operand, dim: int, index: Operand, batch_rank: int, mode: int, out: Operand) -> None:
    """GatherV2, where `index` shares its first `batchDims` axes with `self`, and no index is negative.

    Before the 950, `dim` and `batchDims` must be 0, and `mode` 1.
    """
    checks.require_supported(call, INDICES, index)
    checks.require_rank_at_most(call, checks.MOST_AXES, x, index)
    if (dim, batch_rank, mode) != (0, 0, 1) and not call.chip.is_950:
        raise invalid(f"dim, batchDims and mode are {[dim, batch_rank, mode]}; {call.chip.name} takes only [0, 0, 1]")
    axis = checks.axis_of("dim", dim, x)
    shared = batch_rank + max(index.rank, 1) if batch_rank < 0 else batch_rank
    if not 0 <= shared <= min(axis, index.rank) or x.shape[:shared] != index.shape[:shared]:
        raise invalid(f"batchDims is {batch_rank}, but must count axes before dim that self and index share")
    checks.require_shape(out, _batched_shape(x, dim, index, shared, mode))
    if not shared or x.is_empty or index.is_empty:
        return _take(call, kernels.GATHER, x, dim, index, out, out.shape, from_end=False)
    made, core = launched(call, kernels.GATHER, gathered(call, x), gathered(call, index), shape=out.shape)
    places = checked_places(call, index, x, axis, from_end=False, core=core)
    own = math.prod(index.shape[shared:])
    places = places.reshape((*x.shape[:shared], *(1,) * (axis - shared), own, *(1,) * (x.rank - axis - 1)))
    return deliver(call, out, structure.gather(Array(x.node), axis, places), made)


@mover(f"IndexSelect{_PARAMS}", "nn/index_select", _SELECTED, _taken_shape)
def index_select(call: Composer, x: Operand, dim: int, index: Operand, out: Operand) -> None:
    """The slices along the axis `dim` that the vector `index` names."""
    checks.require_supported(call, INDICES, index)
    checks.require_plain_format(x, index, out)
    checks.require_rank_at_most(call, checks.MOST_AXES, x)
    shape = _taken_shape(x, dim, index)
    checks.require_rank(index, 0, 1)
    if not x.rank or (stored_size(x) and stored_size(index)):
        checks.require_shape(out, shape)
    if not x.rank and index.size > 1:
        raise step_failed(f"index has {index.size} elements, but must have one, as self has no axes")
    step = _GATHER_V3 if x.dtype in _BY_V3[call.chip] and not call.chip.is_950 else kernels.GATHER
    _take(call, step, x, dim, index, out, shape, from_end=False)


def _gathers_across(x: Operand, index: Operand, axis: int) -> bool:
    """Whether GatherElementsV2 takes an axis other than the last: where that needs less memory than transposing."""
    fixed = [place for place in range(1, x.rank) if place not in (axis, axis + 1)]
    if any(x.shape[place] != index.shape[place] for place in fixed):
        return False
    if math.prod(x.shape[axis + 1 :]) <= 32 or x.size >= 2**31 - 1:
        return False
    length, count, width, index_width = x.shape[axis], index.shape[axis], x.dtype.bits // 8, index.dtype.bits // 8
    if length * width >= 120_000:
        return length * width > 192 * 1024
    before, after, cores = math.prod(index.shape[:axis]), math.prod(index.shape[axis + 1 :]), 48
    if min(length, count) < 16:
        return False
    if before * after <= cores:
        return x.size > before * after * (length + count)
    columns = min(512 // width, -(-after // max(cores // before, 1)))
    return x.size * width + index.size * (index_width - width) > cores * columns * (
        count * index_width + length * width
    )


def _record_gather(call: Composer, x: Operand, axis: int, index: Operand) -> Route:
    chip, shape = call.chip, index.shape or (1,)
    names_rows = index.spec.strides == (1, 0) and len(index.spec.storage_shape) == 1
    if names_rows and axis == 0 and x.shape[1] == shape[1]:
        table, rows = gathered(call, x), moves.with_shape(moves.as_given(index), shape[:1])
        return launched(
            call, kernels.GATHER, table, rows if chip.is_950 else call.record_move("Slice", rows), shape=shape
        )
    if chip.is_950 and x.dtype is not DType.DOUBLE and not (needs_no_copy(x.spec) and needs_no_copy(index.spec)):
        step = gather_step(chip, x.dtype, x.shape, index.dtype, shape, axis)
        return launched(call, step, moves.as_given(x), moves.as_given(index), shape=shape)
    table, places, last = gathered(call, x), gathered(call, index), len(shape) - 1
    has_v2 = chip.is_a2_or_a3 and x.dtype in _BY_ELEMENTS_V2
    is_across = has_v2 and axis != last and _gathers_across(x, index, axis)
    is_v2 = is_across or (has_v2 and resized(table.shape, axis) == resized(shape, axis))
    if is_swapped := axis != last and not (is_across or chip.is_950):
        table, places = moves.swapped(call, table, axis, last), moves.swapped(call, places, axis, last)
    length = places.shape[-1]
    has_many_rows = index.size >= 256 * length and 512 <= length <= 122_400 and length % 16 == 0
    if is_v2 or (chip.family is Family.ASCEND310P and x.dtype is DType.FLOAT16 and has_many_rows):
        places = call.record_cast(places, DType.INT32)
    step = (
        kernels.GATHER_ELEMENTS_V2
        if is_v2
        else gather_step(chip, x.dtype, table.shape, places.dtype, places.shape, last)
    )
    made, core = launched(call, step, table, places, shape=places.shape)
    return Route(moves.swapped(call, made, axis, last) if is_swapped else made, core)


@mover(f"Gather{_PARAMS}", "nn/gather", _GATHERED, lambda x, dim, index: index.shape)
def gather(call: Composer, x: Operand, dim: int, index: Operand, out: Operand) -> None:
    """For each index, the element of `self` at the index's own position, but at that place along the axis `dim`.

    A negative index counts from the end.
    """
    if not index.is_empty:
        checks.require_supported(call, INDICES, index)
    require_rank_of(x, index)
    checks.require_rank_at_most(call, checks.MOST_AXES, x)
    checks.require_shape(out, index.shape)
    axis = checks.axis_of("dim", dim, x)
    if index.is_empty:
        return
    require_within(index, x, axis)
    if x.is_empty:
        raise invalid(f"self has shape {list(x.shape)}, with nothing along axis {axis} for index to name")
    made, core = _record_gather(call, x, axis, index)
    places = checked_places(call, index, x, axis, from_end=True, core=core)
    call.write(out, structure.gather(front(elements(x), places.shape, axis), axis, places), made=made)
