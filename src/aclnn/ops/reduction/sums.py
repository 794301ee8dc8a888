"""aclnnReduceSum, aclnnMean and aclnnSum."""

import math
from functools import reduce

from aclnn.ir.array import Array
from aclnn.ir.formulas import from_parts
from aclnn.ir.graph import Op
from aclnn.level0.moves import contiguous, expanded, reshaped
from aclnn.ops import (
    Composer,
    Core,
    Operand,
    Step,
    checks,
    imply,
    invalid,
    kernels,
    operator,
    promotion,
    step_failed,
    undefined,
)
from aclnn.ops.implied import ACCUMULATED, LIKE_X
from aclnn.ops.movement.common import fill
from aclnn.ops.reduction.axes import Axes, reduced_axes, reduced_shape
from aclnn.ops.reduction.routes import read_for_fold, write_made
from aclnn.ops.terms import COMPLEX, NUMBERS, ByChip, DType, log_name

_SUMMED = ByChip(f"{NUMBERS} BOOL {COMPLEX}", from_a2="BF16")
_AVERAGED = ByChip(f"{NUMBERS} {COMPLEX}", from_a2="BF16")
_NOT_COMPLEX = ByChip(f"{NUMBERS} BOOL", from_a2="BF16")
_ADDENDS = ByChip("FLOAT FLOAT16 INT8 INT32 UINT8")
_ADDENDS_PER_KERNEL = 16
_ACCUMULATE = Step("AccumulateNV2", Core.AICORE)
_EXACT_IN_FLOAT = 2**24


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
    if not x.rank:
        checks.require_result_shape(out, (), step_failed)
        values = call.view(x, dtype)
        return write_made(call, out, values, call.record_cast(values, dtype))
    if x.dtype is DType.BOOL and dtype is DType.INT64 and _supposed_count(x, dims) < _EXACT_IN_FLOAT:
        dtype = DType.FLOAT
        if math.prod(x.shape[axis] for axis in axes) > _EXACT_IN_FLOAT:
            call.depart("dims counts from the end, so CANN counts in FLOAT, which rounds beyond 16,777,216")
    values = read_for_fold(call, x, axes, dtype)
    checks.require_result_shape(out, reduced_shape(x, dims, keep))
    step, op = (kernels.REDUCE_ANY, Op.OR) if dtype is DType.BOOL else (kernels.REDUCE_SUM, Op.ADD)
    call.write(out, call.step(step, values.reduce(op, axes), dtype), dtype)


def _supposed_count(x: Operand, dims: Axes) -> int:
    """Of the terms of each sum. CANN does not wrap a negative axis here, and reads the rank, or 0, for its size."""
    return math.prod(x.shape[dim] if dim >= 0 else x.rank if dim == -1 else 0 for dim in dims or range(x.rank))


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
    values = read_for_fold(call, x, axes, dtype)
    checks.require_result_shape(out, reduced_shape(x, dims, keep))
    if not x.rank:
        return write_made(call, out, values, call.record_cast(values, dtype))
    total, count = (values.to(DType.INT64) if promotion.is_integral(dtype) else values).sum(axes), x.size // out.size
    result = from_parts(total.real / count, total.imag / count) if promotion.is_complex(dtype) else total / count
    call.write(out, call.step(kernels.REDUCE_MEAN, result, dtype), dtype)


imply(reduce_sum, dtype=ACCUMULATED)
imply(mean, dtype=LIKE_X)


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
    if tensors[0].is_empty:
        return
    dtype = tensors[0].dtype
    cast = DType.FLOAT if dtype is DType.FLOAT16 else None
    dense = (reshaped(contiguous(call, x), x.shape or (1,)) for x in tensors)
    held = [call.record_cast(expanded(call, x, out.shape), cast or x.dtype) for x in dense]
    if out.dtype is not dtype:
        raise step_failed(f"out is {log_name(out.dtype)}, but must match tensors[0], {log_name(dtype)}")
    for x in () if cast else tensors:
        if x.dtype is not dtype:
            raise undefined(f"{x.name} is {log_name(x.dtype)}, which does not match tensors[0], {log_name(dtype)}")
    terms = [Array(x.node).to(cast or dtype) for x in tensors]
    while len(terms) > 1:
        rest = max(len(terms) - _ADDENDS_PER_KERNEL, 0)
        total = reduce(Array.__add__, terms[rest:])
        terms[rest:], held[rest:] = [total.stored() if rest else total], [call.record(_ACCUMULATE, *held[rest:])]
    call.write(out, terms[0], cast, made=held[0])
