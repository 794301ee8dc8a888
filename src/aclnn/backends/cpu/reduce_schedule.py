"""Chooses the loops of a reduction, and cuts it into tasks. Nothing that fixes the order looks at the CPU."""

from aclnn.backends.cpu.folding import terms_in_turn
from aclnn.backends.cpu.lookahead import Lookahead, plan_lookahead
from aclnn.backends.cpu.reduce_loops import COMBINED_LANES, AcrossForm, AlongForm, column_block
from aclnn.backends.cpu.schedule import (
    SPECIALISE_FROM,
    STREAM_FROM_BYTES,
    Params,
    Schedule,
    Stage,
    Steps,
    ceil_div,
    fitted,
    padded,
    split,
    steps_of,
    task_count,
)
from aclnn.backends.cpu.target import Target
from aclnn.backends.folds import Fold, bytes_of, way_to_fold, way_to_try
from aclnn.ir.expressions import Element, counters_of, elements
from aclnn.ir.graph import Op
from aclnn.ir.kernels import Axis, Nest, ReduceKernel, in_memory_order, leading_counter, points_in

_LARGEST_GROUP = 8
_MOST_PARTS_ACROSS = 64
_FOLDED_WIDTH = 256


def schedule_reduction(kernel: ReduceKernel, target: Target) -> Schedule:
    lead, tasks = leading_counter(kernel.loops, kernel.term), task_count(_traffic_bytes(kernel))
    if kernel.nest and len(kernel.inner) <= 1:
        (length, strides), columns = padded(kernel.inner, kernel.counters)[-1], kernel.nest[-1]
        if length <= _LARGEST_GROUP or abs(columns.strides[lead]) < abs(strides[lead]):
            return _across(kernel, tasks)
    return _along(kernel, tasks)


def _points(kernel: ReduceKernel) -> int:
    return points_in(kernel.nest) * points_in(kernel.inner)


def _traffic_bytes(kernel: ReduceKernel) -> int:
    return _points(kernel) * sum(part.bits for part in elements(kernel.term) if _moves(kernel.inner, part)) // 8


def _moves(nest: Nest, element: Element) -> bool:
    return not nest or any(axis.strides[element.counter] for axis in nest)


def _lookahead(kernel: ReduceKernel, steps: Steps, is_in_order: bool = True) -> Lookahead:
    if _traffic_bytes(kernel) < STREAM_FROM_BYTES:
        return Lookahead()
    read = in_memory_order(kernel.loops, leading_counter(kernel.loops, kernel.term))
    return plan_lookahead(read, steps, kernel.term, with_rows=False)._replace(is_in_order=is_in_order)


