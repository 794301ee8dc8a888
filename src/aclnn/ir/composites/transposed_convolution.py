"""A transposed convolution: each element adds its multiple of the weight to a window of the result.

Only those products count. A correlation with inserted zeros would turn an infinity beside them into NaN.
"""

import math
from collections.abc import Callable, Sequence
from itertools import product
from typing import NamedTuple

from aclnn.core.dtypes import DType
from aclnn.core.spec import Shape, row_major
from aclnn.ir import views
from aclnn.ir.array import Array, full
from aclnn.ir.composites.blocks import MOST_BLOCKS, Span, assembled
from aclnn.ir.composites.convolution import MOST_UNROLLED_TAPS, EitherConvolution, unrolled_sum
from aclnn.ir.composites.node import Kinds
from aclnn.ir.formulas import iota, where
from aclnn.ir.graph import Affine, Op
from aclnn.ir.structure import concatenate, contract, scatter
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
        (batches, _, *space), outputs = self.x.shape, self.groups * self.weight.shape[1]
        if not _has_phases(self.windows):
            return batches * outputs * max(math.prod((*self.weight.shape[2:], *space)), math.prod(self.lengths))
        axes = zip(self.windows, self.lengths, space, strict=True)
        return batches * outputs * math.prod(max(w.size * (size + 2 * w.size), length) for w, length, size in axes)

    def lowered(self) -> list[Array]:
        summing = (_by_phases if _has_phases(self.windows) else by_places)(self.windows, self.x.shape[2:], self.lengths)
        filters = self.weight.split(0, (1, self.groups, self.weight.shape[0] // self.groups))
        return self.with_bias(_in_blocks(self.x.split(1, filters.shape[1:3]), filters, summing, MOST_BLOCKS))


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
    left = filters.reshape(filters.shape + (1,) * len(space))
    right = x.reshape(x.shape[:3] + (1,) * (1 + len(taps)) + space)
    return summing(contract(left, right, [2]).squeezed(2))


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


class _Phases(NamedTuple):
    """Along one axis, those that have equally many taps."""

    first: int
    number: int
    turns: int


def _by_phases(windows: Sequence[Window], space: Shape, lengths: Shape) -> Summing:
    """Several times faster. Place `step * stride + phase` sums tap `turn * stride + phase` of element `step - turn`."""
    rank, steps, groups = len(windows), [], []
    for window, elements, length in zip(windows, space, lengths, strict=True):
        turns, stride = -(-window.size // window.stride), window.stride
        last = min((window.before + length - 1) // stride, elements + turns - 2)  # later places have no term
        steps.append(Span(min(window.before // stride, last), last + 1))
        longer = window.size - (turns - 1) * stride
        groups.append([_Phases(0, longer, turns), _Phases(longer, stride - longer, turns - 1)][: 1 + (longer < stride)])
    strides = tuple(window.stride for window in windows)
    boxes = [(phases, _sum_of_turns(windows, space, steps, phases)) for phases in product(*groups)]

    def summing(products: Array) -> Array:
        planes = products.shape[:3]
        if all(window.size == 1 for window in windows):
            result, starts = products.squeezed(range(3, 3 + rank)), [0] * rank
        else:
            flat = products.stored().reshape((*planes, math.prod(products.shape[3:])))
            parts = [((0, 0, 0, *(each.first for each in phases), *(0,) * rank), add(flat)) for phases, add in boxes]
            result = assembled((*planes, *strides, *(span.size for span in steps)), parts)
            if max(strides) > 1:
                result = result.stored()
            result = result.permute([0, 1, 2, *(each for axis in range(3, 3 + rank) for each in (rank + axis, axis))])
            result = result.reshape((*planes, *(span.size * n for span, n in zip(steps, strides, strict=True))))
            starts = [span.start * stride for span, stride in zip(steps, strides, strict=True)]
        for axis, (window, start, length) in enumerate(zip(windows, starts, lengths, strict=True), 3):
            result = framed(result, axis, window.before - start, length)
        return result

    return summing


def _sum_of_turns(windows: Sequence[Window], space: Shape, steps: Sequence[Span], phases: Sequence[_Phases]) -> Summing:
    """From each plane's products in a row, to the axes (batch, group, channel, *phases, *steps).

    Where `step - turn` is no element, the index falls on a product of another tap, which is dropped. So no copy of
    the products needs a frame, and an image's rows run on into each other.
    """
    rank, strides = len(windows), row_major((*(window.size for window in windows), *space))
    shape = (*(each.turns for each in phases), *(each.number for each in phases), *(span.size for span in steps))
    moves: list[tuple[int, int]] = []
    start, is_real = 0, full((), True, DType.BOOL)
    for axis, (window, span, own) in enumerate(zip(windows, steps, phases, strict=True)):
        tap, element = strides[axis], strides[rank + axis]
        start += own.first * tap + span.start * element
        moves += (3 + axis, window.stride * tap - element), (3 + rank + axis, tap), (3 + 2 * rank + axis, element)
        place = iota(shape, 2 * rank + axis) - iota(shape, axis) + span.start
        is_real &= (place >= 0) & (place < space[axis])
    index = [*map(views.along, range(3)), Affine(start, tuple(sorted(moves)))]
    is_real, summed = is_real.stored(), range(3, 3 + rank)

    def summing(flat: Array) -> Array:
        terms = where(is_real, Array(views.view(flat.node, flat.shape[:3] + shape, index)), 0)
        is_short = math.prod(shape[:rank]) <= MOST_UNROLLED_TAPS
        return (unrolled_sum(summed, terms) if is_short else terms.sum(summed)).squeezed(summed)

    return summing
