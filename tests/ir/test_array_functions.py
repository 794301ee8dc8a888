"""What operators write their formulas with builds graphs that mean what NumPy's same words do."""

import operator

import numpy as np
import pytest
from ir.benches import Bench, meta

from aclnn.core.dtypes import DType
from aclnn.ir import formulas, graph, structure
from aclnn.ir.array import computed_in, full, identity
from aclnn.ir.graph import Op

LEFT, RIGHT = np.array([[1, 2, 3], [6, 5, 4]]), np.array([3, 2, 1])
COMPLEX = np.array([1 + 2j, -3 + 1j, 2e30 - 1e30j, 2j], "c8")


@pytest.fixture
def bench():
    return Bench()


def assert_gives(bench, array, expected):
    __tracebackhide__ = True
    assert array.shape == np.shape(expected)
    np.testing.assert_allclose(bench.value(array), expected, 1e-6)


@pytest.mark.parametrize("name", ["add", "sub", "mul", "pow", "lt", "gt", "le", "ge", "truediv"])
def test_arithmetic_either_way_round(bench, name):
    function, a, b = getattr(operator, name), bench.tensor(LEFT, "FLOAT"), bench.tensor(RIGHT, "FLOAT")
    assert_gives(bench, function(a, b), function(LEFT, RIGHT))
    assert_gives(bench, function(a, 2), function(LEFT, 2))
    assert_gives(bench, function(2, a), function(2, LEFT))


@pytest.mark.parametrize("name", ["and_", "or_", "xor", "lshift", "rshift"])
def test_bits(bench, name):
    function = getattr(operator, name)
    assert_gives(bench, function(bench.tensor(LEFT), bench.tensor(RIGHT)), function(LEFT, RIGHT))


def test_the_other_elementwise_functions(bench):
    a, b = bench.tensor(LEFT), bench.tensor(RIGHT)
    assert_gives(bench, ~a, ~LEFT)
    assert_gives(bench, abs(2 - a), abs(2 - LEFT))
    assert_gives(bench, a.equals(b), LEFT == RIGHT)
    assert_gives(bench, a.differs(2), LEFT != 2)
    assert_gives(bench, formulas.where(a > b, 7, b), np.where(LEFT > RIGHT, 7, RIGHT))
    assert_gives(bench, formulas.is_nan(bench.tensor([1, np.nan])), [False, True])
    assert_gives(bench, formulas.iota((2, 3), -2), [[0] * 3, [1] * 3])
    assert_gives(bench, bench.tensor([1], "FLOAT").reinterpreted(DType.INT32), [0x3F800000])
    assert_gives(bench, bench.tensor([2049], "FLOAT").rounded(DType.FLOAT16) + 1, [2049])
    with pytest.raises(TypeError, match="no values"):
        bool(a)
    with pytest.raises(AssertionError, match="widen it first"):
        meta(0, 2, dtype="FLOAT16") + 1


def test_complex_numbers(bench):
    z, wide = bench.tensor(COMPLEX), COMPLEX.astype("c16")
    assert_gives(bench, -z, -wide)
    assert_gives(bench, z / z.flipped(0), wide / wide[::-1])
    assert_gives(bench, z.sliced(0, 2, 3) / z.sliced(0, 2, 3), [1])
    assert_gives(bench, (3 - 1j) / z, (3 - 1j) / wide)
    assert_gives(bench, bench.tensor([2 - 3j], "COMPLEX64") / 0, [complex(np.inf, -np.inf)])
    assert_gives(bench, z.equals(2j), wide == 2j)
    assert_gives(bench, z.to(DType.COMPLEX128), wide)
    assert_gives(bench, z.to(DType.DOUBLE), wide.real)
    assert_gives(bench, bench.tensor([0, 1j, 1]).to(DType.BOOL), [False, True, True])
    assert_gives(bench, bench.tensor(RIGHT).to(DType.COMPLEX64), RIGHT)


@pytest.mark.parametrize(
    ("value", "dtype", "expected"),
    [
        *[(-2.7, "INT8", -2), (300, "UINT8", 44), (-1, "UINT16", 65535), (np.inf, "INT32", 0), (-3, "INT64", -3)],
        *[(0.5, "BOOL", True), (0, "BOOL", False), (0.1, "DOUBLE", 0.1), (0.1, "FLOAT16", np.float16(0.1))],
        (1 - 2j, "COMPLEX128", 1 - 2j),
    ],
)
def test_a_number_takes_the_dtype(bench, value, dtype, expected):
    array = full((2,), value, DType[dtype])
    assert array.dtype is DType[dtype] and list(bench.value(array)) == [expected] * 2


