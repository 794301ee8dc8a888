"""Reductions. Vectors run along the reduced elements where those lie close together, else across the results.

A long reduction with few results is cut into parts, which a last stage combines in order. The number of lanes is
the same on every CPU, so the order of operations depends on shape and layout alone.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from aclnn.backends.arithmetic import folded_lanes, identity, lane_type
from aclnn.backends.builder import Module, Value, Variable
from aclnn.backends.cpu import memory
from aclnn.backends.cpu.lookahead import Lookahead
from aclnn.backends.cpu.rows import Row, point_row, vectors
from aclnn.backends.cpu.schedule import Frame, Steps
from aclnn.backends.cpu.target import Target
from aclnn.backends.cpu.walk import Offsets, Walk, moved
from aclnn.backends.operations import combine
from aclnn.ir.expressions import Element, Expr
from aclnn.ir.graph import Op

_UNFINISHED_BYTES = 32 << 10


def column_block(term: Expr) -> int:
    """How many running results one task keeps."""
    return _UNFINISHED_BYTES * 8 // term.dtype.bits


@dataclass(frozen=True)
class _ReduceForm:
    target: Element
    value: Expr
    op: Op
    term: Expr
    steps: Steps
    lanes: int
    lookahead: Lookahead
    in_parts: bool  # results go to scratch[part][output] instead of the target

    @property
    def _partial_bytes(self) -> int:
        return self.term.dtype.bits // 8

    def _identity(self, frame: Frame, lanes: int) -> Value:
        return identity(frame.code, self.op, self.term.dtype, lanes)

    def _fold(self, total: Variable, term: Value) -> None:
        total.set(combine(self.op, self.term.dtype, total.get(), term))

    def _begin(self, module: Module, target: Target, name: str) -> tuple[Frame, Walk]:
        frame = Frame(module, target, name)
        frame.preload(self.target, self.value, self.term)
        return frame, Walk(frame.table("nest"), len(self.steps))

    def _task(self, frame: Frame) -> tuple[tuple[Value, Value], Value, Value, Value]:
        """Its range of outputs, the start and stop of its inner range, and its row of the scratch."""
        share, part, start, stop = frame.share_and_part()
        first_partial = frame.param("first_part") + part * frame.param("points")
        return share, start, stop, frame.scratch.at(first_partial * self._partial_bytes)

    @contextmanager
    def _each_output(self, frame: Frame, walk: Walk, share: tuple[Value, Value]) -> Iterator[tuple[Value, Offsets]]:
        code = frame.code
        with walk.blocks(*share) as block, code.count(0, block.height) as line, code.count(0, block.width) as column:
            offsets = moved(moved(block.offsets, walk.row_strides, line), walk.column_strides, column)
            yield block.position + line * block.width + column, offsets

    def _store_one(self, frame: Frame, offsets: Offsets, total: Value) -> None:
        row, zero = point_row(frame, offsets), frame.code.i64(0)
        row.store(self.target, row.at(zero, None, folded=total)(self.value), zero, None)

    def _emit_combine(self, module: Module, target: Target) -> None:
        frame, walk = self._begin(module, target, "combine")
        outputs, parts = frame.param("points"), frame.param("parts")
        with self._each_output(frame, walk, frame.share()) as (output, offsets):
            total = Variable(self._identity(frame, 1))
            with frame.code.count(0, parts) as part:
                place = frame.scratch.at((part * outputs + output) * self._partial_bytes)
                self._fold(total, place.load(lane_type(self.term.dtype, 1)))
            self._store_one(frame, offsets, total.get())
        frame.finish()


@dataclass(frozen=True)
class AlongForm(_ReduceForm):
    """Each lane folds every `lanes`th element, and a tree folds the lanes. `steps` are those of the inner loop."""

    is_one_run: bool  # there is one inner loop

    def emit(self, module: Module, target: Target) -> None:
        frame, walk = self._begin(module, target, "reduce")
        code, inner = frame.code, Walk(frame.table("inner"), len(self.steps))
        share, start, stop, partials = self._task(frame)
        with self._each_output(frame, walk, share) as (output, offsets):
            total = Variable(self._identity(frame, self.lanes))
            if self.is_one_run:
                self._fold_run(frame, total, moved(offsets, inner.column_strides, start), inner, stop - start)
            else:
                with inner.blocks(start, stop) as block, code.count(0, block.height) as line:
                    first = moved(moved(offsets, block.offsets, 1), inner.row_strides, line)
                    self._fold_run(frame, total, first, inner, block.width)
            result = folded_lanes(self.op, self.term.dtype, total.get())
            if self.in_parts:
                partials.at(output * self._partial_bytes).store(result)
            else:
                self._store_one(frame, offsets, result)
        frame.finish()
        if self.in_parts:
            self._emit_combine(module, target)

    def _fold_run(self, frame: Frame, total: Variable, offsets: Offsets, inner: Walk, length: Value) -> None:
        row = Row(frame, self.steps, self.lanes, offsets, inner.column_strides, [self.term])
        for column, count in vectors(length, self.lanes):
            self.lookahead.for_vector(row, column, self.lanes)
            term = row.at(column, count)(self.term)
            if count is not None:
                inside = memory.first_lanes(count, self.lanes, term.type.bits)
                term = inside.select(term, self._identity(frame, self.lanes))
            self._fold(total, term)


@dataclass(frozen=True)
class AcrossForm(_ReduceForm):
    """Each lane is one result, folded in order over the one inner loop. `steps` are those of the outer columns."""

    group: int | None  # the inner loop has this size, and its elements fill the gaps between the lanes
    rows_at_once: int

    def emit(self, module: Module, target: Target) -> None:
        frame, walk = self._begin(module, target, "reduce")
        code, inner = frame.code, Walk(frame.table("inner"), len(self.steps))
        share, start, stop, partials = self._task(frame)
        unfinished = code.stack_bytes(_UNFINISHED_BYTES)
        with walk.blocks(*share, column_block(self.term)) as block, code.count(0, block.height) as line:
            offsets = moved(block.offsets, walk.row_strides, line)
            results = Row(frame, self.steps, self.lanes, offsets, walk.column_strides)
            with code.count(start, stop, self.rows_at_once) as first:
                last = (first + self.rows_at_once).min(stop)
                for column, count in vectors(block.width, self.lanes):
                    place, total = (
                        unfinished.at(column * self._partial_bytes),
                        Variable(self._identity(frame, self.lanes)),
                    )
                    if self.group:
                        self.lookahead.for_vector(results, column, self.lanes)
                        for phase in range(self.group):
                            self._fold(total, results.at(column, count, phase=phase)(self.term))
                    else:
                        with code.when(first > start):
                            total.set(memory.load_whole(place, total.get().type))
                        with code.count(first, last) as step:
                            below = moved(offsets, inner.column_strides, step)
                            row = Row(frame, self.steps, self.lanes, below, walk.column_strides)
                            self.lookahead.for_vector(row, column, self.lanes)
                            self._fold(total, row.at(column, count)(self.term))
                    for is_done in code.either(last.equals(stop)):
                        if not is_done:
                            memory.store_run(target, place, total.get(), None)
                        elif self.in_parts:
                            output = block.position + line * block.width + column
                            memory.store_run(target, partials.at(output * self._partial_bytes), total.get(), count)
                        else:
                            result = results.at(column, count, folded=total.get())(self.value)
                            results.store(self.target, result, column, count)
        frame.finish()
        if self.in_parts:
            self._emit_combine(module, target)
