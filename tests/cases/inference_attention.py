"""FusedInferAttentionScore with caches, packed sequences and scales; its two stages; and AttentionUpdate."""

import math

import numpy as np
import torch
from attention_reference import reference, short_name
from harness import INVALID, TILING, UNSUPPORTED
from oracle import A2, A3, A910, A950, P310
from tables import Case, Refused, T, accepted, table

from aclnn.ops.registry import find_operator

FUSED = "FusedInferAttentionScore"
V4, V5, PROMPT, NEXT = f"{FUSED}V4", f"{FUSED}V5", "PromptFlashAttentionV3", "IncreFlashAttentionV4"
NO_KERNEL, STEP_FAILED = 561003, 561103
_LONG_NAMES = {
    "layout": "inputLayout",
    "ends": "actualSeqLengths",
    "lengths": "actualSeqLengthsKv",
    "mask": "attenMask",
    "mode": "sparseMode",
    "lse": "softmaxLseFlag",
    "precise": "innerPrecise",
}


def arguments(name, query, key, value=None, heads=(4, 2), **options):
    """In C's order. Tensors may be shapes, and the values are like the keys unless given."""
    query, key, value = (T(*x) if isinstance(x, tuple) else x for x in (query, key, value or key))
    if not name.startswith("Prompt"):
        key, value = (x if isinstance(x, list) else [x] for x in (key, value))
    given = {"query": query, "key": key, "value": value, "numHeads": heads[0], "numKeyValueHeads": heads[1]}
    given |= {"scaleValue": 0.05, "inputLayout": "BNSD"} | {_LONG_NAMES.get(n, n): x for n, x in options.items()}
    params = find_operator(name).inputs
    assert given.keys() <= set(map(short_name, params)), given.keys() - set(map(short_name, params))
    return [given.get(short_name(param), param.default) for param in params]


def ints(*values, dtype="INT32"):
    return T(values=values, dtype=dtype)


def codes(*shape, dtype="INT8"):
    return T(*shape, dtype=dtype, low=-7, high=7)


def nibbles(*shape):
    return T(*shape, dtype="INT32", low=-(2**31), high=2**31 - 1, dense=True)


def scale(*shape, dtype="FLOAT"):
    return T(*shape, dtype=dtype, low=0.1, high=0.5)


def powers(*shape):
    return T(values=2.0 ** np.random.default_rng(len(shape)).integers(-3, 1, shape), dtype="FLOAT8_E8M0")


def hiding(*shape):
    """It leaves each row its second key."""
    is_hidden = (np.random.default_rng(0).random(shape) < 0.4) & (np.arange(shape[-1]) != 1)
    return T(values=is_hidden, dtype="BOOL")


def both(mode, factor, offset=None):
    named = {"Scale": factor, "Offset": offset, "Mode": mode}
    return {f"{side}Antiquant{part}": x for side in ("key", "value") for part, x in named.items()}


def paged(size, *lengths, table=((3, 0, -1), (1, 4, 2))):
    return {"blockTable": ints(*table), "blockSize": size, "lengths": list(lengths)}


def rotary(query, key, dtype=None):
    return {"queryRope": T(*query, 64, dtype=dtype), "keyRope": T(*key, dtype=dtype)}


