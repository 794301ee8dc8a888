"""A kernel on the CPU: its `Form` decides the code, and its stages hold the numbers that this call runs it with.

A stage is a function `i64 (addresses, params, scratch, task)`. Tasks never depend on the number of threads,
so neither do results.
"""

import struct
from collections.abc import Callable, Hashable, Iterable, Sequence
from functools import cache
from itertools import accumulate, count
from typing import Any, NamedTuple, Protocol

from aclnn.backends.builder import I64, PTR, Module, Value
from aclnn.backends.cpu.target import Target
from aclnn.core.symbolic.symbols import opaque_call
from aclnn.ir.expressions import Apply, Element, Expr, Lookup, Parameter, Position, subexpressions
from aclnn.ir.graph import Op
from aclnn.ir.kernels import Access, Axis, Nest

SPECIALISE_FROM = 1 << 16
"""Points from which a layout gets code of its own. Below it a compile costs more than it could ever save."""

STREAM_FROM_BYTES = 16 << 20
"""Traffic from which results bypass the caches. That saves reading each line before it is overwritten."""

_THREADS_FROM_BYTES = 384 << 10
_TASK_BYTES = 192 << 10
MOST_TASKS = 512

_POLYNOMIALS = (Op.EXP, Op.LOG, Op.ERF, Op.NORMAL_CDF, Op.TANH, Op.SIN, Op.COS)

Steps = tuple[int | None, ...]
"""How far each counter moves from lane to lane. None: known only at run time."""


class Params(NamedTuple):
    """A stage's run-time numbers. Nests and tuples become tables."""

    nest: Nest
    points: int  # in `nest`
    chunk: int  # points, or tiles, in a task
    scalars: tuple[int, ...] = ()
    stream: int = 0
    inner: Nest = ()
    inner_start: int = 0
    inner_stop: int = 0
    inner_chunk: int = 0
    parts: int = 1  # pieces into which `inner` is cut
    first_part: int = 0
    target_stride: int = 1
    rows: Nest = ()
    row_count: int = 1
    row_chunk: int = 1
    column_count: int = 1
    further: tuple[Nest, ...] = ()
    sizes: tuple[int, ...] = ()  # a tuned kernel's own

    def packed(self, accesses: Sequence[Access | None]) -> bytes:
        """One word for each field, three for each counter, then the tables. A table's word says where it starts."""
        words: list[int] = []
        tables = [word for access in accesses for word in _span(access)]
        for name in self._fields:
            field = getattr(self, name)
            if name == "further":
                words.append(len(self) + len(tables))
                tables += _nests(field, words[-1])
            elif isinstance(field, tuple):
                words.append(len(self) + len(tables))
                tables += field if name in ("scalars", "sizes") else _nest_table(field)
            else:
                words.append(field)
        block: bytes = opaque_call(_packer(len(words) + len(tables)), *words, *tables)
        return block


@cache
def _packer(words: int) -> Callable[..., bytes]:
    return struct.Struct(f"{words}q").pack


def _span(access: Access | None) -> tuple[int, int, int]:
    """The slot, the bytes from its address to the counter's 0, and those from there to the end of its reach."""
    return (access.slot, access.view.offset_bytes, access.view.byte_reach[1]) if access else (0, 0, 0)


def _nest_table(nest: Nest) -> list[int]:
    """The number of loops, then each one's size and strides from the innermost out."""
    return [len(nest), *(number for axis in reversed(nest) for number in (axis.size, *axis.strides))]


def _nests(nests: tuple[Nest, ...], start: int) -> list[int]:
    """Where each one's table starts, and then those."""
    tables = [*map(_nest_table, nests)]
    starts = accumulate(map(len, tables), initial=start + len(tables))
    return [*starts][:-1] + [word for table in tables for word in table]


class Stage(NamedTuple):
    function: str
    params: Params
    tasks: int


class Form(Hashable, Protocol):
    def emit(self, module: Module, target: Target) -> None: ...


class Schedule(NamedTuple):
    form: Form
    stages: tuple[Stage, ...]
    scratch_bytes: int = 0
    is_scratch_private: bool = False  # each thread gets so much, and finds there what its last task left