def test_narrow_dtypes_are_computed_in_wider_ones():
    wider = {"BF16": "FLOAT", "DOUBLE": "DOUBLE", "INT4": "INT8", "INT16": "INT16", "COMPLEX32": "COMPLEX64"}
    assert {name: computed_in(DType[name]).name for name in wider} == wider


def test_folds(bench):
    x = bench.tensor(LEFT, "FLOAT")
    for name in ("sum", "mean", "max", "min"):
        for axes in (-1, (0,), (1, -2)):
            assert_gives(bench, getattr(x, name)(axes), getattr(LEFT, name)(axes, keepdims=True))
    assert_gives(bench, x.sliced(0, 0, 0).max(0), [[-np.inf] * 3])
    assert_gives(bench, x.scan(Op.MULTIPLY, -2), LEFT.cumprod(0))
    row = x.sliced(0, 0, 1)
    assert row.scan(Op.ADD, 0) is row and row.sum(0) is row


def test_the_fold_of_nothing():
    for name, limits in [("INT8", (-128, 127)), ("UINT16", (0, 65535)), ("BOOL", (0, 1)), ("FLOAT", (-np.inf, np.inf))]:
        assert (identity(Op.MAXIMUM, DType[name]), identity(Op.MINIMUM, DType[name])) == limits
    assert [identity(op, DType.BOOL) for op in (Op.ADD, Op.OR, Op.MULTIPLY, Op.AND)] == [0, 0, 1, 1]


def test_joining(bench):
    x = bench.tensor(LEFT)
    nothing = x.sliced(1, 0, 0)
    assert_gives(bench, structure.concatenate([x, nothing, -x, x], -1), np.hstack([LEFT, -LEFT, LEFT]))
    assert_gives(bench, structure.padded(x, -2, 1, 2, 9), np.pad(LEFT, [(1, 2), (0, 0)], constant_values=9))
    assert_gives(bench, structure.padded(x, 1, 0, 1), np.pad(LEFT, [(0, 0), (0, 1)]))
    assert structure.concatenate([nothing, x], 1).node is x.node
    assert isinstance(structure.concatenate([x, x], 0).to(DType.FLOAT).node, graph.Pieces)


def test_picking(bench):
    x, picks = bench.tensor(LEFT), np.array([[1, 0], [1, 1]])
    indices = bench.tensor(picks)
    assert_gives(bench, structure.gather(x + 1, -1, indices), np.take_along_axis(LEFT + 1, picks, 1))
    assert_gives(bench, structure.gather(x.sliced(1, 0, 0), 1, indices), np.zeros((2, 2)))
    for axis in (0, -1):
        assert_gives(bench, structure.take(x, axis, indices), LEFT.take(picks, axis))
        assert_gives(bench, structure.take(x, axis, bench.tensor(1)), LEFT.take(1, axis))
    assert_gives(bench, structure.take(x, 1, structure.integers([2, 0])), LEFT[:, [2, 0]])
    assert_gives(bench, structure.scatter(x, -1, indices, bench.tensor([[10]]), Op.ADD), [[11, 12, 3], [6, 25, 4]])
    assert_gives(bench, structure.compacted(x, bench.tensor([True, False, True])), [1, 3, 6, 4, 0, 0])
    assert structure.scatter(x, 1, indices.sliced(1, 0, 0), bench.tensor([[10]])) is x


def test_linear_algebra(bench):
    stack, lower = np.arange(24).reshape(2, 3, 4), np.array([[[2.0, 9], [1, 4]], [[1, 0], [3, 5]]])[:, None]
    x, y = bench.tensor(LEFT, "DOUBLE"), bench.tensor(stack, "DOUBLE")
    assert_gives(bench, structure.matmul(x, y), LEFT @ stack)
    assert_gives(bench, structure.matmul(x.sliced(1, 0, 1), y.sliced(1, 0, 1)), LEFT[:, :1] @ stack[:, :1])
    assert_gives(bench, structure.matmul(x.sliced(1, 0, 0), y.sliced(1, 0, 0)), np.zeros((2, 2, 4)))
    assert_gives(bench, structure.argsort(-x), np.argsort(-LEFT))
    solved = structure.solve_lower(bench.tensor(lower), y.moved(0, 1))
    assert_gives(bench, solved, np.linalg.solve(np.tril(lower), np.moveaxis(stack, 0, 1)))
