from itertools import product
from math import inf, nan

import numpy as np
import oracle
import pytest
import torch
from buffers import DENSE, TRANSPOSED, Layout, Placed, layouts, shapes
from harness import INVALID, NULL, STEP_FAILED, TILING, accepted_dtypes, assert_refused, meta, plan, status
from hypothesis import given
from hypothesis import strategies as st
from oracle import (
    A2,
    A3,
    A910,
    A950,
    B310,
    BEFORE_A2,
    CHIPS,
    FP4,
    FP8,
    NIBBLES,
    NUMPY,
    ORDINARY,
    P310,
    assert_same,
    by_chip,
    sample,
)

import aclnn

BASE, SMALL, WIDE = [*ORDINARY, "BF16"], [*FP8, *FP4], ["FLOAT", "FLOAT16", "BF16"]
_BOTH_WAYS = [*product(WIDE, SMALL), *product(FP8, FP4), ("COMPLEX32", "FLOAT16"), ("COMPLEX32", "COMPLEX64")]
PAIRS_OF_THE_950 = [*_BOTH_WAYS, *((b, a) for a, b in _BOTH_WAYS), ("INT32", "INT4")]


def run(values, target, chip=A950, source_layout=DENSE, out_layout=DENSE):
    x, out = Placed(values, source_layout), Placed.blank(target, values.shape, out_layout)
    if oracle.NAMES[values.dtype] in FP4:  # which a card slices only from a storage of whole rows
        x.tensor._spec = x.tensor._spec._replace(storage_shape=(1 << 30,))
    plan(chip, "Cast", x.tensor, target, out.tensor).run()
    x.assert_untouched()
    return x.values, out.read()


def check(values, target, chip=A950, *both_layouts):
    values, result = run(values, target, chip, *both_layouts)
    assert_same(result, oracle.cast(values, target, chip))


def every_code(name):
    size = NUMPY[name].itemsize
    return np.arange(2 if name == "BOOL" else 16 if name in NIBBLES else 256**size).astype(f"u{size}").view(NUMPY[name])


@pytest.mark.parametrize("chip", CHIPS)
def test_dtypes(chip):
    sources = by_chip(chip, ORDINARY, ["BF16"], [*SMALL, "COMPLEX32"])
    # An empty input returns after the dtype checks and before the cast.
    assert accepted_dtypes(chip, "Cast", lambda d: (meta(d, [0]), "FLOAT", meta("FLOAT", [0]))) == sources
    targets = accepted_dtypes(chip, "Cast", lambda d: (meta("FLOAT", [0]), d, meta(d, [0])))
    assert targets == sources | by_chip(chip, [], [], ["INT4"])


def test_the_950_has_kernels_for_only_some_pairs():
    sources = [name for name in NUMPY if name != "INT4"]
    found = {(a, b): status(A950, "Cast", meta(a, [2]), b, meta(b, [2])) for a, b in product(sources, NUMPY)}
    working = {*product(BASE, BASE), *PAIRS_OF_THE_950, *zip(sources, sources, strict=True)}
    assert found == {pair: 0 if pair in working else STEP_FAILED for pair in found}
    assert list(found.values()).count(STEP_FAILED) == 184


@pytest.mark.parametrize(
    ("x", "dtype", "out", "code", "match"),
    [
        (None, "STRING", meta("FLOAT", [2]), NULL, "self"),
        (meta("STRING", [2]), "FLOAT", None, NULL, "out"),
        (meta("INT4", [1] * 9), "STRING", meta("FLOAT", [2]), INVALID, "self is DT_INT4"),
        (meta("FLOAT", [1] * 9), "STRING", meta("FLOAT", [2]), INVALID, "dtype is DT_STRING"),
        (meta("FLOAT", [1] * 9), "INT8", meta("FLOAT", [2]), INVALID, "9 axes"),
        (meta("FLOAT", [3]), "INT8", meta("FLOAT", [2]), INVALID, r"shape \[2\]"),
        (meta("FLOAT", [2]), "INT8", meta("FLOAT", [2]), STEP_FAILED, "out is DT_FLOAT"),
        (meta("INT32", [3], [2]), "INT4", meta("INT4", [3]), INVALID, "contiguous"),
        (meta("INT32", [2, 3]), "INT4", meta("INT4", [2, 3], [8, 1]), TILING, ""),
        (meta("INT32", []), "INT4", meta("INT4", []), TILING, ""),
        (meta("FLOAT", [4]), "FLOAT4_E2M1", meta("FLOAT4_E2M1", [4], [2]), STEP_FAILED, "strides"),
        (meta("FLOAT", [4], [2], storage_shape=[6]), "INT8", meta("INT8", [4]), STEP_FAILED, "storage"),
        (meta("FLOAT", [1] * 4, format="NCHW"), "FLOAT", meta("FLOAT", [1] * 4), STEP_FAILED, "NCHW"),
    ],
)
def test_the_first_failed_check_decides(x, dtype, out, code, match):
    assert_refused("Cast", (x, dtype, out), code, match)


