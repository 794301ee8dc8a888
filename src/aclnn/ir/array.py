"""A node with NumPy's manners, in which operators write their formulas.

Operands broadcast, but must have one dtype. A Python number takes that dtype, and is passed at run time.
"""

import math
from collections.abc import Callable, Iterable
from ctypes import c_double, c_float
from typing import Union

from aclnn.core.dtypes import COMPLEX_PART, DType, Kind
from aclnn.core.spec import Shape, broadcast_shapes, resized
from aclnn.core.symbolic.symbols import opaque
from aclnn.ir import graph, views
from aclnn.ir.graph import Affine, Op

ArrayOrNumber = Union["Array", complex]
Axes = int | Iterable[int]

_ON_ANY_DTYPE = (Op.SELECT, Op.REAL, Op.IMAGINARY, Op.COMPLEX)


def apply(op: Op, *operands: ArrayOrNumber) -> "Array":
    """Numbers take the dtype of the last array."""
    model = next(operand for operand in reversed(operands) if isinstance(operand, Array))
    assert op in _ON_ANY_DTYPE or model.dtype is computed_in(model.dtype), f"{op} on {model.dtype}: widen it first"
    arrays = [operand if isinstance(operand, Array) else full((), operand, model.dtype) for operand in operands]
    shape: Shape | None = ()
    for array in arrays:
        shape = broadcast_shapes(shape or (), array.shape)
        assert shape is not None, f"{op} on shapes {[array.shape for array in arrays]}"
    return Array(graph.apply(op, *(views.broadcast(array.node, shape or ()) for array in arrays)))


def computed_in(dtype: DType) -> DType:
    """The dtype in which arithmetic on this one is done."""
    if dtype.kind is Kind.FLOAT and dtype.bits < 32:
        return DType.FLOAT
    return {DType.COMPLEX32: DType.COMPLEX64, DType.INT4: DType.INT8}.get(dtype, dtype)


def full(shape: Shape, value: complex, dtype: DType) -> "Array":
    """An integer dtype truncates the value, and keeps its low bits."""
    if dtype.kind is Kind.COMPLEX:
        return apply(Op.COMPLEX, *(full(shape, part, COMPLEX_PART[dtype]) for part in (value.real, value.imag)))
    wide = computed_in(dtype)
    return Array(graph.convert(graph.Number(wide, shape, _bits_of(value, wide)), dtype))


def _bits_of(value: complex, dtype: DType) -> int:
    if dtype is DType.BOOL:
        return int(value != 0)
    if dtype.kind is Kind.FLOAT:
        return _float_bits(value.real, c_float if dtype.bits == 32 else c_double)
    return _low_bits(value.real, 1 << dtype.bits - 1)


@opaque
def _float_bits(real: float, c_type: type[c_float | c_double]) -> int:
    return int.from_bytes(c_type(real), "little", signed=True)


@opaque
def _low_bits(real: float, sign_bit: int) -> int:
    return (int(real) + sign_bit) % (2 * sign_bit) - sign_bit if math.isfinite(real) else 0


def _forward(op: Op) -> Callable[["Array", ArrayOrNumber], "Array"]:
    return lambda a, b: apply(op, a, b)


def _reflected(op: Op) -> Callable[["Array", ArrayOrNumber], "Array"]:
    return lambda a, b: apply(op, b, a)


