"""Phase 2 of a client that has not waited. It has made the checks that a caller must hear of at once."""

import struct
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from aclnn.backends import helpers
from aclnn.core.status import AclnnError, Status
from aclnn.device import memory
from aclnn.device.addressing import checked_run
from aclnn.device.commands import Command, Run
from aclnn.device.contexts import ContextStream, streams
from aclnn.observers.sanitizing import THOROUGH
from aclnn.plans.launch import Launch
from aclnn.plans.plan import Plan
from aclnn.plans.planning import in_saturation_mode
from aclnn.toolkit.api.executors import plans, words_in
from aclnn.toolkit.messages import as_refusal
from aclnn.toolkit.server import recipes
from aclnn.toolkit.server.bursts import submit_burst

_PLAN_AND_STREAM = struct.Struct("8xQQ")
_MOST_KEPT, _MOST_KEPT_FOR_A_PLAN = 1 << 15, 256
_MOST_STREAMS = 1024
_LONGEST_KEPT = 256  # bytes of a message
_MOST_RUN_HERE = 1 << 22
"""Elements. The ring is a queue already, and two threads that pass launches on spend much of their time on the GIL."""


class _Kept:
    """The runs of plans that come again, by the message that asked for each. They hold until memory is released."""

    def __init__(self) -> None:
        self.runs: dict[bytes, tuple[ContextStream, Run]] = {}
        self.by_plan: dict[int, list[bytes]] = {}
        self.ranges: dict[int, recipes.Ranges] = {}  # that launches have used, by the handle of their stream

    def keep(self, number: int, message: bytes, stream: ContextStream, run: Run) -> None:
        if len(self.runs) < _MOST_KEPT and len(message) <= _LONGEST_KEPT and not run.problem:
            messages = self.by_plan.setdefault(number, [])
            if len(messages) < _MOST_KEPT_FOR_A_PLAN:
                messages.append(message)
                self.runs[message] = stream, run


_kept = _Kept()


def _drop_kept() -> None:
    """A run that another thread is checking just now goes into the old one."""
    global _kept
    _kept = _Kept()


memory.on_release.append(_drop_kept)


def forget_plan(number: int) -> Plan:
    kept = _kept
    for message in kept.by_plan.pop(number, ()):
        del kept.runs[message]
    recipes.forget(number)
    return plans.pop(number)


class _Fault(Command):
    """Stands for a launch that could not be made, when its caller has long gone on."""

    def __init__(self, error: AclnnError) -> None:
        self.error = error

    def run(self) -> None:
        raise self.error


def launch_on(plan: Plan, stream: ContextStream, bases: list[int], workspace: int) -> Run:
    return checked_run(in_saturation_mode(plan) if stream.saturates else plan, bases, workspace)


def run_posted(message: bytes) -> None:
    kept = _kept
    try:
        if ready := kept.runs.get(message):
            stream, run = ready
        else:
            number, handle, workspace, is_last, *bases = words_in(message)
            plan = forget_plan(number) if is_last else plans[number]
            run = launch_on(plan, stream := streams[handle], bases, workspace)
            if not is_last:
                kept.keep(number, message, stream, run)
        is_small = run.launch.plan.elements <= _MOST_RUN_HERE
        stream.submit(run, is_small)
        if type(run.launch) is not Launch:  # it runs on a GPU
            return
        if "compiled" not in vars(run.launch.plan):  # it is queued, or captured
            _compile_ahead(run.launch.plan)
        elif is_small and (ready or not is_last):
            _learn(kept, _PLAN_AND_STREAM.unpack_from(message)[0], stream, run)
    except Exception as error:
        _leave_fault(words_in(message)[1], error)


def _compile_ahead(plan: Plan) -> None:
    if helpers not in plan.derived:
        plan.derived[helpers] = None
        helpers.begin(plan.compile)


def _learn(kept: _Kept, number: int, stream: ContextStream, run: Run) -> None:
    """So that the plan's next launches in this memory can be part of a burst."""
    plan = run.launch.plan
    if THOROUGH or run.problem or plan is not plans[number]:
        return
    if number not in recipes.recipes:
        recipes.learn(number, plan)
    if number in recipes.recipes:
        if len(kept.ranges) > _MOST_STREAMS:  # some may have gone
            kept.ranges.clear()
        ranges = kept.ranges.get(stream.handle) or kept.ranges.setdefault(stream.handle, recipes.Ranges())
        for allocation in (*run.allocations, run.workspace and run.workspace.owner):
            if isinstance(allocation, memory.Allocation) and allocation.device in (None, stream.context.device):
                ranges.add(allocation)


def run_burst(posts: bytes, start: int, calls: Mapping[int, Any]) -> int:
    """Takes as many of the launches from `start` on as need no Python, and gives where the others begin."""
    number, handle = _PLAN_AND_STREAM.unpack_from(posts, start)
    if number in recipes.recipes and (ranges := _kept.ranges.get(handle)):
        stream = streams.get(handle)
        if stream and not stream.diversion and not stream.saturates:
            try:
                if len(posts) <= _LONGEST_KEPT and (alone := _kept.runs.get(posts)):  # quicker than a burst of one
                    stream.submit(alone[1], True)
                    return len(posts)
                return submit_burst(posts, start, stream, ranges, calls)
            except AclnnError:  # its context has stopped
                pass
    return start


def _leave_fault(handle: int, error: Exception) -> None:
    with suppress(AclnnError):  # its stream has gone or stopped, so it is dropped like all that was queued
        streams[handle].submit(_Fault(as_refusal(error, Status.ACLNN_ERR_INNER)))
