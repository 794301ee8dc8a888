"""The one declaration behind every unary operator and its in-place twin."""

import re
from collections.abc import Callable, Sequence
from dataclasses import replace
from enum import Flag, auto
from typing import Any

from aclnn.core.chips import ByChip
from aclnn.core.dtypes import DType
from aclnn.core.status import Status
from aclnn.ir.array import Array
from aclnn.level0.composer import Composer
from aclnn.level0.operand import Operand
from aclnn.ops import checks
from aclnn.ops.declaration import Results
from aclnn.ops.first_declarations import declare_in_place, operator, output, tensor
from aclnn.ops.promotion import is_complex, is_integral, require_result_fits
from aclnn.ops.signature import Param

FLOATS = "FLOAT FLOAT16"
REALS = f"{FLOATS} DOUBLE"
INEXACT = f"{REALS} COMPLEX64 COMPLEX128"


class Rule(Flag):
    """Where the operators' contracts differ."""

    SAME_DTYPE = auto()  # the output has the result's dtype
    CASTABLE = auto()  # the result can be cast to the output without losing its kind
    LISTED = auto()  # the output has any of the dtypes that are not promoted
    PROMOTES_TO_OUTPUT = auto()  # a promoted input becomes the output's dtype, not FLOAT
    SAME_FORMAT = auto()
    PLAIN_FORMAT = auto()
    ANY_RANK = auto()


def unary(
    name: str,
    formula: Callable[..., Array],
    dtypes: str,
    rules: Rule,
    doc: str,
    *attributes: Param,
    on_complex: Callable[[Array], Array] | None = None,
    promoted: str = "",
    from_a2: str = "BF16",
    on_950: str = "",
    read_as: dict[DType, DType] | None = None,
    gives: Callable[[DType], DType] = lambda dtype: dtype,
    prepare: Callable[..., Sequence[Any]] = lambda call, x, out, *values: values,
    tensors: tuple[str, str] = ("const self", "out"),
    ref: str | None = "selfRef",
    null_status: Status = Status.ACLNN_ERR_PARAM_NULLPTR,
    header: str = "",
    library: str = "math",
) -> None:
    """Declares `aclnn<name>`, and `aclnnInplace<name>` unless `ref` is None.

    The `promoted` dtypes are read as FLOAT, or as `read_as` says, and `gives` maps the dtype read to the result's.
    `prepare` makes the operator's own checks, and turns the attributes into the formula's further arguments.
    `tensors` and `ref` name the parameters, after "const " where upstream has it.
    """
    kept = ByChip(dtypes, from_a2=from_a2, on_950=on_950)
    taken = ByChip(f"{dtypes} {promoted}", from_a2=from_a2, on_950=on_950)
    promotions = {DType[each]: DType.FLOAT for each in promoted.split()}

    def results(x: Operand, *values: Any) -> Results:
        return [(gives(promotions.get(x.dtype, x.dtype)), x.shape)]

    def compose(call: Composer, x: Operand, *arguments: Any) -> None:
        *values, out = arguments
        checks.require_supported(call, taken, x)
        dtype = (promotions | (read_as or {})).get(x.dtype, x.dtype)
        if Rule.LISTED in rules:
            checks.require_supported(call, kept, out)
        if Rule.PROMOTES_TO_OUTPUT in rules and is_integral(x.dtype):
            dtype = out.dtype
        _require_rules(call, rules, x, gives(dtype), out)
        numbers = prepare(call, x, out, *values)
        if x.is_empty:
            return
        function = on_complex if on_complex and is_complex(dtype) else formula
        call.write(out, function(call.read(x, dtype), *numbers), gives(dtype))

    (first, first_is_const), (last, last_is_const) = map(_name_and_constness, tensors)
    base = operator(
        name,
        replace(tensor(first, taken, const=first_is_const), null_status=null_status),
        *attributes,
        replace(output(last, kept if Rule.LISTED in rules else None, const=last_is_const), null_status=null_status),
        header=header or "aclnn" + re.sub("([A-Z])", r"_\1", name).lower() + ".h",
        library=library,
        results=results,
        doc=doc,
    )(compose)
    if ref:
        ref, is_const = _name_and_constness(ref)
        declare_in_place(replace(base, params=(tensor(first, kept), *base.params[1:])), ref=ref, const=is_const)


def _name_and_constness(declared: str) -> tuple[str, bool]:
    return declared.removeprefix("const "), declared.startswith("const ")


def _require_rules(call: Composer, rules: Rule, x: Operand, result: DType, out: Operand) -> None:
    if Rule.SAME_DTYPE in rules:
        checks.require_same_dtype(out, x.name if result is x.dtype else "the result", result)
    if Rule.CASTABLE in rules:
        require_result_fits(result, out)
    if Rule.SAME_FORMAT in rules:
        checks.require_same_format(out, x)
    if Rule.PLAIN_FORMAT in rules:
        checks.require_plain_format(x, out)
    if Rule.ANY_RANK not in rules:
        checks.require_rank_at_most(call, checks.MOST_AXES, x)
    checks.require_shape(out, x.shape)
