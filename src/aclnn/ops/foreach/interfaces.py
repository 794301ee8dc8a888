"""How the entry points of the Foreach operators differ in what they check, and in how they report a fault."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from enum import Enum
from typing import Any, NamedTuple

from aclnn.core.chips import Chip
from aclnn.level0.steps import KernelRefusal
from aclnn.ops import AclnnError, Status, checks, invalid
from aclnn.ops.terms import ByChip


class NoTensors(Enum):
    """What becomes of a call whose lists are empty."""

    PASSES = "on the chips that have the operator"
    PASSES_ANYWHERE = "on every chip"
    CRASHES = "it looks at the first tensor all the same"


class Interface(NamedTuple):
    """A generated interface leaves most checks to the tiling. One that is written by hand makes them itself."""

    is_generated: bool
    passes: ByChip = ByChip("")  # what it lets through, though no kernel takes it
    no_tensors: NoTensors = NoTensors.PASSES
    uneven: Status = Status.ACLNN_ERR_PARAM_INVALID  # for lists of different lengths
    refused: Status = Status.ACLNN_ERR_INNER_NULLPTR  # where the kernel or its tiling fails
    counts_outputs: bool = True
    copies_outputs: bool = True  # a strided one is made contiguous, and copied back
    compares_formats: bool = False

    def fault(self, reason: str) -> AclnnError:
        return checks.tiling_failed(reason) if self.is_generated else invalid(reason)

    @contextmanager
    def launching(self) -> Iterator[None]:
        """An interface that is written by hand has one status for every failure of the tiling."""
        try:
            yield
        except AclnnError as error:
            if self.is_generated or error.status != Status.ACLNN_ERR_INNER_TILING_ERROR:
                raise
            raise KernelRefusal(self.refused, error.reason) from None

    def check_lists(self, chip: Chip, lists: dict[str, Sequence[Any]]) -> bool:
        """What one that is written by hand finds before it looks at any tensor. True if there is nothing to do."""
        first, *others, outs = lists.values()
        is_short = len(outs) < len(first) or (self.counts_outputs and len(outs) > len(first))
        if is_short or any(len(other) != len(first) for other in others):
            lengths = [len(each) for each in lists.values()]
            raise AclnnError(self.uneven, f"the lists have {lengths} tensors, but must be as long")
        if chip.is_before_a2 and (first or self.no_tensors is not NoTensors.PASSES_ANYWHERE):
            raise invalid(f"{chip.name} does not have this operator, which needs an A2 or a later chip")
        if not first:
            if self.no_tensors is NoTensors.CRASHES:
                raise invalid("the lists are empty, which CANN does not survive")
            return True
        for name, members in lists.items():
            for place, member in enumerate(members):
                if member is None:
                    raise invalid(f"{name}[{place}] is null, but a tensor is required")
        return False


GENERATED, BY_HAND = Interface(True), Interface(False)
EMPTY_FIRST = BY_HAND._replace(no_tensors=NoTensors.PASSES_ANYWHERE)
DIRECT = BY_HAND._replace(copies_outputs=False, refused=Status.ACLNN_ERR_PARAM_INVALID)
UNCOUNTED = BY_HAND._replace(copies_outputs=False, counts_outputs=False)
