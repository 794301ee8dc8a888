"""aclnnBatchNormBackward."""

from collections.abc import Sequence
from typing import NamedTuple

from aclnn.ir.array import Array
from aclnn.ir.formulas import sqrt
from aclnn.level0.composer import Value
from aclnn.ops import (
    Composer,
    Interim,
    Operand,
    Results,
    Status,
    checks,
    kernel_refused,
    kernels,
    operator,
    step_failed,
    undefined,
)
from aclnn.ops.norm import batch_kernels
from aclnn.ops.norm.batch import require_volume_format
from aclnn.ops.norm.batch_kernels import Channels, Source, Vector, channel_axis
from aclnn.ops.norm.common import MASK, deliver, masked_results, require_float_or_like, require_three, wanted
from aclnn.ops.terms import SHORT_FLOATS, Chip, DType, Format, Spec
from aclnn.ops.training import clear, present


class Sources(NamedTuple):
    weight: Source
    running: list[Source]
    saved: list[Source]


class Launched(NamedTuple):
    """The weight, the mean and the spread as the kernels have read them, and the three gradients that they made."""

    vectors: list[Vector]
    gradients: Sequence[Interim | None]


def _results(grad: Operand, x: Operand, *others: Sequence[bool], chip: Chip) -> Results:
    per_channel = DType.FLOAT, (x.shape[channel_axis(x, chip)],)
    return masked_results(others[-1], (x.dtype, x.shape), per_channel, per_channel)


def _check_pairs_on_950(x: Operand, weight: Operand | None, *pairs: list[Operand]) -> None:
    """The running statistics, the saved ones, and the gradients of the weight and the bias."""
    require_float_or_like(x, weight, *pairs[0], *pairs[1])
    for pair in pairs:
        for each in pair:
            checks.require_same_dtype(each, pair[0].name, pair[0].dtype)


def _is_maskless_and_empty(chip: Chip, grad: Spec | None, x: Spec | None, *others: object) -> bool:
    return grad is not None and x is not None and others[7] is None and 0 in (*grad.shape, *x.shape)


@operator(
    "BatchNormBackward(image Tensor gradOut, image Tensor input, Tensor? weight, Tensor? runningMean, "
    "Tensor? runningVar, Tensor? saveMean, Tensor? saveInvstd, bool training = false, double eps = 1e-5, "
    f"{MASK}, out image Tensor? gradInput, out Tensor? gradWeight, out Tensor? gradBias)",
    "nn/batch_norm_backward",
    SHORT_FLOATS,
    results=_results,
    step=None,
    before_nulls=_is_maskless_and_empty,
)
def batch_norm_backward(
    call: Composer,
    grad: Operand,
    x: Operand,
    weight: Operand | None,
    running_mean: Operand | None,
    running_variance: Operand | None,
    saved_mean: Operand | None,
    saved_spread: Operand | None,
    training: bool,
    epsilon: float,
    mask: Sequence[bool],
    *outputs: Operand | None,
) -> None:
    """The gradients of BatchNorm's input, weight and bias: those that `outputMask` asks for.

    `saveInvstd` is what BatchNorm gave on the same chip, and so the variance before the 950.
    """
    if x.is_empty or grad.is_empty:
        return clear(call, *(out for out, is_set in zip(outputs, mask, strict=False) if is_set))
    if call.chip.is_950 or not mask:
        require_three(mask, Status.ACLNN_ERR_PARAM_NULLPTR)
    named = dict(zip(("gradInput", "gradWeight", "gradBias"), outputs, strict=True))
    x_out, weight_out, bias_out = wanted(mask, Status.ACLNN_ERR_PARAM_NULLPTR, **named)
    if len(mask) < 3:
        raise undefined(f"outputMask has {len(mask)} items, and so is read past its end")
    running, saved = present(running_mean, running_variance), present(saved_mean, saved_spread)
    checks.require_one_dtype(call, SHORT_FLOATS, *present(grad, x, x_out if call.chip.is_950 else None))
    checks.require_supported(call, SHORT_FLOATS, *present(weight, x_out, weight_out, bias_out), *running, *saved)
    if call.chip.is_950:
        _check_pairs_on_950(x, weight, running, saved, present(*outputs[1:]))
        if weight:
            require_float_or_like(weight, weight_out, bias_out)
        require_volume_format(call, x)
    channels = Channels(call, x, channel_axis(x, call.chip))
    for each in present(grad, x_out):
        checks.require_same_format(each, x)
        checks.require_shape(each, x.shape)
    channels.require_one_each(weight, *running)
    if call.chip.is_950:
        channels.require_one_each(*(each for each in saved if training or each.shape != (0,)), weight_out, bias_out)
        if not any(mask):
            return None
    elif training:
        _check_saved(channels, saved_mean, saved_spread, weight_out, bias_out)
    values, grads = call.read(x), call.read(grad)
    filled = [channels.or_filled(*pair) for pair in ((running_mean, 0), (running_variance, 1), (weight, 1))]
    sources = Sources(filled[2], filled[:2], [channels.or_filled(saved_mean, 0), channels.or_filled(saved_spread, 1)])
    if call.chip.is_950:
        launched = _launch_on_950(channels, grads, values, sources, mask, training=training)
    else:
        launched = _launch(channels, grads, values, sources, training=training)

    weights, mean, spread = (each.values for each in launched.vectors)
    centred, rstd = values - mean, spread if training and call.chip.is_950 else (1 / sqrt(spread + epsilon)).stored()
    total, moment = grads.sum(channels.others), (grads * centred).sum(channels.others)
    if training:
        share = 1 / channels.samples
        grads = grads - total * share - centred * (moment * rstd * rstd * share)
    of_input, *of_learned = launched.gradients
    if of_input:
        is_rearranged = not call.chip.is_950 and (channels.needs_blocks or not training)
        channels.write(x_out, grads * (rstd * weights), of_input, is_rearranged=is_rearranged)
    for out, gradient, made in zip((weight_out, bias_out), (moment * rstd, total), of_learned, strict=True):
        if out and made:
            deliver(call, out, gradient, channels.unblocked(made, is_vector=True) if training else made)
    return None


