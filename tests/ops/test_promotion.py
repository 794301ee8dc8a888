"""The common dtype of operands, and what each chip does to a scalar."""

from itertools import product

import numpy as np
import pytest
import torch
from harness import meta, status
from oracle import A2, A910, A950

import aclnn
from aclnn.core.dtypes import DType, as_dtype
from aclnn.ops import promotion

IN_PYTORCH = "BOOL UINT8 INT8 INT16 INT32 INT64 FLOAT16 BF16 FLOAT DOUBLE COMPLEX32 COMPLEX64 COMPLEX128"
PAIRS = list(product([getattr(torch, DType[name].numpy_name) for name in IN_PYTORCH.split()], repeat=2))


def test_ordinary_dtypes_promote_and_cast_as_in_pytorch():
    for a, b in PAIRS:
        assert promotion.promote(as_dtype(a), as_dtype(b)) is as_dtype(torch.promote_types(a, b)), (a, b)
        assert promotion.can_cast(as_dtype(a), as_dtype(b)) == torch.can_cast(a, b), (a, b)


@pytest.mark.filterwarnings("ignore:ComplexHalf")
def test_promotion_by_category_is_pytorchs_for_a_tensor_without_axes():
    for a, b in PAIRS:
        expected = torch.result_type(torch.empty(1, dtype=a), torch.empty((), dtype=b))
        assert promotion.promote_by_category(as_dtype(a), as_dtype(b)) is as_dtype(expected), (a, b)


@pytest.mark.parametrize(
    "row",
    [
        "UINT16 UINT16 UINT16",
        "UINT16 INT32 DT_UNDEFINED",
        "FLOAT UINT32 DT_UNDEFINED",
        "UINT32 COMPLEX64 COMPLEX64",
        "UINT64 COMPLEX64 COMPLEX128",
        "COMPLEX64 UINT32 DT_UNDEFINED",
        "HIFLOAT8 FLOAT FLOAT",
        "DOUBLE FLOAT8_E8M0 FLOAT",
        "INT4 INT8 DT_UNDEFINED",
    ],
)
def test_other_dtypes_hardly_mix(row):
    a, b, expected = (DType[name] for name in row.split())
    assert promotion.promote(a, b) is expected


@pytest.mark.parametrize(
    "row",
    [
        "FLOAT16 DOUBLE FLOAT16 FLOAT16",
        "INT32 DOUBLE DOUBLE FLOAT",
        "INT32 FLOAT16 FLOAT16 FLOAT",
        "INT8 INT64 INT8 INT8",
        "BOOL INT64 INT64 INT64",
        "FLOAT16 COMPLEX128 COMPLEX128 COMPLEX64",
        "DOUBLE COMPLEX64 COMPLEX128 COMPLEX128",
        "UINT16 DOUBLE DT_UNDEFINED DT_UNDEFINED",
    ],
)
def test_the_950_promotes_scalars_differently(row):
    tensor, scalar, before, on_950 = (DType[name] for name in row.split())
    assert promotion.promote_with_scalar_before_950(tensor, scalar) is before
    assert promotion.promote_with_scalar(tensor, scalar) is on_950


@pytest.mark.parametrize(
    ("chip", "name", "scalar", "is_rounded"),
    [
        (A2, "Muls", np.float32(0.1), True),
        (A950, "Muls", np.float32(0.1), False),
        (A910, "Divs", np.float32(0.1), True),
        (A2, "Divs", np.float32(0.1), False),
        (A2, "Divs", 0.1, True),
        (A950, "Divs", 0.1, False),
    ],
)
def test_whether_a_scalar_is_rounded_to_a_float16_tensors_dtype(chip, name, scalar, is_rounded):
    x, used = np.arange(1, 200, dtype=np.float16), np.float32(np.float16(scalar) if is_rounded else scalar)
    expected = x.astype(np.float32) * used if name == "Muls" else x.astype(np.float32) / used
    with aclnn.soc(chip):
        np.testing.assert_array_equal(aclnn.call(name, x, scalar), expected.astype(np.float16))


@pytest.mark.parametrize(("name", "is_checked"), [("EqTensor", True), ("NeTensor", False), ("LeTensor", False)])
def test_some_comparisons_check_nothing_of_empty_operands(name, is_checked):
    assert bool(status(A2, name, meta("FLOAT", (0,)), meta("UINT32", (3,)), meta("BOOL", (0,)))) == is_checked
