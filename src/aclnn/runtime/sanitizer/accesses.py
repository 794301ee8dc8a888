"""The reads, or the writes, that one stream has queued and the host has not waited for."""

from bisect import bisect_left, insort
from collections import OrderedDict
from collections.abc import Callable, Iterator
from operator import attrgetter
from typing import NamedTuple

from aclnn.runtime.sanitizer.footprints import Footprint, share_bytes
from aclnn.runtime.sanitizer.sites import Call

MOST_VIEWS = 8192  # beyond this the oldest is forgotten, which can hide a finding but never make one
WORKSPACE = "the workspace"

Owner = Callable[[], object] | None
"""For Python's memory: gives None once the bytes may have gone to someone else."""

_START = attrgetter("start")


class Use(NamedTuple):
    """What a call does with one argument."""

    name: str
    footprint: Footprint
    writes: bool

    def describe(self, start: int) -> str:
        return f"{'writes' if self.writes else 'reads'} {self.name}, {self.footprint.describe(start)}"


Touch = tuple[Use, int, Owner]
"""A use, the address of its lowest byte, and whose memory that is."""


class Access:
    __slots__ = ("call", "owner", "start", "tick", "use")
    call: Call
    owner: Owner
    start: int
    tick: int
    use: Use


class Accesses:
    """Keeps only the latest access to each view: whatever is ordered after that is ordered after the earlier ones."""

    def __init__(self) -> None:
        self._oldest_first: OrderedDict[tuple[int, Footprint], Access] = OrderedDict()
        # By the bit length of the span, so that one long view does not lengthen the search among short ones.
        self._by_start: dict[int, list[Access]] = {}

    def note(self, use: Use, start: int, owner: Owner, call: Call, tick: int) -> None:
        key = start, use.footprint
        access = self._oldest_first.get(key)
        if access:
            self._oldest_first.move_to_end(key)
        else:
            if len(self._oldest_first) >= MOST_VIEWS:
                self._drop(next(iter(self._oldest_first.values())))
            access = self._oldest_first[key] = Access()
            access.start = start
            insort(self._by_start.setdefault(use.footprint.span.bit_length(), []), access, key=_START)
        access.use, access.owner, access.call, access.tick = use, owner, call, tick

    def meeting(self, footprint: Footprint, start: int, after: int) -> Iterator[Access]:
        """Those later than the tick `after` that share a byte with this view."""
        end = start + footprint.span
        for bits, listed in self._by_start.items():
            for place in range(bisect_left(listed, start - (1 << bits), key=_START), len(listed)):
                access = listed[place]
                if access.start >= end:
                    break
                if access.tick <= after or (access.owner and access.owner() is None):
                    continue
                if share_bytes(footprint, start, access.use.footprint, access.start):
                    yield access

    def take_within(self, footprint: Footprint, start: int) -> list[Access]:
        taken = list(self.meeting(footprint, start, 0))
        for access in taken:
            self._drop(access)
        return taken

    def drop_until(self, tick: int) -> None:
        while (oldest := next(iter(self._oldest_first.values()), None)) and oldest.tick <= tick:
            self._drop(oldest)

    def clear(self) -> None:
        self._oldest_first.clear()
        self._by_start.clear()

    def _drop(self, access: Access) -> None:
        footprint = access.use.footprint
        del self._oldest_first[access.start, footprint]
        listed = self._by_start[footprint.span.bit_length()]
        del listed[listed.index(access, bisect_left(listed, access.start, key=_START))]
