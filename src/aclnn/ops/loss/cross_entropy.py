"""The binary cross entropies, of probabilities and of logits, and their gradients."""

from aclnn.ir.array import Array, full
from aclnn.ir.formulas import log, log1p, maximum
from aclnn.ops import Composer, Operand, Results, Step, checks, invalid, operator, step_failed
from aclnn.ops.loss.reductions import (
    MEAN,
    NONE,
    fill_for_no_losses,
    reduced_shape,
    require_reduction,
    shared_out,
    write_reduced,
)
from aclnn.ops.promotion import promote
from aclnn.ops.terms import SHORT_FLOATS, DType, log_name
from aclnn.ops.training import log_one_plus_exp, present, sigmoids

_LEAST_LOGARITHM, _LEAST_VARIANCE = -100, 1e-12  # as in PyTorch
_WEIGHTS = "Tensor? weightOptional, Tensor? posWeightOptional"


def _require_fitting(x: Operand, *others: Operand | None) -> None:
    for each in present(*others):
        if checks.broadcast_shape(x, each) != x.shape:
            raise invalid(f"{each.name} has shape {list(each.shape)}, but must broadcast to {list(x.shape)}")


def _check_gradient(call: Composer, x: Operand, others: list[Operand], reduction: int, out: Operand) -> None:
    checks.require_rank_at_most(call, checks.MOST_AXES, x, *others, out)
    checks.require_supported(call, SHORT_FLOATS, x, *others, out)
    require_reduction(reduction)
    if not x.is_empty:
        checks.require_shape(out, x.shape)
        _require_fitting(x, *others)


def _read_weight(call: Composer, weight: Operand | None, x: Operand, dtype: DType) -> Array | float:
    if weight:
        return call.read(weight, dtype)
    call.step(Step("OnesLike"), full(x.shape, 1, x.dtype))
    return 1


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

    `reduction` is 0, 1 or 2 for those. As in PyTorch, a logarithm is at least -100.
    """
    checks.require_supported(call, SHORT_FLOATS, x, target, out)
    if weight:
        checks.require_one_dtype(call, SHORT_FLOATS, x, target, weight, out)
    checks.require_shape(target, x.shape)
    require_reduction(reduction)
    if x.is_empty:
        return fill_for_no_losses(call, out, reduction)
    checks.require_result_shape(out, reduced_shape(x.shape, reduction))
    if not x.dtype is target.dtype is out.dtype:
        raise step_failed(f"self is {log_name(x.dtype)}, which target and out must be too")
    with checks.during_tiling():
        _require_fitting(x, weight)
    chance, wanted = call.read(x), call.read(target)
    losses = (wanted - 1) * maximum(log1p(-chance), _LEAST_LOGARITHM) - wanted * maximum(log(chance), _LEAST_LOGARITHM)
    write_reduced(call, out, "BinaryCrossEntropy", losses * call.read(weight) if weight else losses, reduction, x.dtype)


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
    dtype = promote(*(each.dtype for each in present(grad, x, target, weight)))
    weights, chance = _read_weight(call, weight, x, dtype), call.read(x, dtype)
    slopes = (chance - call.read(target, dtype)) / maximum((1 - chance) * chance, _LEAST_VARIANCE)
    values = shared_out(call.read(grad, dtype), reduction, x.size) * slopes * weights
    call.write(out, call.step(Step("BinaryCrossEntropyGrad"), values, dtype), dtype)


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
        return fill_for_no_losses(call, out, reduction)
    checks.broadcast_shape(*present(x, weight, positive))
    dtype = promote(x.dtype, target.dtype)
    factor = _read_weight(call, positive, x, dtype) if positive or not call.chip.is_950 else 1
    logits, wanted = call.read(x, dtype), call.read(target, dtype)
    losses = (1 - wanted) * log_one_plus_exp(logits) + wanted * factor * log_one_plus_exp(-logits)
    losses = losses * call.read(weight, dtype) if weight else losses
    losses = call.step(Step("SigmoidCrossEntropyWithLogitsV2"), losses, dtype)
    if reduction != NONE:
        step = "ReduceMean" if reduction == MEAN else "ReduceSum"
        return write_reduced(call, out, step, losses.to(DType.FLOAT), reduction, dtype)
    checks.require_shape(out, losses.shape)
    call.write(out, losses, dtype)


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
    dtype = promote(*(each.dtype for each in present(grad, x, target, weight, positive)))
    weights, factor = (_read_weight(call, each, x, dtype) for each in (weight, positive))
    (rising, falling), wanted = sigmoids(call.read(x, dtype)), call.read(target, dtype)
    slopes = (1 - wanted) * rising - wanted * factor * falling
    values = shared_out(call.read(grad, dtype), reduction, x.size) * slopes * weights
    call.write(out, call.step(Step("SigmoidCrossEntropyWithLogitsGradV2"), values, dtype), dtype)
