"""Repeating each element or slice equally often, and a card's steps for any such repetition."""

import math
from functools import partial

from aclnn.ir.array import Array
from aclnn.level0 import moves
from aclnn.ops import Composer, Core, Interim, Operand, Step, checks, imply, invalid, require_copyable, undefined
from aclnn.ops.implied import Implied
from aclnn.ops.movement.common import BASIC, constant, deliver, moved_as, mover
from aclnn.ops.terms import WIDE_UNSIGNED, ByChip, Chip, DType, Shape, dtypes, resized

INTERLEAVED = ByChip(BASIC, from_a2="BF16", on_950=WIDE_UNSIGNED)
INTERLEAVE = Step("RepeatInterleave", Core.AICORE, keeps_format=True)
_INTERLEAVE_V2 = INTERLEAVE._replace(name="RepeatInterleaveV2")
_SUIT_V2 = dtypes("FLOAT FLOAT16 BF16 INT16 INT32 INT64")


def _suits_v2(chip: Chip, x: Interim, axis: int, repeats: Interim, total: int) -> bool:
    if not chip.is_a2_or_a3:
        return False
    if max(x.shape) >= 2**31:
        return True
    is_one_each = x.shape == repeats.shape and x.dtype is not DType.INT64
    return x.dtype in _SUIT_V2 and not is_one_each and total < 2**31 - 1 and math.prod(x.shape[:axis]) * total >= 256


def broadcast_to_an_axis(call: Composer, x: Operand) -> Interim:
    made = moves.contiguous(call, x)
    return made if x.rank else moves.expanded(call, made, (1,))


def record_interleaving(
    call: Composer, x: Operand, axis: int | None, repeats: Operand | None, total: int, out: Operand
) -> Interim:
    """Without an axis, `x` is flattened. Without `repeats`, their number is an attribute. `out` is checked."""
    source, counts = broadcast_to_an_axis(call, x), constant(DType.INT64)
    if repeats:
        counts = broadcast_to_an_axis(call, repeats)
    elif not call.chip.is_950:
        counts = moves.expanded(call, counts, (1,))
    source = call.record_cast(source, DType.INT8) if x.dtype is DType.BOOL else source
    if axis is None:
        made = call.record(INTERLEAVE, moves.reshaped(source, (x.size,)), counts, shape=(total,))
    else:
        step = _INTERLEAVE_V2 if _suits_v2(call.chip, source, axis, counts, total) else INTERLEAVE
        made = call.record(step, source, counts, shape=resized(x.shape, axis, total))
    checks.require_shape(out, made.shape)
    return made


def _interleaved_shape(x: Operand, repeats: int, *others: int) -> Shape:
    """`others` is outputSize, with any dim before it."""
    if repeats < 0:
        raise invalid(f"repeats is {repeats}, but must not be negative")
    if len(others) == 1:
        return (x.size * repeats,)
    axis = checks.real_axis_of("dim", others[0], x)
    return resized(x.shape, axis, x.shape[axis] * repeats)


def _interleave(call: Composer, x: Operand, repeats: int, dim: Shape, output_size: int, out: Operand) -> None:
    """Without a `dim`, `x` is flattened."""
    shape = _interleaved_shape(x, repeats, *dim, output_size)
    checks.require_rank_at_most(call, checks.MOST_AXES, x)
    if x.is_empty or (output_size == 0 if dim else out.is_empty):
        return
    if repeats == 1:  # a plain copy, which never looks at outputSize
        return deliver(call, out, Array(x.node), moves.reshaped(moves.contiguous(call, x), shape))
    axis = dim[0] % x.rank if dim else None
    made = record_interleaving(call, x, axis, None, output_size, out)
    if output_size != (length := shape[axis or 0]):
        require_copyable(Array(out.node), out, made.held.format)
        raise undefined(f"outputSize is {output_size}, but repeating {repeats} times gives {length}")
    after = x.rank if axis is None else axis + 1
    spread = Array(x.node).unsqueezed(after).broadcast_to((*x.shape[:after], repeats, *x.shape[after:]))
    call.write(out, spread, moved_as(x), made=made)


_interleaver = partial(mover, source="nn/repeat_interleave", values=INTERLEAVED, shape=_interleaved_shape)


@_interleaver("RepeatInterleaveInt(Tensor self, int64_t repeats, int64_t outputSize, out Tensor out)")
def repeat_interleave(call: Composer, x: Operand, repeats: int, output_size: int, out: Operand) -> None:
    """Flattens `self`, and repeats each element `repeats` times. `outputSize` is the length of the result."""
    _interleave(call, x, repeats, (), output_size, out)


@_interleaver(
    "RepeatInterleaveIntWithDim(Tensor self, int64_t repeats, int64_t dim, int64_t outputSize, out Tensor out)"
)
def repeat_interleave_along(call: Composer, x: Operand, repeats: int, dim: int, output_size: int, out: Operand) -> None:
    """Repeats each slice along the axis `dim` `repeats` times. `outputSize` is that axis's new size.

    With an `outputSize` of 0, nothing is written.
    """
    _interleave(call, x, repeats, (dim,), output_size, out)


_REPEATED = "`repeats` times the size of `x`"
imply(repeat_interleave, output_size=Implied(_REPEATED, lambda given: given.repeats * given.x.size))
imply(
    repeat_interleave_along,
    output_size=Implied(f"{_REPEATED} along `dim`", lambda given: given.repeats * given.x.shape[given.dim]),
)
