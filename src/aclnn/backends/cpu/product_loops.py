"""Matrix products with few rows. They are bound by reading the wide side once, which is converted as it is loaded.

Vectors run along the summed axis where that side lies so in memory, and else across its columns.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from aclnn.backends.arithmetic import folded_lanes
from aclnn.backends.builder import Module, Value, Variable, integer, vector_of
from aclnn.backends.cpu import memory
from aclnn.backends.cpu.folding import Shelf, terms_in_turn
from aclnn.backends.cpu.panels.words import words_of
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
from aclnn.backends.folds import Fold, Variables, Words, long_sum
from aclnn.core.dtypes import Kind
from aclnn.ir.expressions import Element, Expr, elements
from aclnn.ir.graph import Op
from aclnn.ir.kernels import Axis, Nest, ProductKernel, leading_counter, points_in

_STRIP_BYTES = 24 << 10  # of running sums, when vectors run across the columns
_DOT_BITS = 512
_DEPTH = 8  # terms that are added to a running sum for each time that it is loaded
_PANEL_BYTES = 256 << 10  # of the wide side, which stay in a cache while all the rows use them
_DOT_RUN, _STRIP_RUN = 128, 64  # terms that a running sum takes before it goes into a total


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
    def _lines(self, frame: Frame, inner: Walk) -> Iterator[Offsets]:
        """The start of each turn of the innermost summed loop."""
        with frame.code.count(0, frame.param("inner_stop") // inner.columns // inner.rows) as plane:
            first = inner.offsets_at(plane, 2)
            with frame.code.count(0, inner.rows) as line:
                yield moved(first, inner.row_strides, line)

    def _zero(self, frame: Frame) -> Value:
        return self._number(frame.code.constant(integer(self.left.dtype.bits, self.lanes), 0))

    def _number(self, bits: Value) -> Value:
        return bits.as_float() if self.left.dtype.kind is Kind.FLOAT else bits

    def _store(self, frame: Frame, walk: Walk, start: Offsets, column: Value, count: Value | None, sums: Value) -> None:
        row = Row(frame, self.column_steps, sums.type.lanes, start, walk.column_strides)
        row.store(self.target, row.at(column, count, folded=sums.as_bits())(self.value), column, count)

    def _prefetch(self, row: Row, column: Value, strides: Offsets, distance: int) -> None:
        for element in self.streamed:
            size = element.bits // 8
            ahead = row.source(element, column).at(strides[element.counter] * (distance * size))
            for start in range(0, self.lanes * size, 64):
                memory.prefetch(ahead.at(start))


def _when_run_is_full(taken: Variable, more: Value, run_length: int) -> Iterator[None]:
    """Runs a `for` body if the running sums have no room for `more` terms, and counts those."""
    taken.add(more)
    with more.code.when(taken.get() > run_length):
        taken.set(more)
        yield


@dataclass(frozen=True)
class DotForm(_ProductForm):
    width: int  # columns that are worked on together
    way: type[Fold]
    takes_pairs: bool  # of narrow integers, two to a lane

    def emit(self, module: Module, target: Target) -> None:
        frame = Frame(module, target, "product")
        code, inner = frame.code, Walk(frame.table("inner"), len(self.steps))
        fold, span = self.way(Op.ADD, self.left.dtype), _DOT_RUN * self.lanes
        with self._tiles(frame, frame.param("inner_chunk")) as (walk, starts, columns, real):
            with code.count(0, columns, self.width) as left:
                count = (columns - left).min(self.width)
                heads = [moved(starts[0], walk.column_strides, left + (count - 1).min(n)) for n in range(self.width)]
                sums = [[Variable(self._zero(frame)) for _ in heads] for _ in starts]
                totals, taken = [Variables(fold.empty_total(code, self.width)) for _ in starts], Variable(code.i64(0))
                with self._lines(frame, inner) as line:
                    if self.way is Fold:
                        self._add_run(frame, walk, inner, line, inner.columns, starts, heads, sums)
                    else:
                        with code.count(0, inner.columns, span) as first:
                            length = (inner.columns - first).min(span)
                            for _ in _when_run_is_full(taken, (length + (self.lanes - 1)) // self.lanes, _DOT_RUN):
                                for of_row, total in zip(sums, totals, strict=True):
                                    self._end_run(fold, of_row, total)
                            run = moved(line, inner.column_strides, first)
                            self._add_run(frame, walk, inner, run, length, starts, heads, sums)
                for number, (start, of_row, total) in enumerate(zip(starts, sums, totals, strict=True)):
                    with code.when(real > number):
                        self._end_run(fold, of_row, total)
                        self._store(frame, walk, start, left, count, fold.result(total.get()))
        frame.finish()

    def _end_run(self, fold: Fold, sums: list[Variable], total: Variables) -> None:
        lanes = [folded_lanes(Op.ADD, self.left.dtype, each.get().as_bits()).lane(0) for each in sums]
        total.set(fold.absorbed(total.get(), (vector_of(lanes),)))
        for each in sums:
            each.set(0)

    def _add_run(
        self,
        frame: Frame,
        walk: Walk,
        inner: Walk,
        run: Offsets,
        length: Value,
        starts: list[Offsets],
        heads: list[Offsets],
        sums: list[list[Variable]],
    ) -> None:
        terms = self.lanes * (1 + self.takes_pairs)

        def rows(firsts: list[Offsets], expr: Expr) -> list[Row]:
            strides = inner.column_strides
            return [Row(frame, self.steps, terms, moved(first, run, 1), strides, [expr]) for first in firsts]

        def load(row: Row, expr: Expr, at: Value, count: Value | None) -> Value:
            value = self._number(row.at(at, count)(expr))
            value = value.resized(16) if self.takes_pairs else value
            return value if count is None else memory.first_lanes(count, terms, value.type.bits).select(value, 0)

        def multiply_add(left: Value, right: Value, total: Value) -> Value:
            if not self.takes_pairs:
                return frame.target.multiply_add(left, right, total)
            return frame.target.add_products(total, left, right, 16)

        lefts, rights = rows(starts, self.left), rows(heads, self.right)
        for at, count in vectors(length, terms):
            factors = [load(row, self.left, at, count) for row in lefts]
            for column, row in enumerate(rights):
                self._prefetch(row, at, walk.column_strides, self.width)
                wide = load(row, self.right, at, count)
                for factor, totals in zip(factors, sums, strict=True):
                    totals[column].set(multiply_add(factor, wide, totals[column].get()))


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
        fold, is_long = long_sum(self.left.dtype)(Op.ADD, self.left.dtype), frame.param("inner_stop") > _STRIP_RUN
        shelves = [Shelf(frame, fold.total_types, self._pitch // size) for _ in lines]
        depth = max(2, _DEPTH // self.height)

        def total(line: Value, shelf: Shelf, column: Value) -> Words:
            return fold.absorbed(shelf.load(column, self.lanes), (line.at(column * size).load(zero.type).as_bits(),))

        with self._tiles(frame, self._pitch // size) as (walk, starts, columns, real):
            with code.count(0, columns, self.lanes) as column:
                for line in lines:
                    line.at(column * size).store(zero)
            with code.when(is_long), code.count(0, columns, self.lanes) as column:
                for shelf in shelves:
                    shelf.store(column, fold.empty_total(code, self.lanes))
            taken = Variable(code.i64(0))
            with self._lines(frame, inner) as offsets, code.count(0, inner.columns, _STRIP_RUN) as first:
                length = (inner.columns - first).min(_STRIP_RUN)
                for _ in _when_run_is_full(taken, length, _STRIP_RUN):
                    with code.count(0, columns, self.lanes) as column:
                        for line, shelf in zip(lines, shelves, strict=True):
                            shelf.store(column, total(line, shelf, column))
                            line.at(column * size).store(zero)
                whole = first + length - length % depth
                for begin, end, terms in (first, whole, depth), (whole, first + length, 1):
                    with code.count(begin, end, terms) as step:
                        run = moved(offsets, inner.column_strides, step)
                        self._add_terms(frame, walk, inner, run, terms, starts, lines, columns)
            with code.when(is_long), code.count(0, columns, self.lanes) as column:
                for line, shelf in zip(lines, shelves, strict=True):
                    line.at(column * size).store(fold.result(total(line, shelf, column)))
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
            [self._number(point(frame, moved(start, term, 1))(self.left)).splat(self.lanes) for term in terms]
            for start in starts
        ]
        strides = walk.column_strides
        rights = [
            Row(frame, self.steps, self.lanes, moved(starts[0], term, 1), strides, [self.right]) for term in terms
        ]
        for column, count in vectors(columns, self.lanes):
            for row in rights:
                self._prefetch(row, column, inner.column_strides, depth)
            wides = [self._number(row.at(column, count)(self.right)) for row in rights]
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
    most_rows = 4 if target.has_avx512 or not is_along else 2
    together = min(most_rows, 1 << (height - 1).bit_length())
    column_steps = steps_of(nest, counters, [kernel.target, kernel.value, kernel.right], 0)
    steps = steps_of(inner, counters, [kernel.left, kernel.right], 0) if is_along else column_steps
    streamed = _streamed(kernel, steps, nest, inner) if outputs * length >= 4 * SPECIALISE_FROM else ()
    if target.follows_one_stream and height == 1:  # only narrow rows along the sum then gain by it
        streamed = tuple(each for each in streamed if is_along and each.bits < 32)
    shared = kernel.target, kernel.value, kernel.left, kernel.right, steps, column_steps
    form: DotForm | StripForm
    if is_along:
        # The lanes decide the order of a sum, so they are the same on every CPU.
        lanes = _DOT_BITS // kernel.left.dtype.bits
        lanes *= 2 if together == 1 and inner[-1].size >= 2 * lanes else 1
        takes_pairs = words_of(kernel.left, kernel.right, target).terms > 1 and kernel.left.dtype.kind is not Kind.FLOAT
        lanes = target.register_bits // 32 if takes_pairs else lanes
        registers = together * lanes * kernel.left.dtype.bits // target.register_bits
        width = min(4, max(1, (16 if target.has_avx512 or target.is_arm else 8) // registers))
        way = long_sum(kernel.left.dtype) if terms_in_turn(inner, lanes) > _DOT_RUN else Fold
        form = DotForm(*shared, lanes, together, streamed, width, way, takes_pairs)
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
