"""Rotary position embedding and fused attention."""

import numpy as np
import torch
from attention_reference import reference
from harness import INVALID, NULL, TILING, UNSUPPORTED
from oracle import A2, A3, A910, A950, B310, P310
from tables import Case, Refused, T, accepted, table

FROM_A2 = (A2, A3, A950)


def _rotary(x, cos, sin, mode):
    if mode == 3:
        x = torch.cat([x[..., ::2], x[..., 1::2]], -1)
    if mode == 1:
        turned = torch.stack([-x[..., 1::2], x[..., ::2]], -1).flatten(-2)
    elif mode == 2:
        a, b, c, d = x.chunk(4, -1)
        turned = torch.cat([-b, a, -d, c], -1)
    else:
        a, b = x.tensor_split(2, -1)
        turned = torch.cat([-b, a], -1)
    return x * cos + turned * sin


def rope(shape, angles, mode):
    return T(*shape), T(*angles, low=-1, high=1), T(*angles, low=-1, high=1), mode


table(
    "RotaryPositionEmbedding",
    _rotary,
    accepted("", "FLOAT FLOAT16 BF16", on_310p="FLOAT FLOAT16"),
    [
        rope((2, 5, 3, 32), (1, 5, 1, 32), 0),
        Case(*rope((2, 5, 3, 20), (1, 5, 1, 20), 0), chips=FROM_A2),
        Case(*rope((2, 5, 3, 22), (1, 5, 1, 22), 1), chips=FROM_A2),
        Case(*rope((5, 3, 32), (5, 1, 32), 0), dtypes="FLOAT", chips=[P310, A2]),
        Case(*rope((5, 3, 6), (5, 1, 6), 1), dtypes="FLOAT", chips=[A2]),
        Case(*rope((2, 2, 3, 8), (1, 2, 3, 8), 0), dtypes="FLOAT", chips=[A950]),
        Case(*rope((2, 3, 5, 12), (2, 1, 5, 12), 2), chips=[A950]),
        Case(*rope((2, 3, 5, 10), (2, 3, 5, 10), 3), chips=[A950]),
        Case(*rope((1, 1, 3, 2), (1, 1, 1, 2), 0), dtypes="FLOAT", chips=FROM_A2),
        Case(*rope((2, 0, 3, 8), (1, 0, 1, 8), 0), dtypes="FLOAT"),
        Case(*rope((1, 70, 8, 128), (1, 70, 1, 128), 1), dtypes="FLOAT", chips=FROM_A2),
        Case(*rope((2, 4, 70, 128), (1, 1, 70, 128), 0), dtypes="FLOAT16"),
        Case(*rope((1, 1, 1, 896), (1, 1, 1, 896), 0), dtypes="FLOAT", chips=[A2]),
        Case(*rope((1, 1, 1, 1024), (1, 1, 1, 1024), 1), dtypes="FLOAT", chips=[A2]),
        Case(*rope((2, 8, 2, 64), (1, 1, 2, 64), 0), dtypes="FLOAT", chips=[A2]),
        Case(*[T(values=np.full((1, 1, 1, 32), 200.0))] * 3, 0, dtypes="FLOAT16", chips=[P310, A2]),
    ],
    [
        Refused(*rope((1, 2, 3, 32), (1, 2, 1, 32), 0), chip=B310, status=561003, match="no kernel"),
        Refused(*rope((1, 1, 1, 1026), (1, 1, 1, 1026), 1), status=TILING, match="up to 1024"),
        Refused(*rope((1, 1, 1, 160), (1, 1, 1, 160), 0), chip=P310, status=TILING, match="up to 128"),
        Refused(*rope((1, 2, 3, 8), (1, 2, 1, 8), -1), status=TILING, match="mode is -1"),
        Refused(*rope((2, 2, 2, 20), (1, 1, 2, 20), 0), chip=A2, status=TILING, match="so short a sequence"),
        Refused(*rope((1, 2, 8), (1, 2, 8), 0), out=[T(2, 8)], status=TILING, match="out has shape"),
        Refused(T(1, 2, 8), T(1, 2, 8), T(1, 1, 8), 0, status=TILING, match="sin has shape"),
        Refused(T(1, 2, 8, format="FRACTAL_NZ"), T(1, 2, 8), T(1, 2, 8), 0, match="x has format FRACTAL_NZ"),
        Refused(*rope((1, 2, 3, 8), (1, 2, 1, 8), 0), chip=A910, status=561003, match="no kernel"),
        Refused(*rope((1, 2, 3, 8), (1, 2, 1, 8), 0), chip=P310, status=TILING, match="multiple of 32 up to 128"),
        Refused(*rope((1, 2, 3, 32), (1, 2, 1, 32), 1), chip=P310, status=TILING, match="mode is 1"),
        Refused(*rope((2, 4097, 128), (2, 1, 128), 0), chip=P310, status=TILING, match="about 2 MiB"),
        Refused(*rope((1, 2, 3, 8), (1, 2, 1, 8), 4), status=TILING, match="mode is 4"),
        Refused(*rope((3, 8), (3, 8), 0), status=TILING, match="must have 3 or 4 axes"),
        Refused(*rope((1, 2, 3, 8), (2, 1, 8), 0), status=TILING, match="must have 4 axes"),
        Refused(*rope((1, 2, 3, 6), (1, 2, 1, 6), 2), status=TILING, match="multiple of 4"),
        Refused(*rope((1, 1, 1, 898), (1, 1, 1, 898), 0), chip=A2, status=TILING, match="up to 896"),
        Refused(*rope((1, 2, 3, 8), (1, 3, 1, 8), 0), status=TILING, match="cos has shape"),
        Refused(*rope((2, 2, 3, 8), (1, 2, 3, 8), 0), chip=A2, status=TILING, match="first axis of x alone"),
        Refused(*rope((2, 2, 3, 8), (2, 2, 1, 8), 1), chip=A2, status=TILING, match="just one of the first three"),
        Refused(*rope((4, 8, 2, 64), (1, 1, 2, 64), 0), chip=A2, status=TILING, match="so short a sequence"),
        Refused(T(1, 1, 1, 2), T(1, 1, 1, 2, dtype="BF16"), T(1, 1, 1, 2), 0, match="cos is DT_BFLOAT16"),
    ],
)

