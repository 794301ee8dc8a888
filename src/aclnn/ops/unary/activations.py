"""The activation functions of one tensor."""

from aclnn.ir.array import Array, full
from aclnn.ir.formulas import exp, expm1, maximum, where
from aclnn.ops import Core, Step, checks, invalid, kernels
from aclnn.ops.promotion import is_floating
from aclnn.ops.terms import INTEGERS, SHORT_FLOATS, ByChip, DType
from aclnn.ops.unary import real_math
from aclnn.ops.unary.family import any_rank, castable, plain_format, real_scalars, same_dtype, same_format, unary
from aclnn.ops.unary.job import FLOATS, REALS, Domain, Job, with_bf16

_FLOATS, _NUMBERS = with_bf16(FLOATS), with_bf16(f"{REALS} {INTEGERS}")
_FLOAT_OVERFLOW = 2.0**128 - 2.0**103  # the least that rounds to an infinite FLOAT
FAST_GELU_TYPES = ByChip("", from_a2=f"{FLOATS} BF16")
_LEAKY_RELU = "LeakyRelu(Tensor self, Scalar negativeSlope = 0.01, out Tensor out)"
_SWISH = "Swish(Tensor self, Scalar? betaOptional, out Tensor out)"
_ELU = "Elu(Tensor self, Scalar alpha = 1, Scalar scale = 1, Scalar inputScale = 1, out Tensor out)"
_THRESHOLD = "Threshold(Tensor self, Scalar threshold, Scalar value, out Tensor out)"
_HARDTANH = "Hardtanh(Tensor self, Scalar clipValueMin = -1, Scalar clipValueMax = 1, out Tensor out)"
_HARDSWISH = "Hardswish(Tensor self, out const Tensor out)"
_SOFTPLUS = "Softplus(Tensor self, Scalar beta = 1, Scalar threshold = 20, out Tensor out)"

RELU = Step("Relu", Core.AICORE, keeps_format=True)
_ELU_STEP = Step("Elu", SHORT_FLOATS)
_THRESHOLD_STEP = Step("Threshold", Core.AICORE, "ThresholdV2", keeps_format=True)
_HARDSWISH_STEP = Step("HardSwish", Core.AICORE, keeps_format=True)


@unary("Relu(Tensor self, out const Tensor out)", "nn/relu", with_bf16(f"{FLOATS} INT8 INT32 INT64 UINT8"), same_dtype)
def relu(job: Job) -> Array | None:
    """Replaces each negative element by zero."""
    if job.x.dtype is DType.UINT8:
        return None if job.x is job.out else job.call.view(job.x)
    return job.run(RELU, lambda x: maximum(x, 0), exact=True)


@unary(_LEAKY_RELU, "nn/leaky_relu", with_bf16(REALS), castable)
def leaky_relu(job: Job) -> Array:
    """Multiplies each negative element by `negativeSlope`."""
    return job.run(kernels.LEAKY_RELU, lambda x, slope: where(x > 0, x, x * slope))


def _elu(x: Array, alpha: Array, scale: Array, rate: Array) -> Array:
    return where(x > 0, x * scale, expm1(x * rate) * (alpha * scale))


@unary(_ELU, "nn/elu", Domain(ByChip(f"{REALS} BF16")), real_scalars, castable)
def elu(job: Job) -> Array:
    """`scale * x` where `x` is positive, and `scale * alpha * (exp(inputScale * x) - 1)` elsewhere.

    If `alpha` or `inputScale` is not finite, the second is `-scale * alpha`, in FLOAT, as in CANN.
    """
    alpha, scale, input_scale = (each.value for each in job.attributes.values())
    if abs(alpha) < _FLOAT_OVERFLOW and abs(input_scale) < _FLOAT_OVERFLOW:
        return job.run(_ELU_STEP, _elu)
    chosen = job.run(_THRESHOLD_STEP, lambda x, alpha, *_: where(x <= 0, -alpha, x), DType.FLOAT)
    return job.call.step(kernels.MULS, chosen * full((), scale, DType.FLOAT))


def _castable_before_950(job: Job) -> None:
    if not job.call.chip.is_950:
        castable(job)


@unary(_THRESHOLD, "nn/threshold", with_bf16(f"{FLOATS} {INTEGERS}"), _castable_before_950)
def threshold(job: Job) -> Array:
    """Replaces each element that is at most `threshold` by `value`.

    Both are first converted to the tensor's dtype. Before the 950, INT16 is compared as INT32.
    """
    cast_to = DType.INT32 if job.x.dtype is DType.INT16 and not job.call.chip.is_950 else None
    return job.run(_THRESHOLD_STEP, lambda x, limit, value: where(x <= limit, value, x), cast_to, exact=True)