TRIANGLE = T(values=np.triu(np.ones((2048, 2048), bool), 1), dtype="INT8", dense=True)
CAUSAL = {"mask": TRIANGLE, "mode": 3}
QUERY, ONE, KEYS = (2, 4, 5, 64), (2, 4, 1, 64), (2, 2, 7, 64)
TOKENS, CACHE, BYTES = (7, 4, 64), (5, 16, 128), codes(*KEYS)
PACKED = {"layout": "TND", "ends": [3, 7]}
SERVED = PACKED | paged(16, 20, 41)
PREFIX = {"keySharedPrefix": T(1, 2, 4, 64), "valueSharedPrefix": T(1, 2, 4, 64)}
PADDED = {"kvPaddingSize": ints(1, dtype="INT64"), "lengths": [6, 3]}
WHOLE = {"deqScale1": scale(1), "quantScale1": T(values=[120], dtype="FLOAT"), "deqScale2": scale(1)}
LATENT = {"heads": (2, 1), "layout": "BNSD_NBSD"} | paged(16, 20, 41) | rotary((2, 2, 1), (5, 1, 16, 64))
LATENT_TENSORS = (2, 2, 1, 512), (5, 1, 16, 512)
DRAFTS = LATENT | {"layout": "TND_NTD", "ends": [2, 5]} | rotary((5, 2), (5, 1, 4, 16, 16))
DRAFT_TENSORS = (5, 2, 512), (5, 1, 32, 16, 16)
TREE = T(values=[0, 1, 0, 0, 0, 1, 1, 0, 0, 1, 0, 1, 0], dtype="BOOL")
CODED_LATENT = {"heads": (2, 1), "layout": "BSND_NBSD", "queryQuantMode": 3, "dequantScaleQuery": scale(2, 1, 2)}
CODED_LATENT |= paged(128, 130, 5) | rotary((2, 1, 2), (5, 1, 4, 128, 16), "BF16") | both(0, scale(1))
CODED_LATENT_TENSORS = codes(2, 1, 2, 512), codes(5, 1, 16, 128, 32)
NZ_BYTES = (2, 4, 1, 128), codes(5, 2, 4, 128, 32)
NZ_CODED = paged(128, 130, 5) | both(0, scale(2, 1, 128, dtype="BF16")) | {"precise": 1}
FP8 = "FLOAT8_E4M3FN"
MICRO = PACKED | {"queryQuantMode": 6, "keyAntiquantMode": 6, "valueAntiquantMode": 8}
MICRO |= {"dequantScaleQuery": powers(7, 4, 1, 2)}
MICRO_TENSORS = codes(*TOKENS, dtype=FP8), codes(80, 2, 64, dtype=FP8)
PACKED_MICRO = MICRO | {"lengths": [70, 80], "keyAntiquantScale": powers(80, 2, 1, 2)}
PACKED_MICRO |= {"valueAntiquantScale": powers(3, 2, 64, 2)}
BY_TOKEN = paged(128, 130, 5) | {"layout": "NTD_TND", "ends": [3, 7], "quantScale1": T(values=[256], dtype="FLOAT")}
BY_TOKEN |= {"queryQuantMode": 3, "dequantScaleQuery": scale(4, 7), "keyAntiquantMode": 3, "valueAntiquantMode": 2}
BY_TOKEN |= {"keyAntiquantScale": scale(5, 2, 128), "valueAntiquantScale": scale(2)}
BY_TOKEN_TENSORS = codes(4, 7, 128, dtype=FP8), codes(5, 2, 128, 128, dtype=FP8)


def _makers(name, chip, status=TILING):
    def case(*tensors, dtype="FLOAT16", gives=None, chips=(chip,), **options):
        return Case(*arguments(name, *tensors, **options), dtypes=dtype, chips=chips, gives=gives)

    def refused(match, *tensors, dtype="FLOAT16", status=status, chip=chip, out=None, **options):
        inputs = arguments(name, *tensors, **options)
        return Refused(*inputs, match=match, status=status, chip=chip, dtype=dtype, out=out)

    return case, refused


ON_A2 = accepted("", "FLOAT16 BF16", not_on_950="FLOAT16 BF16")
for _name in (FUSED, f"{FUSED}V3"):
    table(_name, reference(_name), ON_A2, [arguments(_name, TOKENS, CACHE, **SERVED, **CAUSAL)])

