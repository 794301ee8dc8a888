"""The gradients of softmax and the norms, BatchNorm and FastLayerNorm."""

from math import nan

import numpy as np
import torch
from harness import NULL, STEP_FAILED, TILING, UNSUPPORTED
from oracle import A2, A910, A950, B310, P310
from tables import Case, Refused, T, accepted, table

aten = torch.ops.aten
FLOATS = accepted("FLOAT FLOAT16", "BF16")
NOT_ON_310B = accepted("FLOAT FLOAT16", "BF16", not_on_310b="FLOAT FLOAT16")
ALL, FIRST, REST = [True] * 3, [True, False, False], [False, True, True]
NINE_AXES = T(*[1] * 9)


def only_float(*arguments, **options):
    return Case(*arguments, dtypes="FLOAT", **options)


def wide(*shape, **options):
    return T(*shape, dtype="FLOAT", **options)


def positive(*shape, dtype="FLOAT"):
    return T(*shape, dtype=dtype, low=0.25, high=2)


def half(*shape):
    return T(*shape, dtype="FLOAT16")


MATRIX, PER_ROW, PER_COLUMN = T(3, 5), wide(3, 1), T(5)
GROUPED, GAMMA = T(2, 6, 5), T(6)
BATCH, PER_CHANNEL = T(4, 3, 5), wide(3)

for name, function, high in [
    ("Softmax", aten._softmax_backward_data, 1),
    ("LogSoftmax", aten._log_softmax_backward_data, -1),
]:
    table(
        f"{name}Backward",
        lambda grad, y, dim, function=function: function(grad, y, dim, torch.float64),
        FLOATS,
        [
            (T(3, 37), T(3, 37, low=high - 1, high=high), -1),
            only_float(T(2, 5, 3), T(2, 5, 3), 1),
            only_float(T(), T(), 0),
            (T(2, 0), T(2, 0), 1),
        ],
        [
            Refused(T(2, 3), T(2, 3), 2, match="dim is 2"),
            Refused(T(2, 3), T(3, 2), 0, match="output has shape"),
            Refused(NINE_AXES, NINE_AXES, 0, match="9 axes"),
        ],
    )


def layer_gradients(grad, x, row, mean, rstd, weight, bias, mask):
    ones = torch.ones(row, dtype=x.dtype)
    if not x.numel():
        return x, ones * 0, ones * 0
    mean, rstd = mean.contiguous(), rstd.contiguous()
    return aten.native_layer_norm_backward(grad, x, row, mean, rstd, ones if weight is None else weight, ones, mask)


def layer(x=MATRIX, row=(5,), mean=PER_ROW, weight=PER_COLUMN, mask=ALL, grad=None):
    return grad or x, x, list(row), mean, positive(*mean.shape), weight, None, mask


table(
    "LayerNormBackward",
    layer_gradients,
    accepted("FLOAT FLOAT16 BF16"),
    [
        layer(T(3, 37), [37], weight=T(37)),
        only_float(*layer(T(2, 3, 4, 5), [4, 5], wide(2, 3, 1, 1), None)),
        only_float(*layer(T(5), mean=wide(1), mask=FIRST)),
        only_float(*layer(T(0, 5), mean=wide(0, 1))),
        Case(*layer(weight=wide(5)), dtypes="FLOAT16", chips=[P310, A2]),
    ],
    [
        Refused(*layer(mask=[True]), out=[T(3, 5), None, None], match="outputMask has 1"),
        Refused(*layer(), out=[T(3, 5), None, T(5)], match="gradWeightOut is null", status=NULL),
        Refused(*layer(grad=half(3, 5)), match="must match"),
        Refused(*layer(weight=half(5)), match="must match"),
        Refused(*layer(NINE_AXES), match="9 axes"),
        Refused(*layer(row=[]), match="normalizedShape"),
        Refused(*layer(weight=T(4)), match="weightOptional has shape"),
        Refused(*layer(mean=wide(4)), match="must have 3 elements"),
        Refused(*layer(), out=[T(3, 5), T(5), T(4)], match="must have 5 elements"),
        Refused(*layer(row=[4], weight=None, mask=FIRST), match="normalizedShape", status=UNSUPPORTED),
    ],
)


def fast_layer_norm(x, row, weight, bias, epsilon):
    if 0 in row:
        return x, torch.zeros(2, 1), torch.full((2, 1), nan)
    return torch.native_layer_norm(x, row, weight, bias, epsilon)


