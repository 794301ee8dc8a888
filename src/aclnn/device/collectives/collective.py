"""A call that all ranks of a communicator make together."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from itertools import pairwise
from typing import Any

import numpy as np

from aclnn.core.status import HcclResult
from aclnn.device.collectives.communicator import Communicator
from aclnn.device.collectives.deadlocks import Wait
from aclnn.device.collectives.exchange import Exchange, Piece, accesses_of
from aclnn.device.collectives.folds import Fold
from aclnn.device.collectives.network import changed
from aclnn.device.gate import writing

Pieces = Mapping[int, Piece]
"""By the rank at the other end, which may be this one."""

_SPLIT_FROM = 1 << 18  # bytes
_LINE = 64
_MOST_RANKS_LISTED = 8


class Collective(Exchange):
    """It moves bytes as they are. `terms` are the arguments on which all ranks must agree."""

    held: object = None  # memory of our own that its pieces lie in

    def __init__(
        self,
        name: str,
        communicator: Communicator,
        terms: Mapping[str, object],
        sends: Pieces,
        receives: Pieces,
        buffers: tuple[str, str] = ("sendBuf", "recvBuf"),
    ) -> None:
        accesses = accesses_of(buffers[0], sends.values(), writes=False)
        accesses += accesses_of(buffers[1], receives.values(), writes=True)
        super().__init__(name, [(communicator, "all")], accesses)
        self.communicator, self.sends, self.receives = communicator, sends, receives
        self.call = f"{name}({', '.join(f'{key}={value}' for key, value in terms.items())})"

    @property
    def channel(self) -> str:
        return self.channels[0][1]

    def exchange(self, numbers: list[int]) -> None:
        self.agree(numbers[0], self.receives)
        self.move(numbers[0], self.sends, self.receives)

    def agree(self, number: int, receives: Pieces) -> None:
        communicator = self.communicator
        sizes = [
            [pieces[rank].size if rank in pieces else 0 for rank in range(communicator.size)]
            for pieces in (self.sends, receives)
        ]
        said: dict[int, Any] = {communicator.rank: [self.call, *sizes]}
        for rank in communicator.others:
            self.offer(communicator, rank, self.channel, number, said[communicator.rank])

        def awaited() -> list[Wait]:
            for rank in communicator.others:
                if offer := communicator.offers.pop((rank, self.channel, number), None):
                    said[rank] = offer
            missing = [rank for rank in communicator.others if rank not in said]
            return [Wait(communicator, missing, lambda: self._describe_wait(missing))] if missing else []

        self.await_all(awaited, [])
        if disagreement := self._disagreement(dict(sorted(said.items()))):
            raise communicator.fail(
                HcclResult.HCCL_E_PARA, f"the ranks disagree on collective {number}: {disagreement}"
            )

    def move(self, call: object, sends: Pieces, receives: Pieces, holder: object = None) -> None:
        communicator, rank = self.communicator, self.communicator.rank
        if _writes_over_what_it_sends(sends, receives, rank):
            room, copies = _room_for({each: piece.size for each, piece in sends.items()})
            for each, piece in sends.items():
                piece.copy_to(copies[each])
            sends, holder = copies, (holder, room)
        flights = [
            start(communicator, other, (self.channel, call), piece, holder)
            for start, pieces in ((self.receive, receives), (self.send, sends))
            for other, piece in pieces.items()
            if piece.size and other != rank
        ]
        if rank in sends and rank in receives:
            sends[rank].copy_to(receives[rank])
        self.await_all(list, flights)

    def _describe_wait(self, missing: list[int]) -> str:
        communicator = self.communicator
        caller = communicator.describe(communicator.rank)
        return f"{caller} is in {self.call} of {communicator.name}, without {_listed(missing)}"

    def _disagreement(self, said: dict[int, Any]) -> str:
        callers = defaultdict(list)
        for rank, (call, _, _) in said.items():
            callers[call].append(rank)
        if len(callers) > 1:
            describe, fewest_first = self.communicator.describe, sorted(callers.items(), key=lambda it: len(it[1]))
            return ", but ".join(
                f"{_listed(ranks) if ranks[1:] else describe(ranks[0])} called {call}" for call, ranks in fewest_first
            )
        for source, (_, sent, _) in said.items():
            for target, size in enumerate(sent):
                if size != (expected := said[target][2][source]):
                    sender, receiver = map(self.communicator.describe, (source, target))
                    return f"in {self.name}, {sender} sends {size} bytes to {receiver}, which expects {expected}"
        return ""


class Reduction(Collective):
    """Its target, if it has one, gets the fold of what all ranks send to this one."""

    def __init__(
        self,
        name: str,
        communicator: Communicator,
        terms: Mapping[str, object],
        sends: Pieces,
        target: Piece | None,
        fold: Fold,
    ) -> None:
        super().__init__(name, communicator, terms, sends, {communicator.rank: target} if target else {})
        self.target, self.fold = target or Piece(0, 0), fold

    def exchange(self, numbers: list[int]) -> None:
        self.agree(numbers[0], dict.fromkeys(range(self.communicator.size), self.target))
        self.reduce(numbers[0])

    def reduce(self, number: int) -> None:
        self.reduce_into(self.target, self.sends, number)

    def reduce_into(self, target: Piece, sends: Pieces, number: int) -> None:
        rank, others = self.communicator.rank, self.communicator.others
        room, terms = _room_for(dict.fromkeys(others, target.size))
        self.move(number, {other: sends[other] for other in others if other in sends}, terms, room)
        if not target.size:
            return
        if not others:
            return sends[rank].copy_to(target)
        addresses = [piece.address for _, piece in sorted({**terms, rank: sends[rank]}.items())]
        changed.release()
        try:
            with writing:
                self.fold.apply(addresses, terms[others[0]].address, *target)
        finally:
            changed.acquire()


class AllReduce(Reduction):
    """Each rank folds a share of a long one, and hands that round. The bits are the same."""

    def reduce(self, number: int) -> None:
        rank, count, target = self.communicator.rank, self.communicator.size, self.target
        source = self.sends[rank]
        if source.size < _SPLIT_FROM or (source.meets(target) and source != target):
            return super().reduce(number)
        ends = [*(source.size * each // count // _LINE * _LINE for each in range(count)), source.size]
        shares = _shares(target, ends)
        self.reduce_into(shares[rank], _shares(source, ends), number)
        self.move((number, "shares"), dict.fromkeys(range(count), shares[rank]), shares)


def _shares(whole: Piece, ends: Sequence[int]) -> Pieces:
    return {rank: Piece(whole.address + start, end - start) for rank, (start, end) in enumerate(pairwise(ends))}


def _writes_over_what_it_sends(sends: Pieces, receives: Pieces, rank: int) -> bool:
    """This rank's own piece in its place, as in a gather or a broadcast, is not written."""
    written = [piece for each, piece in receives.items() if each != rank or piece != sends.get(rank)]
    return any(piece.meets(sent) for sent in set(sends.values()) for piece in written)


def _room_for(sizes: Mapping[int, int]) -> tuple[object, dict[int, Piece]]:
    room, pieces = np.empty(sum(size + _LINE for size in sizes.values()), np.uint8), {}
    address = room.ctypes.data
    for rank, size in sizes.items():
        pieces[rank] = Piece(address := address + -address % _LINE, size)
        address += size
    return room, pieces


def _listed(ranks: Sequence[int]) -> str:
    more = f" and {len(ranks) - _MOST_RANKS_LISTED} more" * (len(ranks) > _MOST_RANKS_LISTED)
    return f"rank{'s' * (len(ranks) > 1)} {', '.join(map(str, ranks[:_MOST_RANKS_LISTED]))}{more}"
