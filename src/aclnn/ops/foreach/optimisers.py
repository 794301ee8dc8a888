"""Fused steps of AdamW and of SGD, and the update of a loss scale."""

import math
from typing import Any

from aclnn.core.chips import ByChip, Chip
from aclnn.core.dtypes import DType
from aclnn.core.status import AclnnError, Status, invalid, unsupported
from aclnn.ir.array import Array
from aclnn.ir.formulas import maximum, sqrt, where
from aclnn.level0.composer import Composer
from aclnn.level0.moves import as_given, contiguous, updated
from aclnn.level0.operand import Operand
from aclnn.ops import Core, Step, checks, kernel_refused
from aclnn.ops.declaration import operator
from aclnn.ops.failures import lacks_kernel
from aclnn.ops.foreach.family import Tensors, from_a2, read_single

_FLOATS, _STEPS = ByChip("FLOAT FLOAT16", from_a2="BF16"), ByChip("FLOAT INT64")
_KERNELS, _COUNTS = from_a2("FLOAT FLOAT16 BF16"), from_a2("INT32")
_ADAM_W, _SGD = Step("ApplyAdamWV2", Core.AICORE), Step("FusedSgd", Core.AICORE)
_NEGLIGIBLE = 1e-6  # a momentum or a dampening


def _has_kernel_for(state: Tensors, rest: Tensors) -> bool:
    """The gradient and the maximum may be narrower than a state of FLOAT."""
    own, others = ({x.dtype for x in each} for each in (state, rest))
    return len(others) == 1 and own in (others, {DType.FLOAT})


@operator(
    "ApplyAdamWV2(inout Tensor varRef, inout Tensor mRef, inout Tensor vRef, inout Tensor? maxGradNormOptionalRef, "
    "Tensor grad, Tensor step, float lr, float beta1 = 0.9, float beta2 = 0.999, float weightDecay = 0.01, "
    "float eps = 1e-8, bool amsgrad = false, bool maximize = false)",
    "nn/apply_adam_w_v2",
    {"varRef mRef vRef maxGradNormOptionalRef grad": _FLOATS, "step": _STEPS},
    step=None,
)
def adam_w(
    call: Composer,
    weights: Operand,
    mean: Operand,
    square: Operand,
    peak: Operand | None,
    grad: Operand,
    step: Operand,
    lr: float,
    beta1: float,
    beta2: float,
    decay: float,
    eps: float,
    amsgrad: bool,
    maximize: bool,
) -> None:
    """One step of AdamW, in place. `step` counts those that came before.

    With `amsgrad`, `maxGradNormOptionalRef` keeps the greatest `vRef` so far. The kernel needs an A2 or a later chip:
    on an older one, the call passes with a warning.
    """
    if amsgrad and not peak:
        raise AclnnError(Status.ACLNN_ERR_PARAM_NULLPTR, "maxGradNormOptionalRef is null, but amsgrad needs it")
    state, rest = (weights, mean, square), (peak, grad) if peak else (grad,)
    checks.require_supported(call, _FLOATS, *state, *rest)
    checks.require_supported(call, _STEPS, step)
    for x in (mean, square, *rest):
        checks.require_shape(x, weights.shape)
    if step.size != 1:
        raise invalid(f"step has {step.size} elements, but must have 1")
    if weights.is_empty:
        return
    if call.chip.is_before_a2:
        lacks_kernel(call, _ADAM_W.name, weights.dtype)
    tensors = (*state, *rest)
    *held, steps = (contiguous(call, x) for x in (*tensors, step))
    if not _has_kernel_for(state, rest):
        held = [call.record_cast(each, DType.FLOAT) for each in held]
    call.launch(_ADAM_W, weights.dtype, *held, steps)
    call.keep_strides(*tensors, step)
    w, m, v, g = (call.read(x) for x in (*state, grad))
    count = call.read(step).reshape(()).to(DType.DOUBLE) + 1
    root = sqrt(1 - beta2**count)
    pace, floor = (each.to(DType.FLOAT).stored() for each in (lr * root / (1 - beta1**count), eps * root))
    m = m * beta1 + g * (beta1 - 1 if maximize else 1 - beta1)
    v = v * beta2 + g * g * (1 - beta2)
    highest = maximum(call.read(peak), v) if peak and amsgrad else v
    w = w * (1 - lr * decay) - pace * (m / (sqrt(highest) + floor))
    for x, values, made in zip(state, (w, m, v), held, strict=False):
        call.write(x, values, made=updated(x, call.record_cast(made, x.dtype)))
    call.finish()
    if peak:
        made = updated(peak, call.record_cast(held[3], peak.dtype))
        if amsgrad:
            call.write(peak, highest, made=made)
        else:  # a card copies it back unchanged
            call.ledger.view_copy(made.held, peak.spec)


def _require_sgd_numbers(chip: Chip, params: object, grads: object, buffers: object, scale: object, *rest: Any) -> None:
    decay, momentum, lr, dampening, nesterov, *_ = rest
    for name, value in (("weightDecay", decay), ("momentum", momentum), ("lr", lr)):
        if value < 0:
            raise invalid(f"{name} is {value}, but must not be negative")
    has_buffers = bool(buffers)
    if nesterov and (momentum <= 0 or abs(dampening) >= _NEGLIGIBLE):
        raise invalid(f"momentum is {momentum} and dampening {dampening}, but nesterov needs the first alone")
    if momentum < _NEGLIGIBLE if has_buffers else momentum >= _NEGLIGIBLE:
        raise invalid(f"momentum is {momentum}, so there must be {'no ' * has_buffers}momentum buffers")


