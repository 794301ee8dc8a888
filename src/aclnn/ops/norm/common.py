"""What the norms share in their checks, and in the way from a kernel's results to the outputs."""

from collections.abc import Sequence

from aclnn.ir.array import Array
from aclnn.ops import (
    AclnnError,
    Composer,
    Interim,
    Operand,
    Results,
    Status,
    checks,
    invalid,
    step_failed,
    undefined,
)
from aclnn.ops.declaration import Result
from aclnn.ops.movement import common as movement
from aclnn.ops.terms import DType, log_name
from aclnn.ops.training import present

MASK = "BoolArray outputMask = [true, true, true]"


def masked_results(mask: Sequence[bool], *results: Result) -> Results:
    return [result if is_set else None for result, is_set in zip(results, (*mask, False, False), strict=False)]


def wanted(mask: Sequence[bool], status: Status, **outputs: Operand | None) -> list[Operand | None]:
    """The outputs, with None for those that the mask leaves out. `status` is for one that is wanted but null."""
    for (name, out), is_set in zip(outputs.items(), mask, strict=False):
        if is_set and not out:
            raise AclnnError(status, f"{name} is null, but is asked for")
    return [out if is_set else None for out, is_set in zip(outputs.values(), (*mask, False, False), strict=False)]


def require_three(mask: Sequence[bool], status: Status = Status.ACLNN_ERR_PARAM_INVALID) -> None:
    if len(mask) != 3:
        raise AclnnError(status, f"outputMask has {len(mask)} items, but must have 3")


def require_float_or_like(x: Operand, *others: Operand | None) -> None:
    for each in present(*others):
        if each.dtype is not DType.FLOAT:
            checks.require_same_dtype(each, x.name, x.dtype)


def require_size(size: int, *operands: Operand | None) -> None:
    for x in present(*operands):
        if x.size != size:
            raise invalid(f"{x.name} has shape {list(x.shape)}, but must have {size} elements")


def deliver(call: Composer, out: Operand | None, values: Array, made: Interim) -> None:
    """Casts and copies what a kernel has made, for an output whose shape only the copy may have checked."""
    if out:
        checks.require_result_shape(out, made.shape, step_failed)
        call.write(out, values, made.dtype, made=made)


def require_fillable(*outputs: Operand) -> None:
    for out in outputs:
        if out.dtype in (DType.INT4, DType.COMPLEX32):
            raise undefined(f"{out.name} is {log_name(out.dtype)}, of which no single number can be made to fill it")


def fill(call: Composer, out: Operand | None, value: float) -> None:
    if out and not out.is_empty:
        require_fillable(out)
        movement.fill(call, out, value)
