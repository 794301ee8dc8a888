"""Phase 2: a plan with its addresses."""

import math
from collections.abc import Callable, Sequence
from functools import partial

from aclnn.core.spec import Shape, Spec
from aclnn.core.status import AclnnError, invalid
from aclnn.core.tensor import Memory
from aclnn.plans.faults import NoRoom, core_exception
from aclnn.plans.gpu import GpuRun
from aclnn.plans.plan import Plan

Allocate = Callable[[int, Shape], int | None]
"""Given a shrinking output's slot and shape, the address of new memory for it, or None where it has some."""


class Launch:
    """Runs once or many times, at once or on a stream. Whoever makes it vouches that the addresses hold the views."""

    __slots__ = ("__weakref__", "addresses", "gpu", "is_apart", "memories", "plan", "shrunk")

    def __init__(
        self, plan: Plan, addresses: Sequence[int], gpu: GpuRun | None = None, memories: Sequence[Memory] = ()
    ) -> None:
        """`addresses` has each tensor's first element. `memories` are for a launch that outlasts its caller's call."""
        self.plan, self.addresses, self.gpu, self.memories = plan, addresses, gpu, memories
        self.shrunk: dict[int, Spec] = {}  # by slot: what the latest run made of the shrinking outputs
        self.is_apart = False  # true once it is known that no output overlaps an input

    def run(self, allocate: Allocate | None = None, *, may_alias: bool = True) -> None:
        """On a GPU this only queues the work, on the stream that the tensors' library is using."""
        runner = self.gpu or self.plan
        place = partial(self._place, allocate=allocate) if self.plan.shrinking else None
        if may_alias:
            runner.run(self.addresses, place)
        else:
            runner.run_unaliased(self.addresses, place)

    def run_to_end(self, cuda_stream: int | None = None) -> None:
        """Returns when the results are there. It may be on another thread, and later, than the launch was made."""
        if self.memories:
            self.require_valid()
        plan = self.plan
        place = self._place if plan.shrinking else None
        if self.gpu:
            self.gpu.run_on(cuda_stream, self.addresses, place, may_alias=True, waits=True)
        elif self.is_apart:
            plan.run_unaliased(self.addresses, place)
        else:
            separate, copies = plan.hazards.resolve(self.addresses)  # the copies must outlive the kernels
            self.is_apart = not copies
            plan.run_unaliased(separate, place)

    @property
    def is_plain(self) -> bool:
        """Whether each run is just its CPU program on these addresses."""
        return not (self.gpu or self.memories) and (self.is_apart or not self.plan.hazards.endangered(self.addresses))

    def bound(self) -> list[Callable[[], object]]:
        """Calls that do what `run_to_end` does, with all worked out that stays the same from run to run."""
        if self.is_plain and (compiled := self.plan.compiled):
            return compiled.bound(self.addresses) or [self.run_to_end]
        return [self.run_to_end]

    def require_valid(self) -> None:
        for slot, memory in enumerate(self.memories):
            try:
                memory.require_valid()
            except AclnnError as error:
                raise invalid(f"{self.plan.name}: {self.plan.names[slot]}: {error.reason}") from None

    def _place(self, slot: int, count: int, allocate: Allocate | None = None) -> int:
        plan = self.plan
        shrinking, spec = plan.shrinking[slot], plan.specs[slot]
        shape = shrinking.shape(count)
        address = allocate(slot, shape) if allocate else None
        if address is None and math.prod(shape) > spec.size:
            problem = f"{plan.names[slot]} has {spec.size} elements, too few for a result of shape {list(shape)}"
            raise NoRoom(core_exception(plan.chip, shrinking.core), f"{plan.name}: {problem}. It was not written.")
        self.shrunk[slot] = spec._replace(shape=shape, storage_shape=shape).densified()
        return self.addresses[slot] if address is None else address
