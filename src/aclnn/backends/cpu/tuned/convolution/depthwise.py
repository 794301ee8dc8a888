"""Depthwise convolutions of small images, or with many taps. A vector holds one place of several channels.

Planes would spend their time on short rows, and on loads that straddle two cache lines. Here a band of rows is turned
as one long row, and every load is aligned.
"""

from collections.abc import Iterator
from itertools import groupby
from operator import itemgetter
from typing import Any, NamedTuple

from aclnn.backends.builder import Module, Value, Variable, floating, integer
from aclnn.backends.cpu.panels.arranging import turn
from aclnn.backends.cpu.panels.tiles import Lines
from aclnn.backends.cpu.rows import Row
from aclnn.backends.cpu.schedule import Frame, Params, Schedule, Stage, ceil_div, split, task_count
from aclnn.backends.cpu.target import Target
from aclnn.backends.cpu.tuned.convolution.offer import Axis
from aclnn.backends.cpu.tuned.convolution.planes import GROUP, ROW
from aclnn.backends.cpu.tuned.lines import lanes_of, pitch_for
from aclnn.backends.cpu.tuned.operands import Layout, Reader, layout_of
from aclnn.ir.kernels import TunedPass

_BAND_PLACES = 1024


class _Numbers(NamedTuple):
    batches: Any
    channels: Any
    band: Any  # rows of the result
    width: Any  # of a padded row
    room: Any  # bytes of one channel, in each of the scratch's parts


def _reach(axis: Axis, count: Any) -> Any:
    return (count - 1) * axis.stride + (axis.taps - 1) * axis.dilation + 1


