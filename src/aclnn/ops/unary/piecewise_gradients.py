"""The gradients of the activation functions that have corners."""

from aclnn.core.scalar import rounded
from aclnn.ir.array import Array
from aclnn.ir.formulas import maximum, where
from aclnn.ops import checks, invalid
from aclnn.ops.terms import INTEGRAL, SHORT_FLOATS, ByChip, DType, Scalar
from aclnn.ops.unary import backward as rules
from aclnn.ops.unary.backward import Backward, backward
from aclnn.ops.unary.job import REALS

_THRESHOLDED = ByChip("FLOAT FLOAT16 INT8 UINT8 INT32", from_a2="BF16")
_RECTIFIED = ByChip("FLOAT FLOAT16 INT8 UINT8 INT32", from_a2="BF16", on_950="INT64")
_SLOPES = ByChip(f"{REALS} {INTEGRAL}", from_a2="BF16")
SHRUNK = ByChip("FLOAT FLOAT16", from_a2="BF16", on_310b="BF16")
_PARAMS = "(Tensor gradOutput, Tensor self, out Tensor out)"


def _is_relu(job: Backward) -> bool:
    return abs(rounded(job.attributes[0].value.real, DType.FLOAT)) <= 2.0**-23


@backward(
    "ThresholdBackward(Tensor gradOutput, Tensor self, Scalar threshold = 0, out Tensor out)",
    "nn/threshold_backward",
    _RECTIFIED,
    lambda job: rules.one_dtype(job if _is_relu(job) else job._replace(takes=_THRESHOLDED)),
    rules.broadcasts,
    casts=False,
)
def threshold_backward(job: Backward) -> Array:
    """The gradient of Threshold and of Relu: zero where `self` is at most `threshold`, and `gradOutput` elsewhere.

    A threshold within 2^-23 of 0 counts as 0. Only then does the 950 take INT64.
    """
    if _is_relu(job):
        return job.run("ReluGrad", lambda grad, x, _: where(x <= 0, 0, grad), exact=True)
    return job.run("ThresholdGradV2D", lambda grad, x, limit: where(x.to(limit.dtype) <= limit, 0, grad), exact=True)


def _slope(job: Backward) -> None:
    slope, is_result = job.attributes
    checks.require_dtype_in(job.call, "negativeSlope", slope.dtype, _SLOPES)
    if is_result and slope.value < 0:
        raise invalid(f"negativeSlope is {slope.value}, but must not be negative where selfIsResult is true")


@backward(
    "LeakyReluBackward(Tensor gradOutput, Tensor self, Scalar negativeSlope = 0.01, bool selfIsResult = false, "
    "out Tensor out)",
    "nn/leaky_relu_backward",
    ByChip(REALS, from_a2="BF16"),
    rules.listed,
    _slope,
    rules.broadcasts,
    rules.castable,
)
def leaky_relu_backward(job: Backward) -> Array:
    """The gradient of LeakyRelu, from its input or its result."""
    return job.run("LeakyReluGrad", lambda grad, x, slope, _: where(x > 0, grad, grad * slope), job.dtype)


def _hardtanh_shapes(job: Backward) -> None:
    """`out` is found out only by the copy."""
    rules.one_shape(job._replace(out=job.x))


@backward(
    "HardtanhBackward(Tensor gradOutput, Tensor self, Scalar min = -1, Scalar max = 1, out Tensor out)",
    "nn/hardtanh_backward",
    SHORT_FLOATS,
    rules.all_listed,
    rules.inputs_alike,
    _hardtanh_shapes,
    casts=False,
)
def hardtanh_backward(job: Backward) -> Array:
    """The gradient of Hardtanh: `gradOutput` strictly between the bounds, and zero elsewhere."""
    return job.run("HardtanhGrad", lambda grad, x, low, high: where((x <= low) | (x >= high), 0, grad), exact=True)


@backward(
    f"HardsigmoidBackward{_PARAMS}",
    "nn/hardsigmoid_backward",
    SHORT_FLOATS,
    rules.listed,
    rules.castable,
    rules.one_shape,
)
def hardsigmoid_backward(job: Backward) -> Array:
    """The gradient of Hardsigmoid."""
    return job.run("HardSigmoidGrad", lambda grad, x: where(abs(x) < 3, grad * (1 / 6), 0), job.dtype)


@backward(
    f"HardswishBackward{_PARAMS}", "nn/hardswish_backward", SHORT_FLOATS, rules.one_dtype, rules.one_shape, casts=False
)
def hardswish_backward(job: Backward) -> Array:
    """The gradient of Hardswish, with the curve's slope at -3 and at 3."""
    return job.run("HardSwishGrad", lambda grad, x: where(x < -3, 0, where(x <= 3, grad * (x / 3 + 0.5), grad)))


@backward(
    f"HardswishBackwardV2{_PARAMS}",
    "nn/hardswish_backward_v2",
    SHORT_FLOATS,
    rules.one_dtype,
    rules.one_shape,
    casts=False,
)
def hardswish_backward_v2(job: Backward) -> Array:
    """The gradient of Hardswish, with the slope 0 at -3 and the slope 1 at 3."""
    return job.run("HardSwishGradV2", lambda grad, x: where(x <= -3, 0, where(x < 3, grad * (x / 3 + 0.5), grad)))


def beyond(values: Array, x: Array, limit: Array) -> Array:
    """Zero where `x` is within the limit, which counts as 0 if it is negative."""
    return where(abs(x) <= maximum(limit, 0), 0, values)


def require_not_negative(name: str, limit: Scalar) -> None:
    if limit.value.real < 0:
        raise invalid(f"{name} is {limit.value}, but must not be negative")


def _broadcasts_unless_empty(job: Backward) -> None:
    if not (job.grad.is_empty or job.x.is_empty):
        rules.broadcasts(job)


@backward(
    "HardshrinkBackward(Tensor gradOutput, Tensor self, Scalar lambd = 0.5, out Tensor gradInput)",
    "nn/hardshrink_backward",
    SHORT_FLOATS,
    rules.all_listed,
    _broadcasts_unless_empty,
)
def hardshrink_backward(job: Backward) -> Array:
    """The gradient of Hardshrink."""
    return job.run("HardShrinkGrad", beyond, job.dtype, spreads=True, exact=True)


@backward(
    "SoftshrinkBackward(Tensor gradOutput, Tensor self, Scalar lambda = 0.5, out Tensor gradInput)",
    "nn/softshrink_backward",
    SHRUNK,
    rules.all_listed,
    rules.broadcasts,
    lambda job: require_not_negative("lambda", job.attributes[0]),
    casts=False,
)
def softshrink_backward(job: Backward) -> Array:
    """The gradient of Softshrink. From two dtypes, the result is FLOAT."""
    cast_to = None if job.grad.dtype is job.x.dtype else DType.FLOAT
    return job.run("SoftShrinkGrad", beyond, cast_to, spreads=True, exact=True)
