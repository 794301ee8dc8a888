"""Holds a stream's checks back while it is not known what its work comes after.

A wait for a value, or for an external event, may be queued before the write that ends it. All that follows it on that
stream is checked when that write has been queued.
"""

import os
from collections import deque
from collections.abc import Callable, Iterator
from weakref import WeakKeyDictionary

from aclnn.device.commands import Command, Record, Wait
from aclnn.device.signals import WaitValue, WriteValue
from aclnn.device.stream import Stream
from aclnn.observers.sanitizer.findings import lock
from aclnn.observers.sanitizer.order import Moment, Timeline
from aclnn.observers.sanitizing import busy

_MOST_WORDS = 1 << 16

Job = Iterator[Command]
"""Makes checks, and gives the wait that it cannot get past each time that it must stop."""


class _Backlog(deque[Job]):
    wait: Command | None = None
    last_mark: tuple[Job, list[Moment]] | None = None


held: dict[Timeline, _Backlog] = {}
moments: WeakKeyDictionary[Record, Moment] = WeakKeyDictionary()
_writes: dict[int, tuple[int | None, Moment]] = {}  # the latest of each word. None: it was what a wait wanted
_news = 0  # counts what may let a wait pass
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=held.clear)


def timeline_of(stream: Stream) -> Timeline:
    timeline: Timeline = stream.derived.get(Timeline) or stream.derived.setdefault(Timeline, Timeline(stream.name))
    return timeline


def note_record(record: Record, timeline: Timeline) -> None:
    global _news
    moments[record] = timeline.now()
    _news += 1


def note_write(write: WriteValue, timeline: Timeline) -> None:
    global _news
    forget_word(write.word.key)
    if len(_writes) >= _MOST_WORDS:
        del _writes[next(iter(_writes))]
    _writes[write.word.key] = write.value, timeline.now()
    _news += 1


def forget_word(key: int) -> None:
    """Something else has written there."""
    _writes.pop(key, None)


def can_pass(command: Command) -> bool:
    if isinstance(command, Wait):
        return command.record in moments
    if isinstance(command, WaitValue):
        write = _writes.get(command.word.key)
        return write is not None and (write[0] is None or command.accepts(write[0]))
    return True


def pass_value(wait: WaitValue, timeline: Timeline) -> None:
    value, moment = _writes[wait.word.key]
    timeline.follow(moment)
    if value is None:
        forget_word(wait.word.key)


def add(timeline: Timeline, job: Job) -> None:
    """The caller holds the lock."""
    backlog = held.setdefault(timeline, _Backlog())
    backlog.append(job)
    if len(backlog) == 1:
        advance()


def advance() -> None:
    """Makes all the checks that can be made by now. The caller holds the lock."""
    seen = None
    while held and seen != _news:
        seen = _news
        for timeline, backlog in list(held.items()):
            while backlog and (wait := next(backlog[0], None)) is None:
                backlog.popleft()
            if backlog:
                backlog.wait = wait
            else:
                del held[timeline]


def release(timeline: Timeline, is_far_enough: Callable[[], object] = bool) -> None:
    """The stream has got past waits that no write of a value explains. A kernel or a copy on any stream may have."""
    with lock:
        while timeline in held and not is_far_enough():
            match held[timeline].wait:
                case Wait(record=record):
                    moments[record] = moment_of(record)
                case WaitValue(word=word):
                    _writes[word.key] = None, all_so_far()
            advance()


def all_so_far() -> Moment:
    with lock:
        return Moment({other: other.tick for other in busy})


def moment_of(record: Record) -> Moment:
    """Of one that has been reached."""
    if held and record not in moments:
        release(timeline_of(record.stream), lambda: record in moments)
    return moments.get(record) or Moment()


def mark(timeline: Timeline) -> Callable[[], None]:
    """What to call when the host has learnt that the stream's work so far has run."""
    if not held:
        return timeline.now().reach
    with lock:
        backlog = held.get(timeline)
        if backlog is None:
            return timeline.now().reach
        if not (backlog.last_mark and backlog.last_mark[0] is backlog[-1]):  # a host that polls asks many times
            taken: list[Moment] = []
            backlog.last_mark = _taking(timeline, taken), taken
            backlog.append(backlog.last_mark[0])
        found = backlog.last_mark[1]

    def reach() -> None:
        release(timeline, lambda: found)
        for moment in found:
            moment.reach()

    return reach


def _taking(timeline: Timeline, taken: list[Moment]) -> Job:
    taken.append(timeline.now())
    yield from ()