def test_accepted_oddities():
    assert plan(A950, "Cast", meta("FLOAT", [0, 3]), "INT8", meta("DOUBLE", [0, 3])).steps == []
    assert status(A950, "Cast", meta("FLOAT", [1] * 8), "INT8", meta("INT8", [1] * 8)) == 0
    assert status(A950, "Cast", meta("FLOAT", [4]), "INT8", meta("INT8", [4], [0])) == 0
    assert status(A950, "Cast", meta("FLOAT", [1] * 4), "INT8", meta("INT8", [1] * 4, format="NHWC")) == 0


@pytest.mark.parametrize(
    ("source", "target", "on_ai_core"),
    [
        ("FLOAT", "FLOAT16", CHIPS),
        ("FLOAT", "INT8", set(CHIPS) - {B310, A910}),
        ("FLOAT", "INT64", [A2, A3, A950]),
        ("DOUBLE", "FLOAT", [A950]),
        ("UINT64", "FLOAT", []),
    ],
)
@pytest.mark.parametrize("chip", CHIPS)
def test_steps_and_cores(chip, source, target, on_ai_core):
    executor = plan(chip, "Cast", meta(source, [4]), target, meta(target, [4]))
    assert executor.steps == ["Contiguous", "Cast", "ViewCopy"]
    assert executor.kernels == [("Cast", "AICORE" if chip in on_ai_core else "AICPU")]
    assert plan(chip, "Cast", meta(source, [4]), source, meta(source, [4])).kernels == []


@pytest.mark.values
@pytest.mark.parametrize(
    ("chip", "source", "values", "target", "expected"),
    [
        (A950, "FLOAT", [65519, 65520, -inf, nan, 2**-25], "FLOAT16", [65504, inf, -inf, nan, 0]),
        (A2, "FLOAT", [1e9, nan], "FLOAT16", [inf, nan]),
        (P310, "FLOAT", [1e9, -inf, nan], "FLOAT16", [65504, -65504, 0]),
        (A910, "INT64", [70000, -70000], "FLOAT16", [65504, -65504]),
        (A910, "DOUBLE", [70000, 1 + 2**-11 + 2**-40], "FLOAT16", [inf, 1]),
        (A950, "DOUBLE", [1 + 2**-8 + 2**-40], "BF16", [1 + 2**-7]),
        (A2, "DOUBLE", [1 + 2**-8 + 2**-40], "BF16", [1]),
        (A950, "INT32", [2**30 + 2**22 + 1], "BF16", [2**30]),
        (A950, "FLOAT", [1.0625, 40959, 40960, 2**-23, -(2**-24)], "HIFLOAT8", [1.125, 32768, inf, 2**-22, 0]),
        (A950, "FLOAT", [61439, 61440, 1.125], "FLOAT8_E5M2", [57344, inf, 1]),
        (A950, "FLOAT", [464, 465, inf, 1.0625], "FLOAT8_E4M3FN", [448, nan, nan, 1]),
        (A950, "FLOAT", [5.015625, 0.25, -inf, nan, 2.5], "FLOAT4_E2M1", [4, 0, -6, 0, 2]),
        (A950, "FLOAT", [0.375, 9, -0.1], "FLOAT4_E1M2", [0.5, 1.75, -0.0]),
        (A950, "FLOAT", [-1.9, nan, 3e9, -inf], "INT32", [-1, 0, 2**31 - 1, -(2**31)]),
        (A950, "FLOAT", [3e9, inf, -1], "UINT8", [0, 255, 255]),
        (A950, "FLOAT", [300, inf, -inf], "INT8", [44, -1, 0]),
        (A950, "FLOAT", [-5, 1e10], "UINT32", [0, 2**32 - 1]),
        (A950, "FLOAT16", [40000, inf], "INT16", [-25536, -1]),
        (A2, "FLOAT16", [40000, -inf], "INT16", [32767, -32768]),
        (A950, "INT32", [8, -9, 7, 16], "INT4", [-8, 7, 7, 0]),
        (A950, "FLOAT", [nan, -0.0, 1e-45], "BOOL", [True, False, True]),
        (A950, "COMPLEX64", [1j, 0], "BOOL", [True, False]),
        (A950, "COMPLEX64", [2.5 + 7j], "INT32", [2]),
    ],
)
def test_worked_examples(chip, source, values, target, expected):
    assert_same(run(np.array(values, NUMPY[source]), target, chip)[1], np.array(expected, NUMPY[target]))


