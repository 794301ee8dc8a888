"""Borders that mirror or repeat the edge, and their gradients. The amounts come in pairs from the last axis back."""

from collections.abc import Callable

from aclnn.core.chips import ByChip
from aclnn.core.dtype_groups import COMPLEX, FP8, WIDE_UNSIGNED
from aclnn.core.dtypes import DType, Kind
from aclnn.core.spec import Shape
from aclnn.core.status import invalid
from aclnn.ir.array import Array
from aclnn.ir.formulas import iota, maximum, minimum
from aclnn.level0.composer import Composer
from aclnn.level0.operand import Operand
from aclnn.level0.steps import Step
from aclnn.ops import checks
from aclnn.ops.declaration import operator
from aclnn.ops.image.spatial import like_second, require_built, require_one_plain_format
from aclnn.ops.image.taps import Taps, resampled, spread
from aclnn.ops.movement.common import BASIC, mover

_ON_950 = f"{WIDE_UNSIGNED} {FP8} FLOAT8_E8M0"
_MIRRORED = ByChip(f"{BASIC} DOUBLE", from_a2=f"BF16 {COMPLEX}", on_950=_ON_950)
_REPEATED = ByChip(f"FLOAT FLOAT16 BF16 DOUBLE INT8 UINT8 INT16 INT32 INT64 {COMPLEX}", on_950=f"BOOL {_ON_950}")
_GRADIENTS = ByChip(f"FLOAT FLOAT16 BF16 DOUBLE {COMPLEX}")
_ORDER = ["left", "right", "top", "bottom", "front", "back"]
_LARGEST_BF16_BORDER = 7

Mode = Callable[[Array, int], Array]
"""From places that may lie beyond an axis, and its size, to the places that they copy."""


def _mirrored(places: Array, size: int) -> Array:
    return minimum(abs(places), 2 * (size - 1) - abs(places))


def _repeated(places: Array, size: int) -> Array:
    return minimum(maximum(places, 0), size - 1)


def _padded_shape(x: Operand, padding: Shape, axes: int, mode: Mode) -> Shape:
    checks.require_rank(x, axes + 1, axes + 2)
    if len(padding) != 2 * axes:
        raise invalid(f"padding has {len(padding)} entries, but must have {2 * axes}")
    sizes = []
    for size, before, after in _borders(x, padding):
        if mode is _mirrored and max(before, after) >= size:
            raise invalid(f"padding is {list(padding)}, but must be less than the size of its axis, {size}")
        if size + before + after < 0:
            raise invalid(f"padding is {list(padding)}, which crops an axis by more than its size, {size}")
        sizes.append(size + before + after)
    return (*x.shape[:-axes], *sizes)


def _borders(x: Operand, padding: Shape) -> list[tuple[int, int, int]]:
    return list(zip(x.shape[-len(padding) // 2 :], padding[-2::-2], padding[::-2], strict=True))


def _taps(x: Operand, padding: Shape, mode: Mode) -> list[Taps | None]:
    return [
        Taps(mode(iota((1, size + before + after), 1) - before, size)) if before or after else None
        for size, before, after in _borders(x, padding)
    ]


def _require_only_batch_empty(x: Operand, other: Operand, axes: int, *, is_strict: bool = True) -> None:
    """Without a batch axis, a lenient operator lets the channels be empty."""
    has_batch = x.rank == axes + 2
    if 0 in x.shape[1:] or (is_strict and not has_batch and (x.is_empty or other.is_empty)):
        raise invalid(f"self is {list(x.shape)} and {other.name} {list(other.shape)}, but only a batch may be empty")


def _declare_forward(name: str, axes: int, mode: Mode, values: ByChip) -> None:
    how = "their mirror image, without the edge" if mode is _mirrored else "copies of the edge"
    doc = f"Pads {axes}-D data with {how}. `padding` is {', '.join(_ORDER[: 2 * axes])}.\n\nA negative amount crops."

    @mover(
        f"{name}Pad{axes}d(image Tensor self, IntArray padding, out image Tensor out)",
        f"math/{name.lower()}_pad{axes}d",
        values,
        lambda x, padding: _padded_shape(x, padding, axes, mode),
        doc=doc,
    )
    def pad(call: Composer, x: Operand, padding: Shape, out: Operand) -> None:
        checks.require_same_format(out, x)
        checks.require_shape(out, _padded_shape(x, padding, axes, mode))
        _require_only_batch_empty(x, out, axes)
        if not out.is_empty:
            require_built(call, x)
            step = Step("MirrorPad" if mode is _mirrored and x.dtype.kind is not Kind.COMPLEX else "PadV3")
            call.write(out, call.step(step, resampled(call.view(x), _taps(x, padding, mode))))


def _declare_backward(name: str, axes: int, mode: Mode) -> None:
    note = f"BF16 takes no negative amount, and at most {_LARGEST_BF16_BORDER} unless top and bottom are 0."

    @operator(
        f"""{name}Pad{axes}dBackward(image Tensor gradOutput, image Tensor self, IntArray padding,
        out image Tensor gradInput)""",
        "math/pad2d_backward" if axes == 2 else f"math/{name.lower()}_pad{axes}d_backward",
        _GRADIENTS,
        step=Step("PadV3Grad"),
        results=like_second,
        doc=f"The gradient of {name}Pad{axes}d.\n\n{note * (axes == 2)}",
    )
    def backward(call: Composer, grad: Operand, x: Operand, padding: Shape, out: Operand) -> None:
        checks.require_one_dtype(call, _GRADIENTS, x, grad, out)
        require_one_plain_format(x, grad, out)
        checks.require_shape(out, x.shape)
        checks.require_shape(grad, _padded_shape(x, padding, axes, mode))
        is_wide = axes == 2 and any(padding[2:]) and max(padding) > _LARGEST_BF16_BORDER
        if x.dtype is DType.BF16 and axes == 2 and (is_wide or min(padding) < 0):
            raise invalid(f"padding is {list(padding)}, but {note.removesuffix('.')}")
        _require_only_batch_empty(x, grad, axes, is_strict=mode is _repeated or axes == 3)
        if not grad.is_empty:
            require_built(call, x)
            call.write(out, spread(call.read(grad), _taps(x, padding, mode), x.shape[-axes:]))


_declare_forward("Reflection", 3, _mirrored, _MIRRORED)
for _axes in (1, 2, 3):
    _declare_forward("Replication", _axes, _repeated, _REPEATED)
    _declare_backward("Replication", _axes, _repeated)
    _declare_backward("Reflection", _axes, _mirrored)
