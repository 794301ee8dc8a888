"""The value of a cast on each chip, as a chain of single conversions."""

from aclnn.core import formats
from aclnn.core.chips import ByChip, Chip
from aclnn.core.dtypes import COMPLEX_PART, DType, Kind, is_integer
from aclnn.ir.graph import Node, Op, apply, constant_like, convert

# The sources that an AI Core casts, and that can overflow.
_SATURATED_TO_FLOAT16 = ByChip("FLOAT INT32 INT64", from_a2="BF16")


def cast_value(node: Node, target: DType, chip: Chip) -> Node:
    source = node.dtype
    if source is target:
        return node
    if source.kind is Kind.COMPLEX:
        parts = apply(Op.REAL, node), apply(Op.IMAGINARY, node)
        if target is DType.BOOL:
            return apply(Op.OR, *(convert(_widened(part), target) for part in parts))
        if target.kind is Kind.COMPLEX:
            return apply(Op.COMPLEX, *(_real_value(part, source, COMPLEX_PART[target], chip) for part in parts))
        return _real_value(parts[0], source, target, chip)
    if target.kind is Kind.COMPLEX:
        real = _real_value(node, source, COMPLEX_PART[target], chip)
        return apply(Op.COMPLEX, real, constant_like(real, 0))
    return _real_value(node, source, target, chip)


def _widened(node: Node) -> Node:
    return convert(node, DType.FLOAT) if node.dtype.kind is Kind.FLOAT and node.dtype.bits < 32 else node


def _real_value(node: Node, source: DType, target: DType, chip: Chip) -> Node:
    """`source` is the dtype that the cast began with: it picks the kernel, and so the rule."""
    if node.dtype is target:
        return node
    node = _widened(node)
    if is_integer(target) and node.dtype.kind is Kind.FLOAT:
        return convert(node, _clamp_type(source, target, chip), target)
    if target.kind is not Kind.FLOAT or target is DType.DOUBLE:
        return convert(node, target)
    if source is DType.DOUBLE and target is DType.BF16 and chip.is_950:
        return convert(node, target)
    node = convert(node, DType.FLOAT)
    if target.bits == 4 and source is not DType.BF16:
        node = convert(node, DType.BF16, DType.FLOAT)
    if target is DType.FLOAT16 and source in _SATURATED_TO_FLOAT16[chip] and chip.saturates:
        node = saturated(node)
    return convert(node, target)


def _clamp_type(source: DType, target: DType, chip: Chip) -> DType:
    """A float is clamped to this type's range, and the target keeps the low bits."""
    if target.bits >= 32:
        return target
    if target is DType.UINT8 and source in (DType.FLOAT, DType.BF16):
        return DType.INT64
    if source is DType.FLOAT16 and target is DType.INT16 and not chip.is_950:
        return target
    return DType.INT32


def saturated(node: Node) -> Node:
    """FLOAT values within the range of FLOAT16, and 0 for NaN."""
    largest = formats.HALF.largest
    low, high = constant_like(node, -largest), constant_like(node, largest)
    clamped = apply(Op.SELECT, apply(Op.LESS, node, low), low, node)
    clamped = apply(Op.SELECT, apply(Op.LESS, high, clamped), high, clamped)
    return apply(Op.SELECT, apply(Op.EQUAL, node, node), clamped, constant_like(node, 0))
