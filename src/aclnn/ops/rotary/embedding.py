"""aclnnRotaryPositionEmbedding."""

import math

from aclnn.core.chips import ByChip, Chip
from aclnn.core.status import AclnnError, invalid
from aclnn.level0.composer import Composer
from aclnn.level0.operand import Operand
from aclnn.level0.steps import Core, Step
from aclnn.ops import checks
from aclnn.ops.declaration import operator
from aclnn.ops.rotary.pairs import Mode, rotated

_VALUES = ByChip("", from_a2="FLOAT FLOAT16 BF16", on_310p="FLOAT FLOAT16")

_BLOCK_BITS = 256
_LONGEST_STRIDE_ON_310P = 65535  # in blocks


@operator(
    "RotaryPositionEmbedding(Tensor x, Tensor cos, Tensor sin, int64_t mode = 0, out Tensor out)",
    "transformer/rotary_position_embedding",
    _VALUES,
    step=Step("RotaryPositionEmbedding", Core.AICORE),
)
def rotary_position_embedding(call: Composer, x: Operand, cos: Operand, sin: Operand, mode: int, out: Operand) -> None:
    """Rotates pairs of elements along the last axis: `(a, b)` becomes `(a * cos - b * sin, b * cos + a * sin)`.

    `mode` 0 pairs the two halves, and 1, which the 310P lacks, pairs neighbours. Only the 950 has 2, which pairs the
    quarters of each half, and 3, which reads neighbours and writes halves: other chips accept these and compute
    mode 0, which `aclnn check` reports. `cos` and `sin` have a value for each element of a pair.
    """
    checks.require_kernel(call, _VALUES, "a 310P, or an A2 or later")
    checks.require_one_dtype(call, _VALUES, x, cos, sin, out)
    checks.require_plain_format(x, cos, sin, out)
    with checks.during_tiling():
        checks.require_shape(out, x.shape)
        if x.is_empty:
            return
        mode = _mode_taken(call, mode)
        _check_shapes(call.chip, x, cos, sin, mode)
        if not call.chip.is_950:
            _check_layout_before_950(call.chip, x, cos, mode)

    call.write(
        out, rotated(call.read(x), call.read(cos), call.read(sin), mode, lambda total: call.round(total, out.dtype))
    )


def _mode_taken(call: Composer, mode: int) -> Mode:
    if not 0 <= mode < len(Mode):
        raise invalid(f"mode is {mode}, but must be from 0 to {len(Mode) - 1}")
    if mode == Mode.INTERLEAVE and call.chip.is_before_a2:
        raise invalid(f"mode is {mode}, which {call.chip.name} does not have")
    if mode > Mode.INTERLEAVE and not call.chip.is_950:
        call.depart(f"mode is {mode}, which only the 950 has: {call.chip.name} computes mode 0 instead")
        return Mode.HALF
    return Mode(mode)


def _check_shapes(chip: Chip, x: Operand, cos: Operand, sin: Operand, mode: int) -> None:
    checks.require_rank(x, 3, 4)
    checks.require_rank(cos, x.rank)
    checks.require_shape(sin, cos.shape)
    size, step, most = x.shape[-1], 4 if mode == Mode.QUARTER else 2, 1024
    if chip.is_before_a2:
        step, most = 32, 128
    elif mode == Mode.HALF and not chip.is_950:
        most = 896
    if size % step or size > most:
        wanted = f"a multiple of {step} up to {most}"
        raise invalid(f"the last axis of x has size {size}, but mode {mode} on {chip.name} needs {wanted}")
    if cos.shape[-1] != size or any(own not in (1, full) for own, full in zip(cos.shape, x.shape, strict=True)):
        raise invalid(f"cos has shape {list(cos.shape)}, but must have that of x, {list(x.shape)}, or 1 for B, S or N")


def _check_layout_before_950(chip: Chip, x: Operand, cos: Operand, mode: int) -> None:
    def refusal(reason: str) -> AclnnError:
        return invalid(f"x has shape {list(x.shape)} and cos {list(cos.shape)}, but {chip.name} {reason}")

    whole, angles = ((1, *each.shape)[-4:-1] for each in (x, cos))  # three axes count as a batch of one
    if mode == Mode.INTERLEAVE:
        if not any(own == full == math.prod(angles) for own, full in zip(angles, whole, strict=True)):
            raise refusal("needs cos to follow just one of the first three axes in mode 1")
        return
    (batch, heads, length), row_bits = whole, x.shape[-1] * x.dtype.bits
    if angles[0] < batch and min(angles[1:]) > 1:
        raise refusal("cannot broadcast cos along the first axis of x alone")
    if angles[:2] == (1, 1) and min(batch, heads, angles[2]) > 1:
        if row_bits // 2 % _BLOCK_BITS == 0:
            is_declined = batch * heads > 8 * length
        else:
            is_declined = x.shape[-1] < 80 and 2 * batch * heads > -(-length // chip.vector_cores)
        if is_declined:
            raise refusal("declines a BNSD layout with so short a sequence for B * N in mode 0")
    if chip.is_before_a2 and angles[2] == 1 and max(angles) > 1:
        rows = length if angles[1] > 1 else heads * length
        if (rows - 1) * row_bits // _BLOCK_BITS > _LONGEST_STRIDE_ON_310P:
            raise refusal("needs the rows of x that share one of cos to fit in about 2 MiB")
