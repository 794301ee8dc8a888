"""Makes one kernel of several reductions over a row and the stores that use them, as in a softmax or a norm."""

import math
from collections.abc import Iterator, Sequence

from aclnn.ir import graph
from aclnn.ir.expressions import Element, Expr, Folded
from aclnn.ir.fuser import Fuser, Index, Storage
from aclnn.ir.graph import Affine, Op
from aclnn.ir.kernels import RowKernel, in_memory_order, leading_counter, points_in

_SMALL = 1 << 14  # points below which only the number of launches matters
_SHORTEST_RUN = 12
_LONGEST_ROW = 1 << 20  # beyond which a sum is better made in parts
_LONGEST_LONE_ROW = 1 << 17  # beyond which a few rows are worth sharing among threads


def fuse_rows(storage: Storage, stores: Sequence[graph.Store]) -> tuple[RowKernel, int] | None:
    """A kernel for the first store and some that follow it, with their count. None if separate ones do better."""
    first = stores[0].value
    reductions = list(_reductions(storage, first, set()))
    if not reductions:
        return None
    model = reductions[0]
    shapes = model.source.shape, model.shape
    if first.shape not in shapes or (len(reductions) == 1 and first.shape == model.shape):
        return None
    count = next((n for n, store in enumerate(stores) if not _fits(store, shapes)), len(stores))
    kernel = _kernel(storage, model, stores[:count]) if count else None
    return (kernel, count) if kernel and _pays(kernel) else None


def _fits(store: graph.Store, shapes: Sequence[tuple[int, ...]]) -> bool:
    return store.value.shape in shapes and store.target.dtype.bits >= 8


def _reductions(storage: Storage, node: graph.Node, seen: set[graph.Node]) -> Iterator[graph.Reduce]:
    if node in seen or storage.has_copy(node):
        return
    seen.add(node)
    if isinstance(node, graph.Reduce):
        yield node
    if isinstance(node, graph.Reduce | graph.View):
        yield from _reductions(storage, node.source, seen)
    elif isinstance(node, graph.Map):
        for operand in node.operands:
            yield from _reductions(storage, operand, seen)


def _kernel(storage: Storage, model: graph.Reduce, stores: Sequence[graph.Store]) -> RowKernel | None:
    fuser = Fuser(storage, model.source.shape)
    whole = fuser.everywhere()
    row = tuple(Affine() if axis in model.axes else entry for axis, entry in enumerate(whole))
    folds: list[tuple[Op, Expr]] = []

    def fold(node: graph.Node, index: Index) -> Expr | None:
        if not isinstance(node, graph.Reduce) or (node.source.shape, node.axes) != (model.source.shape, model.axes):
            return None
        if index != row:
            return None
        folds.append((node.op, fuser.term(node.source, whole)))
        return Folded(node.dtype, len(folds) - 1)

    fuser.fold = fold
    made: dict[Index, list[tuple[Element, Expr]]] = {whole: [], row: []}
    for target, value in stores:
        index = row if value.shape == model.shape else whole
        made[index].append((fuser.element(target, index, writes=True), fuser.lower(value, index)))
    if not folds:
        return None
    lead = leading_counter(fuser.nest(), folds[0][1])
    outer = in_memory_order(fuser.nest([axis for axis in range(len(whole)) if axis not in model.axes]), lead)
    inner = in_memory_order(fuser.nest(model.axes), lead)
    return RowKernel(*fuser.numbers(), outer, inner, tuple(folds), tuple(made[whole]), tuple(made[row]))


def _pays(kernel: RowKernel) -> bool:
    rows, length = points_in(kernel.nest), points_in(kernel.inner)
    if rows * length < _SMALL:
        return True
    run, lead = kernel.inner[-1], leading_counter(kernel.nest + kernel.inner, kernel.folds[0][1])
    is_along_memory = abs(run.strides[lead]) <= min(
        (abs(axis.strides[lead]) or math.inf for axis in kernel.nest), default=math.inf
    )
    return (
        is_along_memory and run.size >= _SHORTEST_RUN and length <= (_LONGEST_ROW if rows >= 8 else _LONGEST_LONE_ROW)
    )
