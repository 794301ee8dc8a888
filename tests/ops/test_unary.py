"""What the tables cannot say: mostly accuracy element by element, which their largest results would hide."""

import numpy as np
import pytest
import torch
from harness import INVALID, refused
from torch.nn import functional as F

import aclnn

_SIZES = np.concatenate([np.logspace(-37, 38, 76), np.linspace(0.05, 12, 40), [0.9999, 80, 89.2]])
_REALS = np.concatenate([_SIZES, -_SIZES]).astype(np.float32)
_PARTS = [0, 1e-30, 1e-4, 0.7, 1, 3, 30, 1e30]
_COMPLEX = np.array([complex(s * a, t * b) for a in _PARTS for b in _PARTS for s in (1.0, -1.0) for t in (1.0, -1.0)])

_OF_REALS = {
    **{name: getattr(torch, name.lower()) for name in ("Sinh", "Cosh", "Asin", "Acos", "Exp2", "Log2", "Sigmoid")},
    "Silu": F.silu,
    "Mish": F.mish,
    "Gelu": lambda x: x * torch.sigmoid((8 / np.pi) ** 0.5 * (x + 0.044715 * x**3)),
}
_OF_COMPLEX = {
    **{name: getattr(np, name.lower()) for name in ("Abs", "Exp", "Log", "Sqrt", "Sin", "Cos", "Tan", "Sinh", "Cosh")},
    "Sign": lambda z: z / abs(z),
    "Reciprocal": lambda z: 1 / z,
    "Sigmoid": lambda z: np.where(z.real < -100, 0, 1 / (1 + np.exp(-z))),
}


@pytest.mark.parametrize("name", _OF_REALS)
def test_every_magnitude(name):
    expected = _OF_REALS[name](torch.from_numpy(_REALS).double()).float().numpy()
    np.testing.assert_allclose(aclnn.call(name, _REALS), expected, rtol=2e-5, atol=1e-36)


@pytest.mark.parametrize("name", _OF_COMPLEX)
def test_complex_magnitudes_and_branch_cuts(name):
    z = _COMPLEX.astype(np.complex64)
    with np.errstate(all="ignore"):
        expected = _OF_COMPLEX[name](z.astype(np.complex128))
    finite = np.isfinite(expected)
    np.testing.assert_allclose(aclnn.call(name, z)[finite], expected[finite], rtol=2e-6, atol=1e-36)


def test_powers_of_the_base_are_exact():
    exponents = np.arange(-126, 128, dtype=np.float32)
    powers = np.ldexp(np.float32(1), exponents.astype(int))
    assert (aclnn.call("Exp2", exponents) == powers).all()
    assert (aclnn.call("Log2", powers) == exponents).all()
    assert (aclnn.call("Log10", (10 ** np.arange(11)).astype(np.float32)) == np.arange(11)).all()


@pytest.mark.parametrize(
    ("name", "reference"),
    [
        ("LeakyRelu", F.leaky_relu),
        ("Elu", F.elu),
        ("Hardtanh", F.hardtanh),
        ("Softplus", F.softplus),
        ("GeluV2", F.gelu),
        ("Swish", F.silu),
        ("SwiGlu", lambda x: F.silu(x[:2]) * x[2:]),
    ],
)
def test_defaults_are_pytorchs(name, reference):
    x = torch.tensor([-2, -0.5, 0.5, 21])
    np.testing.assert_allclose(aclnn.call(name, x), reference(x), rtol=1.3e-6, atol=1e-5)


def test_logical_not_limits_the_axes_if_only_the_output_is_strided():
    with refused(INVALID, "9 axes"):
        aclnn.plan("LogicalNot", np.ones((2,) * 9, bool), np.ones((2,) * 9, bool).T)


def test_relu_of_bytes_in_place_does_nothing():
    assert aclnn.plan("InplaceRelu", np.ones(3, np.uint8)).steps == []


def test_bitwise_not_has_its_own_status_for_null():
    with refused(561103, "self is null"):
        aclnn.plan("BitwiseNot", None, np.ones(2, np.int32))


@pytest.mark.parametrize(
    ("name", "dtype", "chip", "kernels"),
    [
        ("Abs", np.int8, "A2", [("Abs", "AICPU")]),
        ("Abs", np.int8, "950", [("Abs", "AICORE")]),
        ("BitwiseNot", np.int32, "A2", [("Invert", "AICPU")]),
        ("IsFinite", np.float32, "910A", [("IsFinite", "AICPU")]),
        ("Log", np.int32, "A2", [("Log", "AICPU")]),
        ("Exp", np.int64, "A2", [("Cast", "AICORE"), ("Exp", "AICORE")]),
    ],
)
def test_fallbacks_to_the_ai_cpu(name, dtype, chip, kernels):
    with aclnn.soc(chip):
        assert aclnn.plan(name, np.ones(3, dtype), aclnn.call(name, np.ones(3, dtype))).kernels == kernels


def test_signbit_of_booleans_warns_of_an_output_that_a_card_cannot_write():
    out = np.ones((8, 8), np.uint32)[::-1]
    with aclnn.soc("A2"), pytest.warns(aclnn.AclnnWarning, match="leaves it unwritten"):
        aclnn.plan("Signbit", np.ones((8, 8), bool), out).run()
    assert not out.any()


@pytest.mark.parametrize(
    ("name", "others", "words", "expected"),
    [
        ("LeakyRelu", [0.5 + 1j], "for 0", [0, 2]),
        ("Softshrink", [-1 + 2j], "for 0", [-1, 2]),
        ("AddRelu", [np.float32([3, 3]), np.nan], "takes for 1", [2, 5]),
    ],
)
def test_scalars_that_a_card_takes_for_others(name, others, words, expected):
    with pytest.warns(aclnn.AclnnWarning, match=words):
        assert aclnn.call(name, np.float32([-1, 2]), *others).tolist() == expected


def test_ge_glu_warns_where_a_chip_has_no_kernel():
    with aclnn.soc("910A"), pytest.warns(aclnn.AclnnWarning, match="no kernel"):
        aclnn.call("GeGlu", np.ones(4, np.float32))
