"""The steps that a card takes for a convolution or its transpose."""

import math

from aclnn.level0 import moves
from aclnn.ops import Composer, Core, Interim, Operand, Step, kernels
from aclnn.ops.image import convolution_steps as steps
from aclnn.ops.image.convolution_steps import Geometry, Made, matrices
from aclnn.ops.matmul.cube import CubeMath, multiplies_only_halves
from aclnn.ops.terms import Chip, DType, Family, Format

CONV_2D, CONV_2D_V2 = Step("Conv2d", Core.AICORE, "Conv2D"), Step("Conv2d", Core.AICORE, "Conv2DV2")
CONV_3D, CONV_3D_V2 = Step("Conv3d", Core.AICORE, "Conv3D"), Step("Conv3d", Core.AICORE, "Conv3DV2")
_TRANSPOSE_2D, _TRANSPOSE_3D = (Step(f"ConvTranspose{n}d", Core.AICORE, f"Conv{n}DTranspose") for n in (2, 3))
_L1_BYTES = 512 * 1024


def is_one_product(chip: Chip, x: Operand, shapes: Geometry, *, has_bias: bool) -> bool:
    """A card takes a single window for a matrix product, which has none of a convolution's limits."""
    if chip.is_before_a2 or not shapes.is_plain or x.dtype.bits == 8:
        return False
    if shapes.is_transposed:
        is_single = shapes.x[2:] == (1,) and shapes.result[2:] == shapes.weight[2:]
        return chip.is_950 and is_single and (shapes.weight[2] == 1 or not has_bias)
    return x.spec.format in (Format.NCHW, Format.NCDHW) and shapes.x[2:] == shapes.weight[2:]


def cuts_long_frames(shapes: Geometry) -> bool:
    """A card multiplies the frames of a single signal as a matrix."""
    first, *others = shapes.windows
    is_signal = not (others or shapes.is_transposed) and shapes.x[1] == 1
    return is_signal and shapes.is_plain and first.stride == first.size > 63


def is_flat_on_310p(chip: Chip, shapes: Geometry) -> bool:
    """A depth of 1 goes to the kernel for two axes."""
    is_flat = shapes.x[2:-2] == shapes.weight[2:-2] == (1,) and not shapes.windows[0].before
    return chip.family is Family.ASCEND310P and is_flat and not shapes.is_transposed


def adds_bias_afterwards(chip: Chip, shapes: Geometry) -> bool:
    return shapes.is_transposed and len(shapes.windows) == 3 and not chip.is_950


def bias_dtype(chip: Chip, shapes: Geometry, dtype: DType, bias: DType, out: DType, mode: int) -> DType:
    if shapes.is_transposed and chip.is_950:
        return DType.FLOAT
    if shapes.is_transposed and chip.is_a2_or_a3:
        dtype = bias if bias is dtype and (out is not DType.FLOAT or mode == CubeMath.USE_FP16) else DType.FLOAT
    is_widened = dtype is DType.BF16 and not (chip.is_950 or adds_bias_afterwards(chip, shapes))
    return DType.FLOAT if is_widened else dtype


def takes_plain_points(chip: Chip, shapes: Geometry) -> bool:
    """Whether a kernel of one element over three axes reads its operands without blocks. Its bias is FLOAT."""
    is_small = len(shapes.windows) == 3 and math.prod(shapes.x[2:]) < 65536
    return chip.is_a2_or_a3 and is_small and shapes.is_pointwise and not shapes.is_transposed


def gathered(call: Composer, shapes: Geometry, x: Operand, *others: Operand) -> list[Interim]:
    """The Contiguous steps, of the input, the weight and any bias."""
    if len(shapes.windows) == 1 and not shapes.is_transposed:
        held = [moves.contiguous(call, each) for each in others]
        return [_gathered_input(call, shapes, x), *held]
    return [_gathered_input(call, shapes, x), *(moves.contiguous(call, each) for each in others)]


def _gathered_input(call: Composer, shapes: Geometry, x: Operand) -> Interim:
    """The 950 reads in place what has its batch and channels last."""
    (batch, channels, *space), spec = x.shape, x.spec
    if not call.chip.is_950 or len(space) == 3 or shapes.is_transposed or shapes.groups > 1 or spec.offset:
        return moves.contiguous(call, x)
    plane = batch * channels
    is_last = spec.strides == (channels, 1, *(plane * size for size in space[1:]), plane) and plane < 65536
    return moves.as_given(x) if is_last and _has_small_steps(shapes) else moves.contiguous(call, x)


