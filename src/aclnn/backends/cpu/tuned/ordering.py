"""The stable order of unsigned keys in a task's scratch: by counting for a few, and else digit by digit."""

from aclnn.backends.builder import I1, I32, I64, PTR, Value, Variable, integer
from aclnn.backends.cpu import memory
from aclnn.backends.cpu.routines import Routine, routine
from aclnn.backends.cpu.target import Target

_NARROW_DIGIT, _WIDE_DIGIT, _WIDE_FROM = 8, 11, 4096
_MOST_COUNTED_VECTORS = 12
_HIGHEST_WIDE, _COUNTERS_BYTES = (1 << _WIDE_DIGIT) - 1, 4 << _WIDE_DIGIT
_NEAR_BYTES = 2 << 20


def room_for(count: int, bits: int) -> int:
    """An item is a key and its number, and the items go to and fro between two arrays."""
    return 2 * _COUNTERS_BYTES + count * bits // 2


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


def _dealer(bits: int) -> Routine:
    """Copies items in the stable order of one digit. Leaves each digit's counter at the end of its items."""
    item, size = integer(2 * bits), bits // 4

    def body(target: Target, to: Value, items: Value, count: Value, counters: Value, shift: Value, top: Value) -> None:
        code = count.code

        def counter(each: Value) -> Value:
            return counters.at(((each >> bits).resized(64) >> shift & top) * 4)

        with code.count(0, top, 8) as digit:
            counters.at(digit * 4).store(code.constant(integer(32, 8), 0))
        with code.count(0, count) as number:
            place = counter(items.at(number * size).load(item))
            place.store(place.load(I32) + 1)
        total = Variable(code.constant(I32, 0))
        with code.count(0, top + 1) as digit:
            some = counters.at(digit * 4).load(I32)
            counters.at(digit * 4).store(total.get())
            total.add(some)
        with code.count(0, count) as number:
            place = counter(each := items.at(number * size).load(item))
            place.store((taken := place.load(I32)) + 1)
            to.at(taken.resized(64) * size).store(each)

    return routine(PTR, PTR, I64, PTR, I64, I64, name=f"deal_{bits}")(body)


_DEAL = {bits: _dealer(bits) for bits in (32, 64)}


def _from_the_lowest_digit(
    bits: int, order: Value, items: Value, spare: Value, count: Value, differing: Value, counters: Value
) -> None:
    """From the lowest of the bits that are `differing` between the keys to the highest."""
    code, source, target, left = count.code, Variable(items), Variable(spare), Variable(differing)
    top = (count < _WIDE_FROM).select(code.i64((1 << _NARROW_DIGIT) - 1), _HIGHEST_WIDE)
    with code.loop() as passes:
        passes.only_while(left.get().differs(0))
        shift, old, new = (~left.get() & left.get() - 1).intrinsic("ctpop"), source.get(), target.get()
        _DEAL[bits](new, old, count, counters, shift, top)
        source.set(new)
        target.set(old)
        left.set(left.get() & ~(top << shift))
    with code.count(0, count) as number:
        order.at(number * 4).store(source.get().at(number * (bits // 4)).load(I32))


def _by_digits(bits: int, order: Value, keys: Value, count: Value, room: Value) -> None:
    """Items that outgrow the near caches are first cut by their highest digit, into stretches that do not."""
    code, size, ends, items = count.code, bits // 4, room.at(_COUNTERS_BYTES), room.at(2 * _COUNTERS_BYTES)
    spare, first, differing = items.at(count * size), keys.load(integer(bits)), Variable(code.i64(0))
    with code.count(0, count) as number:
        key = keys.at(number * (bits // 8)).load(integer(bits))
        items.at(number * size).store(key.resized(2 * bits) << bits | number.resized(2 * bits))
        differing.set(differing.get() | (key ^ first).resized(64))
    for is_near in code.either(count * size <= _NEAR_BYTES):
        if is_near:
            _from_the_lowest_digit(bits, order, items, spare, count, differing.get(), room)
            continue
        unused = code.call(I64, "llvm.ctlz.i64", differing.get(), code.constant(I1, 0))
        shift, done = (code.i64(64 - _WIDE_DIGIT) - unused).max(0), Variable(code.i64(0))
        _DEAL[bits](spare, items, count, ends, shift, _HIGHEST_WIDE)
        lowest = Variable(code.i64(0))  # of the digits in the stretch
        with code.count(0, _HIGHEST_WIDE + 1) as digit:
            start, stop = done.get(), ends.at(digit * 4).load(I32).resized(64)
            lowest.set(stop.equals(start).select(digit + 1, lowest.get()))
            with code.when((stop > start) & ((stop - start >= _WIDE_FROM) | stop.equals(count))):
                mixed = code.call(I64, "llvm.ctlz.i64", lowest.get() ^ digit, code.constant(I1, 0))
                open_bits = ((code.i64(1) << (code.i64(64) - mixed)) << shift) - 1
                stretch = spare.at(start * size), items.at(start * size), stop - start
                _from_the_lowest_digit(bits, order.at(start * 4), *stretch, differing.get() & open_bits, room)
                done.set(stop)
                lowest.set(digit + 1)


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
