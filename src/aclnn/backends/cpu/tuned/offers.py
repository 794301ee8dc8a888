"""Which composites the CPU takes. Whoever only asks for a program comes here too, so this loads no LLVM."""

from typing import NamedTuple

from aclnn.backends.cpu.tuned.attention.offer import offer_attention, offer_gradient
from aclnn.backends.cpu.tuned.convolution.offer import offer_convolution
from aclnn.core.dtypes import DType, dtypes
from aclnn.ir import views
from aclnn.ir.composites.attention import Attention
from aclnn.ir.composites.attention_gradient import AttentionGradient
from aclnn.ir.composites.convolution import Convolution, WeightGradient
from aclnn.ir.composites.node import Offers, Tuning
from aclnn.ir.composites.norm_gradient import NormGradient
from aclnn.ir.composites.sorting import Sort, TopK
from aclnn.ir.composites.transposed_convolution import TransposedConvolution
from aclnn.ir.products import memory_behind

_RANKED = dtypes("FLOAT16 BF16 FLOAT DOUBLE INT8 INT16 INT32 INT64 UINT8 UINT16 UINT32 UINT64")
_FEWEST_NORM_ROWS, _NORM_WIDTHS = 65, (32, 1 << 14)


class TopKSettings(NamedTuple):
    axis: int
    descending: bool


def _top_k(node: Sort | TopK) -> Tuning | None:
    if node.keys.dtype not in _RANKED or node.keys.size == 0 or node.keys.shape[node.axis] >= 1 << 31:
        return None
    return Tuning((views.in_memory(node.keys.node),), TopKSettings(node.axis, node.descending))


class NormGradientSettings(NamedTuple):
    """It has none."""


def _norm_gradient(node: NormGradient) -> Tuning | None:
    """A narrower dtype would need a pass of its own for the result, and a few long rows are better shared."""
    (rows, width), sources = node.gradient.shape, [memory_behind(x.node) for x in (node.gradient, node.standard)]
    if not all(source and source.dtype is DType.FLOAT and source.strides[-1] == 1 for source in sources):
        return None
    if rows < _FEWEST_NORM_ROWS or not _NORM_WIDTHS[0] <= width <= _NORM_WIDTHS[1]:
        return None
    return Tuning(
        tuple(x.node for x in (node.gradient, node.standard, node.weights, node.scales)), NormGradientSettings()
    )


OFFERS: Offers = {
    NormGradient: _norm_gradient,
    **dict.fromkeys((Sort, TopK), _top_k),
    **dict.fromkeys((Convolution, TransposedConvolution, WeightGradient), offer_convolution),
    Attention: offer_attention,
    AttentionGradient: offer_gradient,
}
