"""Products, alone and added to a third tensor."""

import math
from functools import partial

from aclnn.ir.array import Array, computed_in
from aclnn.ops import Composer, Operand, Step, checks, declare_in_place, kernels, promotion
from aclnn.ops.binary import rules
from aclnn.ops.binary.elementwise import REAL_OR_COMPLEX, Computation, Value, elementwise, number, takes_strides
from aclnn.ops.binary.scalars import survives_rounding, value_in
from aclnn.ops.terms import HALVES, SHORT_FLOATS, ByChip, Chip, DType, Scalar, Shape, broadcast_shapes

_MULTIPLIED = ByChip("FLOAT FLOAT16 DOUBLE INT8 INT32 INT64 UINT8", from_a2="BF16")
_DIVIDED = ByChip("FLOAT FLOAT16 DOUBLE INT64", from_a2="BF16")
_BY_AXPY = ByChip("", from_a2="FLOAT FLOAT16 BF16 INT32", not_on_950="FLOAT FLOAT16 BF16 INT32")
_ADDCMUL = Step("Addcmul", ByChip("FLOAT FLOAT16 BF16 INT32"))
_ADDCDIV = Step("Addcdiv", SHORT_FLOATS)
_MOST_STRIDED_AXES = 4
_ACCUMULATED = "Tensor self, Tensor tensor1, Tensor tensor2, Scalar value = 1"
_TERMS = "self tensor1 tensor2"
_accumulating = partial(elementwise, gives=lambda x, y, z, value: promotion.usual_dtype(x, y, z))


def product(a: Array, b: Array) -> Array:
    return a & b if a.dtype is DType.BOOL else a * b


def is_mixed(x: Operand, y: Value) -> bool:
    """Add and Mul have kernels for a FLOAT tensor beside one of half its width."""
    return isinstance(y, Operand) and any({x.dtype, y.dtype} == {DType.FLOAT, half} for half in HALVES)


def counts_as_one(call: Composer, name: str, factor: Scalar, precision: DType, *, even_nan: bool = True) -> bool:
    """CANN mostly asks whether a factor is neither above nor below 1."""
    if promotion.is_complex(factor.dtype):
        return False
    value = value_in(factor, precision)
    if even_nan and value != value:
        call.depart(f"{name} is NaN, which {call.chip.name} takes for 1")
        return True
    return bool(value == 1)


def scalar_dtype(call: Composer, x: Operand, out: Operand, other: Scalar, *factors: Scalar) -> DType:
    dtype = promotion.common_with_scalar(call.chip, x, other)
    if call.chip.is_950:
        is_too_coarse = dtype in HALVES and not all(survives_rounding(each, dtype) for each in (other, *factors))
        return DType.FLOAT if is_too_coarse else dtype
    is_needlessly_wide = promotion.is_integral(x.dtype) and dtype is DType.DOUBLE and out.dtype is DType.FLOAT
    return DType.FLOAT if is_needlessly_wide else dtype


def _is_costly_to_gather(x: Operand, shape: Shape) -> bool:
    """Whether `x` lies in short runs far apart, and is read many times over for a result of this shape."""
    if x.size < 512 or math.prod(shape) < 320 * x.size:
        return False
    run = 1
    axes = [(stride, size) for stride, size in zip(x.spec.strides, x.shape, strict=True) if stride and size > 1]
    for stride, size in sorted(axes, key=lambda axis: axis[0]):
        if stride != run:
            return run < 32 and stride >= 24
        run *= size
    return False


def _multiplies_in_any_layout(chip: Chip, dtype: DType, *tensors: Operand) -> bool:
    return takes_strides(chip, kernels.MUL, dtype, *tensors) and all(x.rank <= _MOST_STRIDED_AXES for x in tensors)


@elementwise("Mul(Tensor self, Tensor other, out Tensor out)", "mul", REAL_OR_COMPLEX, rules=rules.OF_ANY_RANK)
def mul(call: Composer, x: Operand, y: Operand, out: Operand) -> Computation:
    """self * other.

    The 950 casts the product to any `out`. The other chips refuse one of a lower category.
    """
    dtype, is_in_place = promotion.promote(x.dtype, y.dtype), out is x
    if not is_in_place:
        checks.require_rank_at_most(call, checks.MOST_AXES, x, y)
    if not call.chip.is_950:
        promotion.require_result_fits(dtype, out)
    casts = not is_mixed(x, y) or (is_in_place and not call.chip.is_950)
    is_strided = _multiplies_in_any_layout(call.chip, dtype, x, y) if casts else call.chip.is_950
    if is_strided and not (is_in_place or any(_is_costly_to_gather(each, out.shape) for each in (x, y))):
        return Computation(kernels.MUL, product, dtype, (x, y), casts, strided=(x, y))
    return Computation(kernels.MUL, product, dtype, (x, y), casts, copied_first=(x, y))


