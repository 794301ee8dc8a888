"""What all of HCCL's commands share: their place in the order of calls, their messages, and their waits."""

import threading
import time
import weakref
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

from aclnn.core.status import AclnnError, HcclResult, Status
from aclnn.device import memory, residence
from aclnn.device.collectives import deadlocks
from aclnn.device.collectives.communicator import Communicator, digest, offers
from aclnn.device.collectives.deadlocks import Wait
from aclnn.device.collectives.network import Peer, changed, reads
from aclnn.device.collectives.ucx import Request
from aclnn.device.commands import Access, Accessing, Command, Stray, holding_up
from aclnn.device.contexts import ContextStream

_SECONDS_BETWEEN_CHECKS = 0.1


class Piece(NamedTuple):
    address: int
    size: int

    def meets(self, other: "Piece") -> bool:
        return max(self.address, other.address) < min(self.address + self.size, other.address + other.size)

    def copy_to(self, target: "Piece") -> None:
        if self.size and self.address != target.address:
            residence.current.move(target.address, self.address, self.size)

    def for_the_network(self) -> "tuple[Piece, object]":
        """Itself, or room on the host to stand for it, and what holds that."""
        if not (self.size and residence.current.is_out_of_reach(self.address)):
            return self, None
        room = np.empty(self.size, np.uint8)
        return Piece(room.ctypes.data, self.size), room


def accesses_of(name: str, pieces: Iterable[Piece], *, writes: bool) -> list[Access]:
    """Pieces that follow each other are one access, and must lie in one allocation."""
    runs: list[list[int]] = []
    for start, size in sorted(piece for piece in pieces if piece.size):
        if runs and start <= runs[-1][1]:
            runs[-1][1] = max(runs[-1][1], start + size)
        else:
            runs.append([start, start + size])
    return [Access(name, start, end - start, writes, memory.holding(start, end)) for start, end in runs]


class Flight(NamedTuple):
    """Data on its way to or from a rank."""

    communicator: Communicator
    rank: int
    request: Request | None  # None for a send to a rank that is lost
    last_leg: tuple[Piece, Piece, object] | None = None  # where it arrives, where it belongs, and what holds the first

    def land(self) -> bool:
        """False if it is still on its way."""
        has_arrived = self.request is not None and self.request.has_succeeded
        if has_arrived and self.last_leg:
            self.last_leg[0].copy_to(self.last_leg[1])
        return has_arrived


@reads("offer")
def _note_offer(sender: Peer, token: str, rank: int, source: int, channel: str, number: int, offer: Any) -> None:
    offers.setdefault((token, rank), {})[source, channel, number] = offer
    deadlocks.note_movement()


