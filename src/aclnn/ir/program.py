"""Turns a call's stores into passes, and places the temporaries between them."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import NamedTuple

from aclnn.core.spec import row_major
from aclnn.ir import fusion, graph, products, views
from aclnn.ir.composites.node import Offers
from aclnn.ir.composites.resolution import resolved
from aclnn.ir.fuser import access_to
from aclnn.ir.kernels import GuardKernel, LibraryCall, Pass, TunedPass
from aclnn.ir.row_fusion import fuse_rows

_ALIGNMENT = 64


class Program(NamedTuple):
    """The first slots are the call's tensors. Each further one is constant bytes, or an offset into the arena."""

    guards: tuple[GuardKernel, ...]
    passes: tuple[Pass, ...]
    own_slots: tuple[bytes | int, ...]
    arena_bytes: int


def make_program(
    stores: Sequence[graph.Store],
    checks: Sequence[graph.IndexCheck],
    tensors: int,
    is_thin: Callable[[graph.Product], bool] = products.is_thin,
    offers: Offers | None = None,
) -> Program:
    """A product for which `is_thin` becomes a kernel, and any other a library call. `offers` are the back end's."""
    builder = _Builder(tensors, is_thin)
    guards = tuple(fusion.fuse_guard(builder, check) for check in checks)
    builder.add_all(resolved(stores, offers or {}))
    return Program(guards, tuple(builder.passes), *_placed(builder.own, builder.passes, tensors))


class _Builder:
    def __init__(self, tensors: int, is_thin: Callable[[graph.Product], bool]) -> None:
        self.passes: list[Pass] = []
        self.own: list[bytes | int] = []  # constant bytes, or the size of a temporary
        self._tensors, self._is_thin = tensors, is_thin
        self._slots: dict[graph.Temporary | graph.Table, int] = {}
        self._copies: dict[graph.Node, graph.Strided] = {}

    def slot_of(self, node: graph.Strided) -> int:
        base = node.base
        if isinstance(base, int):
            return base
        if base not in self._slots:
            self._slots[base] = self._tensors + len(self.own)
            if isinstance(base, graph.Table):
                self.own.append(base.content)
            else:
                self.add_all([graph.Store(self._new_temporary(base.value), base.value)])
        return self._slots[base]

    def _new_temporary(self, like: graph.Node) -> graph.Strided:
        self.own.append(math.prod(like.shape) * max(like.dtype.bits, 8) // 8)
        return graph.Strided(like.dtype, like.shape, self._tensors + len(self.own) - 1, row_major(like.shape))

    def copy_of(self, node: graph.Node) -> graph.Strided:
        if node not in self._copies:
            copy = views.stored(node)
            self._copies[node] = replace(copy, base=self.slot_of(copy))
        return self._copies[node]

    def has_copy(self, node: graph.Node) -> bool:
        return node in self._copies

    def add_all(self, stores: Sequence[graph.Store]) -> None:
        pending = [store for store in stores if 0 not in store.target.shape]
        while pending:
            if fused := fuse_rows(self, pending):
                self.passes.append(fused[0])
            else:
                self._add(*pending[0])
            del pending[: fused[1] if fused else 1]

    def _add(self, target: graph.Strided, value: graph.Node) -> None:
        if _is_same_memory(target, value):
            return
        if isinstance(value, graph.Compact):
            self.passes.append(fusion.fuse_compaction(self, target, value))
        elif self.has_copy(value):
            self._add(target, self.copy_of(value))
        elif isinstance(value, graph.Pieces):
            for corner, box in value.boxes:
                self.add_all([graph.Store(views.box(target, corner, box.shape), box)])
        elif isinstance(value, graph.Scatter):
            self.add_all([graph.Store(target, value.background)])
            self.passes.append(fusion.fuse_scatter(self, target, value))
        elif isinstance(value, graph.Product) and not self._is_thin(value):
            self._add(target, products.as_library_call(value))
        elif isinstance(value, graph.View) and (unviewed := _through_view(target, value)):
            self.add_all([unviewed])
        elif isinstance(value, graph.Call) and _is_dense(target):
            reads = [access_to(self, operand) for operand in value.operands]
            self.passes.append(LibraryCall((*reads, access_to(self, target, writes=True)), value.routine))
        elif isinstance(value, graph.Tuned) and _is_dense(target):
            self._add_tuned(target, value)
        else:
            self.passes.append(fusion.fuse(self, graph.Store(target, value), self._is_thin))

    def _add_tuned(self, target: graph.Strided, value: graph.Tuned) -> None:
        """The other results of the call go to temporaries, where their users find them."""
        accesses = [access_to(self, operand) for operand in value.call.operands]
        for result in value.call.results:
            place = target if result is value else self._new_temporary(result)
            accesses.append(access_to(self, place, writes=True))
            if result is not value:
                self._copies[result] = place
        self.passes.append(TunedPass(tuple(accesses), value.call.settings))


def _is_dense(node: graph.Strided) -> bool:
    pairs = zip(node.shape, node.strides, row_major(node.shape), strict=True)
    return all(size == 1 or stride == dense for size, stride, dense in pairs)


def _is_same_memory(target: graph.Strided, value: graph.Node) -> bool:
    if not isinstance(value, graph.Strided) or (value.base, value.start) != (target.base, target.start):
        return False
    return all(n == 1 or a == b for n, a, b in zip(target.shape, target.strides, value.strides, strict=True))


def _through_view(target: graph.Strided, view: graph.View) -> graph.Store | None:
    """The same store without the view, where that only reorders the elements of something that writes by itself."""
    source = view.source
    while isinstance(source, graph.View):
        source = source.source
    if not isinstance(source, graph.Pieces | graph.Scatter | graph.Product | graph.Call):
        return None
    moving = [axis for axis, size in enumerate(view.shape) if size > 1]
    order = [axis for entry in view.index for axis, _ in sorted(entry.steps, key=lambda pair: -pair[1])]
    if sorted(order) != moving or math.prod(view.shape) != math.prod(view.source.shape):
        return None
    ordered = views.permute(target, order + [axis for axis in range(len(view.shape)) if axis not in order])
    is_plain = all(_counts_through(entry, view.shape) for entry in view.index)
    reshaped = views.reshaped_in_place(ordered, view.source.shape) if is_plain else None
    return graph.Store(reshaped, view.source) if reshaped else None


def _counts_through(entry: graph.Affine, shape: tuple[int, ...]) -> bool:
    """Whether the index takes each value from 0 on once."""
    expected = 1
    for axis, step in sorted(entry.steps, key=lambda pair: pair[1]):
        if step != expected:
            return False
        expected *= shape[axis]
    return entry.start == 0


def _placed(own: list[bytes | int], passes: list[Pass], tensors: int) -> tuple[tuple[bytes | int, ...], int]:
    """Each temporary goes in the lowest gap that is free from its first pass to its last."""
    lives: dict[int, list[int]] = {}
    for number, each in enumerate(passes):
        for access in each.accesses:
            if access and access.slot >= tensors:
                lives.setdefault(access.slot - tensors, []).append(number)
    places = [entry if isinstance(entry, bytes) else 0 for entry in own]
    alive: list[tuple[int, int, int]] = []  # start, end and last pass
    total = 0
    for slot, uses in lives.items():
        if isinstance(size := own[slot], bytes):
            continue
        alive, start = sorted(entry for entry in alive if entry[2] >= uses[0]), 0
        for taken, end, _ in alive:
            if start + size <= taken:
                break
            start = end
        places[slot] = start
        alive.append((start, start + size + -size % _ALIGNMENT, uses[-1]))
        total = max(total, start + size)
    return tuple(places), total
