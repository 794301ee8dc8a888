"""The storage shape and the format that `aclnnNpuFormatCast` is to be given."""

import struct

from aclnn.core.chips import Chip
from aclnn.core.dtypes import DType, dtypes, log_name
from aclnn.core.spec import Format, Shape, Spec
from aclnn.core.status import AclnnError, Status, invalid, unsupported
from aclnn.device.devices import process_chip
from aclnn.ops.matmul.format_cast import HEADER, PLAIN_FORMATS, WEIGHTS, blocks_shape
from aclnn.toolkit.declaration import operator_api
from aclnn.toolkit.encoding import DTYPES
from aclnn.toolkit.pointers import allocated_copy, store_int32, store_pointer, store_uint64

_OWN_DTYPE = -1
_ON_ANY_CHIP = dtypes("FLOAT8_E4M3FN HIFLOAT8 FLOAT4_E2M1 FLOAT4_E1M2")  # but before the 950, the cast refuses them


@operator_api(HEADER, "math")(
    "aclnnStatus aclnnNpuFormatCastCalculateSizeAndFormat(const aclTensor* srcTensor, int dstFormat, "
    "int additionalDtype, int64_t** dstShape, uint64_t* dstShapeSize, int* actualFormat)",
    not_null="dstShape dstShapeSize actualFormat",
)
def size_and_format(source: Spec | None, wanted: int, other: int, shape: int, rank: int, format: int) -> None:
    chip = process_chip()
    if chip.is_before_a2 or source is None:
        raise invalid(f"{chip.name} does not have this function" if source else "srcTensor is null")
    if source.dtype not in WEIGHTS[chip] | _ON_ANY_CHIP:
        raise invalid(f"srcTensor is {log_name(source.dtype)}, which {chip.name} does not take")
    if source.format is Format.FRACTAL_NZ and wanted == Format.ND.value:
        storage = source.shape
    elif source.format in PLAIN_FORMATS and wanted == Format.FRACTAL_NZ.value:
        storage = _blocks(chip, source, source.dtype if other == _OWN_DTYPE else DTYPES.get(other, DType.DT_UNDEFINED))
    elif source.format in PLAIN_FORMATS and wanted in [each.value for each in PLAIN_FORMATS]:
        raise AclnnError(Status.ACLNN_ERR_RUNTIME_ERROR, f"neither {source.format.name} nor dstFormat is blocked")
    else:
        raise unsupported(f"a cast from the format {source.format.name} to the format {wanted}")
    if 0 in source.shape:
        status = Status.ACLNN_ERR_PARAM_INVALID if chip.is_950 else Status.ACLNN_ERR_RUNTIME_ERROR
        raise AclnnError(status, f"srcTensor has shape {list(source.shape)}, but must not be empty")
    store_pointer(shape, allocated_copy(struct.pack(f"{len(storage)}q", *storage)))
    store_uint64(rank, len(storage))
    store_int32(format, wanted)


def _blocks(chip: Chip, source: Spec, other: DType) -> Shape:
    """A strip is as wide as 32 bytes of `other`, the dtype that the weight is to be multiplied with."""
    if chip.is_950 and other is source.dtype:
        if other is DType.INT32:
            raise invalid("srcTensor is DT_INT32, which needs another additionalDtype")
        if not 2 <= source.rank <= 6 or (other.bits > 8 and source.shape[-2] == 1):
            needs = "from 2 to 6 axes, and more than one row unless its elements are bytes or less"
            raise invalid(f"srcTensor has shape {list(source.shape)}, but must have {needs}")
    elif other is not source.dtype and source.format not in PLAIN_FORMATS[:2]:
        raise AclnnError(Status.ACLNN_ERR_RUNTIME_ERROR, f"in {source.format.name}, additionalDtype must be -1")
    width = 16 if source.dtype.bits == 32 and other.bits == 16 and not chip.is_950 else 256 // source.dtype.bits
    if source.rank < 2 or width * other.bits != 256 or (chip.is_950 and other is not source.dtype):
        given = f"{log_name(source.dtype)} of shape {list(source.shape)}"
        raise unsupported(f"the blocks of {given} for an additionalDtype of {log_name(other)}")
    return blocks_shape(source.shape, width)
