"""Events: marks in a stream's work that the host and other streams can wait for."""

import time

from aclnn.core.status import AclnnError, Status
from aclnn.device.contexts import DeviceStream
from aclnn.device.handles import Handles

events: "Handles[Event]" = Handles("aclrtEvent", Status.ACL_ERROR_INVALID_PARAM, Status.ACL_ERROR_RT_INVALID_HANDLE)


class Mark:
    """One recording. Whoever waits for it is not disturbed when the event is recorded again or destroyed."""

    def __init__(self, stream: DeviceStream) -> None:
        self.stream = stream
        self.time: float | None = None
        self.moment = stream.timeline.now() if stream.timeline else None
        self.number = stream.submit(self._stamp, is_small=True)

    def _stamp(self) -> None:
        self.time = time.perf_counter()

    @property
    def is_reached(self) -> bool:
        return self.stream.queue.has_finished(self.number)

    def wait(self, timeout: float | None = None) -> bool:
        return self.stream.queue.wait(timeout, until=self.number)

    def note_seen(self) -> None:
        """The client has been told that it was reached, which orders what the client does next."""
        if self.moment:
            self.moment.reach()


class Event:
    def __init__(self, *, is_timed: bool, starts_complete: bool) -> None:
        self.is_timed, self.starts_complete = is_timed, starts_complete
        self.mark: Mark | None = None
        self._last_waits: dict[DeviceStream, tuple[int, Mark]] = {}

    @property
    def is_complete(self) -> bool:
        mark = self.mark
        if mark and mark.is_reached:
            mark.note_seen()
            return True
        return not mark and self.starts_complete

    @property
    def is_waited_for(self) -> bool:
        waits = list(self._last_waits.items())
        if not all(stream.queue.has_finished(number) for stream, (number, _) in waits):
            return True
        for _, (_, mark) in waits:
            mark.note_seen()
        return False

    def record(self, stream: DeviceStream) -> None:
        self.mark = Mark(stream)

    def reset(self, stream: DeviceStream) -> None:
        """Takes effect in the stream's order, unless the event has been recorded again by then."""
        mark = self.mark

        def forget() -> None:
            if self.mark is mark:
                self.mark = None

        stream.submit(forget, is_small=True)

    def hold_back(self, stream: DeviceStream) -> None:
        if mark := self.mark:
            self._last_waits[stream] = stream.submit(mark.wait, is_small=mark.is_reached), mark
            if stream.timeline and mark.moment:
                stream.timeline.follow(mark.moment)

    def synchronize(self, timeout: float | None = None) -> None:
        mark = self.mark
        if mark is None:
            return
        if not mark.wait(timeout):
            raise AclnnError(Status.ACL_ERROR_RT_EVENT_SYNC_TIMEOUT, "the event was not reached in time")
        mark.note_seen()
        # The results are not to be trusted, so say so. Only a stream or device synchronise clears the fault.
        if fault := mark.stream.context.stopped_by or mark.stream.queue.fault_up_to(mark.number):
            raise AclnnError(fault.status, fault.reason)


def milliseconds_between(start: Event, end: Event) -> float:
    first, last = start.mark, end.mark
    if first is None or last is None:
        raise AclnnError(Status.ACL_ERROR_RT_INTERNAL_ERROR, "one of the events has never been recorded")
    if not (start.is_timed and end.is_timed):
        raise AclnnError(Status.ACL_ERROR_RT_EVENT_TIMESTAMP_INVALID, "an event was made without ACL_EVENT_TIME_LINE")
    if first.time is None or last.time is None:
        raise AclnnError(Status.ACL_ERROR_RT_EVENT_TIMESTAMP_INVALID, "an event has not been reached; synchronise it")
    first.note_seen()
    last.note_seen()
    return (last.time - first.time) * 1000
