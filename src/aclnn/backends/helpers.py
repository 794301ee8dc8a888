"""Threads that compile what will soon be needed.

They are only for a process of our own, which Ctrl-C does not reach, and which exits without waiting for them.
"""

import os
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from queue import SimpleQueue
from typing import Any

from aclnn.backends.cpu.threads import get_num_threads, usable_cores
from aclnn.core.undisturbed import undisturbed

_MOST_AT_ONCE = 8

at_once = 0
"""How many threads may be in LLVM together. 0: there are no helpers."""

_seats: SimpleQueue[int]
_forking: threading.Lock
_new_pool: Callable[[int, str], Any]


def employ() -> None:
    """To be called before anything is compiled."""
    # Not at the top: a user's process may come here first while it exits or forks, and this import survives neither.
    from concurrent.futures import ThreadPoolExecutor

    global at_once, _new_pool
    _new_pool = ThreadPoolExecutor
    at_once = min(usable_cores(), _MOST_AT_ONCE)
    _renew_seats()
    # Later than the hooks of `undisturbed`, so that a fork has the seats first.
    os.register_at_fork(before=_take_seats, after_in_parent=_free_seats, after_in_child=_renew_seats)


def _take_seats() -> None:
    _forking.acquire()
    for _ in range(at_once):
        _seats.get()


def _free_seats() -> None:
    for number in range(at_once):
        _seats.put(number)
    _forking.release()


def _renew_seats() -> None:
    global _seats, _forking
    _seats, _forking = SimpleQueue(), threading.Lock()
    _forking.acquire()
    _free_seats()
    _threads.cache_clear()


@contextmanager
def seat() -> Iterator[int]:
    """To be held while in LLVM. No other thread has its number meanwhile, and a fork waits."""
    if not at_once:
        with undisturbed():
            yield 0
        return
    with _forking:  # or the helpers could keep a fork waiting for as long as they have work
        number = _seats.get()
    try:
        yield number
    finally:
        _seats.put(number)


def begin(work: Callable[..., object], *arguments: Any) -> None:
    """Whoever needs the result does the work too, and so meets any error."""
    if at_once > 1:
        _threads().submit(lambda: get_num_threads() > 1 and work(*arguments))


@cache
def _threads() -> Any:
    return _new_pool(2 * at_once, "aclnn-compiler")  # some only wait for a form that another has begun
