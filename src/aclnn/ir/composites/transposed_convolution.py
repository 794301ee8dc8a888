"""A transposed convolution: each element adds its multiple of the weight to a window of the result.

Only those products count. A correlation with inserted zeros would turn an infinity beside them into NaN.
"""

import math
from collections.abc import Callable, Sequence

from aclnn.core.dtypes import DType
from aclnn.core.spec import Shape
from aclnn.ir import views
from aclnn.ir.array import Array, full
from aclnn.ir.composites.blocks import MOST_BLOCKS
from aclnn.ir.composites.convolution import MOST_UNROLLED_TAPS, EitherConvolution, unrolled_sum
from aclnn.ir.composites.node import Kinds
from aclnn.ir.formulas import iota, where
from aclnn.ir.graph import Affine, Op
from aclnn.ir.structure import concatenate, matmul, scatter
from aclnn.ir.windows import Window, framed

_BLOCK_PRODUCTS = 1 << 21

Summing = Callable[[Array], Array]
"""From products with the axes (batch, group, channel, *taps, *space) to the result."""


class TransposedConvolution(EitherConvolution):
    def kinds(self) -> Kinds:
        return [(self.x.dtype, (self.x.shape[0], self.groups, self.weight.shape[1], *self.lengths))]

    @property
    def most_elements(self) -> int:
        """In any array of the lowering."""
        (batches, channels, *space), outputs = self.x.shape, self.groups * self.weight.shape[1]
        if not _has_phases(self.windows):
            return batches * outputs * max(math.prod((*self.weight.shape[2:], *space)), math.prod(self.lengths))
        axes = zip(self.windows, self.lengths, space, strict=True)
        plane = math.prod(2 * w.size * max(size, (length + w.size) // w.stride + 2) for w, length, size in axes)
        return max(batches * max(channels, outputs) * plane, self.weight.size << len(space))

    def lowered(self) -> list[Array]:
        x, weight = self.x, self.weight
        if _has_phases(self.windows):
            x, weight, summing = _by_phases(x, weight, self.windows, self.lengths)
        else:
            summing = by_places(self.windows, x.shape[2:], self.lengths)
        filters = weight.split(0, (1, self.groups, weight.shape[0] // self.groups))
        return [_in_blocks(x.split(1, filters.shape[1:3]), filters, summing, MOST_BLOCKS)]


def _has_phases(windows: Sequence[Window]) -> bool:
    return all(window.dilation == 1 and window.stride <= window.size for window in windows)


def _in_blocks(x: Array, filters: Array, summing: Summing, most_blocks: int) -> Array:
    """`x` is (batch, group, channel, *space), and `filters` (1, group, channel, output channel, *taps)."""
    planes, taps, space = (*x.shape[:2], filters.shape[3]), filters.shape[4:], x.shape[3:]
    if most_blocks > 1 and max(planes) > 1 and math.prod(planes + taps + space) > _BLOCK_PRODUCTS:
        axis, halves = next(axis for axis in range(3) if planes[axis] > 1), []
        for span in ((0, planes[axis] // 2), (planes[axis] // 2, planes[axis])):
            part = x.sliced(axis, *span) if axis < 2 else x
            own = filters.sliced(3 if axis == 2 else 1, *span) if axis else filters
            halves.append(_in_blocks(part, own, summing, most_blocks // 2))
        return concatenate(halves, axis)
    rows = filters.reshape((*filters.shape[:3], math.prod(filters.shape[3:]))).moved(2, 3)
    return summing(matmul(rows, x.reshape((*x.shape[:3], math.prod(space)))).reshape(planes + taps + space))


def by_places(windows: Sequence[Window], space: Shape, lengths: Shape) -> Summing:
    """Each product is added to its place in the flat result. Those that padding cuts off go to one beyond the end."""
    shape, size = (*(window.size for window in windows), *space), math.prod(lengths)
    flat, is_inside = full((), 0, DType.INT64), full((), True, DType.BOOL)
    for axis, (window, length) in enumerate(zip(windows, lengths, strict=True)):
        place = iota(shape, axis) * window.dilation + iota(shape, len(space) + axis) * window.stride - window.before
        flat, is_inside = flat * length + place, is_inside & (place >= 0) & (place < length)
    places = where(is_inside, flat, size).stored().reshape((math.prod(shape),))

    def summing(products: Array) -> Array:
        planes = products.shape[:3]
        zeros, terms = full((*planes, size + 1), 0, products.dtype), products.reshape((*planes, places.size))
        return scatter(zeros, 3, places, terms, Op.ADD).sliced(3, 0, size).split(3, lengths)

    return summing


def _by_phases(x: Array, weight: Array, windows: Sequence[Window], lengths: Shape) -> tuple[Array, Array, Summing]:
    """Several times faster. Place `step * stride + phase` sums tap `turn * stride + phase` of element `step - turn`.

    Both operands come back padded so that all those exist. The products of that padding are dropped.
    """
    rank, is_real = len(windows), full((), True, DType.BOOL)
    turns, phases, steps, tap_index, space_index = [], [], [], [], []
    for axis, (window, length) in enumerate(zip(windows, lengths, strict=True)):
        stride, first, elements = window.stride, window.before // window.stride, x.shape[2 + axis]
        turns.append(-(-window.size // stride))
        phases.append(stride)
        steps.append((window.before + length - 1) // stride - first + 1)
        start = first - turns[-1] + 1
        x = framed(x, 2 + axis, start, steps[-1] + turns[-1] - 1)
        weight = framed(weight, 2 + axis, 0, turns[-1] * stride)
        tap, element = _along(weight, axis, 2 * rank - axis), _along(x, axis, rank - axis) + start
        is_real &= (tap < window.size) & (element >= 0) & (element < elements)
        tap_index.append(Affine(0, ((3 + axis, stride), (3 + rank + axis, 1))))
        space_index.append(Affine(turns[-1] - 1, ((3 + axis, -1), (3 + 2 * rank + axis, 1))))
    index, is_real = [*map(views.along, range(3)), *tap_index, *space_index], is_real.stored()

    def summing(products: Array) -> Array:
        planes, summed = products.shape[:3], range(3, 3 + rank)
        terms = Array(views.view(where(is_real, products, 0).node, (*planes, *turns, *phases, *steps), index))
        sums = terms.sum(summed) if math.prod(turns) > MOST_UNROLLED_TAPS else unrolled_sum(summed, terms)
        result = (
            sums.squeezed(summed)
            .stored()
            .permute([0, 1, 2, *(each for axis in summed for each in (rank + axis, axis))])
        )
        result = result.reshape((*planes, *(count * stride for count, stride in zip(steps, phases, strict=True))))
        for axis, window, length in zip(summed, windows, lengths, strict=True):
            result = framed(result, axis, window.before % window.stride, length)
        return result

    return x, weight, summing


def _along(x: Array, axis: int, rank: int) -> Array:
    """The places along an axis of space, as the first of `rank` axes."""
    return iota((x.shape[2 + axis], *(1,) * (rank - 1)), 0)
