"""Turns users' arrays into tensors. Nothing here imports PyTorch: a caller who has its tensors has loaded it."""

import sys
from typing import Any

import numpy as np

from aclnn.core import dlpack
from aclnn.core.dtypes import as_dtype
from aclnn.core.spec import Spec, make_spec
from aclnn.core.status import AclnnError, Status, invalid
from aclnn.core.tensor import Memory, Tensor, TorchMemory, make_tensor, torch_memory
from aclnn.functions.gpu_arrays import GpuMemory, TorchGpuMemory, cupy_stream, is_cupy, torch_stream


def is_torch(given: object) -> bool:
    torch = sys.modules.get("torch")
    return torch is not None and isinstance(given, torch.Tensor)


def as_tensor(given: Any, where: str, *, is_output: bool, may_copy: bool) -> Tensor:
    """A view of `given`. With `may_copy`, an input that no tensor can describe is converted instead of refused."""
    try:
        tensor = _as_tensor(given, is_output, may_copy and not is_output)
    except AclnnError as error:
        raise error.reworded(f"{where}: {error.reason}.") from None
    except MemoryError:
        raise AclnnError(Status.ACL_ERROR_RT_MEMORY_ALLOCATION, f"{where}: there is no memory to convert it.") from None
    except TypeError as error:
        raise TypeError(f"{where}: {error}") from None
    if is_output and tensor._memory and not tensor._memory.writable:
        cause = "requires grad, so it cannot be written" if is_torch(given) else "is read-only"
        raise invalid(f"{where} {cause}.")
    return tensor


def _as_tensor(given: Any, is_output: bool, may_copy: bool) -> Tensor:
    if isinstance(given, Tensor):
        return given
    if isinstance(given, np.ndarray):
        return _from_numpy(given, may_copy)
    if is_torch(given):
        return _from_torch(given, may_copy)
    if hasattr(given, "__dlpack__"):
        spec, first, writable, owner, gpu = dlpack.read(given, keeps_stream=is_cupy(given))
        spec, start, size = _anchored(spec, first)
        if gpu is None:
            return make_tensor(spec, Memory(start, size, writable, owner))
        return make_tensor(
            spec, GpuMemory(start, size, writable, owner).on(gpu, cupy_stream if is_cupy(given) else None)
        )
    if isinstance(given, memoryview | bytearray):
        return _from_numpy(np.asarray(given), may_copy)
    is_array_like = isinstance(given, list | tuple | range | int | float | complex | np.generic)
    if is_output or not (is_array_like or hasattr(given, "__array__")):
        raise TypeError(f"expected an array or an aclnn.Tensor, not {type(given).__name__}")
    try:
        array = np.asarray(given)
    except (ValueError, OverflowError, RuntimeError) as error:
        raise invalid(f"it is not a regular array: {error}") from None
    return _from_numpy(array, True)


def _anchored(spec: Spec, first: int) -> tuple[Spec, int, int]:
    """The view with a storage that starts at its lowest element, and that storage's address and size."""
    low, high = spec.byte_reach
    if low:
        spec = make_spec(spec.dtype, spec.shape, spec.strides, -low * 8 // spec.stored_bits, unpacked=spec.unpacked)
    return spec, first + low, high - low


def _from_numpy(array: "np.ndarray[Any, Any]", may_copy: bool) -> Tensor:
    masked = sys.modules.get("numpy.ma")
    if masked and masked.is_masked(array):
        raise invalid("it is a masked array, and tensors have no mask; use its filled() values")
    dtype, size = as_dtype(array.dtype), array.itemsize
    if dtype.numpy_name == "str":
        return Tensor.meta(dtype, array.shape)  # no operator takes strings, and each says so in its own order
    problem = None
    if not array.dtype.isnative:
        problem = "it is big-endian, and tensors are little-endian; convert it with astype"
    elif any(stride % size for length, stride in zip(array.shape, array.strides, strict=True) if length > 1):
        problem = f"its strides {array.strides} are not whole elements of {size} bytes; make a contiguous copy"
    if problem and not may_copy:
        raise invalid(problem)
    if problem:
        array = array.astype(array.dtype.newbyteorder("="), order="C")
    spec = make_spec(dtype, array.shape, [stride // size for stride in array.strides], unpacked=dtype.bits < 8)
    spec, start, length = _anchored(spec, array.ctypes.data)
    return make_tensor(spec, Memory(start, length, array.flags.writeable, array))


def _from_torch(tensor: Any, may_copy: bool) -> Tensor:
    if not (tensor.is_cpu or tensor.is_meta or (tensor.is_cuda and not sys.modules["torch"].version.hip)):
        raise invalid(f"it is on the device {tensor.device}; move it to the CPU or an NVIDIA GPU")
    if tensor.layout is not sys.modules["torch"].strided or tensor.is_nested or tensor.is_quantized:
        raise invalid("it is a sparse, nested or quantized PyTorch tensor; make it an ordinary dense one")
    if tensor.is_conj() or tensor.is_neg():
        if not may_copy:
            raise invalid("PyTorch conjugates or negates it lazily; call resolve_conj() and resolve_neg()")
        tensor = tensor.detach().resolve_conj().resolve_neg()
    dtype, shape, strides = as_dtype(tensor.dtype), list(tensor.shape), list(tensor.stride())
    if dtype.bits == 4 and str(tensor.dtype).endswith("_x2"):  # each of its elements is two of ours
        spec = dlpack.spec_of_pairs(dtype, shape, strides)
    elif dtype.bits < 8:
        raise invalid(f"{tensor.dtype} has no defined layout; describe its bytes with Tensor.from_buffer")
    else:
        spec = make_spec(dtype, shape, strides)
    if tensor.is_meta:
        return make_tensor(spec, None)
    try:
        memory = torch_memory(
            tensor, tensor.data_ptr(), spec.byte_reach[1], TorchGpuMemory if tensor.is_cuda else TorchMemory
        )
    except (RuntimeError, NotImplementedError) as error:
        raise invalid(f"PyTorch gives no memory for it: {error}") from None
    return make_tensor(spec, memory.on(tensor.get_device(), torch_stream) if isinstance(memory, GpuMemory) else memory)
