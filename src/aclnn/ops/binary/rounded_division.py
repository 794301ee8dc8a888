"""Quotients with a choice of rounding."""

from aclnn.ir.array import Array, computed_in
from aclnn.ir.formulas import trunc
from aclnn.ops import Composer, Operand, Step, declare_in_place, invalid, promotion
from aclnn.ops.binary import rules
from aclnn.ops.binary.division import QUOTIENT_FLOATS, has_mixed_kernels, true_quotient
from aclnn.ops.binary.elementwise import REAL_OR_COMPLEX, Computation, Value, elementwise
from aclnn.ops.binary.remainders import floored_quotient
from aclnn.ops.promotion import floated
from aclnn.ops.terms import DType, Scalar, log_name

_EXACT, _TRUNCATED, _FLOORED = range(3)
_NOTES = (
    "`mode` 0 rounds nothing, 1 rounds towards zero and 2 down. Before the 950, modes 0 and 1 divide integers and "
    "DOUBLEs as FLOATs, except that A2 and A3 divide two INT32s exactly; and mode 1 rounds the quotient to its dtype "
    "first. An integer divided by 0 gives 0 here."
)


def _truncated_quotient(a: Array, b: Array) -> Array:
    return trunc(a / b) if promotion.is_floating(a.dtype) else a / b


def _dtype_on_950(x: Operand, y: Value, mode: int, out: Operand) -> DType:
    if isinstance(y, Scalar):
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
    has_kernel = {x.dtype, y.dtype} <= QUOTIENT_FLOATS or x.dtype is y.dtype is DType.INT32
    if mode == _FLOORED or promotion.is_complex(common) or (has_kernel and has_mixed_kernels(call.chip)):
        return common
    return own if own in QUOTIENT_FLOATS else DType.FLOAT


def _divide(call: Composer, x: Operand, y: Value, mode: int, out: Operand) -> Computation:
    dtype = _dtype_on_950(x, y, mode, out) if call.chip.is_950 else _dtype_before_950(call, x, y, mode, out)
    if not _EXACT <= mode <= _FLOORED:
        raise invalid(f"mode is {mode}, but must be 0, 1 or 2")
    casts = not (has_mixed_kernels(call.chip) and {x.dtype, y.dtype} <= QUOTIENT_FLOATS)
    if mode == _EXACT:
        return Computation(Step("RealDiv"), true_quotient, dtype, (x, y), casts)
    if promotion.is_complex(dtype) and not out.is_empty:
        raise invalid(f"mode is {mode}, but must be 0, as the operands' common dtype is {log_name(dtype)}")
    dtype = DType.FLOAT if dtype is DType.BOOL else dtype
    if mode == _FLOORED:
        return Computation(Step("FloorDiv"), floored_quotient, dtype, (x, y), casts)
    if call.chip.is_950 or promotion.is_integral(dtype):
        step = Step("TruncateDiv" if call.chip.is_950 else "RealDiv")
        return Computation(step, _truncated_quotient, dtype, (x, y))

    def in_two_steps(a: Array, b: Array) -> Array:
        return trunc(call.step(Step("RealDiv"), a / b, dtype).to(a.dtype))

    return Computation(Step("Trunc"), in_two_steps, dtype, (x, y), casts)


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
