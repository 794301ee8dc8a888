"""aclnnBatchNorm and aclnnBatchNormBackward."""

import math
from collections.abc import Sequence

from aclnn.ir.array import Array, full
from aclnn.ir.formulas import maximum, sqrt
from aclnn.ops import Composer, Operand, Results, Status, Step, checks, invalid, operator, require_copyable, step_failed
from aclnn.ops.norm.gradients import MASK, masked_results, require_float_or_like, require_three, wanted
from aclnn.ops.norm.rows import fill_for_empty_rows
from aclnn.ops.terms import SHORT_FLOATS, ByChip, Chip, DType, Family, Format
from aclnn.ops.training import clear, present

_NORMALISED = ByChip("FLOAT FLOAT16", from_a2="BF16", not_on_310b="FLOAT FLOAT16")
_FEWEST_FOR_V3 = 64  # channels, on the A2 and A3


class Channels:
    """A batch, whose statistics are each channel's over all other axes."""

    def __init__(self, call: Composer, x: Operand, axis: int = 1) -> None:
        checks.require_rank_at_most(call, checks.MOST_AXES, x)
        if x.rank < 2:
            raise invalid(f"{x.name} has shape {list(x.shape)}, but must have at least 2 axes")
        checks.require_plain_format(x)
        self.call, self.count = call, x.shape[axis]
        self.others = [other for other in range(x.rank) if other != axis]
        self.shape = tuple(self.count if other == axis else 1 for other in range(x.rank))
        self.samples = math.prod(x.shape[other] for other in self.others)

    def require_one_each(self, *vectors: Operand | None) -> None:
        for each in present(*vectors):
            checks.require_shape(each, (self.count,))

    def read(self, vector: Operand | None, default: float = 0) -> Array:
        """As FLOAT, to broadcast against the batch."""
        if vector:
            return self.call.read(vector, DType.FLOAT).reshape(self.shape)
        return self.call.step(Step("Fill"), full(self.shape, default, DType.FLOAT))

    def moments(self, values: Array) -> tuple[Array, Array, Array]:
        """The centred values, the mean and the variance. `rest` is the mean's own rounding."""
        mean = values.mean(self.others).stored()
        centred = values - mean
        rest = centred.mean(self.others).stored()
        variance = maximum((centred * centred).mean(self.others) - rest * rest, 0).stored()
        return centred - rest, mean, variance

    def update(self, running: Operand | None, latest: Array, momentum: float) -> None:
        if running:
            self.call.write(running, self.read(running) * (1 - momentum) + latest * momentum, DType.FLOAT)


def channel_axis(x: Operand, is_950: bool) -> int:
    return x.rank - 1 if is_950 and x.rank > 3 and x.spec.format in (Format.NHWC, Format.NDHWC) else 1


def _require_volume_format(call: Composer, x: Operand) -> None:
    if x.rank == 5:
        checks.require_format(x, Format.NCDHW, *([Format.NDHWC] if call.chip.is_950 else []))


def _results(x: Operand, *others: object, chip: Chip) -> Results:
    statistic = (DType.FLOAT, (x.shape[channel_axis(x, chip.is_950)],)) if others[4] else None
    return [(x.dtype, x.shape), statistic, statistic]


def _forward_steps(call: Composer, x: Operand, training: bool) -> list[str]:
    is_wide = x.shape[1] >= _FEWEST_FOR_V3 and (x.rank != 4 or x.spec.format is Format.NCHW)
    if call.chip.is_950 or (training and is_wide and call.chip.family in (Family.A2, Family.A3)):
        return ["BatchNormV3"]
    prefix = "BN3D" if x.rank > 4 else "BN"
    return [f"{prefix}TrainingReduce", f"{prefix}TrainingUpdate"] if training else ["BNInfer"]


