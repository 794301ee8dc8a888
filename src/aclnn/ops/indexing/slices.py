"""Adding to, or filling, the slices that a vector of indices names."""

import math
from typing import Any

from aclnn.ir import structure
from aclnn.ir.array import Array, full
from aclnn.ir.formulas import where
from aclnn.level0 import moves
from aclnn.ops import (
    Composer,
    Core,
    Interim,
    Operand,
    Step,
    checks,
    declare_in_place,
    invalid,
    kernels,
    operator,
    step_failed,
)
from aclnn.ops.binary.elementwise import REAL
from aclnn.ops.binary.products import product
from aclnn.ops.failures import unchecked
from aclnn.ops.indexing.places import added_at, along, flat, for_arithmetic, tally
from aclnn.ops.movement.common import clear, deliver, elements, filled, gathered, stored_size, taken_as
from aclnn.ops.movement.indices import Route, checked_places, launched, record_sort
from aclnn.ops.movement.slices import INDEX_FILL
from aclnn.ops.movement.touched import summed_at
from aclnn.ops.terms import HALVES, INDICES, NUMBERS, SHORT_FLOATS, ByChip, DType, Kind, Scalar, resized

_FILLED = ByChip("", from_a2="FLOAT FLOAT16 BF16 INT32 INT64 BOOL", on_950="DOUBLE INT8 INT16 UINT8")
_ROW_NUMBERS = ByChip(f"{NUMBERS} BOOL")
_INDEX_ADD = Step(
    "InplaceIndexAdd", ByChip("FLOAT FLOAT16", from_a2="BF16 INT16 INT32", on_950="INT8 INT64 UINT8 BOOL")
)


def _record_adding(
    call: Composer, x: Operand, dim: int, index: Operand, source: Operand, alpha: Scalar
) -> tuple[Route, DType]:
    """Also gives the dtype that `alpha` is converted to."""
    has_own_kernels = call.chip.is_a2_or_a3 and x.rank > 0
    is_sorted = has_own_kernels and dim == 0 and x.dtype in HALVES and x.shape[0] < 0x7F800000  # FLOAT's infinity
    dtype = DType.FLOAT if x.dtype is DType.BF16 and not (is_sorted or call.chip.is_950) else x.dtype
    table, addends = (call.record_cast(each, dtype) for each in (gathered(call, x), gathered(call, source)))
    places = gathered(call, index)
    if is_sorted:
        in_order = record_sort(call, call.record_cast(places, DType.INT32))
        return launched(call, Step("InplaceIndexAddWithSorted", Core.AICORE), table, addends, *in_order), DType.FLOAT
    if has_own_kernels and dim % x.rank == 0 and alpha.value == 1 and dtype in (DType.FLOAT, DType.INT32):
        return launched(call, Step("InplaceScatterAdd", Core.AICORE), table, places, addends), dtype
    shape = table.shape if _INDEX_ADD.core(call.chip, dtype) is Core.AICPU else None
    return launched(call, _INDEX_ADD, table, places, addends, shape=shape), dtype


@operator(
    "IndexAdd(Tensor self, int64_t dim, Tensor index, Tensor source, Scalar alpha = 1, out Tensor out)",
    "nn/index_add",
    {"self source out": REAL, "index": INDICES},
    step=None,
)
def index_add(
    call: Composer, x: Operand, dim: int, index: Operand, source: Operand, alpha: Scalar, out: Operand
) -> None:
    """`self`, with `alpha` times each slice of `source` added to the slice along the axis `dim` that `index` names.

    A negative index counts from the end. With an empty `source`, a card leaves `out` unwritten; here it is a copy of
    `self`, with a warning. A card's AI Core adds into a contiguous `self` even where `out` is another tensor; here
    `self` is left as it was.
    """
    _add_slices(call, x, dim, index, source, alpha, None, out)


@operator(
    "IndexAddV2(Tensor self, int64_t dim, Tensor index, Tensor source, Scalar alpha = 1, int64_t mode = 0, "
    "out Tensor out)",
    "nn/index_add_v2",
    {"self source out": REAL, "index": INDICES},
    step=None,
)
def index_add_v2(call: Composer, *arguments: Any) -> None:
    """`aclnnIndexAdd`. A `mode` of 0 takes only the rows of a matrix, and ignores `alpha`. Any other uses the AI CPU.

    This is a card's way where deterministic results are not asked for.
    """
    _add_slices(call, *arguments)


