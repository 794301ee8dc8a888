"""Captured graphs: the commands of several streams, and the order that their events put them in."""

import itertools
import threading
from collections import deque
from collections.abc import Callable, Iterator
from enum import IntEnum
from typing import TYPE_CHECKING

from aclnn.core.status import Status
from aclnn.device import memory
from aclnn.device.commands import Command, Record, Run
from aclnn.device.contexts import Context, ContextStream, Release, holdings
from aclnn.device.devices import Device
from aclnn.device.handles import Handles
from aclnn.device.signals import WORD_BYTES, Word

if TYPE_CHECKING:
    from aclnn.device.capture import Capture
    from aclnn.device.events import Event

_IF_NULL, _IF_UNKNOWN = Status.ACL_ERROR_INVALID_PARAM, Status.ACL_ERROR_RT_INVALID_HANDLE
graphs: "Handles[Graph]" = Handles("aclmdlRI", _IF_NULL, _IF_UNKNOWN)
task_groups: "Handles[TaskGroup]" = Handles("aclrtTaskGrp", _IF_NULL, _IF_UNKNOWN, "destroyed with its graph")
conditions: "Handles[Condition]" = Handles("aclmdlRICondHandle", _IF_NULL, _IF_UNKNOWN, "destroyed with its graph")
_graph_ids = itertools.count()


class Stretch:
    """Commands that one stream was given in a row. Only the first may have to wait."""

    __slots__ = ("after", "bound", "commands", "derived", "is_plain", "lane", "number")

    def __init__(self, number: int, lane: int, after: "Stretch | None") -> None:
        self.number, self.lane, self.after = number, lane, after
        self.commands: list[Command] = []
        self.is_plain = False  # all its commands are, so a replay can treat them as one
        self.bound: list[Callable[[], object]] | None = None  # of a plain one, from its first replay on
        self.derived: object = None  # what the sanitizer has worked out for it

    def clear(self) -> None:
        self.commands, self.is_plain, self.bound, self.derived = [], False, None, None


def is_plain(command: Command) -> bool:
    """Whether it is a launch that no data can make fault."""
    return type(command) is Run and not (command.problem or command.launch.plan.pickings)


class Graph:
    """A lane holds the work of one captured stream. The first is that of the stream where the capture began."""

    def __init__(self, context: Context, parent: "Graph | None" = None) -> None:
        self.context, self.id, self.name = context, next(_graph_ids), b""
        self.parent = parent  # for the body of a branch
        self.capture: Capture | None = None  # while it lasts
        self.is_complete = False
        self.stretches: list[Stretch] = []
        self.stream_ids: list[int] = []  # by lane
        self.bodies: list[Graph] = []
        self.conditions: list[Condition] = []
        self.groups: list[TaskGroup] = []
        self.outer_events: list[OuterEvent] = []
        self.is_brief = False
        self.stand_ins: tuple[object, dict[Command, Command]] = None, {}  # and the state of memory that they are for
        self.last_replays: dict[ContextStream, Record] = {}
        self.running = threading.Lock()  # a card has each of a graph's streams only once
        self.handle = graphs.add(self)

    def family(self) -> "Iterator[Graph]":
        yield self
        for body in self.bodies:
            yield from body.family()

    def commands(self) -> Iterator[Command]:
        return (command for stretch in self.stretches for command in stretch.commands)

    def walk(self, is_ready: Callable[[Command], bool]) -> Iterator[Stretch | list[Command]]:
        """In the order of capture, but past a lane that waits. While all do, it gives the commands that they are at."""
        if len(self.stream_ids) == 1:
            for stretch in self.stretches:
                while stretch.commands and not is_ready(stretch.commands[0]):
                    yield stretch.commands[:1]
                yield stretch
            return
        lanes: list[deque[Stretch]] = [deque() for _ in self.stream_ids]
        for stretch in self.stretches:
            lanes[stretch.lane].append(stretch)
        done: set[Stretch | None] = {None}
        while heads := [lane[0] for lane in lanes if lane and lane[0].after in done]:
            if ready := [head for head in heads if not head.commands or is_ready(head.commands[0])]:
                stretch = min(ready, key=lambda head: head.number)
                yield stretch
                done.add(lanes[stretch.lane].popleft())
            else:
                yield [head.commands[0] for head in heads]

    def destroy(self) -> None:
        """Lets go of its commands at once, since they hold memory."""
        for graph in self.family():
            graphs.remove(graph.handle)
            for group in graph.groups:
                task_groups.remove(group.handle)
                group.runs = group.latest = ()
            for condition in graph.conditions:
                conditions.remove(condition.handle)
                if condition.word.key in memory.live:
                    memory.free(condition.word.key, on_device=True)
            for stretch in graph.stretches:
                stretch.clear()
        self.last_replays, self.stand_ins = {}, (None, {})


class TaskGroup(Command):
    """Launches that an update can replace."""

    __slots__ = ("graph", "handle", "is_being_updated", "kernels", "latest", "runs")

    def __init__(self, graph: Graph, runs: tuple[Run, ...]) -> None:
        self.graph, self.kernels, self.is_being_updated = graph, kernels_in(runs), False
        self.runs = runs  # as a replay finds them
        self.latest = runs  # once the updates that are queued have run
        self.handle = task_groups.add(self)
        graph.groups.append(self)


def kernels_in(runs: tuple[Run, ...]) -> int:
    return sum(len(run.launch.plan.kernels) for run in runs)


class Update(Command):
    __slots__ = ("group", "runs")

    def __init__(self, group: TaskGroup, runs: tuple[Run, ...]) -> None:
        self.group, self.runs = group, runs

    def run(self) -> None:
        self.group.runs = self.runs


class OuterEvent(Command):
    """A record or wait that each replay makes anew, as if the host had."""

    __slots__ = ("event", "is_record")
    may_wait = True

    def __init__(self, event: "Event", *, is_record: bool) -> None:
        self.event, self.is_record = event, is_record

    def run(self) -> None:
        """A wait for an event that was never recorded has no stand-in."""


class Condition:
    def __init__(self, graph: Graph, default: int | None) -> None:
        allocation = memory.allocate(WORD_BYTES, graph.context.device)
        self.graph, self.word = graph, Word(allocation.address, allocation)
        self.word.cell.value = 0
        self.default = default  # what each replay sets it to first
        self.is_used = False
        self.handle = conditions.add(self)
        graph.conditions.append(self)


class BranchKind(IntEnum):
    IF = 0
    WHILE = 1
    SWITCH = 2


class Branch(Command):
    __slots__ = ("bodies", "condition", "kind")

    def __init__(self, condition: Condition, kind: BranchKind, count: int) -> None:
        parent = condition.graph
        self.condition, self.kind = condition, kind
        self.bodies = [Graph(parent.context, parent) for _ in range(count)]
        parent.bodies += self.bodies

    def taken(self) -> Iterator[Graph]:
        """Each is to run before the next is asked for."""
        cell = self.condition.word.cell
        if self.kind is BranchKind.WHILE:
            while cell.value:
                yield self.bodies[0]
        else:
            chosen = cell.value if self.kind is BranchKind.SWITCH else int(not cell.value)
            yield from self.bodies[chosen : chosen + 1]


def _graphs_of(device: Device) -> list[Release]:
    owned = [graph for graph in graphs.copy().values() if graph.context.device == device and not graph.parent]
    return [graph.destroy for graph in owned]


holdings.append(_graphs_of)
