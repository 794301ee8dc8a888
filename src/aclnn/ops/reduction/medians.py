"""The k-th smallest element, and medians. Of two middle elements, the smaller is the median."""

import math
from collections.abc import Sequence

from aclnn.ir import structure
from aclnn.ir.array import Array, full, identity
from aclnn.ir.composites.sorting import Sort, TopK
from aclnn.ir.formulas import is_nan, where
from aclnn.ir.graph import Op
from aclnn.level0.moves import contiguous, reshaped, with_shape
from aclnn.ops import Composer, Core, Interim, Operand, Results, Step, checks, invalid, kernels, operator, promotion
from aclnn.ops.indexing.places import flat
from aclnn.ops.movement.common import fill
from aclnn.ops.reduction import sort_routes
from aclnn.ops.reduction.axes import length_along, reduced_shape
from aclnn.ops.reduction.extremes import require_elements_along
from aclnn.ops.reduction.routes import copy, write_made
from aclnn.ops.reduction.sort_routes import Pair, gathered, picked
from aclnn.ops.terms import INTEGERS, LARGEST_INT32, WIDE_UNSIGNED, ByChip, DType, Family, Shape, resized

_ORDERED = ByChip(f"FLOAT FLOAT16 {INTEGERS}", from_a2="BF16")
_RANKED = ByChip(f"FLOAT FLOAT16 {INTEGERS}", from_a2="BF16", on_950=WIDE_UNSIGNED)
_PLACES = ByChip("INT64")
_SHORT_MEDIAN = Step("MedianDim", Core.AICORE)
_OUTS = "out Tensor valuesOut, out Tensor indicesOut"


def _results(x: Operand, dim: int, keep: bool) -> Results:
    return [(dtype, reduced_shape(x, [dim], keep)) for dtype in (x.dtype, DType.INT64)]


def _require_outputs(call: Composer, takes: ByChip, x: Operand, out: Operand, places: Operand) -> None:
    checks.require_one_dtype(call, takes, x, out)
    checks.require_supported(call, _PLACES, places)
    checks.require_rank_at_most(call, checks.MOST_AXES, x)


def _with_an_axis(call: Composer, x: Operand) -> tuple[Array, Interim]:
    return Array(x.node).reshape(x.shape or (1,)), reshaped(contiguous(call, x), x.shape or (1,))


def _write(
    call: Composer, outs: Sequence[Operand], results: Sequence[Array], made: Sequence[Interim], shape: Shape
) -> None:
    for out in outs:
        checks.require_result_shape(out, shape)
    for out, result, interim in zip(outs, results, made, strict=False):
        write_made(call, out, result, with_shape(interim, shape))


@operator(
    f"Kthvalue(Tensor self, int64_t k, int64_t dim = -1, bool keepdim = false, {_OUTS})",
    "nn/kthvalue",
    {"self valuesOut": _RANKED, "indicesOut": _PLACES},
    results=lambda x, k, dim, keep: _results(x, dim, keep),
    step=None,
)
def kth_value(call: Composer, x: Operand, k: int, dim: int, keep: bool, out: Operand, places: Operand) -> None:
    """The `k`-th smallest element along `dim`, counting from 1, and its index. NaN counts as the largest."""
    axis = checks.axis_of("dim", dim, x)
    length = length_along(x, axis)
    if not 1 <= k <= length:
        raise invalid(f"k is {k}, but must be from 1 to {length}")
    _require_outputs(call, _RANKED, x, out, places)
    if not x.is_empty:
        keys, held = _with_an_axis(call, x)
        made = sort_routes.kth_value(call, held, axis)
        results = [each.sliced(axis, k - 1, k) for each in TopK(keys, axis, False, k).results()]
        _write(call, (out, places), results, made, reduced_shape(x, [dim], keep))


