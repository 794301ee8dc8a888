"""Folds the primitives behind one store into one kernel: views become strides, and maps become expressions."""

from aclnn.core.dtypes import DType
from aclnn.core.spec import Shape
from aclnn.ir import graph
from aclnn.ir.kernels import (
    Apply,
    Axis,
    CompactKernel,
    Element,
    Expr,
    Folded,
    Guard,
    Kernel,
    Literal,
    Lookup,
    MapKernel,
    Nest,
    Position,
    ReduceKernel,
    elements,
    in_memory_order,
    merge_axes,
)

Index = tuple[int | None, ...]
"""For each axis of a node, the loop that runs along it, or None to hold it at 0."""


def fuse(store: graph.Store) -> Kernel:
    if isinstance(store.value, graph.Compact):
        return _fuse_compaction(store.target, store.value)
    fuser = _Fuser(store.target.shape)
    everywhere = fuser.all_loops()
    target = fuser.element(store.target, everywhere)
    value = fuser.lower(store.value, everywhere)
    loops = fuser.nest()
    outer, counters, scalars = loops[: len(everywhere)], len(fuser.counters), tuple(fuser.scalars)
    if fuser.fold is None:
        return MapKernel(in_memory_order(outer, target.counter), counters, target, value, scalars, fuser.guard)
    op, term = fuser.fold
    read = elements(term)[0].counter
    inner = in_memory_order(loops[len(everywhere) :], read)
    return ReduceKernel(in_memory_order(outer, read), counters, target, value, scalars, inner, op, term)


def _fuse_compaction(target: graph.Input, node: graph.Compact) -> Kernel:
    fuser = _Fuser(node.source.shape)
    element = fuser.element(target, (None,))
    value, keep = fuser.lower(node.source, fuser.all_loops()), fuser.lower(node.keep, fuser.all_loops())
    nest, counters, scalars = merge_axes(fuser.nest()), len(fuser.counters), tuple(fuser.scalars)
    return CompactKernel(nest, counters, element, value, scalars, keep, target.spec.strides[0])


def _guard(indices: graph.Input, limit: int) -> Guard:
    fuser = _Fuser(indices.shape)
    element = fuser.element(indices, fuser.all_loops())
    return Guard(in_memory_order(fuser.nest(), element.counter), element, limit)


class _Fuser:
    """Collects one kernel's loops, counters and scalars while it lowers nodes to expressions."""

    def __init__(self, shape: Shape) -> None:
        self.sizes = list(shape)
        self.counters: list[dict[int, int]] = []  # each one's stride by loop
        self.scalars: list[int] = []
        self.guard: Guard | None = None
        self.fold: tuple[graph.Op, Expr] | None = None
        self._lowered: dict[tuple[graph.Node, Index], Expr] = {}

    def all_loops(self) -> Index:
        return tuple(range(len(self.sizes)))

    def nest(self) -> Nest:
        return tuple(
            Axis(size, tuple(counter.get(loop, 0) for counter in self.counters)) for loop, size in enumerate(self.sizes)
        )

    def element(self, tensor: graph.Input, index: Index) -> Element:
        return Element(tensor.dtype, tensor.slot, tensor.spec.stored_bits, self._counter(index, tensor.spec.strides))

    def lower(self, node: graph.Node, index: Index) -> Expr:
        if (node, index) not in self._lowered:
            self._lowered[node, index] = self._lower(node, index)
        return self._lowered[node, index]

    def _counter(self, index: Index, strides: Shape) -> int:
        self.counters.append({loop: stride for loop, stride in zip(index, strides, strict=True) if loop is not None})
        return len(self.counters) - 1

    def _lower(self, node: graph.Node, index: Index) -> Expr:
        match node:
            case graph.Input():
                return self.element(node, index)
            case graph.Constant():
                return Literal(node.dtype, float(node.value).hex())
            case graph.Iota():
                return Position(DType.INT64, self._counter((index[node.axis],), (1,)))
            case graph.View():
                return self.lower(node.source, tuple(None if axis is None else index[axis] for axis in node.axes))
            case graph.Map():
                return Apply(node.dtype, node.op, tuple(self.lower(operand, index) for operand in node.operands))
            case graph.Gather():
                return self._lower_gather(node, index)
            case graph.Reduce():
                return self._lower_reduction(node, index)
        raise AssertionError(f"{type(node).__name__} cannot be fused into another primitive")

    def _lower_gather(self, node: graph.Gather, index: Index) -> Expr:
        assert self.guard is None, "one gather to a kernel"
        rank, rows = len(node.indices.shape), node.table.shape[0]
        self.guard = _guard(node.indices, rows)
        numbers = len(self.scalars), len(self.scalars) + 1
        self.scalars += [rows - 1, node.table.spec.strides[0] if rows > 1 else 0]
        first_row = self.element(node.table, (None, *index[rank:]))
        return Lookup(node.dtype, first_row, self.lower(node.indices, index[:rank]), numbers)

    def _lower_reduction(self, node: graph.Reduce, index: Index) -> Expr:
        assert self.fold is None, "one reduction to a kernel"
        source_index = list(index)
        for axis in sorted(node.axes):
            source_index.insert(axis, len(self.sizes))
            self.sizes.append(node.source.shape[axis])
        self.fold = node.op, self.lower(node.source, tuple(source_index))
        return Folded(node.dtype)
