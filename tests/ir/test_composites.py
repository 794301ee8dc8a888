"""The lowerings of the composites, against PyTorch, and the blocks that they are cut into."""

import math
from itertools import product

import numpy as np
import pytest
import torch
from ir.benches import Bench, kinds, meta, program_of
from torch.nn import functional as F

from aclnn.core.dtypes import DType
from aclnn.ir import graph
from aclnn.ir.array import Array
from aclnn.ir.composites import attention_scores, transposed_convolution
from aclnn.ir.composites.attention import Attention, Dropout
from aclnn.ir.composites.attention_gradient import AttentionGradient
from aclnn.ir.composites.attention_scores import Band, Scores
from aclnn.ir.composites.blocks import spans
from aclnn.ir.composites.convolution import Convolution, WeightGradient
from aclnn.ir.composites.node import Tuning
from aclnn.ir.composites.resolution import resolved
from aclnn.ir.composites.sorting import Sort, TopK
from aclnn.ir.composites.transposed_convolution import TransposedConvolution
from aclnn.ir.windows import Window


def whole_numbers(*shape):
    return np.random.default_rng(shape).integers(-3, 4, shape).astype("f4")


def test_spans_cover_an_axis_in_the_shortest_equal_steps():
    for size, parts in product(range(1, 14), range(1, 6)):
        step = math.ceil(size / parts)
        assert spans(size, parts) == [(start, min(start + step, size)) for start in range(0, size, step)]


def scores_of(query, keys, band=(), query_lengths=None, key_lengths=None, mask=None):
    lengths = query_lengths or (query.shape[3],), key_lengths or (keys[0].shape[3],)
    return Scores(query, tuple(keys), 0.5, None, mask, Band(*band), *lengths, True)


@pytest.mark.parametrize(
    ("sizes", "keys", "expected"),
    [
        ((2, 2, 2, 256), 1024, (1, 1, 1)),  # exactly 2^21 scores
        ((2, 2, 2, 257), 1024, (2, 1, 1)),
        ((5, 1, 2, 512), 1024, (3, 1, 1)),
        ((2, 5, 2, 512), 1024, (2, 3, 1)),
        ((2, 3, 2, 2049), 1024, (2, 3, 3)),
        ((1, 1, 1, 2**16), 2**12, (1, 1, 64)),  # larger blocks rather than more
        ((1, 1, 1, 3), 2**22, (1, 1, 3)),
        ((1, 1, 1, 2**21 + 1), 0, (1, 1, 2)),
    ],
)
def test_how_many_blocks_of_scores(sizes, keys, expected):
    blocks = list(scores_of(meta(0, *sizes, 4), [meta(1, *sizes[:2], 1, keys, 4)]).blocks())
    assert tuple(len({block[axis] for block in blocks}) for axis in range(3)) == expected


@pytest.mark.parametrize(
    ("rows", "after", "strips"),
    [(511, 0, 1), (512, 0, 2), (767, 0, 2), (768, 0, 3), (2304, 0, 8), (512, 511, 2), (512, 512, 1), (100, 0, 1)],
)
def test_a_large_triangle_is_cut_into_strips(rows, after, strips):
    blocks = list(scores_of(meta(0, 1, 64, 1, rows, 4), [meta(1, 1, 64, 1, 512, 4)], (None, after)).blocks())
    assert len({block.rows for block in blocks}) == strips
    assert max(block.heads.size for block in blocks) * blocks[0].rows.size * 512 in range(2**20, 2**21 + 1)


def test_a_small_triangle_is_one_block_and_statistics_are_asked_for():
    keys = meta(1, 1, 1, 1, 1024, 4)
    scores = scores_of(meta(0, 1, 1, 1, 1024, 4), [keys], (None, 0))
    assert len(list(scores.blocks())) == len(Attention(scores, (keys,)).results()) == 1


def seen(band, queries, keys, shape):
    """By batch, query and key, straight from the definition of a band."""
    before, after, is_from_end = Band(*band)
    queries, keys = (np.reshape(each, (-1, 1, 1)) for each in (queries, keys))
    row, column = np.arange(shape[1])[:, None] + (keys - queries) * is_from_end, np.arange(shape[2])
    is_near = (column >= row - (99 if before is None else before)) & (column <= row + (99 if after is None else after))
    return np.broadcast_to(is_near & (column < keys), shape)


