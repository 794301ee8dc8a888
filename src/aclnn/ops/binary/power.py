"""Powers."""

import math
from collections.abc import Callable

from aclnn.core.dtypes import COMPLEX_PART, DType, Kind, is_integer, log_name
from aclnn.core.scalar import Scalar
from aclnn.core.status import invalid
from aclnn.ir.array import Array, full, identity
from aclnn.ir.formulas import sqrt, where
from aclnn.ir.graph import Op
from aclnn.level0.composer import Composer
from aclnn.level0.operand import Operand
from aclnn.ops import promotion
from aclnn.ops.binary.elementwise import (
    REAL_OR_COMPLEX,
    Computation,
    Value,
    elementwise,
    promoted,
    promoted_with_scalar,
)
from aclnn.ops.binary.scalars import value_in
from aclnn.ops.first_declarations import declare_in_place, output, scalar, tensor
from aclnn.ops.unary.complex_math import complex_exp, complex_log

_Shortcuts = dict[complex, Callable[[Array], Array]]
_BY_MULTIPLYING: _Shortcuts = {
    0: lambda x: full((), 1, x.dtype),
    1: lambda x: x,
    2: lambda x: x * x,
    3: lambda x: x * x * x,
    4: lambda x: (x * x) * (x * x),
}
_BY_DIVIDING: _Shortcuts = {-1: lambda x: 1 / x, -2: lambda x: 1 / (x * x)}
_BY_ROOTS: _Shortcuts = {0.5: sqrt, -0.5: lambda x: 1 / sqrt(x)}
_SHORTCUTS = {Kind.FLOAT: _BY_MULTIPLYING | _BY_DIVIDING | _BY_ROOTS, Kind.COMPLEX: _BY_MULTIPLYING | _BY_DIVIDING}
_INTEGER_NOTE = (
    "A negative power of an integer truncates. Integers wrap here on every chip, though CANN documents that the 310P "
    "and the 910A saturate."
)


def _power(base: Array, exponent: Array) -> Array:
    if not promotion.is_complex(base.dtype):
        return base**exponent
    general = complex_exp(exponent * complex_log(base))
    return where(exponent.equals(0), 1, where(base.equals(0) & (exponent.real > 0), 0, general))


def _checked_dtype(base: Value, exponent: Value, out: Operand) -> DType:
    dtype = promoted(base, exponent)
    if dtype is DType.BOOL:
        raise invalid("self and exponent are both DT_BOOL, but at most one may be")
    promotion.require_result_fits(dtype, out)
    return dtype


def _scalar_dtype(call: Composer, x: Operand, number: Scalar, exponent: Value, out: Operand) -> DType:
    _checked_dtype(x, number, out)
    if not call.chip.is_950 and exponent.dtype is DType.DOUBLE and out.dtype is DType.FLOAT:
        return DType.FLOAT
    return promoted_with_scalar(call, x, number)


def _require_exponent_fits(exponent: Scalar, dtype: DType) -> None:
    value, part = exponent.value, COMPLEX_PART.get(dtype, dtype)
    if is_integer(dtype) and value < 0:
        raise invalid(f"exponent is {value}, but must not be negative for a power in {log_name(dtype)}")
    largest = part.format.largest if part.format else identity(Op.MINIMUM, part)
    if any(largest < abs(each) < math.inf for each in (value.real, value.imag)):
        raise invalid(f"exponent is {value}, which {log_name(dtype)} cannot hold")


@elementwise(
    "PowTensorTensor",
    tensor("self", REAL_OR_COMPLEX),
    tensor("exponent", REAL_OR_COMPLEX),
    output("out"),
    header="aclnn_pow_tensor_tensor.h",
    doc=f"self to the power of exponent.\n\n{_INTEGER_NOTE}",
)
def pow_tensor_tensor(call: Composer, x: Operand, exponent: Operand, out: Operand) -> Computation:
    return Computation(_checked_dtype(x, exponent, out), _power, (x, exponent))


@elementwise(
    "PowTensorScalar",
    tensor("self", REAL_OR_COMPLEX),
    scalar("exponent", REAL_OR_COMPLEX),
    output("out", const=True),
    header="aclnn_pow.h",
    doc="self to the power of exponent, a scalar.\n\n"
    "The 950 refuses a negative power of integers, and an exponent that their dtype cannot hold. "
    "A power of 0.5 is a square root, so -inf gives NaN.",
)
def pow_tensor_scalar(call: Composer, x: Operand, exponent: Scalar, out: Operand) -> Computation:
    dtype = _scalar_dtype(call, x, exponent, exponent, out)
    if call.chip.is_950 and not x.is_empty:
        _require_exponent_fits(exponent, dtype)
    if shortcut := _SHORTCUTS.get(dtype.kind, _BY_MULTIPLYING).get(value_in(exponent, dtype)):
        return Computation(dtype, shortcut, (x,))
    return Computation(dtype, _power, (x, exponent))


@elementwise(
    "PowScalarTensor",
    scalar("self", REAL_OR_COMPLEX),
    tensor("exponent", REAL_OR_COMPLEX),
    output("out", const=True),
    header="aclnn_pow.h",
    doc=f"self, a scalar, to the power of exponent.\n\n{_INTEGER_NOTE}",
)
def pow_scalar_tensor(call: Composer, base: Scalar, exponent: Operand, out: Operand) -> Computation:
    return Computation(_scalar_dtype(call, exponent, base, exponent, out), _power, (base, exponent))


declare_in_place(pow_tensor_tensor, ref="self", const=True)
declare_in_place(pow_tensor_scalar, ref="self", const=True)