ALL = 2**31 - 1
TRIANGLE = T(values=np.triu(np.ones((2048, 2048), bool), 1), dtype="BOOL", dense=True)


def attention(
    query,
    keys,
    layout="BNSD",
    heads=None,
    *,
    shift=None,
    mask=None,
    lengths=None,
    key_lengths=None,
    tokens=(ALL, ALL),
    sparse=0,
    precise=0,
    lse=False,
    values=None,
):
    """The C arguments. `keys` is a shape or a tensor, or a list of them."""
    members = [each if isinstance(each, T) else T(*each) for each in (keys if isinstance(keys, list) else [keys])]
    heads = heads or (query[layout.index("N")], members[0].shape[layout.index("N")])
    numbers = heads[0], 0.1, *tokens, layout, heads[1], sparse, precise, 0, 0, lse, 0, 0
    query = query if isinstance(query, T) else T(*query)
    return query, members, [values] if values else members, shift, mask, lengths, key_lengths, *[None] * 17, *numbers


def _halves(*arguments, **options):
    return Case(*attention(*arguments, **options), dtypes="FLOAT16")


def _refused(*arguments, match, status=TILING, chip=A2, out=None, **options):
    return Refused(*attention(*arguments, **options), match=match, status=status, chip=chip, dtype="FLOAT16", out=out)


