"""How many threads a launch may use, and what our threads owe the rest of the process."""

import operator
import os
import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache

from aclnn.core.status import invalid

MOST_THREADS = 256

_chosen_threads: int | None = None


def set_num_threads(count: int) -> None:
    """Sets how many threads one call may use, the caller's included. Only LAPACK's results may depend on it."""
    global _chosen_threads
    count = operator.index(count)
    if count < 1:
        raise invalid(f"the number of threads is {count}, but must be at least 1")
    _chosen_threads = min(count, MOST_THREADS)


def get_num_threads() -> int:
    """The number from `set_num_threads`, else from ACLNN_NUM_THREADS, else the cores that this process may use."""
    return _chosen_threads or _default_threads()


@cache
def _default_threads() -> int:
    given = os.environ.get("ACLNN_NUM_THREADS", "").strip()
    if given and not (given.isdecimal() and int(given) > 0):
        raise invalid(f"ACLNN_NUM_THREADS is {given!r}, but must be a positive whole number")
    return min(int(given) if given else usable_cores(), MOST_THREADS)


@cache
def usable_cores() -> int:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    try:
        with open("/sys/fs/cgroup/cpu.max") as file:  # a container's share of a large machine
            quota, period = map(int, file.read().split())
    except (OSError, ValueError):
        return cores
    return max(1, min(cores, -(-quota // period)))


@contextmanager
def signals_blocked() -> Iterator[None]:
    """Threads started here leave asynchronous signals to the program's own threads."""
    faults = {signal.SIGSEGV, signal.SIGBUS, signal.SIGILL, signal.SIGFPE}
    before = signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals() - faults)
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, before)


class BlasCalls:
    """The calls that are inside BLAS. A fork waits for them, since OpenBLAS hangs if it stops its threads under one.

    Each holds a lock of its own, which unlike a count is right wherever Ctrl-C comes.
    """

    def __init__(self) -> None:
        self.gate = threading.RLock()
        """Held to change `running`. A call has let go of its own lock before it asks for this again."""
        self.running: list[threading.Lock] = []
        renew = self.gate._at_fork_reinit  # type: ignore[attr-defined]
        os.register_at_fork(before=self._shut, after_in_parent=self.gate.release, after_in_child=renew)

    def _shut(self) -> None:
        self.gate.acquire()
        for call in self.running:
            with call:
                pass


blas_calls = BlasCalls()  # here, since a fork that has begun would miss one made with the first product
