"""The losses of elements and their targets, and their gradients."""

from math import inf

import torch
from harness import STEP_FAILED, UNSUPPORTED
from oracle import A2, A950, P310
from tables import Case, Refused, T, accepted, table
from torch.nn import functional as F

from cases.activation_gradients import gradients
from cases.norm_gradients import FLOATS, NINE_AXES, NOT_ON_310B, half, only_float

aten = torch.ops.aten
REDUCTIONS = "none", "mean", "sum", "batchmean"
X, EMPTY, IMAGE = T(3, 5), T(0, 5), T(2, 3, 1, 4, format="NCHW")
CHANCES, WEIGHT = T(3, 5, low=0.05, high=0.95), T(5, low=0.5, high=2)


def loss_of(function):
    def reference(x, target, reduction, *others):
        return function(*torch.broadcast_tensors(x, target), REDUCTIONS[reduction], *others)

    return reference


def gradient_of(loss, place=0):
    def reference(grad, *arguments):
        def by_one(varied):
            return loss(*arguments[:place], varied, *arguments[place + 1 :])

        return gradients(by_one, grad, arguments[place])[0]

    return reference


def loss_tables(name, function, *others, target=X, dtypes=(FLOATS, FLOATS), cases=((), ()), refusals=((), ())):
    """For a loss and its gradient; `dtypes`, `cases` and `refusals` have an item for each."""
    loss = loss_of(function)
    every = [
        (X, target, 2, *others),
        only_float(T(3, 1), target, 1, *others),
        only_float(half(3, 5), target, 0, *others),
        only_float(T(), T(low=1), 1, *others),
        *(only_float(EMPTY, EMPTY, reduction, *others) for reduction in range(3)),
    ]
    common = [
        Refused(X, T(4), 1, *others, out=[T()], match="do not broadcast"),
        Refused(X, X, 0, *others, out=[T()], match="must have shape"),
        Refused(NINE_AXES, X, 1, *others, match="9 axes"),
    ]
    table(name, loss, dtypes[0], [*every, *cases[0]], [*common, *refusals[0]])
    every = [
        (T(), X, target, 1, *others),
        only_float(X, X, target, 0, *others),
        only_float(T(), X, WEIGHT, 2, *others),
        only_float(T(), EMPTY, EMPTY, 1, *others),
    ]
    common = [Refused(T(), X, X, 1, *others, out=[T(5)], match="must have shape")]
    table(f"{name}Backward", gradient_of(loss), dtypes[1], [*every, *cases[1]], [*common, *refusals[1]])


def bad_reduction(*others, value=3):
    return [Refused(*first, X, X, value, *others, match=f"reduction is {value}") for first in ([], [T()])]


LOSS, GRADIENT = bad_reduction()
loss_tables(
    "MseLoss",
    lambda x, y, reduction: F.mse_loss(x, y, reduction=reduction),
    cases=([Case(T(values=[300]), T(values=[-300]), 2, dtypes="FLOAT16", chips=[P310])], []),
    refusals=(
        [LOSS, Refused(X, X, 1, out=[T(1)], match="must have shape")],
        [GRADIENT, Refused(T(), X, X, 1, out=[T(3, 5, dtype="INT32")], match="out is")],
    ),
)
loss_tables(
    "L1Loss",
    lambda x, y, reduction: F.l1_loss(x, y, reduction=reduction),
    dtypes=(accepted("FLOAT FLOAT16 INT64", "BF16"), FLOATS),
    cases=([Case(X, X, 0, dtypes="INT64")], [only_float(T(), T(values=[1, 2]), T(values=[1, 3]), 2)]),
    refusals=(
        [
            LOSS,
            Refused(X, X, 1, dtype="INT64", match="must be floating"),
            Refused(T(5, dtype="INT64"), X, 0, match="must be floating"),
            Refused(T(5, dtype="UINT32"), X, 2, match="no common dtype"),
            Refused(X, X, 2, out=[T(dtype="INT64")], match="cannot be cast"),
        ],
        [
            GRADIENT,
            Refused(T(dtype="UINT32"), X, X, 2, match="no common dtype"),
            Refused(T(), X, X, 2, out=[T(3, 5, dtype="INT64")], match="cannot be cast"),
        ],
    ),
)
loss_tables(
    "SmoothL1Loss",
    lambda x, y, reduction, beta: F.smooth_l1_loss(x, y, reduction=reduction, beta=beta),
    2.5,
    cases=(
        [only_float(X, X, 0, 0), only_float(IMAGE, IMAGE, 0, 1, chips=[A2], dense=True)],
        [only_float(T(), T(values=[1, 2]), T(values=[1, 3]), 2, 0)],
    ),
    refusals=(
        [
            bad_reduction(1)[0],
            Refused(X, X, 1, -1, match="beta is -1"),
            Refused(X, X, 1, 1, out=[T(dtype="INT8")], match="cannot be cast"),
            Refused(X, X, 1, 1, out=[X], match="must have shape", status=STEP_FAILED),
            Refused(EMPTY, EMPTY, 1, 1, out=[T(dtype="COMPLEX64")], match="cannot make", status=UNSUPPORTED),
        ],
        [],
    ),
)
loss_tables(
    "SoftMarginLoss",
    lambda x, y, reduction: F.soft_margin_loss(x, y, reduction=reduction),
    cases=([only_float(T(9, low=-200, high=200), T(values=[1, -1, 1] * 3), 0)], []),
    refusals=([], [Refused(T(), X, X, 3, match="reduction is 3", status=UNSUPPORTED)]),
)


