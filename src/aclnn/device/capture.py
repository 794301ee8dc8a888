"""Stream capture: while it lasts, a stream's commands go into a graph, and nothing runs."""

import os
import threading
from enum import IntEnum

from aclnn.core.status import AclnnError, Status
from aclnn.device import replays
from aclnn.device.commands import Command, Record, Run
from aclnn.device.contexts import Context, ContextStream, announce_change
from aclnn.device.graphs import Graph, OuterEvent, Stretch, TaskGroup, Update, is_plain, kernels_in
from aclnn.device.observer import observers
from aclnn.level0.steps import Core


class Mode(IntEnum):
    """Whose synchronous copies a capture forbids."""

    GLOBAL = 0
    THREAD_LOCAL = 1
    RELAXED = 2


class _Thread(threading.local):
    def __init__(self) -> None:
        self.mode = Mode.GLOBAL
        self.captures: list[Capture] = []  # that it has begun


_thread = _Thread()
_lock = threading.RLock()
os.register_at_fork(before=_lock.acquire, after_in_parent=_lock.release, after_in_child=_lock._at_fork_reinit)  # type: ignore[attr-defined]


class Lane:
    """One stream's part in a capture."""

    is_capture = True

    def __init__(self, capture: "Capture", stream: ContextStream) -> None:
        self.capture, self.stream, self.number = capture, stream, len(capture.lanes)
        self.open: Stretch | None = None  # where its next command may go
        self.last_mark: Stretch | None = None  # if a record is the last that it was given
        self.group: tuple[Run, ...] | None = None  # so far, between a task group's begin and end
        capture.lanes.append(self)
        capture.graph.stream_ids.append(stream.id)
        stream.divert(self)
        announce_change()

    def take(self, command: Command) -> bool:
        with _lock:
            self._require_no_other_group()
            if self.group is not None:
                self.group += (self._as_part_of_group(command),)
            else:
                self._append(command)
        for observer in observers:
            observer.captured(command)
        return True

    def abandon(self) -> None:
        self.capture.abandon()

    def take_outer(self, outer: OuterEvent) -> None:
        earlier = self.capture.graph.outer_events
        if any(each.event is outer.event for each in earlier):
            reason = "a graph can have only one external record or wait of each event"
            raise AclnnError(Status.ACL_ERROR_RT_PARAM_INVALID, reason)
        self.take(outer)
        earlier.append(outer)

    def mark(self) -> "Mark":
        """What the record of an event stands for."""
        with _lock:
            self._require_outside_groups("the record of an event")
            self.last_mark, self.open = self.open or self._new_stretch(), None
            return Mark(self.capture, self.last_mark)

    def follow(self, mark: "Mark") -> None:
        with _lock:
            if mark.capture is not self.capture:
                ours, theirs = self.capture.graph.id, mark.capture.graph.id
                reason = f"stream {self.stream.id} is captured into graph {ours}, but the event into graph {theirs}"
                self.capture.invalidate(reason)
                mark.capture.invalidate(reason)
                raise AclnnError(Status.ACL_ERROR_STREAM_CAPTURE_CONFLICT, reason)
            self._require_outside_groups("a wait for an event")
            self.open, self.last_mark = self._new_stretch(mark.stretch), None

    def begin_group(self) -> None:
        with _lock:
            if self.group is not None:
                raise _group_status(f"stream {self.stream.id} is in a task group already")
            self._require_no_other_group()
            self.group = ()

    def end_group(self) -> TaskGroup:
        with _lock:
            runs, self.group = self.group, None
            if runs is None:
                raise _group_status(f"stream {self.stream.id} has begun no task group")
            if error := self.capture.group_error:
                raise AclnnError(error.status, f"a task group of this graph is spoilt: {error.reason}")
            self.capture.raise_if_invalid()
            self._append(group := TaskGroup(self.capture.graph, runs))
            return group

    def _append(self, command: Command) -> None:
        stretch = self.open
        fits = stretch and not (stretch.commands and (command.may_wait or is_plain(command) != stretch.is_plain))
        if stretch is None or stretch is not self._newest or not fits:
            stretch = self.open = self._new_stretch()
        stretch.commands.append(command)
        stretch.is_plain = is_plain(command)
        self.last_mark = None

    @property
    def _newest(self) -> Stretch | None:
        return next(reversed(self.capture.graph.stretches), None)

    def _new_stretch(self, after: Stretch | None = None) -> Stretch:
        stretches = self.capture.graph.stretches
        stretches.append(Stretch(len(stretches), self.number, after))
        return stretches[-1]

    def _as_part_of_group(self, command: Command) -> Run:
        try:
            return _updatable(command)
        except AclnnError as error:
            self.capture.group_error = error
            raise

    def _require_outside_groups(self, task: str) -> None:
        try:
            self._require_no_other_group()
            if self.group is not None:
                raise _not_updatable(task)
        except AclnnError as error:
            self.capture.group_error = error
            self.capture.invalidate(error.reason)
            raise

    def _require_no_other_group(self) -> None:
        if other := next((lane for lane in self.capture.lanes if lane.group is not None and lane is not self), None):
            reason = f"stream {self.stream.id} was given work while stream {other.stream.id} is in a task group"
            error = self.capture.group_error = AclnnError(Status.ACL_ERROR_STREAM_TASK_GROUP_INTR, reason)
            raise error


