"""The numbers that stand for objects in C. None is given out twice, and none is a valid address."""

import itertools
import zlib
from typing import NoReturn, TypeVar

from aclnn.core.status import AclnnError

T = TypeVar("T")

EXECUTOR = "aclOpExecutor"
HANDLE_STEP = 16
_KIND_SHIFT = 52
_kinds: dict[int, str] = {}  # by the top bits of their handles


def first_handle(kind: str) -> int:
    """It follows from the name alone, since the client counts some kinds and the device the others."""
    tag = 0x400 + zlib.crc32(kind.encode()) % 0x400
    if _kinds.setdefault(tag, kind) != kind:
        raise ValueError(f"the handles of {kind} would be those of {_kinds[tag]}")
    return tag << _KIND_SHIFT


def describe_misfit(kind: str, handle: int, ended_by: str | None) -> str:
    """For what is no live handle of this kind. `ended_by` is None if it never was one."""
    if not handle:
        return f"the {kind} is null"
    other = _kinds.get(handle >> _KIND_SHIFT, kind)
    if ended_by:
        truth = f"has already been {ended_by}"
    elif other == kind or handle % HANDLE_STEP:
        truth = "was never given out by this library"
    else:
        truth = f"is a handle of another kind, {other}"
    return f"the {kind} {handle:#x} {truth}"


class Handles(dict[int, T]):
    """The live objects of one kind. Looking up anything else raises an error that says what it is instead."""

    def __init__(self, kind: str, if_null: int, if_unknown: int, ended_by: str = "destroyed") -> None:
        self.kind, self._if_null, self._if_unknown, self._ended_by = kind, if_null, if_unknown, ended_by
        self._first = first_handle(kind)
        self._numbers = itertools.count(self._first, HANDLE_STEP)

    def add(self, item: T) -> int:
        handle = next(self._numbers)
        self[handle] = item
        return handle

    def remove(self, handle: int) -> T:
        """Of several threads that remove one handle, only one succeeds."""
        item = self.pop(handle, None)
        if item is None:
            self.__missing__(handle)
        return item

    def __missing__(self, handle: int) -> NoReturn:
        was_given = handle in range(self._first, next(self._numbers), HANDLE_STEP)
        reason = describe_misfit(self.kind, handle, self._ended_by if was_given else None)
        raise AclnnError(self._if_unknown if handle else self._if_null, reason)
