from math import inf, nan

import numpy as np
import oracle
import pytest
import torch
from buffers import DENSE, TRANSPOSED, Layout, Placed, layouts, shapes
from harness import INVALID, NULL, STEP_FAILED, accepted_dtypes, assert_refused, meta, plan, status
from hypothesis import given
from hypothesis import strategies as st
from oracle import A2, A910, A950, B310, CHIPS, NUMPY, P310, assert_same, by_chip, sample

import aclnn

REAL = ["FLOAT", "FLOAT16", "DOUBLE", "INT8", "INT16", "INT32", "INT64", "UINT8", "BOOL"]
FACTORS = [*REAL, "COMPLEX64", "COMPLEX128"]


def factors(name, shape):
    """Values whose product is exact in any order. Odd integers never collapse to 0, so each of them shows."""
    if "INT" in name:
        return np.asarray(sample(name, shape) | 1)
    random = np.random.default_rng(4)
    units = [1] if name == "BOOL" else [1, -1, 1j, -1j] if "COMPLEX" in name else [1, -1]
    values = np.asarray(random.choice(np.array(units, NUMPY[name]), shape))
    values.flat[random.integers(values.size, size=4)] = np.array([0] if name == "BOOL" else [3, 0.5, 5, 2], NUMPY[name])
    return values


def check(name, shape, dim, x_layout=DENSE, out_layout=DENSE, keep=False):
    values = factors(name, shape)
    if 0 in x_layout.steps and "INT" not in name:  # a repeated factor would soon be inexact
        values = np.where(abs(values) == 1, values, np.ones_like(values))
    x = Placed(values, x_layout)
    wide = NUMPY[name] if "INT" in name else complex if "COMPLEX" in name else float
    expected = np.asarray(np.prod(x.values.astype(wide), dim, wide, keepdims=keep)).astype(NUMPY[name])
    out = Placed.blank(name, expected.shape, out_layout)
    aclnn.plan(*(("Prod", x.tensor) if dim is None else ("ProdDim", x.tensor, dim, keep)), name, out.tensor).run()
    np.testing.assert_array_equal(out.read(), expected)  # by value: the sign of a zero part depends on the order
    x.assert_untouched()


def test_worked_examples():
    x = np.int8([[1, 2, 3], [4, 5, 6]])
    assert_same(aclnn.prod(x), np.int64(720))
    assert_same(aclnn.prod(x, dtype="int8"), np.int8(-48))
    assert_same(aclnn.prod(x, 0), np.int64([4, 10, 18]))
    assert_same(aclnn.prod(x, -1, keepdim=True, out=np.zeros((2, 1), "f2")), np.float16([[6], [120]]))
    assert_same(aclnn.prod(x, keepdim=True), np.int64([[720]]))
    assert_same(aclnn.prod(x[:0], 0), np.int64([1, 1, 1]))
    assert_same(aclnn.prod(np.array(2.5), -1), np.float64(2.5))
    assert_same(aclnn.call("ProdDim", x, 1, False, "FLOAT"), np.float32([6, 120]))


@pytest.mark.values
@pytest.mark.parametrize(
    ("chip", "source", "values", "target", "expected"),
    [
        (A950, "FLOAT", [2.9, 2.9], "INT32", 4),
        (A950, "FLOAT", [inf, 0], "FLOAT", nan),
        (A950, "FLOAT", [-0.0, 2], "FLOAT", -0.0),
        (A950, "FLOAT16", [300, 300, 0.125], "FLOAT16", 11248),
        (A950, "FLOAT16", [300, 300], "FLOAT16", inf),
        (P310, "FLOAT16", [300, 300], "FLOAT16", 65504),
        (B310, "FLOAT", [300, 300], "FLOAT16", 65504),
        (A950, "FLOAT16", [300, 300], "FLOAT", inf),
        (A2, "FLOAT16", [300, 300], "FLOAT", 90000),
        (A950, "BF16", [17, 17], "FLOAT", 288),
        (A2, "BF16", [17, 17], "FLOAT", 289),
        (A950, "FLOAT", [1e-30, 1e-30], "BOOL", True),
        (A2, "FLOAT", [1e-30, 1e-30], "BOOL", False),
        (A950, "FLOAT", [inf, 0], "BOOL", False),
        (A910, "FLOAT", [inf, 0], "BOOL", True),
        (A950, "UINT8", [128, 2], "BOOL", True),
        (A950, "INT32", [-1, 3], "UINT64", 2**64 - 3),
        (A950, "COMPLEX64", [1 + 2j, 3 - 1j], "COMPLEX64", 5 + 5j),
        (A950, "FLOAT", [16, 32, 0.125], "FLOAT8_E4M3FN", 64),
        (A950, "FLOAT", [4, 4, 0.5, 0.5], "FLOAT4_E2M1", 4),
        (A950, "INT32", [3, 3], "INT4", -7),
    ],
)
def test_promotion_on_each_chip(chip, source, values, target, expected):
    x, out = Placed(np.array(values, NUMPY[source])), Placed.blank(target, ())
    plan(chip, "Prod", x.tensor, target, out.tensor).run()
    assert_same(out.read(), np.array(expected, NUMPY[target]))
    assert x.tensor.dtype is aclnn.DType[source]


