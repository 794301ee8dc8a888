"""Windows, pooling, resizing and convolution."""

import math

import numpy as np
import torch
import torch.nn.functional as F
from harness import NULL, STEP_FAILED
from oracle import A2, A3, A910, A950, P310
from tables import Case, Refused, T, accepted, table

FROM_A2 = (A2, A3, A950)
SPECIAL = np.array([0.0, -1.5, np.inf, 2, -np.inf, np.nan, 7, -3, 1, 5, -np.inf, -np.inf]).reshape(1, 1, 3, 4)


def image(*shape, **options):
    """In the format that its rank implies."""
    rank = np.ndim(options["values"]) if "values" in options else len(shape)
    return T(*shape, **{"format": {3: "NCL", 4: "NCHW", 5: "NCDHW"}[rank], **options})


def _unfold(x, *arrays):
    places = torch.arange(1, x.numel() + 1, dtype=torch.float64).reshape(x.shape)
    return torch.cat([x.new_zeros(1), x.flatten()])[F.unfold(places, *arrays).long()]


ONES, ZEROS = [1, 1], [0, 0]
table(
    "Im2col",
    _unfold,
    accepted(
        "FLOAT FLOAT16 BF16", on_950="INT8 UINT8 INT16 UINT16 INT32 UINT32 INT64 UINT64 DOUBLE BOOL COMPLEX32 COMPLEX64"
    ),
    [
        (T(2, 3, 5, 7), [2, 3], ONES, ZEROS, [1, 2]),
        Case(T(3, 9, 11), [3, 2], [2, 3], [1, 4], [2, 1], dtypes="FLOAT BOOL COMPLEX64"),
        Case(T(1, 2, 1, 19), [1, 3], ONES, ONES, ONES, dtypes="FLOAT", out="FLOAT16", precision="FLOAT16"),
        Case(T(1, 1, 2, 2), ONES, ONES, [3, 3], [5, 2**62], dtypes="FLOAT"),
        Case(T(0, 2, 4, 4), [2, 2], ONES, ZEROS, ONES, dtypes="FLOAT"),
        Case(T(2, 4, 33, 35), [3, 3], ONES, ONES, ONES, dtypes="FLOAT16"),
    ],
    [
        Refused(T(4, 4), ONES, ONES, ZEROS, ONES, match="must have 3 or 4 axes"),
        Refused(T(0, 4, 4), ONES, ONES, ZEROS, ONES, match="only its batch may be empty"),
        Refused(T(1, 4, 4), [1], ONES, ZEROS, ONES, match="kernelSize is .* 2 values"),
        Refused(T(1, 4, 4), ONES, ONES, [0, -1], ONES, match="padding is .* at least 0"),
        Refused(T(1, 4, 4), [3, 3], [1, 2], ZEROS, ONES, match=r"no window that spans \[3, 5\]"),
        Refused(T(1, 4, 4), ONES, ONES, [2**61, 0], [2**61, 1], match="not implemented"),
        Refused(T(1, 4, 4), ONES, ONES, ZEROS, ONES, out=[T(16, 1)], match=r"must have shape \[1, 16\]"),
        Refused(
            T(1, 4, 4), ONES, ONES, ZEROS, ONES, out=[T(1, 16, dtype="STRING")], match="STRING", status=STEP_FAILED
        ),
    ],
    exact=True,
)


def _max_pool(x, kernel, strides, auto_pad, pads, dilations, ceil_mode):
    top, left, bottom, right = ((pads or [0]) * 4)[:4]
    if (top, left) == (bottom, right):
        return F.max_pool2d(x.double(), kernel, strides or 1, (top, left), 1, bool(ceil_mode)).to(x.dtype)
    return F.max_pool2d(F.pad(x, (left, right, top, bottom), value=-math.inf), kernel, strides)


