"""Sums, differences and products."""

from collections.abc import Callable

from aclnn.core.chips import ByChip
from aclnn.core.dtype_groups import COMPLEX, NUMBERS
from aclnn.core.dtypes import DType, dtypes
from aclnn.core.scalar import Scalar
from aclnn.ir.array import Array, computed_in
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
    require_computable,
    usual_dtype,
)
from aclnn.ops.binary.scalars import constant, survives_rounding
from aclnn.ops.declaration import Operator
from aclnn.ops.first_declarations import declare_in_place, output, scalar, tensor
from aclnn.ops.signature import Param

_HALVES = dtypes("FLOAT16 BF16")
_NOT_BOOL = ByChip(f"{NUMBERS} {COMPLEX}", from_a2="BF16")
_SCALAR_NOTE = (
    "With a FLOAT16 tensor, the chips before the 950 round `other` to FLOAT16 first. The 950 keeps it as a FLOAT."
)

Formula = Callable[[Array, Array], Array]


def _sum(a: Array, b: Array) -> Array:
    return a | b if a.dtype is DType.BOOL else a + b


def _difference(a: Array, b: Array) -> Array:
    return a ^ b if a.dtype is DType.BOOL else a - b


def _product(a: Array, b: Array) -> Array:
    return a & b if a.dtype is DType.BOOL else a * b


def _scalar_dtype(call: Composer, x: Operand, out: Operand, other: Scalar, *factors: Scalar) -> DType:
    dtype = promoted_with_scalar(call, x, other)
    if call.chip.is_950:
        is_too_coarse = dtype in _HALVES and not all(survives_rounding(number, dtype) for number in (other, *factors))
        return DType.FLOAT if is_too_coarse else dtype
    is_needlessly_wide = promotion.is_integral(x.dtype) and dtype is DType.DOUBLE and out.dtype is DType.FLOAT
    return DType.FLOAT if is_needlessly_wide else dtype


def _with_alpha(name: str, other: Param, formula: Formula, header: str, doc: str, *, reverse: bool = False) -> Operator:
    """`formula` of one operand and `alpha` times the other."""

    @elementwise(
        name,
        tensor("self", other.dtypes or REAL_OR_COMPLEX),
        other,
        scalar("alpha"),
        output("out"),
        header=header,
        doc=doc,
        gives=lambda x, y, alpha: usual_dtype(x, y),
    )
    def declared(call: Composer, x: Operand, y: Value, alpha: Scalar, out: Operand) -> Computation:
        dtype = promoted(x, y) if isinstance(y, Operand) else _scalar_dtype(call, x, out, y, alpha)
        if not (dtype is DType.BOOL and promotion.is_integral(alpha.dtype)):
            promotion.require_scalar_fits("alpha", alpha, dtype)
        promotion.require_result_fits(dtype, out)
        operands = (y, x) if reverse else (x, y)
        if alpha.value == 1:
            return Computation(dtype, formula, operands)
        return Computation(dtype, lambda a, b: formula(a, _product(b, constant(alpha, computed_in(dtype)))), operands)

    return declared


_OTHER, _OTHER_SCALAR = tensor("other", REAL_OR_COMPLEX), scalar("other")

add = _with_alpha("Add", _OTHER, _sum, "aclnn_add.h", "self + alpha * other.")
adds = _with_alpha("Adds", _OTHER_SCALAR, _sum, "aclnn_add.h", f"self + alpha * other, a scalar.\n\n{_SCALAR_NOTE}")
sub = _with_alpha("Sub", _OTHER, _difference, "aclnn_sub.h", "self - alpha * other.\n\nOf BOOLs, whether they differ.")
subs = _with_alpha(
    "Subs", _OTHER_SCALAR, _difference, "aclnn_sub.h", f"self - alpha * other, a scalar.\n\n{_SCALAR_NOTE}"
)
_with_alpha("Rsub", tensor("other", _NOT_BOOL), _difference, "aclnn_rsub.h", "other - alpha * self.", reverse=True)
_with_alpha(
    "Rsubs",
    scalar("other", _NOT_BOOL),
    _difference,
    "aclnn_rsub.h",
    f"The scalar other, minus alpha * self.\n\n{_SCALAR_NOTE}",
    reverse=True,
)
declare_in_place(add, const=True)
declare_in_place(adds, const=True)
declare_in_place(sub)
declare_in_place(subs)


@elementwise(
    "Mul",
    tensor("self", REAL_OR_COMPLEX),
    _OTHER,
    output("out", REAL_OR_COMPLEX),
    header="aclnn_mul.h",
    doc="self * other.\n\nThe 950 casts the product to any `out`. The other chips refuse one of a lower category.",
)
def mul(call: Composer, x: Operand, y: Operand, out: Operand) -> Computation:
    dtype = promoted(x, y)
    if not call.chip.is_950:
        promotion.require_result_fits(dtype, out)
    return Computation(dtype, _product, (x, y))


@elementwise(
    "Muls",
    tensor("self", REAL_OR_COMPLEX),
    _OTHER_SCALAR,
    output("out", REAL_OR_COMPLEX),
    header="aclnn_mul.h",
    doc=f"self * other, a scalar.\n\n{_SCALAR_NOTE} Only the 950 refuses an `out` of a lower category.",
    any_rank=True,
)
def muls(call: Composer, x: Operand, y: Scalar, out: Operand) -> Computation:
    dtype = _scalar_dtype(call, x, out, y)
    if call.chip.is_950:
        promotion.require_result_fits(dtype, out)
        if dtype in _HALVES and promotion.is_floating(y.dtype):  # even a tiny one, which the sums would round
            dtype = DType.FLOAT
    elif dtype is x.dtype is DType.BF16 or (x.dtype is DType.BOOL and y.dtype is DType.DOUBLE):
        dtype = DType.FLOAT
    return Computation(dtype, _product, (x, y))


declare_in_place(mul)
declare_in_place(muls)


def _accumulating(name: str, supported: ByChip, term: Formula, doc: str, *, is_product: bool) -> None:
    """self + value * `term` of two more tensors."""

    @elementwise(
        name,
        *(tensor(each, supported) for each in ("self", "tensor1", "tensor2")),
        scalar("value"),
        output("out", const=not is_product),
        header=f"aclnn_{name.lower()}.h",
        doc=doc,
        gives=lambda x, y, z, value: usual_dtype(x, y, z),
        plain_formats=is_product,
    )
    def declared(call: Composer, x: Operand, y: Operand, z: Operand, value: Scalar, out: Operand) -> Computation:
        dtype = promoted(x, y, z)
        require_computable(call, dtype, supported)
        promotion.require_result_fits(dtype, out)
        keeps_value = call.chip.is_950 and x.dtype in _HALVES and promotion.is_floating(value.dtype)
        factor = constant(value, computed_in(dtype) if keeps_value else dtype)
        return Computation(
            dtype, lambda a, b, c: a + (term(b, c) if value.value == 1 else factor * term(b, c)), (x, y, z)
        )

    declare_in_place(declared, const=True)


_accumulating(
    "Addcmul",
    ByChip("FLOAT FLOAT16 DOUBLE INT8 INT32 INT64 UINT8", from_a2="BF16"),
    _product,
    "self + value * tensor1 * tensor2.\n\nWith integer tensors, `value` is truncated.",
    is_product=True,
)
_accumulating(
    "Addcdiv",
    ByChip("FLOAT FLOAT16 DOUBLE INT64", from_a2="BF16"),
    Array.__truediv__,
    "self + value * (tensor1 / tensor2).\n\nWith INT64 tensors, `value` and the quotient are truncated.",
    is_product=False,
)
