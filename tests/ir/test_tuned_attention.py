"""The CPU's own attention and its gradients, against PyTorch in DOUBLE."""

import math

import numpy as np
import pytest
import torch
from ir.benches import Bench, kinds, meta, program_of, run_tuned

from aclnn.backends.cpu.tuned.offers import OFFERS
from aclnn.core.dtypes import DType
from aclnn.ir.composites.attention import Attention, Dropout
from aclnn.ir.composites.attention_gradient import AttentionGradient
from aclnn.ir.composites.attention_scores import LOWEST, Band, Coding, Pages, Rotary, Scores

pytestmark = pytest.mark.values
SCALE = 0.25


def normal(*shape):
    return np.random.default_rng(shape).standard_normal(shape, "f4")


def sees(band, queries, keys, rows, columns):
    before, after, is_from_end = Band(*band)
    queries, keys = (np.reshape(each, (-1, 1, 1, 1, 1)) for each in (queries, keys))
    row, column = np.arange(rows)[:, None], np.arange(columns)
    ahead = column - row - (keys - queries) * is_from_end
    is_near = (ahead >= -(999 if before is None else before)) & (ahead <= (999 if after is None else after))
    return torch.tensor(is_near & (column < keys) & (row < queries))


def reference(query, key, value, is_seen, shift=0, keeps=1):
    logits = (query @ key.mT * SCALE + shift).masked_fill(~is_seen, -math.inf)
    peak = logits.detach().amax(-1, keepdim=True).clamp(LOWEST)
    weights = (logits - peak).exp()
    total = weights.sum(-1, keepdim=True)
    return (weights / total.clamp(min=1) * keeps) @ value, peak, total


def leaves(*arrays):
    return [torch.tensor(x, dtype=torch.float64, requires_grad=True) for x in arrays]


def assert_close(bench, found, expected):
    for array, wanted in zip(found, expected, strict=True):
        np.testing.assert_allclose(bench.value(array), wanted.detach(), rtol=2e-5, atol=2e-5)


@pytest.mark.share
@pytest.mark.parametrize("band", [(), (None, 0), (None, 0, True), (100, 2), (3, -1, True), (-1, 40), (0, None)])
@pytest.mark.parametrize(
    ("group", "queries", "keys", "depth", "width", "has_options"),
    [
        (3, (99, 0, 70), (200, 7, 0), 20, 33, False),
        (1, (67, 130, 1), (193,), 64, 7, True),
        (2, (2,), (5, 96, 97), 1, 2, False),
    ],
)
def test_bands_lengths_and_gradients(band, group, queries, keys, depth, width, has_options):
    rows, columns, bench = max(queries) + 1, max(keys) + 2, Bench()
    given = normal(3, 2, group, rows, depth), normal(3, 2, 1, columns, depth) + 1, normal(3, 2, 1, columns, width)
    is_seen, options, dropout = sees(band, queries, keys, rows, columns), (), None
    shift = mask = None
    if has_options:
        shift, mask, keeps = (
            normal(1, 2, 1, rows, columns),
            normal(3, 1, 1, rows, columns) > 0,
            normal(3, 2, 1, rows, columns) > -1,
        )
        mask[:, :, :, :64, 96:192] = mask[1, 0, 0, 5] = True
        is_seen, options = is_seen & ~torch.tensor(mask), (torch.tensor(shift), torch.tensor(keeps) / 0.75)
        shift, mask, dropout = bench.tensor(shift), bench.tensor(mask), Dropout(bench.tensor(keeps), 0.75)
    expected, gradient = reference(*(tensors := leaves(*given)), is_seen, *options), normal(3, 2, group, rows, width)

    query, key, value = map(bench.tensor, given)
    scores = Scores(query, (key,), SCALE, shift, mask, Band(*band), queries, keys, True)
    forward = run_tuned(bench, Attention(scores, (value,), True, dropout))
    assert_close(bench, forward, expected)
    backward = run_tuned(bench, AttentionGradient(scores, value, bench.tensor(gradient), *forward, dropout))
    assert_close(bench, backward, torch.autograd.grad(expected[0], tensors, torch.tensor(gradient)))


