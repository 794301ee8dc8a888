"""The device process's side of client/guards.c."""

import mmap
import struct

from aclnn.device import memory
from aclnn.observers import origins
from aclnn.observers.sanitizer import pinned
from aclnn.toolkit.protocol import Order, Service
from aclnn.toolkit.server import channel
from aclnn.toolkit.server.serving import Call, calls

_ADDRESS = struct.Struct("8xQ")
_PROTECTION = struct.Struct("QQQ")


def guard_pinned_memory() -> None:
    memory.round_shared_blocks_to(mmap.PAGESIZE)
    pinned.protectors.append(_protect)
    calls[Service.TOUCH] = Call(("the host's code", None), _check_touch)


def _protect(address: int, size: int, protection: int) -> None:
    """As with text, whichever thread is next to get a reply carries it out."""
    channel.have_printed(Order.PROTECT, _PROTECTION.pack(address, size, protection))


def _check_touch(message: bytes) -> int:
    return int(pinned.check_touch(origins.thread.call, *_ADDRESS.unpack(message)))
