"""aclnnNorm and aclnnLogSumExp."""

import math

from aclnn.core.chips import ByChip
from aclnn.core.dtype_groups import COMPLEX, INTEGRAL, WIDE_UNSIGNED
from aclnn.core.dtypes import DType
from aclnn.core.scalar import Scalar
from aclnn.ir.array import Array
from aclnn.ir.formulas import exp, log, sqrt, where
from aclnn.level0.composer import Composer
from aclnn.level0.operand import Operand
from aclnn.ops import checks, promotion
from aclnn.ops.declaration import Results
from aclnn.ops.first_declarations import attribute, int_array, operator, output, scalar, tensor
from aclnn.ops.reduction.axes import Axes, fill, read_with_an_axis, reduced_axes, reduced_shape

_CAST_TO_FLOAT = f"DOUBLE {INTEGRAL} {WIDE_UNSIGNED} {COMPLEX}"
_MEASURED = ByChip(f"FLOAT FLOAT16 BF16 {_CAST_TO_FLOAT}", not_on_950=_CAST_TO_FLOAT)
_EXPONENTS = ByChip(f"FLOAT FLOAT16 {INTEGRAL}", from_a2="BF16")
_FLOATS = ByChip("FLOAT FLOAT16", from_a2="BF16")


def _floating_result(x: Operand, dims: Axes, keep: bool) -> Results:
    return [(DType.FLOAT if promotion.is_integral(x.dtype) else x.dtype, reduced_shape(x, dims, keep))]


def _norm_result(x: Operand, p: Scalar, dims: Axes, keep: bool) -> Results:
    has_common_dtype = promotion.promote(x.dtype, DType.FLOAT) is not DType.DT_UNDEFINED
    return _floating_result(x, dims, keep) if has_common_dtype else [(x.dtype, reduced_shape(x, dims, keep))]


@operator(
    "Norm",
    tensor("self", _MEASURED),
    scalar("pScalar"),
    int_array("dim"),
    attribute("bool keepdim"),
    output("out", _MEASURED),
    header="aclnn_norm.h",
    library="nn",
    results=_norm_result,
)
def norm(call: Composer, x: Operand, p: Scalar, dims: Axes, keep: bool, out: Operand) -> None:
    """The vector p-norm along `dim`, or of all elements if that is empty.

    It is computed in FLOAT, whatever the dtypes, so complex elements lose their imaginary parts. With p = 0 it counts
    the elements that are not zero. The norm of nothing is 0 for every p.
    """
    checks.require_supported(call, _MEASURED, x, out)
    promotion.common_dtype(x, out)
    axes = reduced_axes("dim", dims, x)
    checks.require_rank_at_most(call, checks.MOST_AXES, x, out)
    checks.require_shape(out, reduced_shape(x, dims, keep))
    if x.is_empty:
        return fill(call, out, 0)
    order = float(p.value.real)
    if abs(order) in (2**31 - 1, 2**31) and not call.chip.is_950:  # how these chips' kernels spell infinity
        order *= math.inf
    call.write(out, _vector_norm(read_with_an_axis(call, x, DType.FLOAT), order, axes), DType.FLOAT)


def _vector_norm(values: Array, p: float, axes: Axes) -> Array:
    if p == 2:
        return sqrt((values * values).sum(axes))
    if p == 1:
        return abs(values).sum(axes)
    if p == 0:
        return values.differs(0).to(DType.INT64).sum(axes)
    if math.isinf(p):
        return abs(values).max(axes) if p > 0 else abs(values).min(axes)
    return (abs(values) ** p).sum(axes) ** (1 / p)


@operator(
    "LogSumExp",
    tensor("self", _EXPONENTS),
    int_array("dim"),
    attribute("bool keepDim"),
    output("out", _FLOATS),
    header="aclnn_logsumexp.h",
    library="math",
    results=_floating_result,
)
def log_sum_exp(call: Composer, x: Operand, dims: Axes, keep: bool, out: Operand) -> None:
    """The logarithm of the sum of exponentials along `dim`, or of all elements if that is empty."""
    checks.require_supported(call, _EXPONENTS, x)
    checks.require_supported(call, _FLOATS, out)
    axes = reduced_axes("dim", dims, x)
    checks.require_rank_at_most(call, checks.MOST_AXES, x, out)
    checks.require_shape(out, reduced_shape(x, dims, keep))
    if x.is_empty:
        return fill(call, out, -math.inf)
    if call.chip.is_950:
        checks.require_plain_format(x)
    values = read_with_an_axis(call, x).to(DType.FLOAT)
    largest = values.max(axes)
    shift = where(abs(largest).equals(math.inf), 0, largest)  # an infinity less itself would be NaN
    call.write(out, log(exp(values - shift).sum(axes)) + shift, DType.FLOAT)
