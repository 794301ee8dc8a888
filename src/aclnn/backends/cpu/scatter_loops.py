"""Stores at places that the data picks. All that could meet at one place are one task's, and are made in order.

Tasks share the loops that move the target. Where those are few, each takes a strip of columns, or reads all the indices
and takes the rows that are its own.
"""

from contextlib import nullcontext
from dataclasses import dataclass

from aclnn.backends.arithmetic import Evaluation
from aclnn.backends.builder import Module, Value, integer
from aclnn.backends.cpu import memory
from aclnn.backends.cpu.rows import Row, point, table_offset, vectors
from aclnn.backends.cpu.schedule import (
    SPECIALISE_FROM,
    Frame,
    Params,
    Schedule,
    Stage,
    Steps,
    ceil_div,
    lanes_for,
    padded,
    split,
    steps_of,
    task_count,
)
from aclnn.backends.cpu.target import Target
from aclnn.backends.cpu.threads import usable_cores
from aclnn.backends.cpu.walk import Offsets, Walk, moved
from aclnn.ir.expressions import Expr, Lookup, counters_of, elements
from aclnn.ir.kernels import Nest, ScatterKernel, leading_counter, merge_axes, points_in

_SHORTEST_ROW, _SHORTEST_OWNED_ROW = 4, 64
_AHEAD, _CACHED_BYTES = 32, 512 << 10
_CACHED_ROW_BYTES = 16 << 20  # a row that is used again and again stays in the last cache
_TOGETHER, _STREAM_AHEAD = 8, 4096
_COST_OF_A_POINT = 32  # that has an index of its own, in bytes


