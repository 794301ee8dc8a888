"""Memory for the length of one run. Some is kept for the next, since fresh pages cost more than most kernels do."""

import sys
from typing import NamedTuple

import numpy as np

_MOST_KEPT, _LARGEST_KEPT = 2, 64 << 20


class Room(NamedTuple):
    size: int
    address: int  # on a cache line
    owner: object


class Rooms:
    def __init__(self) -> None:
        self._kept: list[Room] = []

    def borrow(self, size: int) -> Room:
        """It holds zeros, or what an earlier borrower left."""
        try:
            if (room := self._kept.pop()).size >= size:
                return room
        except IndexError:
            pass
        size = size if size > _LARGEST_KEPT else 1 << (size - 1).bit_length()  # so that growing lengths seldom miss
        owner = np.zeros(min(size + 64, sys.maxsize), np.uint8)  # more would be a ValueError
        return Room(size, owner.__array_interface__["data"][0] + 63 & -64, owner)

    def give_back(self, room: Room) -> None:
        if room.size <= _LARGEST_KEPT and len(self._kept) < _MOST_KEPT:
            self._kept.append(room)
