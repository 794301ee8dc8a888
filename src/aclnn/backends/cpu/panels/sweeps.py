"""Evaluates a box of a product's side into dense lines, or stores a box of its result from such lines."""

from collections.abc import Iterator
from typing import NamedTuple

from aclnn.backends.builder import Value, Variable, integer
from aclnn.backends.cpu import memory
from aclnn.backends.cpu.panels.arranging import turn, weave
from aclnn.backends.cpu.panels.tiles import RUN, SPARE, Lines, Patches
from aclnn.backends.cpu.panels.words import Words
from aclnn.backends.cpu.rows import Row, point, point_row, table_offset, vectors
from aclnn.backends.cpu.schedule import Frame, Steps
from aclnn.backends.cpu.walk import Offsets, Walk, moved
from aclnn.ir.expressions import Element, Expr, Lookup, counters_of, subexpressions

MOST_LINES, MOST_COLUMNS = 528, 512
_WOVEN_LINES = 32
_AHEAD = 512  # bytes
_MINUS_ZERO = 0x8000  # in BF16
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

    def part(self, start: Value, most: Value | int) -> "Range":
        return Range(self.walk, self.start + start, (self.size - start).min(most))

    @property
    def is_straight(self) -> Value:
        """Whether it lies within one turn of the innermost loop."""
        return self.start % self.walk.columns + self.size <= self.walk.columns


def box_of(
    frame: Frame, element: Element, exprs: tuple[Expr, ...], batch: Offsets, along: Range, across: Range
) -> Lines:
    """Where an element of `exprs` lies in memory, if both ranges are straight."""
    corner = moved(moved(batch, along.walk.offsets_at(along.start), 1), across.walk.offsets_at(across.start), 1)
    for part in subexpressions(*exprs):
        if isinstance(part, Lookup) and part.element == element:
            corner[element.counter] += table_offset(frame, part, point(frame, corner)(part.index).lane(0))
    first = point_row(frame, corner).pointer(element, frame.code.i64(0))
    return Lines(first, across.walk.column_strides[element.counter] * (element.bits // 8))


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


def list_places(frame: Frame, element: Element, batch: Offsets, rows: Range, run: Range, panel: Patches) -> None:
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


class Side(NamedTuple):
    """The left one is laid out with a line for each row, and the right one with a line for each word of the sum."""

    sweep: Sweep
    is_left: bool
    is_along_sum: bool  # as it is read
    rows: Element | None = None  # what it reads in separate rows, which are worth asking for ahead
    patches: Element | None = None  # what it reads again and again in rows that overlap, and then a little further on
    plain: Element | None = None  # what it reads, if that has neighbouring terms as they are needed

    def lay_out(
        self, frame: Frame, words: Words, batch: Offsets, own: Range, run: Range, to: Lines, room: Value, stays: Value
    ) -> Lines:
        """Gives `to`, or the side's own memory if that will do and it `stays`. `room` has `TURNING_BYTES`."""
        along, across = (run, own) if self.is_along_sum else (own, run)
        if not self.plain:
            self._copy(frame, words, batch, along, across, to, room)
            return to
        code, lanes = frame.code, frame.target.register_bits // words.term_bits
        source = box_of(frame, self.plain, (), batch, along, across)
        is_whole = along.is_straight & across.is_straight
        is_of_vectors = is_whole & (along.size % lanes).equals(0)
        if self._is_laid_out(words):
            start, pitch = Variable(source.start), Variable(across.size.like(source.pitch))
            with code.when(~((is_whole if self.is_left and words.terms == 1 else is_of_vectors) & stays)):
                for is_direct in code.either(is_of_vectors):
                    if is_direct:
                        weave(to, source, across.size, along.size * words.term_bits // 32, 1)
                    else:
                        self._evaluate(frame, words, batch, along, across, to)
                start.set(to.start)
                pitch.set(to.pitch)
            return Lines(start.get(), pitch.get())
        grain = words.terms if self._is_woven(words) else lanes // words.terms
        for is_direct in code.either(is_of_vectors & (across.size % grain).equals(0)):
            if not is_direct:
                self._copy(frame, words, batch, along, across, to, room)
            elif self._is_woven(words):
                weave(to, source, across.size // grain, along.size, words.terms)
            else:
                turn(to, source, across.size, along.size // words.terms, words.type.bits)
        return to

    def _is_laid_out(self, words: Words) -> bool:
        """Whether it is read in the order in which it is multiplied."""
        return self.is_left == self.is_along_sum and (self.is_left or words.terms == 1)

    def _is_woven(self, words: Words) -> bool:
        return words.terms > 1 and not self.is_along_sum

    def _copy(
        self, frame: Frame, words: Words, batch: Offsets, along: Range, across: Range, to: Lines, room: Value
    ) -> None:
        if self._is_laid_out(words):
            return self._evaluate(frame, words, batch, along, across, to)
        if self._is_woven(words):
            return self._weave(frame, words, batch, along, across, to, room)
        code, side = frame.code, frame.target.register_bits // words.type.bits
        lines = Lines(room, (MOST_LINES if self.is_left else RUN) * words.size + SPARE)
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
            # Their product is -0.0, the one term that leaves every sum as it is.
            zeros = frame.code.constant(integer(words.term_bits, words.terms), _MINUS_ZERO if self.is_left else 0)
            with frame.code.count(0, across.size) as line:
                to.at(line, along.size * (words.term_bits // 8)).store(zeros)

    def _weave(
        self, frame: Frame, words: Words, batch: Offsets, own: Range, run: Range, to: Lines, room: Value
    ) -> None:
        code, size = frame.code, words.term_bits // 8
        lines = Lines(room, MOST_COLUMNS * size + SPARE)
        with code.count(0, run.size, _WOVEN_LINES) as first:
            part = run.part(first, _WOVEN_LINES)
            self._evaluate(frame, words, batch, own, part, lines)
            count = (part.size + (words.terms - 1)) // words.terms
            with code.count(part.size, count * words.terms) as line, code.count(0, own.size * size, 64) as place:
                lines.at(line, place).store(code.constant(integer(8, 64), 0))
            weave(Lines(to.at(first // words.terms), to.pitch), lines, count, own.size, words.terms)
