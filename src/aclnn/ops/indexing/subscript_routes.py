"""The kernels by which a card reads and writes through a list of index tensors. An empty one is a whole axis."""

import math
from collections.abc import Sequence
from itertools import pairwise

from aclnn.level0 import moves
from aclnn.level0.layouts import needs_no_copy
from aclnn.ops import Composer, Core, Interim, Operand, Step, checks, invalid, step_failed
from aclnn.ops.movement.indices import Route, launched, record_sort
from aclnn.ops.movement.slices import INDEX_PUT
from aclnn.ops.terms import HALVES, ByChip, Chip, DType, Shape, broadcast_shapes, dtypes

Subscripts = tuple[Operand, ...]

_INDEX = Step("Index", ByChip("FLOAT FLOAT16 INT8 INT32 INT64 UINT8 BOOL", from_a2="BF16", on_950="COMPLEX64"))
_PUT_ON_AI_CPU = Step("IndexPut", Core.AICPU)
_LINEAR_INDEX = Step("LinearIndexV2", Core.AICORE)
_BYTES = dtypes("INT8 UINT8")
_ADDED_ATOMICALLY = ByChip("", on_310b="FLOAT FLOAT16 BF16 INT32 BOOL", from_a2="FLOAT FLOAT16 BF16 INT8 INT32 BOOL")
_MOST_PLACES = {5: 54_247_424, 6: 48_611_328, 7: 44_384_256, 8: 40_861_696}  # by the number of index tensors
_USUAL_MOST_PLACES = 60_000_000


def _given(indices: Subscripts) -> list[Operand]:
    return [index for index in indices if not index.is_empty]


def _are_even(given: Sequence[Operand]) -> bool:
    """Integers of one shape."""
    return all(index.dtype is not DType.BOOL and index.shape == given[0].shape for index in given)


def _tail(x: Operand, indices: Subscripts) -> int:
    return math.prod(x.shape[len(indices) :])


def _record_check(call: Composer, indices: Subscripts) -> None:
    """A2 and A3 check integer indices by a kernel of its own, unless their dtypes differ."""
    if call.chip.is_a2_or_a3 and len(indices) <= checks.MOST_AXES:
        numbers = [moves.contiguous(call, index) for index in _given(indices) if index.dtype is not DType.BOOL]
        if len({index.dtype for index in numbers}) == 1:
            call.launch(Step("IndexCheck", Core.AICORE), numbers[0].dtype, *numbers)


def _reads_on_ai_core(chip: Chip, x: Operand, indices: Subscripts) -> bool:
    given = _given(indices)
    if not _are_even(given) or _INDEX.core(chip, x.dtype) is Core.AICPU:
        return False
    if not chip.is_950 and any(later.is_empty and not index.is_empty for index, later in pairwise(indices)):
        return False
    return not (chip.is_before_a2 and len(given) == x.rank and given[0].size > 500_000)


def record_reading(call: Composer, x: Operand, indices: Subscripts, out: Operand) -> Route:
    """Unless a card transposes, it takes the result's shape from `out`."""
    chip, given = call.chip, _given(indices)
    _record_check(call, indices)
    if not 0 <= (rank := given[0].rank + x.rank - len(given)) <= checks.MOST_AXES:
        raise invalid(f"indices give a result of {rank} axes; {chip.name} takes from 0 to {checks.MOST_AXES}")
    is_on_ai_core, is_strided = (
        _reads_on_ai_core(chip, x, indices),
        not all(needs_no_copy(each.spec) for each in (x, *given)),
    )
    if chip.is_950 and is_on_ai_core and is_strided and len(given) > 1 and max(x.rank, len(indices)) <= 4:
        return launched(call, _INDEX, *map(moves.as_given, (x, *given)), shape=out.shape)
    *places, table = (moves.contiguous(call, each) for each in (*given, x))
    if x.dtype is DType.COMPLEX64 and not is_on_ai_core:
        raise step_failed("self is DT_COMPLEX64, for which the indices must be integers of one shape")
    skipped, last = len(indices) - len(given), len(indices)
    if is_on_ai_core and not chip.is_950 and skipped and _tail(x, indices) < 32 and last <= x.rank:
        table = moves.transposed(call, table, [*range(skipped, last), *range(skipped), *range(last, x.rank)])
        shape, first = given[0].shape + x.shape[:skipped] + x.shape[last:], given[0].rank
        order = [*range(first, first + skipped), *range(first), *range(first + skipped, rank)]
        return Route(moves.transposed(call, call.record(_INDEX, table, *places, shape=shape), order), Core.AICORE)
    if not x.rank and not (chip.is_950 and is_on_ai_core):
        return Route(table, Core.AICORE)
    return launched(call, _INDEX.only_if(is_on_ai_core), table, *places, shape=out.shape)