QUERY, KEYS, ONE_QUERY = (2, 4, 5, 16), (2, 2, 7, 16), (2, 4, 1, 16)
ONE_ROW_HIDDEN = T(values=(np.arange(35).reshape(5, 7) % 3 == 0) | (np.arange(5) == 2)[:, None], dtype="UINT8")
CAUSAL_SHIFT = T(values=np.triu(np.full((1, 4, 5, 7), -np.inf)))  # which leaves the first query nothing
NAN_BEYOND_THE_END = T(
    values=np.where(np.arange(7)[:, None] < [[[[3]]], [[[6]]]], np.sin(np.arange(448)).reshape(KEYS), np.nan)
)
WIDE_QUERY, WIDE_KEYS = (2, 4, 5, 32), (2, 2, 7, 32)
_SPOILT = np.random.default_rng(0).choice([np.inf, -np.inf, np.nan, *np.linspace(-2, 2, 12)], WIDE_KEYS)
SPOILT_VALUES = T(values=_SPOILT)
SPOILT_LAST_KEYS = T(values=np.where(np.arange(7)[:, None] < 5, np.nan_to_num(_SPOILT, False, 0, 1, -1), _SPOILT))
ONE_BATCH_HIDDEN = T(values=[[0, 1, 0, 0, 1, 1, 0], [1] * 7], dtype="BOOL")
INT8_KEYS = T(*KEYS, dtype="INT8")

