"""Long folds on inputs that expose drift. `run(name, *arguments)` computes on the CPU or on a GPU.

Errors are counted in units of the dtype's epsilon, against NumPy in a wider type.
"""

import math

import ml_dtypes
import numpy as np
import pytest

F16, BF16, F32, F64, C64, C128 = np.float16, ml_dtypes.bfloat16, np.float32, np.float64, np.complex64, np.complex128
KINDS = "constant", "near one", "offset", "alternating", "huge first"

# A fold of 16 terms in turn is off by at most 7.5 epsilons, which "huge first" comes close to.
SUM_BOUND = 8


def wide(x):
    if np.finfo(np.longdouble).nmant <= 52 and x.dtype in (F64, C128):
        pytest.skip("NumPy has nothing wider than DOUBLE here")
    return x.astype({F64: np.longdouble, C64: C128, C128: np.clongdouble}.get(x.dtype.type, F64))


def values(kind, shape, dtype):
    random, size, epsilon = np.random.default_rng(7), math.prod(shape), float(ml_dtypes.finfo(dtype).eps)
    noise = random.standard_normal(size)
    if np.dtype(dtype).kind == "c":
        noise = noise + 1j * random.standard_normal(size)
    made = {
        "constant": lambda: np.full(size, 0.1),
        # The spread at which the product of two of them lies just off a tie.
        "near one": lambda: 1 + noise * min(math.sqrt(epsilon) / 8, 2e-3),
        "offset": lambda: 1e4 + noise,
        "alternating": lambda: np.resize([100, -100], size) + noise,
        "huge first": lambda: np.where(np.arange(size) < 2, 4 / epsilon, abs(noise)),
    }
    return made[kind]().astype(dtype).reshape(shape)


def assert_within(actual, exact, epsilons, scale=None):
    error = abs(actual.astype(exact.dtype) - exact) / abs(exact if scale is None else scale)
    assert np.max(error) / float(ml_dtypes.finfo(actual.dtype).eps) <= epsilons


def exact_sum(x, axes):
    """With the axes last, where NumPy adds in pairs."""
    last = tuple(range(-len(axes), 0))
    return np.ascontiguousarray(np.moveaxis(x, axes, last)).sum(last)


def without(x, axes):
    return np.empty([size for axis, size in enumerate(x.shape) if axis not in axes], x.dtype)


def summed(run, x, axes):
    run("ReduceSum", x, list(axes), False, x.dtype, out := without(x, axes))
    return out


def multiplied(run, x, axis):
    run("ProdDim", x, axis, False, x.dtype, out := without(x, [axis]))
    return out


def check_sum(run, x, axes):
    assert_within(summed(run, x, axes), exact_sum(wide(x), axes), SUM_BOUND, exact_sum(abs(wide(x)), axes))


def check_product(run, x, axis):
    # The reference for DOUBLE has only 11 more bits, and drifts itself.
    assert_within(multiplied(run, x, axis), wide(x).prod(axis), 2)


