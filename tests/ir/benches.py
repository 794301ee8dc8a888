"""Tensors and stores for a graph that no operator has made, and ways to run it."""

from contextlib import ExitStack
from dataclasses import replace

import numpy as np
from ir.interpreter import Interpreter, offsets
from oracle import NAMES, NUMPY

from aclnn.backends.cpu.compiled import compile_program
from aclnn.backends.cpu.tuned.offers import OFFERS
from aclnn.core.dtypes import DType
from aclnn.ir import graph
from aclnn.ir.array import Array
from aclnn.ir.program import make_program

MARGIN = 3  # elements on either side of a tensor, which must stay as they are
UNTOUCHED = 5


def meta(slot, *shape, dtype="FLOAT", strides=None):
    """A tensor without memory."""
    dense = tuple(int(np.prod(shape[axis + 1 :])) for axis in range(len(shape)))
    return Array(graph.Strided(DType[dtype], shape, slot, strides or dense))


def program_of(*pairs, tensors=16, checks=(), **options):
    """Of pairs of a target and a value."""
    return make_program([graph.Store(a.node, b.node) for a, b in pairs], checks, tensors, **options)


def kinds(program):
    return " ".join(type(each).__name__.removesuffix("Kernel") for each in program.passes)


class Bench:
    """With `random`, tensors are transposed, stepped and reversed."""

    def __init__(self, random=None):
        self.memories, self.stores, self._random = [], [], random

    def tensor(self, values, dtype=None):
        values = np.asarray(values, dtype and NUMPY[dtype])
        order, steps = range(values.ndim), [1] * values.ndim
        if self._random and self._random.random() < 0.5:
            order, steps = self._random.permutation(values.ndim), self._random.choice([1, 1, 2, -1], values.ndim)
        strides, span = [0] * values.ndim, 1
        for axis in reversed(order):
            strides[axis] = span * int(steps[axis])
            span *= abs(int(steps[axis])) * max(values.shape[axis], 1)
        dtype = DType[NAMES[values.dtype]]
        node = graph.Strided(dtype, values.shape, len(self.memories), tuple(strides), 0, dtype.bits < 8)
        vector, first = (
            np.full(span + 2 * MARGIN, UNTOUCHED).astype(values.dtype),
            MARGIN - offsets(node).min(initial=0),
        )
        vector[offsets(node) + first] = values
        self.memories.append((vector, int(first)))
        return Array(node)

    def blank(self, shape, dtype):
        return self.tensor(np.full(shape, UNTOUCHED), dtype.name)

    def store(self, value, target=None):
        target = self.blank(value.shape, value.dtype) if target is None else target
        self.stores.append(graph.Store(target.node, value.node))
        return target

    def shrink(self, columns, keep):
        target = self.blank([keep.size * max(len(columns), 1)], columns[0].dtype if columns else DType.INT64)
        sources = tuple(column.node for column in columns)
        self.store(Array(graph.Compact(target.dtype, target.shape, sources, keep.node, True)), target)

    def value(self, array):
        return Interpreter(self.memories)(array.node)

    def check(self, run=None, **options):
        """Runs the stores, and gives their program."""
        __tracebackhide__ = True
        expected, expected_counts = Interpreter(self.memories).after(self.stores)
        program = make_program(self.stores, (), len(self.memories), **options)
        counts = (run or run_on_cpu)(program, self.memories)
        for slot, ((vector, _), wanted) in enumerate(zip(self.memories, expected, strict=True)):
            np.testing.assert_array_equal(vector, wanted, f"slot {slot}, after {kinds(program)}")
        assert counts == expected_counts
        return program

    def packed_bytes(self, value, run=None, order=None):
        """Stores 4-bit values two to a byte, with the axes in `order` in memory."""
        order = order or range(value.rank)
        target = meta(len(self.memories), *(value.shape[axis] for axis in order)).permute(map(int, np.argsort(order)))
        memories = [*self.memories, (np.full(value.size // 2, UNTOUCHED, np.uint8), 0)]
        store = graph.Store(replace(target.node, dtype=value.dtype), value.node)
        (run or run_on_cpu)(make_program([store], (), len(memories)), memories)
        return memories[-1][0]


def _placing(addresses, counts):
    def place(slot, count):
        counts[slot] = count
        return addresses[slot]

    return place


def run_on_cpu(program, memories):
    addresses, counts = [vector.ctypes.data + first * vector.itemsize for vector, first in memories], {}
    assert compile_program(program, len(memories)).run(addresses, _placing(addresses, counts)) is None
    return counts


def run_tuned(bench, composite):
    """Its results. Nothing but the kernel may compute them, or write beside them."""
    targets = [bench.store(result) for result in composite.results()]
    program = make_program(bench.stores, (), len(bench.memories), offers=OFFERS)
    assert kinds(program).removeprefix("Reduce ") == "TunedPass"
    before = [vector.copy() for vector, _ in bench.memories]
    run_on_cpu(program, bench.memories)
    for target in targets:
        vector, first = bench.memories[target.node.base]
        before[target.node.base][offsets(target.node) + first] = vector[offsets(target.node) + first]
    for (vector, _), old in zip(bench.memories, before, strict=True):
        np.testing.assert_array_equal(vector, old)
    bench.stores.clear()
    return targets


def run_on_device(program, memories):
    from twins import allocate

    from aclnn.backends.cuda import driver
    from aclnn.backends.cuda.compiled import CompiledProgram

    device, addresses, starts, counts = driver.device(0), [], [], {}
    with device.current(), ExitStack() as undo:
        for vector, first in memories:
            starts.append(allocate(device, vector.nbytes, -first * vector.itemsize % 256, undo))
            device.upload(starts[-1], vector.tobytes(), 0)
            addresses.append(starts[-1] + first * vector.itemsize)
        assert CompiledProgram(program, device).run(addresses, 0, _placing(addresses, counts)) is None
        for (vector, _), start in zip(memories, starts, strict=True):
            device.download(vector.ctypes.data, start, vector.nbytes, 0)
    return counts
