"""A thread takes a few neighbouring points at once, so that it moves memory 16 bytes at a time."""

from collections.abc import Iterator, Mapping, Sequence
from enum import Enum, auto
from typing import NamedTuple

from aclnn.backends.arithmetic import Evaluation, lane_type
from aclnn.backends.builder import I32, Type, Value, integer, interleaved, joined, vector_of
from aclnn.backends.cuda.frame import Frame, Loops, Offsets, divided, moved
from aclnn.ir.expressions import Element, Expr, Lookup, Parameter, Position, counters_of, elements, subexpressions
from aclnn.ir.kernels import Kernel, Nest, Stores, path_of

WIDEST_ACCESS = 16


class Mode(Enum):
    """How a counter moves over the lanes of a group."""

    WHOLE = auto()  # by one, from a multiple of the lanes
    SAME = auto()
    BY_ROW = auto()  # only where the group crosses into the next row
    EACH = auto()


class Pattern(NamedTuple):
    lanes: int
    rows: int  # of the innermost loop, that a group can touch: 1, 2, or 0 for any number
    modes: tuple[Mode, ...]

    def for_tail(self, lanes: int) -> "Pattern":
        return Pattern(lanes, 0, (Mode.EACH,) * len(self.modes))

    def alignments(self, *exprs: Expr) -> dict[int, int]:
        whole = [part for part in elements(*exprs) if self.modes[part.counter] is Mode.WHOLE]
        return {part.counter: min(WIDEST_ACCESS, self.lanes * part.bits // 8) for part in whole}


def pattern_for(
    kernel: Kernel, nest: Nest, others: Nest, exprs: Sequence[Expr], aligned: bool, least: int = 1
) -> Pattern:
    """For groups along `nest`, wherever the loops `others` stand. The first tensor in `exprs` sets the lanes."""
    parts = elements(*exprs)
    moving = [part for part in parts if nest and nest[-1].strides[part.counter]] or parts
    lanes = min(16, WIDEST_ACCESS * 8 // moving[0].bits, 256 // max(part.bits for part in moving)) if moving else 1
    if len(nest) > 1 and lanes > nest[-1].size >= max(lanes // 2, 2):
        lanes //= 2  # which then touch two rows at most
    pattern = _pattern(kernel, nest, others, exprs, lanes)
    if aligned and moving and pattern.modes[moving[0].counter] is Mode.WHOLE:
        return pattern
    return pattern.for_tail(least)


def _pattern(kernel: Kernel, nest: Nest, others: Nest, exprs: Sequence[Expr], lanes: int) -> Pattern:
    in_row = len(nest) <= 1 or nest[-1].size % lanes == 0
    rows = 1 if in_row else 2 if nest[-1].size >= lanes else 0
    modes = []
    for counter in range(kernel.counters):
        path = [axis.strides[0] for axis in path_of(nest, counter)]
        if not any(path) or (in_row and not nest[-1].strides[counter]):
            modes.append(Mode.SAME)
            continue
        if rows == 2 and not nest[-1].strides[counter]:
            modes.append(Mode.BY_ROW)
            continue
        is_run = path == [1] or (in_row and path[-1] == 1 and not any(stride % lanes for stride in path[:-1]))
        is_whole = is_run and not any(axis.strides[counter] % lanes for axis in others)
        modes.append(Mode.WHOLE if is_whole else Mode.EACH)
    for part in subexpressions(*exprs):
        if isinstance(part, Lookup):
            is_one_row = all(modes[counter] is Mode.SAME for counter in counters_of(part.index))
            if not is_one_row or kernel.scalars[part.scalars[1]] % lanes:
                modes[part.element.counter] = Mode.EACH
    return Pattern(lanes, rows, tuple(modes))


def groups(
    frame: Frame,
    loops: Loops,
    pattern: Pattern,
    span: tuple[Value, Value],
    sharing: tuple[Value, Value | int],
    base: Offsets | None = None,
    known: Mapping[Expr, Value] | None = None,
    least: int = 1,
) -> Iterator["Group"]:
    """Runs a `for` body for this thread's share of the span: of its whole groups, and then of the rest.

    `sharing` is the thread's place and the number of threads. The span starts at a multiple of the lanes.
    """
    (begin, end), (place, threads), lanes = span, sharing, pattern.lanes
    whole = end if lanes == least else begin + (end - begin & -lanes)
    with frame.code.count(begin + place * lanes, whole, threads * lanes) as first:
        yield Group(frame, loops, pattern, first, base, known, end if lanes == least > 1 else None)
    if lanes > least:
        with frame.code.count(whole + place * least, end, threads * least) as first:
            yield Group(frame, loops, pattern.for_tail(least), first, base, known, end if least > 1 else None)


class Group:
    """The points from `first` on. With an `end`, lanes from there on repeat the last point."""

    def __init__(
        self,
        frame: Frame,
        loops: Loops,
        pattern: Pattern,
        first: Value,
        base: Offsets | None = None,
        known: Mapping[Expr, Value] | None = None,
        end: Value | None = None,
    ) -> None:
        self._frame, self._modes, self._first, self._end = frame, pattern.modes, first, end
        self._known = known or {}
        self.lanes = pattern.lanes
        self._offsets = [loops.offsets_at(first, base)]
        strides, later = loops.innermost_strides, range(1, self.lanes)
        if end is not None:
            self._offsets += [loops.offsets_at((first + lane).min(end - 1), base) for lane in later]
        elif pattern.rows == 1:
            self._offsets += [moved(self._offsets[0], strides, lane) for lane in later]
        elif pattern.rows == 2:
            in_row = (loops.innermost_size[0] - divided(first, loops.innermost_size)[1]).min(self.lanes).resized(32)
            self._is_in_first_row = first.code.vector(I32, range(self.lanes)) < in_row
            last = loops.offsets_at(first + (self.lanes - 1), base)
            for lane in later:
                pairs = zip(
                    moved(self._offsets[0], strides, lane), moved(last, strides, lane + 1 - self.lanes), strict=True
                )
                self._offsets.append([(in_row > lane).select(*pair) for pair in pairs])
        else:
            self._offsets += [loops.offsets_at(first + lane, base) for lane in later]
        self.value = Evaluation(frame.code, frame.machine, self.lanes, self._leaf)

    def store_all(self, stores: Stores) -> None:
        """Every load comes before any store, since an output may lie on an input."""
        results = [self.value(value) for _, value in stores]
        for (target, _), result in zip(stores, results, strict=True):
            self.store(target, result)

    def store(self, target: Element | Lookup, value: Value) -> None:
        element, offsets = self._places(target)
        if element.bits == 4:  # it is dense, and a group starts with a byte, so no two threads share one
            if self._end is not None:
                is_inside = vector_of([self._first + lane < self._end for lane in range(self.lanes)])
                value = is_inside.select(value, 0)
            low, high = (value.shuffle(range(half, self.lanes, 2)) for half in range(2))
            store_aligned(self._pointer(element, offsets[0]), low | high << 4)
        elif self._modes[element.counter] is Mode.WHOLE:
            store_aligned(self._pointer(element, offsets[0]), value)
        else:
            for offset, lane in zip(offsets, value.split(1), strict=True):
                store_aligned(self._pointer(element, offset), lane)

    def _leaf(self, expr: Expr) -> Value | None:
        if expr in self._known:
            return self._known[expr].splat(self.lanes)
        match expr:
            case Element() | Lookup():
                return self._load(*self._places(expr))
            case Position() if self._modes[expr.counter] is Mode.WHOLE:
                return vector_of([self._offsets[0][expr.counter] + lane for lane in range(self.lanes)])
            case Position():
                return vector_of([offsets[expr.counter] for offsets in self._offsets])
            case Parameter():
                return self._frame.scalars[expr.number].resized(lane_type(expr.dtype).bits).splat(self.lanes)
        return None

    def _places(self, expr: Element | Lookup) -> tuple[Element, list[Value]]:
        element = expr.element if isinstance(expr, Lookup) else expr
        offsets = [each[element.counter] for each in self._offsets]
        if isinstance(expr, Lookup):
            last_row, stride = (self._frame.scalars[number] for number in expr.scalars)
            rows = [index.resized(64, signed=True) for index in self.value(expr.index).each_lane()]
            offsets = [at + row.intrinsic("umin", last_row) * stride for at, row in zip(offsets, rows, strict=True)]
        return element, offsets

    def _pointer(self, element: Element, offset: Value) -> Value:
        in_bytes = offset.shift_signed(1) if element.bits == 4 else offset * (element.bits // 8)
        return self._frame.addresses[element.counter].at(in_bytes)

    def _load(self, element: Element, offsets: list[Value]) -> Value:
        mode = self._modes[element.counter]
        if mode is Mode.WHOLE and element.bits == 4:
            pairs = load_aligned(self._pointer(element, offsets[0]), integer(8, self.lanes // 2))
            return interleaved(pairs & 15, pairs >> 4)
        if mode is Mode.WHOLE:
            value = load_aligned(self._pointer(element, offsets[0]), integer(element.bits, self.lanes))
        elif mode is Mode.BY_ROW:
            ends = (self._load_one(element, offsets[lane]).splat(self.lanes) for lane in (0, -1))
            value = self._is_in_first_row.select(*ends)
        else:
            lanes = [self._load_one(element, offset) for offset in (offsets[:1] if mode is Mode.SAME else offsets)]
            value = vector_of(lanes).splat(self.lanes)
        return value & 15 if element.dtype.bits < 8 else value

    def _load_one(self, element: Element, offset: Value) -> Value:
        value = load_aligned(self._pointer(element, offset), integer(max(element.bits, 8), 1)).lane(0)
        return value >> (offset.resized(8) & 1) * 4 if element.bits == 4 else value


def _accesses(type: Type) -> tuple[Type, int, int]:
    """The type that one instruction moves, its bytes, and how many it takes."""
    total = type.bits * type.lanes // 8
    size = min(total, WIDEST_ACCESS)
    word = min(size * 8, 64 if type.bits >= 64 else 32)
    return integer(word, size * 8 // word if size * 8 > word else 0), size, total // size


def load_aligned(pointer: Value, type: Type) -> Value:
    moved_type, size, count = _accesses(type)
    pieces = [pointer.at(number * size).load(moved_type, size) for number in range(count)]
    return (pieces[0] if count == 1 else joined(pieces)).bitcast(type)


def store_aligned(pointer: Value, value: Value) -> None:
    moved_type, size, count = _accesses(value.type)
    for number, piece in enumerate(value.split(value.type.lanes // count)):
        pointer.at(number * size).store(piece.bitcast(moved_type), size)
