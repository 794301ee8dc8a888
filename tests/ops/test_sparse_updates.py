"""A few places of a large table change at the cost of those places."""

import ctypes
import math
import mmap

import numpy as np
import pytest
import torch
from oracle import A2, A950

import aclnn
from aclnn import Tensor

ROWS, PAGES = (100_000, 1024), (800, 128, 8, 128)


def half(*shape, **layout):
    return Tensor.meta("FLOAT16", shape, **layout)


def ints(*shape):
    return Tensor.meta("INT64", shape)


TABLE, TOKENS = half(*ROWS), half(2, 8, 128)
SPACED = half(*PAGES, strides=(2 * 128 * 8 * 128, 8 * 128, 128, 1))
STRIPS = half(800, 64, 128, 16)
LATENT = half(2, 1, 1, 576), half(512), half(2, 1, 1, 64), half(2, 1, 1, 64), ints(2)
CALLS = {
    "scatter": ("InplaceScatter", TABLE, 0, ints(2, 1024), half(2, 1024), 1),
    "mean": ("InplaceScatter", TABLE, 0, ints(2, 1024), half(2, 1024), 5),
    "put": ("InplacePut", TABLE, ints(9), half(9), True),
    "subscripts": ("IndexPutImpl", TABLE, [ints(2)], half(2, 1024), True),
    "subscripts apart": ("IndexPutImpl", half(*PAGES), [ints(2), ints(0), ints(2)], half(1), True),
    "put, transposed": ("InplacePut", half(*ROWS, strides=(1, ROWS[0])), ints(9), half(9), True),
    "subscripts, strided": ("IndexPutImpl", SPACED, [ints(2), ints(2)], half(1), True),
    "coordinates": ("ScatterNdUpdate", SPACED, ints(2, 2), half(2, 8, 128)),
    "runs": ("InplaceScatterUpdate", SPACED, ints(2, 2), half(2, 1, 8, 128), 1),
    "list": ("ScatterList", [TABLE], ints(1), half(1, 2, 1024)),
    "latent": (
        "KvRmsNormRopeCache",
        *LATENT,
        half(1600, 128, 1, 64),
        half(1600, 128, 1, 512),
        *[None] * 4,
        1e-5,
        "PA_NZ",
        False,
        half(0),
        half(0),
    ),
    "pages": ("ScatterPaKvCache", TOKENS, SPACED, ints(2), TOKENS, SPACED),
    "strips": ("ScatterPaKvCache", TOKENS, STRIPS, ints(2), TOKENS, STRIPS, None, None, None, "PA_NZ"),
}


@pytest.mark.parametrize("chip", [A2, A950])
@pytest.mark.parametrize("call", CALLS.values(), ids=CALLS)
def test_a_table_of_200_megabytes_is_neither_copied_nor_swept(call, chip):
    with aclnn.soc(chip):
        program = aclnn.plan(*call)._plan.program
    assert program.arena_bytes < 500_000
    assert max(math.prod(axis.size for axis in each.loops) for each in program.passes) < 50_000


@pytest.mark.parametrize("dtype", ["f2", "f4"])
@pytest.mark.parametrize("name", ["ScatterAdd", "IndexAdd"])
def test_a_table_that_is_its_own_result_is_touched_only_where_it_changes(name, dtype):
    memory = mmap.mmap(-1, 200 << 20)
    memory.madvise(mmap.MADV_NOHUGEPAGE)
    table, row = np.frombuffer(memory, dtype).reshape(-1, 1024), np.ones((1, 1024), dtype)
    places, *options = (np.full(row.shape, 7),) if name == "ScatterAdd" else (np.int64([7]), 1)
    aclnn.plan(name, table, 0, places, row, *options, table).run()
    is_resident = np.zeros(len(memory) // mmap.PAGESIZE, np.uint8)
    assert not ctypes.CDLL(None).mincore(table.ctypes, ctypes.c_size_t(len(memory)), is_resident.ctypes)
    assert (is_resident & 1).sum() <= 2 and table[6:9].sum(1).tolist() == [0, 1024, 0]


def test_repeated_places_are_summed_before_they_are_rounded():
    random = np.random.default_rng(0)
    table, addends = (random.uniform(-4, 4, shape).astype("f2") for shape in ((5000, 3), (40, 3)))
    places = random.choice([0, 16, 17, 256, 272, 4096, 4113, 4999], (40, 3))  # that share some of their digits
    wide = [torch.from_numpy(x.astype("f8")) for x in (table, addends)]
    sums = wide[0].scatter_add(0, torch.from_numpy(places), wide[1]).numpy().astype("f2")
    assert np.array_equal(aclnn.call("Scatter", table, 0, places, addends, 1), sums)
    sums = wide[0].index_add(0, torch.from_numpy(places[:, 0]), wide[1]).numpy().astype("f2")
    assert np.array_equal(aclnn.call("IndexAdd", table, 0, places[:, 0], addends, 1), sums)


def test_a_slot_beyond_the_cache_faults_before_the_950():
    key, caches = np.ones((2, 1, 4), "f2"), np.zeros((2, 2, 3, 1, 4), "f2")
    with aclnn.soc(A2), pytest.raises(aclnn.AclnnError, match=r"slotMapping\[1\] is 6, outside the range \[0, 6\)"):
        aclnn.call("ScatterPaKvCache", key, caches[0], np.int32([-2, 6]), key, caches[1])
    assert not caches.any()


@pytest.mark.parametrize(
    ("points", "problem"),
    [
        ([[0, 3], [2, 0]], r"\[1, 0\] is 2, outside the range \[0, 2\)"),
        ([[1, 4], [0, 0]], r"\[0, 1\] is 4, .* \[0, 4\)"),
    ],
)
def test_a_run_that_leaves_its_table_faults(points, problem):
    table = np.zeros((2, 5), "f4")
    with pytest.raises(aclnn.AclnnError, match=problem):
        aclnn.call("InplaceScatterUpdate", table, np.int32(points), np.ones((2, 2), "f4"), 1)
    assert not table.any()


def test_the_950_ignores_runs_that_its_tiling_refuses():
    table = np.zeros((2, 5), "f4")
    with aclnn.soc(A950), pytest.warns(aclnn.AclnnWarning, match="axis is 0.* CANN ignores this failure"):
        aclnn.call("InplaceScatterUpdate", table, np.int32([0]), np.ones((1, 5), "f4"), 0)
    assert not table.any()


def test_no_more_sequences_advance_than_there_are_cores():
    tokens, positions, lengths, slots = np.ones((4, 100), "i8")
    with aclnn.soc("Ascend910B3"), pytest.warns(aclnn.AclnnWarning, match="advances only 40"):
        sampled, tables = np.full((50, 1), 7), np.zeros((100, 1), "i8")
        aclnn.call("AdvanceStep", tokens, sampled, positions, lengths, slots, tables, 100, 50, 4)
    assert lengths.tolist() == [2] * 40 + [1] * 60 and np.flatnonzero(slots < 0).tolist() == [50, 90]
