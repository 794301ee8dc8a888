"""The indexers and the sparse attentions, against loops over the queries."""

import ml_dtypes
import numpy as np
import torch
from oracle import A2, A950, P310
from tables import Case, Refused, T, accepted, table

TILING, NO_LIMIT = 561002, 2**63 - 1
RANDOM = np.random.default_rng(5)


def ints(*values):
    return T(values=list(values), dtype="INT32")


def each_query(query, key, query_lengths, key_lengths, pages, layout, key_layout, mode):
    """Its place, and the places of the keys that it sees."""
    query_start = key_start = 0
    for batch in range(len(query_lengths) if layout == "TND" else len(query)):
        queries = query.shape[1] if query_lengths is None else int(query_lengths[batch]) - query_start
        keys = key.shape[1] if key_lengths is None else int(key_lengths[batch]) - key_start
        for row in range(queries):
            seen = torch.arange(max(keys - queries + row + 1, 0) if mode == 3 else keys)
            if key_layout == "PA_BSND":
                places = pages[batch][seen // key.shape[1]].long(), seen % key.shape[1]
            else:
                places = (seen + key_start,) if key_layout == "TND" else (batch, seen)
            yield (query_start + row,) if layout == "TND" else (batch, row), places
        query_start, key_start = query_start + queries * (layout == "TND"), key_start + keys * (key_layout == "TND")


def chosen(query, key, score, lengths, layouts, count, mode):
    indices = torch.full((*query.shape[:-2], 1, count), -1)
    values = torch.full(indices.shape, -torch.inf, dtype=torch.float64)
    for own, places in each_query(query, key, *lengths, *layouts, mode):
        best = score(own, places).sort(descending=True, stable=True)
        kept = min(count, len(best.values))
        indices[own][0, :kept], values[own][0, :kept] = best.indices[:kept], best.values[:kept]
    return indices, values


def indexed(query, key, weights, *rest):
    def score(own, places):
        return weights[own] @ (query[own] @ key[places][:, 0].T).relu()

    indices, values = chosen(query, key, score, rest[:3], rest[3:5], *rest[5:7])
    return indices, values if rest[7:] else None


def indexed_by_codes(query, key, weights, query_scales, key_scales, *rest):
    def score(own, places):
        hits, factors = (query[own].double() @ key[places][:, 0].T.double()).relu(), weights[own] * query_scales[own]
        if not query.is_floating_point():
            hits, factors = (hits / 1024).half().double(), factors.half().double()
        return factors @ hits * key_scales[places][:, 0]

    return chosen(query, key, score, rest[:3], rest[5:7], *rest[7:9])[0]


def refused(*arguments, status=TILING, dtype="BF16", **options):
    return Refused(*arguments, status=status, dtype=dtype, **options)


PAGED = ints(2, 2, 5), ints(20, 7, 2), ints([3, 1], [0, -1], [2, 99])  # for six tokens in four blocks of 16
NONE = None, None, None
SMALL = T(1, 2, 8, 128), T(1, 5, 1, 128), T(1, 2, 8)
IN_PAGES = T(6, 8, 128), T(4, 16, 1, 128), T(6, 8)
table(
    "LightningIndexer",
    indexed,
    accepted("", from_a2="FLOAT16 BF16"),
    [
        Case(*IN_PAGES, *PAGED, "TND", "PA_BSND", 6, 3, gives="INT32"),
        Case(
            *(T(2, 3, 3, 128), T(2, 9, 1, 128), T(2, 3, 3, dtype="FLOAT"), ints(3, 1), None, None, "BSND", "BSND"),
            *(12, 0, NO_LIMIT, NO_LIMIT, True),
            gives="INT32",
            chips=[A2],
            dtypes="BF16",
        ),
        Case(
            *(T(4, 8, 128), T(9, 1, 128), T(4, 8), ints(1, 4), ints(4, 9), None, "TND", "TND", 3, 3),
            gives="INT32",
            dtypes="BF16",
            dense=True,
        ),
        Case(*SMALL, *NONE, "BSND", "BSND", 4, 3, gives="INT32", dtypes="BF16", dense=True),
    ],
    [
        refused(*SMALL, status=561003, chip=P310, match="has no kernel"),
        refused(*SMALL, *NONE, "BSND", "TND", match="layoutKeyOptional is 'TND'"),
        refused(*IN_PAGES, *PAGED[:2], None, "TND", "PA_BSND", match="blockTableOptional is needed"),
        refused(*IN_PAGES, match="must have 4 axes"),
        refused(T(1, 1 << 16, 8, 128), T(1, 1 << 30, 1, 128), T(1, 1 << 16, 8), status=207000, match="work on"),
        refused(*SMALL, ints(1, 1), match="the size of actualSeqLengthsQueryOptional is 2"),
        refused(*SMALL, T(1, dtype="INT64"), match="must be DT_INT32"),
        refused(*SMALL, *NONE, "BSND", "BSND", 2049, match="sparseCount is 2049"),
        refused(*SMALL[:2], T(1, 2, 8, dtype="FLOAT"), match="weights is DT_FLOAT"),
        refused(
            *(*SMALL, *NONE, "BSND", "BSND", 4, 3, NO_LIMIT, NO_LIMIT, True),
            out=[T(1, 2, 1, 4, dtype="INT32"), None],
            match="sparseValuesOut.* is needed",
        ),
    ],
)


def coded(weights, scales):
    codes = T(6, 8, 128, low=-99, high=99), T(4, 16, 1, 128, low=-99, high=99)
    factors = (T(*shape, low=0.1, high=1, dtype=scales) for shape in ((6, 8), (4, 16, 1)))
    return *codes, T(6, 8, dtype=weights), *factors, *PAGED, 0, 0, "TND", "PA_BSND", 6, 3


table(
    "QuantLightningIndexer",
    indexed_by_codes,
    accepted("", from_a2="INT8", on_950="FLOAT8_E4M3FN"),
    [
        Case(*coded("FLOAT16", "FLOAT16"), gives="INT32", dtypes="INT8"),
        Case(*coded("BF16", "FLOAT"), gives="INT32", dtypes="FLOAT8_E4M3FN HIFLOAT8", chips=[A950], dense=True),
    ],
    [refused(*coded("BF16", "FLOAT"), dtype="INT8", match="must be DT_FLOAT16")],
)


def attended(query, key, value, indices, pages, query_lengths, key_lengths, sinks, scale, block, *layouts_and_mode):
    out = query.new_zeros((*query.shape[:-1], 512))
    peak, total = query.new_zeros((2, *query.shape[:-1]))
    for own, places in each_query(query, key, query_lengths, key_lengths, pages, *layouts_and_mode):
        keys, values = key[places][:, 0], value[places][:, 0]
        named = [index * block + place for index in indices[own][0].tolist() for place in range(block)]
        if picks := [place for place in named if 0 <= place < len(keys)]:
            scores = query[own] @ keys[picks].T * scale
            scores = scores if sinks is None else torch.cat([scores, sinks[:, None]], 1)
            out[own] = scores.softmax(1)[:, : len(picks)] @ values[picks]
            peak[own], total[own] = scores.amax(1), (scores - scores.amax(1, keepdim=True)).exp().sum(1)
    return out, peak.unsqueeze(-3), total.unsqueeze(-3)


def sparse_v2(query, key, value, indices, pages, query_lengths, key_lengths, query_rope, key_rope, *rest):
    query, key = torch.cat([query, query_rope], -1), torch.cat([key, key_rope], -1)
    results = attended(query, key, value, indices, pages, query_lengths, key_lengths, *rest[:6])
    return results if rest[6:] else (results[0], None, None)


def operands(queries, keys, indices, *lengths):
    """`lengths` are in the indexers' order."""
    rotary = T(*queries, 64), T(*keys, 1, 64)
    return T(*queries, 512), T(*keys, 1, 512), T(*keys, 1, 512), indices, lengths[2], *lengths[:2], *rotary


PICKS = ints([[18, 3, 19, 0]], [[19, 4, -1, -1]], [[0, 1, 2, 3]], [[1, 0, -1, -1]], [[1, 0, 5, -1]], [[0, 1, 2, 3]])
FROM_PAGES = operands((6, 4), (4, 16), PICKS, *PAGED)
IN_ROWS = operands((2, 1, 3), (2, 11), ints([[[2, 0]]], [[[1, -1]]]), None, ints(10, 7), None)
table(
    "SparseFlashAttention",
    lambda *given: sparse_v2(*given[:9], None, *given[9:]),
    accepted("", from_a2="FLOAT16 BF16"),
    [
        (*FROM_PAGES, 0.01, 1, "TND", "PA_BSND", 3),
        Case(*IN_ROWS, 0.01, 4, "BSND", "BSND", 0, NO_LIMIT, NO_LIMIT, 2, True, chips=[A2], dtypes="BF16", dense=True),
    ],
    [
        refused(*IN_ROWS, status=561003, chip=P310, match="has no kernel"),
        refused(IN_ROWS[0], T(2, 11, 1, 512, dtype="FLOAT16"), *IN_ROWS[2:], status=161002, match="must match key"),
        refused(*IN_ROWS[:3], ints(1), *IN_ROWS[4:], match="sparseIndices has shape"),
        refused(*IN_ROWS, 1.0, 4, match="sparseBlockSize is 4; Ascend950.* takes 1"),
        refused(*IN_ROWS[:7], match="queryRopeOptional is needed"),
        refused(T(2, 1, 3, 128), *IN_ROWS[1:], match="query has shape"),
    ],
)
SINKS = T(4, dtype="FLOAT")
table(
    "SparseFlashAttentionV2",
    sparse_v2,
    accepted("", on_950="FLOAT16 BF16"),
    [Case(*FROM_PAGES, SINKS, 0.01, 1, "TND", "PA_BSND", 3, chips=[A950], dtypes="BF16", dense=True)],
)

CODES = RANDOM.integers(-127, 128, (4, 16, 1, 512)).astype(np.int8)
ROPES = RANDOM.uniform(-4, 4, (4, 16, 1, 64)).astype(ml_dtypes.bfloat16)
SCALES = RANDOM.uniform(0.01, 0.03, (4, 16, 1, 4)).astype(np.float32)
ROWS = T(values=np.concatenate([x.view(np.int8) for x in (CODES, ROPES, SCALES)], -1), dtype="INT8")


def of_packed_rows(query, _key, _value, indices, _key_scale, _value_scale, *rest):
    value = torch.from_numpy(CODES * SCALES.repeat(128, -1)).bfloat16().double()
    key = torch.cat([value, torch.from_numpy(ROPES.astype(np.float64))], -1)
    return attended(query, key, value, indices, *rest[:5], *rest[7:])[0]


PACKED = T(6, 4, 576), ROWS, ROWS, PICKS, None, None, PAGED[2], *PAGED[:2]
OPTIONS = 0.01, 2, 2, 1, "TND", "PA_BSND", 3
table(
    "KvQuantSparseFlashAttention",
    lambda *given: of_packed_rows(*given[:9], None, *given[9:]),
    accepted("", from_a2="FLOAT16 BF16"),
    [Case(*PACKED, *OPTIONS, dtypes="BF16")],
    [refused(*PACKED, 0.01, 1, *OPTIONS[2:], match="keyQuantMode is 1")],
)
table(
    "KvQuantSparseFlashAttentionV2",
    of_packed_rows,
    accepted("", on_950="FLOAT16 BF16"),
    [Case(*PACKED, SINKS, *OPTIONS, chips=[A950], dtypes="BF16", dense=True)],
    [refused(*PACKED, SINKS, *OPTIONS, chip=A2, match="sinksOptional must be null")],
)
