"""The reads, or the writes, that one stream has queued and the host has not waited for."""

from bisect import bisect_left
from collections import OrderedDict
from collections.abc import Callable
from dataclasses import dataclass

from aclnn.observers.origins import Call
from aclnn.observers.sanitizer.footprints import Footprint, share_bytes
from aclnn.plans.plan import Plan

MOST_VIEWS = 8192  # beyond this the oldest are forgotten, which can hide a finding but never make one
_INDEXED_FROM = 5  # fewer are quicker to look through
_BEYOND_ALL = 1 << 64

Owner = Callable[[], object] | None
"""For Python's memory: gives None once the bytes may have gone to someone else."""


@dataclass(slots=True)
class Use:
    """What a call does with one argument."""

    name: str
    footprint: Footprint
    writes: bool
    whole_slot: int | None = None  # set if this stands for a whole argument, of which the plan may touch less

    def describe(self, start: int) -> str:
        return f"{'writes' if self.writes else 'reads'} {self.name}, {self.footprint.describe(start)}"


Touch = tuple[Use, int, Owner]
"""A use, the address of its lowest byte, and whose memory that is."""


class Access:
    __slots__ = ("call", "end", "owner", "plan", "start", "tick", "use")
    call: Call
    end: int
    owner: Owner
    plan: Plan | None
    start: int
    tick: int
    use: Use


class Accesses:
    """Keeps only the latest access to each view: whatever is ordered after that is ordered after the earlier ones."""

    __slots__ = ("_index", "_oldest_first", "high", "low")

    def __init__(self) -> None:
        self._oldest_first: OrderedDict[tuple[int, Footprint], Access] = OrderedDict()
        # Sorted starts and their accesses, apart by the bit length of the span, so that one long view does not
        # lengthen the search among short ones. Made by the first search that needs it.
        self._index: dict[int, tuple[list[int], list[Access]]] = {}
        self.low, self.high = _BEYOND_ALL, 0  # no access lies outside these addresses

    def note(self, use: Use, start: int, owner: Owner, call: Call, tick: int, plan: Plan | None = None) -> None:
        views, footprint = self._oldest_first, use.footprint
        key = start, footprint
        access = views.get(key)
        if access:
            views.move_to_end(key)
        else:
            if len(views) >= MOST_VIEWS:
                self._drop_oldest_quarter()
            access = views[key] = Access()
            access.start, access.end = start, (end := start + footprint.span)
            if start < self.low:
                self.low = start
            if end > self.high:
                self.high = end
            if self._index:
                self._add_to_index(access)
        access.use, access.owner, access.call, access.tick, access.plan = use, owner, call, tick, plan

    def meeting(self, footprint: Footprint, start: int, after: int) -> list[Access]:
        """Those later than the tick `after` that share a byte with this view."""
        end, near = start + footprint.span, []
        views = self._oldest_first
        if len(views) < _INDEXED_FROM or (after and next(reversed(views.values())).tick - after < _INDEXED_FROM):
            for access in reversed(views.values()):
                if access.tick <= after:
                    break
                if access.start < end and start < access.end:
                    near.append(access)
        else:
            for bits, (starts, listed) in (self._index or self._make_index()).items():
                place, lowest = bisect_left(starts, end) - 1, start - (1 << bits)
                while place >= 0 and starts[place] > lowest:
                    if start < listed[place].end:
                        near.append(listed[place])
                    place -= 1
        return near and _still_sharing(near, footprint, start, after)

    def take_within(self, footprint: Footprint, start: int) -> list[Access]:
        taken = self.meeting(footprint, start, 0)
        for access in taken:
            self._drop(access)
        return taken

    def drop_until(self, tick: int) -> None:
        while (oldest := next(iter(self._oldest_first.values()), None)) and oldest.tick <= tick:
            self._drop(oldest)

    def clear(self) -> None:
        self._oldest_first.clear()
        self._index.clear()
        self.low, self.high = _BEYOND_ALL, 0

    def _drop(self, access: Access) -> None:
        del self._oldest_first[access.start, access.use.footprint]
        if self._index:
            starts, listed = self._index[(access.end - access.start).bit_length()]
            place = listed.index(access, bisect_left(starts, access.start))
            del starts[place], listed[place]

    def _drop_oldest_quarter(self) -> None:
        """In one go, since taking each from the index would move all the others."""
        for _ in range(MOST_VIEWS // 4):
            self._oldest_first.popitem(last=False)[1].tick = 0
        for starts, listed in self._index.values():
            listed[:] = [access for access in listed if access.tick]
            starts[:] = [access.start for access in listed]

    def _make_index(self) -> dict[int, tuple[list[int], list[Access]]]:
        for access in self._oldest_first.values():
            self._add_to_index(access)
        return self._index

    def _add_to_index(self, access: Access) -> None:
        bits = (access.end - access.start).bit_length()
        starts, listed = self._index.get(bits) or self._index.setdefault(bits, ([], []))
        place = bisect_left(starts, access.start)
        starts.insert(place, access.start)
        listed.insert(place, access)


def _still_sharing(near: list[Access], footprint: Footprint, start: int, after: int) -> list[Access]:
    return [
        access
        for access in near
        if access.tick > after
        and share_bytes(footprint, start, access.use.footprint, access.start)
        and (access.owner is None or access.owner() is not None)
    ]
