"""aclnnNpuFormatCast, between the plain formats and FRACTAL_NZ."""

from aclnn.ir import structure
from aclnn.level0.layouts import needs_no_copy
from aclnn.ops import Composer, Operand, checks, invalid, operator, step_failed, unsupported
from aclnn.ops.matmul.layouts import BLOCK_ROWS, TRANS_DATA, is_blocked, side_by_side, strips_shape
from aclnn.ops.terms import FP4, ByChip, DType, Format, Shape, describe_view, dtypes, log_name

HEADER = "aclnn_npu_format_cast.h"
PLAIN_FORMATS = (Format.ND, Format.NCL, Format.NCHW, Format.NCDHW)
WEIGHTS = ByChip(
    "",
    from_a2="FLOAT FLOAT16 BF16 INT8 UINT8 INT32 UINT32",
    on_950=f"FLOAT8_E4M3FN HIFLOAT8 {FP4}",
    not_on_950="UINT32",
)
_TAKEN_BY_950 = ByChip(f"FLOAT FLOAT16 BF16 INT8 UINT8 INT32 UINT32 FLOAT8_E4M3FN HIFLOAT8 {FP4}")
_FLOATS = dtypes("FLOAT FLOAT16 BF16")


def blocks_shape(shape: Shape, width: int) -> Shape:
    """The storage shape in FRACTAL_NZ."""
    *outer, rows, _ = strips_shape(shape, DType.DT_UNDEFINED, width)
    return (*outer, rows // BLOCK_ROWS, BLOCK_ROWS, width)


@operator(
    "NpuFormatCast(unchecked Tensor srcTensor, inout unchecked Tensor dstTensor)",
    "math/npu_format_cast",
    WEIGHTS,
    step=TRANS_DATA,
)
def npu_format_cast(call: Composer, source: Operand, target: Operand) -> None:
    """Copies a contiguous tensor into FRACTAL_NZ, or out of it, as the two descriptors' formats say.

    The blocked one has the storage shape that `aclnnNpuFormatCastCalculateSizeAndFormat` gives, and is padded with
    zeros. Other formats, 4-bit dtypes, and a storage shape that does not fit are not implemented.
    """
    checks.require_supported(call, _TAKEN_BY_950 if call.chip.is_950 else WEIGHTS, source, target)
    blocked, plain = (source, target) if is_blocked(source) else (target, source)
    is_blocking = is_blocked(blocked) and plain.spec.format in PLAIN_FORMATS
    is_late = plain is source and plain.spec.format not in PLAIN_FORMATS[:2] and source.dtype is not target.dtype
    if call.chip.is_950 and is_blocking and not is_late:
        _check_on_950(call, blocked, plain, is_reading=blocked is source)
    elif call.chip.is_950 and source.spec.format.name.startswith("FRACTAL_NZ_"):
        if target.spec.format in PLAIN_FORMATS:
            _require_block_axes(source, 8)
        raise unsupported(f"a cast from the format {source.spec.format.name}")
    else:
        for each in (each for each in (source, target) if not needs_no_copy(each.spec)):
            raise invalid(f"{each.name} is {describe_view(each.spec)}, but must be contiguous")
    if not is_blocking:
        raise unsupported(f"a cast from the format {source.spec.format.name} to {target.spec.format.name}")
    label = plain.spec.format
    if blocked is source and not call.chip.is_950 and label is not Format.ND and len(label.name) != plain.rank:
        raise step_failed(f"dstTensor has shape {list(plain.shape)}, which does not suit its format, {label.name}")
    if not plain.spec.is_contiguous:
        raise unsupported(f"{plain.name} as {describe_view(plain.spec)}")
    if source.dtype is not target.dtype:
        raise step_failed(f"dstTensor is {log_name(target.dtype)}, but srcTensor is {log_name(source.dtype)}")
    storage, width = blocked.spec.storage_shape, 256 // blocked.dtype.bits
    if blocked.dtype.bits == 32 and storage[-1:] == (16,) and not call.chip.is_950:
        width = 16
    if plain.rank < 2 or plain.dtype.bits < 8 or storage != blocks_shape(plain.shape, width):
        cast = f"{log_name(plain.dtype)} of shape {list(plain.shape)}"
        raise unsupported(f"a cast of {cast}, with blocks of shape {list(storage)},")
    if plain.is_empty:
        return
    *_, count, rows, _ = shape = strips_shape(plain.shape, plain.dtype, width)
    strips = call.reinterpret(blocked, blocked.dtype, shape)
    if blocked is source:
        return call.write(target, side_by_side(call.view(strips).sliced(-2, 0, plain.shape[-2]), plain.shape[-1]))
    matrix = structure.padded(call.view(source), -1, 0, count * width - plain.shape[-1])
    matrix = structure.padded(matrix, -2, 0, rows - plain.shape[-2])
    call.write(strips, matrix.split(-1, (count, width)).moved(-2, -3))


def _require_block_axes(x: Operand, most: int) -> None:
    if not 4 <= len(storage := x.spec.storage_shape) <= most:
        raise invalid(f"{x.name} has the storage shape {list(storage)}, but that must have from 4 to {most} axes")


def _check_on_950(call: Composer, blocked: Operand, plain: Operand, *, is_reading: bool) -> None:
    checks.require_supported(call, WEIGHTS, blocked, plain)
    storage, dtype = blocked.spec.storage_shape, plain.dtype
    is_packed = not is_reading and dtype not in _FLOATS and (dtype is DType.INT32 or dtype is not blocked.dtype)
    checks.require_rank(plain, *range(2, 4 if is_packed else 7))
    wanted = blocks_shape(plain.shape, 256 // blocked.dtype.bits)
    _require_block_axes(blocked, 5 if is_packed else 8)
    if is_reading and (0 in storage or storage != wanted):
        raise invalid(f"{blocked.name} has the storage shape {list(storage)}, but must have {list(wanted)}")
    if is_reading and blocked.dtype in (DType.HIFLOAT8, DType.FLOAT4_E1M2):
        raise invalid(f"srcTensor is {log_name(blocked.dtype)}, which can be cast only into FRACTAL_NZ")
    if is_packed and (dtype is DType.INT8 or dtype.bits == 4):
        checks.require_same_dtype(blocked, plain.name, dtype)
    if is_packed or (dtype in _FLOATS and not is_reading):
        checks.require_format(plain, *PLAIN_FORMATS[: 1 if is_packed else 2])
