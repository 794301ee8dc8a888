"""Kernels that compute each result on its own, in the order of the output's memory."""

from dataclasses import dataclass

from aclnn.backends.builder import Module, Value
from aclnn.backends.cpu import memory
from aclnn.backends.cpu.counting import GuardForm, schedule_guard
from aclnn.backends.cpu.rows import Row, point, point_row, table_offset, vectors
from aclnn.backends.cpu.schedule import (
    SPECIALISE_FROM,
    STREAM_FROM_BYTES,
    Frame,
    Params,
    Schedule,
    Stage,
    Steps,
    lanes_for,
    padded,
    points_in,
    split,
    steps_of,
    task_count,
)
from aclnn.backends.cpu.sink import Sink, block_points, finish_streaming
from aclnn.backends.cpu.target import Target
from aclnn.backends.cpu.walk import Block, Walk, moved
from aclnn.ir.kernels import Element, Expr, Lookup, MapKernel, Nest, elements, merge_axes, subexpressions

_ROWS_AHEAD = 16


@dataclass(frozen=True)
class MapForm:
    target: Element
    value: Expr
    steps: Steps
    lanes: int
    uses_sink: bool
    prefetches_rows: bool
    guard: GuardForm | None

    def emit(self, module: Module, target: Target) -> None:
        if self.guard:
            self.guard.emit(module, target)
        frame = Frame(module, target, "map")
        code, bits = frame.code, self.target.bits
        frame.preload(self.target, self.value)
        walk = Walk(frame.table("nest"), len(self.steps))
        begin, end = frame.share()
        sink = Sink(frame, bits, frame.address(self.target.slot).at(begin * bits >> 3)) if self.uses_sink else None
        with walk.blocks(begin, end, block_points(bits) if sink else None) as block:
            with code.count(0, block.height) as line:
                if self.prefetches_rows:
                    self._prefetch_row(frame, walk, block, line)
                offsets = moved(block.offsets, walk.row_strides, line)
                row = Row(frame, self.steps, self.lanes, offsets, walk.column_strides, [self.value])
                for column, count in vectors(block.width, self.lanes):
                    result = row.at(column, count)(self.value)
                    if sink:
                        memory.store_run(target, sink.place(line * block.width + column), result, None)
                    else:
                        row.store(self.target, result, column, count)
            if sink:
                sink.advance(block.width * block.height)
                sink.drain(block.is_last)
        if sink:
            finish_streaming(frame)
        code.returns(code.i64(0))

    def _prefetch_row(self, frame: Frame, walk: Walk, block: Block, line: Value) -> None:
        """The hardware cannot guess which row of a table comes next."""
        ahead = moved(block.offsets, walk.row_strides, (line + _ROWS_AHEAD).min(block.rows_left - 1))
        for lookup in _lookups(self.value):
            start = table_offset(frame, lookup, point(frame, ahead)(lookup.index).lane(0))
            ahead[lookup.element.counter] += start
            pointer = point_row(frame, ahead).pointer(lookup.element, start.like(0))
            memory.prefetch(pointer)
            memory.prefetch(pointer.at(block.width * (lookup.element.bits // 8) - 1))


def _lookups(expr: Expr) -> list[Lookup]:
    return [part for part in subexpressions(expr) if isinstance(part, Lookup)]


def is_dense(nest: Nest, element: Element) -> bool:
    """Whether the nest's points are the tensor's elements one after another."""
    own = merge_axes(tuple(axis._replace(strides=(axis.strides[element.counter],)) for axis in nest))
    return [axis.strides for axis in own] in ([], [(1,)])


def traffic_bytes(kernel: MapKernel) -> int:
    columns = kernel.nest[-1:]
    moving = [part for part in elements(kernel.value) if any(axis.strides[part.counter] for axis in columns)]
    return points_in(kernel.nest) * sum(part.bits for part in (kernel.target, *moving)) // 8


def schedule_map(kernel: MapKernel, target: Target) -> Schedule:
    nest, points, traffic = padded(kernel.nest, kernel.counters), points_in(kernel.nest), traffic_bytes(kernel)
    steps = steps_of(kernel.nest, kernel.counters, [kernel.target, kernel.value], points)
    if kernel.target.bits == 4:  # the sink packs it, wherever rows end
        steps = tuple(1 if counter == kernel.target.counter else step for counter, step in enumerate(steps))
    lanes, width = lanes_for(target, steps, kernel.target, kernel.value), nest[-1].size
    is_large = points >= SPECIALISE_FROM
    if is_large:
        lanes = min(lanes, max(4, 1 << (width - 1).bit_length()))
    stream = traffic >= STREAM_FROM_BYTES
    has_costly_tails = is_large and width % lanes and width < 8 * lanes and not target.has_avx512
    uses_sink = kernel.target.bits == 4 or (is_dense(nest, kernel.target) and bool(stream or has_costly_tails))
    prefetches_rows = stream and any(steps[lookup.element.counter] == 1 for lookup in _lookups(kernel.value))

    guard, guard_stage = schedule_guard(kernel.guard) if kernel.guard else (None, None)
    chunk, tasks = split(points, task_count(traffic))
    stage = Stage("map", Params(nest, points, chunk, kernel.scalars, stream), tasks)
    form = MapForm(kernel.target, kernel.value, steps, lanes, uses_sink, prefetches_rows, guard)
    return Schedule(form, (guard_stage, stage) if guard_stage else (stage,))
