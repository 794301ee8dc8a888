"""MlaProlog's quantised modes: what its results stand for is close to the exact computation on the same operands."""

import ml_dtypes
import numpy as np
import pytest
import torch
from cases.latent_prolog import normalised, rotated
from oracle import A2, A950, NAMES, NUMPY
from table_runs import _values as values_of

import aclnn

TOKENS, HIDDEN, RANK, HEADS = 3, 1024, 1536, 2
CODES = {1: "INT8", 2: "INT8", 3: "FLOAT8_E4M3FN", 4: "FLOAT8_E4M3FN", 5: "HIFLOAT8"}
ERRORS = {"INT8": 0.02, "FLOAT8_E4M3FN": 0.08, "HIFLOAT8": 0.15}  # which has one bit of mantissa near its top
SLOTS = np.int64([17, 0, 5])


def wide(x):
    return torch.from_numpy(values_of(x).astype(np.float64))


def powers(fields):
    return 2.0 ** (wide(np.asarray(fields).view(np.uint8)) - 127).repeat_interleave(32, 1)


def coded_rows(random, rows, size, mode):
    """The codes, their scales, and the values that they stand for."""
    if not mode:
        codes = random.uniform(-1, 1, (rows, size)).astype(NUMPY["BF16"])
        return codes, None, wide(codes)
    codes = random.integers(-100, 100, (rows, size)).astype(np.float32).astype(NUMPY[CODES[mode]])
    if mode == 3:
        scales = random.integers(119, 122, (rows, size // 32), np.uint8).view(ml_dtypes.float8_e8m0fnu)
        return codes, scales, wide(codes) * powers(scales)
    scales = random.uniform(0.005, 0.02, (rows, 1)).astype(np.float32)
    return codes, scales, wide(codes) * wide(scales)


def matrix(random, rows, columns, mode):
    codes, scales, values = coded_rows(random, columns, rows, mode)
    strips = codes.reshape(-1, 32 // codes.itemsize, rows).transpose(0, 2, 1).copy()
    blocked = aclnn.Tensor.from_buffer(strips.view(np.uint8), NAMES[codes.dtype], (rows, columns), format="FRACTAL_NZ")
    return blocked, scales if mode in (0, 3) else scales.T.copy(), values.T


def assert_near(made, wanted, share):
    assert made.shape == wanted.shape and (made - wanted).norm() < share * wanted.norm()


@pytest.mark.parametrize(("mode", "cache_mode"), [(1, 2), (2, 1), (2, 3), (3, 0), (4, 3), (5, 1)])
def test_quantised_modes(mode, cache_mode):
    random, outer, share = np.random.default_rng(mode), mode if mode > 1 else 0, ERRORS[CODES[mode]]
    x, x_scale, tokens = coded_rows(random, TOKENS, HIDDEN, outer)
    sizes = (HIDDEN, RANK, outer), (RANK, HEADS * 192, mode), (HIDDEN, 576, outer)
    weights, scales, (down, up, to_keys) = zip(*(matrix(random, *each) for each in sizes), strict=True)
    shapes = (HEADS, 128, 512), (RANK,), (512,), (TOKENS, 64), (TOKENS, 64)
    plain = [random.uniform(-1, 1, shape).astype(NUMPY["BF16"]) for shape in shapes]
    cache = np.zeros((2, 16, 1, 656 if cache_mode == 3 else 512), NUMPY[CODES[mode] if cache_mode else "BF16"])
    ropes = np.zeros(0 if cache_mode == 3 else (2, 16, 1, 64), NUMPY["INT8" if cache_mode == 2 else "BF16"])
    by_channel = random.uniform(30, 40, (1, 512)).astype("f4"), random.uniform(2.5, 3.5, (1, 64)).astype("f4")
    factors = {1: (np.float32([35]), None), 2: by_channel}.get(cache_mode, (None, None))
    smooth = None if mode == 3 else random.uniform(0.5, 2, (1, RANK)).astype("f4")
    clip, is_tiled = np.float32([0.9]) if (mode, cache_mode) == (2, 3) else None, int(cache_mode == 3)
    with aclnn.soc(A2 if mode < 3 else A950):
        *_, query, query_rope, query_scale, low_codes, low_scale = aclnn.call(
            *("MlaPrologV3WeightNz", x, *weights[:2], plain[0], weights[2], *plain[1:], cache, ropes, SLOTS),
            *(x_scale, *scales, *factors, smooth, None, clip, 1e-5, 1e-5, "PA_BSND", mode, cache_mode),
            *(int(cache_mode == 1), is_tiled, is_tiled),
        )
    absorbed, gamma, key_gamma, sin, cos = map(wide, plain)
    low = normalised(tokens @ down, gamma) * (1 if smooth is None else wide(smooth))
    assert_near(wide(low_codes) * (powers if mode == 3 else wide)(low_scale), low, share)
    heads, keys = (low @ up).unflatten(1, (HEADS, 192)), tokens @ to_keys
    scale, rope_scale = (wide(query_scale), wide(query_scale) / 35) if cache_mode == 1 else (1, 1)
    assert_near(wide(query) * scale, torch.einsum("tnd,ndc->tnc", heads[..., :128], absorbed), share)
    assert_near(wide(query_rope) * rope_scale, rotated(heads[..., 128:], sin[:, None], cos[:, None]), share)

    rows, latent = cache.reshape(32, -1)[SLOTS], normalised(keys[:, :512], key_gamma)
    if is_tiled:
        steps, rope = wide(rows[:, 640:].view("f4")), wide(rows[:, 512:640].view(NUMPY["BF16"]))
        peaks = latent.unflatten(1, (4, 128)).abs().amax(2)
        assert_near(steps, peaks * (1 / 448 if clip is None else 0.9 / 127), 1e-4)
        made = wide(rows[:, :512]) * steps.repeat_interleave(128, 1)
        limits = peaks.repeat_interleave(128, 1) * (1 if clip is None else 0.9)
        latent = latent.clamp(-limits, limits)
    else:
        stored = zip((rows, ropes.reshape(32, -1)[SLOTS]), factors, strict=True)
        made, rope = (wide(codes) / (1 if factor is None else wide(factor)) for codes, factor in stored)
    assert_near(made, latent, share)
    assert_near(rope, rotated(keys[:, 512:], sin, cos), share)
    assert not np.delete(cache.reshape(32, -1).view(np.uint8), SLOTS, 0).any()
