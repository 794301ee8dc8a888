"""Softmax and the norms: several passes over each row, of which only the first reads memory."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

from aclnn.backends.builder import Module, Value
from aclnn.backends.cpu import memory
from aclnn.backends.cpu.folding import inside, terms_in_turn, vectors_in_runs
from aclnn.backends.cpu.rows import Row, point_row, vectors
from aclnn.backends.cpu.schedule import (
    STREAM_FROM_BYTES,
    Frame,
    Params,
    Schedule,
    Stage,
    Steps,
    fitted,
    padded,
    split,
    steps_of,
    task_count,
)
from aclnn.backends.cpu.target import Target
from aclnn.backends.cpu.walk import Offsets, Walk, moved
from aclnn.backends.folds import Fold, Tally, way_to_fold
from aclnn.ir.expressions import Element, Expr, Folded, elements, subexpressions
from aclnn.ir.graph import Op
from aclnn.ir.kernels import RowKernel, points_in

_LANES, _LONG_ROW = 32, 4096


@dataclass(frozen=True)
class RowForm:
    folds: tuple[tuple[Op, Expr], ...]
    ways: tuple[type[Fold], ...]
    stores: tuple[tuple[Element, Expr], ...]
    row_stores: tuple[tuple[Element, Expr], ...]
    steps: Steps
    lanes: int
    is_one_run: bool
    prefetched: tuple[Element, ...]  # whose next row is fetched during this one

    def emit(self, module: Module, target: Target) -> None:
        frame = Frame(module, target, "rows")
        code = frame.code
        frame.preload(*(term for _, term in self.folds), *(e for pair in self.stores + self.row_stores for e in pair))
        walk, inner = (Walk(frame.table(name), len(self.steps)) for name in ("nest", "inner"))
        with walk.blocks(*frame.share()) as block, code.count(0, block.height) as line:
            with code.count(0, block.width) as column:
                offsets = moved(moved(block.offsets, walk.row_strides, line), walk.column_strides, column)
                known: dict[Expr, Value] = {}
                for numbers in self._passes():
                    known |= self._fold(frame, inner, offsets, known, numbers)
                once = point_row(frame, offsets, known)
                results = [once.at(code.i64(0), None)(value) for _, value in self.row_stores]
                if self.stores:
                    self._store(frame, inner, offsets, known, walk.column_strides)
                for (element, _), result in zip(self.row_stores, results, strict=True):
                    once.store(element, result, code.i64(0), None)
        frame.finish()

    def _passes(self) -> list[list[int]]:
        """Folds that do not need each other share a pass."""
        levels: list[int] = []
        for _, term in self.folds:
            needed = [levels[part.number] for part in subexpressions(term) if isinstance(part, Folded)]
            levels.append(max(needed, default=-1) + 1)
        return [[number for number, level in enumerate(levels) if level == wanted] for wanted in sorted(set(levels))]

    @contextmanager
    def _runs(
        self, frame: Frame, inner: Walk, offsets: Offsets, known: dict[Expr, Value], exprs: Sequence[Expr]
    ) -> Iterator[tuple[Row, Value]]:
        if self.is_one_run:
            yield Row(frame, self.steps, self.lanes, offsets, inner.column_strides, exprs, fixed=known), inner.columns
            return
        with inner.blocks(frame.code.i64(0), frame.param("inner_stop")) as block:
            with frame.code.count(0, block.height) as line:
                first = moved(moved(offsets, block.offsets, 1), inner.row_strides, line)
                yield Row(frame, self.steps, self.lanes, first, inner.column_strides, exprs, fixed=known), block.width

    def _fold(
        self, frame: Frame, inner: Walk, offsets: Offsets, known: dict[Expr, Value], numbers: list[int]
    ) -> dict[Expr, Value]:
        terms = [self.folds[number][1] for number in numbers]
        folds = [self.ways[n](self.folds[n][0], self.folds[n][1].dtype, frame.target) for n in numbers]
        tally = Tally(frame.code, folds, self.lanes)
        with self._runs(frame, inner, offsets, known, terms) as (row, width):
            for column, count in vectors_in_runs(tally, width):
                values = row.at(column, count)
                tally.add(*(inside(fold, values(term), count) for fold, term in zip(folds, terms, strict=True)))
        return {
            Folded(fold.dtype, number): fold.result(fold.across_lanes(total))
            for number, fold, total in zip(numbers, folds, tally.totals(), strict=True)
        }

    def _store(self, frame: Frame, inner: Walk, offsets: Offsets, known: dict[Expr, Value], to_next: Offsets) -> None:
        with self._runs(frame, inner, offsets, known, [value for _, value in self.stores]) as (row, width):
            for column, count in vectors(width, self.lanes):
                for element in self.prefetched:
                    size = element.bits // 8
                    ahead = row.pointer(element, column).at(to_next[element.counter] * size)
                    for start in range(0, self.lanes * size, 64):
                        memory.prefetch(ahead.at(start))
                for element, result in row.results(self.stores, column, count):
                    row.store(element, result, column, count)


def schedule_rows(kernel: RowKernel, target: Target) -> Schedule:
    nest, inner = padded(kernel.nest, kernel.counters), padded(kernel.inner, kernel.counters)
    rows, length = points_in(nest), points_in(inner)
    exprs = [*(term for _, term in kernel.folds), *(expr for pair in kernel.stores for expr in pair)]
    steps = steps_of(inner, kernel.counters, exprs, rows * length)
    moving = [part for part in elements(*exprs) if inner[-1].strides[part.counter] and nest[-1].strides[part.counter]]
    traffic = rows * length * sum(part.bits for part in moving or elements(*exprs)[:1]) // 8
    # Hardware that follows a stream well loses it only over several passes through a long row.
    pauses = length >= _LONG_ROW and any(
        isinstance(part, Folded) for _, term in kernel.folds for part in subexpressions(term)
    )
    needs_asking = traffic >= STREAM_FROM_BYTES // 8 and (not target.follows_one_stream or pauses)
    prefetched = tuple(part for part in moving if steps[part.counter] == 1 and needs_asking)
    lanes = 8 if any(steps[part.counter] is None for part in elements(*exprs)) else _LANES
    lanes = fitted(lanes, inner[-1].size, rows * length, least=16)
    ways = tuple(way_to_fold(op, term.dtype, length, terms_in_turn(inner, lanes)) for op, term in kernel.folds)
    stores = kernel.stores, kernel.row_stores
    form = RowForm(kernel.folds, ways, *stores, steps, lanes, len(kernel.inner) <= 1, prefetched)
    chunk, tasks = split(rows, task_count(traffic * len(kernel.folds)), grain=1)
    params = Params(nest, rows, chunk, kernel.scalars, inner=inner, inner_stop=length)
    return Schedule(form, (Stage("rows", params, tasks),))
