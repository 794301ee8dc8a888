"""Convolutions. Images are (batch, channel, *space), and weights (channel, channel of its group, *taps).

No operand is empty.
"""

import math
from dataclasses import dataclass
from functools import reduce
from itertools import product

from aclnn.core.spec import Shape
from aclnn.ir.array import Array
from aclnn.ir.composites.node import Composite, Kinds
from aclnn.ir.structure import contract
from aclnn.ir.windows import Window, slide

MOST_UNROLLED_TAPS = 49


@dataclass(frozen=True, eq=False)
class EitherConvolution(Composite):
    """Forward or transposed. Its result has the axes (batch, group, channel of the group, *lengths)."""

    x: Array
    weight: Array
    groups: int
    windows: tuple[Window, ...]
    lengths: Shape
    bias: Array | None = None  # with the result's axes but the first

    def with_bias(self, sums: Array) -> list[Array]:
        return [sums if self.bias is None else sums + self.bias]


class Convolution(EitherConvolution):
    def kinds(self) -> Kinds:
        return [(self.x.dtype, (self.x.shape[0], self.groups, self.weight.shape[0] // self.groups, *self.lengths))]

    @property
    def most_elements(self) -> int:
        """In any array of the lowering."""
        channels = max(self.x.shape[1], self.weight.shape[0])
        return self.x.shape[0] * channels * _patch_elements(self.x, self.windows, self.lengths)

    def lowered(self) -> list[Array]:
        rank, (outputs, channels, *taps) = len(self.windows), self.weight.shape
        patches = _patches_of(self.x, self.groups, self.windows, self.lengths)
        filters = self.weight.reshape((1, self.groups, outputs // self.groups, *(1,) * rank, channels, *taps))
        summed = range(-1 - rank, 0)
        if channels == 1 and math.prod(taps) <= MOST_UNROLLED_TAPS:
            # A depthwise kernel is too short for a sum to fill a vector, so the vectors run along the image instead.
            return self.with_bias(unrolled_sum(summed, patches, filters).squeezed(summed))
        return self.with_bias(contract(patches, filters, summed).squeezed(summed))


@dataclass(frozen=True, eq=False)
class WeightGradient(Composite):
    """Of a `Convolution` of `x`, from that of its result. Its axes are (group, filter, channel, *taps)."""

    x: Array
    gradient: Array  # (batch, channel, *lengths)
    groups: int
    windows: tuple[Window, ...]

    def kinds(self) -> Kinds:
        shares = (operand.shape[1] // self.groups for operand in (self.gradient, self.x))
        return [(self.x.dtype, (self.groups, *shares, *(window.size for window in self.windows)))]

    @property
    def most_elements(self) -> int:
        """In any array of the lowering."""
        return math.prod(self.x.shape[:2]) * _patch_elements(self.x, self.windows, self.gradient.shape[2:])

    def lowered(self) -> list[Array]:
        rank, (batches, channels, *counts) = len(self.windows), self.gradient.shape
        patches = _patches_of(self.x, self.groups, self.windows, tuple(counts))
        by_patch = self.gradient.reshape((batches, self.groups, channels // self.groups, *counts, *(1,) * (1 + rank)))
        summed = (0, *range(3, 3 + rank))
        return [contract(patches, by_patch, summed).squeezed(summed)]


def _patches_of(x: Array, groups: int, windows: tuple[Window, ...], counts: Shape) -> Array:
    """With the axes (batch, group, 1, *counts, channel of the group, *taps)."""
    after_space = 1 + len(windows)
    patches = slide(x, 2, windows, counts).moved(1, after_space)
    return patches.split(after_space, (groups, x.shape[1] // groups)).moved(after_space, 1).unsqueezed(2)


def _patch_elements(x: Array, windows: tuple[Window, ...], counts: Shape) -> int:
    """For one channel of one image: at least as many as its patches have, and as it has itself when padded."""
    axes = zip(x.shape[2:], windows, counts, strict=True)
    return math.prod(max(count * w.size, length + w.before + w.after) for length, w, count in axes)


def unrolled_sum(axes: range, *factors: Array) -> Array:
    """Of their product, with a term for each place along `axes`, which keep size 1."""
    terms = []
    for place in product(*(range(factors[0].shape[axis]) for axis in axes)):
        parts = list(factors)
        for axis, index in zip(axes, place, strict=True):
            parts = [part.sliced(axis, index, index + 1) for part in parts]
        terms.append(reduce(Array.__mul__, parts))
    return reduce(Array.__add__, terms)
