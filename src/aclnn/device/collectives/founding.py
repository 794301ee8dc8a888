"""How ranks find each other. Each reports to the process that made the root info, which sends them all the roster."""

import json
import os
import socket
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NamedTuple

from aclnn.core.status import AclnnError, HcclResult
from aclnn.device import devices, work_queue
from aclnn.device.collectives import ROOT_INFO_BYTES, interfaces
from aclnn.device.collectives.communicator import Communicator, Member, Options
from aclnn.device.collectives.interfaces import Interface
from aclnn.device.collectives.network import Peer, changed, node_on, reads
from aclnn.device.devices import Device

_MAGIC = b"aclnn-hccl-1"
_SECONDS_BETWEEN_CHECKS = 0.1
_SECONDS_BETWEEN_CALLS = 1.0

client_pid: Callable[[], int] = os.getpid


class RootInfo(NamedTuple):
    token: str
    node: str
    address: str
    host: str

    def pack(self) -> bytes:
        return (_MAGIC + json.dumps(self).encode()).ljust(ROOT_INFO_BYTES, b"\0")

    @staticmethod
    def unpack(packed: bytes) -> "RootInfo":
        try:
            if packed.startswith(_MAGIC):
                return RootInfo(*json.loads(packed[len(_MAGIC) :].rstrip(b"\0")))
        except (ValueError, TypeError):
            pass
        raise AclnnError(HcclResult.HCCL_E_PARA, "rootInfo does not hold what HcclGetRootInfo gave")


class _Entry(NamedTuple):
    """What a rank says of itself."""

    size: int
    host: str
    card: int
    chip: str
    label: str


@dataclass
class _Meeting:
    """The root's list."""

    token: str
    present: dict[int, tuple[Peer, _Entry]] = field(default_factory=dict)
    refusal: tuple[int, str] | None = None

    def objection(self, rank: int, entry: _Entry) -> str:
        for other, (_, earlier) in self.present.items():
            both = f"rank {other} ({earlier.label}) and rank {rank} ({entry.label})"
            if other == rank:
                return f"{both} claim the same rank"
            if earlier.size != entry.size:
                return f"{both} disagree on the number of ranks: {earlier.size} and {entry.size}"
            if (earlier.host, earlier.card) == (entry.host, entry.card):
                return f"{both} use the same card; each rank must set a device of its own first"
            if earlier.chip != entry.chip:
                return f"{both} are on different kinds of chip: {earlier.chip} and {entry.chip}"
        return ""

    def refuse(self, result: HcclResult, reason: str) -> None:
        self.refusal = self.refusal or (result, reason)
        for rank, (peer, _) in self.present.items():
            peer.tell("refusal", self.token, rank, *self.refusal)


_meetings: dict[str, _Meeting] = {}
_answers: dict[tuple[str, int], list[list[str]] | AclnnError] = {}


def new_root(interface: Interface) -> RootInfo:
    token = os.urandom(8).hex()
    with changed:
        root = RootInfo(token, node_on(interface).address, interface.address, interfaces.host_identity())
        _meetings[token] = _Meeting(token)
    return root


@reads("arrival")
def _note_arrival(sender: Peer, token: str, rank: int, *facts: object) -> None:
    meeting, entry = _meetings.get(token), _Entry._make(facts)
    if meeting is None:
        reason = "this root info has already made a communicator; each needs its own from HcclGetRootInfo"
        return sender.tell("refusal", token, rank, HcclResult.HCCL_E_PARA, reason)
    if objection := meeting.objection(rank, entry):
        meeting.refuse(HcclResult.HCCL_E_PARA, objection)
    if meeting.refusal:
        return sender.tell("refusal", token, rank, *meeting.refusal)
    meeting.present[rank] = sender, entry
    if len(meeting.present) == entry.size:
        roster = [(peer.address, each.label) for _, (peer, each) in sorted(meeting.present.items())]
        for each, (peer, _) in _meetings.pop(token).present.items():
            peer.tell("roster", token, each, roster)


@reads("reminder")
def _check_meeting(sender: Peer, token: str, timeout: float | None) -> None:
    """From a rank that is still waiting. With a timeout, it has waited that long."""
    if not (meeting := _meetings.get(token)):
        return
    for rank, (peer, entry) in meeting.present.items():
        if peer.lost_at:
            return meeting.refuse(HcclResult.HCCL_E_REMOTE, f"rank {rank} ({entry.label}) has died")
        if timeout:
            missing = ", ".join(f"rank {each}" for each in range(entry.size) if each not in meeting.present)
            reason = f"{missing} did not join within the {timeout:.0f} s of HCCL_CONNECT_TIMEOUT"
            return meeting.refuse(HcclResult.HCCL_E_TIMEOUT, reason)


@reads("roster")
def _note_roster(sender: Peer, token: str, rank: int, roster: list[list[str]]) -> None:
    _answers[token, rank] = roster


@reads("refusal")
def _note_refusal(sender: Peer, token: str, rank: int, result: int, reason: str) -> None:
    _answers[token, rank] = AclnnError(result, reason)


class Joining:
    """In two steps, so that one thread can join for several devices."""

    def __init__(self, root: RootInfo, size: int, rank: int, device: Device, options: Options) -> None:
        self._key, self._device, self._options, self._timeout = (root.token, rank), device, options, connect_timeout()
        if interfaces.is_loopback(root.address) and root.host != interfaces.host_identity():
            reason = "the root is on another host, and listens only on its loopback; set HCCL_IF_IP on every host"
            raise AclnnError(HcclResult.HCCL_E_TCP_CONNECT, reason)
        interface, card = interfaces.for_member(root.address), devices.visible_cards()[device.id]
        label = f"process {client_pid()} on {socket.gethostname()}, device {device.id}"
        entry = _Entry(size, interfaces.host_identity(), card, device.chip.family.name, label)
        with changed:
            _answers.pop(self._key, None)
            self._root = node_on(interface).peer(root.node)
            self._root.tell("arrival", *self._key, *entry)

    def finish(self) -> Communicator:
        start = called = time.monotonic()
        with changed:
            while not changed.wait_for(lambda: self._key in _answers, _SECONDS_BETWEEN_CHECKS):
                now = time.monotonic()
                if self._root.lost_at and self._root.lost_at < now - _SECONDS_BETWEEN_CALLS:
                    reason = "the process that made the root info, usually rank 0, has died or cannot be reached"
                    raise AclnnError(HcclResult.HCCL_E_TCP_CONNECT, reason)
                if now > called + _SECONDS_BETWEEN_CALLS:
                    self._root.tell("reminder", self._key[0], self._timeout if now > start + self._timeout else None)
                    called = now
                if work_queue.waiter.check:
                    work_queue.waiter.check()
            roster = _answers.pop(self._key)
            if isinstance(roster, AclnnError):
                raise roster
            members = [Member(self._root.node.peer(address), label) for address, label in roster]
            return Communicator(*self._key, members, self._device, self._options)


def connect_timeout() -> float:
    return number_in("HCCL_CONNECT_TIMEOUT", 120, 120, 7200)


def number_in(variable: str, default: float, least: float, most: float) -> float:
    given = interfaces.setting(variable)
    try:
        if least <= (number := float(given or default)) <= most:
            return number
    except ValueError:
        pass
    raise AclnnError(HcclResult.HCCL_E_PARA, f"{variable} is {given!r}, but must be from {least} to {most}")
