"""Commands on addresses that nobody vouches for. Kernels check nothing, so all that comes from C is checked here."""

from collections.abc import Callable, Sequence

from aclnn.core.spec import require_addressable
from aclnn.core.status import AclnnError, Status
from aclnn.core.tensor import Memory
from aclnn.device import memory
from aclnn.device.commands import Fill, Rows, Run
from aclnn.device.observer import observers
from aclnn.plans.launch import Launch
from aclnn.plans.plan import Plan

Extents = tuple[list[tuple[str, int, int, int]], str]
"""The name, offset and reach in bytes of each tensor and then the workspace, and what rules any launch out."""


def checked_run(plan: Plan, bases: Sequence[int], workspace: int) -> Run:
    """`bases` has the address of each tensor's storage. As on a card, a bad one faults only when the launch runs."""
    addresses, allocations = [], []
    extents, problem = extents_of(plan)
    for base, (name, offset, low, high) in zip((*bases, workspace), extents, strict=True):
        first = base + offset
        addresses.append(first)
        if low == high:
            continue
        if allocation := memory.holding(first + low, first + high):
            allocations.append(allocation)
        elif not problem:
            problem = memory.describe_stray(name, first + low, first + high)
    addresses.pop()
    room = Memory(workspace, plan.workspace_size, True, None) if plan.workspace_size else None
    return Run(Launch(plan, addresses), room, allocations, problem)


def extents_of(plan: Plan) -> Extents:
    found: Extents = plan.derived.get(extents_of) or plan.derived.setdefault(extents_of, _find_extents(plan))
    return found


def _find_extents(plan: Plan) -> Extents:
    extents, problem = [], ""
    for name, spec in zip(plan.names, plan.specs, strict=True):
        # The shortcut for empty inputs launches nothing, so no address matters.
        extents.append((name, spec.offset_bytes, *(spec.byte_reach if plan.written_slots or plan.pickings else (0, 0))))
        try:
            require_addressable(spec)
        except AclnnError as error:
            problem = f"{name}: {error.reason}"
    return [*extents, ("the workspace", 0, 0, plan.workspace_size)], problem


def checked_fill(address: int, value: int, count: int) -> Fill:
    allocation = memory.holding(address, address + count)
    if allocation is None:
        raise _stray("devPtr", address, address + count)
    return Fill(address, value & 0xFF, count, allocation)


def checked_rows(
    name: str, address: int, pitch: int, width: int, height: int, is_mapped: Callable[[int, int], bool]
) -> Rows:
    """`is_mapped` tells whether the client has memory of its own between two addresses."""
    end = address + pitch * (height - 1) + width
    allocation = memory.holding(address, end)
    if allocation is None:
        if memory.is_ours(address) or memory.is_ours(end - 1):
            raise _stray(name, address, end)
        if not is_mapped(address, end):
            reason = f"{name} needs {end - address} bytes from {address:#x}, which this process has not mapped"
            raise _stray(name, address, end, reason)
    return Rows(address, pitch, allocation)


def _stray(name: str, start: int, end: int, reason: str = "") -> AclnnError:
    for observer in observers:
        observer.strayed(name, start, end)
    return AclnnError(Status.ACL_ERROR_RT_PARAM_INVALID, reason or memory.describe_stray(name, start, end))
