"""What fusion hands to a back end: a nest of loops around an expression for one element.

Expressions hold no size, stride or address, so equal ones can share machine code.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

from aclnn.core.dtypes import DType
from aclnn.core.spec import Shape
from aclnn.ir.graph import Op


@dataclass(frozen=True)
class Expr:
    dtype: DType


@dataclass(frozen=True)
class Literal(Expr):
    text: str  # from float.hex, so that 0.0 and -0.0 are different keys


@dataclass(frozen=True)
class Position(Expr):
    """The value of one of the nest's counters."""

    counter: int


@dataclass(frozen=True)
class Element(Expr):
    """The element of tensor `slot` that a counter points at."""

    slot: int
    bits: int
    counter: int


@dataclass(frozen=True)
class Lookup(Expr):
    """`element`, moved by `index` rows."""

    element: Element
    index: Expr
    scalars: tuple[int, int]  # which of the kernel's scalars are the last row and the stride of the rows


@dataclass(frozen=True)
class Folded(Expr):
    """The result of the kernel's reduction."""


@dataclass(frozen=True)
class Apply(Expr):
    op: Op
    operands: tuple[Expr, ...]


class Axis(NamedTuple):
    """One loop, and how far each counter moves with each of its steps."""

    size: int
    strides: Shape


Nest = tuple[Axis, ...]
"""Loops from the outermost to the innermost."""


@dataclass(frozen=True)
class Guard:
    """Indices that must lie in `range(limit)` before anything is written."""

    nest: Nest
    indices: Element
    limit: int


@dataclass(frozen=True)
class Kernel:
    nest: Nest
    counters: int
    target: Element
    value: Expr
    scalars: tuple[int, ...]


@dataclass(frozen=True)
class MapKernel(Kernel):
    """Stores `value` at every point."""

    guard: Guard | None


@dataclass(frozen=True)
class ReduceKernel(Kernel):
    """At every point, folds `term` over the loops `inner`, then stores `value`."""

    inner: Nest
    op: Op
    term: Expr


@dataclass(frozen=True)
class CompactKernel(Kernel):
    """Appends `value` to the target at every point where `keep` holds, `target_stride` elements apart."""

    keep: Expr
    target_stride: int


def subexpressions(expr: Expr) -> Iterator[Expr]:
    yield expr
    if isinstance(expr, Apply):
        for operand in expr.operands:
            yield from subexpressions(operand)
    elif isinstance(expr, Lookup):
        yield expr.element
        yield from subexpressions(expr.index)


def elements(expr: Expr) -> list[Element]:
    """The tensor elements that an expression reads, each once."""
    return list(dict.fromkeys(part for part in subexpressions(expr) if isinstance(part, Element)))


def merge_axes(nest: Nest) -> Nest:
    """The same points in the same order, in the fewest loops."""
    merged: list[Axis] = []
    for axis in nest:
        if axis.size == 1:
            continue
        if merged and merged[-1].strides == tuple(stride * axis.size for stride in axis.strides):
            axis = Axis(merged.pop().size * axis.size, axis.strides)
        merged.append(axis)
    return tuple(merged)


def path_of(nest: Nest, counter: int) -> Nest:
    """The fewest loops that move one counter as the nest does."""
    return merge_axes(tuple(Axis(axis.size, (axis.strides[counter],)) for axis in nest))


def in_memory_order(nest: Nest, counter: int) -> Nest:
    """Reorders and merges the loops so that one counter moves through memory with the shortest steps innermost."""
    return merge_axes(tuple(sorted(nest, key=lambda axis: -abs(axis.strides[counter]) or float("-inf"))))
