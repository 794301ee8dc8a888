"""Routines on dense lines of FLOATs in a task's scratch. They read and write whole vectors, past the ends."""

from aclnn.backends.builder import I64, PTR, Value, floating
from aclnn.backends.cpu.panels.tiles import Lines, is_given, tiles
from aclnn.backends.cpu.panels.words import Words
from aclnn.backends.cpu.routines import routine
from aclnn.backends.cpu.target import Target

FLOAT = floating(32)
SPARE_LINES = 16


def lanes_of(target: Target) -> int:
    return target.register_bits // 32


def pitch_for(floats: int) -> int:
    """An odd number of cache lines, so that lines share no cache set."""
    return (floats + 15) // 32 * 128 + 64


def fill(start: Value, size: Value, value: Value) -> None:
    """So many bytes, with a vector."""
    with start.code.count(0, size, value.type.lanes * 4) as place:
        start.at(place).store(value)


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
    out = Lines(to, to_pitch)
    for tile in tiles(target, Words(FLOAT), *sides, (rows, columns, depth)):
        for is_later in code.either(is_given(factors)):
            if is_later:
                tile.update(lambda sums, old, factor: target.multiply_add(old, factor, sums), out, Lines(factors, 0))
            else:
                tile.update(lambda sums: sums * scale)
        tile.store(out)
