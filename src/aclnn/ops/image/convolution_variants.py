"""aclnnConvDepthwise2d, aclnnConvTbc and aclnnConvTbcBackward: Convolution and its gradients, in other terms."""

from typing import Any

from aclnn.ir.array import full
from aclnn.ir.windows import Window
from aclnn.level0 import moves
from aclnn.ops import (
    AclnnError,
    Composer,
    Interim,
    Operand,
    Results,
    Status,
    checks,
    invalid,
    kernels,
    operator,
    require_copyable,
    step_failed,
    undefined,
)
from aclnn.ops.image import convolution_backward_routes as backward_routes
from aclnn.ops.image import convolution_routes as routes
from aclnn.ops.image.convolution import (
    BIASES,
    Attributes,
    check_empty,
    convolve,
    convolved,
    convolved_dtype,
    length_of,
    windows_of,
)
from aclnn.ops.image.convolution_backward import (
    TRAINED,
    backward_dtype,
    has_no_storage,
    write_bias_gradient,
    write_gradients,
)
from aclnn.ops.image.convolution_limits import require_within_backward_limits, require_within_limits
from aclnn.ops.image.convolution_steps import Geometry, Made, cast_values, write_made
from aclnn.ops.image.windows import require_values
from aclnn.ops.matmul.cube import CUBE_FLOATS
from aclnn.ops.terms import DType, Family, Format, Shape

_SEQUENCE, _FILTERS = (1, 2, 0), (2, 1, 0)  # the orders that put the channels first


def _depthwise_shape(x: Operand, weight: Operand, stride: Shape, padding: Shape, dilation: Shape) -> Shape:
    for each in (x, weight):
        checks.require_rank(each, 4)
    for name, values, least in (("stride", stride, 1), ("dilation", dilation, 1), ("padding", padding, 0)):
        require_values(name, values, [2], least)
    axes = zip(_depthwise_windows(weight, stride, padding, dilation), x.shape[2:], strict=True)
    lengths = [length_of(window, size, x.is_empty) for window, size in axes]
    if min(lengths) < (not x.is_empty):
        raise invalid(f"self has shape {list(x.shape)}, which even when padded holds no window")
    return (x.shape[0], weight.shape[0], *lengths)


def _depthwise_windows(weight: Operand, stride: Shape, padding: Shape, dilation: Shape) -> tuple[Window, ...]:
    return windows_of(weight.shape[2:], Attributes(stride, padding, dilation, False, None, 1))


@operator(
    """ConvDepthwise2d(image Tensor self, image Tensor weight, IntArray? kernelSize, Tensor? bias,
    IntArray stride = [1, 1], IntArray padding = [0, 0], IntArray dilation = [1, 1], out image Tensor out,
    int8_t cubeMathType = 0)""",
    "nn/convolution",
    CUBE_FLOATS,
    results=lambda x, weight, kernel, bias, *rest: [(x.dtype, _depthwise_shape(x, weight, *rest[:3]))],
    step=None,
)
def depthwise(
    call: Composer, x: Operand, weight: Operand, kernel: Shape | None, bias: Operand | None, *rest: Any
) -> None:
    """Convolution over two axes, with a group for each channel of `self`. All tensors have one dtype."""
    (stride, padding, dilation, out, mode), chip = rest, call.chip
    is_eight_bit = chip.is_950 and x.dtype is DType.HIFLOAT8
    checks.require_supported(call, BIASES, *filter(None, [bias]))
    checks.require_supported(call, CUBE_FLOATS, *([] if is_eight_bit else [x]))
    for each in filter(None, (weight, out, None if is_eight_bit else bias)):
        checks.require_same_dtype(each, x.name, x.dtype)
    checks.require_shape(out, shape := _depthwise_shape(x, weight, stride, padding, dilation))
    for each in (x, weight, out):
        checks.require_format(each, Format.NCHW)
    if bias is not None:
        checks.require_shape(bias, shape[1:2])
    if weight.shape[1] > 1 or weight.shape[0] % max(x.shape[1], 1):
        raise invalid(
            f"weight has shape {list(weight.shape)}, but must have 1 channel, and filters for {x.shape[1]} groups"
        )
    check_empty(chip, x, weight, out, False)
    dtype = convolved_dtype(call, mode, x, weight)
    if kernel is None:
        raise AclnnError(Status.ACLNN_ERR_PARAM_NULLPTR, "kernelSize is null, but an array is required")
    if kernel[:2] != weight.shape[2:][: len(kernel)]:
        raise invalid(f"weight has shape {list(weight.shape)}, but must end in kernelSize, {list(kernel)}")
    if len(kernel) < 2:
        raise undefined(f"kernelSize is {list(kernel)}, but needs two values, and so is read past its end")
    if not out.is_empty:
        shapes = Geometry(
            x.shape, weight.shape, shape, _depthwise_windows(weight, stride, padding, dilation), x.shape[1], False
        )
        convolve(call, x, weight, bias, out, shapes, mode, dtype, may_multiply=False)


