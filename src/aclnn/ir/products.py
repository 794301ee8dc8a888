"""The two ways to multiply matrices: one for few rows, which reads the wide side once, and one through panels."""

import math
from collections.abc import Iterable
from dataclasses import replace

from aclnn.core.dtypes import DType
from aclnn.ir import graph, views
from aclnn.ir.graph import Node, Op, Product, Strided

_FEW_ROWS, _FEW_ROWS_ACROSS = 8, 4
_FEW_ROWS_OF_INTEGERS = 2  # only panels multiply several bytes at once
_FEW_ROWS_OF_LONG_SUMS = 12  # most of the time would go on turning the wide side for the panels
_LONG_SUM = 256
_LITTLE_WORK = 1 << 17
_BEYOND_MEMORY = 1 << 48  # elements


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
    if math.prod(product.shape) * length <= _LITTLE_WORK:
        return True
    if rows > 1 and _has_overlapping_rows(wide):
        return False
    if product.dtype is DType.INT32:
        return rows <= _FEW_ROWS_OF_INTEGERS
    source = memory_behind(wide)
    if source is None or source.strides[product.axes[-1]] != 1:
        return rows <= _FEW_ROWS_ACROSS
    return rows <= (_FEW_ROWS_OF_LONG_SUMS if length >= _LONG_SUM else _FEW_ROWS)


def _has_overlapping_rows(side: Node) -> bool:
    """As a convolution's patches do."""
    if isinstance(side, graph.View):
        moving = {axis for entry in side.index for axis, _ in entry.steps}
        return _count(side, tuple(moving)) >= 2 * math.prod(side.source.shape) or _has_overlapping_rows(side.source)
    return isinstance(side, Strided) and rereads(zip(side.shape, side.strides, strict=True))


def rereads(axes: Iterable[tuple[int, int]]) -> bool:
    """Whether loops of these sizes and strides visit each place twice or more, on average. Broadcasts do not count."""
    moving = [(size, abs(stride)) for size, stride in axes if stride]
    return math.prod(size for size, _ in moving) >= 2 * (sum((size - 1) * stride for size, stride in moving) + 1)


def thin_and_wide(product: Product) -> tuple[Node, Node]:
    """The thin side is read again for every column, so it is first made plain, with the summed axes last."""
    thin, wide = _by_size(product)
    if isinstance(thin, Strided) and thin.strides[product.axes[-1]] == 1:
        return thin, wide
    order = [axis for axis in range(len(thin.shape)) if axis not in product.axes] + list(product.axes)
    return views.permute(views.stored(views.permute(thin, order)), _inverse(order)), wide


def panel_sides(product: Product) -> tuple[Node, Node]:
    """A side may be a broadcast of any size. A card runs out of memory on that, which beats running for years."""
    left, right = (views.stored(x) if math.prod(x.shape) > _BEYOND_MEMORY else x for x in (product.left, product.right))
    return left, right


def memory_behind(node: Node) -> Strided | None:
    """The first memory that an elementwise node reads, as the node sees it."""
    if isinstance(node, graph.View):
        source = memory_behind(node.source)
        return source and views.view(source, node.shape, node.index)
    if isinstance(node, graph.Map):
        return memory_behind(node.operands[-1 if node.op is Op.SELECT else 0])
    if isinstance(node, graph.Gather) and node.is_of_matrices:
        return replace(node.table, shape=node.shape)
    return node if isinstance(node, Strided) else None


def _inverse(order: list[int]) -> list[int]:
    return sorted(range(len(order)), key=order.__getitem__)
