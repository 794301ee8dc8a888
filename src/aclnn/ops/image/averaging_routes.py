"""The kernels by which each chip takes means over windows, and their gradients."""

import math
from collections.abc import Sequence

from aclnn.core.chips import Chip, Family
from aclnn.core.dtypes import DType
from aclnn.core.spec import CHANNELS_FIRST, Format, Shape
from aclnn.core.status import invalid
from aclnn.ir.windows import Window
from aclnn.level0 import kernels
from aclnn.level0.composer import Composer
from aclnn.level0.operand import Operand
from aclnn.level0.steps import kernel_refused, step_failed
from aclnn.ops.image.trails import Kernel, Trail, on_ai_core, on_ai_cpu
from aclnn.ops.matmul.cube import CubeMath, multiplies_only_halves

MEAN, MUL = Kernel(kernels.REDUCE_MEAN), Kernel(kernels.MUL)
_IN_VOLUMES_BACK = on_ai_core("AvgPool3DGrad")
_MOST_GROUPS = 65535
_LARGEST_MATRIX = 2**29 - 1


def as_batch(trail: Trail) -> Trail:
    return trail.unsqueezed(0, Format.NCHW) if len(trail.shape) == 3 else trail


def like_unbatched(trail: Trail, out: Operand) -> Trail:
    return trail.shaped(trail.shape[1:], Format.NCL) if out.rank == 3 else trail


def fits_cube(windows: Sequence[Window], divisor: int) -> bool:
    return max(windows[0].size, windows[1].size, abs(divisor)) <= 255


def is_small(windows: Sequence[Window]) -> bool:
    height, width = (window.size for window in windows)
    return height * width <= 255 or max(height, width) <= 20


def suits_cube_on_a2(shape: Shape, windows: Sequence[Window], divisor: int) -> bool:
    is_squarish = max(shape[-2:]) < 2 * min(shape[-2:])
    return fits_cube(windows, divisor) and is_small(windows) and is_squarish and shape[-3] <= _MOST_GROUPS


def cast_for_cube(chip: Chip, x: Trail, mode: int) -> Trail:
    """For a forward call, whose `cubeMathType` is known to be allowed for a product."""
    if x.dtype is not DType.FLOAT:
        return x.cast(DType.FLOAT) if x.dtype is DType.BF16 else x
    if multiplies_only_halves(chip) or mode == CubeMath.USE_FP16:
        return x.cast(DType.FLOAT16)
    if mode != CubeMath.KEEP_DTYPE:
        raise invalid(f"cubeMathType is {mode}, but {chip.name} pools this FLOAT only with 0 or 2")
    return x