@dataclass(frozen=True)
class ScatterForm:
    target: Lookup
    value: Expr
    keep: Expr | None
    steps: Steps
    lanes: int  # 1, unless the index and `keep` are the same along each row
    looks_ahead: bool  # the places that one row picks lie all over a large table
    picks_in_vectors: bool  # the places of several points are worked out at once

    def emit(self, module: Module, target: Target) -> None:
        frame = Frame(module, target, "scatter")
        frame.preload(self.target, self.value, *filter(None, [self.keep]))
        code, (outer, inner) = frame.code, (Walk(frame.table(name), len(self.steps)) for name in ("nest", "inner"))
        share, part, first, stop = frame.share_and_part()
        with outer.blocks(*share) as block, code.count(0, block.height) as line, code.count(0, block.width) as column:
            start = moved(moved(block.offsets, outer.row_strides, line), outer.column_strides, column)
            with code.count(0, frame.param("row_count") // inner.rows) as plane:
                corner = moved(start, inner.offsets_at(plane, 2), 1)
                with code.count(0, inner.rows) as row:
                    offsets = moved(corner, inner.row_strides, row)
                    if self.lanes > 1:
                        self._store_row(frame, inner, offsets, part)
                    else:
                        self._store_points(frame, inner, offsets, first, stop, inner.rows - row)
        frame.finish()

    def _store_row(self, frame: Frame, inner: Walk, offsets: Offsets, part: Value) -> None:
        element, here, picked = self.target.element, point(frame, offsets), list(offsets)
        offset = table_offset(frame, self.target, here(self.target.index).lane(0))
        picked[element.counter] += offset
        is_own = ((offset * 0x9E3779B97F4A7C15 >> 32) * frame.param("parts") >> 32).equals(part)
        with frame.code.when(is_own & here(self.keep).lane(0).differs(0) if self.keep else is_own):
            row = Row(frame, self.steps, self.lanes, offsets, inner.column_strides, [self.value])
            places = Row(frame, self.steps, self.lanes, picked, inner.column_strides)
            for column, count in vectors(inner.columns, self.lanes):
                places.store(element, row.at(column, count)(self.value), column, count)

    def _store_points(
        self, frame: Frame, inner: Walk, offsets: Offsets, first: Value, stop: Value, rows_left: Value
    ) -> None:
        code, row = frame.code, Row(frame, self.steps, 1, offsets, inner.column_strides)
        if self.looks_ahead:
            # Along a long row, and else down the rows.
            is_long = stop - first > 8 * _AHEAD
            down = is_long.select(0, (stop - first + (_AHEAD - 1)) // (stop - first)).min(rows_left - 1)
            later = Row(frame, self.steps, 1, moved(offsets, inner.row_strides, down), inner.column_strides)
        elif self.picks_in_vectors:
            first = self._store_in_groups(frame, inner, offsets, first, stop)
        with code.count(first, stop) as column:
            if self.looks_ahead:
                ahead = (column + is_long.select(code.i64(_AHEAD), 0)).min(stop - 1)
                memory.prefetch(self._place(frame, later, ahead, later.at(ahead, None)))
            here = row.at(column, None)
            self._store_if_kept(self._place(frame, row, column, here), here)

    def _store_in_groups(self, frame: Frame, inner: Walk, offsets: Offsets, first: Value, stop: Value) -> Value:
        """Gives the first column that is left."""
        element, whole = self.target.element, stop - (stop - first) % _TOGETHER
        row = Row(frame, self.steps, _TOGETHER, offsets, inner.column_strides)
        streams = [x for x in elements(self.target.index) if self.steps[x.counter] == 1 and x.bits == 64]
        with frame.code.count(first, whole, _TOGETHER) as column:
            for each in streams:  # the hardware fetches too late for a loop with so much to do
                memory.prefetch(row.pointer(each, column).at(_STREAM_AHEAD), level=2)
            picks = table_offset(frame, self.target, row.at(column, None)(self.target.index))
            for number, offset in enumerate(memory.lanes_of(picks)):
                place = row.pointer(element, column + number).at(offset * (element.bits // 8))
                old: dict[Expr, Value] = {self.target: place.load(integer(element.bits))}
                single = Row(frame, self.steps, 1, offsets, inner.column_strides, fixed=old)
                self._store_if_kept(place, single.at(column + number, None))
        return whole

    def _place(self, frame: Frame, row: Row, column: Value, here: Evaluation) -> Value:
        offset = table_offset(frame, self.target, here(self.target.index).lane(0))
        return row.pointer(self.target.element, column).at(offset * (self.target.element.bits // 8))

    def _store_if_kept(self, place: Value, here: Evaluation) -> None:
        with place.code.when(here(self.keep).lane(0).differs(0)) if self.keep else nullcontext():
            place.store(here(self.value))


def schedule_scatter(kernel: ScatterKernel, target: Target) -> Schedule:
    element, counters, points = kernel.target.element, kernel.counters, points_in(kernel.nest)
    choosing = counters_of(kernel.target.index, *filter(None, [kernel.keep]))
    apart = tuple(axis for axis in kernel.nest if axis.strides[element.counter])
    along = tuple(axis for axis in kernel.nest if not axis.strides[element.counter])
    has_rows = bool(apart) and not any(apart[-1].strides[counter] for counter in choosing)
    has_rows = has_rows and apart[-1].size >= _SHORTEST_ROW and not _reads_along(kernel, apart, along, kernel.value)
    is_across = has_rows or not _reads_along(kernel, apart, along, kernel.target.index)
    outer, inner = (apart[:-1], (*along, *apart[-1:])) if is_across else (apart, along)
    outer, inner = padded(merge_axes(outer), counters), padded(inner, counters)
    width, exprs = inner[-1].size, (element, kernel.value)

    tasks = task_count(points * (3 * element.bits // 8 if has_rows else _COST_OF_A_POINT))
    chunk, shares = split(points_in(outer), tasks, grain=1)
    strip, parts = width, 1
    if has_rows and width >= _SHORTEST_OWNED_ROW:
        parts = ceil_div(min(tasks, usable_cores()), shares)
    elif is_across and apart and not has_rows:
        strip, parts = split(width, ceil_div(min(tasks, usable_cores()), shares), grain=16)
    steps = steps_of(inner, counters, (kernel.target, kernel.value, *filter(None, [kernel.keep])), 0)
    params = Params(outer, points_in(outer), chunk, kernel.scalars, 0, inner, 0, width, strip, parts)
    cached = _CACHED_BYTES if steps[element.counter] != 0 else _CACHED_ROW_BYTES
    looks_ahead = not has_rows and kernel.span_bytes(kernel.target) > cached
    lanes = lanes_for(target, steps, *exprs) if has_rows else 1
    is_plain = all(steps[counter] is not None for counter in counters_of(kernel.target.index))
    form = ScatterForm(
        kernel.target,
        kernel.value,
        kernel.keep,
        steps,
        lanes,
        bool(looks_ahead),
        is_plain and bool(points >= SPECIALISE_FROM),
    )
    return Schedule(form, (Stage("scatter", params._replace(row_count=points_in(inner[:-1])), shares * parts),))


def _reads_along(kernel: ScatterKernel, apart: Nest, along: Nest, expr: Expr) -> bool:
    """Whether the expression's memory runs along the scattered axis, rather than across it."""
    if not (apart and along):
        return not apart
    lead = leading_counter(kernel.nest, expr)
    return 0 < abs(along[-1].strides[lead]) < (abs(apart[-1].strides[lead]) or 1 << 62) and lead in counters_of(expr)
