"""Scaled dot-product attention, in blocks whose scores stay small.

Every array here has the axes (batch, key head, query head of that group, position, last), or size 1 in their place.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import reduce
from itertools import product
from operator import or_
from typing import NamedTuple

from aclnn.core.dtypes import DType
from aclnn.ir.array import Array, full
from aclnn.ir.formulas import exp, iota, log, maximum, where
from aclnn.ir.graph import Op
from aclnn.ir.structure import integers, matmul

_BLOCK_SCORES = 1 << 21
_MOST_BLOCKS = 64
_LOWEST = -3.4028234663852886e38

_BATCH, _HEAD, _GROUP, _ROW, _LAST = range(5)


class Band(NamedTuple):
    """Query `i` sees the keys from `i - before` to `i + after`. None is no limit."""

    before: int | None = None
    after: int | None = None
    is_from_end: bool = False  # count `i` so that the last query is level with the last key


class Block(NamedTuple):
    batches: range
    heads: range
    rows: range

    def of(self, x: Array) -> Array:
        for axis, kept in zip((_BATCH, _HEAD, _ROW), self, strict=True):
            x = x if x.shape[axis] == 1 else x.sliced(axis, kept.start, kept.stop)
        return x


@dataclass(frozen=True)
class Attention:
    """`keys` and `values` hold one array for all batches, or one for each. So do the lengths."""

    query: Array
    keys: list[Array]
    values: list[Array]
    scale: float
    shift: Array | None
    mask: Array | None  # true hides a key
    band: Band
    query_lengths: tuple[int, ...]
    key_lengths: tuple[int, ...]
    zeroes_masked_rows: bool  # else a row that `mask` hides altogether weighs its keys equally

    def blocks(self) -> Iterator[Block]:
        batches, heads, group, rows, _ = self.query.shape
        row_scores = group * max(*self.key_lengths, 1)
        budget = max(_BLOCK_SCORES, batches * heads * rows * row_scores // _MOST_BLOCKS)
        steps = []
        for size, scores in ((batches, heads * rows * row_scores), (heads, rows * row_scores), (rows, row_scores)):
            parts = -(-size // max(budget // scores, 1))
            steps.append(-(-size // parts))
        if len(self.keys) > 1:
            steps[0] = 1
        cuts = [
            [range(start, min(start + step, size)) for start in range(0, size, step)]
            for size, step in zip((batches, heads, rows), steps, strict=True)
        ]
        return (Block(*ranges) for ranges in product(*cuts))

    def of(self, block: Block) -> tuple[Array, Array]:
        """The result and the log of the softmax's divisor, which are 0 and infinity for a row that sees nothing."""
        query, columns = block.of(self.query), self._columns(block)
        if not columns:
            return full(query.shape, 0, query.dtype), full((*query.shape[:_LAST], 1), math.inf, query.dtype)
        member = block.batches.start if len(self.keys) > 1 else 0
        keys, values = (block._replace(rows=columns).of(arrays[member]) for arrays in (self.keys, self.values))
        scores = matmul(query, keys.moved(_LAST, _ROW)).stored() * self.scale
        if self.shift is not None:
            scores += block.of(self.shift).sliced(_LAST, columns.start, columns.stop)
        outside = list(self._outside(block, columns))
        hidden = outside.copy()
        if self.mask is not None:
            mask = block.of(self.mask).sliced(_LAST, columns.start, columns.stop)
            scores = where(mask, -math.inf if self.zeroes_masked_rows else _LOWEST, scores)
            is_all_masked = reduce(or_, outside, mask).to(DType.UINT8).min(_LAST).to(DType.BOOL)
            hidden.append(mask if self.zeroes_masked_rows else mask & ~is_all_masked.stored())
        if min(lengths := _of_batches(self.query_lengths, block)) < block.rows.stop:
            outside.append(_positions(block.rows, _ROW) >= _by_batch(lengths))
        for is_outside in outside:
            scores = where(is_outside, -math.inf, scores)

        peak = maximum(scores.max(_LAST), _LOWEST)
        weights = exp(scores - peak).stored()
        total = weights.sum(_LAST).stored()
        is_blind = total.equals(0)
        weighted = _weighted(weights, values, reduce(or_, hidden) if hidden else None)
        result = where(is_blind, 0, weighted * where(is_blind, 0, 1 / total).stored())
        return result, where(is_blind, math.inf, peak + log(total))

    def _offsets(self, block: Block) -> list[int]:
        """For each batch, or for all: the key that is level with query 0."""
        if not self.band.is_from_end:
            return [0]
        queries, keys = (_of_batches(lengths, block) for lengths in (self.query_lengths, self.key_lengths))
        return [keys[i % len(keys)] - queries[i % len(queries)] for i in range(max(len(keys), len(queries)))]

    def _columns(self, block: Block) -> range:
        """The keys that any query of the block sees."""
        (before, after, _), offsets = self.band, self._offsets(block)
        start, stop = 0, max(_of_batches(self.key_lengths, block))
        if before is not None:
            start = max(start, block.rows.start + min(offsets) - before)
        if after is not None:
            stop = min(stop, block.rows.stop + max(offsets) + after)
        return range(start, stop)

    def _outside(self, block: Block, columns: range) -> Iterator[Array]:
        """Each side of the band, and the keys' end, that hides anything in this block."""
        row, column = _positions(block.rows, _ROW), _positions(columns, _LAST)
        (before, after, _), offsets = self.band, self._offsets(block)
        if before is not None and columns.start < block.rows[-1] + max(offsets) - before:
            yield column < row + _by_batch([offset - before for offset in offsets])
        if after is not None and columns[-1] > block.rows.start + min(offsets) + after:
            yield column > row + _by_batch([offset + after for offset in offsets])
        if min(lengths := _of_batches(self.key_lengths, block)) < columns.stop:
            yield column >= _by_batch(lengths)


