"""Borders around a tensor. The amounts come in pairs, before and after, from the last axis backwards."""

from aclnn.core.chips import ByChip
from aclnn.core.dtype_groups import COMPLEX, FP4, FP8, WIDE_UNSIGNED
from aclnn.core.dtypes import dtypes, log_name
from aclnn.core.scalar import Scalar
from aclnn.core.spec import Format, Shape, resized
from aclnn.core.status import invalid, unsupported
from aclnn.ir.structure import concatenate
from aclnn.level0.composer import Composer
from aclnn.level0.operand import Operand
from aclnn.ops import checks
from aclnn.ops.declaration import Results
from aclnn.ops.first_declarations import int_array, operator, output, scalar, tensor
from aclnn.ops.movement import common
from aclnn.ops.movement.common import BASIC, filled

_NEVER_CROPPED = f"{FP8} FLOAT8_E8M0 {FP4}"
_PADDED = ByChip(f"{BASIC} DOUBLE {WIDE_UNSIGNED} {COMPLEX}", from_a2="BF16", on_950=_NEVER_CROPPED)
_REFLECTED = ByChip(f"{BASIC} DOUBLE", from_a2=f"BF16 {COMPLEX}", on_950=f"{WIDE_UNSIGNED} {FP8} FLOAT8_E8M0")


def _borders(name: str, x: Operand, pad: Shape) -> list[tuple[int, int, int]]:
    """Each padded axis, with its two amounts."""
    if len(pad) % 2 or len(pad) > 2 * x.rank:
        raise invalid(f"{name} has {len(pad)} entries, but must have a pair each for at most {x.rank} axes of self")
    return [(x.rank - 1 - pair, pad[2 * pair], pad[2 * pair + 1]) for pair in range(len(pad) // 2)]


def _padded_shape(name: str, x: Operand, pad: Shape) -> Shape:
    shape = list(x.shape)
    for axis, before, after in _borders(name, x, pad):
        if shape[axis] + min(before, 0) + min(after, 0) < 0:
            raise invalid(f"{name} is {list(pad)}, which crops axis {axis} by more than its size, {shape[axis]}")
        shape[axis] += before + after
    return tuple(shape)


def _results(x: Operand, pad: Shape, *others: object) -> Results:
    return [(x.dtype, _padded_shape("pad", x, pad))]


@operator(
    "ConstantPadNd",
    tensor("self", _PADDED),
    int_array("pad"),
    scalar("value"),
    output("out", _PADDED),
    header="aclnn_constant_pad_nd.h",
    library="math",
    results=_results,
)
def constant_pad(call: Composer, x: Operand, pad: Shape, value: Scalar, out: Operand) -> None:
    """Pads the last axes with `value`. `pad` holds pairs from the last axis backwards, and a negative amount crops.

    The 4-bit dtypes are not implemented, nor a `value` other than 0 for FLOAT8_E8M0.
    """
    checks.require_one_dtype(call, _PADDED, x, out)
    if x.spec.format is not Format.ND:
        checks.require_same_format(out, x)
    checks.require_rank_at_most(call, checks.MOST_AXES, x, out)
    checks.require_shape(out, _padded_shape("pad", x, pad))
    borders = _borders("pad", x, pad)
    if max(pad, default=0) > 0 and any(out.shape[axis] == 0 for axis, _, _ in borders):
        raise invalid(f"pad is {list(pad)}, but may have no positive entry when it leaves one of its axes empty")
    if min(pad, default=0) < 0 and x.dtype in dtypes(_NEVER_CROPPED):
        raise invalid(f"pad is {list(pad)}, but may have no negative entry for {log_name(x.dtype)}")
    if out.is_empty:
        return
    common.require_whole_bytes(x)
    values = call.view(x)
    for axis, before, after in borders:
        values = values.sliced(axis, max(-before, 0), x.shape[axis] + min(after, 0))
    for axis, *amounts in borders:
        ahead, behind = (filled(resized(values.shape, axis, max(size, 0)), value, x.dtype) for size in amounts)
        values = concatenate([ahead, values, behind], axis)
    call.write(out, values)


def _declare_reflection(axes: int, summary: str) -> None:
    @operator(
        f"ReflectionPad{axes}d",
        tensor("self", _REFLECTED),
        int_array("padding"),
        output("out", _REFLECTED),
        header=f"aclnn_reflection_pad{axes}d.h",
        library="math",
        results=_results,
        doc=f"{summary}\n\nNegative padding is not implemented.",
    )
    def reflect(call: Composer, x: Operand, padding: Shape, out: Operand) -> None:
        checks.require_one_dtype(call, _REFLECTED, x, out)
        checks.require_same_format(out, x)
        checks.require_rank(x, axes + 1, axes + 2)
        if len(padding) != 2 * axes:
            raise invalid(f"padding has {len(padding)} entries, but must have {2 * axes}")
        borders = _borders("padding", x, padding)
        for axis, *amounts in borders:
            if max(amounts) >= x.shape[axis]:
                size = f"the size of axis {axis}, {x.shape[axis]}"
                raise invalid(f"padding is {list(padding)}, but must be less than {size}")
        checks.require_shape(out, _padded_shape("padding", x, padding))
        if 0 in x.shape[-axes - 1 :]:
            raise invalid(f"self has shape {list(x.shape)}, but only a batch axis may be empty")
        if x.is_empty:
            return
        if min(padding) < 0:
            raise unsupported("negative padding")
        cuts = [
            (axis, [(before, 0, -1), (0, x.shape[axis], 1), (-2, -2 - after, -1)]) for axis, before, after in borders
        ]
        call.write(out, common.rejoined(call.view(x), cuts))


_declare_reflection(1, "Pads the last axis with its mirror image, without the edge. `padding` is left and right.")
_declare_reflection(
    2, "Pads the last two axes with their mirror image, without the edge. `padding` is left, right, top and bottom."
)
