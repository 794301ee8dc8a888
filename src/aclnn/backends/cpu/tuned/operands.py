"""Reads a tuned pass's operands, and writes its results, by the index along each axis."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from aclnn.backends.builder import Value
from aclnn.backends.cpu.rows import Row, point
from aclnn.backends.cpu.schedule import Frame, Steps
from aclnn.backends.cpu.walk import moved
from aclnn.ir.expressions import Element, Expr, counters_of
from aclnn.ir.kernels import Nest, TunedPass


class Layout(NamedTuple):
    """What the code knows of the operands and results. It runs along their last axes."""

    exprs: tuple[Expr, ...]
    steps: Steps


def layout_of(tuned: TunedPass) -> tuple[Layout, Nest]:
    """With the nest that its readers need as the stage's own."""
    nest = tuned.axes
    steps = tuple(stride if stride in (0, 1) else None for stride in nest[-1].strides)
    return Layout(tuple(operand.expr for operand in tuned.operands), steps), nest


class Reader:
    def __init__(self, frame: Frame, expr: Expr, steps: Steps, rank: int) -> None:
        frame.preload(expr)
        self.expr, self._frame, self._steps = expr, frame, steps
        table, width = frame.table("nest"), 1 + len(steps)
        self._strides = {
            counter: [table.word(2 + (rank - 1 - axis) * width + counter) for axis in range(rank)]
            for counter in sorted(set(counters_of(expr)))
        }

    def _offsets(self, index: Sequence[Value | None]) -> list[Value]:
        offsets = [self._frame.code.i64(0)] * len(self._steps)
        for counter, strides in self._strides.items():
            for place, stride in zip(index, strides, strict=False):
                if place is not None:
                    offsets[counter] += place * stride
        return offsets

    def at(self, *index: Value | None) -> Value:
        """One element's bits. An index that is None or left out is 0."""
        return point(self._frame, self._offsets(index))(self.expr).lane(0)

    def row(self, lanes: int, *index: Value | None) -> Row:
        return Row(self._frame, self._steps, lanes, self._offsets(index), self._along(-1), [self.expr])

    def rows(self, lanes: int, axis: int, count: Value, *index: Value | None) -> Iterator[tuple[Value, Row]]:
        """Runs a `for` body for so many rows along an axis, from that index on."""
        first, strides = self._offsets(index), self._along(axis)
        with self._frame.code.count(0, count) as step:
            yield step, Row(self._frame, self._steps, lanes, moved(first, strides, step), self._along(-1), [self.expr])

    def _along(self, axis: int) -> list[Value]:
        zero = self._frame.code.i64(0)
        return [self._strides[n][axis] if n in self._strides else zero for n in range(len(self._steps))]

    def put(self, value: Value, *index: Value | None) -> None:
        assert isinstance(self.expr, Element)
        offset = self._offsets(index)[self.expr.counter]
        self._frame.address(self.expr).at(offset * (self.expr.bits // 8)).store(value)
