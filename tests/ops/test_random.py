"""The random operators: Philox's known answers, the distributions, and what the numbers depend on.

Every draw is seeded, and each statistic's bound is one that a true sample misses about once in a million times.
"""

import itertools
import math

import ml_dtypes
import numpy as np
import pytest
import torch
from buffers import Layout, Placed
from oracle import A2, A950

import aclnn
from aclnn.core.dtypes import DType
from aclnn.ir.array import Array
from aclnn.ops.declaration import DECLARED, operator
from aclnn.ops.random.philox import philox
from aclnn.ops.registry import all_operators
from aclnn.plans import plan as plans

COUNT = 200_000
SEED = 2**40 + 5


def filled(name, *arguments, dtype=np.float32, count=COUNT):
    return aclnn.call(name, np.zeros(count, dtype), *arguments)


def normal_cdf(x):
    return torch.special.ndtr(torch.from_numpy(x)).numpy()


def assert_follows(cdf, sample):
    """Kolmogorov and Smirnov's test."""
    shares = cdf(np.sort(sample.astype(np.float64).ravel()))
    assert np.abs(shares - (np.arange(shares.size) + 0.5) / shares.size).max() < 2.7 / math.sqrt(shares.size)


def assert_shares(values, chances):
    chances, counts = np.asarray(chances, float), np.bincount(np.ravel(values), minlength=len(chances))
    expected = counts.sum() * chances
    assert (np.abs(counts - expected) <= 5.5 * np.sqrt(expected * (1 - chances))).all(), (counts, expected)


def test_philox_gives_the_published_answers(monkeypatch):
    """Those of Random123, the authors' library."""
    known = [
        ([0] * 6, [0x6627E8D5, 0xE169C58D, 0xBC57AC4C, 0x9B00DBD8]),
        ([0xFFFFFFFF] * 6, [0x408F276D, 0x41C83B0E, 0xA20BC7C6, 0x6D5451FD]),
        (
            [0x243F6A88, 0x85A308D3, 0x13198A2E, 0x03707344, 0xA4093822, 0x299F31D0],
            [0xD16CFE09, 0x94FDCCEB, 0x5001E420, 0x24126EA1],
        ),
    ]

    def compose(call, given, outs):
        words = [Array(x.node) for x in given]
        for out, word in zip(outs, philox(words[:4], words[4:]), strict=True):
            call.write(out, word)

    operators = all_operators()
    declare = operator(
        "Philox(TensorList x, out TensorList y)", "math/x", results=lambda x: [[(DType.UINT32, (3,))] * 4]
    )
    monkeypatch.setitem(operators, "Philox", declare(compose))
    del DECLARED["Philox"]
    given, expected = (np.array(each, np.uint32).T for each in zip(*known, strict=True))
    assert np.array_equal(aclnn.call("Philox", list(given)), expected)


def test_the_first_number_is_the_first_known_answer():
    assert filled("InplaceUniform", 0, 1, 0, 0)[0] == (0xE169C58D >> 8) / 2**24


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_uniform_and_normal(dtype):
    assert_follows(lambda x: (x + 2) / 5, filled("InplaceUniform", -2, 3, SEED, 0, dtype=dtype))
    sample = filled("InplaceNormal", 1, 2, SEED, 0, dtype=dtype)
    assert_follows(lambda x: normal_cdf((x - 1) / 2), sample)
    assert_shares(abs(sample - 1) > 6, [0.9973, 0.0027])


@pytest.mark.parametrize("dtype", [np.float16, ml_dtypes.bfloat16])
def test_a_narrow_uniform_never_rounds_to_its_end(dtype):
    sample = filled("InplaceUniform", 1, 2, SEED, 0, dtype=dtype).astype(np.float32)
    assert (sample.min(), sample.max()) == (1, 2 - float(ml_dtypes.finfo(dtype).eps))


def test_the_widest_uniform_range():
    assert_follows(lambda x: x / 6e38 + 0.5, filled("InplaceUniform", -3e38, 3e38, SEED, 0))


