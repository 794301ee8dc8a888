"""The CPU's own depthwise convolutions, against PyTorch."""

import numpy as np
import pytest
import torch
from ir.benches import Bench, run_tuned
from torch.nn import functional as F

from aclnn.ir.composites.convolution import Convolution, WeightGradient
from aclnn.ir.composites.transposed_convolution import TransposedConvolution
from aclnn.ir.windows import Window


@pytest.mark.share(8)
@pytest.mark.values
@pytest.mark.parametrize("seed", range(24))
def test_any_windows_and_their_gradients(seed):
    random = np.random.default_rng(seed)
    windows = tuple(Window(*map(int, random.integers([1, 1, 0, 0, 1], [6, 4, 7, 7, 4]))) for _ in range(2))
    channels, sides = (
        int(random.integers(8, 40)),
        [w.span + int(random.integers(20 if seed % 6 else 200)) for w in windows],
    )
    shapes = (2, channels, *sides), (channels, 1, *(w.size for w in windows))
    x, weight = (
        torch.tensor(random.integers(-3, 4, shape), dtype=torch.float32, requires_grad=True) for shape in shapes
    )
    padded = F.pad(x, [side for w in windows[::-1] for side in (w.before, w.after)])
    result = F.conv2d(padded, weight, None, [w.stride for w in windows], 0, [w.dilation for w in windows], channels)
    gradient = torch.tensor(random.integers(-3, 4, result.shape), dtype=torch.float32)
    expected = result.detach(), *torch.autograd.grad(result, (x, weight), gradient)

    bench = Bench(random if seed < 2 else None)
    x, weight, gradient = (bench.tensor(each.detach()) for each in (x, weight, gradient))
    composites = [
        Convolution(x, weight, channels, windows, tuple(result.shape[2:])),
        TransposedConvolution(gradient, weight, channels, windows, tuple(sides)),
        WeightGradient(x, gradient, channels, windows),
    ]
    for composite, wanted in zip(composites, expected, strict=True):
        np.testing.assert_array_equal(bench.value(*run_tuned(bench, composite)).reshape(wanted.shape), wanted)
