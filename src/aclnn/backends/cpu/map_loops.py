"""Kernels that compute each result on its own, in the order of the output's memory."""

from collections.abc import Iterable
from dataclasses import dataclass
from enum import Enum, auto

from aclnn.backends.builder import I64, Module, Value
from aclnn.backends.cpu import memory
from aclnn.backends.cpu.lookahead import Lookahead, plan_lookahead
from aclnn.backends.cpu.rows import Row, aligned_vectors, point, vectors
from aclnn.backends.cpu.schedule import (
    SPECIALISE_FROM,
    STREAM_FROM_BYTES,
    Frame,
    Params,
    Schedule,
    Stage,
    Steps,
    ceil_div,
    fitted,
    lanes_for,
    padded,
    split,
    steps_of,
    task_count,
)
from aclnn.backends.cpu.sink import Sink, block_points, finish_streaming
from aclnn.backends.cpu.target import Target
from aclnn.backends.cpu.walk import Walk, moved
from aclnn.ir.expressions import Element, Expr, Lookup, counters_of, elements, has_lookup, subexpressions
from aclnn.ir.kernels import MapKernel, Nest, Stores, path_of, points_in

_STRIP_BYTES, _NEAR_BYTES = 16 << 10, 1 << 20


class Rows(Enum):
    ANY = auto()
    PART_OF_A_VECTOR = auto()
    ONE_VECTOR = auto()  # tasks and blocks are multiples of the lanes, so they never cut such a row
    LONG = auto()  # worth aligning: a store that straddles two cache lines costs as much as two


