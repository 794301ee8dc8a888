"""Routines that rearrange dense lines. They read and write whole vectors, past the ends."""

from aclnn.backends.builder import I64, PTR, Value, Variable, integer, interleaved
from aclnn.backends.cpu import memory
from aclnn.backends.cpu.counting import mask_bits
from aclnn.backends.cpu.panels.tiles import Lines
from aclnn.backends.cpu.panels.words import LEAST_SAFE
from aclnn.backends.cpu.routines import Routine, routine
from aclnn.backends.cpu.target import Target
from aclnn.backends.cpu.tile_loops import transposed


def _turner(bits: int) -> Routine:
    def body(target: Target, to: Value, to_pitch: Value, start: Value, pitch: Value, rows: Value, width: Value) -> None:
        code, side, size = to.code, target.register_bits // bits, bits // 8
        with code.count(0, rows, side) as row, code.count(0, width, side) as column:
            square = Lines(Lines(start, pitch).at(row, column * size), pitch)
            corner = Lines(Lines(to, to_pitch).at(column, row * size), to_pitch)
            for number, line in enumerate(transposed([square.at(n).load(integer(bits, side)) for n in range(side)])):
                corner.at(number).store(line)

    return routine(PTR, I64, PTR, I64, I64, I64, name=f"turn_{bits}")(body)


_TURNERS = {bits: _turner(bits) for bits in (32, 64)}


def turn(to: Lines, source: Lines, rows: Value, columns: Value, bits: int = 32) -> None:
    _TURNERS[bits](to.start, to.pitch, source.start, source.pitch, rows, columns)


def _weaver(terms: int) -> Routine:
    def body(target: Target, to: Value, to_pitch: Value, start: Value, pitch: Value, rows: Value, width: Value) -> None:
        code, bits = to.code, 32 // terms
        vector = integer(bits, target.register_bits // bits)
        with code.count(0, rows) as row, code.count(0, width, vector.lanes) as column:
            first = Lines(Lines(start, pitch).at(row * terms, column * (bits // 8)), pitch)
            woven = [first.at(number).load(vector) for number in range(terms)]
            while len(woven) > 1:
                pairs = (interleaved(a, b) for a, b in zip(woven[::2], woven[1::2], strict=True))
                woven = [pair.regrouped(2 * pair.type.bits) for pair in pairs]
            Lines(to, to_pitch).at(row, column * 4).store(woven[0])

    return routine(PTR, I64, PTR, I64, I64, I64, name=f"weave_{terms}")(body)


_WEAVERS = {terms: _weaver(terms) for terms in (1, 2, 4)}


def weave(to: Lines, source: Lines, rows: Value, columns: Value, terms: int) -> None:
    """Makes so many lines of words, each from `terms` lines of single terms. With 1, that copies words of 32 bits."""
    _WEAVERS[terms](to.start, to.pitch, source.start, source.pitch, rows, columns)


@routine(PTR, I64, PTR, I64, I64, I64)
def swap_pairs(
    target: Target, to: Value, to_pitch: Value, start: Value, pitch: Value, rows: Value, words: Value
) -> Value:
    """Puts the first BF16 of each word in its upper half, which is added first. Gives 0 unless any is tiny."""
    code, lanes = start.code, target.register_bits // 32
    least = Variable(code.constant(integer(16, 2 * lanes), -1))
    with code.count(0, rows) as row, code.count(0, words, lanes) as word:
        place = Lines(start, pitch).at(row, word * 4)
        pairs = memory.first_lanes(words - word, lanes).select(place.load(integer(32, lanes)), 0)
        Lines(to, to_pitch).at(row, word * 4).store(pairs << 16 | pairs >> 16)
        least.set(least.get().intrinsic("umin", (pairs.regrouped(16) & 0x7FFF) - 1))
    return mask_bits(least.get().below(LEAST_SAFE - 1), None)
