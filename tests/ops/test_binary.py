"""What the tables of the binary operators and the norms cannot show: steps, departures and single bits."""

from math import nan

import ml_dtypes
import numpy as np
import pytest
from harness import INVALID, meta, plan, status
from oracle import A2, A3, A910, A950, B310, P310

import aclnn

CHIP = {"310B": B310, "310P": P310, "910": A910, "A2": A2, "A3": A3, "950": A950}


def planned(chip, name, *arguments):
    """A dtype's name stands for a tensor of it."""
    return plan(chip, name, *(meta(each, (4,)) if isinstance(each, str) else each for each in arguments))


@pytest.mark.parametrize(
    ("chips", "name", "arguments", "kernels"),
    [
        ("310P A2 950", "Add", ("FLOAT16", "FLOAT", 1, "FLOAT"), "Add"),
        ("310P A2 950", "Add", ("FLOAT16", "FLOAT", 2, "FLOAT"), "Cast Axpy"),
        ("A2", "Add", ("BF16", "BF16", 2, "BF16"), "Mul Add"),
        ("A2", "Add", ("INT32", "INT32", 2, "INT32"), "Axpy"),
        ("950", "Add", ("INT32", "INT32", 2, "INT32"), "AxpyV2"),
        ("A2", "Add", ("DOUBLE", "DOUBLE", 1 + 1e-10, "DOUBLE"), "Add"),
        ("950", "Add", ("DOUBLE", "DOUBLE", 1 + 1e-10, "DOUBLE"), "Mul Add"),
        ("950", "Add", ("COMPLEX64", "COMPLEX64", 1, "COMPLEX64"), "Mul Add"),
        ("A2 950", "Sub", ("FLOAT16", "FLOAT", 1, "FLOAT"), "Cast Sub"),
        ("A2", "Sub", ("FLOAT16", "FLOAT16", 2, "FLOAT16"), "Cast Cast Axpy Cast"),
        ("A2 950", "Subs", ("FLOAT16", 3, 2, "FLOAT16"), "Axpy"),
        ("950", "Subs", ("FLOAT16", 3, 0.1, "FLOAT16"), "Cast Axpy Cast"),
        ("A2", "Rsub", ("FLOAT", "FLOAT", 2, "FLOAT"), "Mul Sub"),
        ("A2 950", "Mul", ("FLOAT", "BF16", "FLOAT"), "Mul"),
        ("A2", "InplaceMul", ("FLOAT", "BF16"), "Cast Mul"),
        ("950", "InplaceMul", ("FLOAT", "BF16"), "Mul"),
        ("A2 950", "Muls", ("BF16", 0.1, "BF16"), "Muls"),
        ("A2", "Muls", ("BF16", 2, "BF16"), "Cast Mul Cast"),
        ("950", "Muls", ("BF16", 2, "BF16"), "Mul"),
        ("A2 A3", "Addcmul", ("FLOAT", "FLOAT", "FLOAT", 1, "FLOAT"), "AxpyV2"),
        ("310P 950", "Addcmul", ("FLOAT", "FLOAT", "FLOAT", 1, "FLOAT"), "Addcmul"),
        ("A2 A3", "Div", ("FLOAT16", "FLOAT", "FLOAT"), "RealDiv"),
        ("310P 950", "Div", ("FLOAT16", "FLOAT", "FLOAT"), "Cast RealDiv"),
        ("A2 950", "Div", ("INT32", "INT32", "FLOAT"), "RealDiv"),
        ("310P", "Div", ("INT32", "INT32", "FLOAT"), "Cast Cast RealDiv"),
        ("A2", "Div", ("INT32", "INT8", "FLOAT"), "Cast Cast RealDiv"),
        ("950", "Div", ("INT32", "INT8", "FLOAT"), "Cast RealDiv"),
        ("310P A2", "Div", ("BOOL", "BOOL", "FLOAT"), "RealDiv"),
        ("950", "Divs", ("FLOAT16", 3.0, "FLOAT16"), "Cast Muls Cast"),
        ("950", "Divs", ("FLOAT16", 3, "FLOAT16"), "Cast RealDiv Cast"),
        ("A2", "Divs", ("BF16", 3.0, "BF16"), "RealDiv"),
        ("A2", "FmodScalar", ("FLOAT", 3, "FLOAT"), "Cast Mod"),
        ("A2", "LtScalar", ("INT64", np.int32(3), "BOOL"), "Cast Less"),
        ("950", "LtScalar", ("INT64", np.int32(3), "BOOL"), "Less"),
        ("A2 950", "EqTensor", ("BOOL", "BOOL", "BOOL"), "Equal"),
        ("A2 950", "GtTensor", ("BOOL", "BOOL", "INT32"), "Cast Cast Greater Cast"),
        ("A2", "LeScalar", ("BOOL", True, "BOOL"), "Cast LessEqual"),
        ("950", "LeScalar", ("BOOL", True, "BOOL"), "LessEqual"),
        ("A2", "LogicalOr", ("FLOAT", "FLOAT", "BOOL"), "Cast Cast LogicalOr"),
        ("950", "LogicalOr", ("FLOAT", "FLOAT", "BOOL"), "LogicalOr"),
        ("A2", "LogicalXor", ("COMPLEX64", "BOOL", "BOOL"), "Cast ReduceAny NotEqual"),
        ("A2", "BitwiseAndTensor", ("BOOL", "BOOL", "BOOL"), "LogicalAnd"),
        ("A2", "BitwiseOrScalar", ("INT32", 2**31 - 1, "INT32"), "BitwiseOr"),
        ("A2", "BitwiseOrScalar", ("INT32", 2**31, "INT32"), "Cast BitwiseOr Cast"),
        ("A2", "Maximum", ("BOOL", "BOOL", "BOOL"), "LogicalOr"),
        ("950", "Maximum", ("INT8", "INT8", "INT32"), "Maximum Cast"),
        ("310P A2", "PowTensorScalar", ("FLOAT", 2, "FLOAT"), "Pows"),
        ("310B 910 950", "PowTensorScalar", ("FLOAT", 2, "FLOAT"), "Square"),
        ("A2", "PowTensorScalar", ("INT8", 2, "INT8"), "Cast Square Cast"),
        ("A2", "PowTensorScalar", ("BOOL", np.int16(2), "INT32"), "Cast Cast Square"),
        ("950", "PowTensorScalar", ("INT8", 2, "INT8"), "Pow"),
        ("A2", "PowTensorScalar", ("FLOAT", 1, "FLOAT"), ""),
        ("950", "PowScalarTensor", (1, "INT32", "FLOAT"), "Fill"),
        ("A2", "PowScalarTensor", (2.0, "INT32", "DOUBLE"), "Pow"),
        ("310P", "PowScalarTensor", (2.0, "INT32", "DOUBLE"), "Cast Pow"),
        ("A2", "Softmax", ("FLOAT16", 0, "FLOAT"), "SoftmaxV2 Cast"),
        ("A2", "LogSoftmax", ("FLOAT16", 0, "FLOAT"), "Cast LogSoftmaxV2"),
    ],
)
def test_the_kernels_that_a_card_launches(chips, name, arguments, kernels):
    for chip in chips.split():
        assert [kernel for kernel, core in planned(CHIP[chip], name, *arguments).kernels] == kernels.split(), chip


