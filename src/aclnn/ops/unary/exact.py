"""Signs, roundings and logic: the unary operators that approximate nothing."""

import math
from collections.abc import Callable
from operator import invert, neg

from aclnn.core.dtype_groups import INTEGERS, INTEGRAL, WIDE_UNSIGNED
from aclnn.core.dtypes import COMPLEX_PART, DType
from aclnn.core.status import Status
from aclnn.ir.array import Array, full
from aclnn.ir.formulas import ceil, floor, round_to_even, trunc
from aclnn.level0.composer import Composer
from aclnn.level0.operand import Operand
from aclnn.ops import checks
from aclnn.ops.promotion import is_floating
from aclnn.ops.unary.complex_math import complex_abs, complex_sign
from aclnn.ops.unary.family import FLOATS, INEXACT, REALS, Rule, unary


def _on_floats(rounding: Callable[[Array], Array]) -> Callable[[Array], Array]:
    return lambda x: rounding(x) if is_floating(x.dtype) else x


def _sign(x: Array) -> Array:
    return x if x.dtype is DType.BOOL else (x > 0).to(x.dtype) - (x < 0).to(x.dtype)


def _is_finite(x: Array) -> Array:
    return abs(x) < math.inf if is_floating(x.dtype) else full(x.shape, True, DType.BOOL)


def _limit_rank_if_strided(call: Composer, x: Operand, out: Operand) -> tuple[()]:
    if not (x.spec.is_contiguous and out.spec.is_contiguous):
        checks.require_rank_at_most(call, checks.MOST_AXES, x)
    return ()


unary(
    "Abs",
    abs,
    f"{REALS} {INTEGRAL}",
    Rule.SAME_DTYPE | Rule.SAME_FORMAT | Rule.PLAIN_FORMAT,
    "The absolute value of each element, which for a complex number is real.",
    on_complex=complex_abs,
    from_a2="BF16 COMPLEX64",
    on_950="COMPLEX32",
    gives=lambda dtype: COMPLEX_PART.get(dtype, dtype),
    ref=None,
)
unary("Neg", neg, f"{INEXACT} INT8 INT32 INT64", Rule.CASTABLE, "Negates each element.")
unary(
    "Sign",
    _sign,
    f"{INEXACT} INT32 INT64 BOOL",
    Rule.SAME_DTYPE | Rule.ANY_RANK,
    "The sign of each element: -1, 0 or 1.\n\nNaN gives 0. A complex number is divided by its modulus.",
    on_complex=complex_sign,
    tensors=("const self", "result"),
    ref=None,
)
unary(
    "Floor",
    _on_floats(floor),
    f"{REALS} {INTEGERS} {WIDE_UNSIGNED}",
    Rule.SAME_DTYPE | Rule.PLAIN_FORMAT,
    "Rounds each element down to a whole number.",
)
unary("Ceil", ceil, REALS, Rule.SAME_DTYPE, "Rounds each element up to a whole number.")
unary(
    "Round",
    _on_floats(round_to_even),
    f"{REALS} INT32 INT64",
    Rule.SAME_DTYPE | Rule.PLAIN_FORMAT,
    "Rounds each element to the nearest whole number, and ties to the even one.",
    ref="const selfRef",
)
unary(
    "Trunc", _on_floats(trunc), FLOATS, Rule.SAME_DTYPE, "Rounds each element towards zero.", on_950="INT8 UINT8 INT32"
)
unary(
    "Frac",
    lambda x: x - _on_floats(trunc)(x),
    f"{FLOATS} {INTEGERS}",
    Rule.SAME_DTYPE,
    "The fractional part of each element, with the element's sign.",
    tensors=("const input", "out"),
    ref="inputRef",
)
unary(
    "IsFinite",
    _is_finite,
    f"{REALS} {INTEGRAL}",
    Rule.SAME_DTYPE,
    "Whether each element is neither infinite nor NaN.",
    gives=lambda dtype: DType.BOOL,
    ref=None,
    header="aclnn_isfinite.h",
)
unary(
    "LogicalNot",
    lambda x: x.equals(0),
    f"{REALS} {INTEGRAL}",
    Rule.LISTED | Rule.ANY_RANK,
    "Whether each element is zero.",
    prepare=_limit_rank_if_strided,
    gives=lambda dtype: DType.BOOL,
)
unary(
    "BitwiseNot",
    invert,
    INTEGRAL,
    Rule.SAME_DTYPE | Rule.PLAIN_FORMAT,
    "Flips every bit of each integer, or negates each boolean.",
    from_a2="",
    on_950=WIDE_UNSIGNED,
    null_status=Status.ACLNN_ERR_INNER_NULLPTR,
    ref=None,
)
