"""Cuts a lowering into blocks, so that what lies between its passes stays small."""

from collections.abc import Sequence
from typing import NamedTuple

from aclnn.core.spec import Shape
from aclnn.ir import graph
from aclnn.ir.array import Array

MOST_BLOCKS = 64


class Span(NamedTuple):
    """As a `range`, which would pin its numbers."""

    start: int
    stop: int

    @property
    def size(self) -> int:
        return self.stop - self.start


def spans(size: int, parts: int) -> list[Span]:
    """At most so many, of about one length."""
    if parts <= 1:
        return [Span(0, size)]
    cuts, start, step = [], 0, -(-size // parts)
    while start < size:
        cuts.append(Span(start, min(start + step, size)))
        start += step
    return cuts


def assembled(shape: Shape, boxes: Sequence[tuple[Shape, Array]]) -> Array:
    """From boxes that fill the shape, each with the index of its first corner."""
    first = boxes[0][1]
    if len(boxes) == 1:
        return first
    return Array(graph.Pieces(first.dtype, shape, tuple((corner, box.node) for corner, box in boxes)))
