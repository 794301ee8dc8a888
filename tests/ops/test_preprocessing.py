"""aclnnWeightQuantPreprocess, whose output no table can describe."""

import numpy as np
from oracle import A950

import aclnn


def packed(nibbles):
    flat = nibbles.ravel()
    return flat[::2] | flat[1::2] << 4


def test_the_weight_goes_into_strips_and_its_scales_stay():
    random = np.random.default_rng(0)
    codes, exponents = random.integers(0, 16, (2, 5, 128), np.uint8), random.integers(0, 255, (2, 5, 2, 2), np.uint8)
    strips = np.pad(codes, [(0, 0), (0, 11), (0, 0)]).reshape(2, 1, 16, 4, 32).transpose(0, 3, 1, 2, 4)
    memory, copied = np.full(strips.size // 2, 0x77, np.uint8), np.zeros_like(exponents)
    view = "FLOAT4_E2M1", (2, 128, 5), (640, 1, 128)
    weight = aclnn.Tensor.from_buffer(packed(codes), *view)
    out = aclnn.Tensor.from_buffer(memory, *view, format="FRACTAL_NZ_C0_32", storage_shape=strips.shape)
    scale, scale_out = (
        aclnn.Tensor.from_buffer(x, "FLOAT8_E8M0", (2, 2, 5, 2), (20, 2, 4, 1)) for x in (exponents, copied)
    )
    with aclnn.soc(A950):
        options = None, None, "FLOAT8_E4M3FN", "FLOAT8_E8M0", 32
        aclnn.plan("WeightQuantPreprocess", weight, scale, *options, out, scale_out, None, None).run()
    assert np.array_equal(memory, packed(strips)) and np.array_equal(copied, exponents)
