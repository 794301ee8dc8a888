"""Top-k in one reading of each row, and sorting as the case where k is all of it.

An element's *rank* is an integer of its width that is higher the earlier it is wanted. Those that beat the k-th best so
far join the candidates, in the row's order. When these have doubled they are cut back to k, in time that is linear in
their number. So a row in any order takes linear time, and the last k are then sorted.
"""

from itertools import accumulate
from typing import NamedTuple

from aclnn.backends.builder import I32, Module, Value, Variable, integer
from aclnn.backends.cpu.counting import mask_bits
from aclnn.backends.cpu.rows import Row, vectors
from aclnn.backends.cpu.schedule import Frame, Params, Schedule, Stage, ceil_div, padded, split, task_count
from aclnn.backends.cpu.target import Target
from aclnn.backends.cpu.tuned import ordering
from aclnn.backends.cpu.walk import Walk, moved
from aclnn.core.dtypes import DType, Kind
from aclnn.ir.expressions import Element
from aclnn.ir.kernels import TunedPass, in_memory_order, points_in

_SPARE = 128  # candidates beyond twice k, so that a small k is not cut back all the time
_MOST_LANES = 64
_SHORT_ROW, _SHARE_WORTH_SELECTING = 128, 4
_INFINITY = {DType.FLOAT16: 0x7C00, DType.BF16: 0x7F80, DType.FLOAT: 0xFF << 23, DType.DOUBLE: 0x7FF << 52}