def test_normals_with_their_own_means_and_deviations():
    mean, std = np.arange(400, dtype="f4")[:, None], np.linspace(1, 3, 500, dtype="f4")
    assert_follows(normal_cdf, (aclnn.call("NormalTensorTensor", mean, std, SEED, 0) - mean) / std)


def test_exponential():
    assert_follows(lambda x: 1 - np.exp(-4 * x), filled("SimThreadExponential", COUNT, 4, SEED, 0))


def test_integers():
    assert_shares(filled("InplaceRandom", -3, 4, SEED, 0, dtype=np.int64) + 3, [1 / 7] * 7)
    wide = filled("InplaceRandom", -(2**63), 2**62, SEED, 0, dtype=np.int64)
    assert_follows(lambda x: (x + 2.0**63) / (3 * 2.0**62), wide)
    assert_shares(wide % 4, [0.25] * 4)
    assert set(filled("InplaceRandom", 4097, 4108, SEED, 0, dtype=np.float16)) == {4100, 4104}
    with aclnn.soc(A2):
        assert_shares(filled("InplaceRandom", 0, 1, SEED, 0, dtype=bool), [0.5, 0.5])


@pytest.mark.parametrize(("dtype", "count"), [(bool, 2), (np.int8, 128), (ml_dtypes.bfloat16, 257)])
def test_integers_without_a_range(dtype, count):
    with aclnn.soc(A950):
        assert_shares(filled("InplaceRandomWithoutFromTo", SEED, 0, dtype=dtype).astype(int), [1 / count] * count)


def test_bernoulli():
    assert_shares(filled("InplaceBernoulli", 0.3, SEED, 0).astype(int), [0.7, 0.3])
    chances = np.array([0, 0.01, 0.6, 1], "f4")
    with pytest.warns(aclnn.AclnnWarning, match="does not broadcast"):
        tosses = aclnn.call("BernoulliTensor", np.zeros((COUNT, 4), "i4"), chances, SEED, 0)
    for column, chance in zip(tosses.T, chances, strict=True):
        assert_shares(column, [1 - chance, chance])


def test_permutations():
    assert sorted(aclnn.call("Randperm", 1000, SEED, 0)) == list(range(1000))
    orders = list(itertools.permutations(range(3)))
    assert_shares([orders.index(tuple(aclnn.call("Randperm", 3, SEED, 12 * n))) for n in range(1200)], [1 / 6] * 6)


def test_multinomial():
    weights = np.array([[0, 1, 0, 5, 2, 0], [3, 0, 0, 0, 0, 1]], "f4")
    for row, chosen in zip(weights, aclnn.call("Multinomial", weights, COUNT, True, SEED, 0), strict=True):
        assert_shares(chosen, row / row.sum())
    chances = np.array([0.1, 0, 0.6, 0.3])
    first, second, third = aclnn.call("Multinomial", np.tile(chances, (50_000, 1)), 3, False, SEED, 0).T
    pairs = np.outer(chances / (1 - chances), chances) * (1 - np.eye(4))
    assert_shares(4 * first + second, pairs.ravel())
    assert (first + second + third == 5).all()


def test_dropout_in_one_call_and_in_two():
    x = np.random.default_rng(0).uniform(1, 2, (401, 499)).astype("f4")
    mask = aclnn.call("DropoutGenMaskV2", x.shape, 0.25, SEED, 12, "FLOAT")
    assert_shares(mask, [0.75 ** byte.bit_count() * 0.25 ** (8 - byte.bit_count()) for byte in range(256)])
    expected = np.unpackbits(mask, bitorder="little")[: x.size].reshape(x.shape) * x / 0.75
    with aclnn.soc(A950):
        for out, own in (
            aclnn.call("Dropout", x, 0.25, True, SEED, 12),
            aclnn.call("DropoutV3", x, None, 0.25, SEED, 12),
        ):
            assert np.array_equal(own, mask) and np.allclose(out, expected, rtol=2e-7, atol=0)