class DepthwiseForm(NamedTuple):
    layout: Layout
    rank: int
    taps: int  # along a row
    stride: int
    dilation: int
    together: int  # places of a row, whose sums share their loads and hide each other's latency

    def emit(self, module: Module, target: Target) -> None:
        frame, lanes = Frame(module, target, "depthwise"), lanes_of(target)
        code, vector, size = frame.code, floating(32, lanes), 4 * lanes
        readers = (Reader(frame, expr, self.layout.steps, self.rank) for expr in self.layout.exprs)
        x, weight, *bias, result = (each.with_axis(ROW, 5) for each in readers)
        down, across, n = frame.sizes(Axis, Axis, _Numbers)
        rooms = [frame.scratch.at(n.room * lanes * number) for number in range(4)]
        plain, turned, padded = Lines(rooms[0], n.room), Lines(rooms[1], size), Lines(rooms[2], n.width * size)
        by_tap, zero = Lines(rooms[3], size), code.constant(vector, 0)
        taps, bands = down.taps * across.taps, (down.short + n.band - 1) // n.band

        def runs(reader: Reader, rows: Value, width: Value, *index: Value) -> Iterator[tuple[Value, Row, Value, Any]]:
            """Each vector of a block's rows, with its place in `plain`. Rows that follow each other are one."""
            is_one = reader.has_rows_in_a_run(width)
            count, length = is_one.select(1, rows), is_one.select(rows * width, width)
            with code.count(0, real) as lane:
                for number, row, column, rest in reader.vectors(
                    lanes, count, length, index[0], first + lane, None, index[1]
                ):
                    yield plain.at(lane, (number * width + column) * 4), row, column, rest

        start, stop = frame.share()
        with code.count(start, stop) as number:
            first, batch, top = (
                number // bands // n.batches * lanes,
                number // bands % n.batches,
                number % bands * n.band,
            )
            real, rows = (n.channels - first).min(lanes), (down.short - top).min(n.band)
            with code.when(number.equals(start) | (number % (bands * n.batches)).equals(0)):
                with code.count(0, down.taps) as i, code.count(0, across.taps) as j:
                    entry = by_tap.at(i * across.taps + j)
                    with code.count(0, lanes) as lane:
                        entry.at(lane * 4).store(weight.at(first + lane.min(real - 1), None, None, i, j))
                for addend in bias:
                    with code.count(0, lanes) as lane:
                        by_tap.at(taps, lane * 4).store(addend.at(None, first + lane.min(real - 1)))

            above = top * down.stride - down.before
            low = above.max(0)
            height = ((above + _reach(down, rows)).min(down.long) - low).max(0)
            with code.when(height > 0):
                for place, source, column, rest in runs(x, height, across.long, batch, low):
                    place.store(source.at(column, rest)(x.expr))
            turn(turned, plain, code.i64(lanes), height * across.long)
            with code.count(0, _reach(down, rows)) as row:
                count = (above + row).below(down.long).select(across.long, 0)
                source_row, line = turned.at((above + row - low) * across.long), Lines(padded.at(row), size)
                with code.count(0, across.before) as column:
                    line.at(column).store(zero)
                with code.count(0, count) as column:
                    line.at(across.before + column).store(source_row.at(column * size).load(vector))
                with code.count(across.before + count, n.width) as column:
                    line.at(column).store(zero)

            with code.count(0, rows) as row, code.count(0, across.short, self.together) as column:
                corner = Lines(
                    padded.at(row * down.stride, column * (self.stride * size)), padded.pitch * down.dilation
                )
                sums = self._sums(target, corner, Lines(by_tap.start, self.taps * size), down.taps)
                for step, each in enumerate(sums):  # those past the row's end are overwritten by the next
                    total = each + by_tap.at(taps).load(vector) if bias else each
                    turned.at(row * across.short + column + step).store(total)
            turn(plain, turned, rows * across.short, code.i64(lanes))
            for place, to, column, rest in runs(result, rows, across.short, batch, top):
                to.store(result.element, place.load(integer(32, lanes)), column, rest)
        frame.finish()

    def _sums(self, target: Target, rows: Lines, weights: Lines, height: Value) -> list[Value]:
        code, vector, size = height.code, floating(32, lanes_of(target)), target.register_bits // 8
        sums = [Variable(code.constant(vector, 0)) for _ in range(self.together)]
        uses = [(n * self.stride + j * self.dilation, j, n) for n in range(self.together) for j in range(self.taps)]
        with code.count(0, height) as i:
            factors = [weights.at(i, j * size).load(vector) for j in range(self.taps)]
            for place, its_uses in groupby(sorted(uses), itemgetter(0)):
                term = rows.at(i, place * size).load(vector)
                for _, j, n in its_uses:
                    sums[n].set(target.multiply_add(factors[j], term, sums[n].get()))
        return [each.get() for each in sums]


def schedule_depthwise(tuned: TunedPass, target: Target) -> Schedule:
    (_, down, across), (layout, nest), lanes = tuned.settings, layout_of(tuned), lanes_of(target)
    batches, channels = tuned.operands[0].shape[: GROUP + 1]
    width = max(_reach(across, across.short), across.before + across.long)
    fitting = max(1, _BAND_PLACES // (width * down.stride), _reach(down, 1) // down.stride)
    band = ceil_div(down.short, ceil_div(down.short, fitting))
    sizes = (14, 12, 8, 7) if target.has_avx512 or target.is_arm else (8, 7)
    together = min(sizes, key=lambda size: ceil_div(across.short, size) * max(size, 8))
    room = pitch_for(max(_reach(down, band) * width + 16 * across.stride, down.taps * across.taps + 1))
    points = ceil_div(channels, lanes) * batches * ceil_div(down.short, band)
    chunk, tasks = split(points, task_count(batches * channels * down.long * across.long * 8), grain=1)
    params = Params(nest, points, chunk, tuned.scalars, sizes=(*down, *across, batches, channels, band, width, room))
    stage = Stage("depthwise", params, tasks)
    form = DepthwiseForm(layout, len(nest), int(across.taps), int(across.stride), int(across.dilation), together)
    return Schedule(form, (stage,), 4 * room * lanes, is_scratch_private=True)
