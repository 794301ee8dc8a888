"""Maps that read a transposed tensor: tile by tile, turned in registers, so that both sides move whole lines."""

from dataclasses import dataclass

from aclnn.backends.builder import I1, Module, Value, integer
from aclnn.backends.cpu import memory
from aclnn.backends.cpu.map_loops import traffic_bytes
from aclnn.backends.cpu.rows import Row, point_row, vectors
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
    split,
    steps_of,
    task_count,
)
from aclnn.backends.cpu.sink import Sink, block_points, finish_streaming
from aclnn.backends.cpu.target import Target
from aclnn.backends.cpu.walk import Offsets, Walk, moved
from aclnn.ir.expressions import Element, elements, has_lookup
from aclnn.ir.kernels import MapKernel, Stores, points_in

_READ_BYTES = 512  # of each source row, in a tile
_MOST_COLUMNS = 128


def transposed(lines: list[Value]) -> list[Value]:
    """Of a square whose side is a power of two. Shuffles keep within 128 bits, or move them whole: that is cheap."""
    side = len(lines)
    unit = min(side, 128 // lines[0].type.bits)
    units = range(0, side, unit)
    woven = [[at + half + n // 2 + n % 2 * side for at in units for n in range(unit)] for half in (0, unit // 2)]
    dealt = [[at + half + n for at in range(0, 2 * side, 2 * unit) for n in range(unit)] for half in (0, unit)]
    squares = [lines[at : at + unit] for at in units]
    for _ in range(unit.bit_length() - 1):
        pairs = [zip(square[: unit // 2], square[unit // 2 :], strict=True) for square in squares]
        squares = [[a.shuffle(picks, b) for a, b in each for picks in woven] for each in pairs]
    for _ in range(len(units).bit_length() - 1):
        neighbours = [[*zip(a, b, strict=True)] for a, b in zip(squares[::2], squares[1::2], strict=True)]
        squares = [[a.shuffle(picks, b) for a, b in each] for picks in dealt for each in neighbours]
    return [line for square in squares for line in square]


@dataclass(frozen=True)
class TileForm:
    stores: Stores
    turned: Element
    steps: Steps
    lanes: int
    side: int  # of the squares that are turned in registers
    uses_sink: bool  # for the first target

    @property
    def target(self) -> Element:
        return self.stores[0][0]

    @property
    def height(self) -> int:
        return _READ_BYTES * 8 // self.turned.bits

    @property
    def width(self) -> int:
        return min(_MOST_COLUMNS, block_points(self.target.bits))

    def emit(self, module: Module, target: Target) -> None:
        frame = Frame(module, target, "tiles")
        code, size, side = frame.code, self.turned.bits // 8, self.side
        frame.preload(*(expr for store in self.stores for expr in store))
        walk = Walk(frame.table("nest"), len(self.steps))
        # A square at an edge is moved inwards, so the copy has a margin above and to the left.
        pitch = self.width * size + 64
        copy = code.stack_bytes((self.height + side + 1) * pitch + 256).at(side * pitch + 64)
        across, down = (walk.columns + self.width - 1) // self.width, (walk.rows + self.height - 1) // self.height
        with code.count(*frame.share()) as tile:
            top, left = tile % down * self.height, tile // down % across * self.width
            height, width = (walk.rows - top).min(self.height), (walk.columns - left).min(self.width)
            plane = walk.offsets_at(tile // down // across, 2)
            corner = moved(moved(plane, walk.row_strides, top), walk.column_strides, left)
            with code.count(0, width, side) as x, code.count(0, height, side) as y:
                column, line = x.min(width - side), y.min(height - side)
                square = moved(moved(corner, walk.row_strides, line), walk.column_strides, column)
                for number, turned in enumerate(self._turn(frame, walk, square, side)):
                    copy.at((line + number) * pitch + column * size).store(turned)
            with code.count(0, height) as line:
                self._emit_row(frame, walk, moved(corner, walk.row_strides, line), width, copy.at(line * pitch))
        if self.uses_sink:
            finish_streaming(frame)
        frame.finish()

    def _turn(self, frame: Frame, walk: Walk, corner: Offsets, side: int) -> list[Value]:
        first = point_row(frame, corner).pointer(self.turned, frame.code.i64(0))
        stride = walk.column_strides[self.turned.counter] * (self.turned.bits // 8)
        pointers = [first.at(stride * number) for number in range(side)]
        lines = [pointer.load(integer(self.turned.bits, side)) for pointer in pointers]
        if self.uses_sink:
            for pointer in pointers:
                memory.prefetch(pointer.at(stride * side))  # the next column of squares
        return transposed(lines)

    def _emit_row(self, frame: Frame, walk: Walk, offsets: Offsets, width: Value, copy: Value) -> None:
        values = [value for _, value in self.stores]
        row = Row(frame, self.steps, self.lanes, offsets, walk.column_strides, values, {self.turned: copy})
        sink = Sink(frame, self.target.bits, row.pointer(self.target, width.like(0))) if self.uses_sink else None
        for column, count in vectors(width, self.lanes):
            for out, result in row.results(self.stores, column, count):
                if sink and out == self.target:
                    memory.store_run(frame.target, sink.place(column), result, None)
                else:
                    row.store(out, result, column, count)
        if sink:
            sink.advance(width)
            sink.drain(frame.code.constant(I1, 1))


def schedule_tiles(kernel: MapKernel, target: Target) -> Schedule | None:
    """None unless the kernel reads across the grain of a tensor that has whole squares to turn."""
    points = points_in(kernel.nest)
    if points < SPECIALISE_FROM or has_lookup(*kernel.values):
        return None
    *outer, columns = kernel.nest
    out, exprs = kernel.targets[0], (*kernel.targets, *kernel.values)
    if columns.strides[out.counter] != 1 or (out.bits == 4 and columns.size % 2):
        return None
    for turned in elements(*kernel.values):
        rows = next((axis for axis in outer if axis.strides[turned.counter] == 1), None)
        is_across = abs(columns.strides[turned.counter]) > 4 and 8 <= turned.bits <= 64
        if rows and is_across and min(rows.size, columns.size) >= 4:
            break
    else:
        return None

    outer.remove(rows)
    traffic = traffic_bytes(kernel)
    stream = traffic >= STREAM_FROM_BYTES
    steps = steps_of((*outer, rows, columns), kernel.counters, exprs, 0)
    steps = tuple(1 if counter == turned.counter else step for counter, step in enumerate(steps))
    lanes = lanes_for(target, steps, *exprs)
    side = min(16, target.register_bits // turned.bits, 1 << min(rows.size, columns.size).bit_length() - 1)
    # Streaming pays only for whole cache lines.
    uses_sink = out.bits == 4 or (stream and columns.size * out.bits >= 2048)
    form = TileForm(kernel.stores, turned, steps, fitted(lanes, columns.size, points), side, uses_sink)
    tiles = points_in(tuple(outer)) * ceil_div(rows.size, form.height) * ceil_div(columns.size, form.width)
    chunk, tasks = split(tiles, task_count(traffic), grain=1)
    return Schedule(
        form, (Stage("tiles", Params((*outer, rows, columns), tiles, chunk, kernel.scalars, stream), tasks),)
    )
