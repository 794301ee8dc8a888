"""Turns a call's stores into passes, with temporaries between them."""

import math
from collections.abc import Callable, Container, Sequence
from dataclasses import replace
from typing import NamedTuple

from aclnn.core.spec import row_major
from aclnn.ir import fusion, graph, products, views
from aclnn.ir.arena import placed
from aclnn.ir.array import full
from aclnn.ir.composites.node import Offers, Substitute
from aclnn.ir.composites.resolution import resolved
from aclnn.ir.fuser import access_to
from aclnn.ir.grouping import MOST_STORES, Needs, needs_of, related
from aclnn.ir.kernels import CompactKernel, GuardKernel, LibraryCall, Pass
from aclnn.ir.overwrites import read_too_late
from aclnn.ir.row_fusion import fuse_rows

Place = Callable[[int, int], int]
"""Given a shrinking tensor's slot and the points that its compaction has counted, the address to write to."""

_WRITE_BY_THEMSELVES = (graph.Pieces, graph.Scatter, graph.Compact, graph.Product, graph.Call, graph.Tuned)


class Program(NamedTuple):
    """The first slots are the call's tensors. Each further one is constant bytes, or an offset into the arena."""

    guards: tuple[GuardKernel, ...]
    passes: tuple[Pass, ...]
    own_slots: tuple[bytes | int, ...]
    arena_bytes: int

    @property
    def shrinking(self) -> dict[int, int]:
        """By the number of each pass that shrinks a tensor, that tensor's slot."""
        kernels = ((n, each) for n, each in enumerate(self.passes) if isinstance(each, CompactKernel) and each.shrinks)
        return {number: access.slot for number, each in kernels if (access := each.accesses[each.target.counter])}


