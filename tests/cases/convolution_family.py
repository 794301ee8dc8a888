"""The gradients of convolutions, and the convolutions that have an entry point of their own."""

import numpy as np
import torch
import torch.nn.functional as F
from harness import NULL, STEP_FAILED, TILING, UNSUPPORTED
from oracle import A2, A910, A950, B310, P310
from tables import Case, Refused, T, accepted, table

from aclnn import Tensor
from cases.image import FROM_A2, image

TRAINED = accepted("FLOAT16", "FLOAT BF16", not_on_310b="FLOAT16")
ALL = (True, True, True)


def _convolved(x, weight, stride, padding, dilation, is_transposed, extra, groups):
    """With two values of padding for each axis too."""
    if len(padding) == len(stride):
        return torch.convolution(x, weight, None, stride, padding, dilation, is_transposed, extra, groups)
    top, bottom, left, right = padding
    if not is_transposed:
        return F.conv2d(F.pad(x, (left, right, top, bottom)), weight, None, stride, 0, dilation, groups)
    whole = F.conv_transpose2d(x, weight, None, stride, 0, extra, groups, dilation)
    return F.pad(whole, (-left, -right, -top, -bottom))


def _gradients(grad, x, weight, bias_sizes, *attributes):
    *attributes, mask, mode = attributes
    operands = (each.half().double() if mode == 2 else each for each in (x, weight))
    leaves = [each.requires_grad_() for each in operands]
    upstream = grad.half().double() if mode == 2 else grad
    of_bias = grad.transpose(0, 1).flatten(1).sum(1)
    results = *torch.autograd.grad(_convolved(*leaves, *attributes), leaves, upstream), of_bias
    return tuple(result if is_wanted else None for result, is_wanted in zip(results, mask, strict=True))


def backward(x, weight, stride=None, padding=None, dilation=None, extra=None, groups=1, mask=ALL, mode=0, **given):
    """The C arguments. With `extra` it is transposed. `given` may hold `grad`, `bias_sizes` and `is_transposed`."""
    x, weight = (each if isinstance(each, T) else image(*each) for each in (x, weight))
    ones, zeros = ([fill] * (len(x.shape) - 2) for fill in (1, 0))
    is_transposed = given.get("is_transposed", extra is not None)
    attributes = stride or ones, padding or zeros, dilation or ones, is_transposed, extra or zeros, groups
    grad = given.get("grad") or _convolved(*(torch.zeros(each.shape) for each in (x, weight)), *attributes).shape
    grad = grad if isinstance(grad, T) else image(*grad)
    return grad, x, weight, given.get("bias_sizes", [grad.shape[1]]), *attributes, list(mask), mode


def _floats(*arguments, **options):
    return Case(*backward(*arguments, **options), dtypes="FLOAT", chips=FROM_A2)


def _refused(*arguments, match, status=161002, chip=A2, dtype="FLOAT16", out=None, **options):
    return Refused(*backward(*arguments, **options), match=match, status=status, chip=chip, dtype=dtype, out=out)


