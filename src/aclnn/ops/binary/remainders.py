"""Quotients that are rounded down, and the two kinds of remainder."""

from aclnn.ir.array import Array, computed_in
from aclnn.ir.formulas import floor, fmod, where
from aclnn.level0 import moves
from aclnn.ops import Composer, Interim, Operand, checks, declare_in_place, kernels, promotion, step_failed
from aclnn.ops.binary import rules
from aclnn.ops.binary.elementwise import REAL, Computation, Value, cast_number, elementwise, number
from aclnn.ops.terms import ByChip, Chip, DType, Scalar, Spec, log_name

_FMOD = ByChip("FLOAT FLOAT16 DOUBLE INT8 INT32 INT64 UINT8", from_a2="BF16")
_FLOOR_MOD_NAMES = "FLOAT FLOAT16 DOUBLE INT32 INT64"
_FLOOR_MOD = ByChip(_FLOOR_MOD_NAMES, from_a2="BF16", not_on_310b=_FLOOR_MOD_NAMES)


def _was_rounded_up(rest: Array, divisor: Array) -> Array:
    """Whether the truncated quotient that leaves `rest` lies above the true one."""
    return rest.differs(0) & ((rest < 0) ^ (divisor < 0))


def floored_quotient(a: Array, b: Array) -> Array:
    if promotion.is_floating(a.dtype):
        return floor(a / b)
    quotient = a / b
    return quotient - (_was_rounded_up(a - quotient * b, b) & b.differs(0)).to(a.dtype)


def _floored_rest(a: Array, b: Array) -> Array:
    rest = fmod(a, b) if promotion.is_floating(a.dtype) else a - a / b * b
    return where(_was_rounded_up(rest, b), rest + b, rest)


def _floor_divide(call: Composer, x: Operand, y: Value, out: Operand) -> Computation:
    if isinstance(y, Scalar) and call.chip.is_950:
        dtype = computed_in(promotion.common_with_scalar(call.chip, x, y))
    else:
        dtype = promotion.promote(x.dtype, y.dtype)
    if call.chip.is_950:
        promotion.require_result_fits(dtype, out)
    return Computation(kernels.FLOOR_DIV, floored_quotient, DType.FLOAT if dtype is DType.BOOL else dtype, (x, y))


def _fmod(call: Composer, x: Operand, y: Value, out: Operand) -> Computation:
    by_category = isinstance(y, Scalar) and call.chip.is_950
    dtype = (promotion.promote_by_category if by_category else promotion.promote)(x.dtype, y.dtype)
    promotion.require_computable(call, dtype, _FMOD)
    if isinstance(y, Scalar):
        return Computation(kernels.MOD, lambda a: fmod(a, cast_number(call, y, y.dtype, dtype)), dtype, (x,))
    return Computation(kernels.MOD, fmod, dtype, (x, y))


def _converts_scalar_first(chip: Chip, x: Spec | None, y: Scalar | None, *out: Spec | None) -> None:
    if y is None:
        raise step_failed("other is null, but a scalar is required")


def _floor_mod(call: Composer, dtype: DType, x: Value, y: Value, out: Operand) -> Computation:
    """Only the 950's AI Core broadcasts by itself. The other kernels also need an axis."""
    if call.chip.is_950 and (dtype is not DType.DOUBLE or isinstance(x, Scalar)):
        return Computation(kernels.FLOOR_MOD, _floored_rest, dtype, (x, y))
    shape = out.shape or (1,)

    def staged(each: Value) -> tuple[Array, Array | Interim]:
        if isinstance(each, Scalar):
            return number(call, each, dtype), moves.expanded(call, moves.from_host(dtype), shape)
        values = call.read(each, dtype)
        return values, values if each.rank else moves.expanded(call, values, (1,))

    def formula() -> Array:
        (a, first), (b, second) = staged(x), staged(y)
        for each in (first, second):
            if isinstance(x, Operand) and isinstance(y, Operand) and each.shape != out.shape:
                moves.expanded(call, each, shape)
        return _floored_rest(a, b)

    return Computation(kernels.FLOOR_MOD, formula, dtype, ())


def _broadcasts_loosely(call: Composer, given: rules.Given) -> None:
    """Before the 950, the shapes [] and [1] stand for each other in the result of two tensors."""
    x, *others = given.inputs
    is_lenient = others and not call.chip.is_950 and given.out is not x
    if not (is_lenient and all(each.shape in ((), (1,)) for each in (*given.inputs, given.out))):
        rules.broadcasts(call, given)


def _remainder(call: Composer, x: Operand, y: Value, out: Operand) -> Computation:
    dtype = promotion.promote_by_category(x.dtype, y.dtype) if isinstance(y, Scalar) else promotion.common_dtype(x, y)
    promotion.require_computable(call, dtype, _FLOOR_MOD)
    promotion.require_result_fits(dtype, out)
    return _floor_mod(call, dtype, x, y, out)


_REMAINDER_RULES = rules.few_axes, _broadcasts_loosely
_FLOOR_NOTE = "Floats give the floor of the rounded quotient, so 1 // 0.1 is 10. An integer divided by 0 gives 0 here."
_REMAINDER_NOTE = "Only the operands' common dtype must be a listed one. With integers, a divisor of 0 gives `self`."

for _form, _what in (("Tensor", "other"), ("Scalar", "other, a scalar")):
    _params = f"(Tensor self, {_form} other, out Tensor out)"
    _floored = elementwise(
        f"FloorDivide{'s' * (_form == 'Scalar')}{_params}",
        "floor_divide",
        {"self other": REAL},
        doc=f"self / {_what}, rounded down.\n\n{_FLOOR_NOTE}",
    )
    _truncated_rest = elementwise(
        f"Fmod{_form}{_params}",
        f"fmod_{_form.lower()}",
        {"self other out": _FMOD},
        doc=f"The remainder of self / {_what}, with the sign of self.\n\nWith integers, a divisor of 0 gives 0 here.",
        before_nulls=_converts_scalar_first if _form == "Scalar" else None,
    )
    _rest = elementwise(
        f"RemainderTensor{_form}{_params}",
        "remainder",
        {"self other" if _form == "Tensor" else "self": _FLOOR_MOD},
        rules=_REMAINDER_RULES,
        doc=f"The remainder of self / {_what}, with the sign of other.\n\n{_REMAINDER_NOTE}",
    )
    for _declared in (_floored(_floor_divide), _truncated_rest(_fmod), _rest(_remainder)):
        declare_in_place(_declared)


@elementwise(
    "RemainderScalarTensor(unchecked Scalar self, unchecked Tensor other, out unchecked Tensor out)",
    "remainder",
    {"out": _FLOOR_MOD},
    rules=_REMAINDER_RULES,
)
def remainder_of_scalar(call: Composer, x: Scalar, y: Operand, out: Operand) -> Computation:
    """The remainder of the scalar self divided by other, with the sign of other.

    The chips before the 950 cast both operands to the dtype of `out`. With integers, a divisor of 0 gives `self`.
    """
    checks.require_supported(call, _FLOOR_MOD, out)
    promotion.require_scalar_fits("self", x, DType.DOUBLE)
    dtype = promotion.promote_by_category(y.dtype, x.dtype) if call.chip.is_950 else y.dtype
    promotion.require_result_fits(dtype, out)
    dtype = dtype if call.chip.is_950 else out.dtype
    if dtype not in _FLOOR_MOD[call.chip] and not out.is_empty:
        raise step_failed(f"the operands' common dtype is {log_name(dtype)}, for which {call.chip.name} has no kernel")
    return _floor_mod(call, dtype, x, y, out)
