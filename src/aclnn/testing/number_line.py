"""Where numbers lie among the values of a floating-point dtype. All arrays are DOUBLE, and every step is exact."""

from functools import cache

import numpy as np
from numpy.typing import NDArray

from aclnn.core.formats import BinaryFormat, FloatFormat, Specials, TaperedFormat

Reals = NDArray[np.float64]


def nearest(form: FloatFormat, x: Reals) -> Reals:
    """Rounded once, with the format's own rules for ties and overflow."""
    if isinstance(form, TaperedFormat):
        ladder = _ladder(form)
        size = ladder[np.searchsorted((ladder[:-1] + ladder[1:]) / 2, np.abs(x), "right")]
        return np.where(np.isnan(x), x, np.copysign(np.where(size > form.largest, np.inf, size), x))
    step = spacing(form, x)
    rounded = np.rint(x / step) * step
    beyond = {Specials.IEEE: np.inf, Specials.NAN_ONLY: np.nan, Specials.NONE: form.largest}[form.specials]
    return np.where(np.abs(rounded) > form.largest, np.copysign(beyond, x), rounded)


def spacing(form: FloatFormat, x: Reals) -> Reals:
    """One ulp: from the value at or below `x` in size to the next."""
    if isinstance(form, TaperedFormat):
        gaps = np.diff(_ladder(form))
        return np.asarray(gaps[np.minimum(np.searchsorted(_ladder(form), np.abs(x), "right"), len(gaps)) - 1])
    return np.asarray(np.ldexp(1.0, _exponent(form, x) - form.mantissa_bits))


def steps_between(form: FloatFormat, a: Reals, b: Reals) -> Reals:
    """The distance in ulp of finite numbers. Neighbours are 1 apart, also across a power of two."""
    (a_start, a_rest), (b_start, b_rest) = _place(form, a), _place(form, b)
    return np.abs((a_start - b_start) + (a_rest - b_rest))


def _place(form: FloatFormat, x: Reals) -> tuple[Reals, Reals]:
    """How many values lie from zero to `x`. It is a sum of two, since one DOUBLE cannot count all DOUBLEs."""
    if isinstance(form, TaperedFormat):
        ladder = _ladder(form)
        beyond = np.maximum(np.abs(x) - ladder[-1], 0) / (ladder[-1] - ladder[-2])
        return np.copysign(np.interp(np.abs(x), ladder, np.arange(len(ladder))), x), np.copysign(beyond, x)
    exponent = _exponent(form, x)
    below = (exponent + (form.bias - 1)) * 2.0**form.mantissa_bits
    return np.copysign(below, x), np.ldexp(x, form.mantissa_bits - exponent)


def _exponent(form: BinaryFormat, x: Reals) -> NDArray[np.int32]:
    exponents: NDArray[np.int32] = np.frexp(np.maximum(np.abs(x), 2.0 ** (1 - form.bias)))[1]
    return exponents - 1


@cache
def _ladder(form: TaperedFormat) -> Reals:
    return np.sort(np.array(form.magnitudes))
