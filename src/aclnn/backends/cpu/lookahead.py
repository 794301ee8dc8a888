"""Prefetching for launches that do not fit the caches.

On Intel's CPUs one sequential stream keeps too few requests in flight to use a core's share of the memory bus, because
hardware prefetchers work within a page. So while a loop reads one window of several pages or rows in order, it
prefetches the next window across them: a piece of each in turn. There that gives casts 30 % more bandwidth than
prefetching straight ahead, and on AMD's 15 % less.
"""

import math
from typing import NamedTuple

from aclnn.backends.builder import I64, Value
from aclnn.backends.cpu import memory
from aclnn.backends.cpu.rows import Row, point, point_row, table_offset
from aclnn.backends.cpu.schedule import Frame, Steps
from aclnn.backends.cpu.walk import Block, Offsets, Walk, moved
from aclnn.ir.expressions import Element, Expr, Lookup, subexpressions
from aclnn.ir.kernels import Nest, path_of

_STREAMS = 8
_PAGE, _LINE = 4096, 64
_STRAIGHT_AHEAD = 2 * _PAGE
_SHORT_ROW_BYTES = 256
_LONG_ROW_BYTES = 64 << 10
_SHORT_ROWS_AHEAD = 32


class Lookahead(NamedTuple):
    pages: tuple[tuple[Element, int], ...] = ()  # read through all their lines in order, with this step
    rows: tuple[Element | Lookup, ...] = ()  # read in rows that lie apart
    short_rows: tuple[Element | Lookup, ...] = ()
    tables: tuple[Element, ...] = ()  # each row picks from a row of its own, in an order that no hardware foresees
    is_in_order: bool = True  # else the pages are read several rows at a time

    def for_vector(self, row: Row, column: Value, lanes: int) -> None:
        for element, step in self.pages:
            lines = -(-lanes * step * element.bits // (8 * _LINE))
            if self.is_in_order and row.target.follows_one_stream:
                for line in range(lines):
                    memory.prefetch(row.pointer(element, column).at(_STRAIGHT_AHEAD + line * _LINE), level=2)
                continue
            together = math.gcd(lines, _STREAMS)
            for start in range(0, lines, together):
                first = _across_next_pages(row.pointer(element, column).at(start * _LINE), together)
                for page in range(together):
                    memory.prefetch(first.at(page * _PAGE))

    def for_vector_in_block(
        self, frame: Frame, walk: Walk, block: Block, line: Value, column: Value, lanes: int
    ) -> None:
        for table in self.tables:
            pointer, bits = _row_start(frame, table, moved(block.offsets, walk.row_strides, line + 1))
            _prefetch(pointer.at((block.column + column) * (bits // 8)), lanes * bits // 8)
        if not self.rows:
            return
        place = (walk.rows - block.rows_left + line) % _STREAMS
        turn = place * ((walk.columns + lanes - 1) // lanes) + (block.column + column) // lanes
        ahead = (line - place + _STREAMS + turn % _STREAMS).min(block.rows_left - 1)
        offsets = moved(block.offsets, walk.row_strides, ahead)
        for source in self.rows:
            pointer, bits = _row_start(frame, source, offsets)
            _prefetch(pointer.at((turn // _STREAMS * lanes - block.column) * (bits // 8)), lanes * bits // 8)

    def for_row(self, frame: Frame, walk: Walk, block: Block, line: Value) -> None:
        offsets = moved(block.offsets, walk.row_strides, (line + _SHORT_ROWS_AHEAD).min(block.rows_left - 1))
        for source in self.short_rows:
            pointer, bits = _row_start(frame, source, offsets)
            last = block.width * (bits // 8) - 1
            memory.prefetch(pointer)
            with frame.code.count(_LINE, last, _LINE) as at:
                memory.prefetch(pointer.at(at))
            memory.prefetch(pointer.at(last))


def _across_next_pages(pointer: Value, lines: int) -> Value:
    window = _STREAMS * _PAGE
    within = pointer.cast("ptrtoint", I64) & window - 1
    turn = within // _LINE & -lines
    return pointer.at(turn % _STREAMS * _PAGE + turn // _STREAMS * _LINE + window - within)


def _prefetch(pointer: Value, size: int) -> None:
    for start in range(0, size, _LINE):
        memory.prefetch(pointer.at(start))


def _row_start(frame: Frame, source: Element | Lookup, offsets: Offsets) -> tuple[Value, int]:
    element = source.element if isinstance(source, Lookup) else source
    pointer = point_row(frame, offsets).pointer(element, frame.code.i64(0))
    if isinstance(source, Lookup):
        index = point(frame, offsets)(source.index).lane(0)
        pointer = pointer.at(table_offset(frame, source, index) * (element.bits // 8))
    return pointer, element.bits


def plan_lookahead(nest: Nest, steps: Steps, *exprs: Expr, with_rows: bool = True) -> Lookahead:
    """`nest` is in the order in which memory is read."""
    parts = list(subexpressions(*exprs))
    lookups = {part.element: part for part in parts if isinstance(part, Lookup)}
    pages: list[tuple[Element, int]] = []
    rows: list[Element | Lookup] = []
    short_rows: list[Element | Lookup] = []
    for element in (part for part in parts if isinstance(part, Element)):
        step = steps[element.counter]
        if step is None or step < 1:
            continue
        *outer, run = path_of(nest, element.counter)
        run_bytes = run.size * run.strides[0] * element.bits // 8
        if element in lookups:
            outer, run_bytes = list(nest[:-1]), nest[-1].size * element.bits // 8
        elif outer and outer[-1].strides == (0,):
            continue  # read again and again, so it is in a cache
        if not outer or run_bytes >= _LONG_ROW_BYTES:
            pages.append((element, step))
        elif with_rows and step == 1 and element.bits >= 8:
            (short_rows if run_bytes <= _SHORT_ROW_BYTES else rows).append(lookups.get(element, element))
    tables = (x for x in lookups if with_rows and steps[x.counter] == 0 and x.bits >= 8 and nest[-2].strides[x.counter])
    return Lookahead(tuple(pages), tuple(rows), tuple(short_rows), tuple(tables))