table(
    "MaxPool",
    _max_pool,
    accepted("FLOAT16", "FLOAT", "BF16 INT8 UINT8 INT16 UINT16 INT32 INT64"),
    [
        (T(2, 3, 5, 7, low=-99, high=99), [2], [2], 0, [], [], 0),
        Case(T(3, 9, 11, high=-1), [3, 2], [], 0, [1], [1], 0, dtypes="FLOAT INT8"),
        Case(image(1, 2, 7, 8), [3], [2, 3], 0, [1, 0], ONES, 5, dtypes="FLOAT"),
        Case(image(1, 2, 5, 5), [2], [2], 0, [1], ONES, 1, dtypes="FLOAT"),
        Case(T(2, 6, 7), [3, 3], [1, 2], 0, [0, 1, 2, 0], [1] * 4, 0, dtypes="FLOAT"),
        Case(T(values=SPECIAL), [1, 2], [1], 0, [], [], 0, dtypes="FLOAT"),
        Case(T(0, 2, 4, 4), [2], [2], 0, [], [], 0, dtypes="FLOAT"),
        Case(T(2, 8, 67, 69), [9, 20], [4, 3], 0, [4], [], 0, dtypes="FLOAT16"),
    ],
    [
        Refused(T(1, 4, 4), [2], [], 1, [], [], 0, match="autoPad is 1"),
        Refused(T(1, 4, 4), [2], [], 0, [], [2], 0, match="dilations is"),
        Refused(T(1, 4, 4), [2], [0], 0, [], [], 0, match="strides is .* at least 1"),
        Refused(T(1, 4, 4), [2], [], 0, [1, 1, 2, 0], [], 0, match="padded by 1 and 2"),
        Refused(T(1, 4, 4), [5], [], 0, [], [], 0, match="no window"),
        Refused(T(1, 4, 4, 4, format="NHWC"), [2], [], 0, [], [], 0, match="NHWC is not implemented"),
        Refused(image(1, 4, 4), [1], [], 0, [], [], 0, out=[T(1, 4, 4)], match="out has format ND"),
    ],
    exact=True,
)


def _avg_pool(x, kernel, strides, paddings, ceil_mode, counts_padding, divisor, cube_math_type):
    return F.avg_pool2d(x, kernel, strides, paddings, ceil_mode, counts_padding, divisor or None)


def _avg_pool_in_halves(x, *arguments):
    return _avg_pool(x.half().double(), *arguments)


PLAIN_MEAN = [2], [], [0], False, True, 0
table(
    "AvgPool2d",
    _avg_pool,
    accepted("FLOAT16", "FLOAT BF16"),
    [
        (image(2, 3, 5, 7), *PLAIN_MEAN, 0),
        *(
            Case(image(3, 8, 11), [3, 4], [2, 3], [1, 2], ceil_mode, counts_padding, 0, 0, dtypes="FLOAT")
            for ceil_mode in (False, True)
            for counts_padding in (False, True)
        ),
        Case(image(1, 2, 5, 7), [2], [1], [1], False, False, -3, 0, dtypes="FLOAT"),
        Case(image(2, 3, 9, 10), [9, 10], [], [0], False, True, 0, 0, dtypes="FLOAT"),
        Case(image(values=SPECIAL), [1, 2], [1], [0], False, True, 0, 0, dtypes="FLOAT"),
        Case(image(0, 2, 4, 4), *PLAIN_MEAN, 0, dtypes="FLOAT"),
        Case(image(2, 8, 67, 69), *PLAIN_MEAN, 0, dtypes="FLOAT16"),
        Case(image(1, 4, 8), *PLAIN_MEAN, 1, dtypes="FLOAT", chips=[A2]),
        Case(image(1, 4, 4), *PLAIN_MEAN, 2, dtypes="FLOAT", chips=[A950]),
        Case(
            image(1, 4, 4),
            *PLAIN_MEAN,
            2,
            dtypes="FLOAT",
            chips=[P310],
            precision="FLOAT16",
            reference=_avg_pool_in_halves,
        ),
    ],
    [
        Refused(T(1, 1, 4, 4), *PLAIN_MEAN, 0, match="self has format ND, but must have NCHW"),
        Refused(image(1, 4, 4), [2], [], [2], False, True, 0, 0, match="padded by 2 and 2"),
        Refused(image(1, 4, 4), [2], [], [], False, True, 0, 0, match="paddings is"),
        Refused(image(1, 4, 4), *PLAIN_MEAN, 5, match="cubeMathType is 5"),
        Refused(image(1, 4, 4), *PLAIN_MEAN, 1, chip=A2, match="only with 0 or 2"),
        Refused(image(1, 4, 4), *PLAIN_MEAN, 0, chip=A910, match="FLOAT16"),
    ],
)


