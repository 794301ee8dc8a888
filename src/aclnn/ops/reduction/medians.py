"""The k-th smallest element, and medians. Of two middle elements, the smaller is the median."""

import math
from collections.abc import Sequence

from aclnn.ir import structure
from aclnn.ir.array import Array, full, identity
from aclnn.ir.composites.sorting import Sort, TopK
from aclnn.ir.formulas import is_nan, where
from aclnn.ir.graph import Op
from aclnn.ops import Composer, Operand, Results, Step, checks, invalid, operator, promotion
from aclnn.ops.indexing.places import flat
from aclnn.ops.movement.common import with_an_axis
from aclnn.ops.reduction.axes import fill, reduced_shape
from aclnn.ops.reduction.extremes import require_elements_along
from aclnn.ops.terms import INTEGERS, WIDE_UNSIGNED, ByChip, DType, Shape, resized

_ORDERED = ByChip(f"FLOAT FLOAT16 {INTEGERS}", from_a2="BF16")
_RANKED = ByChip(f"FLOAT FLOAT16 {INTEGERS}", from_a2="BF16", on_950=WIDE_UNSIGNED)
_PLACES = ByChip("INT64")
_OUTS = "out Tensor valuesOut, out Tensor indicesOut"


def _results(x: Operand, dim: int, keep: bool) -> Results:
    return [(dtype, reduced_shape(x, [dim], keep)) for dtype in (x.dtype, DType.INT64)]


def _require_outputs(call: Composer, takes: ByChip, x: Operand, out: Operand, places: Operand) -> None:
    checks.require_one_dtype(call, takes, x, out)
    checks.require_supported(call, _PLACES, places)
    checks.require_rank_at_most(call, checks.MOST_AXES, x)


def _write(call: Composer, outs: Sequence[Operand], results: Sequence[Array], shape: Shape) -> None:
    for out, result in zip(outs, results, strict=False):
        checks.require_result_shape(out, shape)
        call.write(out, result)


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
    length = (x.shape or (1,))[axis]
    if not 1 <= k <= length:
        raise invalid(f"k is {k}, but must be from 1 to {length}")
    _require_outputs(call, _RANKED, x, out, places)
    if not x.is_empty:
        values, order = (each.sliced(axis, k - 1, k) for each in TopK(with_an_axis(call, x), axis, False, k).results())
        values = call.step(Step("KthValue" if call.chip.is_950 else "Sort"), values)
        _write(call, (out, places), (values, order), reduced_shape(x, [dim], keep))


def _medians(call: Composer, keys: Array, axis: int, *, skips_nan: bool, spreads_nan: bool) -> list[Array]:
    """NaNs are sorted last, so the number of other elements is the place of the first."""
    values, order = Sort(keys, axis, False).results()
    values, length = call.step(Step("Sort"), values), keys.shape[axis]
    middle = full(resized(keys.shape, axis, 1), (length - 1) // 2, DType.INT64)
    if promotion.is_floating(keys.dtype) and (skips_nan or spreads_nan):
        numbers = (~is_nan(keys.to(DType.FLOAT))).to(DType.INT64).sum(axis).stored()
        middle = (numbers - 1) / 2 if skips_nan else where(numbers < length, numbers, middle)
    return [structure.gather(each, axis, middle) for each in (values, order)]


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
            _write(call, [out], _medians(call, flat(call.view(x)), 0, skips_nan=skips_nan, spreads_nan=True), ())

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
        if not (x.is_empty or ((out.is_empty or places.is_empty) and not skips_nan)):
            results = _medians(call, with_an_axis(call, x), axis, skips_nan=skips_nan, spreads_nan=not call.chip.is_950)
            _write(call, (out, places), results, shape)


_declare("Median", "valuesOut", "or NaN if there is one", "\n\nThe 950 instead counts NaN as the largest number.")
_declare("NanMedian", "out", "leaving NaN out", "")
