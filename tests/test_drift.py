"""Long sums and products stay close to the exact result, along every kind of axis."""

import drift
import numpy as np
import pytest
from drift import BF16, C64, C128, F16, F32, F64, KINDS, assert_within, values, wide

import aclnn

pytestmark = pytest.mark.values

LAYOUTS = {
    "whole": ((300_007,), [0]),
    "innermost": ((3, 40_001), [1]),
    "narrow columns": ((100_003, 2), [0]),
    "wide columns": ((1001, 131), [0]),
    "middle": ((5, 2003, 7), [1]),
    "several": ((150, 2, 301), [0, 2]),
    "short runs": ((5001, 2, 10), [0, 2]),
    "small": ((3001, 5), [0]),
}
ONE_AXIS = [name for name, (_, axes) in LAYOUTS.items() if len(axes) == 1]
MAIN = ["whole", "narrow columns"]


def run(name, *arguments):
    aclnn.plan(name, *arguments).run()


def cases(layouts, *other_dtypes):
    return [(layout, F32) for layout in layouts] + [(layout, dtype) for layout in MAIN for dtype in other_dtypes]


@pytest.mark.parametrize(("layout", "dtype"), cases(LAYOUTS, F64, C64, C128))
def test_sums(layout, dtype):
    shape, axes = LAYOUTS[layout]
    for kind in KINDS:
        drift.check_sum(run, values(kind, shape, dtype), axes)


def test_sums_of_strided_and_broadcast_views():
    x = values("constant", (200_001,), F32)
    drift.check_sum(run, x[::-5], [0])
    drift.check_sum(run, np.broadcast_to(x[:3], (50_000, 3)), [0])


def test_sums_of_more_columns_than_a_task_keeps():
    drift.check_sum(run, values("offset", (70, 8300), F32), [0])


@pytest.mark.parametrize("dtype", [F16, BF16])
def test_narrow_floats_round_once(dtype):
    x = values("constant", (100_003, 2), dtype)
    assert_within(drift.summed(run, x, [0]), wide(x).sum(0), 0.51)
    x = values("near one", (20_003, 2), dtype)
    assert_within(drift.multiplied(run, x, 0), wide(x).prod(0), 0.51)


def test_the_mean_down_ten_million_rows():
    mean = aclnn.call("Mean", np.full((10**7, 2), 0.1, F32), [0], False, "FLOAT")
    assert_within(mean, np.full(2, F32(0.1), F64), 2)


def test_the_product_of_five_million_values_near_one():
    x = values("near one", (5_000_000,), F32)
    assert_within(np.asarray(aclnn.prod(x)), wide(x).prod(), 1)


@pytest.mark.parametrize(("layout", "dtype"), cases(ONE_AXIS, F64, C64, C128))
def test_products(layout, dtype):
    shape, (axis,) = LAYOUTS[layout]
    drift.check_product(run, values("near one", shape, dtype), axis)


@pytest.mark.parametrize("length", [14, 2500, 60_000])
@pytest.mark.parametrize("dtype", [F32, F64])
def test_special_values(dtype, length):
    drift.check_special_sums(run, dtype, length)
    drift.check_special_products(run, dtype, length)


@pytest.mark.parametrize("dtype", [F16, BF16, F32, F64])
def test_only_the_result_of_a_product_overflows(dtype):
    drift.check_factors_that_cancel(run, dtype, 20_000)


@pytest.mark.parametrize("length", [32, 200])
def test_many_short_products_of_which_some_leave_the_range(length):
    x = values("near one", (70_000 // length, length), F32)
    expected = wide(x).prod(1)
    x[1], x[2, :16], x[2, 16:32], x[2, 32:] = np.tile([2.0**120, 2.0**-120], length // 2), 2.0**-140, 2.0**127, 1
    x[2, 0], x[3, 5], x[4, 7] = 2.0**100, -0.0, np.inf
    x[2, 1] = 2.0**-110
    expected[1:5] = 1, 2.0**62, 0, np.inf
    actual = drift.multiplied(run, x, 1)
    assert actual[1:5].tolist() == expected[1:5].tolist() and np.signbit(actual[3])
    assert_within(actual[5:], expected[5:], 0.51)


def test_a_complex_product_whose_factors_cancel():
    assert aclnn.prod(np.tile(C64([2j, -0.5j]), 10_000)) == 1


@pytest.mark.parametrize("layout", MAIN)
def test_norms_and_log_sum_exp(layout):
    shape, axes = LAYOUTS[layout]
    x = values("constant", shape, F32)
    assert_within(aclnn.call("Norm", x, 2.0, axes, False), np.sqrt(drift.exact_sum(wide(x) ** 2, axes)), 2)
    x[-1] = 3
    assert_within(aclnn.call("LogSumExp", x, axes, False), np.log(drift.exact_sum(np.exp(wide(x)), axes)), 2)


def test_rows():
    drift.check_rows(run, (2, 60_001))


def test_group_norm():
    x, gamma = values("constant", (1, 4, 30_000), F32), np.ones(4, F32)
    _, mean, _ = aclnn.call("GroupNorm", x, gamma, gamma, 1, 4, 30_000, 2, 1e-5)
    assert_within(mean, wide(x[0, 0, 0]), 2)


def test_average_pooling():
    x = values("constant", (1, 2, 300, 300), F32)
    assert_within(aclnn.call("AvgPool2d", x, [300, 300], [300, 300], [0, 0], False, True, 0, 0), wide(x.flat[0]), 4)


@pytest.mark.parametrize(("shape", "axis"), [((50_001,), 0), ((10_001, 5), 0)])
def test_running_folds(shape, axis):
    drift.check_running_folds(run, shape, axis)


def test_a_running_product_after_a_zero():
    drift.check_running_product_after_a_zero(run)


@pytest.mark.parametrize(("rows", "length", "columns"), [(1, 50_001, 5), (3, 20_001, 6)])
def test_matrix_products_with_few_rows(rows, length, columns):
    drift.check_matrix_product(run, rows, length, columns)


@pytest.mark.parametrize("layout", MAIN)
def test_the_same_bits_for_any_number_of_threads(layout, set_threads):
    shape, axes = LAYOUTS[layout]
    x, results = values("near one", shape, F32), set()
    for threads in 1, 2, 5:
        set_threads(threads)
        results.add(drift.summed(run, x, axes).tobytes() + drift.multiplied(run, x, *axes).tobytes())
    assert len(results) == 1
