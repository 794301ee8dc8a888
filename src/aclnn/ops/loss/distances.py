"""The losses of an element and its target that broadcast: squared, absolute, smoothed and by margin."""

from collections.abc import Callable, Sequence

from aclnn.ir.array import Array
from aclnn.ir.formulas import where
from aclnn.ops import Composer, Operand, Step, checks, invalid, operator
from aclnn.ops.loss.reductions import (
    MEAN,
    NONE,
    SUM,
    fill_for_no_losses,
    loss_results,
    reduced,
    reduced_shape,
    require_reduction,
    shared_out,
    spread_results,
    write_reduced,
)
from aclnn.ops.promotion import common_dtype, is_floating, promote, require_computable, require_result_fits
from aclnn.ops.terms import SHORT_FLOATS, ByChip, broadcast_shapes, log_name
from aclnn.ops.training import log_one_plus_exp, read_spread, require_broadcast_to, sigmoids

_L1 = ByChip("FLOAT FLOAT16 INT64", from_a2="BF16")
_NOT_BROADCASTING = "L1LossGrad", "SoftMarginLossGrad"
_PAIR = "Tensor self, Tensor target, int64_t reduction = 1"


def _check_pair(call: Composer, x: Operand, target: Operand, reduction: int, out: Operand | None) -> None:
    checks.require_rank_at_most(call, checks.MOST_AXES, x, target)
    shape = checks.broadcast_shape(x, target)
    if out:
        checks.require_shape(out, reduced_shape(shape, reduction))


def _write_loss(
    call: Composer, step: str, formula: Callable[..., Array], x: Operand, target: Operand, reduction: int, out: Operand
) -> None:
    if x.is_empty or target.is_empty:
        return fill_for_no_losses(call, out, reduction)
    dtype, shape = promote(x.dtype, target.dtype), broadcast_shapes(x.shape, target.shape) or ()
    losses = formula(*(read_spread(call, each, dtype, shape) for each in (x, target)))
    write_reduced(call, out, step, losses, reduction, dtype)


def _write_gradient(
    call: Composer, step: str, formula: Callable[..., Array], inputs: Sequence[Operand], reduction: int, out: Operand
) -> None:
    """`inputs` are the loss's gradient, the elements and the targets. `formula` is the slope by the last two."""
    require_broadcast_to(out, call, *inputs)
    if not out.is_empty:
        dtype, spreads = promote(*(each.dtype for each in inputs)), step in _NOT_BROADCASTING
        grad, x, target = (read_spread(call, each, dtype, out.shape if spreads else each.shape) for each in inputs)
        slopes = formula(x, target)
        call.write(out, call.step(Step(step), shared_out(grad, reduction, slopes.size) * slopes, dtype), dtype)


@operator(f"MseLoss({_PAIR}, out Tensor out)", "nn/mse_loss", SHORT_FLOATS, results=loss_results, step=None)
def mse_loss(call: Composer, x: Operand, target: Operand, reduction: int, out: Operand) -> None:
    """The squared differences (`reduction` 0), their mean (1) or their sum (2)."""
    checks.require_supported(call, SHORT_FLOATS, x, target, out)
    require_reduction(reduction)
    _check_pair(call, x, target, reduction, out)
    _write_loss(call, "MseLoss", lambda x, y: (x - y) * (x - y), x, target, reduction, out)


@operator(
    f"MseLossBackward(Tensor gradOutput, {_PAIR}, out Tensor out)",
    "nn/mse_loss_backward",
    SHORT_FLOATS,
    results=spread_results,
    step=None,
)
def mse_loss_backward(call: Composer, grad: Operand, x: Operand, target: Operand, reduction: int, out: Operand) -> None:
    """The gradient of MseLoss."""
    checks.require_one_dtype(call, SHORT_FLOATS, x, grad, target)
    checks.require_supported(call, SHORT_FLOATS, out)
    require_reduction(reduction)
    _write_gradient(call, "MseLossGrad", lambda x, y: 2 * (x - y), (grad, x, target), reduction, out)


@operator(f"L1Loss({_PAIR}, out Tensor out)", "nn/l1_loss", _L1, results=loss_results, step=None)
def l1_loss(call: Composer, x: Operand, target: Operand, reduction: int, out: Operand) -> None:
    """The absolute differences (`reduction` 0), their mean (1) or their sum (2).

    It is the common dtype that must be listed. Integers have no mean, and with reduction 0 an integer `self` needs an
    integer `target`.
    """
    require_reduction(reduction)
    if not is_floating(x.dtype) and reduction == (NONE if is_floating(target.dtype) else MEAN):
        given = f"self is {log_name(x.dtype)} and target is {log_name(target.dtype)}"
        raise invalid(f"{given}, but with reduction {reduction} self must be floating")
    dtype = common_dtype(x, target)
    require_computable(call, dtype, _L1)
    require_result_fits(dtype, out)
    _check_pair(call, x, target, reduction, out)
    if is_floating(dtype) or x.is_empty or target.is_empty:
        return _write_loss(call, "LpLoss", lambda x, y: abs(x - y), x, target, reduction, out)
    losses = call.step(Step("Abs"), abs(call.step(Step("Sub"), call.read(x, dtype) - call.read(target, dtype))))
    call.write(out, call.step(Step("ReduceSum"), reduced(losses, SUM)) if reduction == SUM else losses, dtype)


