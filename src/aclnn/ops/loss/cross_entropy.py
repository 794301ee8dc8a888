"""The binary cross entropies, of probabilities and of logits, and their gradients."""

import math
from collections.abc import Callable

from aclnn.core.spec import dense_spec
from aclnn.ir.array import Array, computed_in, full
from aclnn.ir.formulas import log, log1p, maximum
from aclnn.level0.moves import require_label_fits
from aclnn.ops import (
    AclnnError,
    Composer,
    Core,
    Operand,
    Results,
    Step,
    checks,
    invalid,
    kernel_refused,
    kernels,
    operator,
    require_copyable,
    step_failed,
    undefined,
)
from aclnn.ops.loss.reductions import (
    MEAN,
    NONE,
    reduced,
    reduced_shape,
    require_reduction,
    shared_out,
    supply_for_no_losses,
    write_result,
)
from aclnn.ops.promotion import promote
from aclnn.ops.terms import SHORT_FLOATS, DType, broadcast_shapes, log_name
from aclnn.ops.training import log_one_plus_exp, present, sigmoids

_LEAST_LOGARITHM, _LEAST_VARIANCE = -100, 1e-12  # as in PyTorch
_WEIGHTS = "Tensor? weightOptional, Tensor? posWeightOptional"


def _require_fitting(x: Operand, *others: Operand | None, failure: Callable[[str], AclnnError] = invalid) -> None:
    for each in present(*others):
        if broadcast_shapes(x.shape, each.shape) != x.shape:
            raise failure(f"{each.name} has shape {list(each.shape)}, but must broadcast to {list(x.shape)}")


def _require_alike(call: Composer, x: Operand, target: Operand, weight: Operand | None) -> None:
    if target.dtype is not x.dtype:
        given = f"self is {log_name(x.dtype)} and target is {log_name(target.dtype)}"
        raise kernel_refused(f"{given}; {call.chip.name} has kernels only for one dtype")
    if weight and (weight.shape or (1,)) != (x.shape or (1,)):
        given = f"weight has shape {list(weight.shape)}"
        raise kernel_refused(f"{given}; {call.chip.name} does not broadcast it, and takes only {list(x.shape)}")


def _check_gradient(call: Composer, x: Operand, others: list[Operand], reduction: int, out: Operand) -> None:
    checks.require_rank_at_most(call, checks.MOST_AXES, out)
    checks.require_supported(call, SHORT_FLOATS, x, *others, out)
    require_reduction(reduction)
    if not x.is_empty:
        checks.require_shape(out, x.shape)
        _require_fitting(x, *others)


def _read_for_gradient(call: Composer, inputs: list[Operand], *weights: Operand | None) -> tuple[DType, list[Array]]:
    """The gradient, the elements and the targets, and then the weights, with ones for a null one."""
    x, given = inputs[1], inputs + present(*weights)
    dtype = promote(*(each.dtype for each in given))
    call.make_contiguous(*inputs)
    ones = []
    for weight in weights:
        if weight:
            call.make_contiguous(weight)
        else:
            ones.append(call.record(kernels.ONES_LIKE, call.view(x)))
    values = [call.read(each, dtype) for each in inputs]
    for weight in weights:
        if not weight:
            call.record_cast(ones.pop(0), dtype)
        values.append(call.read(weight, dtype) if weight else full((), 1, computed_in(dtype)))
    return dtype, values


def _fill_storage(call: Composer, out: Operand, reduction: int) -> None:
    """For no losses, a card makes a result of the shape of the output's storage."""
    if 0 in (storage := out.spec.storage_shape):
        return
    made = call.record(kernels.FILL, dtype=out.dtype, shape=storage)
    call.ledger.view_copy(made.held, dense_spec(out.dtype, storage)._replace(offset=out.spec.offset))
    supply_for_no_losses(call, out, reduction)


def _gradient_results(grad: Operand, x: Operand, target: Operand, *others: object) -> Results:
    return [(target.dtype, x.shape)]


@operator(
    "BinaryCrossEntropy(unchecked Tensor self, unchecked Tensor target, Tensor? weight, int64_t reduction = 1, "
    "out unchecked Tensor out)",
    "nn/binary_cross_entropy",
    SHORT_FLOATS,
    results=lambda x, target, weight, reduction: [(x.dtype, reduced_shape(x.shape, reduction))],
    step=None,
)
def binary_cross_entropy(
    call: Composer, x: Operand, target: Operand, weight: Operand | None, reduction: int, out: Operand
) -> None:
    """`-weight * (target * log(self) + (1 - target) * log(1 - self))` of each element, or their mean or sum.

    `reduction` is 0, 1 or 2 for those. As in PyTorch, a logarithm is at least -100. The 950 does not broadcast
    `weight`.
    """
    checks.require_supported(call, SHORT_FLOATS, x, target, out)
    if weight:
        checks.require_one_dtype(call, SHORT_FLOATS, x, target, weight, out)
    checks.require_shape(target, x.shape)
    require_reduction(reduction)
    if x.is_empty:
        require_copyable(full(out.shape, 0, x.dtype), out)
        return _fill_storage(call, out, reduction)
    if call.chip.is_950:
        _require_alike(call, x, target, weight)
    checks.require_result_shape(out, reduced_shape(x.shape, reduction))
    require_copyable(full(out.shape, 0, x.dtype), out)
    _require_fitting(x, weight, failure=undefined)
    chance, wanted = call.read(x), call.read(target)
    losses = (wanted - 1) * maximum(log1p(-chance), _LEAST_LOGARITHM) - wanted * maximum(log(chance), _LEAST_LOGARITHM)
    losses = losses * call.read(weight) if weight else losses
    write_result(call, out, "BinaryCrossEntropy", reduced(losses, reduction), x.dtype)


