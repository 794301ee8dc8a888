"""Phase 1: a checked and planned call, without addresses. Programs are cached, and never change."""

import os
from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import TYPE_CHECKING, Any

from aclnn.backends.cpu.threads import llvm_lock
from aclnn.core.chips import REPRESENTATIVES, Chip
from aclnn.core.lazy import lazy
from aclnn.core.spec import Spec
from aclnn.core.status import AclnnError, Status, invalid
from aclnn.ir import graph
from aclnn.ir.fusion import fuse
from aclnn.ir.kernels import Kernel, MapKernel
from aclnn.level0.composer import Composer, Operand
from aclnn.ops.declaration import Operator, ParamKind
from aclnn.runtime.aliasing import Hazards
from aclnn.runtime.faults import index_fault

if TYPE_CHECKING:
    from aclnn.backends.cpu.launch import Launch

CACHED_PLANS = 1024


Arguments = tuple[Any, ...]
"""The C arguments in order: a `Spec` or None for a tensor, else a `DType`, `int` or `bool`."""

observers: list[Callable[[Operator, Chip, Arguments, "Program | AclnnError"], None]] = []
"""Told of every phase 1, cached or not, with its verdict."""

if os.environ.get("ACLNN_TRACE"):
    from aclnn.runtime.trace import Recorder

    observers.append(Recorder(os.environ["ACLNN_TRACE"]))


class Program:
    def __init__(self, operator: Operator, chip: Chip, arguments: Arguments) -> None:
        self.operator, self.chip = operator, chip
        self.name = "aclnn" + operator.name
        call = _compose(operator, chip, arguments)
        pairs = zip(operator.params, arguments, strict=True)
        self.specs: tuple[Spec, ...] = tuple(spec for param, spec in pairs if param.kind is ParamKind.TENSOR)
        self.steps = tuple(call.steps)
        self.kernels = tuple(call.kernels)
        self.warnings = tuple(f"{self.name}: {warning}" for warning in call.warnings)
        self.workspace_size = call.workspace.total()
        self.copies_between_arguments = call.copies_between_arguments
        self.written_slots = tuple(store.target.slot for store in call.stores)
        self.shrinking_slot = next((s.target.slot for s in call.stores if isinstance(s.value, graph.Compact)), None)
        self._stores, self._gather_core = call.stores, call.gather_core

    @lazy
    def fused(self) -> tuple[Kernel, ...]:
        return tuple(map(fuse, self._stores))

    @lazy
    def is_small(self) -> bool:
        """Cheaper to run at once than to hand to a stream's thread."""
        return sum(spec.size for spec in self.specs) <= 1 << 16

    @lazy
    def hazards(self) -> Hazards:
        return Hazards(self.fused, self.specs)

    @lazy
    def launches(self) -> "tuple[Launch, ...]":
        with llvm_lock:
            from aclnn.backends.cpu.launch import Launch  # loads LLVM, which phase 1 does not need

        ends = tuple(spec.byte_reach[1] for spec in self.specs)
        return tuple(Launch(kernel, ends) for kernel in self.fused)

    def run(self, addresses: Sequence[int]) -> int:
        """Phase 2, on the address of each tensor's first element. The caller vouches for that memory.

        Gives the length of the output in `shrinking_slot`, if there is one.
        """
        separate, _copies = self.hazards.resolve(addresses)  # the copies must outlive the kernels
        return self.run_unaliased(separate)

    def run_unaliased(self, addresses: Sequence[int], allocate: Callable[[int], int] | None = None) -> int:
        """As `run`, where no output overlaps an input. `allocate` places the shrinking output, given its length."""
        length = 0
        for launch in self.launches:
            length = launch.run(addresses, allocate)
            if length < 0:
                kernel = launch.kernel
                assert isinstance(kernel, MapKernel) and kernel.guard
                slot = kernel.guard.indices.slot
                where = f"{self.name}: {self.operator.tensors[slot].name}"
                raise index_fault(
                    where, self.specs[slot], addresses[slot], kernel.guard.limit, self.chip, self._gather_core
                )
        return length


def plan_program(operator: Operator, chip: Chip, arguments: Arguments) -> Program:
    try:
        program = _cached_program(operator, chip, arguments)
    except AclnnError as error:
        for observer in observers:
            observer(operator, chip, arguments, error)
        reason = f"aclnn{operator.name}: {error.reason}.{_other_chips(operator, chip, arguments)}"
        raise AclnnError(error.status, reason) from None
    for observer in observers:
        observer(operator, chip, arguments, program)
    return program


_cached_program = lru_cache(maxsize=CACHED_PLANS)(Program)


def _compose(operator: Operator, chip: Chip, arguments: Arguments) -> Composer:
    operands, slot = list(arguments), 0
    for place, (param, spec) in enumerate(zip(operator.params, arguments, strict=True)):
        if param.kind is ParamKind.TENSOR:
            if spec is None:
                raise AclnnError(Status.ACLNN_ERR_PARAM_NULLPTR, f"{param.name} is null, but a tensor is required")
            if spec.shape and min(spec.shape) < 0:
                raise invalid(f"{param.name} has the shape {list(spec.shape)}, with a negative size")
            operands[place] = Operand(param.name, spec, graph.Input(spec.dtype, spec.shape, slot, spec))
            slot += 1
    call = Composer(chip)
    operator.compose(call, *operands)
    return call


def _accepts(operator: Operator, chip: Chip, arguments: Arguments) -> bool:
    try:
        _compose(operator, chip, arguments)
    except AclnnError:
        return False
    return True


def _other_chips(operator: Operator, chip: Chip, arguments: Arguments) -> str:
    others = [other for other in REPRESENTATIVES if other.family is not chip.family]
    names = [other.name for other in others if _accepts(operator, other, arguments)]
    return f" This call is accepted by {', '.join(names)}." if names else " No chip accepts this call."
