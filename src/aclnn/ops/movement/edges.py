"""Borders that mirror or repeat the edge, and their gradients. The amounts come in pairs from the last axis back."""

from collections.abc import Callable

from aclnn.ir.array import Array, computed_in
from aclnn.ir.formulas import iota, maximum, minimum
from aclnn.ops import Composer, Core, Operand, Step, checks, invalid, operator, step_failed
from aclnn.ops.image.spatial import like_second, require_one_plain_format
from aclnn.ops.image.taps import Taps, resampled, spread
from aclnn.ops.movement.common import BASIC, Span, mover, rejoined
from aclnn.ops.terms import COMPLEX, FP8, WIDE_UNSIGNED, ByChip, Chip, DType, Kind, Shape

_ON_950 = f"{WIDE_UNSIGNED} {FP8} FLOAT8_E8M0"
_MIRRORED = ByChip(f"{BASIC} DOUBLE", from_a2=f"BF16 {COMPLEX}", on_950=_ON_950)
_REPEATED = ByChip(f"FLOAT FLOAT16 BF16 DOUBLE INT8 UINT8 INT16 INT32 INT64 {COMPLEX}", on_950=f"BOOL {_ON_950}")
_GRADIENTS = ByChip(f"FLOAT FLOAT16 BF16 DOUBLE {COMPLEX}")
_ALL_ON_950 = f"{BASIC} DOUBLE {_ON_950}"
_MIRROR = Step(
    "MirrorPad", ByChip("FLOAT FLOAT16 INT16 INT32 INT64", from_a2="BF16", on_950=_ALL_ON_950), keeps_format=True
)
_PAD = Step("PadV3", ByChip("FLOAT FLOAT16", from_a2="BF16", on_950=_ALL_ON_950), keeps_format=True)
_PAD_GRAD = Step("PadV3Grad", Core.AICORE, keeps_format=True)
_LARGEST_PLANES = {DType.FLOAT: (800, 1500), DType.FLOAT16: (950, 3000)}  # of gradients on the AI Core before A2
_ORDER = ["left", "right", "top", "bottom", "front", "back"]
_NARROW_BORDER = 7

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


def _mirror_spans(size: int, before: int, after: int) -> list[Span]:
    return [(max(before, 0), 0, -1), (max(-before, 0), size + min(after, 0), 1), (-2, -2 - max(after, 0), -1)]


def _padded(x: Operand, values: Array, padding: Shape, mode: Mode) -> Array:
    """A plane's mirror images are copied in blocks, unless a crop reaches into one."""
    borders = _borders(x, padding)
    if mode is _mirrored and len(borders) < 3 and all(size + min(*each, 0) > 0 for size, *each in borders):
        return rejoined(
            values, [(axis, _mirror_spans(*each)) for axis, each in enumerate(borders, x.rank - len(borders))]
        )
    return resampled(values, _taps(x, padding, mode))


def _require_borders(padded: Operand, shape: Shape, axes: int) -> None:
    """CANN compares the other axes only with those of its kernel's result."""
    checks.require_rank(padded, len(shape))
    checks.require_shape(padded, padded.shape[:-axes] + shape[-axes:])


def _require_only_batch_empty(x: Operand, other: Operand, axes: int, *, is_strict: bool = True) -> None:
    """Without a batch axis, a lenient operator lets the channels be empty."""
    has_batch = x.rank == axes + 2
    if 0 in x.shape[1:] or (is_strict and not has_batch and (x.is_empty or other.is_empty)):
        raise invalid(f"self is {list(x.shape)} and {other.name} {list(other.shape)}, but only a batch may be empty")


def _declare_forward(name: str, axes: int, mode: Mode, values: ByChip) -> None:
    how = "their mirror image, without the edge" if mode is _mirrored else "copies of the edge"
    doc = f"Pads {axes}-D data with {how}. `padding` is {', '.join(_ORDER[: 2 * axes])}.\n\nA negative amount crops."
    tensor = "Tensor" if mode is _mirrored and axes < 3 else "image Tensor"

    @mover(
        f"{name}Pad{axes}d({tensor} self, IntArray padding, out {tensor} out)",
        f"math/{name.lower()}_pad{axes}d",
        values,
        lambda x, padding: _padded_shape(x, padding, axes, mode),
        doc=doc,
    )
    def pad(call: Composer, x: Operand, padding: Shape, out: Operand) -> None:
        checks.require_same_format(out, x)
        shape = _padded_shape(x, padding, axes, mode)
        _require_borders(out, shape, axes)
        if mode is _repeated or not (x.is_empty or out.is_empty):
            checks.require_shape(out, shape)
        _require_only_batch_empty(x, out, axes)
        if not (x.is_empty or out.is_empty):
            step = _MIRROR if mode is _mirrored and x.dtype.kind is not Kind.COMPLEX else _PAD
            call.write(out, call.step(step, _padded(x, call.view(x), padding, mode)))


