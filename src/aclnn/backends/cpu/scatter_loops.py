"""Stores at places that the data picks. One task makes them all, so that of two at one place the later stays."""

from contextlib import nullcontext
from dataclasses import dataclass

from aclnn.backends.builder import Module
from aclnn.backends.cpu.rows import Row, point, table_offset, vectors
from aclnn.backends.cpu.schedule import Frame, Params, Schedule, Stage, Steps, lanes_for, padded, steps_of
from aclnn.backends.cpu.target import Target
from aclnn.backends.cpu.walk import Walk, moved
from aclnn.ir.expressions import Expr, Lookup, counters_of
from aclnn.ir.kernels import Axis, ScatterKernel, points_in


@dataclass(frozen=True)
class ScatterForm:
    """The index and `keep` are the same along each row."""

    target: Lookup
    value: Expr
    keep: Expr | None
    steps: Steps
    lanes: int

    def emit(self, module: Module, target: Target) -> None:
        frame = Frame(module, target, "scatter")
        frame.preload(self.target, self.value, *filter(None, [self.keep]))
        walk, element = Walk(frame.table("nest"), len(self.steps)), self.target.element
        with walk.blocks(*frame.share()) as block, frame.code.count(0, block.height) as line:
            offsets = moved(block.offsets, walk.row_strides, line)
            row = Row(frame, self.steps, self.lanes, offsets, walk.column_strides, [self.value])
            index, picked = point(frame, offsets)(self.target.index).lane(0), list(offsets)
            picked[element.counter] += table_offset(frame, self.target, index)
            places = Row(frame, self.steps, self.lanes, picked, walk.column_strides)
            with frame.code.when(point(frame, offsets)(self.keep).lane(0).differs(0)) if self.keep else nullcontext():
                for column, count in vectors(block.width, self.lanes):
                    places.store(element, row.at(column, count)(self.value), column, count)
        frame.finish()


def schedule_scatter(kernel: ScatterKernel, target: Target) -> Schedule:
    nest, exprs = padded(kernel.nest, kernel.counters), (kernel.target.element, kernel.value)
    steps = steps_of(nest, kernel.counters, exprs, 0)
    lanes = lanes_for(target, steps, *exprs)
    if any(nest[-1].strides[counter] for counter in counters_of(kernel.target.index, *filter(None, [kernel.keep]))):
        nest, steps, lanes = (*nest, Axis(1, (0,) * kernel.counters)), (0,) * kernel.counters, 1
    points = points_in(nest)
    stage = Stage("scatter", Params(nest, points, points, kernel.scalars), 1)
    return Schedule(ScatterForm(kernel.target, kernel.value, kernel.keep, steps, lanes), (stage,))
