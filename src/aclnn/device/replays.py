"""One run of a captured graph, as a single command on a stream."""

import threading
import time
from collections.abc import Callable, Iterable
from contextlib import ExitStack
from typing import cast

from aclnn.core.status import AclnnError, Status
from aclnn.device import memory
from aclnn.device.addressing import stand_in_for
from aclnn.device.commands import Command, Copy, Fill, HostFunction, Record, Run, Wait
from aclnn.device.contexts import ContextStream
from aclnn.device.gate import writing
from aclnn.device.graphs import Branch, Graph, Stretch, TaskGroup
from aclnn.device.observer import observers
from aclnn.device.signals import await_any
from aclnn.plans.launch import Launch

_MOST_RUN_AT_ONCE = 1 << 20  # elements or bytes
_PATIENCE_OF_DESTROY = 10.0  # seconds, as a card's
_SECONDS_BETWEEN_CHECKS = 0.1

_memory_state = object()


def _bound_one_by_one(launches: Iterable[Launch]) -> list[Callable[[], object]]:
    return [call for launch in launches for call in launch.bound()]


bind: Callable[[Iterable[Launch]], list[Callable[[], object]]] = _bound_one_by_one
"""The device process has a quicker way."""


def _note_change_of_memory() -> None:
    global _memory_state
    _memory_state = object()


memory.on_release.append(_note_change_of_memory)


class _InnerRecord(Record):
    """It is reached in the middle of a replay, whose number it has."""

    __slots__ = ("_passed",)

    def __init__(self, stream: ContextStream) -> None:
        super().__init__(stream)
        self._passed = threading.Event()

    @property
    def is_reached(self) -> bool:
        return self._passed.is_set() or super().is_reached  # the replay may have been dropped

    def wait(self, timeout: float | None = None) -> bool:
        deadline = float("inf") if timeout is None else time.monotonic() + timeout
        while not self.is_reached and (left := deadline - time.monotonic()) > 0:
            self._passed.wait(min(left, _SECONDS_BETWEEN_CHECKS))
        return self.is_reached

    def run(self) -> None:
        super().run()
        self._passed.set()


class Replay(Command):
    """As a stream does, it goes on after a fault, so that nothing waits for good for a later part of it."""

    __slots__ = ("fault", "graph", "is_stale", "stand_ins")

    def __init__(self, graph: Graph) -> None:
        self.graph, self.stand_ins = graph, dict(_stale_commands(graph))
        self.is_stale = bool(self.stand_ins)  # some of its memory has gone
        self.fault: AclnnError | None = None

    @property
    def is_brief(self) -> bool:
        return self.graph.is_brief

    def run(self) -> None:
        with self.graph.running:
            for graph in self.graph.family():
                for condition in graph.conditions:
                    if condition.default is not None:
                        condition.word.cell.value = condition.default
            self._run_graph(self.graph)
        if self.fault:
            raise self.fault

    def _run_graph(self, graph: Graph) -> None:
        stand_ins = self.stand_ins
        for due in graph.walk(lambda command: stand_ins.get(command, command).is_ready):
            if not isinstance(due, Stretch):
                await_any([stand_ins.get(command, command) for command in due])
                continue
            if due.is_plain and not self.is_stale:
                self._run_plain(graph, due)
                continue
            for command in due.commands:
                try:
                    self._run_task(command)
                except AclnnError as error:
                    self._note_fault(graph, error, command)

    def _run_plain(self, graph: Graph, stretch: Stretch) -> None:
        if stretch.bound is None:
            stretch.bound = bind(run.launch for run in cast(list[Run], stretch.commands))
        with writing:
            for call in stretch.bound:
                try:
                    call()
                except AclnnError as error:
                    self._note_fault(graph, error)

    def _note_fault(self, graph: Graph, error: AclnnError, command: Command | None = None) -> None:
        if not self.fault:
            task = next(
                (f"task {place}" for place, each in enumerate(graph.commands(), 1) if each is command), "a task"
            )
            reason = f"{task} of graph {graph.id} failed with {error.status}: {error.reason}"
            self.fault = AclnnError(Status.ACL_ERROR_RT_MODEL_EXECUTE, reason)

    def _run_task(self, command: Command) -> None:
        command = self.stand_ins.get(command, command)
        if command.launch.plan.pickings if type(command) is Run else type(command) is HostFunction:
            with ExitStack() as watches:
                for watch in filter(None, (observer.replaying(self, command) for observer in observers)):
                    watches.enter_context(watch)
                command.run()
        elif type(command) is TaskGroup:
            for run in command.runs:
                self._run_task(run)
        elif type(command) is Branch:
            for body in command.taken():
                self._run_graph(body)
                if self.fault:
                    break
        else:
            command.run()


def is_brief(graph: Graph) -> bool:
    """Whether it can never wait, and has little to do."""
    cost = 0
    for command in graph.commands():
        match command:
            case Run():
                cost += command.launch.plan.elements
            case Copy():
                cost += command.width * command.height
            case Fill():
                cost += command.count
            case _:
                return False
    return cost <= _MOST_RUN_AT_ONCE


def replay(graph: Graph, stream: ContextStream) -> None:
    command, records = Replay(graph), {}
    stand_ins = command.stand_ins
    for outer in graph.outer_events:
        if outer.is_record:
            stand_ins[outer] = records[outer.event] = _InnerRecord(stream)
        elif outer.event.latest:
            stand_ins[outer] = Wait(outer.event.latest)
    number = stream.submit(command)
    for event, record in records.items():
        record.number = number
        event.latest, event.was_recorded = record, True
    end = Record(stream)
    end.number = stream.submit(end)
    graph.last_replays[stream] = end


def _stale_commands(graph: Graph) -> dict[Command, Command]:
    """What is to run in place of those whose memory has gone. The graph holds it, so nobody else has its addresses."""
    state, (checked_for, stale) = _memory_state, graph.stand_ins
    if checked_for is not state or stale:  # a range of virtual memory may have been mapped again
        stale = {}
        for command in (command for member in graph.family() for command in member.commands()):
            for each in (*command.runs, *command.latest) if isinstance(command, TaskGroup) else (command,):
                if stand_in := stand_in_for(each) if isinstance(each, Run) else each.stand_in():
                    stale[each] = stand_in
        graph.stand_ins = state, stale
    return stale


def await_replays(graph: Graph) -> None:
    deadline = time.monotonic() + _PATIENCE_OF_DESTROY
    for end in list(graph.last_replays.values()):
        if not end.wait(max(0.0, deadline - time.monotonic())):
            reason = f"a replay of graph {graph.id} has not finished within {_PATIENCE_OF_DESTROY:.0f} s"
            raise AclnnError(Status.ACL_ERROR_RT_MODEL_RUNNING, reason)
        for observer in observers:
            observer.reached(end)