def test_packed_sequences_in_any_layout():
    queries, keys, bench = (70, 0, 3, 200), (80, 4, 0, 101), Bench(np.random.default_rng(3))
    given = normal(1, 2, 2, 600, 8), normal(1, 2, 1, 190, 8), normal(1, 2, 1, 190, 9)
    is_seen = torch.zeros(600, 190, dtype=torch.bool)
    is_seen[:273, :185] = torch.block_diag(
        *(sees((None, 0, True), *n, *n)[0, 0, 0] for n in zip(queries, keys, strict=True))
    )
    expected, gradient = reference(*(tensors := leaves(*given)), is_seen), normal(1, 2, 2, 600, 9)
    query, key, value = map(bench.tensor, given)
    rules = Band(None, 0, True), queries, keys, True
    scores = Scores(query, (key,), SCALE, None, None, *rules, packs_queries=True, packs_keys=True)
    forward = run_tuned(bench, Attention(scores, (value,), True))
    assert_close(bench, forward, expected)
    backward = run_tuned(bench, AttentionGradient(scores, value, bench.tensor(gradient), *forward))
    assert_close(bench, backward, torch.autograd.grad(expected[0], tensors, torch.tensor(gradient)))


def test_coded_pages_with_a_rotary_part_and_a_sink():
    table, keys, bench = np.array([[4, 0, 2, 1], [3, 5, 99, -1]]), (150, 41), Bench()
    codes, scale, turned = (
        (normal(6, 2, 1, 40, 10) * 20).astype("i1"),
        normal(1, 2, 1, 1, 10) / 16,
        normal(6, 2, 1, 40, 6),
    )
    query, sink = normal(2, 2, 3, 2, 16), normal(1, 2, 3, 1, 1)
    whole = (
        np.concatenate([codes * scale, turned], -1)[table.clip(0, 5)]
        .transpose(0, 2, 3, 1, 4, 5)
        .reshape(2, 2, 1, 160, 16)
    )
    result, peak, total = reference(*leaves(query, whole, whole[..., :10]), sees((), 2, keys, 2, 160))
    share = total / (total + (torch.tensor(sink) - peak).exp())

    coding, cache = Coding(bench.tensor(scale)), bench.tensor(codes)
    more = coding, Rotary(bench.tensor(query[..., 10:]), bench.tensor(turned)), Pages(bench.tensor(table, "INT32"), 40)
    scores = Scores(bench.tensor(query[..., :10]), (cache,), SCALE, None, None, Band(), (2,), keys, True, *more)
    assert_close(
        bench, run_tuned(bench, Attention(scores, (cache,), sink=bench.tensor(sink), coding=coding)), [result * share]
    )


@pytest.mark.parametrize("zeroes_masked_rows", [True, False])
def test_hidden_values_that_are_not_finite_change_no_bit(zeroes_masked_rows):
    mask, value = np.zeros((1, 1, 1, 70, 300), bool), normal(1, 1, 1, 300, 5)
    mask[..., :100] = mask[..., 250] = mask[..., 9, :] = True

    def result():
        bench = Bench()
        query, key = bench.tensor(normal(1, 1, 1, 70, 4)), bench.tensor(normal(1, 1, 1, 300, 4))
        scores = Scores(
            query, (key,), SCALE, None, bench.tensor(mask), Band(None, 220), (70,), (300,), zeroes_masked_rows
        )
        return bench.value(run_tuned(bench, Attention(scores, (bench.tensor(value),)))[0])[0, 0, 0]

    clean = result()
    np.testing.assert_allclose(clean[9], 0 if zeroes_masked_rows else value[0, 0, 0, :230].mean(0), atol=1e-6)
    value[..., 3, 0], value[..., 250, 1], value[..., 289, 2] = np.nan, np.inf, -np.inf
    clean[69, 2], clean[9, 0] = -np.inf, 0 if zeroes_masked_rows else np.nan
    np.testing.assert_array_equal(result(), clean)


def test_one_query_on_many_keys_is_left_to_the_lowering():
    for rows, is_taken in (4, False), (5, True):
        query, keys = meta(0, 1, 8, 1, rows, 128), meta(1, 1, 8, 1, 4096, 128, dtype="FLOAT16")
        scores = Scores(query, (keys,), SCALE, None, None, Band(), (rows,), (4096,), True)
        (result,) = Attention(scores, (keys,)).results()
        program = program_of((meta(2, *result.shape), result.to(DType.FLOAT)), offers=OFFERS)
        assert (kinds(program) == "TunedPass") == is_taken
