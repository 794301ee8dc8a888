"""CANN's older way to run an operator, by its type's name, which we lack.

A client builds its descriptions first, and checks those calls. They work, so that it fails where the operator is named.
"""

from typing import NamedTuple

from aclnn.core.spec import LARGEST_RANK, Shape
from aclnn.core.status import Status, unsupported
from aclnn.device.handles import Handles
from aclnn.toolkit.api.refusals import require
from aclnn.toolkit.declaration import link_only_api
from aclnn.toolkit.pointers import read_bytes, store_uint64


class _Description(NamedTuple):
    dtype: int
    shape: Shape
    format: int


_BAD = Status.ACL_ERROR_INVALID_PARAM
_descriptions: Handles[_Description] = Handles("aclTensorDesc", _BAD, _BAD)
_buffers: Handles[bool] = Handles("aclDataBuffer", _BAD, _BAD)
_attributes: Handles[bool] = Handles("aclopAttr", _BAD, _BAD)


@link_only_api("void* aclCreateTensorDesc(aclDataType dataType, int numDims, const int64_t* dims, aclFormat format)")
def create_description(dtype: int, rank: int, dims: int, format: int) -> int:
    require(0 <= rank <= LARGEST_RANK and bool(dims or not rank), f"numDims is {rank}, or dims is null")
    shape = tuple(memoryview(read_bytes(dims, 8 * rank)).cast("q")) if rank else ()
    return _descriptions.add(_Description(dtype, shape, format))


@link_only_api("aclError aclGetTensorDescDimV2(const void* desc, size_t index, int64_t* dimSize)", not_null="dimSize")
def get_size(handle: int, axis: int, size: int) -> None:
    shape = _descriptions[handle].shape
    require(axis < len(shape), f"index is {axis}, but the description has {len(shape)} axes")
    store_uint64(size, shape[axis] % 2**64)


link_only_api("size_t aclGetTensorDescNumDims(const void* desc)")(lambda handle: len(_descriptions[handle].shape))
link_only_api("aclDataType aclGetTensorDescType(const void* desc)")(lambda handle: _descriptions[handle].dtype % 2**32)
link_only_api("aclFormat aclGetTensorDescFormat(const void* desc)")(lambda handle: _descriptions[handle].format % 2**32)
link_only_api("void* aclCreateDataBuffer(void* data, size_t size)")(lambda data, size: _buffers.add(True))
link_only_api("void* aclopCreateAttr(void)")(lambda: _attributes.add(True))


def _declare_uses(table: Handles[_Description] | Handles[bool], destroy: str, setters: list[str]) -> None:
    """What a setter is given would matter only to the run, so it is not read."""

    @link_only_api(f"aclError {destroy}(const void* handle)")
    def remove(handle: int) -> None:
        if handle:
            table.remove(handle)

    def require_live(handle: int) -> None:
        table[handle]

    for name in setters:
        link_only_api(f"aclError {name}(void* handle)")(require_live)


_SETTABLE = "Bool DataType Float Int String ListBool ListFloat ListInt ListListInt"
_declare_uses(_attributes, "aclopDestroyAttr", [f"aclopSetAttr{kind}" for kind in _SETTABLE.split()])
_declare_uses(_buffers, "aclDestroyDataBuffer", [])
_declare_uses(
    _descriptions,
    "aclDestroyTensorDesc",
    [f"aclSetTensor{what}" for what in ("DescName", "Format", "PlaceMent", "Shape")],
)


@link_only_api("aclError aclopCompileAndExecute(const char* opType)", not_null="opType")
@link_only_api("aclError aclopCompileAndExecuteV2(const char* opType)", not_null="opType")
def compile_and_execute(name: bytes) -> None:
    raise unsupported(
        f"running {name.decode(errors='replace')} by the single-operator path, which torch_npu takes where it finds "
        "no aclnn operator, with jit_compile=True or for a private format,"
    )
