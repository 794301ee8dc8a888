"""Functions of `Array`s that join, pick, multiply out, sort and solve."""

import itertools
import math
import struct
from collections.abc import Sequence
from dataclasses import replace

from aclnn.core.dtypes import DType
from aclnn.core.spec import Shape, broadcast_shapes, resized
from aclnn.core.symbolic.symbols import opaque_call
from aclnn.ir import graph, views
from aclnn.ir.array import Array, full
from aclnn.ir.graph import Op, Routine


def integers(values: Sequence[int]) -> Array:
    """An INT64 vector of numbers that phase 1 knows."""
    table = graph.Table(opaque_call(struct.pack, f"{len(values)}q", *values))
    return Array(graph.Strided(DType.INT64, (len(values),), table, (1,)))


def concatenate(parts: Sequence[Array], axis: int) -> Array:
    """Each part is written straight to its place. Where more is computed from the whole, that is a copy first."""
    first = parts[0]
    axis %= first.rank
    assert all(part.dtype is first.dtype for part in parts)
    assert all(resized(part.shape, axis, 0) == resized(first.shape, axis, 0) for part in parts)
    *starts, total = itertools.accumulate((part.shape[axis] for part in parts), initial=0)
    corners = [resized((0,) * first.rank, axis, start) for start in starts]
    boxes = tuple((corner, part.node) for corner, part in zip(corners, parts, strict=True) if part.size)
    if len(boxes) == 1:
        return Array(boxes[0][1])
    return Array(graph.Pieces(first.dtype, resized(first.shape, axis, total), boxes))


def padded(x: Array, axis: int, before: int, after: int, value: complex = 0) -> Array:
    axis %= x.rank
    ahead, behind = (full(resized(x.shape, axis, size), value, x.dtype) for size in (before, after))
    return concatenate([ahead, x, behind], axis)


def gather(table: Array, axis: int, indices: Array) -> Array:
    """As `numpy.take_along_axis`, but indices are clamped. The other axes broadcast."""
    axis %= table.rank
    shape = _picked_shape(table.shape, axis, indices.shape)
    rows = views.broadcast(views.in_memory(table.node), resized(shape, axis, table.shape[axis]))
    if table.shape[axis] == 0:  # any index at all is a fault, which the index check reports
        return full(shape, 0, table.dtype)
    return Array(graph.Gather(table.dtype, shape, rows, axis, views.broadcast(indices.node, shape)))


def take(table: Array, axis: int, indices: Array) -> Array:
    """As `numpy.take`: the axes of `indices` stand in for `axis`."""
    axis %= table.rank
    before, rows, after = table.shape[:axis], table.shape[axis], table.shape[axis + 1 :]
    picks = indices.reshape((1,) * len(before) + (indices.shape or (1,)) + (1,) * len(after))
    spread = Array(views.in_memory(table.node)).reshape((*before, rows, *(1,) * (indices.rank - 1), *after))
    return gather(spread, axis, picks).reshape(before + indices.shape + after)


def picked_matrices(table: Array, indices: Array) -> Array:
    """`take` along the first axis by a vector, for a product's side with that axis as its batch."""
    picks = indices.reshape(indices.shape + (1,) * (table.rank - 1))
    node = gather(table, 0, picks).node
    return Array(replace(node, is_of_matrices=True) if isinstance(node, graph.Gather) else node)


def scatter(
    background: Array, axis: int, indices: Array, values: Array, op: Op | None = None, *, keep: Array | None = None
) -> Array:
    """The reverse of `gather`. `indices` and `values` broadcast, and may fill just the front of the other axes.

    Where `keep` is false, nothing is put.
    """
    shape = broadcast_shapes(indices.shape, values.shape)
    assert shape is not None and len(shape) == background.rank and values.dtype is background.dtype
    if 0 in shape or background.size == 0:
        return background
    where, what = (views.broadcast(array.node, shape) for array in (indices, values))
    kept, axis = None if keep is None else views.broadcast(keep.node, shape), axis % len(shape)
    return Array(graph.Scatter(background.dtype, background.shape, background.node, axis, where, what, op, kept))


def compacted(values: Array, keep: Array) -> Array:
    """A vector as long as `values` is large: those where `keep` holds, in row-major order, and then zeros."""
    return Array(graph.Compact(values.dtype, (values.size,), (values.node,), keep.broadcast_to(values.shape).node))


def contract(left: Array, right: Array, axes: Sequence[int]) -> Array:
    """The sum of `left * right` over `axes`, which keep size 1. Both have one rank, and are FLOAT, DOUBLE or INT32.

    Give an axis size 1 on the side that does not vary along it: that is what makes this a matrix product.
    INT32 sides are multiplied fastest where they are conversions of INT8 or INT4.
    """
    assert left.rank == right.rank and left.dtype is right.dtype
    assert left.dtype in (DType.FLOAT, DType.DOUBLE, DType.INT32)
    axes = sorted(axis % left.rank for axis in axes)
    whole = broadcast_shapes(left.shape, right.shape)
    assert whole is not None and all(left.shape[axis] == right.shape[axis] for axis in axes)
    shape = tuple(1 if axis in axes else size for axis, size in enumerate(whole))
    if 0 in whole:
        return full(shape, 0, left.dtype)
    summed = tuple(axis for axis in axes if whole[axis] > 1)
    return Array(graph.Product(left.dtype, shape, left.node, right.node, summed)) if summed else left * right


def matmul(left: Array, right: Array) -> Array:
    """Of the last two axes. Those before them broadcast."""
    rank = max(left.rank, right.rank)
    left, right = (x.reshape((1,) * (rank - x.rank) + x.shape) for x in (left, right))
    return contract(left.unsqueezed(-2), right.moved(-2, -1).unsqueezed(-3), [-1]).squeezed(-1)


def argsort(x: Array) -> Array:
    """Along the last axis, as INT64: ascending and stable, with NaN last."""
    return Array(graph.Call(DType.INT64, x.shape, Routine.ARGSORT, (views.in_memory(x.node),)))


def solve_lower(a: Array, b: Array) -> Array:
    """`x` from `a @ x = b`, reading only the lower triangle of `a`. The axes before the last two broadcast."""
    batch = broadcast_shapes(a.shape[:-2], b.shape[:-2])
    assert batch is not None and a.dtype is b.dtype and a.shape[-2:] == (b.shape[-2],) * 2
    operands = tuple(views.broadcast(views.in_memory(x.node), batch + x.shape[-2:]) for x in (a, b))
    return Array(graph.Call(a.dtype, batch + b.shape[-2:], Routine.SOLVE_LOWER, operands))


def factorise(routine: Routine, x: Array, *shapes: Shape) -> list[Array]:
    """The routine's results for each matrix in `x`. `shapes` are those for one matrix, and none is empty."""
    batch, ends = x.shape[:-2], [0, *itertools.accumulate(math.prod(shape) for shape in shapes)]
    packed = Array(graph.Call(x.dtype, (*batch, ends[-1]), routine, (views.in_memory(x.node),))).stored()
    return [packed.sliced(-1, *ends[place : place + 2]).reshape(batch + shape) for place, shape in enumerate(shapes)]


def _picked_shape(table: Shape, axis: int, indices: Shape) -> Shape:
    shape = broadcast_shapes(resized(table, axis, 1), indices)
    assert shape is not None and len(shape) == len(table)
    return shape
