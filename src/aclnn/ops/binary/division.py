"""Quotients, and the angle of a quotient."""

from dataclasses import replace
from functools import partial

from aclnn.ir import formulas
from aclnn.ir.array import Array, computed_in
from aclnn.ops import Composer, Operand, Step, declare_in_place, kernels, promotion
from aclnn.ops.binary import rules
from aclnn.ops.binary.elementwise import REAL, REAL_OR_COMPLEX, Computation, Value, elementwise, number, takes_strides
from aclnn.ops.promotion import floated
from aclnn.ops.signature import parse_param
from aclnn.ops.terms import ByChip, Chip, DType, Scalar, dtypes

QUOTIENT_FLOATS = dtypes("FLOAT FLOAT16 BF16")
_DIVIDE = kernels.REAL_DIV
_ATAN2 = Step("Atan2", ByChip("FLOAT FLOAT16 BF16"))


def quotient_dtype(*values: Value) -> DType:
    return floated(promotion.usual_dtype(*values))


def true_quotient(a: Array, b: Array) -> Array:
    return a.to(floated(a.dtype)) / b.to(floated(a.dtype))


def has_mixed_kernels(chip: Chip) -> bool:
    return chip.is_a2_or_a3


def is_mixed_quotient(chip: Chip, x: Operand, y: Value) -> bool:
    """Whether a kernel takes both as they are. It gives the dtype of `x` in place and with a scalar."""
    return has_mixed_kernels(chip) and {x.dtype, y.dtype} <= QUOTIENT_FLOATS


def _needs_no_float(chip: Chip, x: Operand, y: Value) -> bool:
    """Whether a kernel takes these integers, and gives FLOAT."""
    common = promotion.promote(x.dtype, y.dtype)
    takes_int32 = chip.is_950 or (has_mixed_kernels(chip) and x.dtype is y.dtype)
    return common is DType.BOOL or (common is DType.INT32 and takes_int32)


_dividing = partial(
    elementwise, stem="div", takes={"self other": REAL_OR_COMPLEX}, gives=quotient_dtype, rules=rules.IN_PLAIN_FORMATS
)


@_dividing("Div(Tensor self, Tensor other, out Tensor out)")
def div(call: Composer, x: Operand, y: Operand, out: Operand) -> Computation:
    """self / other.

    Integers are divided as FLOATs. The chips before the 950 let `out` be an integer then, which truncates.
    """
    dtype = promotion.promote(x.dtype, y.dtype)
    promotion.require_result_fits(floated(dtype) if call.chip.is_950 else dtype, out)
    if is_mixed_quotient(call.chip, x, y):
        return Computation(_DIVIDE, true_quotient, x.dtype if out is x else dtype, (x, y), casts=False)
    dtype = dtype if _needs_no_float(call.chip, x, y) else floated(dtype)
    strided = [each for each in (x, y) if takes_strides(call.chip, _DIVIDE, dtype, each)]
    return Computation(_DIVIDE, true_quotient, dtype, (x, y), strided=strided)


@_dividing("Divs(Tensor self, Scalar other, out Tensor out)")
def divs(call: Composer, x: Operand, y: Scalar, out: Operand) -> Computation:
    """self / other, a scalar.

    Integers are divided as FLOATs. The chips before the 950 let `out` be an integer then, which truncates. The 950
    multiplies FLOAT, FLOAT16 and BF16 by the reciprocal of a float, unless that is a DOUBLE and `self` is strided.
    """
    promotion.require_result_fits(quotient_dtype(x, y) if call.chip.is_950 else x.dtype, out)
    if x.dtype in QUOTIENT_FLOATS and promotion.is_floating(y.dtype):
        is_double = y.dtype is DType.DOUBLE
        if call.chip.is_950 and (x.spec.is_contiguous or not is_double):
            reciprocal = (1 / number(call, y, DType.DOUBLE)).to(DType.FLOAT)
            return Computation(kernels.MULS, lambda a: a * reciprocal, DType.FLOAT, (x,))
        if has_mixed_kernels(call.chip) and (x.dtype is DType.BF16 or not is_double):
            return Computation(_DIVIDE, true_quotient, x.dtype, (x, y), casts=False)
    dtype = promotion.promote(x.dtype, y.dtype) if _needs_no_float(call.chip, x, y) else floated(x.dtype)
    if promotion.is_complex(y.dtype):
        dtype = promotion.promote(dtype, y.dtype)
    dtype = computed_in(dtype) if call.chip.is_950 else dtype
    return Computation(_DIVIDE, true_quotient, dtype, (x, y), strided=[x] * takes_strides(call.chip, _DIVIDE, dtype, x))


@elementwise("Atan2(Tensor self, Tensor other, out Tensor out)", "atan2", {"self other": REAL}, gives=quotient_dtype)
def atan2(call: Composer, x: Operand, y: Operand, out: Operand) -> Computation:
    """The angle of the point (other, self), from -pi to pi."""
    dtype = floated(promotion.promote(x.dtype, y.dtype))
    return Computation(_ATAN2, formulas.atan2, dtype, (x, y), copied_first=(x, y))


declare_in_place(div)
declare_in_place(divs)
# In this one prototype, `other` is not const.
declare_in_place(replace(atan2, params=(atan2.params[0], parse_param("mut Tensor other", REAL), atan2.params[2])))
