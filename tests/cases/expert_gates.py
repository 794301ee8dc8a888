"""Choosing experts, against PyTorch's top-k and autograd."""

import torch
from harness import INVALID
from oracle import A2, A950
from tables import T, accepted, table

from cases.variants import Call, indices, ints, singles

FLOATS = accepted("", from_a2="FLOAT FLOAT16 BF16")
FLOATS_WITH_310P = accepted("", from_a2="FLOAT FLOAT16 BF16", on_310p="FLOAT FLOAT16")


def best(scores, k):
    values, order = scores.sort(stable=True, descending=True)
    return values[..., :k], order[..., :k]


def gate(x, bias, ids, by_id, k, kept, groups, sums, renorm, norm, flag, factor, eps):
    scores = [x.softmax(1), x.sigmoid(), torch.nn.functional.softplus(x).sqrt(), x.sigmoid()][norm]
    merits = (scores if bias is None else scores + bias).reshape(len(x), groups, -1).clone()
    for row in merits:
        row[best(best(row, 1 + sums)[0].sum(1), groups)[1][kept:]] = -torch.inf
    experts = best(merits.flatten(1), k)[1] if ids is None else by_id[ids.long()].long()
    weights = scores.gather(1, experts)
    if renorm or norm in (1, 2):
        weights = weights / (weights.sum(1, keepdim=True) + eps)
    return weights * factor, experts, scores * flag


OPTIONS = {"k": 3, "kept": 1, "groups": 1, "sums": 0, "renorm": 0, "norm": 0, "flag": False, "factor": 2.5, "eps": 0.01}
OUTPUTS = {"y": T(3, 3), "experts": ints(3, 3), "scores": singles(3, 12)}
GATE = Call(OUTPUTS, x=T(3, 12), bias=None, **OPTIONS)
table(
    "MoeGatingTopK",
    lambda x, bias, *rest: gate(x, bias, None, None, *rest),
    FLOATS,
    [
        GATE.first(),
        GATE.case("FLOAT", bias=T(12, low=0, high=1), kept=2, groups=4, sums=1, norm=1, flag=True),
        GATE.case("FLOAT", [A950], kept=2, groups=3, norm=2),
        GATE.case("FLOAT", [A950], norm=3, renorm=1),
    ],
    [
        GATE.refused("x has shape", x=T(12)),
        GATE.refused("normType is 3", norm=3),
        GATE.refused("must divide the 12 experts", groups=5),
        GATE.refused("padded to a multiple of 32", x=T(3, 256), groups=128),
        GATE.refused("k is 3, but here must be from 1 to 2", groups=6),
        GATE.refused("biasOptional has shape", bias=T(11)),
        GATE.refused("expertIdxOut is DT_INT64", INVALID, experts=ints(3, 3, dtype="INT64")),
    ],
)
HASHED = Call(OUTPUTS, x=T(3, 12), bias=None, ids=indices(1, 0, 1), table=indices([7, 0, 3], [2, 11, 5]), **OPTIONS)
table("MoeGatingTopKV2", gate, FLOATS, [HASHED.first()], [HASHED.refused("tid2eidOptional needs", groups=2)])


def softmax_gate(x, finished, k, renorm=0, flag=False):
    weights, experts = best(x if renorm else x.softmax(-1), k)
    experts = experts if finished is None else experts.masked_fill(finished[..., None], x.shape[-1])
    return weights.softmax(-1) if renorm else weights, experts, x.softmax(-1) if flag else None


SOFTMAX = Call({"y": T(3, 2), "experts": ints(3, 2), "rows": ints(3, 2)}, x=T(3, 12), finished=None, k=2)
FINISHED = indices([True, False], [False, False], [False, True], dtype="BOOL")
table(
    "MoeGatingTopKSoftmax",
    lambda x, *rest: (
        *softmax_gate(x, *rest)[:2],
        torch.arange(x[..., :2].numel()).reshape(2, -1).T.reshape(*x.shape[:-1], 2),
    ),
    FLOATS_WITH_310P,
    [SOFTMAX.first(), SOFTMAX.case("FLOAT", x=T(3, 2, 5), finished=FINISHED)],
    [
        SOFTMAX.refused("2 or 3 axes", x=T(12)),
        SOFTMAX.refused("k is 13", k=13),
        SOFTMAX.refused("finishedOptional has shape", finished=FINISHED),
    ],
)
SECOND = Call({"y": T(3, 2), "experts": ints(3, 2), "scores": None}, **SOFTMAX.inputs, renorm=0, flag=True)
table(
    "MoeGatingTopKSoftmaxV2",
    softmax_gate,
    FLOATS,
    [SECOND.first(), SECOND.case("FLOAT", [A2], renorm=1, flag=False)],
    [
        SECOND.refused("renorm is 2", renorm=2),
        SECOND.refused("needs a softmaxResultOutOptional"),
        SECOND.refused("softmaxResultOutOptional is DT_FLOAT16", INVALID, scores=T(3, 12)),
    ],
)


def gate_gradient(scores, grad, experts, renorm, norm, factor, eps):
    x = scores.logit().requires_grad_()
    weights = x.sigmoid().gather(1, experts.long())
    return torch.autograd.grad(weights / (weights.sum(1, keepdim=True) + eps) * factor, x, grad)[0]


BACKWARD = Call(
    {"out": T(2, 5)},
    scores=singles(2, 5, low=0.1, high=0.9),
    grad=T(2, 3),
    experts=indices([4, 0, 2], [1, 2, 3]),
    renorm=0,
    norm=1,
    factor=2.5,
    eps=0.01,
)
table(
    "MoeGatingTopKBackward",
    gate_gradient,
    FLOATS,
    [BACKWARD.first()],
    [
        BACKWARD.refused("gradY has shape", grad=T(6)),
        BACKWARD.refused("normType is 0", norm=0),
        BACKWARD.refused("out has shape", out=T(2, 4)),
    ],
)