def kl_div(x, target, reduction, is_logarithm):
    if reduction == "mean":  # of which PyTorch warns
        return kl_div(x, target, "none", is_logarithm).mean()
    return F.kl_div(x, target, reduction=reduction, log_target=is_logarithm)


WIDER = Refused(T(2, 3, 5), X, X, 0, False, match="must broadcast")
loss_tables(
    "KlDiv",
    kl_div,
    False,
    target=CHANCES,
    dtypes=(FLOATS, NOT_ON_310B),
    cases=(
        [only_float(X, X, 3, True), only_float(T(2), T(values=[0, 1]), 0, False), only_float(EMPTY, EMPTY, 3, True)],
        [only_float(T(), T(5), X, 3, True), only_float(T(), T(1, 5), EMPTY, 2, False)],
    ),
    refusals=(
        [bad_reduction(False, value=4)[0], Refused(X, X, 1, True, out=[X], match="must have shape")],
        [WIDER, Refused(T(4), X, X, 0, False, match="do not broadcast")],
    ),
)
table(
    "KlDivTargetBackward",
    gradient_of(loss_of(kl_div), 1),
    accepted("", from_a2="FLOAT FLOAT16 BF16"),
    [
        (T(), X, CHANCES, 1, False),
        only_float(X, X, T(5), 0, True),
        only_float(T(), X, X, 3, True, chips=[A2]),
        only_float(T(), EMPTY, WEIGHT, 2, False),
    ],
    [
        Refused(T(), T(2, 1, 5), EMPTY, 2, False, match="gradTarget is empty", status=STEP_FAILED),
        Refused(T(), X, X, 1, False, out=[half(3, 5)], match="must match"),
        Refused(T(), X, X, 1, False, out=[T(5)], match="must have shape"),
        Refused(T(), NINE_AXES, X, 1, False, match="9 axes"),
        Refused(T(), X, T(4), 1, False, match="do not broadcast"),
        Refused(T(), T(1, 1, 16, 16, format="FRACTAL_NZ"), T(1), 1, False, match="plain"),
    ],
)


def cross_entropy(x, target, weight, reduction):
    return F.binary_cross_entropy(x, target, weight, reduction=REDUCTIONS[reduction])


def with_logits(x, target, weight, positive, reduction):
    return F.binary_cross_entropy_with_logits(x, target, weight, reduction=REDUCTIONS[reduction], pos_weight=positive)


