"""Hands each of the device's announcements to the part of the sanitizer that it concerns."""

import atexit
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from aclnn.core import tensor
from aclnn.device.commands import Accessing, Burst, Command, Copy, Fill, HostFunction, Record, Run, Stray, Wait
from aclnn.device.contexts import ContextStream
from aclnn.device.graphs import Update
from aclnn.device.memory import Allocation
from aclnn.device.observer import Misuse, Observer, Watch, observers
from aclnn.device.replays import Replay
from aclnn.device.shared_events import ForeignWait
from aclnn.device.signals import WaitValue, WriteValue
from aclnn.device.stream import Stream
from aclnn.observers.origins import Call, thread
from aclnn.observers.sanitizer import backlog, blocks, device_work, indices, python_work, replays, verdict
from aclnn.observers.sanitizer.findings import Kind, lock, report
from aclnn.observers.sanitizer.launches import attributed
from aclnn.observers.sanitizer.order import Timeline
from aclnn.observers.sanitizing import THOROUGH
from aclnn.plans.faults import index_observers

_KINDS = {
    Misuse.BOUNDS: Kind.OUT_OF_BOUNDS,
    Misuse.DEVICE: Kind.WRONG_DEVICE,
    Misuse.EXECUTOR: Kind.EXECUTOR,
    Misuse.WORKSPACE: Kind.WORKSPACE,
}


class Sanitizer(Observer):
    array_call = staticmethod(python_work.check_array_call)
    short_workspace = staticmethod(python_work.report_short_workspace)

    def submitting(self, stream: Stream, command: Command) -> Watch | None:
        timeline = backlog.timeline_of(stream)
        if not backlog.held:
            if type(command) is Run and type(stream) is ContextStream:  # ahead of the slower match
                return device_work.check_launch(command, stream, timeline)
            if isinstance(command, Burst):
                timeline.queue(thread.call, device_work.BurstBatch(command.launches))
                return None
            if not (command.may_wait or type(command) is Replay):
                return _check(stream, timeline, command)
        with lock:
            return _check_in_turn(stream, timeline, command)

    def shared(self, allocation: Allocation) -> None:
        blocks.note_shared(allocation)

    def captured(self, command: Command) -> None:
        replays.note_captured(command, thread.call)

    def replaying(self, replay: Command, task: Command) -> Watch | None:
        if isinstance(task, HostFunction):
            return _reaching(lambda: replays.reach_host_function(replay, task))
        return attributed(call) if (call := replays.captured_by.get(task)) else None

    def performing(self, command: Command) -> None:
        match command:
            case Run():
                python_work.check_run(command, None)
            case Copy() | Fill():
                _check_transfer(command, None, None)

    def waiting(self, stream: Stream) -> Callable[[], None]:
        return backlog.mark(backlog.timeline_of(stream))

    def reached(self, record: Record) -> None:
        backlog.moment_of(record).reach()

    def abandoned(self, stream: Stream) -> None:
        backlog.release(timeline := backlog.timeline_of(stream))
        timeline.abandon()

    def allocated(self, allocation: Allocation) -> None:
        blocks.note_allocated(allocation)

    def mapped(self, reservation: Allocation) -> None:
        blocks.note_mapped(reservation)

    def unmapping(self, reservation: Allocation, address: int, size: int) -> None:
        blocks.note_unmapping(reservation, address, size)

    def freeing(self, address: int, *, on_device: bool) -> None:
        blocks.note_freeing(address, on_device=on_device)

    def strayed(self, name: str, start: int, end: int) -> None:
        blocks.report_stray(name, start, start, end)

    def refused(self, misuse: Misuse, subject: str, reason: str) -> None:
        report(_KINDS[misuse], thread.call, subject, lambda: reason)


def _check(stream: Stream, timeline: Timeline, command: Command) -> Watch | None:
    """`timeline` is the stream's, or that of a branch of a graph which is replayed on it."""
    match command:
        case Burst():
            timeline.queue(thread.call, device_work.BurstBatch(command.launches))
        case Run() if isinstance(stream, ContextStream):
            return device_work.check_launch(command, stream, timeline)
        case Run():
            return python_work.check_run(command, timeline)
        case Copy() | Fill() if isinstance(stream, ContextStream):
            _check_transfer(command, stream, timeline)
        case Record():
            backlog.note_record(command, timeline)
        case Wait():
            timeline.follow(backlog.moments[command.record])
        case HostFunction():
            return _reaching(timeline.now().reach)
        case WriteValue():
            backlog.note_write(command, timeline)
            device_work.note_written(command.word)
        case WaitValue():
            backlog.pass_value(command, timeline)
        case ForeignWait():  # the other process may have waited for any work of this one's
            timeline.follow(backlog.all_so_far())
        case Update():
            replays.check_update(command, timeline, thread.call)
        case Accessing() if isinstance(stream, ContextStream):
            device_work.check_accesses(command, stream, timeline)
        case Stray():
            blocks.report_stray(command.name, command.start, command.start, command.end)
    return None


def _check_transfer(transfer: Copy | Fill, stream: ContextStream | None, timeline: Timeline | None) -> None:
    backlog.forget_word(transfer.address if isinstance(transfer, Fill) else transfer.target.address)
    device_work.check_transfer(transfer, stream, timeline)


def _check_in_turn(stream: Stream, timeline: Timeline, command: Command) -> Watch | None:
    """For when it, or earlier work on any stream, may be behind a wait whose end has not been queued."""
    if stream.queue.is_idle:
        backlog.release(timeline)
    if timeline not in backlog.held and type(command) is not Replay and backlog.can_pass(command):
        watch = _check(stream, timeline, command)
        if isinstance(command, Record | WriteValue):
            backlog.advance()
        return watch
    backlog.add(timeline, _job(stream, timeline, command, thread.call))
    if isinstance(command, HostFunction):
        return _reaching(backlog.mark(timeline))
    return attributed(thread.call) if isinstance(command, Run) and command.launch.plan.pickings else None


def _job(stream: Stream, timeline: Timeline, command: Command, call: Call) -> backlog.Job:
    def check(timeline: Timeline, task: Command, call: Call) -> None:
        present, thread.call = thread.call, call
        try:
            _check(stream, timeline, task)
        finally:
            thread.call = present
        if type(task) is HostFunction and task is not command:
            replays.note_host_function(command, task, timeline)

    if isinstance(command, Replay):
        yield from replays.follow(command, command.graph, timeline, call, check)
        return
    while not backlog.can_pass(command):
        yield command
    check(timeline, command, call)


@contextmanager
def _reaching(reach: Callable[[], None]) -> Iterator[None]:
    reach()  # a host function may tell any thread that its stream has come this far
    yield


SANITIZER = Sanitizer()
observers.append(SANITIZER)
index_observers.append(indices.report_bad_index)
tensor.read_observers.append(python_work.check_tensor_read)
if THOROUGH:
    tensor.bounds_observers.append(python_work.report_view_outside)
atexit.register(verdict.conclude_python)