def _spread(call: Composer, x: Operand, indices: Subscripts, values: Interim, places: Shape) -> Interim:
    """The values, broadcast to one for each element that is named."""
    is_whole = [index.is_empty for index in indices] + [True] * (x.rank - len(indices))
    named = [axis for axis, whole in enumerate(is_whole) if not whole]
    others = tuple(size for size, whole in zip(x.shape, is_whole, strict=True) if whole)
    first = named[0] if named[-1] - named[0] < len(named) else 0
    shape = others[:first] + places + others[first:]
    return values if values.shape == shape else moves.expanded(call, values, shape)


def _may_be_sorted(x: Operand, indices: Subscripts, source: Operand) -> bool:
    """What both sorting kernels ask: even indices of one dtype for the first axes, and values of the full rank."""
    first = indices[0]
    if (
        first.is_empty
        or not first.rank
        or not _are_even(indices)
        or any(each.dtype is not first.dtype for each in indices)
    ):
        return False
    shape = first.shape + x.shape[len(indices) :]
    if source.rank < len(shape) or math.prod(x.shape[: len(indices)]) >= 2**31:
        return False
    return all(size in (1, wanted) for size, wanted in zip(source.shape, shape, strict=False))


def _sorts_on_a2(x: Operand, indices: Subscripts, source: Operand) -> bool:
    """For accumulating floats."""
    if not _may_be_sorted(x, indices, source) or max(x.shape[: len(indices)]) > 2**24:
        return False
    count, tail = indices[0].size, _tail(x, indices)
    if tail >= 2**31 or (count >= 20_000 and tail <= 128):
        return tail < 2**31
    if x.dtype is DType.FLOAT:
        return count >= 100_000 and tail <= 1024
    return max(count, tail) >= 100_000 or (count >= 100 and tail >= 30_000) or (x.size + source.size) * 6 > 250 * 2**20


def _writes_on_ai_core_before_950(
    chip: Chip, x: Operand, indices: Subscripts, source: Operand, accumulate: bool
) -> bool:
    given = _given(indices)
    named = [axis for axis, index in enumerate(indices) if not index.is_empty]
    count, tail, atomic = given[0].size, _tail(x, indices), _ADDED_ATOMICALLY[chip]
    if source.rank >= checks.MOST_AXES or x.dtype in (DType.DOUBLE, DType.INT16) or not _are_even(given):
        return False
    if named[-1] - named[0] >= len(named) or (named[0] and not atomic):
        return False
    if count > _MOST_PLACES.get(len(given), _USUAL_MOST_PLACES) or x.dtype in atomic:
        return count <= _MOST_PLACES.get(len(given), _USUAL_MOST_PLACES)
    if (max(tail, count) <= 100 and (tail > 70 or x.size > 5_400_000)) or (tail <= 1024 and count > 20_000):
        return False
    is_small = count <= 100 and math.prod(x.shape[: named[0]]) * tail <= 128
    return is_small or (accumulate and not atomic and x.dtype in (DType.FLOAT, DType.FLOAT16))


def _record_before_950(call: Composer, x: Operand, indices: Subscripts, source: Operand, accumulate: bool) -> Route:
    chip, given = call.chip, _given(indices)
    table, values, places = _gathered(call, x, source, given)
    is_float = x.dtype is DType.FLOAT or x.dtype in HALVES
    if accumulate and is_float and not chip.is_before_a2 and _sorts_on_a2(x, indices, source):
        values = _spread(call, x, indices, values, given[0].shape)
        in_order = record_sort(call, call.record(_LINEAR_INDEX, *places, dtype=DType.INT32))
        return launched(call, Step("IndexPutWithSort", Core.AICORE), table, *in_order, values)
    if accumulate and (x.dtype in HALVES or x.dtype is DType.BOOL):
        table, values = (call.record_cast(each, DType.FLOAT if is_float else DType.INT32) for each in (table, values))
    if not _writes_on_ai_core_before_950(chip, x, indices, source, accumulate):
        return launched(call, _PUT_ON_AI_CPU, table, values, *places)
    values, skipped = _spread(call, x, indices, values, given[0].shape), len(indices) - len(given)
    if not skipped or _tail(x, indices) >= 1024:
        return launched(call, INDEX_PUT, table, values, *places)
    table, values = (_rotated(call, each, skipped) for each in (table, values))
    return Route(_rotated(call, moves.in_place(call, INDEX_PUT, table, values, *places), x.rank - skipped), Core.AICORE)


def _rotated(call: Composer, x: Interim, count: int) -> Interim:
    """With its first axes moved to the end."""
    return moves.transposed(call, x, [*range(count, len(x.shape)), *range(count)])


def _gathered(
    call: Composer, x: Operand, source: Operand, given: Sequence[Operand]
) -> tuple[Interim, Interim, list[Interim]]:
    """A card makes each index contiguous twice."""
    table, values, *places = (moves.contiguous(call, each) for each in (x, source, *given, *given))
    return table, values, places[len(given) :]


