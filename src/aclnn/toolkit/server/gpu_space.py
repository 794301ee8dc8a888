"""Device memory at addresses of a GPU. The client holds the same range with no access, as it does without one."""

import errno
import os
from contextlib import suppress
from functools import cached_property

from aclnn.backends.cuda.mappings import Mappings
from aclnn.core.status import AclnnError
from aclnn.device.gpu_residence import the_gpu
from aclnn.toolkit.protocol import Order
from aclnn.toolkit.server.address_space import SPACE
from aclnn.toolkit.server.channel import thread

_FIRST_CHOICE = 0x1300_0000_0000
_ATTEMPTS = 32
_LARGEST = 1 << 62


class GpuSpace:
    """What the client can reach stays in the host's memory."""

    def __init__(self) -> None:
        self._next_choice, self._owner = _FIRST_CHOICE, 0

    @cached_property
    def _mappings(self) -> Mappings:
        self._owner = os.getpid()
        return Mappings(the_gpu())

    def reserve(self, size: int, *, is_shared: bool, wants_huge_pages: bool) -> int:
        if is_shared:
            return SPACE.reserve(size, is_shared=True, wants_huge_pages=wants_huge_pages)
        with the_gpu().current():
            for _ in range(_ATTEMPTS * (size < _LARGEST)):  # a range that the client uses stays ours, and unused
                start = self._mappings.reserve(size, self._next_choice)
                self._next_choice = start + size
                if thread.mailbox.ask(Order.RESERVE, start, size) == start:
                    return start
        raise OSError(errno.ENOMEM, "no addresses are free both in the client and on the GPU")

    def commit(self, start: int, size: int, *, is_shared: bool) -> None:
        if not is_shared:
            with the_gpu().current():
                self._mappings.commit(start, size)

    def discard(self, start: int, size: int, *, is_shared: bool) -> None:
        if is_shared:
            SPACE.discard(start, size, is_shared=True)
        elif os.getpid() == self._owner:
            with suppress(AclnnError), the_gpu().current():  # a finaliser has no one to tell; the next command will
                self._mappings.discard(start, size)