class Mark:
    def __init__(self, capture: "Capture", stretch: Stretch) -> None:
        self.capture, self.stretch = capture, stretch

    def hold_back(self, stream: ContextStream) -> None:
        """The stream joins the capture."""
        with _lock:
            lane = lane_of(stream)
            if lane is None:
                if stream is stream.context.default_stream:
                    reason = "the event is being captured, and a default stream cannot join a capture"
                    raise AclnnError(Status.ACL_ERROR_RT_STREAM_CAPTURE_IMPLICIT, reason)
                self.capture.raise_if_invalid(Status.ACL_ERROR_RT_INTERNAL_ERROR)
                _require_no_update(stream)
                lane = Lane(self.capture, stream)
            lane.follow(self)


class Capture:
    def __init__(self, stream: ContextStream, mode: Mode, body: Graph | None = None) -> None:
        with _lock:
            stream.require_uncaptured("begin another capture on it")
            _require_no_update(stream)
            self.graph, self.mode = body or Graph(stream.context), mode
            self.lanes: list[Lane] = []
            self.why_invalid = ""
            self.group_error: AclnnError | None = None
            self.is_over = False
            self._of_thread = _thread.captures
            self._of_thread.append(self)
            self.graph.capture = self
            Lane(self, stream)

    def invalidate(self, reason: str) -> None:
        self.why_invalid = self.why_invalid or reason

    def raise_if_invalid(self, status: Status = Status.ACL_ERROR_RT_STREAM_CAPTURE_INVALIDATED) -> None:
        if self.why_invalid:
            raise AclnnError(status, f"an earlier mistake has invalidated the capture: {self.why_invalid}")

    def end(self, stream: ContextStream) -> Graph:
        """On its own stream it ends even if that fails, and then leaves no graph."""
        origin, graph = self.lanes[0].stream, self.graph
        if stream is not origin:
            reason = f"the capture began on stream {origin.id}, and stream {stream.id} has only joined it"
            raise AclnnError(Status.ACL_ERROR_RT_STREAM_CAPTURE_UNMATCHED, reason)
        with _lock:
            try:
                self._require_whole()
                graph.is_complete, graph.is_brief = True, replays.is_brief(graph)
            finally:
                self.abandon()
        return graph

    def abandon(self) -> None:
        with _lock:
            if self.is_over:
                return
            self.is_over, self.graph.capture = True, None
            self._of_thread.remove(self)
            for lane in self.lanes:
                lane.stream.divert(None)
            announce_change()
            if not (self.graph.is_complete or self.graph.parent):
                for body in self.graph.family():
                    if body.capture:
                        body.capture.abandon()
                self.graph.destroy()

    def _require_whole(self) -> None:
        if self.mode is not Mode.RELAXED and self._of_thread is not _thread.captures:
            reason = f"another thread began this capture, in the mode {self.mode.name}; only RELAXED allows that"
            raise AclnnError(Status.ACL_ERROR_RT_STREAM_CAPTURE_WRONG_THREAD, reason)
        self.raise_if_invalid()
        if body := next((body for body in self.graph.bodies if body.capture), None):
            reason = f"graph {body.id}, the body of a branch, is still being captured"
            raise AclnnError(Status.ACL_ERROR_RT_SUB_ACLGRAPH_IS_CAPTURING, reason)
        for lane in self.lanes:
            if lane.group is not None:
                raise _group_status(f"the task group on stream {lane.stream.id} has not ended")
        self._require_joined()

    def _require_joined(self) -> None:
        origin, *others = self.lanes
        waits = [stretch for stretch in self.graph.stretches if stretch.after]
        awaited = {stretch.after for stretch in waits}
        for lane in others:
            if lane.last_mark not in awaited:
                ending = "no stream waits for its last record" if lane.last_mark else "its last task is not a record"
                raise _unjoined(f"stream {lane.stream.id} has joined the capture, but {ending}", origin)
        ends = {lane.last_mark for lane in others}
        if others and not any(stretch.lane == origin.number and stretch.after in ends for stretch in waits):
            raise _unjoined("the streams that have joined the capture wait only for each other", origin)


def _unjoined(problem: str, origin: Lane) -> AclnnError:
    reason = f"{problem}. Before the capture ends, stream {origin.stream.id} must wait for all their work, by events"
    return AclnnError(Status.ACL_ERROR_RT_STREAM_UNJOINED, reason)


