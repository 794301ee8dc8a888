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
