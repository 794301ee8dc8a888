"""The activation functions of one tensor."""

import math
from functools import partial

from aclnn.core.chips import ByChip
from aclnn.core.dtype_groups import INTEGERS, INTEGRAL
from aclnn.core.dtypes import DType
from aclnn.core.scalar import Scalar, make_scalar
from aclnn.core.status import invalid
from aclnn.ir.array import Array, computed_in, full
from aclnn.ir.formulas import exp, expm1, log1p, maximum, minimum, where
from aclnn.level0.composer import Composer
from aclnn.level0.operand import Operand
from aclnn.ops import checks
from aclnn.ops.first_declarations import attribute, optional, scalar
from aclnn.ops.promotion import is_floating, require_result_fits, require_scalar_fits
from aclnn.ops.unary.complex_math import complex_sigmoid
from aclnn.ops.unary.family import FLOATS, INEXACT, REALS, Rule, unary
from aclnn.ops.unary.real_math import clamp, gelu_by_erf, gelu_by_tanh, sigmoid, silu

_activation = partial(unary, library="nn")
_BOUNDS = ByChip(f"{REALS} {INTEGERS}", from_a2="BF16")


def _as_float(value: Scalar) -> float:
    """Kernels take these attributes as FLOAT, even for a DOUBLE tensor."""
    return float(make_scalar(float(value.value.real), DType.FLOAT).value)


def _real_attribute(name: str, value: Scalar) -> float:
    require_scalar_fits(name, value, DType.FLOAT)
    return _as_float(value)


def _like(x: Operand, *values: Scalar) -> list[Array]:
    return [full((), value.value, x.dtype).to(computed_in(x.dtype)) for value in values]


def _elu(x: Array, alpha: float, scale: float, input_scale: float) -> Array:
    if not (math.isfinite(alpha) and math.isfinite(input_scale)):
        return where(x <= 0, -alpha, x) * scale
    return where(x > 0, x * scale, expm1(x * input_scale) * (alpha * scale))


def _softplus(x: Array, beta: float, threshold: float) -> Array:
    """Unlike `log1p(exp(scaled))`, this cannot overflow below a high threshold."""
    scaled = x * beta
    return where(scaled > threshold, x, (maximum(scaled, 0) + log1p(exp(-abs(scaled)))) / beta)


def _mish(x: Array) -> Array:
    """`tanh(log(1 + e))` is `n / (n + 2)` for `n = e (e + 2)`, and is 1 long before that overflows."""
    e = exp(minimum(x, 20))
    n = e * (e + 2)
    return x * (n / (n + 2))


def _hardsigmoid(x: Array) -> Array:
    return clamp(x + 3, 0, 6) * (1 / 6) if is_floating(x.dtype) else (x >= 3).to(x.dtype)


def _threshold_and_value(call: Composer, x: Operand, out: Operand, threshold: Scalar, value: Scalar) -> list[Array]:
    if not call.chip.is_950:
        require_result_fits(x.dtype, out)
    return _like(x, threshold, value)


def _bounds(call: Composer, x: Operand, out: Operand, lowest: Scalar, highest: Scalar) -> list[Array]:
    checks.require_dtype_in(call, "clipValueMin", lowest.dtype, _BOUNDS)
    checks.require_dtype_in(call, "clipValueMax", highest.dtype, _BOUNDS)
    limit = highest.value
    if not is_floating(lowest.dtype) and math.isfinite(limit):
        limit = int(limit)  # both are compared as the lower bound's kind
    if lowest.value > limit:
        raise invalid(f"clipValueMin is {lowest.value}, but must not exceed clipValueMax, which is {highest.value}")
    return _like(x, lowest, highest)


