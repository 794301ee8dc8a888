"""CANN's level-0 steps as data."""

from enum import Enum
from typing import NamedTuple

from aclnn.core.chips import ByChip, Chip
from aclnn.core.dtypes import DType
from aclnn.core.status import AclnnError, Status


class Core(Enum):
    AICORE = "AICORE"
    AICPU = "AICPU"
    UNKNOWN = "UNKNOWN"


class Step(NamedTuple):
    """`on_ai_core` has the dtypes that stay there, while all others run on the AI CPU; or is the core of every call."""

    name: str
    on_ai_core: ByChip | Core = Core.UNKNOWN
    kernel: str = ""  # where it is not called what the step is
    cpu_kernel: str = ""  # where the AI CPU's is called something else again
    keeps_format: bool = False  # its results have the format of its first input, and not ND

    def core(self, chip: Chip, *dtypes: DType) -> Core:
        """It stays on the AI Core only if all of these dtypes do."""
        if isinstance(self.on_ai_core, Core):
            return self.on_ai_core
        return Core.AICORE if self.on_ai_core[chip].issuperset(dtypes) else Core.AICPU

    def kernel_on(self, core: Core) -> str:
        return (core is Core.AICPU and self.cpu_kernel) or self.kernel or self.name

    def only_if(self, suits_ai_core: bool) -> "Step":
        """For a call whose shapes or attributes may send it to the AI CPU, whatever its dtype."""
        return self if suits_ai_core else self._replace(on_ai_core=Core.AICPU)


def step_failed(reason: str) -> AclnnError:
    """What the caller sees when a step returns null."""
    return AclnnError(Status.ACLNN_ERR_INNER_NULLPTR, reason)


class KernelRefusal(AclnnError):
    """The host code lets the call through, and then its kernel is not found or its tiling fails."""


def kernel_refused(reason: str) -> AclnnError:
    """A step that returns null for its kernel's sake. Only the kernel's tiling or its list of dtypes shows this."""
    return KernelRefusal(Status.ACLNN_ERR_INNER_NULLPTR, reason)
