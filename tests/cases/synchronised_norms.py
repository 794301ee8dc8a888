"""BatchNorm in parts. PyTorch has these only for CUDA, so the references go by whole batches."""

from math import nan

import numpy as np
import torch
from harness import NULL, STEP_FAILED, UNSUPPORTED, meta
from oracle import P310
from tables import Case, Refused, T, accepted, table

from cases.norm_gradients import BATCH, FLOATS, PER_CHANNEL, half, only_float, positive, wide

aten = torch.ops.aten
SCALES = positive(3)


def statistics(x, epsilon):
    if not x.numel():
        return torch.zeros(3), torch.full((3,), nan)
    return torch.native_batch_norm(x, None, None, None, None, True, 0, epsilon)[1:]


table(
    "BatchNormStats",
    statistics,
    accepted("FLOAT FLOAT16", on_950="BF16"),
    [(BATCH, 0.125), only_float(T(0, 3), 0.125)],
    [
        Refused(BATCH, 0.1, out=[half(3), T(3)], match="mean is"),
        Refused(T(3, 0), 0.1, match="must have a channel"),
        Refused(BATCH, 0.1, out=[T(3), T(4)], match="invstd has shape"),
    ],
    gives=lambda swept: "FLOAT",
)
table(
    "BatchNormElemt",
    lambda x, weight, bias, mean, rstd, eps: torch.batch_norm(x, weight, bias, mean, rstd**-2, False, 0, 0, False),
    FLOATS,
    [(BATCH, PER_CHANNEL, PER_CHANNEL, PER_CHANNEL, SCALES, 1e-5), only_float(T(2, 3), None, None, T(3), SCALES, 0.1)],
    [
        Refused(BATCH, None, None, T(3), T(3), 0.1, out=[T(4, 3, 5, format="NCL")], match="format"),
        Refused(BATCH, None, None, T(3), T(3), 0.1, out=[T(4, 3)], match="output has shape"),
        Refused(BATCH, None, None, T(3), T(3), 0.1, out=[half(4, 3, 5)], match="result is", status=STEP_FAILED),
    ],
)

WHOLE = np.random.default_rng(0).normal(1, 2, (7, 3))
PARTS = WHOLE[:2], WHOLE[2:]
MEANS = wide(values=[*(part.mean(0) for part in PARTS), [0] * 3])
RSTDS = wide(values=[*((part.var(0) + 0.125) ** -0.5 for part in PARTS), [nan] * 3])
COUNTS = wide(values=[2, 5, 0])


def gathered(x, means, rstds, mean, variance, momentum, epsilon, counts):
    whole = torch.native_batch_norm(torch.from_numpy(WHOLE), None, None, mean, variance, True, momentum, epsilon)
    return mean, variance, *whole[1:]


table(
    "BatchNormGatherStatsWithCounts",
    gathered,
    FLOATS,
    [
        (T(2, 3), MEANS, RSTDS, PER_CHANNEL, SCALES, 0.25, 0.125, COUNTS),
        only_float(T(2, 3), MEANS, RSTDS, None, None, 0.25, 0.125, COUNTS),
    ],
    [
        Refused(T(2, 3), MEANS, RSTDS, T(4), T(3), 0.1, 0.1, COUNTS, match="runningMean has shape"),
        Refused(T(2, 3), MEANS, RSTDS, None, None, 0.1, 0.1, T(3, 1), match="counts has shape"),
        Refused(T(2, 3), MEANS, RSTDS, None, None, 0.1, 0.1, T(2), match="mean has shape"),
        Refused(T(2, 3), MEANS, RSTDS, None, None, 0.1, 0.1, T(3, format="FRACTAL_NZ"), match="counts has format"),
        Refused(T(2, 3), MEANS, RSTDS, half(3), half(3), 0.1, 0.1, COUNTS, match="result is", status=STEP_FAILED),
        Refused(T(2, 3), MEANS, RSTDS, T(3), None, 0.1, 0.1, COUNTS, match="runningVar is null", status=STEP_FAILED),
    ],
)