def _nearest(x, size):
    return F.interpolate(x.float(), size).to(x.dtype) if x.dtype is torch.uint8 else F.interpolate(x, size)


def _nearest_channels_last(x, size):
    return _nearest(x.permute(0, 3, 1, 2), size).permute(0, 2, 3, 1)


table(
    "UpsampleNearest2d",
    _nearest,
    accepted("FLOAT FLOAT16 DOUBLE UINT8", "BF16"),
    [
        (image(2, 3, 5, 7, high=99), [10, 21]),
        (image(2, 3, 5, 7), [13, 3]),
        Case(image(1, 2, 6, 4), [4, 8], dtypes="FLOAT"),
        Case(image(1, 2, 3, 5), [3, 7], dtypes="FLOAT"),
        Case(T(2, 4, 5, 3, format="NHWC"), [8, 7], dtypes="FLOAT", reference=_nearest_channels_last),
        Case(image(0, 2, 3, 3), [4, 4], dtypes="FLOAT"),
        Case(image(2, 4, 33, 35), [101, 90], dtypes="FLOAT"),
    ],
    [
        Refused(T(1, 1, 2, 2), [4, 4], match="self has format ND"),
        Refused(image(1, 2, 2), [4, 4], match="must have 4 axes"),
        Refused(image(1, 1, 2, 2), [4, 0], match="outputSize is"),
        Refused(image(1, 1, 2, 2), [4, 4], out=[image(1, 2, 4, 4)], match="out has shape"),
        Refused(image(1, 1, 2, 2), [1, 2**31], chip=A2, match="at most 2147483647"),
    ],
    exact=True,
)


def _convolution(x, weight, bias, stride, padding, dilation, transposed, output_padding, groups, cube_math_type):
    rank = len(stride)
    pairs = (
        [(pad, pad) for pad in padding] if len(padding) == rank else list(zip(padding[::2], padding[1::2], strict=True))
    )
    pads = [pad for pair in reversed(pairs) for pad in pair]
    if not transposed:
        return torch.convolution(F.pad(x, pads), weight, bias, stride, [0] * rank, dilation, False, [0] * rank, groups)
    whole = torch.convolution(x, weight, bias, stride, [0] * rank, dilation, True, output_padding, groups)
    return F.pad(whole, [-pad for pad in pads])


def _in_halves(x, weight, *arguments):
    return _convolution(x.half().double(), weight.half().double(), *arguments)


def _channels_last(x, weight, *arguments):
    return _convolution(x.movedim(-1, 1), weight.movedim(-1, 1), *arguments).movedim(1, -1)


def conv(x, weight, bias=None, stride=None, padding=None, dilation=None, extra=None, groups=1, cube=0):
    """The C arguments. With `extra`, the output padding, it is transposed."""
    x, weight = (each if isinstance(each, T) else image(*each) for each in (x, weight))
    ones, zeros = ([fill] * (len(x.shape) - 2) for fill in (1, 0))
    return x, weight, bias, stride or ones, padding or zeros, dilation or ones, extra is not None, extra, groups, cube


def _floats(*arguments, **options):
    return Case(*conv(*arguments, **options), dtypes="FLOAT")


def _last(*shape):
    return T(*shape, format="NDHWC")


