"""PyTorch's and CuPy's CUDA arrays, and a third library's, as far as aclnn can see them, on the simulated GPU."""

import contextlib
import sys
import threading
import types

import numpy as np
import torch
from simulator import TAG, simulator

import aclnn
from aclnn.core import dlpack

current = threading.local()
"""`stream` is the library's current one."""

lent = []


def _on_device(values):
    """Makes a contiguous array's own memory the simulator's, until the test ends."""
    address = values.ctypes.data | TAG
    simulator().allocations[address] = values.reshape(-1).view(np.uint8)
    lent.append(address)
    return address


class ForeignArray:
    """Speaks DLPack and the array API, and says nothing about streams."""

    def __init__(self, values, device=0):
        self.values, self.device_id = np.array(values), device
        self.address = _on_device(self.values)

    def __dlpack_device__(self):
        return 2, self.device_id

    def __dlpack__(self, *, stream=None, max_version=None):
        self.consumer_stream = stream
        capsule = self.values.__dlpack__(max_version=max_version)
        tensor = dlpack._Versioned.from_address(dlpack._pointer(capsule, b"dltensor_versioned")).tensor
        tensor.data, tensor.device_type, tensor.device_id = self.address, 2, self.device_id
        return capsule

    def __array_namespace__(self):
        return types.SimpleNamespace(from_dlpack=_foreign_from_dlpack)


def _foreign_from_dlpack(source):
    spec, first, _, _capsule, device = dlpack.read(source)
    content = simulator().bytes_at(first, spec.byte_reach[1])
    if spec.dtype is aclnn.DType.BF16:
        raise TypeError("this library has no bfloat16")
    return ForeignArray(content.view(spec.dtype.numpy_name).reshape(spec.shape), device)


class CupyArray(ForeignArray):
    __module__ = "cupy"

    def __init__(self, values):
        super().__init__(values, getattr(current, "device", 0))
        self.dtype, self.shape, self.strides = self.values.dtype, self.values.shape, self.values.strides
        self.data, self.device = types.SimpleNamespace(ptr=self.address), types.SimpleNamespace(id=self.device_id)


@contextlib.contextmanager
def _cupy_device(number):
    before, current.device = getattr(current, "device", 0), number
    yield
    current.device = before


class _Storage:
    def __init__(self, storage):
        self._storage = storage

    def data_ptr(self):
        return self._storage.data_ptr() | TAG

    def nbytes(self):
        return self._storage.nbytes()


class CudaTensor(torch.Tensor):
    __module__ = "torch"
    __torch_function__ = torch._C._disabled_torch_function_impl
    is_cuda, is_cpu = True, False

    def get_device(self):
        return self.device.index

    def data_ptr(self):
        return super().data_ptr() | TAG

    def untyped_storage(self):
        return _Storage(super().untyped_storage())

    @property
    def device(self):
        return torch.device("cuda", self.number)


def torch_on_gpu(tensor, number=0):
    made = tensor.clone().as_subclass(CudaTensor)
    made.number, made.on_host = number, made.as_subclass(torch.Tensor)
    _on_device(made.on_host.reshape(-1).view(torch.uint8).numpy())
    return made


def take_back_memory():
    while lent:
        simulator().allocations.pop(lent.pop(), None)


def install(monkeypatch):
    current.stream = 0
    plain_empty = torch.empty

    def empty(*shape, device=None, **options):
        if getattr(device, "type", "cpu") != "cuda":
            return plain_empty(*shape, device=device, **options)
        if np.prod(shape) > simulator().free_bytes:
            raise torch.OutOfMemoryError("CUDA out of memory")
        return torch_on_gpu(plain_empty(*shape, **options), device.index)

    def stream(device=None):
        handle = getattr(current, "stream", 0)
        return types.SimpleNamespace(cuda_stream=handle, ptr=handle)

    monkeypatch.setattr(torch, "empty", empty)
    monkeypatch.setattr(torch.cuda, "current_stream", stream)
    cuda = types.SimpleNamespace(Device=_cupy_device, get_current_stream=stream)
    cupy = types.SimpleNamespace(
        ndarray=CupyArray, cuda=cuda, empty=lambda shape, dtype: CupyArray(np.empty(shape, dtype))
    )
    monkeypatch.setitem(sys.modules, "cupy", cupy)
