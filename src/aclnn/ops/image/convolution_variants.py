"""aclnnConvDepthwise2d, aclnnConvTbc and aclnnConvTbcBackward: Convolution and its gradients, in other terms."""

from typing import Any

from aclnn.ir.array import full
from aclnn.ops import Composer, Operand, Results, Step, checks, invalid, operator
from aclnn.ops.image.convolution import BIASES, Attributes, convolution, convolved_dtype, length_of, windows_of
from aclnn.ops.image.convolution_backward import TRAINED, backward_dtype, write_gradients
from aclnn.ops.image.windows import require_values
from aclnn.ops.matmul.cube import CUBE_FLOATS
from aclnn.ops.terms import DType, Format, Shape

_SEQUENCE, _FILTERS = (1, 2, 0), (2, 1, 0)  # the orders that put the channels first


def _depthwise_shape(x: Operand, weight: Operand, stride: Shape, padding: Shape, dilation: Shape) -> Shape:
    for each in (x, weight):
        checks.require_rank(each, 4)
    for name, values, least in (("stride", stride, 1), ("dilation", dilation, 1), ("padding", padding, 0)):
        require_values(name, values, [2], least)
    windows = windows_of(weight.shape[2:], Attributes(stride, padding, dilation, False, None, 1))
    lengths = (max(length_of(w, size, x.is_empty), 0) for w, size in zip(windows, x.shape[2:], strict=True))
    return (x.shape[0], weight.shape[0], *lengths)


@operator(
    """ConvDepthwise2d(image Tensor self, image Tensor weight, IntArray kernelSize, Tensor? bias,
    IntArray stride = [1, 1], IntArray padding = [0, 0], IntArray dilation = [1, 1], out image Tensor out,
    int8_t cubeMathType = 0)""",
    "nn/convolution",
    CUBE_FLOATS,
    results=lambda x, weight, kernel, bias, *rest: [(x.dtype, _depthwise_shape(x, weight, *rest[:3]))],
    step=None,
)
def depthwise(call: Composer, x: Operand, weight: Operand, kernel: Shape, bias: Operand | None, *rest: Any) -> None:
    """Convolution over two axes, with a group for each channel of `self`. All tensors have one dtype."""
    stride, padding, dilation, out, mode = rest
    if not (call.chip.is_950 and x.dtype is DType.HIFLOAT8):  # which Convolution says is not implemented
        checks.require_one_dtype(call, CUBE_FLOATS, x, weight, out, *filter(None, [bias]))
    checks.require_shape(out, _depthwise_shape(x, weight, stride, padding, dilation))
    if weight.shape[1] > 1 or kernel[:2] != weight.shape[2:]:
        raise invalid(f"weight has shape {list(weight.shape)}, but must have 1 channel and kernelSize, {list(kernel)}")
    if x.shape[1] and weight.shape[1]:  # else a card writes nothing
        convolution.compose(call, x, weight, bias, stride, padding, dilation, False, None, x.shape[1], out, mode)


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


def _attributes(pad: int) -> Attributes:
    return Attributes((1,), (pad,), (1,), False, None, 1)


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
    checks.require_supported(call, BIASES, bias)
    checks.require_one_dtype(call, TRAINED, x, weight, out)
    checks.require_shape(out, _tbc_shape(x, weight, bias, pad))
    turned_x, turned_weight, turned_out = map(_turned, (x, weight, out), (_SEQUENCE, _FILTERS, _SEQUENCE))
    if not weight.shape[0] or (x.shape[0] + pad < weight.shape[0] and not x.is_empty):
        raise invalid(f"weight has {weight.shape[0]} taps, but must have from 1 to {x.shape[0] + pad}")
    if not (x.is_empty or weight.is_empty):
        return convolution.compose(call, turned_x, turned_weight, bias, *_attributes(pad), turned_out, mode)
    convolved_dtype(call, mode, x)
    return None if out.is_empty else call.write(out, call.broadcast(call.view(bias), out.shape), bias.dtype)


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
    checks.require_supported(call, TRAINED, grad, x, weight, of_x, of_weight, of_bias)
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
    sequences = [_turned(each, _SEQUENCE) for each in (grad, x, of_x)]
    filters = [_turned(each, _FILTERS) for each in (weight, of_weight)]
    dtype, given = backward_dtype(call, mode, grad, x, weight), _attributes(pad)
    if not (x.is_empty or weight.is_empty):
        windows, outputs = windows_of(weight.shape[:1], given), (sequences[2], filters[1], of_bias)
        return write_gradients(call, sequences[0], sequences[1], filters[0], windows, given, mode, dtype, outputs)
    call.depart("input or weight is empty, so gradBias is the number of rows of self, and not their sum")
    for out, value in ((of_x, 0), (of_weight, 0), (of_bias, grad.shape[0] * grad.shape[1])):
        call.write(out, call.step(Step("Fill"), full(out.shape, value, out.dtype)))
    return None
