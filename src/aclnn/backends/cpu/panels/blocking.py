"""Cuts a product into blocks and strips. None of these choices changes a bit of the result."""

from functools import lru_cache
from itertools import product
from typing import NamedTuple

from aclnn.backends.cpu.panels.loops import Blocking
from aclnn.backends.cpu.panels.sweeps import MOST_COLUMNS, MOST_LINES
from aclnn.backends.cpu.panels.tiles import PART_BYTES, RUN, TILE_ROWS
from aclnn.backends.cpu.panels.words import Words
from aclnn.backends.cpu.schedule import ceil_div
from aclnn.backends.cpu.threads import usable_cores
from aclnn.core.symbolic.symbols import opaque

LEAST_TASK = 1 << 20  # multiply-adds
_COST_OF_COPYING = 16  # an element into a panel, in multiply-adds
_NEAR_BYTES, _CROWDED_BYTES = 6 << 20, 64 << 10
_FEW_ROWS, _SOME_ROWS = 3 * TILE_ROWS, 22 * TILE_ROWS
_SHORT_SUM, _WIDEST_VECTOR = 64, 16


class Reading(NamedTuple):
    words: Words
    has_patches: bool
    is_left_plain: bool
    is_right_plain: bool
    is_right_across: bool  # its rows in memory cross the sum


def blocking_for(reading: Reading, batches: int, height: int, width: int, length: int, pitch: int) -> Blocking:
    """`pitch` is the bytes between the right side's rows in memory."""
    return Blocking._make(
        _field(n, reading, batches, height, width, length, pitch) for n in range(len(Blocking._fields))
    )


@opaque
def _field(number: int, reading: Reading, *sizes: int) -> int:
    return int(_best(reading, *sizes)[number])


@lru_cache(maxsize=1024)
def _best(reading: Reading, batches: int, height: int, width: int, length: int, pitch: int) -> Blocking:
    words, is_across, left_stays = reading.words, reading.is_right_across, reading.is_left_plain
    part, term = PART_BYTES // words.size, words.size // words.terms
    # In place, a strip's lines may crowd few sets of a cache, and then each tile reads them from further away.
    is_spread = min(length, RUN) * pitch <= _CROWDED_BYTES or (height <= _SOME_ROWS and pitch % 1024 != 0)
    right_stays = reading.is_right_plain and is_across and words.terms == 1 and (is_spread or height <= _FEW_ROWS)
    most_columns = MOST_COLUMNS if height <= MOST_LINES // 2 else MOST_COLUMNS // 2  # so that the totals stay near
    if left_stays and length >= _SHORT_SUM and height > _FEW_ROWS:
        most_columns = part * 3 // 2  # with no panel to share, narrow blocks copy no more than wide ones
    left_cost = 0 if left_stays else 1 if reading.has_patches else _COST_OF_COPYING
    costs = left_cost, 1 if right_stays else _COST_OF_COPYING
    rows, columns = _best_block(batches, height, width, length, part, most_columns, *costs)

    has_long_rows = is_across and (words.terms > 1 or (right_stays and width % _WIDEST_VECTOR == 0))
    strip = ceil_div(columns, part) * part if has_long_rows else part
    span = RUN if words.type.is_float else RUN * words.terms // (2 if height <= _FEW_ROWS else 1)
    is_far = batches * ((height + width) * length * term + height * width * words.size) > _NEAR_BYTES
    is_foreseen = is_across and height <= _SOME_ROWS and (pitch <= strip * term or words.terms == 4)  # by the hardware
    return Blocking(rows, columns, strip, span, left_stays, right_stays, is_far and not is_foreseen)


def _best_block(
    batches: int, height: int, width: int, length: int, part: int, most_columns: int, left_cost: int, right_cost: int
) -> tuple[int, int]:
    """Large blocks copy less, and small ones keep all the cores busy."""
    cores = usable_cores()

    def sizes(whole: int, most: int, grain: int) -> set[int]:
        fewest = ceil_div(whole, most)
        return {ceil_div(whole, parts * grain) * grain for parts in range(fewest, fewest + min(cores, 8) + 1)}

    def time(block: tuple[int, int]) -> int:
        rows, columns = block
        blocks = batches * ceil_div(height, rows) * ceil_div(width, columns)
        narrow = columns % part // 4  # such tiles are slower
        each = (rows * (columns + narrow) + left_cost * rows + right_cost * columns) * length
        return ceil_div(blocks, max(1, min(cores, blocks * each // LEAST_TASK))) * each

    tried = sizes(width, most_columns, part // 2) | sizes(width, most_columns, part)
    widths = {part, *(size for size in tried if size <= most_columns)}
    grain = _WIDEST_VECTOR if left_cost == _COST_OF_COPYING else TILE_ROWS  # a panel may be turned in whole squares
    return min(sorted(product(sizes(height, MOST_LINES, grain), widths), reverse=True), key=time)
