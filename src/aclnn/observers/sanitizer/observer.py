"""Hands each of the device's announcements to the part of the sanitizer that it concerns."""

import atexit
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from weakref import WeakKeyDictionary

from aclnn.core import tensor
from aclnn.device.commands import Command, Copy, Fill, HostFunction, Record, Run, Wait
from aclnn.device.contexts import ContextStream
from aclnn.device.memory import Allocation
from aclnn.device.observer import Misuse, Observer, Watch, observers
from aclnn.device.stream import Stream
from aclnn.observers.origins import thread
from aclnn.observers.sanitizer import blocks, device_work, indices, python_work, verdict
from aclnn.observers.sanitizer.findings import Kind, report
from aclnn.observers.sanitizer.order import Moment, Timeline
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

    def __init__(self) -> None:
        self._timelines: WeakKeyDictionary[Stream, Timeline] = WeakKeyDictionary()
        self._moments: WeakKeyDictionary[Record, Moment] = WeakKeyDictionary()

    def _timeline(self, stream: Stream) -> Timeline:
        return self._timelines.get(stream) or self._timelines.setdefault(stream, Timeline(stream.name))

    def submitting(self, stream: Stream, command: Command) -> Watch | None:
        timeline = self._timeline(stream)
        if type(command) is Run and type(stream) is ContextStream:  # ahead of the slower match
            return device_work.check_launch(command, stream, timeline)
        match command:
            case Run():
                return python_work.check_run(command, timeline)
            case Copy() | Fill() if isinstance(stream, ContextStream):
                device_work.check_transfer(command, stream, timeline)
            case Record():
                self._moments[command] = timeline.now()
            case Wait():
                timeline.follow(self._moments[command.record])
            case HostFunction():
                return _reaching(timeline.now())
        return None

    def performing(self, command: Command) -> None:
        match command:
            case Run():
                python_work.check_run(command, None)
            case Copy() | Fill():
                device_work.check_transfer(command, None, None)

    def waiting(self, stream: Stream) -> Callable[[], None]:
        return self._timeline(stream).now().reach

    def reached(self, record: Record) -> None:
        self._moments[record].reach()

    def abandoned(self, stream: Stream) -> None:
        self._timeline(stream).abandon()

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


@contextmanager
def _reaching(moment: Moment) -> Iterator[None]:
    moment.reach()  # a host function may tell any thread that its stream has come this far
    yield


SANITIZER = Sanitizer()
observers.append(SANITIZER)
index_observers.append(indices.report_bad_index)
tensor.read_observers.append(python_work.check_tensor_read)
if THOROUGH:
    tensor.bounds_observers.append(python_work.report_view_outside)
atexit.register(verdict.conclude_python)
