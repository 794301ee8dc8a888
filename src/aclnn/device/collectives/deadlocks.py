"""Finds ranks that wait for each other for good.

A process is stuck while its program waits for the device and all its streams wait, in the end, for other ranks. It then
tells its peers so, and passes on what it has heard. If all that it waits for stay stuck too, and all that those wait
for, nothing can ever move.
"""

import os
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from aclnn.device import work_queue
from aclnn.device.collectives import founding, network
from aclnn.device.collectives.communicator import Communicator, communicators
from aclnn.device.collectives.network import Peer, reads

BEAT = 0.5  # seconds
_BEATS_OF_PROOF = 4
_BUSY_SHARE = 0.1  # of a core
_MOST_TOLD = 6


class Wait(NamedTuple):
    communicator: Communicator
    ranks: list[int]
    describe: Callable[[], str]


class _Report(NamedTuple):
    spell: int  # it changes whenever its process has been seen to move
    beat: int
    awaited: list[str]
    texts: list[str]


waits: dict[threading.Thread, list[Wait]] = {}
"""What each stream's thread waits for, while no data is on its way."""

_reports: dict[str, _Report] = {}  # by node
_suspected: dict[str, _Report] = {}  # as they were when they were first all stuck
_threads: dict[str, tuple[int, int]] = {}
_spell = _beat = 0
_beaten_at = 0.0
_verdict = ""


def note_movement() -> None:
    global _spell, _verdict
    _spell, _verdict = _spell + 1, ""


def diagnose() -> str:
    """For a thread in `waits`, to call at least once in each beat. Gives the account of a deadlock, if there is one."""
    global _beat, _beaten_at, _verdict, _suspected
    if (now := time.monotonic()) < _beaten_at + BEAT:
        return _verdict
    is_at_work = _client_is_at_work(now - _beaten_at)
    _beat, _beaten_at = _beat + 1, now
    if is_at_work or not _is_stuck():
        note_movement()
        return ""
    own = [wait for listed in waits.values() for wait in listed]
    awaited = [wait.communicator.members[rank].peer.address for wait in own for rank in wait.ranks]
    report = _Report(_spell, _beat, awaited, [wait.describe() for wait in own])
    _reports.update({node.address: report for node in network.nodes.values()})
    knot = _knot(own[0].communicator.node.address)
    network.tell_everyone("stuck", {node: each for node, each in knot.items() if each})
    if not all(knot.values()):
        _suspected = {}
    elif {node: _reports[node].spell for node in knot} != {node: each.spell for node, each in _suspected.items()}:
        _suspected = {node: _reports[node] for node in knot}
    elif all(_reports[node].beat >= first.beat + _BEATS_OF_PROOF for node, first in _suspected.items()):
        texts = sorted({text for node in knot for text in _reports[node].texts})
        more = f"; and {len(texts) - _MOST_TOLD} more" * (len(texts) > _MOST_TOLD)
        _verdict = f"the ranks wait for each other for good: {'; '.join(texts[:_MOST_TOLD])}{more}"
    return _verdict


def _knot(start: str) -> dict[str, _Report | None]:
    knot, due = {}, [start]
    while due:
        if (node := due.pop()) not in knot:
            report = knot[node] = _reports.get(node)
            due += report.awaited if report else ()
    return knot


@reads("stuck")
def _note_reports(sender: Peer, reports: dict[str, list[Any]]) -> None:
    for node, fields in reports.items():
        if node not in _reports or _reports[node].beat < _Report(*fields).beat:
            _reports[node] = _Report(*fields)


def _is_stuck() -> bool:
    blocked = work_queue.blocked.copy()
    if any(server not in waits and server not in blocked for server in work_queue.busy_servers()):
        return False
    # A device may be driven by a thread other than the one that made its communicator, so each needs a waiting one.
    callers: dict[int, set[threading.Thread]] = {}
    for each in communicators.copy().values():
        callers.setdefault(each.device.id, set()).update(thread for thread in each.callers if thread.is_alive())
    hosts = {thread for thread in blocked if thread.name != work_queue.SERVER_NAME}
    return bool(hosts) and (len(callers) == 1 or all(threads <= hosts for threads in callers.values()))


def _client_is_at_work(seconds: float) -> bool:
    """Whether another thread of the program's is computing or in a long sleep, and so may yet make the missing call."""
    before, is_at_work = _threads.copy(), False
    _threads.clear()
    for task in Path(f"/proc/{founding.client_pid()}/task").glob("*"):
        with suppress(OSError, ValueError):
            fields = (task / "stat").read_text().rpartition(")")[2].split()
            switches = (task / "status").read_text().partition("voluntary_ctxt_switches:")[2].split()[0]
            ticks, wakings = _threads[task.name] = int(fields[11]) + int(fields[12]), int(switches)
            ticks_before, wakings_before = before.get(task.name, (ticks, -1))
            is_at_work |= ticks - ticks_before > _BUSY_SHARE * seconds * os.sysconf("SC_CLK_TCK")
            if wakings == wakings_before:
                is_at_work |= fields[0] != "S" or "nanosleep" in (task / "wchan").read_text()
    return is_at_work
