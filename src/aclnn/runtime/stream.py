"""The stream of the Python API."""

import atexit
import weakref

from aclnn.runtime.sanitizing import SANITIZING
from aclnn.runtime.work_queue import WorkQueue

if SANITIZING:
    from aclnn.runtime.sanitizer.order import Timeline

_in_use: "weakref.WeakSet[WorkQueue]" = weakref.WeakSet()


class Stream:
    """Runs executors in the order given, while the caller goes on."""

    def __init__(self) -> None:
        self._queue = WorkQueue()
        self._timeline = Timeline() if SANITIZING else None
        _in_use.add(self._queue)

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


@atexit.register
def _finish_queued_work() -> None:
    """An output may be a mapped file, which must not be left half written."""
    for queue in list(_in_use):
        queue.wait()
