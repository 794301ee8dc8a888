"""C's fmod, which is always exact."""

import math

from aclnn.backends.builder import Value, Variable
from aclnn.backends.elementary.rare_lanes import with_rare_lanes
from aclnn.backends.elementary.reals import layout_of, magnitude, power_of_two
from aclnn.backends.elementary.rounding import floor
from aclnn.backends.elementary.twofold import halves
from aclnn.backends.machine import Machine


def fmod(x: Value, y: Value, machine: Machine) -> Value:
    dividend, divisor = magnitude(x), magnitude(y)
    quotient = floor(dividend / divisor, machine)
    exact_bits = layout_of(x).mantissa_bits  # of a quotient whose product with the divisor loses nothing
    if machine.fuses_multiply_add:
        rest = machine.multiply_add(-quotient, divisor, dividend)
    else:
        high, low = halves(divisor)
        rest, exact_bits = dividend - quotient * high - quotient * low, exact_bits // 2
    rest = (rest < 0).select(rest + divisor, rest)  # the division may have rounded up to a whole number
    rest = (dividend < divisor).select(dividend, rest)
    is_long = (quotient >= 2.0**exact_bits) & (dividend < math.inf) & (divisor > 0)
    (rest,) = with_rare_lanes([rest], is_long, [dividend, divisor], _long_division)
    return rest.intrinsic("copysign", x)


def _long_division(dividend: Value, divisor: Value) -> list[Value]:
    """On the mantissas of two scalars, bringing down as many zeros at a time as 64 bits have room for."""
    mantissa_bits = layout_of(dividend).mantissa_bits
    (digits, exponent), (modulus, last_exponent) = _integer_parts(dividend), _integer_parts(divisor)
    rest, zeros = Variable(digits), Variable(exponent - last_exponent)
    with dividend.code.loop() as loop:
        step = zeros.get().min(63 - mantissa_bits)
        rest.set((rest.get() << step) % modulus)
        zeros.add(-step)
        loop.only_while(zeros.get() > 0)
    fraction = rest.get().cast("sitofp", dividend.type) * 2.0**-mantissa_bits
    return [fraction * power_of_two(last_exponent.resized(dividend.type.bits))]


def _integer_parts(x: Value) -> tuple[Value, Value]:
    """The mantissa with its leading one, if it has that, and the biased exponent."""
    bits, mantissa_bits = x.as_bits().resized(64), layout_of(x).mantissa_bits
    exponent = (bits >> mantissa_bits).max(1)
    return bits - (exponent - 1 << mantissa_bits), exponent
