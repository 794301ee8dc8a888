"""Adding to, or filling, the slices that a vector of indices names."""

import math

from aclnn.ir import structure
from aclnn.ir.array import computed_in, full
from aclnn.ir.formulas import where
from aclnn.ops import Composer, Operand, Step, checks, declare_in_place, invalid, operator
from aclnn.ops.binary.elementwise import REAL, number
from aclnn.ops.binary.products import product
from aclnn.ops.indexing.places import added_at, along, flat, tally
from aclnn.ops.movement.common import filled, with_an_axis
from aclnn.ops.movement.indices import checked_places
from aclnn.ops.terms import INDICES, NUMBERS, SHORT_FLOATS, ByChip, DType, Family, Kind, Scalar, resized

_FILLED = ByChip("", from_a2="FLOAT FLOAT16 BF16 INT32 INT64 BOOL", on_950="DOUBLE INT8 INT16 UINT8")
_ROW_NUMBERS = ByChip(f"{NUMBERS} BOOL")
_INDEX_ADD = Step(
    "InplaceIndexAdd", ByChip("FLOAT FLOAT16", from_a2="BF16 INT16 INT32", on_950="INT8 INT64 UINT8 BOOL")
)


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
    `self`, with a warning.
    """
    checks.require_one_dtype(call, REAL, x, source, out)
    checks.require_supported(call, INDICES, index)
    checks.require_rank_at_most(call, checks.MOST_AXES, x, source)
    axis = checks.axis_of("dim", dim, x)
    checks.require_rank(index, 0, 1)
    if (source.shape or (1,)) != (shape := resized(x.shape or (1,), axis, index.size)):
        raise invalid(f"source has shape {list(source.shape)}, but must have shape {list(shape)}")
    checks.require_shape(out, x.shape)
    if x.is_empty:
        return
    if source.is_empty:
        call.warnings.append("source is empty, so a card leaves out unwritten instead of copying self")
        return call.write(out, call.view(x))
    is_wide = call.chip.family in (Family.A2, Family.A3) and (x.dtype is DType.BF16 or dim == 0)
    factor = number(call, alpha, computed_in(x.dtype) if is_wide else x.dtype)
    background, places = with_an_axis(call, x), checked_places(call, index, x, axis, from_end=True)
    places, addends = along(places, axis, len(shape)), product(call.read(source).reshape(shape), factor)
    result = call.step(_INDEX_ADD, added_at(background, axis, places, addends), x.dtype)
    if x.dtype is DType.FLOAT16 and call.saturates:  # only where an index points
        result = structure.scatter(background, axis, places, structure.gather(result, axis, places))
    call.write(out, result)


@operator(
    "IndexFill(Tensor self, int64_t dim, Tensor index, Scalar value, out Tensor out)",
    "nn/index_fill",
    {"self out": _FILLED, "index": INDICES},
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
    axis, background = checks.axis_of("dim", dim, x), with_an_axis(call, x)
    places = along(checked_places(call, index, x, axis, from_end=True), axis, background.rank)
    call.write(
        out, structure.scatter(background, axis, places, filled(resized(background.shape, axis, 1), value, x.dtype))
    )


declare_in_place(index_fill)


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
    if grad.is_empty or out.is_empty:
        return call.write(out, call.step(Step("ZerosLike"), full(out.shape, 0, out.dtype)))
    cast = None if call.chip.is_950 else DType.FLOAT
    addends = call.read(grad, cast).reshape((indices.size, out.shape[1]))
    places = flat(call.read(indices)).to(DType.INT64).unsqueezed(1)
    if indices.dtype.kind is Kind.SIGNED:
        call.check_indices(indices, out, 0)
    else:
        places = where((places >= 0) & (places < rows), places, rows)
        addends = where(places < rows, addends, 0)
    if by_frequency:
        addends /= structure.take(tally(places, rows + 1), 0, places).to(DType.FLOAT).stored()
    if padding < rows:
        addends = where(places.equals(padding), 0, addends)
    sums = added_at(full(out.shape, 0, DType.FLOAT), 0, places, addends)
    step = Step("EmbeddingDenseGrad" if call.chip.is_before_a2 else "EmbeddingDenseGradV2")
    call.write(out, call.step(step, sums, cast or grad.dtype), cast or grad.dtype)
