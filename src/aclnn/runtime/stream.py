"""The stream of the Python API."""

import atexit
import weakref

from aclnn.runtime.work_queue import WorkQueue

_in_use: "weakref.WeakSet[WorkQueue]" = weakref.WeakSet()


class Stream:
    """Runs executors in the order given, while the caller goes on."""

    def __init__(self) -> None:
        self._queue = WorkQueue()
        _in_use.add(self._queue)

    def synchronize(self) -> None:
        """Waits for all work so far, and raises the first fault since the last call."""
        self._queue.wait()
        self._queue.raise_fault()

    def query(self) -> bool:
        """Whether all work so far has finished."""
        return self._queue.is_idle


@atexit.register
def _finish_queued_work() -> None:
    """An output may be a mapped file, which must not be left half written."""
    for queue in list(_in_use):
        queue.wait()