def make_program(
    stores: Sequence[graph.Store],
    checks: Sequence[graph.IndexCheck],
    tensors: int,
    is_thin: Callable[[graph.Product], bool] = products.is_thin,
    offers: Offers | None = None,
    substitute: Substitute | None = None,
) -> Program:
    """A product goes through panels unless `is_thin`. `offers` and `substitute` are the back end's."""
    stores = resolved(stores, offers or {}, substitute)
    held_back: Container[object] = ()
    while True:
        builder = _Builder(tensors, is_thin)
        guards = tuple(fusion.fuse_guard(builder, check) for check in checks)
        builder.add_holding_back(stores, held_back)
        if not (late := read_too_late(builder.passes, tensors)):
            return Program(guards, tuple(builder.passes), *placed(builder.own, builder.passes, tensors))
        held_back = range(tensors) if held_back else late  # holding some back may part others that shared a kernel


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
        return replace(views.stored(like), base=self._tensors + len(self.own) - 1)

    def copy_of(self, node: graph.Node) -> graph.Strided:
        if node not in self._copies:
            copy = views.stored(node)
            self._copies[node] = replace(copy, base=self.slot_of(copy))
        return self._copies[node]

    def has_copy(self, node: graph.Node) -> bool:
        return node in self._copies

    def add_holding_back(self, stores: Sequence[graph.Store], slots: Container[object]) -> None:
        """What goes to these slots waits in temporaries until everything has been read."""
        first, last = [], []
        for target, value in stores:
            if target.base in slots and not (isinstance(value, graph.Compact) and value.shrinks):
                last.append(graph.Store(target, temporary := self._new_temporary(value)))
                target = temporary
            first.append(graph.Store(target, value))
        self.add_all(first)
        self.add_all(last)

    def add_all(self, stores: Sequence[graph.Store]) -> None:
        stores = [store for store in stores if 0 not in store.target.shape and not _is_same_memory(*store)]
        needs = [needs_of(store) for store in stores] if len(stores) > 1 else []
        done = 0
        while done < len(stores):
            if needs and (count := self._add_tuned(stores[done : done + MOST_STORES])):
                done += count
                continue
            end = done + (related(needs[done : done + MOST_STORES]) if needs else 1)
            done += self._add_some(stores[done:end], needs[done:end])

    def _add_some(self, stores: Sequence[graph.Store], needs: Sequence[Needs]) -> int:
        """Adds the first, with those after it that can share its kernel, and gives their count."""
        bases = [target.base for target, _ in stores]
        stores = stores[: next((n for n, base in enumerate(bases) if base in bases[:n]), None)]  # they keep their order
        if fused := fuse_rows(self, stores):
            self.passes.append(fused[0])
            return fused[1]
        count = 0
        for (target, value), each in zip(stores, needs, strict=False):
            is_map = all(map(self.has_copy, each.folds)) and (self.has_copy(value) or not _writes_by_itself(value))
            if not is_map or target.shape != stores[0].target.shape or _is_packed(target):
                break
            count += 1
        if count > 1:
            self.passes.append(fusion.fuse_maps(self, stores[:count]))
            return count
        self._add(*stores[0])
        return 1

    def _add(self, target: graph.Strided, value: graph.Node) -> None:
        if _is_packed(target):  # two elements share a byte, so nothing but one map through all of them may write it
            order = sorted(range(len(target.shape)), key=lambda axis: -target.strides[axis])
            assert _is_dense(views.permute(target, order)), "a packed target has gaps"
            self.passes.append(fusion.fuse(self, graph.Store(target, value), self._is_thin))
        elif self.has_copy(value):
            self._add(target, self.copy_of(value))
        elif isinstance(value, graph.Compact):
            if not value.shrinks:
                self._add(target, full(value.shape, 0, value.dtype).node)
            self.passes.append(fusion.fuse_compaction(self, target, value))
        elif isinstance(value, graph.Pieces):
            for corner, box in value.boxes:
                self.add_all([graph.Store(views.box(target, corner, box.shape), box)])
        elif isinstance(value, graph.Scatter):
            kernel = fusion.fuse_scatter(self, target, value)  # what it reads comes first, so the target lives briefly
            self.add_all([graph.Store(target, value.background)])
            self.passes.append(kernel)
        elif isinstance(value, graph.View) and (unviewed := _through_view(target, value)):
            self.add_all([unviewed])
        elif isinstance(value, graph.Call) and _is_dense(target):
            reads = [access_to(self, operand) for operand in value.operands]
            self.passes.append(LibraryCall((*reads, access_to(self, target, writes=True)), value.routine))
        elif isinstance(value, graph.Tuned):
            self._add_tuned([graph.Store(target, value)])
        else:
            self.passes.append(fusion.fuse(self, graph.Store(target, value), self._is_thin))

    def _add_tuned(self, stores: Sequence[graph.Store]) -> int:
        """Adds the first stores, if they take results of one call, and gives their count.

        Its other results go to temporaries, where their users find them.
        """
        places: dict[graph.Node, graph.Strided] = {}
        call = None
        for target, value in stores:
            if isinstance(value, graph.View) and not self.has_copy(value):
                target, value = _through_view(target, value) or (target, value)
            if not isinstance(value, graph.Tuned) or self.has_copy(value) or value in places or _is_packed(target):
                break
            if (call or value.call) is not value.call or any(place.base == target.base for place in places.values()):
                break
            call, places[value] = value.call, target
        if call:
            kept = {result: self._new_temporary(result) for result in call.results if result not in places}
            self.passes.append(fusion.fuse_tuned(self, call, [(places | kept)[result] for result in call.results]))
            self._copies.update(kept.items())
        return len(places)


def _is_packed(node: graph.Strided) -> bool:
    return node.dtype.bits < 8 and not node.unpacked


def _writes_by_itself(node: graph.Node) -> bool:
    """Whether it, or what it views, has passes of its own that can write straight to a target."""
    while isinstance(node, graph.View):
        node = node.source
    return isinstance(node, _WRITE_BY_THEMSELVES)


def _is_dense(node: graph.Strided) -> bool:
    pairs = zip(node.shape, node.strides, row_major(node.shape), strict=True)
    return all(size == 1 or stride == dense for size, stride, dense in pairs)


def _is_same_memory(target: graph.Strided, value: graph.Node) -> bool:
    if not isinstance(value, graph.Strided) or (value.base, value.start) != (target.base, target.start):
        return False
    return all(n == 1 or a == b for n, a, b in zip(target.shape, target.strides, value.strides, strict=True))


def _through_view(target: graph.Strided, view: graph.View) -> graph.Store | None:
    """The same store without the view, where that only reorders the elements of something that writes by itself."""
    if not _writes_by_itself(view):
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
