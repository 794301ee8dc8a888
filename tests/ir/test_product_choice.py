"""Which products get a kernel of our own, and what is copied for those that go to BLAS."""

import numpy as np
import pytest
from ir.benches import Bench, kinds, meta, program_of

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


@pytest.mark.parametrize(
    ("left", "right", "expected"),
    [
        (meta(0, 4, 5), meta(1, 5, 6), "LibraryCall"),
        (meta(0, 4, 5, strides=(1, 4)), meta(1, 5, 6, strides=(9, 1)), "LibraryCall"),
        (meta(0, 3, 4, 5), meta(1, 3, 5, 6), "LibraryCall"),
        (meta(0, 4, 5, strides=(4, 1)), meta(1, 5, 6), "Map LibraryCall"),
        (meta(0, 4, 5, strides=(1, 3)), meta(1, 5, 6), "Map LibraryCall"),
        (meta(0, 4, 5, strides=(10, 2)), -meta(1, 5, 6), "Map Map LibraryCall"),
    ],
)
def test_blas_reads_in_place_what_it_can(left, right, expected):
    value = structure.matmul(left, right)
    assert kinds(program_of((meta(2, *value.shape), value), is_thin=lambda product: False)) == expected


@pytest.mark.parametrize("strides", [(10, 2), (2, 8)])
def test_a_copy_for_blas_keeps_the_grain(strides):
    value = structure.matmul(-meta(0, 4, 5, strides=strides), meta(1, 5, 6))
    copy, _ = program_of((meta(2, 4, 6), value), is_thin=lambda product: False).passes
    assert [axis.strides for axis in copy.nest] == [(1, 2)]


def test_the_last_axis_of_a_result_is_the_last_of_the_librarys():
    sides = meta(0, 2, 1, 4, 5), meta(1, 1, 3, 1, 5)
    for left, right in (sides, sides[::-1]):
        value = structure.contract(left, right, [3])
        _, copy = program_of((meta(2, *value.shape), value), is_thin=lambda product: False).passes
        assert copy.nest[-1].strides == (1, 1)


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
    np.testing.assert_array_equal(bench.value(Array(products.as_library_call(product.node))), expected)
    thin, wide = map(Array, products.thin_and_wide(product.node))
    assert thin.size <= wide.size and thin.node.strides[product.node.axes[-1]] == 1
    np.testing.assert_array_equal(bench.value(structure.contract(thin, wide, product.node.axes)), expected)