def by_product(
    call: Composer, mode: int, shapes: Geometry, out: DType, x: Interim, weight: Interim, *bias: Interim
) -> Made:
    """From operands that have been cast."""
    rows, depth, columns = shapes.x[0], math.prod(shapes.x[1:]), math.prod(shapes.result[1:])
    right = matrices(weight, 1, depth, columns, is_turned=not shapes.is_transposed)
    return steps.batch_product(call, mode, matrices(x, 1, rows, depth), right, out, *bias)


def by_frames(call: Composer, shapes: Geometry, out: DType, x: Interim, weight: Interim) -> Made:
    """From operands that have been cast."""
    (batch, channels, frames), length = shapes.result, shapes.weight[2]
    weight = moves.transposed(call, moves.reshaped(weight, (channels, length)), (1, 0))
    left, right = matrices(x, x.size // length, length), matrices(weight, length, channels)
    made = steps.matrix_product(call, CubeMath.KEEP_DTYPE, left, right)
    held = moves.transposed(call, moves.with_shape(made.held, (batch, frames, channels)), (0, 2, 1))
    return made._replace(held=call.record_cast(held, out), has_hf32=False)


def by_kernel(
    call: Composer,
    shapes: Geometry,
    dtype: DType,
    of_bias: DType,
    out: DType,
    x: Interim,
    weight: Interim,
    *bias: Interim,
) -> Made:
    """From operands that are contiguous."""
    chip = call.chip
    is_blocked = not (chip.is_950 or takes_plain_points(chip, shapes))
    x = call.record_cast(x, dtype)
    x = steps.blocked_image(call, x, shapes.x) if is_blocked else x
    weight = call.record_cast(weight, dtype)
    weight = steps.blocked_weight(call, weight, shapes.weight, shapes.groups) if is_blocked else weight
    added, is_late = [call.record_cast(each, of_bias) for each in bias], adds_bias_afterwards(chip, shapes)
    kernel = _kernel(chip, shapes, dtype, of_bias if bias else None)
    shape = steps.image_blocks(shapes.result, dtype) if is_blocked else shapes.result
    held = call.record(kernel, x, weight, *([] if is_late else added), shape=shape)
    held = call.record_move("TransData", held, shapes.result) if is_blocked else held
    if bias and is_late:
        held = call.record(kernels.ADD, held, *added, dtype=dtype if of_bias is dtype else DType.FLOAT)
    return Made(call.record_cast(held, out), dtype, (held.dtype,))


def _kernel(chip: Chip, shapes: Geometry, dtype: DType, bias: DType | None) -> Step:
    is_solid = len(shapes.windows) == 3 and not is_flat_on_310p(chip, shapes)
    if shapes.is_transposed and chip.is_950:
        return _TRANSPOSE_3D._replace(kernel="Conv3DTransposeV2")
    if shapes.is_transposed:
        return _TRANSPOSE_3D if is_solid else _TRANSPOSE_2D
    if is_solid:
        return CONV_3D if multiplies_only_halves(chip) else CONV_3D_V2
    if chip.is_950:
        return CONV_2D_V2
    return CONV_3D_V2 if chip.is_a2_or_a3 and _splits_rows(shapes, dtype, bias) else CONV_2D


def _has_small_steps(shapes: Geometry) -> bool:
    """Whether the instruction that loads windows can hold these numbers."""
    return all(w.stride <= 63 and max(w.before, w.after, w.dilation) <= 255 and w.size <= 511 for w in shapes.windows)


def _splits_rows(shapes: Geometry, dtype: DType, bias: DType | None) -> bool:
    """Whether whole rows overflow the buffer, so that A2 and A3 take the kernel for three axes, which can cut them."""
    if len(shapes.windows) != 2 or shapes.groups > 1 or not _has_small_steps(shapes):
        return False
    (down, across), (channels, height, width) = shapes.windows, shapes.x[1:]
    is_even = down.before == down.after and across.before == across.after
    is_line, taps = height == down.size == 1 and not down.before, down.size * across.size
    if not is_even or is_line or down.stride >= 2 * down.size or taps * 256 // dtype.bits > 65535:
        return False
    pixels = width * min((16 // shapes.result[3] + 1) * down.stride + down.span, height)
    has_few_channels = channels <= 4 and width < 32768 and 8 * pixels + 64 * bool(bias) <= _L1_BYTES
    if dtype is DType.BF16 and (
        has_few_channels or (taps == down.stride == across.stride == 1 and shapes.x[2:] == shapes.result[2:])
    ):
        return False
    of_bias, least = 2 * bias.bits if bias else 0, min(down.span, height) * min(15 * across.stride + across.span, width)
    return 32 * pixels + of_bias > _L1_BYTES and 32 * least + of_bias <= _L1_BYTES - 256