def test_random_slopes():
    x = np.tile(np.array([-2, 3], "f4"), COUNT // 2)
    noise, out = aclnn.call("RReluWithNoise", x, np.zeros_like(x), 0.1, 0.3, True, SEED, 0)
    assert_follows(lambda slope: (slope - 0.1) / 0.2, noise[::2])
    assert (noise[1::2] == 1).all() and np.array_equal(out, x * noise)


def test_nearby_seeds_and_offsets_share_nothing():
    """torch_npu advances the offset by as little as 4, however many numbers a call draws."""
    states = [(1, 0), (1, 1), (1, 4), (1, 12), (1, 2**32), (2, 0), (2**32 + 1, 0)]
    draws = np.array([filled("InplaceUniform", 0, 1, *state, dtype=np.float64) for state in states])
    assert np.unique(draws).size == draws.size
    assert np.abs(np.corrcoef([*draws, np.roll(draws[0], 1)]) - np.eye(8)).max() < 5.5 / math.sqrt(COUNT)


def test_numbers_go_by_place_whatever_the_layout_and_the_threads(set_threads):
    expected = filled("InplaceNormal", 0, 1, SEED, 8).reshape(400, 500)
    for count, layout in ((1, Layout()), (3, Layout(order=(1, 0), steps=(-1, 2)))):
        set_threads(count)
        placed = Placed.blank("FLOAT", expected.shape, layout)
        aclnn.call("InplaceNormal", placed.tensor, 0, 1, SEED, 8)
        assert placed.read().tobytes() == expected.tobytes()


def test_a_seed_on_the_device_gives_the_same_numbers():
    on_device = filled("InplaceNormalTensor", 0, 1, np.array([-SEED]), np.array([2**32 - 4]), 12)
    assert np.array_equal(on_device, filled("InplaceNormal", 0, 1, -SEED, 2**32 + 8))


X = np.ones((3, 50), "f4")


@pytest.mark.parametrize(
    ("name", "before", "after"),
    [
        ("InplaceUniform", (X.copy(), 0.0, 1.0), ()),
        ("InplaceNormal", (X.copy(), 0.0, 1.0), ()),
        ("InplaceRandom", (X.copy(), 0, 100), ()),
        ("InplaceBernoulli", (X.copy(), 0.5), ()),
        ("DropoutGenMaskV2", ([3, 50], 0.5), ("FLOAT",)),
        ("DropoutV3", (X, None, 0.5), ()),
        ("Multinomial", (X, 9, True), ()),
        ("Randperm", (50,), ()),
    ],
    ids=lambda x: x if isinstance(x, str) else "",
)
def test_a_new_seed_and_offset_hit_a_template(monkeypatch, name, before, after):
    planned, compose, seen = [], plans.compose, set()
    monkeypatch.setattr(plans, "compose", lambda *call: planned.append(1) or compose(*call))
    with aclnn.soc(A950):
        for step in range(1, 101):
            result = aclnn.call(name, *before, SEED * step, 12 * step, *after)
            seen.add((result[0] if isinstance(result, tuple) else result).tobytes())
    assert len(seen) == 100 and len(planned) < 20


@pytest.mark.parametrize("chance", [0.0, 0.3, 1.0])
def test_an_a2_tosses_the_bits_of_a_dropout_mask(chance):
    with aclnn.soc(A2):
        mask = aclnn.call("DropoutGenMask", [3, 100], 1 - chance, SEED, 4)
        tosses = aclnn.call("Bernoulli", np.zeros((3, 100), "f4"), chance, SEED, 4)
    np.testing.assert_array_equal(tosses.ravel(), np.unpackbits(mask, bitorder="little")[:300])


@pytest.mark.parametrize(
    ("chip", "offset", "warning"), [(A2, 12, "has no DropOutV3 kernel"), (A950, 10, "must be a multiple of 4")]
)
def test_a_failure_that_phase_1_ignores_is_a_warning(chip, offset, warning):
    with aclnn.soc(chip), pytest.warns(aclnn.AclnnWarning, match=warning):
        out, _ = aclnn.call("DropoutV3", np.ones(128, "f4"), None, 0.5, SEED, offset)
    assert set(out) == {0, 2}
