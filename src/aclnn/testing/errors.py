"""How far each element is from the wanted one."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from aclnn.core.dtypes import COMPLEX_PART, DType, Kind
from aclnn.testing.number_line import Reals, nearest, spacing, steps_between
from aclnn.testing.tolerances import RELATIVE_FLOOR, Tolerance

Mask = NDArray[np.bool_]


class Errors(NamedTuple):
    """The sizes are zero where a NaN or an infinity is involved."""

    absolute: Reals
    relative: Reals
    ulp: Reals
    badness: Reals  # the share of the tolerance that it takes, or else the ulp
    is_outside: Mask
    is_over_limit: Mask
    is_wrong_nan: Mask
    is_wrong_infinity: Mask


def errors_of(got: NDArray[Any], want: NDArray[Any], dtype: DType, tolerance: Tolerance) -> Errors:
    """Of a complex number, each figure is that of its worse part."""
    if dtype.kind is Kind.COMPLEX:
        parts = (errors_of(part(got), part(want), COMPLEX_PART[dtype], tolerance) for part in (np.real, np.imag))
        return Errors(*map(np.maximum, *parts))
    a, b, form = got.astype(np.float64), want.astype(np.float64), dtype.format
    rounded = nearest(form, b) if form else b if dtype.kind is Kind.OPAQUE else np.rint(b)
    is_finite = np.isfinite(a) & np.isfinite(b)
    is_wrong = ~is_finite & ~(_same(a, b) | _same(a, rounded))  # WANT may overflow in this dtype
    is_wrong_nan = is_wrong & (np.isnan(a) | np.isnan(b))
    if not is_finite.all():
        a, b, rounded = (np.where(is_finite, x, 0) for x in (a, b, rounded))
    absolute = np.abs(a - b)
    if form:
        ulp = steps_between(form, a, np.where(np.isfinite(rounded), rounded, b))
    elif dtype.kind is Kind.OPAQUE:  # FLOAT8_E8M0, whose values are the powers of two
        ulp = np.where(is_finite, np.abs(np.log2(np.abs(a / b))), 0)
    elif got.dtype.kind in "iu" and want.dtype.kind in "iu":  # DOUBLE cannot tell large ones apart
        x, y = got.astype(np.uint64), want.astype(np.uint64)
        ulp = absolute = np.where(absolute < 2.0**62, np.where(got > want, x - y, y - x), absolute)
    else:
        ulp = np.abs(a - rounded)
    allowed = tolerance.atol + tolerance.rtol * np.abs(b)
    if tolerance.ulp is None:
        is_outside = is_wrong | (absolute >= allowed)
    else:
        is_outside = is_wrong | ((absolute > allowed) & (ulp > tolerance.ulp))
    is_over_limit = np.zeros(len(a), bool)
    if form and tolerance.limit is not None and (large := np.flatnonzero(absolute > tolerance.limit)).size:
        is_far = absolute[large] > tolerance.limit_ulp * spacing(form, b[large])
        # Without an absolute limit it counts steps, since a 4-bit float's ulp doubles from one value to the next.
        is_over_limit[large] = is_far if tolerance.limit else ulp[large] > tolerance.limit_ulp
    badness = np.where(is_wrong, np.inf, absolute / allowed if tolerance.atol else ulp)
    relative = absolute / (np.abs(b) + RELATIVE_FLOOR)
    return Errors(absolute, relative, ulp, badness, is_outside, is_over_limit, is_wrong_nan, is_wrong & ~is_wrong_nan)


def _same(a: Reals, b: Reals) -> Mask:
    return np.asarray((a == b) | (np.isnan(a) & np.isnan(b)))
