"""Kernels in which threads need nothing of each other: maps, scatters, and the guard on indices."""

from contextlib import nullcontext
from dataclasses import dataclass

from aclnn.backends.arithmetic import is_bad_index
from aclnn.backends.builder import I64, Module, integer
from aclnn.backends.cuda.frame import Frame, Schedule, Signature, blocks_for, parameters
from aclnn.backends.cuda.groups import Group, Pattern, groups, pattern_for
from aclnn.backends.machine import Machine
from aclnn.ir.expressions import Element, Expr, Lookup
from aclnn.ir.kernels import GuardKernel, MapKernel, ScatterKernel, Stores, points_in


@dataclass(frozen=True)
class MapForm:
    signature: Signature
    pattern: Pattern
    stores: Stores

    def emit(self, module: Module, machine: Machine) -> None:
        frame = Frame(module, machine, "map", self.signature)
        (loops,) = frame.nests
        span = frame.code.i64(0), loops.points
        for group in groups(frame, loops, self.pattern, span, frame.in_grid(), least=_least_lanes(self.stores)):
            group.store_all(self.stores)
        frame.code.returns()


def _least_lanes(stores: Stores) -> int:
    return 2 if any(target.bits == 4 for target, _ in stores) else 1


def schedule_map(kernel: MapKernel, aligned: bool) -> Schedule:
    exprs = *kernel.targets, *kernel.values
    pattern = pattern_for(kernel, kernel.nest, (), exprs, aligned, _least_lanes(kernel.stores))
    signature, words = parameters(kernel, [kernel.nest])
    stage = "map", blocks_for(points_in(kernel.nest) // pattern.lanes)
    return Schedule(MapForm(signature, pattern, kernel.stores), (stage,), words, pattern.alignments(*exprs))


@dataclass(frozen=True)
class ScatterForm:
    """One thread makes all the stores that could meet, in order, so that the later stays."""

    signature: Signature
    pattern: Pattern
    target: Lookup
    value: Expr
    keep: Expr | None

    def emit(self, module: Module, machine: Machine) -> None:
        frame = Frame(module, machine, "scatter", self.signature)
        apart, along = frame.nests
        place, threads = frame.in_grid()
        with frame.code.count(place, apart.points, threads) as line, frame.code.count(0, along.points) as point:
            group = Group(frame, along, self.pattern, point, apart.offsets_at(line))
            with frame.code.when(group.value(self.keep).lane(0).differs(0)) if self.keep else nullcontext():
                group.store(self.target, group.value(self.value))
        frame.code.returns()


def schedule_scatter(kernel: ScatterKernel, aligned: bool) -> Schedule:
    counter = kernel.target.element.counter
    apart = tuple(axis for axis in kernel.nest if axis.strides[counter])
    along = tuple(axis for axis in kernel.nest if not axis.strides[counter])
    signature, words = parameters(kernel, [apart, along])
    pattern = pattern_for(kernel, along, apart, [kernel.value], False)
    form = ScatterForm(signature, pattern, kernel.target, kernel.value, kernel.keep)
    return Schedule(form, (("scatter", blocks_for(points_in(apart))),), words, {})


@dataclass(frozen=True)
class GuardForm:
    """Sets the scratch's first word, which starts as 0, if any index is bad."""

    signature: Signature
    pattern: Pattern
    indices: Element

    def emit(self, module: Module, machine: Machine) -> None:
        frame = Frame(module, machine, "guard", self.signature)
        code, (loops,) = frame.code, frame.nests
        for group in groups(frame, loops, self.pattern, (code.i64(0), loops.points), frame.in_grid()):
            is_bad = is_bad_index(self.indices.dtype, frame.scalars, group.value(self.indices))
            with code.when(is_bad.bitcast(integer(group.lanes)).differs(0), rarely=True):
                frame.scratch.store(code.constant(I64, 1), 8)
        code.returns()


def schedule_guard(kernel: GuardKernel, aligned: bool) -> Schedule:
    pattern = pattern_for(kernel, kernel.nest, (), [kernel.indices], aligned)
    signature, words = parameters(kernel, [kernel.nest])
    stage = "guard", blocks_for(points_in(kernel.nest) // pattern.lanes)
    return Schedule(
        GuardForm(signature, pattern, kernel.indices), (stage,), words, pattern.alignments(kernel.indices), 8
    )
