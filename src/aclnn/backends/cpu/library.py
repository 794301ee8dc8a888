"""The steps that NumPy does: sorting, triangular solves and factorisations. And the way to other devices."""

import os
import threading
from collections.abc import Callable
from functools import cache, partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from aclnn.backends.cpu.factorisations import FACTORISATIONS, factorise
from aclnn.backends.cpu.threads import blas_calls, get_num_threads
from aclnn.core import views
from aclnn.core.undisturbed import undisturbed
from aclnn.ir import exchanges
from aclnn.ir.graph import Routine
from aclnn.ir.kernels import Access

_SOLVED_AT_ONCE = 32
_SET_ON_IMPORT = "KMP_DUPLICATE_LIB_OK"  # by threadpoolctl, in an environment that is the program's


def run_routine(addresses: bytes, routine: Routine, accesses: tuple[Access, ...], unused: None) -> int:
    firsts = memoryview(addresses).cast("Q")
    arrays = [
        views.values(view, firsts[slot] + view.offset_bytes, writable=writes) for slot, view, writes, _ in accesses
    ]
    with np.errstate(all="ignore"):
        _ROUTINES[routine](*arrays)
    return 0


@cache
def _blas_libraries() -> list[Any]:
    with undisturbed():
        was_set = _SET_ON_IMPORT in os.environ
        from threadpoolctl import ThreadpoolController

        if not was_set:
            os.environ.pop(_SET_ON_IMPORT, None)
        return list(ThreadpoolController().select(user_api="blas").lib_controllers)


_programs_threads: dict[Any, int] = {}
"""BLAS has one setting for the whole process. It is ours while any routine runs, and is then put back from here."""


def _set_threads(blas: Any, count: int) -> None:
    blas.set_num_threads(count)
    # Newer threadpoolctl makes this thread the owner of OpenBLAS's setting, and then ignores every other.
    if hasattr(blas, "clear_controlling_thread"):
        blas.clear_controlling_thread()


def _in_blas(routine: Callable[..., object], *arrays: NDArray[Any]) -> None:
    libraries, wanted, call = _blas_libraries(), get_num_threads(), threading.Lock()
    try:
        with call:
            with blas_calls.gate:
                for blas in () if any(other.locked() for other in blas_calls.running) else libraries:
                    if (count := blas.num_threads) != wanted:
                        _programs_threads.setdefault(blas, count)
                        _set_threads(blas, wanted)
                        if blas.num_threads == count:  # another of the program's threads owns the setting
                            del _programs_threads[blas]
                blas_calls.running.append(call)
            routine(*arrays)
    finally:
        with blas_calls.gate:
            blas_calls.running = [other for other in blas_calls.running if other.locked()]
            if not blas_calls.running:
                for blas, count in _programs_threads.items():
                    _set_threads(blas, count)
                _programs_threads.clear()


def _argsort(x: NDArray[Any], out: NDArray[Any]) -> None:
    out[...] = np.argsort(x, axis=-1, kind="stable")


def _solve_lower(a: NDArray[Any], b: NDArray[Any], x: NDArray[Any]) -> None:
    """Forward substitution. A singular matrix gives infinities, where LAPACK's general solver would raise."""
    for top in range(0, a.shape[-1], _SOLVED_AT_ONCE):
        block = slice(top, min(top + _SOLVED_AT_ONCE, a.shape[-1]))
        x[..., block, :] = b[..., block, :] - a[..., block, :top] @ x[..., :top, :]
        for row in range(block.start, block.stop):
            x[..., row, :] /= a[..., row, row, None]
            below = slice(row + 1, block.stop)
            x[..., below, :] -= a[..., below, row, None] * x[..., None, row, :]


_ROUTINES: dict[Routine, Callable[..., None]] = {
    Routine.ARGSORT: _argsort,
    **{routine: partial(exchanges.carry_out, routine) for routine in exchanges.ROUTINES},
    Routine.SOLVE_LOWER: partial(_in_blas, _solve_lower),
    **{routine: partial(_in_blas, partial(factorise, factors)) for routine, factors in FACTORISATIONS.items()},
}
