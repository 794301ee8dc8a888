"""What the kernels share: a task's scratch, the table of its terms, and the reading of a band of rows into planes."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

from aclnn.backends.builder import Value, Variable, floating
from aclnn.backends.cpu import memory
from aclnn.backends.cpu.panels.fetching import WISHES_BYTES, Wishes
from aclnn.backends.cpu.panels.tiles import Lines
from aclnn.backends.cpu.schedule import Frame
from aclnn.backends.cpu.tuned.convolution.offer import Axis, Kind
from aclnn.backends.cpu.tuned.lines import fill, lanes_of
from aclnn.backends.cpu.tuned.operands import Layout, Reader

BATCH, GROUP, CHANNEL, ROW, COLUMN = range(5)
PADDING = -0.0
"""No element is read as this, so a kernel can tell where there is none. The sign of a zero term changes no sum."""
SPARE_TERMS = 16


class Numbers(NamedTuple):
    """A stage's own, as its `sizes` after the two axes. Sizes of scratch are in bytes."""

    batches: Any
    channels: Any  # of a group, in the image that is read
    filters: Any
    channel_share: Any  # of one task
    filter_share: Any
    rows: Any  # of all images together
    band: Any  # rows
    plane_bytes: Any
    line_bytes: Any  # a band of one filter
    table_bytes: Any
    planes_bytes: Any
    lines_bytes: Any
    is_far: Any  # the images are too large to be in a near cache


class Style(NamedTuple):
    """What the code knows."""

    kind: Kind
    layout: Layout
    rank: int
    pace: int | None  # the stride along the rows, if it is 1 or 2
    has_one_filter: bool


class Image(NamedTuple):
    """One phase of an operand."""

    height: Value
    width: Value
    top: Value  # its first row and column
    left: Value
    row_step: Value


