"""Which products go through panels, and that either way multiplies."""

from functools import reduce

import numpy as np
import pytest
from ir.benches import Bench, kinds, meta, program_of, run_on_cpu
from oracle import NUMPY

import aclnn
from aclnn.backends.cpu.target import host_target
from aclnn.core.dtypes import DType
from aclnn.ir import products, structure
from aclnn.ir.array import Array
from aclnn.ir.composites.convolution import Convolution, WeightGradient
from aclnn.ir.formulas import iota, where
from aclnn.ir.program import make_program
from aclnn.ir.windows import Window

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
        *[("plain", 255, 8), ("plain", 256, 12), ("across", 256, 4), ("plain", 2, 64)],
        *[("converted", 999, 12), ("converted across", 256, 4), ("masked", 256, 12), ("computed", 256, 4)],
    ],
)
def test_the_most_rows_of_a_thin_product(kind, length, most_rows):
    for rows in (most_rows, most_rows + 1):
        sides = meta(0, rows, 1, length), wide_side(kind, length)
        for left, right in (sides, sides[::-1]):
            assert products.is_thin(structure.contract(left, right, [2]).node) == (rows == most_rows)


@pytest.mark.parametrize("padding", [0, 1])
def test_patches_go_through_panels_for_two_filters(padding):
    for filters in (1, 2):
        x, weight = meta(0, 4, 8, 40, 40), meta(1, filters, 8, 3, 3)
        (sums,) = Convolution(x, weight, 1, (Window(3, 1, padding, padding),) * 2, (38 + 2 * padding,) * 2).lowered()
        assert kinds(program_of((meta(2, *sums.shape), sums))).endswith("Product" if filters == 1 else "Panel")


def never(product):
    return False


@pytest.mark.share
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


def _plain(bench, values, dtype, is_turned, gap):
    """With `gap` unused elements after each row in memory."""
    stored = values.swapaxes(-1, -2) if is_turned else values
    whole = bench.tensor(np.pad(stored, [(0, 0)] * (values.ndim - 1) + [(0, gap)], constant_values=77), dtype)
    inside = whole.sliced(-1, 0, stored.shape[-1])
    return inside.moved(-1, -2) if is_turned else inside


@pytest.mark.share(16)
@pytest.mark.values
@pytest.mark.parametrize("seed", range(200))
def test_plain_memory_is_read_and_written_where_it_lies(seed):
    """Around the edges of tiles, vectors, strips and runs. Nothing beside the target may change."""
    random, bench = np.random.default_rng(seed), Bench()
    dtype, wide = [("FLOAT", "FLOAT"), ("INT8", "INT32"), ("FLOAT", "FLOAT"), ("BF16", "FLOAT")][seed % 4]
    rows = int(random.choice([2, 5, 6, 7, 10, 16, 23, 140, 545]))
    length, columns = (int(random.choice([3, 16, 49, 64, 96, 128, 129, 256, 576 if rows < 99 else 80])) for _ in "kn")
    left, right, target = (
        _plain(bench, random.integers(-3, 4, (2, *shape)), of, random.random() < turned, int(random.choice([0, 0, 5])))
        for shape, of, turned in [
            ((rows, length), dtype, 0.3),
            ((length, columns), dtype, 0.5),
            ((rows, columns), wide, 0),
        ]
    )
    result = structure.matmul(left.to(DType[wide]), right.to(DType[wide]))
    if added := [None, (columns,), (2, 1, columns), (rows, 1)][int(random.integers(4))]:
        result += bench.tensor(random.integers(-3, 4, added), wide)
    bench.store(result, target)
    assert kinds(bench.check(is_thin=never)) == "Panel"


