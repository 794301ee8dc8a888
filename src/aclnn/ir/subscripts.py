"""Reading and writing a strided table at coordinates on several axes, without a copy of it."""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import reduce
from typing import NamedTuple

from aclnn.core.dtypes import DType
from aclnn.core.spec import Shape
from aclnn.core.symbolic.symbols import opaque_call
from aclnn.ir import graph
from aclnn.ir.array import Array
from aclnn.ir.structure import gather, scatter


class Spots(NamedTuple):
    """`run` is a view whose first axis passes through all the indexed ones, and `places` are along that axis."""

    run: Array
    places: Array
    is_inside: Array

    def read(self) -> Array:
        """At coordinates outside the table, any of its memory."""
        return gather(self.run, 0, self.places)

    def only(self, keep: Array) -> "Spots":
        """`keep` has the shape of the coordinates."""
        return self._replace(is_inside=self.is_inside & _with_rank(keep, self.run.rank))

    def filled(self, values: Array) -> Array:
        """What `run` becomes. Coordinates outside the table are passed over."""
        return scatter(self.run, 0, self.places, values, keep=self.is_inside)


class Merged(NamedTuple):
    """One axis of `run` passes through several of a table, and all that lies between their elements."""

    run: Array
    steps: list[int]  # along that axis, for each of the table's
    origin: int  # where the table's first element is


def merged(table: Array, first: int, count: int) -> Merged:
    """Of `count` axes from `first` on. The table is in memory, and is not empty."""
    node, stop = table.node, first + count
    assert isinstance(node, graph.Strided)
    axes = list(zip(node.shape[first:stop], node.strides[first:stop], strict=True))
    unit = _common_step([stride for size, stride in axes if size > 1])
    steps = [stride // unit if size > 1 else 0 for size, stride in axes]
    spans = [step * (size - 1) for (size, _), step in zip(axes, steps, strict=True)]
    behind = sum(min(span, 0) for span in spans)
    run = replace(
        node,
        shape=(*node.shape[:first], 1 + sum(map(abs, spans)), *node.shape[stop:]),
        strides=(*node.strides[:first], unit, *node.strides[stop:]),
        start=node.start + behind * unit,
    )
    return Merged(Array(run), steps, -behind)


def spots(table: Array, *coordinates: Array) -> Spots:
    """NumPy's `table[coordinates]`. They have one rank, and broadcast."""
    run, steps, origin = merged(table, 0, len(coordinates))
    wide = [each.to(DType.INT64) for each in coordinates]
    places = reduce(Array.__add__, (each * step for each, step in zip(wide, steps, strict=True))) + origin
    within = ((each >= 0) & (each < size) for each, size in zip(wide, table.shape, strict=False))
    run = run.split(0, (run.shape[0], *(1,) * (places.rank - 1)))
    run = run.broadcast_to((run.shape[0], *places.shape[1:], *table.shape[len(coordinates) :]))
    return Spots(run, *(_with_rank(each, run.rank) for each in (places, reduce(Array.__and__, within))))


def unravelled(places: Array, shape: Shape) -> list[Array]:
    """The coordinates of places in row-major order. For a place outside the shape, one is outside too."""
    coordinates, rest = [], places.to(DType.INT64)
    for size in reversed(shape[1:]):
        coordinates.append(rest - rest / size * size)
        rest = rest / size
    return [rest, *reversed(coordinates)]


def _common_step(strides: Sequence[int]) -> int:
    return opaque_call(math.gcd, *strides) or 1


def _with_rank(x: Array, rank: int) -> Array:
    return x.reshape(x.shape + (1,) * (rank - x.rank))
