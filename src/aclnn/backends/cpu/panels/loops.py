"""A task takes a block of the result. For each run of the sum it evaluates the left side into a panel, and then the
right side into one narrow strip after another, which it multiplies while that is in the nearest cache. So a conversion
or a convolution's patches cost no pass of their own, and any layout will do. Every element sums its terms in the same
order, whatever the blocks, the threads or the vector width.
"""

from dataclasses import dataclass
from typing import NamedTuple

from aclnn.backends.builder import Module, Value, integer
from aclnn.backends.cpu.panels.arranging import swap_pairs, turn
from aclnn.backends.cpu.panels.fetching import WISHES_BYTES, Wishes
from aclnn.backends.cpu.panels.sweeps import MOST_LINES, TURNING_BYTES, Range, Side, Sweep, list_places, swept
from aclnn.backends.cpu.panels.tiles import (
    RUN,
    SPARE,
    STRIP_BYTES,
    STRIP_PITCH,
    TILE_ROWS,
    InPlace,
    Lines,
    dense_panel,
    multiplier,
)
from aclnn.backends.cpu.panels.words import Words
from aclnn.backends.cpu.rows import point, point_row, table_offset
from aclnn.backends.cpu.schedule import Frame
from aclnn.backends.cpu.target import Target
from aclnn.backends.cpu.walk import Offsets, Walk, moved
from aclnn.ir.expressions import Element, Lookup, subexpressions

_PANEL_LINES = MOST_LINES + 16  # turning writes whole squares


