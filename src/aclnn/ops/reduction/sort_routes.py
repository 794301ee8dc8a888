"""How a card sorts, and takes the first or the k-th of the sorted. Each gives its values and their indices."""

import math
from collections.abc import Callable

from aclnn.core.scalar import rounded
from aclnn.level0 import elements
from aclnn.level0.moves import copied, swapped
from aclnn.ops import Composer, Core, Interim, Step, kernels, step_failed
from aclnn.ops.terms import HALVES, LARGEST_INT32, DType, Family, resized

Pair = tuple[Interim, Interim]

_KTH_VALUE = Step("KthValue", Core.AICORE)
_SHORT_TOP_K = Step("Topk", Core.AICORE, "TopKV3", keeps_format=True)
_RADIX_TOP_K = Step("Topk", Core.AICORE, "RadixTopK", keeps_format=True)
_MOST_WITH_WIDE_INDICES = 2000
_SHARE_OF_FLOATS = rounded(0.3, DType.FLOAT)
_LONGEST_SORTED_INTEGERS = {8: 128, 16: 192, 32: 1024, 64: 1024}  # by bits


def along(call: Composer, keys: Interim, axis: int, route: Callable[[Interim], Pair], *, to: int = -1) -> Pair:
    """For a `route` that works on the axis `to`: any other is transposed there and back."""
    if axis == to % len(keys.shape):
        return route(keys)
    values, order = route(swapped(call, keys, axis, to))
    return swapped(call, values, axis, to), swapped(call, order, axis, to)


def needs_no_transpose(call: Composer, keys: Interim, axis: int) -> bool:
    """The 950 works along a short inner axis where it lies, unless it has many planes of narrow rows."""
    shape = keys.shape
    if not call.chip.is_950 or axis == len(shape) - 1 or not 2 <= shape[axis] <= 2048:
        return False
    return math.prod(shape[axis + 1 :]) * keys.dtype.bits >= 256 or math.prod(shape[:axis]) < 1024


def sort(call: Composer, keys: Interim, *, is_stable_ascending: bool = False, index: DType = DType.INT32) -> Pair:
    """Along the last axis. Only the 950 heeds `index`."""
    index = index if call.chip.is_950 else DType.INT32
    if not keys.shape:
        zero = call.record_cast(call.record(kernels.ZEROS_LIKE, keys), index)
        values, order = copied(call, keys), copied(call, zero)
        values.held.format = order.held.format = keys.held.format
        return values, order
    if keys.dtype is DType.BF16 and keys.shape[-1] == 1 and not call.chip.is_950:
        raise step_failed(f"self has 1 element along dim; {call.chip.name} needs more to sort DT_BFLOAT16")
    step = kernels.sort_step(call.chip, keys.shape[-1], is_stable_ascending=is_stable_ascending)
    return call.record(step, keys), call.record_result(index, keys.shape)


def stable_sort(call: Composer, keys: Interim, axis: int) -> Pair:
    return along(call, keys, axis, lambda rows: sort(call, rows, is_stable_ascending=True))


def picked(call: Composer, x: Interim, axis: int) -> Interim:
    """One place along an axis."""
    return call.record(kernels.GATHER, x, shape=resized(x.shape, axis, 1))


def gathered(call: Composer, x: Interim, axis: int, index: Interim) -> Interim:
    step = elements.gather_step(call.chip, x.dtype, x.shape, index.dtype, index.shape, axis)
    return call.record(step, x, index, shape=index.shape)


def kth_value(call: Composer, keys: Interim, axis: int) -> Pair:
    if not call.chip.is_950:
        values, order = stable_sort(call, keys, axis)
        return picked(call, values, axis), picked(call, order, axis)
    to = axis if needs_no_transpose(call, keys, axis) else len(keys.shape) - 1

    def select(rows: Interim) -> Pair:
        shape = resized(rows.shape, to, 1)
        return call.record(_KTH_VALUE, rows, shape=shape), call.record_result(DType.INT64, shape)

    return along(call, keys, axis, select, to=to)


