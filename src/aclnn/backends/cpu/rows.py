"""Evaluates expressions along one row of a nest, a vector at a time."""

from collections.abc import Iterator, Mapping, Sequence

from aclnn.backends.arithmetic import Evaluation, lane_type
from aclnn.backends.builder import Value, Variable, integer
from aclnn.backends.cpu import memory
from aclnn.backends.cpu.schedule import Frame, Steps
from aclnn.backends.cpu.walk import Offsets, moved
from aclnn.ir.expressions import Apply, Element, Expr, Folded, Lookup, Parameter, Position, subexpressions
from aclnn.ir.kernels import Stores


def vectors(width: Value, lanes: int) -> Iterator[tuple[Value, Value | None]]:
    """Runs a `for` body twice: in a loop over the whole vectors, then for the rest, with its count of lanes."""
    code, whole = width.code, width & -lanes
    with code.count(0, whole, lanes) as column:
        yield column, None
    if lanes > 1:
        with code.when(whole < width):
            yield whole, width & lanes - 1


def aligned_vectors(width: Value, lanes: int, lead: Value) -> Iterator[tuple[Value, Value | None]]:
    """As `vectors`, but the whole ones start after `lead` points. One body serves both the lead and the rest."""
    code = width.code
    column, count = Variable(code.i64(0)), Variable(lead.min(width))
    with code.loop() as loop:
        with code.when(count.get() > 0):
            yield column.get(), count.get()
        start = column.get() + count.get()
        loop.only_while(start < width)
        column.set(start + (width - start & -lanes))
        count.set(width - column.get())
        with code.count(start, column.get(), lanes) as whole:
            yield whole, None