case, refused = _makers(V4, A2)
table(
    V4,
    reference(V4),
    ON_A2,
    [
        arguments(V4, TOKENS, CACHE, **SERVED, **CAUSAL, lse=True),
        case(TOKENS, (9, 2, 64), layout="TND", ends=[3, 3, 7], lengths=[2, 4, 9], **CAUSAL, lse=True),
        case((1, 4, 64), (1, 2, 64), layout="TND", ends=[1], lengths=[1], **CAUSAL),
        case((2, 4, 64), CACHE, **SERVED | {"ends": [1, 2], "lengths": [0, 33, 9]}, **CAUSAL),
        case(TOKENS, CACHE, **SERVED, mask=TRIANGLE, mode=4, preTokens=5, nextTokens=0, learnableSink=T(4), lse=True),
        case((300, 4, 64), (700, 2, 64), layout="TND", ends=[290, 300], lengths=[400, 700], **CAUSAL),
        case((4, 7, 192), (2, 9, 192), (2, 9, 128), layout="NTD_TND", ends=[3, 6], lengths=[4, 9]),
        case(TOKENS, (9, 4, 64), heads=(4, 4), **PACKED, lengths=[4, 9], mask=hiding(2, 4, 5)),
        case(ONE, (5, 2, 16, 64), **paged(16, 20, 41), mask=hiding(2, 48), pseShift=T(1, 4, 1, 48)),
        case((2, 5, 256), (5, 2, 4, 16, 16), layout="BSH_BNSD", **paged(16, 20, 41), ends=[5, 2], **CAUSAL),
        case((4, 5, 16), (2, 7, 16), layout="NSD", lse=True),
        case(*LATENT_TENSORS, **LATENT),
        case(*DRAFT_TENSORS, **DRAFTS, mask=TREE, mode=9, lse=True),
        case(
            (2, 2, 2, 128),
            (2, 1, 7, 128),
            heads=(2, 1),
            **rotary((2, 2, 2), (2, 1, 7, 64)),
            mask=hiding(2, 2, 2),
            mode=9,
        ),
        case((7, 4, 128), (9, 2, 128), **PACKED, lengths=[4, 9], **rotary((7, 4), (9, 2, 64)), **CAUSAL),
        case(QUERY, KEYS, **PREFIX, actualSharedPrefixLen=[3], lengths=[7, 2], **CAUSAL),
        case(ONE, [T(1, 2, 7, 64), T(1, 2, 3, 64)], **PREFIX, mask=hiding(2, 11)),
        case(QUERY, KEYS, **PADDED, queryPaddingSize=ints(2, dtype="INT64"), ends=[3, 2], **CAUSAL, lse=True),
        case(QUERY, KEYS, **PADDED, mask=hiding(5, 7), nextTokens=0, precise=2, pseShift=T(2, 4, 5, 7)),
        case(ONE, BYTES, antiquantScale=scale(2, 2, 1, 64, dtype=None), antiquantOffset=T(2, 2, 1, 64)),
        case(ONE, BYTES, antiquantScale=scale(2, 2, 7), antiquantMode=1, **PADDED),
        case(QUERY, BYTES, antiquantScale=scale(2, dtype=None)),
        case(ONE, BYTES, **both(2, scale(2, dtype=None), T(2))),
        case(ONE, nibbles(2, 2, 7, 8), **both(3, scale(2, 2, 9))),
        case(
            ONE,
            BYTES,
            **both(0, scale(1, 128, dtype=None)) | {"valueAntiquantMode": 1, "valueAntiquantScale": scale(1, 2, 7)},
        ),
        case(ONE, codes(5, 32, 128), **paged(32, 40, 70), **both(1, scale(2, 96))),
        case(ONE, codes(5, 32, 128), **paged(32, 40, 70), **both(4, scale(5, 32))),
        case(ONE, codes(5, 2, 32, 64), **paged(32, 40, 70), **both(5, scale(5, 2, 32), scale(5, 2, 32))),
        case(*NZ_BYTES, **NZ_CODED, dtype="BF16"),
        case(
            QUERY,
            KEYS,
            quantScale2=T(4, 64, dtype="FLOAT", high=60),
            quantOffset2=scale(4, 64),
            ends=[5, 3],
            gives="INT8",
        ),
        case(codes(*QUERY), BYTES, **WHOLE),
        case(
            codes(*QUERY),
            BYTES,
            **WHOLE | {"deqScale2": ints(0x3C000000, dtype="UINT64")},
            quantScale2=scale(1),
            gives="INT8",
        ),
        case(*CODED_LATENT_TENSORS, **CODED_LATENT, dtype="BF16"),
    ],
    [
        refused("key holds 0 tensors", QUERY, [], out=[T(*QUERY), None]),
        refused("blockTableOptional is DT_INT64", ONE, CACHE, blockTable=T(2, 3, dtype="INT64"), status=INVALID),
        refused("must match query", QUERY, KEYS, pseShift=T(2, 4, 5, 7, dtype="BF16"), status=INVALID),
        refused("needs both", TOKENS, (9, 2, 64), **PACKED),
        refused("negative length", TOKENS, (9, 2, 64), layout="TND", ends=[8, 7], lengths=[4, 9]),
        refused("ends the last sequence at 8", TOKENS, (9, 2, 64), **PACKED, lengths=[4, 8]),
        refused("has 3 values", TOKENS, (9, 2, 64), **PACKED, lengths=[4, 9, 9], precise=1),
        refused("has 1 rows", TOKENS, CACHE, **SERVED | {"blockTable": ints([0, 1, 2])}, status=UNSUPPORTED),
        refused("has 49 for batch 1", ONE, CACHE, **paged(16, 20, 49)),
        refused("must have 2 axes", ONE, CACHE, **paged(16, 20, table=(1, 2))),
        refused("must have 2 axes", ONE, CACHE, **paged(16, 20) | {"blockTable": T(dtype="INT32")}),
        refused("must have 3 or 4 or 5 axes", ONE, (80, 64), **paged(16, 20)),
        refused(r"must have shape \[5, 32, 128\]", ONE, CACHE, **paged(32, 20)),
        refused("needs actualSeqLengthsKv", ONE, CACHE, **paged(16)),
        refused("multiple of 16 up to 1024", ONE, (5, 24, 128), **paged(24, 20)),
        refused("at most 65535", (2, 128, 1, 512), (5, 16, 65536), heads=(128, 128), **paged(16, 20)),
        refused("heads last", (2, 1, 256), codes(5, 2, 32, 64), layout="BSH", **paged(32, 9), **both(4, scale(5, 32))),
        refused("five axes", (2, 4, 1, 32), (5, 2, 2, 16, 16), **paged(16, 20)),
        refused("sequences fill 2", QUERY, codes(1, 128, 128), **paged(128, 9), antiquantScale=T(2)),
        refused("blockTableOptional together with a shared prefix", ONE, CACHE, **paged(16, 20), **PREFIX),
        refused("BSH_BNSD together with", (2, 5, 256), (2, 7, 128), layout="BSH_BNSD", pseShift=T(2, 4, 5, 7)),
        refused("with TND", TOKENS, CACHE, **SERVED, pseShift=T(2, 4, 4, 48), status=UNSUPPORTED),
        refused("takes BSH", QUERY, KEYS, layout="BNSD_NBSD"),
        refused("TND needs 64 or 128 or 192", (7, 4, 80), (9, 2, 80), **PACKED, lengths=[4, 9], precise=1),
        refused("64 for D and value 32", QUERY, KEYS, (2, 2, 7, 32)),
        refused("a power of two", (2, 3, 1, 512), (5, 1, 16, 512), **LATENT | {"heads": (3, 1)}),
        refused("given together", *LATENT_TENSORS, **LATENT | {"keyRope": None}),
        refused("go with 128 or 512", QUERY, KEYS, **rotary(QUERY[:3], KEYS)),
        refused("queryRopeOptional has shape", *LATENT_TENSORS, **LATENT | {"queryRope": T(2, 2, 1, 32)}),
        refused("keyRopeOptional has shape", *LATENT_TENSORS, **LATENT | {"keyRope": T(5, 16, 64)}),
        refused("sparseMode is 2", *LATENT_TENSORS, **LATENT, mask=TRIANGLE, mode=2),
        refused("3 or 4 axes", *LATENT_TENSORS, **LATENT, mask=hiding(2, 48)),
        refused("a mask needs 3 or 4", TOKENS, CACHE, **SERVED, mask=TRIANGLE),
        refused("or 9 with rotary parts", QUERY, KEYS, mask=hiding(2, 5, 5), mode=9),
        refused(r"must have shape \[13\]", *DRAFT_TENSORS, **DRAFTS, mask=hiding(25), mode=9),
        refused(r"must have shape \[2, 1, 1\]", *LATENT_TENSORS, **LATENT, mask=TREE, mode=9),
        refused("more queries than its 2", *DRAFT_TENSORS, **DRAFTS | {"lengths": [2, 2]}, mask=TREE, mode=9),
        refused("learnableSinkOptional has shape", TOKENS, CACHE, **SERVED, learnableSink=T(2)),
        refused("what this kernel takes", QUERY, KEYS, learnableSink=T(4)),
        refused("TND or NTD_TND", QUERY, KEYS, learnableSink=T(4), dtype="BF16"),
        refused(
            "kvPaddingSizeOptional has shape", QUERY, KEYS, **PADDED | {"kvPaddingSize": ints(1, 1, dtype="INT64")}
        ),
        refused("needs the actual lengths", QUERY, KEYS, **PADDED | {"lengths": None}),
        refused("given together", QUERY, KEYS, **PREFIX | {"keySharedPrefix": None}),
        refused("valueSharedPrefixOptional has shape", QUERY, KEYS, **PREFIX | {"valueSharedPrefix": T(1, 2, 5, 64)}),
        refused("from 0 to 4", QUERY, KEYS, **PREFIX, actualSharedPrefixLen=[5]),
        refused("must be null for keys that are not", QUERY, KEYS, antiquantScale=T(2)),
        refused("deqScale1Optional must be null", ONE, BYTES, **WHOLE),
        refused("key is quantised", ONE, BYTES),
        refused("antiquantMode is 1", QUERY, BYTES, antiquantScale=scale(2, 2, 7), antiquantMode=1),
        refused("given together", ONE, BYTES, **both(0, T(1)) | {"keyAntiquantOffset": T(1)}),
        refused("one mode from 0 to 6", ONE, BYTES, **both(7, T(1))),
        refused("valueAntiquantScaleOptional has shape", ONE, BYTES, **both(0, T(1)) | {"valueAntiquantScale": T(2)}),
        refused("does not go with such scales", ONE, nibbles(2, 2, 7, 8), **both(2, T(2))),
        refused("two modes", ONE, BYTES, **both(0, T(1)) | {"valueAntiquantMode": 1}, dtype="BF16"),
        refused("needs blockTableOptional", ONE, BYTES, **both(4, scale(5, 32))),
        refused("needs a single query", QUERY, nibbles(2, 2, 7, 8), **both(1, scale(2, 7))),
        refused("DT_INT4 together with left padding", ONE, nibbles(2, 2, 7, 8), **both(1, scale(2, 7)), **PADDED),
        refused("needs innerPrecise 1", *NZ_BYTES, **NZ_CODED | {"precise": 0}, dtype="BF16"),
        refused("a prompt with antiquantScale", QUERY, BYTES, antiquantScale=T(2), dtype="BF16"),
        refused("this kernel for quantised keys needs", QUERY, BYTES, **both(0, T(128))),
        refused("at most 16 queries", (2, 4, 17, 64), BYTES, **both(0, T(128)), dtype="BF16"),
        refused("these quantised keys together with", QUERY, BYTES, **both(0, T(128)), **PADDED, dtype="BF16"),
        refused("what mode 1 needs", ONE, BYTES, **both(1, T(2, 7))),
        refused("keyAntiquantOffsetOptional is DT_FLOAT,", ONE, BYTES, **both(0, T(1), scale(1))),
        refused("keyAntiquantOffsetOptional has shape", ONE, BYTES, **both(0, T(1), T(2))),
        refused(r"mode 1 needs \[1, 2, 7\]", ONE, BYTES, **both(1, scale(2, 6))),
        refused("quantScale1Optional must be given", codes(*QUERY), BYTES, **WHOLE | {"quantScale1": None}),
        refused("must hold one number", codes(*QUERY), BYTES, **WHOLE | {"deqScale1": scale(2)}),
        refused("needs more than a single query", codes(*ONE), BYTES, **WHOLE),
        refused("DT_INT8 together with blockTable", codes(*QUERY), codes(5, 128, 128), **WHOLE, **paged(128, 9)),
        refused("keyAntiquantScaleOptional must be", *CODED_LATENT_TENSORS, **CODED_LATENT | both(0, None)),
        refused("must here be", *CODED_LATENT_TENSORS, **CODED_LATENT | {"queryQuantMode": 0}),
        refused("heads of 512 give", *CODED_LATENT_TENSORS, **CODED_LATENT, out=[T(2, 2, 1, 512), None]),
        refused(
            "need an NZ cache",
            codes(2, 1, 2, 512),
            codes(5, 128, 512),
            **CODED_LATENT | {"keyRope": T(5, 128, 64, dtype="BF16")},
        ),
        refused(
            "at most 16 queries",
            codes(2, 17, 2, 512),
            CODED_LATENT_TENSORS[1],
            **CODED_LATENT | {"queryRope": T(2, 17, 2, 64, dtype="BF16")},
        ),
        refused("what this kernel needs", *CODED_LATENT_TENSORS, **CODED_LATENT | both(0, T(1))),
        refused("keyAntiquantScaleOptional has shape", *CODED_LATENT_TENSORS, **CODED_LATENT | both(0, scale(2))),
        refused("and only then", QUERY, KEYS, out=[codes(*QUERY), None]),
        refused("a query of DT_FLOAT16 needs", QUERY, KEYS, quantScale2=T(1, dtype="BF16")),
        refused("1 or 256 numbers", QUERY, KEYS, quantScale2=scale(64)),
        refused("quantOffset2Optional is", QUERY, KEYS, quantScale2=scale(1), quantOffset2=T(1), dtype="BF16"),
        refused("quantOffset2Optional has shape", QUERY, KEYS, quantScale2=scale(1), quantOffset2=scale(256)),
        refused("sees nothing", QUERY, KEYS, quantScale2=scale(1), quantOffset2=scale(1), lengths=[4], **CAUSAL),
    ],
)

