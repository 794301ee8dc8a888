"""Files that live in memory alone."""

import ctypes
import os

_CLOSE_ON_EXEC = 1


def memory_file(name: str) -> int:
    """The Pythons of conda and uv are built for an older C library, and so have no `os.memfd_create`."""
    file: int = ctypes.CDLL(None, use_errno=True).memfd_create(name.encode(), _CLOSE_ON_EXEC)
    if file < 0:
        raise OSError(number := ctypes.get_errno(), os.strerror(number))
    return file
