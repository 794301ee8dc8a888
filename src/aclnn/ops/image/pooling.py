"""aclnnAvgPool2d and aclnnMaxPool."""

from dataclasses import replace
from functools import partial, reduce
from typing import Any

from aclnn.core.spec import CHANNELS_FIRST
from aclnn.ir.array import Array, apply, identity
from aclnn.ir.graph import Op
from aclnn.ir.windows import Window, slide
from aclnn.ops import Composer, Operand, Results, checks, invalid, kernels, operator, undefined, unsupported
from aclnn.ops.image import averaging_routes as routes
from aclnn.ops.image.averages import window_volumes
from aclnn.ops.image.max_pooling import by_volumes
from aclnn.ops.image.trails import Kernel, Trail, on_ai_core, on_ai_cpu
from aclnn.ops.image.windows import counts_over, require_planes, require_values, truncated_counts
from aclnn.ops.matmul.cube import cube_dtype
from aclnn.ops.terms import ByChip, Chip, DType, Format, Shape

_COMPARED = ByChip("FLOAT16", from_a2="FLOAT", on_950="BF16 INT8 UINT8 INT16 UINT16 INT32 INT64")
_AVERAGED = ByChip("FLOAT FLOAT16", from_a2="BF16", on_310b="BF16")
_LONGEST_UNROLLED = 7
_LARGEST = on_ai_core("MaxPoolV3")


def _pooled(op: Op, x: Array, windows: list[Window], counts: Shape) -> Array:
    """One axis at a time, so that a window costs its height plus its width."""
    for axis, window, count in zip((x.rank - 2, x.rank - 1), windows, counts, strict=True):
        taps = slide(x, axis, [window], (count,), identity(op, x.dtype))
        if window.size > _LONGEST_UNROLLED:
            x = taps.reduce(op, -1).squeezed(-1)
        else:
            each = (taps.sliced(-1, tap, tap + 1).squeezed(-1) for tap in range(window.size))
            x = reduce(lambda a, b: apply(op, a, b), each)
        x = x.stored() if axis == x.rank - 2 else x
    return x


def _pair(values: Shape) -> Shape:
    return (values * 2)[:2]


def _results(x: Operand, windows: list[Window], rounds_up: bool) -> Results:
    require_planes(x)
    return [(x.dtype, x.shape[:-2] + counts_over(x, windows, rounds_up))]


def _require_padding(x: Operand, windows: list[Window]) -> None:
    require_planes(x)
    for window in windows:
        if window.before + window.after > window.size:
            padding = f"{window.before} and {window.after}"
            raise invalid(f"an axis is padded by {padding}, together more than the kernel's size, {window.size}")


def _max_windows(kernel: Shape, strides: Shape, pads: Shape) -> list[Window]:
    require_values("kernelShape", kernel, [1, 2], 1)
    require_values("strides", strides, [0, 1, 2], 1)
    require_values("pads", pads, [0, 1, 2, 4], -(2**63))
    pads = ((pads or (0,)) * 4)[:4]
    return list(map(Window, _pair(kernel), _pair(strides or (1,)), pads[:2], pads[2:]))


@operator(
    """MaxPool(image Tensor self, IntArray kernelShape, IntArray strides = [], int64_t autoPad = 0, IntArray pads = [],
    IntArray dilations = [], int64_t ceilMode = 0, out image Tensor out)""",
    "nn/max_pool",
    _COMPARED,
    step=None,
    results=lambda x, kernel, strides, _, pads, __, ceil: _results(x, _max_windows(kernel, strides, pads), ceil),
)
def max_pool(call: Composer, x: Operand, *rest: Any) -> None:
    """The largest element of each window over the last two axes.

    Empty `strides` mean 1, not the kernel's size as in PyTorch. Four `pads` are top, left, bottom and right. CANN takes
    only 0 for `autoPad`, and 1 for `dilations`. Before the 950, four axes need the format NCHW; arrays count as such.
    Windows of over 2^48 elements in all are not implemented.
    """
    kernel, strides, auto_pad, pads, dilations, ceil_mode, out = rest
    checks.require_one_dtype(call, _COMPARED, x, out)
    checks.require_format(out, x.spec.format)
    checks.require_plain_format(x)
    windows = _max_windows(kernel, strides, pads)
    if auto_pad:
        raise invalid(f"autoPad is {auto_pad}, but must be 0")
    if len(dilations) not in (0, 1, 2, 4) or any(dilation != 1 for dilation in dilations):
        raise invalid(f"dilations is {list(dilations)}, but must have 0, 1, 2 or 4 values, all of them 1")
    _require_padding(x, windows)
    counts = counts_over(x, windows, bool(ceil_mode))
    checks.require_shape(out, x.shape[:-2] + counts)
    if x.is_empty:
        return
    trail = _largest(call, Trail(call, x), windows, bool(ceil_mode), out)
    trail.write(out, _pooled(Op.MAXIMUM, trail.numbers, windows, counts).to(x.dtype))  # chosen, so never saturated


