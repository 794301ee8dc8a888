"""aclnnRotaryPositionEmbedding."""

from enum import IntEnum

from aclnn.core.chips import ByChip, Chip
from aclnn.core.status import invalid
from aclnn.ir.array import Array
from aclnn.ir.structure import concatenate
from aclnn.level0.composer import Composer, Operand
from aclnn.ops import checks
from aclnn.ops.declaration import attribute, like_first, operator, output, tensor

_VALUES = ByChip("", from_a2="FLOAT FLOAT16 BF16")


class Mode(IntEnum):
    HALF = 0
    INTERLEAVE = 1
    QUARTER = 2
    INTERLEAVE_HALF = 3


@operator(
    "RotaryPositionEmbedding",
    tensor("x", _VALUES),
    tensor("cos", _VALUES),
    tensor("sin", _VALUES),
    attribute("int64_t mode"),
    output("out", _VALUES),
    header="aclnn_rotary_position_embedding.h",
    library="transformer",
    results=like_first,
)
def rotary_position_embedding(call: Composer, x: Operand, cos: Operand, sin: Operand, mode: int, out: Operand) -> None:
    """Rotates pairs of elements along the last axis: `(a, b)` becomes `(a * cos - b * sin, b * cos + a * sin)`.

    `mode` 0 pairs the two halves, and 1 pairs neighbours. Only the 950 has 2, which pairs the quarters of each half,
    and 3, which reads neighbours and writes halves. `cos` and `sin` have a value for each element of a pair.
    """
    checks.require_kernel(call, _VALUES, "an A2 or later")
    checks.require_one_dtype(call, _VALUES, x, cos, sin, out)
    checks.require_plain_format(x, cos, sin, out)
    with checks.during_tiling():
        checks.require_shape(out, x.shape)
        if x.is_empty:
            return
        _check_shapes(call.chip, x, cos, sin, mode)
        if not call.chip.is_950:
            _check_a2_layout(call.chip, x, cos, mode)

    if mode == Mode.INTERLEAVE_HALF:
        a, b = (member.moved(-3, -1) for member in _members(call.read(x), Mode.INTERLEAVE))
    else:
        a, b = _members(call.read(x), mode)
    (cos_a, cos_b), (sin_a, sin_b) = (_members(call.read(angles), mode) for angles in (cos, sin))
    rotated = a * cos_a - b * sin_a, b * cos_b + a * sin_b
    call.write(out, concatenate([call.cast(member, out.dtype) for member in rotated], -2))


def _members(x: Array, mode: int) -> tuple[Array, Array]:
    """The first and the second element of each pair, with the last axis as (runs, 1, length of a run)."""
    runs = {Mode.INTERLEAVE: x.shape[-1] // 2, Mode.QUARTER: 2}.get(Mode(mode), 1)
    pairs = x.split(-1, (runs, 2, x.shape[-1] // (2 * runs)))
    return pairs.sliced(-2, 0, 1), pairs.sliced(-2, 1, 2)


def _check_shapes(chip: Chip, x: Operand, cos: Operand, sin: Operand, mode: int) -> None:
    last_mode = Mode.INTERLEAVE_HALF if chip.is_950 else Mode.INTERLEAVE
    if not 0 <= mode <= last_mode:
        raise invalid(f"mode is {mode}, but {chip.name} takes 0 to {last_mode.value}")
    checks.require_rank(x, 4)
    checks.require_rank(cos, 4)
    checks.require_shape(sin, cos.shape)
    size, step = x.shape[-1], 4 if mode == Mode.QUARTER else 2
    most = 896 if mode == Mode.HALF and not chip.is_950 else 1024
    if size % step or size > most:
        raise invalid(f"the last axis of x has size {size}, but mode {mode} needs a multiple of {step} up to {most}")
    if cos.shape[-1] != size or any(own not in (1, full) for own, full in zip(cos.shape, x.shape, strict=True)):
        raise invalid(f"cos has shape {list(cos.shape)}, but must have that of x, {list(x.shape)}, or 1 for B, S or N")
    if cos.shape[0] < x.shape[0] and min(cos.shape[1:3]) > 1:
        raise invalid(f"cos has shape {list(cos.shape)}, but cannot be broadcast along the first axis of x alone")


def _check_a2_layout(chip: Chip, x: Operand, cos: Operand, mode: int) -> None:
    given = f"x has shape {list(x.shape)} and cos {list(cos.shape)}"
    if mode == Mode.INTERLEAVE:
        if not any(cos.shape[axis] == x.shape[axis] == cos.size // cos.shape[-1] for axis in range(3)):
            raise invalid(f"{given}, but in mode 1 on {chip.name} cos must follow just one of the first three axes")
        return
    batch, heads, length, size = x.shape
    if cos.shape[:2] == (1, 1) and min(batch, heads, cos.shape[2]) > 1:
        if size // 2 * x.dtype.bits % 256 == 0:
            is_declined = batch * heads > 8 * length
        else:
            is_declined = size < 80 and 2 * batch * heads > -(-length // chip.vector_cores)
        if is_declined:
            raise invalid(f"{given}: in mode 0, {chip.name} declines a BNSD layout with so short a sequence for B * N")
