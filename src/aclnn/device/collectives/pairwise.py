"""Sends and receives. Those of one command go on side by side, and each waits for its counterpart."""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

from aclnn.core.status import HcclResult
from aclnn.device.collectives.communicator import Communicator
from aclnn.device.collectives.deadlocks import Wait
from aclnn.device.collectives.exchange import Exchange, Flight, Piece, accesses_of


class Transfer(NamedTuple):
    communicator: Communicator
    is_send: bool
    rank: int  # at the other end
    piece: Piece
    content: str  # its count and dtype

    @property
    def channel(self) -> str:
        return f"{'to' if self.is_send else 'from'} {self.rank}"

    @property
    def counterpart(self) -> str:
        """The channel on which the other rank has it."""
        return f"{'from' if self.is_send else 'to'} {self.communicator.rank}"

    def __str__(self) -> str:
        communicator = self.communicator
        action = f"{'sends' if self.is_send else 'receives'} {self.content} {self.channel.replace(' ', ' rank ')}"
        return f"{communicator.describe(communicator.rank)} {action}"


class Transfers(Exchange):
    def __init__(self, name: str, transfers: Sequence[Transfer]) -> None:
        accesses = [
            access
            for each in transfers
            for access in accesses_of("sendBuf" if each.is_send else "recvBuf", [each.piece], writes=not each.is_send)
        ]
        super().__init__(name, [(each.communicator, each.channel) for each in transfers], accesses)
        self.transfers = transfers

    def exchange(self, numbers: list[int]) -> None:
        unmatched = list(zip(self.transfers, numbers, strict=True))
        flights: list[Flight] = []
        for transfer, number in unmatched:
            self.offer(transfer.communicator, transfer.rank, transfer.counterpart, number, transfer.content)

        def awaited() -> list[Wait]:
            unmatched[:] = [each for each in unmatched if not self._start_if_matched(*each, flights)]
            return [Wait(each.communicator, [each.rank], partial(_describe_wait, each)) for each, _ in unmatched]

        self.await_all(awaited, flights)

    def _start_if_matched(self, transfer: Transfer, number: int, flights: list[Flight]) -> bool:
        communicator, rank = transfer.communicator, transfer.rank
        content = communicator.offers.pop((rank, transfer.channel, number), None)
        if content is None:
            return False
        if content != transfer.content:
            theirs = f"{communicator.describe(rank)} {'receives' if transfer.is_send else 'sends'} {content}"
            raise communicator.fail(HcclResult.HCCL_E_PARA, f"two ranks disagree: {transfer}, but {theirs}")
        start = self.send if transfer.is_send else self.receive
        flights.append(start(communicator, rank, (number, "pair"), transfer.piece))
        return True


def _describe_wait(transfer: Transfer) -> str:
    return f"{transfer} of {transfer.communicator.name}, which does not {'receive' if transfer.is_send else 'send'} it"