@pytest.mark.parametrize(
    ("chip", "name", "arguments", "words"),
    [
        (A950, "Add", ("FLOAT", "FLOAT", nan, "FLOAT"), "alpha is NaN"),
        (A2, "Addcmul", ("FLOAT", "FLOAT", "FLOAT", nan, "FLOAT"), "value is NaN"),
        (A2, "Rsub", ("FLOAT", "FLOAT", 2**32 + 1, "FLOAT"), "32 bits"),
        (A2, "Rsubs", ("FLOAT", 1j, 1, "FLOAT"), "for 0"),
        (A2, "InplaceMaskedFillScalar", ("FLOAT", "BOOL", 1j), "for 0"),
        (P310, "Subs", ("INT32", ml_dtypes.bfloat16(1), 2, "FLOAT"), "no kernel Axpy"),
        (P310, "SWhere", ("BOOL", "BF16", "BF16", "BF16"), "no kernel"),
    ],
)
def test_an_accepted_call_that_computes_something_else_is_marked(chip, name, arguments, words):
    with pytest.warns(aclnn.AclnnWarning, match=words):
        planned(chip, name, *arguments)


@pytest.mark.parametrize(
    ("chip", "divisor", "step", "multiplies"),
    [
        (A950, 3.0, 1, True),
        (A950, np.float32(3), 2, True),
        (A950, 3.0, 2, False),
        (A950, 3, 1, False),
        (A2, 3.0, 1, False),
    ],
)
def test_the_950_divides_by_multiplying(chip, divisor, step, multiplies):
    x = np.arange(200, dtype=np.float32)[::step]
    product, quotient = x * np.float32(1 / 3), x / np.float32(3)
    assert (product != quotient).any()
    with aclnn.soc(chip):
        np.testing.assert_array_equal(aclnn.call("Divs", x, divisor), product if multiplies else quotient)


