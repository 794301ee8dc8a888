"""What a stream holds. Each command is checked when it is made, and holds its memory until it has run."""

import time
from collections.abc import Callable, Iterable, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

from aclnn.core.status import AclnnError, Status
from aclnn.core.tensor import Memory
from aclnn.device import memory, residence
from aclnn.device.gate import writing
from aclnn.device.memory import Allocation
from aclnn.level0.steps import Core
from aclnn.plans.faults import core_exception
from aclnn.plans.launch import Launch
from aclnn.plans.plan import Plan

if TYPE_CHECKING:
    from aclnn.device.events import Event
    from aclnn.device.extents import Extents
    from aclnn.device.stream import Stream

_BRIEF_BYTES = _BRIEF_ELEMENTS = 1 << 16


class Command:
    """Any of them can be captured into a graph, and then runs once in each replay."""

    __slots__ = ("__weakref__",)
    numbers = 1  # how many of the client's calls it stands for
    may_wait = False  # for another stream; a replay goes on with its other branches until it is ready

    @property
    def is_ready(self) -> bool:
        return True

    @property
    def is_brief(self) -> bool:
        """Cheaper to run at once, on an idle stream, than to hand to that stream's thread."""
        return True

    def stand_in(self) -> "Command | None":
        """If its memory has gone since it was captured: what a replay is to run instead, which faults."""
        return None

    def run(self) -> None:
        raise NotImplementedError


class Stray(Command):
    """Stands in for a captured command whose bytes no allocation holds any more."""

    __slots__ = ("end", "name", "start")

    def __init__(self, name: str, start: int, end: int) -> None:
        self.name, self.start, self.end = name, start, end

    @staticmethod
    def unless_held(name: str, start: int, end: int) -> "Stray | None":
        return None if memory.holding(start, end) else Stray(name, start, end)

    def run(self) -> None:
        reason = f"{memory.describe_stray(self.name, self.start, self.end)}. Nothing was read or written."
        raise AclnnError(Status.ACL_ERROR_RT_SYS_DMA, reason)


class Access(NamedTuple):
    """A run of bytes that a command reads or writes."""

    name: str
    address: int
    size: int
    writes: bool
    allocation: Allocation | None  # None if no allocation holds them all

    @property
    def stray(self) -> Stray:
        return Stray(self.name, self.address, self.address + self.size)


class Accessing(Command):
    """One that tells the observers plainly which bytes it touches, as HCCL's do."""

    accesses: Sequence[Access]


class Run(Command):
    """One run of a launch. With a `problem`, it faults and touches nothing.

    One from C has extents, and by slot the allocations. It may be submitted to its stream many times.
    """

    __slots__ = ("allocations", "cuda_stream", "derived", "extents", "launch", "problem", "workspace")

    def __init__(
        self,
        launch: Launch,
        workspace: Memory | None,
        allocations: Sequence[Allocation | None] = (),
        problem: str = "",
        extents: "Extents | None" = None,
    ) -> None:
        self.launch, self.allocations, self.problem, self.extents = launch, allocations, problem, extents
        self.derived: Any = None  # what the sanitizer has worked out for it
        self.workspace = workspace  # a card's kernels write all over it, though ours never do
        self.cuda_stream = launch.gpu.stream() if launch.gpu else None  # the caller's, not that of a stream's thread

    @property
    def is_brief(self) -> bool:
        return self.launch.plan.elements <= _BRIEF_ELEMENTS

    def run(self) -> None:
        if self.problem:
            plan = self.launch.plan
            core = plan.kernels[0][1] if plan.kernels else Core.AICORE
            reason = f"{plan.name}: {self.problem}. Nothing was read or written."
            raise AclnnError(core_exception(plan.chip, core), reason)
        with writing:
            self.launch.run_to_end(self.cuda_stream)


Posted = tuple[Any, Plan, Sequence[int], int]
"""The call as the observers know it, its plan, the address of each tensor's storage, and that of the workspace."""


class Burst(Command):
    """Launches from C, in a row. Each lies in its device's memory, clear of its workspace, and cannot fault."""

    __slots__ = ()
    launches: Iterable[Posted]  # of those that are just the same, only the last


class Rows(NamedTuple):
    """One side of a copy. A plain one is a single row."""

    address: int
    pitch: int
    allocation: Allocation | None  # None: the client's own, pageable memory


class Copy(Command):
    __slots__ = ("height", "source", "target", "width")

    def __init__(self, target: Rows, source: Rows, width: int, height: int) -> None:
        self.target, self.source, self.width, self.height = target, source, width, height

    @property
    def is_brief(self) -> bool:
        return self.width * self.height <= _BRIEF_BYTES

    def stand_in(self) -> Command | None:
        for name, (start, pitch, _) in (("dst", self.target), ("src", self.source)):
            if stray := Stray.unless_held(name, start, start + pitch * (self.height - 1) + self.width):
                return stray
        return None

    def run(self) -> None:
        with writing:
            self._move()

    def _move(self) -> None:
        target, source, width, height = self.target, self.source, self.width, self.height
        if height == 1 or target.pitch == source.pitch == width:
            residence.current.move(target.address, source.address, width * height)
        else:
            residence.current.move_rows(target[:2], source[:2], width, height)


class Fill(Command):
    __slots__ = ("address", "allocation", "byte", "count")

    def __init__(self, address: int, byte: int, count: int, allocation: Allocation) -> None:
        self.address, self.byte, self.count, self.allocation = address, byte, count, allocation

    @property
    def is_brief(self) -> bool:
        return self.count <= _BRIEF_BYTES

    def stand_in(self) -> Command | None:
        return Stray.unless_held("devPtr", self.address, self.address + self.count)

    def run(self) -> None:
        with writing:
            residence.current.fill(self.address, self.byte, self.count)


class Record(Command):
    """One recording of an event. Whoever waits for it is not disturbed when that is recorded again or destroyed."""

    __slots__ = ("number", "stream", "time")
    number: int  # on its stream, once it has been submitted

    def __init__(self, stream: "Stream") -> None:
        self.stream = stream
        self.time: float | None = None

    @property
    def is_reached(self) -> bool:
        return self.stream.queue.has_finished(self.number)

    def wait(self, timeout: float | None = None) -> bool:
        return self.stream.queue.wait(timeout, until=self.number)

    def run(self) -> None:
        self.time = time.perf_counter()


class Wait(Command):
    __slots__ = ("record",)
    may_wait = True

    def __init__(self, record: Record) -> None:
        self.record = record

    @property
    def is_ready(self) -> bool:
        return self.record.is_reached

    @property
    def is_brief(self) -> bool:
        return self.record.is_reached

    def run(self) -> None:
        self.record.wait()


class Reset(Command):
    """Makes an event forget its recording, unless it has been recorded again by then."""

    __slots__ = ("event", "record")

    def __init__(self, event: "Event") -> None:
        self.event, self.record = event, event.latest

    def run(self) -> None:
        if self.event.latest is self.record:
            self.event.latest = None


class HostFunction(Command):
    __slots__ = ("arguments", "function")

    def __init__(self, function: Callable[..., object], *arguments: object) -> None:
        self.function, self.arguments = function, arguments

    @property
    def is_brief(self) -> bool:
        return False

    def run(self) -> None:
        holding_up.append(self)
        try:
            self.function(*self.arguments)
        finally:
            holding_up.remove(self)


holding_up: list[Command] = []
"""Those that are running and may never end: a client's host functions, and waits for what it may never write."""
