"""Both sides of the rules by which the elementwise operators refuse a call or choose a kernel."""

from math import inf, nan

import ml_dtypes
import numpy as np
import pytest
import torch
from harness import STEP_FAILED, TILING, plan, status
from limits import assert_limit, kernels, planned, warns
from oracle import A2, A3, A910, A950, B310, BEFORE_A2, CHIPS, P310
from table_runs import metas, with_meta_outputs
from tables import T

import aclnn
from aclnn.ops.registry import find_operator

X = T(4)
COMPARISONS = "Eq", "Ne", "Lt", "Le", "Gt", "Ge"


def of(dtype, *shape):
    return T(*shape or (4,), dtype=dtype)


def accepting(name, *inputs):
    """The chips."""
    return {chip for chip in CHIPS if not status(chip, name, *with_meta_outputs(name, metas(inputs, "FLOAT")))}


@pytest.mark.parametrize("word", ["And", "Or", "Xor"])
def test_a_bitwise_scalar_is_narrowed_where_it_fits(word):
    for value, fits in [(-(2**31) - 1, False), (-(2**31), True), (0, True), (2**31 - 1, True), (2**31, False)]:
        launched = kernels(f"Bitwise{word}Scalar", X, value, dtype="INT32")
        assert launched == (f"Bitwise{word}" if fits and word != "And" else f"Cast Bitwise{word} Cast"), value
    assert kernels(f"Bitwise{word}Scalar", X, np.int8(1), dtype="INT8") == f"Bitwise{word}"


@pytest.mark.parametrize("word", ["And", "Or", "Xor"])
@pytest.mark.parametrize("other", [X, 1])
def test_only_and_refuses_a_blocked_format(word, other):
    name = f"Bitwise{word}{'Tensor' if other is X else 'Scalar'}"
    chips = accepting(name, T(4, dtype="INT32", format="FRACTAL_NZ"), of("INT32") if other is X else other)
    assert chips == (set() if word == "And" else set(CHIPS))


def test_which_twins_take_a_const_tensor():
    """As CANN's headers have them."""
    stems = [*COMPARISONS, "BitwiseAnd", "BitwiseOr", "BitwiseXor"]
    names = [stem + form for stem in stems for form in ("Tensor", "Scalar")]
    found = [name for name in names if find_operator(f"Inplace{name}").params[0].is_const]
    assert found == ["EqTensor", "EqScalar", "LtTensor", "LtScalar", "GtTensor", "BitwiseAndTensor", "BitwiseAndScalar"]


@pytest.mark.parametrize(
    ("name", "older_chips"),
    [
        *((name, {B310, P310}) for name in ("EqTensor", "EqScalar", "GtTensor")),
        *((name, set(BEFORE_A2)) for name in ("GeTensor", "GeScalar", "LtScalar")),
        *((name, set()) for name in ("NeTensor", "NeScalar", "LtTensor", "LeTensor", "LeScalar", "GtScalar")),
    ],
)
def test_which_comparisons_take_bf16_beside_a_float(name, older_chips):
    other = of("BF16") if name.endswith("Tensor") else ml_dtypes.bfloat16(1)
    assert accepting(name, X, other) == {*older_chips, A2, A3, A950}


@pytest.mark.parametrize("short", COMPARISONS)
@pytest.mark.parametrize("chip", [A2, A950])
def test_the_casts_of_a_comparison(short, chip):
    def casts(form, *inputs):
        return kernels(short + form, *inputs, chip=chip).split().count("Cast")

    is_ordered, has_own_cast = short not in ("Eq", "Ne"), short == "Lt" and chip == A2
    assert casts("Tensor", of("BOOL"), of("BOOL")) == 2 * is_ordered
    assert casts("Scalar", of("BOOL"), True) == (is_ordered and (short, chip) != ("Le", A950)) + has_own_cast
    assert casts("Scalar", of("INT64"), np.int32(1)) == has_own_cast


@pytest.mark.parametrize("short", COMPARISONS)
def test_only_lt_scalar_finds_a_null_late(short):
    for form in ("Tensor", "Scalar"):
        found = status(A2, short + form, aclnn.Tensor.meta("FLOAT", [4]), None, aclnn.Tensor.meta("BOOL", [4]))
        assert found == (STEP_FAILED if short + form == "LtScalar" else 161001)


