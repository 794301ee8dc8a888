"""Which convolutions run on planes. The others are products of patches, whose vectors run along the filters."""

import math
from enum import Enum, auto
from typing import Any, NamedTuple

from aclnn.core.dtypes import DType
from aclnn.ir import views
from aclnn.ir.array import Array
from aclnn.ir.composites.convolution import Convolution, WeightGradient
from aclnn.ir.composites.node import Tuning
from aclnn.ir.composites.transposed_convolution import TransposedConvolution
from aclnn.ir.products import memory_behind
from aclnn.ir.windows import Window

_MOST_STRIDE, _MOST_REACH, _MOST_TAPS = 4, 64, 256
_FILTERS_FOR_PATCHES = 48
_COST_OF_STORING, _COST_OF_SCATTERING = 10, 60  # a product of the lowering, in multiply-adds
_MOST_BAND = 1 << 19  # elements of all the planes, for one row of results


class Kind(Enum):
    FORWARD = auto()
    TRANSPOSED = auto()
    OF_WEIGHT = auto()


class Axis(NamedTuple):
    """Place `i` of the short image goes with the places `i * stride + tap * dilation - before` of the long one."""

    long: Any
    short: Any
    taps: Any
    stride: Any
    dilation: Any
    before: Any
    count: Any  # places of one phase that are computed
    lead: Any  # how far back a tap may reach in a plane, and how far on
    trail: Any
    period: Any  # from one row's or image's start to the next


class ConvolutionSettings(NamedTuple):
    kind: Kind
    down: Axis
    across: Axis


def _axis(kind: Kind, window: Window, long: int, short: int) -> Axis:
    stride, before, last = window.stride, window.before, window.span - 1
    phase = -(-long // stride)
    if kind is Kind.TRANSPOSED:
        read, count, lead, trail = short, phase, -((before - last) // stride), (before + stride - 1) // stride
    else:
        read, count, lead, trail = phase, short, -(-before // stride), (last - before) // stride
    lead, trail = max(lead, 0), max(trail, 0)
    period = max(read + lead, count + trail)
    return Axis(long, short, window.size, stride, window.dilation, before, count, lead, trail, period)


def offer_convolution(node: Convolution | TransposedConvolution | WeightGradient) -> Tuning | None:
    """Images get an axis for the group. So does the weight, which is read where it lies."""
    x, windows, groups, ((_, result),) = node.x, node.windows, node.groups, node.kinds()
    if x.dtype is not DType.FLOAT or len(windows) > 2 or not 1 < math.prod(w.size for w in windows) <= _MOST_TAPS:
        return None
    if not all(0 <= w.before <= _MOST_REACH and w.span <= _MOST_REACH and w.stride <= _MOST_STRIDE for w in windows):
        return None
    channels = x.shape[1] // groups
    if isinstance(node, WeightGradient):
        kind, filters, sides = Kind.OF_WEIGHT, result[1], (x.shape[2:], node.gradient.shape[2:])
        rest = [node.gradient.split(1, (groups, filters))]
    else:
        kind, filters = Kind.FORWARD if isinstance(node, Convolution) else Kind.TRANSPOSED, result[2]
        sides = (x.shape[2:], node.lengths) if kind is Kind.FORWARD else (node.lengths, x.shape[2:])
        rest = [Array(views.in_memory(node.weight.node)).split(0, (groups, node.weight.shape[0] // groups))]
        rest += [] if node.bias is None else [node.bias.unsqueezed(0)]
    axes = [_axis(kind, *each) for each in zip(windows, *sides, strict=True)]
    settings = ConvolutionSettings(kind, *[_axis(kind, Window(1), 1, 1), *axes][-2:])
    if not _pays(settings, x, channels, filters):
        return None
    return Tuning(tuple(each.node for each in (x.split(1, (groups, channels)), *rest)), settings)


def _pays(settings: ConvolutionSettings, x: Array, channels: int, filters: int) -> bool:
    kind, down, across = settings
    planes = (channels + min(filters, 64)) * down.stride * across.stride
    if planes * (1 + down.lead + down.trail) * across.period > _MOST_BAND:
        return False
    if channels == filters == 1:
        return True
    if (source := memory_behind(x.node)) and source.shape[-1] > 1 and abs(source.strides[-1]) > 1:
        return False  # its vectors lie along the channels
    if kind is not Kind.TRANSPOSED:
        return filters < (_FILTERS_FOR_PATCHES if kind is Kind.FORWARD else _FILTERS_FOR_PATCHES // 2)
    # The lowering stores every product, which costs less the longer their sums. A plane's padding is wasted work.
    if down.taps * across.taps <= down.stride * across.stride or channels > 8 * filters:
        return False
    if max(down.stride, across.stride) > 1:
        return True
    real, whole = down.count * across.count, down.period * across.period
    products = _COST_OF_STORING if down.dilation == across.dilation == 1 else _COST_OF_SCATTERING
    return bool((whole - real) * channels <= products * real)
