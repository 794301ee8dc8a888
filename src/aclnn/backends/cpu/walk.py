"""Loops over any range of a nest's points. The nest's depth, sizes and strides are all read at run time."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import NamedTuple

from aclnn.backends.builder import Value, Variable

Offsets = list[Value]
"""The value of each counter."""


def moved(offsets: Sequence[Value], strides: Sequence[Value], steps: Value | int) -> Offsets:
    return [offset + stride * steps for offset, stride in zip(offsets, strides, strict=True)]


class Block(NamedTuple):
    """`height` rows of `width` points that follow each other in the nest's order."""

    position: Value
    column: Value
    offsets: Offsets
    width: Value
    height: Value
    rows_left: Value  # in this plane, the block's own included
    is_last: Value


class Walk:
    """The two innermost loops are the columns and rows of a plane."""

    def __init__(self, table: Value, counters: int) -> None:
        self._code, self._table, self._counters = table.code, table, counters
        self._depth = table.word(0)
        self.columns, self.column_strides = self._axis(0)
        self.rows, self.row_strides = self._axis(1)

    def _axis(self, number: Value | int) -> tuple[Value, Offsets]:
        entry = self._table.at(number * 8 * (self._counters + 1))
        return entry.word(1), [entry.word(2 + counter) for counter in range(self._counters)]

    def offsets_at(self, position: Value, innermost: int = 0) -> Offsets:
        """Of a point; with `innermost` 1, of a row; with 2, of a plane."""
        code = self._code
        offsets = [Variable(code.i64(0)) for _ in range(self._counters)]
        rest, number = Variable(position), Variable(code.i64(innermost))
        with code.loop() as loop:
            loop.only_while(rest.get().differs(0) & (number.get() < self._depth))
            size, strides = self._axis(number.get())
            index = rest.get() % size
            rest.set(rest.get() // size)
            number.add(1)
            for offset, stride in zip(offsets, strides, strict=True):
                offset.add(index * stride)
        return [offset.get() for offset in offsets]

    @contextmanager
    def blocks(self, begin: Value, end: Value, most_points: Value | int | None = None) -> Iterator[Block]:
        code, columns = self._code, self.columns
        position = Variable(begin)
        with code.loop() as planes:
            planes.only_while(position.get() < end)
            line = position.get() // columns
            plane = self.offsets_at(line // self.rows, 2)
            column, row = Variable(position.get() % columns), Variable(line % self.rows)
            with code.loop() as loop:
                here = position.get()
                loop.only_while((here < end) & (row.get() < self.rows))
                room = end - here if most_points is None else (end - here).min(most_points)
                width, rows_left = (columns - column.get()).min(room), self.rows - row.get()
                height = Variable(code.i64(1))
                with code.when(width.equals(columns)):
                    height.set((room // columns).min(rows_left))
                offsets = moved(moved(plane, self.row_strides, row.get()), self.column_strides, column.get())
                after = here + width * height.get()
                yield Block(here, column.get(), offsets, width, height.get(), rows_left, after >= end)
                position.set(after)
                ends_row = (column.get() + width).equals(columns)
                column.set(ends_row.select(0, column.get() + width))
                row.add(ends_row.select(height.get(), 0))