def _is_narrow(chip: Chip, dtype: DType, padding: Shape, mode: Mode) -> bool:
    """Whether the AI Core's kernels take these borders."""
    if len(padding) == 6:
        return max(padding) <= _NARROW_BORDER
    if min(padding) < 0:
        return False
    if len(padding) == 4:
        return not any(padding[2:]) or max(padding) <= _NARROW_BORDER
    if mode is _mirrored:
        return max(padding) <= 3000
    return chip.is_950 or dtype is not DType.FLOAT or max(padding) < 7200


def _gradient_route(chip: Chip, grad: Operand, padding: Shape, mode: Mode) -> tuple[Step, DType]:
    """The kernel, and the dtype that it gets."""
    axes, mirrors, is_narrow = len(padding) // 2, mode is _mirrored, _is_narrow(chip, grad.dtype, padding, mode)
    widens = (is_narrow, mirrors or grad.dtype is DType.BF16, mirrors and not is_narrow)[axes - 1]
    dtype = computed_in(grad.dtype) if widens else grad.dtype
    if chip.is_before_a2:
        height, width = _LARGEST_PLANES.get(dtype, (0, 0))
        return _PAD_GRAD.only_if(is_narrow and axes < 3 and grad.shape[-2] <= height and grad.shape[-1] <= width), dtype
    if computed_in(dtype) is not DType.FLOAT or not (is_narrow or (axes == 3 and not mirrors)):
        return _PAD_GRAD.only_if(False), dtype
    kernels = ("PadV3GradReplicate", "PadV4Grad") if axes < 3 else ("PadV3GradReplication", "ReflectionPad3dGrad")
    return _PAD_GRAD if chip.is_950 else _PAD_GRAD._replace(kernel=kernels[mirrors]), dtype


def _declare_backward(name: str, axes: int, mode: Mode) -> None:
    note = f"BF16 takes no negative amount, and at most {_NARROW_BORDER} unless top and bottom are 0."

    @operator(
        f"""{name}Pad{axes}dBackward(image Tensor gradOutput, image Tensor self, IntArray padding,
        out image Tensor gradInput)""",
        "math/pad2d_backward" if axes == 2 else f"math/{name.lower()}_pad{axes}d_backward",
        _GRADIENTS,
        step=None,
        results=like_second,
        doc=f"The gradient of {name}Pad{axes}d.\n\n{note * (axes == 2)}",
    )
    def backward(call: Composer, grad: Operand, x: Operand, padding: Shape, out: Operand) -> None:
        checks.require_one_dtype(call, _GRADIENTS, x, grad, out)
        require_one_plain_format(x, grad, out)
        checks.require_shape(out, x.shape)
        shape = _padded_shape(x, padding, axes, mode)
        _require_borders(grad, shape, axes)
        if x.dtype is DType.BF16 and axes == 2 and not _is_narrow(call.chip, x.dtype, padding, mode):
            raise invalid(f"padding is {list(padding)}, but {note.removesuffix('.')}")
        _require_only_batch_empty(x, grad, axes, is_strict=mode is _repeated or axes == 3)
        if grad.is_empty or x.is_empty:
            return
        step, dtype = _gradient_route(call.chip, grad, padding, mode)
        call.view(grad)
        call.view(x)  # a card gathers it too, and then never reads it
        values = call.read(grad, dtype)
        checks.require_result_shape(grad, shape, step_failed)
        sums = spread(values, _taps(x, padding, mode), x.shape[-axes:])
        call.write(out, call.step(step, sums, dtype, reads=[values]), dtype)


for _axes in (1, 2, 3):
    _declare_forward("Reflection", _axes, _mirrored, _MIRRORED)
    _declare_forward("Replication", _axes, _repeated, _REPEATED)
    _declare_backward("Replication", _axes, _repeated)
    _declare_backward("Reflection", _axes, _mirrored)
