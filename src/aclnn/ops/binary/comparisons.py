"""The six comparisons, each with a tensor and with a scalar."""

from collections.abc import Callable
from operator import ge, gt, le, lt

from aclnn.ir.array import Array
from aclnn.ops import Composer, Operand, Step, checks, declare_in_place, kernels, operator, promotion
from aclnn.ops.binary import rules
from aclnn.ops.binary.elementwise import (
    SCALAR_LIMIT,
    Computation,
    Formula,
    Value,
    cast_number,
    elementwise,
    takes_strides,
)
from aclnn.ops.binary.scalars import survives_rounding
from aclnn.ops.declaration import DECLARED
from aclnn.ops.terms import COMPLEX, NUMBERS, WIDE_UNSIGNED, ByChip, Chip, DType, Family, Scalar

_ANY_OUT = f"{COMPLEX} {WIDE_UNSIGNED}"


def _lists(everywhere: str, on_950: str = "", on_310s: str = "", on_910: str = "") -> tuple[ByChip, ByChip]:
    """For the operands and for the output, which only the 950 lets be of any ordinary dtype."""
    names = f"{NUMBERS} BOOL {everywhere}"
    operands, out = (
        ByChip(names, from_a2="BF16", on_950=extra, on_310b=on_310s, on_310p=on_310s, on_910=on_910)
        for extra in (on_950, _ANY_OUT)
    )
    return operands, out


_EQ_TENSOR = _lists(COMPLEX, "UINT64", on_310s="UINT32 UINT64", on_910="UINT32 UINT64")
_EQ_SCALAR = _lists(COMPLEX, "UINT64", on_310s="BF16", on_910="UINT32 UINT64")
_NE = _lists(COMPLEX, "UINT64")
_LT = _lists(WIDE_UNSIGNED)
_LE = _lists("UINT16", "UINT64")
_GT = _LT[0], ByChip(f"{NUMBERS} BOOL {_ANY_OUT}", from_a2="BF16")
_GE = _LT[0], ByChip(f"{NUMBERS} BOOL BF16 {_ANY_OUT}")

# Before the 950, each pair of comparisons has its own rule for a scalar.
ScalarRule = Callable[[Operand, Scalar], DType]


def _for_inequality(x: Operand, y: Scalar) -> DType:
    return x.dtype if promotion.is_complex(x.dtype) else promotion.promote_with_scalar_before_950(x.dtype, y.dtype)


def _for_equality(x: Operand, y: Scalar) -> DType:
    promotion.common_dtype(x, y)
    return _for_inequality(x, y)


def _converted(x: Operand, y: Scalar) -> DType:
    """The dtype of the tensor that LtScalar makes of its scalar."""
    if promotion.is_floating(x.dtype):
        return x.dtype
    return DType.FLOAT if y.dtype is DType.DOUBLE else y.dtype


def _for_less(x: Operand, y: Scalar) -> DType:
    return promotion.defined(promotion.promote(x.dtype, _converted(x, y)), x, y)


def _for_less_or_equal(x: Operand, y: Scalar) -> DType:
    return DType.FLOAT if promotion.is_integral(x.dtype) and y.dtype is DType.DOUBLE else _for_less(x, y)


def _for_greater(x: Operand, y: Scalar) -> DType:
    is_rounded = x.dtype.bits >= 16  # a narrower float is taken to hold any finite scalar
    if (
        promotion.is_floating(x.dtype)
        and y.dtype is DType.DOUBLE
        and survives_rounding(y, x.dtype if is_rounded else y.dtype, DType.DOUBLE)
    ):
        return x.dtype
    return promotion.common_dtype(x, y)


def _checked_operands(chip: Chip, name: str, x: Operand, y: Value) -> list[Value]:
    """Those that are held to the list. Of the others, only the common dtype is."""
    if name == "GtTensor" or (name == "EqTensor" and not chip.is_950):
        return [each for each in (x, y) if each.dtype is DType.BF16 and chip.family is Family.ASCEND910]
    if name.startswith("Ge"):
        return [x] if name == "GeScalar" and chip.is_950 else []
    return [x] if name == "LtScalar" and not chip.is_950 and promotion.is_floating(x.dtype) else [x, y]


def _dtype_for_bools(chip: Chip, name: str) -> DType:
    if name == "LeScalar" and chip.is_950:
        return DType.BOOL
    return {"Lt": DType.UINT8, "Le": DType.FLOAT, "Gt": DType.INT8, "Ge": DType.INT8}.get(name[:2], DType.BOOL)