class Frame:
    """One stage's function while it is being written."""

    def __init__(self, module: Module, target: Target, name: str) -> None:
        self.target = target
        self.code = module.function(name, I64, [PTR, PTR, PTR, I64])
        self._addresses, self._params, self.scratch, self.task = self.code.params
        self._loaded: dict[Hashable, Value] = {}
        # A program may flush subnormals on some of its threads, and results must not depend on who runs a task.
        self._float_mode = target.read_float_mode(self.code)
        with self.code.when(self._float_mode.differs(0), rarely=True):
            target.write_float_mode(self.code.i64(0))

    def finish(self, result: Value | None = None) -> None:
        with self.code.when(self._float_mode.differs(0), rarely=True):
            self.target.write_float_mode(self._float_mode)
        self.code.returns(self.code.i64(0) if result is None else result)

    def preload(self, *exprs: Expr) -> None:
        """Reads the addresses and scalars of `exprs` now, ahead of the loops that use them."""
        for part in subexpressions(*exprs):
            if isinstance(part, Element):
                slot, start, reach = (self._params.word(len(Params._fields) + 3 * part.counter + n) for n in range(3))
                self._loaded["address", part] = address = self._addresses.word(slot, PTR).at(start)
                self._loaded["end", part] = address.at(reach)
            elif isinstance(part, Lookup | Parameter):
                for number in part.scalars if isinstance(part, Lookup) else [part.number]:
                    self._loaded["scalar", number] = self.table("scalars").word(number)

    def address(self, element: Element) -> Value:
        return self._loaded["address", element]

    def end(self, element: Element) -> Value:
        return self._loaded["end", element]

    def scalar(self, number: int) -> Value:
        return self._loaded["scalar", number]

    def param(self, name: str) -> Value:
        return self._params.word(Params._fields.index(name))

    def table(self, name: str) -> Value:
        return self._params.at(self.param(name) * 8)

    def sizes(self, *kinds: Any) -> list[Any]:
        """The table `sizes`, as one named tuple of each kind."""
        table, places = self.table("sizes"), count()
        return [kind._make(table.word(next(places)) for _ in kind._fields) for kind in kinds]

    def further_table(self, number: int) -> Value:
        return self._params.at(self.table("further").word(number) * 8)

    def share(self, task: Value | None = None) -> tuple[Value, Value]:
        """The range of points that is this task's."""
        begin = (self.task if task is None else task) * self.param("chunk")
        return begin, (begin + self.param("chunk")).min(self.param("points"))

    def share_and_part(self) -> tuple[tuple[Value, Value], Value, Value, Value]:
        """Where tasks are cut both ways: the range of points, the part's number, and its inner start and stop."""
        part, length = self.task % self.param("parts"), self.param("inner_chunk")
        start = self.param("inner_start") + part * length
        return self.share(self.task // self.param("parts")), part, start, (start + length).min(self.param("inner_stop"))


def padded(nest: Nest, counters: int) -> Nest:
    """With at least rows and columns."""
    return (Axis(1, (0,) * counters),) * (2 - len(nest)) + nest


def ceil_div(a: int, b: int) -> int:
    return -(-a // b)


def task_count(traffic_bytes: int) -> int:
    return 1 if traffic_bytes < _THREADS_FROM_BYTES else min(MOST_TASKS, traffic_bytes // _TASK_BYTES // 2 * 2)


def split(points: int, tasks: int, grain: int = 256) -> tuple[int, int]:
    """Points in a task, and the number of tasks. The usual grain keeps tasks off each other's bytes and lines."""
    chunk = ceil_div(points, tasks * grain) * grain
    return chunk, ceil_div(points, chunk)


def steps_of(nest: Nest, counters: int, exprs: Iterable[Expr], points: int) -> Steps:
    """Which strides of the innermost loop are built into the code."""
    if not nest:
        nest = (Axis(1, (1,) * counters),)  # a lone point can use the code for contiguous ones
    known = (0, 1, -1, 2, 3, 4) if points >= SPECIALISE_FROM else (0, 1)
    steps: list[int | None] = [None] * counters
    for part in subexpressions(*exprs):
        if isinstance(part, Element | Position):
            stride = nest[-1].strides[part.counter]
            if stride in known and not (isinstance(part, Element) and part.bits == 4 and _splits_bytes(nest, part)):
                steps[part.counter] = stride
    return tuple(steps)


def _splits_bytes(nest: Nest, packed: Element) -> bool:
    """Whether a vector of 4-bit elements might be anything but whole bytes in a row."""
    *outer, inner = nest
    starts = [inner.size, *(axis.strides[packed.counter] for axis in outer)] if outer else []
    return inner.strides[packed.counter] != 1 or any(start % 2 for start in starts)


def fitted(lanes: int, width: int, points: int, least: int = 4) -> int:
    """No more lanes than narrow rows can use, where that is worth a compile."""
    return min(lanes, max(least, 1 << (width - 1).bit_length())) if points >= SPECIALISE_FROM else lanes


def lanes_for(target: Target, steps: Steps, *exprs: Expr) -> int:
    """Enough to fill a register with the narrowest type, unless the widest would then take more than four."""
    parts = list(subexpressions(*exprs))
    moving = [part for part in parts if isinstance(part, Element | Position) and steps[part.counter] != 0]
    widths = [max(part.bits, 8) if isinstance(part, Element) else 32 for part in moving] or [32]
    widest = max(*widths, 32 if any(isinstance(part, Apply) for part in parts) else 8)
    lanes = max(2, min(target.register_bits // min(widths), 4 * target.register_bits // widest))
    if any(isinstance(part, Apply) and part.op in _POLYNOMIALS for part in parts):
        lanes = max(lanes, 2 * target.register_bits // widest)  # to hide their latency
    return min(lanes, 8) if any(steps[part.counter] is None for part in moving) else lanes
