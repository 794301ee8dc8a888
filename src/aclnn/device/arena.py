"""Address space for device and pinned memory.

It is never unmapped or lent to anyone else, so an address tells for good whether it is ours, and a freed block can be
told from a client's own memory.
"""

from bisect import bisect
from collections import defaultdict, deque
from typing import NamedTuple, Protocol

ALIGNMENT = 128  # CANN promises 64, but ggml counts on more
_SLAB = 2 << 20  # a huge page
_RETURNED_FROM = 64 << 10  # blocks this large give their pages back to the system
_RESTING_BLOCKS = 8  # freed blocks of a size wait their turn, so that a stale pointer stays stale for a while


class AddressSpace(Protocol):
    """Where an arena gets its pages. The client's own loads and stores reach only those that are shared."""

    def reserve(self, size: int, *, is_shared: bool, wants_huge_pages: bool) -> int: ...

    def commit(self, start: int, size: int, *, is_shared: bool) -> None:
        """Comes before their first use, and again after a discard."""

    def discard(self, start: int, size: int, *, is_shared: bool) -> None: ...


class _Slab(NamedTuple):
    start: int
    end: int
    block_size: int
    is_shared: bool


class Arena:
    """`take` needs the caller's lock. The other methods are safe from any thread, and from a finaliser."""

    space: AddressSpace  # given by whoever serves a client, before the first `take`
    shared_step = 1  # a power of two, to which shared blocks are rounded and aligned

    def __init__(self) -> None:
        self._slabs: dict[int, _Slab] = {}
        self._starts: list[int] = []
        self._free: defaultdict[tuple[int, bool], deque[int]] = defaultdict(deque)

    def take(self, size: int, *, is_shared: bool) -> int:
        """Raises OSError when the system has no more to give."""
        size += -size % self.shared_step * is_shared
        step = max(ALIGNMENT, 1 << size.bit_length() >> 3)  # four sizes to a doubling
        block_size = -(-size // step) * step
        if block_size >= _RETURNED_FROM:
            block_size += -block_size % _RETURNED_FROM
        free = self._free[block_size, is_shared]
        if len(free) <= _RESTING_BLOCKS:
            try:
                free.extendleft(reversed(self._add_slab(block_size, is_shared)))
            except OSError:
                if not free:
                    raise
        return free.popleft()

    def give_back(self, block: int) -> None:
        slab = self._slab_at(block)
        assert slab
        if slab.block_size >= _RETURNED_FROM:
            self.space.discard(block, slab.block_size, is_shared=slab.is_shared)
        self._free[slab.block_size, slab.is_shared].append(block)

    def block_at(self, address: int) -> int:
        """The start of the block around an address, in use or not. 0 if the address is not ours."""
        slab = self._slab_at(address)
        return address - (address - slab.start) % slab.block_size if slab else 0

    def pages_around(self, address: int) -> tuple[int, int]:
        """Start and size of pages that are only ever discarded together: its block, or its slab of small ones."""
        slab = self._slab_at(address)
        assert slab
        if slab.block_size >= _RETURNED_FROM:
            return self.block_at(address), slab.block_size
        return slab.start, slab.end - slab.start + (slab.start - slab.end) % _RETURNED_FROM

    def is_shared(self, address: int) -> bool:
        slab = self._slab_at(address)
        return bool(slab and slab.is_shared)

    def _slab_at(self, address: int) -> _Slab | None:
        starts = self._starts
        place = bisect(starts, address)
        slab = self._slabs[starts[place - 1]] if place else None
        return slab if slab and address < slab.end else None

    def _add_slab(self, block_size: int, is_shared: bool) -> range:
        size = block_size * max(1, min(256, _SLAB // block_size))
        alignment = _SLAB if block_size >= _SLAB else _RETURNED_FROM
        room = size + alignment + -size % _RETURNED_FROM
        start = self.space.reserve(room, is_shared=is_shared, wants_huge_pages=block_size >= _SLAB)
        start += -start % alignment
        self._slabs[start] = _Slab(start, start + size, block_size, is_shared)
        self._starts = sorted(self._slabs)  # replaced whole, because readers take no lock
        return range(start, start + size, block_size)