def _check_saved(channels: Channels, mean: Operand | None, spread: Operand | None, *outputs: Operand | None) -> None:
    """The host code only gives them more axes, and takes the shape of the sums from the mean."""
    for each in present(mean, spread):
        if each.rank != 1:
            raise step_failed(f"{each.name} has shape {list(each.shape)}, but must have one axis")
    for out in present(*outputs):
        checks.require_result_shape(out, mean.shape if mean else (channels.count,), step_failed)
    for each in present(mean, spread):
        if each.size != channels.count:
            raise undefined(f"{each.name} has shape {list(each.shape)}, but there are {channels.count} channels")


def _launch(channels: Channels, grads: Array, values: Array, sources: Sources, *, training: bool) -> Launched:
    call = channels.call
    if training:
        vectors = [channels.take(each) for each in (sources.weight, *sources.saved)]
        weight, *statistics = (channels.blocked(each.held) for each in vectors)
        batches = [channels.blocked(each) for each in (grads, values)]
        first = channels.record_vector(channels.in_training(batch_kernels.UPDATE_GRAD), *batches, *statistics)
        sums = first, channels.record_vector()
        result = call.record(channels.in_training(batch_kernels.REDUCE_GRAD), *batches, *sums, weight, *statistics)
        return Launched(vectors, [channels.unblocked(result), *sums])
    batches = [call.record_move("Transpose", each) if channels.is_volume else each for each in (grads, values)]
    vectors = [channels.take(each) for each in (sources.weight, *sources.running)]
    weight, mean, variance = (each.held for each in vectors)
    sums = channels.record_vector(batch_kernels.UPDATE_GRAD, *batches, mean, variance), channels.record_vector()
    result = call.record(batch_kernels.INFER_GRAD, batches[0], weight, variance)
    return Launched(vectors, [call.record_move("Transpose", result) if channels.is_volume else result, *sums])


def _launch_on_950(
    channels: Channels, grads: Array, values: Array, sources: Sources, mask: Sequence[bool], *, training: bool
) -> Launched:
    call, weight = channels.call, channels.take(sources.weight, None)
    running = [channels.take(each, DType.FLOAT if weight.dtype is DType.FLOAT else None) for each in sources.running]
    saved = [channels.take(each) for each in sources.saved if not (isinstance(each, Operand) and each.is_empty)]
    if running[0].dtype is not running[1].dtype and (training or mask[0]):
        raise kernel_refused("only one of runningMean and runningVar is given, which must then be DT_FLOAT")
    channels.require_format_of_v3(Format.NCHW, Format.NHWC, Format.NCDHW, Format.NDHWC)
    result = call.record(batch_kernels.GRAD_V3, grads, values, *(each.held for each in (weight, *running, *saved)))
    sums: list[Interim | None] = [channels.record_vector(dtype=weight.dtype) for _ in range(2)]
    if not training and any(mask[1:]):
        sums = _record_sums(channels, mask, grads, values, *(each.held for each in running))
    return Launched([weight, *(saved if training else running)], [result if mask[0] else None, *sums])


def _record_sums(channels: Channels, mask: Sequence[bool], *inputs: Value) -> list[Interim | None]:
    """Outside training, the 950's kernel leaves the gradients of the weight and the bias to small steps in FLOAT."""
    call, of_weight = channels.call, None
    grads, values, mean, variance = (call.record_cast(each, DType.FLOAT) for each in inputs)
    if mask[1]:
        rstd = call.record(kernels.POW, call.record(kernels.ADD, variance))
        standard = call.record(kernels.MUL, call.record(kernels.SUB, values, mean), rstd)
        of_weight = channels.record_vector(kernels.REDUCE_SUM, call.record(kernels.MUL, grads, standard))
    return [of_weight, channels.record_vector(kernels.REDUCE_SUM, grads) if mask[2] else None]