@operator(
    "BinaryCrossEntropyBackward(Tensor gradOutput, Tensor self, Tensor target, Tensor? weightOptional, "
    "int64_t reduction = 1, out Tensor out)",
    "nn/binary_cross_entropy_backward",
    SHORT_FLOATS,
    results=_gradient_results,
    step=None,
)
def binary_cross_entropy_backward(
    call: Composer, grad: Operand, x: Operand, target: Operand, weight: Operand | None, reduction: int, out: Operand
) -> None:
    """The gradient of BinaryCrossEntropy."""
    _check_gradient(call, x, present(grad, target, weight), reduction, out)
    for each in present(target, weight):
        checks.require_same_format(each, x)
    if x.is_empty:
        return
    dtype, (grads, chance, wanted, weights) = _read_for_gradient(call, [grad, x, target], weight)
    require_label_fits(out, x.shape)
    slopes = (chance - wanted) / maximum((1 - chance) * chance, _LEAST_VARIANCE)
    write_result(call, out, "BinaryCrossEntropyGrad", shared_out(grads, reduction, x.size) * slopes * weights, dtype)


@operator(
    f"BinaryCrossEntropyWithLogits(Tensor self, Tensor target, {_WEIGHTS}, int64_t reduction = 1, out Tensor out)",
    "nn/binary_cross_entropy_with_logits",
    {"self target out": SHORT_FLOATS},
    results=lambda x, target, weight, positive, reduction: [(target.dtype, reduced_shape(x.shape, reduction))],
    step=None,
)
def with_logits(
    call: Composer,
    x: Operand,
    target: Operand,
    weight: Operand | None,
    positive: Operand | None,
    reduction: int,
    out: Operand,
) -> None:
    """BinaryCrossEntropy of `sigmoid(self)`, in which `posWeightOptional` weighs the term of the target."""
    checks.require_supported(call, SHORT_FLOATS, x)
    checks.require_one_dtype(call, SHORT_FLOATS, target, out)
    require_reduction(reduction)
    checks.require_rank_at_most(call, checks.MOST_AXES, *present(x, weight, positive))
    checks.require_shape(target, x.shape)
    if x.is_empty:
        if reduction == NONE:
            return
        if (storage := out.spec.storage_shape) != out.shape and not math.prod(storage) == out.size == 1:
            raise step_failed(f"self is empty, so out must have the shape of its storage, {list(storage)}")
        return _fill_storage(call, out, reduction)
    for each in present(weight, positive):
        checks.broadcast_shape(x, each)
    dtype = promote(x.dtype, target.dtype)
    call.make_contiguous(x, target)
    logits, wanted = call.read(x, dtype), call.read(target, dtype)
    weights, factor = (call.read(each, dtype) if each else 1 for each in (weight, positive))
    if not positive and not call.chip.is_950:
        call.record(kernels.ONES_LIKE, dtype=dtype, shape=x.shape)
    _require_fitting(x, weight, positive, failure=undefined)
    losses = (1 - wanted) * log_one_plus_exp(logits) + wanted * factor * log_one_plus_exp(-logits)
    losses = call.step(Step("SigmoidCrossEntropyWithLogitsV2", Core.AICORE), losses * weights, DType.FLOAT)
    if reduction == NONE:
        checks.require_shape(out, x.shape)
    elif reduction != MEAN or x.rank:
        losses = call.step(kernels.REDUCE_MEAN if reduction == MEAN else kernels.REDUCE_SUM, reduced(losses, reduction))
    checks.require_result_shape(out, losses.shape, step_failed)
    call.write(out, losses, DType.FLOAT)


@operator(
    f"BinaryCrossEntropyWithLogitsBackward(Tensor gradOutput, Tensor self, Tensor target, {_WEIGHTS}, "
    "int64_t reduction = 1, out Tensor out)",
    "nn/binary_cross_entropy_with_logits_backward",
    SHORT_FLOATS,
    results=_gradient_results,
    step=None,
)
def with_logits_backward(
    call: Composer,
    grad: Operand,
    x: Operand,
    target: Operand,
    weight: Operand | None,
    positive: Operand | None,
    reduction: int,
    out: Operand,
) -> None:
    """The gradient of BinaryCrossEntropyWithLogits."""
    _check_gradient(call, x, present(grad, target, weight, positive), reduction, out)
    checks.require_same_dtype(out, "target", target.dtype)
    for each in (target, out):
        checks.require_same_format(each, x)
    if x.is_empty:
        return
    checks.require_shape(target, x.shape)
    dtype, (grads, logits, wanted, weights, factor) = _read_for_gradient(call, [grad, x, target], weight, positive)
    require_label_fits(out, x.shape)
    rising, falling = sigmoids(logits)
    values = shared_out(grads, reduction, x.size) * ((1 - wanted) * rising - wanted * factor * falling) * weights
    write_result(call, out, "SigmoidCrossEntropyWithLogitsGradV2", values, dtype)
