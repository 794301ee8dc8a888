"""Compaction in three launches: each block counts what it keeps, one scans the counts, and each block writes.

The scratch holds the total, and then a word for each block: its count, which the scan turns into its end.
"""

from dataclasses import dataclass

from aclnn.backends.arithmetic import folded_lanes
from aclnn.backends.builder import I64, Module, Value, Variable, integer, vector_of
from aclnn.backends.cuda.frame import BLOCK, Frame, Schedule, Signature, parameters
from aclnn.backends.cuda.groups import Group, Pattern, groups, pattern_for, store_aligned
from aclnn.backends.cuda.teams import fold_team, scan_block
from aclnn.backends.machine import Machine
from aclnn.core.dtypes import DType
from aclnn.ir.expressions import Element, Expr
from aclnn.ir.graph import Op
from aclnn.ir.kernels import CompactKernel, points_in

_MOST_BLOCKS = 2048


@dataclass(frozen=True)
class CompactForm:
    """Its numbers are the points of a block, the blocks, and the target's stride."""

    signature: Signature
    pattern: Pattern
    target: Element
    values: tuple[Expr, ...]
    keep: Expr

    def emit(self, module: Module, machine: Machine) -> None:
        for name, emit in (("count", self._count), ("scan", self._scan), ("write", self._write)):
            frame = Frame(module, machine, name, self.signature)
            emit(frame)
            frame.code.returns()

    def _span(self, frame: Frame) -> tuple[Value, Value]:
        begin = frame.block * frame.numbers[0]
        return begin, (begin + frame.numbers[0]).min(frame.nests[0].points)

    def _kept(self, group: Group) -> Value:
        return group.value(self.keep).differs(0).resized(32)

    def _count(self, frame: Frame) -> None:
        count = Variable(frame.code.constant(integer(64, 1), 0))
        for group in groups(frame, frame.nests[0], self.pattern, self._span(frame), (frame.thread, BLOCK)):
            count.add(folded_lanes(Op.ADD, DType.INT32, self._kept(group)).resized(64))
        total = fold_team(frame, Op.ADD, DType.INT64, count.get(), BLOCK)
        with frame.code.when(frame.thread.equals(0)):
            store_aligned(frame.scratch.at(frame.block * 8 + 8), total)

    def _scan(self, frame: Frame) -> None:
        code, blocks, carried = frame.code, frame.numbers[1], Variable(frame.code.i64(0))
        with code.count(0, blocks, BLOCK) as first:
            is_inside, count = first + frame.thread < blocks, Variable(code.i64(0))
            place = frame.scratch.at((first + frame.thread) * 8 + 8)
            with code.when(is_inside):
                count.set(place.load(I64, 8))
            running, total = scan_block(frame, Op.ADD, DType.INT64, vector_of([count.get()]))
            with code.when(is_inside):
                place.store(carried.get() + running.lane(0), 8)
            carried.add(total.lane(0))
        with code.when(frame.thread.equals(0)):
            frame.scratch.store(carried.get(), 8)

    def _write(self, frame: Frame) -> None:
        (begin, end), lanes = self._span(frame), self.pattern.lanes
        before, limit = (frame.scratch.at(frame.block * 8 + offset).load(I64, 8) for offset in (0, 8))
        filled, whole = Variable(frame.block.equals(0).select(0, before)), begin + (end - begin & -lanes)
        self._append(frame, self.pattern, begin, whole, filled, limit)
        if lanes > 1:
            self._append(frame, self.pattern.for_tail(1), whole, end, filled, limit)

    def _append(self, frame: Frame, pattern: Pattern, begin: Value, end: Value, filled: Variable, limit: Value) -> None:
        """The count bounds the writes, even if another stream changes the mask between the launches."""
        code, lanes, size = frame.code, pattern.lanes, self.target.bits // 8
        with code.count(begin, end, BLOCK * lanes) as tile:
            first = tile + frame.thread * lanes
            group = Group(frame, frame.nests[0], pattern, first.min(end - lanes))
            kept = (first < end).select(self._kept(group), 0)
            count = folded_lanes(Op.ADD, DType.INT32, kept)
            running, total = scan_block(frame, Op.ADD, DType.INT32, count)
            with code.when(count.lane(0) > 0):
                place = filled.get() + (running - count).lane(0).resized(64)
                columns = [group.value(value).split(1) for value in self.values]
                for is_kept, *row in zip(kept.each_lane(), *columns, strict=True):
                    with code.when(is_kept.differs(0) & (place < limit)):
                        for number, value in enumerate(row):
                            offset = (place * len(row) + number) * frame.numbers[2] * size
                            store_aligned(frame.addresses[self.target.counter].at(offset), value)
                    place += is_kept.resized(64)
            filled.add(total.lane(0).resized(64))


def schedule_compaction(kernel: CompactKernel, aligned: bool) -> Schedule:
    points, exprs = points_in(kernel.nest), (kernel.keep, *kernel.values)
    pattern = pattern_for(kernel, kernel.nest, (), exprs, aligned)
    tile = BLOCK * pattern.lanes
    share = -(-points // (_MOST_BLOCKS * tile)) * tile
    blocks = -(-points // share)
    signature, words = parameters(kernel, [kernel.nest], share, blocks, kernel.target_stride)
    form = CompactForm(signature, pattern, kernel.target, kernel.values, kernel.keep)
    stages = ("count", blocks), ("scan", 1), ("write", blocks)
    return Schedule(form, stages, words, pattern.alignments(*exprs), 8 + 8 * blocks)
