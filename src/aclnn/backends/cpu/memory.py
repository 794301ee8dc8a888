"""Vector loads and stores that touch nothing beyond a tensor's own span.

`count`, where given, is how many lanes lie inside the row: at least one.
"""

from collections.abc import Sequence

from aclnn.backends.builder import I32, I64, VOID, Type, Value, Variable, integer, interleaved, vector_of
from aclnn.backends.cpu.target import Target


def lane_numbers(like: Value, lanes: int) -> Value:
    return like.code.vector(like.type.times(0), range(lanes))


def first_lanes(count: Value, lanes: int, bits: int = 32) -> Value:
    """A mask, compared in lanes as wide as those that it will govern."""
    narrow = count.resized(min(max(bits, 8 if lanes < 128 else 16), 32))
    return lane_numbers(narrow, lanes) < narrow


def prefetch(pointer: Value, level: int = 1) -> None:
    """Into the cache of that level. A prefetch never faults and reads nothing that a program can see."""
    code = pointer.code
    code.call(VOID, "llvm.prefetch.p0", pointer, *(code.constant(I32, n) for n in (0, 4 - level, 1)))


def _as_words(type: Type) -> Type:
    return integer(64, type.lanes * 2) if type.bits == 128 else type


def load_whole(pointer: Value, type: Type) -> Value:
    return pointer.load(_as_words(type)).bitcast(type)


def load_run(target: Target, pointer: Value, type: Type, count: Value | None, end: Value) -> Value:
    """`end` is where the tensor's span ends. Lanes past `count` may hold anything from before it."""
    code, words, size = pointer.code, _as_words(type), type.lanes * type.bits // 8
    if count is None:
        return load_whole(pointer, type)
    if target.has_avx512:
        mask = first_lanes(count * (words.lanes // type.lanes), words.lanes, words.bits)
        name = f"llvm.masked.load.{words.suffix}.p0"
        return code.call(words, name, pointer, code.constant(I32, 1), mask, code.constant(words, 0)).bitcast(type)
    source = Variable(pointer)
    with code.when(end.cast("ptrtoint", I64) - pointer.cast("ptrtoint", I64) < size, rarely=True):
        source.set(_spilled(code.constant(words, 0)))
        code.copy_bytes(source.get(), pointer, count * (type.bits // 8))
    return load_whole(source.get(), type)


def store_run(target: Target, pointer: Value, value: Value, count: Value | None) -> None:
    code, type = pointer.code, value.type
    words = value.bitcast(_as_words(type))
    if count is None:
        pointer.store(words)
    elif target.has_masked_moves(type.bits):
        mask = first_lanes(count * (words.type.lanes // type.lanes), words.type.lanes, words.type.bits)
        code.call(VOID, f"llvm.masked.store.{words.type.suffix}.p0", words, pointer, code.constant(I32, 1), mask)
    else:
        code.copy_bytes(pointer, _spilled(words), count * (type.bits // 8))


def _spilled(value: Value) -> Value:
    slot = value.code.stack_bytes(value.type.lanes * value.type.bits // 8)
    slot.store(value)
    return slot


def lanes_of(value: Value) -> list[Value]:
    """Many are quicker to load again than to take out of a register, which LLVM would do but for `volatile`."""
    if value.type.lanes < 8:
        return value.each_lane()
    slot, type = _spilled(value), value.type.times(0)
    places = (slot.at(lane * type.bits // 8) for lane in range(value.type.lanes))
    return [value.code.emit(type, f"load volatile {type}, {place}") for place in places]


def store_strided(pointer: Value, value: Value, stride: Value, count: Value | None) -> None:
    copy_strided(pointer, _spilled(value), value.type.bits, stride, value.type.lanes if count is None else count)


def copy_strided(target: Value, source: Value, bits: int, stride: Value, count: Value | int) -> None:
    with target.code.count(0, count) as i:
        target.at(i * stride * (bits // 8)).store(source.at(i * (bits // 8)).load(integer(bits)))


def load_stepped(pointer: Value, type: Type, step: int, phase: int | None = None) -> Value:
    """Every `step`th element, picked from whole vectors.

    With a `phase`, all `step` elements of each group are the tensor's, and that one of them is picked.
    """
    lanes = type.lanes
    wanted = [lane * step + (phase or 0) for lane in range(lanes)]
    low, high = (min(wanted), max(wanted) + 1) if phase is None else (0, step * lanes)
    result = pointer.code.constant(type, 0)
    for start in (min(start, high - lanes) for start in range(low, high, lanes)):
        picks = [lanes + at - start if 0 <= at - start < lanes else lane for lane, at in enumerate(wanted)]
        result = result.shuffle(picks, pointer.at(start * type.bits // 8).load(type))
    return result


def load_alternate(target: Target, pointer: Value, type: Type, count: Value, end: Value) -> Value:
    """Every second element, for the first `count` lanes."""
    return load_run(target, pointer, type.times(2 * type.lanes), count * 2 - 1, end).shuffle(
        range(0, 2 * type.lanes, 2)
    )


def load_nibbles(target: Target, pointer: Value, lanes: int, count: Value | None, end: Value) -> Value:
    pairs = load_run(target, pointer, integer(8, lanes // 2), None if count is None else count + 1 >> 1, end)
    if lanes < 16:
        return interleaved(pairs & 15, pairs >> 4)
    wide = pairs.resized(16)
    return ((wide | wide << 4) & 0x0F0F).regrouped(8)


def pack_nibbles(codes: Value) -> Value:
    pairs = codes.regrouped(16)
    return (pairs | pairs >> 4).resized(8)


def load_scattered(base: Value, offsets: Sequence[Value], bits: int) -> Value:
    """One load for each lane. Gather instructions are rarely quicker, and on many CPUs several times slower."""
    if bits >= 8:
        return vector_of([base.at(offset * (bits // 8)).load(integer(bits)) for offset in offsets])
    pairs = [base.at(offset.shift_signed(1)).load(integer(8)) >> (offset.resized(8) & 1) * 4 for offset in offsets]
    return vector_of(pairs) & 15


def lane_offsets(first: Value, stride: Value, lanes: int, count: Value | None) -> list[Value]:
    """Lanes past the end repeat the last one that is inside, so they need no mask."""
    return [first + stride * (lane if count is None else (count - 1).min(lane)) for lane in range(lanes)]