def _tbc_shape(x: Operand, weight: Operand, bias: Operand, pad: int) -> Shape:
    for each, rank in ((x, 3), (weight, 3), (bias, 1)):
        checks.require_rank(each, rank)
    checks.require_shape(weight, (weight.shape[0], x.shape[2], *bias.shape))
    if pad < 0 or x.shape[0] + 2 * pad + 1 < weight.shape[0]:
        raise invalid(f"pad is {pad}, but must be at least 0, and leave room for a kernel of {weight.shape[0]}")
    return x.shape[0] + 2 * pad + 1 - weight.shape[0], x.shape[1], weight.shape[2]


def _turned(x: Operand, order: Shape) -> Operand:
    checks.require_format(x, Format.ND, Format.NCL)
    shape, strides = (tuple(numbers[axis] for axis in order) for numbers in (x.shape, x.spec.strides))
    return Operand(x.name, x.spec._replace(shape=shape, strides=strides, format=Format.NCL), x.slot)


def _transposed(call: Composer, x: Operand, order: Shape) -> Interim:
    return moves.transposed(call, moves.contiguous(call, x), order)


def _turned_back(call: Composer, made: Made, order: Shape) -> Made:
    held = moves.transposed(call, made.held, order)
    held.held.format = Format.ND
    return made._replace(held=held)


def _tbc_geometry(x: Operand, weight: Operand, result: Operand, pad: int) -> Geometry:
    """From tensors whose channels come first."""
    return Geometry(x.shape, weight.shape, result.shape, (Window(weight.shape[2], 1, pad, pad),), 1, False)


@operator(
    "ConvTbc(Tensor self, Tensor weight, Tensor bias, int64_t pad = 0, out Tensor output, int8_t cubeMathType = 0)",
    "nn/convolution",
    {"self weight output": TRAINED, "bias": BIASES},
    results=lambda x, weight, bias, pad, mode: [(x.dtype, _tbc_shape(x, weight, bias, pad))],
    step=None,
)
def conv_tbc(call: Composer, x: Operand, weight: Operand, bias: Operand, pad: int, out: Operand, mode: int) -> None:
    """Convolution of (time, batch, channel) with a weight of (tap, input channel, output channel).

    The kernel must fit into the input with one side's padding.
    """
    checks.require_supported(call, CUBE_FLOATS if call.chip.family is Family.ASCEND310P else BIASES, bias)
    checks.require_one_dtype(call, TRAINED, x, weight, out)
    if call.chip.is_950:
        checks.require_format(bias, Format.ND)
    checks.require_shape(out, _tbc_shape(x, weight, bias, pad))
    turned_x, turned_weight, turned_out = map(_turned, (x, weight, out), (_SEQUENCE, _FILTERS, _SEQUENCE))
    if not weight.shape[0] or (x.shape[0] + pad < weight.shape[0] and not x.is_empty):
        raise invalid(f"weight has {weight.shape[0]} taps, but must have from 1 to {x.shape[0] + pad}")
    dtype = convolved_dtype(call, mode, x)
    held_x, _, held_weight = (
        None if each.is_empty else _transposed(call, each, order)
        for each, order in ((x, _SEQUENCE), (out, _SEQUENCE), (weight, _FILTERS))
    )
    if out.is_empty:
        return None
    if not (held_x and held_weight):
        return call.write(out, call.broadcast(call.view(bias), out.shape), bias.dtype)
    shapes = _tbc_geometry(turned_x, turned_weight, turned_out, pad)
    of_bias = routes.bias_dtype(call.chip, shapes, dtype, bias.dtype, out.dtype, mode)
    made = routes.by_kernel(call, shapes, dtype, of_bias, out.dtype, held_x, held_weight, moves.contiguous(call, bias))
    require_within_limits(call.chip, shapes)
    sums = convolved(call, turned_x, turned_weight, cast_values(call, bias, of_bias), turned_out, shapes, mode, dtype)
    return write_made(call, turned_out, sums, _turned_back(call, made, (2, 0, 1)))


