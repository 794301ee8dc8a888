"""Both sides of the rules of the matrix products and the norms."""

from functools import partial

import numpy as np
import pytest
from cases.weight_quantisation import NZ, int4, int8
from harness import STEP_FAILED, TILING, UNSUPPORTED, meta, plan
from limits import assert_limit, kernels, planned, warns
from oracle import A2, A3, A910, A950, B310, P310
from tables import T

import aclnn

QUANTISED = "WeightQuantBatchMatmulV2"
quantised_limit = partial(assert_limit, QUANTISED, dtype="FLOAT16")


def transposed(dtype, rows, columns, **options):
    return meta(dtype, (rows, columns), (1, rows), **options)


def quantised(x, weight, scale, *, offset=None, quant=(None, None), bias=None, group=0):
    return x, weight, scale, offset, *quant, bias, group


def test_the_modes_of_the_cube():
    def call(mode):
        return T(2, 3), T(3, 4), mode

    assert_limit("Mm", call, [-1, 0, 4], [-2, 5, 6], "must be one of")
    assert_limit("Mm", call, [1, 2], [-1, 0, 3], "only in FLOAT16", chip=P310)
    options = {"dtype": "FLOAT16", "chip": P310}
    assert_limit("Addmm", lambda n: (T(4), T(2, 3), T(3, 4), 1, 1, n), [3], [4], "USE_FP32_ADD", **options)


def test_ranks():
    assert_limit("Matmul", lambda n: (T(*[1] * n), T(1), 0), [6], [7], "at most 6")
    assert_limit("Matmul", lambda n: (T(*n[0]), T(*n[1]), 0), [], [((), (1,)), ((1,), ())], "must have an axis")
    assert_limit("Matmul", lambda n: (T(2, 3), T(*n), 0), [(3,), (9, 3, 1)], [(2,), (4,), (3, 2, 3)], "must match")
    for chip, dtype, most in [
        (A2, "FLOAT16", 6),
        (A950, "INT8", 6),
        (P310, "INT8", 6),
        (A950, "BF16", 2),
        (P310, "FLOAT16", 2),
    ]:
        assert_limit(
            "TransMatmulWeight", lambda n: (T(*[1] * n),), [2, most], [1, most + 1], "axes", chip=chip, dtype=dtype
        )


def test_matmul_fits_its_result_to_out():
    def limit(depth, takes, refuses):
        options = {"out": lambda n: [T(*n)], "status": STEP_FAILED}
        assert_limit("Matmul", lambda n: (T(2, depth), T(depth, 4), 0), takes, refuses, "cannot hold", **options)

    limit(3, [(8,), (4, 2)], [(7,), (9,)])
    limit(0, [(7,)], [])
    planned("Matmul", T(0, 3), T(3, 4), 0, out=[T(7)])


@pytest.mark.parametrize(
    ("name", "inputs", "expected"),
    [
        ("Mm", (T(2, 3), T(3, 4), 0), "MatMul"),
        ("Mm", (T(2, 1), T(1, 4), 0), "Mul"),
        ("Mv", (T(2, 3), T(3), 0), "MatMul"),
        ("Matmul", (T(3), T(3, 4), 0), "MatMul"),
        ("Matmul", (T(3), T(3), 0), "Dot"),
        ("BatchMatMul", (T(2, 2, 3), T(2, 3, 4), 0), "BatchMatMul"),
        ("Mm", (T(2, 0), T(0, 4), 0), "Fill"),
        ("Addmm", (T(4), T(2, 0), T(0, 4), 0, 1, 0), "Muls"),
        ("Addmm", (T(4), T(2, 3), T(3, 4), 2, 0, 0), "Muls"),
        ("Baddbmm", (T(0, 1, 1), T(0, 2, 3), T(0, 3, 4), 1, 1, 0), ""),
        ("Ger", (T(2), T(3)), "Ger"),
        ("Ger", (T(2, dtype="INT32"), T(3, dtype="INT32")), "Mul"),
    ],
)
def test_the_kernel_of_a_product(name, inputs, expected):
    assert kernels(name, *inputs) == expected


