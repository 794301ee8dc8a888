"""This process's end of a job: its peers, the notes that they pass, and the thread that keeps UCX going.

All state of the collectives is guarded by `changed`, which is notified whenever something has arrived or been lost.
Data arrives only while that is held. Its holder must not wait at the gate of `device/gate.py`.
"""

import json
import os
import select
import socket
import stat
import threading
import time
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from aclnn.core.status import HcclResult, Unsupported
from aclnn.device.collectives.interfaces import Interface
from aclnn.device.collectives.ucx import Request, Worker

_NOTE_TAG = 0
_MOST_STEPS_AT_ONCE = 64  # of progress, before other threads get the lock

changed = threading.Condition(threading.Lock())
nodes: "dict[Interface, Node]" = {}
_readers: dict[str, Callable[..., None]] = {}
_is_forked_from_a_rank = False


def reads(kind: str) -> Callable[[Callable[..., None]], Callable[..., None]]:
    """Declares the function that gets the sender and the fields of each note of this kind."""
    return lambda reader: _readers.setdefault(kind, reader)


class Peer:
    """A process of the job, which may be this one."""

    def __init__(self, node: "Node", address: str) -> None:
        self.node, self.address = node, address
        self.lost_at: float | None = None
        self.has_exited = False  # and said so
        self.last_failure = ""
        self.endpoint = node.worker.connect(bytes.fromhex(address), self.note_loss)
        if not self.endpoint:
            self.note_loss()

    def note_loss(self) -> None:
        self.lost_at = self.lost_at or time.monotonic()

    def tell(self, kind: str, *fields: object) -> None:
        note = json.dumps([kind, self.node.address, *fields]).encode()
        if request := self.send(_NOTE_TAG, note, len(note), note):
            self.node.keep(request)

    def send(self, tag: int, source: int | bytes, size: int, holder: object) -> Request | None:
        if self.lost_at:
            return None
        request = self.node.worker.send(self.endpoint, tag, source, size, holder)
        if not request.is_over:
            self.node.worker.wake()
        return request


class Node:
    def __init__(self, interface: Interface) -> None:
        self.interface = interface
        self.worker = Worker(interface.name, is_ipv6=":" in interface.address, is_loopback=interface.is_loopback)
        self.address = self.worker.address.hex()
        self.peers: dict[str, Peer] = {}
        self.unfinished: list[Request] = []  # that nobody waits for
        self._notes: deque[Request] = deque()
        threading.Thread(target=self._serve, name="aclnn-hccl", daemon=True).start()

    def peer(self, address: str) -> Peer:
        return self.peers.get(address) or self.peers.setdefault(address, Peer(self, address))

    def keep(self, request: Request) -> None:
        if not request.is_over:
            self.unfinished.append(request)

    def _serve(self) -> None:
        events = select.poll()
        events.register(self.worker.file, select.POLLIN)
        while True:
            with changed:
                is_idle = self._advance()
            events.poll() if is_idle else time.sleep(0)

    def _advance(self) -> bool:
        for _ in range(_MOST_STEPS_AT_ONCE):
            if not self.worker.progress():
                break
        self._notes += self.worker.arrivals(_NOTE_TAG)
        for _ in range(len(self._notes)):
            if not (note := self._notes.popleft()).is_over:
                self._notes.append(note)
            elif not note.has_failed:
                kind, sender, *fields = json.loads(bytes(note.holder))  # type: ignore[call-overload]
                _readers[kind](self.peer(sender), *fields)
        self.unfinished = [request for request in self.unfinished if not request.is_over]
        changed.notify_all()
        return self.worker.arm()


def node_on(interface: Interface) -> Node:
    return nodes.get(interface) or nodes.setdefault(interface, Node(interface))


def tell_everyone(kind: str, *fields: Any) -> None:
    for node in nodes.values():
        for peer in node.peers.values():
            peer.tell(kind, *fields)


def require_own_network() -> None:
    if _is_forked_from_a_rank:
        reason = "aclnn has no HCCL in a process that was forked after HCCL's first use; start ranks by spawning"
        raise Unsupported(HcclResult.HCCL_E_NOT_SUPPORT, reason)


def _leave_parents_job() -> None:
    """A data loader's worker would otherwise keep its parent's connections open, and so hide that rank's death."""
    global _is_forked_from_a_rank
    if not nodes:
        return
    _is_forked_from_a_rank = True
    for peer in (peer for node in nodes.values() for peer in node.peers.values()):
        peer.note_loss()  # so nothing is sent
    nodes.clear()
    for file in map(int, os.listdir("/proc/self/fd")):
        with suppress(OSError):
            if stat.S_ISSOCK(os.fstat(file).st_mode):
                with socket.socket(fileno=os.dup(file)) as copy:
                    if copy.family != socket.AF_UNIX:
                        os.close(file)


os.register_at_fork(after_in_child=changed._lock._at_fork_reinit)  # type: ignore[attr-defined]
os.register_at_fork(after_in_child=_leave_parents_job)
