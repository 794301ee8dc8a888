"""Which products go through panels, and that either way multiplies."""

import numpy as np
import pytest
from ir.benches import Bench, kinds, meta, program_of

import aclnn
from aclnn.core.dtypes import DType
from aclnn.ir import products, structure
from aclnn.ir.array import Array
from aclnn.ir.formulas import iota, where

COLUMNS = 1024


def wide_side(kind, length):
    strides = (1, 1, COLUMNS) if "across" in kind else None
    x = meta(1, 1, COLUMNS, length, dtype="FLOAT16" if "converted" in kind else "FLOAT", strides=strides)
    x = x.to(DType.FLOAT)
    if kind == "masked":
        return where(iota(x.shape, 0) > 0, 0, x).flipped(1)
    return iota(x.shape, 2).to(DType.FLOAT) if kind == "computed" else x


@pytest.mark.parametrize(
    ("kind", "length", "most_rows"),
    [
        *[("plain", 255, 8), ("plain", 256, 32), ("across", 256, 10), ("plain", 2, 64)],
        *[("converted", 999, 64), ("converted across", 256, 21), ("masked", 256, 64), ("computed", 256, 21)],
    ],
)
def test_the_most_rows_of_a_thin_product(kind, length, most_rows):
    for rows in (most_rows, most_rows + 1):
        sides = meta(0, rows, 1, length), wide_side(kind, length)
        for left, right in (sides, sides[::-1]):
            assert products.is_thin(structure.contract(left, right, [2]).node) == (rows == most_rows)


def never(product):
    return False


@pytest.mark.parametrize(
    ("rows", "length", "columns", "dtype"),
    [(265, 129, 257, "FLOAT"), (7, 256, 113, "FLOAT"), (530, 3, 17, "FLOAT"), (13, 130, 300, "DOUBLE")],
)
@pytest.mark.parametrize("seed", range(3))
def test_panels_take_any_layout_in_one_pass(rows, length, columns, dtype, seed):
    random = np.random.default_rng(seed)
    bench, shapes = Bench(random), [(2, rows, length), (2, length, columns), (columns,)]
    left, right, bias = (bench.tensor(random.integers(-3, 4, shape), dtype) for shape in shapes)
    bench.store(structure.matmul(-left, right) + bias)
    assert kinds(bench.check(is_thin=never)) == "Panel"


@pytest.mark.values
@pytest.mark.parametrize(
    ("rows", "length", "columns", "dtype"),
    [(13, 1031, 70, "INT8"), (70, 6, 13, "INT8"), (2, 515, 70, "INT8"), (13, 131, 70, "INT32")],
)
@pytest.mark.parametrize("seed", range(2))
def test_integer_products_are_exact(rows, length, columns, dtype, seed):
    random = np.random.default_rng(seed)
    bench, values = Bench(random), [random.integers(-128, 128, size) for size in [(rows, length), (length, columns)]]
    values[0][0], values[1][:, 0], values[1][:, 1] = -128, -128, 127
    left, right = (bench.tensor(each, dtype).to(DType.INT32) for each in values)
    bench.store(structure.matmul(left, right))
    assert kinds(bench.check(is_thin=lambda _: rows == 2)).endswith("Product" if rows == 2 else "Panel")


def test_panels_sum_in_runs_of_128_whatever_the_machine():
    random = np.random.default_rng(0)
    a, b = (random.integers(-2047, 2048, shape).astype("f4") for shape in [(70, 300), (300, 90)])  # exact products
    terms = a[:, :, None] * b
    expected = sum(terms[:, start : start + 128].cumsum(1, "f4")[:, -1] for start in range(0, 300, 128))
    np.testing.assert_array_equal(aclnn.call("Mm", a, b, 0), expected)


def test_the_thin_side_is_made_plain():
    wide = meta(1, 3, 5, 60)
    (kernel,) = program_of((meta(2, 3, 4, 60), structure.matmul(meta(0, 3, 4, 5), wide))).passes
    sizes = [[axis.size for axis in nest] for nest in (kernel.nest, kernel.rows, kernel.columns, kernel.inner)]
    assert sizes == [[3], [4], [60], [5]]
    for thin in (-meta(0, 3, 4, 5), meta(0, 3, 4, 5, strides=(20, 1, 4))):
        assert kinds(program_of((meta(2, 3, 4, 60), structure.matmul(thin, wide)))) == "Map Product"


@pytest.mark.parametrize("seed", range(60))
def test_either_way_keeps_the_meaning(seed):
    random = np.random.default_rng(seed)
    bench, sizes = Bench(random), random.integers(2, 5, 5)
    roles = random.permutation([3, *random.integers(0, 4, 4)])  # left's alone, right's alone, batch, summed
    left, right = (bench.tensor(random.integers(-3, 4, np.where(roles == n, 1, sizes)), "FLOAT") for n in (1, 0))
    product = structure.contract(-left if seed % 2 else left, right, np.flatnonzero(roles == 3).tolist())
    expected = bench.value(product)
    thin, wide = map(Array, products.thin_and_wide(product.node))
    assert thin.size <= wide.size and thin.node.strides[product.node.axes[-1]] == 1
    np.testing.assert_array_equal(bench.value(structure.contract(thin, wide, product.node.axes)), expected)
