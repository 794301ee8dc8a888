"""Keeps forks and Ctrl-C out of work that could neither be resumed nor begun again: late imports, and LLVM."""

import os
import signal
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager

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
        if callable(handler):  # not in a C program, whose signals are its own
            # The frame is not kept, since LLVM's objects in it would be freed later, outside the block.
            signal.signal(signal.SIGINT, lambda number, _: pressed.append(number))
    except ValueError:  # not the main thread, so no handler runs here
        handler = None
    try:
        yield
    finally:
        if callable(handler):
            signal.signal(signal.SIGINT, handler)
            if pressed:
                handler(signal.SIGINT, sys._getframe())
