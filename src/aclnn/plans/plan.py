"""The result of phase 1: a checked call, with all that phase 2 needs but the addresses. A plan never changes."""

import ctypes
import sys
from collections import deque
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

from aclnn.backends.cpu.tuned.offers import OFFERS
from aclnn.core.chips import Chip
from aclnn.core.lazy import lazy
from aclnn.core.spec import Spec
from aclnn.core.status import AclnnError, Status
from aclnn.core.undisturbed import undisturbed
from aclnn.ir import products
from aclnn.ir.kernels import Kernel, LibraryCall, Pass
from aclnn.ir.program import Place, Program, make_program
from aclnn.level0.composer import Composer
from aclnn.ops.declaration import Operator
from aclnn.plans.aliasing import Hazards, hazards_of
from aclnn.plans.cache import bytes_in
from aclnn.plans.faults import index_fault
from aclnn.plans.operands import Arguments, compose

if TYPE_CHECKING:
    from aclnn.backends.cpu.compiled import CompiledProgram
    from aclnn.backends.cuda.compiled import CompiledProgram as GpuProgram

on_compile: list[Callable[["Plan"], None]] = []
_newest: "deque[tuple[Plan, Composer]]" = deque(maxlen=8)
"""A graph outweighs its plan many times, and is needed once, soon after. An older one is made again."""


class Plan:
    def __init__(self, operator: Operator, chip: Chip, arguments: Arguments) -> None:
        self.operator, self.chip, self.arguments = operator, chip, arguments
        self.name = "aclnn" + operator.name
        call = compose(operator, chip, arguments)
        _newest.append((self, call))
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
        slots = (store.target.base for store in call.stores)
        self.written_slots = tuple(dict.fromkeys(slot for slot in slots if isinstance(slot, int)))
        self.shrinking, self.groups = call.shrinking, tuple(call.groups)

    @staticmethod
    def of(fields: dict[str, Any]) -> "Plan":
        """From what a template made of `fields_with`."""
        plan = object.__new__(Plan)
        plan.__dict__ = fields
        return plan

    def fields_with(self, *lazy_ones: str) -> dict[str, Any]:
        """The plan as plain data, with these of its lazy attributes worked out, and no others."""
        plain = {name: value for name, value in vars(self).items() if name not in vars(Plan)}
        return plain | {name: getattr(self, name) for name in lazy_ones}

    @property
    def weight(self) -> int:
        """Roughly the bytes that its arguments and its compiled program take."""
        return bytes_in((self.arguments, vars(self).get("compiled")))

    @lazy
    def derived(self) -> dict[object, Any]:
        """What the layers above work out once for each plan, by who does."""
        return {}

    @property
    def program(self) -> Program:
        """Made anew each time, since it is too heavy to keep."""
        return self._program(products.is_thin, OFFERS)

    @property
    def gpu_program(self) -> Program:
        """A GPU has one kernel for all the products that cuBLAS does not take."""
        from aclnn.backends.cuda import offers

        return self._program(lambda product: True, offers.OFFERS, offers.with_cublas)

    @lazy
    def gpu_compiled(self) -> "dict[int, tuple[GpuProgram, Hazards]]":
        """By device."""
        return {}

    def _program(self, *options: Any) -> Program:
        call = next((call for plan, call in tuple(_newest) if plan is self), None)
        stores = (call or compose(self.operator, self.chip, self.arguments)).stores
        return make_program(stores, [picking.check for picking in self.pickings], len(self.specs), *options)

    @property
    def fused(self) -> list[Kernel]:
        return [step for step in self.program.passes if isinstance(step, Kernel)]

    @property
    def generated(self) -> list[Pass]:
        """The passes that run code of our own: the fused ones and the tuned."""
        return [step for step in self.program.passes if not isinstance(step, LibraryCall)]

    @lazy
    def elements(self) -> int:
        """Of all its tensors: a rough measure of its cost. A wait for other devices may take any time."""
        return sys.maxsize if self.groups else sum(spec.size for spec in self.specs)

    @lazy
    def hazards(self) -> Hazards:
        self.compile()
        hazards: Hazards | None = vars(self).get("hazards")
        return hazards or hazards_of(self.program.passes, self.specs)

    @lazy
    def compiled(self) -> "CompiledProgram | None":
        if not (self.written_slots or self.pickings):
            return None
        with undisturbed():
            from aclnn.backends.cpu.compiled import compile_program  # loads LLVM, which phase 1 does not need

        program = self.program
        vars(self)["hazards"] = hazards_of(program.passes, self.specs)
        compiled = vars(self)["compiled"] = compile_program(program, len(self.specs))
        for listener in on_compile:
            listener(self)
        return compiled

    def compile(self) -> None:
        """Does on this thread all that a run needs LLVM for."""
        self.compiled  # noqa: B018

    def run(self, addresses: Sequence[int], place: Place | None = None) -> None:
        """Phase 2, on the address of each tensor's first element. The caller vouches for that memory.

        A plan with shrinking outputs needs `place`.
        """
        separate, _copies = self.hazards.resolve(addresses)  # the copies must outlive the kernels
        self.run_unaliased(separate, place)

    def run_unaliased(self, addresses: Sequence[int], place: Place | None = None) -> None:
        """As `run`, where no output overlaps an input."""
        compiled = self.compiled
        if compiled is None:
            return
        try:
            guard = compiled.run(addresses, place)
        except MemoryError:
            reason = f"{self.name}: there is no memory for {compiled.arena_bytes} bytes of intermediate results."
            raise AclnnError(Status.ACL_ERROR_RT_MEMORY_ALLOCATION, reason) from None
        if guard is not None:
            raise self.index_fault(guard, addresses[self.guarded_slot(guard)])

    def clear(self, address: int, size: int) -> None:
        ctypes.memset(address, 0, size)

    def guarded_slot(self, guard: int) -> int:
        slot = self.pickings[guard].check.indices.base
        assert isinstance(slot, int)
        return slot

    def index_fault(self, guard: int, address: int, copy: int | None = None) -> AclnnError:
        """`address` is that of the indices, and `copy` where the host can read them, if not there."""
        slot = self.guarded_slot(guard)
        return index_fault(
            f"{self.name}: {self.names[slot]}", self.specs[slot], address, self.pickings[guard], self.chip, copy
        )
