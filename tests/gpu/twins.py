"""Runs a planned call on copies of its tensors that lie on the GPU, and copies the results back."""

import ctypes
import os
from contextlib import ExitStack

import aclnn
from aclnn.backends.cuda import driver
from aclnn.core.tensor import make_tensor
from aclnn.functions.gpu_arrays import GpuMemory

IS_REAL = bool(os.environ.get("ACLNN_TEST_GPU"))


def allocate(device, size, phase, undo):
    if IS_REAL:
        address = device.allocate(size + phase)
        undo.callback(device.free, address)
        return address + phase
    from simulator import simulator

    address = simulator().allocate(size, phase)
    undo.callback(simulator().allocations.pop, address)
    return address


def run_on_gpu(name, *arguments, phase=0):
    """Tensors of one buffer still share one. `phase` is how many elements each lies off a multiple of 256 bytes."""
    device, buffers, pairs = driver.device(0), {}, []
    with device.current(), ExitStack() as undo:

        def twin(tensor):
            if not isinstance(tensor, aclnn.Tensor):
                return [twin(member) for member in tensor] if isinstance(tensor, list) else tensor
            host = tensor._memory
            if host.address not in buffers or not host.size:
                address = allocate(device, host.size, phase * max(tensor.dtype.bits // 8, 1), undo)
                if host.size:
                    device.upload(address, ctypes.string_at(host.address, host.size), 0)
                buffers[host.address if host.size else object()] = host, address
            else:
                address = buffers[host.address][1]
            pairs.append((tensor, make_tensor(tensor._spec, GpuMemory(address, host.size, True, None).on(0, None))))
            return pairs[-1][1]

        try:
            aclnn.plan(name, *map(twin, arguments)).run()
        finally:
            for host, address in buffers.values():
                if host.size:
                    device.download(host.address, address, host.size, 0)
    for tensor, on_gpu in pairs:
        tensor._spec = on_gpu._spec
