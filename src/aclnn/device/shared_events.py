"""Events that several processes record and wait for."""

import os
import struct
import threading

from aclnn.core.status import AclnnError, Status
from aclnn.device.commands import Command, Record
from aclnn.device.shared_files import SharedFile, own_pid
from aclnn.device.signals import await_any
from aclnn.device.stream import Stream

_ENTRY = struct.Struct("I")

_lock = threading.Lock()
os.register_at_fork(before=_lock.acquire, after_in_parent=_lock.release, after_in_child=_lock.release)


class Log:
    """An entry for each record by any process: the recorder's pid until it is reached, and then 0."""

    def __init__(self, file: SharedFile) -> None:
        self.file = file

    @property
    def last(self) -> int | None:
        size = os.fstat(self.file.descriptor).st_size
        return size - _ENTRY.size if size else None

    def add(self, pid: int) -> int:
        with open(f"/proc/self/fd/{self.file.descriptor}", "ab", buffering=0) as end:  # appending needs no lock
            end.write(_ENTRY.pack(pid))
            return end.tell() - _ENTRY.size

    def recorder_of(self, entry: int) -> int:
        pid: int = _ENTRY.unpack(os.pread(self.file.descriptor, _ENTRY.size, entry))[0]
        return pid

    def mark_reached(self, entry: int) -> None:
        os.pwrite(self.file.descriptor, _ENTRY.pack(0), entry)


class SharedRecord(Record):
    """Of an event that may be shared, now or later."""

    __slots__ = ("_log", "entry")

    def __init__(self, stream: Stream) -> None:
        super().__init__(stream)
        self._log: Log | None = None
        self.entry: int | None = None

    def enter(self, log: Log) -> None:
        with _lock:
            self._log, self.entry = log, log.add(own_pid() if self.time is None else 0)

    def run(self) -> None:
        with _lock:
            super().run()
            if self._log and self.entry is not None:
                self._log.mark_reached(self.entry)


class ForeignWait(Command):
    """For the record of another process. Where a card would wait for good, because that has died, it faults."""

    __slots__ = ("entry", "log")

    def __init__(self, log: Log, entry: int) -> None:
        self.log, self.entry = log, entry

    @property
    def is_ready(self) -> bool:
        pid = self.log.recorder_of(self.entry)
        if pid and not _is_alive(pid) and self.log.recorder_of(self.entry):
            reason = "the process that recorded the event has ended before its stream reached it"
            raise AclnnError(Status.ACL_ERROR_RT_IPC_ERROR, reason)
        return not pid

    @property
    def is_brief(self) -> bool:
        return not self.log.recorder_of(self.entry)

    def run(self) -> None:
        await_any([self])


def _is_alive(pid: int) -> bool:
    return os.path.exists(f"/proc/{pid}/exe")  # which a zombie lacks
