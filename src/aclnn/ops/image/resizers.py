"""The family of the Upsample operators, and the rules in which their contracts differ."""

from collections.abc import Callable, Collection, Sequence
from typing import Any, NamedTuple

from aclnn.core.chips import ByChip, Chip, Family
from aclnn.core.dtypes import DType, log_name
from aclnn.core.spec import Format, Shape
from aclnn.core.status import invalid, unsupported
from aclnn.ir.array import computed_in
from aclnn.level0.composer import Composer
from aclnn.level0.operand import Operand
from aclnn.level0.steps import Step
from aclnn.ops import checks
from aclnn.ops.declaration import Results, operator
from aclnn.ops.image import resizing
from aclnn.ops.image.resizing import Method, Stretch
from aclnn.ops.image.spatial import LARGEST_INT32, layout_of, require_built
from aclnn.ops.image.taps import resampled, spread
from aclnn.ops.image.windows import require_values


class Resizing(NamedTuple):
    """A call, for the rules. In a backward one, `x` is the gradient of the resized tensor."""

    call: Composer
    x: Operand
    out: Operand
    axes: list[Stretch]


Rule = Callable[[Resizing], None]

_SUMMARIES: dict[Method, str] = {
    resizing.nearest: "place `i` takes place `floor(i / scale)`",
    resizing.nearest_exact: "place `i` takes place `floor((i + 0.5) / scale)`",
    resizing.linear: "each element lies on the line between its two neighbours along each axis",
    resizing.bicubic: "each element lies on a cubic through its four neighbours along each axis",
    resizing.smoothed_linear: "linear, with a kernel that widens as an axis shrinks, against aliasing",
    resizing.smoothed_cubic: "cubic, with a kernel that widens as an axis shrinks, against aliasing",
}
_SCALES = "A positive scale stands in for the new size over the old one."


def resizer(signature: str, source: str, method: Method, values: ByChip, steps: str, *rules: Rule) -> None:
    """`steps` names the kernel on the 950, on the A2 and A3, and before those. The last name repeats.

    The signature has a tensor, `outputSize`, `inputSize` if it is a backward one, perhaps `alignCorners`, the scales if
    any, and the output.
    """
    name = signature.partition("(")[0]
    axes, is_backward = int(name[name.index("d") - 1]), "inputSize" in signature
    has_corners = "alignCorners" in signature

    def shapes(x: Operand, size: Shape, *rest: Any) -> tuple[Shape, Shape]:
        """Before and after resizing."""
        checks.require_rank(x, axes + 2)
        require_values("outputSize", size, [axes], 0 if may_be_empty in rules else 1)
        layout, before = layout_of(x, axes), x.shape
        if is_backward:
            before = rest[0]
            require_values("inputSize", before, [axes + 2], 0)
            if axes == 3 and layout.has_channels_last:  # it is given with the channels first all the same
                before = (before[0], *before[2:], before[1])
        return before, layout.resized(before, size)

    def results(x: Operand, *rest: Any) -> Results:
        return [(x.dtype, shapes(x, *rest)[not is_backward])]

    def compose(call: Composer, x: Operand, size: Shape, *rest: Any) -> None:
        *options, out = rest[is_backward:]
        if skips_empty in rules and (x.is_empty or out.is_empty):
            return
        layout, (before, after) = layout_of(x, axes), shapes(x, size, *rest)
        checks.require_shape(out, before if is_backward else after)
        checks.require_shape(x, after if is_backward else before)
        if 0 in (layout.sizes(before) if is_backward else before[1:]) and may_be_empty not in rules:
            raise invalid(f"the tensor to resize has shape {list(before)}, but only its batch may be empty")
        scales = options[has_corners:] or [0.0] * axes
        stretches = list(map(Stretch, layout.sizes(before), size, scales, [has_corners and options[0]] * axes))
        for rule in rules:
            rule(Resizing(call, x, out, stretches))
        checks.require_one_dtype(call, values, x, out)
        if x.is_empty or out.is_empty:
            return
        require_built(call, x)
        taps = [method(stretch, computed_in(x.dtype)) for stretch in stretches]
        only_moves = not is_backward and all(each is None or each.weights is None for each in taps)
        image = layout.channels_first(call.view(x) if only_moves else call.read(x))
        image = spread(image, taps, layout.sizes(before)) if is_backward else resampled(image, taps)
        call.write(out, call.step(_step(call.chip, steps.split()), layout.restored(image), x.dtype))

    forward = name.removesuffix("V2").removesuffix("Backward").removesuffix("Grad")
    summary = f"The gradient of {forward}." if is_backward else f"Resizes {axes}-D data: {_SUMMARIES[method]}."
    notes = [_SCALES] * ("scale" in signature) + [rule.__doc__ for rule in rules if rule.__doc__]
    doc = f"{summary}\n\n{' '.join(notes)}"
    operator(signature, f"cv/upsample_{source}", values, results=results, step=None, doc=doc)(compose)