def _record_by_mode(call: Composer, x: Operand, axis: int, index: Operand, source: Operand, mode: int) -> Route:
    is_real = x.dtype.kind is Kind.FLOAT
    if mode:
        step, dtype = _INDEX_ADD._replace(on_ai_core=Core.AICPU), DType.DOUBLE if is_real else x.dtype
    elif x.rank != 2 or axis or x.dtype.name not in ("FLOAT", "FLOAT16", "BF16", "INT32", "INT16"):
        raise step_failed("mode 0 takes only the rows of a matrix of DT_FLOAT, DT_INT32 or a dtype of 16 bits")
    else:
        step, dtype = Step("InplaceScatterAdd", Core.AICORE), DType.FLOAT if is_real else DType.INT32
    table, addends = (call.record_cast(each, dtype) for each in (gathered(call, x), gathered(call, source)))
    return launched(call, step, table, gathered(call, index), addends, shape=table.shape if mode else None)


def _add_slices(call: Composer, x: Operand, dim: int, index: Operand, source: Operand, *rest: Any) -> None:
    alpha, mode, out = rest
    checks.require_one_dtype(call, REAL, x, source, out)
    checks.require_supported(call, INDICES, index)
    checks.require_rank_at_most(call, checks.MOST_AXES, x, source)
    axis = checks.axis_of("dim", dim, x)
    checks.require_rank(index, 0, 1)
    shape = resized(x.shape if x.rank else source.shape or (1,), axis, index.size)
    if (source.shape or (1,)) != shape:
        raise invalid(f"source has shape {list(source.shape)}, but must have shape {list(shape)}")
    if not x.rank and dim:
        raise invalid(f"dim is {dim}, but must be 0, as self has no axes")
    checks.require_shape(out, x.shape)
    if x.is_empty:
        return
    if source.is_empty:
        call.depart("source is empty, so a card leaves out unwritten instead of copying self")
        return call.write(out, Array(x.node))
    alpha = taken_as(call, "alpha", alpha, x.dtype)
    if mode is None:
        (made, core), factor_dtype = _record_adding(call, x, dim, index, source, alpha)
    else:
        (made, core), factor_dtype = _record_by_mode(call, x, axis, index, source, mode), x.dtype
    with unchecked():
        checks.require_rank(source, *[x.rank] if x.rank > 1 else [0, 1])
    background, places = elements(x), checked_places(call, index, x, axis, from_end=True, core=core)
    places = along(places, axis, len(shape))
    addends = for_arithmetic(elements(source))
    if mode != 0:
        addends = product(addends, for_arithmetic(filled((), alpha, factor_dtype)))
    elif alpha.value != 1:
        call.depart("with mode 0, a card ignores alpha")
    deliver(call, out, summed_at(call, core, background, axis, places, addends), made)


@operator(
    "IndexFill(Tensor self, int64_t dim, Tensor index, Scalar value, out Tensor out)",
    "nn/index_fill",
    {"self out": _FILLED, "index": INDICES},
    step=None,
)
def index_fill(call: Composer, x: Operand, dim: int, index: Operand, value: Scalar, out: Operand) -> None:
    """`self`, with the slices along the axis `dim` that the tensor `index` names set to `value`.

    A negative index counts from the end.
    """
    checks.require_one_dtype(call, _FILLED, x, out)
    checks.require_supported(call, INDICES, index)
    if x.is_empty:
        return
    checks.require_shape(out, x.shape)
    checks.require_rank_at_most(call, checks.MOST_AXES, x)
    axis, background = checks.axis_of("dim", dim, x), elements(x)
    if not stored_size(index):
        return deliver(call, out, Array(x.node), moves.as_given(x))
    made, read = gathered(call, x), gathered(call, index)
    if call.chip.is_950 and out is x:
        moves.in_place(call, INDEX_FILL._replace(name="InplaceIndexFill"), made, read)
    elif not call.chip.is_950 and x.dtype in (DType.INT64, DType.BOOL) and axis == background.rank - 1:
        made = moves.swapped(call, call.record(INDEX_FILL, moves.swapped(call, made, 0, axis), read), 0, axis)
    else:
        made = call.record(INDEX_FILL, made, read)
    places = along(checked_places(call, index, x, axis, from_end=True, core=Core.AICORE), axis, background.rank)
    slices = filled(resized(background.shape, axis, 1), taken_as(call, "value", value, x.dtype), x.dtype)
    call.write(out, structure.scatter(background, axis, places, slices), made=made)


declare_in_place(index_fill)


