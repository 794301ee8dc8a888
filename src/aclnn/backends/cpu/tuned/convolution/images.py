"""Convolutions and transposed ones: the weight times the planes, which stand for a strip."""

from functools import cache
from typing import NamedTuple

from aclnn.backends.builder import I1, I64, PTR, Module, Value, Variable, floating, interleaved
from aclnn.backends.cpu.counting import mask_bits
from aclnn.backends.cpu.panels.fetching import WishReader
from aclnn.backends.cpu.panels.tiles import RUN, Lines, Listed, tiles
from aclnn.backends.cpu.panels.words import Words
from aclnn.backends.cpu.routines import Routine, routine
from aclnn.backends.cpu.schedule import Frame
from aclnn.backends.cpu.target import Target
from aclnn.backends.cpu.tuned.convolution.offer import Kind
from aclnn.backends.cpu.tuned.convolution.planes import CHANNEL, COLUMN, GROUP, ROW, Image, Style, Task
from aclnn.backends.cpu.tuned.lines import FLOAT, lanes_of
from aclnn.backends.cpu.tuned.operands import Reader


@cache
def _correlator(has_one_filter: bool, skips_padding: bool) -> Routine:
    """Takes the lines, the weights and the planes, then the filters, the places, the range of terms, and wishes."""

    def body(target: Target, *params: Value) -> None:
        lines, (weights, weight_offsets, pitch, planes, offsets) = Lines(*params[:2]), params[2:7]
        filters, places, first, stop, wishes, count = params[7:]
        code, words, area = (
            first.code,
            Words(FLOAT, skips_padding=skips_padding),
            lanes_of(target) * (8 if has_one_filter else 24),
        )
        reader = WishReader(wishes, count, (filters * places // area * ((stop - first + (RUN - 1)) // RUN)).max(1))
        with code.count(first, stop.max(first + 1), RUN) as start:
            sides = Listed(weights, weight_offsets.at(start * 8), pitch), Listed(planes, offsets.at(start * 8))
            shape = filters, places, (stop - start).min(RUN)
            for tile in tiles(target, words, *sides, shape, lambda _: reader.fetch_some(), has_one_row=has_one_filter):
                with code.when(start > first):
                    tile.update(Value.__add__, lines)
                tile.store(lines)

    name = "correlate" + "_one" * has_one_filter + "_skipping" * skips_padding
    return routine(PTR, I64, PTR, PTR, I64, PTR, PTR, I64, I64, I64, I64, PTR, I64, name=name)(body)


class _Band(NamedTuple):
    group: Value
    first: Value  # filter
    filters: Value
    top: Value
    rows: Value


class ImageForm(NamedTuple):
    style: Style

    def emit(self, module: Module, target: Target) -> None:
        frame = Frame(module, target, "convolution")
        task, code, is_transposed = Task(frame, self.style), frame.code, self.style.kind is Kind.TRANSPOSED
        n, weight, starts, listed = task.n, task.operands[1], task.rest, Variable(code.i64(0))
        own_axis, summed_axis = (CHANNEL, GROUP) if is_transposed else (GROUP, CHANNEL)
        steps = tuple(weight.stride(axis) * 4 for axis in (summed_axis, ROW, COLUMN))
        starts.store(listed.get())
        if is_transposed:
            with task.each_phase() as (number, image):
                task.list_terms(listed, image, steps)
                starts.at(number * 8 + 8).store(listed.get())
        else:
            task.list_terms(listed, weight=steps)
            starts.at(8).store(listed.get())

        def multiply(band: _Band, skips_padding: bool) -> None:
            pitch = weight.stride(own_axis) * 4
            left = weight.place(band.group).at(band.first * pitch), task.weight_offsets, pitch
            places = task.places_in(band.rows)
            with code.count(0, task.phases if is_transposed else 1) as phase:
                to, terms = task.lines.at(phase * n.filter_share), (starts.word(phase), starts.word(phase + 1))
                correlate = _correlator(self.style.has_one_filter and not skips_padding, skips_padding)
                correlate(
                    to,
                    n.line_bytes,
                    *left,
                    task.planes.start,
                    task.term_offsets,
                    band.filters,
                    places,
                    *terms,
                    task.wishes.room,
                    task.wishes.size.get(),
                )
                task.wishes.size.set(0)

        bands, shares = (n.rows + n.band - 1) // n.band, (n.filters + n.filter_share - 1) // n.filter_share

        def band_at(number: Value) -> _Band:
            first, top = number % shares * n.filter_share, number // shares % bands * n.band
            filters, rows = (n.filters - first).min(n.filter_share), (n.rows - top).min(n.band)
            return _Band(number // shares // bands, first, filters, top, rows)

        with code.count(*frame.share()) as number:
            band, later = band_at(number), band_at(number + 1)
            with code.when(number.equals(frame.share()[0]) | band.first.equals(0)):
                task.read_planes(band.group, code.i64(0), n.channels, band.top, band.rows)
            task.wish(task.operands[-1], is_transposed, *band)
            with code.when(later.first.equals(0)):
                task.wish_planes(later.group, code.i64(0), n.channels, later.top)
            multiply(band, False)
            if is_transposed:
                # Padding is no term here, but an infinite weight has made a NaN of it. All else keeps its bits.
                with code.when(_has_nan(task, band), rarely=True):
                    multiply(band, True)
            self._write(task, band)
        frame.finish()

    def _write(self, task: Task, band: _Band) -> None:
        if self.style.kind is Kind.FORWARD:
            return _write_phases(task, band, task.operands[-1], task.short_image, [task.lines.start])
        together = self.style.pace or 1
        with task.each_phase(together) as (number, image):
            phases = [task.lines.at((number + n) * task.n.filter_share) for n in range(together)]
            _write_phases(task, band, task.along_phase(task.operands[-1]), image, phases)


def _has_nan(task: Task, band: _Band) -> Value:
    code, found = task.code, Variable(task.code.constant(I1.times(task.lanes), 0))
    size = task.places_in(band.rows) * 4
    with code.count(0, task.phases) as phase, code.count(0, band.filters) as number:
        line = task.lines.at(phase * task.n.filter_share + number)
        with code.count(0, size, task.lanes * 4) as place:
            sums = line.at(place).load(task.vector)
            found.set(found.get() | sums.differs(sums))
    return mask_bits(found.get(), None).differs(0)


def _write_phases(task: Task, band: _Band, result: Reader, image: Image, phases: list[Value]) -> None:
    """One, or two whose places alternate along the rows."""
    code, bias = task.code, task.operands[2:-1]
    with task.each_image(image, band.top, band.rows) as (batch, row, count, offset), code.count(0, band.filters) as own:
        index = batch, band.group, band.first + own, row, image.left
        addends = [each.at(None, *index[GROUP:ROW]).as_float() for each in bias]
        lines = [Lines(start.at(own * task.n.line_bytes + offset), task.across.period * 4) for start in phases]
        for number, to, column, rest in result.box(task.lanes, count, image.width, *index, step=image.row_step):
            part = floating(32, task.lanes // len(phases))
            parts = [each.at(number, column * (4 // len(phases))).load(part) for each in lines]
            sums = interleaved(*parts) if len(parts) > 1 else parts[0]
            to.store(result.element, sum(addends, sums).as_bits(), column, rest)
