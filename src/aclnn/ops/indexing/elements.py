"""Reading and writing single elements, which indices or a mask name."""

from aclnn.ir import structure
from aclnn.ir.array import Array, full, identity
from aclnn.ir.formulas import maximum, where
from aclnn.ops import Composer, Operand, Step, checks, declare_in_place, invalid, operator, promotion
from aclnn.ops.binary.elementwise import REAL, REAL_OR_COMPLEX
from aclnn.ops.binary.remainders import floored_quotient
from aclnn.ops.indexing.places import added_at, as_limits, flat, for_arithmetic, ranks
from aclnn.ops.movement import indices
from aclnn.ops.movement.common import with_an_axis
from aclnn.ops.movement.indices import checked_places
from aclnn.ops.movement.scattering import MEAN, ON_TRUTHS, REDUCTIONS, scatter
from aclnn.ops.terms import COMPLEX, INDICES, NUMBERS, WIDE_UNSIGNED, ByChip, DType, Family, broadcast_shapes, log_name

_TAKEN = ByChip(f"{NUMBERS} BOOL {WIDE_UNSIGNED} {COMPLEX}", from_a2="BF16")
_ACCUMULATED = ByChip(f"{NUMBERS} BOOL {COMPLEX}")
_MASK_FILLED = ByChip("FLOAT FLOAT16 INT8 INT32 INT64 BOOL", from_a2="BF16")
_MASK_FILLERS = ByChip("FLOAT FLOAT16 BF16 INT8 INT32 INT64 BOOL")
_TRUTHS, _MASKS = ByChip("BOOL"), ByChip("BOOL UINT8")
_SCATTERED = {"self src out": REAL_OR_COMPLEX, "index": INDICES}


def _require_elements(x: Operand, index: Operand) -> None:
    if x.is_empty and not index.is_empty:
        raise invalid(f"{x.name} is empty, so there is nothing for index to name")


@operator(
    "Take(Tensor self, Tensor index, out Tensor out)",
    "nn/take",
    {"self out": _TAKEN, "index": INDICES},
    results=lambda x, index: [(x.dtype, index.shape)],
    step=Step("GatherV2"),
)
def take(call: Composer, x: Operand, index: Operand, out: Operand) -> None:
    """The elements of `self` that `index` names, counting in row-major order. A negative index counts from the end."""
    checks.require_one_dtype(call, _TAKEN, x, out)
    checks.require_supported(call, INDICES, index)
    checks.require_rank_at_most(call, checks.MOST_AXES, index)
    checks.require_shape(out, index.shape)
    _require_elements(x, index)
    checks.require_plain_format(x, index, out)
    if not index.is_empty:
        table = flat(call.view(x))
        call.write(
            out, structure.take(table, 0, checked_places(call, index, as_limits(x, (x.size,)), 0, from_end=True))
        )


@operator(
    "InplacePut(inout Tensor selfRef, Tensor index, Tensor source, bool accumulate = false)",
    "nn/put",
    {"selfRef source": REAL_OR_COMPLEX, "index": INDICES},
    step=None,
)
def put(call: Composer, x: Operand, index: Operand, source: Operand, accumulate: bool) -> None:
    """Writes, or adds, the elements of `source` to those of `selfRef` that `index` names, in row-major order.

    A negative index counts from the end. No chip accumulates BF16.
    """
    checks.require_one_dtype(call, _ACCUMULATED if accumulate else REAL_OR_COMPLEX, x, source)
    checks.require_supported(call, INDICES, index)
    checks.require_rank_at_most(call, checks.MOST_AXES, x, index)
    if source.size != index.size:
        raise invalid(f"source has {source.size} elements, but must have as many as index, which has {index.size}")
    _require_elements(x, index)
    if index.is_empty:
        return
    background, places = (
        flat(call.view(x)),
        flat(checked_places(call, index, as_limits(x, (x.size,)), 0, from_end=True)),
    )
    values = flat(call.view(source))
    if accumulate:
        result = call.step(Step("ScatterNdAdd"), added_at(background, 0, places, values), x.dtype)
        if not (x.dtype is DType.FLOAT16 and call.saturates):
            return call.write(x, result)
        values = structure.gather(result, 0, places).stored()  # the other elements keep their infinities
    result = structure.scatter(background, 0, places, values)
    call.write(x, result if accumulate else call.step(Step("ScatterNdUpdate"), result))


def _require_fits(mask: Operand, x: Operand) -> None:
    if broadcast_shapes(x.shape, mask.shape) != x.shape:
        raise invalid(f"mask has shape {list(mask.shape)}, which does not broadcast to selfRef's, {list(x.shape)}")


