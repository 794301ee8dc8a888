"""The cross entropy over a vocabulary that is split among devices."""

import numpy as np
import torch
from oracle import A2, A3, A950, CHIPS
from tables import Case, Refused, T, accepted, table

HALVES_ON_A2 = {chip: {"FLOAT16", "BF16"} if chip in (A2, A3) else set() for chip in CHIPS}


def floats(*shape, **options):
    return T(*shape, dtype="FLOAT", **options)


def whole(values, dtype="INT64"):
    return T(dtype=dtype, values=values)


def eighths(rows, columns, seed):
    """Their products and sums are exact, so it does not matter whether the logits are rounded."""
    return T(values=np.random.default_rng(seed).integers(-4, 5, (rows, columns)) / 8)


def refused(*arguments, **options):
    return Refused(*arguments, **{"chip": A2, "dtype": "FLOAT16"} | options)


def statistics(x, weight, target, start, end):
    logits, is_here = x @ weight.T, (start <= target) & (target < end)
    places = (target - start) * is_here
    shifted = logits - logits.amax(1, keepdim=True)
    mask = torch.from_numpy(~np.packbits(is_here.numpy(), bitorder="little"))
    predicted = shifted[range(len(x)), places.long()] * is_here
    return logits.amax(1), shifted.exp().sum(1), predicted, mask, places, logits


X, WEIGHT, TARGETS = eighths(11, 6, 0), eighths(5, 6, 1), [9, 10, 14, 15, 12, -100, 11, 13, 0, 10, 99]
CALL, MASK = (X, WEIGHT, whole(TARGETS), 0, 5), T(2, dtype="UINT8")


def outputs(first=None, mask=MASK):
    return [first or floats(11), floats(11), floats(11), mask, T(11, dtype="INT64"), None]


table(
    "FusedLinearOnlineMaxSum",
    statistics,
    HALVES_ON_A2,
    [
        (X, WEIGHT, whole(TARGETS), 10, 15),
        Case(X, WEIGHT, whole(TARGETS, "INT32"), 0, 0, out="FLOAT FLOAT FLOAT UINT8 INT32 -"),
    ],
    [
        refused(X, WEIGHT, floats(11), 0, 5, match="target is DT_FLOAT"),
        refused(*CALL, out=outputs(T(11)), match="is DT_FLOAT16"),
        refused(*CALL, out=outputs(mask=T(2, dtype="BOOL")), match="is DT_BOOL"),
        refused(*CALL, out=outputs(floats(12)), match=r"must have shape \[11\]"),
        refused(T(11), *CALL[1:], match="input has shape"),
        refused(X, T(5), *CALL[2:], match="weight has shape"),
        refused(X, T(0, 6), whole(TARGETS), 0, 0, match="at least one row"),
        refused(T(1, 65535), T(1, 65535), whole([0]), 0, 1, match="at most 65534"),
        refused(X, T(5, 7), whole(TARGETS), 0, 5, match="weight has shape"),
        refused(X, WEIGHT, whole([0]), 0, 5, match="target has shape"),
        refused(X, WEIGHT, whole(TARGETS), -1, 5, match="vocabStartIndex is -1"),
        refused(X, WEIGHT, whole(TARGETS), 6, 5, match="vocabStartIndex is 6"),
    ],
    idle=accepted("FLOAT16 BF16"),
    gives=lambda dtype: "FLOAT",
)


def loss(largest, total, predicted, smoothing, x, weight, logits):
    softmax = None if logits is None else (logits - largest[:, None] - total.log()[:, None]).exp()
    return total.log() - predicted, softmax