table(
    "FusedInferAttentionScoreV2",
    reference("FusedInferAttentionScoreV2"),
    accepted("", "FLOAT16 BF16", not_on_950="FLOAT16 BF16"),
    [
        attention(QUERY, KEYS, lse=True),
        _halves((2, 5, 4, 16), (2, 7, 2, 16), "BSND", shift=CAUSAL_SHIFT, precise=2, lse=True),
        _halves((2, 5, 64), (2, 7, 64), "BSH", (4, 0), shift=T(2, 4, 6, 8), mask=T(2, 1, 5, 8, dtype="BOOL")),
        _halves(QUERY, KEYS, "BNSD_BSND", mask=ONE_ROW_HIDDEN, sparse=1),
        _halves(QUERY, KEYS, mask=ONE_ROW_HIDDEN, tokens=(2, 1), precise=3, lse=True),
        _halves(QUERY, KEYS, mask=TRIANGLE, sparse=2),
        _halves(QUERY, KEYS, mask=TRIANGLE, sparse=3, lengths=[5, 3], key_lengths=[2, 7, 99], lse=True),
        _halves(QUERY, KEYS, mask=TRIANGLE, sparse=4, tokens=(3, -1)),
        _halves(QUERY, NAN_BEYOND_THE_END, key_lengths=[3, 6], lengths=[4]),
        _halves(QUERY, [(1, 2, 7, 16), (1, 2, 3, 16)]),
        _halves(QUERY, (2, 2, 0, 16), lse=True),
        _halves((0, 4, 5, 16), (0, 2, 7, 16)),
        _halves((2, 4, 1, 20), (2, 1, 37, 20), mask=T(2, 40, dtype="INT8", low=0, high=1), shift=T(1, 4, 1, 37)),
        _halves((1, 2, 1100, 32), (1, 2, 2000, 32), mask=TRIANGLE, sparse=3, lse=True),
        _halves(WIDE_QUERY, SPOILT_LAST_KEYS, values=SPOILT_VALUES, mask=TRIANGLE, sparse=2),
        _halves(WIDE_QUERY, WIDE_KEYS, values=SPOILT_VALUES, mask=TRIANGLE, sparse=4, tokens=(1, 1), lengths=[4, 5]),
        _halves(WIDE_QUERY, WIDE_KEYS, values=SPOILT_VALUES, mask=ONE_ROW_HIDDEN, tokens=(2, 2), key_lengths=[7, 4]),
        _halves(WIDE_QUERY, WIDE_KEYS, values=SPOILT_VALUES, mask=ONE_ROW_HIDDEN, sparse=1, precise=2),
        _halves((2, 4, 1, 32), WIDE_KEYS, values=SPOILT_VALUES, mask=ONE_BATCH_HIDDEN, precise=1),
        _halves(ONE_QUERY, KEYS, mask=TRIANGLE, sparse=3),
        _halves((1, 256, 1, 2), (1, 4, 3, 2)),
        _halves((1, 1, 2, 512), (1, 1, 3, 512)),
    ],
    [
        _refused(QUERY, KEYS, chip=A950, status=361001, match="no longer has"),
        _refused(QUERY, KEYS, chip=P310, status=561003, match="needs an A2 or A3"),
        _refused(QUERY, KEYS, chip=B310, status=561003, match="needs an A2 or A3"),
        _refused((0, 4, 5, 16), [], heads=(4, 2), out=[T(0, 4, 5, 16), None], status=UNSUPPORTED, match="no tensor"),
        _refused(QUERY, INT8_KEYS, values=T(*KEYS), status=INVALID, match=r"value\[0\] is DT_FLOAT16"),
        _refused((5, 4, 16), (7, 4, 16), "TNDX", match="inputLayout is 'TNDX'"),
        _refused(QUERY, KEYS, out=[T(2, 4, 5, 32), None], match="attentionOut has shape"),
        _refused(QUERY, KEYS, lse=True, out=[T(*QUERY), None], status=NULL, match="softmaxLse is null"),
        _refused(QUERY, KEYS, lse=True, out=[T(*QUERY), T(2, 4, 5, 1)], status=INVALID, match="softmaxLse is DT_"),
        _refused(QUERY, KEYS, lse=True, out=[T(*QUERY), T(2, 4, 5, dtype="FLOAT")], match="softmaxLse has shape"),
        _refused(QUERY, T(*KEYS, format="FRACTAL_NZ"), status=INVALID, match="has format FRACTAL_NZ"),
        _refused(QUERY, KEYS, mask=T(5, 7), status=INVALID, match="attenMaskOptional is DT_FLOAT16"),
        _refused((2, 4, 5), KEYS, match="query has shape .* 4 axes"),
        _refused((1, 257, 1, 2), (1, 257, 1, 2), match="from 1 to 256"),
        _refused((1, 65, 1, 2), (1, 1, 1, 2), match="at most 64 times"),
        _refused((1, 1, 1, 513), (1, 1, 1, 513), match="513 for D"),
        _refused((65537, 1, 1, 2), (65537, 1, 1, 2), match="65537 for B"),
        _refused(ONE_QUERY, (2, 2, 20 * 2**20 + 1, 16), match="20971521 for S"),
        _refused(ONE_QUERY, KEYS, "BNSD_BSND", match="more than a single query"),
        _refused(QUERY, [(1, 2, 7, 16)] * 3, match="key holds 3 tensors"),
        _refused(QUERY, KEYS, precise=4, match="innerPrecise is 4"),
        _refused((3, 4, 5, 16), (3, 2, 7, 16), lengths=[1, 2], match="has 2 values"),
        _refused(QUERY, KEYS, shift=T(4, 5, 7), match="must have 4 axes"),
        _refused(ONE_QUERY, KEYS, mask=T(7, dtype="BOOL"), match="must have 2 or 3 or 4 axes"),
        _refused(QUERY, KEYS, mask=T(7, dtype="BOOL"), match="must have 2 or 3 or 4 axes"),
        _refused(QUERY, KEYS, mask=T(5, 6, dtype="BOOL"), match="attenMaskOptional .* must cover the scores"),
        _refused(QUERY, KEYS, mask=ONE_ROW_HIDDEN, tokens=(9, -5), match="leave none of the 7 keys"),
        _refused(QUERY, KEYS, "BNS", match="inputLayout is 'BNS'"),
        _refused(QUERY, KEYS, heads=(2, 2), match="does not have numHeads"),
        _refused(QUERY, (2, 3, 7, 16), match="must divide numHeads"),
        _refused(QUERY, (2, 2, 7, 32), values=T(*KEYS), match=r"key\[0\] has shape"),
        _refused((2, 4, 5, 8), (2, 2, 7, 8), match="multiple of 16"),
        _refused(ONE_QUERY, KEYS, precise=2, match="innerPrecise is 2"),
        _refused(ONE_QUERY, KEYS, mask=T(1, 7, dtype="BOOL"), match="2 batches first"),
        _refused(QUERY, KEYS, shift=T(2, 1, 5, 7), match="must cover the scores"),
        _refused(QUERY, KEYS, sparse=3, match="needs a mask"),
        _refused(QUERY, KEYS, sparse=3, mask=ONE_ROW_HIDDEN, match=r"needs \[2048, 2048\]"),
        _refused(QUERY, KEYS, sparse=5, match="sparseMode is 5"),
        _refused(QUERY, KEYS, mask=ONE_ROW_HIDDEN, tokens=(1, -2), match="sum must not be negative"),
        _refused(QUERY, KEYS, key_lengths=[8], match="actualSeqLengthsKvOptional has 8"),
    ],
)


