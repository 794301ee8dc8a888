"""The value of one element. An expression holds no size, stride, address or number, so equal ones share code."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache

from aclnn.core.dtypes import DType
from aclnn.ir.graph import Op


@dataclass(frozen=True, eq=False)
class Expr:
    dtype: DType


@dataclass(frozen=True)
class Literal(Expr):
    text: str  # from float.hex, so that 0.0 and -0.0 are different keys


@dataclass(frozen=True)
class Parameter(Expr):
    """One of the kernel's scalars."""

    number: int


@dataclass(frozen=True)
class Position(Expr):
    """The value of one of the nest's counters."""

    counter: int


@dataclass(frozen=True)
class Element(Expr):
    """What a counter points at, in the memory that the kernel has for that counter."""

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
    """The result of one of the kernel's folds."""

    number: int = 0


@dataclass(frozen=True, eq=False)
class Apply(Expr):
    """Made by `applied`, so equal ones are one object. Comparing the trees could take exponential time."""

    op: Op
    operands: tuple[Expr, ...]


applied = cache(Apply)


def subexpressions(*exprs: Expr) -> Iterator[Expr]:
    """Each once, in the order of reading."""
    seen, pending = set(), list(reversed(exprs))
    while pending:
        expr = pending.pop()
        if expr not in seen:
            seen.add(expr)
            yield expr
            if isinstance(expr, Apply):
                pending += reversed(expr.operands)
            elif isinstance(expr, Lookup):
                pending += expr.index, expr.element


def elements(*exprs: Expr) -> list[Element]:
    return [part for part in subexpressions(*exprs) if isinstance(part, Element)]


def counters_of(*exprs: Expr) -> list[int]:
    return [part.counter for part in subexpressions(*exprs) if isinstance(part, Element | Position)]


def has_lookup(*exprs: Expr) -> bool:
    return any(isinstance(part, Lookup) for part in subexpressions(*exprs))