table(
    "FastLayerNorm",
    fast_layer_norm,
    accepted("FLOAT FLOAT16 BF16"),
    [
        (T(3, 37), [37], T(37), T(37), 1e-5),
        only_float(T(2, 3, 5), [3, 5], None, None, 0.5),
        only_float(T(2, 0), [0], None, None, 0.5),
    ],
    [
        Refused(T(2, 3), [2], None, None, 1e-5, match="normalizedShape"),
        Refused(T(2, 3), [3], half(3), None, 1e-5, match="must match"),
        Refused(half(2, 3), [3], half(3), T(3), 1e-5, match="must match"),
        Refused(T(2, 3), [3], T(2), None, 1e-5, match="must have shape"),
        Refused(NINE_AXES, [1], None, None, 1e-5, match="9 axes"),
        Refused(T(2, 3), [3], None, None, 1e-5, out=[T(3), None, None], match="must have shape"),
        Refused(T(2, 3), [3], None, None, 1e-5, out=[half(2, 3), None, None], match="result is", status=STEP_FAILED),
        Refused(T(2, 3), [3], None, None, 1e-5, out=[T(2, 3), T(2), None], match="shape", status=STEP_FAILED),
    ],
)

ROWS = np.arange(-15, 15).reshape(2, 3, 5) / 4


def rms_gradients(grad, x, rstd, gamma):
    x, gamma = x.requires_grad_(), gamma.requires_grad_()
    return torch.autograd.grad(torch.rms_norm(x, gamma.shape, gamma, 0.5), (x, gamma), grad)


def rms(*row, dtype=None):
    rstd = (np.mean(ROWS**2, tuple(range(-len(row), 0)), keepdims=True) + 0.5) ** -0.5
    return T(*ROWS.shape), T(values=ROWS), wide(values=rstd), T(*row, dtype=dtype)


table(
    "RmsNormGrad",
    rms_gradients,
    NOT_ON_310B | {A910: set()},
    [
        rms(5),
        only_float(*rms(3, 5)),
        Case(*rms(5, dtype="FLOAT"), dtypes="BF16", chips=[A2]),
        only_float(T(0, 5), T(0, 5), wide(0, 1), T(5), chips=[A950]),
        Case(
            T(1, 64), T(values=[[0.5] * 64]), wide(values=[[0.75**-0.5]]), T(64), dtypes="FLOAT FLOAT16", chips=[A910]
        ),
    ],
    [
        Refused(*rms(5, dtype="FLOAT16"), match="must match"),
        Refused(*rms(5, dtype="FLOAT"), dtype="FLOAT16", chip=P310, match="must match"),
        Refused(T(2, 5), T(2, 5), half(2), T(5), match="rstd is"),
        Refused(*rms(4), match="gamma has shape", status=TILING),
        Refused(*rms(5), out=[T(2, 3, 5), T(4)], match="dgammaOut has shape", status=TILING),
        Refused(T(2, 5), T(2, 5), T(3), T(5), match="2 elements", status=TILING),
        Refused(T(2, 5), T(2, 5), T(1, 2), T(5), match="must start with", status=TILING),
        Refused(*rms(5), chip=A910, match="a multiple of 64", status=TILING),
        Refused(T(0, 5), T(0, 5), T(0, 1), T(5), chip=A2, match="at least one row", status=TILING),
        Refused(NINE_AXES, NINE_AXES, T(1), T(1), match="9 axes", status=TILING),
    ],
)


def group_gradients(grad, x, mean, rstd, gamma, batch, channels, area, groups, mask):
    gamma = torch.ones(channels, dtype=x.dtype) if gamma is None else gamma
    if not x.numel():
        return x, gamma * 0, gamma * 0
    grad, x, mean, rstd = (each.contiguous() for each in (grad, x, mean, rstd))
    return aten.native_group_norm_backward(grad, x, mean, rstd, gamma, batch, channels, area, groups, mask)


def group(x=GROUPED, gamma=GAMMA, sizes=(2, 6, 5, 3), mask=ALL, dtype=None):
    statistics = (sizes[0], sizes[3])
    return x, x, T(*statistics, dtype=dtype), positive(*statistics, dtype=dtype), gamma, *sizes, mask


