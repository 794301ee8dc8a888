"""The checks from which each Upsample operator's contract is made. A docstring is a note for the reference page."""

import math
from collections.abc import Callable, Collection

from aclnn.core.chips import ByChip, Family
from aclnn.core.dtypes import DType
from aclnn.core.spec import Format, Shape
from aclnn.core.status import invalid
from aclnn.level0.operand import Operand
from aclnn.ops import checks
from aclnn.ops.image.resizers import Resizing, Rule
from aclnn.ops.image.resizing import Stretch
from aclnn.ops.image.spatial import Layout, layout_of
from aclnn.ops.image.trails import padded
from aclnn.ops.image.windows import require_values
from aclnn.ops.terms import LARGEST_INT32

_ANY_SIZE = -(2**63)


def _noted(note: str | None, rule: Rule) -> Rule:
    rule.__doc__ = note
    return rule


def on(families: Collection[Family], chips: str, rule: Rule) -> Rule:
    note = rule.__doc__
    return _noted(
        note and f"{chips}, {note[0].lower()}{note[1:]}",
        lambda resize: rule(resize) if resize.chip.family in families else None,
    )


def if_nchw(rule: Rule) -> Rule:
    return lambda resize: rule(resize) if resize.x.spec.format is Format.NCHW else None


def one_dtype(resize: Resizing) -> None:
    checks.require_one_dtype(resize.call, resize.values, resize.x, resize.out)


def dtype_in(values: ByChip) -> Rule:
    """Where the host code's list is longer than the kernels'."""
    return lambda resize: checks.require_one_dtype(resize.call, values, resize.x, resize.out)


def one_dtype_unless_kept(resize: Resizing) -> None:
    """Where no size changes, the dtype is not checked."""
    if not resize.keeps_shape:
        checks.require_supported(resize.call, resize.values, resize.x)
    checks.require_same_dtype(resize.out, resize.x.name, resize.x.dtype)


def may_narrow_on_950(resize: Resizing) -> None:
    """Where no size changes, the dtype is not checked. Otherwise the 950 can give FLOAT16 or BF16 for FLOAT."""
    if resize.chip.is_950 and resize.x.dtype is DType.FLOAT and not resize.keeps_shape:
        checks.require_supported(resize.call, resize.values, resize.out)
    else:
        one_dtype_unless_kept(resize)


def one_dtype_if_kept(resize: Resizing) -> None:
    """Before the 950, a gradient of any dtype is cast to FLOAT and back, unless the size stays."""
    if resize.keeps_shape or resize.chip.is_950 or not resize.values[resize.chip]:
        checks.require_supported(resize.call, resize.values, resize.x)
    checks.require_same_dtype(resize.out, resize.x.name, resize.x.dtype)


def double_needs_nhwc(resize: Resizing) -> None:
    """DOUBLE needs NHWC, and is computed in FLOAT."""
    if resize.x.dtype is DType.DOUBLE:
        checks.require_format(resize.x, Format.NHWC)


def lengths(resize: Resizing) -> None:
    axes = len(resize.scales)
    checks.require_rank(resize.x, axes + 2)
    require_values("outputSize", resize.size, [axes], _ANY_SIZE)
    if resize.input_size is not None:
        require_values("inputSize", resize.input_size, [axes + 2], _ANY_SIZE)


def first_length(resize: Resizing) -> None:
    """Only the first value of `outputSize` counts."""
    checks.require_rank(resize.x, 3)
    if not resize.size or not resize.size[0] or not resize.x.shape[2]:
        sizes = f"self has shape {list(resize.x.shape)} and outputSize is {list(resize.size)}"
        raise invalid(f"{sizes}, but each must give a length other than 0")


def _require_positive(what: str, sizes: Shape) -> None:
    if min(sizes) < 1:
        raise invalid(f"{what} {list(sizes)}, but must be at least 1")


def positive_sizes(resize: Resizing) -> None:
    _require_positive("outputSize is", resize.size)
    _require_positive("the sizes to resize are", resize.layout.sizes(resize.before()))


def has_channels(resize: Resizing) -> None:
    if 0 in resize.x.shape[1:]:
        raise invalid(f"{resize.x.name} has shape {list(resize.x.shape)}, but only its batch may be empty")


def has_batch(resize: Resizing) -> None:
    """No axis may be empty."""
    if resize.x.is_empty:
        raise invalid(f"{resize.x.name} has shape {list(resize.x.shape)}, but must not be empty")


def positive_input_size(resize: Resizing) -> None:
    """No axis may be empty."""
    _require_positive("inputSize is", resize.before())


def positive_old_sizes(resize: Resizing) -> None:
    _require_positive("the sizes to resize are", resize.before()[2:])


def _require_part(x: Operand, shape: Shape, part: Callable[[Shape], Shape]) -> None:
    if part(padded(x.shape, len(shape))) != part(shape):
        checks.require_shape(x, shape)


def gradient_fits(resize: Resizing) -> None:
    checks.require_shape(resize.x, resize.after)


def out_has_rank(resize: Resizing) -> None:
    checks.require_rank(resize.out, resize.x.rank)


def out_fits(resize: Resizing) -> None:
    checks.require_shape(resize.out, resize.result)


