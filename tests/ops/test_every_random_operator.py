"""Each operator that takes a seed: its distribution, and that its numbers follow the seed and the offset alone."""

import math

import numpy as np
import pytest
from oracle import A2, A950
from test_random import COUNT, SEED, assert_follows, assert_shares, normal_cdf

import aclnn
from aclnn.ops.registry import all_operators

ONES, SEEDS = np.ones(COUNT, "f4"), object()
ATTENTION = "FlashAttentionScoreV4"


def normal(sample):
    assert_follows(normal_cdf, (sample - 1) / 3)


def uniform(sample):
    assert_follows(lambda x: (x - 0.25) * 2, abs(sample))


def shares(*chances):
    return lambda sample: assert_shares(sample.astype(int), chances)


def bits(mask):
    assert_shares(np.unpackbits(mask), [0.25, 0.75])


def kept(values):
    assert_shares(values != 0, [0.25, 0.75])


def shuffled(order):
    assert np.array_equal(np.sort(order), np.arange(COUNT))
    assert_shares(order[: COUNT // 8] * 4 // COUNT, [0.25] * 4)


DRAWS = {
    "InplaceUniform": (uniform, ONES, 0.25, 0.75),
    "InplaceNormal": (normal, ONES, 1, 3),
    "NormalFloatFloat": (normal, 1, 3, SEEDS, ONES),
    "NormalFloatTensor": (normal, 1, 3 * ONES),
    "NormalTensorFloat": (normal, ONES, 3),
    "NormalTensorTensor": (normal, ONES, 3 * ONES),
    "SimThreadExponential": (lambda x: assert_follows(lambda x: 1 - np.exp(-2 * x), x), ONES, COUNT, 2),
    "InplaceRandom": (shares(0, 0.5, 0.5), ONES, 1, 3),
    "InplaceRandomWithoutFromTo": (shares(*[1 / 128] * 128), ONES.astype("i1")),
    **dict.fromkeys(("Bernoulli", "InplaceBernoulli"), (kept, ONES, 0.75)),
    **dict.fromkeys(("BernoulliTensor", "InplaceBernoulliTensor"), (kept, ONES, 0.75 * ONES)),
    **dict.fromkeys(("RReluWithNoise", "InplaceRReluWithNoise"), (uniform, -ONES, ONES, 0.25, 0.75, True)),
    "Multinomial": (shares(0.25, 0, 0.75), np.array([1, 0, 3], "f4"), COUNT, True),
    "Randperm": (shuffled, COUNT),
    "DropoutGenMask": (bits, [4 * COUNT], 0.25),
    "DropoutGenMaskV2": (bits, [4 * COUNT], 0.25, SEEDS, "FLOAT"),
    "Dropout": (kept, ONES, 0.25, True),
    "DropoutV3": (kept, ONES, None, 0.25),
    ATTENTION: (kept,),
}
SEEDED = [name for name, each in all_operators().items() if {"seed", "seedTensor"} & {p.name for p in each.params}]
SEEDED.remove("FlashAttentionScoreGradV4")  # test_flash_attention.py holds it to the weights that its forward drops


def attention_weights(seed, offset):
    zeros, identity = np.zeros((1, 8, 128, 128), "f4"), np.tile(np.eye(128, dtype="f4"), (1, 8, 1, 1))
    options = {"headNum": 8, "inputLayout": "BNSD", "keepProb": 0.75, "seed": seed, "offset": offset}
    return aclnn.call(ATTENTION, zeros, zeros, identity, **options)[3].ravel()


def drawn(name, seed, offset):
    if name == ATTENTION:
        return attention_weights(seed, offset)
    is_on_device = name not in DRAWS
    _, *given = DRAWS[name.removesuffix("Tensor") if is_on_device else name]
    given = [each.copy() if isinstance(each, np.ndarray) else each for each in given]
    place = next((place for place, each in enumerate(given) if each is SEEDS), len(given))
    given[place : place + 1] = (np.array([seed]), np.array([offset - 4]), 4) if is_on_device else (seed, offset)
    if name == "NormalFloatFloat":  # only its output has a shape
        aclnn.plan(name, *given).run()
        return given[-1]
    result = aclnn.call(name, *given)
    return result[0] if isinstance(result, tuple) else result


@pytest.mark.parametrize("name", SEEDED)
def test_it_has_its_distribution_and_follows_only_the_seed_and_the_offset(name, set_threads):
    with aclnn.soc(A950 if name in ("DropoutV3", ATTENTION) or "WithoutFromTo" in name else A2):
        set_threads(1)
        sample = drawn(name, SEED, 8)
        (DRAWS.get(name) or DRAWS[name.removesuffix("Tensor")])[0](sample)
        for other in (drawn(name, SEED + 1, 8), drawn(name, SEED, 12)):
            assert abs(np.corrcoef(sample, other)[0, 1]) < 5.5 / math.sqrt(sample.size)
        set_threads(3)
        assert drawn(name, SEED, 8).tobytes() == sample.tobytes()
