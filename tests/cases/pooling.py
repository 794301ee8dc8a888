"""Pooling with places, adaptive pooling, unpooling, and the gradients of all pooling."""

import numpy as np
import torch
import torch.nn.functional as F
from harness import NULL, STEP_FAILED, UNSUPPORTED
from oracle import A2, A3, A910, A950, B310, BEFORE_A2, P310
from tables import Case, Refused, T, accepted, refuses, table

import aclnn
from cases.image import FROM_A2, SPECIAL, image

ALL = "FLOAT FLOAT16 BF16"
FLOATS, ONLY_FROM_A2 = accepted("FLOAT FLOAT16", "BF16"), accepted("", ALL)
TIES = np.array([[-np.inf] * 4, [-np.inf] * 4, [2, np.nan, 1, 1], [np.nan, 2, 1, 1]]).reshape(1, 1, 4, 4)
PLAIN = [2], [], [0], [1], False
HUGE = 2**31


def gradient(forward, grad, shape):
    x = torch.zeros(shape, dtype=grad.dtype, requires_grad=True)
    return torch.autograd.grad(forward(x), x, grad)[0]


def single(*arguments, dtypes="FLOAT", **options):
    return Case(*arguments, dtypes=dtypes, **options)


def places(*shape, high, dtype="INT32", **options):
    return image(*shape, dtype=dtype, low=0, high=high, **options)


def _max_2d(x, kernel, stride, *options):
    return F.max_pool2d(x, kernel, stride or kernel, *options, return_indices=True)


def _max_3d(x, kernel, stride, *options):
    return F.max_pool3d(x, kernel, stride or kernel, *options, return_indices=True)


def _nhwc(x, *options):
    return tuple(each.permute(0, 2, 3, 1) for each in _max_2d(x.permute(0, 3, 1, 2), *options))


def _adaptive_nhwc(x, size):
    return tuple(each.movedim(1, -1) for each in F.adaptive_max_pool2d(x.movedim(-1, 1), size, return_indices=True))


def _routed(axes):
    def reference(grad, x, indices, *options):
        flat = torch.zeros_like(x).flatten(-axes)
        return flat.scatter_add(-1, indices.long().flatten(-axes), grad.flatten(-axes)).reshape(x.shape)

    return reference


