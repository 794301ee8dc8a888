"""Copies and fills. Each is checked when it is made, and holds its allocations until it has run."""

import ctypes
import mmap
from typing import NamedTuple

from aclnn.core import views
from aclnn.core.status import AclnnError, Status
from aclnn.device import memory
from aclnn.device.contexts import DeviceStream
from aclnn.observers.sanitizing import SANITIZING

if SANITIZING:
    from aclnn.observers.sanitizer.blocks import report_stray

_SMALL_BYTES = 1 << 16
_MS_ASYNC = 1
_msync = ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_void_p, ctypes.c_size_t, ctypes.c_int)(("msync", ctypes.CDLL(None)))


class Rows(NamedTuple):
    """One side of a transfer. A plain one is a single row."""

    address: int
    pitch: int
    allocation: memory.Allocation | None  # None: the client's own, pageable memory


class Copy:
    def __init__(self, target: int, target_pitch: int, source: int, source_pitch: int, width: int, height: int) -> None:
        self.target = _locate("dst", target, target_pitch, width, height)
        self.source = _locate("src", source, source_pitch, width, height)
        self.width, self.height = width, height

    def run(self) -> None:
        target, source, width, height = self.target, self.source, self.width, self.height
        if height == 1 or target.pitch == source.pitch == width:
            ctypes.memmove(target.address, source.address, width * height)
        else:
            written = views.raw_view(target.address, 1, (height, width), (target.pitch, 1), writable=True)
            written[...] = views.raw_view(source.address, 1, (height, width), (source.pitch, 1))

    def submit(self, stream: DeviceStream) -> None:
        sides = self.target.allocation, self.source.allocation
        if not any(side and side.device for side in sides):
            reason = "neither side is device memory, and a stream cannot copy from host to host"
            raise AclnnError(Status.ACL_ERROR_RT_FEATURE_NOT_SUPPORT, reason)
        if all(sides):
            stream.submit(self.run, is_small=self.width * self.height <= _SMALL_BYTES)
        else:  # as on a card, pageable memory is done with when the call returns
            stream.synchronize()
            self.run()


class Fill:
    def __init__(self, address: int, value: int, count: int) -> None:
        self.address, self.byte, self.count = address, value & 0xFF, count
        self.allocation = memory.holding(address, address + count)
        if self.allocation is None:
            raise _stray("devPtr", address, address + count)

    def run(self) -> None:
        ctypes.memset(self.address, self.byte, self.count)

    def submit(self, stream: DeviceStream) -> None:
        stream.submit(self.run, is_small=self.count <= _SMALL_BYTES)


def _locate(name: str, address: int, pitch: int, width: int, height: int) -> Rows:
    end = address + pitch * (height - 1) + width
    allocation = memory.holding(address, end)
    if allocation is None:
        if memory.is_ours(address) or memory.is_ours(end - 1):
            raise _stray(name, address, end)
        page = address - address % mmap.PAGESIZE
        if end >> 63 or _msync(page, end - page, _MS_ASYNC):  # does nothing, but fails where nothing is mapped
            if SANITIZING:
                report_stray(name, address, address, end)
            raise _refused(f"{name} needs {end - address} bytes from {address:#x}, which this process has not mapped")
    return Rows(address, pitch, allocation)


def _stray(name: str, start: int, end: int) -> AclnnError:
    if SANITIZING:
        report_stray(name, start, start, end)
    return _refused(memory.describe_stray(name, start, end))


def _refused(reason: str) -> AclnnError:
    return AclnnError(Status.ACL_ERROR_RT_PARAM_INVALID, reason)
