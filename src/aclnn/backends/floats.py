"""Conversions between FLOAT and the narrow formats, generated from their descriptions. All are free of branches."""

import math
import struct
from functools import cache

from aclnn.backends.builder import Value, floating, interleaved
from aclnn.backends.machine import Machine
from aclnn.core.formats import BRAIN, HALF, SINGLE, BinaryFormat, FloatFormat, Specials, TaperedFormat

_MAGNITUDE, _INFINITY = SINGLE.magnitude_mask, SINGLE.overflow_code


def decode(codes: Value, format: FloatFormat, machine: Machine) -> Value:
    """Codes to floats, exactly."""
    if format is BRAIN:
        return (codes.resized(32) << 16).as_float()
    if format is HALF:
        return codes.as_float().cast("fpext", floating(32)) if machine.converts_half else _decode_half(codes)
    if isinstance(format, BinaryFormat) and format.bits == 8 and machine.converts_half:
        return _decode_through_half(codes, format)
    return decode(decode_to_brain(codes, format, machine), BRAIN, machine)


def encode(floats: Value, format: FloatFormat, machine: Machine) -> Value:
    """Floats to codes, with one rounding."""
    if isinstance(format, TaperedFormat):
        return _encode_tapered(floats, format, machine)
    if format is HALF and machine.converts_half:
        return floats.cast("fptrunc", floating(16)).as_bits()
    if format is BRAIN:
        return _encode_brain(floats)
    return _encode_binary(floats, format)


def round_to_odd(doubles: Value) -> Value:
    """To FLOAT, such that rounding once more gives what a single rounding would."""
    nearest = doubles.cast("fptrunc", floating(32))
    exact, back = doubles.intrinsic("fabs"), nearest.cast("fpext", floating(64)).intrinsic("fabs")
    rounded_up, rounded_down = back > exact, back < exact
    return (nearest.as_bits() - rounded_up.resized(32) | (rounded_up | rounded_down).resized(32)).as_float()


def _float_bits(value: float) -> int:
    return int.from_bytes(struct.pack("<f", value), "little")


def _decode_half(codes: Value) -> Value:
    wide = codes.resized(32)
    magnitude = wide & HALF.magnitude_mask
    aligned = magnitude << SINGLE.mantissa_bits - HALF.mantissa_bits
    normal = aligned + (SINGLE.bias - HALF.bias << SINGLE.mantissa_bits)
    subnormal = (magnitude.cast("sitofp", floating(32)) * HALF.value(1)).as_bits()
    bits = (magnitude < 1 << HALF.mantissa_bits).select(subnormal, normal)
    bits = (magnitude >= HALF.overflow_code).select(aligned | _INFINITY, bits)
    return (bits | (wide ^ magnitude) << 16).as_float()


def _decode_through_half(codes: Value, format: BinaryFormat) -> Value:
    """With its mantissa aligned to half's, a code is a half that is off by a power of two, subnormals included."""
    spare = HALF.exponent_bits - format.exponent_bits
    halves = (codes.resized(16) << 8).shift_signed(spare) & (0x8000 | HALF.magnitude_mask >> spare)
    if format.specials is Specials.NAN_ONLY:
        is_nan = (codes & format.magnitude_mask).equals(format.nan_code)
        halves = is_nan.select(halves & 0x8000 | HALF.nan_code, halves)
    floats = halves.as_float().cast("fpext", floating(32))
    return floats if format.bias == HALF.bias else floats * 2.0 ** (HALF.bias - format.bias)


@cache
def _brain_tables(format: FloatFormat) -> tuple[bytes, bytes]:
    codes = [_float_bits(format.value(code)) >> 16 for code in range(min(1 << format.bits, 128))]
    return bytes(code & 255 for code in codes), bytes(code >> 8 for code in codes)


