"""aclnnNpuFormatCast, between the plain formats and FRACTAL_NZ."""

from aclnn.ir import structure
from aclnn.ops import Composer, Operand, Step, checks, invalid, operator, unsupported
from aclnn.ops.matmul.layouts import BLOCK_ROWS, is_blocked, side_by_side, strips_shape
from aclnn.ops.terms import FP4, ByChip, DType, Format, Shape, describe_view, log_name

HEADER = "aclnn_npu_format_cast.h"
PLAIN_FORMATS = (Format.ND, Format.NCL, Format.NCHW, Format.NCDHW)
WEIGHTS = ByChip(
    "",
    from_a2="FLOAT FLOAT16 BF16 INT8 UINT8 INT32 UINT32",
    on_950=f"FLOAT8_E4M3FN HIFLOAT8 {FP4}",
    not_on_950="UINT32",
)


def blocks_shape(shape: Shape, width: int) -> Shape:
    """The storage shape in FRACTAL_NZ."""
    *outer, rows, _ = strips_shape(shape, DType.DT_UNDEFINED, width)
    return (*outer, rows // BLOCK_ROWS, BLOCK_ROWS, width)


@operator(
    "NpuFormatCast(Tensor srcTensor, inout Tensor dstTensor)", "math/npu_format_cast", WEIGHTS, step=Step("TransData")
)
def npu_format_cast(call: Composer, source: Operand, target: Operand) -> None:
    """Copies a contiguous tensor into FRACTAL_NZ, or out of it, as the two descriptors' formats say.

    The blocked one has the storage shape that `aclnnNpuFormatCastCalculateSizeAndFormat` gives, and is padded with
    zeros. Other formats, 4-bit dtypes and a change of dtype or shape are not implemented.
    """
    checks.require_supported(call, WEIGHTS, source, target)
    blocked, plain = (source, target) if is_blocked(source) else (target, source)
    is_blocking = is_blocked(blocked) and plain.spec.format in PLAIN_FORMATS
    for each in (source, target):
        if not each.spec.is_contiguous:
            view = describe_view(each.spec)
            if call.chip.is_950 and is_blocking:
                raise unsupported(f"{each.name} as {view}")
            raise invalid(f"{each.name} is {view}, but must be contiguous")
    if not is_blocking:
        raise unsupported(f"a cast from the format {source.spec.format.name} to {target.spec.format.name}")
    storage, width = blocked.spec.storage_shape, 256 // blocked.dtype.bits
    if call.chip.is_950:
        _check_on_950(blocked, plain, width, is_reading=blocked is source)
    elif blocked.dtype.bits == 32 and storage[-1:] == (16,):
        width = 16
    is_same = (source.dtype, source.shape) == (target.dtype, target.shape)
    if not is_same or plain.rank < 2 or plain.dtype.bits < 8 or storage != blocks_shape(plain.shape, width):
        pair = " to ".join(f"{log_name(each.dtype)} of shape {list(each.shape)}" for each in (source, target))
        raise unsupported(f"a cast from {pair}, in blocks of shape {list(storage)},")
    if plain.is_empty:
        return
    *_, count, rows, _ = shape = strips_shape(plain.shape, plain.dtype, width)
    strips = call.reinterpret(blocked, blocked.dtype, shape)
    if blocked is source:
        return call.write(target, side_by_side(call.view(strips).sliced(-2, 0, plain.shape[-2]), plain.shape[-1]))
    matrix = structure.padded(call.view(source), -1, 0, count * width - plain.shape[-1])
    matrix = structure.padded(matrix, -2, 0, rows - plain.shape[-2])
    call.write(strips, matrix.split(-1, (count, width)).moved(-2, -3))


def _check_on_950(blocked: Operand, plain: Operand, width: int, *, is_reading: bool) -> None:
    storage = blocked.spec.storage_shape
    checks.require_rank(plain, *range(2, 4 if plain.dtype is DType.INT32 and not is_reading else 7))
    if not 4 <= len(storage) <= 8 or (is_reading and (0 in storage or storage != blocks_shape(plain.shape, width))):
        wanted = list(blocks_shape(plain.shape, width))
        raise invalid(f"{blocked.name} has the storage shape {list(storage)}, but must have {wanted}")
    if is_reading and blocked.dtype in (DType.HIFLOAT8, DType.FLOAT4_E1M2):
        raise invalid(f"srcTensor is {log_name(blocked.dtype)}, which can be cast only into FRACTAL_NZ")
    if not is_reading and plain.dtype.bits > 8:
        checks.require_format(plain, *PLAIN_FORMATS[: 1 if plain.dtype is DType.INT32 else 2])
