"""aclnnRotaryPositionEmbedding, its gradient, and aclnnInterleaveRope."""

import math

from aclnn.core.chips import ByChip, Chip
from aclnn.core.status import AclnnError, invalid
from aclnn.ir.array import Array
from aclnn.ir.structure import concatenate, matmul
from aclnn.level0.composer import Composer
from aclnn.level0.operand import Operand
from aclnn.level0.steps import Core, Step
from aclnn.ops import checks
from aclnn.ops.declaration import Results, operator
from aclnn.ops.failures import unchecked
from aclnn.ops.rotary.pairs import Mode, members, rotated, sources
from aclnn.ops.terms import Shape

_VALUES = ByChip("", from_a2="FLOAT FLOAT16 BF16", on_310p="FLOAT FLOAT16")
_GRADIENTS = ByChip("", from_a2="FLOAT FLOAT16 BF16")
_INTERLEAVED = ByChip("", from_a2="FLOAT16 BF16", on_950="FLOAT")
_INTERLEAVED_SIZE = 64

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

    _rotate(call, x, cos, sin, mode, out)


@operator(
    "RotaryPositionEmbeddingV2(Tensor x, Tensor cos, Tensor sin, int64_t mode = 0, Tensor? rotate, out Tensor out)",
    "transformer/rotary_position_embedding_v2",
    _VALUES,
    step=rotary_position_embedding.step,
)
def rotary_by_matrix(
    call: Composer, x: Operand, cos: Operand, sin: Operand, mode: int, matrix: Operand | None, out: Operand
) -> None:
    """RotaryPositionEmbedding; or with the matrix `rotate`, which only A2 and A3 take, `x * cos + x @ rotate * sin`."""
    if not matrix:
        return rotary_position_embedding.compose(call, x, cos, sin, mode, out)
    if not call.chip.is_a2_or_a3:
        raise invalid(f"rotate is given, but {call.chip.name} takes only a null pointer")
    if out.is_empty:
        return
    checks.require_one_dtype(call, _VALUES, x, cos, sin, matrix, out)
    with checks.during_tiling():
        checks.require_rank(x, 4)
        _check_shapes(call.chip, x, cos, sin, Mode.HALF)
        for each, shape in ((matrix, x.shape[-1:] * 2), (out, x.shape)):
            checks.require_shape(each, shape)
        if _mode_in_range(mode) == Mode.INTERLEAVE:
            _check_layout_before_950(call.chip, x, cos, mode)
    values = call.read(x)
    call.write(out, values * call.read(cos) + matmul(values, call.read(matrix)) * call.read(sin))


@operator(
    "InterleaveRope(Tensor x, Tensor cos, Tensor sin, out Tensor out)",
    "transformer/interleave_rope",
    _INTERLEAVED,
    step=None,
)
def interleave_rope(call: Composer, x: Operand, cos: Operand, sin: Operand, out: Operand) -> None:
    """RotaryPositionEmbedding's mode 3: neighbours are paired, and written to the two halves of the last axis.

    A2 and A3 need `x` as [batch, heads, length, 64], and `cos` as [batch, 1, length or 1, 64].
    """
    checks.require_kernel(call, _INTERLEAVED, "an A2 or later")
    checks.require_one_dtype(call, _INTERLEAVED, x, cos, sin, out)
    checks.require_plain_format(x, cos, sin, out)
    if out.is_empty:
        return
    with checks.during_tiling():
        if not call.chip.is_950:
            batch, _, length, _ = (*x.shape, 1, 1, 1, 1)[:4]
            angles = batch, 1, 1 if cos.shape[2:3] == (1,) else length, _INTERLEAVED_SIZE
            checks.require_shape(cos, angles)
        _check_shapes(call.chip, x, cos, sin, Mode.INTERLEAVE_HALF)
    with checks.during_tiling() if call.chip.is_950 else unchecked():
        checks.require_shape(out, x.shape)
    reads = [call.view(each) for each in (x, cos, sin)]
    call.launch(Step("RotaryPositionEmbedding" if call.chip.is_950 else "InterleaveRope", Core.AICORE), x.dtype, *reads)
    _rotate(call, x, cos, sin, Mode.INTERLEAVE_HALF, out)


def _gradient_results(dy: Operand, cos: Operand, sin: Operand, *others: object) -> Results:
    return [(dy.dtype, each.shape) for each in (dy, cos, sin)]