def sums(grad, x, mean, rstd, weight, by_input, by_weight, by_bias):
    mask = [False, True, True]
    _, weights, biases = aten.native_batch_norm_backward(grad, x, rstd, None, None, mean, rstd, True, 0, mask)
    return biases, weights / rstd, weights if by_weight else None, biases if by_bias else None


SUMMED = BATCH, BATCH, PER_CHANNEL, SCALES, None
table(
    "BatchNormReduceBackward",
    sums,
    FLOATS,
    [(*SUMMED, True, True, True), only_float(*SUMMED, True, False, False)],
    [
        Refused(*SUMMED, True, False, False, out=[T(3), None, None, None], match="sumDyXmu is null", status=NULL),
        Refused(*SUMMED, False, False, True, out=[None, None, None, T(3, dtype="INT8")], match="gradBias is"),
        Refused(T(4, 3, 5, format="NCL"), *SUMMED[1:], True, True, True, match="format"),
        Refused(T(4, 3, 4), *SUMMED[1:], True, True, True, match="gradOut has shape", status=STEP_FAILED),
        Refused(BATCH, BATCH, T(4), T(3), None, True, True, True, match="belong to one batch", status=UNSUPPORTED),
    ],
    gives=lambda swept: "FLOAT",
)


def input_gradient(grad, x, mean, rstd, weight, total, moment, counts):
    drift = (x - mean) * rstd**2 * moment / counts.sum()
    return (grad - total / counts.sum() - drift) * rstd * (1 if weight is None else weight)


PART = T(4, 3), T(4, 3), PER_CHANNEL, SCALES
table(
    "BatchNormElemtBackward",
    input_gradient,
    FLOATS,
    [
        (*PART, PER_CHANNEL, PER_CHANNEL, PER_CHANNEL, T(values=[4, 6], dtype="INT32")),
        only_float(*PART, None, PER_CHANNEL, PER_CHANNEL, T(values=4)),
    ],
    [
        Refused(*PART, None, T(3), T(3), T(2, dtype="INT64"), match="counter is"),
        Refused(T(4, 3, format="FRACTAL_NZ"), *PART[1:], None, T(3), T(3), T(2), match="gradOut has format"),
        Refused(*PART, None, T(3), T(3), T(*[1] * 9), match="9 axes"),
        Refused(*PART, None, T(3), T(3), T(2), out=[T(3)], match="gradInput has shape"),
    ],
)


def sums(x, others=(0, 2, 3)):
    return x.sum(others), x.square().sum(others)


SPACED = meta("FLOAT", (3,), strides=(2,), storage_shape=(6,))
table(
    "BatchNormReduce",
    sums,
    accepted("FLOAT FLOAT16", "BF16"),
    [
        Case(T(2, 3, 4, 5, format="NCHW"), dense=True),
        Case(T(2, 4, 5, 3, format="NHWC"), dtypes="FLOAT", reference=lambda x: sums(x, (0, 1, 2)), dense=True),
        only_float(T(0, 3, 2, 2)),
    ],
    [
        Refused(T(2, 3, 4, 5, format="NCHW"), out=[SPACED, T(3)], match="must be contiguous", status=STEP_FAILED),
        Refused(T(2, 0), out=[T(0, dtype="INT4")] * 2, match="to fill it", status=UNSUPPORTED),
        Refused(T(2, 3, 4, format="NCL"), match="must have NCHW or NHWC"),
        Refused(T(2, 3, 4, format="NCHW"), match="must have 4 axes"),
        Refused(T(2, 3, 4, 5, format="NCHW"), out=[T(3), T(3, dtype="FLOAT16")], match="squareSum is DT_FLOAT16"),
        Refused(T(2, 3, 4, 5, format="NCHW"), out=[T(3), T(3, format="NCL")], match="must have ND"),
        Refused(T(2, 3, 4, 5, format="NCHW"), out=[T(3), T(4)], match="squareSum has shape"),
        Refused(T(2, 3, 4, 5, format="NCHW"), dtype="BF16", chip=P310, status=STEP_FAILED, match="no BNTraining"),
    ],
    gives=lambda dtype: "FLOAT",
)
