"""The negative log-likelihood losses."""

from math import inf

import torch
from harness import UNSUPPORTED
from oracle import A2
from tables import Case, Refused, T, accepted, table

aten = torch.ops.aten
FLOATS = accepted("FLOAT FLOAT16", "BF16")
WEIGHT, TOTAL = T(5, low=0.5, high=2), T(low=2, high=4)


def labels(*shape, dtype="INT64"):
    return T(*shape, dtype=dtype, low=0, high=4)


def loss(function):
    def reference(x, target, weight, reduction, ignored):
        losses, total = function(x, target.long(), weight, reduction, ignored)
        return losses, total if reduction else total * 0

    return reference


def gradient(function):
    return lambda grad, x, target, *others: function(grad, x.contiguous(), target.long(), *others)


def only_float(*arguments, **options):
    return Case(*arguments, dtypes="FLOAT", **options)


SCORES, IMAGES = T(7, 5, high=0), T(2, 5, 3, 4, high=0)
PADDED = T(values=[[-inf, -1, -2, -3, -4]] * 3), T(dtype="INT32", values=[-100, 4, 1])
table(
    "NLLLoss",
    loss(aten.nll_loss_forward),
    FLOATS,
    [
        (SCORES, labels(7), WEIGHT, 1, 2),
        only_float(SCORES, labels(7, dtype="UINT8"), WEIGHT, 0, 2),
        *(only_float(*PADDED, WEIGHT, reduction, -100) for reduction in range(3)),
        only_float(T(2, 5), T(dtype="INT64", values=[255, 255]), WEIGHT, 1, 255),
        only_float(T(5), labels(), WEIGHT, 0, -100),
        *(only_float(T(0, 5), labels(0), WEIGHT, reduction, -100) for reduction in range(3)),
    ],
    [
        Refused(SCORES, labels(7, dtype="INT16"), WEIGHT, 1, 0, match="target is"),
        Refused(SCORES, labels(7), WEIGHT, 3, 0, match="reduction is 3"),
        Refused(IMAGES, labels(7), WEIGHT, 1, 0, match="1 or 2 axes"),
        Refused(SCORES, labels(6), WEIGHT, 1, 0, match="target has shape"),
        Refused(SCORES, labels(7), T(4), 1, 0, match="weight has shape"),
        Refused(SCORES, labels(7), WEIGHT, 0, 0, out=[T(), T()], match="out has shape"),
        Refused(SCORES, labels(7), WEIGHT, 1, 0, out=[T(1, 1), T()], match="out has shape"),
        Refused(SCORES, labels(7), WEIGHT, 1, 0, out=[T(), T(2)], match="totalWeightOut has shape"),
        Refused(SCORES, labels(7), WEIGHT, 1, 0, out=[T(dtype="INT32"), T()], match="cannot be cast"),
        Refused(T(7, 0), labels(7), T(0), 1, 0, match="must have a class"),
    ],
)
table(
    "NLLLoss2d",
    loss(aten.nll_loss2d_forward),
    FLOATS,
    [(IMAGES, labels(2, 3, 4), WEIGHT, 1, 2), only_float(IMAGES, labels(2, 3, 4), WEIGHT, 0, 2)],
    [
        Refused(SCORES, labels(7), WEIGHT, 1, 0, match="4 axes"),
        Refused(IMAGES, labels(2, 3, 4), T(5, 2), 1, 0, match="size must be 5", status=UNSUPPORTED),
    ],
)
table(
    "NLLLossBackward",
    gradient(aten.nll_loss_backward),
    FLOATS,
    [
        (T(), SCORES, labels(7), WEIGHT, 1, 2, TOTAL),
        only_float(T(7), SCORES, labels(7), WEIGHT, 0, 2, TOTAL, chips=[A2]),
        only_float(T(1), *PADDED, WEIGHT, 2, -100, TOTAL),
        only_float(T(), T(2, 5), T(dtype="INT64", values=[255, 255]), WEIGHT, 1, 255, T(values=0)),
        only_float(T(), T(5), labels(), WEIGHT, 0, -100, TOTAL),
        only_float(T(), T(0, 5), labels(0), WEIGHT, 1, -100, TOTAL),
    ],
    [
        Refused(T(dtype="BF16"), SCORES, labels(7), WEIGHT, 1, 0, TOTAL, match="gradOutput is"),
        Refused(T(), T(5), labels(5), WEIGHT, 1, 0, TOTAL, match="size must be 1", status=UNSUPPORTED),
        Refused(T(7), SCORES, labels(7), WEIGHT, 1, 0, TOTAL, match="gradOutput has shape"),
        Refused(T(), SCORES, labels(7), WEIGHT, 1, 0, T(2), match="totalWeight has shape"),
        Refused(T(), SCORES, labels(7), WEIGHT, 1, 0, TOTAL, out=[T(7)], match="out has shape"),
        Refused(T(), SCORES, labels(7), WEIGHT, 1, 0, TOTAL, out=[T(7, 5, dtype="INT8")], match="cannot be cast"),
    ],
)
table(
    "NLLLoss2dBackward",
    gradient(aten.nll_loss2d_backward),
    FLOATS,
    [
        (T(), IMAGES, labels(2, 3, 4), WEIGHT, 1, 2, TOTAL),
        only_float(T(2, 3, 4), IMAGES, labels(2, 3, 4), WEIGHT, 0, 2, TOTAL),
    ],
)