X, W, Y = (2, 4, 7), (6, 4, 3), (2, 6, 5)
CUBE, POINT = (1, 1, 2, 2, 70), (1, 1, 1, 1, 1)
table(
    "ConvolutionBackward",
    _gradients,
    TRAINED,
    [
        backward((2, 3, 7, 9), (4, 3, 3, 2), padding=[1, 0]),
        _floats((2, 4, 19), (6, 2, 3), [2], [3], [2], groups=2),
        _floats((2, 3, 9, 8), (6, 1, 3, 3), [2, 1], [0, 1, 2, 3], groups=3),
        _floats((2, 5, 6, 6), (4, 5, 1, 1), [2, 2], mask=(True, False, False)),
        _floats((2, 2, 4, 5, 6), (3, 2, 2, 3, 2), [1, 2, 1], [1, 1, 0], [2, 1, 2]),
        _floats((2, 4, 4, 5), (4, 3, 3, 2), [2, 3], [1, 2, 0, 2], extra=[1, 2], groups=2),
        Case(*backward((1, 2, 5), (2, 1, 3), dilation=[3], extra=[2], groups=2), dtypes="FLOAT", chips=[A2]),
        _floats((1, 2, 3, 2, 4), (2, 3, 2, 3, 2), [2, 1, 2], [0, 1, 1], extra=[1, 0, 0]),
        _floats((1, 8, 215, 215), (9, 8, 5, 5), mask=(False, True, True)),  # in two blocks
        _floats((1, 3, 6, 7), (4, 3, 1, 1)),  # matrix products on the 950
        _floats((2, 3, 8, 12), (4, 3, 4, 4), [4, 4], mask=(True, False, False)),
        _floats((2, 1, 256), (3, 1, 256)),  # a single window has no limits
        Case(*backward((2, 1, 512), (3, 1, 256), [256]), dtypes="FLOAT", chips=[A2]),
        _floats((0, 2, 4), (3, 2, 2)),
        _floats((0, 2, 4), (2, 3, 2), extra=[0]),
        Case(*backward((1, 1, 3), (1, 1, 255), padding=[255]), dtypes="FLOAT", chips=[A2]),
        Case(*backward(X, W, mode=2), dtypes="FLOAT", chips=[A910, A2], precision="FLOAT16"),
        Case(
            *backward(image(*X, low=200, high=250), W, grad=image(*Y, low=99, high=200), mask=(True, False, True)),
            dtypes="FLOAT16",
            chips=[A910],
        ),
    ],
    [
        _refused(X, W, chip=B310, status=STEP_FAILED, match="has no kernels"),
        _refused((1, 1, 5), (1, 1, 3), dilation=[3], extra=[2], chip=A950, status=STEP_FAILED, match="gradInput has"),
        _refused(X, W, mask=[True], status=NULL, match="outputMask has 1 values"),
        _refused(X, W, out=[image(*X), None, T(6)], status=NULL, match="gradWeight is null"),
        _refused(X, (4, 6, 3), extra=[0], chip=A950, dtype="HIFLOAT8", status=UNSUPPORTED, match="DT_HIFLOAT8"),
        _refused(X, W, chip=A950, out=[image(*X), image(*W, dtype="FLOAT"), T(6)], match="must match weight"),
        _refused(T(1, 1, 2, 2), (1, 1, 1, 1), match="must have NCHW"),
        _refused(X, W, out=[image(*X), image(*W), T(6, format="NCL")], match="gradBias has format NCL"),
        _refused(X, W, [0], grad=Y, match="stride is"),
        _refused(X, W, padding=[1, 1], grad=Y, match="padding is"),
        _refused(X, W, extra=[1], is_transposed=False, grad=Y, match="all 0 unless transposed"),
        _refused(CUBE, POINT, dilation=[2, 1, 1], extra=[1, 0, 0], match="less than stride"),
        _refused(X, W, dilation=[0], grad=Y, match="dilation is"),
        _refused(X, W, extra=[0, 0], grad=Y, match="outputPadding is .* 1 values"),
        _refused(X, W, grad=(2, 6, 5, 1), out=[image(*X), image(*W), T(6)], match="gradOutput has shape .* 3 axes"),
        _refused(X, (6, 4, 3, 1), grad=Y, mask=(False, False, True), match="weight has shape .* 3 axes"),
        _refused(T(4, 7), W, grad=Y, match="3 or 4 or 5 axes"),
        _refused((1, 1, 2**26), (1, 1, 2**25), grad=(1, 1, 2**25 + 1), chip=A950, status=UNSUPPORTED, match="work on"),
        _refused((0, 4, 7), W, extra=[0], grad=(0, 4, 9), match="input has 4 channels, but must have 6"),
        _refused((0, 3, 7), W, grad=(0, 6, 5), match="input has 3 channels, but must have 4"),
        _refused(X, W, groups=0, grad=Y, match="must be positive"),
        _refused(X, W, mode=4, match="from 0 to 3"),
        _refused(X, W, chip=P310, dtype="FLOAT", match="only in FLOAT16"),
        _refused((0, 4, 7), W, chip=P310, match="one is empty"),
        _refused(X, W, out=[image(*X), image(*W), T(5)], match="gradBias has shape"),
        _refused(X, W, grad=(2, 5, 5), match="gradOutput has 5 channels, but must have 6"),
        _refused(X, W, groups=2, grad=Y, match="input has 4 channels, but must have 8"),
        _refused(X, (6, 1, 3), groups=4, grad=Y, match="must divide"),
        _refused(X, (5, 2, 3), groups=2, grad=(2, 5, 5), status=STEP_FAILED, match="must divide"),
        _refused(X, W, grad=(2, 6, 4), status=STEP_FAILED, match=r"must have shape \[2, 6, 5\]"),
        _refused(X, W, grad=(1, 6, 5), status=STEP_FAILED, match=r"must have shape \[2, 6, 5\]"),
        _refused(CUBE, POINT, grad=POINT, match="gradOutput has shape"),
        _refused(X, W, out=[T(*X), image(*W), T(6)], status=STEP_FAILED, match="the result has NCL"),
        _refused(X, W, chip=P310, out=[image(*X), image(*W), T(6, format="NCL")], status=STEP_FAILED, match="the sums"),
        _refused((1, 2, 1, 1, 2), (2, 1, 1, 1, 1), groups=2, mode=2, dtype="FLOAT", match="gradWeight is DT_FLOAT"),
        _refused((1, 1, 3), (1, 1, 2), [64], extra=[0], chip=A950, status=TILING, match="stride .* at most 63"),
        _refused(CUBE, POINT, chip=A910, match="one or two"),
        _refused((1, 1, 300), (1, 1, 256), status=STEP_FAILED, match="kernel's height or width reaches 256"),
        _refused((1, 1, 3), (1, 1, 256), extra=[0], chip=A950, status=STEP_FAILED, match="reaches 256"),
        _refused(X, W, padding=[256], status=STEP_FAILED, match="padding of height or width reaches 256"),
        _refused(X, (6, 4, 1), dilation=[256], status=STEP_FAILED, match="dilation reaches 256"),
        _refused(CUBE, POINT, [1, 1, 64], status=STEP_FAILED, match="at most 63"),
        _refused((0, 4, 7), W, bias_sizes=None, match=r"biasSizes must be \[6\]"),
        _refused((2, 4, 0), W, grad=Y, match="only a batch or channels"),
        _refused((0, 4, 7), (5, 2, 3), groups=2, grad=(0, 5, 5), match="does not suit 2 groups"),
        _refused((0, 4, 2), W, grad=(0, 6, 1), match="holds no window"),
        _refused((0, 4, 7), W, out=[image(0, 4, 7), image(*X), T(6)], status=STEP_FAILED, match="gradWeight has shape"),
    ],
)


