"""Keeps forks and Ctrl-C out of work that could neither be resumed nor begun again: late imports, and LLVM."""

import ctypes
import os
import signal
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

lock = threading.RLock()
_renew = lock._at_fork_reinit  # type: ignore[attr-defined]
os.register_at_fork(before=lock.acquire, after_in_parent=lock.release, after_in_child=_renew)


@contextmanager
def undisturbed() -> Iterator[None]:
    """A fork waits for the block, since a child would wait for good for the locks that an import or LLVM holds.

    So does Ctrl-C, since llvmlite frees an object twice or keeps its lock if an exception comes between two lines.
    """
    with _ctrl_c_put_off(), lock:
        yield


@contextmanager
def _ctrl_c_put_off() -> Iterator[None]:
    handler, pressed = signal.getsignal(signal.SIGINT), []
    try:
        if callable(handler):
            # The frame is not kept, since LLVM's objects in it would be freed later, outside the block.
            _set_pythons_handler(lambda number, _: pressed.append(number))
    except ValueError:  # not the main thread, so no handler runs here
        handler = None
    try:
        yield
    finally:
        if callable(handler):
            _set_pythons_handler(handler)
            if pressed:
                handler(signal.SIGINT, sys._getframe())


def _set_pythons_handler(handler: Callable[[int, Any], object]) -> None:
    """Leaves the system's handler as it is, which a C program or library may have made its own."""
    system, sigaction = ctypes.create_string_buffer(256), ctypes.CDLL(None).sigaction
    sigaction(signal.SIGINT, None, system)
    signal.signal(signal.SIGINT, handler)
    sigaction(signal.SIGINT, system, None)
