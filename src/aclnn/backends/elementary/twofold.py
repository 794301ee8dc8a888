"""Sums and products with their rounding errors, for the steps that need twice a float's precision."""

from typing import NamedTuple

from aclnn.backends.builder import Value
from aclnn.backends.elementary.reals import layout_of
from aclnn.backends.machine import Machine


class Twofold(NamedTuple):
    """The number `high + low`."""

    high: Value
    low: Value


def ordered_sum(larger: Value, smaller: Value) -> Twofold:
    """Exact if `larger` is zero or has at least the exponent of `smaller`."""
    high = larger + smaller
    return Twofold(high, larger - high + smaller)


def halves(x: Value) -> Twofold:
    """The upper and lower half of the digits."""
    high = (x.as_bits() & -1 << layout_of(x).mantissa_bits // 2 + 1).as_float()
    return Twofold(high, x - high)


def full_product(a: Value, b: Value, machine: Machine) -> Twofold:
    high = a * b
    if machine.fuses_multiply_add:
        return Twofold(high, machine.multiply_add(a, b, -high))
    (a_high, a_low), (b_high, b_low) = halves(a), halves(b)
    return Twofold(high, a_high * b_high - high + a_high * b_low + a_low * b_high + a_low * b_low)


def product(a: Twofold, b: Twofold, machine: Machine) -> Twofold:
    high, low = full_product(a.high, b.high, machine)
    return Twofold(high, machine.multiply_add(a.high, b.low, machine.multiply_add(a.low, b.high, low)))