BANDS = [(), (None, 0), (None, 0, True), (1, 2), (3, -1, True), (-1, 4), (0, None), (4, 6), (3, 5), (2, 3, True)]


@pytest.mark.parametrize("band", BANDS)
@pytest.mark.parametrize("budget", [1000, 35, 14, 7])
def test_a_block_reads_just_the_keys_that_it_sees_and_hides_only_if_it_must(monkeypatch, band, budget):
    monkeypatch.setattr(attention_scores, "_BLOCK_SCORES", budget)
    scores = scores_of(meta(0, 1, 1, 1, 5, 2), [meta(1, 1, 1, 1, 7, 2)], band)
    for block in scores.blocks():
        is_seen = seen(band, 5, 7, (1, 5, 7))[0, slice(*block.rows)]
        assert list(range(*block.columns)) == np.flatnonzero(is_seen.any(0)).tolist()
        if is_seen.any():
            assert (scores.of(block)[1] is None) == is_seen[:, slice(*block.columns)].all()


@pytest.mark.parametrize("band", BANDS)
@pytest.mark.parametrize(
    ("budget", "queries", "keys", "width"),
    [(1000, (5, 3, 4), (2, 7, 6), 3), (280, (4,), (7, 0, 6), 32), (56, (5, 0, 4), (6,), 2), (28, (5,), (7,), 16)],
)
def test_attention_in_blocks(monkeypatch, band, budget, queries, keys, width):
    monkeypatch.setattr(attention_scores, "_BLOCK_SCORES", budget)
    query, key, value = whole_numbers(3, 2, 2, 5, 4), whole_numbers(3, 2, 1, 7, 4), whole_numbers(3, 2, 1, 7, width)
    value.flat[::11] = np.resize([np.inf, -np.inf, np.nan], value.flat[::11].size)
    is_seen = seen(band, queries, keys, (3, 5, 7)) & (np.arange(5) < np.reshape(queries, (-1, 1)))[..., None]
    logits = np.where(is_seen[:, None, None], query @ key.swapaxes(-1, -2) * 0.5, -np.inf)
    peak = logits.max(-1, keepdims=True).clip(np.finfo("f4").min)
    weights = np.exp(logits - peak)
    total = weights.sum(-1, keepdims=True)
    with np.errstate(all="ignore"):
        terms = np.where(weights[..., None] > 0, (weights / total)[..., None] * value[..., None, :, :], 0)
        expected = terms.sum(-2), peak, total

    bench = Bench()
    scores = scores_of(bench.tensor(query), [bench.tensor(key)], band, queries, keys)
    for found, wanted in zip(Attention(scores, (bench.tensor(value),), True).lowered(), expected, strict=True):
        np.testing.assert_allclose(bench.value(found), wanted, rtol=1e-5, atol=1e-5)


@pytest.mark.parametrize("budget", [1000, 70, 28])
@pytest.mark.parametrize(("band", "has_options"), [((), False), ((1, 2), True), ((None, -2), True)])
def test_a_sink_dropout_and_the_gradients(monkeypatch, budget, band, has_options):
    monkeypatch.setattr(attention_scores, "_BLOCK_SCORES", budget)
    shapes = (2, 2, 2, 5, 4), (2, 2, 1, 7, 4), (2, 2, 1, 7, 3), (1, 2, 2, 1, 1)
    query, key, value, sink = leaves = [torch.tensor(whole_numbers(*shape) / 2, requires_grad=True) for shape in shapes]
    keeps, gradient = whole_numbers(2, 2, 2, 5, 7) > -2, whole_numbers(2, 2, 2, 5, 3)
    logits = (query @ key.mT * 0.5).masked_fill(torch.tensor(~seen(band, 5, 7, (1, 5, 7))), -math.inf)
    if has_options:
        weights = torch.cat([logits, sink.expand(2, 2, 2, 5, 1)], -1).softmax(-1)[..., :7] * torch.tensor(keeps) / 0.75
    expected = (weights if has_options else logits.softmax(-1)) @ value
    gradients = torch.autograd.grad(expected, leaves[: 3 + has_options], torch.tensor(gradient))

    bench = Bench()
    query, key, value, sink = (bench.tensor(leaf.detach()) for leaf in leaves)
    scores, options = scores_of(query, [key], band), (Dropout(bench.tensor(keeps), 0.75), sink) * has_options
    forward = Attention(scores, (value,), True, *options).lowered()
    backward = AttentionGradient(scores, value, bench.tensor(gradient), *forward, *options).lowered()
    for found, wanted in zip([forward[0], *backward], [expected.detach(), *gradients], strict=True):
        np.testing.assert_allclose(bench.value(found), wanted, rtol=1e-5, atol=1e-5)


