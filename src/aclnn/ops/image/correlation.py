"""The arithmetic of convolutions. Inputs are (batch, channel, *space), and weights (channel, channel, *space)."""

import math
from collections.abc import Sequence
from functools import reduce
from itertools import product

from aclnn.core.spec import Shape
from aclnn.ir.array import Array
from aclnn.ir.structure import concatenate, contract
from aclnn.ops.image.windows import Window, framed, require_manageable, slide

_MOST_UNROLLED_TAPS = 49
_BLOCK_ELEMENTS = 1 << 23
_MOST_BLOCKS = 64


def correlated(x: Array, weight: Array, groups: int, windows: Sequence[Window], counts: Shape) -> Array:
    """With the axes (batch, group, channel of the group, *space)."""
    filters = weight.split(0, (groups, weight.shape[0] // groups))
    return _filtered(x, filters.unsqueezed(2), windows, counts).squeezed(3)


def transposed(x: Array, weight: Array, groups: int, windows: Sequence[Window], lengths: Shape) -> Array:
    """As `correlated`, but each element of `x` adds its multiple of the weight to a window of the result.

    The places of the result that are equal modulo the stride make a phase. Each phase is a correlation with stride 1,
    whose kernel is the taps of that phase in reverse.
    """
    rank = len(windows)
    filters = weight.split(0, (groups, weight.shape[0] // groups))
    sliding, counts = [], []
    for axis, (window, length) in enumerate(zip(windows, lengths, strict=True)):
        place, stride = 3 + 2 * axis, window.stride
        taps = -(-window.span // stride)
        if window.dilation > 1 and window.size > 1:
            spread = framed(filters.unsqueezed(place + 1), place + 1, 0, window.dilation)
            filters = _merged(spread, place)
        filters = framed(filters, place, 0, taps * stride).split(place, (taps, stride)).flipped(place)
        first, last = window.before // stride, (window.before + length - 1) // stride
        sliding.append(Window(taps, before=taps - 1 - first))
        counts.append(last - first + 1)
    tap_axes, phase_axes = range(3, 3 + 2 * rank, 2), range(4, 4 + 2 * rank, 2)
    phases = _filtered(x, filters.permute([0, 2, *phase_axes, 1, *tap_axes]), sliding, tuple(counts))

    result = phases.permute([0, 1, 2, *(axis for each in range(rank) for axis in (3 + rank + each, 3 + each))])
    result = result.reshape((*result.shape[:3], *(n * w.stride for n, w in zip(counts, windows, strict=True))))
    for axis, (window, length) in enumerate(zip(windows, lengths, strict=True), 3):
        result = framed(result, axis, window.before % window.stride, length)
    return result


def _merged(x: Array, axis: int) -> Array:
    """With the next axis."""
    return x.reshape((*x.shape[:axis], x.shape[axis] * x.shape[axis + 1], *x.shape[axis + 2 :]))


def _filtered(x: Array, filters: Array, windows: Sequence[Window], counts: Shape) -> Array:
    """`filters` is (group, *outputs, input channel, *taps), and the result (batch, group, *outputs, *space)."""
    rank = len(windows)
    (groups, *outputs, channels), taps = filters.shape[:-rank], filters.shape[-rank:]
    require_manageable(x.shape[0] * math.prod(counts) * filters.size // channels)
    patches = slide(x, 2, windows, counts).moved(1, 1 + rank)  # batch, *space, channel, *taps
    patches = patches.split(1 + rank, (groups, channels)).moved(1 + rank, 1)
    patches = patches.reshape((x.shape[0], groups, *(1,) * len(outputs), *counts, channels, *taps))
    filters = filters.reshape((1, groups, *outputs, *(1,) * rank, channels, *taps))
    summed = range(-1 - rank, 0)
    if channels > 1 or math.prod(taps) > _MOST_UNROLLED_TAPS:
        return _in_blocks(patches, filters, summed).squeezed(summed)
    # A depthwise kernel is too short for a sum to fill a vector, so the vectors run along the image instead.
    terms = (_tap(patches, place) * _tap(filters, place) for place in product(*map(range, taps)))
    return reduce(Array.__add__, terms).squeezed(summed)


def _in_blocks(patches: Array, filters: Array, summed: range) -> Array:
    """A large product copies its patches out, which takes many times the input's memory if done at once."""
    axis = max((0, summed.start - len(summed) + 1), key=lambda each: patches.shape[each])  # the batch, or the height
    size = patches.shape[axis]
    step = -(-size // min(-(-patches.size // _BLOCK_ELEMENTS), _MOST_BLOCKS))
    blocks = (patches.sliced(axis, start, start + step) for start in range(0, size, step))
    return concatenate([contract(block, filters, summed) for block in blocks], axis)


def _tap(x: Array, place: Shape) -> Array:
    for axis, index in enumerate(place, -len(place)):
        x = x.sliced(axis, index, index + 1)
    return x