@pytest.mark.values
@pytest.mark.parametrize("length", [31, 64, 515])
def test_few_rows_of_bytes_along_the_sum_are_exact(length):
    random, bench = np.random.default_rng(length), Bench()
    left, right = (random.integers(-128, 128, shape) for shape in [(2, length), (length, 37)])
    left[0], right[:, 0], right[:, 1] = -128, -128, 127
    sides = _plain(bench, left, "INT8", False, 0), _plain(bench, right, "INT8", True, 3)
    bench.store(structure.matmul(*(side.to(DType.INT32) for side in sides)))
    assert kinds(bench.check()).endswith("Product")


@pytest.mark.values
@pytest.mark.parametrize("tiny", [1, 2.0**-56, 2.0**-68, 2.0**-130])
@pytest.mark.parametrize("orders", ["CC", "FF"])
def test_brain_floats_give_the_bits_of_their_floats(tiny, orders):
    """Also where an instruction for them would flush a term or a sum to zero."""
    if tiny < 2.0**-56 and not host_target().fuses_multiply_add:
        pytest.skip("a subnormal product is rounded by itself here")
    random = np.random.default_rng(0)
    sides = [random.standard_normal(shape) for shape in [(70, 261), (261, 90)]]
    sides[0][3] = np.copysign(np.maximum(abs(sides[0][3]), 1), sides[0][3]) * tiny
    sides[1][:, 80] = np.copysign(np.maximum(abs(sides[1][:, 80]), 1), sides[1][:, 80]) * tiny
    a, b = (np.asarray(x, NUMPY["BF16"], order) for x, order in zip(sides, orders, strict=True))
    bench = Bench()
    bench.store(structure.matmul(*(_placed(bench, x).to(DType.FLOAT) for x in (a, b))))
    run_on_cpu(make_program(bench.stores, (), 3, never), bench.memories)
    terms = a.astype("f8")[:, :, None] * b.astype("f8")
    expected = np.zeros((70, 90), "f4")
    for start in range(0, 261, 128):
        expected += reduce(lambda run, term: (run + term).astype("f4"), terms[:, start : start + 128].swapaxes(0, 1), 0)
    np.testing.assert_array_equal(bench.value(Array(bench.stores[0].target)), expected)


@pytest.mark.values
@pytest.mark.parametrize("orders", ["CC", "FF"])
def test_an_odd_number_of_brain_floats_underflows_with_its_sign(orders):
    if not host_target().fuses_multiply_add:
        pytest.skip("a subnormal product is rounded by itself here")
    a, b = np.full((70, 33), 2.0**-90), np.full((33, 90), 2.0**-90) * np.resize([1, -1], 90)
    bench, sides = Bench(), (np.asarray(x, NUMPY["BF16"], order) for x, order in zip((a, b), orders, strict=True))
    bench.store(structure.matmul(*(_placed(bench, x).to(DType.FLOAT) for x in sides)))
    run_on_cpu(make_program(bench.stores, (), 3, never), bench.memories)
    np.testing.assert_array_equal(np.signbit(bench.value(Array(bench.stores[0].target))), a @ b < 0)


def _placed(bench, x):
    return bench.tensor(x) if x.flags.c_contiguous else bench.tensor(x.T).moved(0, 1)


@pytest.mark.values
@pytest.mark.parametrize(("filters", "stride", "dtype"), [(70, 1, "FLOAT"), (17, 2, "DOUBLE"), (9, 1, "FLOAT")])
def test_patches_are_read_in_place(filters, stride, dtype):
    random, windows = np.random.default_rng(0), (Window(3, stride, 1, 1), Window(5, 1, 0, 2, 2))
    bench, counts = Bench(random), (-(-13 // stride), 24)
    shapes = (2, 11, 13, 30), (filters, 11, 3, 5), (2, filters, *counts)
    x, weight, gradient = (bench.tensor(random.integers(-3, 4, shape), dtype) for shape in shapes)
    for composite in Convolution(x, weight, 1, windows, counts), WeightGradient(x, gradient, 1, windows):
        bench.store(*composite.lowered())
    assert kinds(bench.check(is_thin=never)).count("Panel") == 2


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
