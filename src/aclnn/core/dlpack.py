"""Reads and makes DLPack capsules. NumPy alone refuses GPUs, BF16 and the 8- and 4-bit floats."""

import ctypes
from collections.abc import Sequence
from typing import Any

from aclnn.core.dtypes import DType
from aclnn.core.spec import Spec, make_spec, row_major
from aclnn.core.status import invalid
from aclnn.core.views import element_view

CPU = (1, 0)
_HOST_DEVICES = (1, 3)  # ordinary and pinned memory
_CUDA_DEVICES = (2, 13)  # ordinary and managed
_READ_ONLY, _COPIED, _PADDED = 1, 2, 4
_DTYPES = {
    (code, dtype.bits): dtype
    for code, names in {
        0: "INT4 INT8 INT16 INT32 INT64",
        1: "UINT8 UINT16 UINT32 UINT64",
        2: "FLOAT16 FLOAT DOUBLE",
        4: "BF16",
        5: "COMPLEX32 COMPLEX64 COMPLEX128",
        6: "BOOL",
        10: "FLOAT8_E4M3FN",
        12: "FLOAT8_E5M2",
        14: "FLOAT8_E8M0",
        17: "FLOAT4_E2M1",
    }.items()
    for dtype in map(DType.__getitem__, names.split())
}


class _Tensor(ctypes.Structure):
    _fields_ = (
        ("data", ctypes.c_void_p),
        ("device_type", ctypes.c_int32),
        ("device_id", ctypes.c_int32),
        ("ndim", ctypes.c_int32),
        ("code", ctypes.c_uint8),
        ("bits", ctypes.c_uint8),
        ("lanes", ctypes.c_uint16),
        ("shape", ctypes.POINTER(ctypes.c_int64)),
        ("strides", ctypes.POINTER(ctypes.c_int64)),
        ("byte_offset", ctypes.c_uint64),
    )


class _Versioned(ctypes.Structure):
    _fields_ = (
        ("major", ctypes.c_uint32),
        ("minor", ctypes.c_uint32),
        ("context", ctypes.c_void_p),
        ("deleter", ctypes.c_void_p),
        ("flags", ctypes.c_uint64),
        ("tensor", _Tensor),
    )


_has_name = ctypes.PYFUNCTYPE(ctypes.c_int, ctypes.py_object, ctypes.c_char_p)(("PyCapsule_IsValid", ctypes.pythonapi))
_pointer = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


def read(array: Any, *, keeps_stream: bool = False) -> tuple[Spec, int, bool, object, int | None]:
    """The layout, the first element's address, whether it may be written, what keeps it alive, and its GPU.

    The capsule is held and not consumed, so its own destructor releases the memory. Unless the caller
    `keeps_stream`, the array's library makes CUDA's default stream wait for its own.
    """
    order = {"stream": -1} if keeps_stream else {}
    try:
        try:
            capsule = array.__dlpack__(max_version=(1, 1), **order)
        except TypeError:
            capsule = array.__dlpack__(**order)
    except (BufferError, RuntimeError) as error:
        raise invalid(f"its library cannot share it through DLPack: {error}") from error
    if _has_name(capsule, b"dltensor_versioned"):
        versioned = _Versioned.from_address(_pointer(capsule, b"dltensor_versioned"))
        if versioned.major != 1:
            raise invalid(f"it uses DLPack {versioned.major}, and only version 1 is known")
        tensor, flags = versioned.tensor, versioned.flags
    elif _has_name(capsule, b"dltensor"):
        # The old protocol has no flag for it, but an array that cannot be assigned to is not to be written.
        tensor, flags = _Tensor.from_address(_pointer(capsule, b"dltensor")), _READ_ONLY * _is_immutable(array)
    else:
        raise TypeError(f"{type(array).__name__}.__dlpack__ gave no unused DLPack capsule")
    if tensor.device_type not in _HOST_DEVICES + _CUDA_DEVICES:
        raise invalid(f"it is on a device of DLPack type {tensor.device_type}; move it to the CPU or an NVIDIA GPU")
    is_paired = (tensor.bits, tensor.lanes) == (4, 2)
    if not (tensor.lanes == 1 or is_paired) or (tensor.code, tensor.bits) not in _DTYPES:
        raise invalid(f"its DLPack type (code {tensor.code}, {tensor.lanes} x {tensor.bits} bits) is not a CANN dtype")
    dtype, shape = _DTYPES[tensor.code, tensor.bits], tensor.shape[: tensor.ndim]
    strides = tensor.strides[: tensor.ndim] if tensor.strides else None
    if is_paired:
        spec = spec_of_pairs(dtype, shape, row_major(tuple(shape)) if strides is None else strides)
    else:
        spec = make_spec(dtype, shape, strides, unpacked=dtype.bits < 8 and bool(flags & _PADDED))
    if spec.size and not tensor.data:
        raise invalid("it has no memory")
    gpu = tensor.device_id if tensor.device_type in _CUDA_DEVICES else None
    return spec, (tensor.data or 0) + tensor.byte_offset, not flags & (_READ_ONLY | _COPIED), capsule, gpu


