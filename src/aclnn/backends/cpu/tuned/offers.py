"""Which composites the CPU takes. Whoever only asks for a program comes here too, so this loads no LLVM."""

from enum import Enum, auto
from typing import NamedTuple

from aclnn.backends.cpu.tuned.attention.offer import offer_attention, offer_gradient
from aclnn.core.dtypes import DType, dtypes
from aclnn.ir import views
from aclnn.ir.array import Array
from aclnn.ir.composites.attention import Attention
from aclnn.ir.composites.attention_gradient import AttentionGradient
from aclnn.ir.composites.convolution import Convolution, WeightGradient
from aclnn.ir.composites.node import Offers, Tuning
from aclnn.ir.composites.sorting import Sort, TopK
from aclnn.ir.composites.transposed_convolution import TransposedConvolution

_RANKED = dtypes("FLOAT16 BF16 FLOAT DOUBLE INT8 INT16 INT32 INT64 UINT8 UINT16 UINT32 UINT64")
_FEWEST_CHANNELS, _WIDEST_IMAGE, _MOST_REACH = 8, 2048, 64


class TopKSettings(NamedTuple):
    axis: int
    descending: bool


def _top_k(node: Sort | TopK) -> Tuning | None:
    if node.keys.dtype not in _RANKED or node.keys.size == 0 or node.keys.shape[node.axis] >= 1 << 31:
        return None
    return Tuning((views.in_memory(node.keys.node),), TopKSettings(node.axis, node.descending))


class DepthwiseKind(Enum):
    FORWARD = auto()
    TRANSPOSED = auto()
    OF_WEIGHT = auto()


class DepthwiseSettings(NamedTuple):
    """Each axis has its taps, stride, dilation and padding before."""

    kind: DepthwiseKind
    down: tuple[int, ...]
    across: tuple[int, ...]


def _depthwise(node: Convolution | TransposedConvolution | WeightGradient) -> Tuning | None:
    """The operands get the result's axis of one channel in a group."""
    x, ((_, result),) = node.x, node.kinds()
    second: Array = node.gradient if isinstance(node, WeightGradient) else node.weight
    if x.dtype is not DType.FLOAT or len(node.windows) != 2 or x.shape[1] != node.groups or result[2] != 1:
        return None
    if node.groups < _FEWEST_CHANNELS or max(x.shape[-1], result[-1], second.shape[-1]) > _WIDEST_IMAGE:
        return None
    if not all(0 <= w.before <= _MOST_REACH and max(w.span, w.stride) <= _MOST_REACH for w in node.windows):
        return None
    if isinstance(node, WeightGradient):
        if result[1] != 1:
            return None
        kind, second = DepthwiseKind.OF_WEIGHT, second.unsqueezed(2)
    else:
        kind = DepthwiseKind.FORWARD if isinstance(node, Convolution) else DepthwiseKind.TRANSPOSED
        second = second.unsqueezed(0)
    down, across = ((w.size, w.stride, w.dilation, w.before) for w in node.windows)
    return Tuning((x.unsqueezed(2).node, second.node), DepthwiseSettings(kind, down, across))


OFFERS: Offers = {
    **dict.fromkeys((Sort, TopK), _top_k),
    **dict.fromkeys((Convolution, TransposedConvolution, WeightGradient), _depthwise),
    Attention: offer_attention,
    AttentionGradient: offer_gradient,
}
