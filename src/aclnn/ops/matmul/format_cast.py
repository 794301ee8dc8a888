"""aclnnNpuFormatCast, between the plain formats and the private ones."""

from aclnn.core.spec import BLOCKED_FORMATS
from aclnn.level0.layouts import needs_no_copy
from aclnn.level0.private_formats import NZ_WIDTHS, layout_of
from aclnn.ops import Composer, Operand, checks, invalid, operator, require_copyable, step_failed, undefined
from aclnn.ops.matmul.layouts import TRANS_DATA, is_blocked
from aclnn.ops.terms import FP4, ByChip, Chip, DType, Format, Spec, describe_view, dtypes, log_name

HEADER = "aclnn_npu_format_cast.h"
PLAIN_FORMATS = (Format.ND, Format.NCL, Format.NCHW, Format.NCDHW)
IMAGE_FORMATS = {
    Format.NC1HWC0: (Format.NCHW, Format.NHWC),
    Format.FRACTAL_Z: (Format.NCHW, Format.HWCN),
    Format.NDC1HWC0: (Format.NCDHW, Format.NDHWC),
    Format.FRACTAL_Z_3D: (Format.NCDHW,),
}
"""Each with the plain formats that A2 and A3 cast it to and from."""
WEIGHTS = ByChip(
    "",
    from_a2="FLOAT FLOAT16 BF16 INT8 UINT8 INT32 UINT32",
    on_950=f"FLOAT8_E4M3FN HIFLOAT8 {FP4}",
    not_on_950="UINT32",
)
READ_ON_950 = {
    Format.FRACTAL_NZ: dtypes("FLOAT FLOAT16 BF16 INT8 UINT8 INT32 FLOAT8_E4M3FN FLOAT4_E2M1"),
    Format.FRACTAL_NZ_C0_2: dtypes("FLOAT INT32"),
    Format.FRACTAL_NZ_C0_4: dtypes("FLOAT INT32"),
    Format.FRACTAL_NZ_C0_16: dtypes("FLOAT INT32 INT8 UINT8"),
    Format.FRACTAL_NZ_C0_32: dtypes("FLOAT INT32 INT8 UINT8 FLOAT4_E2M1"),
}
_WRITTEN_ON_950 = (Format.FRACTAL_NZ, Format.FRACTAL_NZ_C0_16, Format.FRACTAL_NZ_C0_32)
_TAKEN_BY_950 = ByChip(f"FLOAT FLOAT16 BF16 INT8 UINT8 INT32 UINT32 FLOAT8_E4M3FN HIFLOAT8 {FP4}")
_FLOATS = dtypes("FLOAT FLOAT16 BF16")


@operator(
    "NpuFormatCast(unchecked Tensor srcTensor, inout unchecked Tensor dstTensor)",
    "math/npu_format_cast",
    WEIGHTS,
    step=TRANS_DATA,
)
def npu_format_cast(call: Composer, source: Operand, target: Operand) -> None:
    """Copies a contiguous tensor into a private format, or out of it, as the two descriptors' formats say.

    The private one has the storage shape that `aclnnNpuFormatCastCalculateSizeAndFormat` gives, and is padded with
    zeros. A2 and A3 have FRACTAL_NZ, NC1HWC0, FRACTAL_Z, NDC1HWC0 and FRACTAL_Z_3D, whose blocks are 32 bytes wide, or
    16 elements of 32 bits. The 950 has FRACTAL_NZ and its kinds that name a width: it writes those of 16 and 32, and
    also reads those of 2 and 4.
    """
    checks.require_supported(call, _TAKEN_BY_950 if call.chip.is_950 else WEIGHTS, source, target)
    is_reading = source.spec.format in BLOCKED_FORMATS
    blocked, plain = (source, target) if is_reading else (target, source)
    if call.chip.is_950:
        _check_on_950(call, source, target)
    else:
        _require_contiguous(source, target)
        _require_pair_before_950(blocked, plain, is_reading=is_reading)
    if source.dtype is not target.dtype:
        raise step_failed(f"dstTensor is {log_name(target.dtype)}, but srcTensor is {log_name(source.dtype)}")
    if source.spec.format is target.spec.format:
        return _copy(call, source, target)
    format, storage = blocked.spec.format, blocked.spec.storage_shape
    width = _width(call.chip, blocked.spec)
    layout = layout_of(plain.shape, format, width, plain.spec.format)
    if not layout or storage != layout.storage_shape:
        raise undefined(f"a tensor of shape {list(plain.shape)} has no storage shape {list(storage)} in {format.name}")
    if plain.is_empty:
        return None
    memory = call.reinterpret(blocked, blocked.dtype, storage)
    if is_reading:
        return call.write(target, layout.unpack(call.view(memory)))
    if not source.spec.is_contiguous:
        call.depart(f"srcTensor is {describe_view(source.spec)}, but a card reads it as if it were contiguous")
        source = call.reinterpret(source, source.dtype, source.shape)
    return call.write(memory, layout.pack(call.view(source)))


