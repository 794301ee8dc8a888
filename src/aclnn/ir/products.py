"""The two ways to multiply matrices: a kernel of our own for few rows, and BLAS for the rest."""

import math

from aclnn.ir import graph, views
from aclnn.ir.graph import Node, Op, Product, Strided

_FEW_ROWS = 8
_FEW_ROWS_OF_LONG_SUMS = 32  # BLAS would spend most of its time repacking the wide side
_FEW_ROWS_WHEN_CONVERTED = 64  # and would need it written out first
_LONG_SUM = 256
_LITTLE_WORK = 1 << 17


def _own_axes(side: Node, other: Node) -> list[int]:
    return [axis for axis, size in enumerate(side.shape) if size > 1 and other.shape[axis] == 1]


def _count(node: Node, axes: list[int] | tuple[int, ...]) -> int:
    return math.prod(node.shape[axis] for axis in axes)


def _by_size(product: Product) -> tuple[Node, Node]:
    left, right = product.left, product.right
    return (left, right) if math.prod(left.shape) <= math.prod(right.shape) else (right, left)


def is_thin(product: Product) -> bool:
    thin, wide = _by_size(product)
    rows, length = _count(thin, _own_axes(thin, wide)), _count(thin, product.axes)
    if rows <= _FEW_ROWS or math.prod(product.shape) * length <= _LITTLE_WORK:
        return True
    source = _memory_behind(wide)
    is_along_memory = source is not None and source.strides[product.axes[-1]] == 1  # else our kernel is half as quick
    most = _FEW_ROWS_OF_LONG_SUMS if isinstance(wide, Strided) else _FEW_ROWS_WHEN_CONVERTED
    return length >= _LONG_SUM and rows <= (most if is_along_memory else most // 3)


def thin_and_wide(product: Product) -> tuple[Node, Node]:
    """The thin side is read again for every column, so it is first made plain, with the summed axes last."""
    thin, wide = _by_size(product)
    if isinstance(thin, Strided) and thin.strides[product.axes[-1]] == 1:
        return thin, wide
    order = [axis for axis in range(len(thin.shape)) if axis not in product.axes] + list(product.axes)
    return views.permute(views.stored(views.permute(thin, order)), _inverse(order)), wide


def as_library_call(product: Product) -> Node:
    left, right = product.left, product.right
    rows, columns, summed = _own_axes(left, right), _own_axes(right, left), list(product.axes)
    if rows and columns and rows[-1] > columns[-1]:  # so that the result comes out in the order of the axes
        left, right, rows, columns = right, left, columns, rows
    batch = [axis for axis in range(len(product.shape)) if axis not in (*rows, *columns, *summed)]
    a, b = _as_matrices(left, batch + columns, rows, summed), _as_matrices(right, batch + rows, summed, columns)
    call = graph.Call(product.dtype, (*a.shape[:-1], b.shape[-1]), graph.Routine.MATMUL, (a, b))
    order = batch + rows + columns + summed
    return views.permute(views.reshape(call, tuple(product.shape[axis] for axis in order)), _inverse(order))


def _as_matrices(side: Node, batch: list[int], rows: list[int], columns: list[int]) -> Strided:
    """In place where BLAS can read it so. Else a copy, turned whichever way is the quicker to make."""
    leading = tuple(side.shape[axis] for axis in batch if side.shape[axis] > 1)
    shape = (*leading, _count(side, rows), _count(side, columns))
    if isinstance(side, Strided):
        matrices = views.reshaped_in_place(views.permute(side, batch + rows + columns), shape)
        if matrices and _suits_blas(matrices):
            return matrices
    source = _memory_behind(side)
    if source and rows and columns and 0 < abs(source.strides[rows[-1]]) < abs(source.strides[columns[-1]]):
        turned = _dense(side, batch + columns + rows, (*leading, shape[-1], shape[-2]))
        return views.permute(turned, [*range(len(leading)), len(leading) + 1, len(leading)])
    return _dense(side, batch + rows + columns, shape)


def _dense(node: Node, order: list[int], shape: tuple[int, ...]) -> Strided:
    reshaped = views.reshaped_in_place(views.stored(views.permute(node, order)), shape)
    assert reshaped
    return reshaped


def _suits_blas(matrices: Strided) -> bool:
    (height, width), (down, across) = matrices.shape[-2:], matrices.strides[-2:]
    return (across == 1 and down >= width) or (down == 1 and across >= height)


def _memory_behind(node: Node) -> Strided | None:
    """The first memory that an elementwise node reads, as the node sees it."""
    if isinstance(node, graph.View):
        source = _memory_behind(node.source)
        return source and views.view(source, node.shape, node.index)
    if isinstance(node, graph.Map):
        return _memory_behind(node.operands[-1 if node.op is Op.SELECT else 0])
    return node if isinstance(node, Strided) else None


def _inverse(order: list[int]) -> list[int]:
    return sorted(range(len(order)), key=order.__getitem__)
