"""Logarithms of sums of powers, and products with a logarithm."""

import math

from aclnn.ir.array import Array
from aclnn.ir.formulas import exp, is_nan, log, log1p, maximum, where
from aclnn.ops import Composer, Core, Operand, Operator, Step, declare_in_place, promotion
from aclnn.ops.binary import rules
from aclnn.ops.binary.complex_numbers import one_plain_format_on_950
from aclnn.ops.binary.division import quotient_dtype
from aclnn.ops.binary.elementwise import REAL, Computation, Value, elementwise
from aclnn.ops.promotion import floated
from aclnn.ops.terms import INTEGRAL, NUMBERS, SHORT_FLOATS, WIDE_UNSIGNED, ByChip, DType, Scalar

_EXPONENTS = ByChip(f"{NUMBERS} BOOL {WIDE_UNSIGNED}", from_a2="BF16")
_FACTORS = ByChip(f"FLOAT FLOAT16 {INTEGRAL}", from_a2="BF16")


def _sum_dtype(x: Operand, y: Operand) -> DType:
    dtype = promotion.usual_dtype(x, y)
    return dtype if dtype in (DType.FLOAT16, DType.BF16) else DType.FLOAT


def _log_add_exp(name: str, log_of_base: float, doc: str) -> None:
    def formula(a: Array, b: Array) -> Array:
        distance = where(a.equals(b), 0, abs(a - b))  # an infinity less itself would be NaN
        return maximum(a, b) + log1p(exp(distance * -log_of_base)) / log_of_base

    @elementwise(
        f"{name}(Tensor self, Tensor other, out Tensor out)",
        name.lower(),
        {"self other": _EXPONENTS, "out": SHORT_FLOATS},
        gives=_sum_dtype,
        rules=(*rules.USUAL, one_plain_format_on_950),
        doc=f"{doc}\n\nBoth operands are first cast to the dtype of `out`.",
    )
    def declared(call: Composer, x: Operand, y: Operand, out: Operand) -> Computation:
        return Computation(Step("LogAddExp", Core.AICORE), formula, out.dtype, (x, y))


_log_add_exp("LogAddExp", 1, "log(exp(self) + exp(other)), without overflow.")
_log_add_exp("LogAddExp2", math.log(2), "log2(2^self + 2^other), without overflow.")


def _times_logarithm(a: Array, b: Array) -> Array:
    return where(a.equals(0) & ~is_nan(b), 0, a * log(b))


def _x_log_y(form: str, stem: str, first: str, second: str) -> Operator:
    @elementwise(
        f"XLogY{form}({first} self, {second} other, out Tensor out)",
        f"x_log_y_{stem}",
        {name: REAL if kind == "Scalar" else _FACTORS for name, kind in (("self", first), ("other", second))},
        gives=quotient_dtype,
        doc="self * log(other), or 0 where self is 0 and other is not NaN.",
    )
    def declared(call: Composer, x: Value, y: Value, out: Operand) -> Computation:
        dtype = floated(promotion.promote(x.dtype, y.dtype))
        if isinstance(x, Scalar) or isinstance(y, Scalar):
            dtype = DType.FLOAT if dtype is DType.DOUBLE else dtype
            promotion.require_result_fits(dtype, out)
        return Computation(Step("XLogY", Core.AICORE, "Xlogy"), _times_logarithm, dtype, (x, y))

    return declared


declare_in_place(_x_log_y("Tensor", "tensor", "Tensor", "Tensor"))
declare_in_place(_x_log_y("ScalarOther", "scalar_other", "Tensor", "Scalar"))
_x_log_y("ScalarSelf", "scalar_self", "Scalar", "Tensor")
