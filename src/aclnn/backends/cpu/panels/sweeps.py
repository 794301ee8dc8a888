"""Evaluates a box of a product's side into dense lines, or stores a box of its result from such lines."""

from collections.abc import Iterator
from typing import NamedTuple

from aclnn.backends.builder import PTR, Value, integer, interleaved
from aclnn.backends.cpu import memory
from aclnn.backends.cpu.panels.arranging import turn
from aclnn.backends.cpu.panels.tiles import SPARE, TILE_ROWS, InPlace, Lines
from aclnn.backends.cpu.panels.words import Words
from aclnn.backends.cpu.rows import Row, vectors
from aclnn.backends.cpu.schedule import Frame, Steps
from aclnn.backends.cpu.walk import Offsets, Walk, moved
from aclnn.ir.expressions import Element, Expr, counters_of

MOST_LINES = 528
_AHEAD = 512  # bytes
TURNING_BYTES = 16 * (MOST_LINES * 8 + SPARE)


class Sweep(NamedTuple):
    """A box of points: vectors run along one nest, once for each point of another."""

    exprs: tuple[Expr, ...]
    steps: Steps
    lanes: int


class Range(NamedTuple):
    walk: Walk
    start: Value
    size: Value

    def part(self, start: Value, most: int) -> "Range":
        return Range(self.walk, self.start + start, (self.size - start).min(most))


def swept(
    frame: Frame, sweep: Sweep, batch: Offsets, along: Range, across: Range
) -> Iterator[tuple[Row, Value, Value | None, Value, Value]]:
    """Each vector of the box, with its line and its place there. In a line, later places come later."""
    code, counters = frame.code, sorted(set(counters_of(*sweep.exprs)))
    starts = code.stack_bytes(8 * MOST_LINES * max(len(counters), 1))
    for offsets, position, width in _runs(across):
        with code.count(0, width) as step:
            line = moved(offsets, across.walk.column_strides, step)
            for number, counter in enumerate(counters):
                starts.at(((position + step) * len(counters) + number) * 8).store(line[counter] + batch[counter])
    for offsets, position, width in _runs(along):
        with code.count(0, across.size) as step:
            line = list(offsets)
            for number, counter in enumerate(counters):
                line[counter] += starts.word(step * len(counters) + number)
            row = Row(frame, sweep.steps, sweep.lanes, line, along.walk.column_strides, sweep.exprs[-1:])
            for column, count in vectors(width, sweep.lanes):
                yield row, column, count, step, position + column


def _runs(points: Range) -> Iterator[tuple[Offsets, Value, Value]]:
    """Each turn of the innermost loop: where it starts, in memory and in the range, and its length."""
    walk, start, count = points
    with walk.blocks(start, start + count) as block, start.code.count(0, block.height) as line:
        yield moved(block.offsets, walk.row_strides, line), block.position - start + line * block.width, block.width


def list_places(frame: Frame, element: Element, batch: Offsets, rows: Range, run: Range, panel: InPlace) -> None:
    """The rows are listed with the first run."""
    code, counter, size = frame.code, element.counter, element.bits // 8

    def places(points: Range) -> Iterator[tuple[Value, Value]]:
        for offsets, position, width in _runs(points):
            with code.count(0, width) as step:
                yield (position + step) * 8, (offsets[counter] + step * points.walk.column_strides[counter]) * size

    for entry, offset in places(run):
        panel.tables.at(entry).store(offset)
    with code.when(run.start.equals(0)):
        for entry, offset in places(rows):
            panel.rows.at(entry).store(frame.address(element).at(batch[counter] * size + offset))
        for spare in range(TILE_ROWS - 1):
            panel.rows.at((rows.size + spare) * 8).store(panel.rows.word(rows.size - 1, PTR))


class Side(NamedTuple):
    """The left one is laid out with a line for each row, and the right one with a line for each word of the sum."""

    sweep: Sweep
    is_left: bool
    is_along_sum: bool  # as it is read
    rows: Element | None = None  # what it reads in separate rows, which are worth asking for ahead
    patches: Element | None = None  # what it reads again and again in rows that overlap, and then a little further on

    def lay_out(
        self, frame: Frame, words: Words, batch: Offsets, own: Range, run: Range, to: Lines, room: Value
    ) -> None:
        """`room` has `TURNING_BYTES`."""
        along, across = (run, own) if self.is_along_sum else (own, run)
        if self.is_left == self.is_along_sum and (self.is_left or words.terms == 1):
            return self._evaluate(frame, words, batch, along, across, to)
        code, side = frame.code, frame.target.register_bits // words.type.bits
        if words.terms > 1 and not self.is_along_sum:
            return self._group(frame, words, batch, own, run, to, room)
        lines = Lines(room, (MOST_LINES if self.is_left else 128) * words.size + SPARE)
        with code.count(0, across.size, side) as first:
            self._evaluate(frame, words, batch, along, across.part(first, side), lines)
            count = (along.size + (words.terms - 1)) // words.terms
            turn(Lines(to.at(0, first * words.size), to.pitch), lines, code.i64(side), count, words.type.bits)

    def _evaluate(self, frame: Frame, words: Words, batch: Offsets, along: Range, across: Range, to: Lines) -> None:
        for row, column, count, line, place in swept(frame, self.sweep, batch, along, across):
            if self.patches:
                memory.prefetch(row.pointer(self.patches, column).at(_AHEAD), level=2)
            value = words.term(row.at(column, count)(self.sweep.exprs[0]), self.is_left)
            to.at(line, place * (words.term_bits // 8)).store(value)
        if words.terms > 1 and self.is_along_sum and (words.type.is_float or not self.is_left):  # zeros end a word
            with frame.code.count(0, across.size) as line:
                to.at(line, along.size * (words.term_bits // 8)).store(frame.code.constant(words.type, 0))

    def _group(
        self, frame: Frame, words: Words, batch: Offsets, own: Range, run: Range, to: Lines, room: Value
    ) -> None:
        """Weaves lines of single terms into lines of words."""
        code, most, size = frame.code, 64, words.term_bits // 8
        lines, vector = Lines(room, 64 * size + SPARE), integer(words.term_bits, 64)
        with code.count(0, run.size, most) as first:
            part = run.part(first, most)
            self._evaluate(frame, words, batch, own, part, lines)
            for number in range(words.terms - 1):
                lines.at(part.size + number).store(code.constant(vector, 0))
            with code.count(0, part.size, words.terms) as term:
                woven = [lines.at(term + number).load(vector) for number in range(words.terms)]
                while len(woven) > 1:
                    pairs = (interleaved(a, b) for a, b in zip(woven[::2], woven[1::2], strict=True))
                    woven = [pair.regrouped(2 * pair.type.bits) for pair in pairs]
                to.at((first + term) // words.terms).store(woven[0])
