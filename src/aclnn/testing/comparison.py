"""Compares two tensors in one sweep, in bounded memory."""

import math
import warnings
from typing import Any

import numpy as np
from numpy.typing import NDArray

from aclnn.core.dtypes import DType, DTypeLike, as_dtype
from aclnn.core.spec import ShapeLike, make_spec, row_major
from aclnn.core.status import AclnnWarning
from aclnn.testing import picture
from aclnn.testing.errors import Errors, errors_of
from aclnn.testing.pairing import Pair, ShapesDiffer, paired
from aclnn.testing.patterns import ALL_OVER, Indices, Whereabouts
from aclnn.testing.report import ULP_CLASSES, Comparison, Element
from aclnn.testing.sides import Box, boxes
from aclnn.testing.tolerances import FAR, Tolerance, tolerance_for

_GROSS = 0.25  # a mean relative error that no rounding explains


def compare(
    got: Any,
    want: Any,
    *,
    dtype: DTypeLike | None = None,
    shape: ShapeLike | None = None,
    standard: str | None = None,
    rtol: float | None = None,
    atol: float | None = None,
    ulp: float | None = None,
    worst: int = 5,
) -> Comparison:
    """Compares arrays, or files that are written as for `aclnn compare`. What cannot be compared is a ValueError.

    The tolerance is CANN's `standard` for the dtype, unless `rtol`, `atol` or `ulp` give one for every element.
    `dtype` and `shape` are for sides that do not say theirs. `worst` is how many elements are listed.
    """
    named = None if dtype is None else as_dtype(dtype)
    pair = paired(got, want, named, None if shape is None else make_spec(DType.INT8, shape).shape)
    tally = _Tally(pair, tolerance_for(pair.dtype, standard, rtol, atol, ulp), worst)
    with np.errstate(all="ignore"):
        for box in boxes(pair.got.spec, pair.want.spec):
            tally.add(box, pair.got.codes(box), pair.want.codes(box))
    return tally.result(is_dtype_given=named is not None)


def assert_close(
    got: Any,
    want: Any,
    *,
    dtype: DTypeLike | None = None,
    shape: ShapeLike | None = None,
    standard: str | None = None,
    rtol: float | None = None,
    atol: float | None = None,
    ulp: float | None = None,
) -> None:
    """Raises an AssertionError with the whole report unless `compare` passes. Warns of a pass that hides a pattern."""
    __tracebackhide__ = True
    try:
        found = compare(got, want, dtype=dtype, shape=shape, standard=standard, rtol=rtol, atol=atol, ulp=ulp)
    except ShapesDiffer as error:
        raise AssertionError(str(error)) from None
    if not found.passed:
        raise AssertionError(str(found))
    if found.pattern and rtol is atol is ulp is None:
        warnings.warn(str(found), AclnnWarning, stacklevel=2)


