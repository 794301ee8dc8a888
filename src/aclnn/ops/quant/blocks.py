"""Blocks of elements that share a scale, and the MX formats, whose scales are FLOAT8_E8M0 powers of two."""

import math
from collections.abc import Callable, Mapping
from typing import NamedTuple

from aclnn.core.formats import SINGLE
from aclnn.ir.array import Array
from aclnn.ir.formulas import maximum, where
from aclnn.ir.structure import padded
from aclnn.ops.quant.codes import Rounding, largest, quantised
from aclnn.ops.quant.scaling import MICRO_GROUP, powers_of_two, spread
from aclnn.ops.terms import DType, Shape, resized

Blocks = Mapping[int, int]
"""A block's length along each axis that it spans, counted from 0. The last block may be shorter."""

_PLACE, _NAN_FIELD = SINGLE.mantissa_bits, 255


class MicroRule(NamedTuple):
    """How a block's largest magnitude gives its scale, in the terms of DynamicMxQuant's attributes.

    Algorithm 0 rounds the scale down, as the OCP's standard does, so the largest elements may saturate. 1 and 2 round
    it up, so that none exceeds `limit`, or else the dtype's largest value.
    """

    algorithm: int = 0
    rounding: Rounding = Rounding.NEAREST
    limit: float = 0
    least_peak: float = 0

    def fields(self, peaks: Array, dtype: DType) -> Array:
        """The biased exponents, as INT32. A block with an infinity or a NaN has the field of NaN."""
        bits, top = peaks.reinterpreted(DType.INT32), math.frexp(largest(dtype))[1] - 1
        limit = (self.algorithm == 2 and self.limit) or largest(dtype)
        if self.algorithm == 0:
            fields = maximum((bits >> _PLACE) - top, 0)
        elif self.algorithm == 2 and limit in (6, 7):  # the mantissa carries exactly where it is above the limit's
            fields = maximum((bits + ((1 << (22 if limit == 6 else 21)) - 1) >> _PLACE) - top, 0)
        else:
            scales = (maximum(peaks, self.least_peak) * (1 / limit)).reinterpreted(DType.INT32)
            fields = where((scales <= 1 << _PLACE - 1) | peaks.equals(0), 0, scales + ((1 << _PLACE) - 1) >> _PLACE)
        return where(peaks < math.inf, fields, _NAN_FIELD)

    def codes(self, values: Array, fields: Array, dtype: DType) -> Array:
        """A block whose scale is NaN becomes zeros. So does one with the least scale, if that was rounded down."""
        reciprocals = powers_of_two((254 - fields).to(DType.UINT8))
        if self.algorithm == 0:
            reciprocals = where(fields.equals(0), 0, reciprocals)
        return quantised(values * reciprocals, dtype, self.rounding)


def block_count(size: int, block: int) -> int:
    return -(-size // block)


def block_counts(shape: Shape, blocks: Blocks) -> Shape:
    return tuple(block_count(size, blocks.get(axis, 1)) for axis, size in enumerate(shape))


def by_blocks(
    values: Array, blocks: Blocks, scale_of: Callable[[Array], Array], code_of: Callable[[Array, Array], Array]
) -> tuple[Array, Array]:
    """Each block's largest magnitude gives its scale, and each value with its scale a code."""
    tiles, peaks = _tiled(values, blocks)
    scales = scale_of(peaks)
    listed = scales.reshape(block_counts(values.shape, blocks))
    if tiles.size == values.size:
        return code_of(tiles, scales).reshape(values.shape), listed
    listed = listed.stored()
    return code_of(values, spread_over(listed, blocks, values.shape)), listed


def block_peaks(values: Array, blocks: Blocks) -> Array:
    return _tiled(values, blocks)[1].reshape(block_counts(values.shape, blocks))


def spread_over(scales: Array, blocks: Blocks, shape: Shape) -> Array:
    for axis, block in blocks.items():
        scales = spread(scales, axis, shape[axis], block)
    return scales


def _tiled(values: Array, blocks: Blocks) -> tuple[Array, Array]:
    """With one more axis after each that blocks span, filled up with zeros; and the largest magnitudes along those."""
    for axis in sorted(blocks, reverse=True):
        size = values.shape[axis]
        block = min(blocks[axis], size)
        values = padded(values, axis, 0, block - size % block) if size % block else values
        values = values.split(axis, (block_count(size, block), block))
    return values, abs(values).max(axis + place for place, axis in enumerate(sorted(blocks), 1))


def micro_fields(values: Array, dtype: DType, blocks: Blocks, rule: MicroRule) -> tuple[Array, Array]:
    """The codes, and each block's biased exponent."""
    return by_blocks(values, blocks, lambda peaks: rule.fields(peaks, dtype), lambda x, f: rule.codes(x, f, dtype))


def micro_scaled(
    values: Array, dtype: DType, axis: int = -1, block: int = MICRO_GROUP, rule: MicroRule | None = None
) -> tuple[Array, Array]:
    """FLOAT values as an 8- or 4-bit float, and their FLOAT8_E8M0 scales in the `paired_shape`."""
    axis %= values.rank
    codes, fields = micro_fields(values, dtype, {axis: block}, rule or MicroRule())
    return codes, paired(fields, axis)


def micro_unscaled(codes: Array, scales: Array, axis: int = -1, block: int = MICRO_GROUP) -> Array:
    """The reverse of `micro_scaled`, as FLOAT."""
    axis %= codes.rank
    count, size = 2 * scales.shape[axis], codes.shape[axis]
    factors = powers_of_two(scales).moved(-1, axis + 1).reshape(resized(codes.shape, axis, count))
    if size % block:
        return codes.to(DType.FLOAT) * spread(factors, axis, size, block)
    tiles = codes.to(DType.FLOAT).split(axis, (size // block, block))
    return (tiles * factors.sliced(axis, 0, size // block).unsqueezed(axis + 1)).reshape(codes.shape)


def paired_shape(shape: Shape, axis: int = -1, block: int = MICRO_GROUP) -> Shape:
    """Of the scales for values of this shape: `axis` counts pairs of blocks, and a new last axis runs through each."""
    axis %= len(shape)
    return (*resized(shape, axis, block_count(shape[axis], 2 * block)), 2)


def paired(fields: Array, axis: int) -> Array:
    """Biased exponents as FLOAT8_E8M0 in that layout. An odd count is filled up with a zero byte."""
    fields, count = fields.to(DType.UINT8), fields.shape[axis]
    pairs = (padded(fields, axis, 0, 1) if count % 2 else fields).split(axis, (block_count(count, 2), 2))
    return pairs.moved(axis + 1, -1).reinterpreted(DType.FLOAT8_E8M0)
