"""What happens to the scores of one strip and one block. A line holds a word for each query of the strip."""

import math
from collections.abc import Iterator
from enum import IntEnum

from aclnn.backends.builder import I64, PTR, Type, Value, Variable, floating, integer
from aclnn.backends.cpu.counting import mask_bits
from aclnn.backends.cpu.routines import routine
from aclnn.backends.cpu.target import Target
from aclnn.backends.cpu.tuned.lines import FLOAT, SPARE_LINES, lanes_of
from aclnn.backends.elementary.exponential import exp
from aclnn.ir.composites.attention_scores import LOWEST

QUERIES, KEYS = 64, 96  # in a strip, and in a block
LINE = QUERIES * 4
_WORDS = KEYS // 32
_CHAINS = 4


class Strip(IntEnum):
    """The lines that a strip keeps from block to block."""

    FIRST = 0  # the first key that each query sees
    STOP = 1
    PEAK = 2
    TOTAL = 3  # for the gradients, its reciprocal
    MEAN = 4
    ROW = 5
    GROUP = 6
    END = 7


class Work(IntEnum):
    """The lines for the block in hand. The first three have a bit for each key."""

    OUTSIDE = 0
    MASKED = _WORDS
    DROPPED = 2 * _WORDS
    FACTOR = 3 * _WORDS
    SCORES = FACTOR + 1
    OTHER = SCORES + KEYS + SPARE_LINES  # the shift, and then the weights' gradients
    END = OTHER + KEYS + SPARE_LINES


class Sight(IntEnum):
    ALL = 0
    SOME = 1
    NOTHING = 2


def line(lines: Value, number: Value | int) -> Value:
    return lines.at(number * LINE if isinstance(number, Value) else int(number) * LINE)


def _vectors(target: Target, queries: Value, *areas: Value) -> Iterator[tuple[Type, Type, list[Value]]]:
    """Runs a `for` body for each vector of queries, with its two types and its place in each area."""
    lanes = lanes_of(target)
    with queries.code.count(0, queries * 4, lanes * 4) as place:
        yield floating(32, lanes), integer(32, lanes), [area.at(place) for area in areas]


def _bits_below(count: Value) -> Value:
    """For counts of any size and sign."""
    return (count >= 32).select(-1, (count.like(1) << count.max(0).min(31)) - 1)


def _has_bit(work: Value, area: Work, key: Value, words: Type) -> Value:
    bit = key.code.constant(words.times(0), 1) << (key & 31).resized(32)
    return (line(work, (key >> 5) + int(area)).load(words) & bit).differs(0)


@routine(PTR, PTR, I64, I64, I64, FLOAT)
def survey(target: Target, work: Value, strip: Value, queries: Value, start: Value, keys: Value, fill: Value) -> Value:
    """Marks the keys that are outside, and gives a `Sight`. A masked key gets the score `fill`."""
    code = work.code
    hidden, needed = Variable(code.i64(0)), Variable(code.i64(0))
    for floats, words, (own, state) in _vectors(target, queries, work, strip):
        first, stop = (line(state, each).load(words) - start.resized(32) for each in (Strip.FIRST, Strip.STOP))
        mask_may_count = ~(line(state, Strip.PEAK).load(floats) > LOWEST) & (fill > -math.inf)
        for word in range(_WORDS):
            inside = _bits_below(stop - 32 * word) & ~_bits_below(first - 32 * word)
            line(own, Work.OUTSIDE + word).store(~inside)
            seen, real = inside & ~line(own, Work.MASKED + word).load(words), _bits_below(keys.resized(32) - 32 * word)
            hidden.set(hidden.get() | mask_bits(seen.differs(real), None))
            needed.set(needed.get() | mask_bits(mask_may_count.select(inside, seen).differs(0), None))
    sight = hidden.get().equals(0).select(code.i64(Sight.ALL), Sight.SOME)
    return needed.get().equals(0).select(Sight.NOTHING, sight)


@routine(PTR, I64, I64)
def add_shift(target: Target, work: Value, queries: Value, keys: Value) -> None:
    for floats, _, (own,) in _vectors(target, queries, work):
        with work.code.count(0, keys) as key:
            score, shift = (line(own, key + int(area)) for area in (Work.SCORES, Work.OTHER))
            score.store(score.load(floats) + shift.load(floats))


@routine(PTR, I64, I64, FLOAT)
def hide(target: Target, work: Value, queries: Value, keys: Value, fill: Value) -> None:
    for floats, words, (own,) in _vectors(target, queries, work):
        with work.code.count(0, keys) as key:
            place = line(own, key + int(Work.SCORES))
            score = _has_bit(own, Work.MASKED, key, words).select(fill.splat(floats.lanes), place.load(floats))
            place.store(_has_bit(own, Work.OUTSIDE, key, words).select(-math.inf, score))


