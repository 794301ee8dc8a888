"""Where each head of each sequence has a run of slots of its own, and only some of its tokens are kept."""

from typing import NamedTuple

from aclnn.ir.array import Array, full
from aclnn.ir.formulas import iota, maximum, where
from aclnn.ir.graph import Op
from aclnn.ir.structure import scatter, take
from aclnn.ops import Operand
from aclnn.ops.indexing.places import flat, owners
from aclnn.ops.terms import DType, is_integer


class Sequences(NamedTuple):
    """For each token, as vectors: its sequence, and its position there. `lengths` is a column, by sequence."""

    numbers: Array
    positions: Array
    lengths: Array

    def spread(self, by_head: Array) -> Array:
        """From [sequences, heads] to [tokens, heads]."""
        return take(by_head, 0, self.numbers)


def sequences_in(key: Operand, lengths: Operand) -> Sequences:
    """With 4 axes, `key` has room for the longest in each sequence. With 3, one follows another."""
    counts = flat(Array(lengths.node)).to(DType.INT64)
    if key.rank == 4:
        places = iota((key.shape[0] * key.shape[1],), 0)
        return Sequences(places / key.shape[1], places - places / key.shape[1] * key.shape[1], counts.unsqueezed(1))
    ends = counts.scan(Op.ADD, 0).stored()
    numbers = owners(ends, key.shape[0])
    return Sequences(numbers, iota(numbers.shape, 0) - take(ends - counts, 0, numbers), counts.unsqueezed(1))


def last_tokens(sequences: Sequences, starts: Array, kept: Array) -> Array:
    """The slot of each token and head, or -1, where only the last `kept` stay."""
    start, length, count = map(sequences.spread, (starts, sequences.lengths, kept))
    position = sequences.positions.unsqueezed(1)
    is_kept = (start >= 0) & (position >= length - count) & (position < length)
    return where(is_kept, start + position - (length - count), -1).stored()


class Window(NamedTuple):
    """Tokens that are left out, by sequence and head. A negative offset stands for none."""

    sequences: Sequences
    starts: Array
    offsets: Array
    sizes: Array

    def slots(self, *, leaves_gap: bool) -> Array:
        """Of each token and head, or -1. The gap is for the window's mean."""
        start, length, offset, size = map(self.sequences.spread, (self.starts, self.sequences.lengths, *self[2:]))
        position = self.sequences.positions.unsqueezed(1)
        is_after = (offset >= 0) & (size > 0) & (position >= offset)
        is_kept = (start >= 0) & (position < length) & ~(is_after & (position < offset + size))
        return where(is_kept, start + position - where(is_after, size - int(leaves_gap), 0), -1).stored()

    def gaps(self) -> Array:
        return where((self.starts >= 0) & (self.offsets >= 0) & (self.sizes > 0), self.starts + self.offsets, -1)

    def means(self, tokens: Array) -> Array:
        """From [tokens, heads, size] to [sequences, heads, size]. One of integers is truncated."""
        wide = DType.INT64 if is_integer(tokens.dtype) else DType.FLOAT
        place = self.sequences.positions.unsqueezed(1) - self.sequences.spread(self.offsets)
        is_inside = ((place >= 0) & (place < self.sequences.spread(self.sizes))).stored().unsqueezed(2)
        zeros, numbers = full((*self.sizes.shape, tokens.shape[2]), 0, wide), self.sequences.numbers
        sums = scatter(zeros, 0, numbers.reshape((numbers.size, 1, 1)), tokens.to(wide), Op.ADD, keep=is_inside)
        return sums / maximum(self.sizes, 1).to(wide).unsqueezed(2)
