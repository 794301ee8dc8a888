"""Native sparse attention, against loops over the sequences and the queries."""

from itertools import pairwise

import numpy as np
import torch
from harness import UNSUPPORTED
from oracle import A2, A950
from tables import Case, Refused, T, accepted, table

TILING = 561002
HALVES = accepted("", from_a2="FLOAT16 BF16", not_on_950="FLOAT16 BF16")


def ints(*values):
    return T(values=list(values), dtype="INT32")


def refused(*arguments, status=TILING, chip=A2, **options):
    return Refused(*arguments, status=status, dtype="BF16", chip=chip, **options)


def once(*arguments, **options):
    return Case(*arguments, dtypes="BF16", chips=[A2], **options)


def compress(x, weight, ends):
    starts = [place for start, end in pairwise([0, *ends]) for place in range(start, end - 31, 16)]
    return torch.stack([(x[start : start + 32] * weight[..., None]).sum(0) for start in starts])


def gradients(function, dy, *inputs):
    inputs = [x.requires_grad_() for x in inputs]
    return torch.autograd.grad(function(*inputs), inputs, dy)


def compress_latest(x, weight, slots, lengths, pages, *rest):
    cache = rest[-1].clone()
    for number, length in enumerate(lengths):
        own = x[sum(lengths[:number]) :] if pages is None else x[pages[number].long()].flatten(0, 1)
        if length >= 32 and length % 16 == 0:
            cache[slots[number]] = compress(own[length - 32 : length], weight, [32])[0]
    return cache


TOKENS = T(120, 2, 16), T(32, 2), [70, 75, 120]
table(
    "NsaCompress",
    compress,
    HALVES,
    [once(*TOKENS)],
    [
        refused(*TOKENS, chip=A950, status=561003, match="needs an A2 or an A3"),
        refused(T(120, 32), *TOKENS[1:], match="must have 3 axes"),
        refused(*TOKENS[:2], match="actSeqLenOptional is needed"),
        refused(*TOKENS, "TND", 32, 48, match="compressStride is 48"),
        refused(*TOKENS, "TND", 48, match="weight has shape"),
        refused(*TOKENS[:2], [70], status=UNSUPPORTED, match="the sum of the lengths is 70"),
        refused(*TOKENS, out=[T(5, 2, 16)], status=UNSUPPORTED, match="output has shape"),
    ],
)
table(
    "NsaCompressGrad",
    lambda dy, x, weight, ends: gradients(lambda *given: compress(*given, ends), dy, x, weight),
    HALVES,
    [once(T(4, 2, 16), *TOKENS)],
    [refused(T(4, 2, 16), *TOKENS, out=[T(1), T(32, 2)], status=UNSUPPORTED, match="inputGradOut has shape")],
)
LATEST, INTO = (T(32, 2), ints(3, 0, 1), [48, 40, 32]), ("TND", 32, 16, 1, 16, T(4, 2, 16))
PAGED = T(6, 16, 2, 16), *LATEST, ints([5, 1, 3], [0, 2, 4], [4, 2, 0])
table(
    "NsaCompressWithCache",
    compress_latest,
    HALVES,
    [once(*PAGED, *INTO), once(T(120, 2, 16), *LATEST, None, *INTO, dense=True)],
    [
        refused(*PAGED, *INTO[:-1], T(4, 3, 16), match="outputCache has shape"),
        refused(T(99, 2, 16), *LATEST, None, *INTO, status=UNSUPPORTED, match="the sum of the lengths is 120"),
    ],
)


