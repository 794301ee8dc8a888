"""Operators that give each element one of their operands: extremes, clamps and choices by a mask."""

from collections.abc import Callable, Sequence
from typing import Any

from aclnn.core.chips import ByChip
from aclnn.core.dtype_groups import NUMBERS
from aclnn.core.dtypes import DType, is_integer, log_name
from aclnn.core.scalar import Scalar
from aclnn.core.status import AclnnError
from aclnn.ir.array import Array
from aclnn.ir.formulas import maximum, minimum, where
from aclnn.level0.composer import Composer
from aclnn.level0.operand import Operand
from aclnn.level0.steps import step_failed
from aclnn.ops import promotion
from aclnn.ops.binary.elementwise import (
    ORDINARY,
    REAL,
    Computation,
    Stage,
    elementwise,
    promoted,
    promoted_by_rank,
    require_computable,
    usual_dtype,
)
from aclnn.ops.declaration import Operator
from aclnn.ops.first_declarations import declare_in_place, in_place, optional, output, scalar, tensor
from aclnn.ops.kinds import ParamKind
from aclnn.ops.signature import Param

_NUMBERS = ByChip(NUMBERS, from_a2="BF16")

Choice = Callable[[Array, Array], Array]


def _extreme(name: str, choice: Choice, doc: str) -> None:
    params = tensor("self", REAL), tensor("other", REAL), output("out", REAL)

    @elementwise(name, *params, header=f"aclnn_{name.lower()}.h", doc=doc)
    def declared(call: Composer, x: Operand, y: Operand, out: Operand) -> Computation:
        dtype = promoted_by_rank(call, x, y)
        promotion.require_result_fits(dtype, out)
        if call.chip.is_950 and x.dtype is y.dtype and is_integer(dtype) and is_integer(out.dtype):
            dtype = out.dtype  # so the operands wrap before they are compared
        return Computation(dtype, choice, (x, y))


_extreme("Maximum", maximum, "The larger of self and other, or NaN if either is.")
_extreme("Minimum", minimum, "The smaller of self and other, or NaN if either is.")


def _clamp(name: str, doc: str, *limits: tuple[Param, Choice]) -> Operator:
    params, choices = zip(*limits, strict=True)
    takes_scalars = params[0].kind is ParamKind.SCALAR

    @elementwise(
        name,
        tensor("self", _NUMBERS),
        *params,
        output("out", _NUMBERS),
        header="aclnn_clamp.h",
        doc=doc,
        empty_skips=Stage.PROMOTION if takes_scalars else Stage.SHAPES,
    )
    def declared(call: Composer, x: Operand, *arguments: Any) -> Computation:
        *bounds, out = arguments
        given = [bound for bound in bounds if bound is not None]
        steps = [choice for choice, bound in zip(choices, bounds, strict=True) if bound is not None]
        if takes_scalars and not call.chip.is_950:
            promotion.require_result_fits(x.dtype, out)
            dtype = out.dtype
        else:
            dtype = usual_dtype(x, *given) if takes_scalars else promoted(x, *given)
            require_computable(call, dtype, _NUMBERS)
            promotion.require_result_fits(dtype, out)
        return Computation(dtype, lambda values, *edges: _limited(values, steps, edges), (x, *given))

    return declared


def _limited(values: Array, choices: Sequence[Choice], bounds: Sequence[Array]) -> Array:
    for choice, bound in zip(choices, bounds, strict=True):
        values = choice(values, bound)
    return values


def _clamp_between(name: str, kind: Callable[[str], Param], doc: str) -> None:
    _clamp(name, doc, (optional(kind("clipValueMin")), maximum), (optional(kind("clipValueMax")), minimum))


_BOTH_NOTE = "One bound may be null. Where they cross, the upper one wins."
_SCALAR_NOTE = "The chips before the 950 cast a bound to the dtype of `out`, which truncates it for integers."

_clamp_between("Clamp", scalar, f"self, kept between two scalars.\n\n{_BOTH_NOTE} {_SCALAR_NOTE}")
_clamp_between("ClampTensor", tensor, f"self, kept between two tensors.\n\n{_BOTH_NOTE}")
_clamp("ClampMin", f"self, raised to at least a scalar.\n\n{_SCALAR_NOTE}", (scalar("clipValueMin"), maximum))
declare_in_place(
    _clamp("ClampMax", f"self, lowered to at most a scalar.\n\n{_SCALAR_NOTE}", (scalar("clipValueMax"), minimum)),
    const=True,
)
declare_in_place(_clamp("ClampMinTensor", "self, raised to at least a tensor.", (tensor("clipValueMin"), maximum)))
declare_in_place(_clamp("ClampMaxTensor", "self, lowered to at most a tensor.", (tensor("max"), minimum)))


@elementwise(
    "SWhere",
    tensor("condition", ByChip("BOOL UINT8")),
    tensor("self", ORDINARY),
    tensor("other", ORDINARY),
    output("out", ORDINARY),
    header="aclnn_s_where.h",
    doc="self where condition holds, and other elsewhere.",
    gives=lambda condition, x, y: usual_dtype(x, y),
    empty_skips=Stage.PROMOTION,
)
def s_where(call: Composer, condition: Operand, x: Operand, y: Operand, out: Operand) -> Computation:
    try:
        dtype = promoted(x, y)
    except AclnnError as error:  # on a card it is the cast that notices
        raise step_failed(error.reason) from None
    if dtype is DType.BOOL and out.dtype is not dtype:
        raise step_failed(f"self and other are DT_BOOL, so out must be too, but it is {log_name(out.dtype)}")
    return Computation(dtype, where, (x, y), mask=condition)


@elementwise(
    "InplaceMaskedFillScalar",
    in_place("selfRef", ByChip("FLOAT FLOAT16 INT8 INT32 INT64 BOOL", from_a2="BF16")),
    tensor("mask", ByChip("BOOL")),
    scalar("value"),
    header="aclnn_masked_fill_scalar.h",
    doc="Sets selfRef to value where mask holds.",
)
def masked_fill_scalar(call: Composer, x: Operand, mask: Operand, value: Scalar) -> Computation:
    return Computation(x.dtype, where, (value, x), mask=mask)
