"""Reads and writes through the pointers that a client passes."""

import ctypes
import struct
import sys
from collections.abc import Callable, Sequence
from functools import cache, partial

# The whole address space as one buffer: several times faster than a ctypes object for each access.
_MEMORY = memoryview((ctypes.c_char * sys.maxsize).from_address(0)).cast("B")

Store = Callable[[int, float], None]
store_pointer: Store = partial(struct.Struct("P").pack_into, _MEMORY)
store_uint64: Store = partial(struct.Struct("Q").pack_into, _MEMORY)
store_int64: Store = partial(struct.Struct("q").pack_into, _MEMORY)
store_int32: Store = partial(struct.Struct("i").pack_into, _MEMORY)
store_float: Store = partial(struct.Struct("f").pack_into, _MEMORY)


def read_bytes(address: int, count: int) -> bytes:
    return _MEMORY[address : address + count].tobytes()


def new_int64_array(values: Sequence[int]) -> int:
    """An array that the client frees."""
    address = _array_allocator()(8 * len(values))
    if not address:
        raise MemoryError
    struct.pack_into(f"{len(values)}q", _MEMORY, address, *values)
    return address


@cache
def _array_allocator() -> Callable[[int], int]:
    """The client's own `operator new[]`, to match its `delete[]`. A C program has none, and uses `free`."""
    process = ctypes.CDLL(None)
    name = "_Znam" if hasattr(process, "_Znam") else "malloc"
    return ctypes.CFUNCTYPE(ctypes.c_void_p, ctypes.c_size_t)((name, process))
