"""Casts to and from FRACTAL_NZ, with padding and several strips."""

import numpy as np
import pytest
from harness import plan
from oracle import A2, A950, NUMPY
from table_runs import assert_close

import aclnn

NZ = "FRACTAL_NZ"


def blocked(chip, matrix, dtype, width):
    """The tensor, and its memory."""
    *batch, rows, columns = matrix.shape
    memory = np.full((*batch, -(-columns // width), -(-rows // 16), 16, width), 7, matrix.dtype)
    tensor = aclnn.Tensor.from_buffer(memory, dtype, matrix.shape, format=NZ, storage_shape=memory.shape)
    plan(chip, "NpuFormatCast", matrix, tensor).run()
    return tensor, memory


@pytest.mark.parametrize(
    ("chip", "dtype", "shape", "width"),
    [
        (A950, "BF16", (21, 37), 16),
        (A2, "INT8", (2, 21, 37), 32),
        (A2, "FLOAT", (21, 37), 16),
        (A950, "FLOAT", (32, 24), 8),
    ],
)
def test_there_and_back(chip, dtype, shape, width):
    matrix = np.random.default_rng(0).integers(8, 100, shape).astype(NUMPY[dtype])
    tensor, memory = blocked(chip, matrix, dtype, width)
    row, column = np.indices(shape[-2:])
    assert np.array_equal(memory[..., column // width, row // 16, row % 16, column % width], matrix)
    assert np.count_nonzero(memory) == matrix.size
    restored = np.zeros_like(matrix)
    plan(chip, "NpuFormatCast", tensor, restored).run()
    assert np.array_equal(restored, matrix)


def test_a_linear_layer_with_a_transposed_blocked_weight():
    weight, x = (np.random.default_rng(rows).normal(size=(rows, 37)).astype("f2") for rows in (21, 3))
    _, memory = blocked(A2, weight, "FLOAT16", 16)
    transposed = aclnn.Tensor.from_buffer(memory, "FLOAT16", (37, 21), (1, 37), format=NZ, storage_shape=memory.shape)
    out = np.zeros((3, 21), "f2")
    plan(A2, "MatmulWeightNz", x, transposed, out, 0).run()
    assert_close(out, x.astype("f8") @ weight.T.astype("f8"))


def cast(chip, source, dtype, format, storage):
    memory = np.full(storage, 7, NUMPY[dtype])
    target = aclnn.Tensor.from_buffer(memory, dtype, source.shape, format=format, storage_shape=storage)
    plan(chip, "NpuFormatCast", source, target).run()
    return target, memory


@pytest.mark.parametrize(
    ("plain", "format", "storage"),
    [
        ("NCHW", "NC1HWC0", (18, 2, 2, 3, 16)),
        ("NHWC", "NC1HWC0", (18, 2, 2, 3, 16)),
        ("NCHW", "FRACTAL_Z", (12, 2, 16, 16)),
        ("HWCN", "FRACTAL_Z", (12, 2, 16, 16)),
        ("NDHWC", "NDC1HWC0", (18, 4, 2, 2, 3, 16)),
        ("NCDHW", "FRACTAL_Z_3D", (48, 2, 16, 16)),
    ],
)
def test_images_there_and_back(plain, format, storage):
    shape = tuple({"N": 18, "C": 20, "D": 4, "H": 2, "W": 3}[letter] for letter in plain)
    image = np.random.default_rng(0).integers(8, 2000, shape).astype("f2")
    target, memory = cast(
        A2, aclnn.Tensor.from_buffer(image, "FLOAT16", shape, format=plain), "FLOAT16", format, storage
    )
    n, c, d, h, w = (np.indices(shape)[plain.index(letter)] if letter in plain else 0 for letter in "NCDHW")
    plane = ((d * 2 + c // 16) * 2 + h) * 3 + w
    found = memory.reshape(18, -1, 16)[n, plane, c % 16] if "C1" in format else memory[plane, n // 16, n % 16, c % 16]
    assert np.array_equal(found, image) and np.count_nonzero(memory) == image.size
    restored = np.zeros_like(image)
    plan(A2, "NpuFormatCast", target, aclnn.Tensor.from_buffer(restored, "FLOAT16", shape, format=plain)).run()
    assert np.array_equal(restored, image)


def test_the_950_names_the_width_and_ignores_strides():
    matrix = np.arange(21 * 37, dtype="i4").reshape(21, 37)
    with pytest.warns(aclnn.AclnnWarning, match="as if it were contiguous"):
        _, memory = cast(A950, matrix.T, "INT32", NZ, (3, 3, 16, 8))
    assert np.array_equal(memory[0, 0, 1], range(21, 29))
    target, memory = cast(A950, matrix, "INT32", "FRACTAL_NZ_C0_32", (2, 2, 16, 32))
    assert np.array_equal(memory[1, 1, 2, :6], [*matrix[18, 32:], 0])
    assert np.array_equal(cast(A950, target, "INT32", "ND", matrix.shape)[1], matrix)


@pytest.mark.parametrize(("chip", "width"), [(A2, 64), (A950, 16), (A950, 32)])
def test_nibbles_are_packed_into_strips(chip, width):
    values = np.random.default_rng(0).integers(-8, 8, (21, 70), np.int32)
    memory = np.full((-(-70 // width), 2, 16, width // 2), 7, "u1")
    out = aclnn.Tensor.from_buffer(memory, "INT4", (21, 70), format=NZ, storage_shape=(*memory.shape[:3], width))
    plan(chip, "ConvertWeightToINT4Pack", values, out).run()
    row, column = np.indices(values.shape)
    pairs = memory[column // width, row // 16, row % 16, column % width // 2]
    assert np.array_equal(pairs >> column % 2 * 4 & 15, values & 15) and not memory[:, 1, 5:].any()
