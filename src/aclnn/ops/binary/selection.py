"""Operators that give each element one of their operands: extremes, clamps and choices by a mask."""

from collections.abc import Sequence
from typing import Any

from aclnn.ir.array import Array
from aclnn.ir.formulas import maximum, minimum, where
from aclnn.level0 import moves
from aclnn.level0.layouts import needs_no_copy
from aclnn.ops import (
    AclnnError,
    Composer,
    Core,
    Operand,
    Operator,
    Status,
    Step,
    declare_in_place,
    kernels,
    promotion,
    step_failed,
)
from aclnn.ops.binary import rules
from aclnn.ops.binary.elementwise import REAL, Computation, Formula, Value, elementwise
from aclnn.ops.terms import COMPLEX, NUMBERS, WIDE_UNSIGNED, ByChip, DType, Scalar, is_integer, log_name

_NUMBERS = ByChip(NUMBERS, from_a2="BF16")
_SELECTED = ByChip(f"{NUMBERS} BOOL {COMPLEX} {WIDE_UNSIGNED}", from_a2="BF16", on_310b="BF16", on_310p="BF16")


def _choice(step: Step, formula: Formula, dtype: DType, operands: Sequence[Value]) -> Computation:
    """Nothing is rounded, so an infinity stays one in saturation mode too."""
    return Computation(step, lambda *values: formula(*values).to(dtype), dtype, operands)


def _extreme(step: Step, formula: Formula, for_bools: Step, doc: str) -> None:
    @elementwise(f"{step.name}(Tensor self, Tensor other, out Tensor out)", step.name.lower(), REAL, doc=doc)
    def declared(call: Composer, x: Operand, y: Operand, out: Operand) -> Computation:
        dtype = promotion.common_by_rank(call.chip, x, y)
        promotion.require_result_fits(dtype, out)
        may_wrap = is_integer(out.dtype) and (dtype.kind is not out.dtype.kind or dtype.bits > out.dtype.bits)
        if call.chip.is_950 and x.dtype is y.dtype and is_integer(dtype) and may_wrap:
            dtype = out.dtype  # so the operands wrap before they are compared
        return _choice(for_bools if dtype is DType.BOOL else step, formula, dtype, (x, y))


_extreme(kernels.MAXIMUM, maximum, kernels.LOGICAL_OR, "The larger of self and other, or NaN if either is.")
_extreme(kernels.MINIMUM, minimum, kernels.LOGICAL_AND, "The smaller of self and other, or NaN if either is.")


def _has_a_bound(call: Composer, given: rules.Given) -> None:
    if sum(value is None for value in given.arguments.values()) == 2:
        reason = "clipValueMin and clipValueMax are null, but at least one is required"
        raise AclnnError(Status.ACLNN_ERR_PARAM_NULLPTR, reason)


def _dtype_with_scalars(call: Composer, x: Operand, bounds: list[Scalar], out: Operand) -> DType:
    if not call.chip.is_950:
        promotion.require_result_fits(x.dtype, out)
        return out.dtype
    follower = promotion.promote(*(promotion.in_single_precision(bound.dtype) for bound in bounds))
    return _checked(call, promotion.promote_by_category(x.dtype, follower), out)


def _checked(call: Composer, dtype: DType, out: Operand) -> DType:
    promotion.require_computable(call, dtype, _NUMBERS)
    promotion.require_result_fits(dtype, out)
    return dtype


def _prepare_tensors(call: Composer, dtype: DType, x: Operand, bounds: list[Operand], out: Operand) -> None:
    """The result takes the format of `out`, unless that is `x` and CANN has relabelled it as ND by then."""
    call.make_contiguous(*bounds, x)
    is_relabelled = out is x and x.dtype is dtype and needs_no_copy(x.spec) and x.spec.storage_shape == x.shape
    if not is_relabelled:
        moves.require_label_fits(out, out.shape)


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
        present = list(given.values())
        if takes_scalars:
            dtype = _dtype_with_scalars(call, x, present, out)
        else:
            dtype = _checked(call, promotion.common_dtype(x, *present), out)
            _prepare_tensors(call, dtype, x, present, out)
        is_on_cpu = kernels.CLIP.core(call.chip, dtype) is Core.AICPU

        def limited(values: Array, *edges: Array) -> Array:
            if is_on_cpu and not takes_scalars:  # that kernel takes one shape, also for a bound that is left out
                by_choice = dict(zip(given, edges, strict=True))
                for each in (values, *(by_choice.get(key, moves.from_host(dtype)) for key in (maximum, minimum))):
                    if each.shape != out.shape:
                        moves.expanded(call, each, out.shape)
            for choice, edge in zip(given, edges, strict=True):
                values = choice(values, edge)
            return values

        step = kernels.CLIP._replace(keeps_format=takes_scalars and not is_on_cpu)
        return _choice(step, limited, dtype, (x, *present))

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
    call.make_contiguous(x, condition, y)
    chosen = call.read(condition, DType.BOOL)
    step = kernels.SELECT._replace(on_ai_core=Core.AICORE) if dtype is DType.BOOL else kernels.SELECT  # as INT8
    return _choice(step, lambda a, b: where(chosen, a, b), dtype, (x, y))


@elementwise(
    "InplaceMaskedFillScalar(inout Tensor selfRef, Tensor mask, Scalar value)",
    "masked_fill_scalar",
    {"selfRef": ByChip("FLOAT FLOAT16 INT8 INT32 INT64 BOOL", from_a2="BF16"), "mask": ByChip("BOOL")},
)
def masked_fill_scalar(call: Composer, x: Operand, mask: Operand, value: Scalar) -> Computation:
    """Sets selfRef to value where mask holds."""
    return _choice(kernels.MASKED_FILL, lambda a, b: where(call.read(mask, DType.BOOL), b, a), x.dtype, (x, value))
