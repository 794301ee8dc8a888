"""Multiplies a panel of rows by a strip of columns, in tiles that stay in registers."""

from collections.abc import Callable, Iterator
from functools import cache, partial
from typing import NamedTuple

from aclnn.backends.builder import I64, PTR, Type, Value, Variable
from aclnn.backends.cpu import memory
from aclnn.backends.cpu.panels.fetching import WishReader
from aclnn.backends.cpu.panels.words import Words
from aclnn.backends.cpu.routines import Routine, routine
from aclnn.backends.cpu.target import Target

RUN = 128  # words that a strip holds
TILE_ROWS = 6
PART_BYTES = 256  # of each line of a strip: the part that stays in the nearest cache while all rows pass
SPARE = 64  # bytes after each line: a last vector may spill there, and lines do not share cache sets
_UNSIGNED = 0x80808080
_AHEAD = 512  # bytes
_STINT = 16  # words between two turns of prefetching
_SHORT_SUM = 48

Factors = Callable[[Value], list[Value]]
"""From the number of a word to its place in each row of a tile."""


class Lines(NamedTuple):
    start: Value
    pitch: Value | int  # bytes
    step: Value | None = None  # in a panel, from one word to the next, if they are not neighbours

    def at(self, line: Value | int, offset: Value | int = 0) -> Value:
        return self.start.at(line * self.pitch if isinstance(line, Value) else self.pitch * line).at(offset)

    def tile(self, rows: list[Value], size: int) -> Factors:
        firsts, step = [*map(self.at, rows)], size if self.step is None else self.step
        return lambda word: [first.at(word * step) for first in firsts]


class Patches(NamedTuple):
    """A panel of overlapping rows: a table of each word's offset in a row, and then one of each row's address."""

    tables: Value

    @property
    def rows(self) -> Value:
        return self.tables.at(RUN * 8)

    def tile(self, rows: list[Value], size: int) -> Factors:
        firsts = [self.rows.word(row, PTR) for row in rows]

        def places(word: Value) -> list[Value]:
            offset = self.tables.word(word)
            memory.prefetch(firsts[-1].at(offset).at(_AHEAD), level=2)
            return [first.at(offset) for first in firsts]

        return places


class Listed(NamedTuple):
    """A panel or a strip with a table of each word's offset."""

    start: Value
    offsets: Value
    pitch: Value | int = 0  # of a panel's rows

    def at(self, word: Value, offset: Value | int = 0) -> Value:
        return self.start.at(self.offsets.word(word)).at(offset)

    def tile(self, rows: list[Value], size: int) -> Factors:
        firsts = [*map(Lines(self.start, self.pitch).at, rows)]
        return lambda word: [first.at(self.offsets.word(word)) for first in firsts]


Panel = Lines | Patches | Listed
Strip = Lines | Listed


class Tile(NamedTuple):
    """Rows past the last repeat it, so all must be read before any is written."""

    rows: list[Value]
    offsets: list[Value]  # of each vector in a line
    sums: list[Variable]

    def places(self, lines: Lines) -> list[Value]:
        return [start.at(offset) for start in map(lines.at, self.rows) for offset in self.offsets]

    def update(self, change: Callable[..., Value], *operands: Lines) -> None:
        for each, *places in zip(self.sums, *map(self.places, operands), strict=True):
            old = each.get()
            each.set(change(old, *(place.load(old.type) for place in places)))

    def store(self, to: Lines) -> None:
        for place, each in zip(self.places(to), self.sums, strict=True):
            place.store(each.get())

    def store_within(self, target: Target, to: Lines, size: Value) -> None:
        """Nothing is written from `size` bytes on in a line."""
        vector, width = self.sums[0].get().type, len(self.offsets)
        rest = (size - self.offsets[-1]) // (vector.bits // 8)
        for number, (place, each) in enumerate(zip(self.places(to), self.sums, strict=True), 1):
            if number % width:
                place.store(each.get())
        for is_whole in size.code.either(rest >= vector.lanes):
            for row, each in zip(self.rows, self.sums[width - 1 :: width], strict=True):
                memory.store_run(target, to.at(row, self.offsets[-1]), each.get(), None if is_whole else rest)


def null(like: Value) -> Value:
    return Value(like.code, PTR, "null")


def is_given(pointer: Value) -> Value:
    return pointer.cast("ptrtoint", I64).differs(0)


