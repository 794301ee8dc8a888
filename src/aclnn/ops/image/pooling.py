"""aclnnAvgPool2d and aclnnMaxPool."""

from functools import reduce
from typing import Any

from aclnn.core.spec import CHANNELS_FIRST
from aclnn.ir.array import Array, apply, identity
from aclnn.ir.formulas import iota, maximum, minimum
from aclnn.ir.graph import Op
from aclnn.ir.windows import Window, slide
from aclnn.ops import Composer, Core, Operand, Results, Step, checks, invalid, operator, unsupported
from aclnn.ops.image.windows import counts_over, require_planes, require_values
from aclnn.ops.matmul.cube import CUBE_FLOATS, CubeMath, cube_dtype
from aclnn.ops.terms import ByChip, Chip, DType, Format, Shape

_COMPARED = ByChip("FLOAT16", from_a2="FLOAT", on_950="BF16 INT8 UINT8 INT16 UINT16 INT32 INT64")
_LONGEST_UNROLLED = 7
_ON_CUBE, _WHOLE, _LARGE = Step("Pooling5Hd"), Step("ReduceMean"), Step("AvgPoolNchw", Core.AICPU, "AvgPoolV2")
_IN_THREE_AXES, _ON_950 = Step("AvgPool3D"), Step("AvgPoolV2")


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


def _checked_counts(x: Operand, windows: list[Window], rounds_up: bool, out: Operand) -> Shape:
    require_planes(x)
    for window in windows:
        if window.before + window.after > window.size:
            padding = f"{window.before} and {window.after}"
            raise invalid(f"an axis is padded by {padding}, together more than the kernel's size, {window.size}")
    counts = counts_over(x, windows, rounds_up)
    checks.require_shape(out, x.shape[:-2] + counts)
    return counts


def _max_windows(kernel: Shape, strides: Shape, pads: Shape) -> list[Window]:
    require_values("kernelShape", kernel, [1, 2], 1)
    require_values("strides", strides, [0, 1, 2], 1)
    require_values("pads", pads, [0, 1, 2, 4], 0)
    pads = ((pads or (0,)) * 4)[:4]
    return list(map(Window, _pair(kernel), _pair(strides or (1,)), pads[:2], pads[2:]))


@operator(
    """MaxPool(Tensor self, IntArray kernelShape, IntArray strides = [], int64_t autoPad = 0, IntArray pads = [],
    IntArray dilations = [], int64_t ceilMode = 0, out image Tensor out)""",
    "nn/max_pool",
    _COMPARED,
    step=Step("MaxPoolV3"),
    results=lambda x, kernel, strides, _, pads, __, ceil: _results(x, _max_windows(kernel, strides, pads), ceil),
)
def max_pool(call: Composer, x: Operand, *rest: Any) -> None:
    """The largest element of each window over the last two axes.

    Empty `strides` mean 1, not the kernel's size as in PyTorch. Four `pads` are top, left, bottom and right. CANN takes
    only 0 for `autoPad`, and 1 for `dilations`. Not implemented: the format NHWC, and windows of over 2^48 elements
    in all.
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
    counts = _checked_counts(x, windows, bool(ceil_mode), out)
    if x.is_empty:
        return
    if x.spec.format is Format.NHWC and x.rank == 4:
        raise unsupported("the format NHWC")
    call.write(out, _pooled(Op.MAXIMUM, call.read(x), windows, counts).to(x.dtype))  # chosen, so never saturated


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
    CUBE_FLOATS,
    step=None,
    results=lambda x, kernel, strides, pads, ceil, *_: _results(x, _average_windows(kernel, strides, pads), ceil),
)
def avg_pool_2d(call: Composer, x: Operand, *rest: Any) -> None:
    """The mean of each window over the last two axes.

    The format is NCHW, or NCL for three axes; arrays count as such. For FLOAT, the 310P and 910A need `cubeMathType`
    1 or 2 and compute in FLOAT16. The 310B takes only 0 and 2, and so do the A2 and A3 for most shapes.
    `divisorOverride` 0 is none. Windows of over 2^48 elements in all are not implemented.
    """
    kernel, strides, paddings, ceil_mode, counts_padding, divisor, mode, out = rest
    checks.require_one_dtype(call, CUBE_FLOATS, x, out)
    require_planes(x)
    for each in (x, out):
        checks.require_format(each, CHANNELS_FIRST[x.rank])
    windows = _average_windows(kernel, strides, paddings)
    counts = _checked_counts(x, windows, ceil_mode, out)
    dtype = cube_dtype(call, mode, x)
    if x.is_empty:
        return
    step = _averaging_step(call.chip, x, windows, counts, ceil_mode, divisor)
    if step in (_ON_950, _IN_THREE_AXES):
        dtype = x.dtype
    elif x.dtype is DType.BF16:
        dtype = DType.FLOAT
    elif dtype is DType.FLOAT and mode != CubeMath.KEEP_DTYPE:
        raise invalid(f"cubeMathType is {mode}, but {call.chip.name} pools this FLOAT only with 0 or 2")
    sums = _pooled(Op.ADD, call.read(x, dtype), windows, counts)
    height, width = (_covered(*each, counts_padding) for each in zip(windows, x.shape[-2:], counts, strict=True))
    means = sums / divisor if divisor else sums * (1 / (height.unsqueezed(1) * width)).stored()
    call.write(out, call.step(step, means, dtype), dtype)


def _covered(window: Window, length: int, count: int, counts_padding: bool) -> Array:
    """How many elements each window along an axis averages."""
    starts = iota((count,), 0) * window.stride - window.before
    low, high = (-window.before, length + window.after) if counts_padding else (0, length)
    return (minimum(starts + window.size, high) - maximum(starts, low)).to(DType.FLOAT)


def _averaging_step(chip: Chip, x: Operand, windows: list[Window], counts: Shape, ceil: bool, divisor: int) -> Step:
    sizes, lengths = tuple(window.size for window in windows), x.shape[-2:]
    if chip.is_950:
        return _ON_950
    if sizes == lengths and not any(window.before for window in windows):
        return _WHOLE
    is_small, fits = sizes[0] * sizes[1] <= 255 or max(sizes) <= 20, max(*sizes, abs(divisor)) <= 255
    if chip.is_before_a2:
        return _ON_CUBE if fits and (is_small or counts[0] == 1 or counts[1] > 1) else _LARGE
    is_squarish = max(lengths) < 2 * min(lengths)
    return _ON_CUBE if fits and is_small and is_squarish and not ceil and x.shape[-3] < 65536 else _IN_THREE_AXES
