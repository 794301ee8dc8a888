"""Quotients with a choice of rounding."""

from aclnn.ir.array import Array, computed_in
from aclnn.ir.formulas import trunc
from aclnn.level0 import moves
from aclnn.ops import Composer, Operand, Step, declare_in_place, invalid, kernels, promotion
from aclnn.ops.binary import rules
from aclnn.ops.binary.division import QUOTIENT_FLOATS, has_mixed_kernels, is_mixed_quotient, true_quotient
from aclnn.ops.binary.elementwise import REAL_OR_COMPLEX, Computation, Value, elementwise
from aclnn.ops.binary.remainders import floored_quotient
from aclnn.ops.promotion import floated
from aclnn.ops.terms import INTEGERS, ByChip, DType, Scalar, log_name

_EXACT, _TRUNCATED, _FLOORED = range(3)
_TRUNCATE = Step("TruncateDiv", ByChip(f"FLOAT FLOAT16 BF16 {INTEGERS}"))
_TRUNCATED_UNCAST = {DType.FLOAT, DType.FLOAT16}, {DType.FLOAT, DType.INT32}
_NOTES = (
    "`mode` 0 rounds nothing, 1 rounds towards zero and 2 down. Before the 950, modes 0 and 1 divide integers and "
    "DOUBLEs as FLOATs, except that A2 and A3 divide two INT32s exactly; and mode 1 rounds the quotient to its dtype "
    "first. An integer divided by 0 gives 0 here."
)


def _truncated_quotient(a: Array, b: Array) -> Array:
    return trunc(a / b) if promotion.is_floating(a.dtype) else a / b


def _dtype_on_950(x: Operand, y: Value, mode: int, out: Operand) -> DType:
    if isinstance(y, Scalar) and not (mode == _TRUNCATED and x.dtype is y.dtype):
        dtype = computed_in(promotion.promote_with_scalar(x.dtype, y.dtype))
    else:
        dtype = promotion.promote(x.dtype, y.dtype)
    if mode != _TRUNCATED:
        promotion.require_result_fits(floated(dtype) if mode == _EXACT else dtype, out)
    return floated(dtype) if mode == _EXACT and dtype not in (DType.INT32, DType.BOOL) else dtype


def _dtype_before_950(call: Composer, x: Operand, y: Value, mode: int, out: Operand) -> DType:
    common = promotion.promote(x.dtype, y.dtype)
    own = x.dtype if isinstance(y, Scalar) else common
    promotion.require_result_fits(own, out)
    if is_mixed_quotient(call.chip, x, y):
        return x.dtype if mode != _TRUNCATED and (out is x or isinstance(y, Scalar)) else common
    has_kernel = common is DType.BOOL or (has_mixed_kernels(call.chip) and x.dtype is y.dtype is DType.INT32)
    if mode == _FLOORED or promotion.is_complex(common) or has_kernel:
        return common
    return own if own in QUOTIENT_FLOATS else DType.FLOAT


def _floored(call: Composer, dtype: DType, x: Operand, y: Value) -> Computation:
    if dtype is not DType.INT16 or not call.chip.is_950:
        return Computation(kernels.FLOOR_DIV, floored_quotient, DType.FLOAT if dtype is DType.BOOL else dtype, (x, y))

    def as_int32(a: Array, b: Array) -> Array:
        return call.cast(call.step(kernels.FLOOR_DIV, floored_quotient(a, b)), dtype)

    return Computation(None, as_int32, DType.INT32, (x, y))


def _truncated_on_950(call: Composer, dtype: DType, x: Operand, y: Value) -> Computation:
    def formula(a: Array, b: Array) -> Array:
        if isinstance(y, Operand) and not y.rank:
            moves.expanded(call, b, (1,))
        return _truncated_quotient(a, b)

    casts = {x.dtype, y.dtype} not in _TRUNCATED_UNCAST
    return Computation(_TRUNCATE, formula, DType.FLOAT if dtype is DType.BOOL else dtype, (x, y), casts)


def _truncated_before_950(call: Composer, dtype: DType, x: Operand, y: Value) -> Computation:
    def in_two_steps(a: Array, b: Array) -> Array:
        exact, result = (true_quotient(a, b), DType.FLOAT) if dtype is DType.BOOL else (a / b, dtype)
        quotient = call.step(kernels.REAL_DIV, exact, result, by=dtype)
        whole = quotient if result is DType.INT32 else trunc(quotient.to(exact.dtype))
        if is_mixed_quotient(call.chip, x, y):
            return call.step_in_place(kernels.TRUNC, whole, quotient)
        return call.step(kernels.TRUNC, whole, result)

    return Computation(None, in_two_steps, dtype, (x, y))


def _divide(call: Composer, x: Operand, y: Value, mode: int, out: Operand) -> Computation | None:
    dtype = _dtype_on_950(x, y, mode, out) if call.chip.is_950 else _dtype_before_950(call, x, y, mode, out)
    if not _EXACT <= mode <= _FLOORED:
        raise invalid(f"mode is {mode}, but must be 0, 1 or 2")
    if out.is_empty:
        return None
    call.make_contiguous(*(each for each in (y, x) if isinstance(each, Operand)))
    if mode == _EXACT:
        computation = Computation(kernels.REAL_DIV, true_quotient, dtype, (x, y))
    elif promotion.is_complex(dtype):
        raise invalid(f"mode is {mode}, but must be 0, as the operands' common dtype is {log_name(dtype)}")
    elif mode == _FLOORED:
        computation = _floored(call, dtype, x, y)
    else:
        computation = (_truncated_on_950 if call.chip.is_950 else _truncated_before_950)(call, dtype, x, y)
    return computation._replace(casts=False) if is_mixed_quotient(call.chip, x, y) else computation


def _result_dtype(x: Operand, y: Value, mode: int) -> DType:
    dtype = promotion.usual_dtype(x, y)
    return floated(dtype) if mode == _EXACT else dtype


for _name, _form, _what in (("DivMod", "Tensor", "other"), ("DivMods", "Scalar", "other, a scalar")):
    _declare = elementwise(
        f"{_name}(Tensor self, {_form} other, int mode = 0, out Tensor out)",
        "div",
        {"self other": REAL_OR_COMPLEX},
        gives=_result_dtype,
        rules=rules.IN_PLAIN_FORMATS,
        doc=f"self / {_what}, rounded as `mode` says.\n\n{_NOTES}",
    )
    declare_in_place(_declare(_divide))
