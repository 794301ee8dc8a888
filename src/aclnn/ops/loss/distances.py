"""The losses of an element and its target that broadcast: squared, absolute, smoothed and by margin."""

from aclnn.ir.array import Array, computed_in
from aclnn.ir.formulas import where
from aclnn.level0.moves import require_label_fits
from aclnn.ops import Composer, Core, Operand, Step, checks, invalid, kernels, operator, undefined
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
    supply_for_no_losses,
    write_result,
)
from aclnn.ops.promotion import common_dtype, is_floating, promote, require_computable, require_result_fits
from aclnn.ops.terms import SHORT_FLOATS, ByChip, DType, Family, Format, Shape, log_name, resized
from aclnn.ops.training import log_one_plus_exp, require_broadcast_to, sigmoids

_L1 = ByChip("FLOAT FLOAT16 INT64", from_a2="BF16")
_WITH_NEWER_MSE = Family.A2, Family.A3, Family.ASCEND310P
_IMAGES = Format.NCHW, Format.NHWC
_PAIR = "Tensor self, Tensor target, int64_t reduction = 1"


def _check_pair(call: Composer, x: Operand, target: Operand, reduction: int, out: Operand | None) -> Shape:
    checks.require_rank_at_most(call, checks.MOST_AXES, x, target)
    shape = checks.broadcast_shape(x, target)
    if out:
        checks.require_shape(out, reduced_shape(shape, reduction))
    return shape


def _read_pair(call: Composer, x: Operand, target: Operand, dtype: DType, shape: Shape) -> list[Array]:
    """Where their shapes differ, a card broadcasts both."""
    pair = [call.view(each, dtype) for each in (x, target)]
    pair = pair if x.shape == target.shape else [call.broadcast(each, shape) for each in pair]
    return [each.to(computed_in(dtype)) for each in pair]


def _spread(call: Composer, values: Array, shape: Shape) -> Array:
    return values if values.shape == shape else call.broadcast(values, shape)


def _read_spread(call: Composer, dtype: DType, shape: Shape, *operands: Operand) -> list[Array]:
    """A card casts all, and then broadcasts those of another shape."""
    values = [call.view(each, dtype) for each in operands]
    return [_spread(call, each, shape).to(computed_in(dtype)) for each in values]


def _spread_format(x: Operand, shape: Shape) -> Format:
    return x.spec.format if x.shape == shape or x.spec.format is Format.FRACTAL_NZ else Format.ND


@operator(f"MseLoss({_PAIR}, out Tensor out)", "nn/mse_loss", SHORT_FLOATS, results=loss_results, step=None)
def mse_loss(call: Composer, x: Operand, target: Operand, reduction: int, out: Operand) -> None:
    """The squared differences (`reduction` 0), their mean (1) or their sum (2)."""
    checks.require_supported(call, SHORT_FLOATS, x, target, out)
    require_reduction(reduction)
    if 0 in (shape := _check_pair(call, x, target, reduction, out)):
        return fill_for_no_losses(call, out, reduction)
    formats, dtype = {_spread_format(each, shape) for each in (x, target)}, promote(x.dtype, target.dtype)
    is_newer = call.chip.family in (*_WITH_NEWER_MSE, Family.ASCEND950) and formats in ({Format.ND}, {Format.NCL})
    given, wanted = _read_spread(call, dtype, shape, x, target)
    difference = given - wanted
    write_result(call, out, "MSELossV2" if is_newer else "MseLoss", reduced(difference * difference, reduction), dtype)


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
    require_broadcast_to(out, call, grad, x, target)
    if out.is_empty:
        return
    are_alike = all(each.shape == x.shape and each.spec.format is x.spec.format for each in (grad, target))
    kernel = "MseLossGradV2" if are_alike and call.chip.family in _WITH_NEWER_MSE else "MseLossGrad"
    grads, slopes = call.read(grad), 2 * (call.read(x) - call.read(target))
    write_result(call, out, kernel, shared_out(grads, reduction, slopes.size) * slopes, x.dtype)


@operator(f"L1Loss({_PAIR}, out Tensor out)", "nn/l1_loss", _L1, results=loss_results, step=None)
def l1_loss(call: Composer, x: Operand, target: Operand, reduction: int, out: Operand) -> None:
    """The absolute differences (`reduction` 0), their mean (1) or their sum (2).

    It is the common dtype that must be listed. Integers have no mean, and with reduction 0 an integer `self` needs an
    integer `target`.
    """
    require_reduction(reduction)
    if not is_floating(x.dtype) and reduction == (NONE if is_floating(target.dtype) else MEAN):
        both = f"self is {log_name(x.dtype)} and target is {log_name(target.dtype)}"
        raise invalid(f"{both}, but with reduction {reduction} self must be floating")
    dtype = common_dtype(x, target)
    require_computable(call, dtype, _L1)
    require_result_fits(dtype, out)
    if 0 in (shape := _check_pair(call, x, target, reduction, out)):
        return fill_for_no_losses(call, out, reduction)
    given, wanted = _read_pair(call, x, target, dtype, shape)
    if is_floating(dtype):
        return write_result(call, out, "LpLoss", reduced(abs(given - wanted), reduction), dtype)
    losses = call.step(kernels.ABS, abs(call.step(kernels.SUB, given - wanted)))
    call.write(out, call.step(kernels.REDUCE_SUM, reduced(losses, SUM)) if reduction == SUM else losses, dtype)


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
    common_dtype(grad, x)
    dtype = common_dtype(grad, x, target)
    require_computable(call, dtype, SHORT_FLOATS)
    require_result_fits(dtype, out)
    require_broadcast_to(out, call, grad, x, target)
    if out.is_empty:
        return
    call.make_contiguous(grad, x, target)
    grads = _spread(call, call.view(grad), () if call.chip.is_950 and not grad.rank else out.shape)
    given, wanted = (_spread(call, call.view(each), out.shape) for each in (x, target))
    given, grads, wanted = (call.cast(each, dtype).to(computed_in(dtype)) for each in (given, grads, wanted))
    write_result(call, out, "L1LossGrad", shared_out(grads, reduction, out.size) * _sign(given - wanted), dtype)


