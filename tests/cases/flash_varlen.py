"""FlashAttentionScore in TND, and its gradient. The reference is that of the padded layouts, a sequence at a time."""

from functools import partial
from itertools import accumulate, pairwise
from types import SimpleNamespace

import numpy as np
import torch
from harness import INVALID, NULL, TILING, UNSUPPORTED
from oracle import A950, P310
from tables import TABLES, Case, T, accepted, refuses, table

from cases import flash_attention as padded
from cases.attention import TRIANGLE
from cases.flash_attention import CAUSAL, PREFIX_MASK, SINK, exact, hiding

_MASKS, _SAVED = "pse bits padding mask", "pse bits padding mask peak total weights result"
_ENDS, _OPTIONS = "prefix q_lengths kv_lengths", "scale keep before after heads layout precise sparse"
_LATER = f"{_ENDS} q_start kv_start {_OPTIONS} kind"
FORWARD, GRADIENT = "FlashAttentionVarLenScore", "FlashAttentionUnpaddingScoreGrad"
ORDERS = {
    FORWARD: f"q k v {_MASKS} {_ENDS} {_OPTIONS}",
    f"{FORWARD}V2": f"q k v {_MASKS} {_LATER}",
    f"{FORWARD}V3": f"q q_rope k k_rope v {_MASKS} {_LATER}",
    f"{FORWARD}V4": f"q k v {_MASKS} {_ENDS} {_OPTIONS} other_layout",
    f"{FORWARD}V5": f"q q_rope k k_rope v {_MASKS} sink {_LATER} other_layout",
    GRADIENT: f"q k v dy {_SAVED} {_ENDS} {_OPTIONS}",
    f"{GRADIENT}V2": f"q k v dy {_SAVED} {_LATER}",
    f"{GRADIENT}V3": f"q q_rope k k_rope v dy {_SAVED} {_LATER}",
    f"{GRADIENT}V4": f"q k v dy {_SAVED} {_ENDS} {_OPTIONS} other_layout",
    f"{GRADIENT}V5": f"q q_rope k k_rope v dy {_SAVED} sink {_LATER} other_layout",
}
_OUTPUTS = {
    "UnpaddingScoreGradV3": "q q_rope k k_rope v -",
    "UnpaddingScoreGradV5": "q q_rope k k_rope v - sink",
    "ScoreGradV4": "q k v q_rope k_rope - sink",
}


def _alone(a, number, rows, columns, scores_before):
    """The arguments of one sequence, in BSND."""
    own = {"layout": "BSND", "v": a.v[None, columns], "prefix": a.prefix and [a.prefix[number]]}
    for short, kept in (("q", rows), ("k", columns)):
        parts = [x for x in (getattr(a, short), getattr(a, f"{short}_rope")) if x is not None]
        own[short] = torch.cat(parts, -1)[None, kept]
    height, width = own["q"].shape[1], own["k"].shape[1]
    if a.mask is not None and a.sparse < 2:
        is_whole = a.mask.shape == (a.q_lengths[-1], a.kv_lengths[-1])
        own["mask"] = a.mask[rows, columns] if is_whole else a.mask[:height, :width]
    if a.sparse in (7, 8):
        is_cut = number == (len(a.q_lengths) - 1 if a.sparse == 7 else 0)
        own |= {"sparse": 4} if is_cut else {"sparse": 3 if a.sparse == 7 else 2, "q_start": None}
    if a.bits is not None:
        own["bits"] = torch.tensor(
            np.packbits(
                np.unpackbits(a.bits.numpy().astype("u1"), bitorder="little")[scores_before:], bitorder="little"
            )
        )
    if a.pse is not None and a.kind >= 2:
        own["pse"] = a.pse[number] if a.pse.ndim == 2 else a.pse
    elif a.pse is not None and a.pse.ndim == 4:
        own["pse"] = a.pse[number % len(a.pse)][None]
    elif a.pse is not None and len(a.pse) == a.heads * a.kv_lengths[-1]:
        own["pse"] = a.pse[a.heads * columns.start : a.heads * columns.stop].view(1, a.heads, 1, width)
    elif a.pse is not None:
        own["pse"] = a.pse[scores_before:][: a.heads * height * width].view(1, a.heads, height, width)
    return SimpleNamespace(**vars(a) | own)


def attend(a):
    """The result, the two statistics, and the log of the softmax's divisor as [T, N]."""
    tokens, scores_before = len(a.q), 0
    result, logarithm = a.q.new_zeros(tokens, a.heads, a.v.shape[2]), a.q.new_zeros(tokens, a.heads)
    statistics = a.q.new_zeros(2, tokens, a.heads, 8)
    spans = ([slice(*pair) for pair in pairwise([0, *ends])] for ends in (a.q_lengths, a.kv_lengths))
    for number, (rows, columns) in enumerate(zip(*spans, strict=True)):
        if count := max(rows.stop - rows.start, 0) * (columns.stop - columns.start):
            own, *made, own_logarithm = padded.attend(_alone(a, number, rows, columns, scores_before))
            result[rows], logarithm[rows] = own[0], own_logarithm[0].T
            for whole, each in zip(statistics, made, strict=True):
                whole[rows] = each[0].transpose(0, 1) if a.other_layout else each.view(-1, a.heads, 8)
            scores_before += a.heads * count
    return result, *statistics, logarithm


