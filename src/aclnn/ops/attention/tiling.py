"""These operators have no checks of their own on a card. Its tiling step finds their faults, under its own status."""

from collections.abc import Iterator
from contextlib import contextmanager

from aclnn.core.chips import ByChip
from aclnn.core.status import AclnnError, Status, invalid
from aclnn.level0.composer import Composer


def require_kernel(call: Composer, supported: ByChip, chips: str) -> None:
    if not supported[call.chip]:
        raise invalid(f"{call.chip.name} does not have this operator, which needs {chips}")


@contextmanager
def during_tiling() -> Iterator[None]:
    """Any refusal inside becomes 561002."""
    try:
        yield
    except AclnnError as error:
        raise AclnnError(Status.ACLNN_ERR_INNER_TILING_ERROR, error.reason) from None
