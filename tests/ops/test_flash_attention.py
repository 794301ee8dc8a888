"""What the tables of FlashAttentionScore cannot say."""

import numpy as np
import pytest
import torch
from harness import meta
from oracle import A2, A950
from torch.nn import functional

import aclnn

Q, K, V, DY = np.random.default_rng(0).standard_normal((4, 2, 3, 40, 40)).astype("f4")
OPTIONS = {"scaleValue": 40**-0.5, "headNum": 3, "inputLayout": "BNSD"}


def test_a_step_of_training_as_torch_npu_calls_it():
    """It passes empty tensors for what is not used, and inverts PyTorch's mask."""
    is_seen = (np.random.default_rng(1).random((2, 1, 40, 40)) < 0.5) | np.eye(40, dtype=bool)
    (peak, total), (out, dq, dk, dv) = np.empty((2, 2, 3, 40, 8), "f4"), np.empty((4, *Q.shape), "f4")
    tensors, nothing = (None, None, None, ~is_seen), np.empty(0, "f4")
    numbers = [], 40**-0.5, 1.0, 2**31 - 1, 2**31 - 1, 3, "BNSD", 2, 0
    with aclnn.soc(A2):
        aclnn.plan("FlashAttentionScore", Q, K, V, *tensors, *numbers, peak, total, nothing, out).run()
        saved = peak, total, nothing, out
        aclnn.plan("FlashAttentionScoreGrad", Q, K, V, DY, *tensors, *saved, *numbers, dq, dk, dv, nothing).run()
    leaves = [torch.tensor(x, dtype=torch.float64, requires_grad=True) for x in (Q, K, V)]
    result = functional.scaled_dot_product_attention(*leaves, torch.tensor(is_seen))
    gradients = torch.autograd.grad(result, leaves, torch.tensor(DY).double())
    for made, wanted in zip((out, dq, dk, dv), (result.detach(), *gradients), strict=True):
        np.testing.assert_allclose(made, wanted, atol=3e-6)


def test_the_950_drops_the_same_weights_in_both_directions():
    identity = np.broadcast_to(np.eye(40, dtype="f4"), Q.shape)

    def forward(**options):
        return aclnn.call("FlashAttentionScoreV4", Q, K, identity, **OPTIONS, **options)

    dropout = {"keepProb": 0.75, "seed": 7, "offset": 12}
    with aclnn.soc(A950):
        peak, total, _, kept = forward(**dropout)
        weights, other = forward()[3], forward(**dropout | {"offset": 16})[3]
        saved = {"softmaxMaxOptional": peak, "softmaxSumOptional": total, "attentionInOptional": kept}
        dv = aclnn.call("FlashAttentionScoreGradV4", Q, K, identity, DY, **saved, **OPTIONS, **dropout)[2]
    assert abs((kept > 0).mean() - 0.75) < 0.02 and abs(((kept > 0) & (other > 0)).mean() - 0.75**2) < 0.02
    np.testing.assert_allclose(kept, np.where(kept > 0, weights / 0.75, 0), rtol=1e-5)
    np.testing.assert_allclose(dv, kept.swapaxes(2, 3) @ DY, atol=1e-5)


def test_an_a2_drops_nothing_without_a_mask():
    with aclnn.soc(A2):
        with pytest.warns(Warning, match="drops nothing"):
            result = aclnn.call("FlashAttentionScore", Q, K, V, keepProb=0.5, **OPTIONS)[3]
        assert np.array_equal(result, aclnn.call("FlashAttentionScore", Q, K, V, **OPTIONS)[3])


def test_a_row_that_is_all_masked_gives_the_mean_unless_inner_precise_is_2():
    mask = np.ones((40, 40), bool)
    _, total, _, result = aclnn.call("FlashAttentionScore", Q, K, V, attenMaskOptional=mask, **OPTIONS)
    np.testing.assert_allclose(result, np.broadcast_to(V.mean(2, keepdims=True), V.shape), atol=1e-6)
    assert (total == 40).all()


@pytest.mark.parametrize("is_gradient", [False, True])
def test_the_scores_are_never_held_whole(is_gradient):
    x, statistics = meta("BF16", [1, 4, 16384, 16]), meta("FLOAT", [1, 4, 16384, 8])
    tensors = None, meta("UINT8", [1 << 27]), None, meta("BOOL", [2048, 2048])
    numbers = None, 0.25, 0.9, 0, 0, 4, "BNSD", 0, 2
    saved = statistics, statistics, None, x
    with aclnn.soc(A2):
        if is_gradient:
            planned = aclnn.plan("FlashAttentionScoreGrad", x, x, x, x, *tensors, *saved, *numbers, x, x, x, None)
        else:
            planned = aclnn.plan("FlashAttentionScore", x, x, x, *tensors, *numbers, *saved)
    assert planned._plan.program.arena_bytes < 400 << 20  # of 4 GiB, and a block of them is 64 MiB
