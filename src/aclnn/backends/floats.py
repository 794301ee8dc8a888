"""Conversions between FLOAT and the narrow formats, generated from their descriptions. All are free of branches."""

import itertools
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
        return machine.resized_float(codes.as_float(), 32) if machine.converts_half else _decode_half(codes)
    if isinstance(format, BinaryFormat) and format.bits == 8 and machine.converts_half:
        return _decode_through_half(codes, format, machine)
    return decode(lengthen(codes, format, BRAIN, machine), BRAIN, machine)


def encode(floats: Value, format: FloatFormat, machine: Machine) -> Value:
    """Floats to codes, with one rounding."""
    if isinstance(format, TaperedFormat):
        # Only the top half is looked at, and a NaN's payload may lie wholly below it.
        return _encode_tapered(floats.differs(floats).select(math.nan, floats), format, machine)
    if format is HALF and machine.converts_half:
        return machine.resized_float(floats, 16).as_bits()
    if format is BRAIN:
        return _encode_brain(floats, machine)
    return _encode_binary(floats, format, machine)


def shorten(codes: Value, source: FloatFormat, format: FloatFormat, machine: Machine) -> Value | None:
    """From a 16-bit format, where that is quicker than the general way through FLOAT. Else None."""
    if source is HALF and isinstance(format, TaperedFormat) and machine.converts_half:
        return _encode_tapered(decode(codes, source, machine), format, machine)  # widening makes every NaN quiet
    if not (isinstance(source, BinaryFormat) and isinstance(format, BinaryFormat) and source.bits == 16):
        return None
    if format.bits == 4:
        return _shorten_by_table(codes, source, format, machine)
    has_one_shift = source.bias == format.bias
    return (
        _shorten_by_shift(codes, source, format, machine)
        if format.bits == 8 and (has_one_shift or machine.shifts_halfwords)
        else None
    )


def shorten_through_brain(codes: Value, source: BinaryFormat, format: BinaryFormat, machine: Machine) -> Value:
    """To a 4-bit format, as if rounded to BF16 first. That only moves the values near a tie onto it."""
    return _shorten_by_table(codes, source, format, machine, near=1 << source.mantissa_bits - BRAIN.mantissa_bits - 1)


def round_to_odd(doubles: Value, machine: Machine) -> Value:
    """To FLOAT, such that rounding once more gives what a single rounding would."""
    nearest = machine.resized_float(doubles, 32)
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


def _decode_through_half(codes: Value, format: BinaryFormat, machine: Machine) -> Value:
    """With its mantissa aligned to half's, a code is a half that is off by a power of two, subnormals included."""
    spare = HALF.exponent_bits - format.exponent_bits
    halves = (codes.resized(16) << 8).shift_signed(spare) & (0x8000 | HALF.magnitude_mask >> spare)
    if format.specials is Specials.NAN_ONLY:
        is_nan = (codes & format.magnitude_mask).equals(format.nan_code)
        halves = is_nan.select(halves & 0x8000 | HALF.nan_code, halves)
    floats = machine.resized_float(halves.as_float(), 32)
    return (
        floats if format.bias == HALF.bias else machine.keeping_nan(floats, floats * 2.0 ** (HALF.bias - format.bias))
    )


@cache
def _lengthening_tables(source: FloatFormat, format: FloatFormat) -> tuple[bytes, bytes]:
    values = [source.value(code) for code in range(min(1 << source.bits, 128))]
    pairs = b"".join(struct.pack("<e" if format is HALF else "<f", value)[-2:] for value in values)
    return pairs[::2], pairs[1::2]


def lengthen(codes: Value, source: FloatFormat, format: FloatFormat, machine: Machine) -> Value:
    """Every value of an 8- or 4-bit format is exact in both 16-bit ones. Its two bytes come from two tables."""
    if isinstance(source, BinaryFormat) and isinstance(format, BinaryFormat) and source.bias == format.bias:
        return codes.resized(16) << 8
    low, high = (machine.look_up(table, codes & 0x7F) for table in _lengthening_tables(source, format))
    if source.bits == 8:
        high |= codes & 0x80
    if isinstance(source, TaperedFormat):
        is_nan = codes.equals(source.nan_code)
        low, high = is_nan.select(format.nan_code & 255, low), is_nan.select(format.nan_code >> 8, high)
    return interleaved(low, high).regrouped(16)


def _encode_brain(floats: Value, machine: Machine) -> Value:
    # Not the hardware's instruction, which flushes subnormals.
    bits = floats.as_bits()
    rounded = bits + 0x7FFF + (bits >> 16 & 1)
    return machine.narrowed(floats.differs(floats).select(bits | BRAIN.nan_code << 16, rounded) >> 16, 16)


def _encode_binary(floats: Value, format: BinaryFormat, machine: Machine) -> Value:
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
    return _finished(codes, bits, SINGLE, format, machine)


def _finished(magnitudes: Value, bits: Value, source: BinaryFormat, format: BinaryFormat, machine: Machine) -> Value:
    """Adds the sign of the source `bits`, and its NaNs where they do not simply count as overflow."""
    is_nan = (bits & source.magnitude_mask) > source.overflow_code
    if format.specials is Specials.IEEE:
        magnitudes = is_nan.select(format.nan_code, magnitudes)
    codes = magnitudes | bits >> source.bits - format.bits & 1 << format.bits - 1
    return machine.narrowed(is_nan.select(0, codes) if format.specials is Specials.NONE else codes, max(format.bits, 8))


