"""The bytes that a view touches, whatever its dtype and the order of its axes."""

import math
from collections.abc import Iterable
from functools import lru_cache

from aclnn.core import views
from aclnn.core.dtypes import DType
from aclnn.core.spec import Format, Spec

Axes = tuple[tuple[int, int], ...]
"""Counts and positive strides, the shortest stride first."""


class Footprint:
    """Runs of adjacent bytes, repeated along axes, counted from the lowest byte."""

    __slots__ = ("axes", "is_exact", "period", "run", "span")

    def __init__(self, run: int, axes: Axes, is_exact: bool) -> None:
        self.run, self.axes = run, axes
        self.is_exact = is_exact  # else it also holds bytes between those of the view
        self.span, self.period = run, 0
        for count, stride in axes:
            self.span, self.period = self.span + (count - 1) * stride, math.gcd(self.period, stride)

    def describe(self, start: int) -> str:
        runs = f" in {math.prod(count for count, _ in self.axes)} runs of {self.run}" if self.axes else ""
        return describe_range(start, start + self.span) + runs

    def as_bytes(self) -> Spec:
        shape, strides = zip(*reversed(self.axes), (self.run, 1), strict=True)
        return Spec(DType.UINT8, shape, strides, 0, Format.ND, (self.span,))


def describe_range(start: int, end: int) -> str:
    return f"bytes [{start:#x}, {end:#x})"


@lru_cache(maxsize=4096)
def _shared_footprint(run: int, axes: Axes, is_exact: bool) -> Footprint:
    """Equal footprints are nearly always one object, which makes them quick keys."""
    return Footprint(run, axes, is_exact)


def _simplified(run: int, given: Iterable[tuple[int, int]]) -> tuple[int, Axes]:
    axes: list[tuple[int, int]] = []
    for stride, count in sorted((abs(stride), count) for count, stride in given if count > 1):
        if not axes and stride <= run:
            run += (count - 1) * stride
        elif axes and stride == math.prod(axes[-1]):
            axes[-1] = (axes[-1][0] * count, axes[-1][1])
        else:
            axes.append((count, stride))
    return run, tuple(axes)


@lru_cache(maxsize=1024)
def rows_footprint(width: int, height: int = 1, pitch: int = 0) -> Footprint:
    return _shared_footprint(*(_simplified(width, [(height, pitch)]) if height > 1 else (width, ())), True)


def view_footprint(spec: Spec) -> Footprint:
    """Of a view that is not empty. It starts at `spec.byte_reach[0]`."""
    bits = spec.stored_bits
    run, axes = _simplified(
        bits, [(size, stride * bits) for size, stride in zip(spec.shape, spec.strides, strict=True)]
    )
    if any(stride % 8 for _, stride in axes) or (bits % 8 and min(spec.strides, default=0) < 0):
        low, high = spec.byte_reach  # runs that begin in the middle of a byte
        return _shared_footprint(high - low, (), not axes)
    return _shared_footprint(*_simplified(-(-run // 8), [(count, stride // 8) for count, stride in axes]), True)


def share_bytes(a: Footprint, a_start: int, b: Footprint, b_start: int) -> bool:
    distance = b_start - a_start
    if not -b.span < distance < a.span:
        return False
    period = math.gcd(a.period, b.period)
    if not period:
        return True
    if a.run <= distance % period <= period - b.run:  # interleaved columns, settled without a search
        return False
    return _share_bytes_at(a, b, distance)


@lru_cache(maxsize=4096)
def _share_bytes_at(a: Footprint, b: Footprint, distance: int) -> bool:
    return views.overlap(a.as_bytes(), b.span, b.as_bytes(), b.span + distance)
