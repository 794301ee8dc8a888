"""A norm's three gradients in one reading. Each task sums its own rows across, and a last stage adds those in order."""

from collections.abc import Iterator
from dataclasses import dataclass

from aclnn.backends.builder import Module, Value, Variable, floating
from aclnn.backends.cpu.folding import inside, vectors_in_runs
from aclnn.backends.cpu.panels.tiles import Lines
from aclnn.backends.cpu.rows import vectors
from aclnn.backends.cpu.schedule import Frame, Params, Schedule, Stage, ceil_div, split, task_count
from aclnn.backends.cpu.target import Target
from aclnn.backends.cpu.tuned.lines import FLOAT, pitch_for
from aclnn.backends.cpu.tuned.operands import Layout, Reader, layout_of
from aclnn.backends.folds import Fold, Tally, way_to_fold
from aclnn.backends.folds.sums import TERMS_IN_A_RUN
from aclnn.core.dtypes import DType
from aclnn.ir.graph import Op
from aclnn.ir.kernels import TunedPass

_LANES = 32
_RUN, _TOTAL = floating(32, _LANES), floating(64, _LANES)
_MOST_PARTS, _FEWEST_ROWS = 64, 64  # in a part
_LINES = 6  # of a part: for the weight and the bias, a run of FLOATs and a total of DOUBLEs


def _sums(frame: Frame, part: Value, column: Value) -> Iterator[tuple[Value, Value]]:
    """The places of the run and the total, for the weight and then for the bias. They start as zeros."""
    lines = Lines(frame.scratch, frame.table("sizes").word(0))
    for first in (0, _LINES // 2):
        yield lines.at(part * _LINES + first, column * 4), lines.at(part * _LINES + (first + 1), column * 8)


@dataclass(frozen=True)
class NormGradientForm:
    layout: Layout
    way: type[Fold]

    def emit(self, module: Module, target: Target) -> None:
        self._emit_rows(Frame(module, target, "rows"))
        self._emit_combine(Frame(module, target, "combine"))

    def _emit_rows(self, frame: Frame) -> None:
        code, width, fold = frame.code, frame.param("column_count"), self.way(Op.ADD, DType.FLOAT, frame.target)
        *sources, scales, result = (Reader(frame, expr, self.layout.steps, 2) for expr in self.layout.exprs[:-2])
        start, stop = frame.share()
        with code.count(start, stop, TERMS_IN_A_RUN) as first:
            with code.count(first, stop.min(first + TERMS_IN_A_RUN)) as number:
                rows, tally = [each.row(_LANES, number) for each in sources], Tally(code, [fold] * 2, _LANES)

                def read(column: Value, count: Value | None) -> list[Value]:
                    return [row.at(column, count)(x.expr).as_float() for row, x in zip(rows, sources, strict=True)]

                for column, count in vectors_in_runs(tally, width):
                    gradient, standard, weights = read(column, count)
                    weighted = gradient * weights
                    tally.add(*(inside(fold, term.as_bits(), count) for term in (weighted, weighted * standard)))
                totals = (fold.result(fold.across_lanes(total)).lane(0).as_float() for total in tally.totals())
                level, slope = (total / width.cast("sitofp", FLOAT) for total in totals)
                scale, to = scales.at(number).as_float(), result.row(_LANES, number)
                for column, count in vectors(width, _LANES):
                    gradient, standard, weights = read(column, count)
                    terms = gradient * standard, gradient
                    for (run, _), term in zip(_sums(frame, frame.task, column), terms, strict=True):
                        run.store(run.load(_RUN) + term)
                    of_input = (gradient * weights - level - standard * slope) * scale
                    to.store(result.element, of_input.as_bits(), column, count)
            with code.count(0, width, _LANES) as column:
                for run, total in _sums(frame, frame.task, column):
                    total.store(total.load(_TOTAL) + run.load(_RUN).cast("fpext", _TOTAL))
                    run.store(code.constant(_RUN, 0))
        frame.finish()

    def _emit_combine(self, frame: Frame) -> None:
        code, results = frame.code, [Reader(frame, expr, self.layout.steps, 2) for expr in self.layout.exprs[-2:]]
        for column, count in vectors(frame.param("column_count"), _LANES):
            sums = [Variable(code.constant(_TOTAL, 0)) for _ in results]
            with code.count(0, frame.param("parts")) as part:
                for each, (_, total) in zip(sums, _sums(frame, part, column), strict=True):
                    each.add(total.load(_TOTAL))
            for each, result in zip(sums, results, strict=True):
                result.row(_LANES).store(result.element, each.get().cast("fptrunc", _RUN).as_bits(), column, count)
        frame.finish()


def schedule_norm_gradient(tuned: TunedPass, target: Target) -> Schedule:
    (layout, nest), (rows, width) = layout_of(tuned), tuned.operands[0].shape
    tasks = min(task_count(rows * width * 12), _MOST_PARTS, ceil_div(rows, _FEWEST_ROWS))
    (chunk, parts), pitch = split(rows, tasks, grain=1), pitch_for(width + _LANES)
    params = Params(nest, rows, chunk, tuned.scalars, parts=parts, column_count=width, sizes=(pitch,))
    form = NormGradientForm(layout, way_to_fold(Op.ADD, DType.FLOAT, width, ceil_div(width, _LANES)))
    return Schedule(form, (Stage("rows", params, parts), Stage("combine", params, 1)), parts * _LINES * pitch)
