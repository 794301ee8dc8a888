"""The values of native sparse attention, over compressed keys and over selected ones."""

import math
from collections.abc import Callable
from typing import NamedTuple

from aclnn.ir.array import Array, full
from aclnn.ir.composites.attention_gradient import AttentionGradient, at_once
from aclnn.ir.composites.attention_scores import GROUP, LAST, LOWEST, ROW, Band, Scores
from aclnn.ir.composites.blocks import Span
from aclnn.ir.composites.sorting import TopK
from aclnn.ir.formulas import exp, iota, maximum, where
from aclnn.ir.graph import Op
from aclnn.ir.structure import concatenate, integers, matmul, scatter, take
from aclnn.ops.attention.sequences import with_rank
from aclnn.ops.attention.sparse import block_positions
from aclnn.ops.attention.sparse_layouts import Reach, in_blocks
from aclnn.ops.terms import DType


class Job(NamedTuple):
    """The query is [T, N, D]. Keys and values end in the axes (key head, D)."""

    query: Array
    key: Array
    value: Array
    reach: Reach
    scale: float

    def grouped(self, x: Array, some: Span) -> Array:
        """Some of [T, N, ...], with the axes of attention's scores: each query is a batch."""
        heads = self.key.shape[-2]
        return x.sliced(0, *some).split(1, (heads, x.shape[1] // heads, 1))

    def cost(self, keys: int) -> int:
        return keys * (self.key.shape[-2] * (self.key.shape[-1] + self.value.shape[-1]) + 2 * self.query.shape[1])

    def rows(self, owners: Array, positions: Array) -> list[Array]:
        """The keys and the values, from places with four axes."""
        heads = iota((1, self.key.shape[-2], 1, 1), 1)
        return [self.reach.rows(x, owners, positions, heads) for x in (self.key, self.value)]

    def of_owners(self, some: Span) -> list[Array]:
        return [with_rank(x.sliced(0, *some), 4) for x in (self.reach.owners, self.reach.seen)]


def _selection(job: Job, indices: Array, size: int, some: Span) -> tuple[Scores, Array, Array]:
    """Also the values, and the keys' positions, which are negative for those that do not count."""
    (owners, seen), positions = job.of_owners(some), block_positions(indices.sliced(0, *some), size).unsqueezed(2)
    keys, values = job.rows(owners, positions)
    positions = where(positions < seen, positions, -1).stored()
    rules = job.scale, None, (positions < 0).unsqueezed(ROW), Band(), (1,), (positions.shape[-1],), True
    return Scores(job.grouped(job.query, some), (keys,), *rules), values, positions


def _by_head(x: Array) -> Array:
    return x.stored().reshape((x.shape[0], x.shape[1] * x.shape[GROUP], x.shape[-1]))


def _attended(
    job: Job, some: Span, rows: list[Array], is_seen: Array, is_masked: Array | None, dtype: DType
) -> tuple[Array, Array]:
    """The result beside its two statistics; and the weights, which are rounded to `dtype` once they sum to 1."""
    keys, values = (x.squeezed(GROUP).to(DType.FLOAT) for x in rows)
    query = job.grouped(job.query, some).squeezed(ROW).to(DType.FLOAT)
    scores = matmul(query, keys.moved(2, 3)).stored() * job.scale
    scores = where(is_seen, scores if is_masked is None else where(is_masked, LOWEST, scores), -math.inf).stored()
    peak = maximum(scores.max(3), LOWEST).stored()
    weights = exp(scores - peak).stored()
    total = weights.sum(3).stored()
    weights = where(total.equals(0), 0, weights / total).rounded(dtype).stored()
    return concatenate([matmul(weights, where(is_seen.moved(3, 2), values, 0)), peak, total], 3).stored(), weights


def selected(job: Job, indices: Array, size: int) -> Array:
    """By query and head: the result, the highest score and the sum. `indices` name blocks for each key head."""

    def attended(some: Span) -> Array:
        scores, values, positions = _selection(job, indices, size, some)
        return _by_head(_attended(job, some, [scores.keys[0], values], positions >= 0, None, job.query.dtype)[0])

    return in_blocks(job.query.shape[0], job.cost(indices.shape[2] * size), attended)


def selected_gradients(job: Job, indices: Array, size: int, saved: list[Array]) -> tuple[Array, Array]:
    """The query's, and those of the packed keys and values side by side. `saved` is as AttentionGradient takes it."""
    count, heads, width = *job.key.shape[:2], job.key.shape[2] + job.value.shape[2]
    sums = zeros = full((count * heads, 1, 1, 1, width), 0, DType.FLOAT)

    def of_query(some: Span) -> Array:
        nonlocal sums
        scores, values, positions = _selection(job, indices, size, some)
        dy, result, peak, total = (job.grouped(x, some) for x in saved)
        own, *shares = AttentionGradient(scores, values, dy, result, peak, maximum(total, 1e-30)).results()
        (tokens,) = job.reach.places(job.of_owners(some)[0], positions, 0)
        places = (tokens * heads + iota((1, heads, 1, 1), 1)).stored().reshape((positions.size, 1, 1, 1, 1))
        terms = concatenate(shares, LAST).stored().reshape((*places.shape[:LAST], width))
        added = scatter(zeros, 0, places, terms, Op.ADD, keep=positions.reshape(places.shape) >= 0).stored()
        own, sums = at_once([own, sums + added])
        return _by_head(own)

    of_queries = in_blocks(job.query.shape[0], 3 * job.cost(indices.shape[2] * size), of_query)
    return of_queries, sums.reshape((count, heads, width))


class Choice(NamedTuple):
    """How the weights of compressed keys choose blocks of the original ones."""

    per_block: int  # strides in a block that may be chosen
    per_window: int  # strides in a window of the compression
    kept: int
    blocks: Array  # for each query, how many it may choose from
    most_blocks: int
    is_forced: Callable[[Span, Array], Array] | None  # from the blocks' numbers, which have four axes


def compressed(job: Job, longest: int, is_masked: Callable[[Span, Array], Array] | None, choice: Choice) -> list[Array]:
    """As `selected`, over all keys; and the blocks that each key head chooses."""
    positions, (count, heads, _) = iota((1, 1, 1, longest), 3), job.query.shape
    width = heads * (job.value.shape[-1] + 2)

    def attended(some: Span) -> Array:
        owners, seen = job.of_owners(some)
        mask = is_masked(some, positions) if is_masked else None
        results, weights = _attended(job, some, job.rows(owners, positions), positions < seen, mask, DType.FLOAT)
        parts = results, _chosen(weights.sum(2), some, choice).stored()
        return concatenate([x.reshape((some.size, x.size // some.size)).reinterpreted(DType.INT32) for x in parts], 1)

    rows = in_blocks(count, job.cost(longest), attended)
    results = rows.sliced(1, 0, width).split(1, (heads, width // heads)).reinterpreted(DType.FLOAT)
    return [results, rows.sliced(1, width, None)]


def _chosen(weights: Array, some: Span, choice: Choice) -> Array:
    """A compressed key counts for a block once for each stride that the two share."""
    span = choice.per_block + choice.per_window - 1
    times = integers([min(back + 1, span - back, choice.per_window, choice.per_block) for back in range(span)])
    places = (iota((choice.most_blocks, 1), 0) + 1) * choice.per_block - iota((1, span), 1)
    terms = where((places >= 0) & (places < weights.shape[3]), take(weights.stored(), 3, places), 0)
    scores, blocks = (terms * times.to(DType.FLOAT)).sum(4).squeezed(4), iota((1, 1, 1, choice.most_blocks), 3)
    if choice.is_forced:
        scores = where(choice.is_forced(some, blocks), math.inf, scores)
    scores = where(blocks < with_rank(choice.blocks.sliced(0, *some), 4), scores, -math.inf).stored()
    return TopK(scores, 3, True, choice.kept).results()[1].to(DType.INT32)
