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

    def core(self, chip: Chip, dtype: DType) -> Core:
        if isinstance(self.on_ai_core, Core):
            return self.on_ai_core
        return Core.AICORE if dtype in self.on_ai_core[chip] else Core.AICPU


def step_failed(reason: str) -> AclnnError:
    """What the caller sees when a step returns null."""
    return AclnnError(Status.ACLNN_ERR_INNER_NULLPTR, reason)
