"""Powers."""

import math

from aclnn.core.dtype_groups import COMPLEX, NUMBERS
from aclnn.ir.array import Array, computed_in, full, identity
from aclnn.ir.formulas import maximum, minimum, sqrt, where
from aclnn.ir.graph import Op
from aclnn.ops import (
    Composer,
    Core,
    Operand,
    Status,
    Step,
    declare_in_place,
    invalid,
    kernels,
    promotion,
    step_failed,
)
from aclnn.ops.binary.elementwise import REAL_OR_COMPLEX, Computation, Formula, Value, elementwise
from aclnn.ops.binary.scalars import value_in
from aclnn.ops.terms import COMPLEX_PART, ByChip, Chip, DType, Family, Kind, Scalar, dtypes, is_integer, log_name
from aclnn.ops.unary.complex_math import complex_exp, complex_log

_POWER, _SQUARE, _POWS = kernels.POW, kernels.SQUARE, Step("Pows", Core.AICORE)
_SQUARED = ByChip(f"{NUMBERS} BF16 {COMPLEX}", not_on_950="DOUBLE INT8 INT16 INT32 UINT8")
_SQUARED_AS_INT32 = dtypes("INT8 INT16 UINT8")
_BY_POWS = ByChip("", from_a2="FLOAT FLOAT16 BF16", on_310p="FLOAT FLOAT16", not_on_950="FLOAT FLOAT16 BF16")
_POWS_EXPONENTS = 0.5, 2, 3, -0.5, -1, -2

_Shortcuts = dict[complex, Formula]
_BY_MULTIPLYING: _Shortcuts = {
    0: lambda x: full(x.shape, 1, x.dtype),
    1: lambda x: x,
    2: lambda x: x * x,
    3: lambda x: x * x * x,
    4: lambda x: (x * x) * (x * x),
}
_BY_DIVIDING: _Shortcuts = {-1: lambda x: 1 / x, -2: lambda x: 1 / (x * x)}
_BY_ROOTS: _Shortcuts = {0.5: sqrt, -0.5: lambda x: 1 / sqrt(x)}
_SHORTCUTS = {Kind.FLOAT: _BY_MULTIPLYING | _BY_DIVIDING | _BY_ROOTS, Kind.COMPLEX: _BY_MULTIPLYING | _BY_DIVIDING}
_NOTE = (
    "A negative power of an integer truncates. On the 310P and the 910A, a result beyond the range of FLOAT, FLOAT16, "
    "INT8, UINT8 or INT32 is the end of that range. Elsewhere, integers wrap."
)


def _power(base: Array, exponent: Array) -> Array:
    if not promotion.is_complex(base.dtype):
        return base**exponent
    general = complex_exp(exponent * complex_log(base))
    return where(exponent.equals(0), 1, where(base.equals(0) & (exponent.real > 0), 0, general))


def _largest(dtype: DType) -> float:
    return dtype.format.largest if dtype.format else identity(Op.MINIMUM, dtype)


def _bounded(chip: Chip, step: Step, dtype: DType, formula: Formula) -> Formula:
    """CANN documents that these two chips give the end of the range for a power beyond it."""
    if chip.family not in (Family.ASCEND310P, Family.ASCEND910) or step.core(chip, dtype) is Core.AICPU:
        return formula
    if not is_integer(dtype):
        return lambda *operands: minimum(maximum(formula(*operands), -_largest(dtype)), _largest(dtype))
    lowest, highest = identity(Op.MAXIMUM, dtype), _largest(dtype)

    def saturating(*operands: Array) -> Array:
        estimate = formula(*(each.to(DType.DOUBLE) for each in operands))
        return where(estimate > highest, highest, where(estimate < lowest, lowest, formula(*operands)))

    return saturating


def _checked_dtype(base: Value, exponent: Value, out: Operand) -> DType:
    dtype = promotion.promote(base.dtype, exponent.dtype)
    if dtype is DType.BOOL:
        raise invalid("self and exponent are both DT_BOOL, but at most one may be")
    promotion.require_result_fits(dtype, out)
    return dtype


def _scalar_dtype(call: Composer, x: Operand, scalar: Scalar, exponent: Value, out: Operand) -> DType:
    _checked_dtype(x, scalar, out)
    if not call.chip.is_950 and exponent.dtype is DType.DOUBLE and out.dtype is DType.FLOAT:
        return DType.FLOAT
    return promotion.common_with_scalar(call.chip, x, scalar)


