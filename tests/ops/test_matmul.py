"""The roundings of `cubeMathType`, and weights that are blocked, transposed or packed."""

import numpy as np
import pytest
from buffers import TRANSPOSED, Placed
from harness import UNSUPPORTED, meta, output_of, plan, refused
from oracle import A2, A3, A910, A950, B310, NUMPY, P310
from table_runs import assert_close

import aclnn

from_buffer = aclnn.Tensor.from_buffer


def random(*shape, dtype="FLOAT", scale=1):
    return (np.random.default_rng(shape).standard_normal(shape) * scale).astype(NUMPY[dtype])


def call(chip, name, *arguments):
    with aclnn.soc(chip):
        return np.asarray(aclnn.call(name, *arguments))


def wide(x):
    return x.astype(np.float64)


def half(x):
    return wide(x.astype(np.float16))


def with_fraction(bits):
    def rounded(x):
        mantissa, exponent = np.frexp(wide(x))
        return np.copysign(np.ldexp(np.floor(np.ldexp(abs(mantissa), bits + 1) + 0.5), exponent - bits - 1), x)

    return rounded


@pytest.mark.parametrize(
    ("chip", "mode", "rounded"),
    [
        *[(A2, 0, wide), (A2, 1, with_fraction(11)), (A3, 3, with_fraction(11)), (A2, 4, wide)],
        *[
            (A950, 1, with_fraction(10)),
            (A950, 3, with_fraction(10)),
            (P310, 1, half),
            (A910, 2, half),
            (B310, 1, half),
        ],
    ],
)
@pytest.mark.parametrize("rows", [3, 80])
def test_operands_are_rounded(chip, mode, rounded, rows):
    a, b = random(rows, 70), random(70, 50)
    assert_close(call(chip, "Mm", a, b, mode), rounded(a) @ rounded(b))
    if rounded is not wide:
        with pytest.raises(AssertionError, match="wrong"):
            assert_close(call(chip, "Mm", a, b, mode), wide(a) @ wide(b))


@pytest.mark.parametrize("chip", [A2, A950])
def test_use_fp16_rounds_the_product_unless_the_operands_were_narrow_already(chip):
    a, b = random(5, 1), random(1, 40)
    assert np.array_equal(call(chip, "Mm", a, b, 2), half(half(a) @ half(b)))
    out = np.empty((5, 40), np.float32)
    plan(chip, "Mm", a.astype("f2"), b.astype("f2"), out, 2).run()
    assert np.array_equal(out, half(a) @ half(b))
    huge = np.full((1, 1), 2.0**40, NUMPY["BF16"])
    assert wide(call(chip, "Mm", huge, huge, 2)) == 2.0**80


def test_hf32_ties_and_special_values():
    bits = [0x3F800800, 0xBF800800, 0x3F8007FF, 0x7F800000, 0xFF800000, 0x7F800001, 0x7FFFFFFF, 0xFFFFFFFF]
    column = np.array(bits, np.uint32).view(np.float32)[:, None]
    result = call(A2, "Mm", np.pad(column, [(0, 0), (0, 1)]), np.ones((2, 1), np.float32), 3)
    np.testing.assert_array_equal(result[:, 0], [1 + 2**-11, -1 - 2**-11, 1, np.inf, -np.inf, *[np.nan] * 3])


@pytest.mark.parametrize(("frame", "expected"), [(63, 1), (64, 1 + 2**-20)])
def test_long_frames_of_one_signal_are_not_rounded_to_hf32(frame, expected):
    signal, first = np.full((1, 1, 2 * frame), 1 + 2**-20, np.float32), np.eye(1, frame, dtype=np.float32)[None]
    result = call(A2, "Convolution", signal, first, None, [frame], [0], [1], False, [0], 1, 3)
    np.testing.assert_array_equal(result, [[[expected] * 2]])


def test_long_frames_lose_their_bias_and_run_on_into_the_next_signal():
    signals, weight = random(2, 1, 130), random(3, 1, 64)
    with pytest.warns(match="frames of 64 or more"):
        result = call(A2, "Convolution", signals, weight, random(3), [64], [0], [1], False, [0], 1, 0)
    assert_close(result, (wide(signals).reshape(-1)[:256].reshape(2, 2, 64) @ wide(weight)[:, 0].T).swapaxes(1, 2))


def test_an_outer_product_goes_to_mul_which_has_no_hf32():
    x = np.full((1, 1), 1 + 2**-20, np.float32)
    assert call(A2, "Mm", x, np.ones((1, 1), np.float32), 3) == x


