"""The arithmetic of convolutions. Inputs are (batch, channel, *space), and weights (channel, channel, *space)."""

import math
from collections.abc import Sequence
from functools import reduce
from itertools import product

from aclnn.core.spec import Shape
from aclnn.ir.array import Array
from aclnn.ir.structure import concatenate, contract
from aclnn.ops.image.windows import Window, require_manageable, slide

MOST_UNROLLED_TAPS = 49
_BLOCK_ELEMENTS = 1 << 23
_MOST_BLOCKS = 64


def correlated(x: Array, weight: Array, groups: int, windows: Sequence[Window], counts: Shape) -> Array:
    """With the axes (batch, group, channel of the group, *space)."""
    rank, outputs, channels, taps = len(windows), weight.shape[0] // groups, weight.shape[1], weight.shape[2:]
    require_manageable(x.shape[0] * math.prod(counts) * weight.size // channels)
    patches = slide(x, 2, windows, counts).moved(1, 1 + rank)  # batch, *space, channel, *taps
    patches = patches.split(1 + rank, (groups, channels)).moved(1 + rank, 1)
    patches = patches.reshape((x.shape[0], groups, 1, *counts, channels, *taps))
    filters = weight.reshape((1, groups, outputs, *(1,) * rank, channels, *taps))
    summed = range(-1 - rank, 0)
    if channels > 1 or math.prod(taps) > MOST_UNROLLED_TAPS:
        return _in_blocks(patches, filters, summed).squeezed(summed)
    # A depthwise kernel is too short for a sum to fill a vector, so the vectors run along the image instead.
    return unrolled_sum(summed, patches, filters).squeezed(summed)


def _in_blocks(patches: Array, filters: Array, summed: range) -> Array:
    """A large product copies its patches out, which takes many times the input's memory if done at once."""
    axis = max((0, summed.start - len(summed) + 1), key=lambda each: patches.shape[each])  # the batch, or the height
    size = patches.shape[axis]
    step = -(-size // min(-(-patches.size // _BLOCK_ELEMENTS), _MOST_BLOCKS))
    blocks = (patches.sliced(axis, start, start + step) for start in range(0, size, step))
    return concatenate([contract(block, filters, summed) for block in blocks], axis)


def unrolled_sum(axes: range, *factors: Array) -> Array:
    """Of their product, with a term for each place along `axes`, which keep size 1."""
    terms = []
    for place in product(*(range(factors[0].shape[axis]) for axis in axes)):
        parts = list(factors)
        for axis, index in zip(axes, place, strict=True):
            parts = [part.sliced(axis, index, index + 1) for part in parts]
        terms.append(reduce(Array.__mul__, parts))
    return reduce(Array.__add__, terms)