@operator(
    "FusedSgd(inout const TensorList paramsRef, inout const TensorList gradsRef, "
    "inout const TensorList? momentumBufferListOptionalRef, Tensor? gradScaleOptional, float weightDecay = 0, "
    "float momentum = 0, float lr, float dampening = 0, bool nesterov = false, bool maximize = false, "
    "bool isFirstStep = false)",
    "nn/fused_sgd",
    {"paramsRef gradsRef momentumBufferListOptionalRef": _FLOATS},
    step=None,
    before_nulls=_require_sgd_numbers,
)
def sgd(
    call: Composer,
    params: Tensors,
    grads: Tensors,
    buffers: Tensors | None,
    scale: Operand | None,
    decay: float,
    momentum: float,
    lr: float,
    dampening: float,
    nesterov: bool,
    maximize: bool,
    is_first: bool,
) -> None:
    """One step of SGD for each tensor of a list, in place.

    The gradients are first divided by any `gradScaleOptional`, in place too; only a single scale is implemented. The
    kernel needs an A2 or a later chip.
    """
    lists = (params, grads, buffers) if buffers else (params, grads)
    if not params or any(len(each) != len(params) for each in lists):
        raise invalid(f"the lists have {[len(each) for each in lists]} tensors, but must be as long, and not empty")
    checks.require_one_dtype(call, _FLOATS, *(x for each in lists for x in each))
    checks.require_rank_at_most(call, checks.MOST_AXES, *params)
    for param, *others in zip(*lists, strict=True):
        for x in others:
            checks.require_shape(x, param.shape)
    if not buffers and all(x.is_empty for x in params):
        raise invalid("every tensor of paramsRef is empty, which CANN does not survive without momentum buffers")
    scale = scale if scale and scale.size else None
    scales = [call.record_cast(as_given(scale), DType.FLOAT)] if scale else []
    held = {x: contiguous(call, x) for each in lists for x in each if not x.is_empty}
    if call.chip.is_before_a2:
        raise kernel_refused(f"{call.chip.name} has no kernel for this operator, which needs an A2 or a later chip")
    if scale and scale.size > 1:
        raise unsupported("a gradScaleOptional of several elements")
    call.launch(_SGD, params[0].dtype, *held.values(), *scales)
    if not buffers:
        call.record_result(params[0].dtype, (1,))  # stands in for them
    call.keep_strides(*held)
    divisor = Array(scale.node).to(DType.FLOAT).reshape(()) if scale else None

    def write(x: Operand, values: Array) -> None:
        call.write(x, values, made=updated(x, held[x]))

    for param, grad, *buffer in zip(*lists, strict=True):
        if param.is_empty:
            continue
        w, g = call.read(param), call.read(grad)
        if divisor is not None:
            write(grad, g := g / divisor)
        g = -g if maximize else g
        g = g + w * decay if decay else g
        if buffer:
            velocity = g if is_first else call.read(buffer[0]) * momentum + g * (1 - dampening)
            write(buffer[0], velocity)
            g = g + velocity * momentum if nesterov else velocity
        write(param, w - g * lr)


def _read_lone(call: Composer, x: Operand) -> Array:
    with checks.during_tiling():
        checks.require_rank(x, 0, 1)
    return read_single(call, x)


@operator(
    "AmpUpdateScale(Tensor currentScale, Tensor growthTracker, Tensor foundInf, double growthFactor = 2, "
    "double backoffFactor = 0.5, int64_t growthInterval = 2000, out const Tensor updatedScale, "
    "out const Tensor updatedGrowthTracker)",
    "math/amp_update_scale",
    {"currentScale foundInf updatedScale": _KERNELS, "growthTracker updatedGrowthTracker": _COUNTS},
    results=lambda scale, tracker, *rest: [(x.dtype, x.shape) for x in (scale, tracker)],
    step=Step("AmpUpdateScale", Core.AICORE),
)
def update_scale(
    call: Composer,
    scale: Operand,
    tracker: Operand,
    found: Operand,
    growth: float,
    backoff: float,
    interval: int,
    new_scale: Operand,
    new_tracker: Operand,
) -> None:
    """Shrinks a loss scale after an overflow, and grows it after `growthInterval` steps without one.

    It does not grow to infinity. Only outputs of one element are implemented.
    """
    checks.require_kernel(call, _KERNELS, "an A2 or a later chip")
    checks.require_one_dtype(call, _KERNELS, scale, found, new_scale)
    checks.require_supported(call, _COUNTS, tracker, new_tracker)
    if not 1 <= interval < 2**31:
        raise checks.tiling_failed(f"growthInterval is {interval}, but must be from 1 to {2**31 - 1}")
    old, count, flag = (_read_lone(call, x) for x in (scale, tracker, found))
    if new_scale.size != 1 or new_tracker.size != 1:
        raise unsupported("an output that has not exactly one element")
    has_overflowed, is_due, grown = flag.differs(0), (count + 1).equals(interval), (old * growth).rounded(scale.dtype)
    call.write(new_scale, where(has_overflowed, old * backoff, where(is_due & (abs(grown) < math.inf), grown, old)))
    call.write(new_tracker, where(has_overflowed | is_due, 0, count + 1))
