"""Attention over sequences that lie end to end or in pages, in tiles that gather what they read.

Each sequence's queries are cut into strips, and each strip has the window of keys that it sees. Strips of about one
size make a tile. So the work follows the actual lengths, and the graph does not grow with the number of sequences.
The lengths reach it only through one table, which spares a template from any guard on a single length.
"""

import math
import struct
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import reduce
from operator import add, or_
from typing import NamedTuple

from aclnn.core.dtypes import DType
from aclnn.core.spec import resized
from aclnn.core.symbolic.symbols import opaque, opaque_call
from aclnn.ir import graph
from aclnn.ir.array import Array, apply
from aclnn.ir.composites.attention_scores import BATCH, LAST, ROW, Coding, Scores
from aclnn.ir.formulas import iota, maximum, minimum
from aclnn.ir.structure import gather

_TILE_ELEMENTS = 1 << 22  # of scores, keys and values
_MOST_TILES = 16  # for sequences that are one strip each
_FREE_ELEMENTS = 1 << 19  # padding that costs less than one more tile
_STRIP_SCORES, _STRIP_ROWS = 1 << 21, 256
_NO_LIMIT = 1 << 62
_WORD = struct.Struct("q")
_TILE_WORDS = 4  # its first strip, their count, its rows and its columns


class _Strip(NamedTuple):
    """Places count within the sequence."""

    rows: int
    columns: int
    batch: int
    first_row: int
    first_column: int
    level: int  # the key that is level with query 0
    query_start: int  # where the sequence lies among packed ones
    key_start: int
    tree_start: int
    tree_width: int


class _Job(NamedTuple):
    """The numbers of `Scores`, but for its lengths."""

    rows: int  # of the query's array
    heads: int
    group: int
    key_elements: int  # for each key, with its value
    before: int
    after: int
    is_from_end: bool
    packs_queries: bool
    packs_keys: bool


