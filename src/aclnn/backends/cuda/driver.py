"""The CUDA driver, through NVIDIA's `cuda-bindings`. Every call goes through `checked`."""

import ctypes
import os
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

from aclnn.backends.cuda.frame import BLOCK
from aclnn.backends.cuda.target import GPUS, Gpu
from aclnn.core.status import AclnnError, Status

_OLDEST_DRIVER = 12000
_PARAMETER_BUFFER, _PARAMETER_SIZE = 1, 2
_CAUSES = {
    "CUDA_ERROR_OUT_OF_MEMORY": (Status.ACL_ERROR_RT_MEMORY_ALLOCATION, "the GPU is out of memory"),
    "CUDA_ERROR_NO_DEVICE": (Status.ACL_ERROR_RT_NO_DEVICE, "the NVIDIA driver finds no GPU"),
    "CUDA_ERROR_STUB_LIBRARY": (Status.ACL_ERROR_RT_NO_DEVICE, "libcuda is only a stub; install the NVIDIA driver"),
    "CUDA_ERROR_INVALID_DEVICE": (Status.ACL_ERROR_RT_INVALID_DEVICEID, "there is no such GPU"),
    "CUDA_ERROR_NOT_INITIALIZED": (Status.ACL_ERROR_RT_FAILURE, "CUDA does not survive a fork; spawn instead"),
    "CUDA_ERROR_UNSUPPORTED_PTX_VERSION": (Status.ACL_ERROR_RT_FEATURE_NOT_SUPPORT, "the NVIDIA driver is too old"),
    "CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED": (Status.ACL_ERROR_RT_FAILURE, "a CUDA graph is being captured"),
    "CUDA_ERROR_SYSTEM_DRIVER_MISMATCH": (Status.ACL_ERROR_RT_FAILURE, "libcuda and the kernel's driver differ"),
}


@cache
def api() -> Any:
    try:
        from cuda.bindings import driver
    except ImportError:
        reason = "CUDA tensors need NVIDIA's cuda-bindings: install aclnn with its extra 'cuda'"
        raise AclnnError(Status.ACL_ERROR_RT_FEATURE_NOT_SUPPORT, reason) from None
    version = checked(driver.cuDriverGetVersion)
    if version < _OLDEST_DRIVER:
        reason = (
            f"the NVIDIA driver is too old: it has CUDA {version // 1000}.{version % 1000 // 10}, and 12.0 is needed"
        )
        raise AclnnError(Status.ACL_ERROR_RT_FEATURE_NOT_SUPPORT, reason)
    checked(driver.cuInit, 0)
    return driver


def checked(function: Callable[..., Any], *arguments: Any) -> Any:
    try:
        status, *results = function(*arguments)
    except RuntimeError as error:  # the bindings load the library, and find each function, at the first use
        raise AclnnError(Status.ACL_ERROR_RT_NO_DEVICE, f"no usable NVIDIA driver was found ({error})") from None
    if int(status):
        code, cause = _CAUSES.get(status.name, (Status.ACL_ERROR_RT_DRV_INTERNAL_ERROR, "the NVIDIA driver failed"))
        raise AclnnError(code, f"{cause} ({function.__name__} gave {status.name})")
    return results[0] if results else None


