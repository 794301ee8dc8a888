"""Phase 2: a plan with its addresses."""

from collections.abc import Callable, Sequence

from aclnn.core.status import AclnnError, invalid
from aclnn.core.tensor import Memory
from aclnn.plans.gpu import GpuRun
from aclnn.plans.plan import Plan


class Launch:
    """Runs once or many times, at once or on a stream. Whoever makes it vouches that the addresses hold the views."""

    __slots__ = ("__weakref__", "addresses", "gpu", "lengths", "memories", "plan")

    def __init__(
        self, plan: Plan, addresses: Sequence[int], gpu: GpuRun | None = None, memories: Sequence[Memory] = ()
    ) -> None:
        """`addresses` has each tensor's first element. `memories` are for a launch that outlasts its caller's call."""
        self.plan, self.addresses, self.gpu, self.memories = plan, addresses, gpu, memories
        self.lengths: dict[int, int] = {}  # by slot, of the outputs that the latest run shrank

    def run(self, allocate: Callable[[int], int] | None = None, *, may_alias: bool = True) -> None:
        """On a GPU this only queues the work, on the stream that the tensors' library is using.

        `allocate` places a shrinking output, given its length. Such an output is new, so it overlaps no input.
        """
        runner = self.gpu or self.plan
        if may_alias and not allocate:
            self._note_length(runner.run(self.addresses))
        else:
            self._note_length(runner.run_unaliased(self.addresses, allocate))

    def run_to_end(self, cuda_stream: int | None = None) -> None:
        """Returns when the results are there. It may be on another thread, and later, than the launch was made."""
        self.require_valid()
        if self.gpu:
            self._note_length(self.gpu.run_on(cuda_stream, self.addresses, may_alias=True, waits=True))
        else:
            self._note_length(self.plan.run(self.addresses))

    def require_valid(self) -> None:
        for slot, memory in enumerate(self.memories):
            try:
                memory.require_valid()
            except AclnnError as error:
                raise invalid(f"{self.plan.name}: {self.plan.names[slot]}: {error.reason}") from None

    def _note_length(self, length: int) -> None:
        if (slot := self.plan.shrinking_slot) is not None:
            self.lengths = {slot: length}