@pytest.mark.parametrize(("chip", "expected"), [(A2, 1), (A950, 0)])
def test_only_a2_adds_to_a_product_before_it_is_rounded(chip, expected):
    x, row = np.full((2, 1), -2048, np.float16), np.array([[2048, 1]] * 2, np.float16)
    assert call(chip, "Addmm", x, row, np.ones((2, 1), np.float16)).tolist() == [[expected]] * 2


def test_a_large_product_is_added_in_place():
    x, a, b = random(512, 512), random(512, 257, dtype="FLOAT16"), random(257, 512, dtype="FLOAT16")
    expected, executor = wide(x) + wide(a) @ wide(b), plan(A950, "InplaceAddmm", x, a, b, 1, 1, 0)
    assert executor.kernels == [("GemmV3", "AICORE")]
    executor.run()
    assert_close(x, expected)


def test_permuted_batches_are_multiplied_and_added_by_one_kernel():
    x, a, b = random(3, 5), random(40, 3, 4), random(4, 40, 5).transpose(1, 0, 2)
    out, rounded = np.empty((40, 3, 5), np.float32), with_fraction(10)
    executor = plan(A950, "Baddbmm", x, a, b, 1, 1, out, 3)
    assert executor.kernels == [("FusedMatMul", "AICORE")] and executor.workspace_size == 0
    executor.run()
    assert_close(out, wide(x) + rounded(a) @ rounded(b))


def test_addbmm_adds_a_row_to_each_product_of_a_single_matrix():
    x, a, b = random(5), random(1, 3, 4), random(2, 4, 5)
    with pytest.warns(match="adds self to each product"):
        assert_close(call(A2, "Addbmm", x, a, b), (wide(a) @ wide(b) + wide(x)).sum(0))


@pytest.mark.parametrize("is_transposed", [False, True])
def test_a_blocked_float_weight(is_transposed):
    x, matrix = random(3, 21), random(21, 37)
    blocks = blocks_of(matrix.T if is_transposed else matrix, padding=np.nan)
    strides = (1, 21) if is_transposed else None
    weight = from_buffer(blocks, "FLOAT", (21, 37), strides, format="FRACTAL_NZ", storage_shape=blocks.shape)
    assert_close(call(A2, "Mm", x, weight, 0), wide(x) @ wide(matrix))


def test_two_vectors_are_not_rounded():
    x = np.array([1 + 2**-20], np.float32)
    assert call(A2, "Matmul", x, np.ones(1, np.float32), 2) == x[0]


def test_float_operands_are_read_in_place():
    a, b = meta("FLOAT", (256, 128)), meta("FLOAT", (128, 64), (1, 128))
    executor = plan(A2, "Mm", a, b, meta("FLOAT", (256, 64)), 0)
    assert executor.workspace_size == 0 and len(executor._plan.program.passes) == 1


