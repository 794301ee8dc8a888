"""Running folds: a thread for each where there are many side by side, and else a block for each."""

from dataclasses import dataclass

from aclnn.backends.arithmetic import identity
from aclnn.backends.builder import Module
from aclnn.backends.cuda.frame import BLOCK, Frame, Schedule, Signature, blocks_for, parameters
from aclnn.backends.cuda.groups import Group, Pattern, pattern_for
from aclnn.backends.cuda.teams import scan_totals
from aclnn.backends.folds import Fold, Variables, way_to_fold
from aclnn.backends.machine import Machine
from aclnn.ir.expressions import Element, Expr, Folded
from aclnn.ir.graph import Op
from aclnn.ir.kernels import ScanKernel, points_in


@dataclass(frozen=True)
class ScanForm:
    signature: Signature
    pattern: Pattern
    target: Element
    value: Expr
    op: Op
    term: Expr
    team: int
    way: type[Fold]

    def emit(self, module: Module, machine: Machine) -> None:
        frame = Frame(module, machine, "scan", self.signature)
        code, (outer, inner), dtype = frame.code, frame.nests, self.term.dtype
        fold = self.way(self.op, dtype, machine)
        with frame.team_items(outer.points, self.team) as (line, is_real, member):
            base, nothing = outer.offsets_at(line), identity(code, self.op, dtype, 1)
            carried = Variables(fold.empty_total(code, 1))
            with code.count(0, inner.points, self.team) as first:
                is_inside, point = first + member < inner.points, (first + member).min(inner.points - 1)
                term = is_inside.select(Group(frame, inner, self.pattern, point, base).value(self.term), nothing)
                running = total = fold.alone(term)
                if self.team > 1:
                    running, total = scan_totals(frame, fold, running)
                with code.when(is_real & is_inside):
                    known = {Folded(dtype): fold.result(fold.merged(carried.get(), running))}
                    group = Group(frame, inner, self.pattern, point, base, known)  # type: ignore[arg-type]
                    group.store(self.target, group.value(self.value))
                carried.set(fold.tidied(fold.merged(carried.get(), total)))
        code.returns()


def schedule_scan(kernel: ScanKernel, aligned: bool) -> Schedule:
    scans, counter = points_in(kernel.nest), kernel.target.counter
    are_side_by_side = scans >= 8 * BLOCK and abs(kernel.nest[-1].strides[counter]) == 1
    team = 1 if are_side_by_side or points_in(kernel.inner) <= 32 else BLOCK
    signature, words = parameters(kernel, [kernel.nest, kernel.inner])
    pattern = pattern_for(kernel, kernel.inner, kernel.nest, [kernel.term], False)
    # A block multiplies stretches that do not start with the first term, and those could overflow where no result does.
    way = way_to_fold(kernel.op, kernel.term.dtype, terms=team, in_turn=1)
    form = ScanForm(signature, pattern, kernel.target, kernel.value, kernel.op, kernel.term, team, way)
    return Schedule(form, (("scan", blocks_for(scans * team)),), words, {})
