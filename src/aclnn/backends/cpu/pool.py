"""The worker threads, and how many of them a launch may use."""

import ctypes
import operator
import os
import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache

from aclnn.core.status import invalid

MOST_THREADS = 256

_chosen_threads: int | None = None


def set_num_threads(count: int) -> None:
    """Sets how many threads one call may use, the caller's included. Results never depend on it."""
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
    return min(int(given) if given else _usable_cores(), MOST_THREADS)


def _usable_cores() -> int:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    try:
        with open("/sys/fs/cgroup/cpu.max") as file:  # a container's share of a large machine
            quota, period = map(int, file.read().split())
    except (OSError, ValueError):
        return cores
    return max(1, min(cores, -(-quota // period)))


def _python_function(name: str, result: type | None, *arguments: type) -> Callable[..., int]:
    return ctypes.PYFUNCTYPE(result, *arguments)((name, ctypes.pythonapi))


@cache
def _native_code() -> dict[str, int]:
    from aclnn.backends.cpu import jit, pool_code
    from aclnn.backends.cpu.target import host_target

    # CPython's own locks and threads are the same on Linux and macOS, and need no GIL.
    functions = {name: getattr(ctypes.pythonapi, name) for name in ("PyThread_acquire_lock", "PyThread_release_lock")}
    functions["sched_yield"] = ctypes.CDLL(None).sched_yield
    imports = {name: ctypes.cast(function, ctypes.c_void_p).value or 0 for name, function in functions.items()}
    return jit.load(pool_code.pool_source(host_target()), ["run", "worker"], imports)


class _Pool:
    def __init__(self) -> None:
        from aclnn.backends.cpu import pool_code

        # Never freed, because the workers outlive the interpreter.
        allocate = _python_function("PyMem_RawCalloc", ctypes.c_void_p, ctypes.c_size_t, ctypes.c_size_t)
        block = allocate(1, pool_code.THREADS_START + (MOST_THREADS + 1) * pool_code.LINE)
        self.state = block + -block % pool_code.LINE
        self.run = ctypes.CFUNCTYPE(ctypes.c_int64, *[ctypes.c_void_p] * 7)(_native_code()["run"])
        self.threads = 1
        self._lock = threading.Lock()

    def grow(self, threads: int) -> None:
        from aclnn.backends.cpu import pool_code

        pointer = ctypes.c_void_p
        start_thread = _python_function("PyThread_start_new_thread", ctypes.c_ulong, pointer, pointer)
        with self._lock, signals_blocked():
            for number in range(self.threads, threads):
                line = self.state + pool_code.THREADS_START + number * pool_code.LINE
                wake_lock = _python_function("PyThread_allocate_lock", pointer)()
                _python_function("PyThread_acquire_lock", ctypes.c_int, pointer, ctypes.c_int)(wake_lock, 0)
                fields = {pool_code.WAKE_LOCK: wake_lock, pool_code.POOL: self.state, pool_code.NUMBER: number}
                for offset, value in fields.items():
                    ctypes.c_uint64.from_address(line + offset).value = value
                # If the system refuses a thread, the others take its tasks.
                start_thread(_native_code()["worker"], line)
                self.threads = number + 1


@contextmanager
def signals_blocked() -> Iterator[None]:
    """Threads started here leave asynchronous signals to the program's own threads."""
    faults = {signal.SIGSEGV, signal.SIGBUS, signal.SIGILL, signal.SIGFPE}
    before = signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals() - faults)
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, before)


_pool = cache(_Pool)
os.register_at_fork(after_in_child=_pool.cache_clear)


def run_tasks(stage: int, addresses: bytes, params: bytes, scratch: object, tasks: int) -> int:
    """Runs a stage for each task, and gives the sum of the results. If the pool is busy, the caller works alone."""
    pool, threads = _pool(), min(tasks, _chosen_threads or _default_threads())
    if pool.threads < threads:
        pool.grow(threads)
    total: int = pool.run(pool.state, stage, addresses, params, scratch, tasks, threads)
    return total
