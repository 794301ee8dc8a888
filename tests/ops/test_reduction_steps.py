"""Which kernels a card runs for a fold or a sort, on which core, and where a fold could lose digits."""

import numpy as np
import pytest
from harness import meta, plan
from oracle import A2, A3, A910, A950, B310, CHIPS, P310

import aclnn

AICORE, AICPU = "AICORE", "AICPU"


def kernels(chip, name, *arguments):
    return [(kernel, getattr(core, "name", core)) for kernel, core in plan(chip, name, *arguments).kernels]


def sort_core(chip, dtype, length=9, *, stable=False, descending=False):
    x = meta(dtype, (2, length))
    return dict(kernels(chip, "Sort", x, stable, -1, descending, x, meta("INT64", x.shape))).get("Sort")


def argsort_core(chip, dtype, length=9):
    x = meta(dtype, (length, 2))
    return dict(kernels(chip, "Argsort", x, 0, False, meta("INT64", x.shape)))["Sort"]


@pytest.mark.parametrize("chip", CHIPS)
def test_only_the_950_sorts_integers_on_the_ai_core(chip):
    for dtype in ("INT8", "INT16", "INT32", "INT64", "UINT8"):
        assert sort_core(chip, dtype) == argsort_core(chip, dtype) == (AICORE if chip == A950 else AICPU)
    assert sort_core(chip, "BOOL") == (AICORE if chip == A950 else AICPU)


@pytest.mark.parametrize("chip", CHIPS)
def test_floats_are_sorted_on_the_ai_core(chip):
    assert {sort_core(chip, dtype) for dtype in ("FLOAT", "FLOAT16", "BF16")} == {AICORE}
    assert argsort_core(chip, "FLOAT16") == AICORE
    assert argsort_core(chip, "FLOAT") == (AICPU if chip == A910 else AICORE)  # only Sort narrows FLOAT first


def test_the_310b_has_limits_of_its_own():
    assert [sort_core(B310, "FLOAT", length) for length in (100_000, 100_001)] == [AICORE, AICPU]
    assert [sort_core(B310, "FLOAT", stable=True, descending=down) for down in (True, False)] == [AICORE, AICPU]
    assert sort_core(P310, "FLOAT", 100_001, stable=True) == AICORE


def test_one_element_along_the_axis():
    assert [argsort_core(chip, "FLOAT16", 1) for chip in (B310, P310, A3, A950)] == [AICORE, AICPU, AICPU, AICORE]
    assert sort_core(A2, "INT32", 1) is None


@pytest.mark.parametrize(
    ("chip", "name", "inputs", "outputs", "expected"),
    [
        (A2, "Sort", ["BF16", False, 0, False], ["BF16", "INT64"], "Cast Transpose Sort Transpose Transpose Cast Cast"),
        (A950, "Sort", ["BF16", False, 0, False], ["BF16", "INT64"], "Sort"),
        (A950, "Argsort", ["FLOAT", 0, False], ["INT64"], "Transpose Sort Transpose Cast"),
        (A2, "Cumprod", ["FLOAT", 0, "FLOAT"], ["FLOAT"], "Cumprod"),
        (A2, "ReduceSum", ["BOOL", [1], True, "INT64"], ["INT64"], "Cast ReduceSum Cast"),
        (A2, "ReduceSum", ["INT32", [1], True, "BOOL"], ["BOOL"], "Cast ReduceAny"),
        (A2, "Amax", ["BOOL", [1], True], ["BOOL"], "Cast ReduceMax Cast"),
        (A2, "ArgMax", ["INT32", 1, True], ["INT64"], "ArgMaxV2 Cast"),
        (A950, "ArgMax", ["INT32", 1, True], ["INT64"], "ArgMaxV2"),
        (A2, "ArgMin", ["INT32", 1, True], ["INT64"], "Cast ArgMin"),
        (P310, "ArgMin", ["FLOAT", 1, True], ["INT64"], "ArgMin Cast"),
        (A2, "Norm", ["FLOAT16", 2.0, [1], True], ["FLOAT"], "LpNormV2"),
        (A2, "Norm", ["FLOAT", 2.0, [1], True], ["FLOAT16"], "LpNormV2 Cast"),
        (P310, "Norm", ["FLOAT16", 2.0, [1], True], ["FLOAT16"], "Cast LpNormReduceV2 LpNormUpdateV3 Cast"),
        (A950, "All", ["FLOAT", [1], True], ["BOOL"], "ReduceAll"),
        (A950, "Any", ["FLOAT", [1], True], ["UINT8"], "Cast ReduceAny Cast"),
    ],
)
def test_casts_stand_where_cann_has_them(chip, name, inputs, outputs, expected):
    dtype, *attributes = inputs
    launched = kernels(chip, name, meta(dtype, (5, 1)), *attributes, *(meta(each, (5, 1)) for each in outputs))
    assert [kernel for kernel, _ in launched] == expected.split()


def test_truths_are_counted_in_integers_where_a_float_would_stall():
    with aclnn.soc(A2):
        assert aclnn.call("ReduceSum", np.ones(2**24 + 1, bool), dtype="INT64") == 2**24 + 1


def test_truths_along_an_axis_from_the_end_are_always_counted_in_floats():
    x, out = meta("BOOL", (2, 2**24 + 1)), meta("INT64", (2,))
    assert kernels(A950, "ReduceSum", x, [1], False, "INT64", out) == [("Cast", AICORE), ("ReduceSum", AICORE)]
    with pytest.warns(aclnn.AclnnWarning, match="counts in FLOAT"), aclnn.soc(A950):
        assert aclnn.call("ReduceSum", np.ones(2**24 + 1, bool), [-1], dtype="INT64") == 2**24


def test_a_norm_that_cannot_cast_its_input_passes_with_a_warning_and_no_kernel():
    with pytest.warns(aclnn.AclnnWarning, match="leaves out as it is"):
        assert kernels(A2, "Norm", meta("FLOAT8_E5M2", (3,)), 2.0, [], False, meta("FLOAT", ())) == []


def test_log_probabilities_keep_their_small_total():
    x = np.full(4096, -np.log(4096), "f4")
    assert aclnn.call("LogSumExp", x) == pytest.approx(float(x[0]) + np.log(4096), rel=1e-6)


def test_the_root_of_a_large_total_is_within_two_ulps():
    x = np.random.default_rng(0).uniform(1e11, 1e12, (200, 9)).astype("f4")
    np.testing.assert_allclose(aclnn.call("Norm", x, 3, [1]), np.linalg.norm(x.astype("f8"), 3, 1), rtol=2.0**-22)


def test_the_norm_of_one_element_is_exactly_its_magnitude():
    """The gradient of `normalize` is then a difference of terms of size 1 / |x|, which magnifies any rounding."""
    x = np.random.default_rng(0).uniform(-1, 1, (1, 99)).astype("f4")
    assert np.array_equal(aclnn.call("Norm", x, 0.5, [0], True), abs(x))