class _Tally:
    def __init__(self, pair: Pair, tolerance: Tolerance, most_listed: int) -> None:
        self.pair, self.tolerance, self.most_listed = pair, tolerance, most_listed
        self.shape, self.size = pair.want.spec.shape, pair.want.spec.size
        self.picture = picture.Picture(self.shape)
        self.outside, self.suspect = Whereabouts(self.shape), Whereabouts(self.shape)
        self.by_ulp = np.zeros(len(ULP_CLASSES), np.int64)
        self.over_limit = self.wrong_nans = self.wrong_infinities = 0
        self.largest, self.relative_sum = [0.0, 0.0, 0.0], 0.0
        self.worst: list[tuple[tuple[bool, float, int], Element]] = []
        self.may_be_widened = pair.dtype is DType.FLOAT and pair.got.spec.dtype is DType.FLOAT

    def add(self, box: Box, got: NDArray[Any], want: NDArray[Any]) -> None:
        if self.may_be_widened:
            self.may_be_widened = not np.bitwise_or.reduce(got) & 0x1FFF
        a, b, _ = self.pair
        if a.spec.dtype is b.spec.dtype:  # decoding takes longer than all the rest
            differing = np.flatnonzero(got != want)
            got, want = a.values(got[differing]), b.values(want[differing])
        else:
            got, want = a.values(got), b.values(want)
            differing = np.flatnonzero(got != want)
            got, want = got[differing], want[differing]
        if differing.size:
            self._count(self._places(box, differing), got, want)

    def _count(self, places: Indices, got: NDArray[Any], want: NDArray[Any]) -> None:
        errors = errors_of(got, want, self.pair.dtype, self.tolerance)
        is_not_finite = errors.is_wrong_nan | errors.is_wrong_infinity
        is_outside = errors.is_outside | errors.is_over_limit
        is_suspect = is_outside | (errors.ulp > FAR)
        grades = is_suspect.astype(np.int64) + is_outside + is_not_finite
        shown = np.flatnonzero(is_outside | (errors.ulp > 0))  # the others are WANT, rounded
        self.picture.add(places[shown], grades[shown])
        self.outside.add(places[is_outside], got[is_outside])
        self.suspect.add(places[is_suspect], got[is_suspect])
        classes = np.searchsorted(ULP_CLASSES, errors.ulp[~is_not_finite])
        self.by_ulp += np.bincount(classes, minlength=len(ULP_CLASSES))
        self.over_limit += int(errors.is_over_limit.sum())
        self.wrong_nans += int(errors.is_wrong_nan.sum())
        self.wrong_infinities += int((is_not_finite & ~errors.is_wrong_nan).sum())
        self.largest = [max(old, float(new.max())) for old, new in zip(self.largest, errors[:3], strict=True)]
        self.relative_sum += float(errors.relative.sum())
        self._keep_worst(np.flatnonzero(is_outside) if is_outside.any() else shown, places, got, want, errors)

    def _places(self, box: Box, within: Indices) -> Indices:
        """In the whole tensor's row order."""
        sizes, strides = [part.stop - part.start for part in box], row_major(self.shape)
        first = sum(part.start * stride for part, stride in zip(box, strides, strict=True))
        if sum((size - 1) * stride for size, stride in zip(sizes, strides, strict=True)) + 1 == math.prod(sizes):
            return within + first
        return np.asarray(sum(map(np.multiply, np.unravel_index(within, sizes), strides)) + first)

    def _keep_worst(
        self, among: Indices, places: Indices, got: NDArray[Any], want: NDArray[Any], errors: Errors
    ) -> None:
        badness = errors.badness[among]
        if len(among) > self.most_listed > 0:
            least = np.partition(badness, -self.most_listed)[-self.most_listed]
            among = np.concatenate([among[badness > least], among[badness == least][: self.most_listed]])
        for at in among if self.most_listed > 0 else ():
            index = tuple(map(int, np.unravel_index(places[at], self.shape)))
            is_outside = bool(errors.is_outside[at] or errors.is_over_limit[at])
            is_finite = not (errors.is_wrong_nan[at] or errors.is_wrong_infinity[at])
            sizes = (float(errors.absolute[at]), float(errors.ulp[at])) if is_finite else (math.inf, math.inf)
            element = Element(index, got[at].item(), want[at].item(), *sizes, is_outside)
            self.worst.append(((not is_outside, -float(errors.badness[at]), int(places[at])), element))
        self.worst = sorted(self.worst, key=lambda ranked: ranked[0])[: self.most_listed]

    def _pattern(self) -> str | None:
        """Small values can be all wrong and yet within an absolute tolerance, so what is far off counts too."""
        is_wider = self.suspect.count >= max(self.outside.count + 1, 4)
        wider = self.suspect.pattern() if is_wider else None
        if wider and not wider.startswith(ALL_OVER):
            return wider
        return self.outside.pattern() or (wider if self.relative_sum > _GROSS * self.size else None)

    def _hint(self) -> str | None:
        got, want, dtype = self.pair
        if got.is_named or not self.outside.count:
            return None
        if self.may_be_widened and want.spec.dtype is not DType.INT64 and 2 * self.suspect.count > self.size >= 16:
            return f"{got.label} has no more digits than a 16-bit float. If it was widened, give its dtype"
        if dtype in (DType.UINT8, DType.UINT16) and not want.is_named:
            return "they were compared as integers. If they are bit patterns, give their dtype"
        return None

    def result(self, is_dtype_given: bool) -> Comparison:
        got, want, dtype = self.pair
        not_finite = self.wrong_nans + self.wrong_infinities
        by_ulp = (self.size - not_finite - int(self.by_ulp[1:].sum()), *map(int, self.by_ulp[1:]))
        return Comparison(
            got=got.label,
            want=want.label,
            got_dtype=got.spec.dtype,
            want_dtype=want.spec.dtype,
            dtype=dtype,
            shape=self.shape,
            tolerance=self.tolerance,
            outside=self.outside.count,
            over_limit=self.over_limit,
            nan_mismatches=self.wrong_nans,
            infinity_mismatches=self.wrong_infinities,
            max_abs_error=self.largest[0],
            max_relative_error=self.largest[1],
            mean_relative_error=self.relative_sum / max(self.size, 1),
            max_ulp=self.largest[2],
            by_ulp=by_ulp,
            worst=tuple(element for _, element in self.worst if element.is_outside or not self.outside.count),
            pattern=self._pattern(),
            picture=tuple(self.picture.lines()) if self.outside.count or by_ulp[0] < self.size else (),
            hint=None if is_dtype_given else self._hint(),
        )
