"""Compaction in two stages: each task counts what it keeps, and so knows where to write it."""

from dataclasses import dataclass

from aclnn.backends.builder import Module, Variable
from aclnn.backends.cpu.compress import append_chosen
from aclnn.backends.cpu.counting import count_where, mask_bits
from aclnn.backends.cpu.rows import Row, vectors
from aclnn.backends.cpu.schedule import (
    STREAM_FROM_BYTES,
    Frame,
    Params,
    Role,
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
from aclnn.backends.cpu.walk import Walk, moved
from aclnn.ir.kernels import CompactKernel, Element, Expr


@dataclass(frozen=True)
class CompactForm:
    target: Element
    value: Expr
    keep: Expr
    steps: Steps
    is_strided: bool

    def emit(self, module: Module, target: Target) -> None:
        frame = Frame(module, target, "count")
        kept = count_where(frame, self.steps, self.keep, lambda keep: keep.differs(0))
        frame.scratch.at(frame.task * 8).store(kept)
        frame.code.returns(kept)
        self._emit_write(Frame(module, target, "write"))

    def _emit_write(self, frame: Frame) -> None:
        code, size = frame.code, self.target.bits // 8
        lanes = max(8, lanes_for(frame.target, self.steps, self.value, self.keep))
        frame.preload(self.target, self.value, self.keep)
        before, kept = Variable(code.i64(0)), frame.scratch.word(frame.task)
        with code.count(0, frame.task) as task:
            before.add(frame.scratch.word(task))
        stride = frame.param("target_stride")
        start = frame.address(self.target.slot).at(before.get() * stride * size)
        # The count bounds the writes, even if another thread changes the mask between the stages.
        sink, room = Sink(frame, self.target.bits, start, end=start.at(kept * size)), Variable(kept)
        walk = Walk(frame.table("nest"), len(self.steps))
        with code.when(kept > 0), walk.blocks(*frame.share(), block_points(self.target.bits)) as block:
            with code.count(0, block.height) as line:
                offsets = moved(block.offsets, walk.row_strides, line)
                row = Row(frame, self.steps, lanes, offsets, walk.column_strides, [self.value, self.keep])
                for column, count in vectors(block.width, lanes):
                    values = row.at(column, count)
                    append_chosen(
                        frame.target, sink, values(self.value), mask_bits(values(self.keep).differs(0), count)
                    )
            if self.is_strided:
                sink.drain_strided(stride, room)
            else:
                sink.drain(block.is_last)
        finish_streaming(frame)
        code.returns(code.i64(0))


def schedule_compaction(kernel: CompactKernel) -> Schedule:
    points = points_in(kernel.nest)
    traffic = points * (1 + kernel.target.bits // 4)
    chunk, tasks = split(points, task_count(traffic))
    steps = steps_of(kernel.nest, kernel.counters, [kernel.value, kernel.keep], points)
    stride = kernel.target_stride if points > 1 else 1
    nest, stream = padded(kernel.nest, kernel.counters), traffic >= STREAM_FROM_BYTES
    params = Params(nest, points, chunk, kernel.scalars, stream, target_stride=stride)
    form = CompactForm(kernel.target, kernel.value, kernel.keep, steps, stride != 1)
    return Schedule(form, (Stage("count", params, tasks, Role.COUNT), Stage("write", params, tasks)), 8 * tasks)
