"""Runs commands in order on a thread of its own, and keeps the first fault for whoever waits next."""

import atexit
import os
import threading
import weakref
from collections import deque
from collections.abc import Callable, Sequence

from aclnn.backends.cpu.threads import signals_blocked
from aclnn.core.status import AclnnError, Status
from aclnn.device.commands import Command, holding_up
from aclnn.device.observer import Watch

SERVER_NAME = "aclnn-stream"
_IDLE_SECONDS = 1.0
_PATIENCE_AT_EXIT = 1.0  # seconds
_SECONDS_BETWEEN_CHECKS = 0.1

# Not a WeakSet, which cannot be listed while another thread adds to it.
_live: "set[weakref.ref[WorkQueue]]" = set()


class _Waiter(threading.local):
    check: Callable[[], None] | None = None  # called now and then during an endless wait, which it ends by raising


waiter = _Waiter()

blocked: set[threading.Thread] = set()
"""Those that wait for a queue with no time limit."""

after_last_work: list[Callable[[], object]] = []


class WorkQueue:
    def __init__(self) -> None:
        self.on_fault: Callable[[AclnnError], None] | None = None  # told before the next command starts
        self.may_be_held_up = False  # by a host function or a wait for a value, on this queue or behind an event
        self.drops_commands = False  # once set, commands that have not started count as finished without running
        self._reset()
        _live.add(weakref.ref(self, _live.discard))

    def _reset(self) -> None:
        self._lock = threading.Lock()  # entered directly, which is faster than through the condition
        self._changed = threading.Condition(self._lock)
        self._commands: deque[tuple[Command, Sequence[Watch], int]] = deque()
        self._submitted = self._finished = 0
        self._server: threading.Thread | None = None
        self._is_running = False
        self._is_awaited = False  # since the last command finished
        self._fault: AclnnError | None = None
        self._faulty_command = 0

    @property
    def is_idle(self) -> bool:
        return self._finished == self._submitted

    @property
    def is_served_by_this_thread(self) -> bool:
        return self._server is threading.current_thread()

    @property
    def fault(self) -> AclnnError | None:
        return self._fault

    def fault_up_to(self, number: int) -> AclnnError | None:
        return self._fault if self._faulty_command <= number else None

    def has_finished(self, number: int) -> bool:
        return self._finished >= number

    def submit(self, command: Command, watches: Sequence[Watch], may_run_inline: bool) -> int:
        """Gives the command's number, counted from 1."""
        inline = 0
        try:
            with self._lock:
                if not (may_run_inline and self._finished == self._submitted):
                    return self._enqueue(command, watches)
                # No call comes between these lines, so neither does Ctrl-C.
                inline = self._submitted = self._submitted + command.numbers
                self._is_running = True
            self._run(command, watches, inline)
            return inline
        finally:
            if self._finished < inline:  # interrupted on the way into or out of the command
                self._finish(inline, None)

    def _enqueue(self, command: Command, watches: Sequence[Watch]) -> int:
        if self._server is None:
            server = threading.Thread(target=self._serve, name=SERVER_NAME, daemon=True)
            with signals_blocked():
                server.start()
            self._server = server
        self._submitted += command.numbers
        self._commands.append((command, watches, self._submitted))
        self._changed.notify_all()
        return self._submitted

    def wait(self, timeout: float | None = None, until: int | None = None) -> bool:
        """Waits for the command numbered `until`, or else for all submitted so far. False if the time ran out."""
        with self._lock:
            last = until or self._submitted
            if self._finished >= last:
                return True
            if timeout is None and self.is_served_by_this_thread:
                raise AclnnError(Status.ACL_ERROR_RT_PARAM_INVALID, "a stream's own work cannot wait for that stream")

            def is_done() -> bool:
                self._is_awaited = True
                return self._finished >= last

            if timeout is not None:
                return self._changed.wait_for(is_done, timeout)
            thread, check = threading.current_thread(), waiter.check
            try:
                blocked.add(thread)
                while check and not self._changed.wait_for(is_done, _SECONDS_BETWEEN_CHECKS):
                    check()
                return self._changed.wait_for(is_done)
            finally:
                blocked.discard(thread)

    def raise_fault(self) -> None:
        """Reporting a fault clears it, as on a card."""
        with self._lock:
            fault, self._fault = self._fault, None
        if fault:
            raise fault

    def _serve(self) -> None:
        while self._serve_one():
            pass

    def _serve_one(self) -> bool:
        with self._lock:
            while not self._changed.wait_for(lambda: self._commands and not self._is_running, _IDLE_SECONDS):
                if not self._commands:
                    self._server = None
                    return False
            command, watches, number = self._commands.popleft()
            self._is_running = True
        self._run(command, watches, number)
        return True

    def _run(self, command: Command, watches: Sequence[Watch], number: int) -> None:
        fault = None
        try:
            if not self.drops_commands:
                _run_watched(command, watches) if watches else command.run()
        except AclnnError as error:
            fault = type(error)(error.status, f"{error.reason} (launch {number} on this stream)")
        except Exception as error:
            fault = AclnnError(Status.ACLNN_ERR_INNER, f"launch {number} on this stream failed: {error!r}")
        finally:
            self._finish(number, fault)

    def _finish(self, number: int, fault: AclnnError | None) -> None:
        if fault and self.on_fault:
            self.on_fault(fault)
        with self._lock:
            if self._is_awaited or self._commands:
                self._changed.notify_all()  # first: if that is interrupted, `submit` sees it unfinished and retries
                self._is_awaited = False
            if fault and not self._fault:
                self._fault, self._faulty_command = fault, number
            self._finished, self._is_running = number, False

    def _forget_parent(self) -> None:
        fault = self._fault
        if not self.is_idle:
            fault = AclnnError(
                Status.ACLNN_ERR_INNER, "work queued on this stream before the fork ran only in the parent"
            )
        submitted = self._submitted
        self._reset()
        self._fault, self._submitted, self._finished = fault, submitted, submitted  # events hold command numbers


def _run_watched(command: Command, watches: Sequence[Watch]) -> None:
    if not watches:
        return command.run()
    with watches[0]:
        _run_watched(command, watches[1:])


def _live_queues() -> list[WorkQueue]:
    return [queue for reference in _live.copy() if (queue := reference())]


def busy_servers() -> list[threading.Thread | None]:
    """The thread of each queue that has work."""
    return [queue._server for queue in _live_queues() if not queue.is_idle]


@atexit.register
def finish_queued_work() -> None:
    """So that no kernel runs while the process is taken apart, and no mapped file is left half written."""
    ends = [(queue, queue._submitted) for queue in _live_queues()]  # other threads may go on submitting
    for queue, end in ends:
        while end and not queue.wait(_PATIENCE_AT_EXIT, until=end):
            if queue.may_be_held_up and holding_up:
                queue.drops_commands = True
                break
    for finish in after_last_work:
        finish()


def _after_fork() -> None:
    blocked.clear()
    for queue in _live_queues():
        queue._forget_parent()


os.register_at_fork(after_in_child=_after_fork)
