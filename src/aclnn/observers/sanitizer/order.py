"""The order that streams, events and synchronises guarantee, as vector clocks. Timing plays no part.

The host is one party, because the locks and joins between a client's threads cannot be seen from here.
"""

import os
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from itertools import takewhile
from typing import NamedTuple

from aclnn.observers.origins import Call
from aclnn.observers.sanitizer.accesses import Access, Accesses, Touch, Use
from aclnn.observers.sanitizer.findings import Kind, lock, report_as
from aclnn.observers.sanitizer.footprints import rows_footprint, share_bytes
from aclnn.observers.sanitizer.launches import parts
from aclnn.observers.sanitizing import busy
from aclnn.observers.sites import describe_call
from aclnn.plans.plan import Plan

_MOST_BUSY = 256  # Python can drop any number of streams without synchronising them
_MOST_UNSORTED = 1024


class Queued(NamedTuple):
    """An access that the host has not waited for."""

    stream: "Timeline"
    call: Call
    use: Use
    start: int

    def __str__(self) -> str:
        return f"{describe_call(self.call)} {self.use.describe(self.start)}, on {self.stream.name}"


class Batch(list[tuple[Sequence[Touch], Call, Plan | None]]):
    """The touches of launches that always follow one another, and so can share a tick."""

    __slots__ = ()

    def launches(self) -> "Batch":
        """The caller holds the lock."""
        return self


class Moment(dict["Timeline", int]):
    """For each stream, the tick up to which its work comes before some point."""

    def reach(self) -> None:
        """The host has learnt that this point has passed."""
        with lock:
            for timeline, tick in self.items():
                timeline.settle(tick)


class Timeline:
    """One stream's work. Each launch or copy is a tick."""

    def __init__(self, name: str = "a stream") -> None:
        self.name = name
        self.tick = 0
        self.settled = 0  # the host has waited for the work up to here
        self.follows: dict[Timeline, int] = {}  # through events
        self.once_settled: deque[tuple[int, Callable[[], None]]] = deque()  # what to do then, by tick
        self._reads, self._writes = Accesses(), Accesses()
        # Most work is waited for before anything asks about it. By the identity of its touches, the oldest first.
        self._unsorted: dict[int, tuple[Sequence[Touch] | Batch, Call, int, Plan | None]] = {}

    def accesses(self) -> tuple[Accesses, Accesses]:
        """Its reads and its writes. The caller holds the lock."""
        if self._unsorted:
            for work, its_call, tick, its_plan in self._unsorted.values():
                for touches, call, plan in work.launches() if isinstance(work, Batch) else [(work, its_call, its_plan)]:
                    for use, start, owner in touches:
                        (self._writes if use.writes else self._reads).note(use, start, owner, call, tick, plan)
            self._unsorted.clear()
        return self._reads, self._writes

    def now(self) -> Moment:
        """To be taken before a wait begins, since other threads may queue more meanwhile."""
        moment = Moment(self.follows)  # needs no lock, because that is only ever replaced whole
        moment[self] = self.tick
        return moment

    def follow(self, moment: Moment) -> None:
        with lock:
            merged = {other: max(tick, self.follows.get(other, 0)) for other, tick in moment.items()}
            self.follows = {other: tick for other, tick in (self.follows | merged).items() if tick > other.settled}

    def queue(self, call: Call, touches: Sequence[Touch] | Batch, plan: Plan | None = None) -> None:
        with lock:
            if self not in busy:
                if len(busy) >= _MOST_BUSY:
                    next(iter(busy)).abandon()
                busy[self] = None
            if len(busy) > 1:
                if not isinstance(touches, Batch):
                    check(call, touches, plan, self)
                elif self._has_rival():
                    for its_touches, its_call, its_plan in touches.launches():
                        check(its_call, its_touches, its_plan, self)
            self.tick = tick = self.tick + 1
            unsorted, key = self._unsorted, id(touches)
            if not unsorted.pop(key, None) and len(unsorted) >= _MOST_UNSORTED:
                self.accesses()
            unsorted[key] = touches, call, tick, plan

    def _has_rival(self) -> bool:
        for other in busy:  # noqa: SIM110 (a generator would double the cost)
            if other is not self and not self.comes_after(other, other.tick):
                return True
        return False

    def comes_after(self, other: "Timeline", tick: int) -> bool:
        """Whether its next work is ordered after that tick of the other's."""
        return other is self or tick <= max(other.settled, self.follows.get(other, 0))

    def settle(self, tick: int) -> None:
        if tick <= self.settled:
            return
        self.settled = tick
        while self.once_settled and self.once_settled[0][0] <= tick:
            self.once_settled.popleft()[1]()
        if tick == self.tick:
            self._unsorted.clear()
            if self._reads.high or self._writes.high:
                self._reads.clear()
                self._writes.clear()
            busy.pop(self, None)
        else:
            for key, _ in list(takewhile(lambda item: item[1][2] <= tick, self._unsorted.items())):
                del self._unsorted[key]
            self._reads.drop_until(tick)
            self._writes.drop_until(tick)

    def abandon(self) -> None:
        """For work that nobody can wait for any more."""
        with lock:
            self.settle(self.tick)