def _medians(keys: Array, axis: int, *, skips_nan: bool, spreads_nan: bool) -> list[Array]:
    """NaNs are sorted last, so the number of other elements is the place of the first."""
    values, order = Sort(keys, axis, False).results()
    length = keys.shape[axis]
    middle = full(resized(keys.shape, axis, 1), (length - 1) // 2, DType.INT64)
    if promotion.is_floating(keys.dtype) and (skips_nan or spreads_nan):
        numbers = (~is_nan(keys.to(DType.FLOAT))).to(DType.INT64).sum(axis).stored()
        middle = (numbers - 1) / 2 if skips_nan else where(numbers < length, numbers, middle)
    return [structure.gather(each, axis, middle) for each in (values, order)]


def _ends_in_nan(call: Composer, ordered: Interim, axis: int) -> Interim:
    return call.record(kernels.NOT_EQUAL, picked(call, ordered, axis), dtype=DType.BOOL)


def _overall_route(call: Composer, keys: Interim) -> Interim:
    ordered = sort_routes.stable_sort(call, keys, 0)[0] if keys.size > 1 else keys
    middle = picked(call, ordered, 0)
    if not promotion.is_floating(keys.dtype):
        return middle
    return call.record(kernels.SELECT, middle, _ends_in_nan(call, ordered, 0))


def _route_along(call: Composer, keys: Interim, axis: int) -> Pair:
    if call.chip.is_950:
        return sort_routes.kth_value(call, keys, axis)
    is_short = keys.dtype is DType.FLOAT and len(keys.shape) > 1 and keys.shape[axis] <= 16
    if is_short and call.chip.family is Family.ASCEND310P:

        def of_columns(columns: Interim) -> Pair:
            shape = resized(columns.shape, 0, 1)
            return call.record(_SHORT_MEDIAN, columns, shape=shape), call.record_result(DType.INT32, shape)

        return sort_routes.along(call, keys, axis, of_columns, to=0)
    ordered, order = sort_routes.stable_sort(call, keys, axis)
    middle, place = picked(call, ordered, axis), picked(call, order, axis)
    if not promotion.is_floating(keys.dtype):
        return middle, place
    places_of_nans = call.record(kernels.MASKED_FILL, order, call.record(kernels.EQUAL, ordered, dtype=DType.BOOL))
    first_nan = call.record(kernels.REDUCE_MIN, places_of_nans, shape=place.shape)
    has_nan = _ends_in_nan(call, ordered, axis)
    nans = call.record(kernels.FILL, dtype=keys.dtype, shape=middle.shape)
    return call.record(kernels.SELECT, middle, has_nan, nans), call.record(kernels.SELECT, place, has_nan, first_nan)


def _middle_of_numbers(call: Composer, keys: Interim, axis: int) -> Interim:
    """A card counts what is not NaN, and halves that less one."""
    are_numbers = call.record(kernels.EQUAL, keys, dtype=DType.BOOL)
    ones = call.record_cast(are_numbers, DType.INT32 if keys.size <= LARGEST_INT32 else DType.INT64)
    shape, length = (resized(keys.shape, axis, 1), keys.shape[axis]) if keys.shape else ((), 1)
    last = call.record(kernels.SUB, call.record(kernels.REDUCE_SUM, ones, shape=shape))
    return call.record(kernels.DIV if length < 2**24 else kernels.RIGHT_SHIFT, last)


def _overall_route_without_nan(call: Composer, keys: Interim) -> Interim:
    ordered, _ = sort_routes.sort(call, keys, is_stable_ascending=True)
    return call.record(kernels.GATHER, ordered, _middle_of_numbers(call, keys, 0), shape=(1,))


def _route_along_without_nan(call: Composer, keys: Interim, axis: int) -> Pair:
    middle = _middle_of_numbers(call, keys, axis)
    ordered, order = sort_routes.stable_sort(call, keys, axis)
    return gathered(call, ordered, axis, middle), gathered(call, order, axis, middle)


def _require_several_bf16(x: Operand, axis: int) -> None:
    if x.dtype is DType.BF16 and x.rank and x.shape[axis] == 1:
        raise invalid(f"self has shape {list(x.shape)}, but as DT_BFLOAT16 must not have size 1 on axis {axis}")


def _declare(name: str, out_name: str, doc: str, note: str) -> None:
    skips_nan = name == "NanMedian"

    @operator(
        f"{name}(Tensor self, out Tensor {out_name})",
        "nn/median",
        _ORDERED,
        results=lambda x: [(x.dtype, ())],
        step=None,
        doc=f"The median of all elements, {doc}.",
    )
    def overall(call: Composer, x: Operand, out: Operand) -> None:
        checks.require_one_dtype(call, _ORDERED, x, out)
        checks.require_rank_at_most(call, checks.MOST_AXES, x, out)
        _require_several_bf16(x, -1)
        if x.is_empty:
            is_lowest = x.dtype in (DType.INT32, DType.INT64) and not skips_nan
            fill(call, out, identity(Op.MAXIMUM, x.dtype) if is_lowest else math.nan)
        elif skips_nan or not out.is_empty:
            if skips_nan:
                made = _overall_route_without_nan(call, reshaped(contiguous(call, x), (x.size,) if x.rank else ()))
            else:
                made = _overall_route(call, reshaped(contiguous(call, x), (x.size,)))
            _write(call, [out], _medians(flat(Array(x.node)), 0, skips_nan=skips_nan, spreads_nan=True), [made], ())

    @operator(
        f"{name}Dim(Tensor self, int64_t dim = -1, bool keepDim = false, {_OUTS})",
        "nn/median",
        {"self valuesOut": _ORDERED, "indicesOut": _PLACES},
        results=_results,
        step=None,
        doc=f"The median along `dim` and its index, {doc}.{note}",
    )
    def along_axis(call: Composer, x: Operand, dim: int, keep: bool, out: Operand, places: Operand) -> None:
        axis, shape = checks.axis_of("dim", dim, x), reduced_shape(x, [dim], keep)
        _require_outputs(call, _ORDERED, x, out, places)
        for each in (out, places):
            checks.require_rank(each, len(shape))
        _require_several_bf16(x, axis)
        if skips_nan:
            require_elements_along(x, (axis,))
        if x.is_empty or ((out.is_empty or places.is_empty) and not skips_nan):
            return
        if skips_nan and not x.rank:
            copy(call, x, out)
            zeros = call.record(kernels.ZEROS_LIKE, dtype=places.dtype, shape=places.spec.storage_shape)
            return write_made(call, places, full((), 0, places.dtype), zeros)
        keys, held = _with_an_axis(call, x)
        made = (_route_along_without_nan if skips_nan else _route_along)(call, held, axis)
        results = _medians(keys, axis, skips_nan=skips_nan, spreads_nan=not call.chip.is_950)
        _write(call, (out, places), results, made, shape)


_declare("Median", "valuesOut", "or NaN if there is one", "\n\nThe 950 instead counts NaN as the largest number.")
_declare("NanMedian", "out", "leaving NaN out", "")
