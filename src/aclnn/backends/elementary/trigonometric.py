"""sin, cos and tan. Each takes a multiple of pi or pi / 2 out of its argument, and has a polynomial for the rest."""

import math
from functools import partial

from aclnn.backends.builder import Value, floating
from aclnn.backends.elementary.coefficients import INVERSE_PI, PI, SHORT_PI, SIN, TAN
from aclnn.backends.elementary.rare_lanes import with_rare_lanes
from aclnn.backends.elementary.reals import (
    at_least,
    at_most,
    flipped,
    layout_of,
    magnitude,
    nearest_whole,
    odd_series,
    sign_bit,
)
from aclnn.backends.machine import Machine

_HUGE = 2.0**18

# 1 / pi as one little-endian number, with zeros before the point for the smallest huge arguments.
_LEADING_ZEROS = 64
_INVERSE_PI_TABLE = INVERSE_PI[::-1] + bytes(_LEADING_ZEROS // 8)


def sin(x: Value, machine: Machine) -> Value:
    rest, odd = _reduced(magnitude(x), machine)
    return flipped(_sin_near_zero(rest, machine), odd ^ sign_bit(x))


def cos(x: Value, machine: Machine) -> Value:
    rest, odd = _reduced(magnitude(x), machine, ahead=True)
    return flipped(_sin_near_zero(rest, machine), odd)


def tan(x: Value, machine: Machine) -> Value:
    rest, odd = _reduced(magnitude(x), machine, steps_per_pi=2)
    tangent = odd_series(rest, TAN[x.type.bits], machine)
    return flipped((odd < 0).select(x.like(-1) / tangent, tangent), sign_bit(x))


def _sin_near_zero(x: Value, machine: Machine) -> Value:
    return at_least(at_most(odd_series(x, SIN[x.type.bits], machine), 1), -1)  # rounding may overshoot the peaks


def _reduced(x: Value, machine: Machine, steps_per_pi: int = 1, ahead: bool = False) -> tuple[Value, Value]:
    """What is left of x after the nearest whole number of steps, and a sign bit where that number is odd.

    `ahead` adds half a step to x first. x is not negative.
    """
    if ahead:
        shifter = layout_of(x).shifter
        shifted = machine.multiply_add(x, steps_per_pi / math.pi, 0.5) + shifter
        steps, whole = shifted - shifter - 0.5, shifted.as_bits()
    else:
        steps, whole = nearest_whole(x, steps_per_pi / math.pi, machine)
    working, parts = (x.type, PI[x.type.bits]) if machine.fuses_multiply_add else (floating(64), SHORT_PI[64])
    rest, steps = x.cast("fpext", working), steps.cast("fpext", working)
    for part in parts:
        rest = machine.multiply_add(steps, -part / steps_per_pi, rest)
    usual = [rest.cast("fptrunc", x.type), whole << x.type.bits - 1]
    rest, odd = with_rare_lanes(usual, x > _HUGE, [x], partial(_reduced_huge, steps_per_pi=steps_per_pi, ahead=ahead))
    return rest, odd


def _reduced_huge(x: Value, steps_per_pi: int, ahead: bool) -> tuple[Value, Value]:
    """Payne and Hanek's way, on a scalar: only 192 bits of 1 / pi bear on the steps' last bit and their fraction."""
    double = x.cast("fpext", floating(64))
    mantissa_bits, bias = layout_of(double)
    bits = double.as_bits()
    exponent = (bits >> mantissa_bits) + (steps_per_pi.bit_length() - 1 - bias - mantissa_bits)
    # The window starts on a byte, and the mantissa is shifted by the bits that are left over.
    skipped = exponent + (_LEADING_ZEROS - 1)
    mantissa = ((bits & (1 << mantissa_bits) - 1 | 1 << mantissa_bits) << (skipped & 7)).resized(128)
    window = x.code.table(_INVERSE_PI_TABLE).at(-(skipped >> 3) + (len(_INVERSE_PI_TABLE) - 24))
    low, middle, high = (window.word(index).resized(128) * mantissa for index in range(3))
    steps = (high << 64) + middle + (low >> 64) + (ahead << 126)  # with 127 bits after the point
    odd = (steps + (1 << 126) >> 127).resized(x.type.bits) << x.type.bits - 1
    # Both words count as signed, so that a small negative fraction does not cancel.
    fraction = steps << 1
    upper, lower = (word.resized(64).cast("sitofp", double.type) for word in (fraction + (1 << 63) >> 64, fraction))
    rest = (upper + lower * 2.0**-64) * (math.pi / steps_per_pi * 2.0**-64)
    return (x < math.inf).select(rest.cast("fptrunc", x.type), math.nan), odd