@dataclass(frozen=True)
class MapForm:
    stores: Stores
    steps: Steps
    lanes: int
    still: tuple[bool, ...]  # by counter: whether it stays put from row to row
    rows: Rows
    sunk: tuple[Element, ...]  # the targets that are written through a sink
    lookahead: Lookahead
    in_strips: bool  # a task takes the same columns of many rows, because they all read the same input

    def emit(self, module: Module, target: Target) -> None:
        frame = Frame(module, target, "map")
        frame.preload(*(expr for store in self.stores for expr in store))
        walk = Walk(frame.table("nest"), len(self.steps))
        if self.in_strips:
            (begin, end), _, first_row, last_row = frame.share_and_part()
            with frame.code.count(first_row, last_row) as line:
                self._emit_range(frame, walk, begin + line * walk.columns, end + line * walk.columns)
        else:
            self._emit_range(frame, walk, *frame.share())
        if self.sunk:
            finish_streaming(frame)
        frame.finish()

    def _emit_range(self, frame: Frame, walk: Walk, begin: Value, end: Value) -> None:
        sinks = {out: Sink(frame, out.bits, frame.address(out).at(begin * out.bits >> 3)) for out in self.sunk}
        values = [value for _, value in self.stores]
        with walk.blocks(begin, end, min((block_points(out.bits) for out in sinks), default=None)) as block:
            row_strides = [s.like(0) if still else s for s, still in zip(walk.row_strides, self.still, strict=True)]
            first, hoistable = point(frame, block.offsets), [] if has_lookup(*values) else elements(*values)
            fixed: dict[Expr, Value] = {part: first(part) for part in hoistable if self._is_fixed(part)}
            with frame.code.count(0, block.height) as line:
                self.lookahead.for_row(frame, walk, block, line)
                offsets = moved(block.offsets, row_strides, line)
                row = Row(frame, self.steps, self.lanes, offsets, walk.column_strides, values, fixed=fixed)
                for column, count in self._vectors(frame, row, block.width):
                    self.lookahead.for_vector(row, column, self.lanes)
                    self.lookahead.for_vector_in_block(frame, walk, block, line, column, self.lanes)
                    for out, result in row.results(self.stores, column, count):
                        if sink := sinks.get(out):
                            memory.store_run(frame.target, sink.place(line * block.width + column), result, None)
                        else:
                            row.store(out, result, column, count)
            for sink in sinks.values():
                sink.advance(block.width * block.height)
                sink.drain(block.is_last)

    def _vectors(self, frame: Frame, row: Row, width: Value) -> Iterable[tuple[Value, Value | None]]:
        if self.rows in (Rows.PART_OF_A_VECTOR, Rows.ONE_VECTOR):
            return [(width.like(0), None if self.rows is Rows.ONE_VECTOR else width)]
        if self.rows is Rows.ANY:
            return vectors(width, self.lanes)
        out, _ = self.stores[0]
        size = out.bits // 8
        address = row.pointer(out, width.like(0)).cast("ptrtoint", I64)
        return aligned_vectors(width, self.lanes, (address * -1 & min(64, self.lanes * size) - 1) // size)

    def _is_fixed(self, element: Element) -> bool:
        return self.still[element.counter] and self.steps[element.counter] == 0


def is_dense(nest: Nest, element: Element) -> bool:
    """Whether the nest's points are the tensor's elements one after another."""
    own = path_of(nest, element.counter)
    return [axis.strides for axis in own] in ([], [(1,)])


def traffic_bytes(kernel: MapKernel) -> int:
    columns = kernel.nest[-1:]
    moving = [part for part in elements(*kernel.values) if any(axis.strides[part.counter] for axis in columns)]
    return points_in(kernel.nest) * sum(part.bits for part in (*kernel.targets, *moving)) // 8


def schedule_map(kernel: MapKernel, target: Target, stream_from: int = STREAM_FROM_BYTES) -> Schedule:
    nest, points, traffic = padded(kernel.nest, kernel.counters), points_in(kernel.nest), traffic_bytes(kernel)
    stream, strip = traffic >= stream_from and not _picks_from_afar(kernel), _strip_width(kernel)
    if strip:
        height, width = (axis.size for axis in nest)
        strips = ceil_div(width, strip)
        rows, parts = split(height, ceil_div(task_count(traffic), strips), grain=1)
        params = Params(nest, width, strip, kernel.scalars, stream, inner_stop=height, inner_chunk=rows, parts=parts)
        stage = Stage("map", params, strips * parts)
    else:
        chunk, tasks = split(points, task_count(traffic))
        stage = Stage("map", Params(nest, points, chunk, kernel.scalars, stream), tasks)
    return Schedule(_form(kernel, target, stream, bool(strip)), (stage,))


def _picks_from_afar(kernel: MapKernel) -> bool:
    """Whether each element misses the near caches. Streaming would then take the room of those requests."""
    far = (x for x in subexpressions(*kernel.values) if isinstance(x, Lookup) and kernel.span_bytes(x) > _NEAR_BYTES)
    return any(kernel.nest[-1].strides[counter] for lookup in far for counter in counters_of(lookup.index))


def _form(kernel: MapKernel, target: Target, stream: bool, in_strips: bool) -> MapForm:
    nest, points = padded(kernel.nest, kernel.counters), points_in(kernel.nest)
    outs, values = kernel.targets, kernel.values
    steps, out = steps_of(kernel.nest, kernel.counters, [*outs, *values], points), outs[0]
    if out.bits == 4:  # the sink packs it, wherever rows end
        steps = tuple(1 if counter == out.counter else step for counter, step in enumerate(steps))
    lanes, width = lanes_for(target, steps, *outs, *values), nest[-1].size
    rows, sunk, still = Rows.ANY, outs if out.bits == 4 else (), (False,) * kernel.counters
    if points >= SPECIALISE_FROM:
        lanes = fitted(lanes, width, points)
        still = tuple(stride == 0 for stride in nest[-2].strides)
        has_costly_tails = width % lanes > 0 and width < 8 * lanes and not target.has_avx512
        if not sunk and (stream or has_costly_tails):
            # What is changed in place is in the cache already, so streaming it would save no read.
            read = {x.slot for x in kernel.accesses if x and not x.writes and not has_costly_tails}
            is_fresh = [x is None or x.slot not in read for x in kernel.accesses]
            sunk = tuple(each for each in outs if is_dense(nest, each) and is_fresh[each.counter])
        is_bytewise = all(part.bits >= 8 for part in elements(*values))
        can_align = is_bytewise and steps[out.counter] == 1 and target.has_masked_moves(out.bits) and not sunk
        if width <= lanes:
            rows = Rows.ONE_VECTOR if width == lanes else Rows.PART_OF_A_VECTOR
        elif width >= 8 * lanes and can_align:
            rows = Rows.LONG
    lookahead = plan_lookahead(nest, steps, *values) if stream else Lookahead()
    return MapForm(kernel.stores, steps, lanes, still, rows, sunk, lookahead, in_strips)


def _strip_width(kernel: MapKernel) -> int:
    """The columns whose share of a long input that every row reads stays in the nearest cache; 0 if there is none."""
    if len(kernel.nest) != 2 or has_lookup(*kernel.values) or kernel.targets[0].bits == 4:
        return 0
    rows, columns = kernel.nest
    reread = [
        part for part in elements(*kernel.values) if columns.strides[part.counter] and not rows.strides[part.counter]
    ]
    width = _STRIP_BYTES * 8 // max(part.bits for part in reread) if reread else 0
    return width if columns.size >= 4 * width else 0
