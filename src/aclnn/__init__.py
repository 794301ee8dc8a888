"""CANN's two-phase operator API for machines with no Ascend card.

Every operator is a function here, such as `aclnn.softmax`. Those, the names in `__all__` and those of
`aclnn.testing` are public. Everything else in the subpackages may change in any release.
"""

import importlib.util
import sys
from typing import TYPE_CHECKING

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

# The operators stay out of `__all__`, since `import *` would load them all and hide builtins such as `sum`.
if TYPE_CHECKING:
    from aclnn import testing as testing
    from aclnn.functions.operators import *  # noqa: F403
else:

    def __getattr__(name):
        if name.startswith("_") or not name.isidentifier():  # tools probe every module for such names
            raise AttributeError(f"module 'aclnn' has no attribute {name!r}")
        if importlib.util.find_spec(f"aclnn.{name}"):  # `from aclnn import ...` asks here first
            return importlib.import_module(f"aclnn.{name}")
        return globals().setdefault(name, _named().function_named(name, __all__))

    def __dir__():
        return sorted({*globals(), *_named().operators_by_python_name()})

    def _named():
        from aclnn.core.undisturbed import undisturbed

        with undisturbed():
            from aclnn.functions import named
        return named
