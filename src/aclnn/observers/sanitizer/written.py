"""Which bytes of one allocation have been written. Offsets count from its start.

Dense writes are kept as ranges. Only strided or scattered ones need a map of every byte, and it is drawn only when a
read cannot be answered without it.
"""

import math
import mmap
from bisect import bisect_left, bisect_right
from collections.abc import Hashable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from aclnn.core.spec import Spec
from aclnn.observers.sanitizer.footprints import Footprint, rows_footprint, share_bytes

_MOST_RANGES = 4096
_MOST_REMEMBERED = 4096
_MOST_UNDRAWN = 64
_FEW_GAPS = 8
_MOST_COPIED_GAPS = 64


class Written:
    __slots__ = ("_edges", "_map", "_undrawn", "_whole_views", "is_complete", "searches", "size")

    def __init__(self, size: int, *, is_complete: bool) -> None:
        self.size, self.is_complete = size, is_complete
        self._edges: list[int] = []  # the start and end of each written range, in order
        self._undrawn: list[tuple[Footprint, int]] = []
        self._map: NDArray[np.uint8] | None = None
        self._whole_views: set[tuple[Footprint, int]] = set()  # known to be written, until a copy undoes that
        self.searches: dict[Hashable, Any] = {}  # for readers to keep what they worked out, until the next new write

    @property
    def is_empty(self) -> bool:
        return self.is_all_in_ranges and not (self.is_complete or self._edges)

    @property
    def is_all_in_ranges(self) -> bool:
        return self._map is None and not self._undrawn

    def add(self, footprint: Footprint, start: int) -> None:
        if self._is_known_whole(footprint, start):
            return
        self.searches.clear()
        if not footprint.axes:
            edges, end = self._edges, start + footprint.span
            low, high = bisect_left(edges, start), bisect_right(edges, end)
            if low < high or len(edges) < 2 * _MOST_RANGES:
                edges[low:high] = [start] * (1 - low % 2) + [end] * (1 - high % 2)
                if edges[0] == 0 and edges[1] == self.size:
                    self.is_complete, self._map, self._undrawn = True, None, []
                return
        self._remember(footprint, start)
        self._undrawn.append((footprint, start))
        if len(self._undrawn) > _MOST_UNDRAWN:
            self._draw(0, 0)

    def copy(self, footprint: Footprint, start: int, source: "Written", read: Footprint, read_start: int) -> None:
        """Each byte becomes as written as the one that is copied to it. Both views are rows of equal width."""
        if source.covers(read, read_start):
            return self.add(footprint, start)
        end, read_end = start + footprint.span, read_start + read.span
        gaps = source.gaps(read_start, read_end)
        if len(self._edges) >= 2 * _MOST_RANGES:  # cutting may split a range
            self._draw(0, self.size)
            self._edges.clear()
        is_dense = not (footprint.axes or read.axes)
        if is_dense and self.is_all_in_ranges and source.is_all_in_ranges and len(gaps) <= _MOST_COPIED_GAPS:
            self._cut(start, end)
            done = read_start
            for low, high in [*gaps, (read_end, read_end)]:
                if low > done:
                    self.add(rows_footprint(low - done), start + done - read_start)
                done = high
        else:
            marks = _bytes(self._draw(start, end), footprint, start)
            marks[...] = _bytes(source._draw(read_start, read_end), read, read_start).reshape(marks.shape)
            self._cut(start, end)

    def covers(self, footprint: Footprint, start: int) -> bool:
        if self._is_known_whole(footprint, start) or not footprint.is_exact:
            return True
        gaps = self.gaps(start, start + footprint.span)
        if self.is_all_in_ranges and (len(gaps) <= _FEW_GAPS or not footprint.axes):
            is_whole = not any(share_bytes(footprint, start, rows_footprint(high - low), low) for low, high in gaps)
        else:
            marks = _words(self._draw(start, start + footprint.span), footprint, start)
            is_whole = marks.min() == np.iinfo(marks.dtype).max
        if is_whole:
            self._remember(footprint, start)
        return is_whole

    def gaps(self, start: int, end: int) -> list[tuple[int, int]]:
        """What the ranges leave out. Strided writes may have filled some of it."""
        if start == end:
            return []
        low, high = bisect_right(self._edges, start), bisect_left(self._edges, end)
        edges = [start] * (1 - low % 2) + self._edges[low:high] + [end] * (1 - high % 2)
        return list(zip(edges[::2], edges[1::2], strict=True))

    def first_hole(self, footprint: Footprint, start: int) -> tuple[int, int]:
        """The first unwritten bytes of a view that is not covered."""
        if self.is_all_in_ranges and not footprint.axes:
            return self.gaps(start, start + footprint.span)[0]
        spec, view = footprint.as_bytes(), _bytes(self._draw(start, start + footprint.span), footprint, start)
        place = np.unravel_index(view.argmin(), spec.shape)
        rest = view[place[:-1]][place[-1] :]
        low = start + sum(int(index) * stride for index, stride in zip(place, spec.strides, strict=True))
        return low, low + (int(rest.argmax()) or rest.size)

    def unwritten_elements(self, spec: Spec, first: int) -> NDArray[np.bool_]:
        """For each element of a view of whole bytes, whether any of its bytes is unwritten."""
        item, (low, high) = spec.stored_bits // 8, spec.byte_reach
        strides = [stride * item * (size > 1) for size, stride in zip(spec.shape, spec.strides, strict=True)]
        word = math.gcd(item, 8)
        marks = self._draw(first + low, first + high)
        words: NDArray[Any] = np.ndarray((*spec.shape, item // word), f"u{word}", marks, first, (*strides, word))
        return np.asarray((words != np.iinfo(words.dtype).max).any(axis=-1))

    def _is_known_whole(self, footprint: Footprint, start: int) -> bool:
        place = bisect_right(self._edges, start)
        if self.is_complete or (place % 2 and start + footprint.span <= self._edges[place]):
            return True
        return (footprint, start) in self._whole_views

    def _cut(self, start: int, end: int) -> None:
        """Takes these bytes out of the ranges, and leaves the map as it is."""
        low, high = bisect_left(self._edges, start), bisect_right(self._edges, end)
        self._edges[low:high] = [start] * (low % 2) + [end] * (high % 2)
        self.is_complete = False
        self._whole_views.clear()
        self.searches.clear()

    def _remember(self, footprint: Footprint, start: int) -> None:
        if len(self._whole_views) >= _MOST_REMEMBERED:
            self._whole_views.clear()
        self._whole_views.add((footprint, start))

    def _draw(self, start: int, end: int) -> NDArray[np.uint8]:
        """The map, with 0xFF for each written byte. It is up to date between these offsets."""
        if self._map is None:  # pages that are never drawn on cost nothing
            flags = mmap.MAP_PRIVATE | getattr(mmap, "MAP_NORESERVE", 0x4000)
            self._map = np.frombuffer(mmap.mmap(-1, self.size, flags), np.uint8)
        while self._undrawn:
            marks = _words(self._map, *self._undrawn.pop())
            marks[...] = np.iinfo(marks.dtype).max
        for low, high in [*self.gaps(start, end), (end, end)]:
            self._map[start:low] = 0xFF
            start = high
        return self._map


def _bytes(marks: NDArray[np.uint8], footprint: Footprint, start: int) -> NDArray[np.uint8]:
    spec = footprint.as_bytes()
    view: NDArray[np.uint8] = np.ndarray(spec.shape, np.uint8, marks, start, spec.strides)
    return view


def _words(marks: NDArray[np.uint8], footprint: Footprint, start: int) -> NDArray[Any]:
    """In the widest words that fit a run, because NumPy is slow along a short last axis."""
    word = math.gcd(footprint.run, 8)
    shape, strides = zip(*reversed(footprint.axes), (footprint.run // word, word), strict=True)
    view: NDArray[Any] = np.ndarray(shape, f"u{word}", marks, start, strides)
    return view