SQUARE, HALF, AT = image(1, 1, 4, 4), image(1, 1, 2, 2), places(1, 1, 2, 2, high=15)
CUBE, HALF_CUBE, AT_3D = image(1, 1, 4, 4, 4), image(1, 1, 2, 2, 2), places(1, 1, 2, 2, 2, high=63)
NHWC = T(1, 4, 4, 4, format="NHWC")
table(
    "MaxPool2dWithIndices",
    _max_2d,
    ONLY_FROM_A2,
    [
        (image(2, 3, 7, 9), [3], [2], [1], [1], False),
        single(image(2, 7, 9), [2, 3], [], [1, 0], [2, 1], True, chips=[A950], out="FLOAT INT64"),
        single(image(values=TIES), [3], [1], [1], [1], False),
        single(image(values=TIES), [6], [1], [3], [1], False),
        single(T(2, 5, 6, 3, format="NHWC"), *PLAIN, chips=[A950], reference=_nhwc),
        single(image(0, 2, 4, 4), *PLAIN),
    ],
    [
        Refused(T(4, 4), *PLAIN, out=[T(2, 2), AT], match="3 or 4 axes"),
        Refused(SQUARE, [1, 2, 3], [], [0], [1], False, match="kernelSize is"),
        Refused(SQUARE, [2], [0], [0], [1], False, match="stride is"),
        Refused(SQUARE, [2], [], [-1], [1], False, match="padding is"),
        Refused(SQUARE, [2], [], [0], [0], False, match="dilation is"),
        Refused(SQUARE, [3], [], [2], [1], False, match="at most half"),
        Refused(SQUARE, [5], [], [0], [1], False, match="holds no window"),
        Refused(SQUARE, [2], [], [0], [2], False, chip=A2, match="takes only 1"),
        Refused(image(1, 0, 4, 4), *PLAIN, match="must not be empty"),
        Refused(NHWC, *PLAIN, chip=A2, match="out has shape"),
        Refused(T(1, 4, 4, format="FRACTAL_NZ"), *PLAIN, match="a plain one"),
        Refused(SQUARE, *PLAIN, out=[T(1, 1, 2, 2), AT], match="has format ND"),
        Refused(SQUARE, *PLAIN, out=[SQUARE, AT], match="out has shape"),
        Refused(SQUARE, *PLAIN, out=[HALF, HALF], match="indices is DT_FLOAT"),
        Refused(SQUARE, *PLAIN, out=[HALF, AT_3D], match="indices has shape"),
        Refused(T(1, 1, 4, 4, format="NCL"), *PLAIN, status=STEP_FAILED, match="with four axes"),
        Refused(SQUARE, *PLAIN, out=[HALF, T(1, 1, 2, 2, dtype="INT32")], status=STEP_FAILED, match="the result has"),
        Refused(image(1, 1, 2, HUGE), *PLAIN, chip=A2, status=STEP_FAILED, match="in INT32"),
    ],
    exact=True,
)
table(
    "MaxPool2dWithIndicesBackward",
    _routed(2),
    accepted("", "FLOAT", on_950="FLOAT16 BF16"),
    [
        (image(2, 3, 4, 5), image(2, 3, 7, 9), places(2, 3, 4, 5, high=62), [3], [2], [1], [1], False),
        single(image(2, 2, 2), image(2, 4, 5), places(2, 2, 2, high=19, dtype="INT64"), *PLAIN, chips=[A950]),
    ],
    [
        Refused(HALF, SQUARE, places(1, 1, 2, 2, high=1, dtype="INT64"), *PLAIN, chip=A2, match="indices is DT_INT64"),
        Refused(HALF, SQUARE, AT_3D, *PLAIN, match="indices has shape"),
        Refused(HALF, SQUARE, places(1, 1, 2, 3, high=1), *PLAIN, status=UNSUPPORTED, match="indices has shape"),
        Refused(HALF, SQUARE, AT, *PLAIN, out=[HALF], match="gradInput has shape"),
        Refused(HALF, T(1, 1, 4, 4), AT, *PLAIN, match="has format"),
    ],
)
table(
    "MaxPool3dWithArgmax",
    _max_3d,
    ONLY_FROM_A2,
    [
        (image(2, 2, 4, 5, 6), [2, 1, 3], [1, 2, 2], [1, 0, 1], [1], False),
        single(image(2, 5, 6, 7), [4], [3], [1], [1], True),
    ],
    [
        Refused(CUBE, *PLAIN, out=[HALF_CUBE, HALF_CUBE], match="indices is DT_FLOAT"),
        Refused(CUBE, *PLAIN, out=[HALF_CUBE, T(1, dtype="INT32")], match="has format ND"),
        Refused(NHWC, *PLAIN, match="has format NHWC"),
    ],
    exact=True,
)
LONG = image(1, 1, 2, 2, HUGE)
table(
    "MaxPool3dWithArgmaxBackward",
    _routed(3),
    ONLY_FROM_A2,
    [(image(2, 2, 2, 2, 3), image(2, 2, 4, 5, 6), places(2, 2, 2, 2, 3, high=119), *PLAIN)],
    [
        Refused(HALF_CUBE, CUBE, HALF_CUBE, *PLAIN, match="indices is DT_FLOAT"),
        Refused(HALF_CUBE, CUBE, AT, *PLAIN, match="indices has shape"),
        Refused(HALF_CUBE, LONG, AT_3D, *PLAIN, chip=A2, match="in INT32"),
    ],
)