def attend(query, key, value, scale, hidden=None):
    """For one query: [N, D] with [S, key heads, D]. Gives the weights too."""
    key, value = (x.repeat_interleave(len(query) // x.shape[1], 1) for x in (key, value))
    scores = torch.einsum("nd,snd->ns", query, key) * scale
    if hidden is not None:
        scores = scores.masked_fill(hidden.repeat_interleave(len(query) // len(hidden), 0), -torch.inf)
    peak, weights = scores.amax(1, keepdim=True), scores.softmax(1)
    statistics = (x.expand(-1, 8) for x in (peak, (scores - peak).exp().sum(1, keepdim=True)))
    return *statistics, torch.einsum("ns,snd->nd", weights, value), weights


def unselected(indices, length):
    return ~(torch.arange(length)[:, None] // 16 == indices[:, None, :]).any(2)


def each_query(query_ends, key_ends):
    for number, (queries, keys) in enumerate(zip(pairwise([0, *query_ends]), pairwise([0, *key_ends]), strict=True)):
        yield from ((number, token, token - queries[0], slice(*keys)) for token in range(*queries))


def select(query, key, value, indices, _, query_ends, key_ends, scale, *rest):
    rows = [
        attend(query[token], key[own], value[own], scale, unselected(indices[token], len(key[own])))[:3]
        for _, token, _, own in each_query(query_ends, key_ends)
    ]
    return tuple(map(torch.stack, zip(*rows, strict=True)))


RANDOM = np.random.default_rng(2)
EXACT = [RANDOM.integers(-8, 9, shape) / 4 for shape in ((3, 4, 192), (80, 2, 192), (80, 2, 128))]
PICKS, ENDS = [[[2, 0], [1, 2]], [[1, 0], [0, -1]], [[1, -1], [0, 1]]], ([1, 3], [48, 80])
QKV, BLOCKS = [T(values=x) for x in EXACT], (0.05, 4, "TND", 0, 16, 2)
table(
    "NsaSelectedAttention",
    select,
    HALVES,
    [once(*QKV, ints(*PICKS), None, *ENDS, *BLOCKS, gives="FLOAT")],
    [
        refused(QKV[0], T(80, 384), QKV[2], ints(*PICKS), match="key has shape"),
        refused(*QKV, ints(*PICKS), None, *ENDS, *BLOCKS[:4], 24, 2, match="selectedBlockSize is 24"),
        refused(*QKV[:2], T(64, 2, 128), ints(*PICKS), None, *ENDS, *BLOCKS, match="value has shape"),
        refused(*QKV, ints(*PICKS), None, *ENDS, *BLOCKS[:5], 3, match="topkIndices has shape"),
        refused(*QKV[:2], T(80, 2, 64), ints(*PICKS), None, *ENDS, *BLOCKS, status=UNSUPPORTED, match="D is 64"),
        refused(*QKV, ints(*PICKS), T(2, 48, dtype="BOOL"), *ENDS, *BLOCKS, status=UNSUPPORTED, match="attenMask"),
    ],
)


def selected(*inputs):
    return select(*inputs, torch.tensor(PICKS), None, *ENDS, 0.05)


def causal_gradients(query, key, value, _, dy, *rest):
    """The one query sees just the first key, whose weight the statistics make 1."""
    dv = torch.zeros_like(value)
    dv[0] = dy[0]
    return torch.zeros_like(query), torch.zeros_like(key), dv


ONES = [T(values=np.ones(shape)) for shape in ((1, 1, 192), (16, 1, 192), (16, 1, 128), (1, 1, 128), (1, 1, 128))]
ONES += [T(values=np.full((1, 1, 8), x), dtype="FLOAT") for x in (192, 1)]


*STATISTICS, RESULT = (x.numpy() for x in selected(*map(torch.from_numpy, EXACT)))
SAVED = T(values=RESULT), T(3, 4, 128), *(T(values=x, dtype="FLOAT") for x in STATISTICS)
table(
    "NsaSelectedAttentionGrad",
    lambda *given: gradients(lambda *inputs: selected(*inputs)[2], given[4], *given[:3]),
    HALVES,
    [
        Case(*QKV, *SAVED, ints(*PICKS), *ENDS, None, 0.05, 16, 2, 4, dtypes="FLOAT16", chips=[A2], precision="BF16"),
        once(*ONES, ints([[0]]), [1], [16], None, 1.0, 16, 1, 1, "TND", 2, reference=causal_gradients, dense=True),
    ],
)


def best_blocks(weights, blocks, forced, count):
    """For two key heads, blocks of four strides and windows of two."""
    weights, scores = weights.unflatten(0, (2, -1)).sum(1), torch.zeros(2, blocks, dtype=torch.float64)
    for block, step, overlap in np.ndindex(blocks, 4, 2):
        if 0 <= (place := 4 * (block + 1) - step - overlap) < weights.shape[1]:
            scores[:, block] += weights[:, place]
    scores[:, forced] = torch.inf
    return scores.argsort(descending=True, stable=True)[:, :count]


def attend_compressed(query, key, value, mask, forced, query_ends, key_ends, block_ends, scale, *rest):
    rows, blocks = [], np.diff([0, *block_ends])
    for number, token, row, own in each_query(query_ends, key_ends):
        *results, weights = attend(query[token], key[own], value[own], scale, mask[row : row + 1, : len(key[own])])
        rows.append((*results, best_blocks(weights, blocks[number], forced[row, : blocks[number]], rest[-1])))
    peak, total, *others = map(torch.stack, zip(*rows, strict=True))
    parts = (x.split(np.diff([0, *query_ends]).tolist()) for x in (peak, total))
    return *(torch.cat([x.transpose(0, 1).reshape(x.shape) for x in each]) for each in parts), *others


COMPRESSED = T(5, 4, 16), T(37, 2, 16), T(37, 2, 8)
HIDDEN, FORCED = T(values=np.arange(60).reshape(3, 20) % 7 == 3, dtype="BOOL"), T(values=np.eye(3, 5), dtype="BOOL")
CHOOSING = [2, 5], [17, 37], [5, 10], 0.1, 4, "TND", 1, 32, 16, 64, 3
table(
    "NsaCompressAttention",
    attend_compressed,
    HALVES,
    [once(*COMPRESSED, HIDDEN, FORCED, *CHOOSING, gives="FLOAT")],
    [
        refused(*COMPRESSED, T(3, 20), None, *CHOOSING, match="attenMaskOptional is DT_BFLOAT16"),
        refused(*COMPRESSED, None, None, *CHOOSING, out=[T(1)] * 4, match="softmaxMaxOut is"),
        refused(*COMPRESSED, FORCED, None, *CHOOSING, status=UNSUPPORTED, match="attenMaskOptional has shape"),
    ],
)


def from_pages(pages, length, *caches):
    return (x[pages.long()].flatten(0, 1)[:length].reshape(length, 2, -1) for x in caches)


def select_latest(query, key, value, indices, _, pages, __, lengths, *rest):
    rows = [
        attend(query[n, 0], *from_pages(pages[n], length, key, value), rest[-1], unselected(indices[n], length))[2]
        for n, length in enumerate(lengths)
    ]
    return torch.stack(rows)[:, None]


def attend_latest(query, key, value, _, pages, __, lengths, *rest):
    rows = []
    for number, length in enumerate(lengths):
        *_, result, weights = attend(query[number], *from_pages(pages[number], length, key, value), rest[8])
        rows.append((result, best_blocks(weights, -(-(length + 1) // 4), [0, -2, -1], rest[5])))
    return tuple(map(torch.stack, zip(*rows, strict=True)))


CACHES, TABLE = (T(3, 64, 2, 192), T(3, 64, 2, 128)), ints([2, 0], [1, 1])
SELECTING = None, TABLE, None, [70, 20], "BSND", 4, 2, 16, 2, 64, 0.02
NAMED = ints([[4, 0], [3, -1]], [[1, 0], [1, -1]])
table(
    "NsaSelectedAttentionInfer",
    select_latest,
    HALVES,
    [once(T(2, 1, 4, 192), *CACHES, NAMED, *SELECTING)],
    [
        refused(T(2, 1, 4, 192), *CACHES, NAMED, match="blockTableOptional is needed"),
        refused(T(2, 4, 192), *CACHES, NAMED, *SELECTING, match="must have 4 axes"),
        refused(T(2, 1, 4, 192), *CACHES, NAMED, *SELECTING[:-2], 32, match="pageBlockSize is 32"),
        refused(T(2, 1, 4, 128), *CACHES, NAMED, *SELECTING, match="query has shape"),
        refused(T(2, 2, 4, 192), *CACHES, NAMED, *SELECTING, status=UNSUPPORTED, match="one query for each"),
        refused(T(2, 1, 4, 192), *CACHES, TABLE, *SELECTING, match="topkIndices has shape"),
    ],
)
NEWEST = T(2, 4, 16), T(3, 16, 32), T(3, 16, 16), None, TABLE, None, [30, 22], None, None, 4, 2, 64, 5, 32, 16, 0.1
table(
    "NsaCompressAttentionInfer",
    attend_latest,
    HALVES,
    [once(*NEWEST, "TND", 16)],
    [refused(*NEWEST, "TND", 16, out=[T(2, 4, 8), T(2, 2, 5)], match="topKOutput is")],
)
