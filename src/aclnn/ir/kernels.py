"""What fusion hands to a back end: nests of loops around the expressions for one element."""

import math
from dataclasses import dataclass
from typing import Any, NamedTuple

from aclnn.core.spec import Shape, Spec
from aclnn.ir.expressions import Element, Expr, Lookup, counters_of
from aclnn.ir.graph import Op, Routine


class Axis(NamedTuple):
    """One loop, and how far each counter moves with each of its steps."""

    size: int
    strides: Shape


Nest = tuple[Axis, ...]
"""Loops from the outermost to the innermost."""

Stores = tuple[tuple[Element, Expr], ...]
"""Targets with their values. At one point, every load comes before any store."""


class Access(NamedTuple):
    """All that one counter can reach. The view's offset counts from the first element of the slot."""

    slot: int
    view: Spec
    writes: bool = False
    is_picked: bool = False  # the data decides which of these elements are touched


@dataclass(frozen=True)
class Pass:
    accesses: tuple[Access | None, ...]  # by counter; None for one that only counts


@dataclass(frozen=True)
class LibraryCall(Pass):
    """The accesses are the operands, and then the dense result."""

    routine: Routine


class Operand(NamedTuple):
    expr: Expr
    shape: Shape


@dataclass(frozen=True)
class TunedPass(Pass):
    """Only the back end understands the settings."""

    scalars: tuple[int, ...]
    operands: tuple[Operand, ...]  # and then the results; all of one rank
    axes: Nest  # the first operand's sizes, and how each counter moves along that axis of its own operand
    settings: Any


@dataclass(frozen=True)
class Kernel(Pass):
    scalars: tuple[int, ...]
    nest: Nest

    @property
    def counters(self) -> int:
        return len(self.accesses)

    @property
    def loops(self) -> Nest:
        """Those of all its nests."""
        return tuple(axis for name in ("nest", "rows", "columns", "inner") for axis in getattr(self, name, ()))

    def span_bytes(self, lookup: Lookup) -> int:
        """From the first row that it can pick to the last."""
        last_row, stride = (self.scalars[number] for number in lookup.scalars)
        return last_row * abs(stride) * lookup.element.bits // 8


@dataclass(frozen=True)
class GuardKernel(Kernel):
    """Counts the indices below the first scalar or above the second, but for those that equal a third."""

    indices: Element


@dataclass(frozen=True)
class MapKernel(Kernel):
    """Makes the stores at every point. The loops follow the first target, which is the only one if it is packed."""

    stores: Stores

    @property
    def targets(self) -> tuple[Element, ...]:
        return tuple(target for target, _ in self.stores)

    @property
    def values(self) -> tuple[Expr, ...]:
        return tuple(value for _, value in self.stores)


@dataclass(frozen=True)
class ScatterKernel(Kernel):
    """Stores `value` at every point, in the nest's order, where the data says, unless `keep` is false there."""

    target: Lookup
    value: Expr
    keep: Expr | None = None


@dataclass(frozen=True)
class CompactKernel(Kernel):
    """Appends `values` to the target at every point where `keep` holds, `target_stride` elements apart."""

    target: Element
    values: tuple[Expr, ...]
    keep: Expr
    target_stride: int
    shrinks: bool  # the target's address is asked for once the points have been counted


@dataclass(frozen=True)
class FoldKernel(Kernel):
    """At every point, folds `term` over the loops `inner`."""

    target: Element
    value: Expr
    inner: Nest
    op: Op
    term: Expr


class ReduceKernel(FoldKernel):
    """Stores `value` after the last term."""


class ScanKernel(FoldKernel):
    """Stores `value` after each term. There is one inner loop."""


@dataclass(frozen=True)
class RowKernel(Kernel):
    """At every point, folds each term over the loops `inner`. A term may use the folds before it."""

    inner: Nest
    folds: tuple[tuple[Op, Expr], ...]
    stores: Stores  # then made at every point of `inner`
    row_stores: Stores  # then made once


@dataclass(frozen=True)
class ProductKernel(Kernel):
    """At every point of `nest`, `rows` and `columns`, sums `left * right` over `inner`, then stores `value`.

    Only `left` moves along the rows, and only `right` along the columns. There are few rows.
    """

    target: Element
    value: Expr
    rows: Nest
    columns: Nest
    inner: Nest
    left: Expr
    right: Expr


class PanelKernel(ProductKernel):
    """The same with many rows."""


def points_in(nest: Nest) -> int:
    return math.prod(axis.size for axis in nest)


def leading_counter(nest: Nest, expr: Expr) -> int:
    """Of those in `expr`, the first that visits the most places. Loops follow it through memory."""
    visits = {c: math.prod(axis.size for axis in nest if axis.strides[c]) for c in counters_of(expr)}
    return max(visits, key=visits.__getitem__, default=0)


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
