"""Operators that must stay one pass over their rows, also when they write over their inputs."""

import numpy as np
import pytest
from harness import meta, plan
from oracle import A2
from table_runs import metas, with_meta_outputs
from tables import T

import aclnn
from aclnn.ir.kernels import LibraryCall, RowKernel, TunedPass

ROWS, ROW = T(2, 64, 512), T(512)
ROW_WISE = {
    "Softmax": (ROWS, -1),
    "LogSoftmax": (ROWS, -1),
    "SoftmaxCrossEntropyWithLogits": (T(128, 512), T(128, 512)),
    "RmsNorm": (ROWS, ROW, 1e-6),
    "AddRmsNorm": (ROWS, ROWS, ROW, 1e-6),
    "LayerNorm": (ROWS, [512], ROW, ROW, 1e-5),
    "GroupNorm": (T(2, 64, 16, 16), T(64), T(64), 2, 64, 256, 8, 1e-5),
    "LogSumExp": (ROWS, [-1], False),
    "ArgMax": (ROWS, -1, False),
    "MaxDim": (ROWS, -1, False),
}


def kinds_of_steps(name, arguments):
    return [type(step) for step in plan(A2, name, *arguments)._plan.program.passes]


@pytest.mark.parametrize("dtype", ["FLOAT", "FLOAT16", "BF16"])
@pytest.mark.parametrize("name", ROW_WISE)
def test_contiguous_rows_take_one_kernel(name, dtype):
    assert kinds_of_steps(name, with_meta_outputs(name, metas(ROW_WISE[name], dtype))) == [RowKernel]


def test_the_norms_take_one_kernel_as_llama_cpp_calls_them():
    x = meta("FLOAT", (1, 2, 64, 512))
    assert kinds_of_steps("RmsNorm", [x, meta("FLOAT", (512,)), 1e-6, x, meta("FLOAT", (1, 2, 64))]) == [RowKernel]
    assert kinds_of_steps("LayerNorm", [x, [512], None, None, 1e-5, x, None, None]) == [RowKernel]


@pytest.mark.parametrize("descending", [False, True])
@pytest.mark.parametrize("dim", [0, -1])
def test_values_and_indices_share_one_sort(dim, descending):
    x = T(4, 1, 512)
    for name, inputs in (("Sort", (x, True, dim, descending)), ("Topk", (x, 2, dim, descending, True))):
        kinds = kinds_of_steps(name, with_meta_outputs(name, metas(inputs, "FLOAT")))
        assert (kinds.count(LibraryCall), kinds.count(TunedPass)) == (0, 1)


@pytest.mark.parametrize(
    ("name", "places"),
    [("Softmax", [0]), ("RmsNorm", [0, None]), ("AddRmsNorm", [0, None, 1]), ("AddRmsNorm", [None, None, 0])],
)
def test_outputs_may_be_the_inputs(name, places):
    random = np.random.default_rng(0)
    inputs = [x.sample("FLOAT", random) if isinstance(x, T) else x for x in ROW_WISE[name]]
    expected = aclnn.call(name, *inputs)
    expected = expected if isinstance(expected, tuple) else (expected,)
    outputs = [np.empty_like(x) if place is None else inputs[place] for x, place in zip(expected, places, strict=True)]
    aclnn.plan(name, *inputs, *outputs).run()
    for actual, wanted in zip(outputs, expected, strict=True):
        np.testing.assert_array_equal(actual, wanted)


@pytest.mark.parametrize("gives_sum", [False, True])
def test_add_rms_norm_without_rstd(gives_sum):
    x1, x2, gamma = np.random.default_rng(0).uniform(-2, 2, (3, 3, 37)).astype(np.float16)
    y, total = np.zeros((2, 3, 37), np.float16)
    aclnn.plan("AddRmsNorm", x1, x2, gamma[:1], 1e-6, y, None, total if gives_sum else None).run()
    np.testing.assert_array_equal(y, aclnn.call("AddRmsNorm", x1, x2, gamma[0], 1e-6)[0])
    np.testing.assert_array_equal(total, (x1 + x2) * gives_sum)
