"""Chooses which way each side of a product is read, and the blocks of its result."""

from aclnn.backends.cpu.panels.blocking import LEAST_TASK, Reading, blocking_for
from aclnn.backends.cpu.panels.loops import Ending, PanelForm, rooms_for
from aclnn.backends.cpu.panels.sweeps import Side, Sweep
from aclnn.backends.cpu.panels.words import Words, words_of
from aclnn.backends.cpu.schedule import Params, Schedule, Stage, ceil_div, fitted, padded, split, steps_of
from aclnn.backends.cpu.target import Target
from aclnn.ir.expressions import Apply, Element, Expr, Folded, counters_of, elements, subexpressions
from aclnn.ir.graph import Op
from aclnn.ir.kernels import Axis, Nest, PanelKernel, in_memory_order, leading_counter, merge_axes, points_in
from aclnn.ir.products import rereads

_COST_OF_TURNING = 8  # an element, in parts of a load
_LEAST_BESIDE_PATCHES = 24


def schedule_panels(kernel: PanelKernel, target: Target) -> Schedule:
    counters, out = kernel.counters, kernel.target.counter
    rows, columns = (in_memory_order(nest, out) for nest in (kernel.rows, kernel.columns))
    left, right, dtype = kernel.left, kernel.right, kernel.left.dtype
    if rows and (not columns or abs(rows[-1].strides[out]) < abs(columns[-1].strides[out])):
        rows, columns, left, right = columns, rows, right, left  # vectors run along the target
    is_turned = bool(_patches(right, columns, kernel.inner)) and points_in(rows) >= _LEAST_BESIDE_PATCHES
    if is_turned:
        rows, columns, left, right = columns, rows, right, left
    words, patches = words_of(left, right, target), _patches(left, rows, kernel.inner)
    height, width, length, batches = map(points_in, (rows, columns, kernel.inner, kernel.nest))
    work = height * width * length * batches

    def sweep(along: Nest, bits: int, *exprs: Expr) -> Sweep:
        steps, lanes = steps_of(along, counters, exprs, work), target.register_bits // bits
        whole_steps = (0, 1, 2) if target.has_avx512 else (0, 1)  # those for which a last vector is quick too
        is_plain = all(steps[counter] in whole_steps for counter in counters_of(*exprs))
        return Sweep(exprs, steps, lanes if is_plain else fitted(min(lanes, 8), along[-1].size, work, least=2))

    nests: list[Nest] = []
    sides, pitches = [], []
    for expr, own, is_left in (left, rows, True), (right, columns, False):
        own, summed = _paths(own, counters, expr), _paths(kernel.inner, counters, expr)
        lead, lanes = leading_counter(own + summed, expr), target.register_bits // words.term_bits
        turning = _COST_OF_TURNING if is_left else -_COST_OF_TURNING
        is_along_sum = _cost_of_sweep(summed[-1], lead, lanes) < _cost_of_sweep(own[-1], lead, lanes) + turning
        is_along_sum |= is_left and words.terms > 1  # weaving and then turning is too rare to have code
        along, across = (summed, own) if is_along_sum else (own, summed)
        element = next((x for x in elements(expr) if x.counter == lead), None)
        reads = *_reading(element, along, across), _plain(expr, along, words, is_left)
        sides.append(Side(sweep(along, words.term_bits, expr), is_left, is_along_sum, *reads))
        pitches.append(abs(across[-1].strides[lead]) * (element.bits // 8 if element else 0))
        nests += own, summed
    nests += (_paths(nest, counters, kernel.target, kernel.value) for nest in (rows, columns))
    along, across = nests[-2:] if is_turned else nests[:-3:-1]
    result, target_rows = (
        sweep(along, dtype.bits, kernel.target, kernel.value),
        _reading(kernel.target, along, across)[0],
    )
    left_side, right_side = Side(Sweep((left,), (), 0), True, False) if patches else sides[0], sides[1]
    ending = None if is_turned else _ending(kernel, along, across)
    form = PanelForm(left_side, right_side, result, words, target_rows, patches, is_turned, ending)

    can_stay = left_side.plain is not None and left_side.is_along_sum and words.terms == 1, right_side.plain is not None
    reading = Reading(words, bool(patches), *can_stay, not right_side.is_along_sum)
    blocking = blocking_for(reading, batches, height, width, length, pitches[1])
    blocks = batches * ceil_div(height, blocking.rows) * ceil_div(width, blocking.columns)
    chunk, tasks = split(blocks, min(blocks, max(1, work // LEAST_TASK)), grain=1)
    params = Params(padded(kernel.nest, counters), blocks, chunk, kernel.scalars, further=tuple(nests))
    params = params._replace(row_count=height, column_count=width, inner_stop=length, sizes=tuple(blocking))
    return Schedule(form, (Stage("panels", params, tasks),), sum(rooms_for(words)), is_scratch_private=True)


def _plain(expr: Expr, along: Nest, words: Words, is_left: bool) -> Element | None:
    """Words of several terms are made of the narrow elements themselves, but integers on the left are changed first."""
    if (
        words.terms > 1
        and (words.are_brain_floats or not is_left)
        and isinstance(expr, Apply)
        and expr.op is Op.CONVERT
    ):
        expr = expr.operands[0]
    is_plain = isinstance(expr, Element) and expr.bits == expr.dtype.bits == words.term_bits
    return expr if isinstance(expr, Element) and is_plain and along[-1].strides[expr.counter] == 1 else None


def _ending(kernel: PanelKernel, columns: Nest, rows: Nest) -> Ending | None:
    value = kernel.value
    if columns[-1].strides[kernel.target.counter] != 1:
        return None
    if isinstance(value, Apply) and value.op is Op.ADD and any(isinstance(x, Folded) for x in value.operands):
        addend = value.operands[isinstance(value.operands[0], Folded)]
        moves = any(axis.strides[counter] for axis in rows for counter in counters_of(addend))
        return None if moves or any(isinstance(x, Folded) for x in subexpressions(addend)) else Ending(addend)
    return Ending(None) if isinstance(value, Folded) else None


def _patches(expr: Expr, own: Nest, summed: Nest) -> Element | None:
    """The side, if it is plain memory that its rows read several times over."""
    if not isinstance(expr, Element):
        return None
    return expr if rereads((axis.size, axis.strides[expr.counter]) for axis in own + summed) else None


def _reading(element: Element | None, along: Nest, across: Nest) -> tuple[Element | None, Element | None]:
    """The element as a side's `rows`, or as its `patches`, or as neither."""
    if element is None or element.bits < 8 or (step := along[-1].strides[element.counter]) not in (1, 2):
        return None, None
    is_apart = abs(across[-1].strides[element.counter]) >= along[-1].size
    return (element if step == 1 else None, None) if is_apart else (None, element)


def _paths(nest: Nest, counters: int, *exprs: Expr) -> Nest:
    """The fewest loops that move these expressions' counters as the nest does."""
    own = set(counters_of(*exprs))
    loops = (Axis(size, tuple(x if n in own else 0 for n, x in enumerate(strides))) for size, strides in nest)
    return padded(merge_axes(tuple(loops)), counters)


def _cost_of_sweep(innermost: Axis, lead: int, lanes: int) -> int:
    """For each element, in parts of a load."""
    size, stride = innermost.size, innermost.strides[lead]
    loads = 1 if stride in (0, 1) else 2 if stride in (-1, 2) else lanes  # for a vector
    return (ceil_div(size, lanes) * loads + 2) * 64 // size if size < 64 else (loads + 1) * 64 // lanes
