"""A cache that is bounded in bytes."""

import os
import random
import threading
from collections.abc import Hashable
from typing import Any, TypeVar

T = TypeVar("T")


class Cache(dict[Hashable, T]):
    """Read it as a dictionary, which costs a hit nothing.

    Victims are drawn at random. Under a loop that is a little too long, dropping the oldest would never hit at all.
    """

    def __init__(self, most_bytes: int) -> None:
        self.most_bytes = most_bytes
        self._chance = random.Random(0).random
        self._reset()
        os.register_at_fork(after_in_child=lambda: self._reset() if self._lock.locked() else None)

    def _reset(self) -> None:
        super().clear()
        self._lock = threading.Lock()
        self._charges: list[tuple[Hashable, int]] = []
        self.bytes = 0

    def clear(self) -> None:
        with self._lock:
            super().clear()
            self._charges, self.bytes = [], 0

    def is_lucky(self) -> bool:
        """True now and then. What is cheap to make is kept only then, so that mostly what comes again is kept."""
        return self._chance() < 1 / 32

    def has_room_for(self, size: int) -> bool:
        return size <= self.most_bytes // 8

    def keep(self, key: Hashable, value: T, size: int) -> None:
        """Keeping a key again adds to its size. A call never waits here: if another is at work, nothing is kept."""
        if not self.has_room_for(size) or self._lock.locked():
            return
        with self._lock:
            charges = self._charges
            while charges and self.bytes + size > self.most_bytes:
                victim = int(self._chance() * len(charges))
                charges[victim], charges[-1] = charges[-1], charges[victim]
                dropped, freed = charges.pop()
                self.bytes -= freed
                self.pop(dropped, None)
            self.bytes += size
            charges.append((key, size))
            self[key] = value


def bytes_in(tree: Any) -> int:
    """Roughly what nested tuples and dictionaries of numbers and bytes hold on to. Anything else counts as shared."""
    if isinstance(tree, dict):
        return bytes_in(tuple(tree.values()))
    if isinstance(tree, tuple):
        if len(tree) > 8 and type(tree[0]) is type(tree[-1]) in (int, float, bool):
            return 64 + 40 * len(tree)
        return 64 + sum(map(bytes_in, tree))
    return 48 + len(tree) if isinstance(tree, bytes | str) else 16
