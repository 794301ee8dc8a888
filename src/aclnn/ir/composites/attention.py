"""Scaled dot-product attention."""

import math
from dataclasses import dataclass
from typing import NamedTuple

from aclnn.core.dtypes import DType
from aclnn.core.spec import Shape, resized
from aclnn.ir.array import Array, full, identity
from aclnn.ir.composites.attention_scores import LAST, LOWEST, ROW, Block, Coding, Part, Scores
from aclnn.ir.composites.attention_tiles import tiled
from aclnn.ir.composites.blocks import assembled
from aclnn.ir.composites.node import Composite, Kinds
from aclnn.ir.formulas import exp, iota, maximum, minimum, round_to_even, where
from aclnn.ir.graph import Op
from aclnn.ir.structure import concatenate, matmul, take


class Dropout(NamedTuple):
    """Zeroes the weights where `keeps` is false, and divides the others by `share`."""

    keeps: Array
    share: float

    def of(self, part: Part) -> Array:
        return part.of_scores(self.keeps).stored()


class Narrowing(NamedTuple):
    """A weight, of which a row's highest is 1, keeps the precision that `dtype` has for it times `factor`."""

    factor: Array
    dtype: DType

    def of(self, weights: Array) -> Array:
        most = self.dtype.format.largest if self.dtype.format else identity(Op.MINIMUM, self.dtype)
        scaled = minimum(weights * self.factor, most)
        return (scaled.rounded(self.dtype) if self.dtype.format else round_to_even(scaled)) / self.factor


@dataclass(frozen=True, eq=False)
class Attention(Composite):
    """`softmax(scores) @ values` in FLOAT, which is 0 for a query that sees nothing. A hidden value counts for nothing.

    With `has_statistics` there are two more results: each row's highest score, and its sum of `exp(score - highest)`.
    They are the lowest FLOAT and 0 where the query sees nothing.

    Every array has the axes (batch, key head, query head of that group, position, last). With `scores.packs_queries`
    the query and the results have one batch, in which the sequences lie end to end, and rows past them all see nothing.
    With `scores.packs_keys` so have the keys and values. With `scores.pages` those have pages for batches. A mask or a
    shift goes by batch and by the places within a sequence in any case.
    """

    scores: Scores
    values: tuple[Array, ...]  # as the keys are
    has_statistics: bool = False
    dropout: Dropout | None = None
    sink: Array | None = None  # for each head, one more score, which has no value
    coding: Coding | None = None  # of the values
    narrowing: Narrowing | None = None

    @property
    def value_size(self) -> int:
        shape, pages = self.values[0].shape, self.scores.pages
        return shape[LAST] if pages is None else math.prod(shape[ROW:]) // pages.size

    def kinds(self) -> Kinds:
        widths = (self.value_size, *(1, 1) * self.has_statistics)
        return [(DType.FLOAT, resized(self.scores.query.shape, LAST, width)) for width in widths]

    def lowered(self) -> list[Array]:
        if self.scores.is_gathered:
            return self._in_tiles()
        blocks = [(block.corner, self._of_block(block)) for block in self.scores.blocks()]
        return [
            assembled(shape, [(corner, results[number]) for corner, results in blocks])
            for number, (_, shape) in enumerate(self.kinds())
        ]

    def _of_block(self, block: Block) -> list[Array]:
        sink = None if self.sink is None else block.of_queries(self.sink)
        if block.columns.size <= 0:
            return self._of_blind(block.of_queries(self.scores.query).shape[:LAST], sink)
        return self._of(block, *self.scores.of(block), sink)

    def _in_tiles(self) -> list[Array]:
        tiles, places = tiled(self.scores, self.value_size)
        parts = [self._of_blind((1, *self.scores.query.shape[1:ROW], 1), self.sink)]
        parts += [self._of(tile, *self.scores.within(tile, tile.outside()), self.sink) for tile in tiles]
        results = []
        for number in range(len(self.kinds())):
            by_row = (part[number].moved(ROW, 1) for part in parts)
            rows = concatenate([x.reshape((x.shape[0] * x.shape[1], *x.shape[2:])) for x in by_row], 0)
            results.append(take(rows, 0, places).moved(1, ROW))
        return results

    def _of_blind(self, rows: Shape, sink: Array | None) -> list[Array]:
        """For queries that see no key."""
        peak = full((*rows, 1), LOWEST, DType.FLOAT)
        peak = peak if sink is None else maximum(peak, sink)
        total = full(peak.shape, 0, DType.FLOAT) if sink is None else exp(sink - peak)
        return [full((*rows, self.value_size), 0, DType.FLOAT), peak, total]

    def _of(self, part: Part, scores: Array, is_hidden: Array | None, sink: Array | None) -> list[Array]:
        peak = maximum(scores.max(LAST), LOWEST if sink is None else maximum(sink, LOWEST))
        if self.has_statistics:  # they are written last, when the scores must be gone
            peak = peak.stored()
        weights = exp(scores - peak).stored()
        total = weights.sum(LAST) if sink is None else weights.sum(LAST) + exp(sink - peak)
        if self.has_statistics:
            total = total.stored()
        factor = where(total.equals(0), 0, 1 / (total if self.dropout is None else total * self.dropout.share)).stored()
        if self.dropout is not None:
            weights = where(self.dropout.of(part), weights, 0).stored()
        if self.narrowing is not None:
            weights = self.narrowing.of(weights).stored()
        weighted = _weighted(weights, part.of_keys(self.values, self.coding), is_hidden)
        return [where(factor.equals(0), 0, weighted * factor), peak, total]


def _weighted(weights: Array, values: Array, is_hidden: Array | None) -> Array:
    """`weights @ values`. A hidden value may be infinite or NaN, which its weight of 0 would not silence."""
    if is_hidden is None:
        return matmul(weights, values)
    if is_hidden.shape[ROW] == 1:
        return matmul(weights, where(is_hidden.moved(LAST, ROW), 0, values))
    return matmul(weights, where(abs(values) < math.inf, values, 0)) + _infinities_seen(values, is_hidden)


def _infinities_seen(values: Array, is_hidden: Array) -> Array:
    """For each query, the sum of those values that it sees and that are not finite.

    Each value is two bits, for infinity and its negative, and NaN is both. With 16 to a word, this costs a small part
    of a second product.
    """
    lanes = math.gcd(values.shape[LAST], 16)
    shifts = iota((lanes,), 0).to(DType.INT32) * 2
    bits = (~(values < math.inf)).to(DType.INT32) + (~(values > -math.inf)).to(DType.INT32) * 2
    words = (bits.split(LAST, (values.shape[LAST] // lanes, lanes)) << shifts).reduce(Op.OR, -1)
    words = words.moved(ROW, -1).moved(ROW, LAST).stored()  # 1 for the queries, then words and keys
    seen = (words & (is_hidden.to(DType.INT32) - 1).stored().unsqueezed(LAST)).reduce(Op.OR, -1).stored() >> shifts
    sums = where((seen & 2).equals(0), 0, full((), -math.inf, DType.FLOAT))
    return where((seen & 1).equals(0), sums, sums + math.inf).reshape((*seen.shape[:LAST], values.shape[LAST]))
