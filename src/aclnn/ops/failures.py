"""What host code makes of a failure on its way: another status, or nothing at all."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager

from aclnn.core.dtypes import DType, log_name
from aclnn.core.status import AclnnError, Status, Unsupported, undefined
from aclnn.level0.composer import Composer
from aclnn.level0.operand import Operand
from aclnn.level0.steps import KernelRefusal


@contextmanager
def refusing_with(refusal: Callable[[str], AclnnError]) -> Iterator[None]:
    """Any refusal inside that is the chip's becomes this one, for the same reason."""
    try:
        yield
    except Unsupported:
        raise
    except AclnnError as error:
        raise refusal(error.reason) from None


@contextmanager
def failing_as(status: Status) -> Iterator[None]:
    """For host code that gives one status for whatever goes wrong in its steps."""
    try:
        yield
    except Unsupported:
        raise
    except AclnnError as error:
        raise (KernelRefusal if isinstance(error, KernelRefusal) else AclnnError)(status, error.reason) from None


@contextmanager
def failing_as_null() -> Iterator[None]:
    """Where an operator reports a step that failed as a null argument: 161001 in place of 561103."""
    try:
        yield
    except AclnnError as error:
        if error.status != Status.ACLNN_ERR_INNER_NULLPTR:
            raise
        raise type(error)(Status.ACLNN_ERR_PARAM_NULLPTR, error.reason) from None


def unchecked() -> AbstractContextManager[None]:
    """For our own checks of what CANN lets through: a refusal inside says that the outcome is not known."""
    return refusing_with(undefined)


@contextmanager
def ignoring_failure(call: Composer, out: Operand) -> Iterator[None]:
    """Where an operator does not look at what its steps return."""
    try:
        yield
    except AclnnError as error:
        call.depart(f"{error.reason}. CANN ignores this failure, and leaves {out.name} as it is")


def fails_unnoticed(call: Composer, reason: str) -> None:
    """For a launch or a copy that fails where CANN does not look at the outcome."""
    call.depart(f"{reason}, though phase 1 does not say so; a card leaves the result unwritten")


def lacks_kernel(call: Composer, name: str, dtype: DType) -> None:
    """For a step that ignores the failure of its launch."""
    call.depart(f"{call.chip.name} has no {name} kernel for {log_name(dtype)}, though phase 1 does not say so")
