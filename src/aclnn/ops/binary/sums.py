"""Sums and differences, with one operand scaled by `alpha`."""

from aclnn.ir.array import Array, computed_in
from aclnn.ops import Composer, Operand, Operator, Step, declare_in_place, promotion, step_failed
from aclnn.ops.binary.elementwise import REAL_OR_COMPLEX, Computation, Value, elementwise, number
from aclnn.ops.binary.products import counts_as_one, is_mixed, product, scalar_dtype
from aclnn.ops.terms import COMPLEX, NUMBERS, ByChip, Chip, DType, Scalar

_NOT_BOOL = ByChip(f"{NUMBERS} {COMPLEX}", from_a2="BF16")

# The dtypes for which one kernel scales and adds. For the others, Mul comes first, and rounds.
_FUSED = {
    "Add": {
        "Axpy": ByChip("FLOAT FLOAT16 INT32", on_950="BF16", not_on_950="INT32"),
        "AxpyV2": ByChip("", on_950="INT8 INT32 INT64 UINT8 BOOL"),
    },
    "Sub": {"Axpy": ByChip("FLOAT FLOAT16 BF16"), "AxpyV2": ByChip("", on_950="INT8 INT32 INT64")},
    "Rsub": {"Axpy": ByChip("", on_950="FLOAT FLOAT16 BF16"), "AxpyV2": ByChip("", on_950="INT8 INT32 INT64")},
}


def _sum(a: Array, b: Array) -> Array:
    return a | b if a.dtype is DType.BOOL else a + b


def _difference(a: Array, b: Array) -> Array:
    return a ^ b if a.dtype is DType.BOOL else a - b


def _checked_dtype(call: Composer, kind: str, x: Operand, y: Value, alpha: Scalar, out: Operand) -> DType:
    if isinstance(y, Operand):
        dtype = promotion.promote(x.dtype, y.dtype)
    elif kind == "Rsub" and not call.chip.is_950:
        is_widened = promotion.is_floating(y.dtype) and not promotion.is_floating(x.dtype)
        dtype = promotion.promote(x.dtype, y.dtype) if is_widened else x.dtype
    else:
        dtype = scalar_dtype(call, x, out, y, alpha)
    if not (dtype is DType.BOOL and promotion.is_integral(alpha.dtype)):
        promotion.require_scalar_fits("alpha", alpha, dtype)
    promotion.require_result_fits(dtype, out)
    return dtype


def _is_unscaled(call: Composer, kind: str, alpha: Scalar, dtype: DType) -> bool:
    if not call.chip.is_950:
        return counts_as_one(call, "alpha", alpha, DType.FLOAT, even_nan=kind != "Rsub")
    precision = DType.DOUBLE if dtype is DType.DOUBLE else DType.FLOAT
    return not promotion.is_complex(dtype) and counts_as_one(call, "alpha", alpha, precision)


def _fused_step(chip: Chip, kind: str, dtype: DType) -> str | None:
    return next((name for name, takes in _FUSED[kind].items() if dtype in takes[chip]), None)


def _with_alpha(kind: str, other: str, doc: str) -> Operator:
    """`kind` is Add, Sub or Rsub, and `other` is Tensor or Scalar."""
    plain, formula = ("Add", _sum) if kind == "Add" else ("Sub", _difference)
    listed = "self" if other == "Scalar" and kind != "Rsub" else "self other"

    @elementwise(
        f"{kind}{'s' * (other == 'Scalar')}(Tensor self, {other} other, Scalar alpha = 1, out Tensor out)",
        kind.lower(),
        {listed: _NOT_BOOL if kind == "Rsub" else REAL_OR_COMPLEX},
        gives=lambda x, y, alpha: promotion.usual_dtype(x, y),
        doc=doc,
    )
    def declared(call: Composer, x: Operand, y: Value, alpha: Scalar, out: Operand) -> Computation:
        dtype, operands = _checked_dtype(call, kind, x, y, alpha, out), (y, x) if kind == "Rsub" else (x, y)
        if out.is_empty or _is_unscaled(call, kind, alpha, dtype):
            return Computation(Step(plain), formula, dtype, operands, casts=kind != "Add" or not is_mixed(x, y))
        if kind == "Sub" and isinstance(y, Operand) and not call.chip.is_950:
            dtype = computed_in(dtype)
        fused = _fused_step(call.chip, kind, dtype)
        if fused and dtype is DType.BF16 and call.chip.is_before_a2:
            raise step_failed(f"the operands' common dtype is DT_BFLOAT16, for which {call.chip.name} has no kernel")

        def scaled(b: Array) -> Array:
            if fused:
                return product(b, number(call, alpha, b.dtype))
            return call.step(Step("Mul"), product(b, number(call, alpha, dtype)), dtype).to(b.dtype)

        return Computation(Step(fused or plain), lambda a, b: formula(a, scaled(b)), dtype, operands)

    return declared


_CONST = "const Tensor selfRef"
_ONE = "An `alpha` of NaN counts as 1."
_HALF = "With a FLOAT16 tensor, the chips before the 950 round `other` to FLOAT16 first."
_LATE = "The 950 takes an `alpha` of NaN for 1. The other chips round `alpha * self` before they subtract."
_REAL = "With a real tensor, they take a complex `other` for 0."

declare_in_place(_with_alpha("Add", "Tensor", f"self + alpha * other.\n\n{_ONE}"), _CONST)
declare_in_place(_with_alpha("Add", "Scalar", f"self + alpha * other, a scalar.\n\n{_ONE} {_HALF}"), _CONST)
declare_in_place(_with_alpha("Sub", "Tensor", f"self - alpha * other.\n\nOf BOOLs, whether they differ. {_ONE}"))
declare_in_place(_with_alpha("Sub", "Scalar", f"self - alpha * other, a scalar.\n\n{_ONE} {_HALF}"))
_with_alpha("Rsub", "Tensor", f"other - alpha * self.\n\n{_LATE}")
_with_alpha("Rsub", "Scalar", f"The scalar other, minus alpha * self.\n\n{_LATE} {_HALF} {_REAL}")