def test_blocked_weights():
    def batches(shape):
        return T(2, 2, shape[0]), T(2, *shape, format=NZ), 0

    assert_limit("BatchMatMul", batches, [(2, 2)], [(1, 2), (2, 1)], "more than one row", dtype="FLOAT16")
    planned("BatchMatMul", T(1, 2, 2), T(1, 2, 2, format=NZ), 0, dtype="FLOAT16")
    options = {"dtype": "FLOAT16", "status": UNSUPPORTED}
    assert_limit(
        "Matmul", lambda n: (T(2, 3), T(*n, format=NZ), 0), [(3, 1)], [(3,)], "the format FRACTAL_NZ", **options
    )
    for other in ("FLOAT", "FLOAT16"):
        planned("Matmul", T(2, 3, dtype=other), T(3, 2, format=NZ), 0, dtype="FLOAT16")
    planned("Matmul", T(2, 3, dtype="BF16"), T(3, 2), 0, dtype="FLOAT16")


def test_the_addend_of_a_product():
    def call(shape):
        return T(*shape), T(2, 3), T(3, 1), 1, 1, 0

    assert_limit("Addmm", call, [(1,), (2, 1)], [(3, 1)], "does not broadcast")
    assert warns("Addmm", *call((0,)))
    assert_limit("Addmm", call, [], [(2,)], "does not broadcast", status=STEP_FAILED)
    assert_limit("Addmm", lambda n: (T(*n), T(0, 3), T(3, 1), 1, 1, 0), [(5,)], [(2, 1)], "does not broadcast")
    assert_limit("Addmm", lambda n: call((1,)), [(2, 1)], [(0, 1)], "out has shape", out=lambda n: [T(*n)])
    assert_limit(
        "Addmm", lambda n: (T(1), T(0, 3), T(3, 1), 1, 1, 0), [(0,)], [(1,)], "has shape", out=lambda n: [T(*n)]
    )
    factors = 0, 2.0**-23, -(2.0**-23), np.nextafter(2.0**-23, 1)
    assert [warns("Addmm", T(1), T(2, 3), T(3, 1), beta, 1, 0) for beta in factors] == [False, True, True, False]


@pytest.mark.parametrize(
    ("shape", "beta", "alpha", "is_bias"),
    [
        ((1,), 1, 1, True),
        ((1, 1), 1, 1, True),
        ((1,), 1, 0.5, False),
        ((1,), 0.5, 1, False),
        ((1,), 0.5, 0.5, False),
        ((1,), 2, 2, False),
    ],
)
def test_only_a_bias_is_added_before_the_product_saturates(shape, beta, alpha, is_bias):
    x, factor = np.full(shape, -60000, "f2"), np.full((1, 1), 300, "f2")
    with aclnn.soc(P310):
        result = aclnn.call("Addmm", x, factor, factor, beta, alpha)
    term = max(-beta * 60000, -65504)
    assert result == np.float16(alpha * (90000 if is_bias else 65504) + term)


def test_triangular_systems():
    def call(shapes):
        return T(*shapes[0]), T(*shapes[1]), True, False, False

    wrong = [((2,), (2, 2)), ((2, 2), (2,)), ((2, 3), (3, 3)), ((2, 3), (1, 1)), ((2, 3), (2, 3))]
    assert_limit("TriangularSolve", call, [((2, 3), (2, 2))], wrong, "square")
    for dtype, transpose in [("FLOAT", True), ("COMPLEX64", False)]:
        assert not warns("TriangularSolve", T(2, 2), T(2, 2), True, transpose, False, dtype=dtype)
    planned("TriangularSolve", T(2, 0), T(2, 2), True, False, True, dtype="DOUBLE")


