"""Makes one kernel of stores and all that can be folded into them."""

import math
from collections.abc import Callable, Sequence
from functools import partial

from aclnn.core.dtypes import DType
from aclnn.ir import graph, views
from aclnn.ir.array import computed_in
from aclnn.ir.expressions import Element, Expr, Folded, applied, counters_of
from aclnn.ir.fuser import Fuser, Index, Storage
from aclnn.ir.graph import Affine
from aclnn.ir.kernels import (
    Axis,
    CompactKernel,
    GuardKernel,
    Kernel,
    MapKernel,
    Operand,
    PanelKernel,
    ProductKernel,
    ReduceKernel,
    ScanKernel,
    ScatterKernel,
    TunedPass,
    in_memory_order,
    leading_counter,
    merge_axes,
)
from aclnn.ir.products import panel_sides, thin_and_wide


def fuse(storage: Storage, store: graph.Store, is_thin: Callable[[graph.Product], bool]) -> Kernel:
    """A map, which may end a reduction, a scan, or a product."""
    return _Fusion(storage, store.target.shape, is_thin).kernel(store)


def fuse_maps(storage: Storage, stores: Sequence[graph.Store]) -> Kernel:
    """One map for stores of one shape. It follows the first through memory."""
    fuser = Fuser(storage, stores[0].target.shape)
    index = fuser.everywhere()
    made = tuple((fuser.element(target, index, writes=True), fuser.lower(value, index)) for target, value in stores)
    return MapKernel(*fuser.numbers(), in_memory_order(fuser.nest(), made[0][0].counter), made)


def fuse_compaction(storage: Storage, target: graph.Strided, node: graph.Compact) -> Kernel:
    """Without the zeros."""
    fuser = Fuser(storage, node.keep.shape)
    element = fuser.element(target, (Affine(),), writes=True, picked=0)
    *values, keep = (fuser.lower(each, fuser.everywhere()) for each in (*node.sources, node.keep))
    stride = target.strides[0] if target.shape[0] > 1 else 1
    return CompactKernel(*fuser.numbers(), merge_axes(fuser.nest()), element, tuple(values), keep, stride, node.shrinks)


def fuse_scatter(storage: Storage, target: graph.Strided, node: graph.Scatter) -> Kernel:
    """Without the background."""
    shape, axis = node.values.shape, node.axis
    fuser = Fuser(storage, shape)
    table = views.box(target, (0,) * len(shape), (*shape[:axis], target.shape[axis], *shape[axis + 1 :]))
    place = fuser.lookup(table, axis, node.indices, fuser.everywhere(), writes=True)
    value = fuser.lower(node.values, fuser.everywhere())
    if node.op:
        wide = computed_in(node.dtype)
        value = _converted(applied(wide, node.op, (_converted(place, wide), _converted(value, wide))), node.dtype)
    keep = fuser.lower(node.keep, fuser.everywhere()) if node.keep else None
    return ScatterKernel(*fuser.numbers(), in_memory_order(fuser.nest(), place.element.counter), place, value, keep)


def fuse_tuned(storage: Storage, call: graph.TunedCall, targets: Sequence[graph.Strided]) -> TunedPass:
    """Each operand has loops of its own."""
    fuser, operands = Fuser(storage, ()), []
    for number, node in enumerate((*call.operands, *targets)):
        index = _broadcast(tuple(map(fuser.new_loop, node.shape)), node.shape)
        result = number - len(call.operands)
        expr = fuser.lower(node, index) if result < 0 else fuser.element(targets[result], index, writes=True)
        operands.append(Operand(expr, node.shape))
    loops, shape = fuser.nest(), operands[0].shape
    by_axis = (zip(*(loop.strides for loop in loops[axis :: len(shape)]), strict=True) for axis in range(len(shape)))
    axes = tuple(Axis(size, tuple(map(sum, strides))) for size, strides in zip(shape, by_axis, strict=True))
    return TunedPass(*fuser.numbers(), tuple(operands), axes, call.settings)


def _converted(expr: Expr, dtype: DType) -> Expr:
    return expr if expr.dtype is dtype else applied(dtype, graph.Op.CONVERT, (expr,))


def fuse_guard(storage: Storage, check: graph.IndexCheck) -> GuardKernel:
    fuser = Fuser(storage, check.indices.shape)
    element = fuser.element(check.indices, fuser.everywhere())
    least = 0 if element.dtype is DType.UINT8 else -(1 << element.bits - 1)
    largest = least + (1 << element.bits) - 1
    fuser.scalar(max(check.lowest, least))
    fuser.scalar(min(check.highest, largest))
    if check.ignored is not None and least <= check.ignored <= largest:
        fuser.scalar(check.ignored)
    return GuardKernel(*fuser.numbers(), in_memory_order(fuser.nest(), element.counter), element)