case, refused = _makers(V5, A950)
table(
    V5,
    reference(V5),
    accepted("", "FLOAT16 BF16"),
    [
        arguments(V5, TOKENS, CACHE, **SERVED, **CAUSAL, lse=True),
        case((2, 4, 5, 24), (2, 2, 7, 24), (2, 2, 7, 40), mask=hiding(1, 5, 7)),
        case(QUERY, KEYS, learnableSink=T(4), **CAUSAL),
        case(QUERY, KEYS, pseShift=T(1, 4, 1, 7)),
        case(ONE, codes(*KEYS, dtype="HIFLOAT8"), **both(0, scale(128, dtype=None)), mask=hiding(1, 1, 7)),
        case(ONE, nibbles(5, 64, 16), **paged(64, 70, 150), **both(0, scale(2, 64, dtype=None))),
        case(ONE, codes(*KEYS, dtype="FLOAT4_E2M1"), **both(6, powers(1, 2, 2, 7, 2))),
        case(*MICRO_TENSORS, **PACKED_MICRO, **CAUSAL),
        case(
            MICRO_TENSORS[0],
            codes(5, 2, 64, 64, dtype=FP8),
            **MICRO | paged(64, 70, 150) | {"dequantScaleQuery": powers(2, 7, 2, 1, 2)},
            keyAntiquantScale=powers(5, 2, 64, 1, 2),
            valueAntiquantScale=powers(5, 2, 1, 64, 2),
        ),
        case(
            MICRO_TENSORS[0],
            codes(5, 2, 2, 128, 32, dtype=FP8),
            **MICRO | paged(128, 170, 150),
            keyAntiquantScale=powers(5, 2, 8, 1, 16, 2),
            valueAntiquantScale=powers(5, 2, 4, 2, 16, 2),
        ),
        case(*BY_TOKEN_TENSORS, **BY_TOKEN),
        case(
            codes(2, 1, 2, 512, dtype=FP8),
            codes(5, 128, 512, dtype=FP8),
            **CODED_LATENT | {"keyRope": T(5, 128, 64, dtype="BF16")},
            dtype="BF16",
        ),
    ],
    [
        refused("needs an A2, an A3 or a 950", QUERY, KEYS, chip=P310, status=NO_KERNEL),
        refused(r"must have shape \[4, 64\]", TOKENS, CACHE, **SERVED, quantScale2=scale(256)),
        refused("a shared prefix needs", QUERY, KEYS, **PREFIX, quantScale2=scale(1), out=[T(*QUERY, dtype=FP8), None]),
        refused("numHeads is 0", QUERY, KEYS, heads=(0, 0)),
        refused("two modes need", ONE, codes(*KEYS, dtype=FP8), **both(0, T(128)) | {"valueAntiquantMode": 1}),
        refused("pseType is 1", QUERY, KEYS, pseType=1),
        refused("must be 0 with", QUERY, KEYS, learnableSink=T(4), precise=1),
        refused("3 or 4 axes", QUERY, KEYS, mask=hiding(5, 7)),
        refused("must match key", ONE, codes(*KEYS, dtype=FP8), **both(0, T(128)), quantScale2=scale(1)),
        refused(
            "multiple of 32", (2, 4, 1, 48), codes(2, 2, 7, 48, dtype="FLOAT4_E2M1"), **both(6, powers(1, 2, 2, 7, 2))
        ),
        refused("one scale for each tensor", codes(*QUERY, dtype="HIFLOAT8"), codes(*KEYS, dtype="HIFLOAT8"), **WHOLE),
        refused("quantScale1Optional must be given", *BY_TOKEN_TENSORS, **BY_TOKEN | {"quantScale1": None}),
        refused("must here be", *BY_TOKEN_TENSORS, **BY_TOKEN | {"valueAntiquantMode": 3}),
        refused("need inputLayout NTD_TND", *BY_TOKEN_TENSORS, **BY_TOKEN | {"layout": "NTD"}),
        refused("must have 4 axes", BY_TOKEN_TENSORS[0], codes(5, 128, 256, dtype=FP8), **BY_TOKEN),
        refused("must here be", *MICRO_TENSORS, **PACKED_MICRO | {"valueAntiquantMode": 6}),
        refused("must be null", *MICRO_TENSORS, **PACKED_MICRO, deqScale1=scale(1)),
        refused("together with a quantised result", *MICRO_TENSORS, **PACKED_MICRO, quantScale2=scale(1)),
        refused("4 or 5 axes", MICRO_TENSORS[0], codes(5, 64, 128, dtype=FP8), **PACKED_MICRO | paged(64, 70, 150)),
        refused(
            "with 2 rows",
            *MICRO_TENSORS,
            **PACKED_MICRO | {"valueAntiquantScale": powers(2, 2, 64, 2)},
            status=UNSUPPORTED,
        ),
    ],
)

