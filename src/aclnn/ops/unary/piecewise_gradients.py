"""The gradients of the activation functions that have corners."""

from aclnn.core.scalar import rounded
from aclnn.ir.array import Array
from aclnn.ir.formulas import maximum, where
from aclnn.ops import Core, Step, checks, invalid, kernel_refused, undefined
from aclnn.ops.terms import INTEGRAL, SHORT_FLOATS, ByChip, DType, Scalar, log_name
from aclnn.ops.unary import backward as rules
from aclnn.ops.unary.backward import Backward, backward
from aclnn.ops.unary.job import REALS, on_ai_core, real_value

_THRESHOLDED = ByChip("FLOAT FLOAT16 INT8 UINT8 INT32", from_a2="BF16")
_RECTIFIED = ByChip("FLOAT FLOAT16 INT8 UINT8 INT32", from_a2="BF16", on_950="INT64")
_SLOPES = ByChip(f"{REALS} {INTEGRAL}", from_a2="BF16")
SHRUNK = ByChip("FLOAT FLOAT16", from_a2="BF16", on_310b="BF16")
_PARAMS = "(Tensor gradOutput, Tensor self, out Tensor out)"

_LEAKY_RELU_GRAD = Step("LeakyReluGrad", SHORT_FLOATS, keeps_format=True)
_SOFTSHRINK_GRAD = Step("SoftShrinkGrad", Core.AICORE, keeps_format=True)


def _is_relu(job: Backward) -> bool:
    return abs(rounded(real_value(job.attributes[0]), DType.FLOAT)) <= 2.0**-23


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
    skips_empty_grad=False,
)
def leaky_relu_backward(job: Backward) -> Array | None:
    """The gradient of LeakyRelu, from its input or its result."""
    grad, x = job.call.view(job.grad, job.dtype), job.call.view(job.x, job.dtype)
    if job.grad.is_empty:  # a card takes every step, even so
        job.call.write(job.out, grad, job.dtype, made=job.call.record(_LEAKY_RELU_GRAD, x, grad, shape=job.out.shape))
        return None
    return job.compute(_LEAKY_RELU_GRAD, lambda dy, x, slope, _: where(x > 0, dy, dy * slope), grad, x, like_x=True)


def _hardtanh_shapes(job: Backward) -> None:
    """The host code does not look at that of `out`."""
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
    call, out = job.call, job.out
    grad, x, target = call.view(job.grad), call.view(job.x), call.view(out)
    if (out.dtype, out.shape or (1,)) != (x.dtype, x.shape or (1,)):
        given, needed = (f"{log_name(each.dtype)} of shape {list(each.shape)}" for each in (out, job.x))
        raise (kernel_refused if call.chip.is_950 else undefined)(f"out is {given}, but the result is {needed}")
    values = job.apply(lambda grad, x, low, high: where((x <= low) | (x >= high), 0, grad), grad, x)
    return call.step_in_place(on_ai_core("HardtanhGrad"), values.to(x.dtype), target, grad, x)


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
    job.call.make_contiguous(job.x, job.grad)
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
    if rounded(real_value(limit), DType.FLOAT) < 0:
        raise invalid(f"{name} is {limit.value}, but must not be negative")


def _broadcasts_unless_empty(job: Backward) -> None:
    checks.require_rank_at_most(job.call, checks.MOST_AXES, job.grad, job.x, job.out)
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
    job.call.make_contiguous(job.x, job.grad)
    grad, x = (job.spread(each, even_if_whole=True) for each in (job.grad, job.x))
    return job.compute("HardShrinkGrad", beyond, *job.promoted(grad, x), exact=True)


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
    job.call.make_contiguous(job.grad, job.x)
    x, grad = (job.spread(each, even_if_whole=True) for each in (job.x, job.grad))
    return job.compute(_SOFTSHRINK_GRAD, beyond, *job.promoted(grad, x), exact=True)