class Exchange(Accessing):
    """No data moves until the ranks have made each other an offer, which says what they have called, and agree.

    Calls are matched by their number on a channel: that of all collectives, or that from one rank to another.
    """

    def __init__(self, name: str, channels: Sequence[tuple[Communicator, str]], accesses: Sequence[Access]) -> None:
        self.name, self.channels, self.accesses = name, channels, accesses
        self.communicators = list(dict.fromkeys(communicator for communicator, _ in channels))

    @property
    def is_brief(self) -> bool:
        return False

    def submit_to(self, stream: ContextStream) -> None:
        with changed:
            for communicator in self.communicators:
                communicator.callers.add(threading.current_thread())
                if not stream.diversion:
                    communicator.queued.append(weakref.ref(self))
        stream.submit(self)

    def stand_in(self) -> Command | None:
        strays = (Stray.unless_held(each.name, each.address, each.address + each.size) for each in self.accesses)
        return _Faulty(self, stray) if (stray := next(filter(None, strays), None)) else None

    def run(self) -> None:
        self.run_unless(next((each.stray for each in self.accesses if not each.allocation), None))

    def run_unless(self, stray: Stray | None) -> None:
        with changed:
            holding_up.append(self)
            numbers = self._take_numbers()
            try:
                if stray:
                    self._fail_with(stray)
                self._run_numbered(numbers)
            except Exception:
                for communicator in self.communicators:
                    communicator.has_faulted = True
                raise
            finally:
                holding_up.remove(self)
                for communicator in self.communicators:
                    communicator.running -= 1
                deadlocks.note_movement()
                changed.notify_all()

    def exchange(self, numbers: list[int]) -> None:
        """Called with the lock, and with its number on each of its channels."""
        raise NotImplementedError

    def _run_numbered(self, numbers: list[int]) -> None:
        try:
            self._raise_any_failure()
            self.exchange(numbers)
        except AclnnError as error:  # on a card, the task would wait until its time ran out
            raise AclnnError(Status.ACL_ERROR_RT_TASK_TIMEOUT, f"{self.name}: {error.reason}") from None
        except Exception as error:
            self._fail_all(HcclResult.HCCL_E_INTERNAL, repr(error))
            raise

    def _fail_with(self, stray: Stray) -> None:
        try:
            stray.run()
        except AclnnError as error:
            self._fail_all(HcclResult.HCCL_E_MEMORY, error.reason)
            raise error.reworded(f"{self.name}: {error.reason}") from None

    def _fail_all(self, result: HcclResult, reason: str) -> None:
        for each in self.communicators:
            each.fail(result, f"{each.describe(each.rank)} failed in {self.name}: {reason}")

    def _take_numbers(self) -> list[int]:
        """Calls on one channel count in the order in which they were made, whichever of their streams is ahead."""
        while not all(map(self._is_next, self.communicators)):
            changed.wait(_SECONDS_BETWEEN_CHECKS)
        numbers = []
        for communicator, channel in self.channels:
            communicator.numbers[channel] += 1
            numbers.append(communicator.numbers[channel])
        for communicator in self.communicators:
            communicator.running += 1
            if weakref.ref(self) in communicator.queued:
                communicator.queued.remove(weakref.ref(self))
            while communicator.queued and not communicator.queued[0]():
                communicator.queued.popleft()
        deadlocks.note_movement()
        return numbers

    def _is_next(self, communicator: Communicator) -> bool:
        is_behind = False
        for reference in communicator.queued:
            if (earlier := reference()) is self:
                return not is_behind
            is_behind = is_behind or (earlier is not None and not set(earlier.channels).isdisjoint(self.channels))
        return True  # it is replayed, and counts when it runs

    def _raise_any_failure(self) -> None:
        for communicator in self.communicators:
            if failure := communicator.failure:
                raise failure

    def offer(self, communicator: Communicator, rank: int, channel: str, number: int, offer: object) -> None:
        peer = communicator.members[rank].peer
        peer.tell("offer", communicator.token, rank, communicator.rank, channel, number, offer)

    def send(self, communicator: Communicator, rank: int, call: object, piece: Piece, holder: object = None) -> Flight:
        tag = _tag(communicator, communicator.rank, rank, call)
        sent, room = piece.for_the_network()
        piece.copy_to(sent)
        return Flight(communicator, rank, communicator.members[rank].peer.send(tag, *sent, (self, holder, room)))

    def receive(
        self, communicator: Communicator, rank: int, call: object, piece: Piece, holder: object = None
    ) -> Flight:
        tag = _tag(communicator, rank, communicator.rank, call)
        arrival, room = piece.for_the_network()
        request = communicator.node.worker.receive(tag, *arrival, (self, holder, room))
        return Flight(communicator, rank, request, (arrival, piece, room))

    def await_all(self, awaited: Callable[[], list[Wait]], flights: list[Flight]) -> None:
        """Until no offer is awaited and all flights have landed. `awaited` may add to those."""
        thread, start = threading.current_thread(), time.monotonic()
        try:
            while True:
                waits = awaited()
                flights[:] = [flight for flight in flights if not flight.land()]
                if not (waits or flights):
                    return
                self._raise_any_failure()
                deadlocks.waits.pop(thread, None) if flights else deadlocks.waits.update({thread: waits})
                if (waited := time.monotonic() - start) > _SECONDS_BETWEEN_CHECKS:
                    self._check_patience(waits, flights, waited)
                changed.wait(_SECONDS_BETWEEN_CHECKS)
        finally:
            deadlocks.waits.pop(thread, None)
            for communicator, _, request, _ in flights:
                if request:
                    communicator.node.worker.cancel(request)
                    communicator.node.keep(request)

    def _check_patience(self, waits: list[Wait], flights: list[Flight], waited: float) -> None:
        needed = [(wait.communicator, rank) for wait in waits for rank in wait.ranks]
        for communicator, rank in (*needed, *(flight[:2] for flight in flights)):
            if absence := communicator.absence(rank):
                reason = f"{absence}, while rank {communicator.rank} waited for it in {self.name}"
                raise communicator.fail(HcclResult.HCCL_E_REMOTE, reason)
            if waited > communicator.timeout:
                late = f"{communicator.describe(rank)} has kept rank {communicator.rank} waiting in {self.name}"
                reason = f"{late} for the {communicator.timeout:g} s of HCCL_EXEC_TIMEOUT"
                raise communicator.fail(HcclResult.HCCL_E_TIMEOUT, reason)
        if not flights and waited > deadlocks.BEAT and (account := deadlocks.diagnose()):
            raise waits[0].communicator.fail(HcclResult.HCCL_E_TIMEOUT, account)


class _Faulty(Command):
    """A captured exchange whose memory has gone. The other ranks must hear of that."""

    def __init__(self, exchange: Exchange, stray: Stray) -> None:
        self.exchange, self.stray = exchange, stray

    def run(self) -> None:
        self.exchange.run_unless(self.stray)


def _tag(communicator: Communicator, source: int, target: int, call: object) -> int:
    return int(digest(communicator.token, source, target, call), 16) | 1  # 0 is for notes
