"""CANN's two-phase operator API for machines with no Ascend card.

Only the names in `__all__` are public. Everything in the subpackages may change in any release.
"""

import sys

# `python -m aclnn` runs this file before `__main__`, with "-m" in place of the program's name.
if sys.argv[:1] == ["-m"] and sys.orig_argv[-len(sys.argv) :][:1] in (["aclnn"], ["-maclnn"]):
    import aclnn_command

    aclnn_command.end_quietly_on_ctrl_c()

from aclnn.backends.cpu.threads import get_num_threads, set_num_threads
from aclnn.core.dtypes import DType
from aclnn.core.status import AclnnError, AclnnWarning, Unsupported
from aclnn.core.tensor import Tensor
from aclnn.device.stream import Stream
from aclnn.functions.arrays import cast, embedding, masked_select, one_hot, prod
from aclnn.functions.executor import Executor
from aclnn.functions.generic import call, plan
from aclnn.functions.portable import soc

__version__ = "0.1.0"

__all__ = [
    "AclnnError",
    "AclnnWarning",
    "DType",
    "Executor",
    "Stream",
    "Tensor",
    "Unsupported",
    "call",
    "cast",
    "embedding",
    "get_num_threads",
    "masked_select",
    "one_hot",
    "plan",
    "prod",
    "set_num_threads",
    "soc",
]
