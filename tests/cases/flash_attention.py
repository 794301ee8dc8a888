"""FlashAttentionScore and its gradient. Arguments go by their short names, so that all versions share the cases."""

import math
from functools import partial
from types import SimpleNamespace

import numpy as np
import torch
from harness import INVALID, NULL, TILING, UNSUPPORTED, meta
from oracle import A2, A950, P310
from tables import Case, Refused, T, accepted, table

from cases.attention import ALL, TRIANGLE

LARGEST = float(np.finfo("f4").max)
_FORWARD, _BACKWARD = "q k v pse bits padding mask", "q k v dy pse bits padding mask peak total weights result"
_NUMBERS, _STARTS = "scale keep before after heads layout", "q_start kv_start"
_EXTRA = "q_rope k_rope q_scale k_scale v_scale"
ORDERS = {
    "FlashAttentionScore": f"{_FORWARD} prefix {_NUMBERS} precise sparse",
    "FlashAttentionScoreV2": f"{_FORWARD} prefix {_STARTS} {_NUMBERS} precise sparse kind",
    "FlashAttentionScoreV3": f"{_FORWARD} sink prefix {_STARTS} {_NUMBERS} precise sparse kind",
    "FlashAttentionScoreV4": f"{_FORWARD} {_EXTRA} sink prefix q_lengths kv_lengths {_STARTS} {_NUMBERS} precise "
    "sparse out_dtype kind other_layout seed offset",
    "FlashAttentionScoreGrad": f"{_BACKWARD} prefix {_NUMBERS} precise sparse",
    "FlashAttentionScoreGradV2": f"{_BACKWARD} prefix {_STARTS} {_NUMBERS} precise sparse kind",
    "FlashAttentionScoreGradV3": f"{_BACKWARD} sink prefix {_STARTS} {_NUMBERS} precise sparse kind",
    "FlashAttentionScoreGradV4": f"{_BACKWARD} sink {_EXTRA} dy_scale o_scale prefix q_lengths kv_lengths {_STARTS} "
    f"{_NUMBERS} other_layout precise sparse kind seed offset out_dtype",
}
DEFAULTS = dict.fromkeys(" ".join(ORDERS.values()).split()) | {"scale": 0.3, "keep": 1.0, "before": ALL, "after": ALL}
DEFAULTS |= {"precise": 0, "sparse": 0, "kind": 1, "out_dtype": 0, "other_layout": "", "seed": 0, "offset": 0}