def _reference(name, *arguments):
    a = SimpleNamespace(**padded.DEFAULTS | dict(zip((ORDERS | padded.ORDERS)[name].split(), arguments, strict=True)))
    if "Grad" not in name:
        result, peak, total, _ = attend(a)
        return peak, total, None, result
    shorts = _OUTPUTS.get(name.removeprefix("FlashAttention"), "q k v -").split()
    leaves = {short: x.requires_grad_() for short in shorts if (x := getattr(a, short, None)) is not None}
    result, _, _, logarithm = attend(a)
    error = (a.dy * (a.result - result.detach())).sum(-1)  # as for the padded layouts
    gradients = torch.autograd.grad((result * a.dy).sum() - (logarithm * error).sum(), list(leaves.values()))
    return tuple(map(dict(zip(leaves, gradients, strict=True)).get, shorts))


def arguments(name, queries=(3, 5), keys=(4, 6), size=8, value_size=None, spare=0, rope=0, is_valid=True, **options):
    rows, columns, width = sum(queries) + spare, sum(keys) + spare, value_size or size
    given = padded.DEFAULTS | {"heads": 4, "layout": "TND"}
    given |= {"q_lengths": [*accumulate(queries)], "kv_lengths": [*accumulate(keys)]}
    shapes = {"q": (rows, 4, size), "k": (columns, 2, size), "v": (columns, 2, width), "dy": (rows, 4, width)}
    shapes |= {"q_rope": (rows, 4, rope), "k_rope": (columns, 2, rope)} if rope else {}
    given |= {short: T(values=exact(*shape, n).values[..., 0]) for n, (short, shape) in enumerate(shapes.items(), 1)}
    given |= {"result": given["dy"], **dict.fromkeys(("peak", "total"), T(rows, 4, 8, dtype="FLOAT"))} | options
    if "Grad" in name and is_valid:
        tensors = {
            short: torch.as_tensor(np.array(x.values))
            for short, x in given.items()
            if isinstance(x, T) and x.values is not None
        }
        result, peak, total, _ = attend(SimpleNamespace(**given | tensors))
        given |= {"result": T(values=result.numpy())}
        given |= {"peak": T(values=peak.numpy(), dtype="FLOAT"), "total": T(values=total.numpy(), dtype="FLOAT")}
    return [given[short] for short in (ORDERS | padded.ORDERS)[name].split()]