def _step(chip: Chip, names: Sequence[str]) -> Step:
    return Step(names[min(0 if chip.is_950 else 2 if chip.is_before_a2 else 1, len(names) - 1)])


def may_be_empty(resize: Resizing) -> None:
    """Any axis may be empty."""


def skips_empty(resize: Resizing) -> None:
    """With an empty tensor, nothing is checked."""


def needs_batch(resize: Resizing) -> None:
    """No axis may be empty."""
    if resize.x.is_empty:
        raise invalid(f"{resize.x.name} has shape {list(resize.x.shape)}, but must not be empty")


def fits_int32(resize: Resizing) -> None:
    chip = resize.call.chip
    if not chip.is_950 and (longest := max(resize.x.shape + resize.out.shape)) > LARGEST_INT32:
        raise invalid(f"an axis has size {longest}, but {chip.name} takes at most {LARGEST_INT32}")


def no_negative_scale(resize: Resizing) -> None:
    """No scale may be negative."""
    if any(axis.scale < 0 for axis in resize.axes):
        raise invalid(f"the scales are {[axis.scale for axis in resize.axes]}, but none may be negative")


def _noted(note: str, rule: Rule) -> Rule:
    rule.__doc__ = note
    return rule


def formats(names: str) -> Rule:
    allowed = [Format[name] for name in names.split()]

    def rule(resize: Resizing) -> None:
        checks.require_format(resize.x, *allowed)
        checks.require_same_format(resize.out, resize.x)

    return _noted(f"The format is {' or '.join(names.split())}.", rule)


def on(families: Collection[Family], chips: str, rule: Rule) -> Rule:
    note = rule.__doc__ or ""
    return _noted(
        f"{chips}, {note[0].lower()}{note[1:]}",
        lambda resize: rule(resize) if resize.call.chip.family in families else None,
    )


def no_kernel_on(families: Collection[Family], chips: str) -> Rule:
    def rule(resize: Resizing) -> None:
        if resize.x.dtype in (DType.FLOAT, DType.FLOAT16, DType.UINT8) and not resize.x.is_empty:
            require_built(resize.call, resize.x, families)

    return _noted(f"{chips} have no kernel.", rule)


def grows_at_most(factor: int, *, below: int = 2**63) -> Rule:
    def rule(resize: Resizing) -> None:
        for axis in resize.axes:
            if axis.shrinking < 1 / factor and axis.new < below:
                raise invalid(f"an axis grows {1 / axis.shrinking:g} times, but may grow at most {factor} times")

    return _noted(f"An axis grows at most {factor} times.", rule)


def shrinks_at_most(factor: int, *, in_whole_times: bool = False) -> Rule:
    def rule(resize: Resizing) -> None:
        for axis in resize.axes:
            if (axis.old // axis.new if in_whole_times and axis.scale <= 0 else axis.shrinking) > factor:
                raise invalid(f"an axis shrinks {axis.shrinking:g} times, but may shrink at most {factor} times")

    return _noted(f"An axis shrinks at most {factor} times.", rule)


def scales_agree(slack: float, applies: Callable[[Stretch, list[Stretch]], bool]) -> Rule:
    def rule(resize: Resizing) -> None:
        for axis in resize.axes:
            least, most = axis.old * (axis.scale - slack), axis.old * (axis.scale + slack)
            if applies(axis, resize.axes) and not (least < axis.new + 1 and axis.new <= most):
                raise invalid(
                    f"an axis goes from {axis.old} to {axis.new}, which its scale, {axis.scale}, does not give"
                )

    return _noted("A scale must give the new size, when rounded down.", rule)


def double_needs_nhwc(resize: Resizing) -> None:
    """DOUBLE needs NHWC."""
    if resize.x.dtype is DType.DOUBLE:
        checks.require_format(resize.x, Format.NHWC)


def may_narrow_on_950(resize: Resizing) -> None:
    """The 950's FLOAT16 or BF16 result for a FLOAT gradient is not implemented."""
    call, x, out, _ = resize
    if (
        call.chip.is_950
        and x.dtype is DType.FLOAT
        and out.dtype in (DType.FLOAT16, DType.BF16)
        and x.shape != out.shape
    ):
        raise unsupported(f"a result in {log_name(out.dtype)} for a gradient in {log_name(x.dtype)}")
