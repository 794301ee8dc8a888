"""The routing operators' gradients, and permuting for a range of rows, against indexing in PyTorch and its autograd."""

from itertools import pairwise

import torch
from harness import UNSUPPORTED
from oracle import A2
from tables import Case, T, accepted, table

from cases.codes import Valid
from cases.expert_gates import FLOATS
from cases.expert_permuting import gradients, permuted, unpermuted
from cases.expert_routing import CHOSEN, FIRST, PLACES, first_version
from cases.variants import Call, indices, ints, singles

BEFORE_950 = accepted("", from_a2="FLOAT FLOAT16 BF16", not_on_950="FLOAT FLOAT16 BF16")


def first_quantised(x, numbers, chosen, active, scale, offset):
    rows, *others = first_version(x, numbers, chosen, active)
    return (rows.half() * scale + offset).round().clamp(-128, 127).to(torch.int8), *others


table("MoeInitRoutingQuant", first_quantised, BEFORE_950, [(*FIRST.inputs.values(), 40.0, 0.5)], gives=lambda _: "INT8")

DROPPED = indices(3, 1, -1, 0, -1, 2)
SUM = Call({"out": T(3, 5)}, grad=T(6, 5), places=PLACES, k=2, pads=0, active=0)
table(
    "MoeInitRoutingV2Grad",
    lambda grad, places, k, *_: unpermuted(grad.flatten(0, -2), places, torch.ones(3, k)),
    FLOATS,
    [
        SUM.first(),
        SUM.case("FLOAT", grad=T(2, 2, 5), places=DROPPED, pads=1),
        SUM.case("FLOAT", grad=T(4, 5), active=4),
    ],
    [
        SUM.refused("topK is 0", k=0),
        SUM.refused("must have 3 axes", pads=1),
        SUM.refused("gradExpandedX has shape", active=4),
        SUM.refused("must have 2 axes", UNSUPPORTED, grad=T(6, 5, 1)),
    ],
)


def finalize_gradients(grad, places, rows, weights, experts, bias, *options):
    def forward(rows, weights):
        sums = unpermuted(rows.flatten(0, -2), places, weights)
        return sums if bias is None else sums + (bias[experts.long()] * weights[..., None]).sum(1)

    return gradients(forward, grad, torch.zeros_like(grad) if rows is None else rows, weights)


BACK = Call(
    {"out": T(6, 5), "by_weight": T(3, 2)},
    grad=T(3, 5),
    places=PLACES,
    rows=T(6, 5),
    weights=T(3, 2),
    experts=CHOSEN,
    bias=T(4, 5),
    pads=0,
    active=0,
    count=0,
    capacity=0,
)
table(
    "MoeFinalizeRoutingV2Grad",
    finalize_gradients,
    FLOATS,
    [
        BACK.first(),
        BACK.case("FLOAT", places=DROPPED, rows=T(4, 1, 5), pads=1, count=4, capacity=1),
        BACK.case("FLOAT", grad=T(6, 5), rows=None, weights=None, experts=None, bias=None),
    ],
    [
        BACK.refused("expertIdxOptional is null", experts=None),
        BACK.refused("expertNum is 0", pads=1),
        BACK.refused("gradY has shape", grad=T(3)),
        BACK.refused("expandedXOptional has shape", active=4),
    ],
)


def permuted_range(x, chosen, probs, span, wanted, padded):
    rows, places = permuted(x, chosen, wanted if span is None else 0, padded)
    if span is None:
        return rows, places, None
    return rows[slice(*span)], places, probs.flatten()[places.argsort()][slice(*span)]


RANGE = Call(
    {"out": T(4, 5), "places": ints(6), "weights": T(4)},
    x=T(3, 5),
    chosen=CHOSEN,
    probs=T(3, 2),
    span=[1, 5],
    wanted=0,
    padded=False,
)
table(
    "MoeTokenPermuteWithEp",
    permuted_range,
    BEFORE_950,
    [RANGE.first(), RANGE.case("FLOAT", [A2], span=None, wanted=4)],
    [
        RANGE.refused("length of rangeOptional is 1", span=[1]),
        RANGE.refused("tokens has shape", x=T(3)),
        RANGE.refused(r"rangeOptional\[1\] is 7", span=[3, 7]),
        RANGE.refused("permuteTokensOut has shape", span=[0, 5]),
        RANGE.refused("unwritten", UNSUPPORTED, span=[4, 2]),
    ],
    exact=True,
)


def among_all(rows, span):
    return rows if span is None else torch.cat([torch.zeros(span[0], *rows.shape[1:]), rows])