STAGE_DTYPES = accepted("", "FLOAT16 BF16", on_310p="FLOAT16", not_on_950="FLOAT16 BF16")
for _name in ("PromptFlashAttention", "PromptFlashAttentionV2"):
    table(_name, reference(_name), STAGE_DTYPES, [arguments(_name, QUERY, KEYS)])
for _name in ("IncreFlashAttention", "IncreFlashAttentionV2", "IncreFlashAttentionV3"):
    table(_name, reference(_name), STAGE_DTYPES, [arguments(_name, ONE, KEYS, ends=[3, 6])])

case, refused = _makers(PROMPT, A2, STEP_FAILED)
SQUARE = (1, 4, 16, 64), (1, 2, 16, 64)
table(
    PROMPT,
    reference(PROMPT),
    STAGE_DTYPES,
    [
        arguments(PROMPT, QUERY, KEYS),
        case((2, 5, 40), (2, 7, 20), layout="BSH", **CAUSAL),
        case(ONE, KEYS, (2, 2, 7, 24), layout="BNSD_BSND", lengths=[3, 6], chips=[A3]),
        case((7, 256), (7, 128), layout="SH", ends=[3, 4], mask=hiding(4, 4), precise=2),
        case((7, 8, 192), (9, 8, 192), (9, 8, 128), heads=(8, 8), **PACKED, lengths=[4, 9], **CAUSAL, dtype="BF16"),
        case(QUERY, KEYS, mask=T(values=hiding(5, 7).values), precise=1, nextTokens=9),
        case(codes(*QUERY), BYTES, **WHOLE),
        case(*SQUARE, mask=T(values=np.triu(np.ones((16, 16)), 1), dtype="BOOL"), precise=4, chips=[P310]),
    ],
    [
        refused("no longer has", QUERY, KEYS, chip=A950, status=361001),
        refused("needs a 310P", QUERY, KEYS, chip=A910),
        refused("attenMask is DT_FLOAT;", QUERY, KEYS, mask=T(5, 7, dtype="FLOAT"), status=INVALID),
        refused("must have 4 axes", QUERY, (2, 7, 32), status=INVALID),
        refused("name no layout", QUERY, KEYS, layout="NBSD", status=INVALID),
        refused("BSH with 4 axes", QUERY, KEYS, layout="BSH", status=UNSUPPORTED),
        refused("at most 512", (2, 4, 2, 513), (2, 2, 2, 513), status=INVALID),
        refused("what goes with the query", QUERY, KEYS, pseShift=T(2, 4, 5, 7, dtype="BF16"), status=INVALID),
        refused("attenMask is DT_FLOAT16", QUERY, KEYS, mask=T(5, 7)),
        refused("must divide numHeads", QUERY, KEYS, heads=(4, 3)),
        refused("what TND needs", TOKENS, (9, 2, 64), **PACKED, lengths=[4, 9]),
        refused("heads of 192", TOKENS, (9, 2, 64), **PACKED, lengths=[4, 9], dtype="BF16"),
        refused(
            "more queries than keys",
            (7, 8, 192),
            (9, 8, 192),
            heads=(8, 8),
            **PACKED,
            lengths=[2, 9],
            **CAUSAL,
            dtype="BF16",
        ),
        refused("takes no shift", QUERY, KEYS, pseShift=T(2, 4, 5, 7), chip=P310),
        refused("as many queries as keys", QUERY, KEYS, mask=hiding(5, 7), chip=P310),
        refused("preTokens of at least 5", QUERY, KEYS, nextTokens=3, chip=P310),
    ],
)

