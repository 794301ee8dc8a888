"""What the device announces. An observer reads it and changes none of it."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from enum import Enum, auto
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from aclnn.device.commands import Command, Record
    from aclnn.device.memory import Allocation
    from aclnn.device.stream import Stream

Watch = AbstractContextManager[object]
"""Entered on the thread that runs a command, for as long as it runs."""


class Misuse(Enum):
    """What a refused call got wrong."""

    BOUNDS = auto()
    DEVICE = auto()
    EXECUTOR = auto()
    WORKSPACE = auto()


class Observer:
    """Each method is called inside the call that it tells of, in the order of the client's calls."""

    def submitting(self, stream: "Stream", command: "Command") -> Watch | None:
        return None

    def performing(self, command: "Command") -> None:
        """The host runs it at once, on no stream."""

    def shared(self, allocation: "Allocation") -> None:
        """From now on another process may write it."""

    def captured(self, command: "Command") -> None:
        """It has gone into a graph or into an update of one, and is not submitted."""

    def replaying(self, replay: "Command", task: "Command") -> Watch | None:
        """Called on the thread of a replay, for a host function, and for a launch that its data can make fault."""
        return None

    def waiting(self, stream: "Stream") -> Callable[[], None] | None:
        """The host begins to wait or ask. What this gives is called if all work so far turns out to have run."""
        return None

    def reached(self, record: "Record") -> None:
        """The host has been told that a stream has passed this point."""

    def abandoned(self, stream: "Stream") -> None:
        """Nobody can wait for its work any more."""

    def allocated(self, allocation: "Allocation") -> None: ...

    def mapped(self, reservation: "Allocation") -> None: ...

    def unmapping(self, reservation: "Allocation", address: int, size: int) -> None: ...

    def freeing(self, address: int, *, on_device: bool) -> None:
        """Also when the call is about to be refused."""

    def strayed(self, name: str, start: int, end: int) -> None:
        """A copy or fill is refused, because no allocation holds these bytes."""

    def refused(self, misuse: Misuse, subject: str, reason: str) -> None: ...


observers: list[Observer] = []

before_each_stream: list[Callable[[], object]] = []
"""For an observer that costs too much to load until there is a stream to watch."""


def announce_refusal(misuse: Misuse, subject: str, reason: str) -> None:
    for observer in observers:
        observer.refused(misuse, subject, reason)
