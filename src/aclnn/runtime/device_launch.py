"""Phase 2 on addresses that nobody vouches for. Kernels check nothing, so every launch from C is checked here."""

from collections.abc import Sequence
from functools import lru_cache

from aclnn.core.spec import require_addressable
from aclnn.core.status import AclnnError
from aclnn.level0.composer import Core
from aclnn.runtime import memory
from aclnn.runtime.faults import core_exception
from aclnn.runtime.program import CACHED_PLANS, Program


class DeviceLaunch:
    """Holds the allocations that it was checked against. If a check failed, running it faults and touches nothing."""

    __slots__ = ("addresses", "allocations", "length", "problem", "program")

    def __init__(self, program: Program, bases: Sequence[int], workspace: int) -> None:
        """`bases` has the address of each tensor's storage."""
        self.program = program
        self.length: int | None = None  # of a shrinking output, once the launch has run
        self.addresses: list[int] = []
        self.allocations: list[memory.Allocation] = []
        extents, self.problem = extents_of(program)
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
            program.compile()  # not on the stream, where `exit` could destroy LLVM under it

    def run(self) -> None:
        program = self.program
        if self.problem:
            core = program.kernels[0][1] if program.kernels else Core.AICORE
            reason = f"{program.name}: {self.problem}. Nothing was read or written."
            raise AclnnError(core_exception(program.chip, core), reason)
        self.length = program.run(self.addresses)


@lru_cache(maxsize=CACHED_PLANS)
def extents_of(program: Program) -> tuple[list[tuple[str, int, int, int]], str]:
    """The name, offset and reach in bytes of each tensor and then the workspace, and what rules the launch out."""
    extents, problem = [], ""
    for name, spec in zip(program.names, program.specs, strict=True):
        # The shortcut for empty inputs launches nothing, so no address matters.
        extents.append(
            (name, spec.offset_bytes, *(spec.byte_reach if program.written_slots or program.pickings else (0, 0)))
        )
        try:
            require_addressable(spec)
        except AclnnError as error:
            problem = f"{name}: {error.reason}"
    return [*extents, ("the workspace", 0, 0, program.workspace_size)], problem
