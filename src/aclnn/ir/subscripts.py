"""Reading and writing a strided table at coordinates on several axes, without a copy of it."""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import reduce
from typing import NamedTuple

from aclnn.core.dtypes import DType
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


def spots(table: Array, *coordinates: Array) -> Spots:
    """NumPy's `table[coordinates]`. They have one rank, and broadcast. The table is in memory, and is not empty."""
    node, count = table.node, len(coordinates)
    assert isinstance(node, graph.Strided)
    sizes, strides = node.shape[:count], node.strides[:count]
    unit = _common_step([stride for size, stride in zip(sizes, strides, strict=True) if size > 1])
    steps = [stride // unit if size > 1 else 0 for size, stride in zip(sizes, strides, strict=True)]
    spans = [step * (size - 1) for size, step in zip(sizes, steps, strict=True)]
    behind = sum(min(span, 0) for span in spans)
    wide = [each.to(DType.INT64) for each in coordinates]
    places = reduce(Array.__add__, (each * step for each, step in zip(wide, steps, strict=True))) - behind
    is_inside = reduce(Array.__and__, ((each >= 0) & (each < size) for each, size in zip(wide, sizes, strict=True)))
    run = replace(
        node,
        shape=(1 + sum(map(abs, spans)), *places.shape[1:], *node.shape[count:]),
        strides=(unit, *(0,) * (places.rank - 1), *node.strides[count:]),
        start=node.start + behind * unit,
    )
    return Spots(Array(run), *(_with_rank(each, len(run.shape)) for each in (places, is_inside)))


def _common_step(strides: Sequence[int]) -> int:
    return opaque_call(math.gcd, *strides) or 1


def _with_rank(x: Array, rank: int) -> Array:
    return x.reshape(x.shape + (1,) * (rank - x.rank))
