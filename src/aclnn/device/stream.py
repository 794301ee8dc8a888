"""The stream of the Python API."""

from aclnn.device.work_queue import WorkQueue
from aclnn.observers.sanitizing import SANITIZING

if SANITIZING:
    from aclnn.observers.sanitizer.order import Timeline


class Stream:
    """Runs executors in the order given, while the caller goes on."""

    def __init__(self) -> None:
        self._queue = WorkQueue()
        self._timeline = Timeline() if SANITIZING else None

    def synchronize(self) -> None:
        """Waits for all work so far, and raises the first fault since the last call."""
        moment = self._timeline.now() if self._timeline else None
        self._queue.wait()
        if moment:
            moment.reach()
        self._queue.raise_fault()

    def query(self) -> bool:
        """Whether all work so far has finished."""
        moment = self._timeline.now() if self._timeline else None
        is_idle = self._queue.is_idle
        if moment and is_idle:
            moment.reach()
        return is_idle
