"""Sorting and top-k, against NumPy's stable sort."""

import numpy as np
import pytest
from buffers import DENSE, TRANSPOSED, Layout, Placed
from harness import meta
from oracle import NUMPY, assert_same
from twins import run_on_gpu

import aclnn
from aclnn.backends.cuda import ptx

pytestmark = pytest.mark.usefixtures("gpu")


def keys_with_ties(dtype, shape):
    random = np.random.default_rng(0)
    keys = random.integers(-100, 100, shape)
    if dtype.startswith(("INT", "UINT")):
        limits = np.iinfo(NUMPY[dtype])
        rare = np.array([limits.min, limits.max], NUMPY[dtype])
    else:
        keys, rare = keys / 4, np.array([np.nan, -np.nan, np.inf, -np.inf, -0.0]).astype(NUMPY[dtype])
    return np.where(random.random(shape) < 0.003 + 2 / max(shape), random.choice(rare, shape), keys.astype(rare.dtype))


def check(dtype, shape, axis, descending, count=None, layout=DENSE):
    keys = Placed(keys_with_ties(dtype, shape), layout)
    ranks = np.unique(keys.values.astype("f8") if "F" in dtype else keys.values, return_inverse=True)[1].reshape(shape)
    order = np.argsort(-ranks if descending else ranks, axis, "stable").take(range(count or shape[axis]), axis)
    values, indices = Placed.blank(dtype, order.shape, layout), Placed.blank("INT64", order.shape)
    options = (count, axis, descending, True) if count else (True, axis, descending)
    run_on_gpu("Topk" if count else "Sort", keys.tensor, *options, values.tensor, indices.tensor)
    assert_same(indices.read(), order)
    assert_same(values.read(), np.take_along_axis(keys.values, order, axis), nan_payloads=True)


@pytest.mark.parametrize("descending", [False, True])
@pytest.mark.parametrize("dtype", ["FLOAT", "FLOAT16", "BF16", "INT8", "UINT8", "INT32", "INT64"])
def test_each_kind_of_key(dtype, descending):
    check(dtype, (2, 2500), 1, descending)


@pytest.mark.parametrize(
    "shape", [(7, 1), (3001, 2), (700, 13), (33, 256), (2, 2048), (1, 2049), (3, 3 * 2048), (1, 21_001)]
)
def test_any_length(shape):
    check("FLOAT", shape, 1, False)


@pytest.mark.parametrize("layout", [DENSE, TRANSPOSED, Layout(steps=(-1, 2))])
def test_along_the_first_axis(layout):
    check("FLOAT", (70, 45), 0, True, layout=layout)


@pytest.mark.parametrize(
    ("shape", "count"),
    [
        ((300, 64), 8),
        ((9, 60), 1),
        ((5, 100), 37),
        ((2, 4100), 50),
        ((1, 30_000), 512),
        ((2, 9000), 513),
        ((1, 9000), 5000),
    ],
)
def test_top_k(shape, count):
    check("FLOAT", shape, 1, True, count)


def test_the_smallest_of_wide_keys():
    check("INT64", (2, 5000), 1, False, 20)


def test_top_k_of_a_vocabulary_keeps_only_candidates():
    call = "Topk", meta("FLOAT", (64, 151_936)), 50, 1, True, True, meta("FLOAT", (64, 50)), meta("INT64", (64, 50))
    program = aclnn.plan(*call)._plan.gpu_program
    (schedule,) = map(ptx.schedule, program.passes)
    assert [name for name, _ in schedule.stages] == ["sort", "select", "select"]
    assert program.arena_bytes + schedule.scratch_bytes < 64 * 151_936 * 4 / 16