def _sorts_rows_on_950(grad: Operand, rows: int, by_frequency: bool) -> bool:
    width = grad.shape[-1]
    count = grad.size // width
    is_tall = count >= max(width, 512 if grad.dtype is DType.FLOAT else 1024)
    is_wide = width > 2048 and (rows > 5 * width or (by_frequency and width < 2 * rows))
    return count < 2**31 and (is_tall or is_wide)


def _record_embedding_gradient(
    call: Composer, grad: Operand, indices: Operand, by_frequency: bool, out: Operand
) -> Interim:
    """A2 and A3 leave only large gradients in their narrow dtype."""
    chip, (rows, width) = call.chip, out.shape
    is_large = grad.size + out.size >= 50 * 2**20 and indices.size >= 512 and not by_frequency
    is_narrow = chip.is_950 or (is_large and not chip.is_before_a2)
    addends = call.record_cast(moves.contiguous(call, grad), grad.dtype if is_narrow else DType.FLOAT)
    if chip.is_950:
        is_v2 = _sorts_rows_on_950(grad, rows, by_frequency)
    else:
        is_v2 = not chip.is_before_a2 and max(indices.size, rows) < 2**31
    stays_long = indices.dtype is DType.INT64 and (chip.is_950 or not is_v2)
    is_long = stays_long or (chip.is_950 and indices.dtype is DType.DOUBLE)
    places = call.record_cast(moves.contiguous(call, indices), DType.INT64 if is_long else DType.INT32)
    step = Step("EmbeddingDenseGradV2" if is_v2 else "EmbeddingDenseGrad", Core.AICORE)
    if not is_v2 or (not chip.is_950 and width <= 512 and rows <= 2**24):
        return call.record(step, addends, places, shape=out.shape)
    in_order = record_sort(call, places)
    if out.is_empty:
        return call.record(step, addends, *in_order, shape=out.shape)
    zeros = call.record(kernels.ZEROS_LIKE, dtype=addends.dtype, shape=out.shape)
    return moves.in_place(call, step, zeros, addends, *in_order)


@operator(
    f"EmbeddingDenseBackward(Tensor grad, Tensor indices, uint64_t numWeights, uint64_t paddingIdx = {2**64 - 1}, "
    "bool scaleGradByFreq = false, out const Tensor out)",
    "nn/embedding_dense_backward",
    {"grad out": SHORT_FLOATS, "indices": _ROW_NUMBERS},
    results=lambda grad, indices, rows, *options: [(grad.dtype, (rows, *grad.shape[-1:]))],
    step=None,
)
def embedding_backward(
    call: Composer, grad: Operand, indices: Operand, rows: int, padding: int, by_frequency: bool, out: Operand
) -> None:
    """The gradient of Embedding's table: each row is the sum of the rows of `grad` whose index names it.

    The row `paddingIdx` is 0; C's -1 names none. `scaleGradByFreq` makes the sums means. Indices that are not signed
    integers are truncated, and skipped if they lie outside the table.
    """
    checks.require_supported(call, SHORT_FLOATS, grad, out)
    checks.require_supported(call, _ROW_NUMBERS, indices)
    checks.require_rank_at_most(call, checks.MOST_AXES, grad, indices)
    if not grad.rank or (grad.shape[-1] and math.prod(grad.shape[:-1]) != indices.size):
        raise invalid(f"grad has shape {list(grad.shape)}, but must have a row for each of the {indices.size} indices")
    checks.require_shape(out, (rows, grad.shape[-1]))
    checks.require_plain_format(grad, indices, out)
    if grad.is_empty:
        return clear(call, out)
    made = _record_embedding_gradient(call, grad, indices, by_frequency, out)
    if out.is_empty:
        return call.write(out, full(out.shape, 0, made.dtype), made.dtype, made=made)
    addends = for_arithmetic(Array(grad.node)).reshape((indices.size, out.shape[1]))
    places = flat(for_arithmetic(Array(indices.node))).to(DType.INT64).unsqueezed(1)
    if indices.dtype.kind is Kind.SIGNED:
        call.check_indices(indices, out, 0, core=Core.AICORE)
    else:
        places = where((places >= 0) & (places < rows), places, rows)
        addends = where(places < rows, addends, 0)
    if by_frequency:
        addends /= structure.take(tally(places, rows + 1), 0, places).to(DType.FLOAT).stored()
    if padding < rows:
        addends = where(places.equals(padding), 0, addends)
    sums = added_at(full(out.shape, 0, DType.FLOAT), 0, places, addends)
    call.write(out, sums, made.dtype, made=made)
