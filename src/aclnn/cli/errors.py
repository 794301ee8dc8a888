"""The one way in which a command fails: a line on stderr and an exit status."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager

from aclnn.core.status import AclnnError

REFUSED = 1  # the chip refuses a call, or the call faults
BAD_INPUT = 2  # as for Typer's own usage errors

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
    except (AclnnError, InputError, ValueError, OSError) as error:
        cause = error.reason if isinstance(error, AclnnError) else getattr(error, "strerror", None) or str(error)
        raise InputError(cause if where is None else f"{where}: {cause}") from None


@contextmanager
def errors_as_one_line() -> Iterator[None]:
    try:
        yield
    except (AclnnError, InputError, OSError, MemoryError) as error:
        note(f"out of memory. {error}" if isinstance(error, MemoryError) else str(error))
        raise SystemExit(REFUSED if isinstance(error, AclnnError) else BAD_INPUT) from None