table(
    "GroupNormBackward",
    group_gradients,
    FLOATS,
    [
        group(),
        only_float(*group(T(2, 6, 2, 3), None, (2, 6, 6, 1), FIRST)),
        only_float(*group(T(0, 6), sizes=(0, 6, 1, 2))),
        Case(*group(gamma=wide(6), dtype="FLOAT"), dtypes="FLOAT16", chips=[A950]),
        only_float(*group(), chips=[P310]),
    ],
    [
        Refused(*group(mask=[True] * 4), match="outputMask has 4"),
        Refused(*group(), out=[None, T(6), T(6)], match="gradInput is null"),
        Refused(*group(gamma=wide(6), dtype="FLOAT"), dtype="FLOAT16", chip=A2, match="must match"),
        Refused(*group(dtype="FLOAT16"), match="mean is"),
        Refused(*group(gamma=half(6)), match="gamma is"),
        Refused(*group(sizes=(2, 6, 5, 4)), match="group is 4"),
        Refused(*group(T(1, 8001), None, (1, 8001, 1, 1)), chip=A2, match="8000 in a group"),
        Refused(*group(T(1, 8001), None, (1, 8001, 1, 1)), match="8000 channels in a group", status=STEP_FAILED),
        Refused(*group(gamma=None, dtype="FLOAT"), dtype="FLOAT16", match="gamma is null", status=STEP_FAILED),
        Refused(*group(gamma=None, sizes=(2, -6, -5, 3), mask=FIRST), match="is negative", status=UNSUPPORTED),
        Refused(*group(T(0, 6), sizes=(0, 6, 1, 2), mask=FIRST), match="gradGammaOut is null", status=STEP_FAILED),
        Refused(
            GROUPED,
            GROUPED,
            T(3, 2),
            T(3, 2),
            GAMMA,
            2,
            6,
            5,
            3,
            ALL,
            chip=P310,
            match=r"needs \[N, group",
            status=STEP_FAILED,
        ),
        Refused(
            *group(T(0, 6), sizes=(0, 6, 1, 2), mask=FIRST),
            out=[T(0, 6), half(6), T(6)],
            match="result is",
            status=STEP_FAILED,
        ),
        Refused(*group(T(2, 6, 5, format="NCHW")), chip=A910, match="which is for 4 axes", status=STEP_FAILED),
        Refused(*group(mask=None), out=[T(2, 6, 5), T(6), T(6)], match="outputMask is null"),
        Refused(*group(NINE_AXES), match="9 axes"),
        Refused(*group(T(2, 6, 4)), match="60 elements"),
        Refused(T(6), T(6), T(2), T(3), None, 1, 6, 1, 3, ALL, match="mean has shape"),
        Refused(*group(gamma=T(5)), match="6 elements"),
        Refused(*group(), out=[T(60), T(6), T(6)], match="gradInput has shape"),
    ],
)


def batch_norm(gives_variance):
    def reference(x, weight, bias, mean, variance, training, momentum, epsilon):
        y, saved, rstd = torch.native_batch_norm(x, weight, bias, mean, variance, training, momentum, epsilon)
        statistics = (saved, rstd**-2 - epsilon if gives_variance else rstd) if training else (None, None)
        return mean, variance, y, *statistics

    return reference


def batch(x=BATCH, weight=PER_CHANNEL, running=False, training=True):
    statistics = (wide(3), positive(3)) if running else (None, None)
    return x, weight, weight, *statistics, training, 0.25, 0.125


def channels_last(x, *others):
    _, _, y, *statistics = batch_norm(False)(x.movedim(-1, 1), *others)
    return None, None, y.movedim(1, -1), *statistics


