"""Attention, top-k and convolution answer new sizes from a template, with the right values."""

import numpy as np
import pytest
import torch
from oracle import A2
from test_templates import no_memory_of_calls, planned  # noqa: F401
from torch.nn import functional

import aclnn
from aclnn.backends.cpu.tuned.offers import OFFERS
from aclnn.ir.composites.attention import Attention

RANDOM = np.random.default_rng(0)
QUERY, KEYS, VALUES = (RANDOM.standard_normal((3, heads, 400, 16)).astype("f2") for heads in (4, 2, 2))
MASK = (RANDOM.random((3, 400)) < 0.3) & (np.arange(400) > 0)
TRIANGLE = np.triu(np.ones((2048, 2048), bool), 1)
FEW = 60  # of 300 calls; each template takes three misses and a trace


def attend(queries, room, mask=None, lengths=None, mode=0):
    query, keys, values = QUERY[:, :, :queries], KEYS[:, :, :room], VALUES[:, :, :room]
    options = 4, 0.25, 2**31 - 1, 2**31 - 1, "BNSD", 2, mode
    with aclnn.soc(A2):
        result, _ = aclnn.call(
            "FusedInferAttentionScoreV2", query, [keys], [values], None, mask, None, lengths, *[None] * 17, *options
        )
    last = np.reshape(lengths or room, (-1, 1, 1, 1)) - queries + np.arange(queries)[:, None]
    is_seen = (np.arange(room) <= last) & (True if mask is None or mode else ~mask[:, None, None])
    tensors = (torch.tensor(x, dtype=torch.float64) for x in (query, keys, values))
    wanted = functional.scaled_dot_product_attention(*tensors, torch.tensor(is_seen), enable_gqa=True)
    np.testing.assert_allclose(result, wanted, rtol=1e-3, atol=1e-5)


@pytest.mark.parametrize(
    "token",
    [
        pytest.param(lambda n: attend(1, n), id="keys"),
        pytest.param(lambda n: attend(1, n, MASK[:, :n].copy()), id="mask"),
        pytest.param(lambda n: attend(1, 400, None, [n]), id="actual length"),
        pytest.param(lambda n: attend(1, 400, None, [n, 1 + n * 7 % 390, 330 - n]), id="actual lengths"),
        pytest.param(lambda n: attend(3, n, TRIANGLE, mode=3), id="causal"),
    ],
)
def test_attention_to_a_new_length(planned, token):  # noqa: F811
    for length in range(20, 320):
        token(length)
    assert len(planned) < FEW


@pytest.mark.parametrize("is_lowered", [False, True])
def test_a_cache_to_new_lengths(planned, monkeypatch, is_lowered):  # noqa: F811
    if is_lowered:
        monkeypatch.delitem(OFFERS, Attention)
    query, table = QUERY[:, :, 0], RANDOM.permutation(75).astype("i4").reshape(3, 25)
    keys, values = (np.empty((75, 16, 32), "f2") for _ in range(2))
    keys[table], values[table] = (x.transpose(0, 2, 1, 3).reshape(3, 25, 16, 32) for x in (KEYS, VALUES))
    options = {"numHeads": 4, "numKeyValueHeads": 2, "inputLayout": "TND", "scaleValue": 0.25, "sparseMode": 3}
    options |= {"blockTableOptional": table, "blockSize": 16, "actualSeqLengthsOptional": [1, 2, 3]}
    tensors = [torch.tensor(x, dtype=torch.float64) for x in (QUERY[:, :, :1], KEYS, VALUES)]
    for n in range(20, 320):
        lengths = [n, 1 + n * 7 % 390, 330 - n]
        with aclnn.soc(A2):
            inputs = query, [keys], [values], None, TRIANGLE
            result, _ = aclnn.call("FusedInferAttentionScoreV3", *inputs, actualSeqLengthsKvOptional=lengths, **options)
        is_seen = torch.arange(400) < torch.tensor(lengths).reshape(3, 1, 1, 1)
        wanted = functional.scaled_dot_product_attention(*tensors, is_seen, enable_gqa=True)
        np.testing.assert_allclose(result, wanted[:, :, 0], rtol=1e-3, atol=1e-5)
    assert len(planned) < FEW


def test_top_k_of_a_new_length_and_k(planned):  # noqa: F811
    x = RANDOM.permutation(3000).astype("f4").reshape(3, 1000)
    for step in range(300):
        rows, k = x[:, : 500 + step], 2 + step % 40
        values, indices = aclnn.call("Topk", rows, k)
        wanted = torch.tensor(rows).topk(k)
        assert np.array_equal(values, wanted.values) and np.array_equal(indices, wanted.indices)
    assert len(planned) < FEW


@pytest.mark.parametrize("is_transposed", [False, True])
@pytest.mark.parametrize("growing", [0, 3], ids=["batch", "width"])
def test_convolution_of_a_new_size(planned, growing, is_transposed):  # noqa: F811
    weight, attributes = RANDOM.integers(-3, 4, (2, 2, 3, 3)).astype("f4"), ([2, 2], [1, 1], [1, 1])
    for size in range(20, 320):
        x = RANDOM.integers(-3, 4, [size if axis == growing else n for axis, n in enumerate((2, 2, 5, 6))]).astype("f4")
        result = aclnn.call("Convolution", x, weight, None, *attributes, is_transposed, [0, 0], 1, 0)
        wanted = torch.convolution(torch.tensor(x), torch.tensor(weight), None, *attributes, is_transposed, [0, 0], 1)
        assert np.array_equal(result, wanted)
    assert len(planned) < FEW


def test_gradients_of_a_new_length(planned):  # noqa: F811
    weight, options = RANDOM.integers(-3, 4, (2, 2, 3)).astype("f4"), {"inputLayout": "BNSD", "headNum": 2}
    for length in range(20, 60):
        x = KEYS[:1, :, :length]
        peak, total, _, result = aclnn.call("FlashAttentionScore", x, x, x, **options)
        saved = {"softmaxMaxOptional": peak, "softmaxSumOptional": total, "attentionInOptional": result}
        of_values = aclnn.call("FlashAttentionScoreGrad", x, x, x, np.ones_like(x), **saved, **options)[2]
        np.testing.assert_allclose(of_values.sum(2, "f8"), length, rtol=1e-3)  # each query's weights add up to 1
        grad, image = (np.ones((1, 2, size), "f4") for size in (length - 2, length))
        of_weight = aclnn.call("ConvolutionBackward", grad, image, weight, None, [1], [0], [1], False, [0])[1]
        assert (of_weight == length - 2).all()
    assert len(planned) < FEW