class Row:
    """Whatever in `exprs` is the same along the row is computed here, once."""

    def __init__(
        self,
        frame: Frame,
        steps: Steps,
        lanes: int,
        offsets: Offsets,
        strides: Offsets,
        exprs: Sequence[Expr] = (),
        staged: Mapping[Element, Value] | None = None,
        fixed: Mapping[Expr, Value] | None = None,
    ) -> None:
        """`staged` gives elements to be read from a contiguous copy of the row, and `fixed` values already known."""
        self._frame, self._steps, self._lanes, self._offsets = frame, steps, lanes, offsets
        self.target = frame.target
        self._strides = [
            stride if step is None else frame.code.i64(step) for stride, step in zip(strides, steps, strict=True)
        ]
        self._staged = staged or {}
        self._uniform: dict[Expr, Value] = {part: value.splat(lanes) for part, value in (fixed or {}).items()}
        self._table_offsets: dict[Lookup, Value] = {}
        if lanes > 1:
            first, seen = point_row(frame, offsets, fixed).at(frame.code.i64(0), None), set(self._uniform)
            for expr in exprs:
                self._hoist(expr, first, seen)

    def _hoist(self, expr: Expr, first: Evaluation, seen: set[Expr]) -> None:
        if expr in seen:
            return
        seen.add(expr)
        if self.is_uniform(expr):
            self._uniform[expr] = first(expr).splat(self._lanes)
        elif isinstance(expr, Lookup) and self.is_uniform(expr.index):
            self._table_offsets[expr] = table_offset(self._frame, expr, first(expr.index).lane(0))
        elif isinstance(expr, Apply):
            for operand in expr.operands:
                self._hoist(operand, first, seen)

    def is_uniform(self, expr: Expr) -> bool:
        return not any(
            (isinstance(part, Folded) and part not in self._uniform)
            or (isinstance(part, Element | Position) and self._steps[part.counter] != 0)
            for part in subexpressions(expr)
        )

    def at(
        self, column: Value, count: Value | None, *, folded: Value | None = None, phase: int | None = None
    ) -> Evaluation:
        """`phase` is as for `memory.load_stepped`."""

        def known(expr: Expr) -> Value | None:
            if expr in self._uniform:
                return self._uniform[expr]
            match expr:
                case Element():
                    return self._load(expr, self._offset(expr, column), column, count, phase)
                case Lookup() if expr in self._table_offsets:
                    offset = self._offset(expr.element, column) + self._table_offsets[expr]
                    return self._load(expr.element, offset, column, count, phase)
                case Lookup():
                    rows = memory.lanes_of(table_offset(self._frame, expr, evaluation(expr.index)))
                    first, stride = self._offset(expr.element, column), self._strides[expr.element.counter]
                    return self._gather(
                        expr.element, moved(memory.lane_offsets(first, stride, self._lanes, count), rows, 1)
                    )
                case Position():
                    return memory.lane_numbers(column, self._lanes) * self._strides[expr.counter] + self._offset(
                        expr, column
                    )
                case Parameter():
                    return self._frame.scalar(expr.number).resized(lane_type(expr.dtype).bits).splat(self._lanes)
                case Folded():
                    return folded
            return None

        evaluation = Evaluation(self._frame.code, self._frame.target, self._lanes, known)
        return evaluation

    def results(self, stores: Stores, column: Value, count: Value | None) -> list[tuple[Element, Value]]:
        """All are computed before any is stored, since an output may lie on an input."""
        evaluation = self.at(column, count)
        return [(target, evaluation(value)) for target, value in stores]

    def pointer(self, element: Element, column: Value) -> Value:
        return self._pointer(element, self._offset(element, column))

    def source(self, element: Element, column: Value) -> Value:
        """As `pointer`, but where a lookup that is the same along the row has moved it."""
        moves = (offset for lookup, offset in self._table_offsets.items() if lookup.element == element)
        return self._pointer(element, sum(moves, self._offset(element, column)))

    def store(self, target: Element, value: Value, column: Value, count: Value | None) -> None:
        pointer = self.pointer(target, column)
        if self._lanes == 1 or self._steps[target.counter] == 1:
            memory.store_run(self._frame.target, pointer, value, count)
        else:
            memory.store_strided(pointer, value, self._strides[target.counter], count)

    def _offset(self, of: Element | Position, column: Value) -> Value:
        return self._offsets[of.counter] + column * self._strides[of.counter]

    def _pointer(self, element: Element, offset: Value) -> Value:
        in_bytes = offset.shift_signed(1) if element.bits == 4 else offset * (element.bits // 8)
        return self._frame.address(element).at(in_bytes)

    def _gather(self, element: Element, offsets: Sequence[Value]) -> Value:
        return memory.load_scattered(self._frame.address(element), offsets, element.bits)

    def _load(self, element: Element, offset: Value, column: Value, count: Value | None, phase: int | None) -> Value:
        target, step, lanes = self._frame.target, self._steps[element.counter], self._lanes
        type, end = integer(element.bits, lanes), self._frame.end(element)
        if element in self._staged:
            value = memory.load_whole(self._staged[element].at(column * (element.bits // 8)), type)
        elif step == 0:
            value = self._gather(element, [offset]).splat(lanes)
        elif step == 1 and element.bits == 4:
            value = memory.load_nibbles(target, self._pointer(element, offset), lanes, count, end)
        elif step == 1:
            value = memory.load_run(target, self._pointer(element, offset), type, count, end)
        elif step is not None and count is None:
            value = memory.load_stepped(self._pointer(element, offset), type, step, phase)
        elif step == 2 and count is not None and target.has_avx512 and phase is None and element.bits in (16, 32):
            value = memory.load_alternate(target, self._pointer(element, offset), type, count, end)
        else:
            first, stride = offset + (phase or 0), self._strides[element.counter]
            value = self._gather(element, memory.lane_offsets(first, stride, lanes, count))
        return value & 15 if element.dtype.bits < element.bits else value


def point_row(frame: Frame, offsets: Offsets, fixed: Mapping[Expr, Value] | None = None) -> Row:
    return Row(frame, (0,) * len(offsets), 1, offsets, offsets, fixed=fixed)


def point(frame: Frame, offsets: Offsets) -> Evaluation:
    """Values at a single point, as vectors of one lane."""
    return point_row(frame, offsets).at(frame.code.i64(0), None)


def table_offset(frame: Frame, lookup: Lookup, index: Value) -> Value:
    """A guard may have passed every index, but another thread could change one since; the clamp keeps it inside."""
    last_row, stride = map(frame.scalar, lookup.scalars)
    return index.resized(64, signed=True).intrinsic("umin", last_row) * stride
