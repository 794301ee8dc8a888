"""Seeded graphs of every primitive. Their values are small integers, so that any order of a sum is exact."""

import math

import numpy as np
from ir.benches import Bench

from aclnn.core.dtypes import DType
from aclnn.ir import structure
from aclnn.ir.formulas import iota, maximum, where
from aclnn.ir.graph import Op

LARGEST = 2000


class RandomGraph:
    """Each value is asked for by shape, and is a new one or one made before."""

    def __init__(self, seed):
        self._random = np.random.default_rng(seed)
        self.bench = Bench(self._random)
        self._made, self._inputs = [], []
        self._makers = [self._map] * 3 + [self._slice, self._transposition, self._broadcast, self._reshape]
        self._makers += [self._reduction, self._centred, self._scan, self._gather, self._scatter, self._pieces]
        self._makers += [self._product, self._compaction, self._stored, self._sorted]
        shape = self._shape()
        for _ in range(self._between(1, 4)):
            shape = shape if self._random.random() < 0.8 else self._shape()
            self._store(self._value(shape, self._between(1, 2)))

    def _between(self, low, high):
        return int(self._random.integers(low, high, endpoint=True))

    def _pick(self, choices):
        return choices[self._between(0, len(choices) - 1)]

    def _shape(self):
        return tuple(self._pick([1, 2, 3, 4, 6, 9]) for _ in range(self._between(1, 3)))

    def _axis(self, shape, size):
        axis = self._between(0, len(shape) - 1)
        return axis, (*shape[:axis], size, *shape[axis + 1 :])

    def _store(self, value):
        free = [x for x in self._inputs if x.shape == value.shape]
        chance = self._random.random()
        if chance < 0.15:
            self.bench.shrink([value, -value, value][: self._between(0, 3)], self._value(value.shape, 1) > 0)
        elif chance < 0.65 and free:
            self._inputs.remove(target := self._pick(free))
            self.bench.store(value, target)
        else:
            self.bench.store(value)

    def _value(self, shape, depth):
        alike = [x for x in self._made if x.shape == shape]
        if alike and self._random.random() < (0.2 if depth else 0.6):
            return self._pick(alike)
        if depth:
            value = self._pick(self._makers)(shape, depth - 1)
            if np.abs(self.bench.value(value)).max() > LARGEST:
                value = where(value > 0, value * 0 + 1, 0)
        else:
            value = self.bench.tensor(self._random.integers(-3, 4, shape), "FLOAT")
            self._inputs.append(value)
        assert value.shape == shape
        self._made.append(value)
        return value

    def _indices(self, shape, rows):
        return self.bench.tensor(self._random.integers(0, rows + 1, shape), "INT64")

    def _map(self, shape, depth):
        a, b = self._value(shape, depth), self._value(shape, depth)
        position = iota(shape, self._between(0, len(shape) - 1)).to(DType.FLOAT)
        return self._pick([a + b, a - b * 2, maximum(a, position), where(a < b, a, 1)])

    def _slice(self, shape, depth):
        axis, step, start = self._between(0, len(shape) - 1), self._pick([1, 2, -1]), self._between(0, 2)
        whole = self._value((*shape[:axis], start + shape[axis] * abs(step), *shape[axis + 1 :]), depth)
        return whole.sliced(axis, start, None).sliced(axis, None, None, step)

    def _transposition(self, shape, depth):
        order = self._random.permutation(len(shape))
        return self._value(tuple(shape[axis] for axis in np.argsort(order)), depth).permute(map(int, order))

    def _broadcast(self, shape, depth):
        return self._value(self._axis(shape, 1)[1], depth).broadcast_to(shape)

    def _reshape(self, shape, depth):
        return self._value(self._pick([(math.prod(shape),), shape[::-1], (1, *shape)]), depth).reshape(shape)

    def _reduction(self, shape, depth):
        axis = self._between(0, len(shape))
        source = self._value((*shape[:axis], self._between(1, 5), *shape[axis:]), depth)
        return source.reduce(self._pick([Op.ADD, Op.MAXIMUM]), axis).squeezed(axis)

    def _centred(self, shape, depth):
        x, axis = self._value(shape, depth), self._axis(shape, 1)[0]
        self._made.append(top := x.max(axis))
        return x - top + (x - top).sum(axis)

    def _scan(self, shape, depth):
        return self._value(shape, depth).scan(Op.ADD, self._axis(shape, 1)[0])

    def _gather(self, shape, depth):
        axis, table = self._axis(shape, self._between(1, 4))
        return structure.gather(self._value(table, depth), axis, self._indices(shape, table[axis]))

    def _scatter(self, shape, depth):
        axis, part = self._axis(shape, self._between(1, 4))
        indices, op = self._indices(part, shape[axis]), self._pick([None, Op.ADD])
        return structure.scatter(self._value(shape, depth), axis, indices, self._value(part, depth), op)

    def _pieces(self, shape, depth):
        axis = self._axis(shape, 1)[0]
        cut = self._between(0, shape[axis])
        sizes = [size for size in (cut, shape[axis] - cut) if size]
        return structure.concatenate([self._value((*shape[:axis], n, *shape[axis + 1 :]), depth) for n in sizes], axis)

    def _product(self, shape, depth):
        length, sides = self._between(1, 5), [self._pick([(n, n), (n, 1), (1, n)]) for n in shape]
        left, right = (self._value((*side, length), depth) for side in zip(*sides, strict=True))
        return structure.contract(left, right, [-1]).squeezed(-1)

    def _compaction(self, shape, depth):
        return structure.compacted(self._value(shape, depth), self._value(shape, depth) > 0).reshape(shape)

    def _stored(self, shape, depth):
        return self._value(shape, depth).stored()

    def _sorted(self, shape, depth):
        x = self._value(shape, depth)
        return structure.gather(x, -1, structure.argsort(x))