class Task:
    def __init__(self, frame: Frame, style: Style) -> None:
        self.frame, self.code, self.style, self.lanes = frame, frame.code, style, lanes_of(frame.target)
        self.vector, layout = floating(32, self.lanes), style.layout
        self.operands = [Reader(frame, expr, layout.steps, style.rank).with_axis(ROW, 5) for expr in layout.exprs]
        self.down, self.across, self.n = frame.sizes(Axis, Axis, Numbers)
        self.wishes, self.term_offsets = Wishes(frame.scratch), frame.scratch.at(WISHES_BYTES)
        self.weight_offsets = self.term_offsets.at(self.n.table_bytes)
        self.planes = Lines(self.weight_offsets.at(self.n.table_bytes), self.n.plane_bytes)
        self.lines = Lines(self.planes.start.at(self.n.planes_bytes), self.n.line_bytes)
        self.rest = self.lines.start.at(self.n.lines_bytes)
        self.phases = self.down.stride * self.across.stride
        self.planes_of_channel = self.code.i64(1) if style.kind is Kind.TRANSPOSED else self.phases

    @contextmanager
    def each_phase(self, together: int = 1) -> Iterator[tuple[Value, Image]]:
        """Of the long image. Those that alternate along a row may come `together`, as the whole row."""
        down, across = self.down, self.across
        with self.code.count(0, down.stride) as top, self.code.count(0, across.stride, together) as left:
            height = (down.long - top + down.stride - 1) // down.stride
            width = across.long if together > 1 else (across.long - left + across.stride - 1) // across.stride
            yield top * across.stride + left, Image(height, width, top, left, down.stride)

    def places_in(self, rows: Value) -> Value:
        """From the first result of these rows to the last."""
        places: Value = (rows - 1) * self.across.period + self.across.count
        return places

    def along_phase(self, reader: Reader) -> Reader:
        return reader if self.style.pace else reader.paced(self.across.stride)

    @property
    def short_image(self) -> Image:
        zero, one = self.code.i64(0), self.code.i64(1)
        return Image(self.down.short, self.across.short, zero, zero, one)

    def list_terms(self, listed: Variable, phase: Image | None = None, weight: tuple[Value, ...] = ()) -> None:
        """Channel by channel, and tap by tap. `phase` is a transposed convolution's. `weight` has steps in bytes."""
        code, down, across, first = self.code, self.down, self.across, listed.get()
        with code.count(0, down.taps) as i, code.count(0, across.taps) as j:
            y, x = (tap * axis.dilation - axis.before for axis, tap in ((down, i), (across, j)))
            if phase:
                y, x = phase.top - y, phase.left - x
            y, x = y + down.lead * down.stride, x + across.lead * across.stride
            plane = y % down.stride * across.stride + x % across.stride
            place = (y // down.stride * across.period + x // across.stride) * 4
            self.term_offsets.at(listed.get() * 8).store(plane * self.n.plane_bytes + place)
            if weight:
                self.weight_offsets.at(listed.get() * 8).store(i * weight[1] + j * weight[2])
            listed.add(plane.equals(0).resized(64) if phase else 1)
        taps = listed.get() - first
        listed.set(first + taps * self.n.channel_share)
        steps = (self.planes_of_channel * self.n.plane_bytes, *weight[:1])
        with code.count(first + taps, listed.get()) as term:
            for table, step in zip((self.term_offsets, self.weight_offsets), steps, strict=False):
                table.at(term * 8).store(table.word(term - taps) + step)

    @contextmanager
    def each_image(self, image: Image, top: Value, rows: Value) -> Iterator[tuple[Value, Value, Value, Value]]:
        """That has some of these rows: its number, its own first row among them, their count, and their offset."""
        period = self.down.period
        with self.code.count(top.max(0) // period, ((top + rows - 1) // period + 1).min(self.n.batches)) as batch:
            start = top - batch * period
            first = start.max(0)
            count, offset = (start + rows).min(image.height) - first, (first - start) * self.across.period * 4
            yield batch, first * image.row_step + image.top, count, offset

    def read_planes(self, group: Value, first: Value, channels: Value, top: Value, rows: Value) -> None:
        """All that the taps see from these rows."""
        down, reader, pitch = self.down, self.operands[0], self.planes_of_channel * self.n.plane_bytes
        fill(self.planes.start, channels * pitch, self.code.constant(self.vector, PADDING))
        band = group, first, channels, top - down.lead, rows + down.lead + down.trail
        lead, together = self.across.lead * 4, self.style.pace or 1
        if self.style.kind is Kind.TRANSPOSED:
            return self.read(reader, self.short_image, [Lines(self.planes.at(0, lead), pitch)], *band)
        with self.each_phase(together) as (number, image):
            phases = [Lines(self.planes.at(number + n, lead), pitch) for n in range(together)]
            self.read(self.along_phase(reader), image, phases, *band)

    def read(
        self, reader: Reader, image: Image, to: list[Lines], group: Value, first: Value, channels: Value, *band: Value
    ) -> None:
        """Deals each row to the phases. Its last vector spills padding where any element is written later."""
        lanes = self.lanes * len(to)
        with self.each_image(image, *band) as (batch, row, count, offset), self.code.count(0, channels) as channel:
            phases = [Lines(each.at(channel, offset), self.across.period * 4) for each in to]
            index = batch, group, first + channel, row, image.left
            for number, source, column, rest in reader.box(lanes, count, image.width, *index, step=image.row_step):
                value = source.at(column, rest)(reader.expr).as_float() + 0.0
                value = value if rest is None else memory.first_lanes(rest, lanes).select(value, PADDING)
                for phase, lines in enumerate(phases):
                    lines.at(number, column * (4 // len(to))).store(value.shuffle(range(phase, lanes, len(to))))

    def wish(self, reader: Reader, is_long: bool, group: Value, first: Value, channels: Value, *band: Value) -> None:
        """For what `read` will take of the long image or the short one, or what will be written there."""
        step = self.down.stride if is_long else self.code.i64(1)
        height = (self.down.long + step - 1) // step if is_long else self.down.short
        with self.code.when(self.n.is_far.differs(0)):
            with self.each_image(self.short_image._replace(height=height, row_step=step), *band) as (
                batch,
                row,
                count,
                _,
            ):
                reader.wish(self.wishes, CHANNEL, channels, count * step, batch, group, first, row)

    def wish_planes(self, group: Value, first: Value, channels: Value, top: Value) -> None:
        band = top - self.down.lead, self.n.band + self.down.lead + self.down.trail
        self.wish(self.operands[0], self.style.kind is not Kind.TRANSPOSED, group, first, channels, *band)
