"""Which attention the CPU takes, and with which operands. All have the composite's five axes."""

import math
import struct
from typing import NamedTuple

from aclnn.core.dtypes import DType
from aclnn.core.symbolic.symbols import opaque_call
from aclnn.ir import graph
from aclnn.ir.array import Array, full
from aclnn.ir.composites.attention import Attention, Dropout
from aclnn.ir.composites.attention_gradient import AttentionGradient
from aclnn.ir.composites.attention_scores import BATCH, GROUP, LAST, ROW, Coding, Scores, largest
from aclnn.ir.composites.node import Tuning

_FAR = 1 << 30  # a key's number and its distance from a query fit 32 bits
_FEW_QUERIES, _MANY_KEY_ELEMENTS = 4, 1 << 19


class Sequence(NamedTuple):
    """A row of the operand "sequences". Query `i` sees the keys from `i + first` to before `i + stop`."""

    batch: int  # in the arrays of queries
    query_start: int
    rows: int  # to write, of which the first `queries` see anything
    queries: int
    key_batch: int
    key_start: int
    key_rows: int  # to write
    keys: int
    first: int
    stop: int


class AttentionSettings(NamedTuple):
    names: tuple[str, ...]  # of the operands and the results
    zeroes_masked_rows: bool
    most_rows: int  # of any sequence
    most_keys: int
    page_size: int


def offer_attention(node: Attention) -> Tuning | None:
    scores = node.scores
    if node.narrowing is not None or len(node.values) > 1:
        return None
    few_queries = scores.query.shape[GROUP] * scores.query.shape[ROW] <= _FEW_QUERIES
    if few_queries and not scores.is_gathered and scores.keys[0].size > _MANY_KEY_ELEMENTS:
        return None  # most lanes would idle, and the lowering's dot products keep up with memory
    values = _decoded(scores, node.values[0], node.coding)
    results = ("result", "peak", "total")[: len(node.kinds())]
    return _tuning(scores, values, node.dropout, {} if node.sink is None else {"sink": node.sink}, results)


def offer_gradient(node: AttentionGradient) -> Tuning | None:
    if node.scores.pages or node.scores.rotary or node.scores.coding or node.sink is not None:
        return None
    more = {"gradient": node.gradient, "mean": node.mean(), "peak": node.peak, "total": node.total}
    return _tuning(node.scores, node.values, node.dropout, more, ("of_query", "of_keys", "of_values"))


def _decoded(scores: Scores, x: Array, coding: Coding | None) -> Array | None:
    """Nothing, unless it is an elementwise function with a key in each row."""
    if x.rank != 5 or (scores.pages and x.shape[ROW] != scores.pages.size):
        return None
    if coding is None:
        return x
    for part in (each for each in (coding.scale, coding.offset) if each is not None):
        lies_elsewhere = (scores.pages or scores.packs_keys) and not coding.is_paged
        if part.rank != 5 or part.shape[LAST] not in (1, x.shape[LAST]):
            return None
        if any(
            part.shape[axis] != 1 and (lies_elsewhere or part.shape[axis] != x.shape[axis]) for axis in (BATCH, ROW)
        ):
            return None
    return coding.decoded(x, lambda whole: whole)


def _tuning(
    scores: Scores, values: Array | None, dropout: Dropout | None, more: dict[str, Array], results: tuple[str, ...]
) -> Tuning | None:
    if scores.tree is not None or len(scores.keys) > 1:
        return None
    numbers = {"query": scores.query, "keys": _decoded(scores, scores.keys[0], scores.coding), "values": values, **more}
    if scores.rotary:
        numbers |= {"rotary_query": scores.rotary.query, "rotary_keys": _decoded(scores, scores.rotary.keys, None)}
    if scores.shift is not None:
        numbers["shift"] = scores.shift
    operands = {name: x.to(DType.FLOAT) for name, x in numbers.items() if x is not None and x.size}
    if len(operands) < len(numbers):
        return None
    operands["scale"] = full((), scores.scale, DType.FLOAT)
    if scores.mask is not None:
        operands["masked"] = scores.mask
    if dropout:
        operands |= {"dropped": ~dropout.keeps, "share": full((), dropout.share, DType.FLOAT)}
    if scores.pages:
        operands["pages"] = scores.pages.table.to(DType.INT64)
    operands["sequences"] = _sequences(scores)
    most_queries, most_keys = largest(scores.query_lengths), largest(scores.key_lengths)
    if not _holds(scores, operands, most_queries, most_keys):
        return None
    most_rows = most_queries if scores.packs_queries else scores.query.shape[ROW]
    page_size = scores.pages.size if scores.pages else 0
    settings = AttentionSettings((*operands, *results), scores.zeroes_masked_rows, most_rows, most_keys, page_size)
    return Tuning(tuple(x.reshape(x.shape + (1,) * (5 - x.rank)).node for x in operands.values()), settings)


