"""Solves and factorisations, against LAPACK, on matrices that take a block several turns."""

import numpy as np
import pytest
from buffers import Layout, Placed
from oracle import NUMPY
from twins import run_on_gpu

pytestmark = pytest.mark.usefixtures("gpu")
both_kinds = pytest.mark.parametrize("dtype", ["DOUBLE", "COMPLEX128"])


def matrices(dtype, *shape):
    real, imaginary = np.random.default_rng(0).normal(size=(2, *shape))
    return (real + 1j * imaginary if "COMPLEX" in dtype else real).astype(NUMPY[dtype])


def results(name, dtype, inputs, options, *shapes):
    outs = [Placed.blank(dtype, shape) for shape in shapes]
    given = [Placed(x, Layout((0, 2, 1), (1, -1, 2))).tensor for x in inputs]
    run_on_gpu(name, *given, *options, *(out.tensor for out in outs))
    return [out.read() for out in outs]


def assert_near(actual, expected, tolerance=1e-11):
    np.testing.assert_allclose(actual, expected, rtol=0, atol=tolerance * np.abs(expected).max())


def adjoint(x):
    return x.conj().swapaxes(-1, -2)


@both_kinds
@pytest.mark.parametrize(("rows", "columns"), [(5, 70), (45, 3)])
def test_triangular_solve(dtype, rows, columns):
    a, b = matrices(dtype, 1, rows, rows) + 9 * np.eye(rows), matrices(dtype, 3, rows, columns)
    x, _ = results("TriangularSolve", dtype, [b, a], [False, False, False], b.shape, (3, rows, rows))
    assert_near(x, np.linalg.solve(np.tril(a), b))


@both_kinds
def test_inverse_and_determinant(dtype):
    x = matrices(dtype, 5, 35, 35) * np.array([1, 1e200, 1e-200, 1, 1])[:, None, None]
    x[3, :, 7], x[4, 0, 0] = 0, 0  # singular, and in need of a swap
    (inverse,) = results("Inverse", dtype, [x], [], x.shape)
    assert np.isnan(inverse[3]).all()
    for number in (0, 1, 2, 4):
        assert_near(inverse[number], np.linalg.inv(x[number]))
    for found, expected in zip(results("Slogdet", dtype, [x], [], (5,), (5,)), np.linalg.slogdet(x), strict=True):
        np.testing.assert_allclose(found.real, expected.real, rtol=1e-11)
        np.testing.assert_allclose(found.imag, expected.imag, rtol=1e-10)


def test_cholesky():
    x = matrices("FLOAT", 4, 40, 90)
    x = x @ adjoint(x)
    x[1, 39, 39] = 0
    (factor,) = results("LinalgCholesky", "FLOAT", [x], [False], x.shape)
    assert np.isnan(factor[1]).all()
    assert_near(factor[[0, 2, 3]], np.linalg.cholesky(x[[0, 2, 3]].astype("f8")), 1e-6)


@both_kinds
@pytest.mark.parametrize(("rows", "columns", "is_full"), [(300, 5, False), (11, 40, False), (35, 9, True)])
def test_qr_has_lapacks_signs(dtype, rows, columns, is_full):
    x = matrices(dtype, 2, rows, columns) * np.array([1, 1e250])[:, None, None]
    expected = np.linalg.qr(x, "complete" if is_full else "reduced")
    found = results("LinalgQr", dtype, [x], [int(is_full)], *(each.shape for each in expected))
    for factors, wanted in zip(found, expected, strict=True):
        assert_near(factors[0], wanted[0])
        assert_near(factors[1], wanted[1])


@pytest.mark.parametrize(
    ("dtype", "rows", "columns", "is_full"),
    [("DOUBLE", 37, 19, False), ("DOUBLE", 1, 1, False), ("COMPLEX128", 6, 35, True), ("COMPLEX128", 9, 4, True)],
)
def test_svd(dtype, rows, columns, is_full):
    x, count = matrices(dtype, 4, rows, columns), min(rows, columns)
    x[1], x[2], x[3] = 1, 0, x[3] * 1e-250
    shapes = (4, count), (4, rows, rows if is_full else count), (4, columns, columns if is_full else count)
    for matrix, sigma, u, v in zip(x, *results("Svd", dtype, [x], [is_full, True], *shapes), strict=True):
        assert_near(sigma, np.linalg.svd(matrix, compute_uv=False))
        assert_near(u[:, :count] * sigma @ v[:, :count].T, matrix)
        for vectors in (u, v):
            assert_near(adjoint(vectors) @ vectors, np.eye(vectors.shape[1]))
