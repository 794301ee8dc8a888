"""Sequences that lie one after another in a tensor, as padded batches for attention, and back.

Sequences of about one length share a batch, so neither the graph nor the padding grows with their count.
"""

import math
from collections.abc import Iterable, Sequence
from itertools import accumulate
from typing import NamedTuple

from aclnn.core.dtypes import DType
from aclnn.core.spec import resized
from aclnn.ir.array import Array, full
from aclnn.ir.composites.attention_scores import BATCH, GROUP, HEAD, LAST, ROW, by_batch
from aclnn.ir.formulas import iota, minimum, where
from aclnn.ir.structure import concatenate, scatter, take

_MOST_BATCHES = 16
_SHORT = 16  # sequences up to this length are all alike


class Member(NamedTuple):
    """A sequence. Each start is the sum over those before it."""

    number: int
    queries: int
    keys: int
    query_start: int
    key_start: int
    score_start: int  # for one head


def members_of(queries: Sequence[int], keys: Sequence[int]) -> list[Member]:
    scores = [rows * columns for rows, columns in zip(queries, keys, strict=True)]
    starts = (accumulate(each, initial=0) for each in (queries, keys, scores))
    return [Member(*each) for each in zip(range(len(queries)), queries, keys, *starts, strict=False)]


def batched(members: Sequence[Member]) -> list[list[Member]]:
    """As finely as the limit allows: by equal lengths, else by those within a factor of 1.4, of 2, of 4 and so on."""
    coarseness = 0
    while True:
        batches: dict[tuple[int, int], list[Member]] = {}
        for each in members:
            batches.setdefault((_grade(each.queries, coarseness), _grade(each.keys, coarseness)), []).append(each)
        if len(batches) <= _MOST_BATCHES:
            return list(batches.values())
        coarseness = 2 * coarseness or 1


def _grade(length: int, coarseness: int) -> int:
    return (max(length, _SHORT) ** 2 - 1).bit_length() // coarseness if coarseness else length


class Places(NamedTuple):
    """Where each element of a batch lies among the packed ones. Padding repeats its own sequence's last."""

    numbers: Array
    is_real: Array

    def read(self, packed: Array) -> Array:
        return take(packed.reshape((packed.size,)), 0, self.numbers)


class Batch:
    """Its arrays have the axes of attention's scores. No member is without queries or keys."""

    def __init__(self, members: Sequence[Member], heads: int, key_heads: int) -> None:
        self.members, self._heads, self._key_heads = members, heads, key_heads
        self.queries, self.keys = tuple(each.queries for each in members), tuple(each.keys for each in members)
        self.rows, self.columns = max(self.queries), max(self.keys)
        self._row, self._has_row = _counted(self.queries, ROW)
        self._column, self._has_column = _counted(self.keys, LAST)

    def each(self, field: str) -> Array:
        return by_batch([getattr(member, field) for member in self.members])

    def query_places(self) -> Places:
        return Places(self.each("query_start") + self._row, self._has_row)

    def key_places(self) -> Places:
        """Along the axis of the rows."""
        return Places((self.each("key_start") + self._column).moved(LAST, ROW), self._has_column.moved(LAST, ROW))

    def statistic_places(self, *, is_by_token: bool) -> Places:
        """One for each query and head. Unless `is_by_token`, each sequence has all of one head before the next."""
        if is_by_token:
            return Places(self.query_places().numbers * self._heads + self._head(), self._has_row)
        return Places(self._by_head("query_start", self.each("queries")) + self._row, self._has_row)

    def column_places(self) -> Places:
        """One for each head and key."""
        return Places(self._by_head("key_start", self.each("keys")) + self._column, self._has_column)

    def score_places(self) -> Places:
        first = self._by_head("score_start", self.each("queries") * self.each("keys")) + self._row * self.each("keys")
        return Places(first + self._column, self._has_row & self._has_column)

    def diagonal_places(self, width: int) -> Places:
        """In a matrix of all queries by all keys."""
        numbers = self.query_places().numbers * width + self.each("key_start") + self._column
        return Places(numbers, self._has_row & self._has_column)

    def of_queries(self, x: Array) -> Array:
        """From the axes (T, N, D)."""
        return self._rows_at(x, self.query_places())

    def of_keys(self, x: Array) -> Array:
        return self._rows_at(x, self.key_places())

    def _rows_at(self, x: Array, places: Places) -> Array:
        x = x.split(1, (self._key_heads, x.shape[1] // self._key_heads))
        return take(x, 0, places.numbers.squeezed((HEAD, GROUP, LAST))).moved(1, ROW).stored()

    def _head(self) -> Array:
        group = self._heads // self._key_heads
        return iota((1, self._key_heads, 1, 1, 1), HEAD) * group + iota((1, 1, group, 1, 1), GROUP)

    def _by_head(self, start: str, size: Array) -> Array:
        return self.each(start) * self._heads + self._head() * size


def _counted(lengths: Sequence[int], axis: int) -> tuple[Array, Array]:
    position = iota(resized(resized((1,) * 5, BATCH, len(lengths)), axis, max(lengths)), axis)
    return minimum(position, by_batch(lengths) - 1), position < by_batch(lengths)


def packed_rows(parts: Iterable[tuple[Places, Array]], shape: Sequence[int]) -> Array:
    """The axes (T, N, D) from each batch's rows. A token of no batch has zeros."""
    rows = [(places, x.moved(ROW, 1).reshape((x.shape[BATCH] * x.shape[ROW], *shape[1:]))) for places, x in parts]
    return _packed(rows, shape)


def packed_elements(parts: Iterable[tuple[Places, Array]], shape: Sequence[int]) -> Array:
    return _packed([(places, x.reshape((x.size,))) for places, x in parts], (math.prod(shape),)).reshape(shape)


def _packed(parts: Sequence[tuple[Places, Array]], shape: Sequence[int]) -> Array:
    """Only the numbers of the rows are scattered, which is serial. Those of the padding go to one place too many."""
    count = shape[0]
    if not parts:
        return full(tuple(shape), 0, DType.FLOAT)
    rows = concatenate([*(x for _, x in parts), full((1, *shape[1:]), 0, DType.FLOAT)], 0).stored()
    targets = concatenate([where(at.is_real, at.numbers, count).reshape(x.shape[:1]) for at, x in parts], 0)
    sources = scatter(full((count + 1,), targets.size, DType.INT64), 0, targets.stored(), iota(targets.shape, 0))
    return take(rows, 0, sources.stored().sliced(0, 0, count))
