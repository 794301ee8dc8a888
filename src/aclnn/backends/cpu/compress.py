"""Moves the chosen lanes of a vector together, with the best instruction that the CPU has."""

from functools import cache

from aclnn.backends.builder import I1, Value, integer
from aclnn.backends.cpu.sink import Sink
from aclnn.backends.cpu.target import Target


def append_chosen(target: Target, sink: Sink, values: Value, chosen: Value) -> None:
    """`chosen` has a bit for each lane."""
    bits = values.type.bits
    if target.has_avx512 and bits * values.type.lanes >= 128 and (bits >= 32 or target.has("avx512vbmi2")):
        group, squeeze = 512 // bits, _compress
    elif target.has("avx2") and bits >= 32:
        group, squeeze = 256 // bits, _permute_words
    elif target.shuffles_bytes:
        group, squeeze = min(8, 128 // bits), _shuffle_bytes
    else:
        group, squeeze = 1, _unchanged
    group = min(group, values.type.lanes)
    for number, piece in enumerate(values.split(group)):
        mask = chosen >> number * group & (1 << group) - 1
        sink.place().store(squeeze(target, piece, mask))
        sink.advance(mask if group == 1 else mask.intrinsic("ctpop"))


def _unchanged(target: Target, piece: Value, mask: Value) -> Value:
    return piece


def _compress(target: Target, piece: Value, mask: Value) -> Value:
    # Into a register: compressing straight to memory is very slow on AMD.
    lanes = mask.resized(piece.type.lanes).bitcast(I1.times(piece.type.lanes))
    return piece.code.call(piece.type, f"llvm.x86.avx512.mask.compress.{piece.type.suffix}", piece, piece, lanes)


@cache
def _pick_table(lanes: int, units_in_lane: int, width: int) -> bytes:
    """For each mask, the numbers of the units of its lanes, padded to `width`."""
    units = range(lanes * units_in_lane)
    rows = (bytes(unit for unit in units if mask >> unit // units_in_lane & 1) for mask in range(1 << lanes))
    return b"".join(row.ljust(width, b"\0") for row in rows)


def _permute_words(target: Target, piece: Value, mask: Value) -> Value:
    code, words = piece.code, piece.regrouped(32)
    picks = code.table(_pick_table(piece.type.lanes, piece.type.bits // 32, 8)).at(mask * 8).load(integer(8, 8))
    return code.call(words.type, "llvm.x86.avx2.permd", words, picks.resized(32))


def _shuffle_bytes(target: Target, piece: Value, mask: Value) -> Value:
    picks = piece.code.table(_pick_table(piece.type.lanes, piece.type.bits // 8, 16)).at(mask * 16).load(integer(8, 16))
    return target.shuffle_bytes(piece.regrouped(8).split(16)[0], picks)
