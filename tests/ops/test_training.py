"""What one call of a table cannot show: forward results that feed a gradient, bad targets, and long recurrences."""

import numpy as np
import pytest
import torch
from harness import meta, status
from oracle import A2, A950, P310
from table_runs import assert_close
from torch.nn import functional as F

import aclnn


def normal(*shape, seed=0):
    return np.random.default_rng(seed).normal(1, 2, shape).astype(np.float32)


def leaves(*arrays):
    return [torch.from_numpy(x).double().requires_grad_() for x in arrays]


@pytest.mark.parametrize("chip", [P310, A2, A950])
def test_batch_norm_saves_what_its_gradient_takes(chip):
    x, grad, weight, bias = normal(4, 3, 5, 2), normal(4, 3, 5, 2, seed=1), normal(3, seed=2), normal(3, seed=3)
    with aclnn.soc(chip):
        *_, mean, spread = aclnn.call("BatchNorm", x, weight, bias, None, None, True, 0.1, 1e-3)
        results = aclnn.call("BatchNormBackward", grad, x, weight, None, None, mean, spread, True, 1e-3)
    x, weight, bias = inputs = leaves(x, weight, bias)
    y = F.batch_norm(x, None, None, weight, bias, True, eps=1e-3)
    for result, expected in zip(results, torch.autograd.grad(y, inputs, torch.from_numpy(grad)), strict=True):
        assert_close(result, expected.numpy())


def test_a_target_beyond_the_classes_faults():
    with pytest.raises(aclnn.AclnnError, match=r"target\[1\] is 3"):
        aclnn.call("NLLLoss", normal(2, 3), np.array([-100, 3]), normal(3))


@pytest.mark.parametrize(
    ("dtype", "ignored", "bad"),
    [("int64", -100, -1), ("int32", 255, 7), ("int32", 2**32 + 7, 7), ("uint8", 255, 200), ("uint8", -100, 156)],
)
def test_no_value_but_the_ignored_one_may_lie_outside_the_classes(dtype, ignored, bad):
    x, weight, one = normal(2, 3), np.ones(3, np.float32), np.ones((), np.float32)
    target, fault = np.array([1, bad], dtype), rf"target\[1\] is {bad}, .*\[0, 3\).* ignored value {ignored}"
    with pytest.raises(aclnn.AclnnError, match=fault):
        aclnn.call("NLLLoss", x, target, weight, 0, ignored)
    with pytest.raises(aclnn.AclnnError, match=fault):
        aclnn.call("NLLLossBackward", one, x, target, weight, 2, ignored, one)
    losses, _ = aclnn.call("NLLLoss", x, target, weight, 0, bad)
    assert losses.tolist() == [-x[0, 1], 0]
    assert aclnn.call("NLLLossBackward", one, x, target, weight, 2, bad, one).tolist() == [[0, -1, 0], [0, 0, 0]]


def test_a_uint8_target_may_name_a_class_beyond_127():
    x = normal(2, 300)
    losses, _ = aclnn.call("NLLLoss", x, np.uint8([200, 255]), np.ones(300, np.float32), 0)
    assert losses.tolist() == [-x[0, 200], -x[1, 255]]


@pytest.mark.parametrize(("chip", "channels"), [(A2, 3), (A950, 5)])
def test_batch_norms_statistics_follow_the_chips_channel_axis(chip, channels):
    x = aclnn.Tensor.from_buffer(normal(2, 3, 4, 5), "FLOAT", [2, 3, 4, 5], format="NHWC")
    with aclnn.soc(chip):
        assert aclnn.call("BatchNorm", x, None, None, None, None, True)[-1].shape == (channels,)


@pytest.mark.parametrize("chip", [A2, A950])
def test_ctc_loss_and_its_gradient_over_many_steps(chip):
    (logits,) = leaves(normal(60, 2, 5))
    scores, targets, times, lengths = logits.log_softmax(2), np.array([[1, 1, 4], [2, 3, 0]]), [60, 7], [3, 2]
    expected = F.ctc_loss(scores, torch.from_numpy(targets), times, lengths, reduction="none")
    given = scores.detach().numpy(), targets, times, lengths
    with aclnn.soc(chip):
        losses, forward = aclnn.call("CtcLoss", *given)
        grad = aclnn.call("CtcLossBackward", np.ones(2), *given, losses, forward)
    assert_close(losses, expected.detach().numpy())
    assert_close(grad, torch.autograd.grad(expected.sum(), logits)[0].numpy())


@pytest.mark.parametrize(("chip", "takes_half"), [(P310, False), (A2, True)])
def test_ctc_loss_dtypes_before_the_950(chip, takes_half):
    for dtype, is_taken in [("FLOAT", True), ("DOUBLE", True), ("FLOAT16", takes_half), ("INT32", False)]:
        outputs = meta(dtype, [1]), meta(dtype, [1, 4, 8])
        code = status(chip, "CtcLoss", meta(dtype, [4, 1, 3]), meta("INT64", [2]), [4], [2], 0, False, *outputs)
        assert (code == 0) == is_taken, dtype