@pytest.mark.values
def test_any_nonzero_bool_byte_counts_as_one():
    assert aclnn.cast(np.uint8([0, 1, 2, 255]).view(bool), "int32").tolist() == [0, 1, 1, 1]


@pytest.mark.values
@pytest.mark.parametrize(("source", "target"), [*product(BASE, BASE), *PAIRS_OF_THE_950])
def test_every_pair_on_every_narrow_code_or_on_random_bits(source, target):
    check(every_code(source) if NUMPY[source].itemsize <= 2 else sample(source, (4098,)), target)


@pytest.mark.values
@pytest.mark.parametrize("chip", [*BEFORE_A2, A2])
@pytest.mark.parametrize(
    ("source", "target"),
    [*product(["FLOAT", "DOUBLE", "INT32", "INT64", "UINT32", "COMPLEX64"], ["FLOAT16"]), ("FLOAT16", "INT16")],
)
def test_rules_of_the_earlier_chips(chip, source, target):
    check(every_code(source) if source == "FLOAT16" else sample(source, (4099,)), target, chip)


@pytest.mark.values
@pytest.mark.parametrize(
    ("source", "target", "chip"),
    [*product(["FLOAT"], ["FLOAT16", "BF16", *SMALL], [A950]), *product(["DOUBLE"], ["FLOAT16", "BF16"], [A2, A950])],
)
def test_rounding_ties_and_their_neighbours(source, target, chip):
    with np.errstate(all="ignore"):
        exact = every_code(target).astype(np.float32).astype(np.float64)
    exact = np.unique(np.abs(exact[np.isfinite(exact)]))
    exact = np.append(exact, 49152 if target == "HIFLOAT8" else 2 * exact[-1] - exact[-2])  # where overflow begins
    ties = ((exact[1:] + exact[:-1]) / 2).astype(NUMPY[source])
    near = np.concatenate([ties, np.nextafter(ties, inf), np.nextafter(ties, 0), exact[:-1].astype(ties.dtype)])
    check(np.concatenate([near, -near]), target, chip)


@pytest.mark.share
@pytest.mark.values
@pytest.mark.parametrize(("source", "target"), list(product(["FLOAT", "DOUBLE"], oracle.INTEGERS)))
def test_floats_at_the_ends_of_integer_ranges(source, target):
    ends = np.array([2.0**power for power in (0, 7, 8, 15, 16, 31, 32, 63, 64)] + [0, inf, nan], NUMPY[source])
    near = np.concatenate([ends, ends - 1, np.nextafter(ends, inf), np.nextafter(ends, 0)])
    check(np.concatenate([near, -near]), target)


ONE_PAIR_PER_WIDTH = [
    *[("FLOAT", target) for target in ("FLOAT", "BF16", "HIFLOAT8", "FLOAT4_E2M1")],
    *[("FLOAT4_E1M2", target) for target in ("FLOAT16", "FLOAT4_E1M2")],
    ("INT8", "DOUBLE"),
    ("COMPLEX128", "COMPLEX64"),
    ("FLOAT16", "COMPLEX32"),
]


@pytest.mark.values
@given(st.data(), st.sampled_from(ONE_PAIR_PER_WIDTH), shapes())
def test_any_layout(data, pair, shape):
    source, target = pair
    out = layouts(len(shape), output=True, dense=target in (*NIBBLES, "COMPLEX32"))
    check(sample(source, shape), target, A950, data.draw(layouts(len(shape), dense=source in FP4)), data.draw(out))


