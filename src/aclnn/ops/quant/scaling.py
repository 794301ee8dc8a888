"""What the quantised products share: the forms of their scales, and the arithmetic of INT8 operands."""

from collections.abc import Mapping

from aclnn.ir.array import Array
from aclnn.ir.formulas import iota, maximum, minimum, round_to_even, where
from aclnn.ir.structure import take
from aclnn.ops import Composer, Operand, checks, invalid
from aclnn.ops.terms import ByChip, DType, dtypes, log_name

PACKED = "UINT64 INT64"
BYTE_FLOATS = dtypes("FLOAT8_E4M3FN FLOAT8_E5M2")
BLOCK, MICRO_GROUP = 128, 32
SCALE_BITS, OFFSET_PLACE = 0xFFFFE000, 37  # of a packed scale, whose offset has 9 bits

Rules = Mapping[str, tuple[str, str]]
"""By the result's dtype, the dtypes of its scale and of its bias."""


def require_rules(call: Composer, rules: Rules, out: Operand, scale: Operand | None, bias: Operand | None) -> None:
    checks.require_supported(call, ByChip(" ".join(rules)), out)
    for each, names in zip((scale, bias), rules[out.dtype.name], strict=True):
        if each and each.dtype not in dtypes(names):
            takes = " or ".join(log_name(DType[name]) for name in names.split())
            given = (
                f"{each.name} is {log_name(each.dtype)}, but with these operands and an out of {log_name(out.dtype)}"
            )
            raise invalid(f"{given}, {call.chip.name} takes {takes}")


def is_packed(scale: Operand | Array) -> bool:
    return scale.dtype in dtypes(PACKED)


def packed_scales(words: Array) -> Array:
    return (words.to(DType.INT64) & SCALE_BITS).to(DType.INT32).reinterpreted(DType.FLOAT)


def powers_of_two(exponents: Array) -> Array:
    """FLOAT8_E8M0 as FLOAT."""
    fields = exponents.reinterpreted(DType.UINT8).to(DType.INT32)
    return where(fields.equals(0), 1 << 22, where(fields.equals(255), -1, fields << 23)).reinterpreted(DType.FLOAT)


def spread(scales: Array, axis: int, size: int, group: int) -> Array:
    """A scale for each of `size` places, from one for each `group` of them."""
    return take(scales, axis, iota((size,), 0) / group) if group > 1 else scales


def dequantised(sums: Array, dtype: DType, scale: Array | None, by_row: Array | None, bias: Array | None) -> Array:
    """For a result of `dtype`. An INT32 bias is added before the scales, and any other after them."""
    if bias is not None and bias.dtype is DType.INT32:
        sums, bias = sums + bias, None
    if dtype is DType.INT32:
        return sums
    values = sums.to(DType.FLOAT)
    if scale is not None and is_packed(scale):
        values = values * packed_scales(scale)
        if dtype is DType.INT8:
            offset = (scale.to(DType.INT64) << 64 - 9 - OFFSET_PLACE >> 64 - 9).to(DType.FLOAT)
            return minimum(maximum(round_to_even(values) + offset, -128), 127)
    elif scale is not None:
        values = values * scale
    values = values if by_row is None else values * by_row
    return values if bias is None else values + bias
