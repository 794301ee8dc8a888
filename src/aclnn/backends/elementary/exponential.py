"""exp, expm1 and tanh. Each takes a multiple of log(2) out of its argument, and has a polynomial for the rest."""

import math
from typing import NamedTuple

from aclnn.backends.builder import Value
from aclnn.backends.elementary.coefficients import EXP, EXPM1, LN2, TANH
from aclnn.backends.elementary.reals import (
    at_least,
    at_most,
    flipped,
    layout_of,
    magnitude,
    nearest_whole,
    odd_series,
    polynomial,
    power_of_two,
    sign_bit,
)
from aclnn.backends.machine import Machine

_LN2 = math.log(2)


class Reduced(NamedTuple):
    """An argument as `exponent * log(2) + rest`."""

    exponent: Value
    twice_biased: Value  # the exponent plus twice the bias, in the low bits of an integer
    exact_rest: Value  # after the first part of log(2)

    def rest(self, machine: Machine) -> Value:
        return machine.multiply_add(self.exponent, -LN2[self.exponent.type.bits][1], self.exact_rest)

    def small_rest(self) -> Value:
        """What `exact_rest` lacks."""
        return self.exponent * -LN2[self.exponent.type.bits][1]

    def scale(self, value: Value, machine: Machine) -> Value:
        """`value * 2 ** exponent` with one rounding, for a value below two."""
        mantissa_bits, bias = layout_of(value)
        if machine.handles_exponents:
            # The instruction is 25 times slower when it underflows, even all the way to zero.
            return machine.scaled((self.exponent < -(bias + mantissa_bits)).select(0, value), self.exponent)
        # Two factors, since one could reach neither the subnormals nor the largest numbers.
        half, field = self.twice_biased << mantissa_bits - 1, 2 * bias + 1 << mantissa_bits
        return value * (half & field).as_float() * (half + (1 << mantissa_bits - 1) & field).as_float()


def largest_argument(x: Value) -> float:
    """The magnitude up to which `Reduced.scale` works. There it gives infinity, or multiplies by a plain zero."""
    return 2 * layout_of(x).bias * _LN2


def reduced(x: Value, machine: Machine) -> Reduced:
    exponent, twice_biased = nearest_whole(x, 1 / _LN2, machine, 2 * layout_of(x).bias)
    return Reduced(exponent, twice_biased, machine.multiply_add(exponent, -LN2[x.type.bits][0], x))


def exp_near_zero(x: Value, machine: Machine) -> Value:
    return polynomial(x, (1, 1, *EXP[x.type.bits]), machine)


def exp(x: Value, machine: Machine) -> Value:
    # `scaled` needs no bounds. A huge argument leaves a wild rest, but the polynomial, of even degree, stays positive.
    if not machine.handles_exponents:
        x = at_most(magnitude(x), largest_argument(x)).intrinsic("copysign", x)
    parts = reduced(x, machine)
    return parts.scale(exp_near_zero(parts.rest(machine), machine), machine)


def expm1(x: Value, machine: Machine) -> Value:
    mantissa_bits, bias = layout_of(x)
    parts = reduced(at_most(at_least(x, -(mantissa_bits + 4) * _LN2), (bias + 1.25) * _LN2), machine)
    rest = parts.rest(machine)
    tail = machine.multiply_add(polynomial(rest, (0.5, *EXPM1[x.type.bits]), machine), rest * rest, parts.small_rest())
    # Half of everything, since the whole power of two may overflow where the result does not.
    scale = power_of_two(parts.twice_biased - (bias + 1))
    half = machine.multiply_add(scale, tail, machine.multiply_add(scale, parts.exact_rest, scale - 0.5))
    return (magnitude(x) < 2.0 ** -(mantissa_bits + 2)).select(x, half + half)


def tanh(x: Value, machine: Machine) -> Value:
    """By the addition theorem, from `tanh(n log(2) / 2) = (2^n - 1) / (2^n + 1)`."""
    mantissa_bits, bias = layout_of(x)
    size = at_most(magnitude(x), (mantissa_bits + 4) * _LN2 / 2)
    steps, biased = nearest_whole(size, 2 / _LN2, machine, bias)
    # The curve flattens faster than the error of a rounded log(2) grows.
    rest = odd_series(machine.multiply_add(steps, -_LN2 / 2, size), TANH[x.type.bits], machine)
    scale = power_of_two(biased)
    less, more = scale - 1, scale + 1
    return flipped(machine.multiply_add(more, rest, less) / machine.multiply_add(less, rest, more), sign_bit(x))