def _in_blocks(x: Operand, dtype: DType) -> Shape:
    """With the channels in whole blocks of 32 bytes."""
    axis, block = 1 if x.spec.format is Format.NCHW else 3, 256 // dtype.bits
    return *resized(x.shape, axis, -(-x.shape[axis] // block)), block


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
    _check_smoothing(call, reduction, beta, x, target)
    require_result_fits(dtype := promote(x.dtype, target.dtype), out)
    if 0 in (shape := _check_pair(call, x, target, reduction, out if reduction == NONE else None)):
        return fill_for_no_losses(call, out, reduction)
    pair = [call.view(each) for each in (x, target)]
    pair = pair if x.shape == target.shape else [call.broadcast(each, shape) for each in pair]
    has_blocks = reduction == NONE and x.shape == target.shape and not call.chip.is_950
    blocked = [each for each in (x, target) if has_blocks and each.spec.format in _IMAGES]
    for place, each in enumerate((x, target)):
        pair[place] = call.cast(pair[place], dtype)
        if each in blocked:
            require_label_fits(each, shape)
            call.record_move("TransData", pair[place], _in_blocks(each, dtype))
    given, wanted = (each.to(computed_in(dtype)) for each in pair)
    distance = abs(given - wanted)
    losses = reduced(where(distance < beta, 0.5 * distance * (distance / beta), distance - 0.5 * beta), reduction)
    require_label_fits(out, losses.shape)
    if blocked and not x.spec.format is target.spec.format is out.spec.format:
        call.depart("self, target and result differ in format, and a card converts only NCHW and NHWC to its blocks")
    if x not in blocked:
        return write_result(call, out, "SmoothL1LossV2", losses, dtype)
    call.launch(Step("SmoothL1LossV2", Core.AICORE), dtype)
    made = call.record_result(dtype, _in_blocks(x, dtype))
    made = call.record_move("TransData", made, shape) if out.spec.format in _IMAGES else made
    call.write(out, losses, dtype, made=made)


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
    _check_smoothing(call, reduction, beta, grad, x, target, out)
    require_broadcast_to(out, call, grad, x, target)
    if out.is_empty:
        return
    call.make_contiguous(grad, x, target)
    dtype = promote(grad.dtype, x.dtype, target.dtype)
    grads, difference = call.read(grad, dtype), call.read(x, dtype) - call.read(target, dtype)
    slopes = where(abs(difference) >= beta, _sign(difference), difference / beta)
    write_result(call, out, "SmoothL1LossGradV2", shared_out(grads, reduction, slopes.size) * slopes, dtype)


@operator(
    f"SoftMarginLoss({_PAIR}, out Tensor out)", "nn/soft_margin_loss", SHORT_FLOATS, results=loss_results, step=None
)
def soft_margin_loss(call: Composer, x: Operand, target: Operand, reduction: int, out: Operand) -> None:
    """`log(1 + exp(-self * target))` of each element (`reduction` 0), their mean (1) or their sum (any other)."""
    checks.require_supported(call, SHORT_FLOATS, x, target, out)
    if 0 in (shape := _check_pair(call, x, target, reduction, out)):
        return (fill_for_no_losses if reduction in (MEAN, SUM) else supply_for_no_losses)(call, out, reduction)
    call.make_contiguous(x, target)
    given, wanted = _read_pair(call, x, target, dtype := promote(x.dtype, target.dtype), shape)
    write_result(call, out, "SoftMarginLoss", reduced(log_one_plus_exp(-given * wanted), reduction), dtype)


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

    A card does not check `reduction`, and reads past a table for any but 0, 1 and 2. Those give 207000 here.
    """
    checks.require_supported(call, SHORT_FLOATS, grad, x, target, out)
    require_broadcast_to(out, call, grad, x, target)
    if x.is_empty:
        return
    if not NONE <= reduction <= SUM:
        raise undefined(f"reduction is {reduction}, but must be from 0 to 2")
    call.make_contiguous(grad, x, target)
    dtype = promote(grad.dtype, x.dtype, target.dtype)
    grads, given, wanted = _read_spread(call, dtype, out.shape, grad, x, target)
    slopes = -wanted * sigmoids(given * wanted)[1]
    write_result(call, out, "SoftMarginLossGrad", shared_out(grads, reduction, out.size) * slopes, dtype)
