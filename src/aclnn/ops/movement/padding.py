"""Borders around a tensor. The amounts come in pairs, before and after, from the last axis backwards."""

from collections.abc import Callable

from aclnn.core.dtype_groups import COMPLEX, FP4, FP8, WIDE_UNSIGNED
from aclnn.ir.structure import concatenate
from aclnn.ops import AclnnError, Composer, Operand, Step, checks, invalid, step_failed
from aclnn.ops.movement.common import BASIC, Span, filled, moved_as, mover, rejoined
from aclnn.ops.terms import ByChip, Format, Kind, Scalar, Shape, dtypes, log_name, resized

_NEVER_CROPPED = f"{FP8} FLOAT8_E8M0 {FP4}"
_PADDED = ByChip(f"{BASIC} DOUBLE {WIDE_UNSIGNED} {COMPLEX}", from_a2="BF16", on_950=_NEVER_CROPPED)
_REFLECTED = ByChip(f"{BASIC} DOUBLE", from_a2=f"BF16 {COMPLEX}", on_950=f"{WIDE_UNSIGNED} {FP8} FLOAT8_E8M0")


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


def _require_croppable(name: str, x: Operand, pad: Shape, failure: Callable[[str], AclnnError]) -> None:
    for axis, before, after in _borders(x, pad):
        if x.shape[axis] + min(before, 0) + min(after, 0) < 0:
            raise failure(f"{name} is {list(pad)}, which crops axis {axis} by more than its size, {x.shape[axis]}")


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
    _require_croppable("pad", x, pad, invalid)
    checks.require_shape(out, _padded_shape(x, pad))
    borders = _borders(x, pad)
    if max(pad, default=0) > 0 and any(out.shape[axis] == 0 for axis, _, _ in borders):
        raise invalid(f"pad is {list(pad)}, but may have no positive entry when it leaves one of its axes empty")
    if min(pad, default=0) < 0 and x.dtype in dtypes(_NEVER_CROPPED):
        raise invalid(f"pad is {list(pad)}, but may have no negative entry for {log_name(x.dtype)}")
    if out.is_empty:
        return
    if not any(pad):
        return call.write(out, call.view(x))
    if x.dtype.bits < 8 and any(size % 2 for size in (x.shape[-1], *pad[:2])):
        raise step_failed(f"self has shape {list(x.shape)} and pad is {list(pad)}, but rows must be whole bytes")
    values = call.view(x, moved_as(x))
    for axis, before, after in borders:
        values = values.sliced(axis, max(-before, 0), x.shape[axis] + min(after, 0))
    for axis, *amounts in borders:
        ahead, behind = (filled(resized(values.shape, axis, max(size, 0)), value, x.dtype) for size in amounts)
        values = concatenate([ahead.to(values.dtype), values, behind.to(values.dtype)], axis)
    step = Step("PadV3" if max(pad) > 0 else "StridedSlice")
    call.write(out, call.step(step, values), moved_as(x))


def _mirrored(size: int, before: int, after: int) -> list[Span]:
    return [(max(before, 0), 0, -1), (max(-before, 0), size + min(after, 0), 1), (-2, -2 - max(after, 0), -1)]


def _declare_reflection(axes: int, summary: str) -> None:
    signature = f"ReflectionPad{axes}d(Tensor self, IntArray padding, out Tensor out)"
    doc = f"{summary}\n\nA negative amount crops, after the other side has been mirrored."

    @mover(signature, f"math/reflection_pad{axes}d", _REFLECTED, _padded_shape, doc=doc)
    def reflect(call: Composer, x: Operand, padding: Shape, out: Operand) -> None:
        checks.require_same_format(out, x)
        checks.require_rank(x, axes + 1, axes + 2)
        if len(padding) != 2 * axes:
            raise invalid(f"padding has {len(padding)} entries, but must have {2 * axes}")
        borders = _borders(x, padding)
        for axis, *amounts in borders:
            if max(amounts) >= x.shape[axis] or sum(amounts) < -x.shape[axis]:
                size = f"the size of axis {axis}, {x.shape[axis]}"
                raise invalid(f"padding is {list(padding)}, but must be less than {size}, and crop no more")
        unchecked = x.rank - axes if x.is_empty or out.is_empty else 0  # CANN compares these only with the result's
        checks.require_shape(out, out.shape[:unchecked] + _padded_shape(x, padding)[unchecked:])
        if 0 in x.shape[-axes - 1 :] or (out.is_empty and x.rank == axes + 1):
            raise invalid(f"self is {list(x.shape)} and out {list(out.shape)}, but only a batch axis may be empty")
        if x.is_empty or out.is_empty:
            return
        _require_croppable("padding", x, padding, step_failed)
        cuts = [(axis, _mirrored(x.shape[axis], before, after)) for axis, before, after in borders]
        step = Step("PadV3" if x.dtype.kind is Kind.COMPLEX else "MirrorPad")
        call.write(out, call.step(step, rejoined(call.view(x), cuts)))


_declare_reflection(1, "Pads the last axis with its mirror image, without the edge. `padding` is left and right.")
_declare_reflection(
    2, "Pads the last two axes with their mirror image, without the edge. `padding` is left, right, top and bottom."
)