def in_blocks(x: Trail) -> Trail:
    return x.blocked(256 // x.dtype.bits)


def pooled_volumes(chip: Chip, x: Trail, counts: Shape, *, has_channels_first: bool) -> Trail:
    if has_channels_first and chip.family is not Family.ASCEND310P:
        return x.through(on_ai_core("AvgPool3D"), x.shape[:2] + counts)
    kernel = on_ai_core("AvgPool3D" if chip.is_a2_or_a3 else "AvgPool3DV2")
    return x.channels_last().through(kernel, (x.shape[0], *counts, x.shape[-1])).channels_first()


def is_vast(channels: int, windows: Sequence[Window], counts: Shape) -> bool:
    """Work for which the A2's kernel wants the channels first."""
    sizes = [window.size for window in windows]
    volume = math.prod(sizes)
    return max(sizes) > 1024 and volume > 10240 and volume * math.prod(counts) > 10**10 and channels < 64


def is_along_depth(windows: Sequence[Window]) -> bool:
    return all(window.size == window.stride == 1 for window in windows[1:])


def volumes_back(grad: Trail, sizes: Shape, *, has_channels_first: bool = False) -> Trail:
    """All channels of the batch count as those of one volume."""
    leading = grad.shape[: -len(sizes)]
    volume = (1, *sizes)[-3:]
    grad.reshaped((1, math.prod(leading), *(1, *grad.shape[-len(sizes) :])[-3:]))
    if has_channels_first:
        return grad.through(_IN_VOLUMES_BACK, grad.shape[:2] + volume)
    return grad.channels_last().through(_IN_VOLUMES_BACK, (1, *volume, grad.shape[-1])).channels_first()


def convolved_back(
    call: Composer, grad: Trail, x: Operand, windows: Sequence[Window], mode: int, *, is_weighted: bool
) -> Trail:
    """As the gradient of a convolution of each channel by itself. Uneven windows are `is_weighted` beforehand."""
    image, sizes = as_batch(Trail(call, x)), tuple(window.size for window in windows)
    dtype = DType.FLOAT16 if grad.dtype is DType.FLOAT16 else DType.FLOAT
    weights = Trail.of_constant(call, dtype, (grad.shape[1], 1, *sizes), Format.NCHW)
    for each in (grad, image) if DType.BF16 in (grad.dtype, x.dtype) else ():
        each.cast(DType.FLOAT)
    if is_weighted:
        grad.through(MUL, grad.shape)
    for each in (grad, image, weights):
        if mode in (CubeMath.ALLOW_FP32_DOWN_PRECISION, CubeMath.USE_FP16):
            each.cast(DType.FLOAT16)
        in_blocks(each)
    if x.shape[-3] > _MOST_GROUPS:
        raise step_failed(f"self has {x.shape[-3]} channels, but {call.chip.name} takes at most {_MOST_GROUPS}")
    stride, dilation = max(window.stride for window in windows), on_ai_core("Dilation")
    if call.chip.is_a2_or_a3 and max(sizes) > 1 and stride > 2:
        grad.through(dilation, image.shape)
    if weights.dtype is DType.FLOAT and multiplies_only_halves(call.chip):
        raise kernel_refused(
            f"gradOutput is FLOAT and cubeMathType is {mode}, but {call.chip.name} multiplies only in FLOAT16, "
            "which cubeMathType 1 and 2 allow"
        )
    grad.through(on_ai_core("Conv2DBackpropInput"), image.shape, image, weights, dtype=weights.dtype)
    if call.chip.is_a2_or_a3 and max(sizes) == 1 and stride > 1:
        grad.through(dilation, image.shape)
    return grad.unblocked(Format.NCHW)


def assisting_matrices(call: Composer, sizes: Shape, counts: Shape) -> tuple[Trail, Trail, Trail]:
    """For adaptive means without a kernel: which rows and columns each window has, and the inverse of its area."""
    shapes = (counts[0], sizes[0]), (sizes[1], counts[1]), counts
    if max(map(math.prod, shapes)) > _LARGEST_MATRIX:
        needs = f"pooling {list(sizes)} to {list(counts)} needs matrices of the shapes {[list(x) for x in shapes]}"
        raise step_failed(f"{needs}, but {call.chip.name} takes at most {_LARGEST_MATRIX} elements in each")
    rows = Trail.of_constant(call, DType.INT64, (4,))
    rows.through(on_ai_cpu("AdaptiveAvgPool2dAssistMatrix"), shapes[0], dtype=DType.FLOAT)
    return rows, rows.beside(DType.FLOAT, shapes[1]), rows.beside(DType.FLOAT, counts)


def multiplied(x: Trail, matrix: Trail, shape: Shape) -> Trail:
    """Before A2, a product is taken in FLOAT16."""
    dtype = x.dtype
    x.cast(DType.FLOAT16).through(on_ai_core("BatchMatMulV2"), shape, matrix.cast(DType.FLOAT16))
    return x.cast(dtype)


def adaptive_by_products(call: Composer, x: Trail, counts: Shape) -> Trail:
    leading, sizes = x.shape[:-2], x.shape[-2:]
    rows, columns, areas = assisting_matrices(call, sizes, counts)
    for each in (rows, columns):
        each.cast(x.dtype)
    multiplied(multiplied(x, rows, (*leading, sizes[1], counts[0])), columns, leading + counts)
    return x.through(MUL, x.shape, areas.cast(x.dtype)).labelled(CHANNELS_FIRST[len(x.shape)])


def adaptive_back_by_products(call: Composer, grad: Trail, sizes: Shape) -> Trail:
    leading, counts = grad.shape[:-2], grad.shape[-2:]
    rows, columns, areas = assisting_matrices(call, sizes, counts)
    grad.through(MUL, grad.shape, areas.cast(grad.dtype))
    multiplied(grad, rows.cast(grad.dtype), (*leading, counts[1], sizes[0]))
    return multiplied(grad, columns.cast(grad.dtype), leading + sizes).labelled(Format.ND)
