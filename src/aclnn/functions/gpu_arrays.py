"""Memory on a GPU: whose stream it follows, how it is read back, and how results are allocated there."""

import contextlib
import sys
import weakref
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np

from aclnn.core.dtypes import DType, numpy_dtype
from aclnn.core.spec import Shape, dense_spec
from aclnn.core.status import AclnnError, Status, invalid
from aclnn.core.tensor import Memory, Tensor, TorchMemory, make_tensor

if TYPE_CHECKING:
    from aclnn.backends.cuda.driver import Device


def torch_stream(device: int) -> int:
    return int(sys.modules["torch"].cuda.current_stream(device).cuda_stream)


def cupy_stream(device: int) -> int:
    cuda = sys.modules["cupy"].cuda
    with cuda.Device(device):
        return int(cuda.get_current_stream().ptr)


def is_cupy(given: object) -> bool:
    cupy = sys.modules.get("cupy")
    return cupy is not None and isinstance(given, cupy.ndarray)


def _device(number: int) -> "Device":
    from aclnn.backends.cuda.driver import device

    return device(number)


class GpuMemory(Memory):
    __slots__ = ()

    def on(self, device: int, current_stream: Callable[[int], int] | None) -> "GpuMemory":
        self.device, self.current_stream = device, current_stream
        return self

    def finish_work(self) -> None:
        assert self.device is not None
        with (device := _device(self.device)).current():
            device.wait(None)

    def readable(self, start: int, size: int) -> Memory:
        assert self.device is not None
        copy, device = np.empty(size, np.uint8), _device(self.device)
        if size:
            self.finish_work()
            with device.current():
                device.download(copy.ctypes.data, self.address + start, size, 0)
        return Memory(copy.ctypes.data, size, False, copy)


class TorchGpuMemory(GpuMemory, TorchMemory):
    __slots__ = ()


def gpu_allocator(model: object, memory: Memory, dtype: DType) -> Callable[[Shape], tuple[Any, int]]:
    """Results come from the allocator of the library that `memory` follows, so that its streams order their reuse."""
    number, stream = memory.device, memory.current_stream
    assert number is not None
    native: Any = None
    if stream is torch_stream:
        empty, byte = _torch_empty(number), sys.modules["torch"].uint8
        native = getattr(sys.modules["torch"], dtype.numpy_name, None) if dtype.bits >= 8 else None
    elif stream is cupy_stream:
        empty, byte = _cupy_empty(number), np.uint8
        native = same if (same := numpy_dtype(dtype)) is not None and same.isbuiltin == 1 else None
    else:
        empty, byte = _own_empty(number), None
    if native is not None and not isinstance(model, Tensor):
        return lambda shape: empty(shape, native)

    def allocate(shape: Shape) -> tuple[Any, int]:
        spec = dense_spec(dtype, shape)
        owner, address = empty((spec.byte_reach[1],), byte)
        return make_tensor(spec, GpuMemory(address, spec.byte_reach[1], True, owner).on(number, stream)), address

    return allocate


_Empty = Callable[[Shape, Any], tuple[Any, int]]


def _torch_empty(number: int) -> _Empty:
    torch = sys.modules["torch"]
    device = torch.device("cuda", number)

    def empty(shape: Shape, dtype: Any) -> tuple[Any, int]:
        try:
            tensor = torch.empty(shape, dtype=dtype, device=device)
        except RuntimeError as error:
            if "out of memory" in str(error):
                raise MemoryError from None
            reason = f"PyTorch cannot allocate a result on cuda:{number}: {error}"
            raise AclnnError(Status.ACL_ERROR_RT_DRV_INTERNAL_ERROR, reason) from None
        # A write through the address that these give would fault, and take the caller's context with it.
        with contextlib.suppress(RuntimeError):
            if (address := tensor.data_ptr()) or 0 in shape:
                return tensor, address
        raise invalid("PyTorch gives no real memory for a result inside torch.func transforms or FakeTensorMode")

    return empty


def _cupy_empty(number: int) -> _Empty:
    cupy = sys.modules["cupy"]

    def empty(shape: Shape, dtype: Any) -> tuple[Any, int]:
        with cupy.cuda.Device(number):
            array = cupy.empty(shape, dtype)  # its error for a full GPU is a MemoryError
        return array, array.data.ptr

    return empty


class _Allocation:
    def __init__(self, device: "Device", size: int) -> None:
        with device.current():
            self.address = device.allocate(size)
        weakref.finalize(self, _free, device, self.address).atexit = False


def _free(device: "Device", address: int) -> None:
    with contextlib.suppress(AclnnError), device.current():  # a context that has failed holds no memory to give back
        device.wait(None)
        device.free(address)


def _own_empty(number: int) -> _Empty:
    def empty(shape: Shape, dtype: Any) -> tuple[Any, int]:
        try:
            allocation = _Allocation(_device(number), shape[0])
        except AclnnError as error:
            raise MemoryError if error.status == Status.ACL_ERROR_RT_MEMORY_ALLOCATION else error from None
        return allocation, allocation.address

    return empty