CERTAIN, LABELS = T(values=[0, 0, 1, 1]), T(values=[0, 1, 0, 1])
EXTREME, LABELLED = T(values=[-200, -200, 200, 1e30]), T(3, 5, format="NCHW")
table(
    "BinaryCrossEntropy",
    cross_entropy,
    FLOATS,
    [
        (CHANCES, CHANCES, CHANCES, 1),
        only_float(CHANCES, CHANCES, WEIGHT, 2, chips=[A2]),
        only_float(CERTAIN, T(values=[0, 1, 0, 1], dtype="FLOAT16"), None, 0, chips=[A2]),
        only_float(CERTAIN, LABELS, None, 0),
        only_float(EMPTY, EMPTY, None, 1),
    ],
    [
        Refused(X, X, half(5), 1, match="must match"),
        Refused(X, T(5), None, 1, match="target has shape"),
        Refused(X, X, None, 3, match="reduction is 3"),
        Refused(X, X, None, 1, out=[X], match="out has shape"),
        Refused(X, half(3, 5), None, 1, match="only for one dtype", status=STEP_FAILED),
        Refused(X, X, None, 1, out=[half()], match="but the result is", status=STEP_FAILED),
        Refused(X, X, WEIGHT, 1, match="does not broadcast it", status=STEP_FAILED),
        Refused(X, X, T(2, 3, 5), 1, chip=A2, match="must broadcast", status=UNSUPPORTED),
    ],
)
table(
    "BinaryCrossEntropyBackward",
    gradient_of(cross_entropy),
    FLOATS,
    [
        (T(), CHANCES, CHANCES, WEIGHT, 1),
        only_float(T(4), CERTAIN, LABELS, None, 0),
        only_float(T(), EMPTY, EMPTY, None, 2),
    ],
    [
        Refused(T(), NINE_AXES, X, None, 1, match="9 axes"),
        Refused(T(), X, X, None, 3, match="reduction is 3"),
        Refused(T(), X, X, None, 1, out=[T(5)], match="out has shape"),
        Refused(T(), T(5), X, None, 1, match="must broadcast"),
        Refused(T(), X, LABELLED, None, 1, match="format"),
    ],
)
table(
    "BinaryCrossEntropyWithLogits",
    with_logits,
    FLOATS,
    [
        (X, CHANCES, WEIGHT, WEIGHT, 1),
        only_float(EXTREME, LABELS, None, None, 0, chips=[A2, A950]),
        only_float(half(3, 5), CHANCES, None, WEIGHT, 2),
        only_float(EMPTY, EMPTY, None, None, 1, dense=True),
    ],
    [
        Refused(X, X, None, None, 1, out=[half()], match="must match"),
        Refused(X, X, None, None, 3, match="reduction is 3"),
        Refused(X, X, NINE_AXES, None, 1, match="9 axes"),
        Refused(X, T(5), None, None, 1, match="target has shape"),
        Refused(X, X, T(4), None, 1, match="do not broadcast"),
        Refused(X, X, None, None, 0, out=[T()], match="out has shape"),
        Refused(X, X, None, None, 1, out=[X], match="out has shape", status=STEP_FAILED),
        Refused(X, X, T(2, 3, 5), None, 1, match="must broadcast", status=UNSUPPORTED),
    ],
)
table(
    "BinaryCrossEntropyWithLogitsBackward",
    gradient_of(with_logits),
    FLOATS,
    [(T(), X, CHANCES, WEIGHT, WEIGHT, 1), only_float(T(4), EXTREME, LABELS, None, None, 0)],
    [
        Refused(T(), X, X, None, None, 1, out=[half(3, 5)], match="must match"),
        Refused(T(), X, LABELLED, None, None, 1, match="format"),
        Refused(T(), LABELLED, LABELLED, None, None, 1, out=[LABELLED], match="is for 4 axes", status=STEP_FAILED),
        Refused(T(), X, T(5), None, None, 1, match="target has shape"),
    ],
)


def integers(values, dtype="INT64"):
    return T(values=values, dtype=dtype)


