"""What the CPU's reductions share: folding a row in runs, and keeping runs and totals in memory."""

from collections.abc import Iterator, Sequence

from aclnn.backends.arithmetic import identity
from aclnn.backends.builder import Type, Value, Variable
from aclnn.backends.cpu import memory
from aclnn.backends.cpu.rows import vectors
from aclnn.backends.cpu.schedule import Frame, ceil_div
from aclnn.backends.folds import Fold, Tally, Words, bytes_of
from aclnn.ir.kernels import Nest, points_in


def terms_in_turn(inner: Nest, lanes: int) -> int:
    """How many the first lane takes when vectors run along these loops."""
    return points_in(inner[:-1]) * ceil_div(points_in(inner[-1:]), lanes)


def vectors_in_runs(tally: Tally, width: Value) -> Iterator[tuple[Value, Value | None]]:
    """As `vectors`, with room in the tally for each."""
    lanes = tally.lanes
    if tally.run_length is None:
        yield from vectors(width, lanes)
        return
    code, whole, span = width.code, width & -lanes, tally.run_length * lanes
    done = Variable(code.i64(0))
    if tally.likely_run_length:
        with code.loop() as loop:
            stop = done.get() + tally.likely_run_length * lanes
            loop.only_while(stop <= whole)
            with tally.trial(loop), code.count(done.get(), stop, lanes) as column:
                yield column, None
            done.set(stop)
    with code.count(done.get(), whole, span) as start:
        stop = (start + span).min(whole)
        tally.make_room((stop - start) // lanes)
        with code.count(start, stop, lanes) as column:
            yield column, None
    with code.when(whole < width):
        tally.make_room(1)
        yield whole, width - whole


def inside(fold: Fold, terms: Value, count: Value | None) -> Value:
    """Lanes from `count` on change nothing."""
    if count is None:
        return terms
    lanes = terms.type.lanes
    nothing = identity(terms.code, fold.op, fold.dtype, lanes)
    return memory.first_lanes(count, lanes, terms.type.bits).select(terms, nothing)


class Shelf:
    """Memory for `capacity` runs or totals: an array for each of their words."""

    def __init__(self, frame: Frame, types: Sequence[Type], capacity: Value | int, start: Value | None = None) -> None:
        """On the stack, unless a `start` is given."""
        if start is None:
            assert isinstance(capacity, int)
            start = frame.code.stack_bytes(capacity * bytes_of(types))
        self._target = frame.target
        self._arrays = [(type, start.at(capacity * bytes_of(types[:word]))) for word, type in enumerate(types)]

    def load(self, place: Value, lanes: int) -> Words:
        return tuple(
            memory.load_whole(array.at(place * (type.bits // 8)), type.times(lanes)) for type, array in self._arrays
        )

    def store(self, place: Value, words: Words, count: Value | None = None) -> None:
        for (type, array), word in zip(self._arrays, words, strict=True):
            memory.store_run(self._target, array.at(place * (type.bits // 8)), word.as_bits(), count)
