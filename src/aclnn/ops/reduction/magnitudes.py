"""aclnnNorm, aclnnLinalgVectorNorm and aclnnLogSumExp."""

import math

from aclnn.ir.array import Array, full
from aclnn.ir.formulas import exp, log, sqrt, where
from aclnn.ops import (
    Composer,
    Core,
    Interim,
    Operand,
    Results,
    Step,
    checks,
    imply,
    invalid,
    kernel_refused,
    kernels,
    operator,
    promotion,
    undefined,
)
from aclnn.ops.failures import ignoring_failure
from aclnn.ops.implied import LIKE_X
from aclnn.ops.movement.common import fill
from aclnn.ops.reduction.axes import Axes, read_with_an_axis, reduced_axes, reduced_shape
from aclnn.ops.terms import (
    COMPLEX,
    INTEGRAL,
    SHORT_FLOATS,
    WIDE_UNSIGNED,
    ByChip,
    DType,
    Scalar,
    Shape,
    dtypes,
    log_name,
)

_FLOATS = "FLOAT FLOAT16 BF16"
_CAST_TO_FLOAT = f"DOUBLE {INTEGRAL} {WIDE_UNSIGNED}"
_MEASURED = ByChip(f"{_FLOATS} {_CAST_TO_FLOAT} {COMPLEX}", not_on_950=f"{_CAST_TO_FLOAT} {COMPLEX}")
_MEASURED_REALS = ByChip(f"{_FLOATS} {_CAST_TO_FLOAT}", not_on_950=_CAST_TO_FLOAT)
_READ_BY_KERNEL = dtypes(_FLOATS)
_WITH_ZERO = dtypes(f"{_FLOATS} {_CAST_TO_FLOAT}")
_EXPONENTS = ByChip(f"FLOAT FLOAT16 {INTEGRAL}", from_a2="BF16")
_NORM = Step("LpNormV2", Core.AICORE)
_NORM_IN_TWO = Step("LpNormReduceV2", Core.AICORE), Step("LpNormUpdateV2", Core.AICORE, "LpNormUpdateV3")
_LOG_SUM_EXP = Step("ReduceLogSumExp", Core.AICORE)


def as_real(call: Composer, name: str, scalar: Scalar) -> float:
    if promotion.is_complex(scalar.dtype):
        call.depart(f"{name} is {log_name(scalar.dtype)}, which {call.chip.name} takes for 0")
        return 0.0
    value: float = scalar.value.real
    return value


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
    the elements that are not zero. The norm of nothing is 0 for every p. Before the 950, CANN has no list of dtypes,
    and takes what it can cast. On the 950, `out` is FLOAT or has the dtype of `self`.
    """
    axes = _checked_axes(call, x, dims, keep, out)
    if x.is_empty:
        if out.dtype not in _WITH_ZERO:
            raise undefined(f"self is empty and out is {log_name(out.dtype)}, for which CANN cannot make a zero")
        return fill(call, out, 0)
    _write_norm(call, x, p, axes, out)


@operator(
    "LinalgVectorNorm(Tensor self, Scalar ord = 2.0, IntArray dims = [], bool keepDims = false, DataType dtype, "
    "out Tensor out)",
    "nn/linalg_vector_norm",
    {"self dtype out": _MEASURED_REALS},
    results=lambda x, p, dims, keep, dtype: [(dtype, reduced_shape(x, dims, keep))],
    step=None,
)
def vector_norm(call: Composer, x: Operand, p: Scalar, dims: Axes, keep: bool, dtype: DType, out: Operand) -> None:
    """Norm, as `dtype`, and for real numbers only.

    On the 950, `dtype` is FLOAT or that of `self`.
    """
    checks.require_same_dtype(out, "dtype", dtype)
    for each in (x, out):
        if promotion.is_complex(each.dtype):
            raise invalid(f"{each.name} is {log_name(each.dtype)}, but must be real")
    if call.chip.is_950 and dtype is not DType.FLOAT:
        checks.require_same_dtype(x, "dtype", dtype)
    axes = _checked_axes(call, x, dims, keep, out)
    if not x.is_empty:
        _write_norm(call, x, p, axes, out)
    elif not out.is_empty:
        made = dtype if dtype in _READ_BY_KERNEL else DType.FLOAT
        call.write(out, call.step(kernels.ZEROS_LIKE, full(out.shape, 0, made)), made)


imply(vector_norm, dtype=LIKE_X)


def _checked_axes(call: Composer, x: Operand, dims: Axes, keep: bool, out: Operand) -> Axes:
    if call.chip.is_950:
        checks.require_supported(call, _MEASURED, x, out)
    promotion.common_dtype(x, out)
    axes = reduced_axes("dim", dims, x)
    checks.require_rank_at_most(call, checks.MOST_AXES, x)
    checks.require_shape(out, reduced_shape(x, dims, keep))
    return axes


def _write_norm(call: Composer, x: Operand, p: Scalar, axes: Axes, out: Operand) -> None:
    order = as_real(call, "the order", p)
    if not call.chip.is_950 and 2**31 - 64 <= abs(order) <= 2**31 + 128:  # as a FLOAT, how these chips spell infinity
        order *= math.inf
    call.make_contiguous(x)
    if call.chip.is_before_a2:
        result = norm_of_vectors(read_with_an_axis(call, x, DType.FLOAT), order, axes)
        for step in _NORM_IN_TWO:
            result = call.step(step, result, DType.FLOAT)
        call.write(out, result, DType.FLOAT)
    elif x.dtype in _READ_BY_KERNEL and out.dtype in (x.dtype, DType.FLOAT):
        call.write(out, call.step(_NORM, norm_of_vectors(read_with_an_axis(call, x), order, axes), out.dtype))
    elif call.chip.is_950:
        given = f"self is {log_name(x.dtype)} and out is {log_name(out.dtype)}"
        raise kernel_refused(f"{given}; {call.chip.name} gives DT_FLOAT or the dtype of self")
    else:
        with ignoring_failure(call, out):
            result = norm_of_vectors(read_with_an_axis(call, x, DType.FLOAT), order, axes)
            call.write(out, call.cast(call.step(_NORM, result, DType.FLOAT), out.dtype))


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
    step=None,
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
    made = _log_sum_exp_route(call, call.record_cast(values, DType.FLOAT), largest.shape, has_axes=bool(x.rank))
    call.write(out, log(total) + shift.to(DType.DOUBLE), DType.FLOAT, made=made)


def _log_sum_exp_route(call: Composer, x: Interim, shape: Shape, *, has_axes: bool) -> Interim:
    largest = call.record(kernels.REDUCE_MAX, x, shape=shape)
    is_infinite = call.record(kernels.EQUAL, call.record(kernels.ABS, largest), dtype=DType.BOOL)
    shift = call.record(kernels.MASKED_FILL, largest, is_infinite)
    shifted = call.record(kernels.SUB, x, shift)
    return call.record(kernels.ADD, call.record(_LOG_SUM_EXP, shifted, shape=shape) if has_axes else shifted, shift)