def _mask(indices, kernel_size):
    """The places in INT32, and then zeros."""
    shape = (*indices.shape[:-2], kernel_size, 32 * (-(-indices.shape[-2] * indices.shape[-1] // 16) + 1))
    words = np.zeros(np.prod(shape) // 4, np.int32)
    words[: indices.numel()] = indices.flatten()
    return words.view(np.int8).reshape(shape)


def _masked(x, kernel, *options):
    values, indices = _max_2d(x, kernel, *options)
    return values, torch.from_numpy(_mask(indices, kernel[0] ** 2)) if kernel != [1] else None


def _in_halves(x, *options):
    return _masked(x.half().double(), *options)


def stepped(dtype, shape, format="ND"):
    return aclnn.Tensor.meta(
        dtype, shape, strides=[2 * stride for stride in torch.empty(shape).stride()], format=format
    )


MASK = T(1, 1, 4, 64, dtype="INT8")
table(
    "MaxPool2dWithMask",
    _masked,
    accepted("", ALL, on_310p="FLOAT", on_910="FLOAT FLOAT16", not_on_950=ALL),
    [
        Case(image(2, 3, 7, 9), [3], [2], [1], [1], False, chips=[A2, A3, P310], dense=True),
        single(image(2, 4, 6), *PLAIN, chips=[A910], reference=_in_halves, dense=True),
        single(image(2, 9, 9), [1], [2], [0], [1], False, chips=[A2], dense=True),
    ],
    [
        Refused(SQUARE, *PLAIN, chip=A2, out=[T(1, 1, 2, 2), MASK], match="has format ND"),
        Refused(SQUARE, *PLAIN, match="does not have this operator"),
        Refused(
            NHWC,
            *PLAIN,
            chip=A2,
            out=[T(1, 2, 2, 4, format="NHWC"), T(1, 4, 4, 64, dtype="INT8")],
            status=STEP_FAILED,
            match="the result has shape",
        ),
        Refused(
            SQUARE,
            *PLAIN,
            chip=A2,
            out=[HALF, aclnn.Tensor.meta("INT8", MASK.shape, offset=1)],
            status=UNSUPPORTED,
            match="a mask that",
        ),
        Refused(SQUARE, *PLAIN, chip=A2, out=[HALF, AT], match="indices is DT_INT32"),
        Refused(SQUARE, *PLAIN, chip=A2, out=[HALF, T(4, dtype="INT8")], match=r"shape \[1, 1, 4, 64\]"),
    ],
    exact=True,
)
FOUND = torch.arange(120).reshape(2, 3, 4, 5) * 11 % 63
table(
    "MaxPool2dWithMaskBackward",
    lambda grad, x, *_: _routed(2)(grad, x, FOUND),
    accepted("", ALL, on_910="FLOAT FLOAT16", not_on_950=ALL),
    [
        Case(
            *(image(2, 3, 4, 5), image(2, 3, 7, 9), T(values=_mask(FOUND, 9), dtype="INT8", dense=True)),
            *([3], [2], [1], [1], False),
            chips=[A2, A3],
        ),
        single(
            *(image(2, 5, 5), image(2, 9, 9), T(2, 1, 96, dtype="INT8", dense=True), [1], [2], [0], [1], False),
            chips=[A910],
            precision="FLOAT16",
            reference=lambda grad, x, *_: gradient(lambda x: x[..., ::2, ::2], grad, x.shape),
        ),
    ],
    [
        Refused(HALF, SQUARE, T(1, 1, 4, 64, dtype="INT8", format="FRACTAL_NZ"), *PLAIN, chip=A2, match="a plain one"),
        Refused(
            HALF, SQUARE, T(1, 4, 64, dtype="INT8"), *PLAIN, chip=A2, status=UNSUPPORTED, match="indices has shape"
        ),
        Refused(HALF, SQUARE, MASK, [], [], [0], [1], False, chip=A2, status=NULL, match="kernelSize is"),
        Refused(HALF, SQUARE, stepped("INT8", MASK.shape), *PLAIN, chip=A2, status=UNSUPPORTED, match="a mask that"),
    ],
)


def _average(pool):
    return lambda x, kernel, stride, padding, ceil, counts, divisor, *_: pool(
        x, kernel, stride or kernel, padding, ceil, counts, divisor or None
    )


def _average_gradient(pool):
    return lambda grad, x, *options: gradient(lambda x: _average(pool)(x, *options), grad, x.shape)


HALVING = [2], [], [0], False, True, 0
table(
    "AvgPool3d",
    _average(F.avg_pool3d),
    accepted("", ALL, on_310p="FLOAT FLOAT16"),
    [
        (image(2, 2, 4, 5, 6), [2, 3, 3], [1, 2, 2], [1, 0, 1], True, True, 0),
        single(image(2, 3, 4, 25), [2, 2, 11], [2], [1], True, False, 0),
        single(image(1, 4, 4, 4), [2], [], [0], False, True, -3),
    ],
    [
        Refused(CUBE, [5], [], [1], False, True, 0, match="must fit"),
        Refused(T(4, 4, 4), *HALVING, match="4 or 5 axes"),
        Refused(CUBE, *HALVING, out=[CUBE], match="out has shape"),
        Refused(CUBE, *HALVING, out=[T(1)], match="has format"),
        Refused(CUBE, *HALVING, chip=A910, status=561000, match="no kernel"),
    ],
)
table(
    "AvgPool3dBackward",
    _average_gradient(F.avg_pool3d),
    ONLY_FROM_A2,
    [
        (image(2, 2, 5, 2, 4), image(2, 2, 4, 5, 6), [2, 3, 3], [1, 2, 2], [1, 0, 1], True, False, 0),
        single(image(1, 2, 2, 2), image(1, 4, 5, 4), [2], [], [0], False, True, 3),
    ],
    [
        Refused(CUBE, CUBE, *HALVING, match="gradOutput has shape"),
        Refused(image(1, 1, 1, 1), image(1, 1, 2, 2), *HALVING, status=UNSUPPORTED, match="the windows of self give"),
        Refused(HALF_CUBE, CUBE, *HALVING, out=[HALF_CUBE], match="output has shape"),
        Refused(T(1, 1, 2, 2, 2), CUBE, *HALVING, out=[CUBE], match="has format"),
        Refused(
            HALF_CUBE, image(1, 1, 4, 4, 4, dtype="BF16"), *HALVING, status=STEP_FAILED, match="output is DT_BFLOAT16"
        ),
    ],
)
table(
    "AvgPool2dBackward",
    _average_gradient(F.avg_pool2d),
    accepted("FLOAT16", "FLOAT BF16", on_310b="FLOAT"),
    [
        (image(2, 3, 4, 5), image(2, 3, 7, 9), [3], [2], [1], False, True, 0, 0),
        single(image(2, 3, 3), image(2, 8, 7), [2, 3], [3, 2], [0], True, False, 0, 3, chips=FROM_A2),
        single(image(1, 13, 14), image(1, 30, 23), [21, 10], [2, 1], [8, 0], False, False, 0, 0, chips=FROM_A2),
        single(image(values=SPECIAL), image(1, 1, 4, 5), [2], [1], [0], False, True, 7, 0, chips=FROM_A2),
        single(image(2, 1, 1), image(2, 10, 10), [10], None, [0], False, True, 0, 1, precision="FLOAT16"),
    ],
    [
        Refused(HALF, image(1, 1, 4, 4, dtype="DOUBLE"), *HALVING, 0, out=[SQUARE], match="self is DT_DOUBLE"),
        Refused(HALF, T(1, 1, 4, 4), *HALVING, 0, match="self has format ND"),
        Refused(HALF, SQUARE, *HALVING, 4, match="cubeMathType is 4"),
        Refused(HALF, SQUARE, *HALVING, 0, out=[HALF], match="gradInput has shape"),
        Refused(SQUARE, SQUARE, *HALVING, 0, status=STEP_FAILED, match="gradOutput has shape"),
        Refused(SQUARE, SQUARE, *HALVING, 0, chip=A2, status=UNSUPPORTED, match="gradOutput has shape"),
        Refused(HALF, SQUARE, [2], None, [0], False, True, 0, 0, status=UNSUPPORTED, match="stride is null"),
        Refused(HALF, SQUARE, [2], [], [0, -1], False, True, 0, 0, status=STEP_FAILED, match="at least 0"),
        Refused(HALF, SQUARE, [2], [], [-1], False, True, 0, 0, chip=A2, status=UNSUPPORTED, match="is negative"),
        Refused(HALF, SQUARE, *HALVING, 0, chip=P310, match="multiplies only in FLOAT16"),
        Refused(image(65536, 2, 2), image(65536, 4, 4), *HALVING, 1, chip=P310, match="65536 channels"),
        Refused(HALF, SQUARE, [2], [], [0], False, True, 256, 1, chip=A910, match="divisorOverride is 256"),
    ],
)
table(
    "AdaptiveAvgPool2d",
    F.adaptive_avg_pool2d,
    FLOATS,
    [
        Case(image(2, 3, 7, 9), [3, 4], chips=(P310, *FROM_A2)),
        single(image(2, 3, 7, 9, low=1), [3, 4], dtypes="FLOAT FLOAT16", chips=[B310, A910], precision="FLOAT16"),
        single(image(2, 3, 40), [7, 3], chips=FROM_A2),
        single(image(2, 6, 24), [3, 2], chips=FROM_A2),
        single(image(2, 3, 7, 7), [1, 1]),
        single(image(values=SPECIAL), [2, 3], chips=FROM_A2),
        single(SQUARE, [0, 2], chips=[A950]),
    ],
    [
        Refused(T(4, 4), [2, 2], match="3 or 4 axes"),
        Refused(SQUARE, [0, 2], chip=A2, match="at least 1"),
        Refused(SQUARE, [2, 2], out=[SQUARE], match="out has shape"),
        Refused(T(1, 4, 4), [2, 2], match="must have NCL"),
        Refused(image(1, 0, 4), [2, 2], match="must not be empty"),
        Refused(image(1, 2**20, 4), [2**9, 2], chip=A910, status=STEP_FAILED, match="needs matrices"),
    ],
)
table(
    "AdaptiveAvgPool3d",
    F.adaptive_avg_pool3d,
    accepted("", ALL, on_310p="FLOAT FLOAT16"),
    [(image(2, 2, 5, 4, 7), [2, 4, 3]), single(image(2, 3, 4, 5), [1, 1, 1], chips=[B310])],
    [
        Refused(CUBE, [2, 2, 2], out=[CUBE], match="out has shape"),
        Refused(image(0, 1, 4, 4, 4), [2, 2, 2], chip=A2, match="must not be empty"),
        Refused(CUBE, [2, 2, 2], out=[T(1, 1, 2, 2, 2)], match="has format ND"),
        Refused(NHWC, [2, 2, 2], match="has format NHWC"),
    ],
)
table(
    "AdaptiveAvgPool2dBackward",
    lambda grad, x: gradient(lambda x: F.adaptive_avg_pool2d(x, grad.shape[-2:]), grad, x.shape),
    FLOATS,
    [
        Case(image(2, 3, 3, 4), image(2, 3, 7, 9), chips=FROM_A2),
        single(image(2, 3, 4, low=1), image(2, 7, 9), dtypes="FLOAT FLOAT16", chips=BEFORE_A2, precision="FLOAT16"),
        single(image(2, 7, 40), image(2, 3, 3), chips=FROM_A2),
        single(image(2, 3, 1, 1), image(2, 3, 7, 7)),
        single(image(values=SPECIAL), image(1, 1, 6, 7), chips=FROM_A2),
    ],
    [
        Refused(HALF_CUBE, SQUARE, match="must have 4 axes"),
        Refused(image(1, 2, 2, 2), SQUARE, match="gradOutput has shape"),
        Refused(HALF, SQUARE, out=[HALF], status=STEP_FAILED, match="out has shape"),
        Refused(HALF, SQUARE, out=[HALF], chip=A2, status=STEP_FAILED, match="cannot make"),
        Refused(T(1, 1, 2, 2), SQUARE, match="has format"),
        Refused(HALF, SQUARE, out=[image(1, 1, 4, 4, dtype="BF16")], status=STEP_FAILED, match="out is DT_BFLOAT16"),
    ],
)
table(
    "AdaptiveAvgPool3dBackward",
    lambda grad, x: gradient(lambda x: F.adaptive_avg_pool3d(x, grad.shape[-3:]), grad, x.shape),
    ONLY_FROM_A2,
    [
        (image(2, 2, 2, 1, 3), image(2, 2, 5, 4, 7)),
        single(image(2, 1, 1, 1), image(2, 3, 4, 5), dtypes="DOUBLE", chips=[A910], precision="FLOAT"),
    ],
    [
        Refused(HALF, CUBE, match="must have 5 axes"),
        Refused(HALF_CUBE, image(1, 1, 0, 4, 4), match="must not be empty"),
        Refused(HALF_CUBE, T(1, 1, 4, 4, 4), match="has format"),
    ],
)
table(
    "AdaptiveMaxPool2d",
    lambda x, size: F.adaptive_max_pool2d(x, size, return_indices=True),
    accepted("FLOAT FLOAT16 DOUBLE", "BF16"),
    [
        (image(2, 3, 7, 4), [3, 6]),
        single(image(2, 20, 31), [3, 2]),
        single(image(values=TIES), [3, 3], dtypes="FLOAT16", chips=[P310]),
        single(image(2, 4, 6), [2, 2]),
        single(
            T(2, 5, 6, 3, format="NHWC"),
            [2, 4],
            chips=[P310],
            out=[T(2, 2, 4, 3, format="NHWC"), T(2, 2, 4, 3, dtype="INT64", format="NHWC")],
            reference=_adaptive_nhwc,
        ),
    ],
    [
        Refused(SQUARE, [2, 2], out=[HALF, AT], match="indicesOut is DT_INT32"),
        Refused(image(1, 0, 4), [2, 2], match="must not be empty"),
        Refused(SQUARE, [2, 2], out=[HALF, T(1, dtype="INT64")], match="indicesOut has shape"),
        Refused(T(1, 1, 4, 4), [2, 2], chip=A910, status=STEP_FAILED, match="has format ND"),
    ],
    exact=True,
)
table(
    "AdaptiveMaxPool3d",
    lambda x, size: F.adaptive_max_pool3d(x, (size * 3)[:3], return_indices=True),
    ONLY_FROM_A2,
    [(image(2, 2, 5, 4, 3), [2, 4, 2]), single(image(2, 4, 2, 4), [2], chips=[A950])],
    [
        Refused(CUBE, [2], chip=A2, match="must have 3 values"),
        Refused(CUBE, [2], out=[HALF_CUBE, HALF_CUBE], match="indicesOut is DT_FLOAT"),
        Refused(T(1, 4, 4, 4), [2, 2, 2], chip=A2, match="has format ND"),
        Refused(CUBE, [2], out=[T(1), AT_3D], match="has format ND"),
        Refused(CUBE, [2], out=[CUBE, AT_3D], match="outputOut has shape"),
        Refused(image(1, 0, 4, 4, 4), [2], match="must not be empty"),
        Refused(LONG, [2, 2, 2], chip=A2, match="in INT32"),
    ],
    exact=True,
)
table(
    "AdaptiveMaxPool2dBackward",
    _routed(2),
    ONLY_FROM_A2,
    [(image(2, 3, 3, 4), image(2, 3, 7, 5), places(2, 3, 3, 4, high=34, dtype="INT64"))],
    [
        Refused(HALF, SQUARE, HALF, match="indices is DT_FLOAT"),
        Refused(HALF_CUBE, SQUARE, AT, match="must have 4 axes"),
        Refused(HALF, SQUARE, AT_3D, match="indices has shape"),
        Refused(HALF, SQUARE, T(1, 1, 2, 2, dtype="INT32"), match="indices has format"),
        Refused(HALF, image(1, 1, 2, HUGE), AT, chip=A2, match="in INT32"),
        Refused(HALF, image(1, 2, 4, 4), AT, status=STEP_FAILED, match="must start as"),
        Refused(HALF, image(1, 2, 4, 4), AT, chip=A2, status=UNSUPPORTED, match="must start as"),
    ],
)
table(
    "AdaptiveMaxPool3dBackward",
    _routed(3),
    ONLY_FROM_A2,
    [(image(2, 2, 2, 3), image(2, 3, 4, 5), places(2, 2, 2, 3, high=59))],
)


def _unpooled(x, indices, size, *_):
    axes = len(size)
    zeros = x.new_zeros(*x.shape[:-axes], np.prod(size))
    return zeros.scatter(-1, indices.long().flatten(-axes), x.flatten(-axes)).unflatten(-1, size)


UNPOOLED = accepted("FLOAT FLOAT16 DOUBLE INT8 UINT8 INT16 INT32 INT64")
APART = np.arange(24) * 7 % 30
table(
    "MaxUnpool2d",
    _unpooled,
    UNPOOLED,
    [(T(2, 2, 2, 3), T(values=APART.reshape(2, 2, 2, 3), dtype="INT64"), [5, 6])],
    [
        Refused(HALF, HALF, [4, 4], match="indices is DT_FLOAT"),
        Refused(T(2, 2), AT, [4, 4], match="3 or 4 axes"),
        Refused(HALF, AT, [4], match="outputSize is"),
        Refused(HALF, AT, [4, 4], out=[HALF], status=STEP_FAILED, match="cannot make"),
        Refused(HALF, AT_3D, [4, 4], match="indices has shape"),
        Refused(T(1, 0, 2), T(1, 0, 2, dtype="INT32"), [4, 4], match="must not be empty"),
        Refused(HALF, AT, [1, 3], match="fewer elements"),
    ],
    exact=True,
)
table(
    "MaxUnpool3d",
    _unpooled,
    UNPOOLED,
    [Case(T(2, 2, 2, 3), T(values=APART.reshape(2, 2, 2, 3), dtype="INT32"), [2, 3, 5], [2] * 3, [0] * 3, dense=True)],
    [
        Refused(HALF_CUBE, AT_3D, [4] * 3, [2] * 3, [0] * 3, out=[HALF_CUBE], match="outRef has shape"),
        Refused(HALF_CUBE, AT_3D, [4] * 3, [2], [0] * 3, match="stride is"),
        Refused(HALF_CUBE, AT_3D, [4] * 3, [2] * 3, [0] * 3, out=[stepped("FLOAT", CUBE.shape)], match="contiguous"),
        Refused(HALF_CUBE, AT_3D, [4] * 3, [2] * 3, [0], match="padding is"),
    ],
    exact=True,
)
refuses(
    "Im2colBackward",
    [
        Refused(T(1, HUGE), [2, HUGE // 2], [1, 1], status=STEP_FAILED, match="takes from 1 to"),
        Refused(T(81, 4), [6, 6], [9, 9], chip=A2, status=UNSUPPORTED, match="holds no window"),
    ],
)