VOLUME = T(2, 3, 2, 2, 2, format="NCDHW")
table(
    "BatchNorm",
    batch_norm(True),
    NOT_ON_310B,
    [
        Case(*batch(running=True), chips=[P310, A910, A2]),
        only_float(*batch(VOLUME, None), chips=[A950], reference=batch_norm(False)),
        only_float(*batch(T(2, 2, 4, 3, format="NHWC")), chips=[A950], reference=channels_last),
        only_float(*batch(T(7, 3), running=True), chips=[A2]),
        (*batch(running=True, training=False),),
        only_float(*batch(T(50, 3, low=1000, high=1001)), chips=[A2]),
        only_float(*batch(T(0, 3)), reference=lambda x, *_: (None, None, x, torch.zeros(3), torch.full((3,), nan))),
    ],
    [
        Refused(*batch(), out=[T(4, 3, 5), None, T(3)], match="saveMean is null", status=NULL),
        Refused(*batch(), chip=B310, match="does not have"),
        Refused(*batch(T(4, 3, 5, format="NCL")), out=[T(4, 3, 5, format="NCHW"), T(3), T(3)], match="format"),
        Refused(*batch(T(2, 3, 2, 2, 3, format="NDHWC")), chip=A2, match="must have NCDHW"),
        Refused(
            *batch(T(1, 3, 16, 16, format="FRACTAL_NZ")), out=[T(1, format="FRACTAL_NZ"), T(3), T(3)], match="plain"
        ),
        Refused(*batch(T(3)), out=[T(3)] * 3, match="at least 2 axes"),
        Refused(*batch(T(4, 3, format="NCHW")), match="which is for 4 axes", status=STEP_FAILED),
        Refused(*batch(T(4, 3, 2, 2, format="NCL")), match="with as many axes", status=STEP_FAILED),
        Refused(*batch(T(0, 3)), out=[T(0, 3), T(3, dtype="INT4"), T(3)], match="to fill it", status=UNSUPPORTED),
        Refused(*batch(NINE_AXES), match="9 axes"),
        Refused(*batch(T(4, 3)), out=[T(3, 4), T(3), T(3)], match="output has shape"),
        Refused(*batch(weight=T(4)), match="weight has shape"),
        Refused(*batch(T(4, 3)), out=[half(4, 3), T(3), T(3)], match="result is", status=STEP_FAILED),
    ],
)


def batch_gradients(takes_variance):
    def reference(grad, x, weight, mean, variance, saved, spread, training, epsilon, mask):
        weight = torch.ones(3, dtype=x.dtype) if weight is None else weight
        rstd = (spread + epsilon).rsqrt() if takes_variance else spread
        return aten.native_batch_norm_backward(grad, x, weight, mean, variance, saved, rstd, training, epsilon, mask)

    return reference


def backward(x=BATCH, weight=PER_CHANNEL, saved=PER_CHANNEL, training=True, mask=ALL, grad=None):
    return grad or x, x, weight, wide(3), positive(3), saved, positive(*saved.shape), training, 0.125, mask


table(
    "BatchNormBackward",
    batch_gradients(True),
    FLOATS,
    [
        Case(*backward(), chips=[B310, P310, A910, A2]),
        only_float(*backward(VOLUME, None, mask=FIRST), chips=[A950], reference=batch_gradients(False)),
        only_float(*backward(T(7, 3), saved=wide(0), training=False)),
        only_float(*backward(T(0, 3)), reference=lambda grad, *_: (grad, torch.zeros(3), torch.zeros(3))),
    ],
    [
        Refused(*backward(mask=[True]), match="outputMask has 1", status=NULL),
        Refused(*backward(weight=T(3, dtype="INT32")), match="weight is"),
        Refused(*backward(weight=half(3)), match="weight is"),
        Refused(*backward(T(4, 3)), out=[T(4, 3), half(3), half(3)], match="gradWeight is"),
        Refused(*backward(saved=half(3)), dtype="FLOAT16", match="saveInvstd is"),
        Refused(*backward(T(2, 3, 2, 2, 2, format="NCHW")), match="must have NCDHW or NDHWC"),
        Refused(*backward(T(2, 3, 2, 2, format="NCHW"), grad=T(2, 3, 2, 2, format="NHWC")), match="format"),
        Refused(*backward(T(4, 3, 2, 2, format="NCL")), match="with as many axes", status=STEP_FAILED),
        Refused(*backward(grad=T(4, 3, 4)), match="gradOut has shape"),
        Refused(*backward(weight=T(4)), match="weight has shape"),
        Refused(*backward(saved=T(4)), match="saveMean has shape"),
        Refused(*backward(mask=[True]), chip=A2, match="read past its end", status=UNSUPPORTED),
        Refused(*backward(saved=T(4)), chip=A2, match="gradWeight has shape", status=STEP_FAILED),
        Refused(*backward(saved=T(1, 3)), chip=A2, match="must have one axis", status=STEP_FAILED),
        Refused(*backward(saved=T(4), mask=FIRST), chip=A2, match="there are 3 channels", status=UNSUPPORTED),
        Refused(
            BATCH,
            BATCH,
            T(3),
            T(3),
            None,
            None,
            None,
            True,
            0.1,
            ALL,
            dtype="FLOAT16",
            match="only one of",
            status=STEP_FAILED,
        ),
        Refused(*backward(T(4, 3)), out=[half(4, 3), T(3), T(3)], chip=A2, match="result is", status=STEP_FAILED),
    ],
)