def _is_transposed(x: Operand) -> bool:
    return any(0 != outer < inner for outer, inner in pairwise(x.spec.strides))


def _is_written_as_it_lies(x: Operand, indices: Subscripts, source: Operand) -> bool:
    """The 950's kernel follows strides that descend."""
    strided = [index for index in _given(indices) if not needs_no_copy(index.spec)]
    if (not strided and needs_no_copy(x.spec) and needs_no_copy(source.spec)) or x.rank > 4:
        return False
    return not any(map(_is_transposed, (x, source, *strided))) and all(any(each.spec.strides) for each in (x, *strided))


def _has_long_rows(x: Operand, indices: Subscripts, accumulate: bool) -> bool:
    """Whether the first axes are named, and the 950 can move or add the rest in vectors."""
    count = len(_given(indices))
    is_listed = not accumulate or x.dtype not in (DType.UINT8, DType.INT64, DType.BOOL)
    is_leading = count < x.rank and not any(index.is_empty for index in indices[:count])
    return is_listed and is_leading and math.prod(x.shape[count:]) * x.dtype.bits >= 2048


def _sorts_on_950(x: Operand, indices: Subscripts, source: Operand, accumulate: bool) -> bool:
    if not _may_be_sorted(x, indices, source):
        return False
    count, tail, width = indices[0].size, _tail(x, indices), x.dtype.bits // 8
    if len(indices) == x.rank:
        return accumulate and x.dtype in HALVES | _BYTES and x.size * width >= 12 * 2**20 and x.size >= 100 * count
    is_large = tail >= 2048 and x.size + source.size >= (64 if width == 1 else 32) * 2**20
    is_repeated = count >= max(512, 30 * (x.size // tail)) and _has_long_rows(x, indices, accumulate)
    return is_repeated or (is_large and (x.dtype is not DType.INT8 or count >= 512))


def _evened(call: Composer, places: Sequence[Interim]) -> list[Interim]:
    shape: Shape | None = ()
    for index in places:
        if (shape := broadcast_shapes(shape or (), index.shape)) is None:
            raise step_failed(
                f"indices have the shapes {[list(each.shape) for each in places]}, which do not broadcast"
            )
    return [index if index.shape == shape else moves.expanded(call, index, shape or ()) for index in places]


def _record_on_950(call: Composer, x: Operand, indices: Subscripts, source: Operand, accumulate: bool) -> Route:
    given = _given(indices)
    is_long = next((index.size for index in given if index.rank), 0) > _USUAL_MOST_PLACES
    has_mask = any(index.dtype is DType.BOOL for index in given)
    is_on_ai_cpu = is_long or has_mask or source.rank >= checks.MOST_AXES or x.dtype in (DType.DOUBLE, DType.INT16)
    widens = accumulate and x.dtype in HALVES | _BYTES
    if not (is_on_ai_cpu or widens) and _is_written_as_it_lies(x, indices, source):
        values, places = moves.as_given(source), [moves.as_given(index) for index in given]
        if not source.rank:
            for index in given:
                moves.contiguous(call, index)
            places = _evened(call, places)
            values = _spread(call, x, indices, values, places[0].shape)
        return launched(call, INDEX_PUT, moves.as_given(x), values, *places)
    table, values, places = _gathered(call, x, source, given)
    sorts = not is_on_ai_cpu and _sorts_on_950(x, indices, source, accumulate)
    if widens and not sorts and not (x.dtype is DType.INT8 and _has_long_rows(x, indices, accumulate)):
        table, values = (
            call.record_cast(each, DType.FLOAT if x.dtype in HALVES else DType.INT32) for each in (table, values)
        )
    if is_on_ai_cpu:
        return launched(call, _PUT_ON_AI_CPU, table, values, *places)
    places = _evened(call, [moves.contiguous(call, index) for index in given])
    if not sorts:
        return launched(call, INDEX_PUT, table, _spread(call, x, indices, values, places[0].shape), *places)
    in_order = record_sort(call, call.record(_LINEAR_INDEX, *places))
    if len(in_order) == 1:
        in_order += (call.record_cast(moves.with_shape(moves.as_given(given[0]), (1,)), DType.INT32),)
    values = _spread(call, x, indices, values, places[0].shape)
    return launched(call, Step("IndexPutWithSortV2", Core.AICORE), table, *in_order, values)


def record_writing(call: Composer, x: Operand, indices: Subscripts, source: Operand, accumulate: bool) -> Route | None:
    """None where all indices are empty, and a card only gathers the operands."""
    _record_check(call, indices)
    if not _given(indices):
        _gathered(call, x, source, ())
        return None
    return (_record_on_950 if call.chip.is_950 else _record_before_950)(call, x, indices, source, accumulate)
