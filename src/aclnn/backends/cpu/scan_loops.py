"""Running folds. Vectors run across scans that lie side by side in memory, and else along each."""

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
_MOST_COLUMNS = 2048


@dataclass(frozen=True)
class _ScanForm:
    target: Element
    value: Expr
    op: Op
    term: Expr
    steps: Steps
    lanes: int

    def _begin(self, module: Module, target: Target) -> tuple[Frame, Walk, Walk]:
        frame = Frame(module, target, "scan")
        frame.preload(self.target, self.value, self.term)
        return frame, Walk(frame.table("nest"), len(self.steps)), Walk(frame.table("inner"), len(self.steps))


@dataclass(frozen=True)
class SideBySideForm(_ScanForm):
    def emit(self, module: Module, target: Target) -> None:
        frame, walk, inner = self._begin(module, target)
        code, dtype = frame.code, self.term.dtype
        nothing, size = identity(code, self.op, dtype, self.lanes), max(dtype.bits, 8) // 8
        totals = code.stack_bytes(_MOST_COLUMNS * size)
        with walk.blocks(*frame.share(), _MOST_COLUMNS) as block, code.count(0, block.height) as line:
            with code.count(0, block.width, self.lanes) as column:
                memory.store_run(target, totals.at(column * size), nothing, None)
            with code.count(0, inner.columns) as step:
                offsets = moved(moved(block.offsets, walk.row_strides, line), inner.column_strides, step)
                row = Row(frame, self.steps, self.lanes, offsets, walk.column_strides)
                for column, count in vectors(block.width, self.lanes):
                    place = totals.at(column * size)
                    total = combine(
                        self.op, dtype, memory.load_whole(place, nothing.type), row.at(column, count)(self.term)
                    )
                    memory.store_run(target, place, total, None)
                    row.store(self.target, row.at(column, count, folded=total)(self.value), column, count)
        frame.finish()


@dataclass(frozen=True)
class OneByOneForm(_ScanForm):
    """A vector is scanned by doubling distances, so that only one step for each vector waits for the one before."""

    def emit(self, module: Module, target: Target) -> None:
        frame, walk, inner = self._begin(module, target)
        code, dtype, lanes = frame.code, self.term.dtype, self.lanes
        nothing = identity(code, self.op, dtype, lanes)
        with walk.blocks(*frame.share()) as block, code.count(0, block.height) as line:
            with code.count(0, block.width) as scan:
                offsets = moved(moved(block.offsets, walk.row_strides, line), walk.column_strides, scan)
                row, carried = Row(frame, self.steps, lanes, offsets, inner.column_strides), Variable(nothing)
                for column, count in vectors(inner.columns, lanes):
                    running = row.at(column, count)(self.term)
                    for level in range(lanes.bit_length() - 1):
                        earlier = nothing.shuffle(range(lanes - (1 << level), 2 * lanes - (1 << level)), running)
                        running = combine(self.op, dtype, earlier, running)
                    total = combine(self.op, dtype, carried.get(), running)
                    carried.set(total.shuffle([lanes - 1] * lanes))
                    row.store(self.target, row.at(column, count, folded=total)(self.value), column, count)
        frame.finish()


def schedule_scan(kernel: ScanKernel, target: Target) -> Schedule:
    nest, inner = padded(kernel.nest, kernel.counters), padded(kernel.inner, kernel.counters)
    exprs, scans = (kernel.target, kernel.value, kernel.term), points_in(nest)
    shared = kernel.target, kernel.value, kernel.op, kernel.term
    tasks, steps = (
        task_count(scans * inner[-1].size * kernel.target.bits // 4),
        steps_of(nest, kernel.counters, exprs, 0),
    )
    form: SideBySideForm | OneByOneForm
    if steps[kernel.target.counter] == 1 and nest[-1].size >= 4:
        form = SideBySideForm(*shared, steps, _LANES)
        # Narrower strips would use too little of each page.
        chunk, tasks = split(scans, tasks, grain=min(_MOST_COLUMNS // 2, max(64, scans // 4 // 64 * 64)))
    else:
        # A product in another order could overflow where the plain one does not.
        form = OneByOneForm(*shared, steps_of(inner, kernel.counters, exprs, 0), 8 if kernel.op is Op.ADD else 1)
        chunk, tasks = split(scans, tasks, grain=1)
    return Schedule(form, (Stage("scan", Params(nest, scans, chunk, kernel.scalars, inner=inner), tasks),))
