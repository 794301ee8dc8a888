"""Runs jobs in order on a thread of its own, and keeps the first fault for whoever waits next."""

import os
import threading
import weakref
from collections import deque
from collections.abc import Callable

from aclnn.core.status import AclnnError, Status

_IDLE_SECONDS = 1.0


class WorkQueue:
    def __init__(self) -> None:
        self._reset()
        _queues.add(self)

    def _reset(self) -> None:
        self._changed = threading.Condition(threading.Lock())
        self._jobs: deque[tuple[Callable[[], object], int]] = deque()
        self._submitted = self._finished = 0
        self._has_thread = self._is_running = False
        self._fault: AclnnError | None = None

    @property
    def is_idle(self) -> bool:
        return self._finished == self._submitted

    def submit(self, job: Callable[[], object], *, may_run_inline: bool = False) -> None:
        with self._changed:
            self._submitted += 1
            number = self._submitted
            if not (may_run_inline and number == self._finished + 1):
                self._jobs.append((job, number))
                self._changed.notify_all()
                if not self._has_thread:
                    threading.Thread(target=self._serve, name="aclnn-stream", daemon=True).start()
                    self._has_thread = True
                return
            self._is_running = True
        self._run(job, number)

    def wait(self, timeout: float | None = None) -> bool:
        """Waits for the jobs submitted so far. False if the time ran out."""
        with self._changed:
            last = self._submitted
            return self._changed.wait_for(lambda: self._finished >= last, timeout)

    def raise_fault(self) -> None:
        """Reporting a fault clears it, as on a card."""
        with self._changed:
            fault, self._fault = self._fault, None
        if fault:
            raise fault

    def _serve(self) -> None:
        while self._serve_one():
            pass

    def _serve_one(self) -> bool:
        with self._changed:
            while not self._changed.wait_for(lambda: self._jobs and not self._is_running, _IDLE_SECONDS):
                if not self._jobs:
                    self._has_thread = False
                    return False
            job, number = self._jobs.popleft()
            self._is_running = True
        self._run(job, number)
        return True

    def _run(self, job: Callable[[], object], number: int) -> None:
        fault = None
        try:
            job()
        except AclnnError as error:
            fault = type(error)(error.status, f"{error.reason} (launch {number} on this stream)")
        except Exception as error:
            fault = AclnnError(Status.ACLNN_ERR_INNER, f"launch {number} on this stream failed: {error!r}")
        finally:
            with self._changed:
                self._fault = self._fault or fault
                self._finished, self._is_running = number, False
                self._changed.notify_all()

    def _forget_parent(self) -> None:
        fault = self._fault
        if not self.is_idle:
            fault = AclnnError(
                Status.ACLNN_ERR_INNER, "work queued on this stream before the fork ran only in the parent"
            )
        self._reset()
        self._fault = fault


_queues: "weakref.WeakSet[WorkQueue]" = weakref.WeakSet()


def _after_fork() -> None:
    for queue in _queues:
        queue._forget_parent()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)
