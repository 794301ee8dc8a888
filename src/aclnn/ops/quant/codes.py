"""From FLOAT values to the codes of a narrow dtype, as the quantising kernels round and saturate."""

import math
from enum import Enum, auto

from aclnn.core.formats import SINGLE, BinaryFormat
from aclnn.ir.array import Array, Axes, identity
from aclnn.ir.formulas import ceil, floor, iota, is_nan, maximum, minimum, round_to_even, trunc, where
from aclnn.ir.graph import Op
from aclnn.ops.terms import DType, Shape, is_integer

NIBBLES_IN_WORD = 8


class Rounding(Enum):
    NEAREST = auto()  # ties to even; but away from zero for HIFLOAT8, which has no other way
    AWAY = auto()  # ties away from zero
    FLOOR = auto()
    CEIL = auto()
    TRUNC = auto()
    HYBRID = (
        auto()
    )  # for HIFLOAT8: from 16 on and below 1/8, a value's lowest bits are the threshold for its own rounding


def largest(dtype: DType) -> float:
    return dtype.format.largest if dtype.format else identity(Op.MINIMUM, dtype)


def smallest(dtype: DType) -> float:
    return -dtype.format.largest if dtype.format else identity(Op.MAXIMUM, dtype)


def quantised(values: Array, dtype: DType, rounding: Rounding = Rounding.NEAREST) -> Array:
    """As an integer dtype or a narrow float. What is too large gives the last finite code, and NaN gives 0."""
    if dtype is DType.INT32:  # whose bounds FLOAT cannot hold, and to which a conversion saturates anyway
        return _whole(values, rounding).to(dtype)
    values = minimum(maximum(values, smallest(dtype)), largest(dtype))
    if is_integer(dtype):
        return _whole(values, rounding).to(DType.INT32).to(dtype)
    if rounding is Rounding.HYBRID:
        values = where(
            (abs(values) < 0.125) | (abs(values) >= 16) & (abs(values) < largest(dtype)), _dithered(values), values
        )
    elif rounding is not Rounding.NEAREST and isinstance(dtype.format, BinaryFormat):
        spacing = maximum(binade(values), 2.0 ** (1 - dtype.format.bias)) * 2.0**-dtype.format.mantissa_bits
        values = _whole(values / spacing, rounding) * spacing
    return where(is_nan(values), 0, values).to(dtype)


def dynamically_quantised(
    values: Array, dtype: DType, axes: Axes = -1, *, limit: float = 0, multiplies: bool = False
) -> tuple[Array, Array]:
    """The codes, and a FLOAT scale that maps the largest magnitude over `axes` to `limit` or the dtype's largest code.

    The scale keeps those axes, with size 1. Zeros have the scale 0. The 950's kernels divide by the scale, while most
    earlier ones `multiply` by its reciprocal, which shows in the last place.
    """
    peak, limit = abs(values).max(axes), limit or largest(dtype)
    if multiplies:
        factor = limit / peak
        return quantised(values * factor, dtype), 1 / factor
    scale = peak * (1 / limit)
    return quantised(values / scale, dtype), scale


def binade(values: Array) -> Array:
    """The power of two at or below each magnitude: 0 for a subnormal one, and infinity for NaN."""
    return (values.reinterpreted(DType.INT32) & SINGLE.overflow_code).reinterpreted(DType.FLOAT)


def element_dtype(dtype: DType) -> DType:
    """Where INT32 stands for eight INT4."""
    return DType.INT4 if dtype is DType.INT32 else dtype


def stored_shape(shape: Shape, dtype: DType) -> Shape:
    """Of codes with this shape in such a tensor."""
    return (*shape[:-1], shape[-1] // NIBBLES_IN_WORD) if dtype is DType.INT32 else shape


def packed_as(codes: Array, dtype: DType) -> Array:
    """For a tensor of `dtype`: INT32 holds eight INT4 of the last axis, from its low bits on."""
    if dtype is not DType.INT32:
        return codes
    nibbles = (codes.to(DType.INT32) & 15).split(-1, (codes.shape[-1] // NIBBLES_IN_WORD, NIBBLES_IN_WORD))
    return (nibbles << _nibble_places()).sum(-1).squeezed(-1)


def unpacked(words: Array) -> Array:
    """The reverse of `packed_as`, as FLOAT."""
    if words.dtype is not DType.INT32:
        return words.to(DType.FLOAT)
    nibbles = words.unsqueezed(-1) << 28 - _nibble_places() >> 28
    return nibbles.to(DType.FLOAT).reshape((*words.shape[:-1], math.prod(words.shape[-1:]) * NIBBLES_IN_WORD))


def _dithered(values: Array) -> Array:
    """Away from zero where the first 14 bits that HIFLOAT8 drops are at least the last 14."""
    bits, magnitudes = values.reinterpreted(DType.INT32), abs(values)
    exponents = (bits >> SINGLE.mantissa_bits & 255) - SINGLE.bias
    dropped = SINGLE.mantissa_bits - (abs(exponents) < 8).to(DType.INT32) - (abs(exponents) < 16).to(DType.INT32)
    truncated = bits >> dropped << dropped
    first, last = bits - truncated >> dropped - 14, bits & 0x3FFF
    is_tiny = magnitudes < 2.0**-22  # its leading one is dropped too
    is_up = (where(is_tiny, (first >> 1) + 0x2000, first) >= last) & (magnitudes >= 2.0**-23)
    return where(is_tiny & ~is_up, 0, (truncated + (is_up.to(DType.INT32) << dropped)).reinterpreted(DType.FLOAT))


def _nibble_places() -> Array:
    return iota((NIBBLES_IN_WORD,), 0).to(DType.INT32) * 4


def _whole(values: Array, rounding: Rounding) -> Array:
    if rounding is Rounding.AWAY:
        towards_zero = trunc(values)
        return towards_zero + trunc((values - towards_zero) * 2)
    return {Rounding.FLOOR: floor, Rounding.CEIL: ceil, Rounding.TRUNC: trunc}.get(rounding, round_to_even)(values)
