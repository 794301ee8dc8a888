"""aclnnAvgPool3d, and the gradients of average pooling."""

import math
from collections.abc import Callable
from typing import Any

from aclnn.core.chips import Chip
from aclnn.core.dtypes import DType, log_name
from aclnn.core.spec import Format, Shape
from aclnn.core.status import AclnnError, Status, invalid, undefined
from aclnn.ir.array import Array, full
from aclnn.ir.windows import Window
from aclnn.level0 import kernels
from aclnn.level0.composer import Composer
from aclnn.level0.operand import Operand
from aclnn.level0.steps import kernel_refused, step_failed
from aclnn.ops import checks
from aclnn.ops.declaration import operator
from aclnn.ops.failures import failing_as
from aclnn.ops.image import averages
from aclnn.ops.image import averaging_routes as routes
from aclnn.ops.image.spatial import (
    FLOATS,
    FLOATS_FROM_A2,
    ON_310B_AND_910,
    like_second,
    pooling_windows,
    require_one_plain_format,
)
from aclnn.ops.image.trails import Kernel, Trail, on_ai_core
from aclnn.ops.image.windows import counts_over, require_values, truncated_counts
from aclnn.ops.matmul.cube import CubeMath

_OPTIONS = "IntArray padding = [0], bool ceilMode = false, bool countIncludePad = true, int64_t divisorOverride = 0"
_ANY_SIZE = -(2**63)


def _pooled_shape(x: Operand, windows: list[Window], rounds_up: bool) -> Shape:
    checks.require_rank(x, len(windows) + 1, len(windows) + 2)
    return x.shape[: -len(windows)] + counts_over(x, windows, rounds_up)


def _gradient(grad: Array, x: Operand, windows: list[Window], counts_padding: bool, divisor: int) -> Array:
    sizes, counts = x.shape[-len(windows) :], grad.shape[-len(windows) :]
    shares = grad / (divisor or averages.window_volumes(windows, sizes, counts, counts_padding))
    return averages.window_gradient(shares.stored(), windows, sizes)


@operator(
    f"AvgPool3d(image Tensor self, IntArray kernelSize, IntArray stride = [], {_OPTIONS}, out image Tensor out)",
    "nn/avgpool3d",
    FLOATS,
    step=None,
    results=lambda x, *options: [(x.dtype, _pooled_shape(x, pooling_windows(3, *options[:3]), options[3]))],
)
def avg_pool_3d(call: Composer, x: Operand, *rest: Any) -> None:
    """The mean of each window over the last three axes.

    The kernel must fit `self` without padding. `divisorOverride` 0 is none. The 310B and 910A have no kernel.
    """
    *arrays, rounds_up, counts_padding, divisor, out = rest
    checks.require_one_dtype(call, FLOATS, x, out)
    require_one_plain_format(x, out)
    windows = pooling_windows(3, *arrays)
    checks.require_shape(out, _pooled_shape(x, windows, rounds_up))
    sizes, counts = x.shape[-3:], out.shape[-3:]
    if any(window.size > size for window, size in zip(windows, sizes, strict=True)):
        raise invalid(f"kernelSize is {list(arrays[0])}, but must fit the last axes of self, {list(sizes)}")
    if x.is_empty:
        return
    with failing_as(Status.ACLNN_ERR_INNER):
        trail = Trail(call, x).reshaped((1, *x.shape)[-5:])
        if call.chip.family in ON_310B_AND_910:
            raise step_failed(f"{call.chip.name} has no kernel for this call in {log_name(x.dtype)}")
    is_even = bool(divisor) or ((counts_padding or not any(each.before for each in windows)) and not rounds_up)
    is_first = _keeps_channels_first(call.chip, trail.shape, windows, counts, is_even)
    routes.pooled_volumes(call.chip, trail, counts, has_channels_first=is_first).shaped(out.shape)
    sums = averages.window_sums(trail.numbers, windows, counts)
    trail.write(out, sums / (divisor or averages.window_volumes(windows, sizes, counts, counts_padding)))


