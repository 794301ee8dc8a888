"""Who made a call, and from where. Capturing a site is cheap; `sites.py` puts it into words."""

import os
import sys
import threading
from dataclasses import dataclass
from enum import IntEnum
from functools import lru_cache
from types import FrameType

from aclnn.observers.places import Place

_FRAMEWORKS = ("aclnn", "torch", "torch_npu")
_GENERATED_BY_THEM = ("<frozen ", "<shim>", "<eval_with_key>")
_INSTALLED = ("site-packages", "dist-packages")


class Role(IntEnum):
    """Whose a file is."""

    FRAMEWORK = 0  # or the standard library's: its lines tell a user nothing
    INSTALLED = 1
    OWN = 2


@lru_cache(maxsize=8192)
def role_of(path: str) -> Role:
    if path.startswith(_GENERATED_BY_THEM):
        return Role.FRAMEWORK
    while (folder := os.path.dirname(path)) != path:
        name, path = os.path.basename(folder), folder
        if name in _INSTALLED:
            return Role.INSTALLED
        if name in _FRAMEWORKS and _is_package(folder) and not _is_package(os.path.dirname(folder)):
            return Role.FRAMEWORK
        if name.startswith("python3") and os.path.exists(os.path.join(folder, "os.py")):
            return Role.FRAMEWORK
    return Role.OWN


def _is_package(folder: str) -> bool:
    return os.path.exists(os.path.join(folder, "__init__.py"))


@dataclass(frozen=True)
class Code:
    """A place in the client's machine code."""

    path: str  # of its module; empty if it has none
    offset: int  # as that file counts addresses
    exported: str  # the exported function around it, if any

    @property
    def is_framework(self) -> bool:
        return role_of(self.path) is Role.FRAMEWORK


Site = tuple[Code | Place, ...] | None
"""The innermost first."""

Call = tuple[str, Site]
"""The name of what was called, and from where."""


def python_site() -> Site:
    """The innermost line of the user's own, and before it that of an installed package if one is nearer still."""
    frame: FrameType | None = sys._getframe(1)
    site: tuple[Place, ...] = ()
    while frame:
        code = frame.f_code
        role = role_of(code.co_filename)
        if role and (role is Role.OWN or not site) and (line := frame.f_lineno):
            site += (tuple.__new__(Place, (code.co_filename, line, code.co_name, 0)),)
            if role is Role.OWN:
                break
        frame = frame.f_back
    return site


class _Thread(threading.local):
    call: Call = ("a call", None)  # the C function that this thread is in
    launch: Call | None = None  # the phase 2 whose kernels this thread is running


thread = _Thread()