def _sign(x: Array) -> Array:
    return (x > 0).to(x.dtype) - (x < 0).to(x.dtype)


@operator(
    f"L1LossBackward(Tensor gradOutput, {_PAIR}, out Tensor gradInput)",
    "nn/l1_loss_backward",
    SHORT_FLOATS,
    results=spread_results,
    step=None,
)
def l1_loss_backward(call: Composer, grad: Operand, x: Operand, target: Operand, reduction: int, out: Operand) -> None:
    """The gradient of L1Loss."""
    require_reduction(reduction)
    dtype = common_dtype(grad, x, target)
    require_computable(call, dtype, SHORT_FLOATS)
    require_result_fits(dtype, out)
    _write_gradient(call, "L1LossGrad", lambda x, y: _sign(x - y), (grad, x, target), reduction, out)


def _check_smoothing(call: Composer, reduction: int, beta: float, *operands: Operand) -> None:
    checks.require_supported(call, SHORT_FLOATS, *operands)
    require_reduction(reduction)
    if not beta >= 0:
        raise invalid(f"beta is {beta}, but must not be negative")


@operator(
    f"SmoothL1Loss({_PAIR}, float beta = 1, out Tensor result)",
    "nn/smooth_l1_loss",
    {"self target": SHORT_FLOATS},
    results=loss_results,
    step=None,
)
def smooth_l1_loss(call: Composer, x: Operand, target: Operand, reduction: int, beta: float, out: Operand) -> None:
    """L1Loss less `beta / 2`, with a parabola for the differences below `beta`."""

    def formula(x: Array, y: Array) -> Array:
        distance = abs(x - y)
        return where(distance < beta, 0.5 * distance * (distance / beta), distance - 0.5 * beta)

    _check_smoothing(call, reduction, beta, x, target)
    require_result_fits(x.dtype, out)
    _check_pair(call, x, target, reduction, out if reduction == NONE else None)
    _write_loss(call, "SmoothL1Loss", formula, x, target, reduction, out)


@operator(
    f"SmoothL1LossBackward(Tensor gradOut, {_PAIR}, float beta = 1, out Tensor gradInput)",
    "nn/smooth_l1_loss_backward",
    SHORT_FLOATS,
    results=spread_results,
    step=None,
)
def smooth_l1_loss_backward(
    call: Composer, grad: Operand, x: Operand, target: Operand, reduction: int, beta: float, out: Operand
) -> None:
    """The gradient of SmoothL1Loss."""

    def slope(x: Array, y: Array) -> Array:
        return where(abs(x - y) >= beta, _sign(x - y), (x - y) / beta)

    _check_smoothing(call, reduction, beta, grad, x, target, out)
    _write_gradient(call, "SmoothL1LossGradV2", slope, (grad, x, target), reduction, out)


@operator(
    f"SoftMarginLoss({_PAIR}, out Tensor out)", "nn/soft_margin_loss", SHORT_FLOATS, results=loss_results, step=None
)
def soft_margin_loss(call: Composer, x: Operand, target: Operand, reduction: int, out: Operand) -> None:
    """`log(1 + exp(-self * target))` of each element (`reduction` 0), their mean (1) or their sum (any other)."""
    checks.require_supported(call, SHORT_FLOATS, x, target, out)
    _check_pair(call, x, target, reduction, out)
    _write_loss(call, "SoftMarginLoss", lambda x, y: log_one_plus_exp(-x * y), x, target, reduction, out)


@operator(
    f"SoftMarginLossBackward(Tensor gradOutput, {_PAIR}, out Tensor out)",
    "nn/soft_margin_loss_backward",
    SHORT_FLOATS,
    results=spread_results,
    step=None,
)
def soft_margin_loss_backward(
    call: Composer, grad: Operand, x: Operand, target: Operand, reduction: int, out: Operand
) -> None:
    """The gradient of SoftMarginLoss.

    A card does not check `reduction`, and reads past a table for any but 0, 1 and 2. Those are refused here.
    """
    checks.require_supported(call, SHORT_FLOATS, grad, x, target, out)
    require_reduction(reduction)
    _write_gradient(call, "SoftMarginLossGrad", lambda x, y: -y * sigmoids(x * y)[1], (grad, x, target), reduction, out)
