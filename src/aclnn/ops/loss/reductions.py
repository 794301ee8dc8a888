"""The `reduction` argument of every loss: 0 keeps each element's loss, 1 takes their mean and 2 their sum."""

import math

from aclnn.ir.array import Array
from aclnn.ops import Composer, Operand, Results, Step, checks, invalid, step_failed
from aclnn.ops.promotion import promote
from aclnn.ops.reduction.axes import fill
from aclnn.ops.terms import DType, Shape

NONE, MEAN, SUM, BATCH_MEAN = range(4)


def require_reduction(reduction: int, highest: int = SUM) -> None:
    if not NONE <= reduction <= highest:
        raise invalid(f"reduction is {reduction}, but must be from 0 to {highest}")


def require_one_element(x: Operand, most_axes: int | None = None) -> None:
    if x.size != 1 or (most_axes is not None and x.rank > most_axes):
        raise invalid(f"{x.name} has shape {list(x.shape)}, but must have shape [] or [1]")


def reduced_shape(shape: Shape, reduction: int) -> Shape:
    return shape if reduction == NONE else ()


def reduced(losses: Array, reduction: int) -> Array:
    if reduction == NONE:
        return losses
    total = losses.sum(range(losses.rank)).reshape(())
    return total / losses.size if reduction == MEAN else total


def shared_out(grad: Array, reduction: int, count: int) -> Array:
    """What each of `count` losses gets of the gradient."""
    return grad / count if reduction == MEAN else grad


def fill_for_no_losses(call: Composer, out: Operand, reduction: int) -> None:
    if reduction != NONE:
        fill(call, out, math.nan if reduction == MEAN else 0)


def loss_results(x: Operand, target: Operand, reduction: int, *others: object) -> Results:
    return [(promote(x.dtype, target.dtype), reduced_shape(checks.broadcast_shape(x, target), reduction))]


def spread_results(grad: Operand, x: Operand, target: Operand, *others: object) -> Results:
    return [(promote(grad.dtype, x.dtype, target.dtype), checks.broadcast_shape(grad, x, target))]


def write_reduced(call: Composer, out: Operand, step: str, losses: Array, reduction: int, dtype: DType) -> None:
    """An output's shape that no check has seen is found out by the copy."""
    result = reduced(losses, reduction)
    checks.require_result_shape(out, result.shape, step_failed)
    call.write(out, call.step(Step(step), result, dtype), dtype)