class _Candidates(NamedTuple):
    """Two arrays in a task's scratch."""

    ranks: Value
    places: Value
    bits: int

    def rank_at(self, number: Value, lanes: int = 0) -> Value:
        return self.ranks.at(number * (self.bits // 8)).load(integer(self.bits, lanes))

    def put(self, number: Value, rank: Value, place: Value) -> None:
        self.ranks.at(number * (self.bits // 8)).store(rank)
        self.places.at(number * 8).store(place)

    def count_from(self, lowest: Value, count: Value, lanes: int) -> Value:
        """How many of the first `count` have at least that rank."""
        total = Variable(count.like(0))
        for first, some in vectors(count, lanes):
            total.add(mask_bits(self.rank_at(first, lanes) >= lowest, some).intrinsic("ctpop"))
        return total.get()

    def cut_back(self, count: Value, k: Value, lanes: int) -> Value:
        """Keeps the best `k` in their order. Gives a rank that all of them have, and that no other exceeds."""
        code, type = count.code, integer(self.bits)
        sign = code.constant(type, 1 << self.bits - 1)
        bar, bit, reached = Variable(sign), Variable(sign), Variable(count)
        with code.loop() as loop:  # bit by bit, the highest rank that k reach; the lowest rank is the sign bit alone
            loop.only_while(bit.get().differs(0) & reached.get().differs(k))
            trial = bar.get() ^ bit.get()
            found = self.count_from(trial, count, lanes)
            bar.set((found >= k).select(trial, bar.get()))
            reached.set((found >= k).select(found, reached.get()))
            bit.set(bit.get() >> 1)
        ties = Variable(k)  # how many that are just at the bar may stay
        with code.when(reached.get().differs(k) & bar.get().differs(~sign)):
            ties.set(k - self.count_from(bar.get() + 1, count, lanes))
        kept = Variable(code.i64(0))
        with code.count(0, count) as number:
            rank = self.rank_at(number)
            stays_tied = rank.equals(bar.get()) & (ties.get() > 0)
            self.put(kept.get(), rank, self.places.word(number))
            kept.add(((rank > bar.get()) | stays_tied).resized(64))
            ties.set(ties.get() - stays_tied.resized(64))
        return bar.get()


class TopKForm(NamedTuple):
    dtype: DType
    descending: bool
    is_contiguous: bool
    selects: bool  # else the whole row is sorted

    def emit(self, module: Module, target: Target) -> None:
        frame, bits, key_bits = Frame(module, target, "top_k"), self.dtype.bits, max(self.dtype.bits, 32)
        keys, values, indices = Element(self.dtype, bits, 0), Element(self.dtype, bits, 1), Element(DType.INT64, 64, 2)
        frame.preload(keys, values, indices)
        code, walk, inner = frame.code, Walk(frame.table("nest"), 3), Walk(frame.table("inner"), 3)
        k, limit, *starts = (frame.table("sizes").word(number) for number in range(7))
        rising, order, room, ranks, places = map(frame.scratch.at, starts)
        lanes = min(_MOST_LANES, 2 * target.register_bits // bits) if self.is_contiguous else 8
        with walk.blocks(*frame.share()) as block, code.count(0, block.height) as line:
            with code.count(0, block.width) as column:
                offsets = moved(moved(block.offsets, walk.row_strides, line), walk.column_strides, column)
                row = Row(frame, (1 if self.is_contiguous else None, None, None), lanes, offsets, inner.column_strides)
                found, count = _Candidates(ranks, places, bits), k if self.selects else inner.columns
                if self.selects:
                    self._collect(frame, keys, row, lanes, inner.columns, found, k, limit)
                for first, some in vectors(count, lanes):
                    rank = found.rank_at(first, lanes) if self.selects else self._ranks(row.at(first, some)(keys))
                    rising.at(first * (key_bits // 8)).store((rank ^ (1 << bits - 1) - 1).resized(key_bits))
                ordering.ORDER[key_bits](order, rising, count, room)

                def at(element: Element, step: Value) -> Value:
                    offset = offsets[element.counter] + step * inner.column_strides[element.counter]
                    return frame.address(element).at(offset * (element.bits // 8))

                with code.count(0, k) as number:
                    place = order.at(number * 4).load(I32).resized(64)
                    place = places.word(place) if self.selects else place
                    at(values, number).store(at(keys, place).load(integer(bits)))
                    at(indices, number).store(place)
        frame.finish()

    def _collect(
        self,
        frame: Frame,
        keys: Element,
        row: Row,
        lanes: int,
        length: Value,
        found: _Candidates,
        k: Value,
        limit: Value,
    ) -> None:
        """Leaves the row's best `k` as the candidates."""
        code, bits = frame.code, keys.bits
        wide, highest = min(_MOST_LANES, 2 * frame.target.register_bits // bits), (1 << bits - 1) - 1
        position, count = Variable(code.i64(0)), Variable(code.i64(0))
        lowest, spilled = Variable(code.constant(integer(bits), ~highest)), code.stack_bytes(lanes * bits // 8)
        with code.loop() as rounds:
            rounds.only_while(position.get() < length)
            with code.loop() as loop:
                first = position.get()
                loop.only_while((first < length) & (count.get() < limit))
                for is_whole in code.either(length - first >= lanes):
                    some = None if is_whole else length - first
                    ranks = self._ranks(row.at(first, some)(keys))
                    hits = Variable(mask_bits(ranks >= lowest.get(), some))
                    with code.when(hits.get().differs(0), rarely=True):
                        spilled.store(ranks)
                        with code.loop() as each:
                            each.only_while(hits.get().differs(0))
                            lane = (~hits.get() & hits.get() - 1).intrinsic("ctpop")
                            found.put(count.get(), spilled.at(lane * (bits // 8)).load(integer(bits)), first + lane)
                            count.add(1)
                            hits.set(hits.get() & hits.get() - 1)
                position.add(lanes)
            with code.when(count.get() > k):
                lowest.set(found.cut_back(count.get(), k, wide).min(highest - 1) + 1)
                count.set(k)

    def _ranks(self, elements: Value) -> Value:
        """Both zeros get one rank, and so do all NaNs."""
        highest = (1 << self.dtype.bits - 1) - 1
        if self.dtype.kind is Kind.FLOAT:
            size = elements & highest
            elements = (size > _INFINITY[self.dtype]).select(highest, (elements < 0).select(-size, size))
        elif self.dtype.kind is not Kind.SIGNED:
            elements ^= ~highest
        return elements if self.descending else ~elements


def schedule_top_k(tuned: TunedPass, target: Target) -> Schedule:
    (keys, _), values, _ = tuned.operands
    axes = list(tuned.axes)
    along, k = axes.pop(tuned.settings.axis), values.shape[tuned.settings.axis]
    nest = padded(in_memory_order(tuple(axes), 0), 3)
    rows, selects = points_in(nest), bool(along.size > _SHORT_ROW and along.size > _SHARE_WORTH_SELECTING * k)
    limit, key_bits = min(2 * k + _SPARE, along.size), max(keys.dtype.bits, 32)
    # There is room for the last vector's candidates, and for a whole vector's load beyond them.
    count, candidates = (k, limit + 2 * _MOST_LANES) if selects else (along.size, 0)
    sizes = (count + _MOST_LANES) * key_bits // 8, count * 4, ordering.room_for(count, key_bits), *[candidates * 8] * 2
    *starts, room = accumulate((ceil_div(size, 64) * 64 for size in sizes), initial=0)
    effort = along.size * keys.dtype.bits // 8 + 64 * (limit if selects else count)  # in bytes of a row that is read
    chunk, tasks = split(rows, task_count(rows * effort), grain=1)
    params = Params(nest, rows, chunk, inner=padded((along,), 3), sizes=(k, limit, *starts))
    form = TopKForm(keys.dtype, tuned.settings.descending, bool(along.strides[0] == 1), selects)
    return Schedule(form, (Stage("top_k", params, tasks),), room, is_scratch_private=True)
