"""What phase 1 must leave to the run, because only the data can tell."""

from typing import NamedTuple

from aclnn.core.spec import Shape, resized
from aclnn.ir import graph
from aclnn.level0.steps import Core

ANY_NEGATIVE = -(1 << 63)
"""As the lowest index, where a negative one stands for no place."""


class Picking(NamedTuple):
    """Indices that name places along one axis of a tensor."""

    check: graph.IndexCheck
    table_name: str
    table_slot: int
    axis: int
    core: Core  # decides the status of a bad index
    column: int | None = None  # the one place of the indices' last axis that is checked


class Shrinking(NamedTuple):
    """An output with an axis whose length only the data can tell."""

    longest: Shape
    axis: int
    points: int  # that the compaction counts for each step along the axis
    core: Core

    def shape(self, count: int) -> Shape:
        return resized(self.longest, self.axis, count // self.points)
