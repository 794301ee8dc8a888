"""Running folds. Each lane has a scan of its own, so the order is the plain one whatever the layout."""

from dataclasses import dataclass

from aclnn.backends.arithmetic import identity
from aclnn.backends.builder import Module, Variable
from aclnn.backends.cpu import memory
from aclnn.backends.cpu.rows import Row, vectors
from aclnn.backends.cpu.schedule import Frame, Params, Schedule, Stage, Steps, padded, split, steps_of, task_count
from aclnn.backends.cpu.target import Target
from aclnn.backends.cpu.walk import Walk, moved
from aclnn.backends.operations import combine
from aclnn.ir.expressions import Element, Expr
from aclnn.ir.graph import Op
from aclnn.ir.kernels import ScanKernel, points_in

_LANES = 16
_MOST_COLUMNS = 1024


@dataclass(frozen=True)
class ScanForm:
    target: Element
    value: Expr
    op: Op
    term: Expr
    steps: Steps
    lanes: int

    def emit(self, module: Module, target: Target) -> None:
        frame = Frame(module, target, "scan")
        code, dtype = frame.code, self.term.dtype
        frame.preload(self.target, self.value, self.term)
        walk, inner = (Walk(frame.table(name), len(self.steps)) for name in ("nest", "inner"))
        start, size = identity(code, self.op, dtype, self.lanes), max(dtype.bits, 8) // 8
        totals, lone_total = code.stack_bytes((_MOST_COLUMNS + _LANES) * size), Variable(start)
        with walk.blocks(*frame.share(), _MOST_COLUMNS if self.lanes > 1 else 1) as block:
            with code.count(0, block.height) as line, code.count(0, inner.columns) as step:
                offsets = moved(moved(block.offsets, walk.row_strides, line), inner.column_strides, step)
                row = Row(frame, self.steps, self.lanes, offsets, walk.column_strides)
                for column, count in vectors(block.width, self.lanes) if self.lanes > 1 else [(code.i64(0), None)]:
                    place = totals.at(column * size)
                    before = memory.load_whole(place, start.type) if self.lanes > 1 else lone_total.get()
                    total = combine(
                        self.op, dtype, step.equals(0).select(start, before), row.at(column, count)(self.term)
                    )
                    if self.lanes > 1:
                        memory.store_run(target, place, total, None)
                    else:
                        lone_total.set(total)
                    row.store(self.target, row.at(column, count, folded=total)(self.value), column, count)
        frame.finish()


def schedule_scan(kernel: ScanKernel, target: Target) -> Schedule:
    nest, inner = padded(kernel.nest, kernel.counters), padded(kernel.inner, kernel.counters)
    exprs, scans = (kernel.target, kernel.value, kernel.term), points_in(nest)
    steps, lanes = steps_of(nest, kernel.counters, exprs, 0), _LANES
    if steps[kernel.target.counter] != 1 or nest[-1].size < 4:
        steps, lanes = (0,) * kernel.counters, 1
    chunk, tasks = split(
        scans, task_count(scans * inner[-1].size * kernel.target.bits // 4), grain=64 if lanes > 1 else 1
    )
    form = ScanForm(kernel.target, kernel.value, kernel.op, kernel.term, steps, lanes)
    return Schedule(form, (Stage("scan", Params(nest, scans, chunk, kernel.scalars, inner=inner), tasks),))
