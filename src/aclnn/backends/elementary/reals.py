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
    # Bit operations and maxima stand in for selects, which cost more on x86.
    lift = _ones_where(x < 2.0 ** (1 - bias), x) & mantissa_bits << mantissa_bits
    lowest = x.like(0.75).as_bits()
    above = (x * (lift + x.like(1).as_bits()).as_float()).as_bits() - lowest
    mantissa = ((above & (1 << mantissa_bits) - 1) + lowest).as_float()
    # Few machines convert 64-bit integers.
    exponent = (above - lift >> x.type.bits - 32).resized(32).shift_signed(mantissa_bits % 32).cast("sitofp", x.type)
    excess = x - (2 - 2.0**-mantissa_bits) * 2.0**bias  # over the largest number, so only infinity and NaN win below
    exponent = (exponent > excess).select(exponent, excess)
    quiet = _ones_where(x < 0, x) & 1 << mantissa_bits - 1  # makes the very NaN that `machine.decomposed` gives
    zero_or_less = _ones_where(x <= 0, x) & x.like(-math.inf).as_bits() | quiet
    return mantissa, exponent + zero_or_less.as_float()


def _ones_where(condition: Value, model: Value) -> Value:
    return condition.resized(model.type.bits, signed=True)