class Device:
    """A GPU's primary context, which PyTorch and CuPy use too. All else needs `current`. Streams are handles."""

    kept_pool_bytes = 64 << 20

    def __init__(self, number: int) -> None:
        self._api = cuda = api()
        self.number, self._handle = number, checked(cuda.cuDeviceGet, number)
        major, minor = (self.attribute(f"COMPUTE_CAPABILITY_{part}") for part in ("MAJOR", "MINOR"))
        self.capability = 10 * major + minor
        known = [capability for capability in GPUS if capability <= self.capability]
        if not known:
            reason = f"GPU {number} has compute capability {major}.{minor}, and 7.0 is needed"
            raise AclnnError(Status.ACL_ERROR_RT_FEATURE_NOT_SUPPORT, reason)
        self.gpu: Gpu = GPUS[max(known)]
        self._context = checked(cuda.cuDevicePrimaryCtxRetain, self._handle)
        self._modules: dict[str, Any] = {}
        self._pool: Any = None
        self._captured: dict[bytes, bytes] = {}
        self._has_pools = bool(self.attribute("MEMORY_POOLS_SUPPORTED"))
        self._lock = threading.Lock()

    def attribute(self, name: str) -> int:
        attribute = getattr(self._api.CUdevice_attribute, f"CU_DEVICE_ATTRIBUTE_{name}")
        return int(checked(self._api.cuDeviceGetAttribute, attribute, self._handle))

    @contextmanager
    def current(self) -> Iterator[None]:
        checked(self._api.cuCtxPushCurrent, self._context)
        try:
            yield
        finally:
            checked(self._api.cuCtxPopCurrent)

    def function(self, ptx: str, name: str) -> Any:
        with self._lock:
            if ptx not in self._modules:
                self._modules[ptx] = checked(self._api.cuModuleLoadData, ptx.encode() + b"\0")
        return checked(self._api.cuModuleGetFunction, self._modules[ptx], name.encode())

    def launch(self, function: Any, blocks: int, words: list[int], stream: int) -> None:
        buffer = (ctypes.c_uint64 * (6 + len(words)))()
        start = ctypes.addressof(buffer)
        buffer[:] = [_PARAMETER_BUFFER, start + 48, _PARAMETER_SIZE, start + 40, 0, 8 * len(words), *words]
        checked(self._api.cuLaunchKernel, function, blocks, 1, 1, BLOCK, 1, 1, 0, stream, 0, start)

    def allocate(self, size: int) -> int:
        return int(checked(self._api.cuMemAlloc, max(size, 1)))

    def free(self, address: int) -> None:
        checked(self._api.cuMemFree, address)

    @contextmanager
    def scratch(self, size: int, stream: int) -> Iterator[int]:
        """Memory for the work that is queued inside the block."""
        cuda = self._api
        if not size:
            yield 0
        elif self._has_pools:
            address = int(checked(cuda.cuMemAllocFromPoolAsync, size, self._own_pool(), stream))
            try:
                yield address
            finally:
                checked(cuda.cuMemFreeAsync, address, stream)
        else:
            address = self.allocate(size)
            try:
                yield address
            finally:
                self.wait(stream)
                self.free(address)

    def _own_pool(self) -> Any:
        """The device's default pool gives its memory back at every wait, and its setting is not ours to change."""
        cuda = self._api
        with self._lock:
            if self._pool is None:
                kind = cuda.CUmemPoolProps()
                kind.allocType = cuda.CUmemAllocationType.CU_MEM_ALLOCATION_TYPE_PINNED
                kind.location.type, kind.location.id = cuda.CUmemLocationType.CU_MEM_LOCATION_TYPE_DEVICE, self.number
                pool, kept = checked(cuda.cuMemPoolCreate, kind), cuda.cuuint64_t(self.kept_pool_bytes)
                checked(
                    cuda.cuMemPoolSetAttribute, pool, cuda.CUmemPool_attribute.CU_MEMPOOL_ATTR_RELEASE_THRESHOLD, kept
                )
                self._pool = pool
        return self._pool

    def clear(self, address: int, size: int, stream: int, byte: int = 0) -> None:
        checked(self._api.cuMemsetD8Async, address, byte, size, stream)

    def copy(self, target: int, source: int, size: int, stream: int) -> None:
        checked(self._api.cuMemcpyDtoDAsync, target, source, size, stream)

    def upload(self, target: int, content: bytes, stream: int) -> None:
        """The driver takes unpinned bytes at once. A graph keeps only their address, and reads it at every replay."""
        if self.is_capturing(stream):
            content = self._captured.setdefault(content, content)
        checked(self._api.cuMemcpyHtoDAsync, target, content, len(content), stream)

    def upload_from(self, target: int, host_address: int, size: int, stream: int) -> None:
        checked(self._api.cuMemcpyHtoDAsync, target, host_address, size, stream)

    def copy_rows(self, target: tuple[int, int, bool], source: tuple[int, int, bool], width: int, height: int) -> None:
        """On the default stream. Each side is an address, a pitch, and whether it is on the GPU."""
        cuda, copy = self._api, self._api.CUDA_MEMCPY2D()
        for side, (address, pitch, is_on_gpu) in (("dst", target), ("src", source)):
            place = "Device" if is_on_gpu else "Host"
            setattr(copy, f"{side}MemoryType", getattr(cuda.CUmemorytype, f"CU_MEMORYTYPE_{place.upper()}"))
            setattr(copy, side + place, address)
            setattr(copy, f"{side}Pitch", pitch)
        copy.WidthInBytes, copy.Height = width, height
        checked(cuda.cuMemcpy2DUnaligned, copy)

    def download(self, host_address: int, source: int, size: int, stream: int) -> None:
        checked(self._api.cuMemcpyDtoHAsync, host_address, source, size, stream)
        self.wait(stream)

    def is_capturing(self, stream: int) -> bool:
        """Whether its work goes into a CUDA graph, as that of the default stream cannot."""
        return bool(stream and int(checked(self._api.cuStreamIsCapturing, stream)))

    def wait(self, stream: int | None) -> None:
        """For one stream, or for all."""
        if stream is None:
            checked(self._api.cuCtxSynchronize)
        else:
            checked(self._api.cuStreamSynchronize, stream)


device = cache(Device)


def _forget() -> None:
    api.cache_clear()
    device.cache_clear()


os.register_at_fork(after_in_child=_forget)
