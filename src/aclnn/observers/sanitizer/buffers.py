"""Whether one of Python's own buffers still has the bytes that it had. It may be resized, closed or dropped."""

import array
import mmap
import sys
import weakref
from typing import Any

import numpy as np

from aclnn.observers.sanitizer.accesses import Owner
from aclnn.observers.sanitizer.findings import lock

RESIZABLE = (bytearray, array.array, mmap.mmap)

_BYTES_BETWEEN_SWEEPS = 16 << 20
_LEAST_BYTES = 4096


class _Held:
    """Stands in for a bytearray, which takes no weak reference. While that is held, its bytes go to nobody else."""

    def __init__(self, buffer: bytearray) -> None:
        self.buffer = buffer

    def references(self) -> int:
        return sys.getrefcount(self.buffer)


class _Bytearrays:
    def __init__(self) -> None:
        self._held: dict[int, _Held] = {}
        self._new_bytes = 0

    def hold(self, buffer: bytearray) -> _Held:
        with lock:
            if id(buffer) not in self._held:
                self._new_bytes += max(len(buffer), _LEAST_BYTES)
                if self._new_bytes > _BYTES_BETWEEN_SWEEPS:
                    self._let_go_of_dropped()
                self._held[id(buffer)] = _Held(buffer)
            return self._held[id(buffer)]

    def _let_go_of_dropped(self) -> None:
        ours = _Held(bytearray()).references()
        self._held = {key: held for key, held in self._held.items() if held.references() > ours}
        self._new_bytes = 0


_bytearrays = _Bytearrays()


def buffer_owner(buffer: Any) -> Owner:
    place = _place(buffer)
    reference = weakref.ref(_bytearrays.hold(buffer) if isinstance(buffer, bytearray) else buffer)

    def owner() -> object:
        alive = reference()
        if alive is None or _place(alive.buffer if isinstance(alive, _Held) else alive) != place:
            return None
        return True

    return owner


def _place(buffer: Any) -> tuple[int, int] | None:
    try:
        view = np.frombuffer(buffer, np.uint8)
    except ValueError:  # a map that has been closed
        return None
    return view.ctypes.data, view.size
