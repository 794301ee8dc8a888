"""aclnnReduceSum, aclnnMean and aclnnSum."""

import math
from functools import reduce

from aclnn.core.chips import ByChip
from aclnn.core.dtype_groups import COMPLEX, NUMBERS
from aclnn.core.dtypes import DType, log_name
from aclnn.core.status import invalid
from aclnn.ir.array import Array
from aclnn.ir.formulas import from_parts
from aclnn.ir.graph import Op
from aclnn.level0.composer import Composer
from aclnn.level0.operand import Operand
from aclnn.level0.steps import step_failed
from aclnn.ops import checks, promotion
from aclnn.ops.first_declarations import attribute, dtype_param, int_array, operator, output, tensor, tensor_list
from aclnn.ops.reduction.axes import Axes, fill, read_with_an_axis, reduced_axes, reduced_shape

_SUMMED = ByChip(f"{NUMBERS} BOOL {COMPLEX}", from_a2="BF16")
_AVERAGED = ByChip(f"{NUMBERS} {COMPLEX}", from_a2="BF16")
_NOT_COMPLEX = ByChip(f"{NUMBERS} BOOL", from_a2="BF16")
_ADDENDS = ByChip("FLOAT FLOAT16 INT8 INT32 UINT8")

_ADDENDS_PER_KERNEL = 16


@operator(
    "ReduceSum",
    tensor("self", _SUMMED),
    int_array("dims"),
    attribute("bool keepDims"),
    dtype_param("dtype", _SUMMED, const=False),
    output("out", _SUMMED),
    header="aclnn_reduce_sum.h",
    library="math",
    results=lambda x, dims, keep, dtype: [(dtype, reduced_shape(x, dims, keep))],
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
    call.write(out, read_with_an_axis(call, x, dtype).reduce(Op.OR if dtype is DType.BOOL else Op.ADD, axes))


@operator(
    "Mean",
    tensor("self", _AVERAGED),
    int_array("dim"),
    attribute("bool keepDim"),
    dtype_param("dtype", _AVERAGED, const=False),
    output("out", _AVERAGED),
    header="aclnn_mean.h",
    library="math",
    results=lambda x, dims, keep, dtype: [(dtype, reduced_shape(x, dims, keep))],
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
    values = read_with_an_axis(call, x, dtype)
    if promotion.is_complex(dtype):
        total, count = values.sum(axes), x.size // out.size
        call.write(out, from_parts(total.real / count, total.imag / count), dtype)
    else:
        call.write(out, (values.to(DType.INT64) if promotion.is_integral(dtype) else values).mean(axes), dtype)


def _fill_for_empty(call: Composer, out: Operand, value: float) -> None:
    checks.require_dtype_in(call, "self is empty and out", out.dtype, _NOT_COMPLEX)
    fill(call, out, value)


@operator(
    "Sum",
    tensor_list("tensors", _ADDENDS),
    output("out", _ADDENDS),
    header="aclnn_sum.h",
    library="math",
    results=lambda tensors: [(tensors[0].dtype, checks.broadcast_shape(*tensors))],
)
def sum_of_tensors(call: Composer, tensors: tuple[Operand, ...], out: Operand) -> None:
    """Adds the tensors of a list, which broadcast."""
    if not tensors:
        raise invalid("tensors is empty, but must hold at least one tensor")
    checks.require_supported(call, _ADDENDS, *tensors, out)
    checks.require_rank_at_most(call, checks.MOST_AXES, *tensors, out)
    checks.require_shape(out, checks.broadcast_shape(*tensors))
    if out.is_empty:
        return
    for x in tensors:
        checks.require_same_dtype(x, "out", out.dtype)
    terms = [call.read(x) for x in tensors]
    while len(terms) > _ADDENDS_PER_KERNEL:
        groups = (terms[start : start + _ADDENDS_PER_KERNEL] for start in range(0, len(terms), _ADDENDS_PER_KERNEL))
        terms = [reduce(Array.__add__, group).stored() for group in groups]
    call.write(out, reduce(Array.__add__, terms))
