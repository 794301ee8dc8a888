"""The weight's gradient: dot products of the result's gradient with the planes. Short runs go into DOUBLE totals."""

from functools import cache
from typing import NamedTuple

from aclnn.backends.arithmetic import folded_lanes
from aclnn.backends.builder import I64, PTR, Module, Value, Variable, floating, integer
from aclnn.backends.cpu.panels.fetching import WishReader
from aclnn.backends.cpu.panels.tiles import RUN, Lines
from aclnn.backends.cpu.routines import Routine, routine
from aclnn.backends.cpu.schedule import Frame
from aclnn.backends.cpu.target import Target
from aclnn.backends.cpu.tuned.convolution.planes import PADDING, SPARE_TERMS, Style, Task
from aclnn.backends.cpu.tuned.lines import FLOAT, fill, lanes_of
from aclnn.core.dtypes import DType
from aclnn.ir.graph import Op

LANES = 16  # they decide the order of a sum, so they are the same on every CPU
TOTAL_BYTES = LANES * 8
SPARE_FILTERS = 3
_STINT = 16 * LANES  # places between two turns of prefetching


@cache
def _dots(has_one_filter: bool) -> Routine:
    """Takes the totals, the gradient's lines and the planes, then the filters, the terms, the places, and wishes."""

    def body(target: Target, *params: Value) -> None:
        totals, lines, (planes, offsets) = Lines(*params[:2]), Lines(*params[2:4]), params[4:6]
        filters, terms, places, wishes, count = params[6:]
        code, vector = planes.code, floating(32, lanes_of(target))
        height, width = (1, 9) if has_one_filter else (4, 6) if target.has_avx512 or target.is_arm else (3, 3)
        turns = (filters * terms // (height * width)).max(1) * ((places + (_STINT - 1)) // _STINT)
        reader = WishReader(wishes, count, turns)
        with (
            code.count(0, places, RUN * LANES) as start,
            code.count(0, filters, height) as top,
            code.count(0, terms, width) as first,
            code.count(0, LANES, vector.lanes) as lane,
        ):
            lefts = [lines.at((top + n).min(filters - 1)) for n in range(height)]
            rights = [planes.at(offsets.word((first + n).min(terms - 1))) for n in range(width)]
            sums = [[Variable(code.constant(vector, 0)) for _ in lefts] for _ in rights]
            stop = places.min(start + RUN * LANES)
            with code.count(start, stop, _STINT) as stint:
                reader.fetch_some()
                with code.count((stint + lane) * 4, stop.min(stint + _STINT) * 4, LANES * 4) as place:
                    factors = [left.at(place).load(vector) for left in lefts]
                    is_real = factors[0].as_bits().differs(factors[0].like(PADDING).as_bits())
                    for right, of_term in zip(rights, sums, strict=True):
                        term = is_real.select(right.at(place).load(vector), 0)
                        for factor, each in zip(factors, of_term, strict=True):
                            each.set(target.multiply_add(factor, term, each.get()))
            for column, of_term in enumerate(sums):
                for row, each in enumerate(of_term):
                    total = totals.at(top + row, (first + column) * TOTAL_BYTES + lane * 8)
                    run = each.get().cast("fpext", floating(64))
                    total.store(total.load(run.type) + run)

    return routine(*(PTR, I64) * 2, PTR, PTR, I64, I64, I64, PTR, I64, name="dots" + "_one" * has_one_filter)(body)


class WeightForm(NamedTuple):
    style: Style

    def emit(self, module: Module, target: Target) -> None:
        frame = Frame(module, target, "convolution")
        task, code = Task(frame, self.style), frame.code
        n, down, across, (_, gradient, result) = task.n, task.down, task.across, task.operands
        task.list_terms(Variable(code.i64(0)))
        taps, spare_terms = down.taps * across.taps, 0 if self.style.has_one_filter else SPARE_TERMS
        totals = Lines(task.rest, (n.channel_share * taps + spare_terms) * TOTAL_BYTES)
        parts = (n.channels + n.channel_share - 1) // n.channel_share
        shares = (n.filters + n.filter_share - 1) // n.filter_share
        with code.count(*frame.share()) as number:
            channel, first = number % parts * n.channel_share, number // parts % shares * n.filter_share
            channels, filters = (n.channels - channel).min(n.channel_share), (n.filters - first).min(n.filter_share)
            group = number // parts // shares
            fill(totals.start, filters * totals.pitch, code.constant(task.vector, 0))
            with code.count(0, n.rows, n.band) as top:
                rows = (n.rows - top).min(n.band)
                task.read_planes(group, channel, channels, top, rows)
                fill(task.lines.start, filters * n.line_bytes, code.constant(task.vector, PADDING))
                task.read(gradient, task.short_image, [task.lines], group, first, filters, top, rows)
                task.wishes.size.set(0)
                goes_on = top + n.band < n.rows
                later_group, later_top = (
                    goes_on.select(group, (number + 1) // parts // shares),
                    goes_on.select(top + n.band, 0),
                )
                task.wish_planes(later_group, channel, channels, later_top)
                task.wish(gradient, False, later_group, first, filters, later_top, n.band)
                sides = *totals[:2], *task.lines[:2], task.planes.start, task.term_offsets
                places = task.places_in(rows)
                _dots(self.style.has_one_filter)(
                    *sides, filters, channels * taps, places, task.wishes.room, task.wishes.size.get()
                )
            with code.count(0, filters) as own, code.count(0, channels) as other:
                with code.count(0, down.taps) as i, code.count(0, across.taps) as j:
                    lanes = totals.at(own, (other * taps + i * across.taps + j) * TOTAL_BYTES).load(integer(64, LANES))
                    total = folded_lanes(Op.ADD, DType.DOUBLE, lanes).lane(0).as_float()
                    result.put(total.cast("fptrunc", FLOAT), group, first + own, channel + other, i, j)
        frame.finish()
