"""Sequences that lie one after another, and whose lengths only the device knows."""

from typing import NamedTuple

from aclnn.ir.array import Array
from aclnn.ir.formulas import iota, maximum, minimum
from aclnn.ir.graph import Op
from aclnn.ir.structure import padded, take
from aclnn.ops.indexing.places import owners
from aclnn.ops.terms import DType


class Sequences(NamedTuple):
    """INT64 vectors, none of them empty. Whatever the data, no length is negative and no two sequences overlap."""

    starts: Array
    lengths: Array

    @classmethod
    def of_lengths(cls, lengths: Array) -> "Sequences":
        lengths = maximum(lengths.to(DType.INT64), 0).stored()
        return cls((lengths.scan(Op.ADD, 0) - lengths).stored(), lengths)

    @classmethod
    def of_ends(cls, ends: Array) -> "Sequences":
        """From the running sums of the lengths."""
        ends = maximum(ends.to(DType.INT64), 0).scan(Op.MAXIMUM, 0).stored()
        starts = padded(ends, 0, 1, 0).sliced(0, 0, -1).stored()
        return cls(starts, (ends - starts).stored())

    def tokens(self, count: int) -> "Tokens":
        numbers = owners(minimum(self.starts + self.lengths, count), count)
        positions = (iota((count,), 0) - take(self.starts, 0, numbers)).stored()
        return Tokens(minimum(numbers, self.starts.size - 1).stored(), positions, (numbers < self.starts.size).stored())


class Tokens(NamedTuple):
    """For each token: its sequence, its place there, and whether it has one at all."""

    owners: Array
    positions: Array
    is_real: Array

    def of_owners(self, x: Array) -> Array:
        return take(x, 0, self.owners)


def with_rank(x: Array, rank: int) -> Array:
    """More axes of size 1 at the end."""
    return x.reshape(x.shape + (1,) * (rank - x.rank))