def _weighted(weights: Array, values: Array, is_hidden: Array | None) -> Array:
    """`weights @ values`. A hidden value may be infinite or NaN, which its weight of 0 would not silence."""
    if is_hidden is None:
        return matmul(weights, values)
    if is_hidden.shape[_ROW] == 1:
        return matmul(weights, where(is_hidden.moved(_LAST, _ROW), 0, values))
    return matmul(weights, where(abs(values) < math.inf, values, 0)) + _infinities_seen(values, is_hidden)


def _infinities_seen(values: Array, is_hidden: Array) -> Array:
    """For each query, the sum of those values that it sees and that are not finite.

    Each value is two bits, for infinity and its negative, and NaN is both. With 16 to a word, this costs a small part
    of a second product.
    """
    lanes = math.gcd(values.shape[_LAST], 16)
    shifts = iota((lanes,), 0).to(DType.INT32) * 2
    bits = (~(values < math.inf)).to(DType.INT32) + (~(values > -math.inf)).to(DType.INT32) * 2
    words = (bits.split(_LAST, (values.shape[_LAST] // lanes, lanes)) << shifts).reduce(Op.OR, -1)
    words = words.moved(_ROW, -1).moved(_ROW, _LAST).stored()  # 1 for the queries, then words and keys
    seen = (words & (is_hidden.to(DType.INT32) - 1).stored().unsqueezed(_LAST)).reduce(Op.OR, -1).stored() >> shifts
    sums = where((seen & 2).equals(0), 0, full((), -math.inf, DType.FLOAT))
    return where((seen & 1).equals(0), sums, sums + math.inf).reshape((*seen.shape[:_LAST], values.shape[_LAST]))


def _of_batches(lengths: tuple[int, ...], block: Block) -> list[int]:
    return list(lengths if len(lengths) == 1 else lengths[block.batches.start : block.batches.stop])


def _by_batch(numbers: list[int]) -> Array:
    if len(set(numbers)) == 1:
        return full((), numbers[0], DType.INT64)
    return integers(numbers).reshape((len(numbers), 1, 1, 1, 1))


def _positions(kept: range, axis: int) -> Array:
    return iota(tuple(len(kept) if each == axis else 1 for each in range(5)), axis) + kept.start
