"""Runs a plan for a caller who passed arrays, and hands its results back as arrays."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from aclnn.core.spec import Shape, Spec
from aclnn.core.status import Status
from aclnn.core.tensor import Tensor, make_tensor, note_torch_write
from aclnn.functions.exchange import as_tensor, is_torch
from aclnn.functions.results import Allocator
from aclnn.observers.sanitizing import busy, check_array_call
from aclnn.plans.faults import NoRoom
from aclnn.plans.gpu import GpuRun
from aclnn.plans.launch import Allocate, Launch
from aclnn.plans.plan import Plan

Source = int | tuple[int, ...] | None
"""A fresh result's slot, a fresh list's slots, or the complement of a written argument's place. None: left out."""


class Delivery(NamedTuple):
    """It is the same for all calls that differ only in their numbers."""

    fresh: tuple[tuple[int, Allocator], ...]  # the slot of each result that we allocate
    written: tuple[int, ...]  # the places of the arguments that the caller gave to be written
    is_single: bool  # there is one result, and it is no list
    sources: tuple[Source, ...]  # of each output parameter
    gpu: GpuRun | None = None


def deliver(plan: Plan, delivery: Delivery, addresses: list[int], given: Sequence[Any]) -> Any:
    """`addresses` lacks those of the fresh results."""
    fresh, written, is_single, sources, gpu = delivery
    results: dict[Any, Any] = {}
    for slot, allocate in fresh:
        spec = plan.specs[slot]
        try:
            results[slot], address = (None, 0) if slot in plan.shrinking else allocate(spec.shape)
        except (MemoryError, ValueError):
            raise _no_memory(plan, slot, spec.shape) from None
        if type(results[slot]) is Tensor:  # the one kind of array that has a format
            results[slot]._spec = results[slot]._spec._replace(format=spec.format)
        if slot not in plan.written_slots:
            (gpu or plan).clear(address, spec.byte_reach[1])  # a card leaves it unwritten
        addresses.insert(slot, address)
    if busy:
        check_array_call(plan, addresses, list(results))
    launch = Launch(plan, addresses, gpu)
    launch.run(_allocating(plan, dict(fresh), results) if plan.shrinking else None, may_alias=bool(written))
    if is_single and fresh:
        return results[slot]
    for place in written:
        if type(given[place]) is not np.ndarray:
            _note_written(given[place])
    if is_single:
        return _front(given[place], *launch.shrunk.values()) if launch.shrunk else given[place]
    for place in written:
        results[~place] = given[place]
    for slot, spec in launch.shrunk.items():
        if (place := plan.operator.inputs_first.index(plan.params[slot])) in written:
            results[~place] = _front(results[~place], spec)
    in_order = [[results[slot] for slot in x] if isinstance(x, tuple) else results.get(x) for x in sources]
    return in_order[0] if len(in_order) == 1 else tuple(in_order)


def sources_of(plan: Plan, fresh: Sequence[int], written: Sequence[int]) -> tuple[Source, ...]:
    places, sources = {plan.operator.inputs_first[place]: place for place in written}, list[Source]()
    for param in plan.operator.params:
        if param in places:
            sources.append(~places[param])
        elif param.is_output:
            own = tuple(slot for slot in fresh if plan.params[slot] is param)
            sources.append(own if param.kind.is_sequence else own[0] if own else None)
    return tuple(sources)


def _allocating(plan: Plan, allocators: dict[int, Allocator], results: dict[int, Any]) -> Allocate:
    """A fresh result that shrinks is allocated once its shape is known."""

    def allocate(slot: int, shape: Shape) -> int | None:
        if slot not in allocators:
            return None
        try:
            results[slot], address = allocators[slot](shape)
        except (MemoryError, ValueError):
            raise _no_memory(plan, slot, shape) from None
        return address

    return allocate


def _no_memory(plan: Plan, slot: int, shape: Shape) -> NoRoom:
    reason = f"{plan.name}: there is no memory for a {plan.specs[slot].dtype} result of shape {list(shape)}."
    return NoRoom(Status.ACL_ERROR_RT_MEMORY_ALLOCATION, reason)


def _note_written(out: Any) -> None:
    if type(out) is Tensor:
        out._require_memory().note_written()
    elif isinstance(out, list | tuple):
        for member in out:
            _note_written(member)
    elif is_torch(out):
        note_torch_write(out)


def _front(out: Any, shrunk: Spec) -> Any:
    """Of a vector, or of a contiguous array."""
    if getattr(out, "ndim", 1) == shrunk.rank == 1 and hasattr(out, "__getitem__") and not isinstance(out, bytearray):
        return out[: shrunk.size]
    if hasattr(out, "reshape"):
        return out.reshape(-1)[: shrunk.size].reshape(shrunk.shape)
    whole = as_tensor(out, "out", is_output=True, may_copy=False)
    step = whole.strides[0] if whole._spec.rank == 1 else 1
    strides = tuple(step * stride for stride in shrunk.strides)
    return make_tensor(whole._spec._replace(shape=shrunk.shape, strides=strides), whole._memory)
