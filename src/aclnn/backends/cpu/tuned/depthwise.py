"""Convolutions with one channel in each group, and their gradients.

A vector holds one place of several channels, so any stride, dilation and image size fills it. A task turns a band of
rows into that order in its scratch, with zeros for the padding, and turns each row of its result back.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

from aclnn.backends.builder import Module, Value, Variable, floating
from aclnn.backends.cpu.panels.arranging import turn
from aclnn.backends.cpu.panels.tiles import Lines
from aclnn.backends.cpu.rows import vectors
from aclnn.backends.cpu.schedule import Frame, Params, Schedule, Stage, ceil_div, split, task_count
from aclnn.backends.cpu.target import Target
from aclnn.backends.cpu.tuned.lines import FLOAT, lanes_of
from aclnn.backends.cpu.tuned.offers import DepthwiseKind
from aclnn.backends.cpu.tuned.operands import Layout, Reader, layout_of
from aclnn.ir.expressions import Element
from aclnn.ir.kernels import TunedPass

_TOGETHER = 8  # sums that hide each other's latency
_BAND_BYTES = 256 << 10


class _Axis(NamedTuple):
    """Place `i` of the short image goes with the places `i * stride + tap * dilation - before` of the long one."""

    long: Any
    short: Any
    taps: Any
    stride: Any
    dilation: Any
    before: Any

    def reach(self, count: Any) -> Any:
        return (count - 1) * self.stride + (self.taps - 1) * self.dilation + 1


class _Numbers(NamedTuple):
    batches: Any
    channels: Any
    band: Any  # rows of the short image; for a transposed convolution, of the long one
    bands: Any
    places: Any  # that a row has in the scratch


class _Task:
    def __init__(self, frame: Frame, layout: Layout) -> None:
        self.frame, self.code, self.lanes = frame, frame.code, lanes_of(frame.target)
        self.vector, self.size = floating(32, self.lanes), 4 * self.lanes
        self.zero = self.code.constant(self.vector, 0)
        self.first, self.second, self.result = (Reader(frame, expr, layout.steps, 5) for expr in layout.exprs)
        words = [frame.table("sizes").word(number) for number in range(17)]
        self.down, self.across, self.numbers = _Axis(*words[:6]), _Axis(*words[6:12]), _Numbers(*words[12:])
        pitch, self.taps = self.numbers.places * self.size, self.down.taps * self.across.taps
        self._plain = Lines(frame.scratch, self.numbers.places * 4)
        self.line, self.by_tap = frame.scratch.at(pitch), Lines(frame.scratch.at(pitch * 2), 2 * self.size)
        self.rows = Lines(self.by_tap.at(self.taps), pitch)

    def choose(self, block: Value) -> None:
        self.channel = block * self.lanes
        self.real = (self.numbers.channels - self.channel).min(self.lanes)

    @contextmanager
    def each_tap(self) -> Iterator[tuple[Value, Value, Value]]:
        """With the place of its weights, or of its sums."""
        with self.code.count(0, self.down.taps) as i, self.code.count(0, self.across.taps) as j:
            yield i, j, self.by_tap.at(i * self.across.taps + j)

    def read_weights(self) -> None:
        with self.each_tap() as (i, j, place), self.code.count(0, self.lanes) as lane:
            place.at(lane * 4).store(self.second.at(None, self.channel + lane.min(self.real - 1), None, i, j))

    def clear(self, line: Value, start: Value | int, stop: Value) -> None:
        with self.code.count(start, stop) as place:
            line.at(place * self.size).store(self.zero)

    def read_row(self, reader: Reader, batch: Value, row: Value, width: Value, to: Value) -> None:
        """Spare lanes hold what they held."""
        for lane, source in reader.rows(self.lanes, 1, self.real, batch, self.channel, None, row):
            for column, count in vectors(width, self.lanes):
                self._plain.at(lane, column * 4).store(source.at(column, count)(reader.expr))
        turn(Lines(to, self.size), self._plain, self.code.i64(self.lanes), width)

    def read_padded(self, batch: Value, top: Value, count: Value) -> None:
        """The rows of the long image that go with so many of the short one."""
        down, across = self.down, self.across
        with self.code.count(0, down.reach(count)) as number:
            row, line = top * down.stride - down.before + number, self.rows.at(number)
            width = row.below(down.long).select(across.long, 0)
            with self.code.when(width > 0):
                self.read_row(self.first, batch, row, width, line.at(across.before * self.size))
            self.clear(line, 0, across.before)
            self.clear(line, across.before + width, across.reach(across.short))

    def write_row(self, line: Value, batch: Value, row: Value, width: Value) -> None:
        turn(self._plain, Lines(line, self.size), width, self.code.i64(self.lanes))
        assert isinstance(self.result.expr, Element)
        for lane, to in self.result.rows(self.lanes, 1, self.real, batch, self.channel, None, row):
            for column, count in vectors(width, self.lanes):
                to.store(self.result.expr, self._plain.at(lane, column * 4).load(self.vector).as_bits(), column, count)

    def seen(self, row: Value, i: Value, j: Value) -> Lines:
        """In a padded band, what a tap sees from each place of a row."""
        start = self.rows.at(row * self.down.stride + i * self.down.dilation, j * self.across.dilation * self.size)
        return Lines(start, self.across.stride * self.size)

    @contextmanager
    def each_band(self, height: Value) -> Iterator[tuple[Value, Value, Value]]:
        """The batch, the first row and the count of rows."""
        n = self.numbers
        start, stop = self.frame.share()
        with self.code.count(start, stop) as number:
            self.choose(number // n.bands // n.batches)
            with self.code.when(number.equals(start) | (number % (n.bands * n.batches)).equals(0)):
                self.read_weights()
            top = number % n.bands * n.band
            yield number // n.bands % n.batches, top, (height - top).min(n.band)


def _forward(task: _Task) -> None:
    code = task.code
    with task.each_band(task.down.short) as (batch, top, count):
        task.read_padded(batch, top, count)
        with code.count(0, count) as row:
            with code.count(0, task.across.short, _TOGETHER) as first:
                sums = [Variable(task.zero) for _ in range(_TOGETHER)]
                with task.each_tap() as (i, j, place):
                    weight, seen = place.load(task.vector), task.seen(row, i, j)
                    for number, each in enumerate(sums):
                        x = seen._replace(start=seen.at(first)).at(number).load(task.vector)
                        each.set(task.frame.target.multiply_add(x, weight, each.get()))
                for number, each in enumerate(sums):
                    task.line.at((first + number) * task.size).store(each.get())
            task.write_row(task.line, batch, top + row, task.across.short)


def _transposed(task: _Task) -> None:
    """Only real products are added, so an infinite weight meets no zero."""
    code, down, across = task.code, task.down, task.across
    with task.each_band(down.long) as (batch, top, count):
        first = (top + down.before - (down.taps - 1) * down.dilation).max(0) // down.stride
        with code.count(first, ((top + count - 1 + down.before) // down.stride + 1).min(down.short)) as row:
            task.read_row(task.first, batch, row, across.short, task.rows.at(row - first))
        with code.count(top, top + count) as row:
            task.clear(task.line, 0, across.reach(across.short).max(across.before + across.long))
            with task.each_tap() as (i, j, place):
                ahead = row + down.before - i * down.dilation
                with code.when((ahead >= 0) & (ahead % down.stride).equals(0) & (ahead // down.stride < down.short)):
                    weight, source = place.load(task.vector), task.rows.at(ahead // down.stride - first)
                    sums = Lines(task.line.at(j * across.dilation * task.size), across.stride * task.size)
                    with code.count(0, across.short) as column:
                        x, total = source.at(column * task.size).load(task.vector), sums.at(column)
                        total.store(task.frame.target.multiply_add(x, weight, total.load(task.vector)))
            task.write_row(task.line.at(across.before * task.size), batch, row, across.long)


def _of_weight(task: _Task) -> None:
    """Each row's sum is added to a DOUBLE total."""
    code, n, wide = task.code, task.numbers, floating(64, task.lanes)
    with code.count(*task.frame.share()) as block:
        task.choose(block)
        with task.each_tap() as (_, _, total):
            total.store(code.constant(wide, 0))
        with code.count(0, n.batches) as batch, code.count(0, task.down.short, n.band) as top:
            count = (task.down.short - top).min(n.band)
            task.read_padded(batch, top, count)
            with code.count(0, count) as row:
                task.read_row(task.second, batch, top + row, task.across.short, task.line)
                with task.each_tap() as (i, j, total):
                    added = _dot(task, task.seen(row, i, j), Lines(task.line, task.size), task.across.short)
                    total.store(total.load(wide) + added.cast("fpext", wide))
        with task.each_tap() as (i, j, total), code.count(0, task.real) as lane:
            value = total.at(lane * 8).load(floating(64)).cast("fptrunc", FLOAT)
            task.result.put(value, task.channel + lane, None, None, i, j)