def _shorten_by_shift(codes: Value, source: BinaryFormat, format: BinaryFormat, machine: Machine) -> Value:
    """Rebiases, and rounds off the dropped bits. A result that is subnormal drops more of them."""
    magnitude = codes & source.magnitude_mask
    dropped = codes.like(source.mantissa_bits - format.mantissa_bits)
    if source.bias != format.bias:
        smallest_normal = source.bias - format.bias + 1
        exponent = (magnitude >> source.mantissa_bits).min(smallest_normal)
        magnitude -= exponent - 1 << source.mantissa_bits
        dropped = (dropped + smallest_normal - exponent).min(15)
    rounded = magnitude + (codes.like(0x7FFF) >> dropped.like(16) - dropped) + (magnitude >> dropped & 1) >> dropped
    return _finished(rounded.intrinsic("umin", format.overflow_code), codes, source, format, machine)


@cache
def _rounding_table(source: BinaryFormat, format: BinaryFormat) -> tuple[int, int, bytes]:
    """The first source code that matters, the bits that only break ties, and the result at every half step on."""
    first = source.bias - format.bias - format.mantissa_bits << source.mantissa_bits  # half the smallest result
    sticky_bits = source.mantissa_bits - format.mantissa_bits - 1
    table = bytearray()
    while format.overflow_code not in table:
        value = source.value(first + (len(table) << sticky_bits - 1))
        table.append(min(range(format.overflow_code + 1), key=lambda code: (abs(format.value(code) - value), code % 2)))
    return first, sticky_bits, bytes(table)


def _shorten_by_table(
    codes: Value, source: BinaryFormat, format: BinaryFormat, machine: Machine, near: int = 0
) -> Value:
    """A code within `near` of a step counts as on it."""
    first, sticky_bits, table = _rounding_table(source, format)
    magnitude = codes & source.magnitude_mask
    # Floor plus ceiling: even on a step, odd anywhere between two.
    place = (magnitude + near >> sticky_bits) + (magnitude + ((1 << sticky_bits) - 1 - near) >> sticky_bits)
    place = place.intrinsic("usub.sat", 2 * first >> sticky_bits).min(len(table) - 1)
    signed = machine.narrowed((magnitude > source.overflow_code).select(0, place | codes >> source.bits - 8 & 0x80), 8)
    return machine.look_up(table, signed & 0x7F) | signed >> 4 & 8


@cache
def _tapered_tables(format: TaperedFormat) -> tuple[int, bytes, bytes]:
    """The lowest exponent that matters, then for each binade its first code and half its spacing, in sixteenths."""
    # The binade below the smallest value rounds up to it, the one below that to zero, and the last one overflows.
    exponents = range(format.smallest_exponent - 2, math.frexp(max(format.magnitudes))[1] + 1)
    binades = [[code for code, value in enumerate(format.magnitudes) if 1 <= value / 2.0**e < 2] for e in exponents]
    firsts = [0, binades[2][0], *(codes[0] for codes in binades[2:-1]), format.infinity_code]
    return SINGLE.bias + exponents[0], bytes(firsts), bytes(8 // len(codes) if codes else 0 for codes in binades)


@cache
def _whole_tapered_table(format: TaperedFormat) -> bytes:
    """By a FLOAT's sign, exponent and top four bits of mantissa."""
    lowest, firsts, halves = _tapered_tables(format)
    table = bytearray()
    for sign, exponent, mantissa in itertools.product((0, 0x80), range(256), range(16)):
        binade = min(max(exponent - lowest, 0), len(firsts) - 1)
        half = halves[binade]
        rounded = mantissa + half
        code = firsts[binade + (rounded > 15)] + _ABOVE_MARK[rounded & -half & 15 | half] | sign
        table.append(format.nan_code if exponent == 255 and mantissa else code if binade else 0)
    return bytes(table)


# By four bits of mantissa whose lowest one marks the end: the number that the bits above it spell.
_ABOVE_MARK = bytes(bits // (2 * (bits & -bits)) if bits else 0 for bits in range(16))


def _encode_tapered(floats: Value, format: TaperedFormat, machine: Machine) -> Value:
    """Ties go away from zero, so only the top four bits of the mantissa matter, and all the work is on bytes."""
    if machine.has_cheap_loads:
        return machine.look_up(_whole_tapered_table(format), floats.as_bits() >> SINGLE.mantissa_bits - 4)
    lowest, firsts, halves = _tapered_tables(format)
    top = machine.narrowed(floats.as_bits() >> 16, 16)
    high, low = machine.narrowed(top >> 8, 8), machine.narrowed(top & 255, 8)
    exponent, mantissa = high + high - (low < 0).resized(8, signed=True), low >> 3 & 15
    binade = exponent.intrinsic("usub.sat", lowest).intrinsic("umin", len(firsts) - 1)
    half = machine.look_up(halves, binade)
    rounded = mantissa + half
    first = machine.look_up(firsts, binade - (rounded > 15).resized(8, signed=True))
    codes = first + machine.look_up(_ABOVE_MARK, rounded & half.like(0) - half & 15 | half)
    codes = binade.equals(0).select(0, codes | high & 0x80)
    return (exponent.equals(255) & mantissa.differs(0)).select(format.nan_code, codes)