@operator(
    "RotaryPositionEmbeddingGrad(Tensor dy, Tensor cos, Tensor sin, Tensor? xOptional, int64_t mode = 0, "
    "out const Tensor dxOut, out const Tensor dcosOut, out const Tensor dsinOut)",
    "transformer/rotary_position_embedding_grad",
    _GRADIENTS,
    results=_gradient_results,
    step=Step("RotaryPositionEmbeddingGrad", Core.AICORE),
)
def rotary_gradient(
    call: Composer,
    dy: Operand,
    cos: Operand,
    sin: Operand,
    x: Operand | None,
    mode: int,
    dx: Operand,
    dcos: Operand,
    dsin: Operand,
) -> None:
    """The gradients of RotaryPositionEmbedding. Without `xOptional`, `dcosOut` and `dsinOut` are not written.

    A2 and A3 take fewer ways of broadcasting `cos` than the operator itself does.
    """
    checks.require_kernel(call, _GRADIENTS, "an A2 or later")
    checks.require_one_dtype(call, _GRADIENTS, dy, cos, sin, dx, dcos, dsin, *filter(None, [x]))
    if dx.is_empty and dcos.is_empty:
        return
    with checks.during_tiling():
        mode = _mode_taken(call, mode)
        _check_shapes(call.chip, dy, cos, sin, mode)
        if mode == Mode.INTERLEAVE and not call.chip.is_950:
            _check_layout_before_950(call.chip, dy, cos, mode)
        elif not call.chip.is_950 and _outer(cos) not in _angles_of_gradient(*_outer(dy)):
            raise invalid(f"cos has shape {list(cos.shape)}, which {call.chip.name} cannot sum {list(dy.shape)} to")
        checks.require_shape(x or dy, dy.shape)
    with checks.during_tiling() if call.chip.is_950 else unchecked():
        for out, like in ((dx, dy), (dcos, cos), (dsin, cos))[: 3 if x else 1]:
            checks.require_shape(out, like.shape)
    (first, second), cosines, sines = (members(call.read(each), mode) for each in (dy, cos, sin))
    inputs = sources(call.read(x), mode) if x else None

    def write(out: Operand, *halves: Array) -> None:
        call.write(out, concatenate([call.round(half, out.dtype) for half in halves], -2))

    halves = first * cosines[0] + second * sines[1], second * cosines[1] - first * sines[0]
    write(dx, *(half.moved(-1, -3) if mode == Mode.INTERLEAVE_HALF else half for half in halves))
    if inputs:
        (a, b), shared = inputs, [axis for axis, size in enumerate(cos.shape[:-1]) if size == 1]
        write(dcos, (first * a).sum(shared), (second * b).sum(shared))
        write(dsin, (-first * b).sum(shared), (second * a).sum(shared))


def _angles_of_gradient(first: int, second: int, third: int) -> list[Shape]:
    return [
        (first, second, third),
        (first, second, 1),
        *[(1, second, 1), (1, 1, third)] * int(first != 1),
        *[(first, 1, third)] * int(first < third),
        *[(first, 1, 1)] * int(second != 1),
    ]


def _outer(x: Operand) -> Shape:
    """Three axes count as a batch of one."""
    return (1, *x.shape)[-4:-1]


def _rotate(call: Composer, x: Operand, cos: Operand, sin: Operand, mode: Mode, out: Operand) -> None:
    call.write(
        out, rotated(call.read(x), call.read(cos), call.read(sin), mode, lambda total: call.round(total, out.dtype))
    )


def _mode_in_range(mode: int) -> Mode:
    if not 0 <= mode < len(Mode):
        raise invalid(f"mode is {mode}, but must be from 0 to {len(Mode) - 1}")
    return Mode(mode)


def _mode_taken(call: Composer, mode: int) -> Mode:
    if _mode_in_range(mode) == Mode.INTERLEAVE and call.chip.is_before_a2:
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
        raise invalid(f"the last axis of {x.name} has size {size}, but mode {mode} on {chip.name} needs {wanted}")
    if cos.shape[-1] != size or any(own not in (1, full) for own, full in zip(cos.shape, x.shape, strict=True)):
        raise invalid(f"cos has shape {list(cos.shape)}, but must be as {x.name}, {list(x.shape)}, or 1 for B, S or N")


def _check_layout_before_950(chip: Chip, x: Operand, cos: Operand, mode: int) -> None:
    def refusal(reason: str) -> AclnnError:
        return invalid(f"{x.name} has shape {list(x.shape)} and cos {list(cos.shape)}, but {chip.name} {reason}")

    whole, angles = _outer(x), _outer(cos)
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
