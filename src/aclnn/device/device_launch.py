"""Phase 2 on addresses that nobody vouches for. Kernels check nothing, so every launch from C is checked here."""

from collections.abc import Sequence
from functools import lru_cache

from aclnn.core.spec import require_addressable
from aclnn.core.status import AclnnError
from aclnn.device import memory
from aclnn.level0.steps import Core
from aclnn.plans.faults import core_exception
from aclnn.plans.plan import CACHED_PLANS, Plan


class DeviceLaunch:
    """Holds the allocations that it was checked against. If a check failed, running it faults and touches nothing."""

    __slots__ = ("addresses", "allocations", "length", "plan", "problem")

    def __init__(self, plan: Plan, bases: Sequence[int], workspace: int) -> None:
        """`bases` has the address of each tensor's storage."""
        self.plan = plan
        self.length: int | None = None  # of a shrinking output, once the launch has run
        self.addresses: list[int] = []
        self.allocations: list[memory.Allocation] = []
        extents, self.problem = extents_of(plan)
        for base, (name, offset, low, high) in zip((*bases, workspace), extents, strict=True):
            first = base + offset
            self.addresses.append(first)
            if low == high:
                continue
            if allocation := memory.holding(first + low, first + high):
                self.allocations.append(allocation)
            elif not self.problem:
                self.problem = memory.describe_stray(name, first + low, first + high)
        self.addresses.pop()  # no kernel uses the workspace
        if not self.problem:
            plan.compile()  # not on the stream, where `exit` could destroy LLVM under it

    def run(self) -> None:
        plan = self.plan
        if self.problem:
            core = plan.kernels[0][1] if plan.kernels else Core.AICORE
            reason = f"{plan.name}: {self.problem}. Nothing was read or written."
            raise AclnnError(core_exception(plan.chip, core), reason)
        self.length = plan.run(self.addresses)


@lru_cache(maxsize=CACHED_PLANS)
def extents_of(plan: Plan) -> tuple[list[tuple[str, int, int, int]], str]:
    """The name, offset and reach in bytes of each tensor and then the workspace, and what rules the launch out."""
    extents, problem = [], ""
    for name, spec in zip(plan.names, plan.specs, strict=True):
        # The shortcut for empty inputs launches nothing, so no address matters.
        extents.append((name, spec.offset_bytes, *(spec.byte_reach if plan.written_slots or plan.pickings else (0, 0))))
        try:
            require_addressable(spec)
        except AclnnError as error:
            problem = f"{name}: {error.reason}"
    return [*extents, ("the workspace", 0, 0, plan.workspace_size)], problem
