"""The scores of attention, in blocks that stay small and leave out the keys that none of their queries sees.

Every array here has the axes (batch, key head, query head of that group, position, last), or size 1 in their place.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import reduce
from itertools import product
from operator import or_
from typing import NamedTuple, Protocol

from aclnn.core.dtypes import DType
from aclnn.core.spec import Shape, resized
from aclnn.core.symbolic.symbols import opaque_call
from aclnn.ir.array import Array, full
from aclnn.ir.composites.blocks import MOST_BLOCKS, Span, spans
from aclnn.ir.formulas import iota, where
from aclnn.ir.structure import integers, matmul

LOWEST = -3.4028234663852886e38
BATCH, HEAD, GROUP, ROW, LAST = range(5)

_BLOCK_SCORES = 1 << 21
_SCORES_PER_QUERY = 64  # in a block, for each of the whole job's queries: so memory grows only as the length does
_STRIP_ROWS, _MOST_STRIPS = 256, 8  # of a triangle, each of which ends at its own last key


class Band(NamedTuple):
    """Query `i` sees the keys from `i - before` to `i + after`. None is no limit."""

    before: int | None = None
    after: int | None = None
    is_from_end: bool = False  # count `i` so that the last query is level with the last key


class Pages(NamedTuple):
    """Key `i` of batch `b` is in the page `table[b, i // size]`, at the place `i % size`.

    A paged array has pages for its batches. Its position may be several axes, and so may its last. The table is an
    integer matrix, whose entries are clamped, and are read only up to each batch's length.
    """

    table: Array
    size: int


class Coding(NamedTuple):
    """Stored numbers stand for `(number + offset) * scale`. A last axis shorter than theirs counts groups of them."""

    scale: Array
    offset: Array | None = None
    is_paged: bool = False  # else these go by batch and position, wherever the numbers lie

    def decoded(self, numbers: Array, part_of: Callable[[Array], Array]) -> Array:
        x, scale = numbers.to(DType.FLOAT), part_of(self.scale).to(DType.FLOAT)
        if self.offset is not None:
            x += part_of(self.offset).to(DType.FLOAT)
        if (groups := scale.shape[LAST]) in (1, x.shape[LAST]):
            return x * scale
        return (x.split(LAST, (groups, x.shape[LAST] // groups)) * scale.unsqueezed(-1)).reshape(x.shape)


class Rotary(NamedTuple):
    """More of each query and key, in arrays of their own."""

    query: Array
    keys: Array


class Part(Protocol):
    """Some queries, and the keys that they see."""

    def of_queries(self, x: Array) -> Array: ...

    def of_scores(self, x: Array) -> Array: ...

    def of_keys(self, members: Sequence[Array], coding: Coding | None = None) -> Array:
        """In FLOAT."""


class Block(NamedTuple):
    batches: Span
    heads: Span
    rows: Span
    columns: Span  # the keys that any of its queries sees

    @property
    def corner(self) -> Shape:
        return self.batches.start, self.heads.start, 0, self.rows.start, 0

    def of_queries(self, x: Array) -> Array:
        return _cut(x, {BATCH: self.batches, HEAD: self.heads, ROW: self.rows})

    def of_scores(self, x: Array) -> Array:
        return _cut(self.of_queries(x), {LAST: self.columns})

    def of_keys(self, members: Sequence[Array], coding: Coding | None = None) -> Array:
        x = self._of_places(members[self.batches.start if len(members) > 1 else 0])
        return x.to(DType.FLOAT) if coding is None else coding.decoded(x, self._of_places)

    def _of_places(self, x: Array) -> Array:
        return _cut(x, {BATCH: self.batches, HEAD: self.heads, ROW: self.columns})


@dataclass(frozen=True, eq=False)
class Scores:
    """`scale * query @ keys.T + shift`. `keys` holds one array for all batches, or one for each. So do the lengths."""

    query: Array
    keys: tuple[Array, ...]
    scale: float
    shift: Array | None
    mask: Array | None  # true hides a key
    band: Band
    query_lengths: tuple[int, ...]
    key_lengths: tuple[int, ...]
    zeroes_masked_rows: bool  # else a row that `mask` hides altogether weighs its keys equally
    coding: Coding | None = None  # of the keys
    rotary: Rotary | None = None
    pages: Pages | None = None  # for the keys, their rotary parts and the values
    packs_queries: bool = False  # the batches lie end to end, in an array of one batch; each has its own length
    packs_keys: bool = False
    tree: Array | None = None  # each batch's square mask for its last keys, end to end; the band counts from the end

    @property
    def is_gathered(self) -> bool:
        """Then it has no `blocks`, but the tiles of `attention_tiles`."""
        return self.pages is not None or self.packs_queries or self.packs_keys or self.tree is not None

    def blocks(self) -> Iterator[Block]:
        batches, heads, group, rows, _ = self.query.shape
        row_scores = group * max(largest(self.key_lengths), 1)
        parts = [1, 1, 1]
        if (total := batches * heads * rows * row_scores) > _BLOCK_SCORES:
            is_causal = self.band.after is not None and self.band.after < rows
            strips = min(max(rows // _STRIP_ROWS, 1), _MOST_STRIPS) if is_causal else 1
            sizes, queries = (batches, heads, -(-rows // strips)), batches * heads * group * rows
            budget = max(_BLOCK_SCORES, min(total // MOST_BLOCKS, _SCORES_PER_QUERY * queries))
            for place, size in enumerate(sizes):
                parts[place] = -(-size // max(budget // (math.prod(sizes[place + 1 :]) * row_scores), 1))
            parts[2] *= strips
        if len(self.keys) > 1:
            parts[0] = batches
        for some_batches, some_heads, some_rows in product(*map(spans, (batches, heads, rows), parts)):
            yield Block(some_batches, some_heads, some_rows, self._columns(some_batches, some_rows))

    def of(self, block: Block) -> tuple[Array, Array | None]:
        """In FLOAT, with minus infinity outside the band and the lengths; and where keys are hidden, if anywhere."""
        scores, is_hidden = self.within(block, list(self._outside(block)))
        if smallest(lengths := _of_batches(self.query_lengths, block.batches)) < block.rows.stop:
            scores = where(_positions(block.rows, ROW) >= by_batch(lengths), -math.inf, scores)
        return scores, is_hidden

    def within(self, part: Part, outside: Sequence[Array]) -> tuple[Array, Array | None]:
        """As `of`, given what is outside."""
        query = part.of_queries(self.query).to(DType.FLOAT)
        scores = matmul(query, part.of_keys(self.keys, self.coding).moved(LAST, ROW)).stored()
        if self.rotary is not None:
            query = part.of_queries(self.rotary.query).to(DType.FLOAT)
            scores = (matmul(query, part.of_keys([self.rotary.keys]).moved(LAST, ROW)) + scores).stored()
        scores *= self.scale
        if self.shift is not None:
            scores += part.of_scores(self.shift)
        hidden = list(outside)
        if self.mask is not None:
            mask = part.of_scores(self.mask)
            scores = where(mask, -math.inf if self.zeroes_masked_rows else LOWEST, scores)
            is_all_masked = reduce(or_, outside, mask).to(DType.UINT8).min(LAST).to(DType.BOOL)
            hidden.append(mask if self.zeroes_masked_rows else mask & ~is_all_masked.stored())
        for is_outside in outside:
            scores = where(is_outside, -math.inf, scores)
        return scores, reduce(or_, hidden) if hidden else None

    def _offsets(self, batches: Span) -> list[int]:
        """For each batch, or for all: the key that is level with query 0."""
        if not self.band.is_from_end:
            return [0]
        queries, keys = (_of_batches(lengths, batches) for lengths in (self.query_lengths, self.key_lengths))
        return [keys[i % len(keys)] - queries[i % len(queries)] for i in range(max(len(keys), len(queries)))]

    def _columns(self, batches: Span, rows: Span) -> Span:
        (before, after, _), offsets = self.band, self._offsets(batches)
        start, stop = 0, largest(_of_batches(self.key_lengths, batches))
        if before is not None:
            start = max(start, rows.start + smallest(offsets) - before)
        if after is not None:
            stop = min(stop, rows.stop + largest(offsets) + after)
        return Span(start, stop)

    def _outside(self, block: Block) -> Iterator[Array]:
        """Each side of the band, and the keys' end, that hides anything in this block."""
        batches, _, rows, columns = block
        row, column = _positions(rows, ROW), _positions(columns, LAST)
        (before, after, _), offsets = self.band, self._offsets(batches)
        if before is not None and columns.start < rows.stop - 1 + largest(offsets) - before:
            yield column < row + by_batch([offset - before for offset in offsets])
        if after is not None and columns.stop - 1 > rows.start + smallest(offsets) + after:
            yield column > row + by_batch([offset + after for offset in offsets])
        if smallest(lengths := _of_batches(self.key_lengths, batches)) < columns.stop:
            yield column >= by_batch(lengths)


def largest(numbers: Sequence[int]) -> int:
    """Unlike `max`, this leaves no guard on which of them it is."""
    return numbers[0] if len(numbers) == 1 else opaque_call(max, *numbers)


def smallest(numbers: Sequence[int]) -> int:
    return numbers[0] if len(numbers) == 1 else opaque_call(min, *numbers)


def by_batch(numbers: Sequence[int]) -> Array:
    """From one number for all batches, or one for each."""
    if len(numbers) == 1:
        return full((), numbers[0], DType.INT64)
    return integers(numbers).reshape((len(numbers), 1, 1, 1, 1))


def _cut(x: Array, kept: dict[int, Span]) -> Array:
    for axis, span in kept.items():
        x = x if x.shape[axis] == 1 else x.sliced(axis, *span)
    return x


def _of_batches(lengths: tuple[int, ...], batches: Span) -> tuple[int, ...]:
    return lengths if len(lengths) == 1 else lengths[batches.start : batches.stop]


def _positions(kept: Span, axis: int) -> Array:
    return iota(resized((1,) * 5, axis, kept.size), axis) + kept.start