def blocks_of(matrix, padding=0, width=0):
    width = width or 32 // matrix.itemsize
    *batch, rows, columns = matrix.shape
    whole = np.full((*batch, rows + -rows % 16, columns + -columns % width), padding, matrix.dtype)
    whole[..., :rows, :columns] = matrix
    return np.ascontiguousarray(np.moveaxis(whole.reshape(*batch, -1, 16, whole.shape[-1] // width, width), -2, -4))


@pytest.mark.parametrize(
    ("dtype", "shape", "is_transposed"),
    [("FLOAT16", (32, 48), False), ("FLOAT16", (21, 37), True), ("INT8", (2, 21, 37), False), ("BF16", (1, 1), False)],
)
def test_a_weight_is_reordered_in_place(dtype, shape, is_transposed):
    matrix = random(*shape, dtype=dtype, scale=20)
    expected = blocks_of(matrix)
    buffer = np.full(expected.size + 1, 7, matrix.dtype)
    buffer[: matrix.size] = matrix.reshape(-1, order="F" if is_transposed else "C")
    weight = from_buffer(buffer, dtype, shape, (1, shape[0]) if is_transposed else None)
    executor = plan(A2, "TransMatmulWeight", weight)
    assert (weight.format, weight.shape, weight.storage_shape) == ("FRACTAL_NZ", shape, expected.shape)
    executor.run()
    assert np.array_equal(buffer, [*expected.flat, 7])


def test_a_transformed_weight_gives_the_same_product():
    x, matrix = random(3, 21, dtype="FLOAT16"), random(21, 37, dtype="FLOAT16")
    weight = from_buffer(np.resize(matrix, 32 * 48), "FLOAT16", matrix.shape)
    aclnn.call("TransMatmulWeight", weight)
    assert_close(call(A950, "Matmul", x, weight, 0), wide(x) @ wide(matrix))


@pytest.mark.parametrize("is_transposed", [False, True])
@pytest.mark.parametrize(
    ("name", "x_shape", "shape"),
    [
        ("Mm", (1, 64), (64, 48)),
        ("Mm", (3, 37), (37, 21)),
        ("Mm", (70, 53), (53, 45)),
        ("Mm", (2, 5), (5, 1)),
        ("Mm", (2, 1), (1, 5)),
        ("BatchMatMul", (2, 3, 37), (2, 37, 21)),
        ("Matmul", (1, 1, 4, 3, 37), (1, 1, 1, 37, 21)),
        ("Matmul", (37,), (2, 37, 21)),
    ],
)
def test_blocked_weights_are_read_without_their_padding(name, x_shape, shape, is_transposed):
    x, matrix = random(*x_shape), random(*shape, dtype="FLOAT16")
    blocks = blocks_of(matrix.swapaxes(-1, -2) if is_transposed else matrix, padding=np.nan)
    strides = [*meta("FLOAT16", shape).strides[:-2], 1, shape[-2]] if is_transposed else None
    weight = from_buffer(blocks, "FLOAT16", shape, strides, format="FRACTAL_NZ")
    assert_close(call(A2, name, x, weight, 0), wide(x) @ wide(matrix))


def test_a_blocked_weight_is_not_copied_for_few_rows():
    weight = meta("FLOAT16", (1000, 2000), (1, 1000), format="FRACTAL_NZ")
    executor = plan(A2, "Mm", meta("FLOAT", (1, 1000)), weight, meta("FLOAT", (1, 2000)), 2)
    assert executor._plan.program.arena_bytes < 50_000


def test_a_buffer_too_small_for_the_blocks_is_refused():
    buffer, x = np.zeros(21 * 37, np.float16), np.zeros((1, 21), np.float16)
    weight = from_buffer(buffer, "FLOAT16", (21, 37))
    with refused(match="whole blocks"):
        aclnn.call("TransMatmulWeight", weight)
    assert weight.format == "ND"
    with refused(match="whole blocks"):
        aclnn.call("Mm", x, from_buffer(buffer, "FLOAT16", (21, 37), format="FRACTAL_NZ"), 0)


def test_a_blocked_weight_with_other_strides_is_not_implemented():
    weight = meta("FLOAT16", (16, 16), (32, 1), format="FRACTAL_NZ")
    with refused(UNSUPPORTED, "in FRACTAL_NZ as"):
        plan(A2, "Mm", meta("FLOAT16", (1, 16)), weight, meta("FLOAT16", (1, 16)), 0)


def quantised_product(chip, x, weight, scale, offset=None, group=0):
    return call(chip, "WeightQuantBatchMatmulV2", x, weight, scale, offset, None, None, None, group)


@pytest.mark.parametrize("dtype", ["INT8", "INT4"])
@pytest.mark.parametrize(("rows", "depth", "group"), [(1, 256, 32), (40, 96, 32), (3, 32, 0)])
def test_transposed_quantised_weights(dtype, rows, depth, group):
    x, scale = random(rows, depth, dtype="FLOAT16"), random(depth // 32, 75, dtype="FLOAT16")
    integers = np.random.default_rng(0).integers(-8, 8, (depth, 75))
    weight, scales = Placed(integers.astype(NUMPY[dtype]), TRANSPOSED), Placed(scale, TRANSPOSED)
    expected = wide(x) @ (integers * wide(scale).repeat(32, 0))
    assert_close(quantised_product(A2, x, weight.tensor, scales.tensor, group=group), expected)


def test_a_transposed_weight_may_lie_beyond_its_storage_shape():
    """ggml leaves the offset out of the storage's length."""
    weight = meta("INT4", (64, 8), (1, 64), 512, storage_shape=(512,))
    scale = meta("FLOAT16", (2, 8), (1, 2), 16, storage_shape=(16,))
    x, y = meta("FLOAT16", (1, 64)), meta("FLOAT16", (1, 8))
    assert plan(A2, "WeightQuantBatchMatmulV2", x, weight, scale, None, None, None, None, 32, y).workspace_size == 0


def test_scales_must_be_transposed_with_their_weight():
    x, weight, scale = random(1, 64, dtype="FLOAT16"), np.ones((8, 64), np.int8).T, random(2, 8, dtype="FLOAT16")
    with pytest.warns(match="reads antiquantScale as if it were too"):
        result = quantised_product(A2, x, weight, scale, group=32)
    assert_close(result, wide(x) @ wide(scale).reshape(8, 2).T.repeat(32, 0))


def test_calls_that_a_card_computes_otherwise_depart():
    a, ones = np.array([[1j]], np.complex64), np.ones((1, 1), np.float32)
    with pytest.warns(match="conjugate transpose"):
        assert aclnn.call("TriangularSolve", a, a, True, True)[0] == -1
    with pytest.warns(match="beta is 1e-08, which a card takes for 0"):
        assert aclnn.call("Addmm", ones * 1e9, ones, ones, 1e-8) == 1
    assert aclnn.call("Addmm", ones * 2**22, ones, ones, 2.0**-22) == 2


@pytest.mark.parametrize("is_transposed", [False, True])
def test_int4_packed_into_int32(is_transposed):
    x, scale = random(3, 24, dtype="FLOAT16"), random(16, dtype="FLOAT16")
    integers = np.random.default_rng(0).integers(-8, 8, (24, 16))
    nibbles = np.ascontiguousarray(integers.T if is_transposed else integers).astype(np.uint8) & 15
    words = (nibbles[:, ::2] | nibbles[:, 1::2] << 4).view(np.int32)
    assert_close(
        quantised_product(A2, x, words.T if is_transposed else words, scale), wide(x) @ (integers * wide(scale))
    )


@pytest.mark.parametrize("rows", [1, 40])
@pytest.mark.parametrize(
    ("chip", "dtype", "depth", "columns", "group", "is_transposed"),
    [
        (A2, "INT4", 256, 128, 128, False),
        (A3, "INT32", 192, 192, 64, False),
        (A2, "INT4", 70, 21, 0, True),
        (A2, "INT32", 72, 21, 0, True),
        (A2, "INT8", 37, 21, 0, False),
        (A2, "INT8", 37, 21, 0, True),
        (A2, "INT8", 128, 45, 64, False),
        (P310, "INT8", 37, 21, 0, True),
        (P310, "INT8", 150, 21, 64, True),
    ],
)
def test_blocked_quantised_weights(chip, dtype, depth, columns, group, is_transposed, rows):
    x, integers = random(rows, depth, dtype="FLOAT16"), np.random.default_rng(0).integers(-8, 8, (depth, columns), "i1")
    scale, offset = random(2, *([-(-depth // group)] if group else []), columns, dtype="FLOAT16")
    spread = [wide(each).repeat(group, 0)[:depth] if group else wide(each) for each in (scale, offset)]
    stored = integers.T if is_transposed else integers
    blocks = blocks_of(stored, padding=7, width=32 if dtype == "INT8" else 64).view(np.uint8)
    if dtype != "INT8":
        blocks = blocks[..., ::2] & 15 | blocks[..., 1::2] << 4
    shape, strides = (len(stored), stored.shape[1] // (8 if dtype == "INT32" else 1)), None
    if chip == P310:
        scale, offset = scale.T.copy(), offset.T.copy()
    elif is_transposed:
        shape, strides = shape[::-1], (1, shape[1])
    weight = from_buffer(blocks, dtype, shape, strides, format="FRACTAL_NZ")
    expected = wide(x) @ ((integers + spread[1]) * spread[0])
    assert_close(quantised_product(chip, x, weight, scale, offset, group), expected)


def test_an_offset_is_added_before_it_meets_an_infinity():
    x, ones = np.array([[np.inf, 1]], np.float16), np.ones(2, np.float16)
    weight = from_buffer(blocks_of(np.full((2, 2), 3, np.int8)), "INT8", (2, 2), format="FRACTAL_NZ")
    assert quantised_product(A2, x, weight, ones, -ones).tolist() == [[np.inf, np.inf]]


@pytest.mark.parametrize(
    ("chip", "printed"),
    [
        (A2, "1536 3072 0 1536 2048 4096 161002 161002"),
        (A950, "1536 161002 0 1536 2048 4096 161002 161002"),
        (A910, "1536 161002 0 361001 361001 361001 361001 361001"),
    ],
)
def test_the_sizes_of_blocked_weights(chip, printed):
    code = """
        from aclnn.toolkit.api import weights

        stored = {}
        weights.store_uint64 = stored.__setitem__

        def size(function, *arguments):
            try:
                function(*arguments, 8)
            except aclnn.AclnnError as error:
                return int(error.status)
            return stored.pop(8)

        print(*(size(weights.weight_size, shape) for shape in [(21, 37), (2, 21, 37), (0, 37)]), end=" ")
        calls = [((21, 37), 1), ((21, 37), 2), ((2, 21, 37), 2), ((0, 37), 1), ((21,), 1)]
        print(*(size(weights.weight_size_of_dtype, *arguments) for arguments in calls))
    """
    assert output_of(code, ACLNN_SOC=chip) == printed
