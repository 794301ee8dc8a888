"""What a grouped product computes, for each kind of operands and scales."""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

from aclnn.ir.array import Array, full
from aclnn.ir.formulas import iota, maximum
from aclnn.ir.structure import concatenate, take
from aclnn.ops import Composer, Operand
from aclnn.ops.experts.tiles import Formula, Groups, Tiles, tiles_along_depth
from aclnn.ops.matmul.layouts import without_copy
from aclnn.ops.matmul.weights import Weight, blocked_weight, quantised_matrices
from aclnn.ops.quant.codes import quantised
from aclnn.ops.quant.scaling import BLOCK, MICRO_GROUP, dequantised, is_packed, packed_scales, powers_of_two, spread
from aclnn.ops.terms import HALVES, DType, Kind
from aclnn.ops.unary.real_math import fast_gelu, gelu_by_tanh, silu

ACTIVATIONS = {1: lambda x: maximum(x, 0), 2: gelu_by_tanh, 4: fast_gelu, 5: silu}  # actType
_NIBBLE_SHIFT = 8  # a card splits INT8 into two signed nibbles, of which the low one lacks this


class Factors(NamedTuple):
    """All but the last have the weight's axis for the groups, if it has one."""

    bias: Array | None = None
    scale: Array | None = None
    offset: Array | None = None
    weight_scale: Array | None = None
    weight_offset: Array | None = None
    row_scale: Array | None = None


def stacked(members: Sequence[Array]) -> Array:
    return concatenate([each.unsqueezed(0) for each in members], 0) if members[1:] else members[0]


def read_factor(call: Composer, listed: Sequence[Operand | None]) -> Array | None:
    """A list has a tensor for each group, or one for all."""
    members = [call.view(x) if x.dtype is DType.FLOAT8_E8M0 else call.read(x) for x in listed if x]
    return stacked(members) if members else None


def read_rows(call: Composer, x: Operand) -> Array:
    return quantised_matrices(call, x) if x.dtype is DType.INT32 else call.view(without_copy(x))


