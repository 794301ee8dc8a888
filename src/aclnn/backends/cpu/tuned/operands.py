"""Reads a tuned pass's operands, and writes its results, by the index along each axis."""

from collections.abc import Iterator, Sequence
from copy import copy
from typing import NamedTuple

from aclnn.backends.builder import I1, Value
from aclnn.backends.cpu.panels.fetching import Wishes
from aclnn.backends.cpu.rows import Row, point, vectors
from aclnn.backends.cpu.schedule import Frame, Steps
from aclnn.backends.cpu.walk import moved
from aclnn.ir.expressions import Element, Expr, counters_of, elements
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
        self.expr, self._frame, self._steps, self._pace = expr, frame, steps, frame.code.i64(1)
        table, width = frame.table("nest"), 1 + len(steps)
        self._strides = {
            counter: [table.word(2 + (rank - 1 - axis) * width + counter) for axis in range(rank)]
            for counter in sorted(set(counters_of(expr)))
        }

    def with_axis(self, axis: int, rank: int) -> "Reader":
        """If it has a lower rank, that axis is put in."""
        for strides in self._strides.values():
            strides[axis:axis] = [self._frame.code.i64(0)] * (rank - len(strides))
        return self

    def paced(self, pace: Value) -> "Reader":
        """One whose vectors take every so manyth element of a row."""
        paced = copy(self)
        paced._pace, paced._steps = pace, tuple(None if step else step for step in self._steps)
        return paced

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
        return self._row(lanes, self._offsets(index))

    def rows(
        self, lanes: int, axis: int, count: Value, *index: Value | None, step: Value | int = 1
    ) -> Iterator[tuple[Value, Row]]:
        """Runs a `for` body for so many rows along an axis, from that index on."""
        first, strides = self._offsets(index), [stride * step for stride in self._along(axis)]
        with self._frame.code.count(0, count) as number:
            yield number, self._row(lanes, moved(first, strides, number))

    def has_rows_in_a_run(self, width: Value) -> Value:
        """Whether each row of so many elements goes on where the one before ends."""
        holds = self._frame.code.constant(I1, 1)
        for strides in self._strides.values():
            holds &= strides[-2].equals(strides[-1] * width)
        return holds

    def vectors(
        self, lanes: int, count: Value, width: Value, *index: Value | None
    ) -> Iterator[tuple[Value, Row, Value, Value | None]]:
        """Of `rows` along the last axis but one, in order."""
        for number, row in self.rows(lanes, -2, count, *index):
            for column, rest in vectors(width, lanes):
                yield number, row, column, rest

    def box(
        self, lanes: int, count: Value, width: Value, *index: Value | None, step: Value | int = 1
    ) -> Iterator[tuple[Value, Row, Value, Value | None]]:
        """As `vectors`, but all rows' tails come first, so they share a mask."""
        code, whole = self._frame.code, width & -lanes
        with code.when(whole < width):
            rest = width & lanes - 1
            for number, row in self.rows(lanes, -2, count, *index, step=step):
                yield number, row, whole, rest
        with code.when(whole > 0):
            for number, row in self.rows(lanes, -2, count, *index, step=step):
                with code.count(0, whole, lanes) as column:
                    yield number, row, column, None

    def wish(self, wishes: Wishes, axis: int, count: Value, rows: Value, *index: Value | None) -> None:
        """For so many runs of rows along an axis, in the first memory that it reads."""
        for element in elements(self.expr)[:1]:
            size, strides = element.bits // 8, self._strides[element.counter]
            wishes.add(self._place_of(element, index), strides[axis] * size, count, (rows * strides[-2] * size).max(0))

    def _row(self, lanes: int, offsets: list[Value]) -> Row:
        strides = [stride * self._pace for stride in self._along(-1)]
        return Row(self._frame, self._steps, lanes, offsets, strides, [self.expr])

    def _along(self, axis: int) -> list[Value]:
        zero = self._frame.code.i64(0)
        return [self._strides[n][axis] if n in self._strides else zero for n in range(len(self._steps))]

    @property
    def element(self) -> Element:
        """Of a result, or of an operand that is plain memory."""
        assert isinstance(self.expr, Element)
        return self.expr

    def stride(self, axis: int) -> Value:
        return self._strides[self.element.counter][axis]

    def place(self, *index: Value | None) -> Value:
        return self._place_of(self.element, index)

    def _place_of(self, element: Element, index: Sequence[Value | None]) -> Value:
        return self._frame.address(element).at(self._offsets(index)[element.counter] * (element.bits // 8))

    def put(self, value: Value, *index: Value | None) -> None:
        self.place(*index).store(value)
