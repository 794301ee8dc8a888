"""A stream of commands. Python's are of this class, and those of C add a context to it."""

import itertools
from typing import Any

from aclnn.device.commands import Command
from aclnn.device.observer import Watch, before_each_stream, observers
from aclnn.device.work_queue import WorkQueue

_python_numbers = itertools.count(1)


class Stream:
    """Runs executors in the order given, while the caller goes on. Only `synchronize` and `query` are public."""

    def __init__(self) -> None:
        for prepare in before_each_stream:
            prepare()
        self.name = self._new_name()
        self.queue = WorkQueue()
        self.derived: dict[object, Any] = {}  # what the observers keep for it

    def synchronize(self) -> None:
        """Waits for all work so far, and raises the first fault since the last call."""
        self.wait()
        self.queue.raise_fault()

    def query(self) -> bool:
        """Whether all work so far has finished."""
        return self.wait(0)

    def submit(self, command: Command, at_once: bool = False) -> int:
        """Gives the command's number on this stream. A brief one, or one `at_once`, runs now if the stream is idle."""
        watches: list[Watch] = []
        for observer in observers:
            if watch := observer.submitting(self, command):
                watches.append(watch)
        return self.queue.submit(command, watches, at_once or command.is_brief)

    def wait(self, timeout: float | None = None) -> bool:
        """Every wait and query of the client's passes here. False if the time ran out."""
        on_success = [observer.waiting(self) for observer in observers]  # first, since other threads may submit more
        if not self.queue.wait(timeout):
            return False
        for notify in filter(None, on_success):
            notify()
        return True

    def _new_name(self) -> str:
        return f"Python stream {next(_python_numbers)}"


def perform(command: Command) -> None:
    """Runs it on the host, at once, and waits for no stream."""
    for observer in observers:
        observer.performing(command)
    command.run()
