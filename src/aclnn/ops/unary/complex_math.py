"""Functions of COMPLEX64 and COMPLEX128 `Array`s, from real ones. Their branch cuts are C's."""

import math

from aclnn.ir.array import Array
from aclnn.ir.formulas import atan2, cos, exp, from_parts, log, log1p, maximum, minimum, sin, sqrt, tan, tanh, where
from aclnn.ops.unary.real_math import cosh, sinh, with_sign_of


def complex_abs(z: Array) -> Array:
    """A real array."""
    larger, ratio = _larger_part_and_ratio(z)
    return larger * sqrt(1 + ratio * ratio)


def complex_sign(z: Array) -> Array:
    size = complex_abs(z)
    return where(size.equals(0), 0, from_parts(z.real / size, z.imag / size))


def complex_exp(z: Array) -> Array:
    root = exp(z.real * 0.5)  # the whole modulus may overflow where neither part does
    parts = (_times(root, _times(root, part)) for part in (cos(z.imag), sin(z.imag)))
    return where(root.equals(0), 0, from_parts(*parts))


def complex_log(z: Array) -> Array:
    larger, ratio = _larger_part_and_ratio(z)
    return from_parts(log(larger) + 0.5 * log1p(ratio * ratio), atan2(z.imag, z.real))


def complex_logarithm(z: Array, base: float) -> Array:
    natural = complex_log(z)
    return from_parts(natural.real / math.log(base), natural.imag / math.log(base))


def complex_sqrt(z: Array) -> Array:
    half, height = from_parts(z.real * 0.5, z.imag * 0.5), abs(z.imag)
    larger = sqrt(abs(half.real) + complex_abs(half))
    smaller = where(larger.equals(0), 0, height / (larger + larger))
    larger, smaller = (where(height.equals(math.inf), height, part) for part in (larger, smaller))
    is_left = z.real < 0
    return from_parts(where(is_left, smaller, larger), with_sign_of(z.imag, where(is_left, larger, smaller)))


def complex_sinh(z: Array) -> Array:
    return from_parts(sinh(z.real) * cos(z.imag), _times(cosh(z.real), sin(z.imag)))


def complex_cosh(z: Array) -> Array:
    return from_parts(cosh(z.real) * cos(z.imag), _times(sinh(z.real), sin(z.imag)))


def complex_sin(z: Array) -> Array:
    swapped = complex_sinh(from_parts(z.imag, z.real))
    return from_parts(swapped.imag, swapped.real)


def complex_cos(z: Array) -> Array:
    return complex_cosh(from_parts(-z.imag, z.real))


def complex_tan(z: Array) -> Array:
    """By the addition theorem, in which nothing overflows."""
    along, across, damping = tan(z.real), tanh(z.imag), cosh(z.imag)
    norm = 1 + (along * across) * (along * across)
    return from_parts(along / (norm * damping * damping), across * (1 + along * along) / norm)


def complex_sigmoid(z: Array) -> Array:
    is_left = z.real < 0
    small = complex_exp(where(is_left, z, -z))
    return where(is_left, small, 1) / (1 + small)


def _larger_part_and_ratio(z: Array) -> tuple[Array, Array]:
    """The modulus without squares that could overflow. An infinite part wins over NaN."""
    a, b = abs(z.real), abs(z.imag)
    larger, smaller = where(a.equals(math.inf) | b.equals(math.inf), math.inf, maximum(a, b)), minimum(a, b)
    return larger, where(smaller < larger, smaller / larger, 1)


def _times(growing: Array, bounded: Array) -> Array:
    """An exact zero stays one, even where the other factor has overflowed."""
    return where(bounded.equals(0), bounded, growing * bounded)