def _tbc_gradients(grad: Operand, *operands: Any) -> Results:
    return [(x.dtype, x.shape) for x in operands[:3]]


@operator(
    """ConvTbcBackward(Tensor self, Tensor input, Tensor weight, Tensor bias, int64_t pad = 0, int8_t cubeMathType = 0,
    out Tensor gradInput, out Tensor gradWeight, out Tensor gradBias)""",
    "nn/convolution_backward",
    {"self input weight gradInput gradWeight gradBias": TRAINED, "bias": BIASES},
    results=_tbc_gradients,
    step=None,
)
def conv_tbc_backward(call: Composer, grad: Operand, x: Operand, weight: Operand, bias: Operand, *rest: Any) -> None:
    """The gradients of ConvTbc's input, weight and bias. `self` is that of its result."""
    pad, mode, of_x, of_weight, of_bias = rest
    checks.require_supported(call, CUBE_FLOATS, grad, x, weight, of_x, of_weight, of_bias)
    checks.require_supported(call, BIASES, bias)
    for each in (bias, of_bias):
        checks.require_format(each, Format.ND)
    if grad.is_empty:
        raise invalid(f"self has shape {list(grad.shape)}, but must not be empty")
    checks.require_shape(grad, _tbc_shape(x, weight, bias, pad))
    for out, model in ((of_x, x), (of_weight, weight), (of_bias, bias)):
        checks.require_shape(out, model.shape)
        if call.chip.is_950:
            checks.require_same_dtype(out, model.name, model.dtype)
    turned = list(
        map(_turned, (grad, x, weight, of_x, of_weight), (_SEQUENCE, _SEQUENCE, _FILTERS, _SEQUENCE, _FILTERS))
    )
    dtype, chip = backward_dtype(call, mode, grad, x, weight), call.chip
    if x.is_empty or weight.is_empty:
        if not (has_no_storage(x) or has_no_storage(weight)):
            raise undefined("input or weight is an empty view of a storage that is not empty")
        checks.require_result_shape(of_bias, of_bias.spec.storage_shape, step_failed)  # which a card fills whole
        call.depart("input or weight is empty, so gradBias is the number of rows of self, and not their sum")
        for out, value in ((of_x, 0), (of_weight, 0), (of_bias, grad.shape[0] * grad.shape[1])):
            if not out.is_empty:
                call.write(out, call.step(kernels.FILL, full(out.shape, value, out.dtype), reads=[]))
        return
    shapes, orders = _tbc_geometry(turned[1], turned[2], turned[0], pad), (_SEQUENCE, _SEQUENCE, _FILTERS)
    if chip.is_950:  # its kernels take the channels last
        held = [moves.contiguous(call, each) for each in (grad, x, weight)]
    else:
        held = [_transposed(call, each, order) for each, order in zip((grad, x, weight), orders, strict=True)]
    write_bias_gradient(call, turned[0], held[0], of_bias)
    # The kernels give the dtypes of input and weight, which no Cast changes.
    outputs = turned[1], turned[2]
    if chip.is_a2_or_a3 and backward_routes.has_three_axes(chip, shapes, outputs):
        made = backward_routes.by_products(call, mode, shapes, held, outputs)
    else:
        require_within_backward_limits(chip, shapes, of_input=True)
        made = backward_routes.by_kernels(call, shapes, dtype, held, outputs, is_solid=chip.is_950)
    for place, (out, model, order) in enumerate(((of_x, x, (2, 0, 1)), (of_weight, weight, _FILTERS))):
        if (way := made[place]) and not chip.is_950:
            made[place] = _turned_back(call, way._replace(held=moves.with_shape(way.held, outputs[place].shape)), order)
        require_copyable(moves.as_given(model), out)
    write_gradients(call, turned[:3], shapes, mode, turned[3:], made)
