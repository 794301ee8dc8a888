"""Operators that give each element one of their operands: extremes, clamps and choices by a mask."""

from collections.abc import Sequence
from typing import Any

from aclnn.ir.array import Array
from aclnn.ir.formulas import maximum, minimum, where
from aclnn.ops import AclnnError, Composer, Operand, Operator, Status, Step, declare_in_place, promotion, step_failed
from aclnn.ops.binary import rules
from aclnn.ops.binary.elementwise import REAL, Computation, Formula, Value, elementwise
from aclnn.ops.terms import COMPLEX, NUMBERS, WIDE_UNSIGNED, ByChip, DType, Scalar, is_integer, log_name

_NUMBERS = ByChip(NUMBERS, from_a2="BF16")
_SELECTED = ByChip(f"{NUMBERS} BOOL {COMPLEX} {WIDE_UNSIGNED}", from_a2="BF16", on_310b="BF16", on_310p="BF16")


def _choice(step: str, formula: Formula, dtype: DType, operands: Sequence[Value], casts: bool = True) -> Computation:
    """Nothing is rounded, so an infinity stays one in saturation mode too."""
    return Computation(Step(step), lambda *values: formula(*values).to(dtype), dtype, operands, casts)


def _extreme(name: str, formula: Formula, for_bools: str, doc: str) -> None:
    @elementwise(f"{name}(Tensor self, Tensor other, out Tensor out)", name.lower(), REAL, doc=doc)
    def declared(call: Composer, x: Operand, y: Operand, out: Operand) -> Computation:
        dtype = promotion.common_by_rank(call.chip, x, y)
        promotion.require_result_fits(dtype, out)
        may_wrap = is_integer(out.dtype) and (dtype.kind is not out.dtype.kind or dtype.bits > out.dtype.bits)
        if call.chip.is_950 and x.dtype is y.dtype and is_integer(dtype) and may_wrap:
            dtype = out.dtype  # so the operands wrap before they are compared
        return _choice(for_bools if dtype is DType.BOOL else name, formula, dtype, (x, y))


_extreme("Maximum", maximum, "LogicalOr", "The larger of self and other, or NaN if either is.")
_extreme("Minimum", minimum, "LogicalAnd", "The smaller of self and other, or NaN if either is.")


def _has_a_bound(call: Composer, given: rules.Given) -> None:
    if sum(value is None for value in given.arguments.values()) == 2:
        reason = "clipValueMin and clipValueMax are null, but at least one is required"
        raise AclnnError(Status.ACLNN_ERR_PARAM_NULLPTR, reason)


def _clamp(name: str, bounds: str, choices: Sequence[Formula], doc: str) -> Operator:
    takes_scalars = bounds.startswith("Scalar")
    last_rules = (rules.broadcasts, rules.UNLESS_EMPTY) if takes_scalars else (rules.UNLESS_EMPTY, rules.broadcasts)
    note = "\n\nThe chips before the 950 cast a bound to the dtype of `out`, which truncates it for integers."

    @elementwise(
        f"{name}(Tensor self, {bounds}, out Tensor out)",
        "clamp",
        {"self out": _NUMBERS},
        rules=(_has_a_bound, rules.listed_dtypes, rules.few_axes, *last_rules),
        doc=doc + note * takes_scalars,
    )
    def declared(call: Composer, x: Operand, *arguments: Any) -> Computation:
        *limits, out = arguments
        given = {choice: limit for choice, limit in zip(choices, limits, strict=True) if limit is not None}
        if takes_scalars and not call.chip.is_950:
            promotion.require_result_fits(x.dtype, out)
            dtype = out.dtype
        else:
            dtype = (promotion.usual_dtype if takes_scalars else promotion.common_dtype)(x, *given.values())
            promotion.require_computable(call, dtype, _NUMBERS)
            promotion.require_result_fits(dtype, out)

        def limited(values: Array, *edges: Array) -> Array:
            for choice, edge in zip(given, edges, strict=True):
                values = choice(values, edge)
            return values

        return _choice("ClipByValueV2", limited, dtype, (x, *given.values()))

    return declared


_BETWEEN = "self, kept between two {}.\n\nOne bound may be null. Where they cross, the upper one wins."

_clamp("Clamp", "Scalar? clipValueMin, Scalar? clipValueMax", (maximum, minimum), _BETWEEN.format("scalars"))
_clamp("ClampTensor", "Tensor? clipValueMin, Tensor? clipValueMax", (maximum, minimum), _BETWEEN.format("tensors"))
_clamp("ClampMin", "Scalar clipValueMin", [maximum], "self, raised to at least a scalar.")
_lowered = _clamp("ClampMax", "Scalar clipValueMax", [minimum], "self, lowered to at most a scalar.")
declare_in_place(_lowered, "const Tensor selfRef")
declare_in_place(_clamp("ClampMinTensor", "Tensor clipValueMin", [maximum], "self, raised to at least a tensor."))
declare_in_place(_clamp("ClampMaxTensor", "Tensor max", [minimum], "self, lowered to at most a tensor."))


@elementwise(
    "SWhere(Tensor condition, Tensor self, Tensor other, out Tensor out)",
    "s_where",
    {"condition": ByChip("BOOL UINT8"), "self other out": _SELECTED},
    gives=lambda condition, x, y: promotion.usual_dtype(x, y),
    rules=(*rules.USUAL, rules.UNLESS_EMPTY),
)
def s_where(call: Composer, condition: Operand, x: Operand, y: Operand, out: Operand) -> Computation:
    """self where condition holds, and other elsewhere.

    The 310B and the 310P accept BF16, but have no kernel for it.
    """
    dtype = promotion.promote(x.dtype, y.dtype)
    if dtype is DType.DT_UNDEFINED:  # on a card it is the cast that notices
        raise step_failed(f"self is {log_name(x.dtype)} and other is {log_name(y.dtype)}, which have no common dtype")
    if dtype is DType.BOOL and out.dtype is not dtype:
        raise step_failed(f"self and other are DT_BOOL, so out must be too, but it is {log_name(out.dtype)}")
    if dtype is DType.BF16 and call.chip.is_before_a2:
        call.depart(f"{call.chip.name} has no kernel that selects DT_BFLOAT16, though phase 1 does not say so")
    return _choice("SelectV2", lambda a, b: where(call.read(condition, DType.BOOL), a, b), dtype, (x, y))


@elementwise(
    "InplaceMaskedFillScalar(inout Tensor selfRef, Tensor mask, Scalar value)",
    "masked_fill_scalar",
    {"selfRef": ByChip("FLOAT FLOAT16 INT8 INT32 INT64 BOOL", from_a2="BF16"), "mask": ByChip("BOOL")},
)
def masked_fill_scalar(call: Composer, x: Operand, mask: Operand, value: Scalar) -> Computation:
    """Sets selfRef to value where mask holds."""
    return _choice(
        "MaskedFill", lambda a, b: where(call.read(mask, DType.BOOL), b, a), x.dtype, (x, value), casts=False
    )
