"""The numbers that stand for objects in C. None is given out twice, and none is a valid address."""

import itertools
from typing import NoReturn, TypeVar

from aclnn.core.status import AclnnError, Status
from aclnn.device.observer import observers

T = TypeVar("T")

_KIND_SHIFT = 52
_STEP = 16
_tables: "dict[int, Handles[object]]" = {}


class Handles(dict[int, T]):
    """The live objects of one kind. Looking up anything else raises an error that says what it is instead."""

    def __init__(self, kind: str, if_null: Status, if_unknown: Status, ended_by: str = "destroyed") -> None:
        self.kind, self._if_null, self._if_unknown, self._ended_by = kind, if_null, if_unknown, ended_by
        tag = 0x560 + len(_tables)
        _tables[tag] = self  # type: ignore[assignment]
        self._numbers = itertools.count(tag << _KIND_SHIFT, _STEP)

    def add(self, item: T) -> int:
        handle = next(self._numbers)
        self[handle] = item
        for observer in observers:
            observer.handle_made(self, handle)
        return handle

    def remove(self, handle: int) -> T:
        """Of several threads that remove one handle, only one succeeds."""
        item = self.pop(handle, None)
        if item is None:
            self.__missing__(handle)
        for observer in observers:
            observer.handle_ended(self, handle)
        return item

    def __missing__(self, handle: int) -> NoReturn:
        if not handle:
            raise AclnnError(self._if_null, f"the {self.kind} is null")
        table = _tables.get(handle >> _KIND_SHIFT)
        if table is None or handle % _STEP or handle >= next(table._numbers):
            truth = "was never given out by this library"
        elif table is self:
            truth = f"has already been {self._ended_by}"
            for observer in observers:
                observer.handle_stale(self, handle)
        else:
            truth = f"is a handle of another kind, {table.kind}"
        raise AclnnError(self._if_unknown, f"the {self.kind} {handle:#x} {truth}")
