"""Phase 2 for tensors that lie on a GPU."""

import ctypes
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from typing import TYPE_CHECKING

import numpy as np

from aclnn.core.status import AclnnError, Status, invalid
from aclnn.core.tensor import Memory
from aclnn.core.undisturbed import undisturbed
from aclnn.ir.program import Place
from aclnn.plans.aliasing import hazards_of
from aclnn.plans.faults import NoRoom
from aclnn.plans.plan import Plan

if TYPE_CHECKING:
    from aclnn.backends.cuda.driver import Device

_PER_THREAD_STREAM = 2


def runner_for(plan: Plan, memories: Sequence[Memory | None]) -> "Plan | GpuRun":
    """What runs the program on these memories, by slot. None stands for a result that is yet to be allocated."""
    placed = [(slot, memory) for slot, memory in enumerate(memories) if memory]
    first = next(((slot, memory.device) for slot, memory in placed if memory.device is not None), None)
    if first is None:
        return plan
    from_host = []
    for slot, memory in placed:
        spec, name = plan.specs[slot], plan.names[slot]
        if memory.device is None and spec.rank == 0 and not plan.params[slot].is_output:
            from_host.append(slot)  # a lone number goes along with the call, as in PyTorch
        elif memory.device != first[1]:
            place = "the CPU" if memory.device is None else f"cuda:{memory.device}"
            both = f"{plan.names[first[0]]} is on cuda:{first[1]}, but {name} is on {place}"
            raise invalid(f"{plan.name}: {both}; move them to one device.")
    sources = dict.fromkeys(memory.current_stream for _, memory in placed if memory.device is not None)
    return GpuRun(plan, first[1], list(sources), from_host)


class GpuRun:
    """Runs as a `Program` does, but only queues the work, on the stream that the tensors' library is using.

    With tensors of several libraries, or of one whose stream cannot be known, it waits before and after instead.
    """

    def __init__(
        self, plan: Plan, number: int, streams: list[Callable[[int], int] | None], from_host: list[int]
    ) -> None:
        with undisturbed():
            from aclnn.backends.cuda import driver
            from aclnn.backends.cuda.compiled import CompiledProgram

        self._plan, self._from_host = plan, from_host
        self._current_stream = streams[0] if len(streams) == 1 else None
        try:
            self.device: Device = driver.device(number)
            if number not in plan.gpu_compiled:
                program = plan.gpu_program
                plan.gpu_compiled[number] = (
                    CompiledProgram(program, self.device),
                    hazards_of(program.passes, plan.specs),
                )
        except AclnnError as error:
            raise error.reworded(f"{plan.name}: {error.reason}.") from None
        self._compiled, self._hazards = plan.gpu_compiled[number]

    def stream(self) -> int | None:
        return self._current_stream(self.device.number) if self._current_stream else None

    def run(self, addresses: Sequence[int], place: Place | None = None) -> None:
        self.run_on(self.stream(), addresses, place, may_alias=True)

    def run_unaliased(self, addresses: Sequence[int], place: Place | None = None) -> None:
        self.run_on(self.stream(), addresses, place)

    def clear(self, address: int, size: int) -> None:
        if size:
            with self.device.current():
                self.device.clear(address, size, self.stream() or 0)

    def run_on(
        self,
        stream: int | None,
        addresses: Sequence[int],
        place: Place | None = None,
        *,
        may_alias: bool = False,
        waits: bool = False,
        origins: Sequence[int] = (),
    ) -> None:
        """`origins` are the addresses that the caller knows, where some tensors are copies."""
        origins = origins or addresses
        plan, device = self._plan, self.device
        self._require_aligned(addresses)
        if waits and stream == _PER_THREAD_STREAM:
            stream = None  # an executor may run on another thread, where that handle means another stream
        try:
            with device.current(), ExitStack() as copies:
                if stream is None:
                    device.wait(None)
                elif (waits or self._compiled.waits) and device.is_capturing(stream):
                    reason = "this call waits for the GPU, so it cannot be captured in a CUDA graph"
                    raise AclnnError(Status.ACL_ERROR_FEATURE_UNSUPPORTED, reason)
                addresses = self._with_copies(list(addresses), stream or 0, copies, may_alias)
                guard = self._compiled.run(addresses, stream or 0, place)
                indices = None if guard is None else self._fetch(plan.guarded_slot(guard), addresses, stream or 0)
                if waits or stream is None:
                    device.wait(stream or 0)
        except NoRoom:
            raise
        except AclnnError as error:
            raise error.reworded(f"{plan.name}: {error.reason}.") from None
        if indices and guard is not None:
            raise plan.index_fault(guard, origins[plan.guarded_slot(guard)], indices[1])

    def _require_aligned(self, addresses: Sequence[int]) -> None:
        """A misaligned access would fault, and take the caller's context with it."""
        for slot, (spec, address) in enumerate(zip(self._plan.specs, addresses, strict=True)):
            if address * 8 % max(spec.stored_bits, 8) and slot not in self._from_host and spec.size:
                problem = f"starts at {address:#x}, which is no multiple of its element's size, as a GPU needs"
                raise invalid(f"{self._plan.name}: {self._plan.names[slot]} {problem}.")

    def _with_copies(self, addresses: list[int], stream: int, copies: ExitStack, may_alias: bool) -> list[int]:
        """Puts on the GPU the numbers from the host, and a copy of each input that an output overlaps."""
        device, specs = self.device, self._plan.specs
        for slot in self._from_host:
            content = ctypes.string_at(addresses[slot], specs[slot].byte_reach[1])
            addresses[slot] = copies.enter_context(device.scratch(len(content), stream))
            device.upload(addresses[slot], content, stream)
        for slot in self._hazards.endangered(addresses) if may_alias else ():
            low, high = specs[slot].byte_reach
            copy = copies.enter_context(device.scratch(high - low, stream))
            device.copy(copy, addresses[slot] + low, high - low, stream)
            addresses[slot] = copy - low
        return addresses

    def _fetch(self, slot: int, addresses: Sequence[int], stream: int) -> tuple[object, int]:
        """A copy on the host, and the address of its first element."""
        low, high = self._plan.specs[slot].byte_reach
        copy = np.empty(high - low, np.uint8)
        self.device.download(copy.ctypes.data, addresses[slot] + low, high - low, stream)
        return copy, copy.ctypes.data - low
