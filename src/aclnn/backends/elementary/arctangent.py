"""atan and atan2. Symmetry brings each angle into the first eighth of the circle."""

from aclnn.backends.builder import Value
from aclnn.backends.elementary.coefficients import ATAN, PI
from aclnn.backends.elementary.reals import flipped, magnitude, odd_series, sign_bit
from aclnn.backends.machine import Machine


def atan(x: Value, machine: Machine) -> Value:
    size = magnitude(x)
    is_steep = size > 1
    angle = _atan_up_to_one(is_steep.select(x.like(1) / size, size), machine)
    return flipped(is_steep.select(_short_of(0.5, angle), angle), sign_bit(x))


def atan2(y: Value, x: Value, machine: Machine) -> Value:
    rise, run = magnitude(y), magnitude(x)
    is_steep = rise > run
    slope = is_steep.select(run, rise) / is_steep.select(rise, run)
    slope = rise.equals(run).select(rise.equals(0).select(x.like(0), 1), slope)  # two zeros or two infinities
    angle = flipped(_atan_up_to_one(slope, machine), sign_bit(x))
    flat = (x.as_bits() < 0).select(_short_of(1, -angle), angle)
    return flipped(is_steep.select(_short_of(0.5, angle), flat), sign_bit(y))


def _atan_up_to_one(slope: Value, machine: Machine) -> Value:
    """The diagonal is rounded correctly, which C asks for between two infinities."""
    return slope.equals(1).select(PI[slope.type.bits][0] / 4, odd_series(slope, ATAN[slope.type.bits], machine))


def _short_of(half_turns: float, angle: Value) -> Value:
    """`half_turns * pi - angle`."""
    high, low, _ = PI[angle.type.bits]
    return angle.like(half_turns * high) - (angle - half_turns * low)
