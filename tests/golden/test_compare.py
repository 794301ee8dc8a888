"""`aclnn.testing.compare` on arrays. ml_dtypes and en_dtypes say what each code means."""

import json
import tracemalloc

import ml_dtypes
import numpy as np
import pytest
import torch
from oracle import STORED

import aclnn
from aclnn.testing import assert_close, compare, sides

NARROW = ("FLOAT16", "BF16", "FLOAT8_E5M2", "FLOAT8_E4M3FN", "HIFLOAT8", "FLOAT4_E2M1", "FLOAT4_E1M2")


def finite_values(name):
    """Ascending, with one zero."""
    stored = STORED[name]
    codes = np.arange(1 << aclnn.DType[name].bits, dtype=f"u{stored.itemsize}")
    with np.errstate(invalid="ignore"):
        values = codes.view(stored).astype("f4")
    return np.unique(values[np.isfinite(values)]).astype(stored)


def wanted(*shape):
    return np.random.default_rng(0).uniform(-5, 5, shape).astype("f2")


@pytest.mark.parametrize("name", NARROW)
@pytest.mark.parametrize("apart", [1, 3])
def test_ulp_counts_the_values_between(name, apart):
    values = finite_values(name)
    found = compare(values[apart:], values[:-apart], ulp=apart)
    assert found.passed and found.max_ulp == apart and max(found.by_ulp) == len(values) - apart
    assert compare(values[apart:], values[:-apart], ulp=apart - 1).outside == len(values) - apart


@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_ulp_of_wide_floats(dtype):
    info = np.finfo(dtype)
    want = np.array([0, info.smallest_subnormal, info.smallest_normal, 1, 2, 1.7, -4, info.max], dtype)
    assert compare(np.nextafter(want, -np.inf, dtype=dtype), want).by_ulp == (0, 8, 0, 0, 0, 0)


@pytest.mark.parametrize("name", NARROW)
def test_a_wider_reference_is_rounded_as_the_dtype_rounds(name):
    values = finite_values(name).astype("f4")
    middles = values[:-1] / 2 + values[1:] / 2
    want = np.concatenate([middles, middles * np.float32(1.0001), middles * np.float32(0.9999)])
    found = compare(want.astype(STORED[name]), want, ulp=0)
    assert found.passed and found.dtype.name == name and "once rounded" in str(found)


@pytest.mark.parametrize(
    ("dtype", "rtol", "atol"),
    [("float16", -9, -9), ("bfloat16", -6, -6), ("float32", -10, -16), ("float8_e4m3fn", -2, -4), ("fp64", -39, -45)],
)
def test_the_bounds_of_the_standard(dtype, rtol, atol):
    for want in 0.0, 1.0:
        allowed = 2.0**atol + 2.0**rtol * want
        assert compare([want + allowed], [want], dtype=dtype)
        assert not compare([want + allowed * 1.02], [want], dtype=dtype)


def test_one_in_a_hundred_may_be_outside_but_none_over_the_limit():
    def passes(count, value, want=1):
        got = np.full(1000, want, "f2")
        got[: 7 * count : 7] = value
        return compare(got, np.full(1000, want, "f2")).passed

    assert passes(10, 1.09) and not passes(11, 1.09) and not passes(1, 1.11)
    assert passes(1, 1040, want=1024) and not passes(1, 1057, want=1024)


def test_the_relative_standard():
    want = np.ones(100, "f2")
    one_off = want.copy()
    one_off[0] += 9 / 1024
    assert compare(one_off, want, standard="relative")
    one_off[0] += 2 / 1024
    assert not compare(one_off, want, standard="relative")
    assert compare(want + np.float16(2 / 1024), want, standard="relative").failures == [
        "the mean relative error is 0.00195"
    ]
    ones = np.ones(4, "f4")
    assert compare(ones * 1.002, ones, standard="mixed-hf32") and not compare(ones * 1.002, ones)


def test_four_bit_floats_may_seldom_be_one_step_off():
    want = np.full(200, 2, ml_dtypes.float4_e2m1fn)
    for count, value, passes in (2, 3, True), (3, 3, False), (1, 4, False), (1, 1, False):
        got = want.copy()
        got[:count] = value
        assert compare(got, want).passed == passes


def test_nan_and_infinity_must_match_whatever_the_tolerance():
    want = np.ones(1000, "f4")
    want[:4] = np.nan, np.inf, -np.inf, 70000
    got = np.ones(1000, "f2")
    got[:4] = -np.nan, np.inf, -np.inf, np.inf
    assert compare(got, want, ulp=0)
    got[:6] = 0, -np.inf, -65504, np.inf, np.nan, np.inf
    found = compare(got, want, atol=1e30)
    assert found.failures[1:] == ["2 NaN mismatches", "3 infinity mismatches"]
    assert [each.at for each in found.worst] == [(0,), (1,), (2,), (4,), (5,)] and "!" in found.picture[1]
    assert json.loads(json.dumps(found.as_json(), allow_nan=False))["worst"][1]["got"] == "-inf"
    assert not compare(np.where(np.arange(1000) == 5, np.nan, 1), np.ones(1000))