case, refused = _makers(NEXT, A2)
table(
    NEXT,
    reference(NEXT),
    STAGE_DTYPES,
    [
        arguments(NEXT, ONE, KEYS, ends=[3, 6]),
        case(
            (2, 1, 40),
            (2, 7, 20),
            layout="BSH",
            mask=hiding(2, 7),
            quantScale2=T(values=[30], dtype="FLOAT"),
            gives="INT8",
        ),
        case(ONE, KEYS, ends=[6, 3], kvPaddingSize=ints(1, dtype="INT64"), pseShift=T(2, 4, 1, 7)),
        case(
            (2, 1, 256),
            codes(5, 32, 128),
            layout="BSH",
            ends=[40, 70],
            blockTable=paged(32)["blockTable"],
            blockSize=32,
            antiquantScale=scale(2, 128, dtype=None),
            chips=[P310, A2],
        ),
    ],
    [
        refused("more than a single query", QUERY, KEYS, status=UNSUPPORTED),
        refused("needs a 310P", ONE, KEYS, chip=A910, status=NO_KERNEL),
        refused("share their keys", (2, 1, 256), (2, 7, 128), layout="BSH", chip=P310),
        refused("multiple of 16 for D", (2, 4, 1, 24), (2, 2, 7, 24), chip=P310),
    ],
)


