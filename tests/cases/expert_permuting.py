"""Permuting tokens and back, against indexing in PyTorch and its autograd."""

import torch
from harness import INVALID, NULL, STEP_FAILED, UNSUPPORTED
from oracle import A2, A950, P310
from tables import T, accepted, table

from cases.expert_gates import FLOATS, FLOATS_WITH_310P
from cases.expert_routing import CHOSEN, PLACES
from cases.variants import Call, indices, ints


def gradients(function, grad, *inputs):
    leaves = [None if x is None else x.clone().requires_grad_() for x in inputs]
    function(*leaves).backward(grad)
    return tuple(None if x is None else x.grad for x in leaves)


def permuted(x, chosen, wanted, padded):
    order = chosen.flatten().argsort(stable=True)
    return x[order // (chosen.numel() // len(x))][: wanted or None], order.argsort()


PERMUTE = Call({"out": T(6, 5), "places": ints(6)}, x=T(3, 5), chosen=CHOSEN, wanted=0, padded=False)
table(
    "MoeTokenPermute",
    permuted,
    accepted("", from_a2="FLOAT FLOAT16 BF16 INT8"),
    [PERMUTE.first(), PERMUTE.case("FLOAT", [A2], chosen=indices(9, 2, 9, dtype="INT64"), wanted=-1)],
    [
        PERMUTE.refused("paddedMode is true", INVALID, A950, padded=True),
        PERMUTE.refused("paddedMode is 1", padded=True),
        PERMUTE.refused("activeNum is -1", chip=A950, wanted=-1),
        PERMUTE.refused("tokens has shape", x=T(3)),
        PERMUTE.refused("permuteTokensOut has shape", wanted=5),
    ],
    exact=True,
)


def unpermuted(rows, places, probs, *rest):
    terms = torch.cat([rows, torch.zeros(len(places), rows.shape[1])])[places.long()]
    return terms if probs is None else (terms.reshape(*probs.shape, -1) * probs[..., None]).sum(1)


SUM = Call({"out": T(3, 5)}, grad=T(5, 5), places=PLACES, k=2, padded=False)
table(
    "MoeTokenPermuteGrad",
    lambda grad, places, k, padded: unpermuted(grad, places, torch.ones(3, k)),
    FLOATS,
    [SUM.first()],
    [
        SUM.refused("paddedMode is true", INVALID, A950, padded=True),
        SUM.refused("experts for a token is 513", k=513),
        SUM.refused("out has shape", UNSUPPORTED, k=3),
    ],
)
UNPERMUTE = Call({"out": T(3, 128)}, rows=T(6, 128), places=PLACES, probs=T(3, 2), padded=False, shape=None)
UNREAD = T(values=[[torch.nan], [2], [3]])
table(
    "MoeTokenUnpermute",
    unpermuted,
    FLOATS_WITH_310P,
    [
        UNPERMUTE.first(),
        UNPERMUTE.case("FLOAT", rows=T(4, 3), probs=None),
        UNPERMUTE.case(
            "FLOAT",
            [A2],
            rows=UNREAD,
            places=indices(0, 2),
            probs=T(values=[[0, 0.5]]),
            reference=lambda *_: torch.tensor([[1.5]]),
        ),
    ],
    [
        UNPERMUTE.refused("paddedMode is true", INVALID, A950, padded=True),
        UNPERMUTE.refused("multiple of 128", chip=P310, rows=T(6, 5), out=T(3, 5)),
    ],
)
BACK = Call(
    {"out": T(5, 4), "by_probs": T(3, 2)},
    rows=T(5, 4),
    grad=T(3, 4),
    places=PLACES,
    probs=T(3, 2),
    padded=False,
    shape=None,
)
table(
    "MoeTokenUnpermuteGrad",
    lambda rows, grad, places, probs, *_: gradients(
        lambda x, p: unpermuted(x, places, p), grad, torch.zeros_like(grad) if rows is None else rows, probs
    ),
    FLOATS,
    [BACK.first(), BACK.case("FLOAT", [A2], rows=None, grad=T(6, 4), probs=None)],
    [
        BACK.refused("paddedMode is true", INVALID, A950, padded=True),
        BACK.refused("permuteTokens is null", NULL, rows=None),
        BACK.refused("the size of permutedTokensGradOut is 0", out=T(0, 4)),
        BACK.refused("probsGradOut has shape", chip=A950, by_probs=T(3, 3)),
    ],
)

ROUTING = indices([0, 1, 0, 1], [1, 1, 0, 0], [0, 1, 0, 1], dtype="BOOL")
CHOICES, SEATS = indices(1, 4, 0, 2, 3, 5), indices(1, 0, 0, 1, 0, 1, 0, 2)


def seats_of(routing, pads):
    """Each row's token and expert. With padding, the capacity is 2."""
    if not pads:
        return routing.T.nonzero().T.flip(0)
    return routing.T.byte().argsort(stable=True, descending=True)[:, :2].flatten(), torch.arange(8) // 2


def mapped(x, routing, probs, wanted, pads):
    tokens, experts = seats_of(routing, pads)
    return x[tokens], None if probs is None else probs[tokens, experts], tokens if pads else tokens.argsort(stable=True)


MAPPED = Call(
    {"out": T(6, 5), "weights": T(6), "order": ints(6)},
    x=T(3, 5),
    routing=ROUTING,
    probs=T(3, 4),
    wanted=6,
    pads=False,
)
table(
    "MoeTokenPermuteWithRoutingMap",
    mapped,
    FLOATS,
    [MAPPED.first(), MAPPED.case("FLOAT", wanted=9, pads=True), MAPPED.case("BF16")],
    [
        MAPPED.refused("permuteProbsOutOptional is null", NULL, weights=None),
        MAPPED.refused("probsOptional has shape", INVALID, probs=T(12)),
        MAPPED.refused("numOutTokens is 13", INVALID, wanted=13),
        MAPPED.refused("tokens has shape", STEP_FAILED, x=T(4, 5)),
        MAPPED.refused(
            "token is 513",
            STEP_FAILED,
            routing=ints(1, 513, dtype="INT8"),
            wanted=513,
            out=T(513, 5),
            weights=T(513),
        ),
    ],
    exact=True,
)


def mapped_gradients(grad, by_probs, listed, routing, experts, tokens, pads):
    return (
        gradients(lambda x: mapped(x, routing, None, 0, pads)[0], grad, torch.zeros(3, 5).double())[0],
        gradients(lambda p: mapped(grad, routing, p, 0, pads)[1], by_probs, torch.zeros(3, 4).double())[0],
    )


MAPPED_BACK = Call(
    {"out": T(3, 5), "by_probs": T(3, 4)},
    grad=T(6, 5),
    probs=T(6),
    listed=CHOICES,
    routing=ROUTING,
    experts=4,
    tokens=3,
    pads=False,
)
table(
    "MoeTokenPermuteWithRoutingMapGrad",
    mapped_gradients,
    FLOATS,
    [MAPPED_BACK.first(), MAPPED_BACK.case("FLOAT", grad=T(8, 5), probs=T(8), listed=SEATS, pads=True)],
    [
        MAPPED_BACK.refused("numExperts is 0", INVALID, experts=0),
        MAPPED_BACK.refused("routingMapOptional is null", NULL, routing=None),
        MAPPED_BACK.refused("must have 2 axes", INVALID, grad=T(6)),
        MAPPED_BACK.refused("tokensGradOut is DT_BFLOAT16", STEP_FAILED, out=T(3, 5, dtype="BF16")),
        MAPPED_BACK.refused("token is 0", STEP_FAILED, tokens=7),
        MAPPED_BACK.refused("tokensGradOut has shape", UNSUPPORTED, out=T(3, 4)),
    ],
)


def unmapped(rows, listed, routing, probs, pads, shape):
    tokens, experts = seats_of(routing, pads)
    weights = torch.ones(len(rows)) if probs is None else probs[tokens, experts]
    out, (owners, order) = torch.zeros(3, 5).double(), tokens.sort(stable=True)
    weighted = out.index_add(0, tokens, rows * weights[:, None])
    return weighted, order, owners, None if probs is None else weights if pads else weights[order]


UNMAPPED = Call(
    {"out": T(3, 5), "order": ints(6), "owners": ints(6), "weights": T(6)},
    rows=T(6, 5),
    listed=CHOICES,
    routing=ROUTING,
    probs=T(3, 4),
    pads=False,
    shape=None,
)
table(
    "MoeTokenUnpermuteWithRoutingMap",
    unmapped,
    FLOATS,
    [UNMAPPED.first(), UNMAPPED.case("FLOAT", rows=T(8, 5), listed=SEATS, pads=True), UNMAPPED.case("BF16")],
    [
        UNMAPPED.refused("restoreShapeOptional is null", NULL, probs=None),
        UNMAPPED.refused("must have 2 axes", INVALID, rows=T(6)),
        UNMAPPED.refused("routingMapOptional is DT_INT32", STEP_FAILED, routing=ints(3, 4)),
        UNMAPPED.refused("probsOptional has shape", STEP_FAILED, probs=T(12)),
        UNMAPPED.refused("token is 0", STEP_FAILED, out=T(7, 5)),
        UNMAPPED.refused("routingMapOptional is null", UNSUPPORTED, routing=None),
        UNMAPPED.refused("unpermutedTokens has shape", UNSUPPORTED, out=T(3, 4)),
    ],
)
UNMAPPED_BACK = Call(
    {"out": T(6, 5), "by_probs": T(3, 4)},
    grad=T(3, 5),
    order=CHOICES,
    owners=CHOICES,
    routing=ROUTING,
    rows=T(6, 5),
    probs=T(3, 4),
    pads=False,
    shape=None,
)
BY_TOKEN = {"order": indices(1, 2, 4, 6, 0, 3, 5, 7), "owners": indices(0, 0, 0, 0, 1, 1, 1, 2)}
table(
    "MoeTokenUnpermuteWithRoutingMapGrad",
    lambda grad, order, owners, routing, rows, probs, pads, shape: gradients(
        lambda x, p: unmapped(x, None, routing, p, pads, None)[0], grad, rows, probs
    ),
    FLOATS,
    [UNMAPPED_BACK.first(), UNMAPPED_BACK.case("FLOAT", rows=T(8, 5), pads=True, **BY_TOKEN)],
    [
        UNMAPPED_BACK.refused("permutedTokensOptional is null", rows=None),
        UNMAPPED_BACK.refused("must have 2 axes", grad=T(3)),
        UNMAPPED_BACK.refused("number of tokens is 0", grad=T(0, 5)),
        UNMAPPED_BACK.refused("expert or token is 6", grad=T(1, 5)),
        UNMAPPED_BACK.refused("permuteTokenId has shape", owners=ints(5)),
    ],
)
