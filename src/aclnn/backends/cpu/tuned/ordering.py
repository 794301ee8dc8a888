"""The stable order of unsigned keys in a task's scratch: by counting for a few, and else digit by digit."""

from aclnn.backends.builder import I32, I64, PTR, Value, Variable, integer
from aclnn.backends.cpu import memory
from aclnn.backends.cpu.routines import Routine, routine
from aclnn.backends.cpu.target import Target

_NARROW_DIGIT, _WIDE_DIGIT, _WIDE_FROM = 8, 11, 4096
_MOST_COUNTED_VECTORS = 12
_COUNTERS_BYTES = 4 << _WIDE_DIGIT


def room_for(count: int, bits: int) -> int:
    """An item is a key and its number, and the items go to and fro between two arrays."""
    return _COUNTERS_BYTES + count * bits // 2


def _by_counting(target: Target, bits: int, order: Value, keys: Value, count: Value) -> None:
    """Each key's place is the number of those that come before it."""
    code, lanes, size = count.code, target.register_bits // bits, bits // 8
    with code.count(0, count, lanes) as first:
        own, stop = keys.at(first * size).load(integer(bits, lanes)), (first + lanes).min(count)
        before = Variable(own.like(0))
        for part, span in enumerate([(first.like(0), first), (first, stop), (stop, count)]):
            with code.count(*span) as number:
                other = own.like(keys.at(number * size).load(integer(bits)))
                is_earlier = ~own.below(other) if part == 0 else other.below(own)
                if part == 1:
                    step = (number - first).resized(bits)
                    is_earlier |= other.equals(own) & (memory.lane_numbers(step, lanes) > step)
                before.set(is_earlier.select(before.get() + 1, before.get()))
        places = code.stack_bytes(lanes * size)
        places.store(before.get())
        with code.count(first, stop) as number:
            order.at(places.at((number - first) * size).load(I32).resized(64) * 4).store(number.resized(32))


def _by_digits(bits: int, order: Value, keys: Value, count: Value, room: Value) -> None:
    """From the lowest bit that differs between the keys to the highest."""
    code, item, size = count.code, integer(2 * bits), bits // 4
    source = Variable(room.at(_COUNTERS_BYTES))
    spare, first, differing = Variable(source.get().at(count * size)), keys.load(integer(bits)), Variable(code.i64(0))
    with code.count(0, count) as number:
        key = keys.at(number * (bits // 8)).load(integer(bits))
        source.get().at(number * size).store(key.resized(2 * bits) << bits | number.resized(2 * bits))
        differing.set(differing.get() | (key ^ first).resized(64))
    width = (count < _WIDE_FROM).select(code.i64(_NARROW_DIGIT), _WIDE_DIGIT)
    digits = code.i64(1) << width
    with code.loop() as passes:
        left = differing.get()
        passes.only_while(left.differs(0))
        shift, items, to = (~left & left - 1).intrinsic("ctpop"), source.get(), spare.get()

        def counter(each: Value) -> Value:
            return room.at(((each >> bits).resized(64) >> shift & digits - 1) * 4)

        with code.count(0, digits, 8) as digit:
            room.at(digit * 4).store(code.constant(integer(32, 8), 0))
        with code.count(0, count) as number:
            place = counter(items.at(number * size).load(item))
            place.store(place.load(I32) + 1)
        total = Variable(code.constant(I32, 0))
        with code.count(0, digits) as digit:
            some = room.at(digit * 4).load(I32)
            room.at(digit * 4).store(total.get())
            total.add(some)
        with code.count(0, count) as number:
            place = counter(each := items.at(number * size).load(item))
            place.store((taken := place.load(I32)) + 1)
            to.at(taken.resized(64) * size).store(each)
        source.set(to)
        spare.set(items)
        differing.set(left & ~(digits - 1 << shift))
    with code.count(0, count) as number:
        order.at(number * 4).store(source.get().at(number * size).load(I32))


def _orderer(bits: int) -> Routine:
    def body(target: Target, order: Value, keys: Value, count: Value, room: Value) -> None:
        for is_short in count.code.either(count <= _MOST_COUNTED_VECTORS * target.register_bits // 32):
            if is_short:
                _by_counting(target, bits, order, keys, count)
            else:
                _by_digits(bits, order, keys, count, room)

    return routine(PTR, PTR, I64, PTR, name=f"order_{bits}")(body)


ORDER = {bits: _orderer(bits) for bits in (32, 64)}
"""By the keys' width. Writes their numbers as INT32, from the lowest key up. It reads whole vectors of keys."""
