"""Lowers nodes to one kernel's expressions: views become strides, and maps become expressions."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Sequence
from typing import Protocol

from aclnn.core.dtypes import DType
from aclnn.core.spec import Format, Shape, Spec
from aclnn.ir import graph, views
from aclnn.ir.expressions import Element, Expr, Literal, Lookup, Parameter, Position, applied
from aclnn.ir.graph import Affine, Op
from aclnn.ir.kernels import Access, Axis, Nest

Index = tuple[Affine, ...]
"""For each axis of a node, its index in terms of the kernel's loops."""


class Storage(Protocol):
    def slot_of(self, node: graph.Strided) -> int:
        """Computes it first, if it is a temporary."""

    def copy_of(self, node: graph.Node) -> graph.Strided:
        """Computes a node into memory, once."""

    def has_copy(self, node: graph.Node) -> bool: ...


def access_to(storage: Storage, node: graph.Strided, *, writes: bool = False, is_picked: bool = False) -> Access:
    assert node.unpacked or node.start * node.dtype.bits % 8 == 0, "a view starts within a byte"
    view = Spec(node.dtype, node.shape, node.strides, node.start, Format.ND, (), node.unpacked)
    return Access(storage.slot_of(node), view, writes, is_picked)


class Fuser:
    """Collects a kernel's loops, counters and scalars.

    `fold` is asked about each reduction, scan and product. What it does not take, like all else that cannot be an
    expression, is computed into memory first.
    """

    def __init__(self, storage: Storage, shape: Shape) -> None:
        self.sizes = list(shape)
        self.fold: Callable[[graph.Node, Index], Expr | None] = lambda node, index: None
        self.is_in_term = False
        self._storage = storage
        self._strides: list[dict[int, int]] = []  # of each counter, by loop
        self._accesses: list[Access | None] = []
        self._scalars: list[int] = []
        # By node or memory, then searched: to hash an index would pin its numbers, and a kernel has few of each.
        self._lowered: defaultdict[Hashable, list[tuple[object, Expr]]] = defaultdict(list)

    def everywhere(self) -> Index:
        return tuple(views.along(loop) if size > 1 else Affine() for loop, size in enumerate(self.sizes))

    def new_loop(self, size: int) -> Affine:
        self.sizes.append(size)
        return views.along(len(self.sizes) - 1)

    def nest(self, loops: Sequence[int] | None = None) -> Nest:
        loops = range(len(self.sizes)) if loops is None else loops
        return tuple(Axis(self.sizes[loop], tuple(each.get(loop, 0) for each in self._strides)) for loop in loops)

    def numbers(self) -> tuple[tuple[Access | None, ...], tuple[int, ...]]:
        """The first two fields of the kernel."""
        return tuple(self._accesses), tuple(self._scalars)

    def scalar(self, word: int) -> int:
        self._scalars.append(word)
        return len(self._scalars) - 1

    def element(self, node: graph.Strided, index: Index, *, writes: bool = False, picked: int | None = None) -> Element:
        """With `picked`, that axis of the node is held at 0 here, and the data will move along it."""
        place = views.combined(index, node.strides, node.start)
        key = node.base, node.dtype
        if not writes and picked is None and isinstance(known := self._known(key, place), Element):
            return known
        axes = [(self.sizes[loop], stride) for loop, stride in place.steps]
        axes += [] if picked is None else [(node.shape[picked], node.strides[picked])]
        shape, strides = tuple(size for size, _ in axes), tuple(stride for _, stride in axes)
        reached = graph.Strided(node.dtype, shape, node.base, strides, place.start, node.unpacked)
        access = access_to(self._storage, reached, writes=writes, is_picked=picked is not None)
        element = Element(node.dtype, access.view.stored_bits, self._counter(place, access))
        if not writes and picked is None:
            self._lowered[key].append((place, element))
        return element

    def lookup(self, table: graph.Strided, axis: int, indices: graph.Node, index: Index, *, writes: bool) -> Lookup:
        rows = table.shape[axis]
        numbers = self.scalar(rows - 1), self.scalar(table.strides[axis] if rows > 1 else 0)
        first_row = self.element(table, (*index[:axis], Affine(), *index[axis + 1 :]), writes=writes, picked=axis)
        return Lookup(table.dtype, first_row, self.lower(indices, index), numbers)

    def term(self, node: graph.Node, index: Index) -> Expr:
        """Lowers what a fold's inner loops compute."""
        outside, self.is_in_term = self.is_in_term, True
        expr = self.lower(node, index)
        self.is_in_term = outside
        return expr

    def lower(self, node: graph.Node, index: Index) -> Expr:
        expr = self._known(node, index)
        if expr is None:
            expr = self._lower(node, index)
            self._lowered[node].append((index, expr))
        return expr

    def _known(self, key: Hashable, where: object) -> Expr | None:
        return next((expr for place, expr in self._lowered[key] if place == where), None)

    def _counter(self, place: Affine, access: Access | None) -> int:
        self._strides.append(dict(place.steps))
        self._accesses.append(access)
        return len(self._strides) - 1

    def _lower(self, node: graph.Node, index: Index) -> Expr:
        if self._storage.has_copy(node):
            return self.element(self._storage.copy_of(node), index)
        match node:
            case graph.Strided():
                return self.element(node, index)
            case graph.Constant():
                return Literal(node.dtype, float(node.value).hex())
            case graph.Number():
                return Parameter(node.dtype, self.scalar(node.bits))
            case graph.Iota():
                return self._position(index[node.axis])
            case graph.View():
                return self.lower(node.source, tuple(_substituted(entry, index) for entry in node.index))
            case graph.Map():
                return applied(node.dtype, node.op, tuple(self.lower(operand, index) for operand in node.operands))
            case graph.Gather() if node.is_of_matrices or not self.is_in_term:
                return self.lookup(node.table, node.axis, node.indices, index, writes=False)
        return self.fold(node, index) or self.element(self._storage.copy_of(node), index)

    def _position(self, place: Affine) -> Expr:
        position = Position(DType.INT64, self._counter(place, None))
        if not place.start:
            return position
        return applied(DType.INT64, Op.ADD, (position, Parameter(DType.INT64, self.scalar(place.start))))


def _substituted(entry: Affine, index: Index) -> Affine:
    return views.combined([index[axis] for axis, _ in entry.steps], [step for _, step in entry.steps], entry.start)
