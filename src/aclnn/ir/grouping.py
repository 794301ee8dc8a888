"""Finds the stores that are worth making in one kernel: neighbours that share work or memory."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from aclnn.ir import graph

MOST_STORES = 8
"""In one kernel. With more, registers and prefetchers run out, and the code is seldom used again."""


class Needs(NamedTuple):
    """What a store touches for each of its points. What it broadcasts is cheap to read again, and is left out."""

    parts: set[object]  # nodes, and the bases of memory
    folds: list[graph.Node]  # those that a kernel of its own could end with this store


def needs_of(store: graph.Store) -> Needs:
    needs, pending = Needs({store.target.base}, []), [(store.value, True)]
    while pending:
        node, is_outermost = pending.pop()
        if isinstance(node, graph.Strided):
            if all(stride or size == 1 for size, stride in zip(node.shape, node.strides, strict=True)):
                needs.parts.add(node.base)
            continue
        if node in needs.parts or isinstance(node, graph.Constant | graph.Number) or _broadcasts(node):
            continue
        needs.parts.add(node)
        is_fold = isinstance(node, graph.Reduce | graph.Scan | graph.Product)
        if is_fold and is_outermost:
            needs.folds.append(node)
        pending += ((operand, is_outermost and not is_fold) for operand in _operands(node))
    return needs


def related(needs: Sequence[Needs]) -> int:
    """How many of these stores, from the first on, each share something with one before them."""
    shared = set(needs[0].parts)
    for count, each in enumerate(needs[1:], 1):
        if shared.isdisjoint(each.parts):
            return count
        shared |= each.parts
    return len(needs)


def _broadcasts(node: graph.Node) -> bool:
    return isinstance(node, graph.View) and math.prod(node.shape) > math.prod(node.source.shape)


def _operands(node: graph.Node) -> Sequence[graph.Node]:
    if isinstance(node, graph.Map):
        return node.operands
    if isinstance(node, graph.Gather):
        return [node.indices]
    return [node.source] if isinstance(node, graph.View | graph.Reduce) else ()
