"""The gradients of attention. Its weights are made again from the scores and each row's statistics."""

from dataclasses import dataclass
from itertools import accumulate

from aclnn.core.dtypes import DType
from aclnn.core.spec import resized
from aclnn.ir.array import Array, full
from aclnn.ir.composites.attention import Dropout
from aclnn.ir.composites.attention_scores import BATCH, GROUP, LAST, ROW, Block, Scores
from aclnn.ir.composites.blocks import assembled
from aclnn.ir.composites.node import Composite, Kinds
from aclnn.ir.formulas import exp, where
from aclnn.ir.structure import concatenate, contract, matmul, padded


@dataclass(frozen=True, eq=False)
class AttentionGradient(Composite):
    """Gives those of the query, the keys and the values in FLOAT, and that of the sink if there is one.

    `result`, `peak` and `total` are what `Attention` gave. One array holds the keys of all batches.
    """

    scores: Scores
    values: Array
    gradient: Array  # of the result
    result: Array
    peak: Array
    total: Array
    dropout: Dropout | None = None
    sink: Array | None = None

    def kinds(self) -> Kinds:
        operands = self.scores.query, *self.scores.keys, self.values, self.sink
        return [(DType.FLOAT, x.shape) for x in operands if x is not None]

    def mean(self) -> Array:
        """For each query, that of its weights' gradients under those weights."""
        return (self.gradient.to(DType.FLOAT) * self.result.to(DType.FLOAT)).sum(LAST).stored()

    def lowered(self) -> list[Array]:
        mean, factor, blocks = self.mean(), (1 / self.total).stored(), list(self.scores.blocks())
        boxes: list[list[tuple[tuple[int, ...], Array]]] = [[], [], []]
        for block in blocks:
            parts = self._of(block, mean, factor)
            for number in (1, 2) if block.rows.start else ():
                parts[number] += boxes[number].pop()[1]
            corners = block.corner, *[resized(block.corner, ROW, 0)] * 2
            for own, corner, part in zip(boxes, corners, at_once(parts) if len(blocks) > 1 else parts, strict=True):
                own.append((corner, part))
        results = [assembled(shape, own) for (_, shape), own in zip(self.kinds(), boxes, strict=False)]
        if self.sink is not None:
            results.append(-(exp(self.sink - self.peak) * factor * mean).sum((BATCH, ROW)))
        return results

    def _of(self, block: Block, mean: Array, factor: Array) -> list[Array]:
        """The gradient of its queries, and their shares in those of all keys and values of its heads."""
        query, gradient = (block.of_queries(x).to(DType.FLOAT) for x in (self.scores.query, self.gradient))
        length, (start, stop) = self.values.shape[ROW], block.columns
        if start >= stop:
            shapes = [(*query.shape[:GROUP], 1, length, x.shape[LAST]) for x in (query, gradient)]
            return [full(shape, 0, DType.FLOAT) for shape in (query.shape, *shapes)]
        scores, _ = self.scores.of(block)
        weights = kept = (exp(scores - block.of_queries(self.peak)) * block.of_queries(factor)).stored()
        of_weights = matmul(gradient, block.of_keys([self.values]).moved(LAST, ROW)).stored()
        if self.dropout is not None:
            keeps, gain = self.dropout.of(block), 1 / self.dropout.share
            kept, of_weights = where(keeps, weights * gain, 0).stored(), where(keeps, of_weights * gain, 0)
        of_products = (weights * (of_weights - block.of_queries(mean)) * self.scores.scale).stored()
        shares = _over_queries(of_products, query), _over_queries(kept, gradient)
        of_query = matmul(of_products, block.of_keys(self.scores.keys))
        return [of_query, *(padded(share, ROW, start, length - stop) for share in shares)]


def _over_queries(by_key: Array, x: Array) -> Array:
    """`by_key.T @ x`, summed over the heads of a group too."""
    return contract(by_key.unsqueezed(-1), x.unsqueezed(LAST), (GROUP, ROW)).squeezed(ROW)


def at_once(parts: list[Array]) -> list[Array]:
    """In one temporary. Else each would be computed when its output is written, and all scores be kept until then."""
    whole = concatenate([part.reshape((part.size,)) for part in parts], 0).stored()
    ends = accumulate(part.size for part in parts)
    return [whole.sliced(0, end - part.size, end).reshape(part.shape) for part, end in zip(parts, ends, strict=True)]
