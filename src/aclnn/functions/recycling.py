"""Memory for large results. It starts on a page, and some is kept when its array dies.

The system zeroes each new page, which costs more than most kernels do. It may take back what is kept.
"""

import mmap
import weakref
from collections import deque
from contextlib import suppress
from typing import Any

import numpy as np

RECYCLED_FROM = 256 << 10  # bytes
_MOST_BLOCKS, _MOST_BYTES = 16, 256 << 20
HUGE_PAGE = 2 << 20
_LENT_BACK_FROM = 16 << 20

_kept: deque[mmap.mmap] = deque(maxlen=_MOST_BLOCKS)
"""The latest last. Any thread, and the garbage collector, may change it between two steps of another.

`list` copies it in one step. `tuple` allocates after it has begun, which may start the collector.
"""
_lent: dict[int, tuple[object, mmap.mmap]] = {}


def recycled_bytes(size: int) -> "np.ndarray[Any, Any]":
    """Uninitialised. Every view keeps this array alive."""
    grain = HUGE_PAGE if size > HUGE_PAGE else 1 << size.bit_length() - 3
    block = _block_of(size + -size % grain)
    array = np.frombuffer(block, np.uint8, size)
    watcher = weakref.ref(array, _keep)
    _lent[id(watcher)] = watcher, block
    return array


def _block_of(size: int) -> mmap.mmap:
    for block in reversed(list(_kept)):
        if len(block) == size:
            try:
                _kept.remove(block)
            except (ValueError, IndexError):
                continue
            return block
    try:
        block = mmap.mmap(-1, size, mmap.MAP_PRIVATE)
    except (OSError, OverflowError):
        raise MemoryError from None
    if size > HUGE_PAGE:
        _advise(block, "MADV_HUGEPAGE")
    return block


def _keep(watcher: object) -> None:
    _, block = _lent.pop(id(watcher))
    if len(block) <= _MOST_BYTES:
        if len(block) >= _LENT_BACK_FROM:
            _advise(block, "MADV_FREE")
        _kept.append(block)
        while sum(map(len, list(_kept))) > _MOST_BYTES:
            with suppress(IndexError):
                _kept.popleft()


def _advise(block: mmap.mmap, advice: str) -> None:
    """Not every system knows each."""
    with suppress(AttributeError, OSError):
        block.madvise(getattr(mmap, advice))
