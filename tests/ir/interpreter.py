"""What a graph means, in NumPy: the reference for fusion and the back ends. It shares no code with them."""

import numpy as np
from oracle import NUMPY

from aclnn.ir import graph
from aclnn.ir.graph import Op, Routine

FUNCTIONS = {
    Op.ADD: np.add,
    Op.SUBTRACT: np.subtract,
    Op.MULTIPLY: np.multiply,
    Op.DIVIDE: lambda a, b: a / b if a.dtype.kind == "f" else np.trunc(a / b),
    Op.FMOD: np.fmod,
    Op.POWER: np.power,
    Op.NEGATE: np.negative,
    Op.ABS: np.abs,
    Op.EXP: np.exp,
    Op.MAXIMUM: np.maximum,
    Op.MINIMUM: np.minimum,
    Op.AND: np.bitwise_and,
    Op.OR: np.bitwise_or,
    Op.XOR: np.bitwise_xor,
    Op.SHIFT_LEFT: np.left_shift,
    Op.SHIFT_RIGHT: np.right_shift,
    Op.EQUAL: np.equal,
    Op.LESS: np.less,
    Op.LESS_EQUAL: np.less_equal,
    Op.SELECT: np.where,
    Op.CONVERT: lambda x: x,
    Op.REAL: np.real,
    Op.IMAGINARY: np.imag,
    Op.COMPLEX: np.vectorize(complex, otypes="D"),
}
ROUTINES = {
    Routine.ARGSORT: lambda x: np.argsort(x, axis=-1, kind="stable"),
    Routine.SOLVE_LOWER: lambda a, b: np.linalg.solve(np.tril(a), b),
}


def numpy_type(node):
    return NUMPY[node.dtype.name]


def offsets(node):
    """Of each element of a `Strided`, from the first element of its base."""
    places = np.full(node.shape, node.start)
    for index, stride in zip(np.indices(node.shape), node.strides, strict=True):
        places = places + index * stride
    return places


class Interpreter:
    """`memories` has a vector for each slot, and the place in it of the tensor's first element."""

    def __init__(self, memories=()):
        self._memories, self._known = memories, {}

    def __call__(self, node):
        if node not in self._known:
            with np.errstate(all="ignore"):
                value = np.asarray(getattr(self, f"_{type(node).__name__.lower()}")(node)).astype(numpy_type(node))
            assert value.shape == node.shape, f"{type(node).__name__} claims {node.shape}, but has {value.shape}"
            self._known[node] = value
        return self._known[node]

    def after(self, stores):
        """The vectors once the stores are made, and the points that each shrinking store counted, by slot."""
        vectors, counts = [vector.copy() for vector, _ in self._memories], {}
        for target, value in stores:
            places = offsets(target) + self._memories[target.base][1]
            if getattr(value, "shrinks", False):
                kept, counts[target.base] = self._kept(value), int(self(value.keep).sum())
                vectors[target.base][places[: kept.size]] = kept
            else:
                vectors[target.base][places] = self(value)
        return vectors, counts

    def _strided(self, node):
        if isinstance(node.base, graph.Temporary):
            vector, first = self(node.base.value).ravel(), 0
        elif isinstance(node.base, graph.Table):
            vector, first = np.frombuffer(node.base.content, numpy_type(node)), 0
        else:
            vector, first = self._memories[node.base]
        return _at(vector, [offsets(node) + first])

    def _constant(self, node):
        return np.full(node.shape, node.value)

    def _number(self, node):
        return np.full(node.shape, np.frombuffer(node.bits.to_bytes(8, "little", signed=True), numpy_type(node))[0])

    def _iota(self, node):
        return np.indices(node.shape)[node.axis]

    def _view(self, node):
        own, zeros = np.indices(node.shape), np.zeros(node.shape, int)
        index = [sum((own[axis] * step for axis, step in steps), zeros + start) for start, steps in node.index]
        return np.broadcast_to(_at(self(node.source), index), node.shape)

    def _map(self, node):
        operands = map(self, node.operands)
        return next(operands).view(numpy_type(node)) if node.op is Op.REINTERPRET else FUNCTIONS[node.op](*operands)

    def _pieces(self, node):
        whole, covered = np.zeros(node.shape, numpy_type(node)), np.zeros(node.shape, int)
        for corner, box in node.boxes:
            place = tuple(slice(start, start + size) for start, size in zip(corner, box.shape, strict=True))
            whole[place] = self(box)
            covered[place] += 1
        assert (covered == 1).all()
        return whole

    def _clamped(self, indices, rows):
        return np.minimum(self(indices).astype(np.uint64), rows - 1).astype(int)

    def _gather(self, node):
        return np.take_along_axis(self(node.table), self._clamped(node.indices, node.table.shape[node.axis]), node.axis)

    def _scatter(self, node):
        result, values = self(node.background).copy(), self(node.values)
        rows = self._clamped(node.indices, node.shape[node.axis])
        for point in np.ndindex(values.shape):
            place = (*point[: node.axis], rows[point], *point[node.axis + 1 :])
            result[place] = FUNCTIONS[node.op](result[place], values[point]) if node.op else values[point]
        return result

    def _reduce(self, node):
        return FUNCTIONS[node.op].reduce(self(node.source), node.axes, keepdims=True)

    def _scan(self, node):
        return FUNCTIONS[node.op].accumulate(self(node.source), node.axis)

    def _product(self, node):
        return (self(node.left) * self(node.right)).sum(node.axes, keepdims=True)

    def _kept(self, node):
        columns = [self(source)[self(node.keep)] for source in node.sources]
        return np.stack(columns, -1).ravel() if columns else np.zeros(0)

    def _compact(self, node):
        kept = self._kept(node)
        return np.concatenate([kept, np.zeros(node.shape[0] - kept.size, kept.dtype)])

    def _call(self, node):
        return ROUTINES[node.routine](*map(self, node.operands))


def _at(array, index):
    assert all((places >= 0).all() for places in index), "NumPy would count from the end"
    return array[tuple(index)]
