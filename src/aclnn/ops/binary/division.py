"""Quotients, remainders, and the angle of a quotient."""

from dataclasses import replace

from aclnn.core.chips import ByChip
from aclnn.core.dtypes import DType
from aclnn.core.scalar import Scalar
from aclnn.ir import formulas
from aclnn.ir.array import Array, computed_in
from aclnn.ir.formulas import floor, fmod, where
from aclnn.level0.composer import Composer
from aclnn.level0.operand import Operand
from aclnn.ops import checks, promotion
from aclnn.ops.binary.elementwise import (
    REAL,
    REAL_OR_COMPLEX,
    Computation,
    Value,
    elementwise,
    floating,
    floating_dtype,
    promoted,
    promoted_with_scalar,
    require_computable,
)
from aclnn.ops.first_declarations import declare_in_place, output, scalar, tensor

_FMOD = ByChip("FLOAT FLOAT16 DOUBLE INT8 INT32 INT64 UINT8", from_a2="BF16")
_REMAINDER = ByChip("FLOAT FLOAT16 DOUBLE INT32 INT64", from_a2="BF16")
_DIV_NOTE = "Integers are divided as FLOATs. The chips before the 950 let `out` be an integer then, which truncates."


@elementwise(
    "Div",
    tensor("self", REAL_OR_COMPLEX),
    tensor("other", REAL_OR_COMPLEX),
    output("out"),
    header="aclnn_div.h",
    doc=f"self / other.\n\n{_DIV_NOTE}",
    gives=floating_dtype,
    plain_formats=True,
)
def div(call: Composer, x: Operand, y: Operand, out: Operand) -> Computation:
    dtype = promoted(x, y)
    promotion.require_result_fits(floating(dtype) if call.chip.is_950 else dtype, out)
    return Computation(floating(dtype), Array.__truediv__, (x, y))


@elementwise(
    "Divs",
    tensor("self", REAL_OR_COMPLEX),
    scalar("other", REAL_OR_COMPLEX),
    output("out"),
    header="aclnn_div.h",
    doc=f"self / other, a scalar.\n\n{_DIV_NOTE}",
    gives=floating_dtype,
    plain_formats=True,
)
def divs(call: Composer, x: Operand, y: Scalar, out: Operand) -> Computation:
    promotion.require_result_fits(floating_dtype(x, y) if call.chip.is_950 else x.dtype, out)
    dtype = floating(x.dtype)
    if promotion.is_complex(y.dtype):
        dtype = promotion.promote(dtype, y.dtype)
    # The A2 has kernels for a narrow tensor and a float divisor, except for FLOAT16 and DOUBLE.
    is_mixed = promotion.is_floating(y.dtype) and (x.dtype, y.dtype) != (DType.FLOAT16, DType.DOUBLE)
    if call.chip.is_950 or (is_mixed and not call.chip.is_before_a2):
        dtype = computed_in(dtype)
    return Computation(dtype, Array.__truediv__, (x, y))


declare_in_place(div)
declare_in_place(divs)


def _was_rounded_up(rest: Array, divisor: Array) -> Array:
    """Whether the truncated quotient that leaves `rest` lies above the true one."""
    return rest.differs(0) & ((rest < 0) ^ (divisor < 0))


def _floored_quotient(a: Array, b: Array) -> Array:
    if promotion.is_floating(a.dtype):
        return floor(a / b)
    quotient = a / b
    return quotient - (_was_rounded_up(a - quotient * b, b) & b.differs(0)).to(a.dtype)


def _floored_rest(a: Array, b: Array) -> Array:
    rest = fmod(a, b) if promotion.is_floating(a.dtype) else a - a / b * b
    return where(_was_rounded_up(rest, b), rest + b, rest)


def _floor_divide(call: Composer, x: Operand, y: Value, out: Operand) -> Computation:
    if isinstance(y, Scalar) and call.chip.is_950:
        dtype = computed_in(promoted_with_scalar(call, x, y))
    else:
        dtype = promoted(x, y)
    if call.chip.is_950:
        promotion.require_result_fits(dtype, out)
    return Computation(DType.FLOAT if dtype is DType.BOOL else dtype, _floored_quotient, (x, y))