@operator(
    "InplaceMaskedFillTensor(inout Tensor selfRef, Tensor mask, Tensor value)",
    "math/masked_fill_tensor",
    {"selfRef": _MASK_FILLED, "mask": _TRUTHS, "value": _MASK_FILLERS},
    step=Step("MaskedFill"),
)
def masked_fill(call: Composer, x: Operand, mask: Operand, value: Operand) -> None:
    """Sets `selfRef` to `value`, a tensor without axes, where `mask` holds."""
    checks.require_supported(call, _MASK_FILLED, x)
    checks.require_supported(call, _MASK_FILLERS, value)
    checks.require_supported(call, _TRUTHS, mask)
    checks.require_rank_at_most(call, checks.MOST_AXES, x, mask)
    checks.require_rank(value, 0)
    _require_fits(mask, x)
    if not x.is_empty:
        kept = call.view(x)
        call.write(x, where(call.read(mask, DType.BOOL), call.view(value, x.dtype), kept))


@operator(
    "InplaceMaskedScatter(inout Tensor selfRef, Tensor mask, Tensor source)",
    "nn/masked_scatter",
    {"selfRef source": REAL, "mask": _MASKS},
    step=Step("MaskedScatter"),
)
def masked_scatter(call: Composer, x: Operand, mask: Operand, source: Operand) -> None:
    """Writes the elements of `source`, in row-major order, to the places of `selfRef` where `mask` holds.

    `source` is trusted to have enough. If it has not, its last element is repeated here.
    """
    checks.require_one_dtype(call, REAL, x, source)
    checks.require_supported(call, _MASKS, mask)
    checks.require_rank_at_most(call, checks.MOST_AXES, x, mask, source)
    shape = x.shape if x.rank else mask.shape
    if x.rank or mask.size != 1:
        _require_fits(mask, x)
    if not (x.is_empty or source.is_empty):
        kept, holds = call.view(x), call.read(mask, DType.BOOL).broadcast_to(shape)
        call.write(x, where(holds, structure.take(flat(call.view(source)), 0, ranks(holds)), kept))


@operator(
    "ScatterAdd(Tensor self, int64_t dim, Tensor index, Tensor src, out Tensor out)",
    "nn/scatter_add",
    _SCATTERED,
    step=None,
)
def scatter_add(call: Composer, x: Operand, dim: int, index: Operand, source: Operand, out: Operand) -> None:
    """Scatter, with `reduce` 1: the elements of `src` are added."""
    scatter.compose(call, x, dim, index, source, 1, out)


def _reduced_without(background: Array, axis: int, places: Array, values: Array, reduce: int) -> Array:
    """An element of `background` counts only where no index points."""
    op, dtype = REDUCTIONS[reduce], background.dtype
    op, values = ON_TRUTHS[op] if dtype is DType.BOOL else op, for_arithmetic(values)
    result = structure.scatter(
        full(background.shape, identity(op, values.dtype), values.dtype), axis, places, values, op
    )
    hits = added_at(full(background.shape, 0, DType.INT64), axis, places, full((), 1, DType.INT64))
    if reduce == MEAN and promotion.is_floating(dtype):
        result /= hits.to(result.dtype)
    elif reduce == MEAN:
        result = floored_quotient(result.to(DType.INT64), maximum(hits, 1))
    return where(hits > 0, result.to(dtype), background)


@operator(
    "ScatterReduce(Tensor self, int64_t dim, Tensor index, Tensor src, int64_t reduce, bool includeSelf = true, "
    "out Tensor out)",
    "nn/scatter_reduce",
    _SCATTERED,
    step=None,
)
def scatter_reduce(
    call: Composer, x: Operand, dim: int, index: Operand, source: Operand, reduce: int, with_self: bool, out: Operand
) -> None:
    """Scatter, with `reduce` from 0 to 5. Without `includeSelf`, an element of `self` counts only where none arrives.

    A2 and A3 take only the sum of FLOATs, with `includeSelf`. Not implemented: 3 to 5 for complex numbers, and 5 for
    BOOL.
    """
    if call.chip.family in (Family.A2, Family.A3) and (x.dtype, reduce, with_self) != (DType.FLOAT, 1, True):
        given = f"{x.name} is {log_name(x.dtype)}, reduce is {reduce} and includeSelf is {with_self}"
        raise invalid(f"{given}; {call.chip.name} takes only DT_FLOAT, 1 and True")
    if not 0 <= reduce <= MEAN:
        raise invalid(f"reduce is {reduce}, but must be from 0 to {MEAN}")
    if with_self or not reduce or index.is_empty:
        return scatter.compose(call, x, dim, index, source, reduce, out)
    scatter.compose(Composer(call.chip, None), x, dim, index, source, reduce, out)  # for its checks alone
    axis, background = dim % max(x.rank, 1), with_an_axis(call, x)
    places = checked_places(call, index, x, axis, from_end=True)
    values = indices.front(with_an_axis(call, source), places.shape)
    call.write(out, call.step(Step("ScatterElements"), _reduced_without(background, axis, places, values, reduce)))


declare_in_place(scatter_reduce)
