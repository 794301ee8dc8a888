"""Tensors, scalars, arrays and lists."""

import struct
from collections.abc import Callable
from contextlib import suppress
from functools import lru_cache
from typing import Any

from aclnn.core.dtypes import DType, log_name
from aclnn.core.scalar import NO_SCALAR, Scalar
from aclnn.core.spec import LARGEST_RANK, Format, Shape, Spec, row_major
from aclnn.core.status import AclnnError, Status, invalid
from aclnn.device.handles import Handles
from aclnn.toolkit.declaration import meta_api
from aclnn.toolkit.pointers import new_int64_array, read_bytes, store_int32, store_int64, store_pointer, store_uint64

DTYPES = {dtype.value: dtype for dtype in DType}
_FORMATS = {format.value: format for format in Format}
_LONGEST_ARRAY = 1 << 28  # a size beyond this is a negative or uninitialised number


class TensorDescriptor:
    __slots__ = ("address", "spec")

    def __init__(self, spec: Spec, address: int) -> None:
        self.spec, self.address = spec, address  # the address is that of the storage


def _table(kind: str) -> Handles[Any]:
    return Handles(kind, Status.ACLNN_ERR_PARAM_NULLPTR, Status.ACLNN_ERR_PARAM_INVALID)


tensors: Handles[TensorDescriptor] = _table("aclTensor")
scalars: Handles[Scalar] = _table("aclScalar")

_LAYOUT = (
    "const int64_t* viewDims, uint64_t viewDimsNum, aclDataType dataType, const int64_t* stride, int64_t offset, "
    "aclFormat format, const int64_t* storageDims, uint64_t storageDimsNum"
)


@meta_api(f"aclTensor* aclCreateTensor({_LAYOUT}, void* tensorData)")
def create_tensor(
    dims: int, rank: int, dtype: int, strides: int, offset: int, format: int, storage: int, storage_rank: int, data: int
) -> int:
    if (rank and not dims) or (storage_rank and not storage):
        raise AclnnError(Status.ACLNN_ERR_PARAM_NULLPTR, "viewDims or storageDims is null, but its count is not 0")
    if rank > LARGEST_RANK or storage_rank > LARGEST_RANK:
        raise _too_many_axes()
    steps = read_bytes(strides, 8 * rank) if strides else None
    spec = _spec(read_bytes(dims, 8 * rank), dtype, steps, offset, format, read_bytes(storage, 8 * storage_rank))
    return tensors.add(TensorDescriptor(spec, data))


@meta_api(f"aclnnStatus aclInitTensor(aclTensor* tensor, {_LAYOUT}, void* tensorDataAddr)")
def init_tensor(
    handle: int,
    dims: int,
    rank: int,
    dtype: int,
    strides: int,
    offset: int,
    format: int,
    storage: int,
    storage_rank: int,
    data: int,
) -> None:
    tensor = tensors[handle]
    if max(rank, storage_rank) > LARGEST_RANK:
        raise _too_many_axes()
    shape = _given_or(dims, rank, tensor.spec.shape)
    if strides and 8 * rank != len(shape):
        raise invalid(f"there are {rank} strides for the {tensor.spec.rank} axes that the tensor keeps")
    steps = read_bytes(strides, 8 * rank) if strides else None
    tensor.spec = _spec(
        shape, dtype, steps, offset, format, _given_or(storage, storage_rank, tensor.spec.storage_shape)
    )
    tensor.address = data or tensor.address


def _given_or(dims: int, count: int, kept: Shape) -> bytes:
    return read_bytes(dims, 8 * count) if dims and count else struct.pack(f"{len(kept)}q", *kept)


def _too_many_axes() -> AclnnError:
    return invalid(f"a tensor may have at most {LARGEST_RANK} axes")


@lru_cache(maxsize=4096)
def _spec(dims: bytes, dtype: int, strides: bytes | None, offset: int, format: int, storage: bytes) -> Spec:
    """As in CANN, nothing is refused here: unknown numbers become undefined, and phase 1 has the last word."""
    shape = _unpack("q", dims)
    steps = row_major(shape) if strides is None else _unpack("q", strides)
    known_dtype, known_format = DTYPES.get(dtype, DType.DT_UNDEFINED), _FORMATS.get(format, Format.UNDEFINED)
    return Spec(known_dtype, shape, steps, offset, known_format, _unpack("q", storage))


def _unpack(code: Any, packed: bytes) -> tuple[Any, ...]:
    return tuple(memoryview(packed).cast(code))


@meta_api("aclnnStatus aclDestroyTensor(const aclTensor* tensor)")
def destroy_tensor(handle: int) -> None:
    if handle:
        tensors.remove(handle)


