"""Makes an output that overlaps an input behave as if the input had been read first."""

from bisect import bisect_left
from collections.abc import Iterator, Sequence
from itertools import accumulate, product
from typing import NamedTuple

import numpy as np

from aclnn.core import views
from aclnn.core.spec import Spec
from aclnn.core.status import AclnnError, Status
from aclnn.ir.kernels import Pass
from aclnn.ir.overwrites import is_in_step

_FEW_PAIRS = 16
_MOST_NEIGHBOURS = 8  # outputs among which one input may lie before it is copied without a closer look


class _Span(NamedTuple):
    slot: int
    low: int  # in bytes from the first element
    high: int
    moment: int  # the last pass that reads it, or the first that writes it


class Hazards(NamedTuple):
    """A tensor that is changed in place counts as written only: where two outputs overlap, no result is defined."""

    specs: tuple[Spec, ...]
    reads: tuple[_Span, ...]
    writes: tuple[_Span, ...]
    in_step: frozenset[tuple[int, int]]  # a written and a read slot that may be the very same memory

    def endangered(self, addresses: Sequence[int]) -> list[int]:
        """The slots of the inputs that must be copied first. Reads no memory."""
        slots: dict[int, None] = {}
        is_small = len(self.reads) * len(self.writes) <= _FEW_PAIRS
        for read, written in product(self.reads, self.writes) if is_small else self._neighbours(addresses, slots):
            distance = addresses[written.slot] - addresses[read.slot]
            if not read.low - written.high < distance < read.high - written.low or written.moment > read.moment:
                continue
            if distance == 0 and self._may_coincide(read, written):
                continue
            a, b = written.slot, read.slot
            if views.overlap(self.specs[a], addresses[a], self.specs[b], addresses[b]):
                slots[read.slot] = None
        return list(slots)

    def meetings(self) -> list[tuple[int, int, int, int, bool]]:
        """A read and a written slot, the distances between which the first may be endangered, and whether 0 is safe."""
        return [
            (
                read.slot,
                written.slot,
                read.low - written.high,
                read.high - written.low,
                self._may_coincide(read, written),
            )
            for read, written in product(self.reads, self.writes)
            if written.moment <= read.moment
        ]

    def _may_coincide(self, read: _Span, written: _Span) -> bool:
        return written.moment == read.moment and (written.slot, read.slot) in self.in_step

    def _neighbours(self, addresses: Sequence[int], crowded: dict[int, None]) -> Iterator[tuple[_Span, _Span]]:
        """Each input with the outputs whose ranges may meet its own. Those with too many are added to `crowded`."""
        writes = sorted(self.writes, key=lambda span: addresses[span.slot] + span.low)
        starts = [addresses[span.slot] + span.low for span in writes]
        ends = list(accumulate((addresses[span.slot] + span.high for span in writes), max))
        for read in self.reads:
            first = bisect_left(ends, addresses[read.slot] + read.low + 1)
            stop = bisect_left(starts, addresses[read.slot] + read.high)
            if stop - first > _MOST_NEIGHBOURS:
                crowded[read.slot] = None
            else:
                yield from ((read, written) for written in writes[first:stop])

    def resolve(self, addresses: Sequence[int]) -> tuple[Sequence[int], Sequence[object]]:
        """Addresses in which each endangered input is a copy, and the owners of those copies."""
        slots = self.reads and self.endangered(addresses)
        if not slots:
            return addresses, ()
        ranges: list[tuple[int, int, list[int]]] = []  # inputs that overlap each other share one copy
        for low, high, slot in sorted(self._range(slot, addresses) for slot in slots):
            if not ranges or low >= ranges[-1][1]:
                ranges.append((low, high, []))
            start, end, members = ranges[-1]
            members.append(slot)
            ranges[-1] = start, max(end, high), members
        moved, copies = list(addresses), [_copy(start, end - start) for start, end, _ in ranges]
        for (start, _, members), copy in zip(ranges, copies, strict=True):
            for slot in members:
                moved[slot] += copy.ctypes.data - start
        return moved, copies

    def _range(self, slot: int, addresses: Sequence[int]) -> tuple[int, int, int]:
        low, high = self.specs[slot].byte_reach
        return addresses[slot] + low, addresses[slot] + high, slot


def _copy(start: int, size: int) -> "np.typing.NDArray[np.uint8]":
    try:
        return np.copy(views.byte_view(start, size))
    except MemoryError:
        reason = f"an output overlaps an input, and there is no memory for a copy of its {size} bytes"
        raise AclnnError(Status.ACL_ERROR_RT_MEMORY_ALLOCATION, reason) from None


def hazards_of(passes: Sequence[Pass], specs: tuple[Spec, ...]) -> Hazards:
    last_read: dict[int, int] = {}
    first_written: dict[int, int] = {}
    in_step: dict[tuple[int, int], bool] = {}
    for moment, each in enumerate(passes):
        used = [(counter, x) for counter, x in enumerate(each.accesses) if x and x.slot < len(specs)]
        reads, writes = ([(counter, x.slot) for counter, x in used if x.writes is side] for side in (False, True))
        for (source, read), (target, written) in product(reads, writes):
            in_step[written, read] = in_step.get((written, read), True) and is_in_step(each, target, source)
        for _, read in reads:
            last_read[read] = moment
        for _, written in writes:
            first_written.setdefault(written, moment)
    inputs = {slot: moment for slot, moment in last_read.items() if slot not in first_written}
    safe = frozenset(pair for pair, is_safe in in_step.items() if is_safe)
    return Hazards(specs, _spans(specs, inputs), _spans(specs, first_written), safe)


def _spans(specs: tuple[Spec, ...], moments: dict[int, int]) -> tuple[_Span, ...]:
    return tuple(_Span(slot, *specs[slot].byte_reach, moment) for slot, moment in moments.items())
