"""Other ways to index a node. A view of memory is again plain strides; any other is resolved by fusion."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import TypeVar, cast

from aclnn.core.spec import Shape, row_major
from aclnn.ir.graph import Affine, Constant, Map, Node, Number, Strided, Temporary, View

Viewed = TypeVar("Viewed", Strided, Node)


def along(axis: int, step: int = 1, start: int = 0) -> Affine:
    return Affine(start, ((axis, step),))


def combined(index: Iterable[Affine], weights: Iterable[int], start: int = 0) -> Affine:
    """The weighted sum of indices."""
    steps: dict[int, int] = {}
    for entry, weight in zip(index, weights, strict=True):
        start += entry.start * weight
        for axis, step in entry.steps:
            steps[axis] = steps.get(axis, 0) + step * weight
    return Affine(start, tuple(sorted((axis, step) for axis, step in steps.items() if step)))


def view(node: Viewed, shape: Shape, index: Sequence[Affine]) -> Viewed:
    """Every view is made here, which is what keeps generated code inside the memory that was checked."""
    index = [Affine(start, tuple(pair for pair in steps if shape[pair[0]] > 1)) for start, steps in index]
    assert all(size >= 0 for size in shape)
    for size, (start, steps) in zip(node.shape, index, strict=True):
        spans = [step * (shape[axis] - 1) for axis, step in steps]
        low, high = start + sum(min(span, 0) for span in spans), start + sum(max(span, 0) for span in spans)
        assert 0 in shape or 0 <= low <= high < size, f"a view leaves its source of shape {node.shape}"
    if isinstance(node, Strided):
        start, steps = combined(index, node.strides, node.start)
        strides = dict(steps)
        return replace(node, shape=shape, strides=tuple(strides.get(i, 0) for i in range(len(shape))), start=start)
    if isinstance(node, Constant | Number):
        return cast(Viewed, replace(node, shape=shape))
    return cast(Viewed, View(node.dtype, shape, node, tuple(index)))


def broadcast(node: Viewed, shape: Shape) -> Viewed:
    if node.shape == shape:
        return node
    added = len(shape) - len(node.shape)
    assert all(size in (1, wanted) for size, wanted in zip(node.shape, shape[added:], strict=True))
    return view(node, shape, [Affine() if size == 1 else along(added + i) for i, size in enumerate(node.shape)])


def first_element(node: Node, shape: Shape) -> Node:
    """The first element of `node`, repeated to fill `shape`."""
    return view(node, shape, [Affine()] * len(node.shape))


def repeat_along(node: Viewed, shape: Shape, new_axes: Sequence[int]) -> Viewed:
    """`node` repeated along the axes `new_axes` of `shape`."""
    return view(node, shape, [along(axis) for axis in range(len(shape)) if axis not in new_axes])


def permute(node: Viewed, order: Sequence[int]) -> Viewed:
    if list(order) == list(range(len(node.shape))):
        return node
    shape = tuple(node.shape[axis] for axis in order)
    return view(node, shape, [along(list(order).index(axis)) for axis in range(len(node.shape))])


def box(node: Viewed, corner: Shape, shape: Shape) -> Viewed:
    return view(node, shape, [along(axis, 1, start) for axis, start in enumerate(corner)])


def stored(node: Node) -> Strided:
    """A dense copy. Elements of 4 bits get a byte each, so that any pass can write them and any view read them."""
    return Strided(node.dtype, node.shape, Temporary(node), row_major(node.shape), unpacked=node.dtype.bits < 8)


def in_memory(node: Node) -> Strided:
    return node if isinstance(node, Strided) else stored(node)


def reshape(node: Node, shape: Shape) -> Node:
    """Goes through a copy where no view will do."""
    return reshaped_in_place(node, shape) or replace(stored(node), shape=shape, strides=row_major(shape))


def reshaped_in_place(node: Viewed, shape: Shape) -> Viewed | None:
    assert math.prod(shape) == math.prod(node.shape), f"{node.shape} cannot become {shape}"
    if node.shape == shape:
        return node
    if 0 in shape or isinstance(node, Constant | Number):
        return view(node, shape, [Affine()] * len(node.shape))
    if isinstance(node, Strided):
        node = _with_fewest_axes(node)
    if (index := _splitting(node.shape, shape)) is not None:
        return view(node, shape, index)
    if isinstance(node, Map) and len(node.operands) == 1 and (operand := reshaped_in_place(node.operands[0], shape)):
        return cast(Viewed, Map(node.dtype, shape, node.op, (operand,)))
    return None


def _with_fewest_axes(node: Strided) -> Strided:
    shape: list[int] = []
    strides: list[int] = []
    for size, stride in zip(node.shape, node.strides, strict=True):
        if size > 1 and shape and strides[-1] == size * stride:
            shape[-1], strides[-1] = shape[-1] * size, stride
        elif size > 1:
            shape.append(size)
            strides.append(stride)
    return replace(node, shape=tuple(shape), strides=tuple(strides))


def _splitting(old: Shape, new: Shape) -> list[Affine] | None:
    """The index into `old`, if each of its axes becomes whole axes of `new`."""
    index, axis = [], 0
    for rest in old:
        steps = []
        while rest > 1:
            if rest % new[axis]:
                return None
            rest //= new[axis]
            steps.append((axis, rest))
            axis += 1
        index.append(Affine(0, tuple(steps)))
    return index
