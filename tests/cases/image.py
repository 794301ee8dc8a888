"""Windows, pooling, resizing and convolution."""

import math

import numpy as np
import torch
import torch.nn.functional as F
from harness import NULL, STEP_FAILED, TILING, UNSUPPORTED
from oracle import A2, A3, A910, A950, B310, P310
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
        "FLOAT FLOAT16",
        "BF16",
        on_950="INT8 UINT8 INT16 UINT16 INT32 UINT32 INT64 UINT64 DOUBLE BOOL COMPLEX32 COMPLEX64",
    ),
    [
        (T(2, 3, 5, 7), [2, 3], ONES, ZEROS, [1, 2]),
        Case(T(3, 9, 11), [3, 2], [2, 3], [1, 4], [2, 1], dtypes="FLOAT BOOL COMPLEX64"),
        Case(T(1, 2, 1, 19), [1, 3], ONES, ONES, ONES, dtypes="FLOAT", out="FLOAT16", precision="FLOAT16"),
        Case(T(1, 1, 2, 2), ONES, ONES, [3, 3], [5, 2**62], dtypes="FLOAT"),
        Case(T(values=SPECIAL), [2, 2], ONES, ONES, ONES, dtypes="FLOAT16", chips=[P310]),
        Case(T(0, 2, 4, 4), [2, 2], ONES, ZEROS, ONES, dtypes="FLOAT"),
        Case(T(2, 4, 33, 35), [3, 3], ONES, ONES, ONES, dtypes="FLOAT16"),
    ],
    [
        Refused(T(4, 4), ONES, ONES, ZEROS, ONES, match="must have 3 or 4 axes"),
        Refused(T(0, 4, 4), ONES, ONES, ZEROS, ONES, match="only its batch may be empty"),
        Refused(T(1, 4, 4), [1], ONES, ZEROS, ONES, match="kernelSize is .* 2 values"),
        Refused(T(1, 4, 4), ONES, ONES, [0, -1], ONES, match="padding is .* at least 0"),
        Refused(T(1, 4, 4), [3, 3], [1, 2], ZEROS, ONES, match=r"no window that spans \[3, 5\]"),
        Refused(T(1, 4, 4), ONES, ONES, [2**61, 0], [2**61, 1], status=UNSUPPORTED, match="not implemented"),
        Refused(T(1, 4, 4), ONES, ONES, ZEROS, ONES, dtype="BF16", chip=P310, status=STEP_FAILED, match="no kernel"),
        Refused(T(1, 1, 2**31 + 1), ONES, ONES, ZEROS, ONES, match="counts at most"),
        Refused(T(1, 2**14, 2**14), [2**13] * 2, ONES, ZEROS, ONES, status=UNSUPPORTED, match="not implemented"),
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
        (image(2, 3, 5, 7, low=-99, high=99), [2], [2], 0, [], [], 0),
        Case(T(3, 9, 11, high=-1), [3, 2], [], 0, [1], [1], 0, dtypes="FLOAT INT8"),
        Case(image(1, 2, 7, 8), [3], [2, 3], 0, [1, 0], ONES, 5, dtypes="FLOAT"),
        Case(image(1, 2, 5, 5), [2], [2], 0, [1], ONES, 1, dtypes="FLOAT"),
        Case(T(2, 6, 7), [3, 3], [1, 2], 0, [0, 1, 2, 0], [1] * 4, 0, dtypes="FLOAT"),
        Case(image(values=SPECIAL), [1, 2], [1], 0, [], [], 0, dtypes="FLOAT"),
        Case(image(values=SPECIAL), [1, 2], [1], 0, [0, 1], [], 0, dtypes="FLOAT16", chips=[P310, B310]),
        Case(T(0, 2, 4, 4), [2], [2], 0, [], [], 0, dtypes="FLOAT"),
        Case(T(2, 6, 7), [3], [1], 0, [-1, 0, 0, -2], [], 0, dtypes="FLOAT", chips=[A2]),
        Case(image(2, 8, 67, 69), [9, 20], [4, 3], 0, [4], [], 0, dtypes="FLOAT16"),
    ],
    [
        Refused(T(1, 4, 4), [2], [], 1, [], [], 0, match="autoPad is 1"),
        Refused(T(1, 4, 4), [2], [], 0, [], [2], 0, match="dilations is"),
        Refused(T(1, 4, 4), [2], [0], 0, [], [], 0, match="strides is .* at least 1"),
        Refused(T(1, 4, 4), [2], [], 0, [1, 1, 2, 0], [], 0, match="padded by 1 and 2"),
        Refused(T(1, 4, 4), [5], [], 0, [], [], 0, match="no window"),
        Refused(T(1, 4, 4, 4, format="NHWC"), [2], [], 0, [], [], 0, status=STEP_FAILED, match="the result has shape"),
        Refused(T(1, 1, 4, 4), [2], [], 0, [], [], 0, chip=A2, status=STEP_FAILED, match="blocks of NCHW"),
        Refused(T(1, 4, 4, 4, format="NC1HWC0"), [2], [], 0, [], [], 0, out=[T(1, format="NC1HWC0")], match="a plain"),
        Refused(T(4, 4), [2], [], 0, [], [], 0, match="must have 3 or 4 axes"),
        Refused(T(1, 4, 4), [2] * 3, [], 0, [], [], 0, match="kernelShape is"),
        Refused(T(1, 4, 4), [2], [], 0, [0] * 3, [], 0, match="pads is"),
        Refused(T(1, 4, 4), [2], [], 0, [], [1] * 3, 0, match="dilations is"),
        Refused(T(1, 4, 4), [2], [], 0, [], [], 0, out=[T(1, 2, 2)], match="out has shape"),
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
    accepted("FLOAT16", "FLOAT BF16", on_310b="FLOAT BF16"),
    [
        (image(2, 3, 5, 7), *PLAIN_MEAN, 0),
        *(
            Case(image(3, 8, 11), [3, 4], [2, 3], [1, 2], ceil_mode, counts_padding, 0, 0, dtypes="FLOAT")
            for ceil_mode in (False, True)
            for counts_padding in (False, True)
        ),
        Case(image(1, 2, 5, 7), [2], [1], [1], False, False, -3, 0, dtypes="FLOAT"),
        Case(image(2, 3, 9, 10), [9, 10], [], [0], False, True, 0, 0, dtypes="FLOAT"),
        Case(image(2, 3, 9, 10), [9, 10], [], [0], False, True, 7, 0, dtypes="FLOAT"),
        Case(image(values=SPECIAL), [1, 2], [1], [0], False, True, 0, 0, dtypes="FLOAT"),
        Case(image(values=SPECIAL), [2], [1], [1], True, False, 0, 0, dtypes="FLOAT16", chips=[A2]),
        Case(image(values=SPECIAL), [2], [1], [1], False, True, 0, 0, dtypes="FLOAT16", chips=[P310]),
        Case(image(1, 4, 4, low=4e4, high=6e4), [2], [], [0], False, True, 1, 0, dtypes="FLOAT16", chips=[A910, A2]),
        Case(
            image(1, 20, 20, low=5e4, high=6e4),
            [19],
            [],
            [0],
            False,
            True,
            256,
            0,
            dtypes="FLOAT16",
            chips=[P310],
            rounds=False,
        ),
        Case(image(1, 4, 4), [2], [], [0], True, True, 0, 1, dtypes="FLOAT", chips=[A2]),
        Case(image(1, 22, 22), [21, 13], [], [0], False, True, 0, 1, dtypes="FLOAT", chips=[A2]),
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
        Refused(
            image(1, 1, 4), *PLAIN_MEAN, 0, out=[image(1, 1, 2)], status=UNSUPPORTED, match="smaller than kernelSize"
        ),
        Refused(image(1, 4, 4), *PLAIN_MEAN, 0, dtype="HIFLOAT8", status=UNSUPPORTED, match="HIFLOAT8"),
        Refused(image(1, 4, 4), *PLAIN_MEAN, 0, out=[image(1, 4, 4)], match="out has shape"),
        Refused(image(1, 4, 4), *PLAIN_MEAN, 5, match="cubeMathType is 5"),
        Refused(image(1, 4, 4), *PLAIN_MEAN, 1, chip=A2, match="only with 0 or 2"),
        Refused(image(1, 4, 7), *PLAIN_MEAN, 3, chip=A2, match="only with 0 or 2"),
        Refused(image(1, 22, 22), [20], [], [0], False, True, 255, 1, chip=A2, match="only with 0 or 2"),
        Refused(image(1, 4, 8), [4, 8], [], [0], False, True, 0, 1, chip=A2, match="only with 0 or 2"),
        Refused(image(1, 4, 8), *PLAIN_MEAN, 1, chip=B310, match="only with 0 or 2"),
        Refused(T(4, 4), *PLAIN_MEAN, 0, match="must have 3 or 4 axes"),
        Refused(image(1, 4, 4), [2, 2, 0], [], [0], False, True, 0, 0, match="kernelSize is"),
        Refused(image(1, 4, 4), [2], [1] * 3, [0], False, True, 0, 0, match="strides is"),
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
        Case(image(values=SPECIAL), [5, 8], dtypes="FLOAT16", chips=[P310]),
        Case(image(0, 2, 3, 3), [4, 4], dtypes="FLOAT"),
        Case(image(2, 4, 33, 35), [101, 90], dtypes="FLOAT"),
    ],
    [
        Refused(T(1, 1, 2, 2), [4, 4], match="self has format ND"),
        Refused(image(1, 0, 2, 2), [4, 4], match="only its batch may be empty"),
        Refused(image(1, 1, 2, 2), [4, 4], out=[T(1, 1, 4, 4, format="NHWC")], match="out has format NHWC"),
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


def _floats(*arguments, chips=FROM_A2, **options):
    return Case(*conv(*arguments, **options), dtypes="FLOAT", chips=chips)


def _spoilt(*shape):
    """About one value in twelve is infinite or NaN."""
    values = np.random.default_rng(shape).uniform(-2, 2, shape)
    values.flat[1::12] = np.resize([np.inf, -np.inf, np.nan], values.flat[1::12].size)
    return image(values=values)


def _last(*shape):
    return T(*shape, format="NDHWC")


BLOCKED, CUBE, POINT, NONE = T(1, 2, 2, 2, format="FRACTAL_Z"), (1, 1, 2, 2, 2), (1, 1, 1, 1, 1), [0, 0, 0]
LIMITS = [  # a chip, its status beyond the limit, the limit, and a call with a given number in its place
    (A2, STEP_FAILED, 65535, lambda n: conv((1, n, 2), (n, 1, 1), groups=n)),
    (A950, TILING, 65535, lambda n: conv((1, n, 2), (n, 1, 1), groups=n)),
    (A2, 361001, 10**6, lambda n: conv((1, 1, n), (1, 1, 1))),
    (A950, TILING, 10**6, lambda n: conv((1, 1, n), (1, 1, 1))),
    (B310, 361001, 10**6, lambda n: conv((1, 1, 2, 2), (n, 1, 1, 1))),
    (P310, 361001, 4096, lambda n: conv((1, 1, 2, n), (1, 1, 1, 1))),
    (P310, 361001, 4096, lambda n: conv((1, 1, 1, n, 2), POINT, stride=[1, 64, 1])),
    (P310, TILING, 255, lambda n: conv((1, 1, 300, 1, 1), (1, 1, n, 1, 1))),
    (A2, 361001, 255, lambda n: conv((1, 1, 4), (1, 1, n), padding=[9], extra=[0])),
    (A3, 361001, 255, lambda n: conv((1, 1, 4), (1, 1, 1), dilation=[n], extra=[0])),
    (A2, 361001, 255, lambda n: conv((1, 1, 4, 4), (1, 1, 1, 1), padding=[0, 0, 0, n])),
    (A2, 361001, 63, lambda n: conv(CUBE, POINT, stride=[99, n, 1], extra=NONE)),
    (A2, TILING, 63, lambda n: conv(CUBE, POINT, stride=[99, 1, n])),
    (A950, TILING, 255, lambda n: conv(CUBE, POINT, padding=[300, n, 0])),
    (A950, TILING, 255, lambda n: conv(CUBE, POINT, dilation=[300, 1, n])),
    (A950, TILING, 511, lambda n: conv((1, 1, 1, 1, 600), (1, 1, 1, 1, n))),
    (A950, TILING, 10**6, lambda n: conv(CUBE, POINT, stride=[n, 1, 1])),
]


table(
    "Convolution",
    _convolution,
    accepted("FLOAT16", "FLOAT BF16", on_310b="FLOAT BF16"),
    [
        conv((2, 3, 7, 9), (4, 3, 3, 2), T(4), padding=[1, 0]),
        _floats((2, 4, 19), (6, 2, 3), T(6), [2], [3, 1], [2], groups=2),
        _floats((2, 5, 12), (5, 1, 4), groups=5),
        _floats((1, 3, 9, 8), (6, 1, 3, 3), T(6), [2, 1], [0, 1, 2, 3], groups=3),
        _floats((1, 2, 9, 21), (2, 1, 7, 7), padding=[3, 3], groups=2),
        _floats((1, 3, 19, 8), (3, 1, 11, 5), groups=3),
        _floats((1, 8, 215, 215), (9, 8, 5, 5), T(9)),  # in two blocks
        _floats((2, 2, 4, 5, 6), (3, 2, 2, 3, 2), T(3), [1, 2, 1], [1, 1, 0], [2, 1, 2]),
        _floats((2, 5, 3, 3), (4, 5, 1, 1), stride=[2**62, 2], chips=[A2, A3]),
        _floats((2, 16, 45, 47), (40, 16, 3, 3), T(40), padding=[1, 1]),
        _floats((0, 2, 4), (3, 2, 2)),
        Case(*conv((2, 3, 7), (3, 4, 5), None, [3], extra=[0]), chips=[P310, *FROM_A2]),
        _floats(image(values=[[[1, np.inf, 2, 3]]]), image(values=[[[1, 1, 1]]]), None, [2], extra=[0]),
        _floats(_spoilt(2, 2, 9), (2, 3, 3), None, [2], [1], [3], extra=[1]),
        _floats((2, 2, 9), _spoilt(2, 3, 5), T(3), [3], extra=[2]),
        _floats(_spoilt(1, 2, 4, 5), _spoilt(2, 2, 3, 2), None, [2, 3], [1, 0], extra=[1, 2], groups=2),
        _floats(_spoilt(1, 2, 7, 9), (2, 2, 2, 2), None, [3, 2], [1, 2], [1, 2]),
        _floats(_spoilt(1, 2, 4, 5), _spoilt(2, 2, 3, 5), None, [2, 3], [3, 1], extra=[1, 2]),
        _floats((1, 1, 7, 9), _spoilt(3, 1, 2, 3), padding=[1, 1]),
        _floats((2, 4, 150, 150), (4, 3, 9, 8), None, [8, 8], extra=[0, 0], groups=2),  # in blocks
        Case(
            *conv(image(1, 2, 3, 3, low=200, high=250), image(2, 2, 2, 2, low=99, high=200)),
            dtypes="FLOAT16",
            chips=[B310, A910],
        ),
        Case(*conv((1, 2, 3, 3), (2, 2, 2, 2), T(2)), dtypes="FLOAT BF16", chips=[B310]),
        Case(*conv((1, 3, 9), (2, 3, 3)), dtypes="FLOAT16", chips=FROM_A2, out="FLOAT", precision="FLOAT16"),
        _floats((1, 3, 4), (3, 2, 2), T(2), [5], [1], extra=[4]),
        _floats((2, 4, 4, 5), (4, 3, 3, 2), T(6), [2, 3], [1, 4, 0, 2], [2, 3], [1, 2], groups=2),
        _floats((1, 2, 3, 3), (2, 1, 3, 3), None, [1, 2], dilation=[3, 1], extra=[2, 0], groups=2),
        _floats((1, 2, 3, 2, 4), (2, 3, 2, 3, 2), T(3), [2, 1, 2], [0, 1, 1], extra=[1, 0, 0]),
        _floats((1, 24, 30, 31), (24, 20, 4, 4), T(20), [2, 2], [1, 1], extra=[0, 0]),
        Case(*conv((1, 3, 9), image(2, 3, 3, dtype="FLOAT")), dtypes="FLOAT16", chips=FROM_A2, gives="FLOAT"),
        Case(
            *conv((1, 3, 9), (2, 3, 3), cube=1), dtypes="FLOAT", chips=[P310], precision="FLOAT16", reference=_in_halves
        ),
        Case(  # BF16 holds these, but FLOAT16 does not
            *conv(T(values=[[[2.0**20, 2.0**-30]]], format="NCL"), T(values=[[[1.0]]], format="NCL"), cube=2),
            dtypes="BF16",
            chips=FROM_A2,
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
        Refused(*conv((1, 2, 4), (2, 2, 2)), dtype="HIFLOAT8", status=UNSUPPORTED, match="not implemented"),
        Refused(*conv((1, 2, 4), (2, 3, 2)), dtype="HIFLOAT8", match="input has 2 channels"),
        Refused(*conv((1, 2, 4), (2, 2, 2)), dtype="FLOAT8_E4M3FN", match="input is DT_FLOAT8_E4M3FN"),
        Refused(*conv((1, 2, 4), (2, 2, 2), extra=[0]), dtype="FLOAT8_E4M3FN", status=UNSUPPORTED, match="not impl"),
        Refused(*conv((1, 2, 4), image(2, 2, 2, dtype="HIFLOAT8")), status=STEP_FAILED, match="do not go together"),
        Refused(*conv((1, 2, 4, 4), BLOCKED), dtype="FLOAT16", chip=P310, status=UNSUPPORTED, match="FRACTAL_Z"),
        Refused(*conv((1, 2, 4, 4), T(2, 2, 2, 2, format="FRACTAL_Z")), chip=P310, match="finds one filter"),
        Refused(*conv((1, 2, 4), (2, 2, 2), T(2, dtype="FLOAT"), extra=[0]), dtype="HIFLOAT8", match="takes no bias"),
        Refused(*conv((1, 2, 4, 4), BLOCKED), dtype="FLOAT16", chip=A2, match="needs a 310P"),
        Refused(*conv((1, 2, 4, 4), BLOCKED), match="weight has format FRACTAL_Z, but must have NCHW"),
        Refused(*conv((1, 2, 4), (2, 2, 2)), chip=B310, match="only over two axes"),
        Refused(*conv((1, 2, 4, 4), (2, 2, 2, 2), extra=[0, 0]), chip=B310, match="does not transpose"),
        Refused(
            *conv((1, 2, 4), image(2, 2, 2, dtype="BF16"), extra=[0]),
            dtype="BF16",
            out=[image(1, 2, 5, dtype="FLOAT")],
            status=361001,
            match="only into the same dtype",
        ),
        Refused(*conv((1, 2, 4), (2, 2, 2)), out=[T(1, 2, 3)], match="output has format ND"),
        Refused(*conv((1, 2, 4), (2, 2, 2)), out=[image(1, 2, 4)], match="output has shape"),
        Refused(*conv((1, 2, 4), (2, 2, 2), T(2, dtype="INT8")), match="bias is DT_INT8"),
        Refused(*conv((1, 2, 4), (2, 2, 2), T(2, format="NHWC")), match="bias has format NHWC"),
        Refused(*conv(T(2, 4), (2, 2, 2)), out=[T(2, 4)], match="must have 3 or 4 or 5 axes"),
        Refused(*conv((1, 2, 4), T(2, 2, format="NCL")), match="weight has shape .* 3 axes"),
        Refused(*conv((1, 2, 4), (2, 2, 2), stride=[0]), match="stride is"),
        Refused(*conv((1, 2, 4), (2, 2, 2), dilation=[1, 1]), match="dilation is"),
        Refused(*conv((1, 2, 4), (2, 2, 2), extra=[-1]), match="outputPadding is"),
        Refused(*conv((1, 0, 4), (0, 2, 2), extra=[0]), match="too empty"),
        Refused(*conv((1, 2, 4), (2, 2, 0)), match="kernel must not be empty"),
        Refused(*conv((1, 1, 4, 4, 4), (1, 1, 1, 1, 1), padding=[0, 1, 0], extra=[0] * 3), chip=A2, match="is -1"),
        Refused(*conv((1, 1, 2**25), (1, 1, 2**24), extra=[0]), status=UNSUPPORTED, match="not implemented"),
        Refused(*conv((1, 1, 2**25), (1, 1, 1), padding=[2**50]), status=TILING, match="at most 1000000"),
        *(
            Refused(*call(most + 1), chip=chip, dtype="FLOAT16", status=code, match=f"{most + 1}, but .* most {most}")
            for chip, code, most, call in LIMITS
        ),
    ],
)
