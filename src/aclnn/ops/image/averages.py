"""Means over windows and their gradients, one axis at a time."""

from collections.abc import Sequence
from functools import reduce

from aclnn.core.dtypes import DType
from aclnn.core.spec import Shape
from aclnn.ir.array import Array
from aclnn.ir.formulas import iota, maximum, minimum, where
from aclnn.ir.graph import Op
from aclnn.ir.windows import Window, slide
from aclnn.ops.image.taps import LONGEST_UNROLLED, Taps, folded, resampled

Bounds = tuple[Array, Array, int]
"""Where each window starts and stops, and a length that none exceeds."""


def adaptive_bounds(size: int, count: int) -> Bounds:
    """With the arguments swapped, these are the windows in which each element lies."""
    starts = iota((count,), 0) * size
    most = size // count if size % count == 0 else 1 if count % size == 0 else min(size // count + 2, size)
    return starts / count, (starts + (size + count - 1)) / count, most


def _summing(first: Array, stop: Array, most: int) -> Taps:
    places = first + iota((most, 1), 0)
    return Taps(where(places < stop, places, -1), has_gaps=True)


def _volumes(lengths: Sequence[Array], dtype: DType) -> Array:
    return reduce(lambda outer, each: outer.unsqueezed(-1) * each, lengths).to(dtype).stored()


def _adaptive_volumes(sizes: Shape, counts: Shape, dtype: DType) -> Array:
    return _volumes([stop - first for first, stop, _ in map(adaptive_bounds, sizes, counts)], dtype)


def adaptive_means(x: Array, counts: Shape) -> Array:
    axes = len(counts)
    sizes = x.shape[-axes:]
    if max(counts) == 1:
        return x.mean(range(-axes, 0))
    if any(size % count for size, count in zip(sizes, counts, strict=True)):
        sums = resampled(x, [_summing(*bounds) for bounds in map(adaptive_bounds, sizes, counts)])
    else:
        steps = [size // count for size, count in zip(sizes, counts, strict=True)]
        sums = window_sums(x, list(map(Window, steps, steps)), counts)
    return sums / _adaptive_volumes(sizes, counts, x.dtype)


def adaptive_gradient(grad: Array, sizes: Shape) -> Array:
    counts = grad.shape[-len(sizes) :]
    shares = (grad / _adaptive_volumes(sizes, counts, grad.dtype)).stored()
    taps = [
        _summing(*adaptive_bounds(count, size)) if count > 1 else None
        for size, count in zip(sizes, counts, strict=True)
    ]
    return resampled(shares, taps).broadcast_to(grad.shape[: -len(sizes)] + sizes)


def window_volumes(windows: Sequence[Window], sizes: Shape, counts: Shape, counts_padding: bool) -> Array:
    """How many elements each window averages."""
    lengths = []
    for window, size, count in zip(windows, sizes, counts, strict=True):
        starts = iota((count,), 0) * window.stride - window.before
        low, high = (-window.before, size + window.after) if counts_padding else (0, size)
        lengths.append(minimum(starts + window.size, high) - maximum(starts, low))
    return _volumes(lengths, DType.FLOAT)


def window_sums(x: Array, windows: Sequence[Window], counts: Shape) -> Array:
    for axis, (window, count) in enumerate(zip(windows, counts, strict=True), x.rank - len(windows)):
        x = folded(Op.ADD, slide(x, axis, [window], (count,)), 1)
        x = x if axis == x.rank - 1 else x.stored()
    return x


def window_gradient(shares: Array, windows: Sequence[Window], sizes: Shape) -> Array:
    """For each element, the sum over the windows in which it lies."""
    taps: list[Taps | None] = []
    for axis, (window, size) in enumerate(zip(windows, sizes, strict=True), shares.rank - len(windows)):
        most = -(-window.size // window.stride)
        if min(most, shares.shape[axis]) > LONGEST_UNROLLED:
            shares = _overlapping(shares, axis, window, size, most)
            taps.append(None)
            continue
        places = iota((size,), 0) + window.before
        first = maximum(places + (window.stride - window.size), 0) / window.stride
        taps.append(
            _summing(first, minimum(places / window.stride + 1, shares.shape[axis]), min(most, shares.shape[axis]))
        )
    return resampled(shares, taps)


def _overlapping(shares: Array, axis: int, window: Window, size: int, most: int) -> Array:
    """In runs of a stride, which lie in the same `most` windows, but for the end of the first of those."""
    runs = (size + window.before - 1) // window.stride + 1
    recent = slide(shares, axis, [Window(most, before=most - 1)], (runs,)).unsqueezed(axis + 1)
    within = iota((window.stride, *(1,) * (recent.rank - axis - 2)), 0) + (most - 1 - iota((most,), 0)) * window.stride
    sums = folded(Op.ADD, where(within < window.size, recent, 0), 1).stored()
    whole = sums.reshape((*shares.shape[:axis], runs * window.stride, *shares.shape[axis + 1 :]))
    return whole.sliced(axis, window.before, window.before + size)
