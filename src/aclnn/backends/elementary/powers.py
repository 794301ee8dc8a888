"""C's pow, as `exp(y log |x|)` in more precision than the result has. So a result that a float can hold is exact."""

import math

from aclnn.backends.builder import Value, floating
from aclnn.backends.elementary.coefficients import EXPM1
from aclnn.backends.elementary.exponential import exp, largest_argument, reduced
from aclnn.backends.elementary.logarithm import log, twofold_log
from aclnn.backends.elementary.reals import at_least, at_most, decomposed, flipped, magnitude, polynomial, sign_bit
from aclnn.backends.elementary.rounding import round_to_even
from aclnn.backends.elementary.twofold import Twofold, full_product, ordered_sum
from aclnn.backends.machine import Machine


def power(x: Value, y: Value, machine: Machine) -> Value:
    base = magnitude(x)
    size = (_float_power if x.type.bits == 32 else _double_power)(base, y, machine)
    size = (y.equals(0) | x.equals(1) | base.equals(1) & y.equals(y)).select(1, size)
    is_whole, half = round_to_even(y, machine).equals(y), y * 0.5
    is_odd = is_whole & round_to_even(half, machine).differs(half)
    is_complex = (x < 0) & (x > -math.inf) & ~is_whole
    return is_complex.select(math.nan, flipped(size, is_odd.select(sign_bit(x), 0)))


def _float_power(base: Value, y: Value, machine: Machine) -> Value:
    base, y = base.cast("fpext", floating(64)), y.cast("fpext", floating(64))
    return exp(y * log(base, machine), machine).cast("fptrunc", floating(32))


def _double_power(base: Value, y: Value, machine: Machine) -> Value:
    mantissa, exponent = decomposed(base, machine)
    logarithm = twofold_log(mantissa, exponent, machine)
    high, low = full_product(y, (magnitude(exponent) < math.inf).select(logarithm.high, exponent), machine)
    limit = largest_argument(y)
    low = (magnitude(high) < limit).select(machine.multiply_add(y, logarithm.low, low), 0)
    return _twofold_exp(Twofold(at_most(at_least(high, -limit), limit), low), machine)


def _twofold_exp(x: Twofold, machine: Machine) -> Value:
    """Little more than the last addition rounds."""
    parts = reduced(x.high, machine)
    rest = ordered_sum(parts.exact_rest, parts.small_rest() + x.low)
    square = full_product(rest.high, rest.high, machine)
    linear = ordered_sum(rest.high.like(1), rest.high)
    quadratic = ordered_sum(linear.high, square.high * 0.5)
    low = machine.multiply_add(rest.low, quadratic.high, machine.multiply_add(square.low, 0.5, linear.low))
    low = machine.multiply_add(polynomial(rest.high, EXPM1[64], machine), square.high * rest.high, low + quadratic.low)
    return parts.scale(quadratic.high + low, machine)
