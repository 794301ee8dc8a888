"""NVIDIA's cuBLAS, from its own wheel. It is loaded for the first large product."""

import ctypes
import os
import threading
from ctypes import c_double, c_float, c_int, c_int64, c_size_t, c_void_p
from functools import cache
from typing import Any, NamedTuple

from aclnn.backends.cuda.driver import Device
from aclnn.core.dtypes import DType
from aclnn.core.status import AclnnError, Status

WORKSPACE_BYTES = 32 << 20
_TYPES = {DType.FLOAT: 0, DType.DOUBLE: 1, DType.FLOAT16: 2, DType.INT8: 3, DType.INT32: 10, DType.BF16: 14}
_SUMS: dict[DType, tuple[int, Any]] = {
    DType.FLOAT: (68, c_float),
    DType.DOUBLE: (70, c_double),
    DType.INT32: (72, c_int),
}
"""The compute type, which is never TF32, and the type of alpha and beta."""
_NO_NARROW_PARTIAL_SUMS, _ANY_ALGORITHM, _ALLOCATION_FAILED = 16, -1, 3
_MATRIX = c_void_p, c_int, c_int, c_int64
_PARAMETERS = {
    "cublasCreate_v2": [c_void_p],
    "cublasSetMathMode": [c_void_p, c_int],
    "cublasSetStream_v2": [c_void_p, c_void_p],
    "cublasSetWorkspace_v2": [c_void_p, c_void_p, c_size_t],
    "cublasGemmStridedBatchedEx": [
        *(c_void_p, c_int, c_int, c_int, c_int, c_int),
        *(c_void_p, *_MATRIX, *_MATRIX, c_void_p, *_MATRIX),
        *(c_int, c_int, c_int),
    ],
}


class Layout(NamedTuple):
    """Of a batch of matrices, whose columns are runs of memory unless they are `transposed`."""

    dtype: DType
    lead: int
    stride: int
    transposed: bool = False


class Multiplication(NamedTuple):
    """In cuBLAS's terms: c [m, n] is a [m, k] times b [k, n]."""

    sizes: tuple[int, int, int]  # m, n and k
    batch: int
    layouts: tuple[Layout, Layout, Layout]
    summed_in: DType


def library_path() -> str:
    try:
        from cuda.pathfinder import load_nvidia_dynamic_lib

        return str(load_nvidia_dynamic_lib("cublas").abs_path)
    except (ImportError, RuntimeError):
        reason = "large products on a GPU need NVIDIA's cuBLAS: install aclnn with its extra 'cuda'"
        raise AclnnError(Status.ACL_ERROR_RT_FEATURE_NOT_SUPPORT, reason) from None


class Cublas:
    """One handle, for the current context. Each call brings its own stream and workspace."""

    def __init__(self) -> None:
        self._library, self._handle, self._lock = ctypes.CDLL(library_path()), c_void_p(), threading.Lock()
        for name, parameters in _PARAMETERS.items():
            getattr(self._library, name).argtypes = parameters
        self._call("cublasCreate_v2", ctypes.byref(self._handle))
        self._call("cublasSetMathMode", self._handle, _NO_NARROW_PARTIAL_SUMS)

    def _call(self, name: str, *arguments: object) -> None:
        status = getattr(self._library, name)(*arguments)
        if status == _ALLOCATION_FAILED:
            raise AclnnError(Status.ACL_ERROR_RT_MEMORY_ALLOCATION, f"the GPU is out of memory ({name} found none)")
        if status:
            raise AclnnError(Status.ACL_ERROR_RT_DRV_INTERNAL_ERROR, f"cuBLAS failed ({name} gave status {status})")

    def multiply(self, product: Multiplication, addresses: list[int], workspace: int, stream: int) -> None:
        (sums, number), layouts, handle = _SUMS[product.summed_in], product.layouts, self._handle
        a, b, c = (
            (at, _TYPES[each.dtype], each.lead, each.stride) for at, each in zip(addresses, layouts, strict=True)
        )
        shapes = layouts[0].transposed, layouts[1].transposed, *product.sizes
        operands = ctypes.byref(number(1)), *a, *b, ctypes.byref(number(0)), *c
        with self._lock:
            self._call("cublasSetStream_v2", handle, stream)  # which forgets the workspace
            self._call("cublasSetWorkspace_v2", handle, workspace, WORKSPACE_BYTES)
            self._call("cublasGemmStridedBatchedEx", handle, *shapes, *operands, product.batch, sums, _ANY_ALGORITHM)


@cache
def cublas_on(device: Device) -> Cublas:
    return Cublas()


os.register_at_fork(after_in_child=cublas_on.cache_clear)
