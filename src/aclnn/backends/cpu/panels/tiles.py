"""Multiplies a panel of rows by a strip of columns, in tiles that stay in registers.

Both hold *words*. A word is one term, or several narrow integer terms that one instruction multiplies and adds up.
"""

from collections.abc import Iterator
from typing import NamedTuple

from aclnn.backends.builder import Type, Value, Variable, floating, integer
from aclnn.backends.cpu import memory
from aclnn.backends.cpu.panels.fetching import Wishes
from aclnn.backends.cpu.target import Target

TILE_ROWS = 6
STRIP_BYTES = 256  # of each line of a strip
SPARE = 64  # bytes after each line: a last vector may spill there, and lines do not share cache sets
STRIP_PITCH = STRIP_BYTES + SPARE
_UNSIGNED = 0x80808080  # x86 multiplies unsigned bytes by signed ones, so the left terms are raised by 128


class Words(NamedTuple):
    type: Type  # of one word, and of a sum
    terms: int = 1

    @property
    def size(self) -> int:
        return self.type.bits // 8

    @property
    def term_bits(self) -> int:
        return self.type.bits // self.terms

    def term(self, value: Value, is_left: bool) -> Value:
        narrow = value.resized(self.term_bits)
        return narrow ^ 0x80 if is_left and self.terms == 4 else narrow

    def multiply_add(self, target: Target, left: Value, right: Value, sums: Value) -> Value:
        if self.terms == 1:
            return target.multiply_add(left, right, sums)
        return target.add_products(sums, left, right, self.term_bits)


def words_of(bits: int, is_float: bool, are_bytes: bool, target: Target) -> Words:
    """`are_bytes`: every term fits INT8."""
    if is_float:
        return Words(floating(bits))
    return Words(integer(bits), 1 if not (are_bytes and target.is_x86) else 4 if target.multiplies_bytes else 2)


class Lines(NamedTuple):
    start: Value
    pitch: Value | int  # bytes
    step: Value | None = None  # in a panel, from one word to the next, if they are not neighbours

    def at(self, line: Value | int, offset: Value | int = 0) -> Value:
        return self.start.at(line * self.pitch if isinstance(line, Value) else self.pitch * line).at(offset)


def tiles(
    target: Target,
    words: Words,
    panel: Lines,
    strip: Lines,
    shape: tuple[Value, Value, Value],
    totals: Lines,
    wishes: Wishes | None = None,
) -> Iterator[list[tuple[Value, Value, Value]]]:
    """Runs a `for` body for each tile, with each vector's place in `totals`, its value, and its offset in a line.

    `shape` is rows, columns and words in a sum. Spare rows and lanes go unused.
    """
    rows, columns, depth = shape
    code, size = rows.code, target.register_bits // 8
    done, vector = Variable(code.i64(0)), words.type.times(size // words.size)
    for registers in (4, 2, 1) if target.has_avx512 or target.is_arm else (2, 1):
        with code.loop() as parts:
            parts.only_while(columns - done.get() > (registers - 1) * vector.lanes)
            part = Lines(strip.at(0, done.get() * words.size), strip.pitch)
            starts = _first_sums(target, words, part, vector, registers, depth)
            with code.count(0, rows, TILE_ROWS) as top:
                sums = [[Variable(start) for start in starts] for _ in range(TILE_ROWS)]
                corner = Lines(totals.at(top, done.get() * words.size), totals.pitch)
                places = [corner.at(row, n * size) for row in range(TILE_ROWS) for n in range(registers)]
                for place in places[:: max(1, min(registers, 64 // size))]:
                    memory.prefetch(place)
                _add_products(target, words, panel._replace(start=panel.at(top)), part, sums, depth, wishes)
                offsets = [done.get() * words.size + n * size for n in range(registers)] * TILE_ROWS
                yield list(zip(places, (each.get() for of_row in sums for each in of_row), offsets, strict=True))
            done.add(registers * vector.lanes)


def _first_sums(target: Target, words: Words, strip: Lines, vector: Type, registers: int, depth: Value) -> list[Value]:
    """Zeros, or what takes back the raising of the left terms."""
    code, size = depth.code, target.register_bits // 8
    if words.terms < 4:
        return [code.constant(vector, 0)] * registers
    sums = [Variable(code.constant(vector, 0)) for _ in range(registers)]
    with code.count(0, depth) as word:
        for number, each in enumerate(sums):
            right = strip.at(word, number * size).load(vector)
            each.set(words.multiply_add(target, code.constant(vector, _UNSIGNED), right, each.get()))
    return [-each.get() for each in sums]


def _add_products(
    target: Target,
    words: Words,
    panel: Lines,
    strip: Lines,
    sums: list[list[Variable]],
    depth: Value,
    wishes: Wishes | None,
) -> None:
    code, size = depth.code, target.register_bits // 8
    vector = words.type.times(size // words.size)
    fetch = wishes.taken(depth) if wishes else None
    with code.count(0, depth) as word:
        step = words.size if panel.step is None else panel.step
        factors, line = Lines(panel.at(0, word * step), panel.pitch), strip.at(word)
        others = [line.at(number * size).load(vector) for number in range(len(sums[0]))]
        for number, of_row in enumerate(sums):
            factor = factors.at(number).load(words.type).splat(vector.lanes)
            for other, each in zip(others, of_row, strict=True):
                each.set(words.multiply_add(target, factor, other, each.get()))
        if fetch:
            fetch(word)
