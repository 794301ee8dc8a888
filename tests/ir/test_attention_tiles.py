"""The lowering of attention over packed and paged sequences, for the GPU and what the CPU's kernel declines."""

import numpy as np
import pytest
import torch
from ir.benches import Bench, meta, program_of
from ir.test_tuned_attention import SCALE, assert_close, leaves, normal, reference, sees

from aclnn.ir.composites import attention_tiles
from aclnn.ir.composites.attention import Attention
from aclnn.ir.composites.attention_scores import Band, Pages, Scores

QUERIES, KEYS = (9, 0, 3, 1, 20), (11, 4, 0, 23, 17)
BANDS = [(), (None, 0), (None, 0, True), (3, -1, True), (-1, 4)]


@pytest.fixture(params=[False, True], ids=["whole", "cut up"])
def budgets(request, monkeypatch):
    small = {"_TILE_ELEMENTS": 900, "_FREE_ELEMENTS": 0, "_STRIP_SCORES": 1, "_STRIP_ROWS": 8}
    for name, value in small.items() if request.param else ():
        monkeypatch.setattr(attention_tiles, name, value)


def seen_in_packed(band):
    return torch.block_diag(*(sees(band, *sizes, *sizes)[0, 0, 0] for sizes in zip(QUERIES, KEYS, strict=True)))


@pytest.mark.parametrize("band", BANDS)
def test_packed_sequences(budgets, band):
    given = normal(1, 2, 2, sum(QUERIES), 8), normal(1, 2, 1, sum(KEYS), 8), normal(1, 2, 1, sum(KEYS), 5)
    bench = Bench(np.random.default_rng(1))
    query, key, value = map(bench.tensor, given)
    rules = Band(*band), QUERIES, KEYS, True
    scores = Scores(query, (key,), SCALE, None, None, *rules, packs_queries=True, packs_keys=True)
    assert_close(bench, Attention(scores, (value,), True).lowered(), reference(*leaves(*given), seen_in_packed(band)))


@pytest.mark.parametrize("band", BANDS)
def test_pages_with_a_mask_and_a_shift(budgets, band):
    table = np.array([[4, 0, -1], [3, 99, -1], [-1, -1, -1], [6, 2, 1], [5, 7, 0]])
    query, cache, bench = normal(5, 2, 2, 20, 8), normal(8, 2, 1, 8, 8), Bench(np.random.default_rng(2))
    shift, mask = normal(1, 2, 2, 20, 24), normal(5, 1, 1, 20, 24) > 0.5
    whole = cache[table.clip(0, 7)].transpose(0, 2, 3, 1, 4, 5).reshape(5, 2, 1, 24, 8)
    is_seen = sees(band, QUERIES, KEYS, 20, 24) & ~torch.tensor(mask)
    expected = reference(*leaves(query, whole, whole), is_seen, torch.tensor(shift))

    query, cache, shift, mask = map(bench.tensor, (query, cache, shift, mask))
    pages = Pages(bench.tensor(table, "INT32"), 8)
    scores = Scores(query, (cache,), SCALE, shift, mask, Band(*band), QUERIES, KEYS, True, pages=pages)
    assert_close(bench, Attention(scores, (cache,), True).lowered(), expected)


def lowered_program(query, keys, *lengths, **storage):
    scores = Scores(query, (keys,), SCALE, None, None, Band(None, 0, True), *lengths, False, **storage)
    (result,) = Attention(scores, (keys,)).results()
    return program_of((meta(9, *result.shape), result))


@pytest.mark.parametrize("is_packed", [False, True])
def test_memory_grows_as_the_length_does(is_packed):
    def arena_bytes(length):
        query, keys = meta(0, 1, 1, 1, length, 64), meta(1, 1, 1, 1, length, 64)
        return lowered_program(
            query, keys, (length,), (length,), packs_queries=is_packed, packs_keys=is_packed
        ).arena_bytes

    assert arena_bytes(12000) <= min(10 * arena_bytes(1200), 12000**2)  # the scores have 4 bytes each


def test_the_work_follows_the_lengths_and_not_the_cache_or_the_batch():
    def program(batches, blocks):
        lengths, pages = (
            tuple(1 + batch * 37 % 200 for batch in range(batches)),
            Pages(meta(2, batches, 16, dtype="INT32"), 16),
        )
        return lowered_program(meta(0, batches, 1, 2, 1, 16), meta(1, blocks, 1, 1, 16, 16), (1,), lengths, pages=pages)

    assert program(4, 10**6).arena_bytes == program(4, 64).arena_bytes < 1 << 20
    assert len(program(4000, 64).passes) < 200
