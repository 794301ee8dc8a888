"""What attention and its gradients share: the task's scratch, and the walk of some strips over their blocks of keys."""

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import accumulate
from typing import Any, NamedTuple

from aclnn.backends.builder import I32, Value, Variable, integer
from aclnn.backends.cpu.counting import mask_bits
from aclnn.backends.cpu.panels.arranging import turn
from aclnn.backends.cpu.panels.tiles import SPARE, Lines, null
from aclnn.backends.cpu.rows import vectors
from aclnn.backends.cpu.schedule import Frame
from aclnn.backends.cpu.tuned import lines
from aclnn.backends.cpu.tuned.attention import offer, softmax
from aclnn.backends.cpu.tuned.attention.softmax import KEYS, LINE, QUERIES, Sight, Strip, Work, line
from aclnn.backends.cpu.tuned.lines import SPARE_LINES, lanes_of
from aclnn.backends.cpu.tuned.operands import Layout, Reader
from aclnn.ir.composites.attention_scores import LOWEST


class Numbers(NamedTuple):
    """A stage's own, as its `sizes`. Sizes of scratch are in bytes."""

    heads: Any
    group: Any
    plain_depth: Any  # without the rotary part
    depth: Any
    width: Any  # of a value
    chunk: Any  # queries that take the blocks together
    chunks: Any  # tasks for one head
    sequences: Any
    page_size: Any
    last_page: Any
    key_pitch: Any
    value_pitch: Any
    strip_bytes: Any


def room_sizes(key_pitch: Any, value_pitch: Any) -> list[Any]:
    """The block in hand, the shift as it is read, the keys and the values. The strips come after them."""
    block = KEYS + SPARE_LINES
    return [Work.END * LINE, QUERIES * (KEYS * 4 + SPARE), key_pitch * block, value_pitch * block]


class Queries(NamedTuple):
    """A strip's lines, and how many of its lanes are real. Those up to a whole vector repeat the last."""

    state: Value
    real: Value


class Block(NamedTuple):
    start: Value
    size: Value


