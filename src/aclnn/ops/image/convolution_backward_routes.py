"""The steps that a card takes for the gradients of a convolution's input and weight."""

import math

from aclnn.ops import Composer, Core, Interim, Operand, Step
from aclnn.ops.image import convolution_steps as steps
from aclnn.ops.image.convolution_routes import CONV_2D, CONV_3D_V2
from aclnn.ops.image.convolution_steps import Geometry, Made, matrices
from aclnn.ops.terms import Chip, DType

_DILATION = Step("Dilation", Core.AICORE)
_CACHE_BYTES = 128 * 2**20

Outputs = tuple[Operand | None, Operand | None]
"""The gradients of the input and of the weight, if they are wanted."""

Gradients = list[Made | None]


def _is_single_window(shapes: Geometry) -> bool:
    return shapes.x[2:] == shapes.weight[2:] and set(shapes.result[2:]) == {1}


def is_one_product(shapes: Geometry) -> bool:
    return shapes.is_plain and _is_single_window(shapes) and not shapes.is_transposed


def _is_tiled(shapes: Geometry) -> bool:
    """Whether the windows cover each element once."""
    axes = zip(shapes.windows, shapes.x[2:], shapes.result[2:], strict=True)
    return all(w.size == w.stride and length == w.size * count for w, length, count in axes)


def has_three_axes(chip: Chip, shapes: Geometry, outputs: Outputs) -> bool:
    """Whether the call takes the way of three axes, which alone has matrix products."""
    if len(shapes.windows) == 3 or chip.is_950:
        return True
    if not (chip.is_a2_or_a3 and shapes.is_plain) or shapes.is_transposed:
        return False
    is_patched = _is_tiled(shapes) and not shapes.is_pointwise and bool(outputs[0]) and not outputs[1]
    return _is_single_window(shapes) or is_patched


def by_products(call: Composer, mode: int, shapes: Geometry, held: list[Interim], outputs: Outputs) -> Gradients:
    """Those gradients that are matrix products. `held` has the upstream gradient, the input and the weight."""
    if shapes.is_transposed or not shapes.is_plain:
        return [None, None]
    (grad, x, weight), (of_x, of_weight) = held, outputs
    (batch, channels, *counts), depth = shapes.result, math.prod(shapes.weight[1:])
    points, is_single = math.prod(counts), _is_single_window(shapes)
    is_small = (channels * depth + (channels + depth) * points) * x.dtype.bits // 8 <= _CACHE_BYTES
    is_one_image = call.chip.is_950 and shapes.is_pointwise and batch == 1 and is_small and not is_single
    made: Gradients = [None, None]
    if of_x and is_one_image:
        product = steps.matrix_product(
            call, mode, matrices(weight, depth, channels, is_turned=True), matrices(grad, channels, points)
        )
        made[0] = product._replace(held=call.record_cast(product.held, of_x.dtype))
    elif of_x and is_single:
        left = (
            matrices(grad, 1, batch, channels)
            if len(counts) == 1 and call.chip.is_950
            else matrices(grad, batch, 1, channels)
        )
        made[0] = steps.batch_product(call, mode, left, matrices(weight, 1, channels, depth), of_x.dtype)
    elif of_x and _is_tiled(shapes) and _has_long_strides(call.chip, shapes):
        left = matrices(grad, batch, points, channels, is_turned=True)
        product = steps.batch_product(call, mode, left, matrices(weight, 1, channels, depth), of_x.dtype)
        made[0] = product._replace(held=call.record_move("Transpose", product.held))
    if of_weight and is_single:
        left = matrices(grad, 1, channels, batch, is_turned=True)
        made[1] = steps.batch_product(call, mode, left, matrices(x, 1, batch, depth), of_weight.dtype)
    elif of_weight and is_one_image:
        right = matrices(x, 1, points, depth, is_turned=True)
        made[1] = steps.batch_product(call, mode, matrices(grad, 1, channels, points), right, of_weight.dtype)
    return made


