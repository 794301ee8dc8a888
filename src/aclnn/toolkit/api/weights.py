"""How many elements a weight has once `aclnnTransMatmulWeight` has padded it."""

import math

from aclnn.core.chips import Family
from aclnn.core.dtypes import DType
from aclnn.core.spec import Shape
from aclnn.core.status import AclnnError, Status, invalid
from aclnn.device.devices import process_chip
from aclnn.ops.matmul.layouts import strips_shape
from aclnn.ops.matmul.trans_weight import HEADER
from aclnn.toolkit.declaration import operator_api
from aclnn.toolkit.encoding import DTYPES
from aclnn.toolkit.pointers import store_uint64

_api = operator_api(HEADER, "math")


@_api(
    "aclnnStatus aclnnCalculateMatmulWeightSize(const aclIntArray* tensorShape, uint64_t* weightTensorSize)",
    not_null="tensorShape weightTensorSize",
)
def weight_size(shape: Shape, size: int) -> None:
    takes_batches = process_chip().is_a2_or_a3
    store_uint64(size, _padded_size(shape, DType.FLOAT16, 6 if takes_batches else 2))


@_api(
    "aclnnStatus aclnnCalculateMatmulWeightSizeV2(const aclIntArray* tensorShape, aclDataType dataType, "
    "uint64_t* weightTensorSize)",
)
def weight_size_of_dtype(shape: Shape | None, dtype: int, size: int) -> None:
    if (chip := process_chip()).family in (Family.ASCEND910, Family.ASCEND310B):
        raise AclnnError(Status.ACLNN_ERR_RUNTIME_ERROR, f"{chip.name} does not have this function")
    if shape is None or not size:
        raise AclnnError(Status.ACLNN_ERR_PARAM_NULLPTR, "tensorShape or weightTensorSize is null")
    if 0 in shape:
        raise invalid(f"tensorShape is {list(shape)}, but must not be empty")
    store_uint64(size, _padded_size(shape, DTYPES.get(dtype, DType.DT_UNDEFINED), 6))


def _padded_size(shape: Shape, dtype: DType, most_axes: int) -> int:
    if not 2 <= len(shape) <= most_axes or min(shape) < 0:
        raise invalid(f"tensorShape is {list(shape)}, but must have from 2 to {most_axes} sizes, none negative")
    return math.prod(strips_shape(shape, dtype)) % 2**64