def spec_of_pairs(dtype: DType, shape: Sequence[int], strides: Sequence[int]) -> Spec:
    """For an array whose every element is a byte of two 4-bit values, as PyTorch has them."""
    shape, strides = shape or [1], strides or [1]
    if strides[-1] != 1 and shape[-1] > 1:
        raise invalid("a packed 4-bit tensor must be contiguous along its last axis")
    spec = make_spec(dtype, [*shape[:-1], 2 * shape[-1]], [*(2 * stride for stride in strides[:-1]), 1])
    whole = max(size * stride for size, stride in zip(spec.shape, spec.strides, strict=True))
    # A card slices 4-bit values only from a storage of whole rows, which the exporter has.
    return spec if spec.is_contiguous else spec._replace(storage_shape=(max(whole, *spec.storage_shape),))


def _as_pairs(spec: Spec) -> Spec | None:
    """The bytes of a packed FP4 view whose rows are whole bytes. PyTorch takes FP4 in no other form."""
    if spec.dtype is not DType.FLOAT4_E2M1 or spec.unpacked or not spec.rank or spec.shape[-1] % 2:
        return None
    outer = list(zip(spec.shape[:-1], spec.strides[:-1], strict=True))
    if spec.size and (spec.strides[-1] != 1 or any(size > 1 and stride % 2 for size, stride in outer)):
        return None
    strides = [*(stride // 2 for _, stride in outer), 1]
    return make_spec(DType.UINT8, [*spec.shape[:-1], spec.shape[-1] // 2], strides)


def export(
    spec: Spec, first: int, memory: Any, device: tuple[int, int], max_version: tuple[int, int] | None, *, is_copy: bool
) -> Any:
    """NumPy makes the capsule, and its deleter, for an array that is never read. Then the type and place are set."""
    code = next((code for (code, _), dtype in _DTYPES.items() if dtype is spec.dtype), None)
    if code is None:
        raise BufferError(f"DLPack cannot describe {spec.dtype}; raw() gives its bytes")
    pairs = _as_pairs(spec)
    layout = pairs or spec._replace(unpacked=spec.dtype.bits < 8)
    stand_in = element_view(layout, first, memory, memory.writable).view(
        f"u{layout.stored_bits // 8}" if layout.stored_bits < 128 else "c16"
    )
    try:
        capsule = stand_in.__dlpack__(max_version=max_version)
    except TypeError:  # NumPy 2.0 knows only the first protocol
        capsule = stand_in.__dlpack__()
    if _has_name(capsule, b"dltensor_versioned"):
        versioned = _Versioned.from_address(_pointer(capsule, b"dltensor_versioned"))
        versioned.flags |= _COPIED * is_copy | _PADDED * spec.unpacked
        tensor = versioned.tensor
    elif spec.unpacked:
        raise BufferError(f"DLPack before version 1.1 cannot describe {spec.dtype} stored one to a byte")
    else:
        tensor = _Tensor.from_address(_pointer(capsule, b"dltensor"))
    tensor.code, tensor.bits, tensor.lanes = code, spec.dtype.bits, 2 if pairs else 1
    tensor.device_type, tensor.device_id = device
    return capsule


def _is_immutable(array: Any) -> bool:
    return type(array).__module__.partition(".")[0] in ("jax", "jaxlib", "tensorflow", "pyarrow")
