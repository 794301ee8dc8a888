"""Makes an output that overlaps an input behave as if the input had been read first."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from aclnn.core import views
from aclnn.core.spec import Spec
from aclnn.core.status import AclnnError, Status
from aclnn.ir.kernels import Kernel, Pass, RowKernel


class _Pair(NamedTuple):
    written: int
    read: int
    # The two can touch only if the written address minus the read address lies strictly between these.
    low: int
    high: int
    safe_in_place: bool


class Hazards:
    def __init__(self, steps: Sequence[Pass], specs: Sequence[Spec]) -> None:
        self._specs = specs
        self._pairs = []
        for (written, read), is_safe in _read_while_written(steps, len(specs)).items():
            assert is_safe or written != read, "an operator must make its own copy of what it reorders in place"
            (written_low, written_high), (low, high) = specs[written].byte_reach, specs[read].byte_reach
            if written != read:
                self._pairs.append(_Pair(written, read, low - written_high, high - written_low, is_safe))

    def endangered(self, addresses: Sequence[int]) -> list[int]:
        """The slots of the inputs that must be copied first. Reads no memory."""
        slots = []
        for written, read, low, high, safe_in_place in self._pairs:
            distance = addresses[written] - addresses[read]
            if not low < distance < high or (safe_in_place and distance == 0) or read in slots:
                continue
            if views.overlap(self._specs[written], addresses[written], self._specs[read], addresses[read]):
                slots.append(read)
        return slots

    def resolve(self, addresses: Sequence[int]) -> tuple[Sequence[int], Sequence[object]]:
        """Addresses in which each endangered input is a copy, and the owners of those copies."""
        slots = self.endangered(addresses)
        if not slots:
            return addresses, ()
        copies = {slot: self._copy(slot, addresses[slot]) for slot in slots}
        moved = {slot: copy.ctypes.data - self._specs[slot].byte_reach[0] for slot, copy in copies.items()}
        return [moved.get(slot, address) for slot, address in enumerate(addresses)], list(copies.values())

    def _copy(self, slot: int, address: int) -> "np.typing.NDArray[np.uint8]":
        low, high = self._specs[slot].byte_reach
        try:
            return views.byte_view(address + low, high - low).copy()
        except MemoryError:
            reason = f"an output overlaps an input, and there is no memory for a copy of its {high - low} bytes"
            raise AclnnError(Status.ACL_ERROR_RT_MEMORY_ALLOCATION, reason) from None


def _read_while_written(steps: Sequence[Pass], tensors: int) -> dict[tuple[int, int], bool]:
    """Each written slot with each that is read then or later, and whether the two may be the very same memory."""
    pairs: dict[tuple[int, int], bool] = {}
    earlier: set[int] = set()
    for step in steps:
        used = [(counter, access) for counter, access in enumerate(step.accesses) if access and access.slot < tensors]
        writes = [(counter, access.slot) for counter, access in used if access.writes]
        for counter, access in used:
            if not access.writes:
                pairs.update({(slot, access.slot): False for slot in earlier})
                for target, slot in writes:
                    pairs[slot, access.slot] = pairs.get((slot, access.slot), True) and _in_step(step, target, counter)
        earlier.update(slot for _, slot in writes)
    return pairs


def _in_step(step: Pass, target: int, source: int) -> bool:
    """Whether each point reads only the very bytes that it then writes."""
    written, read = step.accesses[target], step.accesses[source]
    assert written and read
    if not isinstance(step, Kernel) or written.is_picked or read.is_picked:
        return False
    if (written.view.stored_bits, written.view.offset) != (read.view.stored_bits, read.view.offset):
        return False
    if isinstance(step, RowKernel) and not all(axis.strides[target] for axis in step.inner):
        return False  # what is stored once for a row may be read for each of its elements
    return all(axis.strides[target] == axis.strides[source] for axis in step.loops)