class _Fusion:
    """Takes the first fold that is needed no more than once for each of its results."""

    def __init__(self, storage: Storage, shape: tuple[int, ...], is_thin: Callable[[graph.Product], bool]) -> None:
        self._fuser, self._is_thin = Fuser(storage, shape), is_thin
        self._fuser.fold = self._fold
        self._outer, self._points = range(len(shape)), math.prod(shape)
        self._finish: Callable[[Element, Expr], Kernel] = self._map
        self._may_fold = True

    def kernel(self, store: graph.Store) -> Kernel:
        index = self._fuser.everywhere()
        target = self._fuser.element(store.target, index, writes=True)
        self._may_fold = target.bits >= 8  # only a map can put two results in one byte
        value = self._fuser.lower(store.value, index)
        return self._finish(target, value)

    def _fold(self, node: graph.Node, index: Index) -> Expr | None:
        if not self._may_fold or self._points > math.prod(node.shape):
            return None
        fuser, self._may_fold = self._fuser, False
        if isinstance(node, graph.Reduce):
            term = fuser.term(node.source, self._with_inner_loops(index, node.source.shape, node.axes))
            self._finish = partial(self._reduction, node.op, term)
        elif isinstance(node, graph.Scan) and (loop := self._scanned_loop(node, index)) is not None:
            self._finish = partial(self._scan, node.op, fuser.term(node.source, index), loop)
        elif isinstance(node, graph.Product):
            index = self._with_inner_loops(index, node.left.shape, node.axes)
            kind, sides = (ProductKernel, thin_and_wide) if self._is_thin(node) else (PanelKernel, panel_sides)
            left, right = (fuser.term(side, _broadcast(index, side.shape)) for side in sides(node))
            self._finish = partial(self._product, kind, left, right)
        else:
            self._may_fold = True
            return None
        return Folded(node.dtype)

    def _with_inner_loops(self, index: Index, shape: tuple[int, ...], axes: tuple[int, ...]) -> Index:
        return tuple(self._fuser.new_loop(shape[axis]) if axis in axes else entry for axis, entry in enumerate(index))

    def _scanned_loop(self, node: graph.Scan, index: Index) -> int | None:
        """The loop that runs along the scan's axis from its start, and along nothing else."""
        for loop in self._outer:
            uses = [axis for axis, entry in enumerate(index) if loop in dict(entry.steps)]
            if uses == [node.axis] and index[node.axis] == views.along(loop):
                return loop
        return None

    def _inner(self) -> range:
        return range(len(self._outer), len(self._fuser.sizes))

    def _map(self, target: Element, value: Expr) -> Kernel:
        nest = in_memory_order(self._fuser.nest(), target.counter)
        return MapKernel(*self._fuser.numbers(), nest, ((target, value),))

    def _reduction(self, op: graph.Op, term: Expr, target: Element, value: Expr) -> Kernel:
        fuser = self._fuser
        lead = leading_counter(fuser.nest(), term)
        outer, inner = (in_memory_order(fuser.nest(loops), lead) for loops in (self._outer, self._inner()))
        return ReduceKernel(*fuser.numbers(), outer, target, value, inner, op, term)

    def _scan(self, op: graph.Op, term: Expr, loop: int, target: Element, value: Expr) -> Kernel:
        fuser = self._fuser
        outer = in_memory_order(fuser.nest([other for other in self._outer if other != loop]), target.counter)
        return ScanKernel(*fuser.numbers(), outer, target, value, fuser.nest([loop]), op, term)

    def _product(self, kind: type[ProductKernel], left: Expr, right: Expr, target: Element, value: Expr) -> Kernel:
        fuser = self._fuser
        lead, loops = leading_counter(fuser.nest(), right), fuser.nest(self._outer)
        rows = tuple(axis for axis in loops if not any(axis.strides[c] for c in counters_of(right)))
        others = [axis for axis in loops if axis not in rows]
        batch = tuple(axis for axis in others if any(axis.strides[c] for c in counters_of(left)))
        columns = tuple(axis for axis in others if axis not in batch)
        nests = (in_memory_order(nest, lead) for nest in (batch, columns, fuser.nest(self._inner())))
        batch, columns, inner = nests
        return kind(*fuser.numbers(), batch, target, value, merge_axes(rows), columns, inner, left, right)


def _broadcast(index: Index, shape: tuple[int, ...]) -> Index:
    return tuple(entry if size > 1 else Affine() for entry, size in zip(index, shape, strict=True))
