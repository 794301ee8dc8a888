"""Tells the C libraries, if this process has loaded them, which chip `aclnn.soc` has chosen.

They cannot ask, since their caller may be a C++ thread for which the GIL's holder waits. See toolkit/client/python.c.
"""

import ctypes
import os
import threading
from collections.abc import Callable
from contextlib import suppress
from functools import cache

follower = 0
"""The address of the libraries' `aclnn_follow`. They set this themselves if they are loaded after this module."""

newest: dict[int, int] = {}
"""The code of the chip of each thread's newest open block, and under 0 that of the newest of all."""

_open_blocks: dict[object, tuple[int, int]] = {}  # each one's thread and code, the oldest first


def announce_start(block: object, code: int) -> None:
    _open_blocks[block] = threading.get_ident(), code
    _announce()


def announce_end(block: object) -> None:
    _open_blocks.pop(block, None)
    _announce()


def _announce() -> None:
    global newest
    told = None
    while told != (blocks := list(_open_blocks.values())):  # again, if another thread came between
        newest, told = {key: code for thread, code in blocks for key in (thread, 0)}, blocks
        if address := follower or _already_loaded():
            _function_at(address)(newest.get(threading.get_ident(), 0), newest.get(0, 0))


@cache
def _already_loaded() -> int:
    with suppress(OSError):
        return ctypes.cast(ctypes.CDLL("libacl_client.so", os.RTLD_NOLOAD).aclnn_follow, ctypes.c_void_p).value or 0
    return 0


@cache
def _function_at(address: int) -> Callable[[int, int], None]:
    return ctypes.PYFUNCTYPE(None, ctypes.c_uint32, ctypes.c_uint32)(address)