def _masked_softmax(x, mask, scale):
    return (x * scale).masked_fill(mask, -10000).softmax(-1)


def _hidden(*shape):
    return T(*shape, dtype="BOOL")


SCORES = T(2, 3, 4, 5)
table(
    "ScaledMaskedSoftmax",
    _masked_softmax,
    accepted("", "FLOAT FLOAT16 BF16"),
    [
        (SCORES, _hidden(2, 3, 4, 5), 0.7),
        Case(T(2, 3, 9, 2), _hidden(1, 3, 9, 2), -1.0, dtypes="FLOAT"),  # some rows are all masked
        Case(T(1, 2, 1, 4096), _hidden(1, 1, 1, 4096), 1.0, dtypes="FLOAT", chips=[A2]),
        Case(T(1, 1, 1, 8192), _hidden(1, 1, 1, 8192), 1.0, dtypes="FLOAT", chips=[A950]),
        Case(T(0, 3, 4, 5), _hidden(1, 1, 4, 5), 1.0, dtypes="FLOAT"),
    ],
    [
        Refused(SCORES, None, status=561103, match="mask is null"),
        Refused(SCORES, T(2, 3, 4, 5, dtype="UINT8"), match="mask is DT_UINT8"),
        Refused(SCORES, _hidden(2, 3, 4, 5), out=[T(2, 3, 5, 4)], match="y has shape"),
        Refused(SCORES, _hidden(4, 5), match="must have 4 axes"),
        Refused(SCORES, _hidden(2, 3, 1, 5), match="mask has shape"),
        Refused(SCORES, _hidden(2, 2, 4, 5), match="mask has shape"),
        Refused(T(1, 1, 1, 4097), _hidden(1, 1, 1, 4097), chip=A2, match="from 1 to 4096"),
        Refused(T(1, 1, 1, 0), _hidden(1, 1, 1, 0), match="from 1 to 8192"),
        Refused(SCORES, _hidden(2, 3, 4, 5), 1.0, True, match="fixedTriuMask"),
        Refused(SCORES, _hidden(2, 3, 4, 5), chip=P310, status=561003, match="no kernel"),
    ],
)

table(
    "TransformBiasRescaleQkv",
    torch._transform_bias_rescale_qkv,
    accepted("", "FLOAT FLOAT16 BF16"),
    [(T(2, 5, 36), T(36), 4), Case(T(1, 1, 3), T(3), 1, dtypes="FLOAT"), Case(T(2, 0, 6), T(6), 2, dtypes="FLOAT")],
    [
        Refused(T(2, 5, 36), T(36), 5, status=TILING, match="numHeads, 5"),
        Refused(T(2, 5, 36), T(36), 0, status=TILING, match="numHeads, 0"),
        Refused(T(5, 36), T(36), 4, status=TILING, match="must have 3 axes"),
        Refused(T(2, 5, 36, format="FRACTAL_NZ"), T(36), 4, match="a plain one"),
        Refused(T(2, 5, 36), T(12), 4, status=TILING, match="qkvBias has shape"),
        Refused(T(2, 5, 36), T(36, dtype="BF16"), 4, match="must match qkv"),
        Refused(T(2, 5, 36), T(36), 4, out=[T(2, 5, 4, 3)] * 3, match="qOut has shape"),
    ],
)
