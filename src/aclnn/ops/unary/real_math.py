"""Real functions of `Array`s that are not primitives."""

import math

from aclnn.ir.array import Array, ArrayOrNumber
from aclnn.ir.formulas import atan2, exp, expm1, log, log1p, maximum, minimum, normal_cdf, sqrt, where
from aclnn.ops.terms import DType

FAST_GELU_SLOPE = 1.702


def clamp(x: Array, lowest: ArrayOrNumber, highest: ArrayOrNumber) -> Array:
    return minimum(maximum(x, lowest), highest)


def with_sign_of(x: Array, size: Array) -> Array:
    """Also the sign of a zero."""
    bits = x.reinterpreted(DType.INT32 if x.dtype is DType.FLOAT else DType.INT64)
    return where(bits < 0, -size, size)


def sinh(x: Array) -> Array:
    """As `2 sinh(x / 2) cosh(x / 2)`, because exp overflows before sinh does."""
    less_one = expm1(abs(x) * 0.5)
    rising = less_one + 1
    falling = 1 / rising
    difference = less_one + where(less_one < 1, less_one * falling, 1 - falling)
    return where(abs(x) < 1e-10, x, with_sign_of(x, 0.5 * difference * (rising + falling)))


def cosh(x: Array) -> Array:
    root = exp(abs(x) * 0.5)
    return 0.5 * root * root + 0.5 / (root * root)


def asin(x: Array) -> Array:
    return atan2(x, sqrt((1 - x) * (1 + x)))


def acos(x: Array) -> Array:
    return atan2(sqrt((1 - x) * (1 + x)), x)


def logarithm(x: Array, base: float) -> Array:
    """In DOUBLE, so that a FLOAT power of the base gives a whole number."""
    return (log(x.to(DType.DOUBLE)) / math.log(base)).to(x.dtype)


def sigmoid(x: Array) -> Array:
    return 1 / (1 + exp(-x))


def silu(x: Array) -> Array:
    return x / (1 + exp(-x))


def fast_gelu(x: Array) -> Array:
    return x / (1 + exp(x * -FAST_GELU_SLOPE))


def gelu_by_erf(x: Array) -> Array:
    return x * normal_cdf(x)


def gelu_by_tanh(x: Array) -> Array:
    """`(1 + tanh(u)) / 2` is the sigmoid of `2 u`."""
    slope = -math.sqrt(8 / math.pi)
    return x / (1 + exp(x * (slope + slope * 0.044715 * (x * x))))


def softplus(x: Array, beta: Array, threshold: Array) -> Array:
    """Unlike `log1p(exp(scaled))`, this cannot overflow below a high threshold."""
    scaled = x * beta
    return where(scaled > threshold, x, (maximum(scaled, 0) + log1p(exp(-abs(scaled)))) / beta)


def mish(x: Array) -> Array:
    """`tanh(log(1 + e))` is `n / (n + 2)` for `n = e (e + 2)`, and is 1 long before that overflows."""
    e = exp(minimum(x, 20))
    n = e * (e + 2)
    return x * (n / (n + 2))
