"""What a client builds before it runs a single operator: descriptions of tensors, their buffers, and attributes."""

import struct
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

from aclnn.core.spec import LARGEST_RANK, Shape
from aclnn.core.status import Status
from aclnn.device.handles import Handles
from aclnn.toolkit.api.refusals import require
from aclnn.toolkit.declaration import link_only_api
from aclnn.toolkit.pointers import read_bytes, store_uint64

_LONGEST_LIST = 1 << 20


@dataclass
class Description:
    dtype: int
    shape: Shape
    format: int
    storage_shape: Shape
    storage_format: int
    is_on_host: bool = False


class Buffer(NamedTuple):
    address: int
    size: int


_BAD = Status.ACL_ERROR_INVALID_PARAM
descriptions: Handles[Description] = Handles("aclTensorDesc", _BAD, _BAD)
buffers: Handles[Buffer] = Handles("aclDataBuffer", _BAD, _BAD)
attributes: Handles[dict[str, Any]] = Handles("aclopAttr", _BAD, _BAD)


def read_items(letter: str, count: int, address: int, most: int = _LONGEST_LIST) -> tuple[Any, ...]:
    """An array of the client's. `letter` is that of `struct`."""
    require(0 <= count <= most, f"an array has {count} items, but must have from 0 to {most}")
    require(bool(address or not count), f"an array of {count} items is null")
    layout = struct.Struct(f"{count}{letter}")
    return layout.unpack(read_bytes(address, layout.size)) if count else ()


@link_only_api("void* aclCreateTensorDesc(aclDataType dataType, int numDims, const int64_t* dims, aclFormat format)")
def create_description(dtype: int, rank: int, dims: int, format: int) -> int:
    shape = read_items("q", rank, dims, LARGEST_RANK)
    return descriptions.add(Description(dtype, shape, format, shape, format))


@link_only_api("aclError aclSetTensorShape(void* desc, int numDims, const int64_t* dims)")
def set_storage_shape(handle: int, rank: int, dims: int) -> None:
    descriptions[handle].storage_shape = read_items("q", rank, dims, LARGEST_RANK)


@link_only_api("aclError aclSetTensorFormat(void* desc, aclFormat format)")
def set_storage_format(handle: int, format: int) -> None:
    descriptions[handle].storage_format = format


@link_only_api("aclError aclSetTensorPlaceMent(void* desc, int memType)")
def set_placement(handle: int, memory_type: int) -> None:
    descriptions[handle].is_on_host = memory_type != 0


@link_only_api("aclError aclSetTensorDescName(void* desc)")
def set_name(handle: int) -> None:
    """Tensors are told apart by their places."""
    descriptions[handle]


@link_only_api("aclError aclGetTensorDescDimV2(const void* desc, size_t index, int64_t* dimSize)", not_null="dimSize")
def get_size(handle: int, axis: int, size: int) -> None:
    shape = descriptions[handle].shape
    require(axis < len(shape), f"index is {axis}, but the description has {len(shape)} axes")
    store_uint64(size, shape[axis] % 2**64)


link_only_api("size_t aclGetTensorDescNumDims(const void* desc)")(lambda handle: len(descriptions[handle].shape))
link_only_api("aclDataType aclGetTensorDescType(const void* desc)")(lambda handle: descriptions[handle].dtype % 2**32)
link_only_api("aclFormat aclGetTensorDescFormat(const void* desc)")(lambda handle: descriptions[handle].format % 2**32)
link_only_api("void* aclCreateDataBuffer(void* data, size_t size)")(lambda *given: buffers.add(Buffer(*given)))
link_only_api("void* aclopCreateAttr(void)")(lambda: attributes.add({}))


def _destroy(table: Handles[Any], handle: int) -> None:
    if handle:
        table.remove(handle)


link_only_api("aclError aclDestroyTensorDesc(const void* desc)")(partial(_destroy, descriptions))
link_only_api("aclError aclDestroyDataBuffer(const void* dataBuffer)")(partial(_destroy, buffers))
link_only_api("aclError aclopDestroyAttr(const void* attr)")(partial(_destroy, attributes))


def _read_lists(count: int, lengths: int, lists: int) -> tuple[Shape, ...]:
    return tuple(map(partial(read_items, "q"), read_items("i", count, lengths), read_items("Q", count, lists)))


def _set_attribute(read: Callable[..., object], handle: int, name: bytes, *given: object) -> None:
    attributes[handle][name.decode(errors="replace")] = read(*given)


_ATTRIBUTE_KINDS: dict[str, tuple[str, Callable[..., object]]] = {
    "Bool": ("uint8_t value", bool),
    "Int": ("int64_t value", int),
    "Float": ("float value", float),
    "DataType": ("aclDataType value", int),
    "String": ("const char* value", lambda text: (text or b"").decode(errors="replace")),
    "ListBool": ("int count, const uint8_t* values", partial(read_items, "?")),
    "ListInt": ("int count, const int64_t* values", partial(read_items, "q")),
    "ListFloat": ("int count, const float* values", partial(read_items, "f")),
    "ListListInt": ("int count, const int* lengths, const void* values", _read_lists),
}
for _kind, (_parameters, _read) in _ATTRIBUTE_KINDS.items():
    _prototype = f"aclError aclopSetAttr{_kind}(void* attr, const char* attrName, {_parameters})"
    link_only_api(_prototype, not_null="attrName")(partial(_set_attribute, _read))
