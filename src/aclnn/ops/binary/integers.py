"""Shifts and greatest common divisors."""

from operator import lshift, rshift

from aclnn.ir.array import Array
from aclnn.ir.formulas import fmod, minimum
from aclnn.level0 import moves
from aclnn.ops import Composer, Core, Operand, Step, kernels, promotion
from aclnn.ops.binary import rules
from aclnn.ops.binary.elementwise import Computation, Formula, Value, elementwise
from aclnn.ops.terms import INTEGERS, WIDE_UNSIGNED, ByChip, DType

_ANY = ByChip(f"{INTEGERS} {WIDE_UNSIGNED}")
_LEFT_SHIFT = Step("LeftShift", Core.AICPU)
_DIVISIBLE = ByChip("INT32", from_a2="INT16 INT64", on_310b="INT16 INT64", on_310p="INT16 INT64", on_950="INT8 UINT8")


def _shift(signature: str, stem: str, formula: Formula, doc: str) -> None:
    checked = rules.IN_PLAIN_FORMATS if formula is lshift else rules.USUAL
    takes = {f"{'self' if formula is lshift else 'input'} shiftBits out": _ANY}
    doc += "\n\nA count that is negative, or not below the width, shifts every bit out here."

    @elementwise(signature, stem, takes, rules=(*checked, rules.UNLESS_EMPTY), doc=doc)
    def declared(call: Composer, x: Operand, count: Value, out: Operand) -> Computation:
        dtype = promotion.common_dtype(x, count)
        if formula is rshift:
            return Computation(kernels.RIGHT_SHIFT, formula, dtype, (x, count))

        def in_one_shape(a: Array, b: Array) -> Array:
            for each in (a, b if isinstance(count, Operand) else moves.from_host(dtype)):
                if each.shape != out.shape:
                    moves.expanded(call, each, out.shape)
            return formula(a, b)

        return Computation(_LEFT_SHIFT, in_one_shape, dtype, (x, count))


_shift("LeftShift(Tensor self, Tensor shiftBits, out Tensor out)", "left_shift", lshift, "self << shiftBits.")
_shift("LeftShifts(Tensor self, Scalar shiftBits, out Tensor out)", "left_shift", lshift, "self << a scalar.")
_shift("RightShift(Tensor input, Tensor shiftBits, out Tensor out)", "right_shift", rshift, "input >> shiftBits.")


def _greatest_common_divisor(a: Array, b: Array) -> Array:
    """The smallest of Euclid's remainders but 0, which less 1 wraps to the largest. After it, all are 0."""
    dtype, unsigned = a.dtype, DType[f"UINT{a.dtype.bits}"]
    a, b = (x if dtype is unsigned else abs(x).to(unsigned) for x in (a, b))
    smallest = minimum(a - 1, b - 1)
    for _ in range(dtype.bits * 3 // 2):  # Fibonacci numbers take longest, at 1.44 steps a bit
        a, b = b, fmod(a, b)
        smallest = minimum(smallest, b - 1)
    return (smallest + 1).to(dtype)


@elementwise("Gcd(Tensor self, Tensor other, out Tensor out)", "gcd", {"out": _ANY})
def gcd(call: Composer, x: Operand, y: Operand, out: Operand) -> Computation:
    """The greatest common divisor of self and other.

    Their common dtype must be INT32, or but for the 910A INT16 or INT64, or on the 950 INT8 or UINT8.
    """
    dtype = promotion.common_dtype(x, y)
    promotion.require_computable(call, dtype, _DIVISIBLE)
    return Computation(Step("Gcd", Core.AICORE), _greatest_common_divisor, dtype, (x, y))
