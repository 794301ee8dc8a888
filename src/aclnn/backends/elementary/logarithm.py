"""Natural logarithms: the exponent times log(2), plus a series for a mantissa near one."""

import math

from aclnn.backends.builder import Value
from aclnn.backends.elementary.coefficients import ATANH, LN2, LOG1P
from aclnn.backends.elementary.reals import decomposed, polynomial
from aclnn.backends.elementary.twofold import Twofold, full_product, ordered_sum, product
from aclnn.backends.machine import Machine

_TWO_THIRDS = (2 / 3, 2.0**-53 / 3)


def log(x: Value, machine: Machine) -> Value:
    mantissa, exponent = decomposed(x, machine)
    return machine.multiply_add(exponent, math.log(2), _log_near_one(mantissa, machine))


def log1p(x: Value, machine: Machine) -> Value:
    total = x + 1
    mantissa, exponent = decomposed(total, machine)
    lost = (x - (total - 1)) / total
    small = _log_near_one(mantissa, machine) + lost.equals(lost).select(lost, 0)  # NaN at -1 and infinity
    return machine.multiply_add(exponent, math.log(2), small).intrinsic("copysign", x)


def _log_near_one(mantissa: Value, machine: Machine) -> Value:
    excess = mantissa - 1
    if mantissa.type.bits == 32:
        return machine.multiply_add(polynomial(excess, LOG1P[32], machine) * excess, excess, excess)
    # 2 atanh(ratio), whose first term is `excess - ratio * excess`. That keeps the division's error small.
    ratio = excess / (mantissa + 1)
    square = ratio * ratio
    series = polynomial(square, (2 / 3, *ATANH[64]), machine)
    return machine.multiply_add(machine.multiply_add(series, square, -excess), ratio, excess)


def twofold_log(mantissa: Value, exponent: Value, machine: Machine) -> Twofold:
    """Of a positive, finite double that was `decomposed`, to about 63 bits."""
    excess = mantissa - 1
    divisor = ordered_sum(excess.like(2), excess)
    quotient = excess / divisor.high
    back = full_product(quotient, divisor.high, machine)
    ratio = Twofold(
        quotient, machine.multiply_add(-quotient, divisor.low, excess - back.high - back.low) / divisor.high
    )
    square = product(ratio, ratio, machine)
    factor = ordered_sum(excess.like(_TWO_THIRDS[0]), polynomial(square.high, ATANH[64], machine) * square.high)
    tail = product(product(square, ratio, machine), Twofold(factor.high, factor.low + _TWO_THIRDS[1]), machine)
    series = ordered_sum(ratio.high * 2, tail.high)
    total = ordered_sum(exponent * LN2[64][0], series.high)
    low = machine.multiply_add(ratio.low, 2, tail.low) + series.low + total.low
    return ordered_sum(total.high, machine.multiply_add(exponent, LN2[64][1], low))
