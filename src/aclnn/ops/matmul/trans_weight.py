"""aclnnTransMatmulWeight."""

from aclnn.ir import structure
from aclnn.level0 import moves
from aclnn.ops import Composer, Operand, checks, operator
from aclnn.ops.matmul.layouts import BLOCK_ROWS, TRANS_DATA, strips_shape
from aclnn.ops.terms import ByChip, DType, Format

HEADER = "aclnn_trans_matmul_weight.h"

_WEIGHTS = ByChip("FLOAT16", on_310p="INT8", from_a2="BF16 INT8 UINT8 FLOAT8_E4M3FN HIFLOAT8")


@operator(
    "TransMatmulWeight(inout Tensor mmWeightRef)",
    "math/trans_matmul_weight",
    _WEIGHTS,
    step=None,
)
def trans_matmul_weight(call: Composer, weight: Operand) -> None:
    """Reorders a weight in place into FRACTAL_NZ, the blocked format that the matrix products read.

    Phase 1 changes the descriptor's format and storage shape. The blocks are padded with zeros, so the buffer must hold
    as many elements as `aclnnCalculateMatmulWeightSizeV2` gives: the rows rounded up to a multiple of 16, times the
    columns rounded up to a multiple of 32 bytes.
    """
    checks.require_supported(call, _WEIGHTS, weight)
    checks.require_format(weight, Format.ND)
    checks.require_rank_at_most(call, checks.MOST_AXES, weight)
    if weight.is_empty:
        return
    takes_batches = weight.dtype is DType.INT8 or not (call.chip.is_before_a2 or call.chip.is_950)
    checks.require_rank(weight, *range(2, 7 if takes_batches else 3))

    *batch, strips, rows, width = shape = strips_shape(weight.shape, weight.dtype)
    matrix = structure.padded(call.view(weight), -1, 0, strips * width - weight.shape[-1])
    matrix = structure.padded(matrix, -2, 0, rows - weight.shape[-2]).stored()
    made = moves.copied(call, call.record(TRANS_DATA, call.view(weight), shape=shape))
    call.write(
        call.reinterpret(weight, weight.dtype, shape), matrix.split(-1, (strips, width)).moved(-2, -3), made=made
    )
    blocks = (*batch, strips, rows // BLOCK_ROWS, BLOCK_ROWS, width)
    call.relabelled[weight.slot] = weight.spec.densified()._replace(format=Format.FRACTAL_NZ, storage_shape=blocks)
