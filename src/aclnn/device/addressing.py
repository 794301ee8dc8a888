"""Commands on addresses that nobody vouches for. Kernels check nothing, so all that comes from C is checked here."""

from collections.abc import Callable, Sequence

from aclnn.core.status import AclnnError, Status
from aclnn.core.tensor import Memory
from aclnn.device import memory, residence
from aclnn.device.commands import Fill, Rows, Run
from aclnn.device.extents import extents_of
from aclnn.device.observer import observers
from aclnn.plans.plan import Plan

WORKSPACE = "the workspace"


def checked_run(plan: Plan, bases: Sequence[int], workspace: int) -> Run:
    """`bases` has the address of each tensor's storage. As on a card, a bad one faults only when the launch runs."""
    extents, addresses, allocations, room = extents_of(plan), [], [], None
    problem = extents.problem
    for slot, (offset, low, high, _, _) in enumerate(extents.by_slot):
        first = bases[slot] + offset
        addresses.append(first)
        allocations.append(allocation := memory.holding(first + low, first + high) if low < high else None)
        if low < high and not (allocation or problem):
            problem = memory.describe_stray(plan.names[slot], first + low, first + high)
    if size := plan.workspace_size:
        room = Memory(workspace, size, True, allocation := memory.holding(workspace, workspace + size))
        if not (allocation or problem):
            problem = memory.describe_stray(WORKSPACE, workspace, workspace + size)
    launch = residence.current.launch(plan, addresses)
    launch.is_apart = len(set(allocations)) == len(allocations)
    return Run(launch, room, allocations, problem, extents)


def stand_in_for(run: Run) -> Run | None:
    """For a captured run: one that faults, if its memory has gone since."""
    assert run.extents
    bases = [first - extent.offset for first, extent in zip(run.launch.addresses, run.extents.by_slot, strict=True)]
    again = checked_run(run.launch.plan, bases, run.workspace.address if run.workspace else 0)
    return again if again.problem and not run.problem else None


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
