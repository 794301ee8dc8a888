"""The CPU's own kernel for LayerNorm's gradients, against PyTorch in DOUBLE."""

import numpy as np
import pytest
import torch
from ir.benches import kinds

import aclnn


@pytest.mark.values
@pytest.mark.parametrize(
    ("shape", "axes", "has_weight"),
    [((65, 32), 1, True), ((3, 211, 97), 1, True), ((70, 5, 413), 2, False), ((70_001, 33), 1, True)],
)
def test_all_three_gradients_in_one_pass(shape, axes, has_weight):
    random, row = np.random.default_rng(0), shape[-axes:]
    gradient, x, weight = (random.standard_normal(each, "f4") + 1 for each in (shape, shape, row))
    wide = [torch.tensor(each, dtype=torch.float64) for each in (gradient, x, weight if has_weight else np.ones(row))]
    _, *statistics = torch.native_layer_norm(wide[1], row, None, None, 1e-5)
    expected = torch.ops.aten.native_layer_norm_backward(*wide[:2], row, *statistics, wide[2], wide[2], [True] * 3)

    outputs = [np.full((3, *each), np.nan, "f4") for each in (shape, row, row)]
    inputs = gradient, x, row, *(each.float().numpy() for each in statistics), weight if has_weight else None, None
    executor = aclnn.plan("LayerNormBackward", *inputs, [True] * 3, *(each[1] for each in outputs))
    assert kinds(executor._plan.program) == "TunedPass"
    executor.run()
    for found, wanted in zip(outputs, expected, strict=True):
        np.testing.assert_allclose(found[1], wanted, rtol=0, atol=1e-6 * float(wanted.abs().max()))
        assert np.isnan(found[::2]).all()


def test_the_input_s_gradient_may_overwrite_the_result_s():
    random = np.random.default_rng(0)
    gradient, x = random.standard_normal((2, 200, 100), "f4")
    inputs = x, [100], x.mean(1, keepdims=True), 1 / x.std(1, keepdims=True), x[0], None, [True] * 3
    apart, sums = aclnn.call("LayerNormBackward", gradient, *inputs), np.empty((2, 100), "f4")
    np.testing.assert_allclose(apart[2], gradient.sum(0, "f8"), atol=1e-5)
    aclnn.plan("LayerNormBackward", gradient, *inputs, gradient, *sums).run()
    for found, wanted in zip((gradient, *sums), apart, strict=True):
        np.testing.assert_array_equal(found, wanted)
