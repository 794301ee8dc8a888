"""aclnnReduceSum, aclnnMean and aclnnSum."""

import math
from collections import deque
from functools import reduce

from aclnn.ir.array import Array
from aclnn.ir.formulas import from_parts
from aclnn.ir.graph import Op
from aclnn.ops import Composer, Operand, Step, checks, invalid, operator, promotion, step_failed
from aclnn.ops.reduction.axes import Axes, fill, reduced_axes, reduced_shape
from aclnn.ops.terms import COMPLEX, NUMBERS, ByChip, DType, log_name

_SUMMED = ByChip(f"{NUMBERS} BOOL {COMPLEX}", from_a2="BF16")
_AVERAGED = ByChip(f"{NUMBERS} {COMPLEX}", from_a2="BF16")
_NOT_COMPLEX = ByChip(f"{NUMBERS} BOOL", from_a2="BF16")
_ADDENDS = ByChip("FLOAT FLOAT16 INT8 INT32 UINT8")
_ADDENDS_PER_KERNEL = 16


@operator(
    "ReduceSum(Tensor self, IntArray dims = [], bool keepDims = false, DataType dtype, out Tensor out)",
    "math/reduce_sum",
    {"self dtype out": _SUMMED},
    results=lambda x, dims, keep, dtype: [(dtype, reduced_shape(x, dims, keep))],
    step=None,
)
def reduce_sum(call: Composer, x: Operand, dims: Axes, keep: bool, dtype: DType, out: Operand) -> None:
    """Adds the elements along `dims`, or all if that is empty, after converting them to `dtype`."""
    checks.require_supported(call, _SUMMED, x, out)
    checks.require_same_dtype(out, "dtype", dtype)
    checks.require_rank_at_most(call, checks.MOST_AXES, x)
    axes = reduced_axes("dims", dims, x)
    if x.is_empty:
        return _fill_for_empty(call, out, 0)
    checks.require_result_shape(out, reduced_shape(x, dims, keep), invalid if x.rank else step_failed)
    if not x.rank:
        return call.write(out, call.view(x, dtype))
    if x.dtype is DType.BOOL and dtype is DType.INT64 and x.size // out.size < 2**24:
        dtype = DType.FLOAT  # which counts that far exactly
    step, op = (Step("ReduceAny"), Op.OR) if dtype is DType.BOOL else (Step("ReduceSumOp", kernel="ReduceSum"), Op.ADD)
    call.write(out, call.step(step, call.read(x, dtype).reduce(op, axes), dtype), dtype)


@operator(
    "Mean(Tensor self, IntArray dim = [], bool keepDim = false, DataType dtype, out Tensor out)",
    "math/mean",
    {"self dtype out": _AVERAGED},
    results=reduce_sum.results,
    step=None,
)
def mean(call: Composer, x: Operand, dims: Axes, keep: bool, dtype: DType, out: Operand) -> None:
    """Averages the elements along `dim`, or all if that is empty, after converting them to `dtype`.

    With an integer `dtype`, the mean is truncated towards zero.
    """
    checks.require_supported(call, _AVERAGED, x, out)
    checks.require_dtype_in(call, "dtype", dtype, _AVERAGED)
    if not promotion.can_cast(x.dtype, dtype):
        raise invalid(f"self is {log_name(x.dtype)}, which cannot be cast to dtype, {log_name(dtype)}")
    promotion.require_result_fits(dtype, out)
    axes = reduced_axes("dim", dims, x)
    checks.require_rank_at_most(call, checks.MOST_AXES, x, out)
    if x.is_empty:
        return _fill_for_empty(call, out, math.nan)
    checks.require_result_shape(out, reduced_shape(x, dims, keep))
    if not x.rank:
        return call.write(out, call.view(x, dtype), dtype)
    values = call.read(x, dtype)
    total, count = (values.to(DType.INT64) if promotion.is_integral(dtype) else values).sum(axes), x.size // out.size
    result = from_parts(total.real / count, total.imag / count) if promotion.is_complex(dtype) else total / count
    call.write(out, call.step(Step("ReduceMean"), result, dtype), dtype)


def _fill_for_empty(call: Composer, out: Operand, value: float) -> None:
    checks.require_dtype_in(call, "self is empty and out", out.dtype, _NOT_COMPLEX)
    fill(call, out, value)


@operator(
    "Sum(TensorList tensors, out Tensor out)",
    "math/sum",
    _ADDENDS,
    results=lambda tensors: [(tensors[0].dtype, checks.broadcast_shape(*tensors))],
    step=None,
)
def sum_of_tensors(call: Composer, tensors: tuple[Operand, ...], out: Operand) -> None:
    """Adds the tensors of a list, which broadcast.

    If the first is FLOAT16, all are converted to FLOAT, so only then may their dtypes differ.
    """
    if not tensors:
        raise invalid("tensors is empty, but must hold at least one tensor")
    checks.require_supported(call, _ADDENDS, *tensors, out)
    checks.require_rank_at_most(call, checks.MOST_AXES, *tensors)
    checks.require_shape(out, checks.broadcast_shape(*tensors))
    if out.is_empty:
        return
    dtype = tensors[0].dtype
    cast = DType.FLOAT if dtype is DType.FLOAT16 else None
    for x in (out,) if cast else (*tensors, out):
        if x.dtype is not dtype:
            raise step_failed(f"{x.name} is {log_name(x.dtype)}, but must match tensors[0], {log_name(dtype)}")
    terms = deque(call.read(x, cast) for x in tensors)
    while len(terms) > 1:
        group = [terms.popleft() for _ in range(min(len(terms), _ADDENDS_PER_KERNEL))]
        total = call.step(Step("AccumulateNV2"), reduce(Array.__add__, group))
        terms.append(total.stored() if terms else total)
    call.write(out, terms[0], cast)
