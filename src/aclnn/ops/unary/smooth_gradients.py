"""The gradients of the smooth activation functions."""

import math

from aclnn.core.scalar import rounded
from aclnn.ir.array import Array
from aclnn.ir.formulas import exp, from_parts, minimum, normal_cdf, where
from aclnn.ops import Composer, Core, Operand, Step, checks, invalid, promotion
from aclnn.ops.terms import INTEGRAL, SHORT_FLOATS, ByChip, Chip, DType, Scalar, Spec
from aclnn.ops.training import sigmoids
from aclnn.ops.unary import backward as rules
from aclnn.ops.unary.activations import FAST_GELU_TYPES
from aclnn.ops.unary.backward import Backward, backward
from aclnn.ops.unary.job import INEXACT, REALS, on_ai_core
from aclnn.ops.unary.real_math import FAST_GELU_SLOPE

_REALS = ByChip(REALS, from_a2="BF16")
_SOFTPLUS_INPUTS = ByChip(f"{REALS} {INTEGRAL}", from_a2="BF16")
_OF_SELF = "(Tensor gradOutput, Tensor self, out Tensor gradInput)"
_OF_OUTPUT = "(Tensor gradOutput, Tensor output, out Tensor gradInput)"

_TANH_GRAD = Step("TanhGrad", SHORT_FLOATS, keeps_format=True)
_SIGMOID_GRAD = Step("SigmoidGrad", SHORT_FLOATS)
_MISH_GRAD = Step("MishGrad", Core.AICORE, keeps_format=True)


def gradient_of_tanh_gelu(grad: Array, x: Array, *_: object) -> Array:
    slope, square = math.sqrt(8 / math.pi), minimum(x * x, 1e4)  # the sigmoid is flat long before that
    rising, falling = sigmoids(x * (slope + slope * 0.044715 * square))
    return grad * (rising + x * (rising * falling * (slope + 3 * slope * 0.044715 * square)))


def gradient_of_erf_gelu(grad: Array, x: Array, *_: object) -> Array:
    return grad * (normal_cdf(x) + x * exp(-0.5 * x * x) * (1 / math.sqrt(2 * math.pi)))


@backward(
    "GeluBackward(Tensor gradOutput, Tensor self, out const Tensor gradInput)",
    "nn/gelu_backward",
    SHORT_FLOATS,
    rules.common_listed,
    rules.broadcasts,
)
def gelu_backward(job: Backward) -> Array:
    """The gradient of Gelu, which is the tanh approximation."""
    call = job.call
    call.make_contiguous(job.grad, job.x)
    target = call.view(job.out, job.dtype)  # the kernel overwrites a cast of the output
    read = call.view if call.chip.is_950 else job.spread
    grad, x = job.promoted(read(job.grad), read(job.x), x_first=True)
    return call.step_in_place(on_ai_core("GeluGrad"), job.apply(gradient_of_tanh_gelu, grad, x), target, grad, x)


def _gelu_v2_contract(job: Backward) -> None:
    checks.require_same_dtype(job.out, "the result", job.dtype)
    checks.require_shape(job.out, checks.broadcast_shape(job.grad, job.x))
    if job.attributes[0] not in ("none", "tanh"):
        raise invalid(f"approximate is {job.attributes[0]!r}, but must be 'none' or 'tanh'")


@backward(
    'GeluBackwardV2(Tensor gradOutput, Tensor self, mut char* approximate = "none", out Tensor gradInput)',
    "nn/gelu_backward_v2",
    SHORT_FLOATS,
    rules.common_listed,
    _gelu_v2_contract,
    casts=False,
)
def gelu_backward_v2(job: Backward) -> Array:
    """The gradient of GELU: of the exact form if `approximate` is "none", and of the approximation if it is "tanh"."""
    formula = gradient_of_tanh_gelu if job.attributes[0] == "tanh" else gradient_of_erf_gelu
    grad, x = job.promoted(job.spread(job.grad), job.spread(job.x), x_first=True)
    return job.compute("GeluGradV2", formula, grad, x)


@backward(f"TanhBackward{_OF_OUTPUT}", "math/tanh_backward", _REALS, rules.one_dtype, rules.broadcasts, casts=False)
def tanh_backward(job: Backward) -> Array:
    """The gradient of Tanh, from its result."""
    return job.run(_TANH_GRAD, lambda grad, y: grad * ((1 - y) * (1 + y)))


def _sigmoid(grad: Array, y: Array) -> Array:
    slope = y * (1 - y)
    return grad * (from_parts(slope.real, -slope.imag) if promotion.is_complex(y.dtype) else slope)


@backward(
    f"SigmoidBackward{_OF_OUTPUT}",
    "nn/sigmoid_backward",
    ByChip(INEXACT, from_a2="BF16"),
    lambda job: checks.require_supported(job.call, job.takes, job.grad),
    lambda job: checks.require_supported(job.call, ByChip(f"{INEXACT} BF16"), job.x, job.out),
    rules.castable,
    rules.broadcasts,
)
def sigmoid_backward(job: Backward) -> Array:
    """The gradient of Sigmoid, from its result."""
    job.call.make_contiguous(job.grad, job.x)
    grad, y = (job.spread(each, even_if_whole=True) for each in (job.grad, job.x))
    return job.compute(_SIGMOID_GRAD, _sigmoid, *job.promoted(grad, y))


def _silu_contract(job: Backward) -> None:
    if job.call.chip.is_950 and job.grad.dtype is not job.x.dtype:
        checks.require_same_dtype(job.out, "the result", DType.FLOAT)
    else:
        rules.one_dtype(job)
    (rules.broadcasts if job.call.chip.is_950 else rules.one_shape)(job)


