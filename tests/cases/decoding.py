"""Sampling, advancing a step, and adapters. The references go row by row."""

import math

import torch
from harness import INVALID
from oracle import A2, A3, A910, B310, P310
from tables import Case, T, accepted, table

from cases.paged_caches import FROM_A2, TILING, UNKNOWN, ints, spoiled

FLOATS = "FLOAT FLOAT16 BF16"


def _filtered(logits, p=None, k=None):
    rising, order = logits.sort(dim=1, stable=True)
    for number, row in enumerate(rising):
        if k is not None and 0 < k[number] < len(row):
            row[row < row[-k[number]]] = -math.inf
        if p is not None:
            row[:-1][row.softmax(0).cumsum(0)[:-1] <= 1 - p[number]] = -math.inf
    return rising.scatter(1, order, rising)


LOGITS, TIES = T(6, 37, low=-2, high=2), T(values=[[1, 2, 1, 2, 1, 0]] * 6)
P, K = T(values=[0.9, 0.5, 0, 1, 0.3, 1]), ints(5, 0, 2, 3, 99, -1)
FILTERING = LOGITS, P, K
table(
    "ApplyTopKTopP",
    _filtered,
    accepted("", FLOATS),
    [
        Case(*FILTERING, chips=FROM_A2),
        *(Case(TIES, *limits, dtypes="FLOAT", chips=FROM_A2) for limits in ((P, K), (P,), (None, K))),
        Case(T(6, 1), P, K, dtypes="FLOAT"),
    ],
    spoiled(
        FILTERING,
        [(0, T(6), "2 axes"), (1, T(5), "p has shape"), (2, T(6), "k is"), (1, T(6, format="NCL"), "must have ND")],
        status=INVALID,
    ),
    exact=True,
    idle={chip: set(FLOATS.split() if chip in (B310, P310, A910) else ()) for chip in accepted("")},
)


def _candidates(row, k, p, least, largest_k, are_logits):
    has_k = 1 <= k <= min(len(row), math.ceil(largest_k / 8) * 8)
    tokens = row.argsort(descending=True, stable=True) if has_k or p < 1 or least >= 1 else torch.arange(len(row))
    tokens = tokens[:k] if has_k else tokens
    chances = row[tokens].softmax(0) if are_logits else row[tokens]
    count = len(tokens) if p >= 1 else int((chances.cumsum(0) < p).sum()) + 1
    tokens, chances = tokens[:count], torch.ones(1) if p <= 0 and are_logits else chances[:count]
    stays = slice(1) if least >= 1 else chances >= chances.max() * least
    return tokens[stays], chances[stays]


def _sampled(logits, k, p, q, least, epsilon, gives_logits, guess, largest_k, are_logits, gives_candidates):
    chosen, kept = torch.zeros(len(k), dtype=torch.long), torch.full_like(logits, -math.inf if are_logits else 0)
    all_tokens, all_chances = torch.zeros_like(logits).long(), torch.zeros_like(logits)
    for n, row in enumerate(logits):
        tokens, chances = _candidates(row, k[n], p[n], 0 if least is None else least[n], largest_k, are_logits)
        chosen[n] = tokens[(chances if q is None else chances / (q[n, : len(tokens)].abs() + epsilon)).argmax()]
        kept[n, tokens], all_tokens[n, : len(tokens)], all_chances[n, : len(tokens)] = row[tokens], tokens, chances
    kept = kept if gives_logits else None
    return (None, kept, all_tokens, all_chances) if gives_candidates else (chosen, kept, None, None)


