"""Places the temporaries in one block of memory, where those that are never needed together share bytes."""

from bisect import bisect
from collections.abc import Sequence
from heapq import heappop, heappush

from aclnn.ir.kernels import Pass

ALIGNMENT = 64


def placed(own: Sequence[bytes | int], passes: Sequence[Pass], tensors: int) -> tuple[tuple[bytes | int, ...], int]:
    """Each size in `own` becomes the offset of the lowest gap that is free from its first pass to its last.

    The size of the arena comes with them.
    """
    lives: dict[int, list[int]] = {}
    for number, each in enumerate(passes):
        for access in each.accesses:
            if access and access.slot >= tensors:
                lives.setdefault(access.slot - tensors, []).append(number)
    places = [entry if isinstance(entry, bytes) else 0 for entry in own]
    alive: list[tuple[int, int, int, int]] = []  # a heap of the last pass, the slot, the start and the end
    arena, total = _Arena(), 0
    for slot, uses in lives.items():
        if isinstance(size := own[slot], bytes):
            continue
        while alive and alive[0][0] < uses[0]:
            arena.free(*heappop(alive)[2:])
        padded = size + -size % ALIGNMENT
        places[slot] = start = arena.take(padded)
        heappush(alive, (uses[-1], slot, start, start + padded))
        total = max(total, start + size)
    return tuple(places), total


class _Arena:
    def __init__(self) -> None:
        self._gaps: list[tuple[int, int]] = []  # in order, and none touches another or the top
        self._top = 0

    def take(self, size: int) -> int:
        for number, (start, end) in enumerate(self._gaps):
            if start + size <= end:
                self._gaps[number : number + 1] = [(start + size, end)] if start + size < end else []
                return start
        start, self._top = self._top, self._top + size
        return start

    def free(self, start: int, end: int) -> None:
        gaps = self._gaps
        number = bisect(gaps, (start, end))
        if number < len(gaps) and gaps[number][0] == end:
            end = gaps.pop(number)[1]
        if number and gaps[number - 1][1] == start:
            number -= 1
            start = gaps.pop(number)[0]
        if end == self._top:
            self._top = start
        else:
            gaps.insert(number, (start, end))
