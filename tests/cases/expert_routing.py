"""Sending tokens to their experts and back, against loops over the tokens."""

import math

import ml_dtypes
import numpy as np
import torch
from harness import INVALID, UNSUPPORTED
from oracle import A2, A950, NUMPY, P310
from tables import T, accepted, table

from cases.expert_gates import FLOATS, FLOATS_WITH_310P
from cases.variants import Call, indices, ints, singles

CHOSEN = indices([3, 1], [1, 0], [1, 3])


def route(chosen, active=0, capacity=0, experts=4, pads=0, span=None):
    """By row, its choice or None; by choice, its row or -1; and each active expert's count."""
    flat = chosen.flatten().tolist()
    queues = [[n for n, e in enumerate(flat) if e == expert] for expert in range(*span or (0, experts or 4))]
    rows = [n for queue in queues for n in ((queue + [None] * capacity)[:capacity] if pads else queue)]
    places = torch.tensor([rows.index(n) if n in rows else -1 for n in range(len(flat))])
    rows = rows if pads else (rows + [None] * len(flat))[: active if active > 0 else len(flat)]
    return rows, places, torch.tensor([len(queue) for queue in queues])


def picked(x, rows, k=2):
    return torch.stack([torch.zeros_like(x[0]) if n is None else x[n // k] for n in rows])


def first_version(x, numbers, chosen, active):
    experts, order = chosen.flatten().sort(stable=True)
    sources = numbers.flatten()[order].long()
    return x[sources % len(x)][: active * 2], sources.argsort(), experts


FIRST = Call(
    {"out": T(4, 5), "places": ints(6), "experts": ints(6)},
    x=T(3, 5),
    numbers=indices([0, 3], [1, 4], [2, 5]),
    chosen=CHOSEN,
    active=2,
)
table(
    "MoeInitRouting",
    first_version,
    FLOATS,
    [FIRST.first()],
    [
        FIRST.refused("x has shape", x=T(3)),
        FIRST.refused("activeNum is -1", active=-1),
        FIRST.refused("expandedXOut has shape", active=3),
    ],
    exact=True,
)


def second_version(x, chosen, active, capacity, experts, pads, counting, flag):
    rows, places, counts = route(chosen, active, capacity, experts, pads)
    out = picked(x, rows).reshape(*((experts, capacity) if pads else (-1,)), x.shape[1])
    return out, places, [None, counts.cumsum(0), counts][0 if pads else counting], counts if pads and flag else None


OPTIONS = {"active": 0, "capacity": 0, "experts": 4, "pads": 0, "counting": 1, "flag": False}
OUTPUTS = {"out": T(6, 32), "places": ints(6), "counts": ints(4), "before": None}
SECOND = Call(OUTPUTS, x=T(3, 32), chosen=CHOSEN, **OPTIONS)
table(
    "MoeInitRoutingV2",
    second_version,
    FLOATS_WITH_310P,
    [SECOND.first(), SECOND.case("FLOAT", active=4, counting=2), SECOND.case("FLOAT", capacity=2, pads=1, flag=True)],
    [
        SECOND.refused("expertIdx has shape", chosen=ints(3)),
        SECOND.refused("expertCapacity is 4", pads=1, capacity=4),
        SECOND.refused("multiple of 32", chip=P310, x=T(3, 5)),
        SECOND.refused("required by its flag", counts=None),
        SECOND.refused("expandedXOut has shape", active=4),
    ],
    exact=True,
)


def as_dtype(values, name):
    top = {"INT8": 127, "INT4": 7, "HIFLOAT8": 32768}.get(name) or float(ml_dtypes.finfo(NUMPY[name]).max)
    values = values.nan_to_num(0).clamp(-top - name.startswith("INT"), top).float()
    values = values.round() if name.startswith("INT") else values
    return torch.from_numpy(values.numpy().astype(NUMPY[name]).astype(np.float64))


def by_row(rows, name="INT8"):
    """Codes with a scale for each row."""
    scales = rows.abs().amax(-1) / as_dtype(torch.tensor(1e9), name)
    return as_dtype(rows / scales[..., None], name), scales


def by_block(rows, name, block, rounded):
    """Codes with a scale for each block of a row, which `rounded` gives from its peak and the largest code."""
    top = as_dtype(torch.tensor(1e9), name)
    scales = torch.stack([rounded(part.abs().amax(-1), top) for part in rows.split(block, -1)], -1)
    return as_dtype(rows / scales.repeat_interleave(block, -1)[..., : rows.shape[-1]], name), scales


def power_above(peak, top):
    return (peak / top).log2().ceil().exp2()


def power_below(peak, top):
    return (peak.log2().floor() - math.floor(math.log2(top))).exp2()


def coded(x, chosen, scale, offset, mode, rows, first=0):
    values = picked(x, rows)
    if mode == 0:
        return as_dtype(picked((x.half() * scale.half() + offset.half()).double(), rows), "INT8"), None
    if scale is not None and mode > 0:
        owners = [0 if n is None or len(scale) == 1 else chosen.flatten()[n] - first for n in rows]
        values = values * scale[torch.tensor(owners)].reshape(len(rows), -1)
    return {
        -1: lambda: (values, None if scale is None else picked(scale, rows)),
        1: lambda: by_row(values),
        3: lambda: (by_block(values, "FLOAT8_E4M3FN", 32, power_above)[0], None),
        4: lambda: by_block(values, "FLOAT8_E5M2", 128, power_above),
        7: lambda: (as_dtype(values, "HIFLOAT8"), None),
        9: lambda: (by_block(values, "FLOAT4_E2M1", 32, power_below)[0], None),
        12: lambda: (by_block(values, "FLOAT8_E4M3FN", 128, torch.div)[0], None),
        13: lambda: by_row(values, "INT4"),
    }[mode]()


def quantised_version(x, chosen, scale, offset, *rest):
    out, *others = second_version(x, chosen, *rest[:-1])
    codes, scales = coded(x, chosen, scale, offset, rest[-1], route(chosen, *rest[:4])[0])
    return codes.reshape(out.shape), *others, scales


QUANTISED = Call(
    {**OUTPUTS, "out": ints(6, 32, dtype="INT8"), "scales": singles(6)},
    **{"x": T(3, 32), "chosen": CHOSEN, "scale": singles(4, 32), "offset": None, **OPTIONS, "mode": 1},
)
table(
    "MoeInitRoutingQuantV2",
    quantised_version,
    FLOATS,
    [QUANTISED.first(), QUANTISED.case("FLOAT", scale=singles(1), offset=singles(1), mode=0, capacity=2, pads=1)],
    [
        QUANTISED.refused("expandedXOut has shape", active=4),
        QUANTISED.refused("quantMode is 2", mode=2),
        QUANTISED.refused("offsetOptional is null", mode=0),
        QUANTISED.refused("scaleOptional has shape", scale=singles(3, 32)),
        QUANTISED.refused("needs a dynamicQuantScaleOutOptional", scales=None),
    ],
    gives=lambda dtype: "INT8",
)


def third_version(x, chosen, scale, offset, active, capacity, experts, pads, counting, flag, mode, span, sources):
    rows, places, counts = route(chosen, active, capacity, experts, pads, span)
    first = span[0] if span else 0
    out, scales = coded(x, chosen, scale, offset, mode, rows, first)
    pairs = [[first + n, count] for n, count in enumerate(counts.tolist()) if count] + [[0, 0]] * experts
    return (
        out.reshape(experts, capacity, -1) if pads else out,
        torch.tensor(rows) if sources else places,
        [counts.cumsum(0), counts, torch.tensor(pairs[:experts])][counting],
        scales,
    )


THIRD = Call(
    {"out": T(6, 6), "places": ints(6), "counts": ints(3, dtype="INT64"), "scales": singles(6)},
    **{"x": T(3, 6), "chosen": CHOSEN, "scale": None, "offset": None, **OPTIONS, "flag": True},
    mode=-1,
    span=[1, 4],
    sources=0,
)
table(
    "MoeInitRoutingV3",
    third_version,
    accepted("", from_a2="FLOAT FLOAT16 BF16 INT8", on_950="HIFLOAT8 FLOAT8_E5M2 FLOAT8_E4M3FN FLOAT4_E2M1"),
    [
        THIRD.first(),
        THIRD.case("FLOAT", scale=singles(3), counting=0, span=None, sources=1),
        THIRD.case(
            "FLOAT",
            chosen=indices((4, 0), (3, 1), (2, 1)),
            experts=5,
            span=[1, 3],
            sources=1,
            reference=lambda *_: (None, torch.tensor([3, 5, 4, 2, 0, 1]), None, None),
        ),
        THIRD.case("FLOAT", gives="INT8", scale=singles(3, 6), mode=1, counting=2),
        THIRD.case("FLOAT", [A2], gives="INT8", mode=1, pads=1, capacity=2, span=[]),
        THIRD.case("BF16", [A950], gives="FLOAT8_E4M3FN", x=T(3, 40), mode=3),
        THIRD.case("BF16", [A950], gives="FLOAT8_E5M2", mode=4),
        THIRD.case("FLOAT", [A950], gives="HIFLOAT8", scale=singles(1), mode=7),
        THIRD.case("BF16", [A950], gives="FLOAT4_E2M1", mode=9),
        THIRD.case("FLOAT", [A950], gives="FLOAT8_E4M3FN", mode=12),
        THIRD.case("FLOAT", [A950], gives="INT4", scale=singles(1, 6), mode=13),
    ],
    [
        THIRD.refused("x has shape", x=T(3)),
        THIRD.refused("quantMode is 10", chip=A950, mode=10),
        THIRD.refused("a start and an end", span=[1]),
        THIRD.refused("end of the active experts is 5", span=[1, 5]),
        THIRD.refused("needs expertTokensNumFlag", chip=A950, flag=False),
        THIRD.refused("an even number", chip=A950, dtype="FLOAT4_E2M1", x=T(3, 5)),
        THIRD.refused("expertTokensCountOrCumsumOut has shape", counting=2),
        THIRD.refused("expandedXOut is DT_FLOAT16", UNSUPPORTED, mode=1),
        THIRD.refused("x is DT_INT8", UNSUPPORTED, dtype="INT8", mode=1),
    ],
)

COUNTING = Call({"out": ints(5)}, x=indices(0, 0, 2, 3, 3, 3, dtype=None), count=5)
table(
    "MoeComputeExpertTokens",
    lambda x, count: torch.searchsorted(x.contiguous(), torch.arange(count), right=True),
    accepted("", from_a2="INT32"),
    [COUNTING.first()],
    [
        COUNTING.refused("numExperts is 2049", dtype="INT32", count=2049),
        COUNTING.refused("out has shape", dtype="INT32", count=4),
    ],
)


def regrouped(tokens, counts, scales, counting, lists_places):
    experts = torch.arange(counts.shape[1]).repeat(len(counts)).repeat_interleave(counts.flatten())
    order = experts.argsort(stable=True)
    moved = None if scales is None else scales[order]
    return tokens[order], moved, order.argsort() if lists_places else order, counts.sum(0)


REROUTING = Call(
    {"out": T(7, 4), "moved": singles(7), "order": ints(7), "sums": ints(3)},
    x=T(7, 4),
    counts=indices([2, 0, 1], [1, 2, 1]),
    scales=singles(7),
    counting=1,
    places=0,
)
table(
    "MoeReRouting",
    regrouped,
    accepted("", from_a2="FLOAT16 BF16 INT8", on_950="HIFLOAT8 FLOAT8_E5M2 FLOAT8_E4M3FN FLOAT4_E2M1 FLOAT4_E1M2"),
    [REROUTING.first(), REROUTING.case("INT8", [A950], scales=None, places=1)],
    [
        REROUTING.refused("tokens has shape", x=T(7)),
        REROUTING.refused("idxType is 1", places=1),
        REROUTING.refused("perTokenScalesOptional has shape", scales=singles(6)),
    ],
    exact=True,
)


def finalized(rows, places, first, second, bias, weights, experts, *rest):
    x, a, b, v, mode, zero, copy, constant, k = (
        (*[None] * 4, *rest, *[None] * 3, 1) if len(rest) == 1 else (*rest, 1)[:9]
    )
    k = k if weights is None else weights.shape[1]
    places = places.reshape(-1, k) if mode >= 2 else places.reshape(k, -1).T
    rows = rows.flatten(0, -2)
    out = sum((each for each in (first, second) if each is not None), torch.zeros(len(places), rows.shape[1]).double())
    for (token, choice), place in np.ndenumerate(places.numpy()):
        expert = -1 if experts is None else int(experts[token, choice])
        term = rows[place] * (place >= 0)
        if copy and expert in range(*copy):
            term = x[token]
        if constant and expert in range(*constant):
            term = a[expert - constant[0]] * x[token] + (b * v)[expert - constant[0]]
        if not (zero and expert in range(*zero)):
            term = term if bias is None else term + bias[expert]
            out[token] += term * (1 if weights is None else weights[token, choice])
    return out


PLACES = indices(4, 1, 2, 0, 3, 5)
TERMS = {"rows": T(6, 32), "places": PLACES, "first": None, "second": None, "bias": None, "weights": T(3, 2)}
FINAL = Call({"out": T(3, 32)}, **TERMS, experts=None, mode=2)
WHOLE = {"first": T(3, 32), "second": T(3, 32), "bias": T(4, 32), "experts": CHOSEN}
table(
    "MoeFinalizeRouting",
    lambda rows, x1, x2, bias, weights, places, experts: finalized(rows, places, x1, x2, bias, weights, experts, 0),
    accepted("", from_a2="FLOAT FLOAT16 BF16", not_on_950="FLOAT FLOAT16 BF16"),
    [(T(6, 4), T(3, 4), None, T(4, 4), T(3, 2), PLACES, CHOSEN)],
)
table(
    "MoeFinalizeRoutingV2",
    finalized,
    FLOATS_WITH_310P,
    [FINAL.first(), FINAL.case("FLOAT", rows=T(4, 2, 32), places=indices(6, 2, 3, 0, -1, 7), mode=1, **WHOLE)],
    [
        FINAL.refused("dropPadMode is 4", mode=4),
        FINAL.refused("must have 3 axes", mode=3),
        FINAL.refused("experts for a token is 2", bias=T(1, 32)),
        FINAL.refused("x1Optional is given", chip=P310, first=T(3, 32)),
        FINAL.refused("multiple of 32", chip=P310, rows=T(6, 5)),
        FINAL.refused("x1Optional is null", second=T(3, 32)),
        FINAL.refused("expandedX has shape", rows=T(5, 32)),
        FINAL.refused("scalesOptional is DT_FLOAT;", INVALID, weights=singles(3, 2)),
    ],
)
SPECIAL = Call(
    FINAL.outputs,
    **{**TERMS, "experts": None, "x": None, "a": None, "b": None, "v": None},
    mode=2,
    zero=None,
    copy=None,
    constant=None,
)
RANGES = {"x": T(3, 32), **dict.fromkeys("abv", T(2, 32)), "zero": [0, 1], "copy": [1, 2], "constant": [2, 4]}
table(
    "MoeFinalizeRoutingV3",
    finalized,
    FLOATS_WITH_310P,
    [SPECIAL.first(), SPECIAL.case("FLOAT", **WHOLE, **RANGES)],
    [SPECIAL.refused("overlap no other", **WHOLE, **{**RANGES, "zero": [0, 2]})],
)
table("MoeFinalizeRoutingV4", finalized, FLOATS_WITH_310P, [(*SPECIAL.but(weights=None).inputs.values(), 2)])
