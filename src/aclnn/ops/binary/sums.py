"""Sums and differences, with one operand scaled by `alpha`."""

from dataclasses import replace
from functools import partial

from aclnn.ir.array import Array, computed_in
from aclnn.ops import Composer, Operand, Operator, Step, declare_in_place, invalid, kernels, promotion
from aclnn.ops.binary.elementwise import REAL_OR_COMPLEX, Computation, Value, elementwise, number, takes_strides
from aclnn.ops.binary.products import counts_as_one, is_mixed, product, scalar_dtype
from aclnn.ops.terms import COMPLEX, NUMBERS, ByChip, Chip, DType, Scalar, Spec, broadcast_shapes, is_integer

_NOT_BOOL = ByChip(f"{NUMBERS} {COMPLEX}", from_a2="BF16")

# The dtypes for which one kernel scales and adds: Axpy, or else AxpyV2. For the others, Mul comes first, and rounds.
_FUSED = {
    "Add": (
        ByChip("FLOAT FLOAT16 INT32", on_950="BF16", not_on_950="INT32"),
        ByChip("", on_950="INT8 INT32 INT64 UINT8 BOOL"),
    ),
    "Sub": (ByChip("FLOAT FLOAT16 BF16"), ByChip("", on_950="INT8 INT32 INT64")),
    "Rsub": (ByChip("", on_950="FLOAT FLOAT16 BF16"), ByChip("", on_950="INT8 INT32 INT64")),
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
    if call.chip.is_950:
        precision = DType.DOUBLE if dtype is DType.DOUBLE else DType.FLOAT
        return not promotion.is_complex(dtype) and counts_as_one(call, "alpha", alpha, precision)
    if kind == "Rsub" and is_integer(alpha.dtype) and alpha.value != 1 and alpha.value % 2**32 == 1:
        call.depart(f"alpha is {alpha.value}, which {call.chip.name} takes for 1, as it looks at 32 bits only")
        return True
    if kind == "Rsub":
        return alpha.dtype is not DType.BOOL and counts_as_one(call, "alpha", alpha, DType.FLOAT, even_nan=False)
    return counts_as_one(call, "alpha", alpha, DType.FLOAT)


def _fused_step(chip: Chip, kind: str, dtype: DType) -> Step | None:
    steps = zip((kernels.AXPY, kernels.AXPY_V2), _FUSED[kind], strict=True)
    return next((step for step, takes in steps if dtype in takes[chip]), None)


def scaled_term(call: Composer, term: Array, alpha: Scalar, dtype: DType, *, is_tensor: bool = True) -> Array:
    """The Mul step, where no kernel both scales and adds."""
    scaled = product(term, number(call, alpha, dtype))
    return call.step(kernels.MUL, scaled, dtype, reads=[term] * is_tensor).to(term.dtype)


def _computation(call: Composer, kind: str, x: Operand, y: Value, alpha: Scalar, dtype: DType) -> Computation:
    plain, formula = (kernels.ADD, _sum) if kind == "Add" else (kernels.SUB, _difference)
    if _is_unscaled(call, kind, alpha, dtype):
        step, scaled = plain, None
    else:
        if kind == "Sub" and isinstance(y, Operand) and not call.chip.is_950:
            dtype = computed_in(dtype)
        step = _fused_step(call.chip, kind, dtype) or plain
        scaled = partial(scaled_term, is_tensor=kind == "Rsub" or isinstance(y, Operand)) if step is plain else _times

    def combined(a: Array, b: Array) -> Array:
        a, b = (b, a) if kind == "Rsub" else (a, b)
        return formula(a, scaled(call, b, alpha, dtype) if scaled else b)

    computation = Computation(step, combined, dtype, (x, y))
    if kind != "Add":
        return computation
    if isinstance(y, Scalar):
        return computation._replace(strided=[x] * (step is plain and takes_strides(call.chip, step, dtype, x)))
    casts = bool(scaled) or not is_mixed(x, y)
    if not scaled and (takes_strides(call.chip, step, dtype, x, y) if casts else call.chip.is_950):
        return computation._replace(casts=casts, strided=(x, y))
    return computation._replace(casts=casts, copied_first=(x, y))


def _times(call: Composer, term: Array, alpha: Scalar, dtype: DType) -> Array:
    return product(term, number(call, alpha, computed_in(dtype)))


def _true_everywhere(call: Composer, x: Operand, out: Operand) -> Computation:
    """True added to BOOLs may leave a 2, which a card mends by a cast to `out` and back."""

    def formula(a: Array) -> Array:
        return call.cast(call.cast(call.step(kernels.ADD, a | True), out.dtype), DType.BOOL)

    return Computation(None, formula, DType.BOOL, (x,), strided=[x] * call.chip.is_950)


def _with_alpha(kind: str, other: str, doc: str) -> Operator:
    """`kind` is Add, Sub or Rsub, and `other` is Tensor or Scalar."""
    listed = "self" if other == "Scalar" and kind != "Rsub" else "self other"

    @elementwise(
        f"{kind}{'s' * (other == 'Scalar')}(Tensor self, {other} other, Scalar alpha = 1, out Tensor out)",
        kind.lower(),
        {listed: _NOT_BOOL if kind == "Rsub" else REAL_OR_COMPLEX},
        gives=lambda x, y, alpha: promotion.usual_dtype(x, y),
        doc=doc,
    )
    def declared(call: Composer, x: Operand, y: Value, alpha: Scalar, out: Operand) -> Computation | None:
        dtype = _checked_dtype(call, kind, x, y, alpha, out)
        are_bools = kind == "Add" and dtype is alpha.dtype is DType.BOOL and out.dtype is not dtype
        if are_bools and isinstance(y, Scalar) and y.value and alpha.value:
            return _true_everywhere(call, x, out)
        return None if out.is_empty else _computation(call, kind, x, y, alpha, dtype)

    return declared


def _shapes_before_alpha(chip: Chip, x: Spec | None, y: Spec | None, alpha: Scalar | None) -> None:
    if alpha is None and x and y and broadcast_shapes(x.shape, y.shape) != x.shape:
        raise invalid(f"other has shape {list(y.shape)}, which does not broadcast to that of selfRef, {list(x.shape)}")


_CONST = "const Tensor selfRef"
_ONE = "An `alpha` of NaN counts as 1."
_HALF = "With a FLOAT16 tensor, the chips before the 950 round `other` to FLOAT16 first."
_LATE = "The 950 takes an `alpha` of NaN for 1. The other chips round `alpha * self` before they subtract."
_REAL = "With a real tensor, they take a complex `other` for 0."

_add = _with_alpha("Add", "Tensor", f"self + alpha * other.\n\n{_ONE}")
declare_in_place(replace(_add, before_nulls=_shapes_before_alpha), _CONST)
declare_in_place(_with_alpha("Add", "Scalar", f"self + alpha * other, a scalar.\n\n{_ONE} {_HALF}"), _CONST)
declare_in_place(_with_alpha("Sub", "Tensor", f"self - alpha * other.\n\nOf BOOLs, whether they differ. {_ONE}"))
declare_in_place(_with_alpha("Sub", "Scalar", f"self - alpha * other, a scalar.\n\n{_ONE} {_HALF}"))
_with_alpha("Rsub", "Tensor", f"other - alpha * self.\n\n{_LATE}")
_with_alpha("Rsub", "Scalar", f"The scalar other, minus alpha * self.\n\n{_LATE} {_HALF} {_REAL}")