_CAST = "A scalar of the tensor's category is first cast to the tensor's dtype, where an integer may wrap."
_ROUNDED = "With a float tensor, the scalar is first rounded to the tensor's dtype."
_WIDENED = (
    "The 950 first casts a scalar of the tensor's category to the tensor's dtype. The other chips compare in the wider "
    "dtype, unless that cast would move a DOUBLE by at most 2^-23."
)
_KINDS: dict[str, tuple[str, Formula, Step, ScalarRule, str]] = {
    "Eq": ("==", Array.equals, kernels.EQUAL, _for_equality, _CAST),
    "Ne": ("!=", Array.differs, kernels.NOT_EQUAL, _for_inequality, _CAST),
    "Lt": ("<", lt, kernels.LESS, _for_less, _ROUNDED + SCALAR_LIMIT),
    "Le": ("<=", le, kernels.LESS_EQUAL, _for_less_or_equal, _ROUNDED),
    "Gt": (">", gt, kernels.GREATER, _for_greater, _WIDENED),
    "Ge": (">=", ge, kernels.GREATER_EQUAL, _for_greater, _WIDENED + SCALAR_LIMIT),
}
_WITH_CONST_SELF_REF = ("EqTensor", "EqScalar", "LtTensor", "LtScalar", "GtTensor")
_WITH_STRIDES = ("GtScalar", "GeTensor")
_UNCHECKED_IF_EMPTY = ("NeTensor", "LeTensor")


def _comparison(short: str, form: str, operands: ByChip, outs: ByChip) -> None:
    name, (sign, formula, step, scalar_rule, note) = short + form, _KINDS[short]
    first_rules = (rules.UNLESS_EMPTY,) if name in _UNCHECKED_IF_EMPTY else ()
    mark = "unchecked_before_950 " * (name == "LtScalar")

    @elementwise(
        f"{name}({mark}Tensor self, {mark}{form} other, out Tensor out)",
        f"{short}_{form}".lower(),
        {"self other": operands, "out": outs},
        gives=lambda x, y: DType.BOOL,
        rules=(*first_rules, rules.few_axes, rules.broadcasts),
        doc=f"Whether self {sign} other" + (f", a scalar.\n\n{note}" if form == "Scalar" else "."),
    )
    def declared(call: Composer, x: Operand, y: Value, out: Operand) -> Computation:
        for each in _checked_operands(call.chip, name, x, y):
            checks.require_dtype_in(call, getattr(each, "name", "other"), each.dtype, operands)
        checks.require_supported(call, outs, out)
        if isinstance(y, Operand):
            common = promotion.common_by_rank(call.chip, x, y)
        else:
            common = promotion.common_with_scalar(call.chip, x, y) if call.chip.is_950 else scalar_rule(x, y)
        promotion.require_computable(call, common, operands)
        if call.chip.is_950 and name in ("GtTensor", "GeTensor"):
            for each in (x, y):
                promotion.require_scalar_fits(getattr(each, "name", "other"), each, common)
        dtype = _dtype_for_bools(call.chip, name) if common is DType.BOOL else common
        if name == "LtScalar" and isinstance(y, Scalar) and not call.chip.is_950:
            return Computation(step, lambda a: a < cast_number(call, y, _converted(x, y), dtype), dtype, (x,))
        tensors = [each for each in (x, y) if isinstance(each, Operand) and name in _WITH_STRIDES]
        strided = [each for each in tensors if takes_strides(call.chip, step, dtype, each)]
        return Computation(step, formula, dtype, (x, y), strided=strided)

    declare_in_place(declared, f"{mark}{'const ' * (name in _WITH_CONST_SELF_REF)}Tensor selfRef")


_comparison("Eq", "Tensor", *_EQ_TENSOR)
_comparison("Eq", "Scalar", *_EQ_SCALAR)
for _short, _both in {"Ne": _NE, "Lt": _LT, "Le": _LE, "Gt": _GT, "Ge": _GE}.items():
    _comparison(_short, "Tensor", *_both)
    _comparison(_short, "Scalar", *_both)

operator(
    "LessScalar(Tensor self, Scalar other, out Tensor out)",
    "math/less_scalar",
    {"self other": _LE[0], "out": _LE[1]},
    results=DECLARED["LeScalar"].results,
    step=None,
    doc="""Whether self <= other, a scalar: `aclnnLeScalar` under the name that torch_npu calls for `scalar >= tensor`.

No public source or page of CANN has this name, so a card's libraries may lack it: call `aclnnLeScalar` instead. Its
signature and meaning follow from torch_npu's call, and its checks are those of `aclnnLeScalar`.""",
)(DECLARED["LeScalar"].compose)