class Updater:
    """While it lasts, a stream's launches replace those of a task group, in that stream's order."""

    is_capture = False

    def __init__(self, stream: ContextStream, group: TaskGroup) -> None:
        with _lock:
            stream.require_uncaptured("update a task group on it")
            _require_no_update(stream)
            if group.is_being_updated:
                raise _group_status("another stream is updating this task group")
            self.stream, self.group = stream, group
            self.runs: tuple[Run, ...] = ()
            group.is_being_updated = True
            stream.divert(self)
        if stream.takes_posts:
            stream.takes_posts = False
            announce_change()

    def take(self, command: Command) -> bool:
        if isinstance(command, Record | Update):
            return False
        runs, group = (*self.runs, _updatable(command)), self.group
        if kernels_in(runs) > group.kernels:
            raise self._mismatch(runs)
        self.runs = runs
        for observer in observers:
            observer.captured(command)
        if kernels_in(runs) == group.kernels:
            group.latest = runs
            self.stream.submit(Update(group, runs))
        return True

    def end(self) -> None:
        self.abandon()
        if kernels_in(self.runs) < self.group.kernels:
            raise self._mismatch(self.runs)

    def abandon(self) -> None:
        self.stream.divert(None)
        self.group.is_being_updated = False

    def _mismatch(self, runs: tuple[Run, ...]) -> AclnnError:
        counts = f"the update has {_listed(runs)}, but the task group has {_listed(self.group.latest)}"
        return AclnnError(Status.ACL_ERROR_RT_INTERNAL_ERROR, f"{counts}; an update replaces them one for one")


def _listed(runs: tuple[Run, ...]) -> str:
    names = [name for run in runs for name, _ in run.launch.plan.kernels]
    return f"{len(names)} kernel{'s' * (len(names) != 1)}" + (f" ({', '.join(names)})" if names else "")


def _updatable(command: Command) -> Run:
    if not isinstance(command, Run):
        raise _not_updatable("this task")
    plan = command.launch.plan
    if plan.copies_between_arguments:
        raise _not_updatable(f"{plan.name}, which a card does with a memory copy")
    for name, core in plan.kernels:
        if core is Core.AICPU:
            raise _not_updatable(f"{name}, which runs on the AI CPU")
    return command


def _not_updatable(task: str) -> AclnnError:
    reason = f"a task group and its updates take only kernels of the AI Core, not {task}"
    return AclnnError(Status.ACL_ERROR_RT_TASK_TYPE_NOT_SUPPORT, reason)


def _group_status(reason: str) -> AclnnError:
    return AclnnError(Status.ACL_ERROR_STREAM_TASK_GROUP_STATUS, reason)


def _require_no_update(stream: ContextStream) -> None:
    if isinstance(stream.diversion, Updater):
        raise _group_status(f"stream {stream.id} is updating a task group")


def lane_of(stream: ContextStream) -> Lane | None:
    diversion = stream.diversion
    return diversion if isinstance(diversion, Lane) else None


def captured_lane(stream: ContextStream) -> Lane:
    if lane := lane_of(stream):
        return lane
    raise AclnnError(Status.ACL_ERROR_RT_STREAM_NOT_CAPTURED, f"stream {stream.id} is not being captured")


def end_update(stream: ContextStream) -> None:
    stream.require_uncaptured("end an update on it")
    if not isinstance(stream.diversion, Updater):
        raise _group_status(f"stream {stream.id} has begun no update")
    stream.diversion.end()


def exchange_mode(mode: Mode) -> Mode:
    before, _thread.mode = _thread.mode, mode
    return before


def require_synchronous_access(context: Context, status: Status = Status.ACL_ERROR_RT_CAPTURE_MODE_NOT_SUPPORT) -> None:
    """For the copies and memsets that run at once, and so would be missing from a replay."""
    if not context.diverted or _thread.mode is Mode.RELAXED:
        return
    here = [lane.capture for stream in context.diverted.copy() if (lane := lane_of(stream))]
    forbidding = [capture for capture in _thread.captures if here and capture.mode is Mode.THREAD_LOCAL]
    heeded = here if _thread.mode is Mode.GLOBAL else _thread.captures if here else []
    forbidding += [capture for capture in heeded if capture.mode is Mode.GLOBAL]
    if forbidding:
        stream, mode = forbidding[0].lanes[0].stream, forbidding[0].mode
        reason = (
            f"stream {stream.id} is being captured in the mode {mode.name}, which forbids this thread's synchronous "
            "copies and memsets: they would run now, and not in a replay. Copy before the capture, or asynchronously "
            "from pinned memory, or switch to RELAXED with aclmdlRICaptureThreadExchangeMode"
        )
        raise AclnnError(status, reason)
