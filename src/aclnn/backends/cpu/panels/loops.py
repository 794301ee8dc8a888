"""A task takes a block of the result. For each run of the sum it evaluates the left side into a panel, and then the
right side into one strip after another, which it multiplies at once. So a conversion or a convolution's patches cost no
pass of their own, and any layout will do. Plain memory may be read, and written, where it lies. Every element sums its
terms in the same order, whatever the blocks, the threads or the vector width.
"""

from dataclasses import dataclass
from itertools import accumulate
from typing import Any, NamedTuple

from aclnn.backends.builder import Module, Value, Variable, integer
from aclnn.backends.cpu.panels.arranging import swap_pairs, turn
from aclnn.backends.cpu.panels.fetching import WISHES_BYTES, Wishes
from aclnn.backends.cpu.panels.sweeps import (
    MOST_COLUMNS,
    MOST_LINES,
    TURNING_BYTES,
    Range,
    Side,
    Sweep,
    box_of,
    list_places,
    swept,
)
from aclnn.backends.cpu.panels.tiles import PART_BYTES, RUN, SPARE, Lines, Patches, multiplier, null
from aclnn.backends.cpu.panels.words import Words
from aclnn.backends.cpu.schedule import Frame
from aclnn.backends.cpu.target import Target
from aclnn.backends.cpu.walk import Offsets, Walk
from aclnn.ir.expressions import Element, Expr

_PANEL_LINES = MOST_LINES + 16  # turning writes whole squares


class Blocking(NamedTuple):
    """A stage's own numbers, as its `sizes`."""

    rows: Any  # of a block
    columns: Any
    width: Any  # columns of a strip
    span: Any  # terms in a run
    left_stays: Any  # where it is, if it is plain memory
    right_stays: Any
    is_far: Any  # the tensors are too large to be in a near cache


def rooms_for(words: Words) -> tuple[int, ...]:
    """Each thread's: for the strip, for turning, and for the wishes, the addends, the panel and the totals."""
    line = MOST_COLUMNS * words.size
    panel, totals = RUN * words.size + SPARE, line + line // PART_BYTES * SPARE
    return RUN * (line + SPARE), TURNING_BYTES, WISHES_BYTES, line + SPARE, _PANEL_LINES * panel, _PANEL_LINES * totals


class _Block(NamedTuple):
    batch: Offsets
    top: Value
    rows: Value
    first: Value
    columns: Value


class Ending(NamedTuple):
    """For a target whose rows take the sums as they are, or with something added that is the same in each row."""

    addend: Expr | None


