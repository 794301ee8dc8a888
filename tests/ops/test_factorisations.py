"""Singular vectors, which are not unique and so have no table of values."""

import numpy as np
import pytest
from table_runs import assert_close

import aclnn


@pytest.mark.parametrize("is_full", [False, True])
@pytest.mark.parametrize(("shape", "dtype"), [((2, 5, 3), "f4"), ((3, 5), "c16"), ((3, 0), "f4")])
def test_singular_vectors_are_orthonormal_and_give_the_matrix_back(shape, dtype, is_full):
    real, imaginary = np.random.default_rng(0).normal(size=(2, *shape))
    x = (real + 1j * imaginary if dtype == "c16" else real).astype(dtype)
    sigma, u, v = aclnn.call("Svd", x, is_full, True)
    count = min(shape[-2:])
    assert_close((u[..., :count] * sigma[..., None, :]) @ v[..., :count].swapaxes(-1, -2), x)
    for vectors, length in zip((u, v), shape[-2:], strict=True):
        products = vectors.conj().swapaxes(-1, -2) @ vectors
        assert_close(products, np.broadcast_to(np.eye(length if is_full else count), products.shape))


@pytest.mark.parametrize("bad", [np.inf, np.nan])
def test_a_matrix_that_is_not_finite_spoils_only_its_own_results(bad):
    x = np.stack([np.diag([3.0, 2.0, 1.0])] * 2)
    x[0, 0, 0] = bad
    sigma, u, v = aclnn.call("Svd", x)
    assert all(np.isnan(result[0]).all() for result in (sigma, u, v))
    assert_close(sigma[1], np.array([3.0, 2.0, 1.0]))
