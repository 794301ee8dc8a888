"""A constant border around a tensor. The amounts come in pairs, before and after, from the last axis backwards."""

from aclnn.ir.array import Array
from aclnn.ir.structure import concatenate
from aclnn.level0 import moves
from aclnn.ops import Composer, Interim, Operand, Step, checks, invalid, kernel_refused, kernels, step_failed
from aclnn.ops.movement.common import BASIC, constant, filled, moved_as, mover, require_fill, taken_as
from aclnn.ops.terms import (
    COMPLEX,
    FP4,
    FP8,
    WIDE_UNSIGNED,
    ByChip,
    Format,
    Scalar,
    Shape,
    dtypes,
    log_name,
    resized,
)

_NEVER_CROPPED = f"{FP8} FLOAT8_E8M0 {FP4}"
_PADDED = ByChip(f"{BASIC} DOUBLE {WIDE_UNSIGNED} {COMPLEX}", from_a2="BF16", on_950=_NEVER_CROPPED)
_CROP = Step("StridedSlice", ByChip(f"{BASIC} {WIDE_UNSIGNED} COMPLEX64", from_a2="BF16"))


def _borders(x: Operand, pad: Shape) -> list[tuple[int, int, int]]:
    """Each padded axis, with its two amounts."""
    if len(pad) % 2 or len(pad) > 2 * x.rank:
        raise invalid(f"pad has {len(pad)} entries, but must have a pair each for at most {x.rank} axes of self")
    return [(x.rank - 1 - pair, pad[2 * pair], pad[2 * pair + 1]) for pair in range(len(pad) // 2)]


def _padded_shape(x: Operand, pad: Shape, *value: Scalar) -> Shape:
    shape = list(x.shape)
    for axis, before, after in _borders(x, pad):
        shape[axis] = max(shape[axis] + before + after, 0)
    return tuple(shape)


def _record_padding(call: Composer, x: Operand, pad: Shape, out: Operand) -> Interim:
    """A card pads first. If any amount is negative, it then slices each axis that has an amount at all."""
    dtype, borders = moved_as(x) or x.dtype, _borders(x, pad)
    if x.is_empty and x.dtype not in dtypes(_NEVER_CROPPED):
        require_fill(call, x)
        return call.record(kernels.FILL, call.record_cast(constant(x.dtype), dtype), shape=out.shape)
    made = call.record_cast(moves.contiguous(call, x), dtype)
    if max(pad) >= 2**31:
        raise step_failed(f"pad is {list(pad)}, but each amount must be below 2**31")
    if x.dtype.bits < 8 and any(size % 2 for size in (x.shape[-1], *pad[:2])):
        raise kernel_refused(f"self has shape {list(x.shape)} and pad is {list(pad)}, but rows must be whole bytes")
    if max(pad) > 0:
        grown = _padded_shape(x, tuple(max(size, 0) for size in pad))
        made = call.record(kernels.PAD, made, call.record_cast(constant(x.dtype), dtype), shape=grown)
    for axis, before, after in reversed(borders if min(pad) < 0 else []):
        if before or after:
            made = call.record(_CROP, made, shape=resized(made.shape, axis, out.shape[axis]))
    return made


@mover(
    "ConstantPadNd(Tensor self, IntArray pad, Scalar value = 0, out Tensor out)",
    "math/constant_pad_nd",
    _PADDED,
    _padded_shape,
)
def constant_pad(call: Composer, x: Operand, pad: Shape, value: Scalar, out: Operand) -> None:
    """Pads the last axes with `value`. `pad` holds pairs from the last axis backwards, and a negative amount crops.

    With 4 bits, the last axis and its amounts must be even. For FLOAT8_E8M0, a `value` that is neither 0 nor a power of
    two is not implemented.
    """
    if x.spec.format is not Format.ND:
        checks.require_same_format(out, x)
    checks.require_rank_at_most(call, checks.MOST_AXES, x, out)
    borders = _borders(x, pad)
    for axis, before, after in borders:
        if x.shape[axis] + min(before, 0) + min(after, 0) < 0:
            raise invalid(f"pad is {list(pad)}, which crops axis {axis} by more than its size, {x.shape[axis]}")
    checks.require_shape(out, _padded_shape(x, pad))
    if max(pad, default=0) > 0 and any(out.shape[axis] == 0 for axis, _, _ in borders):
        raise invalid(f"pad is {list(pad)}, but may have no positive entry when it leaves one of its axes empty")
    if min(pad, default=0) < 0 and x.dtype in dtypes(_NEVER_CROPPED):
        raise invalid(f"pad is {list(pad)}, but may have no negative entry for {log_name(x.dtype)}")
    if out.is_empty:
        return
    if not any(pad):
        return call.write(out, call.view(x))
    value = taken_as(call, "value", value, x.dtype)
    made, values = _record_padding(call, x, pad, out), Array(x.node)
    for axis, before, after in borders:
        values = values.sliced(axis, max(-before, 0), x.shape[axis] + min(after, 0))
    for axis, *amounts in borders:
        ahead, behind = (filled(resized(values.shape, axis, max(size, 0)), value, x.dtype) for size in amounts)
        values = concatenate([ahead, values, behind], axis)
    call.write(out, values, moved_as(x), made=made)