def _depthwise(x, weight, kernel, bias, stride=1, padding=0, dilation=1):
    return F.conv2d(x, weight, bias, stride, padding, dilation, x.shape[1])


PLANES, FILTERS = image(2, 3, 7, 9), image(6, 1, 3, 2)
table(
    "ConvDepthwise2d",
    _depthwise,
    accepted("FLOAT16", "FLOAT BF16", on_310b="FLOAT BF16"),
    [
        (PLANES, FILTERS, [3, 2], T(6)),
        Case(PLANES, image(3, 1, 2, 2), [2, 2], None, [2, 1], [1, 3], [1, 2], dtypes="FLOAT", chips=FROM_A2),
        Case(image(0, 3, 7, 9), FILTERS, [3, 2], None, dtypes="FLOAT16"),
    ],
    [
        Refused(PLANES, FILTERS, [3, 2], T(6, dtype="FLOAT16"), match="bias is DT_FLOAT16"),
        Refused(PLANES, FILTERS, None, None, status=NULL, match="kernelSize is null"),
        Refused(PLANES, FILTERS, [3], None, status=UNSUPPORTED, match="needs two values"),
        Refused(image(2, 3, 2, 9), FILTERS, [3, 2], None, match="holds no window"),
        Refused(PLANES, FILTERS, [2, 3], None, match=r"kernelSize, \[2, 3\]"),
        Refused(PLANES, image(6, 3, 3, 2), [3, 2], None, match="must have 1 channel"),
        Refused(PLANES, T(6, 1, 3, 2), [3, 2], None, match="weight has format ND"),
        Refused(PLANES, FILTERS, [3, 2], T(5), match="bias has shape"),
        Refused(PLANES, image(4, 1, 3, 2), [3, 2], None, match="for 3 groups"),
        Refused(PLANES, FILTERS, [3, 2], None, [1, 1], [1] * 4, match="padding is .* 2 values"),
        Refused(PLANES, FILTERS, [3, 2], None, out=[image(2, 6, 5, 9)], match="out has shape"),
        Refused(image(3, 7, 9), FILTERS, [3, 2], None, match="must have 4 axes"),
    ],
)


def _tbc(x, weight, bias, pad):
    if not x.shape[2]:
        return bias.expand(len(x) + 2 * pad + 1 - len(weight), x.shape[1], -1)
    return torch.conv_tbc(x.contiguous(), weight.contiguous(), bias, pad)