def test_the_longest_axes_of_a_quantised_product():
    calls = (
        lambda n: quantised(T(1, n), int8(n, 1), T(1)),
        lambda n: quantised(T(1, 1), int8(1, n), T(1)),
        lambda n: quantised(transposed("FLOAT16", n, 2), int8(2, 1), T(1)),
    )
    for call in calls:
        quantised_limit(call, [65535], [65536, 65537], "at most 65535")
    for chip in (P310, A950):
        quantised_limit(calls[0], [65536], [], "", chip=chip)
    planned(QUANTISED, *quantised(T(65536, 2), int8(2, 1), T(1)), dtype="FLOAT16")

    def grouped(rows, group=32):
        return quantised(T(rows, 64), int8(64, 1), T(2, 1) if group else T(1), group=group)

    quantised_limit(grouped, [8_000_000], [8_000_001], "512000000", chip=P310)
    quantised_limit(partial(grouped, group=0), [8_000_001], [], "", chip=P310)
    quantised_limit(grouped, [8_000_001], [], "")


def test_the_shapes_of_a_quantised_product():
    x, weight = T(3, 8), int8(8, 4)
    quantised_limit(lambda n: quantised(T(n[0], 8), int8(8, n[1]), T(1)), [(1, 1)], [(0, 1), (1, 0)], "neither")
    quantised_limit(lambda n: quantised(T(*[1] * n), int8(1, 1), T(1)), [2, 6], [1, 7], "axes", chip=P310)
    quantised_limit(lambda n: quantised(T(*[1] * n), int8(1, 1), T(1)), [2], [1, 3], "must have 2 axes")
    wrong = [(2,), (4, 1), (2, 4), (1, 2), (0,)]
    quantised_limit(lambda n: quantised(x, weight, T(*n)), [(1,), (1, 1), (4,), (1, 4)], wrong, "Scale has shape")
    wrong = [(1,), (2, 4), (1, 1, 4)]
    quantised_limit(lambda n: quantised(x, weight, T(4), bias=T(*n)), [(0,), (4,), (1, 4)], wrong, "bias.* has shape")
    quantised_limit(lambda n: quantised(x, weight, T(4), bias=T(*n)), [], [(2, 4), (1,) * 7], "has shape", chip=P310)
    batched = {"chip": P310, "status": UNSUPPORTED}
    quantised_limit(
        lambda n: quantised(x, weight, T(4), bias=T(*[1] * n, 4)), [1], [2, 5], "does not broadcast", **batched
    )

    def requantised(shape):
        return quantised(x, weight, T(4), quant=(T(*shape, dtype="UINT64"), None))

    quantised_limit(
        requantised, [(1,), (4,), (1, 4)], [(0,)], "is empty", out=lambda n: [int8(3, 4)], status=UNSUPPORTED
    )
    quantised_limit(requantised, [], [(2,), (1, 1)], "has shape", out=lambda n: [int8(3, 4)])
    quantised_limit(lambda n: quantised(T(3, 7), int4(7, n), T(1)), [2, 4, 6], [1, 3], "even length")
    quantised_limit(lambda n: quantised(T(3, n), transposed("INT4", n, 3), T(1)), [2], [3], "even length")


