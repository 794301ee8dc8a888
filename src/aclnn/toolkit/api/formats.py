"""The storage shape and the format that `aclnnNpuFormatCast` is to be given."""

import struct

from aclnn.core.chips import Chip
from aclnn.core.dtypes import DType, dtypes, log_name
from aclnn.core.spec import BLOCKED_FORMATS, Format, Shape, Spec
from aclnn.core.status import AclnnError, Status, invalid, undefined
from aclnn.device.devices import process_chip
from aclnn.level0.private_formats import layout_of
from aclnn.ops.matmul.format_cast import (
    HEADER,
    IMAGE_FORMATS,
    PLAIN_FORMATS,
    READ_ON_950,
    WEIGHTS,
    require_strips_on_950,
)
from aclnn.toolkit.declaration import operator_api
from aclnn.toolkit.encoding import DTYPES
from aclnn.toolkit.pointers import allocated_copy, store_int32, store_pointer, store_uint64

_OWN_DTYPE = -1
_FORMATS = {format.value: format for format in Format}
_PARTNERS = {DType.INT32: dtypes("FLOAT16 BF16 INT8"), DType.FLOAT: dtypes("FLOAT16 BF16 FLOAT8_E4M3FN HIFLOAT8 UINT8")}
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
    partner = source.dtype if other == _OWN_DTYPE else DTYPES.get(other, DType.DT_UNDEFINED)
    storage, actual = _target(chip, source, _FORMATS.get(wanted, Format.UNDEFINED), partner)
    store_pointer(shape, allocated_copy(struct.pack(f"{len(storage)}q", *storage)))
    store_uint64(rank, len(storage))
    if actual:
        store_int32(format, actual.value)


def _target(chip: Chip, source: Spec, wanted: Format, partner: DType) -> tuple[Shape, Format | None]:
    """A block is as wide as 32 bytes of `partner`, the dtype that the tensor is to be multiplied with."""
    given, width = source.format, 256 // partner.bits
    actual: Format | None = wanted
    if given in READ_ON_950 and wanted is Format.ND:
        if chip.is_950:
            require_strips_on_950("srcTensor", source)
        elif given is not Format.FRACTAL_NZ:
            raise invalid(f"srcTensor has format {given.name}, which {chip.name} does not have")
    elif wanted is Format.FRACTAL_NZ and given in PLAIN_FORMATS[: 4 if partner is source.dtype else 2]:
        width, actual = _strips_on_950(source, partner) if chip.is_950 else (width, wanted)
    elif wanted in IMAGE_FORMATS.get(given, ()):
        if source.rank != len(wanted.name):
            raise _declined(f"srcTensor has shape {list(source.shape)}, which does not suit {wanted.name}")
    elif given not in IMAGE_FORMATS.get(wanted, ()):
        raise _declined(f"there is no cast from the format {given.name} to {wanted.name}")
    if 0 in source.shape and not chip.is_950:
        raise _declined(f"srcTensor has shape {list(source.shape)}, but must not be empty")
    if wanted not in BLOCKED_FORMATS:
        return source.shape, wanted
    if not (layout := layout_of(source.shape, wanted, width, given)):
        raise undefined(f"srcTensor has shape {list(source.shape)}, whose axes {wanted.name} has no place for")
    return layout.storage_shape, actual


def _declined(reason: str) -> AclnnError:
    """On which torch_npu takes the single-operator path."""
    return AclnnError(Status.ACLNN_ERR_RUNTIME_ERROR, reason)


def _strips_on_950(source: Spec, partner: DType) -> tuple[int, Format | None]:
    """Their width, and the format that says so. For some partners, CANN leaves the caller's variable as it is."""
    dtype, is_own = source.dtype, partner is source.dtype
    if dtype is DType.UINT32 or (dtype is DType.INT32 if is_own else partner not in _PARTNERS.get(dtype, {partner})):
        raise invalid(f"srcTensor is {log_name(dtype)}, which takes no additionalDtype of {log_name(partner)}")
    most = 6 if is_own else 3
    if not 2 <= source.rank <= most or 0 in source.shape or (is_own and dtype.bits > 8 and source.shape[-2] == 1):
        needs = f"from 2 to {most} axes, none empty, and more than one row if it is multiplied in 16 or 32 bits"
        raise invalid(f"srcTensor has shape {list(source.shape)}, but must have {needs}")
    if is_own:
        return 256 // dtype.bits, Format.FRACTAL_NZ
    if partner in (DType.INT8, DType.FLOAT8_E4M3FN):
        return 32, Format.FRACTAL_NZ_C0_32
    return 16, Format.FRACTAL_NZ_C0_16 if partner.bits == 16 else None