def _silu(grad: Array, x: Array) -> Array:
    rising, falling = sigmoids(x)
    return grad * (rising * (1 + x * falling))


@backward(f"SiluBackward{_OF_SELF}", "nn/silu_backward", SHORT_FLOATS, rules.listed, _silu_contract, casts=False)
def silu_backward(job: Backward) -> Array:
    """The gradient of Silu.

    Only the 950 broadcasts, and takes two dtypes, for which the result is FLOAT.
    """
    rules.unreadable_is_null(job)
    return job.run("SiluGrad", _silu)


def _one_format(job: Backward) -> None:
    for each in (job.out, job.grad):
        checks.require_same_format(each, job.x)


@backward(
    f"FastGeluBackward{_OF_SELF}",
    "nn/fast_gelu_backward",
    FAST_GELU_TYPES,
    rules.one_dtype,
    rules.one_shape,
    _one_format,
    casts=False,
)
def fast_gelu_backward(job: Backward) -> Array:
    """The gradient of FastGelu."""
    return job.run("FastGeluGrad", lambda grad, x: _silu(grad, x * FAST_GELU_SLOPE))


def _mish(grad: Array, x: Array) -> Array:
    e = exp(minimum(x, 20))
    n = e * (e + 2)
    return grad * (n / (n + 2) + x * where(x > 20, 0, 4 * e * (e + 1) / (n + 2) / (n + 2)))


@backward(f"MishBackward{_OF_SELF}", "nn/mish_backward", SHORT_FLOATS, rules.all_listed, rules.broadcasts)
def mish_backward(job: Backward) -> Array:
    """The gradient of Mish."""
    grad, x = job.call.view(job.grad, job.dtype), job.call.view(job.x, job.dtype)
    x, grad = job.spread(job.x, x), job.spread(job.grad, grad)
    return job.compute(_MISH_GRAD, _mish, grad, x, like_x=True)


def _softplus(grad: Array, x: Array, beta: Array, threshold: Array) -> Array:
    return where(x * beta > threshold, grad, grad * sigmoids(x * beta)[0])


def _softplus_contract(job: Backward) -> None:
    checks.require_supported(job.call, job.takes, job.grad, job.out)
    checks.require_supported(job.call, _SOFTPLUS_INPUTS, job.x)
    rules.one_shape(job)


def _softplus_without_a_scalar(
    chip: Chip, grad: Spec | None, x: Spec | None, beta: Scalar | None, threshold: Scalar | None, out: Spec | None
) -> bool:
    """CANN does not look for a null scalar. It checks the tensors, and crashes only if they have elements."""
    if not (grad and x and out) or (beta is not None and threshold is not None):
        return False
    operands = Operand("gradOutput", grad, 0), Operand("self", x, 1), Operand("gradInput", out, 2)
    _softplus_contract(Backward(Composer(chip, None), _REALS, *operands, ()))
    return x.size == 0


@backward(
    "SoftplusBackward(Tensor gradOutput, Tensor self, Scalar beta = 1, Scalar threshold = 20, out Tensor gradInput)",
    "nn/softplus_backward",
    _REALS,
    _softplus_contract,
    before_nulls=_softplus_without_a_scalar,
)
def softplus_backward(job: Backward) -> Array:
    """The gradient of Softplus.

    `self` may hold integers too. DOUBLE, and any mixture of dtypes, is computed in FLOAT.
    """
    is_native = job.grad.dtype is job.x.dtype and job.x.dtype is not DType.DOUBLE
    job.call.make_contiguous(job.grad, job.x)
    return job.run("SoftplusV2Grad", _softplus, None if is_native else DType.FLOAT)


@backward(
    "LogSigmoidBackward(Tensor gradOutput, Tensor self, Tensor buffer, out Tensor gradInput)",
    "nn/logsigmoid_backward",
    SHORT_FLOATS,
    rules.one_dtype,
    rules.one_shape_of_any_rank,
    casts=False,
)
def log_sigmoid_backward(job: Backward) -> Array:
    """The gradient of LogSigmoid. `buffer` is not read."""
    rules.unreadable_is_null(job)
    return job.run("LogSigmoidGrad", lambda grad, x: grad * sigmoids(x)[1])


def _elu_attributes(job: Backward) -> None:
    for name, value in zip(("alpha", "scale", "inputScale"), job.attributes, strict=False):
        promotion.require_scalar_fits(name, value, DType.FLOAT)
    if job.attributes[3] and rounded(job.attributes[0].value, DType.FLOAT) < 0:
        raise invalid(f"alpha is {job.attributes[0].value}, but must not be negative where isResult is true")


def _elu(grad: Array, x: Array, alpha: Array, scale: Array, rate: Array, is_result: bool) -> Array:
    below = x + alpha * scale if is_result else alpha * scale * exp(x * rate)
    return grad * where(x <= 0, rate * below, scale)


@backward(
    "EluBackward(Tensor gradOutput, Scalar alpha = 1, Scalar scale = 1, Scalar inputScale = 1, bool isResult = false, "
    "Tensor selfOrResult, out Tensor gradInput)",
    "nn/elu_backward",
    SHORT_FLOATS,
    rules.inputs_alike,
    rules.castable,
    rules.one_shape,
    _elu_attributes,
)
def elu_backward(job: Backward) -> Array:
    """The gradient of Elu, from its input, or with `isResult` from its result."""
    return job.run("EluGradV2", _elu)