@cache
def multiplier(words: Words, of_patches: bool) -> Routine:
    """`out = (totals + panel @ strip) + addends`, where the totals and the line of addends may be null.

    It takes the first four with their pitches, the addends, `tiles`' shape, and the wishes with their count.
    """

    def body(target: Target, *params: Value) -> None:
        out, totals, panel, strip = (Lines(*params[at : at + 2]) for at in range(0, 8, 2))
        addends, rows, columns, depth, wishes, count = params[8:]
        code, line = rows.code, 64 * 8 // target.register_bits
        stints = (rows + (TILE_ROWS - 1)) // TILE_ROWS * ((depth + (_STINT - 1)) // _STINT)
        reader = WishReader(wishes, count, stints * ((columns * words.size - 1) // _part_bytes(target, words) + 1))

        def fetch(tile: Tile) -> None:
            """Only a short sum makes results faster than memory takes them."""
            with code.when(depth <= _SHORT_SUM):
                for place in tile.places(out._replace(start=out.at(len(tile.rows))))[::line]:
                    memory.prefetch(place, level=2)

        left = Patches(panel.start) if of_patches else panel
        for tile in tiles(target, words, left, strip, (rows, columns, depth), fetch, reader):
            for added in totals, Lines(addends, 0):
                with code.when(is_given(added.start)):
                    tile.update(Value.__add__, added)
            tile.store_within(target, out, columns * words.size)

    name = f"tiles_{words.type}_{words.terms}" + "_careful" * words.is_careful + "_of_patches" * of_patches
    return routine(*(PTR, I64) * 4, PTR, I64, I64, I64, PTR, I64, name=name)(body)


def _widths(target: Target, words: Words) -> tuple[int, ...]:
    """Of tiles, in registers."""
    return (
        (1,) if words.is_careful or words.skips_padding else (4, 2, 1) if target.has_avx512 or target.is_arm else (2, 1)
    )


def _heights(registers: int) -> list[tuple[int, int]]:
    """Each with the fewest rows that it takes. Only in the widest tile do two rows hide the latency of their sums."""
    return [(TILE_ROWS, TILE_ROWS - 1), (2, 1)] if registers == 4 else [(TILE_ROWS, 1)]


def _part_bytes(target: Target, words: Words) -> int:
    return _widths(target, words)[0] * target.register_bits // 8


def tiles(
    target: Target,
    words: Words,
    panel: Panel,
    strip: Strip,
    shape: tuple[Value, Value, Value],
    begin: Callable[[Tile], None] | None = None,
    wishes: WishReader | None = None,
    has_one_row: bool = False,
) -> Iterator[Tile]:
    """Runs a `for` body for each tile. `shape` is rows, columns and words in a sum. It reads whole vectors."""
    rows, columns, depth = shape
    code, size = rows.code, target.register_bits // 8
    done, vector = Variable(code.i64(0)), words.type.times(size // words.size)
    for registers in (8, 4, 1) if has_one_row else _widths(target, words):
        with code.loop() as parts:
            parts.only_while(columns - done.get() > (registers - 1) * vector.lanes)
            offsets = [done.get() * words.size + number * size for number in range(registers)]
            part, top = strip._replace(start=strip.start.at(offsets[0])), Variable(code.i64(0))
            starts = _first_sums(target, words, part, vector, registers, depth)
            for height, fewest in [(1, 1)] if has_one_row else _heights(registers):
                with code.loop() as loop:
                    loop.only_while(rows - top.get() >= fewest)
                    own = [top.get() + n if n < fewest else (top.get() + n).min(rows - 1) for n in range(height)]
                    tile = Tile(own, offsets, [Variable(start) for _ in own for start in starts])
                    if begin:
                        begin(tile)
                    _add_products(target, words, panel, part, tile, depth, wishes)
                    yield tile
                    top.add(height)
            done.add(registers * vector.lanes)


def _first_sums(target: Target, words: Words, strip: Strip, vector: Type, registers: int, depth: Value) -> list[Value]:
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
    target: Target, words: Words, panel: Panel, strip: Strip, tile: Tile, depth: Value, wishes: WishReader | None
) -> None:
    code, size, factors = depth.code, target.register_bits // 8, panel.tile(tile.rows, words.size)
    vector = words.type.times(size // words.size)

    def add(word: Value) -> None:
        others = [strip.at(word, number * size).load(vector) for number in range(len(tile.offsets))]
        sums = iter(tile.sums)
        for place in factors(word):
            factor = place.load(words.type).splat(vector.lanes)
            for other, each in zip(others, sums, strict=False):
                each.set(words.multiply_add(target, factor, other, each.get()))

    def fetch(word: Value) -> None:
        if wishes:
            if isinstance(panel, Lines):
                for place in factors(word):  # the same in the next tile
                    memory.prefetch(place.at(panel.pitch * len(tile.rows)), level=2)
            wishes.fetch_some()

    whole = depth & -_STINT if wishes else code.i64(0)
    if wishes:
        with code.count(0, whole, _STINT) as first:
            fetch(first)
            with code.count(0, _STINT, 2) as step:
                add(first + step)
                add(first + step + 1)
    with code.when(whole < depth):
        fetch(whole)
        with code.count(whole, depth) as word:
            add(word)