def _declare_dims_getter(name: str, values_name: str, count_name: str, field: str) -> None:
    @meta_api(
        f"aclnnStatus {name}(const aclTensor* tensor, int64_t** {values_name}, uint64_t* {count_name})",
        not_null=f"{values_name} {count_name}",
    )
    def get(handle: int, values: int, count: int) -> None:
        dims = getattr(tensors[handle].spec, field)
        # Strides that were worked out from a shape beyond 63 bits wrap around, as they would in C.
        store_pointer(values, new_int64_array([(size + 2**63) % 2**64 - 2**63 for size in dims]))
        store_uint64(count, len(dims))


_declare_dims_getter("aclGetViewShape", "viewDims", "viewDimsNum", "shape")
_declare_dims_getter("aclGetStorageShape", "storageDims", "storageDimsNum", "storage_shape")
_declare_dims_getter("aclGetViewStrides", "stridesValue", "stridesNum", "strides")


@meta_api("aclnnStatus aclGetViewOffset(const aclTensor* tensor, int64_t* offset)", not_null="offset")
def get_offset(handle: int, offset: int) -> None:
    store_int64(offset, tensors[handle].spec.offset)


@meta_api("aclnnStatus aclGetFormat(const aclTensor* tensor, aclFormat* format)", not_null="format")
def get_format(handle: int, format: int) -> None:
    store_int32(format, tensors[handle].spec.format.value)


@meta_api("aclnnStatus aclGetDataType(const aclTensor* tensor, aclDataType* dataType)", not_null="dataType")
def get_dtype(handle: int, dtype: int) -> None:
    store_int32(dtype, tensors[handle].spec.dtype.value)


@meta_api("aclnnStatus aclGetRawTensorAddr(const aclTensor* tensor, void** addr)", not_null="addr")
def get_address(handle: int, address: int) -> None:
    store_pointer(address, tensors[handle].address)


@meta_api("aclnnStatus aclSetRawTensorAddr(aclTensor* tensor, void* addr)")
def set_address(handle: int, address: int) -> None:
    tensors[handle].address = address


@meta_api("aclScalar* aclCreateScalar(void* value, aclDataType dataType)", not_null="value")
def create_scalar(value: int, number: int) -> int:
    dtype = DTYPES.get(number, DType.DT_UNDEFINED)
    if dtype in NO_SCALAR:
        raise invalid(f"a scalar cannot have dataType {number}, {log_name(dtype)}")
    return scalars.add(Scalar(dtype, read_bytes(value, -(-dtype.bits // 8))))


@meta_api("aclnnStatus aclDestroyScalar(const aclScalar* scalar)")
def destroy_scalar(handle: int) -> None:
    if handle:
        scalars.remove(handle)


def _declare_sequence(
    kind: str, item_type: str, code: str, destroy_item: Callable[[int], None] | None = None
) -> Handles[tuple[Any, ...]]:
    """The three functions of an array, or of a list, which owns its items."""
    table = _table(f"acl{kind}")

    @meta_api(f"acl{kind}* aclCreate{kind}({item_type}* value, uint64_t size)")
    def create(values: int, size: int) -> int:
        if values and size > _LONGEST_ARRAY:
            raise invalid(f"size is {size}, but may be at most {_LONGEST_ARRAY}")
        return table.add(_unpack(code, read_bytes(values, size * struct.calcsize(code))) if values else ())

    @meta_api(f"aclnnStatus aclDestroy{kind}(const acl{kind}* array)")
    def destroy(handle: int) -> None:
        items = table.remove(handle) if handle else ()
        if destroy_item:
            _destroy_all(items, destroy_item)

    @meta_api(f"aclnnStatus aclGet{kind}Size(const acl{kind}* array, uint64_t* size)", not_null="size")
    def get_size(handle: int, size: int) -> None:
        store_uint64(size, len(table[handle]))

    return table


def _destroy_all(items: tuple[int, ...], destroy_item: Callable[[int], None]) -> None:
    for place, item in enumerate(items):
        try:
            destroy_item(item)
        except AclnnError as error:
            for later in items[place + 1 :]:
                with suppress(AclnnError):
                    destroy_item(later)
            raise invalid(f"a list destroys its items, but at place {place} {error.reason}") from None


int_arrays = _declare_sequence("IntArray", "const int64_t", "q")
float_arrays = _declare_sequence("FloatArray", "const float", "f")
bool_arrays = _declare_sequence("BoolArray", "const bool", "?")
tensor_lists = _declare_sequence("TensorList", "const aclTensor* const", "P", destroy_tensor)
scalar_lists = _declare_sequence("ScalarList", "const aclScalar* const", "P", destroy_scalar)

TABLES: tuple[Handles[Any], ...] = (tensors, scalars, int_arrays, float_arrays, bool_arrays, tensor_lists, scalar_lists)