def _update(lse, parts, update_type):
    lse = torch.stack(lse).nan_to_num(posinf=-math.inf)
    return (lse.softmax(0)[..., None] * torch.stack(parts)).sum(0), lse.logsumexp(0) if update_type else None


def _parts(count, rows=5, size=16, update_type=1):
    return [T(rows, dtype="FLOAT")] * count, [T(rows, size)] * count, update_type


LSE = T(5, dtype="FLOAT")
table(
    "AttentionUpdate",
    _update,
    accepted("", "FLOAT FLOAT16 BF16"),
    [
        _parts(3),
        Case([LSE, T(values=[np.inf, 0, 900, -900, -np.inf], dtype="FLOAT")], [T(5, 8)] * 2, 0, dtypes="FLOAT"),
        Case(*_parts(32), dtypes="FLOAT", chips=[A2]),
        Case(*_parts(2, rows=0), dtypes="FLOAT"),
    ],
    [
        Refused(*_parts(2, update_type=2), match="updateType is 2"),
        Refused(*_parts(17), match="up to 16"),
        Refused([T(5, dtype="BF16")], [T(5, 8)], 0, match=r"lse\[0\] is DT_BFLOAT16"),
        Refused([LSE] * 2, [T(5, 8), T(5, 8, dtype="BF16")], 0, match="must match out"),
        Refused([LSE] * 2, [T(5, 8), T(5, 8, dtype="BF16")], 0, match="one dtype", chip=A2, status=STEP_FAILED),
        Refused(*_parts(2), out=[T(5, 16), T(5, dtype="BF16")], match="lseOut is DT_BFLOAT16"),
        Refused(*_parts(2), out=[T(5, 16), T(5, dtype="BF16")], match="lseOut is", chip=A2, status=STEP_FAILED),
        Refused(*_parts(2), out=[T(5, 16, dtype="BF16"), LSE], match="out is", chip=A2, status=STEP_FAILED),
        Refused([LSE], [T(5, 1, 8)], 0, match="must have 2 axes"),
        Refused(*_parts(2, size=12), match="multiple of 8"),
        Refused([LSE], [T(4, 8)], 0, match=r"lse\[0\] has shape"),
        Refused([LSE] * 2, [T(5, 8), T(5, 16)], 0, match=r"localOut\[1\] has shape"),
    ],
)
