"""The two kernels. Each query sums its keys in blocks that start at multiples of their length, whatever the tasks."""

import math
from typing import NamedTuple

from aclnn.backends.builder import Module, Value, Variable, floating, integer
from aclnn.backends.cpu.counting import mask_bits
from aclnn.backends.cpu.panels.tiles import Lines
from aclnn.backends.cpu.schedule import Frame, Params, Schedule, Stage, ceil_div, split
from aclnn.backends.cpu.target import Target
from aclnn.backends.cpu.tuned import lines
from aclnn.backends.cpu.tuned.attention import softmax
from aclnn.backends.cpu.tuned.attention.softmax import KEYS, LINE, QUERIES, Strip, Work, line
from aclnn.backends.cpu.tuned.attention.sweep import Numbers, Queries, Sweep, cell, room_sizes
from aclnn.backends.cpu.tuned.lines import FLOAT, SPARE_LINES, pitch_for
from aclnn.backends.cpu.tuned.operands import Layout, layout_of
from aclnn.ir.composites.attention_scores import BATCH, GROUP, HEAD, LAST, LOWEST, ROW
from aclnn.ir.kernels import TunedPass

_INFINITY = 0xFF << 23
_MOST_STRIPS, _ENOUGH_TASKS = 4, 32  # more strips share the reading of a block
_LEAST_TASK = 1 << 19  # multiply-adds