@pytest.mark.parametrize("chip", CHIPS)
@pytest.mark.parametrize(("name", "axis"), [("Prod", ()), ("ProdDim", (0, False))])
def test_dtypes(chip, name, axis):
    found = accepted_dtypes(chip, name, lambda d: (meta(d, [2]), *axis, "FLOAT", meta("FLOAT", [])))
    assert found == by_chip(chip, FACTORS, ["BF16"])
    assert accepted_dtypes(chip, name, lambda d: (meta("FLOAT", [0]), *axis, d, meta(d, []))) == {*REAL, "BF16"}
    castable = by_chip(chip, [*oracle.ORDINARY, "BF16"], [], oracle.FP8 + oracle.FP4)
    for d in oracle.ALL_DTYPES:
        assert status(chip, name, meta("FLOAT", [2]), *axis, d, meta(d, [])) == (0 if d in castable else STEP_FAILED)


@pytest.mark.parametrize(
    ("x", "dim", "dtype", "out", "code", "match"),
    [
        (None, 9, "INT8", meta("FLOAT", [5]), NULL, "self"),
        (meta("UINT16", [2]), 9, "INT8", meta("FLOAT", [5]), INVALID, "self is DT_UINT16"),
        (meta("FLOAT", [1] * 9), 9, "INT8", meta("FLOAT", [5]), INVALID, "out is DT_FLOAT"),
        (meta("FLOAT", [1] * 9), 0, "FLOAT", meta("FLOAT", []), INVALID, "9 axes"),
        (meta("FLOAT", [2, 0]), 2, "FLOAT", meta("FLOAT", [2]), INVALID, "dim is 2"),
        (meta("FLOAT", [2, 3]), -3, "STRING", meta("STRING", [5]), INVALID, "dim is -3"),
        (meta("FLOAT", []), 1, "FLOAT", meta("FLOAT", []), INVALID, "dim is 1"),
        (meta("FLOAT", [2, 3]), 0, "STRING", meta("STRING", [5]), STEP_FAILED, "STRING"),
        (meta("FLOAT", [2, 3]), 0, "FLOAT", meta("FLOAT", [1, 3]), INVALID, r"shape \[3\]"),
    ],
)
def test_the_first_failed_check_decides(x, dim, dtype, out, code, match):
    assert_refused("ProdDim", (x, dim, False, dtype, out), code, match)


@pytest.mark.parametrize(
    ("chip", "x", "dtype", "kernels"),
    [
        (A950, meta("FLOAT", [4]), "FLOAT", "ReduceProd:AICORE"),
        (A950, meta("DOUBLE", [4]), "DOUBLE", "ReduceProd:AICPU"),
        (A910, meta("INT32", [4]), "INT32", "ReduceProd:AICPU"),
        (B310, meta("INT32", [4]), "INT32", "ReduceProd:AICPU"),
        (B310, meta("INT64", [4]), "INT64", "ReduceProd:AICORE"),
        (A2, meta("INT32", [4]), "INT32", "ReduceProd:AICORE"),
        (A2, meta("FLOAT16", [4]), "FLOAT16", "Cast:AICORE ReduceProd:AICORE Cast:AICORE"),
        (A2, meta("FLOAT16", [4]), "FLOAT", "Cast:AICORE ReduceProd:AICORE"),
        (A950, meta("FLOAT16", [4]), "FLOAT", "ReduceProd:AICORE Cast:AICORE"),
        (A950, meta("FLOAT", []), "FLOAT", ""),
        (A950, meta("FLOAT", [0]), "FLOAT", "Fill:AICORE"),
        (A950, meta("FLOAT", [0]), "INT16", "Fill:AICPU"),
    ],
)
def test_kernels(chip, x, dtype, kernels):
    executor = plan(chip, "Prod", x, dtype, meta(dtype, []))
    assert " ".join(map(":".join, executor.kernels)) == kernels