ROWS = floats(3, low=0, high=1), floats(3, low=1), floats(3, high=0)
table(
    "FusedCrossEntropyLossWithMaxSum",
    loss,
    accepted("", "FLOAT FLOAT16 BF16"),
    [(*ROWS, 0.0, None, None, T(3, 37, high=0)), Case(*ROWS, 0.0, None, None, None, out="FLOAT -", dtypes="FLOAT")],
    [
        Refused(*ROWS, 0.0, None, None, T(3, 5), out=[T(3), None], status=161001, match="softMaxOutOptional is null"),
        Refused(T(3, dtype="FLOAT16"), *ROWS[1:], match="logitsMax is DT_FLOAT16"),
        Refused(floats(3, 1), *ROWS[1:], match="logitsMax has shape"),
        Refused(*ROWS[:2], floats(4), match="predictedLogits has shape"),
        Refused(*ROWS, 0.0, None, None, T(3, 5), out=[T(3), T(3, 5, dtype="BF16")], match="Optional is DT_BFLOAT16"),
        Refused(*ROWS, 0.0, None, None, T(3), match="must have 2 axes"),
        Refused(*ROWS, 0.0, None, None, T(3, 5), out=[T(3), T(3, 6)], match="softMaxOutOptional has shape"),
        Refused(*ROWS, 0.1, match="labelSmoothing"),
        Refused(*ROWS, 0.0, None, None, T(4, 5), status=207000, match="has 4 rows"),
    ],
    idle=accepted("FLOAT FLOAT16 BF16"),
    gives=lambda dtype: "FLOAT",
)


def gradients(grad, x, weight, mask, target, smoothing, largest, total, softmax):
    """Of a loss whose gradient by the logits is the softmax less the target."""
    if mask.dtype == torch.uint8:
        mask = torch.from_numpy(np.unpackbits(mask.numpy(), bitorder="little")[: len(x)] == 1)
    x, weight = x.clone().requires_grad_(), weight.clone().requires_grad_()
    logits = x @ weight.T
    spread = (logits - largest[:, None]).exp() / total[:, None] if softmax is None else logits * softmax
    losses = spread.sum(1) - logits[range(len(x)), target.long()] * ~mask
    return torch.autograd.grad(losses, (x, weight), grad)


GRAD, BITS, PLACES = floats(11, low=-1, high=1), whole([0b10100101, 0b100], "UINT8"), whole([0, 1, 2, 3, 4] * 2 + [1])
SAVED = 0.0, floats(11, low=0, high=1), floats(11, low=2), None
SOFTMAX = 0.0, None, None, floats(11, 128, low=0, high=2**-6)
table(
    "FusedLinearCrossEntropyLossGrad",
    gradients,
    HALVES_ON_A2,
    [
        (GRAD, X, WEIGHT, BITS, PLACES, *SAVED),
        (GRAD, X, eighths(128, 6, 2), T(11, dtype="BOOL"), T(11, dtype="INT32", low=0, high=127), *SOFTMAX),
    ],
    [
        refused(GRAD, X, WEIGHT, BITS, PLACES, 0.0, GRAD, status=161001, match="softmaxOptional is null"),
        refused(T(11), X, WEIGHT, BITS, PLACES, *SAVED, match="grad is DT_FLOAT16"),
        refused(GRAD, X, WEIGHT, GRAD, PLACES, *SAVED, match="targetMask is DT_FLOAT"),
        refused(GRAD, X, WEIGHT, BITS, GRAD, *SAVED, match="maskedTarget is DT_FLOAT"),
        refused(floats(11, format="NCL"), X, WEIGHT, BITS, PLACES, *SAVED, match="must have ND"),
        refused(GRAD, X, WEIGHT, BITS, PLACES, 0.1, *SAVED[1:], match="labelSmoothing"),
        refused(GRAD, T(11), WEIGHT, BITS, PLACES, *SAVED, match="must have 2 axes"),
        refused(GRAD, X, T(5, 7), BITS, PLACES, *SAVED, match="weight has shape"),
        refused(GRAD, X, T(127, 6), BITS, PLACES, *SOFTMAX, match="128 or more"),
        refused(GRAD, X, WEIGHT, whole([0], "UINT8"), PLACES, *SAVED, match="8 bits"),
        refused(GRAD, X, WEIGHT, T(12, dtype="BOOL"), PLACES, *SAVED, match="targetMask has shape"),
        refused(GRAD, X, WEIGHT, BITS, PLACES, *SAVED, chip=A950, status=361001, match="no kernel"),
    ],
)