def test_a_half_precision_sum_is_widened_for_a_scalar_that_it_would_move():
    for scalar, is_widened in [(1 + 2**-23, False), (1 + 2**-22, True), (1 - 2**-23, False), (1 - 2**-22, True)]:
        assert kernels("Adds", X, scalar, 1, dtype="FLOAT16", chip=A950) == ("Cast Add Cast" if is_widened else "Add")


@pytest.mark.parametrize(
    ("chip", "name", "dtype", "other", "alpha", "expected"),
    [
        *((A2, "Add", "FLOAT", X, alpha, "Axpy") for alpha in (0, 0.5, -1)),
        (A2, "Add", "COMPLEX64", X, 1 + 0j, "Mul Add"),
        (A2, "Add", "FLOAT16", X, 2, "Axpy"),
        (A2, "Sub", "BF16", X, 2, "Cast Cast Axpy Cast"),
        (A950, "Sub", "FLOAT16", X, 2, "Axpy"),
        (A2, "Rsub", "FLOAT16", X, 2, "Mul Sub"),
        (A2, "Rsub", "FLOAT16", of("FLOAT"), 1, "Cast Sub"),
        (A2, "Rsub", "FLOAT", X, nan, "Mul Sub"),
        (A2, "Sub", "FLOAT", X, nan, "Sub"),
        (A2, "Adds", "INT32", 0.5, 1, "Cast Add"),
        (A2, "Subs", "INT32", 0.5, 1, "Cast Sub"),
        (A2, "Rsubs", "INT32", 0.5, 1, "Cast Sub Cast"),
        (A950, "Rsubs", "INT32", 0.5, 1, "Cast Sub"),
        (A2, "Rsubs", "INT32", 5, 1, "Sub"),
        (A2, "Rsubs", "FLOAT", 0.5, 1, "Sub"),
    ],
)
@pytest.mark.filterwarnings("ignore::aclnn.AclnnWarning")
def test_the_kernels_of_a_sum(chip, name, dtype, other, alpha, expected):
    assert kernels(name, X, other, alpha, chip=chip, dtype=dtype) == expected


@pytest.mark.parametrize(
    ("chip", "name", "inputs", "expected"),
    [
        (A2, "Muls", (of("FLOAT16"), 0.1), "Mul"),
        (A2, "Muls", (of("BOOL"), 0.1), "Cast Mul"),
        (A2, "Muls", (of("INT32"), 0.1), "Cast Mul"),
        (A950, "Muls", (X, 0.1), "Mul"),
        (A950, "Muls", (of("FLOAT16"), 0.1), "Muls"),
        (A2, "Mul", (X, of("DOUBLE")), "Cast Mul"),
        (A2, "Mul", (of("FLOAT16"), of("BF16")), "Cast Cast Mul"),
        (A2, "Addcmul", (X, X, T(1), 1), "AxpyV2"),
        (A2, "Addcmul", (T(1), X, X, 1), "Addcmul"),
        (A2, "Addcmul", (T(2, 1), T(1), T(1, 2), 1), "Addcmul"),
        (A2, "Addcmul", (X, X, X, 2), "Addcmul"),
        (A2, "Div", (of("INT32"), X), "Cast RealDiv"),
        (A2, "Div", (of("INT64"), of("INT64")), "Cast Cast RealDiv"),
        (A2, "Div", (of("FLOAT16"), of("BF16")), "RealDiv"),
        (A2, "Div", (X, of("DOUBLE")), "Cast RealDiv"),
        (A2, "Divs", (of("FLOAT16"), np.float32(3)), "RealDiv"),
        (A2, "Divs", (of("INT32"), 3.0), "Cast RealDiv"),
        (A950, "Divs", (of("DOUBLE"), 3.0), "RealDiv"),
        (A2, "FloorDivides", (of("FLOAT16"), 3.0), "Cast FloorDiv Cast"),
        (A950, "FloorDivides", (X, 3.0), "FloorDiv"),
        (A950, "FloorDivide", (of("FLOAT16"), of("FLOAT16")), "FloorDiv"),
        (A2, "FmodScalar", (X, 3.0), "Cast Mod Cast"),
        (A950, "FmodScalar", (X, 3.0), "Cast Mod"),
        (A950, "FmodTensor", (X, of("DOUBLE")), "Cast Mod"),
        (A950, "LogicalOr", (X, of("INT32")), "Cast Cast LogicalOr"),
        (A950, "LogicalOr", (of("DOUBLE"), of("DOUBLE")), "Cast Cast LogicalOr"),
        (A2, "Lerp", (of("FLOAT16"),) * 3, "Lerp"),
        (A2, "PowTensorScalar", (of("INT32"), 0.5), "Cast Pows"),
        (A950, "PowTensorScalar", (X, 1), "Pow"),
        *((A2, "PowTensorScalar", (X, power), "Pows") for power in (0.5, 2, 3, -0.5, -1, -2)),
        *((A2, "PowTensorScalar", (X, power), "Pow") for power in (0, 1.5, 4, -1.5, -3)),
        *((A950, "PowTensorScalar", (X, power), "Pow") for power in (1.5, 3)),
        (A2, "PowTensorScalar", (of("COMPLEX64"), np.complex64(2)), "Pow"),
        *((A950, "PowScalarTensor", (base, X), "Pow") for base in (0, 2)),
        (A950, "PowScalarTensor", (1, of("COMPLEX64")), "Pow"),
        (A2, "PowScalarTensor", (1, X), "Pow"),
        (A2, "PowScalarTensor", (2.0, of("INT32")), "Pow Cast"),
        (A2, "PowScalarTensor", (2, of("BOOL")), "Cast Pow"),
    ],
)
def test_the_kernels_of_products_quotients_and_powers(chip, name, inputs, expected):
    assert kernels(name, *inputs, chip=chip) == expected


