"""aclnnAvgPool3d, and the gradients of average pooling."""

from typing import Any

from aclnn.core.chips import Chip
from aclnn.core.dtypes import DType
from aclnn.core.spec import Format, Shape
from aclnn.core.status import invalid
from aclnn.ir.array import Array
from aclnn.ir.windows import Window
from aclnn.level0.composer import Composer, require_copyable
from aclnn.level0.operand import Operand
from aclnn.level0.steps import Step
from aclnn.ops import checks
from aclnn.ops.declaration import operator
from aclnn.ops.image import averages
from aclnn.ops.image.spatial import (
    FLOATS,
    FLOATS_FROM_A2,
    ON_310B_AND_910,
    like_second,
    pooling_windows,
    require_built,
    require_one_plain_format,
)
from aclnn.ops.image.windows import counts_over
from aclnn.ops.matmul.cube import CubeMath, cube_dtype

_OPTIONS = "IntArray padding = [0], bool ceilMode = false, bool countIncludePad = true, int64_t divisorOverride = 0"
_WHOLE, _ON_CUBE, _IN_THREE_AXES = Step("Div"), Step("Conv2DBackpropInput"), Step("AvgPool3DGrad")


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
    step=Step("AvgPool3D"),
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
    if not x.is_empty:
        require_built(call, x, ON_310B_AND_910)
        sums = averages.window_sums(call.read(x), windows, counts)
        call.write(out, sums / (divisor or averages.window_volumes(windows, sizes, counts, counts_padding)))


@operator(
    f"""AvgPool3dBackward(image Tensor gradOutput, image Tensor self, IntArray kernelSize, IntArray stride = [],
    {_OPTIONS}, out image Tensor output)""",
    "nn/avgpool3d_backward",
    FLOATS_FROM_A2,
    step=_IN_THREE_AXES,
    results=like_second,
)
def avg_pool_3d_backward(call: Composer, grad: Operand, x: Operand, *rest: Any) -> None:
    """The gradient of AvgPool3d."""
    *arrays, rounds_up, counts_padding, divisor, out = rest
    checks.require_supported(call, FLOATS_FROM_A2, grad, x, out)
    checks.require_shape(out, x.shape)
    require_one_plain_format(grad, out)
    windows = pooling_windows(3, *arrays)
    checks.require_shape(grad, _pooled_shape(x, windows, rounds_up))
    if not grad.is_empty:
        values = call.round(_gradient(call.read(grad), x, windows, counts_padding, divisor), grad.dtype)
        require_copyable(values, out)
        call.write(out, values)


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
        checks.require_format(each, *([Format.NCHW] if each.rank == 4 else [Format.NCL, Format.NCHW]))
    windows = pooling_windows(2, kernel, stride or (), padding)
    if not 0 <= mode <= CubeMath.USE_HF32:
        raise invalid(f"cubeMathType is {mode}, but must be from 0 to 3")
    checks.require_shape(out, x.shape)
    if grad.is_empty or x.is_empty:
        return
    checks.require_shape(grad, _pooled_shape(x, windows, rounds_up))
    if call.chip.is_before_a2 and abs(divisor) > 255:
        raise invalid(f"divisorOverride is {divisor}, but {call.chip.name} takes only -255 to 255")
    step = _step(call.chip, grad, x, windows, counts_padding and not rounds_up, divisor)
    if step is _ON_CUBE:
        cube_dtype(call, mode, grad)
    is_halved = step in (_WHOLE, _ON_CUBE) and mode in (CubeMath.ALLOW_FP32_DOWN_PRECISION, CubeMath.USE_FP16)
    dtype = DType.FLOAT16 if is_halved else grad.dtype
    values = _gradient(call.read(grad, dtype), x, windows, counts_padding, divisor)
    call.write(out, call.step(step, values, dtype), dtype)


def _step(chip: Chip, grad: Operand, x: Operand, windows: list[Window], is_even: bool, divisor: int) -> Step:
    kernel, sizes = tuple(window.size for window in windows), x.shape[-2:]
    if not divisor and kernel == sizes and min(sizes) >= 10 and grad.shape[-2:] == (1, 1):
        return _WHOLE
    if chip.is_950:
        return Step("AvgPoolV2Grad")
    fits = max(*kernel, abs(divisor)) <= 255 and (kernel[0] * kernel[1] <= 255 or max(kernel) <= 20)
    suits = fits and is_even and max(sizes) < 2 * min(sizes) and x.shape[-3] < 65536
    return _ON_CUBE if suits or chip.is_before_a2 else _IN_THREE_AXES
