"""Says in words where a set of elements lies, if that is plain: a tail, one core's share, a block, a period."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from aclnn.core.spec import Shape

Indices = NDArray[np.int64]

_MOST_KEPT = 1 << 20
_LONGEST_AXIS = 1 << 22
_MOST_CORES = 72
_LEAST_DENSITY = 0.5  # some wrong values are close by chance
_MOST = 0.8  # of the elements, where a pattern leaves out some strays

ALL_OVER = "all over the tensor"


class Whereabouts:
    """A set of elements, summed up in bounded memory."""

    def __init__(self, shape: Shape) -> None:
        self.shape, self.size = shape, math.prod(shape)
        self.count, self.first, self.last = 0, self.size, -1
        self._kept: list[Indices] = []
        self._on_axes = [np.zeros(size, np.int64) for size in shape] if sum(shape) <= _LONGEST_AXIS else []
        self._values: set[str] = set()

    def add(self, places: Indices, got: NDArray[Any]) -> None:
        """`places` ascend."""
        if not places.size:
            return
        self.count += places.size
        self.first, self.last = min(self.first, int(places[0])), max(self.last, int(places[-1]))
        self._kept.append(places)
        if self.count > _MOST_KEPT:
            self._kept.clear()
        if self._on_axes:
            for counts, indices in zip(self._on_axes, np.unravel_index(places, self.shape), strict=True):
                np.add.at(counts, indices, 1)
        if len(self._values) < 2:
            is_one_value = (got == got[0]).all() or np.isnan(got).all()
            self._values |= {f"{got[0].item():g}"} if is_one_value else {"several", "values"}

    def pattern(self) -> str | None:
        if self.count < 2:
            return None
        places = np.sort(np.concatenate(self._kept)) if self._kept else None
        found = [self._run(self.first, self.last + 1, self.count), self._block(), self._period(places)]
        # The description that takes in the fewest other elements is the best. On a tie, the first.
        size, words = min(filter(None, found), key=lambda each: each[0])
        if self.count < size * _LEAST_DENSITY or (self.count < 4 and size > self.count):
            return self._slabs() or self._longest_run(places)
        if len(self._values) == 1:
            (value,) = self._values
            words += f". All of them are {value}" + ", as if never written" * (value in ("0", "nan"))
        return words

    def _run(self, start: int, end: int, count: int) -> tuple[int, str]:
        length, size = end - start, self.size
        slack = 0 if length == count else max(2, length // 50)
        if start <= slack and end >= size - slack:
            return length, ALL_OVER
        words = f"elements {start:,} to {end - 1:,}"
        if 1 < (width := self.shape[-1]) < size and start % width == end % width == 0:
            words += f" ({_span('row', start // width, end // width - 1)})"
        is_last = end >= size - slack
        for cores in range(min(_MOST_CORES, size // 16), 1, -1):
            share, rest = divmod(size, cores)
            if not rest and start % share <= slack and -end % share <= slack and share - 2 * slack <= length <= share:
                like = "a tail tile or one core's share" if is_last else "one core's share"
                return length, f"{words}: part {start // share + 1} of {cores} equal parts, like {like}"
            if not rest and is_last and cores > 2 and 0 <= start - share <= slack:
                return length, f"{words}: all but the first of {cores} equal parts, as if only one core had worked"
        if is_last and length <= start:
            after = f" after a multiple of {start & -start:,}" * (start & -start > length)
            return length, f"{words}: the last {length:,}{after}, like a tail tile"
        if length >= 16 and start % length == 0:
            return length, f"{words}: block {start // length + 1} in blocks of {length:,}, like a tile or a share"
        return length, f"{words}: one run of {length:,}"

    def _block(self) -> tuple[int, str] | None:
        """A range or a period on each axis."""
        spans = [self._along(axis, np.flatnonzero(counts)) for axis, counts in enumerate(self._on_axes)]
        parts = [words for (covered, words), length in zip(spans, self.shape, strict=False) if covered < length]
        if not parts or len(self.shape) < 2:
            return None
        return math.prod(covered for covered, _ in spans), " in ".join(parts[::-1])

    def _along(self, axis: int, indices: Indices) -> tuple[int, str]:
        length, last = self.shape[axis], len(self.shape) - 1
        noun = "column" if axis == last else "row" if last == 1 else "index"
        where = f" of axis {axis}" * (noun == "index")
        low, high = int(indices[0]), int(indices[-1])
        covered = high - low + 1
        if (periodic := _periodic(indices, length)) and periodic[0] < covered:
            return periodic[0], _span(noun, *periodic[1:3]) + f" of every {periodic[3]:,}{where}"
        tail = f" (the last {covered:,}, like a tail tile)" * (high == length - 1 and covered < low)
        return covered, _span(noun, low, high) + where + tail

    def _period(self, places: Indices | None) -> tuple[int, str] | None:
        if places is None or not (periodic := _periodic(places, self.size)):
            return None
        covered, low, high, period = periodic
        tail = ", like the tail of each tile or of each core's share" * (high == period - 1 and 2 * low > period)
        return covered, f"{_span('element', low, high)} of every {period:,}{tail}"

    def _slabs(self) -> str | None:
        """Whole rows and whole columns together, as the tails of a product are, or with strays around them."""
        parts, within = [], 0
        for axis, counts in enumerate(self._on_axes):
            slab = self.size // len(counts)
            if slab >= 8 and (full := np.flatnonzero(counts > slab * _LEAST_DENSITY)).size:
                covered, words = self._along(axis, full)
                if len(full) >= covered * _MOST:
                    parts.append(words)
                    within += int(counts[full].sum())
        return "mostly " * (within < self.count) + " and ".join(parts) if within >= self.count * _MOST else None

    def _longest_run(self, places: Indices | None) -> str | None:
        if places is None:
            return None
        edges = np.append(np.flatnonzero(np.diff(places, prepend=-5) > 4), len(places))
        longest = np.diff(edges).argmax()
        run = places[edges[longest] : edges[longest + 1]]
        size, words = self._run(int(run[0]), int(run[-1]) + 1, len(run))
        return f"mostly {words}" if len(run) >= max(self.count * _MOST, size * _LEAST_DENSITY, 8) else None


def _span(noun: str, low: int, high: int) -> str:
    return f"{noun} {low:,}" if low == high else f"{'indices' if noun == 'index' else noun + 's'} {low:,} to {high:,}"


def _periodic(indices: Indices, length: int) -> tuple[int, int, int, int] | None:
    """How many indices the pattern covers, the first and the last place in each period, and the period."""
    found = []
    for gap in (1, 4):  # which a run may have within it
        starts = indices[np.flatnonzero(np.diff(indices, prepend=-gap - 1) > gap)]
        if len(starts) < 2 or len(indices) < 6:
            continue
        distances, counts = np.unique(np.diff(starts), return_counts=True)
        period = int(distances[counts.argmax()])
        low, high = int((indices % period).min()), int((indices % period).max())
        covered = length // period * (high - low + 1) + max(min(length % period, high + 1) - low, 0)
        if high - low + 1 < period <= length // 2 and len(indices) >= 0.75 * covered:
            found.append((covered, low, high, period))
    return min(found, default=None)
