"""Makes an output that overlaps an input behave as if the input had been read first."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from aclnn.core import views
from aclnn.core.spec import Spec
from aclnn.core.status import AclnnError, Status
from aclnn.ir.kernels import CompactKernel, Element, Kernel, MapKernel, ReduceKernel, elements


class _Pair(NamedTuple):
    written: int
    read: int
    # The two can touch only if the written address minus the read address lies strictly between these.
    low: int
    high: int
    safe_in_place: bool


class Hazards:
    def __init__(self, kernels: Sequence[Kernel], specs: Sequence[Spec]) -> None:
        self._specs = specs
        self._pairs: list[_Pair] = []
        for kernel in kernels:
            written_low, written_high = specs[kernel.target.slot].byte_reach
            for element in _reads(kernel):
                low, high = specs[element.slot].byte_reach
                in_step = _moves_in_step(kernel, element)
                self._pairs.append(
                    _Pair(kernel.target.slot, element.slot, low - written_high, high - written_low, in_step)
                )

    def resolve(self, addresses: Sequence[int]) -> tuple[Sequence[int], Sequence[object]]:
        """Addresses in which each endangered input is a copy, and the owners of those copies."""
        copies = {}
        for written, read, low, high, safe_in_place in self._pairs:
            distance = addresses[written] - addresses[read]
            if not low < distance < high or (safe_in_place and distance == 0) or read in copies:
                continue
            if views.overlap(self._specs[written], addresses[written], self._specs[read], addresses[read]):
                copies[read] = self._copy(read, addresses[read])
        if not copies:
            return addresses, ()
        moved = {slot: copy.ctypes.data - self._specs[slot].byte_reach[0] for slot, copy in copies.items()}
        return [moved.get(slot, address) for slot, address in enumerate(addresses)], list(copies.values())

    def _copy(self, slot: int, address: int) -> "np.typing.NDArray[np.uint8]":
        low, high = self._specs[slot].byte_reach
        try:
            return views.byte_view(address + low, high - low).copy()
        except MemoryError:
            reason = f"an output overlaps an input, and there is no memory for a copy of its {high - low} bytes"
            raise AclnnError(Status.ACL_ERROR_RT_MEMORY_ALLOCATION, reason) from None


def _reads(kernel: Kernel) -> list[Element]:
    reads = elements(kernel.value)
    if isinstance(kernel, ReduceKernel):
        reads += elements(kernel.term)
    elif isinstance(kernel, CompactKernel):
        reads += elements(kernel.keep)
    return reads


def _moves_in_step(kernel: Kernel, element: Element) -> bool:
    """Whether each point reads only the very bytes that it then writes."""
    target = kernel.target
    if not isinstance(kernel, MapKernel) or kernel.guard or element.bits != target.bits:
        return False
    return all(axis.strides[element.counter] == axis.strides[target.counter] for axis in kernel.nest)
