"""What this family shares: its declaration, and the way from operands to the output."""

import inspect
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from aclnn.ir.array import Array, computed_in, full
from aclnn.level0 import moves
from aclnn.level0.conversion import cast_value
from aclnn.ops import (
    AclnnError,
    Composer,
    Core,
    Operand,
    Operator,
    Results,
    Status,
    Step,
    checks,
    operator,
    promotion,
    unsupported,
)
from aclnn.ops.binary.rules import USUAL, Given, Rule
from aclnn.ops.binary.scalars import constant
from aclnn.ops.kinds import ParamKind
from aclnn.ops.signature import Takes, parse_signature
from aclnn.ops.terms import COMPLEX, NUMBERS, ByChip, Chip, DType, Kind, Scalar, log_name

REAL = ByChip(f"{NUMBERS} BOOL", from_a2="BF16")
REAL_OR_COMPLEX = ByChip(f"{NUMBERS} BOOL {COMPLEX}", from_a2="BF16")
SCALAR_LIMIT = "\n\nNot implemented: a scalar of FLOAT8_E8M0 or of a 6-bit float."

Value = Operand | Scalar
Formula = Callable[..., Array]


class Computation(NamedTuple):
    """`step` gives `formula` of the operands, which have been brought to `dtype`.

    The result is rounded to `dtype`, unless the formula has given it another one.
    """

    step: Step | None
    formula: Formula
    dtype: DType
    operands: Sequence[Value]
    casts: bool = True  # False where the kernel takes the operands in their own dtypes
    copied_first: Sequence[Operand] = ()  # made contiguous in this order, before any is cast
    strided: Sequence[Operand] = ()  # which the kernel reads where they lie


def takes_strides(chip: Chip, step: Step, dtype: DType, *tensors: Operand) -> bool:
    """A few of the 950's kernels do, and so spare a copy of a tensor that needs no cast."""
    return chip.is_950 and all(x.dtype is dtype for x in tensors) and step.core(chip, dtype) is Core.AICORE


def truth_dtype(*values: Value) -> DType:
    return DType.BOOL


def elementwise(
    signature: str,
    stem: str,
    takes: Takes,
    *,
    gives: Callable[..., DType] = promotion.usual_dtype,
    rules: Sequence[Rule] = USUAL,
    doc: str = "",
    step_failure: Status | None = None,
    before_nulls: Callable[..., None] | None = None,
) -> Callable[[Callable[..., Computation | None]], Operator]:
    """Declares an operator by a function that takes the C arguments, checks their promotion and says what to compute.

    It gives None where nothing is left to do. The `rules` are checked first. `gives` chooses the dtype of an output
    that the caller leaves to us. `step_failure` replaces 561103 as the status of a step that fails.
    """
    params = parse_signature(signature, takes)[1]

    def results(*inputs: Any) -> Results:
        return [(gives(*inputs), checks.broadcast_shape(*_tensors(inputs)))]

    def declare(choose: Callable[..., Computation | None]) -> Operator:
        def compose(call: Composer, *arguments: Any) -> None:
            named = dict(zip(params, arguments, strict=True))
            inputs = _tensors([value for param, value in named.items() if param.is_input])
            given = Given(named, inputs, next(value for param, value in named.items() if param.is_output))
            is_empty = any(x.is_empty for x in inputs)
            for rule in rules:
                if rule:
                    rule(call, given)
                elif is_empty:
                    return
            try:
                computation = choose(call, *arguments)
                if computation and not is_empty:
                    _compute(call, computation, given)
            except AclnnError as error:
                if step_failure and error.status == Status.ACLNN_ERR_INNER_NULLPTR:
                    raise AclnnError(step_failure, error.reason) from None
                raise

        text = inspect.cleandoc(doc or choose.__doc__ or "")
        if any(param.kind is ParamKind.SCALAR and not param.dtypes for param in params):
            text += SCALAR_LIMIT
        declared = operator(
            signature, f"math/{stem}", takes, results=results, step=None, doc=text, before_nulls=before_nulls
        )
        return declared(compose)

    return declare


def _tensors(values: Sequence[Any]) -> list[Operand]:
    return [x for x in values if isinstance(x, Operand)]


def _compute(call: Composer, computation: Computation, given: Given) -> None:
    step, formula, dtype, operands, casts, copied_first, strided = computation
    call.keep_strides(*strided)
    call.make_contiguous(*copied_first)

    def read(x: Value) -> Array:
        if isinstance(x, Scalar):
            return number(call, x, dtype if casts else computed_in(dtype))
        return call.read(x, dtype) if casts else call.read(x).to(computed_in(dtype))

    values = formula(*map(read, operands))
    result = dtype if values.dtype is computed_in(dtype) else values.dtype
    call.write(given.out, call.step(step, values, result, by=dtype) if step else values.to(result), result)
    if step and dtype is DType.BF16 and call.chip.is_before_a2 and step.core(call.chip, dtype) is Core.AICORE:
        call.depart(f"{call.chip.name} has no kernel {step.name} for DT_BFLOAT16, though its checks do not say so")
    for param, value in given.arguments.items():
        if isinstance(value, Scalar) and value.dtype.kind is Kind.OPAQUE:
            raise unsupported(f"{param.name} of {log_name(value.dtype)}")


def number(call: Composer, scalar: Scalar, dtype: DType) -> Array:
    """As CANN's host code converts a scalar."""
    if promotion.is_complex(scalar.dtype) and not promotion.is_complex(dtype):
        call.depart(f"{call.chip.name} takes a scalar of {log_name(scalar.dtype)} for 0 in {log_name(dtype)}")
        return full((), 0, computed_in(dtype))
    return constant(scalar, dtype)


def cast_number(call: Composer, scalar: Scalar, own: DType, dtype: DType) -> Array:
    """Where CANN makes a tensor of `own` from a scalar, and leaves the rest to the Cast step."""
    call.record_cast(moves.from_host(own), dtype)
    return Array(cast_value(number(call, scalar, own).to(own).node, dtype, call.chip)).to(computed_in(dtype))
