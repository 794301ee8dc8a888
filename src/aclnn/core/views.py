"""NumPy views of raw memory: for reading values back, and for asking exactly which bytes views share."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from aclnn.core.dtypes import DType, log_name, numpy_dtype
from aclnn.core.spec import Shape, Spec
from aclnn.core.status import invalid

# Deciding overlap is NP-complete in general. Past this much work, views count as overlapping.
_MOST_OVERLAP_WORK = 100_000


class _Memory:
    """Lends an address to NumPy, and keeps its owner alive as long as the array."""

    def __init__(self, interface: dict[str, Any], owner: object) -> None:
        self.__array_interface__ = interface
        self.owner = owner


def raw_view(
    address: int, item_bytes: int, shape: Shape, byte_strides: Shape, owner: object = None, writable: bool = False
) -> NDArray[Any]:
    interface = {
        "version": 3,
        "data": (address or 1, not writable),  # NumPy refuses a null pointer even where there is no element
        "typestr": f"|V{item_bytes}",
        "shape": shape,
        "strides": byte_strides,
    }
    return np.asarray(_Memory(interface, owner))


def byte_view(address: int, count: int, owner: object = None, writable: bool = False) -> NDArray[np.uint8]:
    return raw_view(address, 1, (count,), (1,), owner, writable).view(np.uint8)


def element_view(spec: Spec, first: int, owner: object = None, writable: bool = False) -> NDArray[Any]:
    """The elements as opaque items, for a type of whole bytes. `first` is the address of the first one."""
    item_bytes = spec.stored_bits // 8
    strides = tuple(
        stride * item_bytes if size > 1 else 0 for size, stride in zip(spec.shape, spec.strides, strict=True)
    )
    return raw_view(first, item_bytes, spec.shape, strides if spec.size else (0,) * spec.rank, owner, writable)


def values(spec: Spec, first: int, owner: object = None, writable: bool = False) -> NDArray[Any]:
    """A view where NumPy or ml_dtypes has the type; else a copy in a wider type that holds every value exactly."""
    same_bytes = numpy_dtype(spec.dtype)
    if same_bytes is not None:
        return element_view(spec, first, owner, writable).view(same_bytes)
    if spec.dtype is DType.COMPLEX32:
        pairs = element_view(spec, first).view([("real", np.float16), ("imag", np.float16)])
        result = np.empty(spec.shape, np.complex64)
        result.real, result.imag = pairs["real"], pairs["imag"]
        return result
    if spec.dtype is DType.INT4:
        table: NDArray[Any] = np.array([(code ^ 8) - 8 for code in range(16)], np.int8)
    elif spec.dtype.format:
        table = np.array([spec.dtype.format.value(code) for code in range(1 << spec.dtype.bits)], np.float32)
    else:
        raise invalid(f"{log_name(spec.dtype)} has no values that NumPy can hold; raw() gives its bytes")
    return np.asarray(table[_codes(spec, first) & len(table) - 1])


def printed(spec: Spec, first: int, indent: int) -> str:
    """As NumPy prints it, but decoding only the ends of the long axes, since no more is shown."""
    options = np.get_printoptions()
    if spec.size <= options["threshold"]:
        return np.array2string(values(spec, first), separator=", ", prefix=" " * indent)
    kept = options["edgeitems"] + 1
    axes = [(size, stride) for size, stride in zip(spec.shape, spec.strides, strict=True) if size > 1]
    parts = [[(2, (n - kept) * stride), (kept, stride)] if n > 2 * kept else [(n, stride)] for n, stride in axes]
    shape, strides = zip((1, 0), *(axis for part in parts for axis in part), strict=True)
    ends = values(spec._replace(shape=shape, strides=strides), first).reshape([min(n, 2 * kept) for n in spec.shape])
    return np.array2string(ends, separator=", ", prefix=" " * indent, threshold=0)


def _codes(spec: Spec, first: int) -> NDArray[np.uint8]:
    if spec.stored_bits == 8 or spec.size == 0:
        return element_view(spec._replace(unpacked=True), first).view(np.uint8)
    low, high = spec.byte_reach
    packed = byte_view(first + low, high - low)
    if 8 * spec.size < packed.size:  # far fewer elements than the span holds
        indices = np.indices(spec.shape, sparse=True)
        places = np.asarray(sum(index * stride for index, stride in zip(indices, spec.strides, strict=True))) - 2 * low
        return np.asarray(packed[places >> 1] >> 4 * (places & 1), np.uint8)
    codes = np.stack([packed & 15, packed >> 4], axis=-1)
    return element_view(spec._replace(unpacked=True), codes.ctypes.data - 2 * low, codes).view(np.uint8)


def _footprint(spec: Spec, first: int) -> NDArray[Any]:
    if spec.stored_bits % 8 == 0:
        return element_view(spec, first)
    low, high = spec.byte_reach
    return byte_view(first + low, high - low)


def _share_bytes(a: NDArray[Any], b: NDArray[Any]) -> bool:
    try:
        return bool(np.shares_memory(a, b, max_work=_MOST_OVERLAP_WORK))  # type: ignore[arg-type]
    except (np.exceptions.TooHardError, OverflowError):
        return True


def overlap(a: Spec, a_first: int, b: Spec, b_first: int) -> bool:
    """Whether two views share a byte. Reads no memory."""
    return _share_bytes(_footprint(a, a_first), _footprint(b, b_first))


def overlaps_itself(spec: Spec) -> bool:
    """Whether two indices lead to the same element."""
    if spec.is_contiguous:
        return False
    rest = element_view(spec._replace(dtype=DType.UINT8), 1 << 62)
    # Two such indices first differ on some axis, and shifting both along it keeps them on one element.
    while rest.ndim:
        if _share_bytes(rest[:1], rest[1:]):
            return True
        rest = rest[0, ...]
    return False