SETS = integers([[3, 0, -1, 1, 1], [-1, 2, 2, 2, 2], [4, 4, 1, 0, 2]])
table(
    "MultilabelMarginLoss",
    lambda x, target, reduction: aten.multilabel_margin_loss_forward(x, target.long(), reduction),
    FLOATS,
    [
        (X, SETS, 1),
        only_float(X, SETS, 0),
        only_float(T(3), integers([2, -1, 0], "INT32"), 0),
        only_float(T(), integers(0), 2),
    ],
    [
        Refused(X, X, 1, match="target is"),
        Refused(T(3, 0), SETS, 1, match="is not empty"),
        Refused(T(5), SETS, 1, match="target has shape"),
        Refused(X, SETS, 0, out=[T(), X], match="out has shape"),
        Refused(X, SETS, 1, out=[T(3), X], match="out has shape"),
        Refused(X, SETS, 1, out=[T(), T(5)], match="isTarget has shape"),
    ],
)


def ctc_loss(x, targets, times, lengths, blank, zeroes):
    """PyTorch leaves the states that no path reaches unwritten. tests/ops/test_training.py checks the rest."""
    return aten._ctc_loss(x if x.dim() == 3 else x[:, None], targets.long(), times, lengths, blank)[0].reshape(
        x.shape[1:-1]
    ), None


def ctc_gradient(grad, x, targets, *others):
    return aten._ctc_loss_backward(grad, x.contiguous(), targets.long(), *others)


# The width of logAlphaOut differs by chip, so one call can suit only the 950 or only the others.
STEPS, WORDS, TIMES, LENGTHS = T(5, 3, 4, high=0), integers([[1, 1], [3, 9], [2, 3]]), [5, 3, 1], [2, 1, 2]
CTC = STEPS, WORDS, TIMES, LENGTHS, 0, False
table(
    "CtcLoss",
    ctc_loss,
    accepted("", on_950="FLOAT FLOAT16 BF16 DOUBLE"),
    [
        CTC,
        only_float(STEPS, integers([0, 1, 2], "INT32"), [5, 0, 2], [3, 0, 0], 3, True, chips=[A2]),
        only_float(STEPS, WORDS, [3, 3, 2], LENGTHS, 0, False),
        only_float(T(4, 3, high=0), integers([1, 2], "FLOAT"), [4], [2], 0, False),
    ],
    [
        Refused(T(5), *CTC[1:], match="2 or 3 axes"),
        Refused(STEPS, integers(1), *CTC[2:], match="1 or 2 axes"),
        Refused(*CTC[:4], 4, False, match="blank, 4"),
        Refused(STEPS, WORDS, [6, 1, 1], LENGTHS, 0, False, match="no input longer than 5"),
        Refused(STEPS, integers([1]), *CTC[2:], match="targets has shape"),
        Refused(STEPS, WORDS, TIMES, [3, 1, 1], 0, False, match="at least 3"),
        Refused(STEPS, T(3, 2, dtype="INT8"), *CTC[2:], match="targets is"),
        Refused(T(5, 3, 200001), *CTC[1:], dtype="BF16", chip=A2, out=[T(3), T(3, 5, 8)], match="200000 classes"),
        Refused(STEPS, WORDS, [-1, 1, 1], LENGTHS, 0, False, match="negative", status=UNSUPPORTED),
        Refused(T(16385, 3, 4), WORDS, [16385, 1, 1], LENGTHS, 0, False, match="above 16,384", status=UNSUPPORTED),
        Refused(*CTC, out=[T(1), T(3, 5, 5)], match="negLogLikelihoodOut has shape"),
        Refused(*CTC, out=[T(3), T(3, 5, 5)], chip=A2, match=r"must have shape \[3, 5, 8\]"),
    ],
)
ALPHA = T(3, 5, 5, high=0)
table(
    "CtcLossBackward",
    ctc_gradient,
    accepted("FLOAT DOUBLE", "FLOAT16 BF16"),
    [
        (T(3), STEPS, WORDS, [5, 3, 2], LENGTHS, T(3, low=0), ALPHA, 0, False),
        only_float(T(3), STEPS, WORDS, [3, 3, 2], LENGTHS, T(3, low=0), ALPHA, 0, False),
        only_float(T(3), *CTC[:4], T(values=[1, 2, inf]), ALPHA, 0, True),
    ],
    [
        Refused(T(3), T(5, 4), *CTC[1:4], T(3), ALPHA, 0, False, match="3 axes"),
        Refused(T(3), *CTC[:4], T(3), T(3, 5, 4), 0, False, match="logAlpha has shape"),
    ],
)
