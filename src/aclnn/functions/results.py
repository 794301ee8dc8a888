"""Allocates results, as the kind of array that the caller passed."""

import contextlib
import ctypes
import math
import mmap
import sys
from collections.abc import Callable
from enum import Enum, auto
from functools import cache
from typing import Any

import numpy as np

from aclnn.core.dtypes import DType, numpy_dtype
from aclnn.core.spec import Shape, Spec, dense_spec
from aclnn.core.status import invalid
from aclnn.core.tensor import Memory, Tensor, make_tensor
from aclnn.functions.exchange import is_torch
from aclnn.functions.gpu_arrays import is_cupy
from aclnn.functions.recycling import HUGE_PAGE, RECYCLED_FROM, recycled_bytes

Allocator = Callable[[Shape], tuple[Any, int]]
"""Gives an uninitialised array, and the address of its first element."""

word_at = ctypes.c_uint64.from_address
DATA_FIELD = object.__basicsize__


def numpy_address(array: "np.ndarray[Any, Any]") -> int:
    """NumPy's C ABI keeps it right after the object's header. `array.ctypes.data` takes five times as long."""
    return word_at(id(array) + DATA_FIELD).value


class Library(Enum):
    NUMPY = auto()
    TORCH = auto()
    ACLNN = auto()

    __hash__ = object.__hash__  # Enum's own is slow


def library_of(model: object) -> Library:
    return Library.TORCH if is_torch(model) else Library.ACLNN if isinstance(model, Tensor) else Library.NUMPY


@cache
def allocator_in(library: Library, dtype: DType) -> Allocator:
    if library is Library.TORCH:
        torch_dtype = getattr(sys.modules["torch"], dtype.numpy_name, None) if dtype.bits >= 8 else None
        if torch_dtype is not None:
            return _torch_allocator(torch_dtype, dtype.bits // 8)
    elif library is Library.NUMPY and (same_bytes := numpy_dtype(dtype)) is not None:
        item_bytes = same_bytes.itemsize

        def allocate(shape: Shape) -> tuple[Any, int]:
            size = math.prod(shape) * item_bytes
            array = (
                np.empty(shape, same_bytes)
                if size < RECYCLED_FROM
                else np.ndarray(shape, same_bytes, recycled_bytes(size))
            )
            return array, word_at(id(array) + DATA_FIELD).value

        return allocate
    return lambda shape: _allocate_tensor(dense_spec(dtype, shape))


def in_library_of(model: Any, result: Any) -> Any:
    """For arrays that came through DLPack: hands the result to their library, if it says how."""
    if isinstance(model, np.ndarray | np.generic) or not hasattr(model, "__array_namespace__"):
        return result
    namespace = model.__array_namespace__()
    if isinstance(result, Tensor) and result.device != "cpu" and not is_cupy(model):
        with contextlib.suppress(BufferError, TypeError, RuntimeError):  # it has no such dtype
            return namespace.from_dlpack(result)
    if not isinstance(result, np.ndarray):
        return result
    return namespace.from_dlpack(result) if result.dtype.isbuiltin == 1 else namespace.asarray(result)


def _allocate_tensor(spec: Spec) -> tuple[Tensor, int]:
    size = -(-spec.size * spec.dtype.bits // 8)
    buffer = np.empty(size, np.uint8) if size < RECYCLED_FROM else recycled_bytes(size)
    address = numpy_address(buffer)
    return make_tensor(spec, Memory(address, buffer.size, True, buffer)), address


def _torch_allocator(dtype: Any, item_bytes: int) -> Allocator:
    torch = sys.modules["torch"]
    empty, cpu, plain = torch.empty, torch.device("cpu"), torch.Tensor

    def allocate(shape: Shape) -> tuple[Any, int]:
        try:
            tensor = empty(*shape, dtype=dtype, device=cpu) if shape else empty((), dtype=dtype, device=cpu)
        except RuntimeError as error:
            raise MemoryError(str(error)) from None
        try:
            address, size = tensor.data_ptr(), tensor.nbytes
        except RuntimeError:
            address, size = 0, 1
        if size and not (address and type(tensor) is plain):
            raise invalid("PyTorch gives no real memory for a result inside torch.func transforms or FakeTensorMode")
        if size >= 2 * HUGE_PAGE:
            _advise_huge_pages(address, size)
        return tensor, address

    return allocate


@cache
def _madvise() -> Callable[..., int]:
    return ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_void_p, ctypes.c_size_t, ctypes.c_int)(
        ("madvise", ctypes.CDLL(None))
    )


def _advise_huge_pages(address: int, size: int) -> None:
    """Faulting in small pages costs more than the kernel does. NumPy asks for huge ones itself; PyTorch does not."""
    if hasattr(mmap, "MADV_HUGEPAGE"):
        skipped = -address % mmap.PAGESIZE
        _madvise()(address + skipped, size - skipped, mmap.MADV_HUGEPAGE)