def check(call: Call, touches: Sequence[Touch], plan: Plan | None = None, stream: Timeline | None = None) -> None:
    """Reports queued work that these touches, by a stream or else by the host, are not ordered after."""
    with lock:
        for use, start, met in conflicts(touches, plan, stream):
            _report_conflict(call, use, start, stream, met)


def conflicts(
    touches: Sequence[Touch], plan: Plan | None, stream: Timeline | None = None
) -> list[tuple[Use, int, Queued]]:
    """At most one for each touch and other stream. The caller holds the lock."""
    found = []
    for other in busy:
        after = stream.follows.get(other, 0) if stream else 0
        if other is stream or after >= other.tick:
            continue
        reads, writes = other.accesses()
        for use, start, _ in touches:
            footprint = use.footprint
            end = start + footprint.span
            met = writes.meeting(footprint, start, after) if start < writes.high and writes.low < end else []
            if use.writes and start < reads.high and reads.low < end:
                met = met + reads.meeting(footprint, start, after)
            if met and (conflict := next(_confirmed(parts(plan, use, start), other, met), None)):
                found.append(conflict)
    return found


def _confirmed(mine: list[tuple[Use, int]], other: Timeline, met: list[Access]) -> Iterator[tuple[Use, int, Queued]]:
    for access in met:
        for theirs, at in parts(access.plan, access.use, access.start):
            for use, start in mine:
                if (use.writes or theirs.writes) and share_bytes(use.footprint, start, theirs.footprint, at):
                    yield use, start, Queued(other, access.call, theirs, at)


def take_queued(start: int, size: int) -> list[Queued]:
    """Forgets the queued accesses to memory that is being freed, and gives them. The caller holds the lock."""
    whole = Use("the memory", rows_footprint(size), True)
    return [
        queued
        for timeline in busy
        for accesses in reversed(timeline.accesses())
        for _, _, queued in _confirmed([(whole, start)], timeline, accesses.take_within(whole.footprint, start))
    ]


def _report_conflict(call: Call, use: Use, start: int, stream: Timeline | None, met: Queued) -> None:
    def explain() -> str:
        if stream is None:
            return f"it {use.describe(start)}, but {met}, which has not been synchronised"
        return f"it {use.describe(start)}, on {stream.name}, and {met}, with no event between"

    pair = frozenset([(call, use.name), (met.call, met.use.name)])  # in a loop, each of the two meets the other
    report_as(Kind.STREAM_RACE if stream else Kind.MISSING_SYNC, pair, call, explain, met.call)


def _abandon_parents_work() -> None:
    for timeline in list(busy):
        timeline.abandon()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_abandon_parents_work)
