"""Graphs that random small ones seldom are. Each function fills a bench, for the CPU or a GPU to run."""

import numpy as np
from ir.benches import Bench
from oracle import NUMPY

from aclnn.core.dtypes import DType
from aclnn.ir import structure
from aclnn.ir.formulas import iota
from aclnn.ir.graph import Op

SCENES = {}


def scene(fill):
    def bench_of(rows, columns):
        bench, random = Bench(), np.random.default_rng(0)
        fill(bench, lambda dtype="FLOAT": bench.tensor(random.integers(-3, 4, (rows, columns)), dtype))
        return bench

    SCENES[fill.__name__] = bench_of


@scene
def tensors_updated_from_each_other(bench, new):
    a, b, c = new(), new(), new()
    for value, target in [(b, a), (c - a, b), (a * b, c)]:
        bench.store(value, target)


@scene
def outputs_of_several_widths_and_layouts(bench, new):
    x = new()
    for value in (x > 0, x.to(DType.DOUBLE), x.to(DType.FLOAT16)):
        bench.store(value)
    bench.store(-x, bench.blank(x.shape[::-1], x.dtype).moved(0, 1))


@scene
def several_outputs_of_a_transposed_input(bench, new):
    x = new().moved(0, 1)
    bench.store(x + 1)
    bench.store(x < 1)
    bench.store(-x, x)


@scene
def stores_that_cannot_share_a_kernel(bench, new):
    a, b = new(), new()
    bench.store(a.flipped(1) + b, a)
    bench.store(a.scan(Op.MAXIMUM, 0), b)
    bench.store(b.sum(1))


@scene
def the_later_of_two_stores_stays(bench, new):
    x, out = new(), new()
    bench.store(x.sliced(0, 1, None), out.sliced(0, 1, None))
    bench.store(-x.sliced(0, 1, None), out.sliced(0, 0, -1))


@scene
def compactions_between_other_passes(bench, new):
    x = new()
    keep = x.scan(Op.MAXIMUM, 1) > x
    bench.shrink([x], keep)
    bench.shrink([iota(x.shape, 0), iota(x.shape, 1), x.to(DType.INT64)], x > 0)
    bench.shrink([], keep)
    bench.store(structure.compacted(x, keep).reshape(x.shape).max(1))


@scene
def compactions_of_the_widest_and_the_narrowest(bench, new):
    narrow = new("INT8")
    bench.shrink([new("COMPLEX128")], narrow > 0)
    bench.shrink([narrow, -narrow], narrow < 3)


def _pieces(bench, x):
    return structure.concatenate([x, x.sliced(1, 0, 1), x.flipped(0).sliced(1, 0, 2)], 1)


NIBBLES = {
    "pieces": _pieces,
    "turned pieces": lambda bench, x: _pieces(bench, x).moved(0, 1),
    "a scatter": lambda bench, x: structure.scatter(x, 1, bench.tensor([[2], [0], [1], [1]]), x.sliced(1, 0, 1)),
    "a compaction": lambda bench, x: structure.compacted(x, x.to(DType.INT8) > 0),
    "a reduction": lambda bench, x: x.to(DType.INT8).max(1).to(x.dtype),
    "an odd part of a temporary": lambda bench, x: x.stored().sliced(1, 1, None),
}


def check_nibbles(name, run=None):
    """Two to a byte, the first in the low bits."""
    bench = Bench()
    value = NIBBLES[name](bench, bench.tensor(np.arange(-6, 6).reshape(4, 3).astype(NUMPY["INT4"])))
    for order in (range(value.rank), range(value.rank)[::-1]):
        low, high = (bench.value(value).transpose(order).astype("i1").view("u1") & 15).reshape(-1, 2).T
        np.testing.assert_array_equal(bench.packed_bytes(value, run, order), low | high << 4)
