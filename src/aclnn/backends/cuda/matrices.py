"""Real and complex matrices in generated code, and the loops in which a block's threads share them.

Arithmetic is in DOUBLE, whatever the memory holds.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from aclnn.backends.builder import Value, Variable, floating, vector_of
from aclnn.backends.cuda.frame import BLOCK, WARP, Frame
from aclnn.backends.cuda.teams import barrier, fold_team
from aclnn.core.dtypes import DType, Kind
from aclnn.ir.graph import Op

F64 = floating(64)
Index = Value | int


class Number:
    """Its parts are the real one, and perhaps the imaginary."""

    def __init__(self, *parts: Value) -> None:
        self.parts, self.real = parts, parts[0]

    def like(self, real: Value | float) -> "Number":
        return Number(self.real.like(real), *(part.like(0) for part in self.parts[1:]))

    def __add__(self, other: "Number") -> "Number":
        return Number(*(a + b for a, b in zip(self.parts, other.parts, strict=True)))

    def __sub__(self, other: "Number") -> "Number":
        return Number(*(a - b for a, b in zip(self.parts, other.parts, strict=True)))

    def __mul__(self, other: "Number | Value") -> "Number":
        if isinstance(other, Value) or len(self.parts) == 1:
            return Number(*(part * (other if isinstance(other, Value) else other.real) for part in self.parts))
        (a, b), (c, d) = self.parts, other.parts
        return Number(a * c - b * d, a * d + b * c)

    def __truediv__(self, other: "Number | Value") -> "Number":
        if isinstance(other, Value) or len(self.parts) == 1:
            return Number(*(part / (other if isinstance(other, Value) else other.real) for part in self.parts))
        scale = other.size_bits().as_float()  # since its square could overflow
        unit = other / scale
        return self * unit.conjugate() / unit.squared() / scale

    def conjugate(self) -> "Number":
        return Number(self.real, *(-part for part in self.parts[1:]))

    def squared(self) -> Value:
        """Of its magnitude."""
        return (self * self.conjugate()).real

    def size_bits(self) -> Value:
        """Those of its larger part's magnitude. As integers they are in order, with infinity and then NaN last."""
        first, last = (self.parts[place].as_bits() & (1 << 63) - 1 for place in (0, -1))
        return first.max(last)

    def unless(self, condition: Value, other: "Number | Value | float") -> "Number":
        other = other if isinstance(other, Number) else self.like(other)
        return Number(*(condition.select(b, a) for a, b in zip(self.parts, other.parts, strict=True)))


class NumberVariable:
    def __init__(self, initial: Number) -> None:
        self._parts = [Variable(part) for part in initial.parts]

    def get(self) -> Number:
        return Number(*(part.get() for part in self._parts))

    def set(self, number: Number) -> None:
        for variable, part in zip(self._parts, number.parts, strict=True):
            variable.set(part)


class Matrix:
    """Strides count elements."""

    def __init__(self, start: Value, dtype: DType, down: Index, across: Index) -> None:
        self._start, self._dtype, self._strides = start, dtype, (down, across)
        self._parts = 2 if dtype.kind is Kind.COMPLEX else 1
        self._part = floating(dtype.bits // self._parts)

    def _places(self, index: tuple[Index, Index]) -> list[Value]:
        zero, size = self._start.code.i64(0), self._part.bits // 8
        row, column = (zero.like(each) * stride for each, stride in zip(index, self._strides, strict=True))
        return [self._start.at((row + column) * (self._dtype.bits // 8) + part * size) for part in range(self._parts)]

    def __getitem__(self, index: tuple[Index, Index]) -> Number:
        return Number(*(at.load(self._part, self._part.bits // 8).cast("fpext", F64) for at in self._places(index)))

    def __setitem__(self, index: tuple[Index, Index], number: Number) -> None:
        for at, part in zip(self._places(index), number.parts, strict=True):
            at.store(part.cast("fptrunc", self._part), self._part.bits // 8)


def zero_of(frame: Frame, dtype: DType) -> Number:
    return Number(*[frame.code.constant(F64, 0)] * (2 if dtype.kind is Kind.COMPLEX else 1))


def team_sum(
    frame: Frame, team: int, span: tuple[Index, Value], zero: Number, term: Callable[[Value], Number]
) -> Number:
    """Every member gets the same bits. The first takes the first term, and so on in turn."""
    total = NumberVariable(zero)
    with frame.code.count(frame.thread % team + span[0], span[1], team) as place:
        total.set(total.get() + term(place))
    words = (fold_team(frame, Op.ADD, DType.DOUBLE, vector_of([part.as_bits()]), team) for part in total.get().parts)
    return Number(*(word.lane(0).as_float() for word in words))


class Block:
    """All threads wait for each other after each of its loops."""

    def __init__(self, frame: Frame, dtype: DType, room: Value) -> None:
        self.frame, self.code, self.zero = frame, frame.code, zero_of(frame, dtype)
        self.lane, self._warp = frame.thread % WARP, frame.thread // WARP
        self._wide, self._room = DType.COMPLEX128 if dtype.kind is Kind.COMPLEX else DType.DOUBLE, room

    def new_room(self, cells: Value) -> Value:
        start, self._room = self._room, self._room.at(cells * (self._wide.bits // 8))
        return start

    def by_rows(self, rows: Value, columns: Index) -> Matrix:
        return Matrix(self.new_room(rows * columns), self._wide, columns, 1)

    def by_columns(self, rows: Value, columns: Value) -> Matrix:
        return Matrix(self.new_room(rows * columns), self._wide, 1, rows)

    def wait(self) -> None:
        barrier(self.frame)

    @contextmanager
    def each(self, begin: Index, end: Index) -> Iterator[Value]:
        with self.code.count(self.frame.thread + begin, end, BLOCK) as place:
            yield place
        self.wait()

    @contextmanager
    def each_by_a_warp(self, begin: Index, end: Index) -> Iterator[Value]:
        with self.code.count(self._warp + begin, end, BLOCK // WARP) as place:
            yield place
        self.wait()

    @contextmanager
    def cells(self, outer: tuple[Index, Index], inner: tuple[Index, Index]) -> Iterator[tuple[Value, Value]]:
        with self.each_by_a_warp(*outer) as first, self.code.count(self.lane + inner[0], inner[1], WARP) as second:
            yield first, second

    def largest(self, own: Value) -> Value:
        return fold_team(self.frame, Op.MAXIMUM, DType.INT64, vector_of([own]), BLOCK).lane(0)
