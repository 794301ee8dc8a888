"""What panels and strips hold. A *word* is one term, or several narrow ones that one instruction takes."""

from typing import NamedTuple

from aclnn.backends.builder import Type, Value, floating, integer
from aclnn.backends.cpu.target import Target
from aclnn.core.dtypes import DType, Kind
from aclnn.ir.expressions import Apply, Expr, Literal
from aclnn.ir.graph import Op

LEAST_SAFE = 127 - 56 << 7
"""The BF16 2^-56. Products from there up are multiples of the least normal FLOAT, so no sum of them is subnormal."""


class Words(NamedTuple):
    type: Type  # of one word, and of a sum
    terms: int = 1
    is_careful: bool = False  # BF16 pairs are taken apart, since their instruction flushes subnormals
    skips_padding: bool = False  # a -0.0 on the right is no term

    @property
    def size(self) -> int:
        return self.type.bits // 8

    @property
    def term_bits(self) -> int:
        return self.type.bits // self.terms

    @property
    def are_brain_floats(self) -> bool:
        return self.type.is_float and self.terms == 2

    def term(self, value: Value, is_left: bool) -> Value:
        """x86 multiplies unsigned bytes by signed ones, so the left ones are raised by 128."""
        narrow = (value >> 16 if self.are_brain_floats else value).resized(self.term_bits)
        return narrow ^ 0x80 if is_left and self.terms == 4 else narrow

    def multiply_add(self, target: Target, left: Value, right: Value, sums: Value) -> Value:
        if self.terms == 1:
            added = target.multiply_add(left, right, sums)
            return (
                right.as_bits().equals(right.like(-0.0).as_bits()).select(sums, added) if self.skips_padding else added
            )
        if not self.is_careful:
            return target.add_products(sums, left, right, self.term_bits)
        upper, lower = zip(*((x.as_bits() & -0x10000, x.as_bits() << 16) for x in (left, right)), strict=True)
        for a, b in upper, lower:
            sums = target.multiply_add(a.as_float(), b.as_float(), sums)
        return sums


def words_of(left: Expr, right: Expr, target: Target) -> Words:
    def come_from(*dtypes: DType) -> bool:
        return _comes_from(left, dtypes) and _comes_from(right, dtypes)

    if left.dtype.kind is Kind.FLOAT:
        are_pairs = left.dtype is DType.FLOAT and come_from(DType.BF16) and target.multiplies_brain_floats
        return Words(floating(left.dtype.bits), 2 if are_pairs else 1)
    are_bytes = come_from(DType.INT8, DType.INT4) and target.is_x86
    return Words(integer(left.dtype.bits), 1 if not are_bytes else 4 if target.multiplies_bytes else 2)


def _comes_from(expr: Expr, dtypes: tuple[DType, ...]) -> bool:
    if not isinstance(expr, Apply):
        return isinstance(expr, Literal) and float.fromhex(expr.text) == 0
    if expr.op is Op.SELECT:
        return all(_comes_from(each, dtypes) for each in expr.operands[1:])
    return expr.op is Op.CONVERT and expr.operands[0].dtype in dtypes