NOISE, LEAST = T(6, 37, dtype="FLOAT"), T(values=[0.8, 0, 0.5, 1, 0.2, 0.3])
SAMPLING = LOGITS, K, P, NOISE, LEAST, 1e-8, True, 32, 1024, True, False
table(
    "TopKTopPSampleV2",
    _sampled,
    accepted("", FLOATS),
    [
        Case(*SAMPLING, gives="INT64"),
        Case(LOGITS, K, P, None, *SAMPLING[4:-1], True, dtypes="FLOAT", chips=FROM_A2, gives="INT64"),
        Case(
            T(6, 37, low=0, high=0.1),
            ints(8, 9, 2, 3, 0, 9),
            P,
            None,
            None,
            0.1,
            True,
            1,
            3,
            False,
            True,
            dtypes="FLOAT",
            chips=FROM_A2,
            gives="INT64",
        ),
    ],
    [
        *spoiled(SAMPLING, [(1, T(6), "topK is")], status=INVALID),
        *spoiled(
            SAMPLING,
            [(0, T(6, 2**20 + 1), "at most"), (4, T(5), "minPs has"), (10, True, "must be null")],
            status=TILING,
        ),
        *spoiled(SAMPLING, [(0, T(6, 1, 37), "a matrix")], status=UNKNOWN),
    ],
)
table(
    "TopKTopPSample",
    lambda logits, k, p, q=None, epsilon=1e-8, gives=False: _sampled(
        logits, k, p, q, None, epsilon, gives, 0, 1024, True, False
    )[:2],
    accepted("", "FLOAT16 BF16", not_on_950="FLOAT16 BF16"),
    [
        Case(LOGITS, K, P, NOISE, 0.01, True, gives="INT64"),
        Case(TIES, K, P, dtypes="FLOAT16", chips=[A3], gives="INT64"),
    ],
)


def _advanced(tokens, sampled, positions, lengths, slots, tables, sequences, queries, size):
    for n in range(queries):
        tokens[n], positions[n] = sampled[n, 0], lengths[n]
        slots[n] = (tables[0, lengths[n] // size] + n * tables.shape[1]) * size + lengths[n] % size
        lengths[n] += 1
    tokens[queries], positions[queries], slots[queries] = 0, 0, -1
    return tokens, positions, lengths, slots


def _speculated(tokens, sampled, positions, lengths, slots, tables, drafts, accepted, sequences, queries, size):
    for n, row in enumerate(sampled):
        own = slice(n * len(row), (n + 1) * len(row))
        tokens[own] = torch.cat([row[row >= 0][-1:], drafts[n]])
        positions[own] += accepted[n] + 1
        slots[own] = tables[n, positions[own] // size] * size + positions[own] % size
    return tokens, positions, positions + 1, slots


def counts(*shape):
    return T(*shape, low=0, high=7, dense=True)


ADVANCING = counts(6), counts(3, 1), counts(6), counts(6), counts(6), counts(6, 3), 6, 3, 3
SAMPLED = T(values=[[4, -1, -1], [5, 6, 7]], dense=True)
SPECULATING = counts(6), SAMPLED, *ADVANCING[2:5], counts(2, 6), counts(2, 2), counts(2), 2, 2, 3
table(
    "AdvanceStep",
    _advanced,
    accepted("", "INT64"),
    [ADVANCING],
    [
        *spoiled(
            ADVANCING,
            [(8, 0, "not all positive"), (7, 6, "must exceed"), (1, T(3), "sampledTokenIds has")],
            status=TILING,
            dtype="INT64",
        ),
        *spoiled(ADVANCING, [(0, T(6, 2), "6 elements")], status=UNKNOWN, dtype="INT64"),
    ],
)
table("AdvanceStepV2", _speculated, accepted("", "INT64"), [SPECULATING])


def _adapted(y, x, up, indices, down=None, layer=0, scale=0.001, start=0):
    for row, own, number in zip(y, x, indices, strict=True):
        if number >= 0:
            own = own if down is None else (down[number, layer] @ own).half().double()
            row[start : start + up.shape[2]] += ((up[number, layer] @ own).half() * scale).double()
    return y, None


def weights(*shape):
    return T(*shape, low=-1, high=1, dense=True)


ADAPTING = weights(3, 48), weights(3, 32), weights(2, 2, 32, 16), T(values=[1, -1, 0], dtype="INT32", dense=True)
ADAPTING += weights(2, 2, 16, 32), 1, 0.5, 16
table(
    "AddLora",
    _adapted,
    {chip: {"FLOAT16"} if chip in (P310, A2) else set() for chip in accepted("")},
    [Case(*ADAPTING, chips=[P310, A2]), Case(ADAPTING[0], weights(3, 16), *ADAPTING[2:4], None, 0, 2.0, chips=[A2])],
    [
        *spoiled(ADAPTING, [(3, T(3), "indices is")], status=INVALID),
        *spoiled(
            ADAPTING,
            [(1, T(3), "2 axes"), (1, T(2, 32), "x has shape"), (0, T(3, 50), "multiple of 16"), (7, 32, "yOffset is")],
            status=TILING,
        ),
        *spoiled(ADAPTING, [(4, None, "those of weightB")], status=UNKNOWN),
    ],
)
