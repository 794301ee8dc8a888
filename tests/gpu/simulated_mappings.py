"""The driver's reserved addresses and what is mapped to them, for the simulator.

They lie in a window that simulator.c knows. The host cannot touch them: the bytes are in a second window behind it.
"""

import ctypes
import mmap
from ctypes import POINTER, c_int, c_uint, c_uint64, c_void_p

import numpy as np

WINDOW, WINDOW_BYTES, GRANULE = 0x1300 << 32, 1 << 40, 2 << 20
OUT_OF_MEMORY = 2
_FIXED, _FIXED_UNLESS_TAKEN = 0x10, 0x100000
_mmap = ctypes.CFUNCTYPE(c_uint64, c_uint64, c_uint64, c_int, c_int, c_int, c_uint64)(("mmap", ctypes.CDLL(None)))


def _map(address, size, protection, how=_FIXED):
    assert _mmap(address, size, protection, mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS | how, -1, 0) == address


def is_in_window(address):
    return 0 <= address - WINDOW < WINDOW_BYTES


class SimulatedMappings:
    def __init__(self):
        self._reserved, self._physical, self._mapped, self._usable = WINDOW, {}, {}, set()

    def mapped_bytes(self, address, size):
        granules = range(address - address % GRANULE, address + size, GRANULE)
        assert self._usable.issuperset(granules), f"{size} bytes at {address:#x} are not mapped"
        return np.frombuffer((ctypes.c_char * size).from_address(address + WINDOW_BYTES), np.uint8)

    def cuMemGetAllocationGranularity(self, size: POINTER(c_uint64), kind: POINTER(c_int), option: c_int):
        size[0] = GRANULE

    def cuMemAddressReserve(
        self, address: POINTER(c_uint64), size: c_uint64, alignment: c_uint64, wish: c_uint64, flags: c_uint64
    ):
        assert size % GRANULE == wish % GRANULE == flags == 0
        if self._reserved == WINDOW:
            _map(WINDOW, 2 * WINDOW_BYTES, 0, _FIXED_UNLESS_TAKEN)
        if self._reserved + size > WINDOW + WINDOW_BYTES:
            return OUT_OF_MEMORY
        address[0], self._reserved = self._reserved, self._reserved + size

    def cuMemCreate(self, handle: POINTER(c_uint64), size: c_uint64, kind: POINTER(c_int), flags: c_uint64):
        assert size % GRANULE == 0 and kind[:4] == [1, 0, 1, self.context_stack[-1] - 0x100]
        if size + sum(self._mapped.values()) > self.free_bytes:
            return OUT_OF_MEMORY
        handle[0] = max(self._physical, default=0) + 1
        self._physical[handle[0]] = size

    def cuMemRelease(self, handle: c_uint64):
        del self._physical[handle]

    def cuMemMap(self, address: c_uint64, size: c_uint64, offset: c_uint64, handle: c_uint64, flags: c_uint64):
        assert size == self._physical[handle] == GRANULE and address % GRANULE == offset == 0
        assert WINDOW <= address < self._reserved and address not in self._mapped
        self._mapped[address] = size
        _map(address + WINDOW_BYTES, size, mmap.PROT_READ | mmap.PROT_WRITE)
        ctypes.memset(address + WINDOW_BYTES, 0xCD, 4096)

    def cuMemSetAccess(self, address: c_uint64, size: c_uint64, access: POINTER(c_int), count: c_uint64):
        granules = range(address, address + size, GRANULE)
        assert count == 1 and access[:3] == [1, self.context_stack[-1] - 0x100, 3] and set(granules) <= {*self._mapped}
        self._usable.update(granules)

    def cuMemUnmap(self, address: c_uint64, size: c_uint64):
        assert self._mapped.pop(address) == size
        self._usable.discard(address)
        _map(address + WINDOW_BYTES, size, 0)

    def cuMemcpy2DUnaligned(self, copy: c_void_p):
        words, sides = (c_uint64 * 16).from_address(copy), []
        width, height = words[14:]
        for x, y, kind, on_host, on_device, _, pitch in (words[:7], words[7:14]):
            assert x == y == 0 and width <= pitch < 1 << 31
            size, is_host = pitch * (height - 1) + width, {1: True, 2: False}[c_uint(kind).value]
            content = (ctypes.c_char * size).from_address(on_host) if is_host else self.bytes_at(on_device, size)
            sides.append(np.ndarray((height, width), np.uint8, content, strides=(pitch, 1)))
        assert not np.shares_memory(*sides)
        self.queues[0].append(lambda: np.copyto(sides[1], sides[0]))