def _count(scores: Scores) -> int:
    return len(scores.query_lengths) if scores.packs_queries else scores.query.shape[BATCH]


def _total(*numbers: int) -> int:
    return sum(numbers)


def _holds(scores: Scores, operands: dict[str, Array], queries: int, keys: int) -> bool:
    """Whether the arrays reach as far as the lengths. The lowering clamps its reads where they do not."""
    count, rows = _count(scores), scores.query.shape[ROW]
    packed = [opaque_call(_total, *x) * (count // len(x)) for x in (scores.query_lengths, scores.key_lengths)]
    if scores.pages:
        needs = dict.fromkeys(("rotary_keys", "values"), scores.keys[0].shape[:1])
        needs["pages"] = count, -(-keys // scores.pages.size)
    else:
        places = (1, 1, 1, packed[1]) if scores.packs_keys else (count, 1, 1, keys)
        needs = dict.fromkeys(("keys", "rotary_keys", "values"), places)
    needs |= dict.fromkeys(("masked", "shift", "dropped"), (count, 1, 1, queries, keys))
    sizes = (zip(operands[name].shape, needs[name], strict=False) for name in needs if name in operands)
    fits = all(size == 1 or size >= needed for pairs in sizes for size, needed in pairs)
    return fits and (packed[0] if scores.packs_queries else queries) <= rows and max(rows, keys) < _FAR // 2


def _sequences(scores: Scores) -> Array:
    count, (before, after, is_from_end) = _count(scores), scores.band
    lengths = (length for each in (scores.query_lengths, scores.key_lengths) for length in each * (count // len(each)))
    reach = (math.inf if side is None else side for side in (before, after))
    sizes = scores.query.shape[ROW], scores.keys[0].shape[ROW]
    table = opaque_call(_table, *sizes, *reach, is_from_end, scores.packs_queries, scores.packs_keys, *lengths)
    shape = count + (scores.packs_queries or scores.packs_keys), len(Sequence._fields)
    return Array(graph.Strided(DType.INT64, shape, graph.Table(table), (shape[1], 1)))


def _table(*numbers: int) -> bytes:
    """Where anything is packed, one more sequence holds the rows past all the others."""
    rows, key_rows, before, after, is_from_end, packs_queries, packs_keys, *lengths = numbers
    before, after = (max(-_FAR, min(side, _FAR)) for side in (before, after))
    words: list[int] = []
    query_start = key_start = 0
    for batch, (queries, keys) in enumerate(zip(lengths, lengths[len(lengths) // 2 :], strict=False)):
        level = (keys - queries) * is_from_end
        of_queries = (0, query_start, queries) if packs_queries else (batch, 0, rows)
        of_keys = (0, key_start, keys) if packs_keys else (batch, 0, key_rows)
        words += Sequence(*of_queries, queries, *of_keys, keys, level - before, level + after + 1)
        query_start, key_start = query_start + queries, key_start + keys
    if packs_queries or packs_keys:
        rest = (rows - query_start) * packs_queries, (key_rows - key_start) * packs_keys
        words += Sequence(0, query_start, rest[0], 0, 0, key_start, rest[1], 0, 0, 0)
    return struct.pack(f"{len(words)}q", *words)
