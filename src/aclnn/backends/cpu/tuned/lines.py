"""Routines on dense lines of FLOATs in a task's scratch. They read and write whole vectors and tiles, past the ends."""

from aclnn.backends.builder import I64, PTR, Value, floating, integer
from aclnn.backends.cpu.panels.tiles import Lines, Words, tiles
from aclnn.backends.cpu.routines import routine
from aclnn.backends.cpu.target import Target
from aclnn.backends.cpu.tile_loops import transposed

FLOAT = floating(32)
SPARE_LINES = 16


def lanes_of(target: Target) -> int:
    return target.register_bits // 32


@routine(PTR, I64, PTR, I64, I64, I64)
def turn(target: Target, to: Value, to_pitch: Value, source: Value, pitch: Value, rows: Value, columns: Value) -> None:
    code, side = to.code, lanes_of(target)
    with code.count(0, rows, side) as row, code.count(0, columns, side) as column:
        square, corner = Lines(Lines(source, pitch).at(row, column * 4), pitch), Lines(to, to_pitch).at(column, row * 4)
        for number, line in enumerate(transposed([square.at(n).load(integer(32, side)) for n in range(side)])):
            Lines(corner, to_pitch).at(number).store(line)


@routine(PTR, I64, PTR, I64, I64, PTR, I64, I64, I64, I64, PTR, FLOAT)
def multiply(
    target: Target,
    to: Value,
    to_pitch: Value,
    left: Value,
    left_pitch: Value,
    left_step: Value,
    right: Value,
    right_pitch: Value,
    rows: Value,
    columns: Value,
    depth: Value,
    factors: Value,
    scale: Value,
) -> None:
    """`to = to * factors + left @ right`, with a factor for each column. If those are null, `scale * left @ right`."""
    code, sides = to.code, (Lines(left, left_pitch, left_step), Lines(right, right_pitch))
    for tile in tiles(target, Words(FLOAT), *sides, (rows, columns, depth), Lines(to, to_pitch)):
        for is_first in code.either(factors.cast("ptrtoint", I64).equals(0)):
            for place, sums, column in tile:
                if is_first:
                    place.store(sums * scale)
                else:
                    place.store(target.multiply_add(place.load(sums.type), factors.at(column).load(sums.type), sums))
