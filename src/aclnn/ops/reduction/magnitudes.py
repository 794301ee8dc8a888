"""aclnnNorm and aclnnLogSumExp."""

import math

from aclnn.ir.array import Array, full
from aclnn.ir.formulas import exp, log, sqrt, where
from aclnn.ops import Composer, Operand, Results, Step, checks, operator, promotion, unsupported
from aclnn.ops.reduction.axes import Axes, fill, read_with_an_axis, reduced_axes, reduced_shape
from aclnn.ops.terms import COMPLEX, INTEGRAL, SHORT_FLOATS, WIDE_UNSIGNED, ByChip, DType, Scalar, log_name

_CAST_TO_FLOAT = f"DOUBLE {INTEGRAL} {WIDE_UNSIGNED} {COMPLEX}"
_MEASURED = ByChip(f"FLOAT FLOAT16 BF16 {_CAST_TO_FLOAT}", not_on_950=_CAST_TO_FLOAT)
_EXPONENTS = ByChip(f"FLOAT FLOAT16 {INTEGRAL}", from_a2="BF16")


def _results(x: Operand, dims: Axes, keep: bool) -> Results:
    becomes_float = promotion.promote(x.dtype, DType.FLOAT) is DType.FLOAT and promotion.is_integral(x.dtype)
    return [(DType.FLOAT if becomes_float else x.dtype, reduced_shape(x, dims, keep))]


@operator(
    "Norm(Tensor self, Scalar pScalar = 2.0, IntArray dim = [], bool keepdim = false, out Tensor out)",
    "nn/norm",
    _MEASURED,
    results=lambda x, p, dims, keep: _results(x, dims, keep),
    step=None,
)
def norm(call: Composer, x: Operand, p: Scalar, dims: Axes, keep: bool, out: Operand) -> None:
    """The vector p-norm along `dim`, or of all elements if that is empty.

    It is computed in FLOAT, whatever the dtypes, so complex elements lose their imaginary parts. With p = 0 it counts
    the elements that are not zero. The norm of nothing is 0 for every p. Before the 950, CANN has no list of dtypes;
    those beyond the ones here are not implemented.
    """
    if call.chip.is_950:
        checks.require_supported(call, _MEASURED, x, out)
    promotion.common_dtype(x, out)
    axes = reduced_axes("dim", dims, x)
    checks.require_rank_at_most(call, checks.MOST_AXES, x)
    checks.require_shape(out, reduced_shape(x, dims, keep))
    casts_are_checked = call.chip.is_before_a2 and not x.is_empty
    if not (casts_are_checked or {x.dtype, out.dtype} <= _MEASURED[call.chip]):
        raise unsupported(f"a norm from {log_name(x.dtype)} to {log_name(out.dtype)}")
    if x.is_empty:
        return fill(call, out, 0)
    order = p.value.real
    if not call.chip.is_950 and 2**31 - 64 <= abs(order) <= 2**31 + 128:  # as a FLOAT, how these chips spell infinity
        order *= math.inf
    suits_kernel = x.dtype in SHORT_FLOATS[call.chip] and out.dtype in (x.dtype, DType.FLOAT)
    cast = None if call.chip.is_950 or (suits_kernel and not call.chip.is_before_a2) else DType.FLOAT
    result = norm_of_vectors(read_with_an_axis(call, x, cast), order, axes)
    for name in ("LpNormReduceV2", "LpNormUpdateV2") if call.chip.is_before_a2 else ("LpNormV2",):
        result = call.step(Step(name), result, cast or out.dtype)
    call.write(out, result, cast)


def norm_of_vectors(values: Array, p: float, axes: Axes) -> Array:
    if p == 2:
        return sqrt((values * values).sum(axes))
    if p == 1 or (p and math.prod(values.shape[axis] for axis in axes) == 1):  # a power and its root would both round
        return abs(values).sum(axes)
    if p == 0:
        return values.differs(0).to(DType.INT64).sum(axes)
    if abs(p) == math.inf:
        return abs(values).max(axes) if p > 0 else abs(values).min(axes)
    power = full((), p, DType.FLOAT)  # 1 / p in FLOAT would cost the root as many ulps as its logarithm is large
    return (abs(values) ** power).sum(axes).to(DType.DOUBLE) ** (1 / power.to(DType.DOUBLE))


@operator(
    "LogSumExp(Tensor self, IntArray dim = [], bool keepDim = false, out Tensor out)",
    "math/logsumexp",
    {"self": _EXPONENTS, "out": SHORT_FLOATS},
    results=_results,
    step=Step("ReduceLogSumExp"),
)
def log_sum_exp(call: Composer, x: Operand, dims: Axes, keep: bool, out: Operand) -> None:
    """The logarithm of the sum of exponentials along `dim`, or of all elements if that is empty."""
    checks.require_supported(call, _EXPONENTS, x)
    checks.require_supported(call, SHORT_FLOATS, out)
    axes = reduced_axes("dim", dims, x)
    checks.require_rank_at_most(call, checks.MOST_AXES, x)
    checks.require_shape(out, reduced_shape(x, dims, keep))
    if x.is_empty:
        return fill(call, out, -math.inf)
    if call.chip.is_950:
        checks.require_plain_format(x)
    values = read_with_an_axis(call, x, DType.FLOAT)
    largest = values.max(axes)
    shift = where(abs(largest).equals(math.inf), 0, largest)  # an infinity less itself would be NaN
    total = exp(values - shift).sum(axes).to(DType.DOUBLE)  # for log-probabilities, its logarithm cancels the shift
    call.write(out, log(total) + shift.to(DType.DOUBLE), DType.FLOAT)
