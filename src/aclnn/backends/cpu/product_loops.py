"""Matrix products with few rows. They are bound by reading the wide side once, which is converted as it is loaded.

Vectors run along the summed axis where that side lies so in memory, and else across its columns.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from aclnn.backends.arithmetic import folded_lanes
from aclnn.backends.builder import Module, Value, Variable, floating, vector_of
from aclnn.backends.cpu import memory
from aclnn.backends.cpu.rows import Row, point, vectors
from aclnn.backends.cpu.schedule import (
    SPECIALISE_FROM,
    Frame,
    Params,
    Schedule,
    Stage,
    Steps,
    ceil_div,
    padded,
    split,
    steps_of,
    task_count,
)
from aclnn.backends.cpu.target import Target
from aclnn.backends.cpu.walk import Offsets, Walk, moved
from aclnn.ir.expressions import Element, Expr, elements
from aclnn.ir.graph import Op
from aclnn.ir.kernels import Axis, Nest, ProductKernel, leading_counter, points_in

_STRIP_BYTES = 24 << 10  # of running sums, when vectors run across the columns
_DEPTH = 8  # terms that are added to a running sum for each time that it is loaded
_PANEL_BYTES = 256 << 10  # of the wide side, which stay in a cache while all the rows use them


@dataclass(frozen=True)
class _ProductForm:
    target: Element
    value: Expr
    left: Expr
    right: Expr
    steps: Steps  # along the vectors
    column_steps: Steps
    lanes: int
    height: int  # rows that are worked on together
    streamed: tuple[Element, ...]  # worth prefetching

    @contextmanager
    def _tiles(self, frame: Frame, most_columns: Value | int) -> Iterator[tuple[Walk, list[Offsets], Value, Value]]:
        """Runs of columns, each with `height` rows and how many are real. Rows past the last repeat it."""
        code = frame.code
        frame.preload(self.target, self.value, self.left, self.right)
        walk, rows = (Walk(frame.table(name), len(self.steps)) for name in ("nest", "rows"))
        with walk.blocks(*frame.share(), most_columns) as block, code.count(0, block.height) as line:
            first = moved(block.offsets, walk.row_strides, line)
            with code.count(0, frame.param("row_count"), self.height) as top:
                real = (frame.param("row_count") - top).min(self.height)
                starts = [moved(first, rows.offsets_at(top + (real - 1).min(n)), 1) for n in range(self.height)]
                yield walk, starts, block.width, real

    @contextmanager
    def _runs(self, frame: Frame, inner: Walk) -> Iterator[Offsets]:
        """The start of each run of the innermost summed loop."""
        with frame.code.count(0, frame.param("inner_stop") // inner.columns // inner.rows) as plane:
            first = inner.offsets_at(plane, 2)
            with frame.code.count(0, inner.rows) as line:
                yield moved(first, inner.row_strides, line)

    def _zero(self, frame: Frame) -> Value:
        return frame.code.constant(floating(self.left.dtype.bits, self.lanes), 0)

    def _store(self, frame: Frame, walk: Walk, start: Offsets, column: Value, count: Value | None, sums: Value) -> None:
        row = Row(frame, self.column_steps, sums.type.lanes, start, walk.column_strides)
        row.store(self.target, row.at(column, count, folded=sums.as_bits())(self.value), column, count)

    def _prefetch(self, row: Row, column: Value, strides: Offsets, distance: int) -> None:
        for element in self.streamed:
            size = element.bits // 8
            ahead = row.pointer(element, column).at(strides[element.counter] * (distance * size))
            for start in range(0, self.lanes * size, 64):
                memory.prefetch(ahead.at(start))


@dataclass(frozen=True)
class DotForm(_ProductForm):
    width: int  # columns that are worked on together

    def emit(self, module: Module, target: Target) -> None:
        frame = Frame(module, target, "product")
        code, inner = frame.code, Walk(frame.table("inner"), len(self.steps))
        with self._tiles(frame, frame.param("inner_chunk")) as (walk, starts, columns, real):
            with code.count(0, columns, self.width) as left:
                count = (columns - left).min(self.width)
                heads = [moved(starts[0], walk.column_strides, left + (count - 1).min(n)) for n in range(self.width)]
                sums = [[Variable(self._zero(frame)) for _ in heads] for _ in starts]
                with self._runs(frame, inner) as run:
                    self._add_run(frame, walk, inner, run, starts, heads, sums)
                for number, (start, totals) in enumerate(zip(starts, sums, strict=True)):
                    with code.when(real > number):
                        dtype = self.left.dtype
                        lanes = [folded_lanes(Op.ADD, dtype, total.get().as_bits()).lane(0) for total in totals]
                        self._store(frame, walk, start, left, count, vector_of(lanes))
        frame.finish()

    def _add_run(
        self,
        frame: Frame,
        walk: Walk,
        inner: Walk,
        run: Offsets,
        starts: list[Offsets],
        heads: list[Offsets],
        sums: list[list[Variable]],
    ) -> None:
        def rows(firsts: list[Offsets], expr: Expr) -> list[Row]:
            strides = inner.column_strides
            return [Row(frame, self.steps, self.lanes, moved(first, run, 1), strides, [expr]) for first in firsts]

        def load(row: Row, expr: Expr, at: Value, count: Value | None) -> Value:
            value = row.at(at, count)(expr).as_float()
            return value if count is None else memory.first_lanes(count, self.lanes).select(value, 0)

        lefts, rights = rows(starts, self.left), rows(heads, self.right)
        for at, count in vectors(inner.columns, self.lanes):
            factors = [load(row, self.left, at, count) for row in lefts]
            for column, row in enumerate(rights):
                self._prefetch(row, at, walk.column_strides, self.width)
                wide = load(row, self.right, at, count)
                for factor, totals in zip(factors, sums, strict=True):
                    totals[column].set(frame.target.multiply_add(factor, wide, totals[column].get()))


@dataclass(frozen=True)
class StripForm(_ProductForm):
    @property
    def _pitch(self) -> int:
        return _STRIP_BYTES // self.height // 256 * 256

    def emit(self, module: Module, target: Target) -> None:
        frame = Frame(module, target, "product")
        code, inner, size = frame.code, Walk(frame.table("inner"), len(self.steps)), self.left.dtype.bits // 8
        strip, zero = code.stack_bytes(_STRIP_BYTES), self._zero(frame)
        lines = [strip.at(number * self._pitch) for number in range(self.height)]
        with self._tiles(frame, self._pitch // size) as (walk, starts, columns, real):
            with code.count(0, columns, self.lanes) as column:
                for line in lines:
                    line.at(column * size).store(zero)
            with self._runs(frame, inner) as run:
                depth = max(2, _DEPTH // self.height)
                whole = inner.columns - inner.columns % depth
                with code.count(0, whole, depth) as first:
                    self._add_terms(
                        frame, walk, inner, moved(run, inner.column_strides, first), depth, starts, lines, columns
                    )
                with code.count(whole, inner.columns) as first:
                    self._add_terms(
                        frame, walk, inner, moved(run, inner.column_strides, first), 1, starts, lines, columns
                    )
            for number, (start, line) in enumerate(zip(starts, lines, strict=True)):
                with code.when(real > number):
                    for column, count in vectors(columns, self.lanes):
                        self._store(frame, walk, start, column, count, line.at(column * size).load(zero.type))
        frame.finish()

    def _add_terms(
        self,
        frame: Frame,
        walk: Walk,
        inner: Walk,
        run: Offsets,
        depth: int,
        starts: list[Offsets],
        lines: list[Value],
        columns: Value,
    ) -> None:
        terms = [moved(run, inner.column_strides, step) for step in range(depth)]
        factors = [
            [point(frame, moved(start, term, 1))(self.left).as_float().splat(self.lanes) for term in terms]
            for start in starts
        ]
        strides = walk.column_strides
        rights = [
            Row(frame, self.steps, self.lanes, moved(starts[0], term, 1), strides, [self.right]) for term in terms
        ]
        for column, count in vectors(columns, self.lanes):
            for row in rights:
                self._prefetch(row, column, inner.column_strides, depth)
            wides = [row.at(column, count)(self.right).as_float() for row in rights]
            for line, of_row in zip(lines, factors, strict=True):
                place = line.at(column * (self.left.dtype.bits // 8))
                total = place.load(wides[0].type)
                for factor, wide in zip(of_row, wides, strict=True):
                    total = frame.target.multiply_add(factor, wide, total)
                place.store(total)


def schedule_product(kernel: ProductKernel, target: Target) -> Schedule:
    counters, still = kernel.counters, Axis(1, (0,) * kernel.counters)
    nest = padded(kernel.nest + (kernel.columns or (still,)), counters)
    rows, inner = padded(kernel.rows, counters), padded(kernel.inner, counters)
    outputs, height, length = points_in(nest), points_in(rows), points_in(inner)
    lead = leading_counter(nest + inner, kernel.right)
    wide_bytes = length * sum(part.bits for part in elements(kernel.right)[:1] or [kernel.target]) // 8
    tasks = task_count(outputs * wide_bytes * ceil_div(height, 2))
    is_along = not 0 < abs(nest[-1].strides[lead]) < abs(inner[-1].strides[lead])

    lanes = target.register_bits // kernel.left.dtype.bits
    most_rows = 4 if target.has_avx512 or target.is_arm or not is_along else 2
    together = min(most_rows, 1 << (height - 1).bit_length())
    column_steps = steps_of(nest, counters, [kernel.target, kernel.value, kernel.right], 0)
    steps = steps_of(inner, counters, [kernel.left, kernel.right], 0) if is_along else column_steps
    streamed = _streamed(kernel, steps, nest, inner) if outputs * length >= 4 * SPECIALISE_FROM else ()
    shared = kernel.target, kernel.value, kernel.left, kernel.right, steps, column_steps
    form: DotForm | StripForm
    if is_along:
        form = DotForm(
            *shared, lanes * (2 if together == 1 and inner[-1].size >= 2 * lanes else 1), together, streamed, 4
        )
        chunk, tasks = split(outputs, tasks, grain=16)
    else:
        form = StripForm(
            *shared, lanes * (2 if together == 1 and nest[-1].size >= 2 * lanes else 1), together, streamed
        )
        chunk, tasks = split(outputs, min(tasks, 8), grain=256)
    panel = max(16, _PANEL_BYTES // max(wide_bytes, 1) // 16 * 16)
    params = Params(nest, outputs, chunk, kernel.scalars, 0, inner, 0, length, panel, rows=rows, row_count=height)
    return Schedule(form, (Stage("product", params, tasks),))


def _streamed(kernel: ProductKernel, steps: Steps, nest: Nest, inner: Nest) -> tuple[Element, ...]:
    return tuple(
        part
        for part in elements(kernel.right)
        if steps[part.counter] == 1
        and part.bits >= 8
        and nest[-1].strides[part.counter]
        and inner[-1].strides[part.counter]
    )
