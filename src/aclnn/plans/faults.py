"""Words for the faults that only the data can show."""

from collections.abc import Callable

import numpy as np

from aclnn.core import views
from aclnn.core.chips import Chip
from aclnn.core.spec import Spec
from aclnn.core.status import AclnnError, Status
from aclnn.level0.data_dependence import ANY_NEGATIVE, Picking
from aclnn.level0.steps import Core

index_observers: list[Callable[[str, str, Spec, int], None]] = []
"""Told of each bad index: the operator and argument, the problem, and the indices with their address."""

_SEARCH_BLOCK = 1 << 16


def core_exception(chip: Chip, core: Core) -> Status:
    """The status with which a card reports a kernel's bad access."""
    if core is Core.AICPU:
        return Status.ACL_ERROR_RT_AICPU_EXCEPTION
    return Status.ACL_ERROR_RT_AICORE_EXCEPTION if chip.is_before_a2 else Status.ACL_ERROR_RT_VECTOR_CORE_EXCEPTION


class IndexFault(AclnnError):
    """An index lay outside its table."""


class NoRoom(AclnnError):
    """A result whose length depends on the data has nowhere to go. The reason names the operator already."""


def index_fault(
    where: str, indices: Spec, address: int, picking: Picking, chip: Chip, copy: int | None = None
) -> AclnnError:
    _, lowest, highest, ignored = picking.check
    values = views.values(indices, copy or address)
    found = " holds a value"  # stands if another thread has mended it since
    for start in range(0, values.size, _SEARCH_BLOCK):
        block = values.flat[start : start + _SEARCH_BLOCK].astype(np.int64)
        bad = np.flatnonzero(((block < lowest) | (block > highest)) & (block != ignored))
        if picking.column is not None:
            bad = bad[(start + bad) % values.shape[-1] == picking.column]
        if bad.size:
            position = ", ".join(map(str, np.unravel_index(start + bad[0], values.shape)))
            found = f"[{position or '()'}] is {block[bad[0]]},"
            break
    places = "the table's rows" if picking.table_name == "weight" else f"axis {picking.axis} of {picking.table_name}"
    problem = f"{found} outside the range [{0 if lowest == ANY_NEGATIVE else lowest}, {highest + 1}) of {places}"
    problem += "" if ignored is None else f", and is not the ignored value {ignored}"
    for observer in index_observers:
        observer(where, problem, indices, address)
    return IndexFault(core_exception(chip, picking.core), f"{where}{problem}. Nothing was written.")