@pytest.mark.parametrize(("first", "second", "result"), [((), (1,), ()), ((), (), (1,))])
def test_a_remainder_of_one_element_may_gain_or_lose_its_axis_before_the_950(first, second, result):
    x, y, out = np.full(first, 7, "f4"), np.full(second, 4, "f4"), np.zeros(result, "f4")
    plan(A2, "RemainderTensorTensor", x, y, out).run()
    assert out.item() == 3


def test_an_a2_rounds_a_quotient_by_a_scalar_to_the_tensors_dtype():
    x, out = np.arange(1, 50, dtype=np.float16), np.zeros(49, np.float32)
    plan(A2, "DivMods", x, np.float32(0.1), 0, out).run()
    np.testing.assert_array_equal(out, (x.astype("f4") / np.float32(0.1)).astype("f2"))


def test_in_place_forms_with_rules_of_their_own():
    assert status(A2, "InplaceRemainderTensorTensor", meta("FLOAT", ()), meta("FLOAT", (1,))) == INVALID
    assert status(A2, "InplaceMul", meta("FLOAT", (1,) * 9), meta("FLOAT", (1,))) == 0


def test_lerp_takes_nine_axes_only_without_gaps():
    x = np.zeros((1,) * 8 + (4,), "f4")
    assert status(A2, "Lerp", x, x, x, x.copy()) == 0
    assert status(A2, "Lerp", *[x[..., ::2]] * 3, x[..., :2].copy()) == INVALID


def test_a_result_is_cast_to_four_bits():
    x, out = np.arange(-4, 4, dtype=np.int32), np.zeros(4, np.uint8)
    plan(A950, "Adds", x, 1, 1, aclnn.Tensor.from_buffer(out, "INT4", (8,))).run()
    np.testing.assert_array_equal(out, [0xED, 0x0F, 0x21, 0x43])


@pytest.mark.parametrize(
    ("chip", "dtype", "length", "is_rounded"),
    [
        (A950, np.float16, 64, False),
        (A2, np.float16, 63, False),
        (A2, np.float16, 65, True),
        (A2, np.float16, 48, True),
        (A2, ml_dtypes.bfloat16, 1024, False),
        (A2, np.float16, 1024, True),
        (P310, np.float16, 20, False),
        (P310, np.float16, 21, True),
        (A910, np.float16, 20, True),
    ],
)
def test_which_layer_norms_round_their_statistics(chip, dtype, length, is_rounded):
    x, rstd = np.random.default_rng(0).normal(size=(3, length)).astype(dtype), np.zeros((3, 1), "f4")
    plan(chip, "LayerNorm", x, [length], None, None, 1e-5, x.copy(), None, rstd).run()
    exact = (x.astype("f8").var(1, keepdims=True) + 1e-5) ** -0.5
    np.testing.assert_allclose(rstd, exact.astype(dtype).astype("f8") if is_rounded else exact, rtol=2.0**-19)