@operator(
    "BatchNorm(image Tensor input, Tensor? weight, Tensor? bias, inout Tensor? runningMean = null, "
    "inout Tensor? runningVar = null, bool training = false, double momentum = 0.1, double eps = 1e-5, "
    "out image Tensor output, out Tensor? saveMean, out Tensor? saveInvstd)",
    "nn/batch_norm",
    _NORMALISED,
    results=_results,
    step=None,
)
def batch_norm(
    call: Composer,
    x: Operand,
    weight: Operand | None,
    bias: Operand | None,
    running_mean: Operand | None,
    running_variance: Operand | None,
    training: bool,
    momentum: float,
    epsilon: float,
    out: Operand,
    mean_out: Operand | None,
    spread_out: Operand | None,
) -> None:
    """Brings each channel to mean 0 and variance 1, and applies its weight and bias.

    In training it goes by the batch's own statistics, saves them, and moves the running ones towards them. Otherwise it
    goes by the running ones. Before the 950, `saveInvstd` receives the variance, whatever its name says. Only the 950
    reads NHWC and NDHWC as having their channels last. The 310B does not have this operator.
    """
    saved = wanted([training] * 2, Status.ACLNN_ERR_PARAM_NULLPTR, saveMean=mean_out, saveInvstd=spread_out)
    if x.is_empty:
        return fill_for_empty_rows(call, mean_out, spread_out)
    vectors = present(weight, bias, running_mean, running_variance, *saved)
    checks.require_supported(call, _NORMALISED, x, out, *vectors)
    checks.require_same_format(out, x)
    _require_volume_format(call, x)
    channels = Channels(call, x, channel_axis(x, call.chip.is_950))
    checks.require_shape(out, x.shape)
    channels.require_one_each(*vectors)
    weights, biases, values = channels.read(weight, 1), channels.read(bias), call.read(x)
    mean, variance = channels.read(running_mean), channels.read(running_variance, 1)
    centred, mean, variance = channels.moments(values) if training else (values - mean, mean, variance)
    rstd = 1 / sqrt(variance + epsilon)
    *earlier, last = _forward_steps(call, x, training)
    for step in earlier:
        call.step(Step(step), mean)
    result = call.step(Step(last), centred * (rstd * weights).stored() + biases, x.dtype)
    require_copyable(result, out)
    call.write(out, result)
    if training and mean_out and spread_out:
        call.write(mean_out, mean, DType.FLOAT)
        call.write(spread_out, rstd if call.chip.is_950 else variance, DType.FLOAT)
        channels.update(running_mean, mean, momentum)
        channels.update(running_variance, variance * channels.samples / max(channels.samples - 1, 1), momentum)


def _backward_results(grad: Operand, x: Operand, *others: Sequence[bool], chip: Chip) -> Results:
    per_channel = DType.FLOAT, (x.shape[channel_axis(x, chip.is_950)],)
    return masked_results(others[-1], (x.dtype, x.shape), per_channel, per_channel)


def _check_pairs_on_950(x: Operand, weight: Operand | None, *pairs: list[Operand]) -> None:
    """The running statistics, the saved ones, and the gradients of the weight and the bias."""
    require_float_or_like(x, weight, *pairs[0], *pairs[1])
    if weight:
        require_float_or_like(weight, *pairs[2])
    for pair in pairs:
        for each in pair:
            checks.require_same_dtype(each, pair[0].name, pair[0].dtype)


@operator(
    "BatchNormBackward(image Tensor gradOut, image Tensor input, Tensor? weight, Tensor? runningMean, "
    "Tensor? runningVar, Tensor? saveMean, Tensor? saveInvstd, bool training = false, double eps = 1e-5, "
    f"{MASK}, out image Tensor? gradInput, out Tensor? gradWeight, out Tensor? gradBias)",
    "nn/batch_norm_backward",
    SHORT_FLOATS,
    results=_backward_results,
    step=None,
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
    running, saved = present(running_mean, running_variance), present(saved_mean, saved_spread)
    checks.require_one_dtype(call, SHORT_FLOATS, *present(grad, x, x_out if call.chip.is_950 else None))
    checks.require_supported(call, SHORT_FLOATS, *present(weight, x_out, weight_out, bias_out), *running, *saved)
    if call.chip.is_950:
        _check_pairs_on_950(x, weight, running, saved, present(weight_out, bias_out))
        _require_volume_format(call, x)
    channels = Channels(call, x, channel_axis(x, call.chip.is_950))
    for each in present(grad, x_out):
        checks.require_same_format(each, x)
        checks.require_shape(each, x.shape)
    channels.require_one_each(weight, *running)
    if call.chip.is_950:
        channels.require_one_each(*(each for each in saved if training or each.shape != (0,)), weight_out, bias_out)
    for each in present(*(saved if training else ()), weight_out, bias_out):
        checks.require_result_shape(each, (channels.count,), step_failed)
    mean, spread = (saved_mean, saved_spread) if training else (running_mean, running_variance)
    centred, rstd, weights = call.read(x) - channels.read(mean), channels.read(spread, 1), channels.read(weight, 1)
    rstd = rstd if training and call.chip.is_950 else (1 / sqrt(rstd + epsilon)).stored()
    result = grads = call.read(grad)
    total, moment = grads.sum(channels.others).stored(), (grads * centred).sum(channels.others).stored()
    if training:
        result = (
            grads - (total / channels.samples).stored() - centred * (moment * rstd * rstd / channels.samples).stored()
        )
    prefix = "BN3D" if training and x.rank > 4 else "BN"
    if not call.chip.is_950:
        call.step(Step(f"{prefix}TrainingUpdateGrad"), total)
    step = "BatchNormGradV3" if call.chip.is_950 else f"{prefix}TrainingReduceGrad" if training else "BNInferGrad"
    result = call.step(Step(step), result * (rstd * weights), x.dtype)
    if x_out:
        require_copyable(result, x_out)
        call.write(x_out, result)
    for out, values in ((weight_out, moment * rstd), (bias_out, total)):
        if out:
            call.write(out, values, DType.FLOAT)