NO_CHANNELS, NO_FILTERS = (Tensor.meta("FLOAT", shape, storage_shape=(9,)) for shape in ((7, 2, 0), (3, 0, 5)))
TBC = T(7, 2, 3), T(3, 3, 5), T(5)
table(
    "ConvTbc",
    _tbc,
    TRAINED,
    [
        (*TBC, 1),
        Case(T(2, 2, 3), *TBC[1:], 1, dtypes="FLOAT16"),
        Case(T(4, 2, 0), T(3, 0, 5), T(5), 0, dtypes="FLOAT16"),
    ],
    [
        Refused(T(1, 2, 3), *TBC[1:], 1, match="3 taps, but must have from 1 to 2"),
        Refused(T(7, 3), *TBC[1:], 0, match="must have 3 axes"),
        Refused(*TBC[:2], T(5, dtype="INT32"), 0, match="bias is DT_INT32"),
        Refused(T(10**6 + 1, 1, 3), *TBC[1:], 0, status=TILING, match="at most 1000000"),
        Refused(*TBC, -1, match="pad is -1"),
        Refused(*TBC[:2], T(4), 0, match="weight has shape"),
        Refused(*TBC, 0, out=[T(7, 2, 5)], match="output has shape"),
        Refused(T(7, 2, 3, format="NCHW"), *TBC[1:], 0, match="self has format NCHW"),
    ],
)


def _tbc_gradients(grad, x, weight, bias, pad):
    leaves = [each.contiguous().requires_grad_() for each in (x, weight, bias)]
    return torch.autograd.grad(torch.conv_tbc(*leaves, pad), leaves, grad.contiguous())


table(
    "ConvTbcBackward",
    _tbc_gradients,
    TRAINED,
    [(T(7, 2, 5), *TBC, 1), Case(T(5, 2, 5), *TBC, 0, dtypes="FLOAT", chips=FROM_A2)],
    [
        Refused(T(5, 2, 5), NO_CHANNELS, NO_FILTERS, T(5), 0, status=UNSUPPORTED, match="empty view"),
        Refused(
            T(5, 2, 5),
            *TBC,
            0,
            dtype="FLOAT16",
            chip=A2,
            out=[T(7, 2, 3, dtype="BF16"), *TBC[1:]],
            status=STEP_FAILED,
            match="gradInput is DT_BF",
        ),
        Refused(T(5, 0, 5), T(7, 0, 3), *TBC[1:], 0, match="must not be empty"),
        Refused(T(5, 2, 5), *TBC[:2], T(5, dtype="INT32"), out=TBC, match="bias is DT_INT32"),
        Refused(T(5, 2, 5), *TBC[:2], T(5, format="NCL"), match="bias has format NCL"),
        Refused(T(5, 2, 5), *TBC, out=[TBC[1], *TBC[1:]], match="gradInput has shape"),
        Refused(T(7, 2, 5), *TBC, 0, match="self has shape"),
        Refused(T(5, 2, 5), *TBC, 0, out=[TBC[0], TBC[1], T(5, dtype="BF16")], match="must match bias"),
    ],
)

table(
    "Im2colBackward",
    F.fold,
    accepted("FLOAT FLOAT16", "BF16"),
    [
        (T(2, 18, 12), [5, 7], [2, 3], [1, 1], [0, 0], [1, 2]),
        Case(T(12, 64), [9, 11], [3, 2], [2, 3], [1, 4], [2, 1], dtypes="FLOAT"),
        Case(T(values=[[1, np.inf], [2, 3]]), [1, 5], [1, 2], [1, 1], [0, 0], [1, 2], dtypes="FLOAT"),
        Case(T(1, 4, 9, low=3e4, high=4e4), [4, 4], [2, 2], dtypes="FLOAT16", chips=[P310, A2]),
        Case(T(0, 4, 9), [4, 4], [2, 2], dtypes="FLOAT"),
    ],
    [
        Refused(T(36), [4, 4], [2, 2], match="2 or 3 axes"),
        Refused(T(4, 9), [4, 4], [2, 0], match="kernelSize is"),
        Refused(T(1, 2**50), [2**25] * 2, [1, 1], chip=A2, status=UNSUPPORTED, match="work on"),
        Refused(T(5, 9), [4, 4], [2, 2], match="5 rows"),
        Refused(T(4, 8), [4, 4], [2, 2], match=r"must have shape \[4, 9\]"),
        Refused(T(4, 9), [4, 4], [2, 2], out=[T(1, 1, 4, 4)], match="out has shape"),
    ],
)