def decode_to_brain(codes: Value, format: FloatFormat, machine: Machine) -> Value:
    """Every value of an 8- or 4-bit format is a BF16, whose two bytes come from two tables."""
    low, high = (machine.look_up(table, codes & 0x7F) for table in _brain_tables(format))
    if format.bits == 8:
        high |= codes & 0x80
    if isinstance(format, TaperedFormat):
        is_nan = codes.equals(format.nan_code)
        low, high = is_nan.select(BRAIN.nan_code & 255, low), is_nan.select(BRAIN.nan_code >> 8, high)
    return interleaved(low, high).regrouped(16)


def _encode_brain(floats: Value) -> Value:
    # Not the hardware's instruction, which flushes subnormals.
    bits = floats.as_bits()
    rounded = bits + 0x7FFF + (bits >> 16 & 1)
    return (floats.differs(floats).select(bits | BRAIN.nan_code << 16, rounded) >> 16).resized(16)


def _encode_binary(floats: Value, format: BinaryFormat) -> Value:
    bits = floats.as_bits()
    magnitude = bits & _MAGNITUDE
    dropped = SINGLE.mantissa_bits - format.mantissa_bits
    # Adding a power of two whose last place is the result's makes the hardware round. Below the smallest normal
    # number that place stays put, which yields the subnormals.
    smallest_normal = _float_bits(2.0 ** (1 - format.bias))
    bounded = magnitude.min(_float_bits(2 * format.largest))
    binade = (bounded & _INFINITY).max(smallest_normal)
    anchor = binade + (dropped << SINGLE.mantissa_bits)
    steps = (bounded.as_float() + anchor.as_float()).as_bits() - anchor
    codes = (steps + (binade - smallest_normal >> dropped)).min(format.overflow_code)
    sign = bits >> 32 - format.bits & 1 << format.bits - 1
    is_nan = magnitude > _INFINITY
    if format.specials is Specials.IEEE:
        codes = is_nan.select(format.nan_code, codes)
    codes |= sign
    if format.specials is Specials.NONE:
        codes = is_nan.select(0, codes)
    return codes.resized(max(format.bits, 8))


@cache
def _tapered_tables(format: TaperedFormat) -> tuple[int, bytes, bytes, bytes, bytes]:
    """A value's rank among the magnitudes is its binade's first rank plus its rounded mantissa."""
    ranked = sorted(format.magnitudes)
    # The binade below the smallest value rounds up to it, the one below that to zero, and the last overflows.
    exponents = range(format.smallest_exponent - 2, math.frexp(ranked[-1])[1] + 1)
    firsts = [sum(value < 2.0**exponent for value in ranked) for exponent in exponents]
    counts = [sum(2.0**exponent <= value < 2.0 ** (exponent + 1) for value in ranked) for exponent in exponents]
    firsts[0] = 0
    spacings = sorted(set(counts))
    steps = [(top_bits * count + 8) // 16 for count in spacings for top_bits in range(16)]
    return (
        SINGLE.bias + exponents[0],
        bytes(firsts),
        bytes(16 * spacings.index(count) for count in counts),
        bytes(steps),
        bytes(map(format.magnitudes.index, ranked)),
    )


def _encode_tapered(floats: Value, format: TaperedFormat, machine: Machine) -> Value:
    """Ties go away from zero, so only the top four bits of the mantissa matter, and all the work is on bytes."""
    lowest, firsts, spacings, steps, codes_by_rank = _tapered_tables(format)
    bits = floats.as_bits()
    top = (floats.differs(floats).select(BRAIN.nan_code << 16, bits) >> 16).resized(16)
    exponent, mantissa = (top >> 7).resized(8), (top >> 3).resized(8) & 15
    binade = exponent.intrinsic("usub.sat", lowest).intrinsic("umin", len(firsts) - 1)
    rank = machine.look_up(firsts, binade) + machine.look_up(steps, machine.look_up(spacings, binade) | mantissa)
    codes = machine.look_up(codes_by_rank, rank.intrinsic("umin", len(codes_by_rank) - 1))
    codes = rank.equals(0).select(0, codes | (top >> 8).resized(8) & 0x80)
    return (exponent.equals(255) & mantissa.differs(0)).select(format.nan_code, codes)
