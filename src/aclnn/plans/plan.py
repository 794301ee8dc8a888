"""Phase 1: a checked and planned call, without addresses. Programs are cached, and never change."""

import ctypes
from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import TYPE_CHECKING, Any

from aclnn.core.chips import REPRESENTATIVES, Chip
from aclnn.core.lazy import lazy
from aclnn.core.spec import Spec
from aclnn.core.status import AclnnError, Status, Unsupported
from aclnn.core.undisturbed import undisturbed
from aclnn.ir import graph
from aclnn.ir.kernels import Kernel
from aclnn.ir.program import Program, make_program
from aclnn.ops.declaration import Operator
from aclnn.plans.aliasing import Hazards
from aclnn.plans.faults import index_fault
from aclnn.plans.operands import Arguments, compose

if TYPE_CHECKING:
    from aclnn.backends.cpu.compiled import CompiledProgram
    from aclnn.backends.cuda.compiled import CompiledProgram as GpuProgram

CACHED_PLANS = 1024
_LONGEST_REASON = 800

observers: list[Callable[[Operator, Chip, Arguments, "Plan | AclnnError"], None]] = []
"""Told of every phase 1, cached or not, with its verdict."""


class Plan:
    def __init__(self, operator: Operator, chip: Chip, arguments: Arguments) -> None:
        self.operator, self.chip, self.arguments = operator, chip, arguments
        self.name = "aclnn" + operator.name
        call = compose(operator, chip, arguments)
        tensors = list(operator.tensors_in(arguments))
        self.params = tuple(param for param, _, _ in tensors)  # by slot, as are the names and the specs
        self.names = tuple(name for _, name, _ in tensors)
        self.specs: tuple[Spec, ...] = tuple(call.reinterpreted.get(slot, t[2]) for slot, t in enumerate(tensors))
        self.reinterpreted_slots, self.relabelled = tuple(call.reinterpreted), call.relabelled
        self.steps = tuple(call.ledger.steps)
        self.kernels = tuple(call.ledger.kernels)
        self.warnings = tuple(f"{self.name}: {warning}" for warning in call.warnings)
        self.departures = tuple(call.departures)
        self.workspace_size = call.ledger.workspace.total()
        self.copies_between_arguments = call.ledger.copies_between_arguments
        self.pickings = tuple(call.pickings)
        slots = {store.target.base: store.value for store in call.stores if isinstance(store.target.base, int)}
        self.written_slots = tuple(slots)
        self.shrinking_slot = next((slot for slot, value in slots.items() if isinstance(value, graph.Compact)), None)
        self._stores, self._checks = call.stores, [picking.check for picking in call.pickings]
        self.gpu_compiled: dict[int, GpuProgram] = {}  # by device
        self.derived: dict[object, Any] = {}  # what the layers above work out once for each plan, by who does

    @lazy
    def in_saturation_mode(self) -> "Plan":
        """The same call on a stream of that mode, which phase 1 cannot know of."""
        chip = self.chip.in_saturation_mode
        return self if chip is self.chip else Plan(self.operator, chip, self.arguments)

    @lazy
    def program(self) -> Program:
        return make_program(self._stores, self._checks, len(self.specs))

    @lazy
    def gpu_program(self) -> Program:
        """Every product is a kernel of our own, since there is no BLAS to call."""
        return make_program(self._stores, self._checks, len(self.specs), lambda product: True)

    @lazy
    def gpu_hazards(self) -> Hazards:
        return Hazards(self.gpu_program.passes, self.specs)

    @property
    def fused(self) -> list[Kernel]:
        return [step for step in self.program.passes if isinstance(step, Kernel)]

    @lazy
    def is_small(self) -> bool:
        """Cheaper to run at once than to hand to a stream's thread."""
        return sum(spec.size for spec in self.specs) <= 1 << 16

    @lazy
    def hazards(self) -> Hazards:
        return Hazards(self.program.passes, self.specs)

    @lazy
    def compiled(self) -> "CompiledProgram":
        with undisturbed():
            from aclnn.backends.cpu.compiled import CompiledProgram  # loads LLVM, which phase 1 does not need

        return CompiledProgram(self.program, len(self.specs))

    def compile(self) -> "CompiledProgram | None":
        """Does on this thread all that a run needs LLVM for."""
        return self.compiled if self._stores or self._checks else None

    def run(self, addresses: Sequence[int]) -> int:
        """Phase 2, on the address of each tensor's first element. The caller vouches for that memory.

        Gives the length of the output in `shrinking_slot`, if there is one.
        """
        separate, _copies = self.hazards.resolve(addresses)  # the copies must outlive the kernels
        return self.run_unaliased(separate)

    def run_unaliased(self, addresses: Sequence[int], allocate: Callable[[int], int] | None = None) -> int:
        """As `run`, where no output overlaps an input. `allocate` places the shrinking output, given its length."""
        if not (self._stores or self._checks):
            return 0
        try:
            length = self.compiled.run(addresses, allocate)
        except MemoryError:
            if allocate:
                raise
            reason = f"{self.name}: there is no memory for {self.program.arena_bytes} bytes of intermediate results."
            raise AclnnError(Status.ACL_ERROR_RT_MEMORY_ALLOCATION, reason) from None
        if length < 0:
            raise self.index_fault(~length, addresses[self.guarded_slot(~length)])
        return length

    def clear(self, address: int, size: int) -> None:
        ctypes.memset(address, 0, size)

    def guarded_slot(self, guard: int) -> int:
        slot = self._checks[guard].indices.base
        assert isinstance(slot, int)
        return slot

    def index_fault(self, guard: int, address: int) -> AclnnError:
        """`address` is that of the indices, on the host."""
        slot = self.guarded_slot(guard)
        return index_fault(
            f"{self.name}: {self.names[slot]}", self.specs[slot], address, self.pickings[guard], self.chip
        )


def plan_call(operator: Operator, chip: Chip, arguments: Arguments) -> Plan:
    try:
        plan = _cached_plan(operator, chip, arguments)
    except AclnnError as error:
        for observer in observers:
            observer(operator, chip, arguments, error)
        others = "" if isinstance(error, Unsupported) else _other_chips(operator, chip, arguments)
        reason = f"aclnn{operator.name}: {_shortened(error.reason)}.{others}"
        raise error.reworded(reason) from None
    for observer in observers:
        observer(operator, chip, arguments, plan)
    return plan


_cached_plan = lru_cache(maxsize=CACHED_PLANS)(Plan)


def _shortened(reason: str) -> str:
    """A reason may quote a whole array. What is wrong with it comes at the end."""
    half = _LONGEST_REASON // 2
    return reason if len(reason) <= _LONGEST_REASON else f"{reason[:half]} ... {reason[-half:]}"


def _accepts(operator: Operator, chip: Chip, arguments: Arguments) -> bool:
    try:
        compose(operator, chip, arguments)
    except AclnnError:
        return False
    return True


def _other_chips(operator: Operator, chip: Chip, arguments: Arguments) -> str:
    others = [other for other in REPRESENTATIVES if other.family is not chip.family]
    names = [other.name for other in others if _accepts(operator, other, arguments)]
    return f" This call is accepted by {', '.join(names)}." if names else " No chip accepts this call."