def _has_long_strides(chip: Chip, shapes: Geometry) -> bool:
    *_, down, across = 1, *(w.stride for w in shapes.windows)
    return down != across or down > 2 if chip.is_950 else not shapes.is_pointwise


def by_kernels(
    call: Composer, shapes: Geometry, dtype: DType, held: list[Interim], outputs: Outputs, *, is_solid: bool
) -> Gradients:
    """`held` has the upstream gradient, the input and the weight. All are prepared, whichever are needed."""
    chip, (of_x, of_weight), made = call.chip, outputs, Gradients([None, None])

    def image(x: Interim, shape: tuple[int, ...]) -> Interim:
        x = call.record_cast(x, dtype)
        return x if chip.is_950 else steps.blocked_image(call, x, shape)

    grad = image(held[0], shapes.result)
    x = held[1] if is_solid and shapes.is_transposed and not of_weight else image(held[1], shapes.x)
    weight = call.record_cast(held[2], dtype)
    weight = weight if chip.is_950 else steps.blocked_weight(call, weight, shapes.weight, shapes.groups)
    prefix, version = "Conv3D" if is_solid else "Conv2D", "V2" * chip.is_950
    if of_x:
        shape = shapes.x if chip.is_950 else steps.image_blocks(shapes.x, dtype)
        if shapes.is_transposed:
            result = call.record(CONV_3D_V2 if is_solid else CONV_2D, grad, weight, shape=shape)
        else:
            kernel = Step(f"{prefix}BackpropInput{version}", Core.AICORE)
            spreads = chip.is_a2_or_a3 and not is_solid and dtype is not DType.BF16
            result = _input_gradient(call, kernel, shapes, grad, weight, shape, spreads=spreads)
        result = result if chip.is_950 else call.record_move("TransData", result, shapes.x)
        made[0] = Made(call.record_cast(result, of_x.dtype), dtype, (dtype,))
    if of_weight:
        kernel = Step(f"{prefix}BackpropFilter{version}", Core.AICORE)
        shape = shapes.weight if chip.is_950 else weight.shape
        made[1] = _unblocked_weight(
            call, shapes, call.record(kernel, x, grad, dtype=DType.FLOAT, shape=shape), dtype, of_weight.dtype
        )
    return made


def _input_gradient(
    call: Composer,
    kernel: Step,
    shapes: Geometry,
    grad: Interim,
    weight: Interim,
    shape: tuple[int, ...],
    *,
    spreads: bool,
) -> Interim:
    """Where the chip `spreads` for the strides, a kernel of its own puts zeros between the elements."""
    stride, is_point = max(w.stride for w in shapes.windows), set(shapes.weight[2:]) == {1}
    if spreads and is_point and stride > 1:
        return call.record(
            _DILATION, call.record(kernel, grad, weight, shape=shape[:2] + shapes.result[2:]), shape=shape
        )
    if spreads and stride > 2:
        lengths = (
            length + w.before + w.after - w.span + 1 for w, length in zip(shapes.windows, shape[2:], strict=True)
        )
        grad = call.record(_DILATION, grad, shape=(*grad.shape[:2], *lengths))
    return call.record(kernel, grad, weight, shape=shape)


def _unblocked_weight(call: Composer, shapes: Geometry, sums: Interim, factors: DType, dtype: DType) -> Made:
    """Groups in blocks of 16 channels can be taken apart only in a narrow dtype."""
    if call.chip.is_950:
        return Made(call.record_cast(sums, dtype), factors, (DType.FLOAT,))
    if shapes.groups > 1 and factors is not DType.FLOAT:
        sums = call.record_cast(sums, DType.FLOAT16 if dtype is DType.FLOAT else dtype)
    if shapes.groups > 1:
        sums = call.record_move("TransData", sums, steps.weight_blocks(shapes.weight, factors, 1))
    plain = call.record_move("TransData", sums, shapes.weight)
    return Made(call.record_cast(plain, dtype), factors, (DType.FLOAT, sums.dtype))
