"""Rounding to whole numbers."""

from aclnn.backends.builder import Value
from aclnn.backends.elementary.reals import layout_of, magnitude
from aclnn.backends.machine import Machine


def round_to_even(x: Value, machine: Machine) -> Value:
    if machine.rounds_floats:
        return x.intrinsic("roundeven")
    size, all_whole = magnitude(x), 2.0 ** layout_of(x).mantissa_bits
    return (size < all_whole).select(size + all_whole - all_whole, size).intrinsic("copysign", x)


def floor(x: Value, machine: Machine) -> Value:
    if machine.rounds_floats:
        return x.intrinsic("floor")
    nearest = round_to_even(x, machine)
    return nearest - (nearest > x).select(x.like(1), 0)


def ceil(x: Value, machine: Machine) -> Value:
    return x.intrinsic("ceil") if machine.rounds_floats else -floor(-x, machine)


def trunc(x: Value, machine: Machine) -> Value:
    return x.intrinsic("trunc") if machine.rounds_floats else floor(magnitude(x), machine).intrinsic("copysign", x)