def _lanes(kernel: ReduceKernel) -> int:
    """Several registers' worth, so that one multiplication need not wait for the one before."""
    return min(32, 2048 // kernel.term.dtype.bits)


def _way(kernel: ReduceKernel, in_turn: int) -> type[Fold]:
    return way_to_fold(kernel.op, kernel.term.dtype, points_in(kernel.inner), in_turn, kernel.target.dtype)


def _params(kernel: ReduceKernel, output_tasks: int, parts: int, grain: int) -> tuple[Params, int]:
    outputs, length = points_in(kernel.nest), points_in(kernel.inner)
    chunk, output_tasks = split(outputs, output_tasks, grain)
    inner_chunk, parts = split(length, max(parts, 1), grain=32)
    nest, inner = padded(kernel.nest, kernel.counters), padded(kernel.inner, kernel.counters)
    return Params(nest, outputs, chunk, kernel.scalars, 0, inner, 0, length, inner_chunk, parts), output_tasks * parts


def _with_combine(kernel: ReduceKernel, form: AlongForm | AcrossForm, stages: list[Stage], parts: int) -> Schedule:
    if not form.in_parts:
        return Schedule(form, tuple(stages))
    outputs = points_in(kernel.nest)
    params = Params(padded(kernel.nest, kernel.counters), outputs, outputs, kernel.scalars, parts=parts)
    capacity, types = parts * outputs + COMBINED_LANES, form.way(form.op, form.term.dtype).total_types
    stages = [*stages, Stage("combine", params, 1)]
    stages = [stage._replace(params=stage.params._replace(target_stride=capacity)) for stage in stages]
    return Schedule(form, tuple(stages), capacity * bytes_of(types))


def _along(kernel: ReduceKernel, tasks: int) -> Schedule:
    outputs = points_in(kernel.nest)
    params, tasks = _params(kernel, tasks, tasks // outputs, grain=1)
    steps = steps_of(kernel.inner, kernel.counters, [kernel.term], _points(kernel))
    shared = kernel.target, kernel.value, kernel.op, kernel.term
    # Short rows spend most of their time folding the lanes.
    lanes = fitted(_lanes(kernel), ceil_div(points_in(kernel.inner), 3), _points(kernel), least=16)
    way = _way(kernel, terms_in_turn(kernel.inner, lanes))
    if way is not Fold and kernel.op is Op.MULTIPLY:  # and the lanes of a total cost more
        lanes = fitted(lanes, ceil_div(points_in(kernel.inner), 16), _points(kernel), least=8)
    lookahead, is_one_run, in_parts = _lookahead(kernel, steps), len(kernel.inner) <= 1, params.parts > 1
    may_try = is_one_run and not in_parts and _points(kernel) >= SPECIALISE_FROM
    tried_way = way_to_try(way, points_in(kernel.inner)) if may_try else None
    form = AlongForm(*shared, steps, lanes, lookahead, way, in_parts, is_one_run, tried_way)
    return _with_combine(kernel, form, [Stage("reduce", params, tasks)], params.parts)


def _across(kernel: ReduceKernel, tasks: int) -> Schedule:
    outputs, length = points_in(kernel.nest), points_in(kernel.inner)
    steps = steps_of(kernel.nest, kernel.counters, [kernel.target, kernel.value, kernel.term], _points(kernel))
    counters = counters_of(kernel.term)
    columns, rows = kernel.nest[-1], padded(kernel.inner, kernel.counters)[-1]
    shared, lanes, group = (kernel.target, kernel.value, kernel.op, kernel.term), _lanes(kernel), None
    way = _way(kernel, length)
    most_columns = column_block(way(kernel.op, kernel.term.dtype))
    if _points(kernel) >= SPECIALISE_FROM:
        follows_on = all(rows.strides[counter] == columns.size * columns.strides[counter] for counter in counters)
        if outputs == columns.size <= _FOLDED_WIDTH // 2 and follows_on:
            form = AcrossForm(*shared, steps, lanes, _lookahead(kernel, steps, False), way, True, None, 4)
            return _folded(kernel, form, tasks)
        fills_gaps = all((rows.strides[counter], columns.strides[counter]) == (1, length) for counter in counters)
        if fills_gaps and length <= _LARGEST_GROUP and len(counters) == len(elements(kernel.term)):
            steps, lanes, group = _with_step(steps, counters, length), lanes // 2, length
    if any(steps[counter] is None for counter in counters):
        lanes = 8
    lanes = fitted(lanes, columns.size, _points(kernel))
    # A task takes whole rows of results where it can, so that it reads one stretch of memory.
    width = min(columns.size, most_columns)
    output_tasks = min(tasks, ceil_div(outputs, width))
    parts = min(min(tasks, _MOST_PARTS_ACROSS) // output_tasks, length // 32)
    params, tasks = _params(kernel, output_tasks, parts, grain=width if width == columns.size else 64)
    # Wide rows are read several at a time, which makes enough streams.
    lookahead = _lookahead(kernel, steps, bool(group)) if group or columns.size <= most_columns else Lookahead()
    # More rows at a time spare loads of the running results, but must stay well within the prefetched window.
    rows_at_once = group or (8 if not lookahead.pages else 4 if columns.size <= 512 else 2)
    form = AcrossForm(*shared, steps, lanes, lookahead, way, params.parts > 1, group, rows_at_once)
    return _with_combine(kernel, form, [Stage("reduce", params, tasks)], params.parts)


def _with_step(steps: Steps, counters: list[int], step: int) -> Steps:
    return tuple(step if counter in counters else old for counter, old in enumerate(steps))


def _folded(kernel: ReduceKernel, form: AcrossForm, tasks: int) -> Schedule:
    """Narrow rows that follow each other are read several at a time, as one wide row. Each is a part of its own."""
    (columns,), (rows,) = kernel.nest, kernel.inner
    fold = _FOLDED_WIDTH // columns.size
    wide_rows, rest = divmod(rows.size, fold)
    inner = padded((Axis(wide_rows, tuple(stride * fold for stride in rows.strides)),), kernel.counters)

    def stage(height: int, start: int, stop: int, parts: int, first_part: int) -> Stage:
        width = height * columns.size
        inner_chunk, parts = split(stop - start, parts, grain=8)
        nest = padded((Axis(width, columns.strides),), kernel.counters)
        params = Params(nest, width, width, kernel.scalars, 0, inner, start, stop, inner_chunk, parts, first_part)
        return Stage("reduce", params, parts)

    stages = [stage(fold, 0, wide_rows, min(tasks, _MOST_PARTS_ACROSS), 0)]
    parts = stages[0].tasks * fold
    if rest:
        stages.append(stage(rest, wide_rows, wide_rows + 1, 1, parts * columns.size))
    return _with_combine(kernel, form, stages, parts + rest)
