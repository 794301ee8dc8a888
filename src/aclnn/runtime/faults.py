"""Words for the faults that only the data can show."""

import numpy as np

from aclnn.core import views
from aclnn.core.chips import Chip
from aclnn.core.spec import Spec
from aclnn.core.status import AclnnError, Status
from aclnn.level0.composer import Core
from aclnn.runtime.sanitizing import SANITIZING

if SANITIZING:
    from aclnn.runtime.sanitizer.indices import report_bad_index

_SEARCH_BLOCK = 1 << 16


def core_exception(chip: Chip, core: Core) -> Status:
    """The status with which a card reports a kernel's bad access."""
    if core is Core.AICPU:
        return Status.ACL_ERROR_RT_AICPU_EXCEPTION
    return Status.ACL_ERROR_RT_AICORE_EXCEPTION if chip.is_before_a2 else Status.ACL_ERROR_RT_VECTOR_CORE_EXCEPTION


class IndexFault(AclnnError):
    """An index lay outside its table."""


def index_fault(where: str, indices: Spec, address: int, rows: int, chip: Chip, core: Core) -> AclnnError:
    values = views.values(indices, address)
    found = " holds a value"  # stands if another thread has mended it since
    for start in range(0, values.size, _SEARCH_BLOCK):
        block = values.flat[start : start + _SEARCH_BLOCK].astype(np.int64)
        bad = np.flatnonzero((block < 0) | (block >= rows))
        if bad.size:
            position = ", ".join(map(str, np.unravel_index(start + bad[0], values.shape)))
            found = f"[{position or '()'}] is {block[bad[0]]},"
            break
    problem = f"{found} outside the range [0, {rows}) of the table's rows"
    if SANITIZING:
        report_bad_index(where, problem, indices, address)
    return IndexFault(core_exception(chip, core), f"{where}{problem}. Nothing was written.")
