"""Compaction in two stages: each task counts what it keeps, and so knows where to write it."""

from dataclasses import dataclass

from aclnn.backends.builder import I1, I64, Module, Value, Variable
from aclnn.backends.cpu.compress import append_chosen
from aclnn.backends.cpu.counting import count_where, mask_bits
from aclnn.backends.cpu.lookahead import Lookahead, plan_lookahead
from aclnn.backends.cpu.rows import Row, point, vectors
from aclnn.backends.cpu.schedule import (
    STREAM_FROM_BYTES,
    Frame,
    Params,
    Schedule,
    Stage,
    Steps,
    fitted,
    lanes_for,
    padded,
    split,
    steps_of,
    task_count,
)
from aclnn.backends.cpu.sink import Sink, block_points, finish_streaming
from aclnn.backends.cpu.target import Target
from aclnn.backends.cpu.walk import Offsets, Walk, moved
from aclnn.ir.expressions import Element, Expr
from aclnn.ir.kernels import CompactKernel, points_in

_SPARSE_BYTES = 1024
"""Where a task keeps less than one element in this many bytes, most lines need not be read at all."""


@dataclass(frozen=True)
class CompactForm:
    target: Element
    values: tuple[Expr, ...]
    keep: Expr
    steps: Steps
    most_lanes: int
    is_strided: bool
    values_ahead: Lookahead
    mask_ahead: Lookahead

    def emit(self, module: Module, target: Target) -> None:
        frame = Frame(module, target, "count")
        lanes = min(self.most_lanes, lanes_for(target, self.steps, self.keep))
        kept = count_where(frame, self.steps, lanes, self.keep, self.mask_ahead, lambda keep: keep.differs(0))
        frame.scratch.at(frame.task * 8).store(kept)
        frame.finish(kept)
        self._emit_write(Frame(module, target, "write"))

    def _emit_write(self, frame: Frame) -> None:
        code, size, width = frame.code, self.target.bits // 8, len(self.values)
        lanes = max(8, min(self.most_lanes, lanes_for(frame.target, self.steps, *self.values, self.keep)))
        frame.preload(self.target, *self.values, self.keep)
        before, kept = Variable(code.i64(0)), frame.scratch.word(frame.task)
        with code.count(0, frame.task) as task:
            before.add(frame.scratch.word(task))
        stride = frame.param("target_stride")
        start = frame.address(self.target).at(before.get() * stride * (width * size))
        # The count bounds the writes, even if another thread changes the mask between the stages.
        sink, room = Sink(frame, self.target.bits, start, end=start.at(kept * (width * size))), Variable(kept * width)
        walk = Walk(frame.table("nest"), len(self.steps))
        begin, end = frame.share()
        is_sparse = kept * (_SPARSE_BYTES // size) < end - begin
        can_squeeze = width == 1 and size <= 8
        with code.when(kept > 0), walk.blocks(begin, end, block_points(self.target.bits * max(width, 1))) as block:
            with code.count(0, block.height) as line:
                offsets = moved(block.offsets, walk.row_strides, line)
                row = Row(frame, self.steps, lanes, offsets, walk.column_strides, [*self.values, self.keep])
                for column, count in vectors(block.width, lanes):
                    self.mask_ahead.for_vector(row, column, lanes)
                    values = row.at(column, count)
                    chosen = mask_bits(values(self.keep).differs(0), count)
                    may_skip_lines = can_squeeze and self.values_ahead.pages and count is None
                    for singly in code.either(is_sparse) if may_skip_lines else [not can_squeeze]:
                        if singly:
                            self._append_one_by_one(
                                frame, sink, moved(offsets, walk.column_strides, column), walk, chosen
                            )
                        else:
                            self.values_ahead.for_vector(row, column, lanes)
                            append_chosen(frame.target, sink, values(self.values[0]), chosen)
            if self.is_strided:
                sink.drain_strided(stride, room)
            else:
                sink.drain(block.is_last)
        finish_streaming(frame)
        frame.finish()

    def _append_one_by_one(self, frame: Frame, sink: Sink, offsets: Offsets, walk: Walk, chosen: Value) -> None:
        code, left = frame.code, Variable(chosen)
        with code.loop() as loop:
            loop.only_while(left.get().differs(0))
            lane = code.call(I64, "llvm.cttz.i64", left.get(), code.constant(I1, 1))
            evaluation = point(frame, moved(offsets, walk.column_strides, lane))
            for number, value in enumerate(self.values):
                sink.place(number).store(evaluation(value))
            sink.advance(code.i64(len(self.values)))
            left.set(left.get() & left.get() - 1)


def schedule_compaction(kernel: CompactKernel, target: Target) -> Schedule:
    points = points_in(kernel.nest)
    traffic = points * (1 + len(kernel.values) * kernel.target.bits // 4)
    chunk, tasks = split(points, task_count(traffic))
    steps = steps_of(kernel.nest, kernel.counters, [*kernel.values, kernel.keep], points)
    stride = kernel.target_stride
    nest, stream = padded(kernel.nest, kernel.counters), traffic >= STREAM_FROM_BYTES
    params = Params(nest, points, chunk, kernel.scalars, stream, target_stride=stride)
    ahead = [plan_lookahead(nest, steps, *each) if stream else Lookahead() for each in (kernel.values, [kernel.keep])]
    form = CompactForm(
        kernel.target, kernel.values, kernel.keep, steps, fitted(64, nest[-1].size, points, 8), stride != 1, *ahead
    )
    return Schedule(form, (Stage("count", params, tasks), Stage("write", params, tasks)), 8 * tasks)
