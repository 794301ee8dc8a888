"""The ways to resize one axis. Coordinates are worked out in DOUBLE, so that long axes lose no accuracy."""

import math
from collections.abc import Callable
from typing import NamedTuple

from aclnn.core.dtypes import DType
from aclnn.ir.array import Array
from aclnn.ir.formulas import floor, iota, maximum, minimum, trunc, where
from aclnn.ops.image.taps import Taps, cubic


class Stretch(NamedTuple):
    """One axis, from its old size to its new one. A positive `scale` stands in for their quotient."""

    old: int
    new: int
    scale: float
    aligns_corners: bool

    @property
    def shrinking(self) -> float:
        return 1 / self.scale if self.scale > 0 else self.old / self.new

    @property
    def growth(self) -> float:
        return self.scale if self.scale > 0 else self.new / self.old

    def agrees(self, slack: float = 0) -> bool:
        """Whether the scale, give or take `slack`, gives the new size when rounded down."""
        return self.old * (self.scale - slack) < self.new + 1 and self.new <= self.old * (self.scale + slack)

    @property
    def step(self) -> float:
        """The distance between new elements, in old ones."""
        if self.aligns_corners:
            return (self.old - 1) / (self.new - 1) if self.new > 1 else 0.0
        return self.shrinking

    def places(self, dtype: DType = DType.DOUBLE) -> Array:
        return iota((1, self.new), 1).to(dtype)

    def sources(self) -> Array:
        return self.places() * self.step if self.aligns_corners else (self.places() + 0.5) * self.step - 0.5


Method = Callable[[Stretch, DType], Taps | None]
"""Gives weights in that dtype, or None where the axis stays as it is."""


def _nearest(axis: Stretch, shift: float) -> Taps:
    """In FLOAT, whose rounding decides the ties in CANN and PyTorch."""
    return Taps(((axis.places(DType.FLOAT) + shift) * axis.step).to(DType.INT64))


def nearest(axis: Stretch, dtype: DType) -> Taps | None:
    return None if axis.old == axis.new else _nearest(axis, 0)


def nearest_exact(axis: Stretch, dtype: DType) -> Taps | None:
    return None if axis.old == axis.new and axis.step == 1 else _nearest(axis, 0.5)


def _around(axis: Stretch, sources: Array, count: int) -> tuple[Array, Array]:
    """The places of `count` neighbours, and their distances."""
    below, offsets = minimum(floor(sources), axis.old - 1), iota((count, 1), 0) - (count // 2 - 1)
    return maximum(below.to(DType.INT64) + offsets, 0), abs(minimum(sources - below, 1) - offsets.to(DType.DOUBLE))


def linear(axis: Stretch, dtype: DType) -> Taps | None:
    if axis.old == axis.new:
        return None
    places, distances = _around(axis, maximum(axis.sources(), 0), 2)
    return Taps(places, (1 - distances).to(dtype))


def bicubic(axis: Stretch, dtype: DType) -> Taps | None:
    if axis.old == axis.new and axis.step == 1:
        return None
    places, distances = _around(axis, axis.sources(), 4)
    return Taps(places, cubic(distances, -0.75).to(dtype))


def _smoothed(axis: Stretch, dtype: DType, radius: int, kernel: Callable[[Array], Array]) -> Taps | None:
    """The kernel widens as the axis shrinks. What lies beyond the ends is left out, and the rest sums to 1."""
    if axis.old == axis.new:
        return None
    width = max(axis.step, 1.0)
    reach, centres = radius * width, (axis.places() + 0.5) * axis.step
    count = min(math.ceil(min(2 * reach, axis.old)) + 1, axis.old)
    places = maximum(trunc(centres - reach + 0.5), 0) + iota((count, 1), 0).to(DType.DOUBLE)
    is_within = places < minimum(trunc(centres + reach + 0.5), axis.old)
    distances = abs(places + 0.5 - centres) / width
    weights = where(is_within & (distances < radius), kernel(distances), 0).stored()
    totals = weights.sum(0)
    weights = where(totals.equals(0), weights, weights / totals)
    return Taps(where(is_within, places.to(DType.INT64), -1), weights.to(dtype), has_gaps=True)


def smoothed_linear(axis: Stretch, dtype: DType) -> Taps | None:
    return _smoothed(axis, dtype, 1, lambda distance: 1 - distance)


def smoothed_cubic(axis: Stretch, dtype: DType) -> Taps | None:
    return _smoothed(axis, dtype, 2, lambda distance: cubic(distance, -0.5))
