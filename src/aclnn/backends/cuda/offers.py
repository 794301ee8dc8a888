"""What the GPU takes whole: sorting, and the products that go to cuBLAS. This loads neither LLVM nor the driver."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from aclnn.core.dtypes import DType, dtypes
from aclnn.core.spec import Shape
from aclnn.ir import graph, views
from aclnn.ir.composites.node import Offers, Tuning
from aclnn.ir.composites.sorting import Sort, TopK
from aclnn.ir.graph import Node, Op, Strided
from aclnn.ir.products import memory_behind

_RANKED = dtypes("FLOAT16 BF16 FLOAT DOUBLE INT8 INT16 INT32 INT64 UINT8 UINT16 UINT32 UINT64")
_HALVES = DType.FLOAT16, DType.BF16
LEAST_WORK = 1 << 18  # multiplications
_FEWEST_TERMS, _WORTH_A_COPY = 8, 16  # the latter in uses of each element
_MOST_COPIED, _INT_LIMIT = 1 << 30, 1 << 31
BYTES_IN_A_WORD = 4
"""cuBLAS multiplies INT8 only in whole, aligned words."""


class Ordering(NamedTuple):
    axis: int
    descending: bool


class Gemm(NamedTuple):
    """The operands are [batch, rows, terms] and [batch, columns, terms], and the result [batch, rows, columns]."""

    summed_in: DType


def _ordering(node: Sort | TopK) -> Tuning | None:
    if node.keys.dtype not in _RANKED or node.keys.size == 0:
        return None
    return Tuning((views.in_memory(node.keys.node),), Ordering(node.axis % node.keys.rank, node.descending))


OFFERS: Offers = dict.fromkeys((Sort, TopK), _ordering)


def lead_of(shape: Shape, strides: Shape) -> int | None:
    """How far apart the rows of the last two axes lie, if each is a plain run and they follow each other."""
    (rows, columns), (down, across) = shape[-2:], strides[-2:]
    lead = down if rows > 1 else columns
    return lead if (across == 1 or columns == 1) and columns <= lead < _INT_LIMIT else None


def with_cublas(node: Node) -> Node:
    """The same values, from cuBLAS if the node is a large product, or rounds one to the dtype of its sides."""
    if isinstance(node, graph.Product):
        return _as_gemm(node) or node
    if isinstance(node, graph.Map) and node.op is Op.CONVERT and node.dtype in _HALVES:
        return _rounded(node.operands[0], node.dtype) or node
    return node


def _gemm(sides: Sequence[Node], summed_in: DType, dtype: DType) -> Node:
    call = graph.TunedCall(tuple(sides), Gemm(summed_in), [])
    call.results.append(graph.Tuned(dtype, (*sides[0].shape[:2], sides[1].shape[1]), call))
    return call.results[0]


def _rounded(node: Node, dtype: DType) -> Node | None:
    if isinstance(node, graph.View) and math.prod(node.shape) == math.prod(node.source.shape):
        source = _rounded(node.source, dtype)
        return source and views.view(source, node.shape, node.index)
    if isinstance(node, graph.Tuned) and isinstance(node.call.settings, Gemm) and node.call.operands[0].dtype is dtype:
        return _gemm(node.call.operands, node.dtype, dtype)
    return None


def _before_widening(node: Node) -> Node:
    if isinstance(node, graph.View):
        return views.view(_before_widening(node.source), node.shape, node.index)
    if isinstance(node, graph.Map) and node.op is Op.CONVERT:
        (source,) = node.operands
        if node.dtype is DType.INT32 and source.dtype is DType.INT4:
            return graph.convert(source, DType.INT8)
        if source.dtype in {DType.FLOAT: _HALVES, DType.INT32: (DType.INT8,)}.get(node.dtype, ()):
            return source
    return node


def _count(node: Node, axes: Sequence[int]) -> int:
    return math.prod(node.shape[axis] for axis in axes)


def _as_gemm(product: graph.Product) -> Node | None:
    left, right = _before_widening(product.left), _before_widening(product.right)
    if left.dtype is not right.dtype:
        left, right = product.left, product.right
    kept = [axis for axis, size in enumerate(product.shape) if size > 1]
    batch = [axis for axis in kept if left.shape[axis] == right.shape[axis]]
    rows, columns = ([axis for axis in kept if other.shape[axis] == 1] for other in (right, left))
    terms, is_integer = _count(left, product.axes), product.dtype is DType.INT32
    if not (rows and columns) or terms < _FEWEST_TERMS or math.prod(product.shape) * terms < LEAST_WORK:
        return None
    if rows[-1] > columns[-1]:
        left, right, rows, columns = right, left, columns, rows
    counts = [_count(product, axes) for axes in (batch, rows, columns)]
    if max(*counts, terms) >= _INT_LIMIT:
        return None
    if is_integer and (left.dtype is not DType.INT8 or terms % BYTES_IN_A_WORD or counts[2] % BYTES_IN_A_WORD):
        return None
    sides = [
        _plain(side, (batch, own, product.axes), uses)
        for side, own, uses in ((left, rows, counts[2]), (right, columns, counts[1]))
    ]
    if not (sides[0] and sides[1]):
        return None
    made, order = _gemm([sides[0], sides[1]], product.dtype, product.dtype), batch + rows + columns
    made = views.stored(made) if is_integer else made  # where it is aligned
    split = views.reshape(made, tuple(product.shape[axis] for axis in order))
    return views.view(split, product.shape, [views.along(axis) for axis in order])


def _plain(side: Node, groups: tuple[Sequence[int], ...], uses: int) -> Node | None:
    """With each group of axes as one: where it lies if cuBLAS can read that, or else a copy if that pays."""
    batch, own, summed = groups

    def ordered(*axes: int) -> Node:
        return views.permute(side, [*axes, *(axis for axis in range(len(side.shape)) if axis not in axes)])

    shape, is_bytes = tuple(_count(side, axes) for axes in groups), side.dtype is DType.INT8
    found = views.reshaped_in_place(ordered(*batch, *own, *summed), shape)
    if isinstance(found, Strided) and found.strides[0] >= 0:
        lead = lead_of(shape, found.strides)
        if is_bytes:
            if lead and not any(number % BYTES_IN_A_WORD for number in (lead, found.strides[0])):
                return found
        elif lead or lead_of(shape[:0:-1], found.strides[:0:-1]):
            return found
    if uses < _WORTH_A_COPY or math.prod(shape) > _MOST_COPIED:
        return None
    source = memory_behind(side)
    if source and source.strides[own[-1]] == 1 and not is_bytes:  # the copy follows its source through memory
        turned = views.reshape(views.stored(ordered(*batch, *summed, *own)), (shape[0], shape[2], shape[1]))
        return views.permute(turned, (0, 2, 1))
    return views.reshape(views.stored(ordered(*batch, *own, *summed)), shape)