def test_integers_are_exact():
    for dtype, large in ("i8", -(2**63)), ("i8", 2**62), ("u8", 2**64 - 2):
        found = compare(np.array([large + 1], dtype), np.array([large], dtype))
        assert not found and found.max_ulp == 1 and str(large + 1) in str(found)
    assert compare(np.int8([127, 3]), np.int8([-128, 4])).max_abs_error == 255
    assert compare(np.int8([3]), np.int8([4]), ulp=1) and not compare([True, False], [True, True])
    assert compare(np.int8([3]), np.float32([3.2]), dtype="int8")
    scales = np.array([1, 4], ml_dtypes.float8_e8m0fnu)
    assert compare(scales, scales) and compare(scales, scales[::-1]).max_ulp == 2


def test_complex_parts_count_alone():
    want = np.complex64([1 + 1j, 1000 + 1j])
    found = compare(want + np.complex64([0, 0.5j]), want)
    assert found.outside == 1 and found.as_json()["worst"][0]["got"] == [1000, 1.5]
    assert compare(want.astype("c16") + np.array([0, 1e-9j]), want.astype("c16")).outside == 1
    halves = aclnn.Tensor.from_buffer(np.float16([1, 1, 1000, 1]), "complex32", [2])
    assert compare(halves, want, ulp=0).dtype is aclnn.DType.COMPLEX32 and not compare(halves, want.conj())


@pytest.mark.parametrize(
    ("shape", "where", "words"),
    [
        ((10000,), np.s_[9984:], "elements 9,984 to 9,999: the last 16 after a multiple of 256, like a tail tile"),
        ((64, 1000), np.s_[:, 896:], "columns 896 to 999 (the last 104, like a tail tile)"),
        ((8, 2048), np.s_[3], "elements 6,144 to 8,191 (row 3): part 4 of 8 equal parts, like one core's share"),
        ((40000,), np.s_[3000:4000], "part 4 of 40 equal parts"),
        ((10007,), np.s_[2560:3840], "block 3 in blocks of 1,280"),
        ((8, 2048), np.s_[1:], "as if only one core had worked"),
        ((8000,), np.arange(8000) % 1000 >= 992, "elements 992 to 999 of every 1,000, like the tail of each"),
        ((256, 256), np.s_[64:128, 32:48], "columns 32 to 47 in rows 64 to 127"),
        ((2, 8, 16, 32), np.s_[:, 5], "index 5 of axis 1"),
        ((100, 100), np.maximum(*np.indices((100, 100))) >= 96, "rows 96 to 99 (the last 4, like a tail tile) and col"),
        ((5000,), np.r_[7, 900, 4096:5000], "mostly elements 4,096 to 4,999"),
        ((50, 50), np.s_[:], "all over"),
        ((64, 1000), np.random.default_rng(1).random((64, 1000)) < 0.02, None),
        ((4000,), [5, 900, 907], None),
    ],
)
def test_planted_faults_are_named(shape, where, words, monkeypatch):
    monkeypatch.setattr(sides, "BOX", 1024)
    want = wanted(*shape)
    got = want.copy()
    got[where] = 0
    found = compare(got, want)
    assert not found and (words in found.pattern if words else found.pattern is None)
    turned = compare(np.asfortranarray(got), want)
    assert (turned.pattern, turned.picture, turned.worst) == (found.pattern, found.picture, found.worst)
    assert found.outside == (~np.isclose(got.astype("f8"), want.astype("f8"), 2**-9, 2**-9)).sum()


def test_the_picture():
    want = np.ones((4, 200), "f2")
    got = want.copy()
    got[:, 192:], got[1, 0], got[2, 4], got[3, 8] = 0, 1.001, 2, np.nan
    lines = [line.split()[1] for line in compare(got, want).picture[2:6]]
    assert lines == [start + "." * 45 + "##" for start in ("...", "-..", ".x.", "..!")]


def test_small_values_that_are_all_wrong_pass_the_standard_with_a_warning():
    want = np.full((16, 1000), 1e-3, "f2")
    got = want.copy()
    got[:, 992:] = 0
    with pytest.warns(aclnn.AclnnWarning, match="columns 992 to 999"):
        assert_close(got, want)
    with pytest.warns(aclnn.AclnnWarning, match="all over"):
        assert_close(np.zeros_like(want), want)
    with pytest.raises(AssertionError, match=r"128 of 16,000 \(0.8%\) are outside"):
        assert_close(got, want, ulp=2)


def test_honest_rounding_has_no_pattern():
    a, b = (np.random.default_rng(seed).standard_normal((256, 256), "f4") for seed in (1, 2))
    found = compare(a @ b, a.astype("f8") @ b)
    assert found.passed and found.by_ulp[-1] and found.pattern is None


def test_other_kinds_of_array():
    values = torch.tensor([[1.5, -2.0, 3.0]], dtype=torch.bfloat16, requires_grad=True)
    bits = values.detach().view(torch.int16).numpy()
    for got in values, bits, bits.view("u2").astype(">u2"), bits.view("V2"), bits[0, ::-1].copy()[::-1]:
        assert_close(got, [[1.5, -2, 3]], dtype="bfloat16", ulp=0)
    assert compare(np.float32(2), 2) and not compare(np.float32(2), 2.1) and compare(np.ones((0, 3)), np.ones((0, 3)))
    with pytest.raises(AssertionError, match=r"shape \[2, 3\], but want has \[3, 2\]"):
        assert_close(np.ones((2, 3)), np.ones((3, 2)))


def test_memory_is_bounded(monkeypatch):
    monkeypatch.setattr(sides, "BOX", 1 << 14)
    got, want = (np.broadcast_to(np.float16(x), (2048, 2048)) for x in (1, 1.001))
    tracemalloc.start()
    found = compare(got, want)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert found.by_ulp[1] == 1 << 22 and peak < 4 << 20
