"""The worker threads. They have no Python state, and run only the code in `pool_code`."""

import ctypes
import os
import threading
from ctypes import c_int, c_size_t, c_void_p
from functools import cache

from aclnn.backends.cpu import jit, pool_code
from aclnn.backends.cpu.rooms import Rooms
from aclnn.backends.cpu.target import host_target
from aclnn.backends.cpu.threads import MOST_THREADS, get_num_threads, signals_blocked

_libc = ctypes.CDLL(None)
_calloc = ctypes.CFUNCTYPE(c_void_p, c_size_t, c_size_t)(("calloc", _libc))
# Not Python's threads, whose stacks a program may have made too small for a kernel.
_start_thread = ctypes.CFUNCTYPE(c_int, c_void_p, c_void_p, c_void_p, c_void_p)(("pthread_create", _libc))
# CPython's locks are the same on Linux and macOS, and need no GIL.
_new_lock = ctypes.PYFUNCTYPE(c_void_p)(("PyThread_allocate_lock", ctypes.pythonapi))
_acquire = ctypes.PYFUNCTYPE(c_int, c_void_p, c_int)(("PyThread_acquire_lock", ctypes.pythonapi))


@cache
def native_code() -> dict[str, int]:
    functions = {
        "PyThread_acquire_lock": _acquire,
        "PyThread_release_lock": ctypes.pythonapi.PyThread_release_lock,
        "sched_yield": _libc.sched_yield,
    }
    imports = {name: ctypes.cast(function, c_void_p).value or 0 for name, function in functions.items()}
    return jit.load(pool_code.pool_source(host_target()), ["run", "worker"], imports)


class _Pool:
    def __init__(self) -> None:
        # Never freed, because the workers outlive the interpreter.
        block = _calloc(1, pool_code.THREADS_START + (MOST_THREADS + 1) * pool_code.LINE)
        if not block:
            raise MemoryError
        self.state = block + -block % pool_code.LINE
        self.run = ctypes.CFUNCTYPE(ctypes.c_int64, *[c_void_p] * 8)(native_code()["run"])
        self.entry = native_code()["run"], self.state
        self.threads = 1
        self._lock = threading.Lock()

    def grow(self, threads: int) -> None:
        with self._lock, signals_blocked():
            for number in range(self.threads, threads):
                self.threads = number + 1  # first, so that an interruption cannot give one line to two workers
                line = self.state + pool_code.THREADS_START + number * pool_code.LINE
                wake_lock = _new_lock()
                _acquire(wake_lock, 0)
                fields = {pool_code.WAKE_LOCK: wake_lock, pool_code.POOL: self.state, pool_code.NUMBER: number}
                for offset, value in fields.items():
                    ctypes.c_uint64.from_address(line + offset).value = value
                # If the system refuses a thread, the others take its tasks.
                _start_thread(ctypes.byref(c_void_p()), None, native_code()["worker"], line)


private_rooms = Rooms()  # not the arenas: stale integers would be subnormals, which slow a product's spare lanes
_pool = cache(_Pool)
os.register_at_fork(after_in_child=_pool.cache_clear)


def grown_to(threads: int) -> _Pool:
    pool = _pool()
    if pool.threads < threads:
        pool.grow(threads)
    return pool


def run_tasks(stage: int, addresses: bytes, params: bytes, scratch: object, tasks: int, private_bytes: int = 0) -> int:
    """Runs a stage for each task, and gives the sum of the results. If the pool is busy, the caller works alone.

    With `private_bytes`, each thread has so much scratch of its own instead.
    """
    pool = grown_to(threads := min(tasks, get_num_threads()))
    if not private_bytes:
        return int(pool.run(pool.state, stage, addresses, params, scratch, tasks, threads, 0))
    room = private_rooms.borrow(private_bytes * threads)
    total: int = pool.run(pool.state, stage, addresses, params, room.address, tasks, threads, private_bytes)
    private_rooms.give_back(room)
    return total
