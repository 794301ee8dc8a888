"""How aclnnMoeInitRoutingV3 quantises tokens on their way: its values of `quantMode`."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

from aclnn.core.formats import SINGLE
from aclnn.ir.array import Array
from aclnn.ir.formulas import maximum, where
from aclnn.ir.structure import padded
from aclnn.ops.quant.blocks import block_count, by_blocks, micro_scaled, paired
from aclnn.ops.quant.codes import dynamically_quantised, largest, quantised
from aclnn.ops.quant.scaling import BLOCK, MICRO_GROUP
from aclnn.ops.terms import DType, Shape

PLAIN, STATIC, DYNAMIC, HIFLOAT8_BY_TENSOR, NIBBLES = -1, 0, 1, 7, 13
_LEAST_PEAK, _BF16_BITS = 1e-4, -1 << 16

Coded = tuple[Array, Array | None]


class Mode(NamedTuple):
    dtype: DType
    code: Callable[[Array, DType, DType], Coded]  # of FLOAT rows, the codes' dtype, and the dtype that the rows had
    scale_dtype: DType = DType.FLOAT
    scale_shape: Callable[[int], Shape] | None = None  # for a row of this width; None where there are no scales


def statically_quantised(rows: Array, scale: Array, offset: Array) -> Array:
    """The kernels take each step in FLOAT16."""
    rows, scale, offset = (each.rounded(DType.FLOAT16) for each in (rows, scale, offset))
    return quantised(((rows * scale).rounded(DType.FLOAT16) + offset).rounded(DType.FLOAT16), DType.INT8)


def _cast(rows: Array, dtype: DType, source: DType) -> Coded:
    return quantised(rows, dtype), None


def _by_row(rows: Array, dtype: DType, source: DType) -> Coded:
    return dynamically_quantised(rows, dtype)


def _by_block(rows: Array, dtype: DType, block: int, scale_of: Callable[[Array], Array]) -> tuple[Array, Array]:
    return by_blocks(rows, {1: block}, scale_of, lambda x, scale: quantised(x / scale, dtype))


def _power_above(peaks: Array, dtype: DType, least: float) -> Array:
    bits, fraction = (
        (maximum(peaks, least) / largest(dtype)).reinterpreted(DType.INT32),
        (1 << SINGLE.mantissa_bits) - 1,
    )
    return (bits + fraction & ~fraction).reinterpreted(DType.FLOAT)


def _by_micro_group(least: float, rows: Array, dtype: DType, source: DType) -> Coded:
    def scale_of(peaks: Array) -> Array:
        if source is DType.FLOAT16:  # the kernel looks for the peak among BF16 values
            peaks = (peaks.reinterpreted(DType.INT32) & _BF16_BITS).reinterpreted(DType.FLOAT)
        return _power_above(peaks, dtype, least)

    codes, scales = _by_block(rows, dtype, MICRO_GROUP, scale_of)
    return codes, paired(scales.reinterpreted(DType.INT32) >> SINGLE.mantissa_bits, 1)


def _by_rounded_block(least: float, rows: Array, dtype: DType, source: DType) -> Coded:
    return _by_block(rows, dtype, BLOCK, lambda peaks: _power_above(peaks, dtype, least))


def _by_paired_block(rows: Array, dtype: DType, source: DType) -> Coded:
    def scale_of(peaks: Array) -> Array:
        scales = peaks / largest(dtype)
        return where(scales < 2.0 ** (1 - SINGLE.bias), 0, scales)

    codes, scales = _by_block(rows, dtype, BLOCK, scale_of)
    return codes, padded(scales, 1, 0, scales.shape[1] % 2)


def micro_pairs(width: int) -> Shape:
    return block_count(width, 2 * MICRO_GROUP), 2


MODES = {
    STATIC: Mode(DType.INT8, _cast),
    DYNAMIC: Mode(DType.INT8, _by_row, scale_shape=lambda width: ()),
    6: Mode(DType.HIFLOAT8, _cast),
    HIFLOAT8_BY_TENSOR: Mode(DType.HIFLOAT8, _cast),
    8: Mode(DType.HIFLOAT8, _by_row, scale_shape=lambda width: ()),
    9: Mode(DType.FLOAT4_E2M1, lambda rows, dtype, _: micro_scaled(rows, dtype), DType.FLOAT8_E8M0, micro_pairs),
    NIBBLES: Mode(DType.INT4, _by_row, scale_shape=lambda width: ()),
}
for _step, _dtype in enumerate((DType.FLOAT8_E5M2, DType.FLOAT8_E4M3FN)):
    MODES[11 + _step] = Mode(_dtype, _by_paired_block, scale_shape=lambda width: (block_count(width, 2 * BLOCK), 2))
    for _micro, _rounded, _least in ((2, 4, 0.0), (16, 14, _LEAST_PEAK)):
        MODES[_micro + _step] = Mode(
            _dtype, partial(_by_micro_group, _least), DType.FLOAT8_E8M0, lambda width: (2 * micro_pairs(width)[0],)
        )
        MODES[_rounded + _step] = Mode(
            _dtype, partial(_by_rounded_block, _least), scale_shape=lambda width: (block_count(width, BLOCK),)
        )