def _largest(call: Composer, x: Trail, windows: list[Window], rounds_up: bool, out: Operand) -> Trail:
    if (
        call.chip.is_a2_or_a3
        and max(each.size for each in windows) > 1000
        and all(w.before == w.after for w in windows)
    ):
        x.doubted("pads has a negative value", any(window.before < 0 for window in windows))
        by_volumes(call, x, out.shape).beside(DType.INT32)
        return x.labelled(out.spec.format)
    shape = (1, *out.shape)[-4:]
    if routes.as_batch(x).format is Format.NHWC:
        x.doubted("self is NHWC, but a card gives its kernel the window in the order of NCHW")
        moved = (
            Window(1, 1, windows[0].before, windows[0].after),
            replace(windows[0], before=windows[1].before, after=windows[1].after),
        )
        shape = (x.shape[0], *map(partial(Window.count, rounds_up=rounds_up), moved, x.shape[1:3]), x.shape[3])
    if not call.chip.is_950:
        x.blocked().through(_LARGEST, shape).unblocked(Format.NCHW)
    else:
        x.through(_LARGEST, shape)
    if call.chip.is_950 and not all(0 <= pad < each.size for each in windows for pad in (each.before, each.after)):
        call.depart(
            f"the kernel of {call.chip.name} takes only pads from 0 to one less than its size; "
            "a card passes phase 1 all the same, and cannot then run the call"
        )
    return x.shaped(out.shape, out.spec.format) if out.rank == 3 else x


def _average_windows(kernel: Shape, strides: Shape, paddings: Shape) -> list[Window]:
    require_values("kernelSize", kernel, [len(kernel) or 1], 1)  # CANN uses the first two
    require_values("strides", strides, [0, 1, 2], 1)
    require_values("paddings", paddings, [1, 2], 0)
    return list(map(Window, _pair(kernel), _pair(strides or kernel), _pair(paddings), _pair(paddings)))


@operator(
    """AvgPool2d(image Tensor self, IntArray kernelSize, IntArray strides = [], IntArray paddings = [0],
    bool ceilMode = false, bool countIncludePad = true, int64_t divisorOverride = 0, int8_t cubeMathType = 0,
    out image Tensor out)""",
    "nn/avgpool2d",
    _AVERAGED,
    step=None,
    results=lambda x, kernel, strides, pads, ceil, *_: _results(x, _average_windows(kernel, strides, pads), ceil),
)
def avg_pool_2d(call: Composer, x: Operand, *rest: Any) -> None:
    """The mean of each window over the last two axes.

    The format is NCHW, or NCL for three axes; arrays count as such. For FLOAT, the 310P and 910A need `cubeMathType`
    1 or 2 and compute in FLOAT16. The 310B takes only 0 and 2, and so do the A2 and A3 for most shapes.
    `divisorOverride` 0 is none. Not implemented: HIFLOAT8 on the 950, and windows of over 2^48 elements in all.
    """
    kernel, strides, paddings, ceil_mode, counts_padding, divisor, mode, out = rest
    is_hifloat = call.chip.is_950 and x.dtype is DType.HIFLOAT8
    checks.require_one_dtype(call, ByChip("HIFLOAT8") if is_hifloat else _AVERAGED, x, out)
    require_planes(x)
    for each in (x, out):
        checks.require_format(each, CHANNELS_FIRST[x.rank])
    windows = _average_windows(kernel, strides, paddings)
    _require_padding(x, windows)
    counts = truncated_counts(x, windows, ceil_mode)
    if min(counts) < 1:
        counts_over(x, windows, ceil_mode)
    checks.require_shape(out, x.shape[:-2] + counts)
    cube_dtype(call, mode, x)
    if x.is_empty:
        return
    chip, sizes, trail = call.chip, x.shape[-2:], routes.as_batch(Trail(call, x))
    if any(window.count(size, ceil_mode) < 1 for window, size in zip(windows, sizes, strict=True)):
        raise undefined(f"self has shape {list(x.shape)}, which even when padded is smaller than kernelSize")
    if is_hifloat:
        raise unsupported("HIFLOAT8, which the 950 hands to its AI CPU,")
    shape, area = trail.shape[:2] + counts, windows[0].size * windows[1].size
    is_whole = tuple(window.size for window in windows) == sizes and not any(window.before for window in windows)
    is_on_cube = _suits_cube(chip, x, windows, counts, ceil_mode, divisor)
    if not chip.is_950 and (is_whole or is_on_cube or chip.is_before_a2):
        routes.cast_for_cube(chip, trail, mode)
    sums = _pooled(Op.ADD, trail.numbers, windows, counts)
    if chip.is_950:
        trail.through(on_ai_core("AvgPoolV2"), shape)
    elif is_whole:
        trail.through(routes.MEAN, shape)
        if divisor:
            sums = trail.as_stored(sums / area).to(DType.FLOAT) * area
            trail.through(Kernel(kernels.MULS), shape)
    elif is_on_cube:
        routes.in_blocks(trail).through(on_ai_core("Pooling"), shape)
        if not (counts_padding or divisor):
            sums = trail.as_stored(sums).to(DType.FLOAT)
            trail.through(on_ai_core("AvgPoolUpdate"), shape)
        trail.unblocked(Format.NCHW)
    elif chip.is_before_a2:
        trail.through(on_ai_cpu("AvgPoolV2"), shape)
    else:
        channels = shape[0] * shape[1]
        trail.reshaped((1, channels, 1, *sizes))
        routes.pooled_volumes(chip, trail, (1, *counts), has_channels_first=routes.is_vast(channels, windows, counts))
    means = sums / divisor if divisor else sums * (1 / window_volumes(windows, sizes, counts, counts_padding)).stored()
    trail.cast(x.dtype).shaped(out.shape, out.spec.format).write(out, means)


def _suits_cube(chip: Chip, x: Operand, windows: list[Window], counts: Shape, rounds_up: bool, divisor: int) -> bool:
    if chip.is_before_a2:
        return routes.fits_cube(windows, divisor) and (routes.is_small(windows) or counts[0] == 1 or counts[1] > 1)
    return not rounds_up and routes.suits_cube_on_a2(x.shape, windows, divisor)
