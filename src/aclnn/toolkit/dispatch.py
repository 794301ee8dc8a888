"""What the loader asks of Python: find a function, and report its failure."""

from collections.abc import Callable
from functools import cache
from typing import Any

from aclnn.core.status import AclnnError, Status
from aclnn.observers.sanitizing import SANITIZING
from aclnn.ops.registry import all_operators
from aclnn.toolkit import messages
from aclnn.toolkit.api import operators
from aclnn.toolkit.declaration import DECLARED, CFunction, parse

if SANITIZING:
    from aclnn.toolkit import watching

    watching.watch_lifetimes()


@cache
def all_functions() -> dict[str, CFunction]:
    """By prototype."""
    phases = [phase for operator in all_operators().values() for phase in operators.phases(operator)]
    return {**DECLARED, **{phase.prototype: phase for phase in phases}}


def find(prototype: str) -> Callable[..., Any]:
    function = DECLARED.get(prototype) or all_functions().get(prototype)
    if function is None:
        reason = "the installed aclnn no longer has this function in this form; run `aclnn toolkit` again"
        raise AclnnError(Status.ACL_ERROR_INTERNAL_ERROR, reason)
    return function.call


def is_sanitizing() -> bool:
    return SANITIZING


def find_watched(prototype: str) -> Callable[[int, tuple[Any, ...]], Any]:
    """The function as the sanitizer needs it: it takes the return address, and a tuple of the arguments."""
    return watching.with_call_site(parse(prototype).name, find(prototype))


def report(prototype: str, error: BaseException, internal_status: int) -> int:
    """Leaves the message, and gives the status."""
    name = parse(prototype).name
    if isinstance(error, AclnnError):
        status, reason = error.status, error.reason
    elif isinstance(error, MemoryError):
        status, reason = Status.ACL_ERROR_BAD_ALLOC, "out of host memory"
    else:
        status, reason = internal_status, f"stopped by {error!r}"
    is_named = reason.startswith(name.removesuffix("GetWorkspaceSize") + ":")
    messages.record(AclnnError(status, reason if is_named else f"{name}: {reason}"))
    return status
