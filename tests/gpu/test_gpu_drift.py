"""Long sums and products stay close to the exact result on a GPU."""

import drift
import numpy as np
import pytest
from drift import C64, F16, F32, F64, values
from twins import run_on_gpu

import aclnn
from aclnn.backends.cuda import reduce_loops

pytestmark = pytest.mark.usefixtures("gpu")


@pytest.fixture(autouse=True)
def few_parts(monkeypatch):
    """So that a thread takes many terms in turn, as it does of a much larger tensor."""
    monkeypatch.setattr(reduce_loops, "_ENOUGH_THREADS", 512)


def run(name, *arguments):
    def tensor(x):
        strides = [stride // x.itemsize for stride in x.strides]
        return aclnn.Tensor.from_buffer(x.ravel("K"), x.dtype, x.shape, strides)

    run_on_gpu(name, *(tensor(each) if isinstance(each, np.ndarray) else each for each in arguments))


@pytest.mark.parametrize("dtype", [F32, F64, C64])
@pytest.mark.parametrize("shape", [(200_003,), (30_001, 4)])
def test_sums_and_products(shape, dtype):
    drift.check_sum(run, values("constant", shape, dtype), [0])
    drift.check_product(run, values("near one", shape, dtype), 0)


@pytest.mark.parametrize("dtype", [F32, F64])
def test_special_values(dtype):
    drift.check_special_sums(run, dtype, 600)
    drift.check_special_products(run, dtype, 600)


@pytest.mark.parametrize("dtype", [F16, F32, F64])
def test_only_the_result_of_a_product_overflows(dtype):
    drift.check_factors_that_cancel(run, dtype, 4000)


def test_rows():
    drift.check_rows(run, (1, 40_000))


def test_running_folds():
    drift.check_running_folds(run, (1001,), 0)
    drift.check_running_product_after_a_zero(run)


def test_matrix_products():
    drift.check_matrix_product(run, 2, 20_000, 4)
