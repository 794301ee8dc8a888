"""Small steps on floats that the functions share: signs, bounds, polynomials and exponents."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from aclnn.backends.builder import Operand, Value
from aclnn.backends.machine import Machine


class Layout(NamedTuple):
    mantissa_bits: int
    bias: int

    @property
    def shifter(self) -> float:
        """Adding this rounds a small number to an integer, which then stands in the sum's lowest bits."""
        return 1.5 * 2.0**self.mantissa_bits


def layout_of(x: Value) -> Layout:
    return {32: Layout(23, 127), 64: Layout(52, 1023)}[x.type.bits]


def magnitude(x: Value) -> Value:
    return x.intrinsic("fabs")


def sign_bit(x: Value) -> Value:
    return x.as_bits() & 1 << x.type.bits - 1


def flipped(x: Value, sign: Value) -> Value:
    """Negated where `sign`, which has no other bit, has the sign bit."""
    return (x.as_bits() ^ sign).as_float()


def at_most(x: Value, bound: float) -> Value:
    """Keeps NaN."""
    return (x > bound).select(bound, x)


def at_least(x: Value, bound: float) -> Value:
    """Keeps NaN."""
    return (x < bound).select(bound, x)


def polynomial(x: Value, coefficients: Sequence[float], machine: Machine) -> Value:
    """The constant term comes first."""
    total = x.like(coefficients[-1])
    for coefficient in reversed(coefficients[:-1]):
        total = machine.multiply_add(total, x, coefficient)
    return total


def odd_series(x: Value, coefficients: Sequence[float], machine: Machine) -> Value:
    """`x + x^3 P(x^2)`."""
    square = x * x
    return machine.multiply_add(polynomial(square, coefficients, machine) * square, x, x)


def nearest_whole(x: Value, factor: Operand, machine: Machine, offset: int = 0) -> tuple[Value, Value]:
    """`x * factor` rounded to a small integer: as a float, and plus `offset` in the low bits of an integer."""
    shifter = layout_of(x).shifter + offset
    shifted = machine.multiply_add(x, factor, shifter)
    return shifted - shifter, shifted.as_bits()


def power_of_two(biased: Value) -> Value:
    """From the low bits of an integer."""
    return (biased << layout_of(biased).mantissa_bits).as_float()


def decomposed(x: Value, machine: Machine) -> tuple[Value, Value]:
    """A mantissa in [0.75, 1.5), and its exponent as a float.

    Zero and infinity have a finite mantissa and an infinite exponent. Negative numbers and NaN have the exponent NaN.
    """
    if machine.handles_exponents:
        return machine.decomposed(x)
    mantissa_bits, bias = layout_of(x)
    is_subnormal = x < 2.0 ** (1 - bias)
    bits = is_subnormal.select(x * 2.0**mantissa_bits, x).as_bits()
    half = 1 << mantissa_bits - 1
    carried = bits + half  # from 1.5 up, into the exponent
    mantissa = ((carried & 2 * half - 1) + x.like(0.75).as_bits()).as_float()
    # Few machines convert 64-bit integers, so the exponent is laid into a float's mantissa.
    anchor = 2.0**mantissa_bits
    anchored = (carried >> mantissa_bits | x.like(anchor).as_bits()).as_float()
    exponent = anchored - is_subnormal.select(x.like(anchor + bias + mantissa_bits), anchor + bias)
    exponent = x.equals(0).select(-math.inf, (x < math.inf).select(exponent, x))
    return mantissa, (exponent.as_bits() | (x < 0).resized(x.type.bits, signed=True)).as_float()
