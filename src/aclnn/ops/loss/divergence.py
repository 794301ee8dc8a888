"""aclnnKlDiv and its two gradients."""

import math

from aclnn.ir.array import Array, computed_in
from aclnn.ir.formulas import exp, log, where
from aclnn.ops import Composer, Core, Operand, Step, checks, invalid, kernels, operator, step_failed
from aclnn.ops.loss.reductions import (
    BATCH_MEAN,
    MEAN,
    NONE,
    SUM,
    fill_for_no_losses,
    loss_results,
    reduced,
    require_one_element,
    require_reduction,
    write_cast,
    write_result,
)
from aclnn.ops.promotion import common_dtype
from aclnn.ops.terms import SHORT_FLOATS, ByChip, DType, Shape
from aclnn.ops.training import clear, read_spread

_GRADIENTS = ByChip("FLOAT FLOAT16", from_a2="BF16", not_on_310b="FLOAT FLOAT16")
_TARGET_GRADIENTS = ByChip("", from_a2="FLOAT FLOAT16 BF16")
_BY_INPUT = Step("KlDivLossGrad", Core.AICORE, keeps_format=True)
_BY_TARGET = Step("KlDivTargetLossGrad", Core.AICORE, keeps_format=True)
_INPUTS = "Tensor self, Tensor target, int64_t reduction = 1, bool logTarget = false"


def _divisor(shape: Shape, reduction: int) -> int:
    return math.prod(shape if reduction == MEAN else shape[:1] if reduction == BATCH_MEAN else ())


@operator(f"KlDiv({_INPUTS}, out Tensor out)", "math/kl_div", SHORT_FLOATS, results=loss_results, step=None)
def kl_div(call: Composer, x: Operand, target: Operand, reduction: int, is_logarithm: bool, out: Operand) -> None:
    """`target * (log(target) - self)`: each (`reduction` 0), the mean (1), the sum (2), or the sum for each sample (3).

    The last is the whole sum over the size of the first axis. With `logTarget`, `target` holds logarithms too.
    """
    checks.require_supported(call, SHORT_FLOATS, x, target, out)
    checks.require_rank_at_most(call, checks.MOST_AXES, x, target)
    require_reduction(reduction, BATCH_MEAN)
    if x.is_empty or target.is_empty:
        return fill_for_no_losses(call, out, MEAN if reduction == BATCH_MEAN and x.shape[:1] == (0,) else reduction)
    dtype, shape = common_dtype(x, target), checks.broadcast_shape(x, target)
    if reduction == NONE:
        checks.require_shape(out, shape)
    else:
        require_one_element(out)
    pair = [call.view(each, dtype) for each in (x, target)]
    given, wanted = (call.broadcast(each, shape).to(computed_in(dtype)) for each in pair)
    if is_logarithm:
        losses = exp(wanted) * (wanted - given)
    else:
        losses = wanted * (where(wanted.equals(0), 0, log(wanted)) - given)
    result = losses if reduction == NONE else reduced(losses, SUM) / _divisor(shape, reduction)
    write_result(call, out, "KLDivV2", result, dtype)


def _check_gradient(call: Composer, takes: ByChip, grad: Operand, x: Operand, target: Operand, out: Operand) -> Shape:
    checks.require_supported(call, takes, grad, x, target, out)
    checks.require_rank_at_most(call, checks.MOST_AXES, grad, x, target)
    shape = checks.broadcast_shape(x, target)
    if checks.broadcast_shape(grad, x, target) != shape:
        raise invalid(f"gradOutput has shape {list(grad.shape)}, but must broadcast to {list(shape)}")
    return shape


def _write_summed(call: Composer, out: Operand, values: Array) -> None:
    """Over the axes along which `out` was broadcast."""
    dtype, shape = values.dtype, (1,) * (values.rank - out.rank) + out.shape
    if values.shape != out.shape:
        if out.is_empty:
            raise step_failed(f"{out.name} is empty, so it must have the inputs' common shape, {list(values.shape)}")
        axes = [axis for axis in range(values.rank) if shape[axis] != values.shape[axis]]
        values = call.step(kernels.REDUCE_SUM, values.to(DType.FLOAT).sum(axes), dtype)
    write_cast(call, out, values)


