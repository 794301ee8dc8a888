"""Multiplies a panel of rows by a strip of columns, in tiles that stay in registers."""

from collections.abc import Callable, Iterator
from functools import cache, partial
from typing import NamedTuple, Protocol

from aclnn.backends.builder import I64, PTR, Type, Value, Variable
from aclnn.backends.cpu import memory
from aclnn.backends.cpu.panels.fetching import WishReader
from aclnn.backends.cpu.panels.words import Words
from aclnn.backends.cpu.routines import Routine, routine
from aclnn.backends.cpu.target import Target

RUN = 128  # words that a strip holds
TILE_ROWS = 6
STRIP_BYTES = 256  # of each line of a strip
SPARE = 64  # bytes after each line: a last vector may spill there, and lines do not share cache sets
STRIP_PITCH = STRIP_BYTES + SPARE
_UNSIGNED = 0x80808080
_AHEAD = 512  # bytes


class Panel(Protocol):
    def tile(self, top: Value, size: int) -> Callable[[Value], list[Value]]:
        """From the number of a word of that size to its place in each row of a tile."""


class Lines(NamedTuple):
    start: Value
    pitch: Value | int  # bytes
    step: Value | None = None  # in a panel, from one word to the next, if they are not neighbours

    def at(self, line: Value | int, offset: Value | int = 0) -> Value:
        return self.start.at(line * self.pitch if isinstance(line, Value) else self.pitch * line).at(offset)

    def tile(self, top: Value, size: int) -> Callable[[Value], list[Value]]:
        first, step = self.at(top), size if self.step is None else self.step
        return lambda word: list(map(Lines(first.at(word * step), self.pitch).at, range(TILE_ROWS)))


class InPlace(NamedTuple):
    """A panel that is not copied: a table of each word's offset in a row, and then one of each row's address."""

    tables: Value

    @property
    def rows(self) -> Value:
        return self.tables.at(RUN * 8)

    def tile(self, top: Value, size: int) -> Callable[[Value], list[Value]]:
        rows = [self.rows.word(top + number, PTR) for number in range(TILE_ROWS)]

        def places(word: Value) -> list[Value]:
            offset = self.tables.word(word)
            memory.prefetch(rows[-1].at(offset).at(_AHEAD), level=2)
            return [row.at(offset) for row in rows]

        return places


def dense_panel(start: Value, words: Words) -> Lines:
    return Lines(start, RUN * words.size + SPARE)


@cache
def multiplier(words: Words, is_in_place: bool) -> Routine:
    """Takes totals, a panel, a strip, `tiles`' shape, whether the totals are new, and the wishes with their count."""

    def body(target: Target, totals: Value, panel: Value, strip: Value, *rest: Value) -> None:
        rows, columns, depth, are_new, *wishes = rest
        sides = InPlace(panel) if is_in_place else dense_panel(panel, words), Lines(strip, STRIP_PITCH)
        shape, reader = (rows, columns, depth), WishReader(*wishes)
        for tile in tiles(target, words, *sides, shape, Lines(totals, STRIP_BYTES), reader):
            for is_first in totals.code.either(are_new.differs(0)):
                for total, sums, _ in tile:
                    total.store(sums if is_first else total.load(sums.type) + sums)

    name = f"tiles_{words.type}_{words.terms}" + "_careful" * words.is_careful + "_in_place" * is_in_place
    return routine(PTR, PTR, PTR, I64, I64, I64, I64, PTR, I64, name=name)(body)


def tiles(
    target: Target,
    words: Words,
    panel: Panel,
    strip: Lines,
    shape: tuple[Value, Value, Value],
    totals: Lines,
    wishes: WishReader | None = None,
) -> Iterator[list[tuple[Value, Value, Value]]]:
    """Runs a `for` body for each tile, with each vector's place in `totals`, its value, and its offset in a line.

    `shape` is rows, columns and words in a sum. Spare rows and lanes go unused.
    """
    rows, columns, depth = shape
    code, size = rows.code, target.register_bits // 8
    done, vector = Variable(code.i64(0)), words.type.times(size // words.size)
    for registers in (1,) if words.is_careful else (4, 2, 1) if target.has_avx512 or target.is_arm else (2, 1):
        with code.loop() as parts:
            parts.only_while(columns - done.get() > (registers - 1) * vector.lanes)
            offsets = [done.get() * words.size + number * size for number in range(registers)]
            part = Lines(strip.at(0, offsets[0]), strip.pitch)
            starts = _first_sums(target, words, part, vector, registers, depth)
            with code.count(0, rows, TILE_ROWS) as top:
                sums = [[Variable(start) for start in starts] for _ in range(TILE_ROWS)]
                corner = Lines(totals.at(top, offsets[0]), totals.pitch)
                places = [corner.at(row, n * size) for row in range(TILE_ROWS) for n in range(registers)]
                for place in places[:: max(1, min(registers, 64 // size))]:
                    memory.prefetch(place)
                _add_products(target, words, panel.tile(top, words.size), part, sums, depth, wishes)
                values = (each.get() for of_row in sums for each in of_row)
                yield list(zip(places, values, offsets * TILE_ROWS, strict=True))
            done.add(registers * vector.lanes)


def _first_sums(target: Target, words: Words, strip: Lines, vector: Type, registers: int, depth: Value) -> list[Value]:
    """Zeros, or what takes back the raising of the left terms."""
    code, size = depth.code, target.register_bits // 8
    if words.terms < 4:
        return [code.constant(vector, 0)] * registers
    sums = [Variable(code.constant(vector, 0)) for _ in range(registers)]
    raised = partial(words.multiply_add, target, code.constant(vector, _UNSIGNED))
    with code.count(0, depth) as word:
        for number, each in enumerate(sums):
            each.set(raised(strip.at(word, number * size).load(vector), each.get()))
    return [-each.get() for each in sums]


def _add_products(
    target: Target,
    words: Words,
    factors: Callable[[Value], list[Value]],
    strip: Lines,
    sums: list[list[Variable]],
    depth: Value,
    wishes: WishReader | None,
) -> None:
    code, size = depth.code, target.register_bits // 8
    vector = words.type.times(size // words.size)
    fetch = wishes.taken(depth) if wishes else None
    with code.count(0, depth) as word:
        line = strip.at(word)
        others = [line.at(number * size).load(vector) for number in range(len(sums[0]))]
        for place, of_row in zip(factors(word), sums, strict=True):
            factor = place.load(words.type).splat(vector.lanes)
            for other, each in zip(others, of_row, strict=True):
                each.set(words.multiply_add(target, factor, other, each.get()))
        if fetch:
            fetch(word)