def read_weight(call: Composer, listed: Sequence[Operand], left: DType, is_blocked: bool) -> Weight:
    """On the 950, strips are as wide as those of the left operand would be."""

    def read(x: Operand) -> Weight:
        if is_blocked:
            return blocked_weight(call, x, width=256 // left.bits * call.chip.is_950)
        return Weight.plain(call.view(without_copy(x)) if left is DType.FLOAT else quantised_matrices(call, x))

    members = [read(each) for each in listed]
    return members[0]._replace(strips=stacked([each.strips for each in members]))


class _Product:
    def __init__(self, weight: Weight, groups: Groups | None) -> None:
        self.weight, self.groups = weight, groups
        self._tiles = Tiles(groups) if groups else None

    def sums(self, left: Array, formula: Formula = None, factors: Sequence[Array] = (), group: int = 0) -> Array:
        if self._tiles:
            return self._tiles.times(left, self.weight, formula, factors, group)
        return self.weight.times(left, formula, factors, group)

    def scaled_sums(self, left: Array, formula: Formula, *factors: Array) -> Array:
        """Each factor has a row for each of several equal runs of the weight's rows, or one for all."""
        factors = tuple(self._by_run(each) for each in factors)
        runs = factors[0].shape[-2]
        return self.sums(left, formula, factors, self.weight.depth // runs if runs > 1 else 0)

    def by_row(self, values: Array) -> Array:
        """Of a factor with a value for each column, or one for all."""
        values = self._by_run(values).squeezed(-2)
        return self.groups.by_row(values) if self.groups else values

    def _by_run(self, values: Array) -> Array:
        rank = self.weight.strips.rank - 1
        values = values.unsqueezed(-1) if values.rank == rank - 2 else values
        return values.unsqueezed(-2) if values.rank < rank else values


def grouped_product(x: Array, weight: Weight, groups: Groups | None, factors: Factors, dtype: DType) -> Array:
    """For a result of `dtype`. Rows after the last group may hold anything."""
    product, (bias, scale, offset, weight_scale, weight_offset, by_row) = _Product(weight, groups), factors
    bias = None if bias is None else product.by_row(bias)
    micro = next((each for each in (scale, weight_scale) if each is not None and _is_micro(each)), None)
    if micro is not None:
        first = 1 if by_row is None else spread(_powers(by_row, 1, 2), 1, weight.depth, MICRO_GROUP)
        second = _powers(micro, weight.strips.rank - 3, weight.strips.rank - 1)
        sums = product.sums(x.to(DType.FLOAT) * first, Array.__mul__, [second], MICRO_GROUP)
        return dequantised(sums, dtype, None, None, bias)
    if x.dtype.kind is Kind.FLOAT and scale is not None and by_row is not None and scale.rank == 3:
        left = x.to(DType.FLOAT) * spread(by_row, 1, weight.depth, BLOCK)
        return product.sums(left, Array.__mul__, [spread(scale, 2, weight.columns, BLOCK)], BLOCK)
    if by_row is not None:
        is_by_token = by_row.shape == x.shape[:1] or x.dtype.kind is not Kind.FLOAT
        by_row = by_row.reshape((by_row.size, 1)) if is_by_token else product.by_row(by_row)
    if weight_scale is not None and x.dtype in HALVES:
        restoring = [each for each in (weight_scale, weight_offset) if each is not None]
        sums = product.scaled_sums(x.to(DType.FLOAT), partial(restored, x.dtype), *restoring)
    elif weight_scale is not None:
        sums = product.scaled_sums(x.to(DType.INT32), _as_bytes, weight_scale)
    elif scale is not None and is_packed(scale) and weight.strips.dtype.bits == 4:
        shift = _NIBBLE_SHIFT * (x.dtype is DType.INT8)
        sums = product.scaled_sums(x.to(DType.FLOAT) - shift, Array.__mul__, packed_scales(scale))
        sums = sums if bias is None else sums + bias
        sums = sums if offset is None else sums + x.to(DType.FLOAT).sum(1).stored() * product.by_row(offset)
        return sums if by_row is None else sums * by_row
    else:
        sums = product.sums(x.to(DType.FLOAT if x.dtype.kind is Kind.FLOAT else DType.INT32))
    return dequantised(sums, dtype, None if scale is None else product.by_row(scale), by_row, bias)


def _is_micro(scale: Array) -> bool:
    return scale.dtype is DType.FLOAT8_E8M0


def _powers(scales: Array, axis: int, rank: int) -> Array:
    """As FLOAT of that rank. A further last axis runs through the pairs that `axis` counts."""
    if scales.rank > rank:
        scales = scales.moved(-1, axis + 1)
        scales = scales.reshape((*scales.shape[:axis], 2 * scales.shape[axis], *scales.shape[axis + 2 :]))
    return powers_of_two(scales)


def restored(dtype: DType, weight: Array, scale: Array, offset: Array | None = None) -> Array:
    """The vector unit computes in FLOAT16 for that dtype, and else in FLOAT."""
    if offset is not None:
        weight = (weight + offset).rounded(dtype if dtype is DType.FLOAT16 else DType.FLOAT)
    return (weight * scale).rounded(dtype)


def _as_bytes(weight: Array, scale: Array) -> Array:
    return quantised((weight.to(DType.FLOAT) * scale).rounded(DType.FLOAT16), DType.INT8).to(DType.INT32)


def products_along_depth(x: Array, weight: Array, groups: Groups, factors: Factors) -> Array:
    """A FLOAT matrix for each group of the summed axis."""
    left, scale, by_row = x.moved(0, 1), factors.scale, factors.row_scale
    count, depth = groups.ends.size, weight.shape[0]
    if scale is not None and by_row is not None and (_is_micro(scale) or has_blocks_along_depth(scale, weight, count)):
        by_row, span, unit = by_row.moved(0, 1), BLOCK, BLOCK
        if _is_micro(scale):
            by_row, scale, span, unit = _powers(by_row, 0, 2), _powers(scale, 0, 2), 2 * MICRO_GROUP, MICRO_GROUP
        else:
            scale = spread(scale, 1, weight.shape[1], BLOCK)
        start = take(groups.starts, 0, groups.runs)  # each group's scales begin on a row of their own
        places = ((start / span + groups.runs) * (span // unit) + (iota((depth,), 0) - start) / unit).stored()
        left, weight = (a.to(DType.FLOAT) * take(b, 0, places) for a, b in ((left, by_row), (weight, scale)))
        scale = by_row = None
    zeros = full((count, x.shape[0], weight.shape[1]), 0, DType.FLOAT)
    sums = tiles_along_depth(groups).summed_into(zeros, left, weight)
    sums = sums if scale is None else sums * scale.reshape((count, 1, scale.size // count))
    return sums if by_row is None else sums * by_row.reshape((count, by_row.size // count, 1))


def has_blocks_along_depth(scale: Array | Operand, weight: Array | Operand, groups: int) -> bool:
    return scale.shape == (weight.shape[0] // BLOCK + groups, -(-weight.shape[1] // BLOCK))
