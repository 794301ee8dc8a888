"""Chooses which way each side of a product is read, and the blocks of its result."""

from functools import lru_cache

from aclnn.backends.cpu.panels.loops import PanelForm, room_for
from aclnn.backends.cpu.panels.sweeps import MOST_LINES, Side, Sweep
from aclnn.backends.cpu.panels.tiles import RUN, STRIP_BYTES, TILE_ROWS
from aclnn.backends.cpu.panels.words import words_of
from aclnn.backends.cpu.schedule import Params, Schedule, Stage, ceil_div, fitted, padded, split, steps_of
from aclnn.backends.cpu.target import Target
from aclnn.backends.cpu.threads import usable_cores
from aclnn.core.symbolic.symbols import opaque
from aclnn.ir.expressions import Element, Expr, counters_of, elements
from aclnn.ir.kernels import Axis, Nest, PanelKernel, in_memory_order, leading_counter, merge_axes, points_in

_MOST_COLUMNS = 512  # in a block
_COST_OF_COPYING = 16  # an element into a panel, in multiply-adds
_COST_OF_TURNING = 8  # an element, in parts of a load
_LEAST_BESIDE_PATCHES, _FEW_ROWS = 16, 64
_LEAST_TASK = 1 << 20  # multiply-adds


def schedule_panels(kernel: PanelKernel, target: Target) -> Schedule:
    counters, out = kernel.counters, kernel.target.counter
    rows, columns = (in_memory_order(nest, out) for nest in (kernel.rows, kernel.columns))
    left, right, dtype = kernel.left, kernel.right, kernel.left.dtype
    if rows and (not columns or abs(rows[-1].strides[out]) < abs(columns[-1].strides[out])):
        rows, columns, left, right = columns, rows, right, left  # vectors run along the target
    is_turned = bool(_patches(right, columns, kernel.inner)) and points_in(rows) >= _LEAST_BESIDE_PATCHES
    if is_turned:
        rows, columns, left, right = columns, rows, right, left
    words, in_place = words_of(left, right, target), _patches(left, rows, kernel.inner)
    height, width, length, batches = map(points_in, (rows, columns, kernel.inner, kernel.nest))
    work = height * width * length * batches

    def sweep(along: Nest, bits: int, *exprs: Expr) -> Sweep:
        steps, lanes = steps_of(along, counters, exprs, work), target.register_bits // bits
        whole_steps = (0, 1, 2) if target.has_avx512 else (0, 1)  # those for which a last vector is quick too
        is_plain = all(steps[counter] in whole_steps for counter in counters_of(*exprs))
        return Sweep(exprs, steps, lanes if is_plain else fitted(min(lanes, 8), along[-1].size, work, least=2))

    nests: list[Nest] = []
    sides = []
    for expr, own, is_left in (left, rows, True), (right, columns, False):
        own, summed = _paths(own, counters, expr), _paths(kernel.inner, counters, expr)
        lead, lanes = leading_counter(own + summed, expr), target.register_bits // words.term_bits
        turning = _COST_OF_TURNING if is_left else -_COST_OF_TURNING
        is_along_sum = _cost_of_sweep(summed[-1], lead, lanes) < _cost_of_sweep(own[-1], lead, lanes) + turning
        is_along_sum |= is_left and words.terms > 1  # weaving and then turning is too rare to have code
        along, across = (summed, own) if is_along_sum else (own, summed)
        element = next((x for x in elements(expr) if x.counter == lead), None)
        sides.append(
            Side(sweep(along, words.term_bits, expr), is_left, is_along_sum, *_reading(element, along, across))
        )
        nests += own, summed
    nests += (_paths(nest, counters, kernel.target, kernel.value) for nest in (rows, columns))
    along, across = nests[-2:] if is_turned else nests[:-3:-1]
    result, target_rows = (
        sweep(along, dtype.bits, kernel.target, kernel.value),
        _reading(kernel.target, along, across)[0],
    )
    left_side = Side(Sweep((left,), (), 0), True, False) if in_place else sides[0]
    form = PanelForm(left_side, sides[1], result, words, target_rows, in_place, is_turned)
    # Floats are summed in runs of one length everywhere. Bytes that lie across the sum would crowd few cache sets.
    is_short = words.type.is_float or (height <= _FEW_ROWS and not sides[1].is_along_sum)

    grain = STRIP_BYTES // words.size
    most_rows, most_columns = (_block_side(side, height, width, length, batches, grain) for side in range(2))
    blocks = batches * ceil_div(height, most_rows) * ceil_div(width, most_columns)
    chunk, tasks = split(blocks, min(blocks, max(1, work // _LEAST_TASK)), grain=1)
    params = Params(padded(kernel.nest, counters), blocks, chunk, kernel.scalars, further=tuple(nests))
    params = params._replace(
        row_count=height, column_count=width, inner_stop=length, inner_start=RUN if is_short else RUN * words.terms
    )
    stage = Stage("panels", params._replace(row_chunk=most_rows, inner_chunk=most_columns), tasks)
    return Schedule(form, (stage,), room_for(words, MOST_LINES, _MOST_COLUMNS), is_scratch_private=True)


def _patches(expr: Expr, own: Nest, summed: Nest) -> Element | None:
    """The side, if it is plain memory that its rows read several times over."""
    if not isinstance(expr, Element):
        return None
    loops = [axis for axis in own + summed if axis.strides[expr.counter]]
    places = sum((axis.size - 1) * abs(axis.strides[expr.counter]) for axis in loops) + 1
    return expr if points_in(tuple(loops)) >= 2 * places else None


def _reading(element: Element | None, along: Nest, across: Nest) -> tuple[Element | None, Element | None]:
    """The element as a side's `rows`, or as its `patches`, or as neither."""
    if element is None or element.bits < 8 or (step := along[-1].strides[element.counter]) not in (1, 2):
        return None, None
    is_apart = abs(across[-1].strides[element.counter]) >= along[-1].size
    return (element if step == 1 else None, None) if is_apart else (None, element)


def _paths(nest: Nest, counters: int, *exprs: Expr) -> Nest:
    """The fewest loops that move these expressions' counters as the nest does."""
    own = set(counters_of(*exprs))
    loops = (Axis(size, tuple(x if n in own else 0 for n, x in enumerate(strides))) for size, strides in nest)
    return padded(merge_axes(tuple(loops)), counters)


def _cost_of_sweep(innermost: Axis, lead: int, lanes: int) -> int:
    """For each element, in parts of a load."""
    size, stride = innermost.size, innermost.strides[lead]
    loads = 1 if stride in (0, 1) else 2 if stride in (-1, 2) else lanes  # for a vector
    return (ceil_div(size, lanes) * loads + 2) * 64 // size if size < 64 else (loads + 1) * 64 // lanes


@opaque
def _block_side(side: int, height: int, width: int, length: int, batches: int, grain: int) -> int:
    return _best_block(height, width, min(length, 1024), batches, grain)[side]


@lru_cache(maxsize=1024)
def _best_block(height: int, width: int, length: int, batches: int, grain: int) -> tuple[int, int]:
    """Large blocks copy less, and small ones keep all the cores busy."""
    cores = usable_cores()

    def sizes(whole: int, most: int, grain: int) -> set[int]:
        fewest = ceil_div(whole, most)
        return {ceil_div(whole, parts * grain) * grain for parts in range(fewest, fewest + min(cores, 8) + 1)}

    def time(block: tuple[int, int]) -> int:
        rows, columns = block
        blocks = batches * ceil_div(height, rows) * ceil_div(width, columns)
        each = (rows * columns + _COST_OF_COPYING * (rows + columns)) * length
        return ceil_div(blocks, max(1, min(cores, blocks * each // _LEAST_TASK))) * each

    tried = [(a, b) for a in sizes(height, MOST_LINES, TILE_ROWS) for b in sizes(width, _MOST_COLUMNS, grain)]
    return min(sorted(tried, reverse=True), key=time)
