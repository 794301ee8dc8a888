"""The six comparisons, each with a tensor and with a scalar."""

from collections.abc import Callable

from aclnn.core.chips import ByChip
from aclnn.core.dtype_groups import COMPLEX, NUMBERS, WIDE_UNSIGNED
from aclnn.core.dtypes import DType
from aclnn.core.scalar import Scalar
from aclnn.ir.array import Array
from aclnn.level0.composer import Composer
from aclnn.level0.operand import Operand
from aclnn.ops import promotion
from aclnn.ops.binary.elementwise import (
    ORDINARY,
    Computation,
    Stage,
    Value,
    elementwise,
    promoted,
    promoted_by_rank,
    promoted_with_scalar,
    require_computable,
    truth_dtype,
)
from aclnn.ops.binary.scalars import survives_rounding
from aclnn.ops.first_declarations import declare_in_place, output, scalar, tensor

_REAL = f"{NUMBERS} BOOL"
_ANY_OUT = f"{COMPLEX} {WIDE_UNSIGNED}"


def _lists(everywhere: str, on_950: str = "", on_310p: str = "", on_910: str = "") -> tuple[ByChip, ByChip]:
    """For the operands and for the output, which only the 950 lets be of any ordinary dtype."""
    operands, out = (
        ByChip(f"{_REAL} {everywhere}", from_a2="BF16", on_950=extra, on_310p=on_310p, on_910=on_910)
        for extra in (on_950, _ANY_OUT)
    )
    return operands, out


_EQ_TENSOR = _lists(COMPLEX, "UINT64", on_310p="UINT32 UINT64", on_910="UINT32 UINT64")
_EQ_SCALAR = _lists(COMPLEX, "UINT64", on_310p="BF16", on_910="UINT32 UINT64")
_NE = _lists(COMPLEX, "UINT64")
_LT = _lists(WIDE_UNSIGNED)
_LE = _lists("UINT16", "UINT64")
_GT = _LT[0], ORDINARY
_GE = _LT[0], ByChip(f"{_REAL} BF16 {_ANY_OUT}")

# Before the 950, each pair of comparisons has its own rule for a scalar.
ScalarRule = Callable[[Operand, Scalar], DType]


def _for_inequality(x: Operand, y: Scalar) -> DType:
    if promotion.is_complex(x.dtype):
        return x.dtype
    return promotion.defined(promotion.promote_with_scalar_before_950(x.dtype, y.dtype), x, y)


def _for_equality(x: Operand, y: Scalar) -> DType:
    promoted(x, y)
    return _for_inequality(x, y)


def _for_less(x: Operand, y: Scalar) -> DType:
    if promotion.is_floating(x.dtype):
        return x.dtype
    return promotion.defined(promotion.promote(x.dtype, DType.FLOAT if y.dtype is DType.DOUBLE else y.dtype), x, y)


def _for_less_or_equal(x: Operand, y: Scalar) -> DType:
    return DType.FLOAT if promotion.is_integral(x.dtype) and y.dtype is DType.DOUBLE else _for_less(x, y)


def _for_greater(x: Operand, y: Scalar) -> DType:
    if promotion.is_floating(x.dtype) and y.dtype is DType.DOUBLE and survives_rounding(y, x.dtype, DType.DOUBLE):
        return x.dtype
    return promoted(x, y)


_ROUNDED = "A scalar of the tensor's category is first cast to the tensor's dtype, where an integer may wrap."
_NOTES: dict[ScalarRule, str] = {
    _for_equality: _ROUNDED,
    _for_inequality: _ROUNDED,
    _for_less: "With a float tensor, the scalar is first rounded to the tensor's dtype.",
    _for_less_or_equal: "With a float tensor, the scalar is first rounded to the tensor's dtype.",
    _for_greater: "The 950 first casts a scalar of the tensor's category to the tensor's dtype. The other chips "
    "compare in the wider dtype, unless that cast would move a DOUBLE by at most 2^-23.",
}
_WITH_CONST_SELF_REF = ("EqTensor", "EqScalar", "LtTensor", "LtScalar", "GtTensor")
_UNCHECKED_IF_EMPTY = ("NeTensor", "LeTensor")


def _comparison(
    short: str,
    sign: str,
    formula: Callable[[Array, Array], Array],
    scalar_rule: ScalarRule,
    lists: tuple[ByChip, ByChip],
    scalar_lists: tuple[ByChip, ByChip] | None = None,
) -> None:
    def declare(form: str, operands: ByChip, out: ByChip) -> None:
        name, is_scalar = short + form, form == "Scalar"
        ending = f", a scalar.\n\n{_NOTES[scalar_rule]}" if is_scalar else "."

        @elementwise(
            name,
            tensor("self", operands),
            scalar("other", operands) if is_scalar else tensor("other", operands),
            output("out", out),
            header=f"aclnn_{short}_{form}.h".lower(),
            doc=f"Whether self {sign} other{ending}",
            gives=truth_dtype,
            empty_skips=Stage.DTYPES if name in _UNCHECKED_IF_EMPTY else None,
        )
        def declared(call: Composer, x: Operand, y: Value, out: Operand) -> Computation:
            if isinstance(y, Operand):
                dtype = promoted_by_rank(call, x, y)
            else:
                dtype = promoted_with_scalar(call, x, y) if call.chip.is_950 else scalar_rule(x, y)
            require_computable(call, dtype, operands)
            return Computation(dtype, formula, (x, y))

        declare_in_place(declared, const=name in _WITH_CONST_SELF_REF)

    declare("Tensor", *lists)
    declare("Scalar", *(scalar_lists or lists))


_comparison("Eq", "==", Array.equals, _for_equality, _EQ_TENSOR, _EQ_SCALAR)
_comparison("Ne", "!=", Array.differs, _for_inequality, _NE)
_comparison("Lt", "<", lambda a, b: a < b, _for_less, _LT)
_comparison("Le", "<=", lambda a, b: a <= b, _for_less_or_equal, _LE)
_comparison("Gt", ">", lambda a, b: a > b, _for_greater, _GT)
_comparison("Ge", ">=", lambda a, b: a >= b, _for_greater, _GE)