@pytest.mark.parametrize(
    ("dtype", "takes", "refuses", "match"),
    [
        ("INT8", [0, 127], [-1, -2], "must not be negative"),
        ("INT8", [], [128, 129], "cannot hold"),
        ("FLOAT16", [65504, -65504, inf, -inf, nan], [65505, -65505], "cannot hold"),
        ("COMPLEX64", [3e38j], [4e38j, 4e38 + 0j], "cannot hold"),
    ],
)
def test_the_exponents_of_the_950(dtype, takes, refuses, match):
    assert_limit("PowTensorScalar", lambda n: (X, n), takes, refuses, match, chip=A950, dtype=dtype)
    assert_limit("PowTensorScalar", lambda n: (T(0), n), refuses, [], "", chip=A950, dtype=dtype)


def test_complex_powers_of_zero():
    exponents = np.complex64([0, 0.5, 1, 0.5 + 1j, -0.5, -1, 1j])
    powers = aclnn.call("PowTensorTensor", np.zeros(1, np.complex64), exponents)
    assert powers[:4].tolist() == [1, 0, 0, 0] and not np.isfinite(powers[4:]).any()


def test_a_clamp_needs_just_one_bound():
    assert_limit("Clamp", lambda n: (X, *n), [(0, None), (None, 0)], [(None, None)], "at least one", status=161001)


def test_lerp_reaches_both_ends_exactly():
    start, stop = np.float32([1e8, 1, 1e8, 1]), np.float32([1, 1e8, 1, 1e8])
    assert aclnn.call("Lerp", start, stop, np.float32([0, 0, 1, 1])).tolist() == [1e8, 1, 1, 1e8]


def test_a_choice_without_a_kernel_is_marked_only_before_a2():
    def departs(chip, dtype):
        return warns("SWhere", of("BOOL"), X, X, chip=chip, dtype=dtype)

    assert [departs(P310, "BF16"), departs(P310, "FLOAT"), departs(A2, "BF16")] == [True, False, False]


def test_where_elu_takes_a_factor_for_infinite():
    overflow = 2.0**128 - 2.0**103
    for factor, expected in [
        (np.nextafter(overflow, 0), "Elu"),
        (overflow, "ThresholdV2 Muls"),
        (nan, "ThresholdV2 Muls"),
    ]:
        for sign in (1, -1):
            assert kernels("Elu", X, sign * factor, 1, 1) == kernels("Elu", X, 1, 1, sign * factor) == expected


@pytest.mark.parametrize(
    ("name", "attributes", "reference"),
    [
        ("LeakyRelu", [0.25], lambda x: torch.nn.functional.leaky_relu(x, 0.25)),
        ("LeakyRelu", [-0.25], lambda x: torch.nn.functional.leaky_relu(x, -0.25)),
        ("Elu", [2, 1, 1], lambda x: torch.nn.functional.elu(x, 2)),
        ("Softplus", [1, 1], lambda x: torch.nn.functional.softplus(x, 1, 1)),
        ("Threshold", [1, 7], lambda x: torch.nn.functional.threshold(x, 1, 7)),
        *(("GeluV2", [form], torch.nn.functional.gelu) for form in (-1, 2)),
    ],
)
def test_activations_at_their_bends(name, attributes, reference):
    x = torch.tensor([-1, -0.5, -0.0, 0, 0.5, 1, 1.5])
    result, expected = aclnn.call(name, x, *attributes), reference(x)
    np.testing.assert_allclose(result, expected, rtol=2**-19, atol=0)
    assert result.signbit().tolist() == expected.signbit().tolist()


