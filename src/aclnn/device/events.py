"""Events: points in a stream's work that the host and other streams can wait for."""

import os
import threading
from functools import partial

from aclnn.core.status import AclnnError, Status
from aclnn.device.capture import Mark
from aclnn.device.commands import Record, Reset, Wait
from aclnn.device.contexts import Context, ContextStream, Release, holdings
from aclnn.device.devices import Device
from aclnn.device.handles import Handles
from aclnn.device.observer import observers
from aclnn.device.shared_events import ForeignWait, Log, SharedRecord
from aclnn.device.shared_files import new_shared_file
from aclnn.device.signals import Word, await_truth

events: "Handles[Event]" = Handles("aclrtEvent", Status.ACL_ERROR_INVALID_PARAM, Status.ACL_ERROR_RT_INVALID_HANDLE)
_sharing = threading.Lock()
os.register_at_fork(before=_sharing.acquire, after_in_parent=_sharing.release, after_in_child=_sharing.release)


class Event:
    def __init__(self, context: Context, flags: int, *, is_timed: bool, is_extended: bool) -> None:
        self.context, self.flags, self.is_timed = context, flags, is_timed
        self.is_extended = is_extended  # from aclrtCreateEventExWithFlag: complete until it is first recorded
        self.latest: Record | None = None
        self.was_recorded = False
        self.word: Word | None = None  # all that there is to one made with ACL_EVENT_EXTERNAL
        self.mark: Mark | None = None  # its latest record in a capture
        self.usages: dict[str, int] = {}  # the flag of its records and that of its waits, which must not change
        self.is_shareable = False
        self.log: Log | None = None  # once it has been shared
        self._last_waits: dict[ContextStream, tuple[int, Record]] = {}

    @property
    def captured(self) -> Mark | None:
        """Its record in a capture that is still going on."""
        if self.mark and self.mark.capture.is_over:
            self.mark = None
        return self.mark

    def require_uncaptured(self) -> None:
        if mark := self.captured:
            reason = f"the event was recorded in the capture of graph {mark.capture.graph.id}, whose work does not run"
            raise AclnnError(Status.ACL_ERROR_RT_EVENT_CAPTURED, reason)

    @property
    def is_pending(self) -> bool:
        """Recorded, but not reached."""
        record, foreign = self.latest, self._foreign_wait()
        if foreign and not foreign.is_ready:
            return True
        if record and record.is_reached:
            _announce_reached(record)
            return False
        return record is not None and not foreign

    @property
    def is_complete(self) -> bool:
        return (self.latest is not None or self.is_extended) and not self.is_pending

    @property
    def is_waited_for(self) -> bool:
        waits = list(self._last_waits.items())
        if not all(stream.queue.has_finished(number) for stream, (number, _) in waits):
            return True
        for _, (_, record) in waits:
            _announce_reached(record)
        return False

    def record(self, stream: ContextStream) -> None:
        record = SharedRecord(stream) if self.is_shareable else Record(stream)
        record.number = stream.submit(record)
        self.latest, self.was_recorded = record, True
        if self.is_shareable:
            with _sharing:
                self._enter_latest()

    def share(self) -> Log:
        with _sharing:
            self.log = self.log or Log(new_shared_file())
            self._enter_latest()
            return self.log

    def _enter_latest(self) -> None:
        if self.log and isinstance(record := self.latest, SharedRecord) and record.entry is None:
            record.enter(self.log)

    def _foreign_wait(self) -> ForeignWait | None:
        """If another process has recorded it last."""
        if self.log is None:
            return None
        with _sharing:
            self._enter_latest()
            last, own = self.log.last, self.latest.entry if isinstance(self.latest, SharedRecord) else None
        return None if last is None or last == own else ForeignWait(self.log, last)

    def reset(self, stream: ContextStream) -> None:
        stream.submit(Reset(self))

    def hold_back(self, stream: ContextStream) -> None:
        if foreign := self._foreign_wait():
            stream.submit(foreign)
        elif record := self.latest:
            self._last_waits[stream] = stream.submit(Wait(record)), record

    def synchronize(self, timeout: float | None = None) -> None:
        self.context.raise_if_stopped()
        record, foreign = self.latest, self._foreign_wait()
        if not (await_truth(lambda: foreign.is_ready, timeout) if foreign else not record or record.wait(timeout)):
            raise AclnnError(Status.ACL_ERROR_RT_EVENT_SYNC_TIMEOUT, "the event was not reached in time")
        if record is None or not record.is_reached:
            return
        _announce_reached(record)
        # The results are not to be trusted, so say so. Only a stream or device synchronise clears the fault.
        assert isinstance(record.stream, ContextStream)
        if fault := record.stream.context.stopped_by or record.stream.queue.fault_up_to(record.number):
            raise AclnnError(fault.status, fault.reason)


def seconds_of(*asked: Event) -> list[float]:
    """When each was reached, since the machine started."""
    records = [record for event in asked if (record := event.latest)]
    if len(records) < len(asked):
        raise AclnnError(Status.ACL_ERROR_RT_INTERNAL_ERROR, "an event has never been recorded")
    if not all(event.is_timed for event in asked):
        raise AclnnError(Status.ACL_ERROR_RT_EVENT_TIMESTAMP_INVALID, "an event was made without ACL_EVENT_TIME_LINE")
    times = [record.time for record in records if record.time is not None]
    if len(times) < len(asked):
        raise AclnnError(Status.ACL_ERROR_RT_EVENT_TIMESTAMP_INVALID, "an event has not been reached; synchronise it")
    for record in records:
        _announce_reached(record)
    return times


def _announce_reached(record: Record) -> None:
    for observer in observers:
        observer.reached(record)


def _events_of(device: Device) -> list[Release]:
    return [partial(events.remove, handle) for handle, event in events.copy().items() if event.context.device == device]


holdings.append(_events_of)
