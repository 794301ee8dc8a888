"""Matrix products with many rows. They are bound by multiply-adds, so both sides are first laid out in cache.

A task takes a block of the result. For each run of the sum it evaluates both sides into dense panels, and multiplies
those in tiles that stay in registers. So a conversion or a convolution's patches cost no pass of their own, and any
layout will do. Every element sums its terms in the same order, whatever the blocks, the threads or the vector width.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

from aclnn.backends.builder import Module, Value, Variable, floating, integer
from aclnn.backends.cpu.rows import Row, vectors
from aclnn.backends.cpu.schedule import Frame, Params, Schedule, Stage, Steps, ceil_div, fitted, padded, split, steps_of
from aclnn.backends.cpu.target import Target
from aclnn.backends.cpu.threads import usable_cores
from aclnn.backends.cpu.tile_loops import transposed
from aclnn.backends.cpu.walk import Offsets, Walk, moved
from aclnn.core.symbolic.symbols import opaque
from aclnn.ir.expressions import Element, Expr, counters_of
from aclnn.ir.kernels import Axis, Nest, PanelKernel, in_memory_order, leading_counter, merge_axes, points_in

_TILE_ROWS = 6
_MOST_ROWS, _MOST_COLUMNS = 264, 256  # in a block
_RUN = 128  # terms that are summed before they are added to the total
_SPARE = 16  # elements after each line: a last vector may spill there, and lines do not share cache sets
_WIDE, _DEEP = _MOST_ROWS + 8 + _SPARE * 2, _RUN + _SPARE  # pitches of lines across the block, and along the run
_PANEL = max(_MOST_ROWS * _DEEP, _RUN * _WIDE)
_ROOM = 2 * _PANEL + _MOST_ROWS * _WIDE  # elements: the two panels, and the block's totals
_COST_OF_COPYING = 16  # an element into a panel, in multiply-adds
_LEAST_TASK = 1 << 20  # multiply-adds


class _Sweep(NamedTuple):
    """A box of points: vectors run along one nest, once for each point of another."""

    exprs: tuple[Expr, ...]
    steps: Steps
    lanes: int


class _Range(NamedTuple):
    walk: Walk
    start: Value
    size: Value


@dataclass(frozen=True)
class PanelForm:
    left: _Sweep
    right: _Sweep
    result: _Sweep  # of the target and its value
    is_left_along_sum: bool
    is_right_along_sum: bool

    @property
    def _bits(self) -> int:
        return self.left.exprs[0].dtype.bits

    def emit(self, module: Module, target: Target) -> None:
        frame = Frame(module, target, "panels")
        code, counters, size = frame.code, len(self.left.steps), self._bits // 8
        frame.preload(*self.left.exprs, *self.right.exprs, *self.result.exprs)
        left, right, totals = (frame.scratch.at(number * _PANEL * size) for number in range(3))
        batches = Walk(frame.table("nest"), counters)
        left_rows, left_sum, right_columns, right_sum, out_rows, out_columns = (
            Walk(frame.further_table(number), counters) for number in range(6)
        )
        height, width, length = frame.param("row_count"), frame.param("column_count"), frame.param("inner_stop")
        most_rows, most_columns = frame.param("row_chunk"), frame.param("inner_chunk")
        down, across = (height + most_rows - 1) // most_rows, (width + most_columns - 1) // most_columns
        with code.count(*frame.share()) as block:
            top, first = block % down * most_rows, block // down % across * most_columns
            rows, columns = (height - top).min(most_rows), (width - first).min(most_columns)
            batch = batches.offsets_at(block // down // across)
            with code.count(0, length, _RUN) as start:
                terms = (length - start).min(_RUN)
                own, run = _Range(right_columns, first, columns), _Range(right_sum, start, terms)
                if self.is_right_along_sum:
                    self._evaluate(frame, self.right, batch, run, own, left, _DEEP)
                    self._turn(frame, left, right, columns, terms)
                else:
                    self._evaluate(frame, self.right, batch, own, run, right, _WIDE)
                own, run = _Range(left_rows, top, rows), _Range(left_sum, start, terms)
                if self.is_left_along_sum:
                    self._evaluate(frame, self.left, batch, run, own, left, _DEEP)
                else:
                    self._evaluate(frame, self.left, batch, own, run, left, _WIDE)
                self._multiply(frame, (left, right, totals), rows, columns, terms, start.equals(0))
            self._store(frame, batch, _Range(out_columns, first, columns), _Range(out_rows, top, rows), totals)
        frame.finish()

    def _evaluate(
        self, frame: Frame, side: _Sweep, batch: Offsets, along: _Range, across: _Range, panel: Value, pitch: int
    ) -> None:
        for row, column, count, place in _swept(frame, side, batch, along, across, pitch):
            panel.at(place * (self._bits // 8)).store(row.at(column, count)(side.exprs[0]))

    def _turn(self, frame: Frame, source: Value, panel: Value, columns: Value, terms: Value) -> None:
        code, size, side = frame.code, self._bits // 8, frame.target.register_bits // self._bits
        with code.count(0, columns, side) as column, code.count(0, terms, side) as term:
            square = source.at((column * _DEEP + term) * size)
            lines = [square.at(number * _DEEP * size).load(integer(self._bits, side)) for number in range(side)]
            for number, line in enumerate(transposed(lines)):
                panel.at(((term + number) * _WIDE + column) * size).store(line)

    def _multiply(
        self, frame: Frame, panels: Sequence[Value], rows: Value, columns: Value, terms: Value, is_first: Value
    ) -> None:
        """Strips of columns, as wide as the registers allow and then narrower. Spare rows and lanes go unused."""
        code, lanes = frame.code, frame.target.register_bits // self._bits
        done = Variable(code.i64(0))
        for registers in (4, 2, 1) if frame.target.has_avx512 or frame.target.is_arm else (2, 1):
            with code.loop() as strips:
                strips.only_while(columns - done.get() > (registers - 1) * lanes)
                with code.count(0, rows, _TILE_ROWS) as top:
                    self._multiply_tile(frame, panels, top, done.get(), registers, terms, is_first)
                done.add(registers * lanes)

    def _multiply_tile(
        self,
        frame: Frame,
        panels: Sequence[Value],
        top: Value,
        first: Value,
        registers: int,
        terms: Value,
        is_first: Value,
    ) -> None:
        code, size, (left, right, totals) = frame.code, self._bits // 8, panels
        vector = floating(self._bits, frame.target.register_bits // self._bits)
        down, onward = (_DEEP, 1) if self.is_left_along_sum else (1, _WIDE)
        sums = [[Variable(code.constant(vector, 0)) for _ in range(registers)] for _ in range(_TILE_ROWS)]
        with code.count(0, terms) as term:
            factors, line = left.at((top * down + term * onward) * size), right.at((term * _WIDE + first) * size)
            others = [line.at(number * vector.lanes * size).load(vector) for number in range(registers)]
            for number, of_row in enumerate(sums):
                factor = factors.at(number * down * size).load(vector.times(0)).splat(vector.lanes)
                for other, each in zip(others, of_row, strict=True):
                    each.set(frame.target.multiply_add(factor, other, each.get()))
        corner = totals.at((top * _WIDE + first) * size)
        for starts in code.either(is_first):
            for number, of_row in enumerate(sums):
                for column, each in enumerate(of_row):
                    place = corner.at((number * _WIDE + column * vector.lanes) * size)
                    place.store(each.get() if starts else place.load(vector) + each.get())

    def _store(self, frame: Frame, batch: Offsets, columns: _Range, rows: _Range, totals: Value) -> None:
        target, value = self.result.exprs
        assert isinstance(target, Element)
        for row, column, count, place in _swept(frame, self.result, batch, columns, rows, _WIDE):
            sums = totals.at(place * (self._bits // 8)).load(integer(self._bits, self.result.lanes))
            row.store(target, row.at(column, count, folded=sums)(value), column, count)


def _swept(
    frame: Frame, sweep: _Sweep, batch: Offsets, along: _Range, across: _Range, pitch: int
) -> Iterator[tuple[Row, Value, Value | None, Value]]:
    """Each vector of the box, with its place in a panel. In a line of that, later places come later."""
    code, counters = frame.code, sorted(set(counters_of(*sweep.exprs)))
    starts = code.stack_bytes(8 * _MOST_ROWS * max(len(counters), 1))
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
                yield row, column, count, step * pitch + position + column


def _runs(points: _Range) -> Iterator[tuple[Offsets, Value, Value]]:
    """Each turn of the innermost loop: where it starts, in memory and in the range, and its length."""
    walk, start, count = points
    with walk.blocks(start, start + count) as block, start.code.count(0, block.height) as line:
        yield moved(block.offsets, walk.row_strides, line), block.position - start + line * block.width, block.width


def schedule_panels(kernel: PanelKernel, target: Target) -> Schedule:
    counters, out = kernel.counters, kernel.target.counter
    rows, columns = (in_memory_order(nest, out) for nest in (kernel.rows, kernel.columns))
    left, right = kernel.left, kernel.right
    if rows and (not columns or abs(rows[-1].strides[out]) < abs(columns[-1].strides[out])):
        rows, columns, left, right = columns, rows, right, left  # vectors run along the target
    lanes = target.register_bits // left.dtype.bits
    height, width, length, batches = map(points_in, (rows, columns, kernel.inner, kernel.nest))
    work = height * width * length * batches

    def sweep(along: Nest, *exprs: Expr) -> _Sweep:
        steps = steps_of(along, counters, exprs, work)
        is_plain = all(steps[counter] in (0, 1) for counter in counters_of(*exprs))
        return _Sweep(exprs, steps, lanes if is_plain else fitted(min(lanes, 8), along[-1].size, work, least=2))

    nests: list[Nest] = []
    sweeps, ways = [], []
    for expr, own in (left, rows), (right, columns):
        own, summed = _paths(own, counters, expr), _paths(kernel.inner, counters, expr)
        lead = leading_counter(own + summed, expr)
        ways.append(_cost_of_sweep(summed[-1], lead, lanes) < _cost_of_sweep(own[-1], lead, lanes))
        sweeps.append(sweep(summed if ways[-1] else own, expr))
        nests += own, summed
    nests += (_paths(nest, counters, kernel.target, kernel.value) for nest in (rows, columns))
    form = PanelForm(sweeps[0], sweeps[1], sweep(nests[-1], kernel.target, kernel.value), ways[0], ways[1])

    most_rows, most_columns = (_block_side(side, height, width, length, batches) for side in range(2))
    blocks = batches * ceil_div(height, most_rows) * ceil_div(width, most_columns)
    chunk, tasks = split(blocks, min(blocks, max(1, work // _LEAST_TASK)), grain=1)
    params = Params(padded(kernel.nest, counters), blocks, chunk, kernel.scalars, further=tuple(nests))
    params = params._replace(row_count=height, column_count=width, inner_stop=length)
    stage = Stage("panels", params._replace(row_chunk=most_rows, inner_chunk=most_columns), tasks)
    return Schedule(form, (stage,), _ROOM * left.dtype.bits // 8, is_scratch_private=True)


def _paths(nest: Nest, counters: int, *exprs: Expr) -> Nest:
    """The fewest loops that move these expressions' counters as the nest does."""
    own = set(counters_of(*exprs))
    loops = (Axis(size, tuple(x if n in own else 0 for n, x in enumerate(strides))) for size, strides in nest)
    return padded(merge_axes(tuple(loops)), counters)


def _cost_of_sweep(innermost: Axis, lead: int, lanes: int) -> int:
    """For each element, in parts of a load."""
    size, stride = innermost.size, innermost.strides[lead]
    loads = ceil_div(size, lanes) * (1 if stride in (0, 1) else 4 if stride in (-1, 2) else lanes)
    return (loads + 2) * 64 // size if size < 64 else 8 if stride in (0, 1) else 32 if stride in (-1, 2) else 128


@opaque
def _block_side(side: int, height: int, width: int, length: int, batches: int) -> int:
    return _best_block(height, width, min(length, 1024), batches)[side]


@lru_cache(maxsize=1024)
def _best_block(height: int, width: int, length: int, batches: int) -> tuple[int, int]:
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

    tried = [(a, b) for a in sizes(height, _MOST_ROWS, _TILE_ROWS) for b in sizes(width, _MOST_COLUMNS, 32)]
    return min(sorted(tried, reverse=True), key=time)
