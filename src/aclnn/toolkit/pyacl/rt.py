"""Devices, contexts, streams, events and memory."""

import ctypes
import itertools
import operator
from collections.abc import Callable, Sequence
from typing import Any

from . import _calls

_functions = _calls.functions_of("acl.rt")
globals().update(_functions)
__getattr__ = _calls.lacking("acl.rt")

_LONGEST_KEY = 1023
_numbers = itertools.count(1)
_callbacks: dict[int, tuple[Callable[[Any], object], Any]] = {}


def _call_back(number: int) -> None:
    function, data = _callbacks[number]  # it stays if it was captured, since each replay calls it
    if number % 2:
        del _callbacks[number]
    function(data)


_C_CALLBACK = ctypes.CFUNCTYPE(None, ctypes.c_void_p)(_call_back)


def launch_callback(fn: Callable[[Any], object], user_data: Any, block_type: int, stream: int) -> int:
    if not callable(fn):
        raise TypeError(f"acl.rt.launch_callback needs a function, not {type(fn).__name__}")
    handle, capturing, graph = ctypes.c_uint64(operator.index(stream)), ctypes.c_int32(), ctypes.c_uint64()
    _calls.raw("aclmdlRICaptureGetInfo", handle, ctypes.byref(capturing), ctypes.byref(graph))
    number = 2 * next(_numbers) + (not capturing.value)
    _callbacks[number] = fn, user_data
    address = ctypes.cast(_C_CALLBACK, ctypes.c_void_p).value
    status: int = _functions["launch_callback"](address, number, block_type, stream)
    if status:
        del _callbacks[number]
    return status


def get_primary_ctx_state(device_id: int) -> tuple[int, int, int]:
    """Whether it is active, its reserved flags, and the status."""
    active = ctypes.c_int32()
    status = _calls.raw("aclrtGetPrimaryCtxState", operator.index(device_id), None, ctypes.byref(active))
    return active.value, 0, status


def ipc_mem_get_export_key(dev_ptr: int, size: int, key_length: int, flags: int) -> tuple[str, int]:
    if not 0 <= key_length <= _LONGEST_KEY:
        raise ValueError(f"key_length is {key_length}, but must be from 0 to {_LONGEST_KEY}")
    key = ctypes.create_string_buffer(key_length + 1)
    status = _functions["ipc_mem_get_export_key"](dev_ptr, size, ctypes.addressof(key), key_length, flags)
    return key.value.decode(), status


def ipc_mem_set_import_pid(key: str, pids: Sequence[int]) -> int:
    listed = (ctypes.c_int32 * len(pids))(*pids)
    return _calls.raw("aclrtIpcMemSetImportPid", key.encode(), listed, ctypes.c_size_t(len(pids)))