def _lines(rows, length, filler, dtype):
    """Each row's values go first, in the middle and last."""
    x = np.full((len(rows), length), filler, dtype)
    x[:, [0, length // 2, -1]] = rows
    return x


def _assert_identical(actual, expected):
    expected = np.array(expected, actual.dtype).astype(F64)
    np.testing.assert_array_equal(actual.astype(F64), expected)
    np.testing.assert_array_equal(np.signbit(actual.astype(F64))[expected == 0], np.signbit(expected)[expected == 0])


def _both_ways(fold, x, expected):
    _assert_identical(fold(x, 1), expected)
    _assert_identical(fold(np.ascontiguousarray(x.T), 0), expected)


def check_special_sums(run, dtype, length):
    inf, nan, info = math.inf, math.nan, ml_dtypes.finfo(dtype)
    most, least = float(info.max), float(info.smallest_subnormal)
    rows, expected = zip(
        ([inf, 1, 1], inf),
        ([1, 1, -inf], -inf),
        ([inf, 1, -inf], nan),
        ([1, nan, 1], nan),
        ([most, most, 1], inf),
        ([-most, 1, 1], -most),
        ([least, least, least], 3 * least),
        ([1, -0.0, -1], 0.0),
        strict=True,
    )
    _both_ways(lambda x, axis: summed(run, x, [axis]), _lines(rows, length, 0, dtype), expected)


def check_special_products(run, dtype, length):
    inf, nan, info = math.inf, math.nan, ml_dtypes.finfo(dtype)
    most, least, large = float(info.max), float(info.smallest_subnormal), 2.0 ** (info.maxexp - 2)
    rows, expected = zip(
        ([inf, -2, 1], -inf),
        ([inf, 1, 0], nan),
        ([1, nan, 0], nan),
        ([3, -0.0, 5], -0.0),
        ([-3, 0.0, -5], 0.0),
        ([most, 1, 1], most),
        ([most, -2, 1], -inf),
        ([least, 3, 1], 3 * least),
        ([least, -0.25, 1], -0.0),
        ([large, large, 1 / large], large),
        ([1 / large, 1 / large, large], 1 / large),
        ([most, most, 0], 0.0),
        strict=True,
    )
    _both_ways(lambda x, axis: multiplied(run, x, axis), _lines(rows, length, 1, dtype), expected)


def check_factors_that_cancel(run, dtype, length):
    """Every other factor is large, so each lane alone would overflow or underflow. `length` is even."""
    large = 2.0 ** (15 if dtype is BF16 else ml_dtypes.finfo(dtype).maxexp - 2)
    x = np.tile(np.array([[2, 0.5], [large, 1 / large], [2, 2], [0.5, 0.5]], dtype), length // 2)
    _both_ways(lambda x, axis: multiplied(run, x, axis), x, [1, 1, math.inf, 0])


def check_running_folds(run, shape, axis):
    for kind in KINDS:
        x = values(kind, shape, F32)
        run("Cumsum", x, axis, x.dtype, out := np.empty_like(x))
        assert_within(out, wide(x).cumsum(axis), 1, abs(wide(x)).cumsum(axis))
    x = values("near one", shape, F32)
    run("Cumprod", x, axis, x.dtype, out)
    assert_within(out, wide(x).cumprod(axis), 1)


def check_running_product_after_a_zero(run):
    x = np.full(600, 1e30, F32)
    x[1] = 0
    run("Cumprod", x, 0, x.dtype, out := np.empty_like(x))
    _assert_identical(out, [x[0]] + [0] * 599)


def check_rows(run, shape):
    gamma, statistic = np.ones(shape[1], F32), np.empty((shape[0], 1), F32)
    for kind in KINDS:
        x = values(kind, shape, F32)
        out, exact, mean = np.empty_like(x), wide(x), np.empty_like(statistic)
        run("RmsNorm", x, gamma, 1e-5, out, statistic)
        assert_within(statistic, ((exact * exact).mean(1, keepdims=True) + 1e-5) ** -0.5, SUM_BOUND)
        run("LayerNorm", x, shape[1:], gamma, 0 * gamma, 1e-5, out, mean, statistic)
        assert_within(mean, exact.mean(1, keepdims=True), SUM_BOUND, abs(exact).mean(1, keepdims=True))
        assert_within(statistic, (exact.var(1, keepdims=True) + 1e-5) ** -0.5, SUM_BOUND)
    x = np.full(shape, math.log(0.1), F32)
    x[:, -1] = 0
    run("Softmax", x, 1, out)
    assert_within(out, np.exp(wide(x)) / np.exp(wide(x)).sum(1, keepdims=True), SUM_BOUND)


def check_matrix_product(run, rows, length, columns, dtype=F32):
    for kind in "constant", "offset":
        left, right = values(kind, (rows, length), dtype), values(kind, (length, columns), dtype)
        exact = (wide(left)[:, None] * np.ascontiguousarray(wide(right).T)).sum(-1)
        for laid_out in right, np.asfortranarray(right):
            run("Mm", left, laid_out, out := np.empty((rows, columns), dtype), 0)
            assert_within(out, exact, 16)  # the tables' tolerance; a product also adds a hundred terms and more in turn