def _require_exponent_fits(exponent: Scalar, dtype: DType) -> None:
    value, largest = exponent.value, _largest(COMPLEX_PART.get(dtype, dtype))
    if is_integer(dtype) and value < 0:
        raise invalid(f"exponent is {value}, but must not be negative for a power in {log_name(dtype)}")
    if any(largest < abs(each) < math.inf for each in (value.real, value.imag)):
        raise invalid(f"exponent is {value}, which {log_name(dtype)} cannot hold")


def _step_for(chip: Chip, exponent: Scalar, dtype: DType) -> Step | None:
    """None for the first power, which the older chips only copy."""
    value = 0 if promotion.is_complex(exponent.dtype) else value_in(exponent, DType.FLOAT)
    if dtype in _BY_POWS[chip] and value in _POWS_EXPONENTS:
        return _POWS
    if value == 2 and dtype in _SQUARED[chip]:
        return _SQUARE
    return None if value == 1 and not chip.is_950 else _POWER


@elementwise(
    "PowTensorTensor(Tensor self, Tensor exponent, out Tensor out)",
    "pow_tensor_tensor",
    {"self exponent": REAL_OR_COMPLEX},
    doc=f"self to the power of exponent.\n\n{_NOTE}",
)
def pow_tensor_tensor(call: Composer, x: Operand, exponent: Operand, out: Operand) -> Computation:
    dtype = _checked_dtype(x, exponent, out)
    return Computation(_POWER, _bounded(call.chip, _POWER, dtype, _power), dtype, (x, exponent))


@elementwise(
    "PowTensorScalar(Tensor self, Scalar exponent, out const Tensor out)",
    "pow",
    {"self exponent": REAL_OR_COMPLEX},
    doc=f"self to the power of exponent, a scalar.\n\n{_NOTE} The chips before the 950 square narrower integers as "
    "INT32, and cast the result. The 950 refuses a negative power of integers, and an exponent that their dtype cannot "
    "hold. A power of 0.5 is a square root, so -inf gives NaN.",
)
def pow_tensor_scalar(call: Composer, x: Operand, exponent: Scalar, out: Operand) -> Computation:
    dtype = _scalar_dtype(call, x, exponent, exponent, out)
    if call.chip.is_950 and not x.is_empty:
        _require_exponent_fits(exponent, dtype)
    step = _step_for(call.chip, exponent, dtype)
    if step is None:
        return Computation(None, lambda a: a, dtype, (x,))
    if step is _SQUARE and dtype in _SQUARED_AS_INT32:
        square = _bounded(call.chip, step, DType.INT32, _BY_MULTIPLYING[2])
        return Computation(step, lambda: square(call.cast(call.view(x, dtype), DType.INT32)), DType.INT32, ())
    value = value_in(exponent, dtype if step is _POWER else DType.FLOAT)
    for power, shortcut in _SHORTCUTS.get(dtype.kind, _BY_MULTIPLYING).items():
        if value == power:
            return Computation(step, _bounded(call.chip, step, dtype, shortcut), dtype, (x,))
    return Computation(step, _bounded(call.chip, step, dtype, _power), dtype, (x, exponent))


def _ones(call: Composer, out: Operand) -> Computation:
    """The 950 fills `out` with no cast, so it must be of a dtype that one of the kernels has."""
    if out.dtype not in REAL_OR_COMPLEX[call.chip]:
        raise step_failed(f"out is {log_name(out.dtype)}, which {call.chip.name} has no kernel to fill")
    return Computation(kernels.FILL, lambda: full(out.shape, 1, computed_in(out.dtype)), out.dtype, ())


@elementwise(
    "PowScalarTensor(Scalar self, Tensor exponent, out const Tensor out)",
    "pow",
    {"self exponent": REAL_OR_COMPLEX},
    step_failure=Status.ACLNN_ERR_INNER,
    doc=f"self, a scalar, to the power of exponent.\n\n{_NOTE}",
)
def pow_scalar_tensor(call: Composer, base: Scalar, exponent: Operand, out: Operand) -> Computation | None:
    dtype, chip = _scalar_dtype(call, exponent, base, exponent, out), call.chip
    if chip.is_950 and not promotion.is_complex(out.dtype) and value_in(base, DType.FLOAT) == 1:
        return None if out.is_empty else _ones(call, out)
    # On A2 and A3, the AI CPU's kernel takes most exponents as they are.
    is_mixed = not (chip.is_950 or chip.is_before_a2) and _POWER.core(chip, dtype) is Core.AICPU
    casts = not is_mixed or not {base.dtype, exponent.dtype}.isdisjoint((DType.BOOL, DType.BF16))
    return Computation(_POWER, _bounded(chip, _POWER, dtype, _power), dtype, (base, exponent), casts)


declare_in_place(pow_tensor_tensor, "const Tensor self")
declare_in_place(pow_tensor_scalar, "const Tensor self")
