"""aclnnTopk."""

from aclnn.ir.array import Array
from aclnn.ir.composites.sorting import TopK
from aclnn.ir.formulas import iota
from aclnn.level0.conversion import cast_value
from aclnn.level0.moves import contiguous, copied, expanded, from_host, reshaped
from aclnn.ops import Composer, Interim, Operand, checks, invalid, kernels, operator, undefined
from aclnn.ops.failures import ignoring_failure
from aclnn.ops.movement.common import fill
from aclnn.ops.reduction import sort_routes
from aclnn.ops.reduction.axes import length_along
from aclnn.ops.reduction.routes import copy, write_made
from aclnn.ops.terms import LARGEST_INT32, NUMBERS, WIDE_UNSIGNED, ByChip, DType, Family, Shape, resized

_RANKED = ByChip(NUMBERS, from_a2="BF16", on_950=WIDE_UNSIGNED)
_INDICES = ByChip("INT64")


def _top_shape(x: Operand, k: int, dim: int) -> Shape:
    axis = checks.axis_of("dim", dim, x)
    if not 0 <= k <= length_along(x, axis):
        raise invalid(f"k is {k}, but must be from 0 to {length_along(x, axis)}, the size of self along dim")
    return resized(x.shape, axis, k) if x.rank or not k else ()


@operator(
    "Topk(Tensor self, int64_t k, int64_t dim = -1, bool largest = true, bool sorted = true, "
    "out Tensor valuesOut, out Tensor indicesOut)",
    "nn/topk",
    {"self valuesOut": _RANKED, "indicesOut": _INDICES},
    results=lambda x, k, dim, *flags: [(dtype, _top_shape(x, k, dim)) for dtype in (x.dtype, DType.INT64)],
    step=None,
)
def topk(
    call: Composer, x: Operand, k: int, dim: int, largest: bool, in_order: bool, values: Operand, indices: Operand
) -> None:
    """The `k` largest or smallest elements along `dim`, and their indices.

    They come in order here even without `sorted`, and the first of equal ones first; but if `k` is the whole axis, the
    950 then only copies them. The 910A rounds FLOAT elements to FLOAT16 beforehand, unless `self` has more than 32,768
    and `k` is below 8.
    """
    shape, axis = _top_shape(x, k, dim), dim % max(x.rank, 1)
    checks.require_one_dtype(call, _RANKED, x, values)
    checks.require_supported(call, _INDICES, indices)
    checks.require_rank_at_most(call, checks.MOST_AXES, x)
    if x.is_empty or values.is_empty or indices.is_empty:
        return
    length = x.shape[axis] if x.rank else 0  # as CANN reads it
    if call.chip.is_950 and k == length == 1:
        copy(call, x, values)
        return fill(call, indices, 0)
    if call.chip.is_950 and 0 < k == length and not in_order and sort_routes.has_few_index_blocks(x.size, k):
        return _copy_all(call, x, axis, values, indices)
    keys, held = Array(x.node).reshape(x.shape or (1,)), reshaped(contiguous(call, x), x.shape or (1,))
    if x.dtype is DType.FLOAT and call.chip.family is Family.ASCEND910 and sort_routes.suits_ai_core_of_910(x.size, k):
        keys, held = Array(cast_value(keys.node, DType.FLOAT16, call.chip)), call.record_cast(held, DType.FLOAT16)
    for out in (values, indices):
        checks.require_result_shape(out, shape)
    made = sort_routes.top_k(call, held, axis, k, in_order, length)
    # The values go first: they leave the order in memory, where the indices find it without a second sort.
    for out, result, interim in zip((values, indices), TopK(keys, axis, largest, k).results(), made, strict=True):
        write_made(call, out, result, interim)


def _copy_all(call: Composer, x: Operand, axis: int, values: Operand, indices: Operand) -> None:
    held = contiguous(call, x)
    for out in (values, indices):
        if out.shape != x.shape:
            raise undefined(f"{out.name} has shape {list(out.shape)}, but the result has shape {list(x.shape)}")
    with ignoring_failure(call, values):
        _copy_out(call, values, Array(x.node), held)
        _copy_out(call, indices, iota(x.shape, axis), call.record_cast(_numbering(call, x.shape, axis), DType.INT64))


def _copy_out(call: Composer, out: Operand, values: Array, held: Interim) -> None:
    is_moved = out.spec.is_contiguous and out.spec.storage_shape == out.shape  # by TensorMove, which checks no format
    write_made(call, out, values, copied(call, held) if is_moved else held)


def _numbering(call: Composer, shape: Shape, axis: int) -> Interim:
    """Along the last axis, the 950 numbers all elements and takes remainders, in blocks that INT32 can count."""
    k = shape[axis]
    if axis < len(shape) - 1:
        return expanded(call, call.record(kernels.RANGE, dtype=DType.INT64, shape=(k,)), shape)
    counts = call.record(kernels.RANGE, dtype=DType.INT64, shape=shape)
    if k > LARGEST_INT32:
        return call.record(kernels.CONCAT, counts)
    counts = call.record_cast(counts, DType.INT32)
    divisor = call.record_cast(from_host(DType.INT64), DType.INT32)
    blocks = [call.record(kernels.MOD, counts, divisor)]
    if counts.size <= LARGEST_INT32:
        return blocks[0]
    if counts.size // k % (LARGEST_INT32 // k):
        counts = call.record_cast(call.record(kernels.RANGE, dtype=DType.INT64, shape=shape), DType.INT32)
        blocks.append(call.record(kernels.MOD, counts, divisor))
    return call.record(kernels.CONCAT, *blocks)
