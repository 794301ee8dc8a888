"""The error function and its complement."""

from aclnn.backends.builder import Value
from aclnn.backends.elementary.coefficients import ERF, ERFC, EXP2, LOG2_ERFC, LOG2_TAIL
from aclnn.backends.elementary.exponential import exp_near_zero, reduced
from aclnn.backends.elementary.reals import (
    at_most,
    flipped,
    layout_of,
    magnitude,
    polynomial,
    power_of_two,
    sign_bit,
)
from aclnn.backends.elementary.twofold import full_product
from aclnn.backends.machine import Machine

_ERF_IS_ONE = {32: 4.0, 64: 6.0}
_ERFC_IS_ZERO = {32: 10.5, 64: 27.5}
_TAIL_IS_ZERO = 6.0


def erf(x: Value, machine: Machine) -> Value:
    size = at_most(magnitude(x), _ERF_IS_ONE[x.type.bits])
    near = _erf_up_to_one(size, machine)
    far = _float_erf_from_one(size, machine) if x.type.bits == 32 else x.like(1) - _positive_erfc(size, machine)
    return flipped((size >= 1).select(far, near), sign_bit(x))


def erfc(x: Value, machine: Machine) -> Value:
    tail = _positive_erfc(at_most(magnitude(x), _ERFC_IS_ZERO[x.type.bits]), machine)
    far = (x < 0).select(x.like(2) - tail, tail)
    return (magnitude(x) < 0.5).select(x.like(1) - _erf_up_to_one(x, machine), far)


def normal_cdf(x: Value, machine: Machine) -> Value:
    if x.type.bits == 64:
        return erfc(x * -(0.5**0.5), machine) * 0.5
    size = at_most(magnitude(x), _TAIL_IS_ZERO)
    mantissa, scale = _rough_power_of_two(polynomial(size, LOG2_TAIL[32], machine), machine)
    lower = (x < -_TAIL_IS_ZERO).select(0, mantissa * scale)
    return (x > 0).select(x.like(1) - lower, lower)


def _erf_up_to_one(x: Value, machine: Machine) -> Value:
    return machine.multiply_add(polynomial(x * x, ERF[x.type.bits], machine), x, x)


def _float_erf_from_one(x: Value, machine: Machine) -> Value:
    """The complement is small beside one, so a rough power of two will do for it."""
    mantissa, scale = _rough_power_of_two(polynomial(x, LOG2_ERFC[32], machine), machine)
    return machine.multiply_add(-mantissa, scale, 1)


def _rough_power_of_two(exponent: Value, machine: Machine) -> tuple[Value, Value]:
    """Two factors, for a result in the normal range."""
    shifter = layout_of(exponent).shifter + layout_of(exponent).bias
    shifted = exponent + shifter
    return polynomial(exponent - (shifted - shifter), (1, *EXP2[32]), machine), power_of_two(shifted.as_bits())


def _positive_erfc(x: Value, machine: Machine) -> Value:
    factor = polynomial(x / (x + 3) - 0.5, ERFC[x.type.bits], machine) / machine.multiply_add(x, 2, 1)
    square = full_product(x, x, machine)  # exp would magnify its rounding error
    parts = reduced(-square.high, machine)
    return parts.scale(factor * exp_near_zero(parts.exact_rest + (parts.small_rest() - square.low), machine), machine)
