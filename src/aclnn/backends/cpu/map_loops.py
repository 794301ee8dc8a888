"""Kernels that compute each result on its own, in the order of the output's memory."""

from dataclasses import dataclass

from aclnn.backends.builder import Module, Value
from aclnn.backends.cpu import memory
from aclnn.backends.cpu.counting import GuardForm, schedule_guard
from aclnn.backends.cpu.lookahead import Lookahead, plan_lookahead
from aclnn.backends.cpu.rows import Row, point, vectors
from aclnn.backends.cpu.schedule import (
    SPECIALISE_FROM,
    STREAM_FROM_BYTES,
    Frame,
    Params,
    Schedule,
    Stage,
    Steps,
    ceil_div,
    lanes_for,
    padded,
    points_in,
    split,
    steps_of,
    task_count,
)
from aclnn.backends.cpu.sink import Sink, block_points, finish_streaming
from aclnn.backends.cpu.target import Target
from aclnn.backends.cpu.walk import Walk, moved
from aclnn.ir.kernels import Element, Expr, MapKernel, Nest, elements, merge_axes

_STRIP_BYTES = 16 << 10


@dataclass(frozen=True)
class MapForm:
    target: Element
    value: Expr
    steps: Steps
    lanes: int
    still: tuple[bool, ...]  # by counter: whether it stays put from row to row
    is_narrow: bool  # a row fits one vector
    uses_sink: bool
    lookahead: Lookahead
    in_strips: bool  # a task takes the same columns of many rows, because they all read the same input
    guard: GuardForm | None

    def emit(self, module: Module, target: Target) -> None:
        if self.guard:
            self.guard.emit(module, target)
        frame = Frame(module, target, "map")
        frame.preload(self.target, self.value)
        walk = Walk(frame.table("nest"), len(self.steps))
        if self.in_strips:
            (begin, end), _, first_row, last_row = frame.share_and_part()
            with frame.code.count(first_row, last_row) as line:
                self._emit_range(frame, walk, begin + line * walk.columns, end + line * walk.columns)
        else:
            self._emit_range(frame, walk, *frame.share())
        if self.uses_sink:
            finish_streaming(frame)
        frame.code.returns(frame.code.i64(0))

    def _emit_range(self, frame: Frame, walk: Walk, begin: Value, end: Value) -> None:
        bits = self.target.bits
        sink = Sink(frame, bits, frame.address(self.target.slot).at(begin * bits >> 3)) if self.uses_sink else None
        with walk.blocks(begin, end, block_points(bits) if sink else None) as block:
            row_strides = [s.like(0) if still else s for s, still in zip(walk.row_strides, self.still, strict=True)]
            first = point(frame, block.offsets)
            fixed = {part: first(part) for part in elements(self.value) if self._is_fixed(part)}
            with frame.code.count(0, block.height) as line:
                self.lookahead.for_row(frame, walk, block, line)
                offsets = moved(block.offsets, row_strides, line)
                row = Row(frame, self.steps, self.lanes, offsets, walk.column_strides, [self.value], fixed=fixed)
                for column, count in (
                    [(line.like(0), block.width)] if self.is_narrow else vectors(block.width, self.lanes)
                ):
                    self.lookahead.for_vector(row, column, self.lanes)
                    self.lookahead.for_vector_in_block(frame, walk, block, line, column, self.lanes)
                    result = row.at(column, count)(self.value)
                    if sink:
                        memory.store_run(frame.target, sink.place(line * block.width + column), result, None)
                    else:
                        row.store(self.target, result, column, count)
            if sink:
                sink.advance(block.width * block.height)
                sink.drain(block.is_last)

    def _is_fixed(self, element: Element) -> bool:
        return self.still[element.counter] and self.steps[element.counter] == 0 and not self.guard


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
    lookahead = plan_lookahead(nest, steps, kernel.value) if stream else Lookahead()

    strip = _strip_width(kernel)
    if strip:
        strips = ceil_div(width, strip)
        rows, parts = split(nest[0].size, ceil_div(task_count(traffic), strips), grain=1)
        params = Params(
            nest, width, strip, kernel.scalars, stream, inner_stop=nest[0].size, inner_chunk=rows, parts=parts
        )
        stage = Stage("map", params, strips * parts)
    else:
        chunk, tasks = split(points, task_count(traffic))
        stage = Stage("map", Params(nest, points, chunk, kernel.scalars, stream), tasks)
    guard, guard_stage = schedule_guard(kernel.guard) if kernel.guard else (None, None)
    still = tuple(is_large and stride == 0 for stride in nest[-2].strides)
    is_narrow = is_large and width <= lanes and (width < lanes or target.has_avx512)
    form = MapForm(
        kernel.target, kernel.value, steps, lanes, still, is_narrow, uses_sink, lookahead, bool(strip), guard
    )
    return Schedule(form, (guard_stage, stage) if guard_stage else (stage,))


def _strip_width(kernel: MapKernel) -> int:
    """The columns whose share of a long input that every row reads stays in the nearest cache; 0 if there is none."""
    if len(kernel.nest) != 2 or kernel.guard or kernel.target.bits == 4:
        return 0
    rows, columns = kernel.nest
    reread = [
        part for part in elements(kernel.value) if columns.strides[part.counter] and not rows.strides[part.counter]
    ]
    width = _STRIP_BYTES * 8 // max(part.bits for part in reread) if reread else 0
    return width if columns.size >= 4 * width else 0
