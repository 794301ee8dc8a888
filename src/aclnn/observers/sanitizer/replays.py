"""Checks each replay of a graph as if its commands were queued anew, on one stream for each of its lanes."""

from collections.abc import Callable
from typing import NamedTuple, cast
from weakref import WeakKeyDictionary

from aclnn.device.commands import Command, Run
from aclnn.device.graphs import Branch, Graph, Stretch, TaskGroup, Update
from aclnn.device.replays import Replay
from aclnn.observers.origins import Call
from aclnn.observers.sanitizer import backlog
from aclnn.observers.sanitizer.findings import Kind, report_as
from aclnn.observers.sanitizer.order import Batch, Moment, Timeline
from aclnn.observers.sanitizing import THOROUGH
from aclnn.observers.sites import describe_call

Check = Callable[[Timeline, Command, Call], object]


class _Visit(NamedTuple):
    """Of a task group, by a replay or an update."""

    timeline: Timeline
    tick: int
    call: Call


captured_by: WeakKeyDictionary[Command, Call] = WeakKeyDictionary()
_lanes: WeakKeyDictionary[Graph, list[Timeline]] = WeakKeyDictionary()
_before_host_functions: WeakKeyDictionary[Command, dict[Command, Moment]] = WeakKeyDictionary()  # by replay
_last_runs: WeakKeyDictionary[TaskGroup, _Visit] = WeakKeyDictionary()
_last_updates: WeakKeyDictionary[TaskGroup, _Visit] = WeakKeyDictionary()


def note_captured(command: Command, call: Call) -> None:
    captured_by[command] = f"a replay of {call[0]}", call[1]


def follow(replay: Replay, graph: Graph, origin: Timeline, call: Call, check: Check) -> backlog.Job:
    stand_ins = replay.stand_ins
    if graph not in _lanes:
        _lanes[graph] = [Timeline(f"graph {graph.id}'s branch from stream {each}") for each in graph.stream_ids[1:]]
    lanes, ends = [origin, *_lanes[graph]], dict[Stretch, Moment]()

    def check_task(timeline: Timeline, task: Command) -> None:
        check(timeline, stand_ins.get(task, task), captured_by.get(task, call))

    for due in graph.walk(lambda command: backlog.can_pass(stand_ins.get(command, command))):
        if not isinstance(due, Stretch):
            yield stand_ins.get(due[0], due[0])
            continue
        timeline = lanes[due.lane]
        if due.after:
            timeline.follow(ends[due.after])
        batch = None if replay.is_stale else _as_batch(due, call)
        if batch:
            timeline.queue(call, batch)
        for command in () if batch else due.commands:
            if type(command) is TaskGroup:
                _visit(command, _last_runs, timeline, call)
                for run in command.latest:
                    check_task(timeline, run)
            elif type(command) is Branch:  # the data chooses, so each body counts as run
                for body in command.bodies:
                    yield from follow(replay, body, timeline, call, check)
            else:
                check_task(timeline, command)
        if len(lanes) > 1:
            ends[due] = timeline.now()
    for lane in lanes[1:]:
        origin.follow(lane.now())


def _as_batch(stretch: Stretch, call: Call) -> Batch | None:
    """Once each launch of a plain stretch has been found right by itself, only their order is left to check."""
    if stretch.derived is None and stretch.is_plain and not THOROUGH:
        runs = cast(list[Run], stretch.commands)
        if all(run.derived is not None for run in runs):
            stretch.derived = Batch((run.derived, captured_by.get(run, call), run.launch.plan) for run in runs)
    return cast(Batch | None, stretch.derived)


def note_host_function(replay: Command, function: Command, timeline: Timeline) -> None:
    _before_host_functions.setdefault(replay, {})[function] = timeline.now()


def reach_host_function(replay: Command, function: Command) -> None:
    """It may tell any thread that its replay has come this far."""
    if moment := _before_host_functions.get(replay, {}).get(function):
        moment.reach()


def check_update(update: Update, timeline: Timeline, call: Call) -> None:
    _visit(update.group, _last_updates, timeline, call)


def _visit(group: TaskGroup, visits: WeakKeyDictionary[TaskGroup, _Visit], timeline: Timeline, call: Call) -> None:
    is_update = visits is _last_updates
    other = (_last_runs if is_update else _last_updates).get(group)
    if other and not timeline.comes_after(other.timeline, other.tick):
        mine, theirs = ("updates", "runs") if is_update else ("runs", "updates")
        text = f"it {mine} a task group of graph {group.graph.id}, on {timeline.name}, and"
        ending = f"{theirs} it, on {other.timeline.name}, with no event between"
        pair = frozenset([call, other.call])
        report_as(Kind.STREAM_RACE, pair, call, lambda: f"{text} {describe_call(other.call)} {ending}", other.call)
    timeline.queue(call, [])
    visits[group] = _Visit(timeline, timeline.tick, call)