@operator(
    f"KlDivBackward(Tensor gradOutput, {_INPUTS}, out Tensor out)",
    "nn/kl_div_backward",
    _GRADIENTS,
    results=lambda grad, x, *others: [(x.dtype, x.shape)],
    step=None,
)
def kl_div_backward(
    call: Composer, grad: Operand, x: Operand, target: Operand, reduction: int, is_logarithm: bool, out: Operand
) -> None:
    """The gradient of KlDiv by `self`."""
    shape = _check_gradient(call, _GRADIENTS, grad, x, target, out)
    checks.require_shape(out, x.shape)
    if x.is_empty:
        return
    dtype = DType.FLOAT16 if grad.dtype is x.dtype is target.dtype is DType.FLOAT16 else DType.FLOAT
    call.make_contiguous(grad, x, target)
    grads, given, wanted = (call.read(each, dtype) for each in (grad, x, target))
    given = given if x.shape == shape else call.broadcast(given.to(dtype), shape)
    values = -grads / _divisor(shape, reduction) * (exp(wanted) if is_logarithm else wanted)
    _write_summed(call, out, call.step(_BY_INPUT, values.broadcast_to(shape), dtype, reads=[given, grads, wanted]))


def _by_target_in_steps(call: Composer, grads: Array, given: Array, wanted: Array, is_logarithm: bool) -> Array:
    def product(first: Array, second: Array) -> Array:
        return call.step(kernels.MUL, first * second, reads=[first, second])

    def difference(first: Array, second: Array) -> Array:
        return call.step(kernels.SUB, first - second, reads=[first, second])

    if is_logarithm:
        chances = call.step(kernels.EXP, exp(wanted), reads=[wanted])
        first = product(product(grads, difference(wanted, given)), chances)
        second = product(grads, chances)
    else:
        of_given = product(grads, given)
        first = difference(product(grads, call.step(kernels.LOG, log(wanted), reads=[wanted])), of_given)
        scaled = product(grads, wanted)
        second = call.step(kernels.DIV, scaled / wanted, reads=[scaled, wanted])
    return call.step(kernels.ADD, first + second, reads=[first, second])


@operator(
    f"KlDivTargetBackward(Tensor gradOutput, {_INPUTS}, out Tensor gradTarget)",
    "nn/kl_div_target_backward",
    _TARGET_GRADIENTS,
    results=lambda grad, x, target, *others: [(target.dtype, target.shape)],
    step=None,
)
def kl_div_target_backward(
    call: Composer, grad: Operand, x: Operand, target: Operand, reduction: int, is_logarithm: bool, out: Operand
) -> None:
    """The gradient of KlDiv by `target`."""
    shape = _check_gradient(call, _TARGET_GRADIENTS, grad, x, target, out)
    checks.require_same_dtype(out, "target", target.dtype)
    checks.require_shape(out, target.shape)
    checks.require_plain_format(grad, x, target, out)
    if x.is_empty:
        return clear(call, out)
    dtype = x.dtype if call.chip.is_950 and grad.dtype is x.dtype is target.dtype else DType.FLOAT
    call.make_contiguous(grad, x, target)
    grads, given, wanted = call.read(grad, dtype), call.read(x, dtype), read_spread(call, target, dtype, shape)
    shares = grads / _divisor(shape, reduction)
    if call.chip.is_950:
        slopes = exp(wanted) * (wanted - given + 1) if is_logarithm else log(wanted) - given + wanted / wanted
        return _write_summed(call, out, call.step(_BY_TARGET, shares * slopes, dtype, reads=[wanted, given, grads]))
    if reduction in (MEAN, BATCH_MEAN):
        grads = call.step(kernels.DIV, shares, reads=[grads])
    _write_summed(call, out, _by_target_in_steps(call, grads, given, wanted, is_logarithm))
