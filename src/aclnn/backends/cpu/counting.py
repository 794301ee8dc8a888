"""The stages that only count: the elements that a mask keeps, and the indices that lie outside a table."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

from aclnn.backends.arithmetic import is_bad_index
from aclnn.backends.builder import Module, Value, Variable, integer
from aclnn.backends.cpu.lookahead import Lookahead, plan_lookahead
from aclnn.backends.cpu.rows import Row, vectors
from aclnn.backends.cpu.schedule import (
    STREAM_FROM_BYTES,
    Frame,
    Params,
    Schedule,
    Stage,
    Steps,
    lanes_for,
    padded,
    split,
    steps_of,
    task_count,
)
from aclnn.backends.cpu.target import Target
from aclnn.backends.cpu.walk import Walk, moved
from aclnn.ir.expressions import Element, Expr
from aclnn.ir.kernels import GuardKernel, points_in


def mask_bits(holds: Value, count: Value | None) -> Value:
    """A vector of conditions as the bits of a word, without the lanes past the row's end."""
    bits = holds.bitcast(integer(holds.type.lanes)).resized(64)
    return bits if count is None else bits & (bits.like(1) << count) - 1


def count_where(
    frame: Frame, steps: Steps, lanes: int, expr: Expr, lookahead: Lookahead, holds: Callable[[Value], Value]
) -> Value:
    """How many of this task's points have a value of `expr` for which `holds`."""
    code = frame.code
    frame.preload(expr)
    walk, total = Walk(frame.table("nest"), len(steps)), Variable(code.i64(0))
    with walk.blocks(*frame.share()) as block, code.count(0, block.height) as line:
        row = Row(frame, steps, lanes, moved(block.offsets, walk.row_strides, line), walk.column_strides, [expr])
        for column, count in vectors(block.width, lanes):
            lookahead.for_vector(row, column, lanes)
            total.add(mask_bits(holds(row.at(column, count)(expr)), count).intrinsic("ctpop"))
    return total.get()


class GuardForm(NamedTuple):
    indices: Element
    steps: Steps
    lookahead: Lookahead
    scalars: int

    def emit(self, module: Module, target: Target) -> None:
        frame = Frame(module, target, "guard")
        lanes = lanes_for(target, self.steps, self.indices)
        scalars = [frame.table("scalars").word(number) for number in range(self.scalars)]
        is_bad = partial(is_bad_index, self.indices.dtype, scalars)
        frame.finish(count_where(frame, self.steps, lanes, self.indices, self.lookahead, is_bad))


def schedule_guard(guard: GuardKernel, target: Target) -> Schedule:
    points = points_in(guard.nest)
    chunk, tasks = split(points, task_count(points * guard.indices.bits // 8))
    steps = steps_of(guard.nest, 1, [guard.indices], 0)
    is_large = points * guard.indices.bits // 8 >= STREAM_FROM_BYTES // 4
    lookahead = plan_lookahead(guard.nest, steps, guard.indices) if is_large else Lookahead()
    stage = Stage("guard", Params(padded(guard.nest, 1), points, chunk, guard.scalars), tasks)
    return Schedule(GuardForm(guard.indices, steps, lookahead, len(guard.scalars)), (stage,))
