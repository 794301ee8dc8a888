"""The `reduction` argument of every loss: 0 keeps each element's loss, 1 takes their mean and 2 their sum."""

import math

from aclnn.ir import graph
from aclnn.ir.array import Array, full
from aclnn.ops import Composer, Core, Operand, Results, Step, checks, invalid, step_failed, undefined
from aclnn.ops.movement.common import fill
from aclnn.ops.promotion import promote
from aclnn.ops.terms import INTEGRAL, WIDE_UNSIGNED, DType, Shape, dtypes, log_name

NONE, MEAN, SUM, BATCH_MEAN = range(4)
_MADE_ON_HOST = dtypes(f"FLOAT FLOAT16 BF16 DOUBLE {INTEGRAL} {WIDE_UNSIGNED}")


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


def loss_of_nothing(reduction: int) -> float:
    return math.nan if reduction == MEAN else 0


def fill_one(call: Composer, out: Operand, value: float) -> None:
    if out.dtype not in _MADE_ON_HOST:
        raise undefined(f"{out.name} is {log_name(out.dtype)}, of which the host cannot make the loss of no elements")
    checks.require_result_shape(out, (), step_failed)
    fill(call, out, value)


def fill_for_no_losses(call: Composer, out: Operand, reduction: int) -> None:
    if reduction != NONE:
        fill_one(call, out, loss_of_nothing(reduction))


def supply_for_no_losses(call: Composer, out: Operand, reduction: int) -> None:
    """PyTorch's value, by no step."""
    if not out.is_empty:
        call.stores.append(graph.Store(out.node, full(out.shape, loss_of_nothing(reduction), out.dtype).node))


def loss_results(x: Operand, target: Operand, reduction: int, *others: object) -> Results:
    return [(promote(x.dtype, target.dtype), reduced_shape(checks.broadcast_shape(x, target), reduction))]


def spread_results(grad: Operand, x: Operand, target: Operand, *others: object) -> Results:
    return [(promote(grad.dtype, x.dtype, target.dtype), checks.broadcast_shape(grad, x, target))]


def write_result(call: Composer, out: Operand, kernel: str, values: Array, dtype: DType) -> None:
    """By a kernel of the AI Core. An output's shape that no check has seen is found out by the copy."""
    checks.require_result_shape(out, values.shape, step_failed)
    write_cast(call, out, call.step(Step(kernel, Core.AICORE), values, dtype))


def write_cast(call: Composer, out: Operand, result: Array) -> None:
    """A card casts even an empty result."""
    call.write(out, result, result.dtype, made=call.record_cast(result, result.dtype) if out.is_empty else None)
