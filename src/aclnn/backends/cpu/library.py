"""The steps that NumPy does: large matrix products, sorting and triangular solves."""

import os
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from aclnn.backends.cpu.threads import get_num_threads
from aclnn.core import views
from aclnn.ir.graph import Routine
from aclnn.ir.kernels import LibraryCall

_SOLVED_AT_ONCE = 32


class LibraryLaunch:
    def __init__(self, call: LibraryCall) -> None:
        self._routine = _ROUTINES[call.routine]
        self._accesses = [access for access in call.accesses if access]

    def __call__(self, addresses: bytes) -> int:
        firsts = memoryview(addresses).cast("Q")
        arrays = [
            views.values(view, firsts[slot] + view.offset_bytes, writable=writes)
            for slot, view, writes, _ in self._accesses
        ]
        with np.errstate(all="ignore"):
            self._routine(*arrays)
        return 0


class _BlasThreads:
    """BLAS has one setting for the whole process. It is ours while any product runs, and is then put back."""

    def __init__(self) -> None:
        from threadpoolctl import ThreadpoolController

        self._libraries = ThreadpoolController().select(user_api="blas").lib_controllers
        self._lock, self._users = threading.Lock(), 0
        self._changed: list[tuple[Any, int]] = []

    @contextmanager
    def limited(self) -> Iterator[None]:
        wanted = get_num_threads()
        with self._lock:
            if not self._users:
                self._changed = [(blas, count) for blas in self._libraries if (count := blas.num_threads) != wanted]
                for blas, _ in self._changed:
                    blas.set_num_threads(wanted)
            self._users += 1
        try:
            yield
        finally:
            with self._lock:
                self._users -= 1
                for blas, count in () if self._users else self._changed:
                    blas.set_num_threads(count)


_blas = cache(_BlasThreads)
os.register_at_fork(after_in_child=_blas.cache_clear)


def _matmul(a: NDArray[Any], b: NDArray[Any], out: NDArray[Any]) -> None:
    with _blas().limited():
        np.matmul(a, b, out=out)


def _argsort(x: NDArray[Any], out: NDArray[Any]) -> None:
    out[...] = np.argsort(x, axis=-1, kind="stable")


def _solve_lower(a: NDArray[Any], b: NDArray[Any], x: NDArray[Any]) -> None:
    """Forward substitution. A singular matrix gives infinities, where LAPACK's general solver would raise."""
    with _blas().limited():
        for top in range(0, a.shape[-1], _SOLVED_AT_ONCE):
            block = slice(top, min(top + _SOLVED_AT_ONCE, a.shape[-1]))
            x[..., block, :] = b[..., block, :] - a[..., block, :top] @ x[..., :top, :]
            for row in range(block.start, block.stop):
                x[..., row, :] /= a[..., row, row, None]
                below = slice(row + 1, block.stop)
                x[..., below, :] -= a[..., below, row, None] * x[..., None, row, :]


_ROUTINES: dict[Routine, Callable[..., None]] = {
    Routine.MATMUL: _matmul,
    Routine.ARGSORT: _argsort,
    Routine.SOLVE_LOWER: _solve_lower,
}