def test_groups():
    def call(group, depth=96):
        return quantised(T(3, depth), int8(depth, 4), T(-(-depth // max(group, 1)), 4), group=group)

    quantised_limit(call, [32, 64], [-32, 1, 16, 31, 33, 96, 128], "antiquantGroupSize")
    quantised_limit(lambda depth: call(32, depth), [33], [32], "antiquantGroupSize")

    def blocked(depth, columns, group):
        return quantised(T(3, depth), int4(depth, columns, format=NZ), T(-(-depth // group), columns), group=group)

    quantised_limit(lambda n: blocked(384, 64, n), [64, 128], [32, 96, 192], "64 or 128")
    quantised_limit(lambda n: blocked(n, 64, 64), [128, 192], [65, 160], "64 or 128")
    quantised_limit(lambda n: blocked(128, n, 64), [64, 192], [32, 62, 66], "multiple of 64")
    weight = transposed("INT8", 128, 2, format=NZ)
    quantised_limit(lambda n: quantised(T(3, 128), weight, transposed("FLOAT16", 2, 2), group=n), [], [64], "neither")
    quantised_limit(lambda n: quantised(T(3, 8), int8(8, n, format=NZ), T(n)), [2], [1], "single")


def test_scales_beside_a_transposed_weight():
    def call(scale):
        return quantised(T(3, 8), transposed("INT8", 8, 2), scale)

    takes = [T(2), T(1, 1), transposed("FLOAT16", 1, 2)]
    quantised_limit(call, takes, [T(1, 2)], "so must antiquantScale", chip=A950)
    assert not any(warns(QUANTISED, *call(scale), dtype="FLOAT16") for scale in [*takes, T(1, 2)])
    scale = transposed("FLOAT16", 2, 4)
    quantised_limit(lambda n: quantised(T(3, 64), int8(64, 4), scale, group=n), [], [32], "must be contiguous")


@pytest.mark.parametrize(
    ("dtype", "group", "scale", "status"),
    [
        *(("FLOAT4_E2M1", 32, scale, 0) for scale in ("FLOAT16", "FLOAT8_E8M0")),
        ("FLOAT4_E2M1", 32, "UINT8", 161002),
        ("FLOAT4_E2M1", 32, "INT8", 161002),
        ("FLOAT4_E2M1", 0, "FLOAT16", 161002),
        ("HIFLOAT8", 32, "FLOAT16", 161002),
        ("INT8", 32, "UINT8", 161002),
    ],
)
def test_the_narrow_float_weights_of_the_950(dtype, group, scale, status):
    call = quantised(T(3, 64), T(64, 4, dtype=dtype), T(*[2] * bool(group), 4, dtype=scale), group=group)
    quantised_limit(lambda n: call, *([[], [0]] if status else [[0], []]), "", chip=A950, status=status)


def test_int4_packed_into_int32_starts_at_its_offset():
    weight, one = aclnn.Tensor.from_buffer(np.int32([0, 0x76543210]), "INT32", (1, 1), (2, 1), 1), np.ones((1, 1), "f2")
    with aclnn.soc(A2):
        assert np.asarray(aclnn.call(QUANTISED, *quantised(one, weight, one))).tolist() == [list(range(8))]


@pytest.mark.parametrize(
    ("chip", "dtype", "newer", "older"),
    [
        (P310, "FLOAT16", [20, 40], [19, 21, 39, 41]),
        (P310, "FLOAT", [], [20]),
        *((chip, "FLOAT16", [1, 8, 15, 17, 63], [16, 48, 64, 65, 1024]) for chip in (A2, A3)),
        (A2, "FLOAT", [4, 9], [8, 24]),
        (A2, "BF16", [1024, 4096], [1023, 1025, 4095, 4097]),
        (A910, "FLOAT16", [], [20]),
        (A950, "FLOAT", [64], []),
    ],
)
def test_the_kernel_of_a_layer_norm(chip, dtype, newer, older):
    for lengths, kernel in ((newer, "LayerNormV4"), (older, "LayerNormV3")):
        for n in lengths:
            assert kernel in kernels("LayerNorm", T(2, n), [n], T(n), T(n), 1e-5, chip=chip, dtype=dtype), n


def test_a_missing_weight_is_made_before_the_950():
    assert kernels("LayerNorm", T(8), [8], None, None, 1e-5) == "Fill Fill LayerNormV3"
    assert kernels("LayerNorm", T(8), [8], T(8), None, 1e-5) == "Fill LayerNormV3"
    assert kernels("LayerNorm", T(8), [8], None, None, 1e-5, chip=A950) == "LayerNormV4"
    assert kernels("LayerNorm", T(0, 8), [8], None, None, 1e-5, out=[T(0, 8), T(2), T(2)]) == ""


@pytest.mark.parametrize(
    ("chip", "dtype", "gamma", "expected"),
    [
        (A2, "FLOAT16", None, "OnesLike ZerosLike GroupNormSilu"),
        (A2, "FLOAT16", T(2), "GroupNormSilu"),
        (B310, "FLOAT16", T(2), "GroupNorm Add Rsqrt"),
        (A910, "FLOAT", T(2), "GroupNorm Add Rsqrt"),
    ],
)
def test_the_kernels_of_a_group_norm(chip, dtype, gamma, expected):
    assert kernels("GroupNorm", T(1, 2), gamma, gamma, 1, 2, 1, 1, 1e-5, chip=chip, dtype=dtype) == expected


def test_the_attributes_of_the_norms():
    assert_limit("GroupNorm", lambda n: (T(1, 6), None, None, 1, 6, 1, n, 0.1), [1, 6], [-1, 0, 4], "group is")
    assert_limit("GroupNorm", lambda n: (T(1, 6), None, None, 1, 6, 1, 1, n), [1e-30], [0.0, -1.0, np.nan], "eps is")
    assert_limit("GroupNorm", lambda n: (T(2, 6, 5), None, None, *n, 1, 0.1), [], [(1, 6, 5), (2, 6, 6)], "HxW")
    assert_limit("RmsNorm", lambda n: (T(8), T(8), n), [0.0, np.nan], [-1e-30], "epsilon", status=TILING)
    assert_limit("RmsNorm", lambda n: (T(*[1] * n), T(1), 0.1), [1, 8], [0, 9], "axes", status=TILING)
    assert_limit("RmsNorm", lambda n: (T(2, 3), T(*n), 0.1), [(2, 3)], [(2,), (4,), (1, 2, 3)], "gamma", status=TILING)
    assert_limit("AddRmsNorm", lambda n: (*[T(*[1] * n)] * 2, T(1), 0.1), [1, 8], [0, 9], "from 1 to 8")
    assert_limit("LayerNorm", lambda n: (T(2, 3), n, None, None, 0.1), [[2, 3]], [[2], [4], [1, 2, 3]], "normalized")
    mode = {"dtype": "FLOAT16"}
    assert_limit(
        "LayerNormWithImplMode", lambda n: (T(3), [3], None, None, 0.1, n), [0, 2], [-1, 3], "implMode", **mode
    )


def test_the_shapes_of_the_statistics():
    def rstd(shape):
        return [T(2, 3, 8), T(*shape)]

    takes, refuses = [(2, 3, 1), (2, 3), (2, 3, 1, 1)], [(3, 2), (1, 6)]
    assert_limit("RmsNorm", lambda n: (T(2, 3, 8), T(8), 0.1), takes, refuses, "rstdOut", out=rstd, status=TILING)
    without = {"dtype": "FLOAT16", "out": lambda n: [T(2, 8), None, None], "status": 561103}
    wrong = [(8,), (2, 8), (1, 7), (1, 9)]
    assert_limit("AddRmsNorm", lambda n: (T(2, 8), T(2, 8), T(*n), 0.1), [(1, 8)], wrong, r"needs \[1, 8\]", **without)
    planned("AddRmsNorm", T(2, 8), T(2, 8), T(0), 0.1, out=[T(2, 8), T(2, 1), T(2, 8)])
    for shapes in [((0, 3), (2, 3)), ((2, 3), (0, 3))]:
        assert planned("SoftmaxCrossEntropyWithLogits", *(T(*shape) for shape in shapes)).steps == []


def test_a_sum_is_normalised_without_its_statistic():
    x, gamma, out = np.float16([[1, 2, 2, 4]]), np.float16([[1, 2, 3, 4]]), np.zeros((1, 4), "f2")
    plan(A2, "AddRmsNorm", x, x, gamma, 0.0, out, None, None).run()
    np.testing.assert_allclose(out, x / 2.5 * gamma, rtol=2**-10)