@pytest.mark.parametrize(("batches", "channels", "groups"), [(5, 4, 2), (1, 3, 3)])
def test_a_convolution_and_the_gradient_of_its_weight(batches, channels, groups):
    x, weight, bench = whole_numbers(batches, channels, 7, 9), whole_numbers(6, channels // groups, 2, 3), Bench()
    expected = F.conv2d(torch.tensor(x), torch.tensor(weight), None, (2, 1), (1, 2), (1, 2), groups).numpy()
    windows = Window(2, 2, 1, 1), Window(3, 1, 2, 2, 2)
    (result,) = Convolution(bench.tensor(x), bench.tensor(weight), groups, windows, expected.shape[2:]).lowered()
    np.testing.assert_array_equal(bench.value(result).reshape(expected.shape), expected)

    gradient = whole_numbers(*expected.shape)
    wanted = torch.nn.grad.conv2d_weight(
        torch.tensor(x), weight.shape, torch.tensor(gradient), (2, 1), (1, 2), (1, 2), groups
    )
    node = WeightGradient(bench.tensor(x), bench.tensor(gradient), groups, windows)
    (result,) = node.lowered()
    assert [(result.dtype, result.shape)] == node.kinds() and node.most_elements == batches * channels * 9 * 27
    np.testing.assert_array_equal(bench.value(result).reshape(weight.shape), wanted)


def passes(composite):
    (result,) = composite.lowered()
    return kinds(program_of((meta(2, *result.shape), result)))


@pytest.mark.parametrize(
    ("channels", "taps", "is_unrolled"), [(1, 2, True), (1, 49, True), (1, 50, False), (2, 3, False)]
)
def test_only_a_short_depthwise_kernel_is_unrolled(channels, taps, is_unrolled):
    node = Convolution(meta(0, 1, channels, 99), meta(1, 1, channels, taps), 1, (Window(taps),), (100 - taps,))
    assert (passes(node) == "Map") == is_unrolled


def transposed(x, weight, groups, windows, extra=0):
    axes = zip(x.shape[2:], windows, strict=True)
    lengths = tuple((size - 1) * w.stride + w.span - w.before - w.after + extra for size, w in axes)
    return TransposedConvolution(x, weight, groups, tuple(windows), lengths)


@pytest.mark.parametrize(
    ("window", "word"),
    [
        (Window(3, 3), ""),
        (Window(3, 4), "Scatter"),
        (Window(3, dilation=2), "Scatter"),
        (Window(49), ""),
        (Window(50), "Reduce"),
    ],
)
def test_how_a_transposed_convolution_sums(window, word):
    found = passes(transposed(meta(0, 1, 1, 9), meta(1, 1, 1, window.size), 1, [window]))
    assert [each for each in ("Scatter", "Reduce") if each in found] == word.split()


@pytest.mark.parametrize("budget", [10**6, 1])
@pytest.mark.parametrize(
    ("size", "stride", "before", "after", "dilation"),
    [
        (1, 1, 0, 0, 1),
        (3, 2, 0, 1, 1),
        (4, 2, 3, 0, 1),
        (5, 3, 4, 2, 1),
        (7, 3, 7, 1, 1),
        (2, 3, 1, 2, 1),
        (3, 2, 2, 1, 2),
    ],
)
def test_a_transposed_convolution_in_blocks(monkeypatch, budget, size, stride, before, after, dilation):
    monkeypatch.setattr(transposed_convolution, "_BLOCK_PRODUCTS", budget)
    x, weight, bench = whole_numbers(2, 4, 4, 3), whole_numbers(4, 3, size, 2), Bench()
    whole = F.conv_transpose2d(torch.tensor(x), torch.tensor(weight), None, (stride, 2), 0, 0, 2, (dilation, 1))
    expected = F.pad(whole, (0, 1, -before, 1 - after)).numpy()
    windows = Window(size, stride, before, after, dilation), Window(2, 2)
    (result,) = transposed(bench.tensor(x), bench.tensor(weight), 2, windows, extra=1).lowered()
    np.testing.assert_array_equal(bench.value(result).reshape(expected.shape), expected)


@pytest.mark.parametrize(
    ("planes", "space", "most", "expected"),
    [
        ((2, 1, 1), 2**20, 64, [(2, 1, 1)]),  # exactly 2^21 products
        ((2, 1, 1), 2**20 + 1, 64, [(1, 1, 1)] * 2),
        ((5, 1, 1), 2**19, 64, [(2, 1, 1), (3, 1, 1)]),
        ((1, 2, 3), 2**19, 64, [(1, 1, 3)] * 2),
        ((1, 1, 7), 2**19, 64, [(1, 1, 3), (1, 1, 4)]),
        ((1, 1, 1), 2**22, 64, [(1, 1, 1)]),
        ((8, 1, 1), 2**22, 4, [(2, 1, 1)] * 4),
    ],
)
def test_the_products_are_halved_until_they_are_few(planes, space, most, expected):
    found, x, filters = [], meta(0, *planes[:2], 1, space), meta(1, 1, planes[1], 1, planes[2], 1)
    transposed_convolution._in_blocks(x, filters, lambda products: found.append(products.shape[:3]) or products, most)
    assert found == expected


def test_the_most_elements_of_a_lowering():
    x, weight = meta(0, 2, 3, 11), meta(1, 5, 3, 4)
    assert Convolution(x, weight, 1, (Window(4),), (8,)).most_elements == 2 * 5 * (8 * 4)  # the patches
    assert Convolution(x, meta(1, 1, 3, 1), 1, (Window(1, 9, 2, 3),), (2,)).most_elements == 2 * 3 * (2 + 11 + 3)
    x, weight = meta(0, 2, 6, 11), meta(1, 6, 5, 4)
    assert transposed(x, weight, 3, [Window(4, dilation=2)]).most_elements == 2 * 15 * (4 * 11)  # the products
    assert transposed(x, weight, 3, [Window(4, 9)]).most_elements == 2 * 15 * 94  # the result
    # By phases, each tap has a step for each element, and for the margins.
    assert transposed(x, weight, 3, [Window(4, 3)]).most_elements == 2 * 15 * 4 * (11 + 8)
    assert transposed(x, weight, 3, [Window(4, 3)], extra=99).most_elements == 2 * 15 * (34 + 99)


@pytest.mark.parametrize("axis", [0, 2])
@pytest.mark.parametrize("descending", [False, True])
def test_sorting(axis, descending):
    keys, bench = whole_numbers(9, 1, 8), Bench()
    expected = torch.tensor(keys).sort(stable=True, dim=axis, descending=descending)
    x = bench.tensor(keys)
    for node, count in ((Sort(x, axis, descending), keys.shape[axis]), (TopK(x, axis, descending, 3), 3)):
        for found, kind, wanted in zip(node.lowered(), node.kinds(), expected, strict=True):
            assert (found.dtype, found.shape) == kind
            np.testing.assert_array_equal(bench.value(found), wanted.narrow(axis, 0, count))


@pytest.mark.parametrize("shape", [(1, 1, 1), (1, 1, 5), (1, 2, 1, 5)])
def test_the_library_sorts_no_axis_of_one_element_but_the_last(shape):
    _, order = Sort(meta(0, *shape), len(shape) - 1, False).lowered()
    (call,) = program_of((meta(1, *shape, dtype="INT64"), order)).passes
    assert call.accesses[0].view.shape == (*(size for size in shape[:-1] if size > 1), shape[-1])


def test_resolving_touches_only_what_holds_a_composite():
    x = meta(0, 4)
    plain = graph.Store(meta(1, 4).node, (x + 1).node)
    stores = [plain]
    assert resolved(stores, {}) is stores
    keys, order = Sort(x, 0, False).results()
    stores = [plain, graph.Store(meta(2, 4).node, (keys * Array(plain.value)).node)]
    stores.append(graph.Store(meta(3, 4, dtype="DOUBLE").node, order.to(DType.DOUBLE).node))
    same, scaled, converted = (store.value for store in resolved(stores, {Sort: lambda node: Tuning((x.node,), None)}))
    assert same is plain.value is scaled.operands[1]
    assert scaled.operands[0].call is converted.operands[0].call
    assert resolved(stores, {Sort: lambda node: None})[1].value.operands[1] is plain.value
