"""aclnnMaskedSoftmaxWithRelPosBias, the softmax of a Swin transformer's windows."""

import math

from aclnn.ir.formulas import exp
from aclnn.ops import Composer, Operand, checks, invalid, operator
from aclnn.ops.rules import FLOATS_WITH_310P, WITH_310P, kernel, require_bounds, require_shapes
from aclnn.ops.terms import Family
from aclnn.ops.training import present

_BLOCK_BYTES = 32


@operator(
    """MaskedSoftmaxWithRelPosBias(Tensor x, Tensor? attenMaskOptional, Tensor relativePosBias, double scaleValue = 1,
    int64_t innerPrecisionMode = 0, out const Tensor out)""",
    "nn/masked_softmax_with_rel_pos_bias",
    FLOATS_WITH_310P,
    step=kernel("MaskedSoftmaxWithRelPosBias"),
)
def masked_softmax_with_rel_pos_bias(
    call: Composer, x: Operand, mask: Operand | None, bias: Operand, scale: float, mode: int, out: Operand
) -> None:
    """The softmax of `scaleValue * x + mask + bias`, where the mask goes by window, and the bias by head.

    `x` is [B, W, N, S1, S2] or [B * W, N, S1, S2]. The 310P's rows of whole 32 bytes rest on the documentation. Rows
    too long for a core's buffer, from some thousands on, are not refused.
    """
    checks.require_kernel(call, FLOATS_WITH_310P, WITH_310P)
    checks.require_one_dtype(call, FLOATS_WITH_310P, x, *present(mask, bias, out))
    if out.is_empty:
        return
    with checks.during_tiling():
        checks.require_rank(x, 4, 5)
        heads, *square = x.shape[-3:]
        windows = x.shape[1] if x.rank == 5 else max(math.prod(mask.shape[:-2]), 1) if mask else 1
        require_bounds(("the size of x", x.size, 1, 1 << 62))
        batches = math.prod(x.shape[:-3]) // windows
        require_shapes(
            (mask, *((*front, *square) for front in ((windows,), (windows, 1), (1, windows, 1)))),
            (bias, *((*front, heads, *square) for front in ((), (1,), (1, 1)))),
            (out, (batches * windows, heads, *square), (batches, windows, heads, *square)),
        )
        if call.chip.family is Family.ASCEND310P and square[1] * x.dtype.bits // 8 % _BLOCK_BYTES:
            raise invalid(f"x has rows of {square[1]}; {call.chip.name} needs a multiple of {_BLOCK_BYTES} bytes")
    scores = call.read(x) if x.rank == 5 else call.read(x).sliced(0, 0, batches * windows).split(0, (batches, windows))
    scores = scores * scale + call.read(mask).reshape((windows, 1, *square)) if mask else scores * scale
    scores += call.read(bias).reshape((heads, *square))
    weights = exp(scores - scores.max(-1))
    call.write(out, weights / weights.sum(-1))
