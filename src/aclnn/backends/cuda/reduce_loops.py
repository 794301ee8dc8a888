"""Reductions. A team of threads runs along the reduced elements where those lie close together in memory, and else
each thread has results of its own. Where results are few, each is made in parts, which a second launch folds.
"""

from collections.abc import Mapping
from dataclasses import dataclass

from aclnn.backends.builder import Module, Value
from aclnn.backends.cuda.frame import (
    BLOCK,
    Frame,
    Offsets,
    Schedule,
    Signature,
    blocks_for,
    divided,
    divisor_words,
    parameters,
)
from aclnn.backends.cuda.groups import Group, Pattern, groups, load_aligned, pattern_for, store_aligned
from aclnn.backends.cuda.teams import merge_team, team_for
from aclnn.backends.folds import Fold, Tally, Variables, Words, bytes_of, way_to_fold
from aclnn.backends.machine import Machine
from aclnn.ir.expressions import Element, Expr, Folded, applied
from aclnn.ir.graph import Op
from aclnn.ir.kernels import ProductKernel, ReduceKernel, RowKernel, in_memory_order, leading_counter, points_in

_ENOUGH_THREADS = 1 << 18  # to fill the largest GPUs


def _fold_along(
    frame: Frame,
    pattern: Pattern,
    fold: Fold,
    term: Expr,
    span: tuple[Value, Value],
    member: tuple[Value, int],
    base: Offsets,
    known: Mapping[Expr, Value] | None = None,
) -> Words:
    tally = Tally(frame.code, [fold], 1)
    for group in groups(frame, frame.nests[1], pattern, span, member, base, known):
        terms = fold.single_terms(group.value(term))
        at_once = fold.run_length or len(terms)
        for first in range(0, len(terms), at_once):
            tally.make_room(min(at_once, len(terms) - first))
            for single in terms[first : first + at_once]:
                tally.add(single)
    return merge_team(frame, fold, tally.totals()[0], member[1])


