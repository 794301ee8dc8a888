"""Phase 1: a checked and planned call, without addresses. Programs are cached, and never change."""

import ctypes
import os
from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import TYPE_CHECKING

from aclnn.core.chips import REPRESENTATIVES, Chip
from aclnn.core.lazy import lazy
from aclnn.core.spec import Spec
from aclnn.core.status import AclnnError, NotImplementedHere, Status
from aclnn.core.undisturbed import undisturbed
from aclnn.ir import graph
from aclnn.ir.kernels import Kernel
from aclnn.ir.plan import Plan, make_plan
from aclnn.ops.declaration import Operator
from aclnn.runtime.aliasing import Hazards
from aclnn.runtime.faults import index_fault
from aclnn.runtime.operands import Arguments, compose

if TYPE_CHECKING:
    from aclnn.backends.cpu.launch import Launch
    from aclnn.backends.cuda.launch import Launch as GpuLaunch

CACHED_PLANS = 1024
_LONGEST_REASON = 800

observers: list[Callable[[Operator, Chip, Arguments, "Program | AclnnError"], None]] = []
"""Told of every phase 1, cached or not, with its verdict."""

if os.environ.get("ACLNN_TRACE"):
    from aclnn.runtime.trace import Recorder

    observers.append(Recorder(os.environ["ACLNN_TRACE"]))


class Program:
    def __init__(self, operator: Operator, chip: Chip, arguments: Arguments) -> None:
        self.operator, self.chip = operator, chip
        self.name = "aclnn" + operator.name
        call = compose(operator, chip, arguments)
        tensors = list(operator.tensors_in(arguments))
        self.params = tuple(param for param, _, _ in tensors)  # by slot, as are the names and the specs
        self.names = tuple(name for _, name, _ in tensors)
        self.specs: tuple[Spec, ...] = tuple(call.reinterpreted.get(slot, t[2]) for slot, t in enumerate(tensors))
        self.reinterpreted_slots, self.relabelled = tuple(call.reinterpreted), call.relabelled
        self.steps = tuple(call.steps)
        self.kernels = tuple(call.kernels)
        self.warnings = tuple(f"{self.name}: {warning}" for warning in call.warnings)
        self.workspace_size = call.workspace.total()
        self.copies_between_arguments = call.copies_between_arguments
        self.pickings = tuple(call.pickings)
        slots = {store.target.base: store.value for store in call.stores if isinstance(store.target.base, int)}
        self.written_slots = tuple(slots)
        self.shrinking_slot = next((slot for slot, value in slots.items() if isinstance(value, graph.Compact)), None)
        self._stores, self._checks = call.stores, [picking.check for picking in call.pickings]
        self.gpu_launches: dict[int, GpuLaunch] = {}  # by device

    @lazy
    def plan(self) -> Plan:
        return make_plan(self._stores, self._checks, len(self.specs))

    @lazy
    def gpu_plan(self) -> Plan:
        """Every product is a kernel of our own, since there is no BLAS to call."""
        return make_plan(self._stores, self._checks, len(self.specs), lambda product: True)

    @lazy
    def gpu_hazards(self) -> Hazards:
        return Hazards(self.gpu_plan.steps, self.specs)

    @property
    def fused(self) -> list[Kernel]:
        return [step for step in self.plan.steps if isinstance(step, Kernel)]

    @lazy
    def is_small(self) -> bool:
        """Cheaper to run at once than to hand to a stream's thread."""
        return sum(spec.size for spec in self.specs) <= 1 << 16

    @lazy
    def hazards(self) -> Hazards:
        return Hazards(self.plan.steps, self.specs)

    @lazy
    def launch(self) -> "Launch":
        with undisturbed():
            from aclnn.backends.cpu.launch import Launch  # loads LLVM, which phase 1 does not need

        return Launch(self.plan, len(self.specs))

    def compile(self) -> "Launch | None":
        """Does on this thread all that a run needs LLVM for."""
        return self.launch if self._stores or self._checks else None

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
            length = self.launch.run(addresses, allocate)
        except MemoryError:
            if allocate:
                raise
            reason = f"{self.name}: there is no memory for its {self.plan.arena_bytes} bytes of intermediate results."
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


def plan_program(operator: Operator, chip: Chip, arguments: Arguments) -> Program:
    try:
        program = _cached_program(operator, chip, arguments)
    except AclnnError as error:
        for observer in observers:
            observer(operator, chip, arguments, error)
        others = "" if isinstance(error, NotImplementedHere) else _other_chips(operator, chip, arguments)
        reason = f"aclnn{operator.name}: {_shortened(error.reason)}.{others}"
        raise AclnnError(error.status, reason) from None
    for observer in observers:
        observer(operator, chip, arguments, program)
    return program


_cached_program = lru_cache(maxsize=CACHED_PLANS)(Program)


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