def _scalar_dtype(x: Operand, y: Scalar) -> DType:
    """Unlike elsewhere, the 950 too lets a DOUBLE keep its precision."""
    return promotion.defined(promotion.promote_by_category(x.dtype, y.dtype), x, y)


def _fmod(call: Composer, x: Operand, y: Value, out: Operand) -> Computation:
    dtype = _scalar_dtype(x, y) if isinstance(y, Scalar) and call.chip.is_950 else promoted(x, y)
    require_computable(call, dtype, _FMOD)
    return Computation(dtype, fmod, (x, y))


def _remainder(call: Composer, x: Operand, y: Value, out: Operand) -> Computation:
    dtype = _scalar_dtype(x, y) if isinstance(y, Scalar) else promoted(x, y)
    require_computable(call, dtype, _REMAINDER)
    promotion.require_result_fits(dtype, out)
    return Computation(dtype, _floored_rest, (x, y))


_FLOOR_NOTE = "Floats give the floor of the rounded quotient, so 1 // 0.1 is 10. An integer divided by 0 gives 0 here."
_FMOD_NOTE = "With integers, a divisor of 0 gives 0 here."
_REMAINDER_NOTE = (
    "The operands' common dtype must be a float, INT32 or INT64. With integers, a divisor of 0 gives `self`."
)

for _kind, _floor_name, _what in ((tensor, "FloorDivide", "other"), (scalar, "FloorDivides", "other, a scalar")):
    _form = _kind.__name__.title()
    _floored = elementwise(
        _floor_name,
        tensor("self", REAL),
        _kind("other", REAL),
        output("out"),
        header="aclnn_floor_divide.h",
        doc=f"self / {_what}, rounded down.\n\n{_FLOOR_NOTE}",
    )
    _truncated_rest = elementwise(
        f"Fmod{_form}",
        tensor("self", _FMOD),
        _kind("other", _FMOD),
        output("out", _FMOD),
        header=f"aclnn_fmod_{_form.lower()}.h",
        doc=f"The remainder of self / {_what}, with the sign of self.\n\n{_FMOD_NOTE}",
    )
    _rest = elementwise(
        f"RemainderTensor{_form}",
        tensor("self", REAL),
        tensor("other", REAL) if _kind is tensor else scalar("other"),
        output("out"),
        header="aclnn_remainder.h",
        doc=f"The remainder of self / {_what}, with the sign of other.\n\n{_REMAINDER_NOTE}",
    )
    for _declared in (_floored(_floor_divide), _truncated_rest(_fmod), _rest(_remainder)):
        declare_in_place(_declared)


@elementwise(
    "RemainderScalarTensor",
    scalar("self"),
    tensor("other", REAL),
    output("out", _REMAINDER),
    header="aclnn_remainder.h",
    doc="The remainder of the scalar self divided by other, with the sign of other.\n\n"
    "The chips before the 950 cast both operands to the dtype of `out`. With integers, a divisor of 0 gives `self`.",
)
def remainder_of_scalar(call: Composer, x: Scalar, y: Operand, out: Operand) -> Computation:
    if promotion.is_complex(x.dtype):
        checks.require_dtype_in(call, "self", x.dtype, REAL)
    dtype = _scalar_dtype(y, x) if call.chip.is_950 else y.dtype
    promotion.require_result_fits(dtype, out)
    return Computation(dtype if call.chip.is_950 and dtype is not DType.BOOL else out.dtype, _floored_rest, (x, y))


@elementwise(
    "Atan2",
    tensor("self", REAL),
    tensor("other", REAL),
    output("out"),
    header="aclnn_atan2.h",
    doc="The angle of the point (other, self), from -pi to pi.",
    gives=floating_dtype,
)
def atan2(call: Composer, x: Operand, y: Operand, out: Operand) -> Computation:
    return Computation(floating(promoted(x, y)), formulas.atan2, (x, y))


# In this one prototype, `other` is not const.
declare_in_place(replace(atan2, params=(atan2.params[0], tensor("other", REAL, const=False), atan2.params[2])))
