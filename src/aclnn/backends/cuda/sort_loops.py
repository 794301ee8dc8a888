"""Sorting and top-k. An item is a key that compares as unsigned, above its index, so no two are equal.

A block orders a tile of items in shared memory: several short rows, or a piece of a long one. It drops what can no
longer be among the first `count` as it goes. Later launches select again from what the pieces kept, or merge them.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from aclnn.backends.builder import I64, Module, Value, Variable, integer
from aclnn.backends.cuda.frame import BLOCK, Frame, Schedule, Signature, blocks_for, divided, divisor_words, parameters
from aclnn.backends.cuda.teams import barrier
from aclnn.backends.machine import Machine
from aclnn.core.dtypes import DType, Kind
from aclnn.ir.expressions import counters_of
from aclnn.ir.kernels import Axis, Kernel, LibraryCall, TunedPass, merge_axes, points_in

TILE = 2048
_INFINITY = {DType.FLOAT16: 0x7C00, DType.BF16: 0x7F80, DType.FLOAT: 0xFF << 23, DType.DOUBLE: 0x7FF << 52}
_STAGE_WORDS = 11


def _ranked(key: Value, dtype: DType) -> Value:
    """Every NaN is the largest, and the two zeros are one."""
    sign = 1 << key.type.bits - 1
    if dtype.kind is Kind.FLOAT:
        magnitude = key & sign - 1
        return (magnitude > _INFINITY[dtype]).select(-1, (key < 0).select(-magnitude, magnitude) ^ sign)
    return key ^ sign if dtype.kind is Kind.SIGNED else key


def _first_failing(low: Value, high: Value, holds: Callable[[Value], Value]) -> Value:
    begin, end = Variable(low), Variable(high)
    with low.code.loop() as search:
        search.only_while(begin.get() < end.get())
        middle = begin.get() + end.get() >> 1
        is_before = holds(middle)
        begin.set(is_before.select(middle + 1, begin.get()))
        end.set(is_before.select(end.get(), middle))
    return begin.get()


@dataclass(frozen=True)
class SortForm:
    signature: Signature
    dtype: DType
    item_bits: int
    counters: tuple[int, ...]  # of the keys, perhaps of the sorted keys, and of the indices

    def emit(self, module: Module, machine: Machine) -> None:
        for name in ("sort", "select", "merge"):
            stage = _Stage(self, Frame(module, machine, name, self.signature))
            stage.merge() if name == "merge" else stage.order_tiles(reads_keys=name == "sort")
            stage.code.returns()


class _Stage:
    """It takes rows of `length` items in runs of `run`, and gives rows of `new_length` in runs of `new_run`."""

    def __init__(self, form: SortForm, frame: Frame) -> None:
        self.form, self.frame, self.code = form, frame, frame.code
        self.flip, *self.strides = frame.numbers[:-_STAGE_WORDS]
        source, target, self.is_last, *sizes = frame.numbers[-_STAGE_WORDS:]
        self.length, self.run, self.new_length, self.new_run, self.live, *self.runs = sizes
        self.source, self.target = frame.scratch.at(source), frame.scratch.at(target)
        self.size, self.half = form.item_bits // 8, form.item_bits // 2
        self.tile = self.code.shared_bytes(TILE * self.size)

    def _get(self, items: Value, place: Value) -> Value:
        return items.at(place * self.size).load(integer(self.form.item_bits), self.size)

    def _set(self, items: Value, place: Value, item: Value) -> None:
        items.at(place * self.size).store(item, self.size)

    def _address(self, which: int, row: Value, place: Value, bits: int) -> Value:
        counter = self.form.counters[which]
        offset = self.frame.nests[0].offsets_at(row)[counter] + place * self.strides[counter]
        return self.frame.addresses[counter].at(offset * (bits // 8))

    def _key(self, row: Value, place: Value) -> Value:
        bits = self.form.dtype.bits
        return self._address(0, row, place, bits).load(integer(bits), bits // 8)

    def _new_item(self, row: Value, place: Value) -> Value:
        bits, key = self.form.item_bits, _ranked(self._key(row, place), self.form.dtype)
        return (key ^ self.flip.resized(key.type.bits)).resized(bits) << self.half | place.resized(bits)

    def _give(self, row: Value, place: Value, item: Value) -> None:
        for is_last in self.code.either(self.is_last.differs(0)):
            if not is_last:
                self._set(self.target, row * self.new_length + place, item)
                continue
            index, bits = item.resized(self.half).resized(64), self.form.dtype.bits
            self._address(-1, row, place, 64).store(index, 8)
            if len(self.form.counters) == 3:
                self._address(1, row, place, bits).store(self._key(row, index), bits // 8)

    @contextmanager
    def _together(self, count: Value | int) -> Iterator[Value]:
        with self.code.count(self.frame.thread, count, BLOCK) as number:
            yield number
        barrier(self.frame)

    def order_tiles(self, reads_keys: bool) -> None:
        code, frame, rows = self.code, self.frame, self.frame.nests[0].points
        shift = _log2(self.run)

        def located(first: Value, slot: Value) -> tuple[Value, Value, Value]:
            """The row, the run in it, and the place in that."""
            return *divided(first + slot >> shift, self.runs), slot & self.run - 1

        with code.count(frame.block * TILE, rows * self.runs[0] << shift, frame.blocks * TILE) as first:
            with self._together(TILE) as slot:
                row, run, within = located(first, slot)
                place, item = run * self.run + within, Variable(code.constant(integer(self.form.item_bits), -1))
                with code.when((row < rows) & (place < self.length)):
                    at = row * self.length + place
                    item.set(self._new_item(row, place) if reads_keys else self._get(self.source, at))
                self._set(self.tile, slot, item.get())
            self._run_network(shift)
            with self._together(TILE) as slot:
                row, run, within = located(first, slot)
                place = run * self.new_run + within
                with code.when((row < rows) & (within < self.new_run) & (place < self.new_length)):
                    self._give(row, place, self._get(self.tile, slot))

    def _run_network(self, levels: Value) -> None:
        """A bitonic one. Each level joins pairs of ordered stretches, of which only the first `live` items count."""
        code = self.code
        with code.count(0, levels) as level:
            half, joined = code.i64(1) << level, code.i64(TILE // 2) >> level
            live, pairs = half.min(self.live), half.min(self.live >> 1)
            with self._together(joined * live) as number:
                start, within = number >> _log2(live) << level + 1, number & live - 1
                self._exchange(start + within, start + half + live - 1 - within)
            with code.count(0, _log2(live)) as step:
                distance = live >> step + 1
                with self._together(joined * pairs) as number:
                    start, within = number >> _log2(pairs) << level + 1, number & pairs - 1
                    low = start + within + (within & -distance)
                    self._exchange(low, low + distance)

    def _exchange(self, low: Value, high: Value) -> None:
        first, second = self._get(self.tile, low), self._get(self.tile, high)
        with self.code.when(second.below(first)):
            self._set(self.tile, low, second)
            self._set(self.tile, high, first)

    def merge(self) -> None:
        """A block finds the stretches of two runs that make its tile, and there each item finds its place."""
        code, frame, tiles = self.code, self.frame, (self.new_run + TILE - 1) // TILE
        splits = code.shared_bytes(16)
        with code.count(frame.block, frame.nests[0].points * self.runs[0] * tiles, frame.blocks) as number:
            row, pair = divided(number // tiles, self.runs)
            rest = self.length - pair * self.run * 2
            left_size, right_size = rest.min(self.run), (rest - self.run).max(0).min(self.run)
            left = self.source.at((row * self.length + pair * self.run * 2) * self.size)
            right, total = left.at(left_size * self.size), (left_size + right_size).min(self.new_run)
            begin = (number % tiles * TILE).min(total)
            with self._together(2) as side:
                taken = (begin + side * TILE).min(total)
                split = _first_failing(
                    (taken - right_size).max(0),
                    taken.min(left_size),
                    lambda at: self._get(left, at).below(self._get(right, taken - 1 - at)),
                )
                splits.at(side * 8).store(split, 8)
            skipped, count = splits.load(I64, 8), (total - begin).min(TILE)
            lefts = splits.at(8).load(I64, 8) - skipped
            with self._together(count) as slot:
                at = (slot < lefts).select(skipped + slot, left_size + begin - skipped + slot - lefts)
                self._set(self.tile, slot, self._get(left, at))
            with self._together(count) as slot:
                item, is_left = self._get(self.tile, slot), slot < lefts
                others = is_left.select(lefts, 0), is_left.select(count, lefts)
                passed = _first_failing(*others, lambda at: self._get(self.tile, at).below(item))
                self._give(row, pair * self.new_run + begin + slot + passed - lefts, item)


def _log2(power: Value) -> Value:
    return (power - 1).intrinsic("ctpop")


def _power_above(number: int) -> int:
    return 1 << (number - 1).bit_length()


def _stages(rows: int, length: int, count: int) -> Iterator[tuple[str, int, tuple[int, ...]]]:
    """Each one's function, its blocks, and the sizes that `_Stage` takes."""
    name, run, runs = "sort", 0, 2
    while runs > 1:
        run = run if name == "merge" else min(TILE, _power_above(length))
        span = 2 * run if name == "merge" else run
        runs, new_run = -(-length // span), min(span, count)
        new_length = (runs - 1) * new_run + min(new_run, length - (runs - 1) * span)
        tiles = rows * runs * -(-new_run // TILE) if name == "merge" else -(-rows * runs * run // TILE)
        sizes = length, run, new_length, new_run, _power_above(new_run), *divisor_words(runs)
        yield name, blocks_for(tiles * BLOCK), sizes
        name, length, run = "select" if count <= TILE // 4 else "merge", new_length, new_run


def _schedule(kernel: Kernel, along: Axis, count: int, descending: bool, counters: tuple[int, ...]) -> Schedule:
    keys, rows = kernel.accesses[counters[0]], points_in(kernel.nest)
    assert keys
    item_bits = 64 if keys.view.dtype.bits <= 32 and along.size < 1 << 31 else 128
    stages = list(_stages(rows, along.size, count))
    rooms = [rows * sizes[2] * item_bits // 8 for _, _, sizes in stages[:-1][:2]]  # they take turns
    starts = 0, sum(rooms[:1])
    own = [(starts[~n % 2], starts[n % 2], n == len(stages) - 1, *sizes) for n, (_, _, sizes) in enumerate(stages)]
    signature, words = parameters(kernel, [kernel.nest], -descending, *along.strides, *own[0])
    form = SortForm(signature, keys.view.dtype, item_bits, counters)
    return Schedule(form, tuple(each[:2] for each in stages), words[:-_STAGE_WORDS], {}, sum(rooms), tuple(own))


def schedule_ordering(step: TunedPass) -> Schedule:
    axis, descending = step.settings
    rows = merge_axes(step.axes[:axis] + step.axes[axis + 1 :])
    counters = tuple(counters_of(operand.expr)[0] for operand in step.operands)
    count = step.operands[-1].shape[axis]
    return _schedule(Kernel(step.accesses, step.scalars, rows), step.axes[axis], count, descending, counters)


def schedule_argsort(call: LibraryCall) -> Schedule:
    keys, order = (access.view for access in call.accesses if access)
    axes = tuple(Axis(size, tuple(both)) for size, *both in zip(keys.shape, keys.strides, order.strides, strict=True))
    return _schedule(Kernel(call.accesses, (), merge_axes(axes[:-1])), axes[-1], axes[-1].size, False, (0, 1))