_activation(
    "Relu",
    lambda x: maximum(x, 0),
    f"{FLOATS} INT8 INT32 INT64 UINT8",
    Rule.SAME_DTYPE,
    "Replaces each negative element by zero.",
    tensors=("const self", "const out"),
)
_activation(
    "LeakyRelu",
    lambda x, slope: where(x > 0, x, x * slope),
    REALS,
    Rule.CASTABLE,
    "Multiplies each negative element by `negativeSlope`.",
    scalar("negativeSlope"),
    prepare=lambda call, x, out, slope: [_as_float(slope)],
)
_activation(
    "Elu",
    _elu,
    REALS,
    Rule.CASTABLE,
    """`scale * x` where `x` is positive, and `scale * alpha * (exp(inputScale * x) - 1)` elsewhere.

    If `alpha` or `inputScale` is not finite, the second is `-scale * alpha`, as in CANN.""",
    scalar("alpha"),
    scalar("scale"),
    scalar("inputScale"),
    prepare=lambda call, x, out, *values: list(map(_real_attribute, ("alpha", "scale", "inputScale"), values)),
)
_activation(
    "Threshold",
    lambda x, threshold, value: where(x <= threshold, value, x),
    f"{FLOATS} {INTEGERS}",
    Rule(0),
    "Replaces each element that is at most `threshold` by `value`.\n\nBoth are first converted to the tensor's dtype.",
    scalar("threshold"),
    scalar("value"),
    prepare=_threshold_and_value,
)
unary(
    "Hardtanh",
    clamp,
    f"{REALS} {INTEGERS}",
    Rule.SAME_DTYPE,
    "Clamps each element between two bounds.\n\nThe bounds are first converted to the tensor's dtype.",
    scalar("clipValueMin", _BOUNDS),
    scalar("clipValueMax", _BOUNDS),
    prepare=_bounds,
)
_activation(
    "Gelu",
    gelu_by_tanh,
    FLOATS,
    Rule.SAME_DTYPE | Rule.PLAIN_FORMAT,
    "GELU of each element, by the tanh approximation.\n\nPyTorch's default is the exact form, which GeluV2 offers.",
    ref=None,
)
_activation(
    "GeluV2",
    lambda x, approximate: gelu_by_tanh(x) if approximate == 1 else gelu_by_erf(x),
    FLOATS,
    Rule.SAME_DTYPE,
    "GELU of each element: by the tanh approximation if `approximate` is 1, and else exactly.",
    attribute("int64_t approximate"),
    tensors=("const x", "y"),
    ref=None,
)
_activation(
    "Sigmoid",
    sigmoid,
    INEXACT,
    Rule.LISTED | Rule.PROMOTES_TO_OUTPUT,
    "`1 / (1 + exp(-x))` of each element.",
    on_complex=complex_sigmoid,
    promoted=INTEGRAL,
)
_activation("Silu", silu, FLOATS, Rule.SAME_DTYPE | Rule.ANY_RANK, "`x * sigmoid(x)` of each element.", ref=None)
_activation(
    "Swish",
    lambda x, beta: x / (1 + exp(x * -beta)),
    FLOATS,
    Rule.SAME_DTYPE,
    "`x * sigmoid(beta * x)` of each element, where a null `beta` is 1.",
    optional(scalar("betaOptional")),
    prepare=lambda call, x, out, beta: [1.0 if beta is None else _real_attribute("betaOptional", beta)],
    ref=None,
)
_activation(
    "Hardsigmoid",
    _hardsigmoid,
    f"{FLOATS} INT32",
    Rule.SAME_DTYPE | Rule.SAME_FORMAT,
    "`x / 6 + 1 / 2` of each element, clamped between 0 and 1.\n\nAn INT32 result is truncated.",
    ref="const self",
)
_activation(
    "Hardswish",
    lambda x: maximum(x, -3) * _hardsigmoid(x),
    FLOATS,
    Rule.LISTED | Rule.ANY_RANK,
    "`x * hardsigmoid(x)` of each element.\n\nUnlike in PyTorch, -inf gives 0.",
    tensors=("const self", "const out"),
    ref="const self",
)
_activation(
    "Softplus",
    _softplus,
    FLOATS,
    Rule.CASTABLE,
    "`log(1 + exp(beta * x)) / beta` of each element, or `x` itself where `beta * x` exceeds `threshold`.",
    scalar("beta"),
    scalar("threshold"),
    prepare=lambda call, x, out, *values: list(map(_real_attribute, ("beta", "threshold"), values)),
    ref=None,
)
_activation("Mish", _mish, FLOATS, Rule.SAME_DTYPE, "`x * tanh(softplus(x))` of each element.")