GRAD = Call(
    {"out": T(3, 5), "by_probs": T(3, 2)}, grad=T(4, 5), places=PLACES, by_prob=T(4), k=2, span=[1, 5], padded=False
)
table(
    "MoeTokenPermuteWithEpGrad",
    lambda grad, places, by_prob, k, span, padded: (
        unpermuted(among_all(grad, span), places, torch.ones(3, k)),
        span and unpermuted(among_all(by_prob[:, None], span), places, None).reshape(3, k),
    ),
    BEFORE_950,
    [GRAD.first(), GRAD.case("FLOAT", [A2], span=None)],
    [
        GRAD.refused("must have 1 axes", by_prob=T(2, 2)),
        GRAD.refused("must have 2 axes", grad=T(4)),
        GRAD.refused("numTopk is 0", k=0),
        GRAD.refused("tokenGradOut has shape", UNSUPPORTED, k=3),
        GRAD.refused("probsGradOut has shape", UNSUPPORTED, by_probs=T(4)),
    ],
)
UNDO = Call({"out": T(3, 5)}, rows=T(4, 5), places=PLACES, probs=T(3, 2), k=2, span=[1, 5], padded=False, shape=None)
table(
    "MoeTokenUnpermuteWithEp",
    lambda rows, places, probs, k, span, *_: unpermuted(
        among_all(rows, span), places, torch.ones(3, k) if probs is None else probs
    ),
    BEFORE_950,
    [UNDO.first(), UNDO.case("FLOAT", [A2], probs=None), UNDO.case("FLOAT", [A2], span=None)],
    [UNDO.refused("numTopk is 513", k=513), UNDO.refused("probsOptional has shape", k=3)],
)
BOTH = Call(
    {"out": T(4, 5), "by_probs": T(3, 2)},
    grad=T(3, 5),
    places=PLACES,
    rows=T(4, 5),
    probs=T(3, 2),
    padded=False,
    shape=None,
    span=[1, -1],
    k=2,
)
table(
    "MoeTokenUnpermuteWithEpGrad",
    lambda grad, places, rows, probs, padded, shape, span, k: gradients(
        lambda x, p: unpermuted(among_all(x, span), places, torch.ones(3, k) if p is None else p), grad, rows, probs
    ),
    BEFORE_950,
    [BOTH.first(), BOTH.case("FLOAT", [A2], rows=T(6, 5), probs=None, span=None)],
    [
        BOTH.refused("sortedIndices has shape", places=ints(3, 2)),
        BOTH.refused("start is 5", span=[5, 1]),
        BOTH.refused("permutedTokensOptional is null", UNSUPPORTED, rows=None),
        BOTH.refused("must have 2 axes", UNSUPPORTED, grad=T(3)),
        BOTH.refused("probsGradOut has shape", UNSUPPORTED, by_probs=T(6)),
    ],
)


def added_products(x, weight, by_row, scale, ends, total, *options):
    """The second group's scales start on the row after the first one's."""
    for group, (start, end) in enumerate(pairwise([0, *ends.tolist()])):
        left, right = x[:, start:end], weight[start:end]
        if by_row.ndim == 3:
            left = left * by_row[:, group].repeat_interleave(32, 1)[:, : end - start]
            right = right * scale[group].T.repeat_interleave(32, 0)[: end - start]
        total[group] += left @ right * (1 if by_row.ndim == 3 else by_row[group] * scale[group])
    return total


def powers(*shape):
    return T(*shape, dtype="FLOAT8_E8M0", low=0.25, high=2)


ENDS = indices(40, 45, dtype="INT64")
added = Valid(
    "QuantGroupedMatmulInplaceAdd", T(1, 45), T(45, 3), powers(1, 2, 2), powers(2, 3, 2), ENDS, singles(2, 1, 3)
)
added = added.but(dtype="FLOAT8_E4M3FN")
table(
    added.name,
    added_products,
    accepted("", on_950="FLOAT8_E4M3FN FLOAT8_E5M2"),
    [
        added.everywhere(dense=True),
        Case(
            *[T(*shape, dtype="HIFLOAT8") for shape in ((1, 45), (45, 3))],
            singles(2),
            singles(2, 3),
            ENDS,
            singles(2, 1, 3),
            dense=True,
        ),
    ],
    [
        added.refused("groupSize is 32", groupSize=32),
        added.refused("scale2 is null", scale2=None),
        added.refused("x2 has format NCL", x2=T(45, 3, format="NCL")),
        added.refused("x1 has shape", x1=T(45)),
        added.refused("scale2 has shape", scale2=powers(1, 3, 2)),
        added.refused("must be transposed", x1=T(2, 45), scale1Optional=powers(2, 2, 2), yRef=singles(2, 2, 3)),
    ],
    gives=lambda swept: "FLOAT",
)