def _as_out(resize: Resizing) -> Shape:
    layout, own = layout_of(resize.out, len(resize.scales)), resize.layout
    if resize.input_size is not None:
        return resize.before(layout)
    channels = resize.x.shape[-1 if own.has_channels_last else 1]
    return (resize.x.shape[0], *((*resize.size, channels) if layout.has_channels_last else (channels, *resize.size)))


def out_fits_its_format(resize: Resizing) -> None:
    checks.require_shape(resize.out, _as_out(resize))


def out_starts_right(resize: Resizing) -> None:
    _require_part(resize.out, _as_out(resize), tuple)


def out_has_sizes(resize: Resizing) -> None:
    layout = layout_of(resize.out, len(resize.scales))
    _require_part(resize.out, layout.resized(resize.x.shape, resize.size[: layout.axes]), layout.sizes)


def _require_channels(resize: Resizing, layout: Layout) -> None:
    shape = layout.resized(resize.x.shape, layout.sizes(padded(resize.out.shape, resize.x.rank)))
    _require_part(resize.out, shape, tuple)


def out_has_channels(resize: Resizing) -> None:
    _require_channels(resize, resize.layout)


def out_has_channels_by_its_format(resize: Resizing) -> None:
    _require_channels(resize, layout_of(resize.out, 2))


def both_fit(channels_first: str) -> Rule:
    """Any other format of the output stands for NHWC."""

    def rule(resize: Resizing) -> None:
        layout = Layout(2, resize.out.spec.format.name not in channels_first.split())
        _require_positive("the sizes are", resize.size + layout.sizes(resize.before()))
        checks.require_shape(resize.x, layout.resized(resize.before(), resize.size))
        _require_part(resize.out, resize.before(), tuple)

    return rule


def _format_rule(whose: str, names: str, operands: Callable[[Resizing], Collection[Operand]]) -> Rule:
    allowed = [Format[name] for name in names.split()]

    def rule(resize: Resizing) -> None:
        for each in operands(resize):
            checks.require_format(each, *allowed)

    return _noted(f"{whose} is {' or '.join(names.split())}.", rule)


def formats(names: str) -> Rule:
    return _format_rule("The format", names, lambda resize: (resize.x, resize.out))


def input_formats(names: str) -> Rule:
    return _format_rule("The input's format", names, lambda resize: (resize.x,))


def output_formats(names: str) -> Rule:
    return _format_rule("The output's format", names, lambda resize: (resize.out,))


def one_format(resize: Resizing) -> None:
    checks.require_same_format(resize.out, resize.x)


def not_nhwc(resize: Resizing) -> None:
    """The format is not NHWC."""
    if resize.x.spec.format is Format.NHWC:
        checks.require_format(resize.x, Format.NCHW, Format.ND)


def in_int32(sizes: Callable[[Resizing], Shape]) -> Rule:
    def rule(resize: Resizing) -> None:
        if not resize.chip.is_950 and (longest := max(sizes(resize))) > LARGEST_INT32:
            raise invalid(f"an axis has size {longest}, but {resize.chip.name} takes at most {LARGEST_INT32}")

    return rule


def rows_in_int32(resize: Resizing) -> None:
    """The tensor that is read has fewer than 2^31 rows."""
    before = resize.before()
    rows = math.prod(before[:2]) * (before[2] if resize.input_size is None else resize.size[0])
    if max(rows, *before, *resize.size) > LARGEST_INT32:
        sizes = f"{list(before)} goes to {list(resize.size)}, with {rows} rows to read"
        raise invalid(f"{sizes}, but {resize.chip.name} takes at most {LARGEST_INT32} of those, or along an axis")


def no_negative_scale(resize: Resizing) -> None:
    """No scale may be negative."""
    if any(scale < 0 for scale in resize.scales):
        raise invalid(f"the scales are {list(resize.scales)}, but none may be negative")


def require_growth(axes: list[Stretch], factor: int) -> None:
    for axis in axes:
        if axis.growth > factor:
            raise invalid(f"an axis grows {axis.growth:g} times, but may grow at most {factor} times")


def grows_at_most(factor: int, *, to_gradient: bool = False) -> Rule:
    def rule(resize: Resizing) -> None:
        axes = resize.stretches(resize.before()[2:], resize.x.shape[2:]) if to_gradient else resize.axes
        require_growth(axes, factor)

    return _noted(f"An axis grows at most {factor} times.", rule)


def shrinks_at_most(factor: int, *, in_whole_times: bool = False) -> Rule:
    def rule(resize: Resizing) -> None:
        for axis in resize.axes:
            if (axis.old // axis.new if in_whole_times and not axis.scale > 0 else axis.shrinking) > factor:
                raise invalid(f"an axis shrinks {axis.shrinking:g} times, but may shrink at most {factor} times")

    return _noted(f"An axis shrinks at most {factor} times.", rule)


def scales_agree(slack: float, applies: Callable[[Stretch, list[Stretch]], bool]) -> Rule:
    def rule(resize: Resizing) -> None:
        for axis in resize.axes:
            if applies(axis, resize.axes) and not axis.agrees(slack):
                raise invalid(
                    f"an axis goes from {axis.old} to {axis.new}, which its scale, {axis.scale}, does not give"
                )

    return _noted("A scale must give the new size, when rounded down.", rule)