class ForwardForm(NamedTuple):
    names: tuple[str, ...]
    layout: Layout
    zeroes_masked_rows: bool

    def emit(self, module: Module, target: Target) -> None:
        frame = Frame(module, target, "attention")
        sweep, code = Sweep(frame, *self), frame.code
        n, work, floats = sweep.numbers, sweep.work, floating(32, sweep.lanes)

        def parts(strip: Queries) -> tuple[Value, Value]:
            """Its queries, and its sums of values."""
            return line(strip.state, Strip.END), line(strip.state, n.depth + (Strip.END + SPARE_LINES))

        with code.count(*frame.share()) as number:
            sweep.choose(number // n.chunks)
            # The last chunks of a triangle are the longest, and go first. Rows past all sequences can be any number.
            with code.count(
                n.chunks - 1 - number % n.chunks, (sweep.query_count + n.chunk - 1) // n.chunk, n.chunks
            ) as chunk:
                reach = sweep.new_reach()
                with sweep.each_strip(chunk) as (strip, start):
                    sweep.place_queries(strip, start, reach)
                    sweep.read_queries(strip, ("query", "rotary_query"), sweep.keys, parts(strip)[0])
                    self._begin(sweep, strip)
                    with code.count(0, n.width) as column:
                        lines.fill(line(parts(strip)[1], column), strip.real * 4, code.constant(floats, 0))
                largest = Variable(code.constant(integer(32, sweep.lanes), 0))
                with sweep.each_block(reach, largest) as block, sweep.each_strip(chunk) as (strip, _):
                    queries, sums = parts(strip)
                    with sweep.scores(strip, queries, block) as (keys, hides):
                        softmax.weigh(work, strip.state, strip.real, keys)
                        if "dropped" in self.names:
                            softmax.drop(work, strip.real, keys)
                        is_wild = mask_bits(largest.get() >= _INFINITY, None).differs(0)
                        if "masked" in self.names and not self.zeroes_masked_rows:
                            with code.when(is_wild, rarely=True):
                                softmax.forget_masked(sums, work, n.width, strip.real)
                        values, pitch, _ = sweep.values
                        for needs_care in code.either(is_wild & hides):
                            if needs_care:
                                softmax.add_seen_values(sums, work, values, pitch, n.width, strip.real, keys)
                            else:
                                sides = values, 4, pitch, line(work, Work.SCORES), LINE
                                lines.multiply(
                                    sums, LINE, *sides, n.width, strip.real, keys, line(work, Work.FACTOR), 0
                                )
                with sweep.each_strip(chunk) as (strip, _):
                    self._end(sweep, strip, parts(strip)[1])
        frame.finish()

    def _begin(self, sweep: Sweep, strip: Queries) -> None:
        with sweep.each_query(strip, and_spare=True) as (lane, group, _):
            peak, total = (sweep.code.constant(FLOAT, start) for start in (LOWEST, 0))
            if "sink" in self.names:
                sink = sweep.of["sink"].at(None, sweep.head, group).as_float()
                peak, total = (sink < LOWEST).select(peak, sink), (sink < LOWEST).select(total, sink - sink + 1)
            cell(strip, Strip.PEAK, lane).store(peak)
            cell(strip, Strip.TOTAL, lane).store(total)

    def _end(self, sweep: Sweep, strip: Queries, sums: Value) -> None:
        code, floats = sweep.code, floating(32, sweep.lanes)
        with code.count(0, strip.real, sweep.lanes) as lane:
            total = cell(strip, Strip.TOTAL, lane).load(floats)
            divisor = total * sweep.of["share"].at().as_float() if "share" in self.names else total
            factor = total.equals(0).select(0, divisor.like(1) / divisor)
            with code.count(0, sweep.numbers.width) as column:
                place = line(sums, column).at(lane * 4)
                place.store(factor.equals(0).select(0, place.load(floats) * factor))
        sweep.write_queries(strip, "result", sums, sweep.values, sweep.numbers.width)
        if "peak" in self.names:
            with sweep.each_query(strip) as (lane, group, row):
                peak, total = (cell(strip, each, lane).load(FLOAT) for each in (Strip.PEAK, Strip.TOTAL))
                peak = (total.differs(total) & peak.differs(math.inf)).select(total, peak)
                sweep.of["peak"].put(peak, *sweep.query_index(group, row))
                sweep.of["total"].put(total, *sweep.query_index(group, row))


class GradientForm(NamedTuple):
    """A task takes whole heads, since all their queries add to the gradients of their keys and values."""

    names: tuple[str, ...]
    layout: Layout
    zeroes_masked_rows: bool

    def emit(self, module: Module, target: Target) -> None:
        frame = Frame(module, target, "attention")
        sweep, code = Sweep(frame, *self), frame.code
        n, work, zero = sweep.numbers, sweep.work, code.constant(floating(32, sweep.lanes), 0)
        ones, most_keys = sweep.strips.at(n.chunk // QUERIES * n.strip_bytes), frame.param("inner_stop")
        of_keys = Lines(ones.at(n.key_pitch + n.value_pitch + LINE), n.key_pitch)
        of_values = Lines(of_keys.at(most_keys + SPARE_LINES), n.value_pitch)
        lines.fill(ones, n.key_pitch + n.value_pitch + LINE, zero.like(1))
        share = sweep.of["share"].at().as_float() if "share" in self.names else None
        gain = code.constant(FLOAT, 0) if share is None else share.like(1) / share

        def parts(strip: Queries) -> tuple[Value, Value, Value, Lines, Lines]:
            """Its queries, their gradients and the result's, all turned; then the first and the last as they lie."""
            queries = line(strip.state, Strip.END)
            of_queries = line(queries, n.depth + SPARE_LINES)
            gradient = line(of_queries, n.depth + SPARE_LINES)
            plain = Lines(line(gradient, n.width + SPARE_LINES), n.key_pitch)
            return queries, of_queries, gradient, plain, Lines(plain.at(QUERIES), n.value_pitch)

        with code.count(*frame.share()) as number:
            sweep.choose(number)
            sequence = sweep.sequence
            for sums in of_keys, of_values:
                lines.fill(sums.start, (sequence.keys + SPARE_LINES) * sums.pitch, zero)
            with code.count(0, (sweep.query_count + n.chunk - 1) // n.chunk) as chunk:
                reach = sweep.new_reach()
                with sweep.each_strip(chunk) as (strip, start):
                    queries, of_queries, gradient, plain_queries, plain_gradient = parts(strip)
                    sweep.place_queries(strip, start, reach)
                    sweep.read_queries(strip, ("query",), plain_queries, queries)
                    sweep.read_queries(strip, ("gradient",), plain_gradient, gradient)
                    self._begin(sweep, strip)
                    lines.fill(of_queries, n.depth * LINE, zero)
                with sweep.each_block(reach) as block, sweep.each_strip(chunk) as (strip, _):
                    queries, of_queries, gradient, plain_queries, plain_gradient = parts(strip)
                    with sweep.scores(strip, queries, block) as (keys, _):
                        weights, other, count = line(work, Work.SCORES), line(work, Work.OTHER), strip.real
                        sides = *sweep.values[:2], 4, gradient, LINE
                        lines.multiply(other, LINE, *sides, keys, count, n.width, sweep.null, 1)
                        softmax.differentiate(work, strip.state, count, keys, sweep.scale, gain)
                        for sums, left, right, size in (
                            (of_values, weights, plain_gradient, n.width),
                            (of_keys, other, plain_queries, n.depth),
                        ):
                            to = sums.at(block.start), sums.pitch
                            lines.multiply(*to, left, LINE, 4, *right[:2], keys, size, count, ones, 0)
                        by_column = sweep.keys.start, 4, sweep.keys.pitch
                        lines.multiply(of_queries, LINE, *by_column, other, LINE, n.depth, count, keys, ones, 0)
                with sweep.each_strip(chunk) as (strip, _):
                    sweep.write_queries(strip, "of_query", parts(strip)[1], sweep.keys, n.depth)
            with code.count(0, sequence.key_rows) as key:
                index = sequence.key_batch, sweep.head, None, sequence.key_start + key
                sweep.write_row("of_keys", of_keys.at(key.min(sequence.keys)), n.depth, index)
                sweep.write_row("of_values", of_values.at(key.min(sequence.keys)), n.width, index)
        frame.finish()

    def _begin(self, sweep: Sweep, strip: Queries) -> None:
        with sweep.each_query(strip, and_spare=True) as (lane, group, row):
            peak, total, mean = (
                sweep.of[x].at(*sweep.query_index(group, row)).as_float() for x in ("peak", "total", "mean")
            )
            cell(strip, Strip.PEAK, lane).store(peak)
            cell(strip, Strip.TOTAL, lane).store(total.equals(0).select(0, total.like(1) / total))
            cell(strip, Strip.MEAN, lane).store(mean)


def schedule_attention(tuned: TunedPass, target: Target) -> Schedule:
    settings, (layout, nest) = tuned.settings, layout_of(tuned)
    shapes = {name: operand.shape for name, operand in zip(settings.names, tuned.operands, strict=True)}
    heads, group, sequences = shapes["query"][HEAD], shapes["query"][GROUP], shapes["sequences"][0]
    plain_depth, width, is_gradient = shapes["query"][LAST], shapes["values"][LAST], "gradient" in shapes
    depth = plain_depth + (shapes["rotary_query"][LAST] if "rotary_query" in shapes else 0)
    pitches, strips = (pitch_for(depth), pitch_for(width)), ceil_div(settings.most_rows * group, QUERIES)
    strip_bytes = (Strip.END + depth + width + 2 * SPARE_LINES) * LINE
    if is_gradient:
        together, chunks = _MOST_STRIPS // 2, 1
        strip_bytes += (depth + SPARE_LINES) * LINE + QUERIES * sum(pitches)
    else:
        together = max(1, min(_MOST_STRIPS, strips, strips * heads * sequences // _ENOUGH_TASKS))
        chunks = max(1, ceil_div(strips, together))
    room = sum(room_sizes(*pitches)) + together * strip_bytes
    room += (settings.most_keys + SPARE_LINES + 1) * sum(pitches) + LINE if is_gradient else 0
    paging = settings.page_size, shapes["keys"][BATCH] - 1
    numbers = Numbers(
        heads, group, plain_depth, depth, width, together * QUERIES, chunks, sequences, *paging, *pitches, strip_bytes
    )
    points, rows = sequences * heads * chunks, max(16, shapes["query"][ROW] * group)
    work = shapes["query"][BATCH] * heads * rows * (settings.most_keys + KEYS // 4) * (depth + width)
    chunk, tasks = split(points, max(1, min(points, work // _LEAST_TASK)), grain=1)
    params = Params(nest, points, chunk, tuned.scalars, inner_stop=settings.most_keys, sizes=tuple(numbers))
    form = (GradientForm if is_gradient else ForwardForm)(settings.names, layout, settings.zeroes_masked_rows)
    return Schedule(form, (Stage("attention", params, tasks),), room, is_scratch_private=True)
