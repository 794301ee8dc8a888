"""Reads images at the points of a grid. Here an image is [batch, channels, elements]."""

import math
from collections.abc import Sequence
from enum import IntEnum
from functools import reduce
from typing import NamedTuple

from aclnn.core.dtypes import DType
from aclnn.core.spec import Shape, resized
from aclnn.ir.array import Array, full
from aclnn.ir.formulas import floor, fmod, iota, minimum, round_to_even, where
from aclnn.ir.graph import Op
from aclnn.ir.structure import concatenate, gather, scatter
from aclnn.ops.image.taps import cubic, cubic_slope


class Interpolation(IntEnum):
    BILINEAR = 0
    NEAREST = 1
    BICUBIC = 2


class Padding(IntEnum):
    ZEROS = 0
    BORDER = 1
    REFLECTION = 2


class _Neighbours(NamedTuple):
    """Along one axis, as [batch, neighbours, points]. A slope is the weight's derivative by the grid's value."""

    places: Array
    is_inside: Array
    weights: Array
    slopes: Array


class Sampler:
    """`grid` is [batch, points, axes], with the last axis of the image first, and from -1 to 1 across the image."""

    def __init__(self, grid: Array, sizes: Shape, interpolation: int, padding: int, aligns_corners: bool) -> None:
        self._sizes, self._dtype = sizes, grid.dtype
        self._interpolation, self._padding, self._aligns_corners = interpolation, padding, aligns_corners
        # DOUBLE keeps the weights accurate on long axes. The nearest element has none, but ties that rounding decides.
        columns = (
            grid.to(grid.dtype if interpolation == Interpolation.NEAREST else DType.DOUBLE).moved(-1, 1).flipped(1)
        )
        self._axes = [self._neighbours(columns.sliced(1, axis, axis + 1), size) for axis, size in enumerate(sizes)]
        places = self._crossed([each.places * math.prod(sizes[axis + 1 :]) for axis, each in enumerate(self._axes)])
        is_inside = reduce(Array.__and__, self._crossed([each.is_inside for each in self._axes]))
        self._places = self._corners(where(is_inside, reduce(Array.__add__, places), -1))

    def sample(self, image: Array, by_axis: int | None = None) -> Array:
        """With `by_axis`, the derivative by the grid's value for that axis."""
        if self._interpolation == Interpolation.NEAREST:
            return where(self._places[0] >= 0, gather(image, -1, self._places[0]), 0)
        corners = zip(self._places, self._weights(by_axis), strict=True)
        return reduce(Array.__add__, (where(at >= 0, gather(image, -1, at) * weight, 0) for at, weight in corners))

    def image_gradient(self, grad: Array) -> Array:
        total = full(resized(grad.shape, 2, math.prod(self._sizes)), 0, grad.dtype)
        for at, weight in zip(self._places, self._weights(), strict=True):
            total = scatter(total, -1, at, where(at >= 0, grad * weight, 0), Op.ADD)
        return total

    def grid_gradient(self, grad: Array, image: Array) -> Array:
        if self._interpolation == Interpolation.NEAREST:
            return full((grad.shape[0], grad.shape[2], len(self._sizes)), 0, grad.dtype)
        parts = [(self.sample(image, axis).stored() * grad).sum(1).moved(1, -1) for axis in range(len(self._sizes))]
        return concatenate(parts[::-1], -1)

    def _weights(self, by_axis: int | None = None) -> list[Array]:
        factors = [each.slopes if axis == by_axis else each.weights for axis, each in enumerate(self._axes)]
        return self._corners(reduce(Array.__mul__, self._crossed(factors)))

    @staticmethod
    def _crossed(arrays: Sequence[Array]) -> list[Array]:
        """With an axis of its own for the neighbours of each."""
        return [each.split(1, resized((1,) * len(arrays), axis, each.shape[1])) for axis, each in enumerate(arrays)]

    @staticmethod
    def _corners(crossed: Array) -> list[Array]:
        count = math.prod(crossed.shape[1:-1])
        rows = crossed.stored().reshape((crossed.shape[0], count, crossed.shape[-1]))
        return [rows.sliced(1, corner, corner + 1) for corner in range(count)]

    def _neighbours(self, column: Array, size: int) -> _Neighbours:
        span = size - self._aligns_corners
        at, slope = ((column + 1) * span - (not self._aligns_corners)) / 2, full((), span / 2, column.dtype)
        if self._interpolation != Interpolation.BICUBIC:
            at, slope = self._padded(at, slope, size)
        if self._interpolation == Interpolation.NEAREST:
            places, weights = round_to_even(at), full(at.shape, 1, at.dtype)
        elif self._interpolation == Interpolation.BILINEAR:
            offsets = iota((2, 1), 0).to(at.dtype)
            places = floor(at) + offsets
            weights, slope = 1 - abs(at - places), (2 * offsets - 1) * slope
        else:
            places = floor(at) + (iota((4, 1), 0) - 1).to(at.dtype)
            distances = abs(at - places)
            weights, slope = cubic(distances, -0.75), cubic_slope(distances, -0.75) * where(at < places, -slope, slope)
            places = self._padded(places, slope, size)[0]
        weights, slope = (each.broadcast_to(places.shape).to(self._dtype) for each in (weights, slope))
        return _Neighbours(places.to(DType.INT64), (places >= 0) & (places < size), weights, slope)

    def _padded(self, at: Array, slope: Array, size: int) -> tuple[Array, Array]:
        if self._padding == Padding.ZEROS:
            return at, slope
        if self._padding == Padding.REFLECTION and size > 1:
            low, span = (0, size - 1) if self._aligns_corners else (-0.5, size)
            phase = fmod(abs(at - low), 2 * span)
            is_returning = phase >= span
            slope = where(is_returning ^ (at < low), -slope, slope)
            at = where(is_returning, 2 * span - phase, phase) + low
        return where(at > 0, minimum(at, size - 1), 0), where((at > 0) & (at < size - 1), slope, 0)