table(
    "Convolution",
    _convolution,
    accepted("FLOAT16", "FLOAT BF16"),
    [
        conv((2, 3, 7, 9), (4, 3, 3, 2), T(4), padding=[1, 0]),
        _floats((2, 4, 19), (6, 2, 3), T(6), [2], [3, 1], [2], groups=2),
        _floats((2, 5, 12), (5, 1, 4), groups=5),
        _floats((1, 3, 9, 8), (6, 1, 3, 3), T(6), [2, 1], [0, 1, 2, 3], groups=3),
        _floats((1, 2, 9, 21), (2, 1, 7, 7), padding=[3, 3], groups=2),
        _floats((1, 3, 19, 8), (3, 1, 11, 5), groups=3),
        _floats((1, 8, 215, 215), (9, 8, 5, 5), T(9)),  # in two blocks
        _floats((2, 2, 4, 5, 6), (3, 2, 2, 3, 2), T(3), [1, 2, 1], [1, 1, 0], [2, 1, 2]),
        _floats((2, 5, 3, 3), (4, 5, 1, 1), stride=[2**62, 2]),
        _floats((2, 16, 45, 47), (40, 16, 3, 3), T(40), padding=[1, 1]),
        _floats((0, 2, 4), (3, 2, 2)),
        conv((2, 3, 7), (3, 4, 5), None, [3], extra=[0]),
        _floats((1, 3, 4), (3, 2, 2), T(2), [5], [1], extra=[4]),
        _floats((2, 4, 4, 5), (4, 3, 3, 2), T(6), [2, 3], [1, 4, 0, 2], [2, 3], [1, 2], groups=2),
        _floats((1, 2, 3, 3), (2, 1, 3, 3), None, [1, 2], dilation=[3, 1], extra=[2, 0], groups=2),
        _floats((1, 2, 3, 2, 4), (2, 3, 2, 3, 2), T(3), [2, 1, 2], [0, 1, 1], extra=[1, 0, 0]),
        _floats((1, 24, 30, 31), (24, 20, 4, 4), T(20), [2, 2], [1, 1], extra=[0, 0]),
        Case(*conv((1, 3, 9), image(2, 3, 3, dtype="FLOAT")), dtypes="FLOAT16", chips=FROM_A2, gives="FLOAT"),
        Case(*conv((1, 3, 9), (3, 2, 3), extra=[0]), dtypes="FLOAT16", chips=FROM_A2, out="FLOAT"),
        Case(
            *conv((1, 3, 9), (2, 3, 3), cube=1), dtypes="FLOAT", chips=[P310], precision="FLOAT16", reference=_in_halves
        ),
        Case(  # BF16 holds these, but FLOAT16 does not
            *conv(T(values=[[[2.0**20, 2.0**-30]]], format="NCL"), T(values=[[[1.0]]], format="NCL"), cube=2),
            dtypes="BF16",
            reference=_in_halves,
        ),
        Case(
            *conv(_last(1, 3, 4, 5, 4), _last(6, 2, 2, 3, 2), T(6), groups=2),
            dtypes="FLOAT",
            chips=[A2],
            reference=_channels_last,
        ),
    ],
    [
        Refused(*conv(T(1, 2, 4), (3, 2, 2)), match="input has format ND, but must have NCL"),
        Refused(*conv(_last(1, 2, 2, 2, 2), _last(1, 2, 2, 2, 2)), match="input has format NDHWC"),
        Refused(*conv((1, 2, 4), (3, 3, 2)), match="input has 2 channels, but must have 3"),
        Refused(*conv((1, 2, 4), (3, 1, 2), groups=2), match="groups is 2"),
        Refused(*conv((1, 2, 4), (3, 2, 2), T(2)), match="bias has shape"),
        Refused(*conv((1, 2, 4), (3, 2, 5)), match=r"leaves the output the sizes \[0\]"),
        Refused(*conv((1, 2, 4), (3, 2, 2), padding=[-1]), match="padding is"),
        Refused(*conv((1, 0, 4), (3, 0, 2)), match="output must be too"),
        Refused(*conv((1, 2, 4), (2, 2, 2), stride=[2], extra=[2]), match="outputPadding is 2"),
        Refused(*conv((1, 2, 4), (2, 2, 257), extra=[0]), chip=A2, match="is 256, but .* at most 255"),
        Refused(*conv((1, 2, 4), (2, 2, 2))[:6], True, None, 1, 0, status=NULL, match="outputPadding is null"),
        Refused(*conv((1, 2, 4), (2, 2, 2)), dtype="HIFLOAT8", match="not implemented"),
    ],
)
