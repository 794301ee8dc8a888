"""Who made a call, and from where."""

import threading
from dataclasses import dataclass


@dataclass(frozen=True)
class Code:
    """A place in the client's machine code."""

    path: str  # of its module; empty if it has none
    offset: int  # as that file counts addresses
    exported: str  # the exported function around it, if any


Site = Code | tuple[str, int, str] | None
"""In C, or else a Python file, line and function."""

Call = tuple[str, Site]
"""The name of what was called, and from where."""


class _Thread(threading.local):
    call: Call = ("a call", None)  # the C function that this thread is in
    launch: Call | None = None  # the phase 2 whose kernels this thread is running


thread = _Thread()
