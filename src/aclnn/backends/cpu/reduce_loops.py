"""Reductions. Vectors run along the reduced elements where those lie close together, else across the results.

A long reduction with few results is cut into parts, which a last stage combines in order. The number of lanes is
the same on every CPU, so the order of operations depends on shape and layout alone.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from aclnn.backends.builder import Module, Value
from aclnn.backends.cpu.folding import Shelf, inside, vectors_in_runs
from aclnn.backends.cpu.lookahead import Lookahead
from aclnn.backends.cpu.rows import Row, point_row, vectors
from aclnn.backends.cpu.schedule import Frame, Steps
from aclnn.backends.cpu.target import Target
from aclnn.backends.cpu.walk import Offsets, Walk, moved
from aclnn.backends.folds import Fold, Tally, Variables, Words, bytes_of
from aclnn.ir.expressions import Element, Expr
from aclnn.ir.graph import Op

COMBINED_LANES = 8
"""The last stage loads so many partial results at once, and so needs as much slack after them."""

_RUN_BYTES = 32 << 10
_TOTAL_BYTES = 64 << 10


def column_block(fold: Fold) -> int:
    """How many running results one task keeps."""
    return min(_RUN_BYTES // bytes_of(fold.run_types), _TOTAL_BYTES // bytes_of(fold.total_types)) // 64 * 64


@dataclass(frozen=True)
class _ReduceForm:
    target: Element
    value: Expr
    op: Op
    term: Expr
    steps: Steps
    lanes: int
    lookahead: Lookahead
    way: type[Fold]
    in_parts: bool  # totals go to scratch[word][part][output] instead of the target

    def _begin(self, module: Module, target: Target, name: str) -> tuple[Frame, Walk, Fold]:
        frame = Frame(module, target, name)
        frame.preload(self.target, self.value, self.term)
        fold = self.way(self.op, self.term.dtype, target)
        return frame, Walk(frame.table("nest"), len(self.steps)), fold

    def _task(self, frame: Frame) -> tuple[tuple[Value, Value], Value, Value, Value]:
        """Its range of outputs, the start and stop of its inner range, and its first place among the partials."""
        share, part, start, stop = frame.share_and_part()
        return share, start, stop, frame.param("first_part") + part * frame.param("points")

    def _partials(self, frame: Frame, fold: Fold) -> Shelf:
        return Shelf(frame, fold.total_types, frame.param("target_stride"), frame.scratch)

    def _emit_combine(self, module: Module, target: Target) -> None:
        frame, walk, fold = self._begin(module, target, "combine")
        code, partials, lanes = frame.code, self._partials(frame, fold), COMBINED_LANES
        outputs, parts, steps = frame.param("points"), frame.param("parts"), (None,) * len(self.steps)
        with walk.blocks(*frame.share()) as block, code.count(0, block.height) as line:
            results = Row(frame, steps, lanes, moved(block.offsets, walk.row_strides, line), walk.column_strides)
            with code.count(0, block.width, lanes) as column:
                output, count = block.position + line * block.width + column, (block.width - column).min(lanes)
                total = Variables(partials.load(output, lanes))
                with code.count(1, parts) as part:
                    total.set(fold.tidied(fold.merged(total.get(), partials.load(part * outputs + output, lanes))))
                self._store(results, column, count, fold.result(total.get()))
        frame.finish()

    def _store(self, results: Row, column: Value, count: Value | None, folded: Value) -> None:
        results.store(self.target, results.at(column, count, folded=folded)(self.value), column, count)


@dataclass(frozen=True)
class AlongForm(_ReduceForm):
    """Each lane folds every `lanes`th element, and a tree folds the lanes. `steps` are those of the inner loop."""

    is_one_run: bool  # there is one inner loop
    tried_way: type[Fold] | None  # comes first, for whole rows

    def emit(self, module: Module, target: Target) -> None:
        frame, walk, fold = self._begin(module, target, "reduce")
        code, inner = frame.code, Walk(frame.table("inner"), len(self.steps))
        share, start, stop, first_partial = self._task(frame)
        with (
            self._each_output(frame, walk, share) as (output, offsets),
            self._unless_tried(frame, offsets, inner, stop),
        ):
            tally = Tally(code, [fold], self.lanes)
            if self.is_one_run:
                self._fold_row(frame, fold, tally, moved(offsets, inner.column_strides, start), inner, stop - start)
            else:
                with inner.blocks(start, stop) as block, code.count(0, block.height) as line:
                    first = moved(moved(offsets, block.offsets, 1), inner.row_strides, line)
                    self._fold_row(frame, fold, tally, first, inner, block.width)
            total = fold.across_lanes(*tally.totals())
            if self.in_parts:
                self._partials(frame, fold).store(first_partial + output, total)
            else:
                self._store(point_row(frame, offsets), code.i64(0), None, fold.result(total))
        frame.finish()
        if self.in_parts:
            self._emit_combine(module, target)

    @contextmanager
    def _unless_tried(self, frame: Frame, offsets: Offsets, inner: Walk, length: Value) -> Iterator[None]:
        """The block runs only for a row that the tried way has not finished."""
        if self.tried_way is None:
            yield
            return
        code, fold = frame.code, self.tried_way(self.op, self.term.dtype, frame.target)
        tally = Tally(code, [fold], self.lanes)
        self._fold_row(frame, fold, tally, offsets, inner, length)
        (total,) = tally.totals()
        is_sound = fold.is_sound(total)
        with code.when(is_sound):
            self._store(point_row(frame, offsets), code.i64(0), None, fold.result(fold.across_lanes(total)))
        with code.when(~is_sound, rarely=True):
            yield

    @contextmanager
    def _each_output(self, frame: Frame, walk: Walk, share: tuple[Value, Value]) -> Iterator[tuple[Value, Offsets]]:
        code = frame.code
        with walk.blocks(*share) as block, code.count(0, block.height) as line, code.count(0, block.width) as column:
            offsets = moved(moved(block.offsets, walk.row_strides, line), walk.column_strides, column)
            yield block.position + line * block.width + column, offsets

    def _fold_row(self, frame: Frame, fold: Fold, tally: Tally, offsets: Offsets, inner: Walk, length: Value) -> None:
        row = Row(frame, self.steps, self.lanes, offsets, inner.column_strides, [self.term])
        for column, count in vectors_in_runs(tally, length):
            self.lookahead.for_vector(row, column, self.lanes)
            tally.add(inside(fold, row.at(column, count)(self.term), count))


@dataclass(frozen=True)
class AcrossForm(_ReduceForm):
    """Each lane is one result, folded in order over the one inner loop. `steps` are those of the outer columns."""

    group: int | None  # the inner loop has this size, and its elements fill the gaps between the lanes
    rows_at_once: int  # it divides the length of a run

    def emit(self, module: Module, target: Target) -> None:
        frame, walk, fold = self._begin(module, target, "reduce")
        code, inner = frame.code, Walk(frame.table("inner"), len(self.steps))
        share, start, stop, first_partial = self._task(frame)
        unfinished, partials = _Unfinished(frame, fold, self.lanes), self._partials(frame, fold)
        with walk.blocks(*share, column_block(fold)) as block, code.count(0, block.height) as line:
            offsets = moved(block.offsets, walk.row_strides, line)
            results = Row(frame, self.steps, self.lanes, offsets, walk.column_strides)
            with code.count(start, stop, self.rows_at_once) as first:
                last = (first + self.rows_at_once).min(stop)
                for column, count in vectors(block.width, self.lanes):
                    run = Variables(fold.empty_run(code, self.lanes))
                    if self.group:
                        self.lookahead.for_vector(results, column, self.lanes)
                        for phase in range(self.group):
                            run.set(fold.extended(run.get(), results.at(column, count, phase=phase)(self.term)))
                    else:
                        unfinished.resume(column, run, first - start)
                        with code.count(first, last) as step:
                            below = moved(offsets, inner.column_strides, step)
                            row = Row(frame, self.steps, self.lanes, below, walk.column_strides)
                            self.lookahead.for_vector(row, column, self.lanes)
                            run.set(fold.extended(run.get(), row.at(column, count)(self.term)))
                    for is_done in code.either(last.equals(stop)):
                        if not is_done:
                            unfinished.put_aside(column, run.get(), last - start)
                            continue
                        total = unfinished.total(column, run.get(), last - start)
                        if self.in_parts:
                            partials.store(first_partial + block.position + line * block.width + column, total, count)
                        else:
                            self._store(results, column, count, fold.result(total))
        frame.finish()
        if self.in_parts:
            self._emit_combine(module, target)


class _Unfinished:
    """The runs and totals of a block of columns. `taken` counts the terms that each column has had."""

    def __init__(self, frame: Frame, fold: Fold, lanes: int) -> None:
        self._code, self._fold, self._lanes = frame.code, fold, lanes
        self._runs, self._totals = (
            Shelf(frame, types, column_block(fold)) for types in (fold.run_types, fold.total_types)
        )

    def resume(self, column: Value, run: Variables, taken: Value) -> None:
        length = self._fold.run_length
        with self._code.when((taken % length if length else taken) > 0):
            run.set(self._runs.load(column, self._lanes))

    def put_aside(self, column: Value, run: Words, taken: Value) -> None:
        length = self._fold.run_length
        for ends_run in self._code.either((taken % length).equals(0)) if length else [False]:
            if ends_run:
                self._totals.store(column, self.total(column, run, taken))
            else:
                self._runs.store(column, run)

    def total(self, column: Value, run: Words, taken: Value) -> Words:
        earlier = Variables(self._fold.empty_total(self._code, self._lanes))
        if self._fold.run_length:
            with self._code.when(taken > self._fold.run_length):
                earlier.set(self._totals.load(column, self._lanes))
        return self._fold.absorbed(earlier.get(), run)
