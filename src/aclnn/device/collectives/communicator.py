"""One rank's communicator, and what it has heard from the others."""

import hashlib
import threading
import time
import weakref
from collections import Counter, deque
from collections.abc import Sequence
from typing import Any, NamedTuple

from aclnn.core.status import AclnnError, HcclResult
from aclnn.device import work_queue
from aclnn.device.collectives import network
from aclnn.device.collectives.network import Peer, changed, reads
from aclnn.device.devices import Device
from aclnn.device.handles import Handles

_GRACE = 0.5  # seconds in which what a rank sent before its end can still arrive
_PATIENCE_OF_DESTROY = 10.0
_PATIENCE_OF_FAREWELL = 1.0

communicators: "Handles[Communicator]" = Handles("HcclComm", HcclResult.HCCL_E_PTR, HcclResult.HCCL_E_PARA)

# These go by a communicator's token, since a note may come before this process has made its own end of it.
offers: dict[tuple[str, int], dict[tuple[int, str, int], Any]] = {}
"""For each rank here: what another has said of its call, by that rank, the channel and the call's number on it."""
_failures: dict[str, AclnnError] = {}
_departures: dict[tuple[str, int], float] = {}


class Member(NamedTuple):
    peer: Peer
    label: str  # its process, host and device


class Options(NamedTuple):
    name: str  # empty for one of our making
    timeout: float  # seconds that a call may wait for another rank
    buffer_mib: int


def digest(*facts: object) -> str:
    return hashlib.blake2b(repr(facts).encode(), digest_size=8).hexdigest()


class Communicator:
    def __init__(self, token: str, rank: int, members: Sequence[Member], device: Device, options: Options) -> None:
        self.token, self.rank, self.members, self.size, self.device = token, rank, members, len(members), device
        self.name, self.timeout = options.name or f"hccl_{token}", options.timeout
        self.buffer_mib = options.buffer_mib
        self.node = members[rank].peer.node
        self.offers = offers.setdefault((token, rank), {})
        self.numbers: Counter[str] = Counter()  # of the calls that have started, by channel
        self.queued: deque[weakref.ref[Any]] = deque()  # the commands that have not, in the order of their calls
        self.running = 0
        self.callers = {threading.current_thread()}
        self.is_destroyed = False
        self.has_faulted = False  # a command of this rank's has, so later calls are refused at once
        self._parts: Counter[object] = Counter()
        for member in members:
            member.peer.tell("greeting")  # with a connection, either side notices the other's death
        self.handle = communicators.add(self)

    @property
    def others(self) -> list[int]:
        return [rank for rank in range(self.size) if rank != self.rank]

    def describe(self, rank: int) -> str:
        return f"rank {rank} ({self.members[rank].label})"

    def part(self, ranks: Sequence[int], number: int, rank: int, options: Options) -> "Communicator":
        """It takes no communication: its members all derive the same token."""
        self._parts[key := (number, *ranks)] += 1
        members = [self.members[each] for each in ranks]
        return Communicator(digest(self.token, key, self._parts[key]), rank, members, self.device, options)

    @property
    def failure(self) -> AclnnError | None:
        if self.is_destroyed:
            return AclnnError(HcclResult.HCCL_E_PARA, f"the communicator {self.name} has been destroyed")
        return _failures.get(self.token)

    def fail(self, result: HcclResult, reason: str) -> AclnnError:
        """For good, and on every rank. The first failure stands."""
        if self.token not in _failures:
            _failures[self.token] = AclnnError(result, reason := f"in the communicator {self.name}, {reason}")
            network.tell_everyone("failure", self.token, result, reason)
            changed.notify_all()
        return _failures[self.token]

    def absence(self, rank: int) -> str:
        """Why nothing more will come from it, if that is so."""
        peer, long_ago = self.members[rank].peer, time.monotonic() - _GRACE
        if peer.lost_at and peer.lost_at < long_ago:
            end = "has exited" if peer.has_exited else "has died or cannot be reached"
        elif _departures.get((self.token, rank), long_ago) < long_ago:
            end = "has destroyed its communicator"
        else:
            return ""
        return f"{self.describe(rank)} {end}" + (f" after a failure ({peer.last_failure})" if peer.last_failure else "")

    def async_error(self) -> AclnnError | None:
        """Between calls a rank's death counts too. During one, that call finds out whether it matters."""
        if self.failure or self.running or self._has_queued_work:
            return self.failure
        for rank, (peer, _) in enumerate(self.members):
            if not (peer.has_exited or (self.token, rank) in _departures) and (absence := self.absence(rank)):
                return AclnnError(HcclResult.HCCL_E_REMOTE, f"in the communicator {self.name}, {absence}")
        return None

    def destroy(self) -> None:
        """A card would long have finished the calls that are queued. But this is also how a client aborts them."""
        communicators.remove(self.handle)
        deadline = time.monotonic() + _PATIENCE_OF_DESTROY
        while (self.running or self._has_queued_work) and not self.failure and time.monotonic() < deadline:
            changed.wait(_GRACE)
        self.is_destroyed = True
        del offers[self.token, self.rank]
        for member in self.members:
            member.peer.tell("departure", self.token, self.rank)
        changed.notify_all()

    @property
    def _has_queued_work(self) -> bool:
        return any(reference() for reference in self.queued)


@reads("greeting")
def _note_greeting(sender: Peer) -> None:
    """To have a peer for the sender is all that it takes."""


@reads("failure")
def _note_failure(sender: Peer, token: str, result: int, reason: str) -> None:
    _failures.setdefault(token, AclnnError(result, reason))
    sender.last_failure = reason


@reads("departure")
def _note_departure(sender: Peer, token: str, rank: int) -> None:
    _departures[token, rank] = time.monotonic()


@reads("exit")
def _note_exit(sender: Peer) -> None:
    sender.has_exited = True


def _say_farewell() -> None:
    with changed:
        network.tell_everyone("exit")
        changed.wait_for(lambda: not any(node.unfinished for node in network.nodes.values()), _PATIENCE_OF_FAREWELL)


work_queue.after_last_work.append(_say_farewell)
