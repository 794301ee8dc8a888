"""Evenly spaced numbers."""

import math

from aclnn.core.scalar import make_scalar
from aclnn.ir.array import full
from aclnn.ir.formulas import iota
from aclnn.ops import Composer, Operand, Results, checks, invalid, kernels, operator, unsupported
from aclnn.ops.movement.common import BASIC
from aclnn.ops.promotion import is_integral
from aclnn.ops.terms import ByChip, DType, Family, Scalar, is_integer, log_name

_BOUNDS = ByChip(f"{BASIC} DOUBLE", from_a2="BF16")
_VALUES = ByChip("FLOAT FLOAT16 DOUBLE INT32 INT64", from_a2="BF16")


def _count(start: float, end: float, step: float) -> int:
    distance = end - start
    steps = -(-distance // step) if isinstance(distance, int) and isinstance(step, int) else distance / step
    return math.ceil(max(min(steps, 2**63), 0))


def _results(*bounds: Scalar) -> Results:
    dtype = DType.INT64 if all(is_integral(each.dtype) for each in bounds) else DType.FLOAT
    return [(dtype, (_count(*(each.value.real for each in bounds)),))]


def _leads(start: float, end: float, step: float) -> bool:
    return (step > 0 and not start > end) or (step < 0 and not start < end)


def _leads_as(dtype: DType, *bounds: float) -> bool:
    if is_integer(dtype):
        return _leads(*(int(each) if -(2**63) <= each < 2**63 else -(2**63) for each in bounds))  # as an x86 host does
    if dtype is DType.DOUBLE:
        return _leads(*bounds)
    survives_rounding = _leads(*bounds) and abs(bounds[2]) > 2.0**-150
    return survives_rounding or _leads(*(make_scalar(each, DType.FLOAT).value for each in bounds))


@operator(
    "Arange(Scalar start, Scalar end, Scalar step = 1, out Tensor out)",
    "math/arange",
    {"start end step": _BOUNDS, "out": _VALUES},
    results=_results,
    step=kernels.RANGE,
)
def arange(call: Composer, start: Scalar, end: Scalar, step: Scalar, out: Operand) -> None:
    """The numbers from `start` up to `end`, which is left out, `step` apart.

    `out` may have any shape, and its size decides how many numbers are made. Beyond ceil((end - start) / step) of them,
    a card's are undefined; here they go on, with a warning. For an integer `out`, the scalars are truncated first.
    The 310B rounds them to the dtype of `out`. A scalar that is not finite is not implemented.
    """
    for name, bound in (("start", start), ("end", end), ("step", step)):
        checks.require_dtype_in(call, name, bound.dtype, _BOUNDS)
    checks.require_supported(call, _VALUES, out)
    first, last, stride = given = start.value, end.value, step.value
    if not _leads_as(out.dtype, *given):
        rule = f"for {log_name(out.dtype)}, step must not be 0, and must lead from start to end"
        raise invalid(f"start is {first}, end is {last} and step is {stride}; {rule}")
    if not all(abs(each) < math.inf for each in given):
        raise unsupported("a start, end or step that is not finite")
    if out.size > 1 and (out.size - 2) * abs(stride) >= abs(last - first):  # counting in FLOAT can give one more
        call.depart(f"out has {out.size} elements, but a card sets only {_count(*given)}")
    made = call.record(kernels.RANGE, dtype=out.dtype, shape=out.shape)
    exact = DType.INT64 if is_integer(out.dtype) else DType.DOUBLE
    passed = out.dtype if call.chip.family is Family.ASCEND310B else exact
    origin, spacing = (full((), each, passed).to(exact) for each in (first, stride))
    call.write(out, iota((out.size,), 0).to(exact) * spacing + origin, out.dtype, made=made)
