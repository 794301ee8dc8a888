"""The CPU's own convolutions on planes, against PyTorch."""

import numpy as np
import pytest
import torch
from ir.benches import Bench, kinds, meta, program_of, run_tuned
from torch.nn import functional as F

from aclnn.backends.cpu.tuned.convolution import offer
from aclnn.backends.cpu.tuned.offers import OFFERS
from aclnn.ir.composites.convolution import Convolution, WeightGradient
from aclnn.ir.composites.transposed_convolution import TransposedConvolution
from aclnn.ir.windows import Window


@pytest.fixture
def always_offered(monkeypatch):
    monkeypatch.setattr(offer, "_pays", lambda *_: True)


def check(random, windows, batches, groups, channels, filters, sides, layouts=None):
    """Whole numbers, so any order of the sums is exact."""
    shapes = (batches, groups * channels, *sides), (groups * filters, channels, *(w.size for w in windows))
    x, weight, bias = (
        torch.tensor(random.integers(-3, 4, shape), dtype=torch.float32, requires_grad=True)
        for shape in (*shapes, groups * filters)
    )
    padded = F.pad(x, [side for w in windows[::-1] for side in (w.before, w.after)])
    strides, dilations = [w.stride for w in windows], [w.dilation for w in windows]
    result = [F.conv1d, F.conv2d][len(windows) - 1](padded, weight, bias, strides, 0, dilations, groups)
    gradient = torch.tensor(random.integers(-3, 4, result.shape), dtype=torch.float32)
    expected = result.detach(), *torch.autograd.grad(result, (x, weight), gradient)

    bench, bias = Bench(layouts), bias.reshape(groups, filters, *[1] * len(windows))
    x, weight, bias, gradient = (bench.tensor(each.detach()) for each in (x, weight, bias, gradient))
    composites = [
        Convolution(x, weight, groups, windows, tuple(result.shape[2:]), bias),
        TransposedConvolution(gradient, weight, groups, windows, tuple(sides)),
        WeightGradient(x, gradient, groups, windows),
    ]
    for composite, wanted in zip(composites, expected, strict=True):
        np.testing.assert_array_equal(bench.value(*run_tuned(bench, composite)).reshape(wanted.shape), wanted)


@pytest.mark.share(10)
@pytest.mark.values
@pytest.mark.parametrize("seed", range(120))
def test_any_windows_and_their_gradients(seed, always_offered):
    random, rank = np.random.default_rng(seed), 1 if seed % 7 == 3 else 2
    least = [[1, 1, 0, 0, 1], [2, 1, 0, 0, 1]][-rank:]
    windows = tuple(Window(*map(int, random.integers(low, [6, 5, 7, 7, 4]))) for low in least)
    channels, filters = (1, 1) if seed % 3 == 0 else map(int, random.integers(1, 15, 2))
    sides = [w.span + int(random.integers(20 if seed % 5 else 150)) for w in windows]
    batches, groups = map(int, random.integers(1, 4, 2))
    groups += 11 * (seed % 6 == 0) * int(random.integers(1, 4))  # enough to fill a vector with channels
    check(random, windows, batches, groups, channels, filters, sides, random if seed % 20 < 2 else None)


@pytest.mark.parametrize(
    ("batches", "channels", "filters", "sides"),
    [(37, 2, 3, (7, 7)), (1, 150, 200, (5, 9)), (1, 1, 40, (30, 30)), (2, 2, 2, (3, 2500))],
    ids=["bands across images", "shares of channels", "shares of filters", "rows longer than a run"],
)
def test_work_that_is_cut_up(batches, channels, filters, sides, always_offered):
    check(np.random.default_rng(0), (Window(3, 1, 1, 1),) * 2, batches, 1, channels, filters, sides)


@pytest.mark.values
@pytest.mark.parametrize(("channels", "stride"), [(1, 1), (3, 2)])
def test_an_infinity_meets_no_padding_in_a_gradient(channels, stride, always_offered):
    random, windows = np.random.default_rng(0), (Window(3, stride, 1, 1),) * 2
    count = windows[0].count(9)
    x, weight, gradient = (
        random.integers(1, 4, shape).astype("f4")
        for shape in [(2, channels, 9, 9), (channels, channels, 3, 3), (2, channels, count, count)]
    )
    weight[0, 0, 0, 2] = x[0, 0, 4, 0] = np.inf
    gradient[1, 0, 2, 2] = -0.0  # which is a term, unlike the padding
    of_x, of_weight = np.zeros((2, channels, 11, 11), "f4"), np.zeros_like(weight)
    padded = np.pad(x, [(0, 0), (0, 0), (1, 1), (1, 1)])
    with np.errstate(invalid="ignore"):
        for i, j in np.ndindex(3, 3):
            seen = (..., *(slice(tap, tap + count * stride, stride) for tap in (i, j)))
            of_x[seen] += (gradient[:, :, None] * weight[:, :, i, j, None, None]).sum(1)
            of_weight[:, :, i, j] = (gradient[:, :, None] * padded[seen][:, None]).sum((0, 3, 4))

    bench = Bench()
    x, weight, gradient = map(bench.tensor, (x, weight, gradient))
    for composite, wanted in [
        (TransposedConvolution(gradient, weight, 1, windows, (9, 9)), of_x[..., 1:-1, 1:-1]),
        (WeightGradient(x, gradient, 1, windows), of_weight),
    ]:
        assert np.isinf(wanted).any() and np.isfinite(wanted).any()
        np.testing.assert_array_equal(bench.value(*run_tuned(bench, composite)).reshape(wanted.shape), wanted)


@pytest.mark.parametrize(
    ("groups", "filters", "taps", "strides", "is_tuned"),
    [
        (64, 64, 3, None, True),
        (64, 64, 3, (12544, 1, 896, 64), True),
        (1, 16, 3, None, True),
        (1, 16, 3, (12544, 1, 896, 64), False),
        (1, 16, 1, None, False),
        (1, 64, 3, None, False),
    ],
)
def test_few_filters_take_planes_unless_the_channels_come_last(groups, filters, taps, strides, is_tuned):
    x, weight = meta(0, 2, 64, 14, 14, strides=strides), meta(1, filters, 64 // groups, taps, taps)
    (result,) = Convolution(x, weight, groups, (Window(taps),) * 2, (15 - taps,) * 2).results()
    assert (kinds(program_of((meta(2, *result.shape), result), offers=OFFERS)) == "TunedPass") == is_tuned