@pytest.mark.share
@pytest.mark.values
@pytest.mark.parametrize("pair", [("FLOAT4_E2M1", "FLOAT"), ("BF16", "FLOAT4_E1M2"), ("FLOAT4_E2M1", "FLOAT4_E2M1")])
@pytest.mark.parametrize("shape", [(1, 1), (3, 5), (7, 131), (131, 6)])
@pytest.mark.parametrize("layout", [DENSE, TRANSPOSED, Layout(padding=2), Layout(steps=(1, 3)), Layout(steps=(0, 1))])
def test_four_bit_rows_that_start_inside_a_byte(pair, shape, layout):
    for out_layout in (DENSE, TRANSPOSED):
        check(sample(pair[0], shape), pair[1], A950, layout, out_layout)


@pytest.mark.values
def test_four_bit_values_stored_one_to_a_byte_may_have_any_strides():
    x = sample("FLOAT4_E2M1", (7, 131))[::-1, ::-3]
    assert_same(aclnn.cast(x, "float32"), x.astype(np.float32))


@pytest.mark.values
@pytest.mark.parametrize(("source", "target"), ONE_PAIR_PER_WIDTH)
def test_every_tail_length_against_an_unreadable_page(source, target):
    for size in range(132):
        layout = Layout(at_start=size % 5 == 0)
        check(sample(source, (size,)), target, A950, layout, layout)


@pytest.mark.values
@given(shapes(2, 3), st.sampled_from([torch.float16, torch.bfloat16, torch.float8_e5m2, torch.int32]))
def test_agrees_with_torch(shape, dtype):
    x = (torch.randn(shape, generator=torch.Generator().manual_seed(0)) * 100).transpose(0, -1)[::2]
    result = aclnn.cast(x, dtype)
    assert result.dtype == dtype and torch.equal(result.double(), x.to(dtype).double())


@pytest.mark.values
@pytest.mark.parametrize(
    ("source", "target", "shape", "source_layout", "out_layout"),
    [
        ("INT8", "DOUBLE", (4_300_003,), DENSE, DENSE),
        ("BF16", "DOUBLE", (4_300_003,), Layout(skew=1), Layout(skew=3)),
        ("INT16", "FLOAT", (2053, 4099), Layout(padding=3), Layout(padding=1, at_start=True)),
        ("INT8", "FLOAT16", (17_000_001,), DENSE, Layout(lead=1, at_start=True)),
        ("UINT8", "INT8", (34_000_001,), DENSE, DENSE),
        ("INT16", "INT64", (2051, 2053), TRANSPOSED, DENSE),
        *[("FLOAT", target, (1_000_003,), DENSE, DENSE) for target in ("FLOAT16", "BF16", *SMALL)],
        ("INT32", "INT4", (1001, 1002), DENSE, DENSE),
        ("INT32", "INT4", (701, 602), DENSE, TRANSPOSED),
        ("FLOAT4_E2M1", "FLOAT", (1_000_003,), DENSE, DENSE),
        ("FLOAT4_E1M2", "FLOAT16", (701, 603), TRANSPOSED, DENSE),
        ("FLOAT", "FLOAT4_E2M1", (701, 603), TRANSPOSED, DENSE),
        ("FLOAT", "FLOAT4_E2M1", (100_001, 3), Layout(padding=1), DENSE),
        ("FLOAT", "FLOAT4_E2M1", (701, 603), Layout(padding=1), DENSE),
        *[(name, name, (1031, 517), TRANSPOSED, DENSE) for name in ("INT8", "BF16", "FLOAT", "DOUBLE", "COMPLEX128")],
        ("FLOAT", "BF16", (1024, 1024), DENSE, TRANSPOSED),
        ("FLOAT", "BF16", (7, 33, 65, 37), Layout(order=(0, 2, 3, 1)), Layout(order=(1, 0, 2, 3))),
        ("FLOAT", "BF16", (500_001,), Layout(steps=(-1,)), Layout(steps=(2,))),
        ("FLOAT", "BF16", (701, 603), Layout(steps=(1, 0)), DENSE),
        *[("FLOAT", "BF16", (60_001, n), way, DENSE) for n in range(2, 10) for way in (Layout(padding=1), TRANSPOSED)],
        *[("FLOAT", "BF16", (n, 100_001), TRANSPOSED, DENSE) for n in (2, 3, 8)],
    ],
)
def test_large(source, target, shape, source_layout, out_layout, set_threads):
    set_threads(3)
    check(sample(source, shape), target, A950, source_layout, out_layout)