def _ordered_bounds(job: Job) -> None:
    for name, bound in job.attributes.items():
        checks.require_dtype_in(job.call, name, bound.dtype, _NUMBERS.takes)
    lowest, highest = job.attributes.values()
    is_truncated = not is_floating(lowest.dtype) and is_floating(highest.dtype)
    if is_truncated and not abs(highest.value) < 2.0**63:  # C++ leaves this open, and x86 makes it the least INT64
        if lowest.value > -(2**63):
            raise invalid(f"clipValueMax is {highest.value}, but must fit an INT64 where clipValueMin is an integer")
        return
    if lowest.value > (int(highest.value) if is_truncated else highest.value):  # compared as the lower bound's kind
        raise invalid(f"clipValueMin is {lowest.value}, but must not exceed clipValueMax, which is {highest.value}")


@unary(_HARDTANH, "math/hardtanh", _NUMBERS, same_dtype, _ordered_bounds)
def hardtanh(job: Job) -> Array:
    """Clamps each element between two bounds.

    The bounds may have any dtype that the tensor may, and are first converted to the tensor's. Beside an integer
    lower bound, the upper one must fit an INT64, as on an x86 host: write `0.0` and `inf`, not `0` and `inf`.
    """
    keeps_format = kernels.CLIP.core(job.call.chip, job.x.dtype) is Core.AICORE
    return job.run(kernels.CLIP._replace(keeps_format=keeps_format), real_math.clamp, exact=True)


@unary("Gelu", "nn/gelu", _FLOATS, same_dtype, plain_format, ref="")
def gelu(job: Job) -> Array:
    """GELU of each element, by the tanh approximation.

    PyTorch's default is the exact form, which GeluV2 offers.
    """
    return job.run("Gelu", real_math.gelu_by_tanh)


@unary("GeluV2(Tensor x, int64_t approximate = 0, out Tensor y)", "nn/gelu_v2", _FLOATS, same_dtype, any_rank, ref="")
def gelu_v2(job: Job) -> Array:
    """GELU of each element: by the tanh approximation if `approximate` is 1, and else exactly."""
    return job.run("GeluV2", lambda x, form: real_math.gelu_by_tanh(x) if form == 1 else real_math.gelu_by_erf(x))


@unary("Silu", "nn/silu", _FLOATS, same_dtype, any_rank, ref="")
def silu(job: Job) -> Array:
    """`x * sigmoid(x)` of each element."""
    return job.run("Swish", real_math.silu)


@unary(_SWISH, "nn/swish", _FLOATS, same_dtype, real_scalars, ref="")
def swish(job: Job) -> Array:
    """`x * sigmoid(beta * x)` of each element, where a null `beta` is 1."""
    return job.run("Swish", lambda x, beta: real_math.silu(x) if beta is None else x / (1 + exp(x * -beta)))


@unary("FastGelu", "nn/fast_gelu", Domain(FAST_GELU_TYPES), same_dtype, same_format, ref="")
def fast_gelu(job: Job) -> Array:
    """`x * sigmoid(1.702 * x)` of each element. It needs an A2 or a later chip."""
    return job.run("FastGelu", real_math.fast_gelu)


def _hardsigmoid(x: Array) -> Array:
    return real_math.clamp(x + 3, 0, 6) * (1 / 6) if is_floating(x.dtype) else (x >= 3).to(x.dtype)


@unary("Hardsigmoid", "nn/hardsigmoid", with_bf16(f"{FLOATS} INT32"), same_dtype, same_format, ref="const Tensor self")
def hardsigmoid(job: Job) -> Array:
    """`x / 6 + 1 / 2` of each element, clamped between 0 and 1.

    An INT32 result is truncated.
    """
    return job.run("HardSigmoid", _hardsigmoid)


@unary(_HARDSWISH, "nn/hardswish", _FLOATS._replace(outs=_FLOATS.takes), any_rank, ref="const Tensor self")
def hardswish(job: Job) -> Array:
    """`x * hardsigmoid(x)` of each element.

    Unlike in PyTorch, -inf gives 0.
    """
    return job.run(_HARDSWISH_STEP, lambda x: maximum(x, -3) * _hardsigmoid(x))


@unary(_SOFTPLUS, "nn/softplus", _FLOATS, real_scalars, castable, ref="")
def softplus(job: Job) -> Array:
    """`log(1 + exp(beta * x)) / beta` of each element, or `x` itself where `beta * x` exceeds `threshold`."""
    return job.run("SoftplusV2", real_math.softplus)


@unary("Mish", "nn/mish", _FLOATS, same_dtype)
def mish(job: Job) -> Array:
    """`x * tanh(softplus(x))` of each element."""
    return job.run("Mish", real_math.mish)
