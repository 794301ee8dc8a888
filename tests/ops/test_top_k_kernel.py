"""The CPU's own top-k, against the lowering that it replaces and against PyTorch."""

import numpy as np
import pytest
import torch
from oracle import A950, NUMPY

import aclnn
from aclnn.backends.cpu.compiled import compile_program
from aclnn.backends.cpu.tuned.offers import OFFERS
from aclnn.core.dtypes import DType
from aclnn.core.spec import dense_spec
from aclnn.ir import graph
from aclnn.ir.array import Array
from aclnn.ir.composites.sorting import TopK
from aclnn.ir.kernels import LibraryCall, TunedPass
from aclnn.ir.program import make_program
from aclnn.plans.aliasing import hazards_of

FLOATS = ("FLOAT16", "BF16", "FLOAT", "DOUBLE")


def program_for(x, dtype, k, axis, largest, offers):
    spec = dense_spec(DType[dtype], x.shape)._replace(strides=tuple(step // x.itemsize for step in x.strides))
    results = TopK(Array(graph.argument(0, spec)), axis, largest, k).results()
    specs = (spec, *(dense_spec(result.dtype, result.shape) for result in results))
    stores = [graph.Store(graph.argument(slot, specs[slot]), result.node) for slot, result in enumerate(results, 1)]
    return make_program(stores, [], 3, offers=offers), specs


def top_k(x, dtype, k, axis, largest, offers):
    program, specs = program_for(x, dtype, k, axis, largest, offers)
    values, indices = np.empty(specs[1].shape, x.dtype), np.empty(specs[2].shape, np.int64)
    compile_program(program, 3).run([array.ctypes.data for array in (x, values, indices)])
    return values, indices


def check(x, dtype, k, axis, largest):
    values, indices = top_k(x, dtype, k, axis, largest, OFFERS)
    wanted_values, wanted_indices = top_k(x, dtype, k, axis, largest, None)
    assert np.array_equal(indices, wanted_indices) and values.tobytes() == wanted_values.tobytes()
    if dtype == "UINT64":  # which PyTorch does not sort
        keys = torch.tensor((x ^ np.uint64(1 << 63)).astype(np.int64))
    else:
        with np.errstate(invalid="ignore"):
            keys = torch.tensor(x.astype(np.int64 if "INT" in dtype else np.float64))
    assert np.array_equal(indices, keys.sort(dim=axis, descending=largest, stable=True).indices.narrow(axis, 0, k))


@pytest.mark.parametrize("dtype", [*FLOATS, "INT8", "INT32", "INT64", "UINT8", "UINT16", "UINT64"])
def test_any_bits_and_many_ties(dtype):
    random, kind = np.random.default_rng(0), NUMPY[dtype]
    any_bits = np.frombuffer(random.bytes(3 * 1501 * kind.itemsize), kind).reshape(3, 1501)
    if "INT" in dtype:
        extremes = np.array([np.iinfo(kind).min, np.iinfo(kind).max, 0, 1], kind)
    else:
        extremes = np.array([np.nan, -np.nan, np.inf, -np.inf, 0.0, -0.0, 1], kind)
    for x in (any_bits, random.choice(extremes, (3, 1501))):
        for k in (1, 7, 500, 1501):
            for largest in (True, False):
                check(x, dtype, k, 1, largest)


@pytest.mark.parametrize("length", [1, 2, 15, 16, 17, 33, 129, 131, 132, 133, 5000])
def test_rows_in_order_and_of_any_length(length):
    rising = np.arange(length, dtype="f4")
    x = np.stack([rising, -rising, rising // 9, rising * 0, np.sin(rising)])
    for k in {1, min(2, length), (length + 1) // 2, length}:
        check(x, "FLOAT", k, 1, True)


@pytest.mark.parametrize("dtype", ["FLOAT", "INT64"])
def test_rows_that_outgrow_the_caches(dtype):
    random, kind, length = np.random.default_rng(0), NUMPY[dtype], 270_001
    any_bits = np.frombuffer(random.bytes(length * kind.itemsize), kind)
    few = random.choice([-3, 0, 5, 1000], length, p=[0.001, 0.9, 0.098, 0.001])
    rows = [random.standard_normal(length) * 1e6, few, abs(few), np.ones(length), np.arange(length)]
    x = np.stack([any_bits, *(row.astype(kind) for row in rows)])
    assert np.array_equal(top_k(x, dtype, length, 1, False, OFFERS)[1], np.argsort(x, kind="stable"))


def test_any_layout_and_many_tasks():
    x = np.random.default_rng(1).integers(-99, 99, (40, 6, 301)).astype("f4")
    for view in (x, x[::3, :, 1::2], x.transpose(2, 0, 1), np.broadcast_to(x[:1, :, :1], x.shape)):
        for axis in range(3):
            check(view, "FLOAT", 5, axis, axis != 1)


def test_it_is_one_pass_that_copies_no_row_and_declares_what_it_touches():
    x = np.zeros((4, 150_000), "f2")
    program, specs = program_for(x, "FLOAT16", 50, 1, True, OFFERS)
    assert [type(each) for each in program.passes].count(TunedPass) == 1 and program.arena_bytes < 2000
    assert hazards_of(program.passes, specs).endangered([1 << 20, (1 << 20) + 999, 0]) == [0]
    assert hazards_of(program.passes, specs).endangered([1 << 20, 1 << 30, 0]) == []


def test_a_declined_composite_is_its_lowering():
    x = np.zeros((4, 99), "f2")
    declined, _ = program_for(x, "FLOAT16", 5, 1, True, {TopK: lambda node: None})
    kinds = [type(each) for each in declined.passes]
    assert TunedPass not in kinds and kinds.count(LibraryCall) == 1


def test_the_values_may_overwrite_the_keys():
    x, indices = np.sin(np.arange(600, dtype="f4")).reshape(2, 300), np.empty((2, 4), np.int64)
    wanted, values = torch.tensor(x).topk(4), x.reshape(-1)[296:304].reshape(2, 4)
    with aclnn.soc(A950):
        aclnn.plan("Topk", x, 4, 1, True, True, values, indices).run()
    assert np.array_equal(values, wanted.values) and np.array_equal(indices, wanted.indices)