class Sweep:
    def __init__(self, frame: Frame, names: Sequence[str], layout: Layout, zeroes_masked_rows: bool) -> None:
        self.frame, self.code, self.lanes = frame, frame.code, lanes_of(frame.target)
        self.of = {name: Reader(frame, expr, layout.steps, 5) for name, expr in zip(names, layout.exprs, strict=True)}
        self.numbers = n = frame.sizes(Numbers)[0]
        sizes = room_sizes(n.key_pitch, n.value_pitch)
        self.work, shift, keys, values, self.strips = map(frame.scratch.at, accumulate(sizes, initial=self.code.i64(0)))
        self._shift, self.keys = Lines(shift, KEYS * 4 + SPARE), Lines(keys, n.key_pitch)
        self.values, self.scale = Lines(values, n.value_pitch), self.of["scale"].at().as_float()
        self._fill = self.scale.like(-math.inf if zeroes_masked_rows else LOWEST)
        self.null = null(frame.scratch)
        for word in range(KEYS // 32):
            line(self.work, Work.MASKED + word).store(self.code.constant(integer(32, QUERIES), 0))

    def choose(self, number: Value) -> None:
        """A head of a sequence."""
        self.batch, self.head = number // self.numbers.heads, number % self.numbers.heads
        fields = range(len(offer.Sequence._fields))
        self.sequence: Any = offer.Sequence._make(self.of["sequences"].at(self.batch, self.code.i64(n)) for n in fields)
        self.query_count = self.sequence.rows * self.numbers.group

    @contextmanager
    def each_strip(self, chunk: Value) -> Iterator[tuple[Queries, Value]]:
        """With the number of its first query. A row's queries of all heads of the group are neighbours."""
        first = chunk * self.numbers.chunk
        with self.code.count(first, (first + self.numbers.chunk).min(self.query_count), QUERIES) as start:
            state = self.strips.at((start - first) // QUERIES * self.numbers.strip_bytes)
            yield Queries(state, (self.query_count - start).min(QUERIES)), start

    @contextmanager
    def each_query(self, strip: Queries, *, and_spare: bool = False) -> Iterator[tuple[Value, Value, Value]]:
        """Its lane, its head within the group, and its row within the sequence."""
        with self.code.count(0, self._whole(strip.real) if and_spare else strip.real) as lane:
            group, row = (cell(strip, each, lane).load(I32).resized(64) for each in (Strip.GROUP, Strip.ROW))
            yield lane, group, row

    def query_index(self, group: Value, row: Value) -> tuple[Value, ...]:
        return self.sequence.batch, self.head, group, self.sequence.query_start + row

    def place_queries(self, strip: Queries, start: Value, reach: tuple[Variable, Variable]) -> None:
        """`reach` grows to the keys that they see."""
        sequence, size = self.sequence, self.numbers.group
        row, group = Variable(start // size), Variable(start % size)
        with self.code.count(0, self._whole(strip.real)) as lane:
            first, stop = (row.get() + sequence.first).max(0), (row.get() + sequence.stop).min(sequence.keys)
            sees = (row.get() < sequence.queries) & (first < stop)
            words = {Strip.FIRST: sees.select(first, 0), Strip.STOP: sees.select(stop, 0)}
            for each, word in (words | {Strip.ROW: row.get(), Strip.GROUP: group.get()}).items():
                cell(strip, each, lane).store(word.resized(32))
            reach[0].set(sees.select(reach[0].get().min(first), reach[0].get()))
            reach[1].set(reach[1].get().max(words[Strip.STOP]))
            group.add((lane + 1 < strip.real).resized(64))
            row.add(group.get().equals(size).resized(64))
            group.set(group.get().equals(size).select(0, group.get()))

    def new_reach(self) -> tuple[Variable, Variable]:
        return Variable(self.sequence.keys), Variable(self.code.i64(0))

    def read_queries(self, strip: Queries, names: Sequence[str], plain: Lines, turned: Value) -> None:
        """Into a line for each query, and then into one for each of their columns."""
        with self.each_query(strip, and_spare=True) as (lane, group, row):
            size = self._read_row(names, plain.at(lane), self.query_index(group, row))
        turn(Lines(turned, LINE), plain, strip.real, size)

    def write_queries(self, strip: Queries, name: str, turned: Value, plain: Lines, size: Value) -> None:
        turn(plain, Lines(turned, LINE), size, strip.real)
        with self.each_query(strip) as (lane, group, row):
            self.write_row(name, plain.at(lane), size, self.query_index(group, row))

    def write_row(self, name: str, source: Value, size: Value, index: Sequence[Value | None]) -> None:
        row, element = self.of[name].row(self.lanes, *index), self.of[name].element
        for column, count in vectors(size, self.lanes):
            row.store(element, source.at(column * 4).load(integer(32, self.lanes)), column, count)

    def _read_row(
        self, names: Sequence[str], to: Value, index: Sequence[Value | None], largest: Variable | None = None
    ) -> Value:
        """Those operands that exist, end to end. Gives their length."""
        n = self.numbers
        for name in (name for name in names if name in self.of):
            is_rotary, is_value = name.startswith("rotary"), name in ("values", "gradient")
            start, size = (n.plain_depth, n.depth - n.plain_depth) if is_rotary else (0, n.plain_depth)
            row = self.of[name].row(self.lanes, *index)
            for column, count in vectors(n.width if is_value else size, self.lanes):
                value = row.at(column, count)(self.of[name].expr)
                to.at((column + start) * 4).store(value)
                if largest:
                    largest.set(largest.get().max(value & 0x7FFFFFFF))
        length: Value = n.width if is_value else n.depth
        return length

    @contextmanager
    def each_block(self, reach: tuple[Variable, Variable], largest: Variable | None = None) -> Iterator[Block]:
        """Reads its keys and values. `largest` rises to the values' magnitudes, as bits."""
        code, sequence, stop = self.code, self.sequence, reach[1].get()
        with code.count(reach[0].get() // KEYS * KEYS, stop, KEYS) as start:
            block, done = Block(start, (stop - start).min(KEYS)), Variable(code.i64(0))
            with code.loop() as runs:
                runs.only_while(done.get() < block.size)
                key, run = start + done.get(), block.size - done.get()
                batch, place = sequence.key_batch, sequence.key_start + key
                if "pages" in self.of:
                    page, place = (
                        self.of["pages"].at(self.batch, key // self.numbers.page_size),
                        key % self.numbers.page_size,
                    )
                    batch, run = page.max(0).min(self.numbers.last_page), run.min(self.numbers.page_size - place)
                with code.count(0, run) as step:
                    index = batch, self.head, None, place + step
                    self._read_row(("keys", "rotary_keys"), self.keys.at(done.get() + step), index)
                    self._read_row(("values",), self.values.at(done.get() + step), index, largest)
                done.add(run)
            yield block

    @contextmanager
    def scores(self, strip: Queries, turned_queries: Value, block: Block) -> Iterator[tuple[Value, Value]]:
        """Runs its body if the strip sees any of the block. Gives how many keys count, and whether some are hidden."""
        code, work, n = self.code, self.work, self.numbers
        last = Variable(code.constant(integer(32, self.lanes), 0))
        with code.count(0, strip.real, self.lanes) as lane:
            last.set(last.get().max(cell(strip, Strip.STOP, lane).load(last.get().type)))
        stop = code.call(I32, f"llvm.vector.reduce.smax.{last.get().type.suffix}", last.get()).resized(64)
        keys = (stop - block.start).min(block.size)
        with code.when(keys > 0):
            self._read_bits("masked", Work.MASKED, strip, Block(block.start, keys))
            sight = softmax.survey(work, strip.state, strip.real, block.start, keys, self._fill)
            with code.when(sight.differs(Sight.NOTHING)):
                sides = self.keys.start, self.keys.pitch, 4, turned_queries, LINE
                lines.multiply(line(work, Work.SCORES), LINE, *sides, keys, strip.real, n.depth, self.null, self.scale)
                if "shift" in self.of:
                    for lane, column, value, _ in self._by_score("shift", strip, Block(block.start, keys), self.lanes):
                        self._shift.at(lane, column * 4).store(value)
                    turn(Lines(line(work, Work.OTHER), LINE), self._shift, strip.real, keys)
                    softmax.add_shift(work, strip.real, keys)
                with code.when(sight.equals(Sight.SOME)):
                    softmax.hide(work, strip.real, keys, self._fill)
                self._read_bits("dropped", Work.DROPPED, strip, Block(block.start, keys))
                yield keys, sight.equals(Sight.SOME)

    def _read_bits(self, name: str, area: Work, strip: Queries, block: Block) -> None:
        if name in self.of:
            for lane, column, value, _ in self._by_score(name, strip, block, 16):
                word = line(self.work, (column >> 5) + int(area)).at(lane * 4 + (column >> 3 & 2))
                word.store(mask_bits(value.differs(0), None).resized(16))

    def _by_score(
        self, name: str, strip: Queries, block: Block, lanes: int
    ) -> Iterator[tuple[Value, Value, Value, Value | None]]:
        with self.each_query(strip, and_spare=True) as (lane, group, row):
            real_row = row.min(self.sequence.queries - 1)
            values = self.of[name].row(lanes, self.batch, self.head, group, real_row, block.start)
            for column, count in vectors(block.size, lanes):
                yield lane, column, values.at(column, count)(self.of[name].expr), count

    def _whole(self, count: Value) -> Value:
        return count + (self.lanes - 1) & -self.lanes


def cell(strip: Queries, number: Strip, lane: Value) -> Value:
    return line(strip.state, number).at(lane * 4)