def _as_bnsd(x, layout, heads):
    x = x.transpose(0, 1) if layout == "SBH" else x
    x = x.unflatten(-1, (heads, x.shape[-1] // heads)) if "H" in layout else x
    return x if layout == "BNSD" else x.transpose(1, 2)


def _in_layout(x, layout):
    x = x if layout == "BNSD" else x.transpose(1, 2)
    return x.transpose(0, 1).flatten(2) if layout == "SBH" else x.flatten(2) if layout == "BSH" else x


def _shifted(products, a, ahead):
    if a.pse is None:
        return products * a.scale
    if a.kind >= 2:
        distance = (ahead + (a.kv_start[0] - a.q_start[0] if a.q_start else 0)).abs().double()
        return products * a.scale - a.pse[..., None, None] * (distance.sqrt() if a.kind == 3 else distance)
    pse = a.pse if a.pse.shape[2] in (1, len(ahead)) else a.pse[:, :, -1, (ahead - 1).clamp(max=-1)]
    return (products + pse) * a.scale if a.kind else products * a.scale + pse


def _masked(scores, a, ahead):
    from_end = ahead - (ahead.shape[1] - ahead.shape[0])
    if a.mask is None:
        return scores
    if a.sparse in (0, 1, 5):
        scores = scores.masked_fill(a.mask != 0, -math.inf if a.precise == 2 or a.after < 0 else -LARGEST)
    is_outside = {0: (ahead > a.after) | (ahead < -a.before), 2: ahead > 0, 3: from_end > 0}
    is_outside[4] = (from_end > a.after) | (from_end < -a.before)
    if a.sparse == 6:
        is_outside[6] = (from_end > 0) & (torch.arange(ahead.shape[1]) >= torch.tensor(a.prefix).view(-1, 1, 1, 1))
    return scores.masked_fill(is_outside[a.sparse], -math.inf) if a.sparse in is_outside else scores


def attend(a):
    """The result, each row's highest score and its sum, and the log of the softmax's divisor."""
    q = _as_bnsd(a.q, a.layout, a.heads)
    key_heads = a.k.shape[-1] // q.shape[-1] if "H" in a.layout else a.k.shape[a.layout.index("N")]
    k, v = (_as_bnsd(x, a.layout, key_heads).repeat_interleave(a.heads // key_heads, 1) for x in (a.k, a.v))
    ahead = torch.arange(k.shape[2]) - torch.arange(q.shape[2])[:, None]
    scores = _masked(_shifted(q @ k.mT, a, ahead), a, ahead)
    sink = torch.full((a.heads,), -math.inf) if a.sink is None else a.sink
    scores = torch.cat([scores, sink.view(-1, 1, 1).expand(*scores.shape[:3], 1)], -1)
    is_blind = (scores == -math.inf).all(-1, keepdim=True)
    scores = scores.masked_fill(is_blind, -LARGEST)
    weights, peak = scores.softmax(-1).masked_fill(is_blind, 0)[..., :-1], scores.amax(-1, keepdim=True)
    if a.bits is not None:
        keeps = np.unpackbits(a.bits.numpy().astype("u1"), bitorder="little")[: weights.numel()]
        weights = weights * torch.tensor(keeps).view(weights.shape) / a.keep
    total = (scores - peak).exp().sum(-1, keepdim=True).masked_fill(is_blind, LARGEST)
    statistics = (x.detach().repeat(1, 1, 1, 8) * bool(k.shape[2]) for x in (peak, total))
    return _in_layout(weights @ v, a.layout), *statistics, scores.logsumexp(-1)


def _reference(name, *arguments):
    a = SimpleNamespace(**DEFAULTS | dict(zip(ORDERS[name].split(), arguments, strict=True)))
    if "Grad" not in name:
        result, peak, total, _ = attend(a)
        return peak, total, None, result
    leaves = [x.requires_grad_() for x in (a.q, a.k, a.v, a.sink) if x is not None]
    result, _, _, logarithm = attend(a)
    # The operator is given a rounded result, whose error reaches each score in proportion to its weight.
    error = _as_bnsd(a.dy * (a.result - result.detach()), a.layout, a.heads).sum(-1)
    dq, dk, dv, dsink, *_ = *torch.autograd.grad((result * a.dy).sum() - (logarithm * error).sum(), leaves), None
    return dq, dk, dv, *{"3": (None, dsink), "4": (None, None, None, dsink)}.get(name[-1], (None,))


def exact(*shape, dtype=None):
    """Values that every dtype holds, so that the forward results can be worked out beforehand."""
    return T(values=np.random.default_rng(shape).integers(-16, 17, shape) / 8, dtype=dtype)


def arguments(name, layout="BNSD", sizes=(2, 4, 5, 8), keys=(2, 7), value_size=None, is_valid=True, **options):
    """`sizes` are the query's as BNSD, and `keys` the key's heads and length."""
    (batches, heads, rows, size), width = sizes, value_size or sizes[3]
    shapes = sizes, (batches, *keys, size), (batches, *keys, width), (batches, heads, rows, width)
    given = DEFAULTS | {"heads": heads, "layout": layout}
    for short, shape in zip(("q", "k", "v", "dy"), shapes, strict=True):
        values = exact(*shape, 1 + len(short) + (short == "v")).values[..., 0]
        given[short] = T(values=_in_layout(torch.tensor(values), layout).numpy())
    given |= {"result": given["dy"], **dict.fromkeys(("peak", "total"), T(*sizes[:3], 8, dtype="FLOAT"))} | options
    if "Grad" in name and is_valid:
        tensors = {short: torch.as_tensor(np.array(x.values)) for short, x in given.items() if _has_values(x)}
        result, peak, total, _ = attend(SimpleNamespace(**given | tensors))
        given |= {"result": T(values=result.numpy())}
        given |= {"peak": T(values=peak.numpy(), dtype="FLOAT"), "total": T(values=total.numpy(), dtype="FLOAT")}
    return [given[short] for short in ORDERS[name].split()]


def _has_values(x):
    return isinstance(x, T) and x.values is not None


def hiding(*shape, dtype="BOOL", row=None):
    """It hides all of that row, and of no other."""
    mask = (np.random.default_rng(shape).random(shape) < 0.4) & (np.arange(shape[-1]) > 0)
    return T(values=mask | (np.arange(shape[-2]) == row)[:, None], dtype=dtype)


BITS = T(values=np.random.default_rng(0).integers(0, 256, 35), dtype="UINT8")
PREFIX_MASK = T(values=np.zeros((3072, 2048), bool), dtype="BOOL", dense=True)
TALL, SQUARE = {"sizes": (2, 4, 7, 8), "keys": (2, 4)}, {"keys": (2, 5)}
CAUSAL, SINK = {"mask": TRIANGLE, "sparse": 2}, exact(4, dtype="FLOAT")
LONG = {"sizes": (1, 1, 1025, 8), "keys": (1, 1025)}
_CASES = {
    "": [
        {},
        {"layout": "BSH", "pse": exact(2, 4, 5, 7), "mask": hiding(2, 1, 5, 7), "value_size": 6},
        {"layout": "SBH", "pse": exact(1, 4, 1, 7), "bits": BITS, "keep": 0.6},
        {"layout": "BSND", "mask": hiding(2, 4, 5, 7, dtype="UINT8", row=2), "precise": 2, "sparse": 1},
        {"mask": hiding(5, 7, row=3), "before": 4, "after": -1},
        CAUSAL,
        {"mask": TRIANGLE, "sparse": 3, **TALL},
        {"mask": TRIANGLE, "sparse": 4, "before": -1, "after": 2},
        {"mask": hiding(2, 1, 5, 7), "sparse": 5, "prefix": [2, 7], "before": 0},
        {"mask": PREFIX_MASK, "sparse": 6, "prefix": [0, 3], **TALL},
        {"sizes": (1, 1, 1, 768), "keys": (1, 2), "scale": 0.01, "sparse": 7},
        {"pse": exact(1, 1, 1024, 1025), **LONG, **CAUSAL},
        {"sizes": (1, 4, 1100, 4), "keys": (2, 1000), "mask": TRIANGLE, "sparse": 4, "before": 600, "after": -500},
        {"keys": (2, 0)},
        {"sizes": (2, 4, 0, 8)},
    ],
    "V2": [
        {"pse": exact(2, 4, 5, 7), "kind": 0},
        {"pse": exact(4, dtype="FLOAT"), "kind": 2, **SQUARE},
        {"pse": exact(2, 4, dtype="FLOAT"), "kind": 3, "q_start": [5], "kv_start": [2], **SQUARE, **CAUSAL},
    ],
    "V3": [{}, {"sink": SINK, "bits": BITS, "keep": 0.8}, {"sink": SINK, "mask": TRIANGLE, "sparse": 3, **TALL}],
    "V4": [{}, {"sink": SINK, "pse": exact(1, 4, 5, 7), "kind": 0, "bits": BITS, "keep": 0.5, **CAUSAL}],
}
_REFUSALS = {
    "": [
        (561003, "needs an A2, an A3 or a 950", {"chip": P310}),
        (UNSUPPORTED, "query of DT_HIFLOAT8", {"chip": A950, "dtype": "HIFLOAT8"}),
        (INVALID, "headNum is 0", {"heads": 0}),
        (NULL, "value has shape .* cannot be arranged", {"v": T(2, 7, 16)}),
        (INVALID, "8 for the key and 9 for the value", {"value_size": 9}),
        (INVALID, "9 for the key", {"k": T(2, 2, 7, 9)}),
        (INVALID, "query has shape .* 4 axes", {"q": T(4, 5, 8)}),
        (TILING, "key(In)? has shape", {"k": T(1, 2, 7, 8)}),
        (TILING, "3 heads, which must divide 4", {"keys": (3, 7)}),
        (TILING, "keepProb is 0", {"keep": 0.0}),
        (TILING, "keepProb is 1.5", {"keep": 1.5}),
        (TILING, "attenMaskOptional is DT_INT8", {"mask": T(5, 7, dtype="INT8")}),
        (TILING, "sparseMode is 7", {"mask": TRIANGLE, "sparse": 7}),
        (TILING, r"needs \[5, 7\] or \[1, 1, 5, 7\]", {"mask": hiding(1, 4, 5, 7)}),
        (TILING, r"needs \[2048, 2048\]", {"mask": hiding(5, 7), "sparse": 2}),
        (TILING, "a length from 2 to 7", {"mask": PREFIX_MASK, "sparse": 6, "prefix": [1, 7]}),
        (TILING, "an axis of batches", {"mask": hiding(5, 7), "sparse": 5, "prefix": [2, 7]}),
        (TILING, "leave none", {"mask": hiding(5, 7), "before": 1, "after": -2}),
        (TILING, "leave none", {"mask": hiding(5, 7), "after": -5}),
        (TILING, "leave none", {"mask": TRIANGLE, "sparse": 4, "before": -5}),
        (TILING, r"must have \[2 or 1, 4, 5 or 1, 7\]", {"pse": T(2, 1, 5, 7)}),
        (
            UNSUPPORTED,
            "without a causal band",
            {**LONG, "pse": T(1, 1, 1024, 1025), "chip": A950},
        ),
        (TILING, "needs a causal mask", {**LONG, "pse": T(1, 1, 1024, 1025)}),
        (TILING, "34 bytes", {"bits": T(34, dtype="UINT8")}),
        (TILING, "dropMaskOptional is DT_BOOL", {"bits": T(280, dtype="BOOL")}),
    ],
    "V2": [
        (TILING, "pseType is 4", {"pse": T(2, 4, 5, 7), "kind": 4}),
        (UNSUPPORTED, "needs slopes .* not known", {"pse": T(3, dtype="FLOAT"), "kind": 2, **SQUARE}),
        (TILING, "pseType is 0", {"kind": 0}),
        (TILING, "as many keys as queries", {"pse": T(4, dtype="FLOAT"), "kind": 2}),
    ],
    "V3": [
        (TILING, "sink(In)?Optional has shape", {"sink": T(2, dtype="FLOAT")}),
    ],
    "V4": [
        (UNSUPPORTED, "dScaleQOptional", {"q_scale": T(2, 4, 1, 1, dtype="FLOAT")}),
        (TILING, "rotary parts are needed together", {"q_rope": T(2, 4, 5, 64), "chip": A950}),
        (TILING, "takes heads of 128", {"q_rope": T(2, 4, 5, 64), "k_rope": T(2, 2, 7, 64), "chip": A950}),
    ],
}
_STATISTIC, _PACKED = T(2, 4, 5, 8, dtype="FLOAT"), dict.fromkeys("qkv", T(5, 4, 8))
_REFUSALS_OF = {
    "FlashAttentionScore": [
        (INVALID, "key is DT_FLOAT,", {"k": T(2, 2, 7, 8, dtype="FLOAT")}),
        (INVALID, "realShiftOptional is DT_FLOAT,", {"pse": T(2, 4, 5, 7, dtype="FLOAT")}),
        (INVALID, "has format FRACTAL_NZ", {"q": T(2, 4, 5, 8, format="FRACTAL_NZ")}),
        (INVALID, "at most 768", {"sizes": (2, 4, 5, 769)}),
        (UNSUPPORTED, "for a result of shape", {"layout": "BSH", "out": [_STATISTIC, _STATISTIC, None, T(10, 32)]}),
        (INVALID, "inputLayout is 'NSD'", {"layout": "NSD", **_PACKED}),
        (
            UNSUPPORTED,
            "TND needs the lengths",
            {"layout": "TND", **_PACKED, "out": [*[T(5, 4, 8, dtype="FLOAT")] * 2, None, T(5, 4, 8)]},
        ),
        (UNSUPPORTED, "work on", {"heads": 1, **dict.fromkeys("qkv", T(1, 1, 1 << 25, 8))}),
        (TILING, "query has shape", {"heads": 2}),
        (UNSUPPORTED, "value has shape .* not known", {"v": T(2, 2, 6, 8)}),
        (NULL, "softmaxSumOut has shape", {"out": [_STATISTIC, T(2, 4, 5, 1, dtype="FLOAT"), None, T(2, 4, 5, 8)]}),
        (NULL, "attentionOutOut is DT_FLOAT,", {"out": [_STATISTIC, _STATISTIC, None, _STATISTIC]}),
    ],
    "FlashAttentionScoreV2": [(INVALID, "needs the slopes", {"pse": T(4), "kind": 2})],
    "FlashAttentionScoreV3": [(INVALID, "sinkOptional is DT_FLOAT16", {"sink": T(4)})],
    "FlashAttentionScoreGrad": [
        (NULL, "attentionInOptional is null", {"result": None}),
        (TILING, "needs dropMaskOptional", {"keep": 0.5}),
        (TILING, "softmaxSumOptional is DT_FLOAT16", {"total": T(2, 4, 5, 8)}),
        (TILING, "dy is DT_BFLOAT16", {"dy": T(2, 4, 5, 8, dtype="BF16")}),
        (TILING, "value has shape", {"v": T(2, 2, 6, 8)}),
        (INVALID, "dy has shape .* at least 3 axes", {"dy": T(5, 8)}),
        (
            INVALID,
            "leaves nothing for each",
            {"layout": "BSH", **dict.fromkeys("qkv", T(2, 5, 0)), "out": [T(2, 5, 8)] * 3 + [None]},
        ),
        (NULL, "dpseOut has shape", {"out": [T(2, 4, 5, 8), T(2, 2, 7, 8), T(2, 2, 7, 8), T(3)]}),
        (
            NULL,
            "outside its storage",
            {"dy": meta("FLOAT16", (2, 4, 5, 8), strides=(200, 40, 8, 1), storage_shape=(8,))},
        ),
        (UNSUPPORTED, "at most 768", {"sizes": (2, 4, 5, 769)}),
        (NULL, "inputLayout is 'BNDS'", {"layout": "BNDS"}),
        (TILING, "both needed", {"total": None}),
        (TILING, "softmaxMaxOptional has shape", {"peak": T(2, 4, 5, 1, dtype="FLOAT")}),
        (TILING, "dy has shape", {"dy": T(2, 4, 5, 7)}),
        (NULL, "dkOut has shape", {"out": [T(2, 4, 5, 8), T(2, 4, 7, 8), T(2, 2, 7, 8), None]}),
    ],
}


def _case(name, options):
    """The plain case takes every dtype."""
    dtypes = "BF16" if "sink" in options else "FLOAT16" if options.get("keys") == LONG["keys"] else "FLOAT"
    return Case(*arguments(name, **options), dtypes=dtypes if options else "")


def refused(arguments, name, status, match, options):
    own = {"chip": A2, "dtype": "FLOAT16", "out": None}
    if "Grad" in name and status in (TILING, 561003):  # a launch that fails
        status = 561103 if options.get("chip") == A950 else NULL
    given = arguments(name, is_valid=False, **{key: x for key, x in options.items() if key not in own})
    return Refused(*given, match=match, status=status, **{key: options.get(key, x) for key, x in own.items()})


for _name in ORDERS:
    _version = _name[-2:] if "V" in _name else ""
    table(
        _name,
        partial(_reference, _name),
        accepted("", "FLOAT FLOAT16 BF16"),
        [_case(_name, options) for options in _CASES[_version]],
        [refused(arguments, _name, *row) for row in _REFUSALS[_version] + _REFUSALS_OF.get(_name, [])],
        gives=None if "Grad" in _name else lambda swept: "FLOAT",
    )