def test_hardsigmoid_of_integers_steps_at_three():
    assert aclnn.call("Hardsigmoid", np.int32([-3, 2, 3, 4])).tolist() == [0, 0, 1, 1]


def test_the_bounds_of_hardtanh():
    takes = [(1, 1), (1, 1.5), (0, -0.5), (1.5, 1.5), (1.0, inf), (-inf, 0), (1.0, nan)]
    assert_limit("Hardtanh", lambda n: (X, *n), takes, [(2, 1), (1, 0.5), (1.5, 1), (0.0, -0.5)], "exceed")
    assert_limit("Hardtanh", lambda n: (X, 1, n), [2.0**62], [2.0**63, inf, -inf, nan], "must fit an INT64")


def test_gated_units():
    def halves(size):
        return T(3, size), -1

    assert_limit("SwiGlu", halves, [32, 96], [2, 16, 30, 34], "multiple of 64", chip=P310, status=TILING)
    assert_limit("SwiGlu", halves, [64], [32], "halves of 32 bytes", chip=P310, status=TILING, dtype="FLOAT16")
    assert_limit("SwiGlu", lambda n: (T(3, 2, n), 1), [16], [8], "halves of 32", chip=P310, status=TILING)
    assert_limit("SwiGlu", halves, [0, 2, 4, 6], [1, 3], "must be even", status=TILING)
    assert_limit("GeGlu", lambda n: (X, 0, n), [0, 1], [-1, 2], "approximate")
    planned("GeGlu", T(0), 0, 0, chip=A910)


def test_a_remainder_that_gains_an_axis_has_two_tensors():
    def out(n):
        return [T(1)]

    assert_limit("RemainderTensorScalar", lambda n: (T(*n), 3), [(1,)], [()], "must have shape", out=out)
    assert_limit("RemainderTensorTensor", lambda n: (T(), T(*n)), [()], [(2,), (0,)], "must have shape", out=out)


@pytest.mark.parametrize(("out", "wraps"), [("INT8", True), ("INT16", True), ("INT64", False), ("FLOAT", False)])
def test_the_950_casts_before_it_chooses_only_if_that_may_wrap(out, wraps):
    def launched(other):
        return kernels("Maximum", X, other, out=[of(out)], dtype="INT32", chip=A950)

    assert launched(X) == ("Cast Cast Maximum" if wraps else "Maximum Cast")
    assert launched(of("INT8")) == "Cast Maximum Cast"


@pytest.mark.parametrize(("dtype", "largest"), [("f4", 89.4), ("f8", 710.4)])
def test_hyperbolic_functions_to_the_end_of_their_range(dtype, largest):
    x = np.array([1e-11, 1e-9, 1e-5, 0.3, 1, 1.38, 1.39, 2, 2.3, 20, largest], dtype)
    for name, function in (("Sinh", np.sinh), ("Cosh", np.cosh)):
        expected = function(np.longdouble(x))
        np.testing.assert_allclose(aclnn.call(name, x), expected, rtol=8 * np.finfo(dtype).eps)


def test_complex_infinities():
    z = np.complex64([complex(inf, nan), complex(nan, -inf), complex(-inf, 1), complex(1, inf), complex(inf, inf)])
    assert aclnn.call("Abs", z).tolist() == [inf] * 5
    np.testing.assert_array_equal(aclnn.call("Sqrt", z[2:]), np.sqrt(z[2:]))
    assert aclnn.call("Exp", np.complex64([complex(-inf, inf), complex(-inf, 1)])).tolist() == [0, 0]
    assert aclnn.call("Sign", np.complex64([0])).tolist() == [0]


def test_the_steps_of_an_empty_call():
    empty = aclnn.Tensor.meta("FLOAT", [0])
    for name, inputs in [("Add", (empty, empty, nan)), ("Addcmul", (empty, empty, empty, nan))]:
        executor = plan(A2, name, *inputs, empty)
        assert executor.steps == [] and not warns(name, *inputs)