MANY = {"queries": [1 + n % 19 for n in range(24)], "keys": [20 + n % 5 for n in range(24)]}  # so that some are padded
EQUAL, BY_TOKEN = {"keys": (3, 5)}, {"other_layout": "same_as_input"}
BITS = T(values=np.random.default_rng(0).integers(0, 256, 2400), dtype="UINT8")
SLOPES, LAST_ROWS = exact(2, 4, dtype="FLOAT"), T(1, 4, 1024, 5)
_CASES = {
    "": [
        {},
        {"mask": TRIANGLE, "sparse": 3, "bits": BITS, "keep": 0.7, **MANY},
        {"queries": (3, 0, 2, 5), "keys": (4, 2, 0, 6), "spare": 2, "mask": hiding(5, 6), "before": 3, "value_size": 4},
        {
            "mask": T(values=hiding(8, 10).values & (np.arange(10) != 4), dtype="UINT8"),
            "sparse": 1,
            "pse": exact(40, 1),
        },
        {"mask": TRIANGLE, "sparse": 4, "before": 2, "after": -1, "pse": exact(168, 1)},
        {"mask": PREFIX_MASK, "sparse": 6, "prefix": [3, 1]},
        {"mask": TRIANGLE, "sparse": 7, "before": 6, "after": -1},
        {"pse": exact(2, 4, 1024, 5), **EQUAL, **CAUSAL},
    ],
    "V2": [
        {"pse": SLOPES, "kind": 3, **EQUAL},
        {
            "pse": SLOPES,
            "kind": 2,
            "keys": (5, 5),
            "q_start": [2],
            "kv_start": [0],
            "mask": TRIANGLE,
            "sparse": 8,
            "after": 0,
        },
    ],
    "V3": [{}, {"size": 128, "rope": 64, "scale": 0.05, **CAUSAL}],
    "V4": [BY_TOKEN],
    "V5": [{}, {"sink": SINK, **BY_TOKEN, **CAUSAL}],
}
_ROPE = {"rope": 8, "dtype": "BF16", **CAUSAL}
_REFUSALS = {
    "": [
        (561003, "needs an A2, an A3 or a 950", {"chip": P310}),
        (INVALID, "must be TND", {"layout": "BSH"}),
        (TILING, "key(In)? is DT_FLOAT,", {"k": T(10, 2, 8, dtype="FLOAT")}),
        (TILING, "has 1 values, but actualSeqKvLenOptional has 2", {"q_lengths": [8]}),
        (UNSUPPORTED, "TND needs the lengths", {"q_lengths": None, "kv_lengths": None}),
        (TILING, "add up to 9", {"q_lengths": [3, 9]}),
        (TILING, "and not 5", {"mask": hiding(5, 6), "sparse": 5}),
        (TILING, "attenMaskOptional is DT_INT8", {"mask": T(5, 6, dtype="INT8")}),
        (TILING, r"needs \[5, 6\]", {"mask": hiding(8, 8)}),
        (UNSUPPORTED, "the sequences differ in length", {"mask": hiding(2, 1, 5, 6)}),
        (TILING, "a length for each of 2 sequences", {"mask": PREFIX_MASK, "sparse": 6, "prefix": [0, 1]}),
        (TILING, "no sequence with more queries", {"keys": (2, 8), "mask": TRIANGLE, "sparse": 3}),
        (TILING, "nextTokens of at least 0", {"mask": hiding(5, 6), "after": -1}),
        (TILING, "nextTokens of at least -1", {"mask": TRIANGLE, "sparse": 4, "after": -2}),
        (TILING, "preTokens of at least 4", {"mask": TRIANGLE, "sparse": 8, "before": 3}),
        (TILING, "nextTokens of at most 0", {"mask": TRIANGLE, "sparse": 7}),
        (TILING, r"must have \[2 or 1, 4, 1024, 6\]", {"pse": T(2, 4, 5, 6)}),
        (TILING, "a causal mask and equal lengths", {"pse": LAST_ROWS, **EQUAL}),
    ],
    "V2": [
        (UNSUPPORTED, "needs slopes", {"pse": T(3, dtype="FLOAT"), "kind": 2}),
        (TILING, "pseType is 4", {"kind": 4}),
        (TILING, "sparseMode 7 does not take", {"pse": SLOPES, "kind": 2, "mask": TRIANGLE, "sparse": 7}),
        (TILING, "as many keys as queries", {"pse": SLOPES, "kind": 2, "chip": A950}),
    ],
    "V3": [
        (NULL, "the other rotary part is null", _ROPE | {"k_rope": None}),
        (NULL, "rotary parts need a mask", _ROPE | {"mask": None}),
        (UNSUPPORTED, "Rope has shape .* not known", _ROPE | {"k_rope": T(10, 1, 8)}),
    ],
}
_HUGE = dict.fromkeys("qkv", T(1 << 30, 4, 8)) | dict.fromkeys(("q_lengths", "kv_lengths"), (1 << 30,))
_REFUSALS_OF = {
    FORWARD: [(UNSUPPORTED, f"work on {1 << 62} elements", _HUGE)],
    f"{FORWARD}V3": [(NULL, "rotary parts need DT_BFLOAT16", _ROPE | {"dtype": "FLOAT16"})],
    f"{GRADIENT}V3": [(INVALID, "need no shift and no dropout", _ROPE | {"keep": 0.5})],
    f"{GRADIENT}V4": [
        (INVALID, "softmaxInLayout is 'TND'", {"other_layout": "TND"}),
        (NULL, "needs statistics of 3 axes", {"peak": T(1, 4, 8, 8, dtype="FLOAT"), **BY_TOKEN}),
    ],
}


def _case(name, options, **narrowed):
    """The plain case takes every dtype."""
    dtypes = "" if options in ({}, BY_TOKEN, _CASES["V2"][0]) else "BF16" if "rope" in options else "FLOAT"
    return Case(*arguments(name, **options), dtypes=dtypes, **narrowed)


for _name in ORDERS:
    _version = _name[-2:] if _name[-2] == "V" else ""
    table(
        _name,
        partial(_reference, _name),
        accepted("", "FLOAT FLOAT16 BF16"),
        [_case(_name, options) for options in _CASES[_version]],
        [padded.refused(arguments, _name, *row) for row in _REFUSALS.get(_version, []) + _REFUSALS_OF.get(_name, [])],
        gives=None if "Grad" in _name else lambda swept: "FLOAT",
    )
for _name in ("FlashAttentionScoreV4", "FlashAttentionScoreGradV4"):
    _options = {"size": 128, "rope": 64, "scale": 0.05}
    TABLES[_name].cases.append(_case(_name, _options, chips=[A950], reference=partial(_reference, _name)))
    _options |= {"k_rope": T(10, 2, 64, dtype="BF16"), "chip": A950}
    refuses(_name, [padded.refused(arguments, _name, TILING, "Rope.* is DT_BFLOAT16, but must match", _options)])