@routine(PTR, PTR, I64, I64)
def weigh(target: Target, work: Value, strip: Value, queries: Value, keys: Value) -> None:
    """Scores become weights under the new peak. The factor is what brings earlier sums under that too."""
    code = work.code
    for floats, _, (own, state) in _vectors(target, queries, work, strip):
        scores, old = line(own, Work.SCORES), line(state, Strip.PEAK).load(floats)
        for spare in range(_CHAINS - 1):
            line(scores, keys + spare).store(code.constant(floats, -math.inf))
        peaks = [Variable(old) for _ in range(_CHAINS)]
        with code.count(0, keys, _CHAINS) as key:
            for number, each in enumerate(peaks):
                each.set(_higher(line(line(scores, key), number).load(floats), each.get()))
        peak = _higher(_higher(peaks[0].get(), peaks[1].get()), _higher(peaks[2].get(), peaks[3].get()))
        totals = [Variable(code.constant(floats, 0)) for _ in range(_CHAINS)]
        with code.count(0, keys, _CHAINS) as key:
            for number, each in enumerate(totals):
                place = line(line(scores, key), number)
                place.store(weight := exp(place.load(floats) - peak, target))
                each.add(weight)
        factor, total = exp(old - peak, target), line(state, Strip.TOTAL)
        added = (totals[0].get() + totals[1].get()) + (totals[2].get() + totals[3].get())
        total.store(target.multiply_add(total.load(floats), factor, added))
        line(state, Strip.PEAK).store(peak)
        line(own, Work.FACTOR).store(factor)


def _higher(score: Value, peak: Value) -> Value:
    """A NaN is passed over here, and reaches the total."""
    return (score > peak).select(score, peak)


@routine(PTR, I64, I64)
def drop(target: Target, work: Value, queries: Value, keys: Value) -> None:
    for floats, words, (own,) in _vectors(target, queries, work):
        with work.code.count(0, keys) as key:
            place = line(own, key + int(Work.SCORES))
            place.store(_has_bit(own, Work.DROPPED, key, words).select(0, place.load(floats)))


@routine(PTR, PTR, PTR, I64, I64, I64, I64)
def add_seen_values(
    target: Target, sums: Value, work: Value, values: Value, pitch: Value, width: Value, queries: Value, keys: Value
) -> None:
    """As `multiply`, bit for bit, but a hidden value that is not finite counts for nothing. It is slow."""
    code = work.code
    for floats, words, (own, totals) in _vectors(target, queries, work, sums):
        with code.count(0, width) as column:
            added = Variable(code.constant(floats, 0))
            with code.count(0, keys) as key:
                weight = line(own, key + int(Work.SCORES)).load(floats)
                is_hidden = _has_bit(own, Work.OUTSIDE, key, words) | _has_bit(own, Work.MASKED, key, words)
                value = values.at(key * pitch + column * 4).load(FLOAT).splat(floats.lanes)
                added.set(target.multiply_add((is_hidden & weight.equals(0)).select(0, value), weight, added.get()))
            total, factor = line(totals, column), line(own, Work.FACTOR).load(floats)
            total.store(target.multiply_add(total.load(floats), factor, added.get()))


@routine(PTR, PTR, I64, I64)
def forget_masked(target: Target, sums: Value, work: Value, width: Value, queries: Value) -> None:
    """Zeroes the sums that a factor of 0 is about to end. Those of masked values may not be finite."""
    for floats, _, (own, totals) in _vectors(target, queries, work, sums):
        with work.code.count(0, width) as column:
            total = line(totals, column)
            total.store(line(own, Work.FACTOR).load(floats).equals(0).select(0, total.load(floats)))


@routine(PTR, PTR, I64, I64, FLOAT, FLOAT)
def differentiate(
    target: Target, work: Value, strip: Value, queries: Value, keys: Value, scale: Value, gain: Value
) -> None:
    """Scores become the weights that were kept, and the weights' gradients become those of the products.

    Without dropout the `gain` is 0.
    """
    code = work.code
    for floats, words, (own, state) in _vectors(target, queries, work, strip):
        peak, factor, mean = (line(state, each).load(floats) for each in (Strip.PEAK, Strip.TOTAL, Strip.MEAN))
        for drops in code.either(gain.differs(0)):
            with code.count(0, keys) as key:
                score, other = (line(own, key + int(area)) for area in (Work.SCORES, Work.OTHER))
                weight = kept = exp(score.load(floats) - peak, target) * factor
                gradient = other.load(floats)
                if drops:
                    is_dropped = _has_bit(own, Work.DROPPED, key, words)
                    kept, gradient = (is_dropped.select(0, x * gain) for x in (weight, gradient))
                score.store(kept)
                other.store(weight * (gradient - mean) * scale)