def _dot(task: _Task, left: Lines, right: Lines, count: Value) -> Value:
    sums = [Variable(task.zero) for _ in range(4)]
    for start, stop, step in (0, count & -4, 4), (count & -4, count, 1):
        with task.code.count(start, stop, step) as first:
            for number, each in enumerate(sums[:step]):
                a, b = (side._replace(start=side.at(first)).at(number).load(task.vector) for side in (left, right))
                each.set(task.frame.target.multiply_add(a, b, each.get()))
    return (sums[0].get() + sums[1].get()) + (sums[2].get() + sums[3].get())


_BODIES = {DepthwiseKind.FORWARD: _forward, DepthwiseKind.TRANSPOSED: _transposed, DepthwiseKind.OF_WEIGHT: _of_weight}


class DepthwiseForm(NamedTuple):
    kind: DepthwiseKind
    layout: Layout

    def emit(self, module: Module, target: Target) -> None:
        frame = Frame(module, target, "depthwise")
        _BODIES[self.kind](_Task(frame, self.layout))
        frame.finish()


def schedule_depthwise(tuned: TunedPass, target: Target) -> Schedule:
    (kind, *windows), (layout, nest), lanes = tuned.settings, layout_of(tuned), lanes_of(target)
    first, second, result = (operand.shape for operand in tuned.operands)
    is_transposed, is_of_weight = kind is DepthwiseKind.TRANSPOSED, kind is DepthwiseKind.OF_WEIGHT
    long, short = (result, first) if is_transposed else (first, second if is_of_weight else result)
    down, across = (_Axis(long[axis], short[axis], *window) for axis, window in enumerate(windows, 3))
    places = (max(across.reach(across.short + _TOGETHER), across.before + across.long) + 2 * lanes) | 1
    fitting, height = max(1, _BAND_BYTES // (places * lanes * 4)), down.long if is_transposed else down.short
    band = min(height, max(1, fitting * down.stride if is_transposed else fitting // down.stride, down.reach(1)))
    numbers = _Numbers(first[0], first[1], band, ceil_div(height, band), places)
    rows = (band + down.reach(1)) // down.stride + 2 if is_transposed else down.reach(band)
    room = ((2 + rows) * places + 2 * down.taps * across.taps) * lanes * 4
    points = ceil_div(first[1], lanes) * (1 if is_of_weight else first[0] * numbers.bands)
    chunk, tasks = split(points, task_count(first[0] * first[1] * down.long * across.long * 16), grain=1)
    params = Params(nest, points, chunk, tuned.scalars, sizes=(*down, *across, *numbers))
    return Schedule(DepthwiseForm(kind, layout), (Stage("depthwise", params, tasks),), room, is_scratch_private=True)
