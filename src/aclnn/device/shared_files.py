"""Files in memory that another device process of the same user can open by a key. They go with their last user."""

import os
import re
import resource
import weakref
from contextlib import suppress

from aclnn.core.status import AclnnError, Status
from aclnn.device.memory_files import memory_file

_KEY = re.compile(r"(\d{1,10})\.(\d{1,10})\.([0-9a-f]{32})")


class SharedFile:
    def __init__(self, descriptor: int, token: str) -> None:
        self.descriptor, self._token = descriptor, token
        weakref.finalize(self, os.close, descriptor).atexit = False

    @property
    def key(self) -> str:
        """It holds for as long as this object lives."""
        return f"{own_pid()}.{self.descriptor}.{self._token}"


def own_pid() -> int:
    """As /proc counts, which may be in another namespace."""
    return int(os.readlink("/proc/self"))


def new_shared_file() -> SharedFile:
    most = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))  # PyTorch alone shares up to 1,000 events
    token = os.urandom(16).hex()
    return SharedFile(memory_file(f"aclnn-{token}"), token)


def open_shared_file(key: str, name: str) -> SharedFile:
    """`name` is that of the argument. The token is checked first, since the numbers may be another file's by now."""
    if found := _KEY.fullmatch(key):
        pid, descriptor, token = found.groups()
        with suppress(OSError):
            place = os.open(f"/proc/{pid}/fd/{descriptor}", os.O_PATH)
            try:
                if os.readlink(path := f"/proc/self/fd/{place}").startswith(f"/memfd:aclnn-{token}"):
                    return SharedFile(os.open(path, os.O_RDWR), token)
            finally:
                os.close(place)
    reason = f"{name} names nothing that a process of this user shares; it may have closed it, or ended"
    raise AclnnError(Status.ACL_ERROR_RT_PARAM_INVALID, reason)