@dataclass(frozen=True)
class _ReduceForm:
    """Its numbers are a divisor that splits an item into part and place, the parts, and the length of each."""

    signature: Signature
    pattern: Pattern
    target: Element
    value: Expr
    op: Op
    term: Expr
    way: type[Fold]
    combiners: int  # the team that folds a result's parts; 0 if there are none

    def _part(self, frame: Frame, item: Value) -> tuple[Value, Value, tuple[Value, Value]]:
        *divisor, _, length = frame.numbers
        part, place = divided(item, divisor)
        return part, place, (part * length, (part * length + length).min(frame.nests[1].points))

    def _partial(self, frame: Frame, fold: Fold, part: Value, output: Value) -> list[Value]:
        """Where its words lie, in scratch[word][part][output]."""
        types, outputs = fold.total_types, frame.nests[0].points
        place, capacity = part * outputs + output, frame.numbers[3] * outputs
        return [
            frame.scratch.at(capacity * bytes_of(types[:word]) + place * (type.bits // 8))
            for word, type in enumerate(types)
        ]

    def _finish(self, frame: Frame, fold: Fold, pattern: Pattern, part: Value, output: Value, total: Words) -> None:
        if self.combiners:
            for place, word in zip(self._partial(frame, fold, part, output), total, strict=True):
                store_aligned(place, word)
        else:
            self._store(frame, pattern, output, fold.result(total))

    def _store(self, frame: Frame, pattern: Pattern, output: Value, total: Value) -> None:
        group = Group(frame, frame.nests[0], pattern, output, known={Folded(self.term.dtype): total})
        group.store(self.target, group.value(self.value))

    def _emit_combine(self, module: Module, machine: Machine) -> None:
        frame = Frame(module, machine, "combine", self.signature)
        code, fold = frame.code, self.way(self.op, self.term.dtype, machine)
        with frame.team_items(frame.nests[0].points, self.combiners) as (output, is_real, member):
            total = Variables(fold.empty_total(code, 1))
            with code.count(member, frame.numbers[3], self.combiners) as part:
                places = zip(self._partial(frame, fold, part, output), fold.total_types, strict=True)
                partial = tuple(load_aligned(place, type.times(1)) for place, type in places)
                total.set(fold.tidied(fold.merged(total.get(), partial)))
            result = fold.result(merge_team(frame, fold, total.get(), self.combiners))
            with code.when(is_real & member.equals(0)):
                self._store(frame, self.pattern.for_tail(1), output, result)
        code.returns()


@dataclass(frozen=True)
class AlongForm(_ReduceForm):
    team: int

    def emit(self, module: Module, machine: Machine) -> None:
        frame = Frame(module, machine, "reduce", self.signature)
        outer, fold = frame.nests[0], self.way(self.op, self.term.dtype, machine)
        with frame.team_items(outer.points * frame.numbers[3], self.team) as (item, is_real, member):
            part, output, span = self._part(frame, item)
            base = outer.offsets_at(output)
            total = _fold_along(frame, self.pattern, fold, self.term, span, (member, self.team), base)
            with frame.code.when(is_real & member.equals(0)):
                self._finish(frame, fold, self.pattern.for_tail(1), part, output, total)
        frame.code.returns()
        if self.combiners:
            self._emit_combine(module, machine)


@dataclass(frozen=True)
class AcrossForm(_ReduceForm):
    def emit(self, module: Module, machine: Machine) -> None:
        frame = Frame(module, machine, "reduce", self.signature)
        code, (outer, inner), lanes = frame.code, frame.nests, self.pattern.lanes
        (place, threads), fold = frame.in_grid(), self.way(self.op, self.term.dtype, machine)
        with code.count(place, frame.numbers[0] * frame.numbers[3], threads) as item:
            part, group_number, span = self._part(frame, item)
            output, tally = group_number * lanes, Tally(code, [fold], lanes)
            with code.count(*span) as point:
                tally.make_room(1)
                tally.add(Group(frame, outer, self.pattern, output, inner.offsets_at(point)).value(self.term))
            self._finish(frame, fold, self.pattern, part, output, *tally.totals())
        code.returns()
        if self.combiners:
            self._emit_combine(module, machine)


def _in_turn(length: int, pattern: Pattern, team: int) -> int:
    return -(-length // (pattern.lanes * team))


def schedule_reduction(kernel: ReduceKernel, aligned: bool) -> Schedule:
    outer, inner, lead = kernel.nest, kernel.inner, leading_counter(kernel.loops, kernel.term)
    outputs, length = points_in(outer), points_in(inner)
    is_across = bool(outer) and (not inner or 0 < abs(outer[-1].strides[lead]) < abs(inner[-1].strides[lead]))
    exprs = (kernel.term, kernel.target, kernel.value) if is_across else (kernel.term,)
    if is_across:
        pattern = pattern_for(kernel, outer, inner, exprs, aligned)
        pattern = pattern.for_tail(1) if outputs % pattern.lanes else pattern
        team, places, shortest = 1, outputs // pattern.lanes, 16
    else:
        # The lanes fix the order of the terms, so they stay the same where the memory is not aligned.
        pattern = pattern_for(kernel, inner, outer, exprs, True)
        pattern = pattern if aligned else pattern.for_tail(pattern.lanes)
        team, places = team_for(length // pattern.lanes, outputs), outputs
        shortest = 4 * BLOCK * pattern.lanes
    threads = (-(-outputs // 4) if is_across else outputs) * team
    part_length = -(-length // (max(1, _ENOUGH_THREADS // threads) * shortest)) * shortest
    parts = -(-length // part_length)
    combiners = 0 if parts == 1 else 1 if outputs >= 64 * BLOCK else team_for(parts, outputs)
    signature, words = parameters(kernel, [outer, inner], *divisor_words(places), parts, part_length)
    in_turn = length if is_across else _in_turn(length, pattern, team)
    way = way_to_fold(kernel.op, kernel.term.dtype, length, in_turn, kernel.target.dtype)
    shared = signature, pattern, kernel.target, kernel.value, kernel.op, kernel.term, way, combiners
    stages = [("reduce", blocks_for(places * parts * team))] + [("combine", blocks_for(outputs * combiners))] * (
        parts > 1
    )
    scratch = parts * outputs * bytes_of(way(kernel.op, kernel.term.dtype).total_types) if combiners else 0
    form = AcrossForm(*shared) if is_across else AlongForm(*shared, team)
    return Schedule(form, tuple(stages), words, pattern.alignments(*exprs), scratch)


def schedule_product(kernel: ProductKernel, aligned: bool) -> Schedule:
    """As a plain reduction, which reads the wide side once for each row."""
    term = applied(kernel.left.dtype, Op.MULTIPLY, (kernel.right, kernel.left))
    outer = in_memory_order(kernel.nest + kernel.rows + kernel.columns, leading_counter(kernel.loops, kernel.right))
    numbers = kernel.accesses, kernel.scalars
    return schedule_reduction(
        ReduceKernel(*numbers, outer, kernel.target, kernel.value, kernel.inner, Op.ADD, term), aligned
    )


@dataclass(frozen=True)
class RowForm:
    signature: Signature
    pattern: Pattern
    folds: tuple[tuple[Op, Expr], ...]
    ways: tuple[type[Fold], ...]
    stores: tuple[tuple[Element, Expr], ...]
    row_stores: tuple[tuple[Element, Expr], ...]
    team: int

    def emit(self, module: Module, machine: Machine) -> None:
        frame = Frame(module, machine, "rows", self.signature)
        code, (outer, inner) = frame.code, frame.nests
        with frame.team_items(outer.points, self.team) as (row, is_real, member):
            base, span, known = outer.offsets_at(row), (code.i64(0), inner.points), dict[Expr, Value]()
            for number, ((op, term), way) in enumerate(zip(self.folds, self.ways, strict=True)):
                fold = way(op, term.dtype, machine)
                total = _fold_along(frame, self.pattern, fold, term, span, (member, self.team), base, known)
                known[Folded(term.dtype, number)] = fold.result(total)
            with code.when(is_real & member.equals(0)):
                Group(frame, outer, self.pattern.for_tail(1), row, known=known).store_all(self.row_stores)
            with code.when(is_real):
                for group in groups(frame, inner, self.pattern, span, (member, self.team), base, known):
                    group.store_all(self.stores)
        code.returns()


def schedule_rows(kernel: RowKernel, aligned: bool) -> Schedule:
    exprs = [*(term for _, term in kernel.folds), *(expr for pair in kernel.stores for expr in pair)]
    pattern = pattern_for(kernel, kernel.inner, kernel.nest, exprs, True)
    pattern = pattern if aligned else pattern.for_tail(pattern.lanes)
    rows, length = points_in(kernel.nest), points_in(kernel.inner)
    team = team_for(length // pattern.lanes, rows)
    ways = tuple(way_to_fold(op, term.dtype, length, _in_turn(length, pattern, team)) for op, term in kernel.folds)
    signature, words = parameters(kernel, [kernel.nest, kernel.inner])
    form = RowForm(signature, pattern, kernel.folds, ways, kernel.stores, kernel.row_stores, team)
    return Schedule(form, (("rows", blocks_for(rows * team)),), words, pattern.alignments(*exprs))
