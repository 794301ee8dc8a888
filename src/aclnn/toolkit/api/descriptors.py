"""Tensors, scalars, arrays and lists. They live in the client: see client/descriptors.c."""

from aclnn.ops.kinds import ParamKind
from aclnn.toolkit.declaration import meta_api
from aclnn.toolkit.protocol import DESCRIPTORS, Field, member_kind

_LAYOUT = (
    "const int64_t* viewDims, uint64_t viewDimsNum, aclDataType dataType, const int64_t* stride, int64_t offset, "
    "aclFormat format, const int64_t* storageDims, uint64_t storageDimsNum"
)

meta_api.in_client(f"aclTensor* aclCreateTensor({_LAYOUT}, void* tensorData)", "create_tensor")
meta_api.in_client(f"aclnnStatus aclInitTensor(aclTensor* tensor, {_LAYOUT}, void* tensorDataAddr)", "init_tensor")
meta_api.in_client("aclnnStatus aclSetRawTensorAddr(aclTensor* tensor, void* addr)", "set_address")
meta_api.in_client("aclScalar* aclCreateScalar(void* value, aclDataType dataType)", "create_scalar", not_null="value")


def _declare_getter(name: str, field: Field, *results: str) -> None:
    prototype = f"aclnnStatus {name}(const aclTensor* tensor, {', '.join(results)})"
    meta_api.in_client(prototype, "get_field", field, not_null=" ".join(result.split()[-1] for result in results))


def _declare_kind(number: int, kind: ParamKind) -> None:
    name, c_type = kind.spelling, kind.c_type
    given = "array" if kind.is_sequence else name.lower()
    meta_api.in_client(f"aclnnStatus aclDestroy{name}(const {c_type} {given})", "destroy_descriptor", number)
    if kind.is_sequence:
        meta_api.in_client(
            f"{c_type} aclCreate{name}({_item_type(kind)}* value, uint64_t size)", "create_sequence", number
        )
        size_getter = f"aclnnStatus aclGet{name}Size(const {c_type} array, uint64_t* size)"
        meta_api.in_client(size_getter, "get_length", number, not_null="size")


def _item_type(kind: ParamKind) -> str:
    if member := member_kind(kind):
        return f"const {member.c_type} const"
    return next(f"const {each.c_type}" for each in ParamKind if each.letter == kind.letter and not each.is_pointer)


_declare_getter("aclGetViewShape", Field.SHAPE, "int64_t** viewDims", "uint64_t* viewDimsNum")
_declare_getter("aclGetStorageShape", Field.STORAGE_SHAPE, "int64_t** storageDims", "uint64_t* storageDimsNum")
_declare_getter("aclGetViewStrides", Field.STRIDES, "int64_t** stridesValue", "uint64_t* stridesNum")
_declare_getter("aclGetViewOffset", Field.OFFSET, "int64_t* offset")
_declare_getter("aclGetFormat", Field.FORMAT, "aclFormat* format")
_declare_getter("aclGetDataType", Field.DTYPE, "aclDataType* dataType")
_declare_getter("aclGetRawTensorAddr", Field.ADDRESS, "void** addr")
for _number, _kind in enumerate(DESCRIPTORS):
    _declare_kind(_number, _kind)