def _strips(job: _Job, query_lengths: Sequence[int], key_lengths: Sequence[int]) -> Iterator[_Strip]:
    rows, heads, group, _, before, after, is_from_end, packs_queries, packs_keys = job
    fewest_rows = min(-(-_STRIP_ROWS // group), _STRIP_ROWS // 2)  # so that gathering the keys stays the lesser work
    query_start = key_start = tree_start = 0
    for batch, (queries, keys) in enumerate(zip(query_lengths, key_lengths, strict=True)):
        level, width = (keys - queries) * is_from_end, queries if packs_queries else rows
        step = max(min(_STRIP_SCORES // (heads * keys or 1), _STRIP_ROWS), fewest_rows) if queries > 1 else 1
        for row in range(0, queries, step):
            end = min(row + step, queries)
            start, stop = max(row + level - before, 0), min(end + level + after, keys)
            if start < stop:
                yield _Strip(
                    end - row, stop - start, batch, row, start, level, query_start, key_start, tree_start, width
                )
        query_start += queries * packs_queries
        key_start += keys * packs_keys
        tree_start += width * width


def _shapes(job: _Job, strips: Sequence[_Strip], budget: int) -> list[list[int]]:
    """The words of each tile. It takes strips while it stays in its budget, and at most a third of it is padding."""
    tiles: list[list[int]] = []
    needed = 0
    for number, (rows, columns, *_) in enumerate(strips):
        own = columns * (rows * job.heads + job.key_elements)
        if tiles:
            first, count, most_rows, most_columns = tiles[-1]
            most_columns = max(most_columns, columns)
            padded = (count + 1) * most_columns * (most_rows * job.heads + job.key_elements)
            if padded <= min(budget, (needed + own) * 3 // 2 + _FREE_ELEMENTS):
                tiles[-1], needed = [first, count + 1, most_rows, most_columns], needed + own
                continue
        tiles.append([number, 1, rows, columns])
        needed = own
    return tiles


def _schedule(*numbers: int) -> bytes:
    """Words: the count of tiles, the tiles, each query's place among their rows, and the strips.

    Place 0 is for a query that sees nothing. The numbers are a `_Job`, the queries' lengths and the keys'.
    """
    job, lengths = _Job._make(numbers[: len(_Job._fields)]), numbers[len(_Job._fields) :]
    query_lengths, key_lengths = lengths[: len(lengths) // 2], lengths[len(lengths) // 2 :]
    strips = sorted(_strips(job, query_lengths, key_lengths), reverse=True)
    tiles = _shapes(job, strips, max(_TILE_ELEMENTS, sum(key_lengths) * job.key_elements // _MOST_TILES))
    places, place = [0] * (job.rows * (1 if job.packs_queries else len(query_lengths))), 1
    for first, count, rows, _ in tiles:
        for strip in strips[first : first + count]:
            start = strip.first_row + (strip.query_start if job.packs_queries else strip.batch * job.rows)
            places[start : start + strip.rows] = range(place, place + strip.rows)
            place += rows
    words = [len(tiles), *(word for tile in tiles for word in tile), *places, *(w for strip in strips for w in strip)]
    return struct.pack(f"{len(words)}q", *words)


@opaque
def _word(schedule: bytes, number: int) -> int:
    word: int = _WORD.unpack_from(schedule, number * _WORD.size)[0]
    return word


@opaque
def _bounded(reach: int | None) -> int:
    return _NO_LIMIT if reach is None else max(-_NO_LIMIT, min(reach, _NO_LIMIT))


class Tile:
    """Its axis of batches counts strips. Padding repeats a strip's last row and column, so nothing else is read."""

    def __init__(self, scores: Scores, strips: Array, rows: int, columns: int, copies: dict[graph.Node, Array]) -> None:
        self._scores, self._copies = scores, copies
        fields = (strips.sliced(1, place, place + 1).split(1, (1, 1, 1, 1)) for place in range(len(_Strip._fields)))
        self._strips = own = dict(zip(_Strip._fields, fields, strict=True))
        row, column = (iota(resized((1,) * 5, axis, size), axis) for axis, size in ((ROW, rows), (LAST, columns)))
        self._row = own["first_row"] + minimum(row, own["rows"] - 1)
        self._column = own["first_column"] + minimum(column, own["columns"] - 1)
        self._is_padding = column >= own["columns"]
        self._key = self._column.moved(LAST, ROW)
        self._page = None
        if scores.pages is not None:
            table = scores.pages.table.split(1, (1, 1, scores.pages.table.shape[1], 1))
            page = self._picked(table, {BATCH: own["batch"], ROW: self._key / scores.pages.size})
            self._page = page.to(DType.INT64).stored()

    def of_queries(self, x: Array) -> Array:
        if self._scores.packs_queries:
            return self._picked(x, {ROW: self._strips["query_start"] + self._row})
        return self._picked(x, {BATCH: self._strips["batch"], ROW: self._row})

    def of_scores(self, x: Array) -> Array:
        return self._picked(x, {BATCH: self._strips["batch"], ROW: self._row, LAST: self._column})

    def of_keys(self, members: Sequence[Array], coding: Coding | None = None) -> Array:
        (x,) = members
        if self._page is not None:
            x = self._of_pages(x)
        elif self._scores.packs_keys:
            x = self._picked(x, {ROW: self._strips["key_start"] + self._key}).stored()
        else:
            x = self._of_places(x)
        return (
            x.to(DType.FLOAT)
            if coding is None
            else coding.decoded(x, self._of_pages if coding.is_paged else self._of_places)
        )

    def outside(self) -> list[Array]:
        """Where the keys' end, each side of the band and the tree hide keys."""
        own, band, tree = self._strips, self._scores.band, self._scores.tree
        ahead, hidden = self._column - own["level"] - self._row, [self._is_padding]
        if self._row.shape[ROW] > 1:  # a single row's window is just what it sees
            hidden += [] if band.before is None else [ahead < -_bounded(band.before)]
            hidden += [] if band.after is None else [ahead > _bounded(band.after)]
        if tree is not None:
            draft = self._column - own["level"]
            place = own["tree_start"] + self._row * own["tree_width"] + draft
            hidden.append((draft >= 0) & gather(tree.reshape((tree.size, 1, 1, 1, 1)), 0, place).to(DType.BOOL))
        return [reduce(or_, hidden).stored()]

    def _of_places(self, x: Array) -> Array:
        return self._picked(x, {BATCH: self._strips["batch"], ROW: self._key}).stored()

    def _of_pages(self, x: Array) -> Array:
        assert self._page is not None and self._scores.pages is not None
        places, axis, rest = {BATCH: self._page}, ROW, self._scores.pages.size
        while rest > 1:
            rest //= x.shape[axis]
            places[axis] = apply(graph.Op.FMOD, self._key / rest, x.shape[axis])
            axis += 1
        rows = self._picked(x, places).stored()
        return rows.reshape((*rows.shape[:LAST], math.prod(rows.shape[LAST:])))

    def _picked(self, x: Array, places: Mapping[int, Array]) -> Array:
        """`x` at these places, which are clamped, along several axes at once. An axis of size 1 broadcasts."""
        node = x.node
        if not (places := {axis: place for axis, place in places.items() if x.shape[axis] > 1}):
            return x
        if isinstance(node, graph.Number):
            return Array(replace(node, shape=tuple(1 if axis in places else n for axis, n in enumerate(x.shape))))
        if isinstance(node, graph.Map):  # computed only for what is picked
            operands = [self._picked(Array(operand), places) for operand in node.operands]
            shape = tuple(map(max, zip(*(operand.shape for operand in operands), strict=True)))
            return Array(replace(node, shape=shape, operands=tuple(x.broadcast_to(shape).node for x in operands)))
        if not isinstance(node, graph.Strided):
            return self._picked(self._copies.setdefault(node, x.stored()), places)
        return _looked_up(node, places)


def _looked_up(node: graph.Strided, places: Mapping[int, Array]) -> Array:
    """The axes become one that spans just their memory, so that a single gather serves."""
    reaches = [(node.shape[axis] - 1) * node.strides[axis] for axis in places]
    back, first = -sum(min(reach, 0) for reach in reaches), min(places)
    steps = (minimum(maximum(x, 0), node.shape[axis] - 1) * node.strides[axis] for axis, x in places.items())
    offsets = (reduce(add, steps) + back).stored()
    shape = tuple(1 if axis in places else size for axis, size in enumerate(node.shape))
    span = resized(shape, first, sum(map(abs, reaches)) + 1)
    table = replace(node, shape=span, strides=resized(node.strides, first, 1), start=node.start - back)
    return gather(Array(table), first, offsets.reshape(offsets.shape + (1,) * (len(shape) - offsets.rank)))


def tiled(scores: Scores, value_size: int) -> tuple[list[Tile], Array]:
    """The tiles; and by batch and query, its place among all their rows, counted from 1, or 0 if it sees nothing."""
    batches, heads, group, rows, size = scores.query.shape
    count = len(scores.query_lengths) if scores.packs_queries else batches
    before, after, is_from_end = scores.band
    reach = _bounded(before), _bounded(after), is_from_end
    job = _Job(rows, heads * group, group, heads * (size + value_size), *reach, scores.packs_queries, scores.packs_keys)
    lengths = (each * (count // len(each)) for each in (scores.query_lengths, scores.key_lengths))
    schedule = opaque_call(_schedule, *job, *(length for each in lengths for length in each))
    table, tiles = graph.Table(schedule), []
    copies: dict[graph.Node, Array] = {}

    def words(start: int, outer: int, inner: int) -> Array:
        return Array(graph.Strided(DType.INT64, (outer, inner), table, (inner, 1), start))

    heading, width = 1 + _TILE_WORDS * _word(schedule, 0), len(_Strip._fields)
    for start in range(1, heading, _TILE_WORDS):
        first, strips, most_rows, most_columns = (_word(schedule, start + place) for place in range(_TILE_WORDS))
        own = words(heading + batches * rows + first * width, strips, width)
        tiles.append(Tile(scores, own, most_rows, most_columns, copies))
    return tiles, words(heading, batches, rows)