class Array:
    """Axes may be negative. The rank-0 array has none."""

    __slots__ = ("node",)

    def __init__(self, node: graph.Node) -> None:
        self.node = node

    @property
    def dtype(self) -> DType:
        return self.node.dtype

    @property
    def shape(self) -> Shape:
        return self.node.shape

    @property
    def rank(self) -> int:
        return len(self.node.shape)

    @property
    def size(self) -> int:
        return math.prod(self.node.shape)

    def __bool__(self) -> bool:
        raise TypeError("an Array has no values in phase 1; use `where`")

    __add__, __radd__ = _forward(Op.ADD), _reflected(Op.ADD)
    __sub__, __rsub__ = _forward(Op.SUBTRACT), _reflected(Op.SUBTRACT)
    __mul__, __rmul__ = _forward(Op.MULTIPLY), _reflected(Op.MULTIPLY)
    __pow__, __rpow__ = _forward(Op.POWER), _reflected(Op.POWER)
    __and__, __or__, __xor__ = _forward(Op.AND), _forward(Op.OR), _forward(Op.XOR)
    __lshift__, __rshift__ = _forward(Op.SHIFT_LEFT), _forward(Op.SHIFT_RIGHT)
    __lt__, __gt__ = _forward(Op.LESS), _reflected(Op.LESS)
    __le__, __ge__ = _forward(Op.LESS_EQUAL), _reflected(Op.LESS_EQUAL)

    def __truediv__(self, other: ArrayOrNumber) -> "Array":
        """Integers truncate."""
        if self.dtype.kind is Kind.COMPLEX:
            return _complex_quotient(self, self._like(other))
        return apply(Op.DIVIDE, self, other)

    def __rtruediv__(self, other: ArrayOrNumber) -> "Array":
        return self._like(other) / self

    def __neg__(self) -> "Array":
        return apply(Op.COMPLEX, -self.real, -self.imag) if self.dtype.kind is Kind.COMPLEX else apply(Op.NEGATE, self)

    def __abs__(self) -> "Array":
        return apply(Op.ABS, self)

    def __invert__(self) -> "Array":
        return self ^ -1  # which as a BOOL is 1

    def equals(self, other: ArrayOrNumber) -> "Array":
        if self.dtype.kind is Kind.COMPLEX:
            return self.real.equals(other.real) & self.imag.equals(other.imag)
        return apply(Op.EQUAL, self, other)

    def differs(self, other: ArrayOrNumber) -> "Array":
        return ~self.equals(other)

    @property
    def real(self) -> "Array":
        return apply(Op.REAL, self)

    @property
    def imag(self) -> "Array":
        return apply(Op.IMAGINARY, self)

    def to(self, dtype: DType) -> "Array":
        """By IEEE's rules, whatever the chip. A chip's own Cast is `Composer.cast`."""
        if dtype is self.dtype:
            return self
        if dtype.kind is Kind.COMPLEX:
            part = COMPLEX_PART[dtype]
            if self.dtype.kind is not Kind.COMPLEX:
                return apply(Op.COMPLEX, self.to(part), 0)
            return apply(Op.COMPLEX, self.real.to(part), self.imag.to(part))
        if self.dtype.kind is Kind.COMPLEX:
            return self.to(computed_in(self.dtype)).differs(0) if dtype is DType.BOOL else self.real.to(dtype)
        return Array(graph.convert(self.node, computed_in(self.dtype), computed_in(dtype), dtype))

    def rounded(self, dtype: DType) -> "Array":
        """With the values that `dtype` would hold, but still fit for arithmetic."""
        return self.to(dtype).to(computed_in(dtype))

    def reinterpreted(self, dtype: DType) -> "Array":
        assert dtype.bits == self.dtype.bits
        return Array(graph.Map(dtype, self.shape, Op.REINTERPRET, (self.node,)))

    def stored(self) -> "Array":
        """Computed once, into dense memory. Worth it for a costly value that is then broadcast."""
        return Array(views.stored(self.node))

    def broadcast_to(self, shape: Iterable[int]) -> "Array":
        return Array(views.broadcast(self.node, tuple(shape)))

    def reshape(self, shape: Iterable[int]) -> "Array":
        """Splitting axes is free. Merging them costs a copy unless they lie one after another in memory."""
        return Array(views.reshape(self.node, tuple(shape)))

    def permute(self, order: Iterable[int]) -> "Array":
        return Array(views.permute(self.node, [axis % self.rank for axis in order]))

    def moved(self, axis: int, place: int) -> "Array":
        order = [other for other in range(self.rank) if other != axis % self.rank]
        order.insert(place % self.rank, axis)
        return self.permute(order)

    def unsqueezed(self, axis: int) -> "Array":
        axis %= self.rank + 1
        return self.reshape((*self.shape[:axis], 1, *self.shape[axis:]))

    def squeezed(self, axes: Axes) -> "Array":
        dropped = self._axes(axes)
        return self.reshape(size for axis, size in enumerate(self.shape) if axis not in dropped)

    def split(self, axis: int, sizes: Iterable[int]) -> "Array":
        """One axis as several."""
        axis %= self.rank
        return self.reshape((*self.shape[:axis], *sizes, *self.shape[axis + 1 :]))

    def sliced(self, axis: int, start: int | None, stop: int | None, step: int = 1) -> "Array":
        """As Python slices."""
        axis %= self.rank
        size = self.shape[axis]
        first, last = (0, size) if step > 0 else (size - 1, -1)
        low, high = min(first, last), max(first, last)
        # Spelled out, since `slice.indices` would pin every number.
        start = first if start is None else min(max(start + size if start < 0 else start, low), high)
        stop = last if stop is None else min(max(stop + size if stop < 0 else stop, low), high)
        index = [views.along(other) for other in range(self.rank)]
        index[axis] = views.along(axis, step, start)
        return Array(views.view(self.node, resized(self.shape, axis, max(0, -((start - stop) // step))), index))

    def flipped(self, axis: int) -> "Array":
        return self.sliced(axis, None, None, -1)

    def windows(self, axis: int, count: int, size: int, stride: int = 1, dilation: int = 1) -> "Array":
        """`axis` counts the windows, and a new last axis runs through each."""
        axis %= self.rank
        index = [views.along(other) for other in range(self.rank)]
        index[axis] = Affine(0, ((axis, stride), (self.rank, dilation)))
        return Array(views.view(self.node, (*self.shape[:axis], count, *self.shape[axis + 1 :], size), index))

    def reduce(self, op: Op, axes: Axes) -> "Array":
        """The axes keep size 1. Several reductions over the same axes, and what is made of them, become one kernel."""
        assert self.dtype is computed_in(self.dtype)
        folded = tuple(axis for axis in self._axes(axes) if self.shape[axis] != 1)
        if not folded:
            return self
        node = graph.reduce(op, self.node, folded)
        return full(node.shape, identity(op, self.dtype), self.dtype) if self.size == 0 else Array(node)

    def sum(self, axes: Axes) -> "Array":
        return self.reduce(Op.ADD, axes)

    def mean(self, axes: Axes) -> "Array":
        folded = self._axes(axes)
        return self.sum(folded) / math.prod(self.shape[axis] for axis in folded)

    def max(self, axes: Axes) -> "Array":
        return self.reduce(Op.MAXIMUM, axes)

    def min(self, axes: Axes) -> "Array":
        return self.reduce(Op.MINIMUM, axes)

    def scan(self, op: Op, axis: int) -> "Array":
        if self.shape[axis] <= 1:
            return self
        return Array(graph.Scan(self.dtype, self.shape, op, self.node, axis % self.rank))

    def _axes(self, axes: Axes) -> tuple[int, ...]:
        return tuple(sorted({axis % self.rank for axis in ([axes] if isinstance(axes, int) else axes)}))

    def _like(self, other: ArrayOrNumber) -> "Array":
        return other if isinstance(other, Array) else full((), other, self.dtype)


def identity(op: Op, dtype: DType) -> float:
    """What a fold of nothing gives."""
    lowest: float
    highest: float
    if dtype.kind is Kind.SIGNED:
        lowest, highest = -(1 << dtype.bits - 1), (1 << dtype.bits - 1) - 1
    elif dtype.kind is Kind.FLOAT:
        lowest, highest = -math.inf, math.inf
    else:
        lowest, highest = 0, 1 if dtype is DType.BOOL else (1 << dtype.bits) - 1
    return {Op.ADD: 0, Op.OR: 0, Op.MULTIPLY: 1, Op.AND: 1, Op.MAXIMUM: lowest, Op.MINIMUM: highest}[op]


def _complex_quotient(top: Array, bottom: Array) -> Array:
    """Scaled by the divisor's larger part, whose square could overflow."""
    scale = apply(Op.MAXIMUM, abs(bottom.real), abs(bottom.imag))
    c, d = bottom.real / scale, bottom.imag / scale
    norm = (c * c + d * d) * scale
    is_zero = scale.equals(0)
    real = apply(Op.SELECT, is_zero, top.real, top.real * c + top.imag * d)
    imaginary = apply(Op.SELECT, is_zero, top.imag, top.imag * c - top.real * d)
    norm = apply(Op.SELECT, is_zero, scale, norm)
    return apply(Op.COMPLEX, real / norm, imaginary / norm)
