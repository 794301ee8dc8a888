"""The one way in which a command fails: a line on stderr and an exit status."""

import errno
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from aclnn.core.status import AclnnError, Status, Unsupported

REFUSED = 1  # the chip refuses a call or computes something else, or the call faults
BAD_INPUT = 2  # as for Typer's own usage errors
NOT_KNOWN = 3  # we lack the operator or an option

_LONGEST_MESSAGE = 1000


class InputError(Exception):
    """An argument or a file is unusable."""


def plain(text: object) -> str:
    """Escapes what a terminal would act on. Everything from a file goes through this."""
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in str(text))


def note(message: str) -> None:
    shown = plain(message[:_LONGEST_MESSAGE]) + "..." * (len(message) > _LONGEST_MESSAGE)
    print(f"aclnn: {shown}", file=sys.stderr)


@contextmanager
def reading(where: object = None) -> Iterator[None]:
    """Blames what goes wrong inside on the user's input, at `where`. No chip has refused anything here."""
    try:
        yield
    except Unsupported:
        raise
    except (AclnnError, InputError, ValueError, OSError, MemoryError) as error:
        cause = error.reason if isinstance(error, AclnnError) else getattr(error, "strerror", None) or str(error)
        if isinstance(error, MemoryError) or getattr(error, "errno", None) == errno.ENOMEM:
            cause = "there is not enough memory to read it"
        raise InputError(cause if where is None else f"{where}: {cause}") from None


@contextmanager
def errors_as_one_line() -> Iterator[None]:
    try:
        try:
            yield
        finally:
            sys.stdout.flush()  # a report that did not fit is a failure, whatever it says
    except (AclnnError, InputError, OSError, MemoryError) as error:
        with suppress(OSError):
            note(_message(error))
        raise SystemExit(_exit_status(error)) from None


def _message(error: Exception) -> str:
    if isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
        return f"stdout: cannot write it: {error.strerror}"  # every other writer names its own file
    return f"out of memory. {error}" if isinstance(error, MemoryError) else str(error)


def _exit_status(error: Exception) -> int:
    if isinstance(error, Unsupported):
        return NOT_KNOWN
    is_the_chips = isinstance(error, AclnnError) and error.status != Status.ACL_ERROR_RT_MEMORY_ALLOCATION
    return REFUSED if is_the_chips else BAD_INPUT