def _keeps_channels_first(chip: Chip, shape: Shape, windows: list[Window], counts: Shape, is_even: bool) -> bool:
    depth, height, width = kernel = tuple(window.size for window in windows)
    is_small = width <= 16 and depth * height * -(-width // 8) * 8 <= 128
    if chip.is_950 or routes.is_along_depth(windows) or (is_small and is_even and 256 < shape[0] * shape[1] < 960):
        return True
    is_whole = kernel == shape[2:] and not any(window.before for window in windows)
    return not is_whole and routes.is_vast(shape[1], windows, counts)


@operator(
    f"""AvgPool3dBackward(image Tensor gradOutput, image Tensor self, IntArray kernelSize, IntArray stride = [],
    {_OPTIONS}, out image Tensor output)""",
    "nn/avgpool3d_backward",
    FLOATS_FROM_A2,
    step=None,
    results=like_second,
)
def avg_pool_3d_backward(call: Composer, grad: Operand, x: Operand, *rest: Any) -> None:
    """The gradient of AvgPool3d."""
    *arrays, rounds_up, counts_padding, divisor, out = rest
    checks.require_supported(call, FLOATS_FROM_A2, grad, x, out)
    checks.require_shape(out, x.shape)
    require_one_plain_format(grad, out)
    checks.require_rank(x, 4, 5)
    checks.require_rank(grad, x.rank)
    for name, values, lengths in zip(
        ("kernelSize", "stride", "padding"), arrays, ([1, 3], [0, 1, 3], [1, 3]), strict=True
    ):
        require_values(name, values, lengths, _ANY_SIZE)
    if grad.is_empty:
        return
    trail, _ = Trail(call, grad), Trail(call, x)
    windows = pooling_windows(3, *arrays)
    checks.require_shape(grad, x.shape[:-3] + truncated_counts(x, windows, rounds_up))
    is_first = routes.is_along_depth(windows) or 12 <= math.prod(x.shape[:-3]) < 256
    routes.volumes_back(trail, x.shape[-3:], has_channels_first=is_first).reshaped(x.shape).require_copyable(out)
    _require_pooled(grad, x, windows, rounds_up)
    trail.write(out, _gradient(trail.numbers, x, windows, counts_padding, divisor))


def _require_pooled(
    grad: Operand, x: Operand, windows: list[Window], rounds_up: bool, failure: Callable[[str], AclnnError] = undefined
) -> None:
    counts = (each.count(size, rounds_up) for each, size in zip(windows, x.shape[-len(windows) :], strict=True))
    if grad.shape != (shape := (*x.shape[: -len(windows)], *counts)):
        raise failure(f"gradOutput has shape {list(grad.shape)}, but the windows of self give {list(shape)}")


@operator(
    f"""AvgPool2dBackward(image Tensor gradOutput, image Tensor self, IntArray kernelSize, IntArray? stride, {_OPTIONS},
    int8_t cubeMathType = 0, out image Tensor gradInput)""",
    "nn/avgpool2d_backward",
    FLOATS,
    step=None,
    results=like_second,
)
def avg_pool_2d_backward(call: Composer, grad: Operand, x: Operand, *rest: Any) -> None:
    """The gradient of AvgPool2d.

    `cubeMathType` 1 and 2 compute in FLOAT16: before A2; on the A2 and A3 for most shapes; and on every chip for one
    window over a whole image of at least 10 by 10. For FLOAT, the 310P and 910A otherwise need one of the two. Before
    A2, `divisorOverride` is from -255 to 255.
    """
    kernel, stride, padding, rounds_up, counts_padding, divisor, mode, out = rest
    checks.require_one_dtype(call, FLOATS, grad, out)
    checks.require_supported(call, FLOATS, x)
    for each in (grad, x, out):
        checks.require_format(each, *([Format.NCHW] if grad.rank == 4 and each is not x else [Format.NCL, Format.NCHW]))
    checks.require_rank(grad, 3, 4)
    checks.require_rank(out, grad.rank)
    require_values("padding", padding, [1, 2], _ANY_SIZE)
    windows = pooling_windows(2, kernel, stride or (), tuple(max(pad, 0) for pad in padding))
    if not 0 <= mode <= CubeMath.USE_HF32:
        raise invalid(f"cubeMathType is {mode}, but must be from 0 to 3")
    checks.require_shape(out, x.shape)
    if grad.is_empty or x.is_empty:
        return
    chip, sizes = call.chip, x.shape[-2:]
    if not divisor and tuple(w.size for w in windows) == sizes and min(sizes) >= 10 and grad.shape[-2:] == (1, 1):
        return _spread_evenly(call, grad, x, mode, out)
    if chip.is_before_a2 and abs(divisor) > 255:
        raise invalid(f"divisorOverride is {divisor}, but {chip.name} takes only -255 to 255")
    is_even = counts_padding and not rounds_up
    shape = (grad.shape[-3], *sizes)
    if chip.is_before_a2 or (chip.is_a2_or_a3 and is_even and routes.suits_cube_on_a2(shape, windows, divisor)):
        with failing_as(Status.ACLNN_ERR_PARAM_INVALID):
            trail, is_weighted = routes.as_batch(Trail(call, grad)), not (counts_padding or 0 < abs(divisor) < 255)
            routes.convolved_back(call, trail, x, windows, mode, is_weighted=is_weighted).cast(out.dtype)
            routes.like_unbatched(trail, out).doubted("padding is negative", min(padding) < 0).require_copyable(out)
    else:
        trail = _by_own_kernel(call, grad, x, kernel, stride, padding, out)
    _require_pooled(grad, x, windows, rounds_up, kernel_refused if chip.is_950 else undefined)
    trail.write(out, _gradient(trail.numbers, x, windows, counts_padding, divisor))


def _spread_evenly(call: Composer, grad: Operand, x: Operand, mode: int, out: Operand) -> None:
    """One window over the whole image. Its area is rounded as the gradient is."""
    trail, sizes = routes.as_batch(Trail(call, grad)), x.shape[-2:]
    if call.chip.is_950:
        Trail(call, x)
    is_halved = mode in (CubeMath.ALLOW_FP32_DOWN_PRECISION, CubeMath.USE_FP16)
    trail.cast(DType.FLOAT16 if is_halved or grad.dtype is DType.FLOAT16 else DType.FLOAT)
    area = full((), math.prod(sizes), DType.FLOAT).to(trail.dtype).to(DType.FLOAT)
    areas = Trail.of_constant(call, trail.dtype, sizes).copied()
    trail.through(Kernel(kernels.DIV), trail.shape[:2] + sizes, areas).labelled(Format.ND).cast(out.dtype)
    routes.like_unbatched(trail, out).write(out, trail.numbers / area)


def _by_own_kernel(
    call: Composer, grad: Operand, x: Operand, kernel: Shape, stride: Shape | None, padding: Shape, out: Operand
) -> Trail:
    trail, _ = routes.as_batch(Trail(call, grad)), Trail(call, x)
    if stride is None:
        raise undefined(f"stride is null, which {call.chip.name} takes only for some shapes")
    require_values("padding", padding[: len(kernel)] if call.chip.is_950 else padding, [1, 2], 0)
    if min(padding) < 0:
        raise kernel_refused(f"padding is {list(padding)}, but its values must be at least 0")
    if call.chip.is_950:
        with failing_as(Status.ACLNN_ERR_INNER):
            trail.through(on_ai_core("AvgPoolV2Grad"), trail.shape[:2] + x.shape[-2:])
            return routes.like_unbatched(trail, out).require_copyable(out)
    with failing_as(Status.ACLNN_ERR_PARAM_INVALID):
        return routes.volumes_back(trail, x.shape[-2:]).reshaped(out.shape)