def test_steps():
    steps = [aclnn.plan("Prod", meta("INT8", [size]), "FLOAT", meta("FLOAT", [1, 1])).steps for size in (4, 0)]
    assert steps == [["Contiguous", "Cast", "ReduceProd", "Cast", "ViewCopy"], ["Fill", "ViewCopy"]]


@pytest.mark.values
@pytest.mark.parametrize("name", [*REAL, "BF16"])
def test_an_empty_input_fills_an_out_of_any_shape(name):
    out = Placed.blank(name, (3, 37), Layout(padding=1))
    aclnn.plan("Prod", np.zeros((0, 2), "f4"), name, out.tensor).run()
    assert_same(out.read(), np.ones((3, 37), NUMPY[name]))


@pytest.mark.share
@pytest.mark.values
@pytest.mark.parametrize("name", [*FACTORS, "BF16"])
@pytest.mark.parametrize("dim", [None, 0, 1])
def test_every_dtype_along_each_axis(name, dim):
    for shape in [(3, 5), (37, 131), (131, 64)]:
        check(name, shape, dim)


@pytest.mark.values
@given(st.data(), st.sampled_from(["INT32", "INT8", "INT64", "FLOAT", "BF16", "COMPLEX64"]), shapes(1), st.booleans())
def test_any_layout_and_axis(data, name, shape, keep):
    rank = len(shape)
    dim = data.draw(st.sampled_from([*range(-rank, rank), None]))
    out_rank = 0 if dim is None else rank - (not keep)
    drawn = map(data.draw, (layouts(rank), layouts(out_rank, output=True)))
    check(name, shape, dim, *drawn, keep and dim is not None)


@pytest.mark.values
@given(shapes(1, 3), st.sampled_from([torch.float32, torch.int32, torch.bool]), st.sampled_from([0, -1]))
def test_agrees_with_torch(shape, dtype, dim):
    x = (torch.rand(shape, generator=torch.Generator().manual_seed(0)) / 5 + 0.9).to(dtype)
    torch.testing.assert_close(aclnn.prod(x, dim), torch.prod(x, dim), rtol=2**-13, atol=0)


@pytest.mark.values
@pytest.mark.parametrize(("name", "tolerance"), [("FLOAT16", 2**-10), ("BF16", 2**-7), ("FLOAT", 2**-13)])
@pytest.mark.parametrize("dim", [0, 1])
def test_accumulates_in_float(name, tolerance, dim):
    x = np.exp(np.random.default_rng(5).normal(0, 0.03, (700, 600))).astype(NUMPY[name])
    np.testing.assert_allclose(aclnn.prod(x, dim).astype(float), x.astype(float).prod(dim), rtol=tolerance)


@pytest.mark.values
@pytest.mark.parametrize(
    ("name", "shape", "dim", "both_layouts"),
    [
        *[(name, (1_000_003,), None, ()) for name in ("INT8", "INT64", "FLOAT", "FLOAT16", "COMPLEX64", "BOOL")],
        ("INT64", (2, 4_200_001), 0, (DENSE, Layout(skew=3))),
        ("INT32", (1031, 1033), None, (Layout(padding=1),)),
        ("INT32", (200_001, 3), None, (Layout(padding=1),)),
        *[
            (name, (1031, 1033), dim, (way,))
            for name in ("INT32", "BF16")
            for dim in (0, 1)
            for way in (DENSE, TRANSPOSED)
        ],
        *[("INT32", (100_003, width), dim, ()) for width in range(2, 10) for dim in (0, 1)],
        *[(name, (3, 400_001), dim, ()) for name in ("INT32", "FLOAT") for dim in (0, 1)],
        *[("INT32", shape, 1, ()) for shape in ((3, 50_001, 5), (20_001, 5, 3), (67, 65, 131), (2, 9001, 70))],
        ("INT32", (67, 65, 131), 1, (Layout(order=(2, 0, 1), steps=(-1, 1, 2)), TRANSPOSED)),
    ],
)
def test_large(name, shape, dim, both_layouts, set_threads):
    set_threads(3)
    check(name, shape, dim, *both_layouts)
