"""Between Python's objects and addresses, and threads for callbacks."""

import ctypes
import errno
import math
import operator
import threading
import traceback
import warnings
from collections.abc import Callable
from typing import Any

from . import _calls

__getattr__ = _calls.lacking("acl.util")

_NUMPY_CODES = dict(zip([*range(17), 23], "?bBhHiIlLqQfdgFDGe", strict=True))  # by NumPy's numbers for its types
_threads: dict[int, tuple[threading.Thread, list[Exception], threading.Event]] = {}


def bytes_to_ptr(data: bytes) -> int:
    if not isinstance(data, bytes):
        raise ValueError(f"acl.util.bytes_to_ptr needs bytes, not {type(data).__name__}")
    return ctypes.cast(ctypes.c_char_p(data), ctypes.c_void_p).value or 0


def ptr_to_bytes(ptr: int, size: int) -> bytes:
    return bytes(_memory_at(ptr, size))


def numpy_to_ptr(data: Any) -> int:
    if not _array(data).flags.c_contiguous:
        warnings.warn("the array is not contiguous; use acl.util.numpy_contiguous_to_ptr", stacklevel=2)
    return int(data.ctypes.data)


def numpy_contiguous_to_ptr(data: Any) -> tuple[int, Any]:
    """With the array that must be kept for as long as the address is used."""
    whole = data if _array(data).flags.c_contiguous else data.copy("C")
    return whole.ctypes.data, whole


def ptr_to_numpy(ptr: int, shape: tuple[int, ...], type_num: int) -> Any:
    """A view of that memory."""
    import numpy as np

    if type_num not in _NUMPY_CODES:
        raise ValueError(f"{type_num} is not NumPy's number for a type of numbers")
    dtype = np.dtype(_NUMPY_CODES[type_num])
    return np.ndarray(shape, dtype, _memory_at(ptr, math.prod(shape) * dtype.itemsize))


def _array(data: Any) -> Any:
    import numpy as np

    if not isinstance(data, np.ndarray):
        raise ValueError(f"this needs a NumPy array, not {type(data).__name__}")
    return data


def _memory_at(ptr: int, size: int) -> Any:
    if size and not ptr:
        raise ValueError("the address is null")
    return (ctypes.c_char * operator.index(size)).from_address(operator.index(ptr))


def start_thread(fn: Callable[..., object], args: Any) -> tuple[int, int]:
    """Gives the id that `rt.subscribe_report` takes, and a status."""
    if not callable(fn):
        raise TypeError(f"acl.util.start_thread needs a function, not {type(fn).__name__}")
    failures: list[Exception] = []
    stopping = threading.Event()

    def run() -> None:
        try:
            fn(*[args] * (args is not None))
        except Exception as error:
            failures.append(error)
            traceback.print_exc()
        stopping.wait()  # or a later thread could be given its id

    thread = threading.Thread(target=run, daemon=True)
    thread.start()
    assert thread.ident
    _threads[thread.ident] = thread, failures, stopping
    return thread.ident, 0


def stop_thread(thread_id: int) -> int:
    """Waits until it ends."""
    if thread_id not in _threads:
        return errno.ESRCH
    thread, failures, stopping = _threads.pop(thread_id)
    stopping.set()
    thread.join()
    for error in failures:
        raise RuntimeError(f"the thread failed with {error!r}") from error
    return 0