def room_for(words: Words, rows: int, columns: int) -> int:
    """The bytes that each thread needs for such blocks."""
    strips = -(-columns * words.size // STRIP_BYTES)
    return sum(_fixed_rooms(words)) + strips * (rows + 16) * STRIP_BYTES


def _fixed_rooms(words: Words) -> tuple[int, ...]:
    return RUN * STRIP_PITCH, TURNING_BYTES, WISHES_BYTES, _PANEL_LINES * (RUN * words.size + SPARE)


class _Block(NamedTuple):
    batch: Offsets
    top: Value
    rows: Value
    first: Value
    columns: Value


@dataclass(frozen=True)
class PanelForm:
    left: Side
    right: Side
    result: Sweep  # of the target and its value
    words: Words
    target_rows: Element | None  # as a side's
    in_place: Element | None  # the left side, if its rows overlap so that a copy would be much larger
    is_turned: bool  # the target runs along the rows

    def emit(self, module: Module, target: Target) -> None:
        frame, words = Frame(module, target, "panels"), self.words
        code, counters, rooms = frame.code, len(self.result.steps), _fixed_rooms(words)
        frame.preload(*self.left.sweep.exprs, *self.right.sweep.exprs, *self.result.exprs)
        strip_room, turning, wish_room, panel_room, total_room = (frame.scratch.at(sum(rooms[:n])) for n in range(5))
        panel, strip = dense_panel(panel_room, words), Lines(strip_room, STRIP_PITCH)
        left_rows, left_sum, right_columns, right_sum, out_rows, out_columns = (
            Walk(frame.further_table(number), counters) for number in range(6)
        )
        length, span, width = frame.param("inner_stop"), frame.param("inner_start"), STRIP_BYTES // words.size
        wishes = Wishes(wish_room)
        with code.count(*frame.share()) as number:
            block, later = self._block(frame, number), self._block(frame, (number + 1).min(frame.param("points") - 1))
            strips = (block.columns + (width - 1)) // width
            with code.count(0, length, span) as start:
                terms, is_last = (length - start).min(span), start + span >= length
                own, run = Range(left_rows, block.top, block.rows), Range(left_sum, start, terms)
                depth = (terms + (words.terms - 1)) // words.terms
                if self.in_place:
                    list_places(frame, self.in_place, block.batch, own, run, InPlace(panel_room))
                else:
                    self.left.lay_out(frame, words, block.batch, own, run, panel, turning)
                tiny = swap_pairs(panel_room, panel.pitch, block.rows, depth) if words.are_brain_floats else None
                coming, onward = _chosen(is_last, later, block), is_last.select(0, start + span)
                with code.count(0, strips) as place:
                    own = Range(right_columns, block.first, block.columns).part(place * width, width)
                    self.right.lay_out(frame, words, block.batch, own, Range(right_sum, start, terms), strip, turning)
                    out = Range(out_columns, own.start, own.size), Range(out_rows, block.top, block.rows)

                    wishes.size.set(0)
                    ends = (place + 1).equals(strips)
                    columns = ends.select(coming.first, own.start + width)
                    next_strip = _from(right_columns, columns, frame.param("column_count"), width)
                    ranges = next_strip, _from(right_sum, ends.select(onward, start), length, span)
                    self._wish(frame, wishes, 1, _chosen(ends, coming, block).batch, *ranges)
                    with code.when(is_last):
                        self._wish(frame, wishes, 2, block.batch, *out)
                    share = (coming.rows + strips - 1) // strips
                    rows = _from(left_rows, coming.top + place * share, coming.top + coming.rows, share)
                    self._wish(frame, wishes, 0, coming.batch, rows, _from(left_sum, onward, length, span))

                    kept = (length > span).select(place, 0)  # a single run's totals can all use one warm place
                    totals = Lines(total_room.at(kept * (block.rows + TILE_ROWS) * STRIP_BYTES), STRIP_BYTES)
                    shape, are_new = (block.rows, own.size, depth), start.equals(0).resized(64)
                    arguments = totals.start, panel_room, strip_room, *shape, are_new, wish_room, wishes.size.get()
                    if tiny is None:
                        multiplier(words, bool(self.in_place))(*arguments)
                    else:
                        any_tiny = tiny | swap_pairs(strip_room, STRIP_PITCH, depth, own.size)
                        for is_careful in code.either(any_tiny.differs(0)):
                            multiplier(words._replace(is_careful=is_careful), False)(*arguments)
                    with code.when(is_last):
                        self._store(frame, block.batch, *out, totals, turning)
        frame.finish()

    def _block(self, frame: Frame, number: Value) -> _Block:
        height, width = frame.param("row_count"), frame.param("column_count")
        most_rows, most_columns = frame.param("row_chunk"), frame.param("inner_chunk")
        down, across = (height + most_rows - 1) // most_rows, (width + most_columns - 1) // most_columns
        top, first = number % down * most_rows, number // down % across * most_columns
        batch = Walk(frame.table("nest"), len(self.result.steps)).offsets_at(number // down // across)
        return _Block(batch, top, (height - top).min(most_rows), first, (width - first).min(most_columns))

    def _wish(self, frame: Frame, wishes: Wishes, which: int, batch: Offsets, own: Range, other: Range) -> None:
        """Takes the box for evenly spaced rows, as it mostly is."""
        if element := (self.left.rows, self.right.rows, self.target_rows)[which]:
            is_along_other = (self.left.is_along_sum, self.right.is_along_sum, self.is_turned)[which]
            along, across = (other, own) if is_along_other else (own, other)
            corner = moved(moved(batch, along.walk.offsets_at(along.start), 1), across.walk.offsets_at(across.start), 1)
            for part in subexpressions(*(self.left.sweep, self.right.sweep, self.result)[which].exprs):
                if isinstance(part, Lookup) and part.element == element:
                    corner[element.counter] += table_offset(frame, part, point(frame, corner)(part.index).lane(0))
            first, size = point_row(frame, corner).pointer(element, frame.code.i64(0)), element.bits // 8
            wishes.add(first, across.walk.column_strides[element.counter] * size, across.size, along.size * size)

    def _store(self, frame: Frame, batch: Offsets, columns: Range, rows: Range, totals: Lines, room: Value) -> None:
        if not self.is_turned:
            return self._store_lines(frame, batch, columns, rows, totals)
        size = self.words.size
        lines, side = Lines(room, MOST_LINES * size + SPARE), frame.target.register_bits // 8 // size
        with frame.code.count(0, columns.size, side) as first:
            turn(lines, Lines(totals.at(0, first * size), totals.pitch), rows.size, frame.code.i64(side), size * 8)
            self._store_lines(frame, batch, rows, columns.part(first, side), lines)

    def _store_lines(self, frame: Frame, batch: Offsets, columns: Range, rows: Range, totals: Lines) -> None:
        target, value = self.result.exprs
        assert isinstance(target, Element)
        for row, column, count, line, place in swept(frame, self.result, batch, columns, rows):
            sums = totals.at(line, place * self.words.size).load(integer(self.words.type.bits, self.result.lanes))
            row.store(target, row.at(column, count, folded=sums)(value), column, count)


def _chosen(condition: Value, if_true: _Block, if_false: _Block) -> _Block:
    batch = [condition.select(a, b) for a, b in zip(if_true.batch, if_false.batch, strict=True)]
    return _Block(batch, *(condition.select(a, b) for a, b in zip(if_true[1:], if_false[1:], strict=True)))


def _from(walk: Walk, start: Value, stop: Value, most: Value | int) -> Range:
    return Range(walk, start, (stop - start).min(most))