@dataclass(frozen=True)
class PanelForm:
    left: Side
    right: Side
    result: Sweep  # of the target and its value
    words: Words
    target_rows: Element | None  # as a side's
    patches: Element | None  # the left side, if its rows overlap so that a copy would be much larger
    is_turned: bool  # the target runs along the rows
    ending: Ending | None

    def emit(self, module: Module, target: Target) -> None:
        frame, words = Frame(module, target, "panels"), self.words
        code, counters, length = frame.code, len(self.result.steps), frame.param("inner_stop")
        frame.preload(*self.left.sweep.exprs, *self.right.sweep.exprs, *self.result.exprs)
        rooms = map(frame.scratch.at, accumulate(rooms_for(words)[:-1], initial=0))
        strip_room, turning, wish_room, addend_room, panel_room, total_room = rooms
        left_rows, left_sum, right_columns, right_sum, out_rows, out_columns = (
            Walk(frame.further_table(number), counters) for number in range(6)
        )
        (sizes,) = frame.sizes(Blocking)
        span, width, pitch, wishes = sizes.span, sizes.width, sizes.width * words.size + SPARE, Wishes(wish_room)
        dense = Lines(panel_room, RUN * words.size + SPARE)
        with code.count(*frame.share()) as number:
            block = self._block(frame, sizes, number)
            later = self._block(frame, sizes, (number + 1).min(frame.param("points") - 1))
            strips = (block.columns + width - 1) // width
            with code.count(0, length, span) as start:
                terms, is_last = (length - start).min(span), start + span >= length
                own, run = Range(left_rows, block.top, block.rows), Range(left_sum, start, terms)
                depth, panel = (terms + (words.terms - 1)) // words.terms, dense
                if self.patches:
                    list_places(frame, self.patches, block.batch, own, run, Patches(panel_room))
                else:
                    stays = sizes.left_stays.differs(0) | words.are_brain_floats  # swapping then copies them
                    panel = self.left.lay_out(frame, words, block.batch, own, run, dense, turning, stays)
                if words.are_brain_floats:
                    tiny, panel = swap_pairs(*dense[:2], *panel[:2], block.rows, depth), dense
                coming, onward = _chosen(is_last, later, block), is_last.select(0, start + span)
                with code.count(0, strips) as place:
                    own = Range(right_columns, block.first, block.columns).part(place * width, width)
                    run, stays = Range(right_sum, start, terms), sizes.right_stays.differs(0)
                    strip = self.right.lay_out(
                        frame, words, block.batch, own, run, Lines(strip_room, pitch), turning, stays
                    )
                    box = block.batch, Range(out_columns, own.start, own.size), Range(out_rows, block.top, block.rows)
                    kept = (length > span).select(place, 0)  # a single run's totals can all use one warm place
                    totals = Lines(total_room.at(kept * block.rows * pitch), pitch)
                    out, addends, is_direct = self._destination(frame, *box, is_last, totals, addend_room)

                    wishes.size.set(0)
                    with code.when(sizes.is_far.differs(0)):
                        ends = (place + 1).equals(strips)
                        columns = ends.select(coming.first, own.start + width)
                        next_strip = _from(right_columns, columns, frame.param("column_count"), width)
                        ranges = next_strip, _from(right_sum, ends.select(onward, start), length, span)
                        self._wish(frame, wishes, 1, _chosen(ends, coming, block).batch, *ranges)
                        with code.when(is_last & ~is_direct):
                            self._wish(frame, wishes, 2, *box)
                        with code.when(sizes.left_stays.equals(0)):
                            share = (coming.rows + strips - 1) // strips
                            rows = _from(left_rows, coming.top + place * share, coming.top + coming.rows, share)
                            self._wish(frame, wishes, 0, coming.batch, rows, _from(left_sum, onward, length, span))

                    lines = *out[:2], start.equals(0).select(null(start), totals.start), pitch, *panel[:2], *strip[:2]
                    arguments = *lines, addends, block.rows, own.size, depth, wish_room, wishes.size.get()
                    if not words.are_brain_floats:
                        multiplier(words, bool(self.patches))(*arguments)
                    else:
                        any_tiny = tiny | swap_pairs(*strip[:2], *strip[:2], depth, own.size)
                        for is_careful in code.either(any_tiny.differs(0)):
                            multiplier(words._replace(is_careful=is_careful), False)(*arguments)
                    with code.when(is_last & ~is_direct):
                        self._store(frame, *box, totals, turning)
        frame.finish()

    def _destination(
        self, frame: Frame, batch: Offsets, columns: Range, rows: Range, is_last: Value, totals: Lines, room: Value
    ) -> tuple[Lines, Value, Value]:
        """Where the tiles go, what is added to them, and whether that is the end."""
        if not self.ending:
            return totals, null(room), is_last.like(0)
        element = self.result.exprs[0]
        assert isinstance(element, Element)
        start, pitch, addends = Variable(totals.start), Variable(rows.size), Variable(null(room))
        pitch.set(totals.pitch)
        is_direct = is_last & columns.is_straight & rows.is_straight
        with frame.code.when(is_direct):
            out = box_of(frame, element, (), batch, columns, rows)
            start.set(out.start)
            pitch.set(out.pitch)
            if addend := self.ending.addend:
                addends.set(room)
                line = self.result._replace(exprs=(addend,)), batch, columns, rows.part(frame.code.i64(0), 1)
                for row, column, count, _, place in swept(frame, *line):
                    room.at(place * self.words.size).store(row.at(column, count)(addend))
        return Lines(start.get(), pitch.get()), addends.get(), is_direct

    def _block(self, frame: Frame, sizes: Blocking, number: Value) -> _Block:
        height, width = frame.param("row_count"), frame.param("column_count")
        most_rows, most_columns = sizes.rows, sizes.columns
        down, across = (height + most_rows - 1) // most_rows, (width + most_columns - 1) // most_columns
        top, first = number % down * most_rows, number // down % across * most_columns
        batch = Walk(frame.table("nest"), len(self.result.steps)).offsets_at(number // down // across)
        return _Block(batch, top, (height - top).min(most_rows), first, (width - first).min(most_columns))

    def _wish(self, frame: Frame, wishes: Wishes, which: int, batch: Offsets, own: Range, other: Range) -> None:
        """Takes the box for evenly spaced rows, as it mostly is."""
        if element := (self.left.rows, self.right.rows, self.target_rows)[which]:
            is_along_other = (self.left.is_along_sum, self.right.is_along_sum, self.is_turned)[which]
            along, across = (other, own) if is_along_other else (own, other)
            exprs = (self.left.sweep, self.right.sweep, self.result)[which].exprs
            box = box_of(frame, element, exprs, batch, along, across)
            wishes.add(box.start, across.size.like(box.pitch), across.size, along.size * (element.bits // 8))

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
