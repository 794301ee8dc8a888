"""Scaled dot-product attention."""

import math
from dataclasses import dataclass

from aclnn.core.dtypes import DType
from aclnn.core.spec import resized
from aclnn.ir.array import Array, full
from aclnn.ir.composites.attention_scores import LAST, LOWEST, ROW, Block, Scores
from aclnn.ir.composites.blocks import assembled
from aclnn.ir.composites.node import Composite, Kinds
from aclnn.ir.formulas import exp, iota, maximum, where
from aclnn.ir.graph import Op
from aclnn.ir.structure import matmul


@dataclass(frozen=True, eq=False)
class Attention(Composite):
    """`softmax(scores) @ values` in FLOAT, which is 0 for a query that sees nothing. A hidden value counts for nothing.

    With `has_statistics` there are two more results: each row's highest score, and its sum of `exp(score - highest)`.
    They are the lowest FLOAT and 0 where the query sees nothing.
    """

    scores: Scores
    values: tuple[Array, ...]  # as the keys are
    has_statistics: bool = False

    def kinds(self) -> Kinds:
        widths = (self.values[0].shape[LAST], *(1, 1) * self.has_statistics)
        return [(DType.FLOAT, resized(self.scores.query.shape, LAST, width)) for width in widths]

    def lowered(self) -> list[Array]:
        blocks = [(block.corner, self._of(block)) for block in self.scores.blocks()]
        return [
            assembled(shape, [(corner, results[number]) for corner, results in blocks])
            for number, (_, shape) in enumerate(self.kinds())
        ]

    def _of(self, block: Block) -> list[Array]:
        if block.columns.size <= 0:
            rows = block.of_queries(self.scores.query).shape[:LAST]
            fills = (self.values[0].shape[LAST], 0), (1, LOWEST), (1, 0)
            return [full((*rows, width), fill, DType.FLOAT) for width, fill in fills]
        scores, is_hidden = self.scores.of(block)
        peak = maximum(scores.max(LAST), LOWEST)
        if self.has_statistics:  # they are written last, when the scores must be gone
            peak = peak.stored()
        weights = exp(scores - peak).stored()
        total = weights.sum(LAST).stored() if self.has_statistics else weights.sum(LAST)
        factor = where(total.equals(0), 0, 1 / total).stored()
        weighted = _weighted(weights, block.of_keys(self.values), is_hidden)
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