def top_k(call: Composer, keys: Interim, axis: int, k: int, in_order: bool, length: int) -> Pair:
    """`length` is what CANN takes the axis to have."""
    if needs_no_transpose(call, keys, axis):
        return top_k_kernel(call, keys, axis, k, in_order)
    last = len(keys.shape) - 1
    if axis == last and 0 < k < 8 and not call.chip.is_950:  # a first kernel keeps 32 candidates
        candidates, places = top_k_kernel(call, keys, last, min(32, length), in_order)
        values, order = top_k_kernel(call, candidates, last, k, in_order)
        return values, gathered(call, places, last, order)
    return along(call, keys, axis, lambda rows: _top_of_rows(call, rows, k, in_order, length))


def _top_of_rows(call: Composer, keys: Interim, k: int, in_order: bool, length: int) -> Pair:
    if call.chip.is_950 and keys.dtype is not DType.DOUBLE:
        is_tiny = keys.dtype is DType.INT64 and keys.size < 180_000 and length < 4
        if k == length and has_few_index_blocks(keys.size, k) and not is_tiny:
            return sort(call, keys, index=DType.INT64)
        if in_order and _sorting_pays(keys.dtype, k, length):
            values, order = sort(call, keys, index=DType.INT64)
            return _front(call, values, k), _front(call, order, k)
    values, places = top_k_kernel(call, keys, len(keys.shape) - 1, k, in_order)
    if not _suits_radix(call, keys, k):
        return values, places
    values, order = sort(call, values)
    return values, call.record(kernels.GATHER_ELEMENTS_V2, places, order)


def has_few_index_blocks(size: int, k: int) -> bool:
    """Whether the 950 can number all rows of `k` elements with at most 512 blocks of INT32."""
    return size <= LARGEST_INT32 or size // k <= 512 * max(LARGEST_INT32 // k, 1)


def _sorting_pays(dtype: DType, k: int, length: int) -> bool:
    if 2 * k >= length and k > _MOST_WITH_WIDE_INDICES:
        return True
    least = rounded(_SHARE_OF_FLOATS * length, DType.FLOAT)
    if dtype in HALVES:
        return 8900 < length <= 10_000 and k >= least
    if dtype is DType.FLOAT:
        return length <= 100_000 and k >= 10_000 and k >= least
    return length <= _LONGEST_SORTED_INTEGERS[dtype.bits]


def _front(call: Composer, x: Interim, k: int) -> Interim:
    front = call.record(kernels.SPLIT, x, shape=(*x.shape[:-1], k))
    call.record_result(x.dtype, (*x.shape[:-1], x.shape[-1] - k))
    return front


def _suits_radix(call: Composer, keys: Interim, k: int) -> bool:
    if not call.chip.is_a2_or_a3 or keys.dtype not in HALVES or k <= 1000:
        return False
    length = keys.shape[-1]
    return 12_000_000 <= length <= LARGEST_INT32 and length > k * (50 if length >= 100_000_000 else 100)


def suits_ai_core_of_910(size: int, k: int) -> bool:
    return size <= 32768 or k >= 8


def top_k_kernel(call: Composer, keys: Interim, axis: int, k: int, in_order: bool) -> Pair:
    chip, step, index = call.chip, kernels.TOP_K, DType.INT32
    if chip.family is Family.ASCEND910:
        step = step.only_if(suits_ai_core_of_910(keys.size, k))
    elif chip.family is Family.ASCEND310P and keys.dtype is DType.FLOAT16 and k < 16:
        step = _SHORT_TOP_K
    elif _suits_radix(call, keys, k):
        step = _RADIX_TOP_K
    elif chip.is_950:
        step = step.only_if(not (keys.dtype is DType.INT64 and 65_000 < keys.size < 25_000_000 and keys.shape[-1] < 22))
        if not (in_order and k > _MOST_WITH_WIDE_INDICES and keys.shape[-1] <= 10_000_000):
            index = DType.INT64
    shape, is_on_cpu = resized(keys.shape, axis, k), step.core(chip, keys.dtype) is Core.AICPU
    values, order = call.record(step, keys, shape=shape), call.record_result(DType.INT32 if is_on_cpu else index, shape)
    return values, call.record_cast(order, DType.INT64) if is_on_cpu and chip.is_950 else order