def _factor_dtype_before_950(x: DType, y: DType, out: DType) -> DType:
    """Where there is none, only the Cast step notices."""
    if promotion.is_complex(x) or promotion.is_complex(y):
        return promotion.promote(x, y)
    if x is DType.BF16 or (promotion.is_integral(x) and y is DType.DOUBLE and (x is DType.BOOL or out is DType.FLOAT)):
        return DType.FLOAT
    is_ignored = x is not DType.BOOL and y.bits < 16  # the narrowest floats count as integers here
    return x if is_ignored else promotion.promote_by_category(x, y)


@elementwise(
    "Muls(Tensor self, Scalar other, out Tensor out)", "mul", {"self out": REAL_OR_COMPLEX}, rules=rules.OF_ANY_RANK
)
def muls(call: Composer, x: Operand, y: Scalar, out: Operand) -> Computation:
    """self * other, a scalar.

    With a FLOAT16 tensor, the chips before the 950 round `other` to FLOAT16 first. Only the 950 refuses an `out` of a
    lower category.
    """
    if call.chip.is_950:
        promotion.require_result_fits(promotion.common_with_scalar(call.chip, x, y), out)
        keeps_factor = x.dtype in HALVES and promotion.is_floating(y.dtype)
    else:
        keeps_factor = x.dtype is DType.BF16 and y.dtype is DType.DOUBLE
    if keeps_factor:
        return Computation(kernels.MULS, product, x.dtype, (x, y), casts=False)
    dtype = scalar_dtype(call, x, out, y) if call.chip.is_950 else _factor_dtype_before_950(x.dtype, y.dtype, out.dtype)
    is_strided = out is not x and _multiplies_in_any_layout(call.chip, dtype, x)
    return Computation(kernels.MUL, product, dtype, (x, y), strided=[x] * is_strided)


def _factor(call: Composer, x: Operand, value: Scalar, dtype: DType) -> Array:
    is_kept = call.chip.is_950 and x.dtype in HALVES and promotion.is_floating(value.dtype)
    return number(call, value, computed_in(dtype) if is_kept else dtype)


@_accumulating(
    f"Addcmul({_ACCUMULATED}, out Tensor out)", "addcmul", {_TERMS: _MULTIPLIED}, rules=rules.IN_PLAIN_FORMATS
)
def addcmul(call: Composer, x: Operand, y: Operand, z: Operand, value: Scalar, out: Operand) -> Computation:
    """self + value * tensor1 * tensor2.

    With integer tensors, `value` is truncated. A2 and A3 take NaN for 1, if `tensor2` broadcasts to `self`.
    """
    dtype = promotion.promote(x.dtype, y.dtype, z.dtype)
    promotion.require_computable(call, dtype, _MULTIPLIED)
    promotion.require_result_fits(dtype, out)
    suits_axpy = dtype in _BY_AXPY[call.chip] and broadcast_shapes(x.shape, z.shape) == x.shape and not out.is_empty
    if suits_axpy and counts_as_one(call, "value", value, DType.FLOAT):
        return Computation(kernels.AXPY_V2, lambda a, b, c: a + b * c, dtype, (x, y, z))
    return Computation(_ADDCMUL, lambda a, b, c: a + _factor(call, x, value, dtype) * (b * c), dtype, (x, y, z))


@_accumulating(f"Addcdiv({_ACCUMULATED}, out const Tensor out)", "addcdiv", {_TERMS: _DIVIDED})
def addcdiv(call: Composer, x: Operand, y: Operand, z: Operand, value: Scalar, out: Operand) -> Computation:
    """self + value * (tensor1 / tensor2).

    With INT64 tensors, `value` and the quotient are truncated.
    """
    dtype = promotion.promote(x.dtype, y.dtype, z.dtype)
    promotion.require_result_fits(dtype, out)
    return Computation(_ADDCDIV, lambda a, b, c: a + _factor(call, x, value, dtype) * (b / c), dtype, (x, y, z))


declare_in_place(mul)
declare_in_place(muls)
declare_in_place(addcmul, "const Tensor selfRef")
declare_in_place(addcdiv, "const Tensor selfRef")