def _width(chip: Chip, blocked: Spec) -> int:
    if not chip.is_950 and blocked.dtype.bits == 32 and blocked.storage_shape[-1:] == (16,):
        return 16
    return NZ_WIDTHS.get(blocked.format, 256 // blocked.dtype.bits)


def _copy(call: Composer, source: Operand, target: Operand) -> None:
    if source.spec.format in BLOCKED_FORMATS:
        source, target = (call.reinterpret(x, x.dtype, x.spec.storage_shape) for x in (source, target))
    values = call.view(source)
    require_copyable(values, target)
    call.write(target, values)


def _require_contiguous(*operands: Operand) -> None:
    for each in (each for each in operands if not needs_no_copy(each.spec)):
        raise invalid(f"{each.name} is {describe_view(each.spec)}, but must be contiguous")


def _require_pair_before_950(blocked: Operand, plain: Operand, *, is_reading: bool) -> None:
    format, label = blocked.spec.format, plain.spec.format
    if label not in (PLAIN_FORMATS if is_blocked(blocked) else IMAGE_FORMATS.get(format, ())):
        raise undefined(f"there is no cast between {label.name} and {format.name}, so a card makes no executor")
    if (is_reading or not is_blocked(blocked)) and label is not Format.ND and len(label.name) != plain.rank:
        raise step_failed(f"{plain.name} has shape {list(plain.shape)}, which does not suit its format, {label.name}")


def _check_on_950(call: Composer, source: Operand, target: Operand) -> None:
    """Only the usual pairs of formats have checks of their own, which take the place of that for strides."""
    given, wanted = source.spec.format, target.spec.format
    if given in READ_ON_950 and wanted in PLAIN_FORMATS:
        return _check_reading_on_950(call, source, target)
    if is_blocked(target) and given in PLAIN_FORMATS[: 4 if source.dtype is target.dtype else 2]:
        return _check_writing_on_950(call, source, target)
    _require_contiguous(source, target)
    if given is not wanted and not (given in PLAIN_FORMATS[:2] and wanted in _WRITTEN_ON_950):
        raise step_failed(f"{call.chip.name} has no cast from the format {given.name} to {wanted.name}")
    return None


def require_strips_on_950(name: str, blocked: Spec) -> None:
    _require_block_axes(name, blocked, 8)
    storage, width = blocked.storage_shape, NZ_WIDTHS.get(blocked.format, 256 // blocked.dtype.bits)
    if 0 in storage or storage[-1] != width:
        raise invalid(f"{name} has the storage shape {list(storage)}, but must have strips of {width}, and no 0")


def _require_block_axes(name: str, x: Spec, most: int) -> None:
    if not 4 <= len(storage := x.storage_shape) <= most:
        raise invalid(f"{name} has the storage shape {list(storage)}, but that must have from 4 to {most} axes")


def _check_reading_on_950(call: Composer, blocked: Operand, plain: Operand) -> None:
    checks.require_supported(call, WEIGHTS, blocked, plain)
    require_strips_on_950(blocked.name, blocked.spec)
    format, storage = blocked.spec.format, blocked.spec.storage_shape
    checks.require_rank(plain, len(storage) - 2)
    wanted = (*plain.shape[:-2], -(-plain.shape[-1] // storage[-1]), -(-plain.shape[-2] // storage[-2]), *storage[-2:])
    if storage != wanted:
        raise invalid(f"{blocked.name} has the storage shape {list(storage)}, but must have {list(wanted)}")
    if blocked.dtype not in READ_ON_950[format]:
        raise invalid(f"srcTensor is {log_name(blocked.dtype)}, which can be cast only into {format.name}")


def _check_writing_on_950(call: Composer, plain: Operand, blocked: Operand) -> None:
    checks.require_supported(call, WEIGHTS, blocked, plain)
    dtype = plain.dtype
    is_packed = dtype not in _FLOATS and (dtype is DType.INT32 or dtype is not blocked.dtype)
    checks.require_rank(plain, *range(2, 4 if is_packed else 7))
    _require_block_axes(blocked.name, blocked.spec, 5 if is_packed else 8)
    if is_packed and (dtype is DType.INT8 or dtype.bits == 4):
        checks.require_same_dtype(blocked, plain.name, dtype)
    if is_packed or dtype in _FLOATS:
        checks.require_format(plain, *PLAIN_FORMATS[: 1 if is_packed else 2])
