"""BatchNorm in parts, for a batch that is spread over several devices."""

from typing import Any

from aclnn.ir.formulas import sqrt, where
from aclnn.ops import (
    Composer,
    Core,
    Operand,
    Results,
    Status,
    Step,
    checks,
    invalid,
    operator,
    require_copyable,
    step_failed,
)
from aclnn.ops.norm.batch import Channels
from aclnn.ops.norm.gradients import masked_results, wanted
from aclnn.ops.norm.rows import fill_for_empty_rows
from aclnn.ops.terms import SHORT_FLOATS, ByChip, DType, Format
from aclnn.ops.training import clear, present

_MEASURED = ByChip("FLOAT FLOAT16", on_950="BF16")
_SUMMED = ByChip("FLOAT FLOAT16 BF16")
_FLOAT, _COUNTS = ByChip("FLOAT"), ByChip("FLOAT FLOAT16 INT32")


def _channels(call: Composer, x: Operand, *vectors: Operand | None) -> Channels:
    channels = Channels(call, x)
    if channels.count == 0:
        raise invalid(f"{x.name} has shape {list(x.shape)}, but must have a channel")
    channels.require_one_each(*vectors)
    return channels


def _two_vectors(x: Operand, *others: object) -> Results:
    return [(DType.FLOAT, x.shape[1:2])] * 2


@operator(
    "BatchNormStats(Tensor input, double eps = 1e-5, out Tensor mean, out Tensor invstd)",
    "math/batch_norm_stats",
    {"input": _MEASURED, "mean invstd": _FLOAT},
    results=_two_vectors,
    step=None,
)
def batch_norm_stats(call: Composer, x: Operand, epsilon: float, mean_out: Operand, rstd_out: Operand) -> None:
    """Each channel's mean, and `1 / sqrt(variance + eps)`."""
    checks.require_supported(call, _MEASURED, x)
    checks.require_supported(call, _FLOAT, mean_out, rstd_out)
    channels = _channels(call, x, mean_out, rstd_out)
    if x.is_empty:
        return fill_for_empty_rows(call, mean_out, rstd_out)
    _, mean, variance = channels.moments(call.read(x, DType.FLOAT))
    call.write(mean_out, call.step(Step("ReduceVar" if call.chip.is_950 else "ReduceMean"), mean))
    call.write(
        rstd_out, call.step(Step("Pow" if call.chip.is_950 else "ReduceStdWithMean"), 1 / sqrt(variance + epsilon))
    )


def _channel_axis(x: Operand) -> int:
    return 3 if x.spec.format is Format.NHWC else 1


@operator(
    "BatchNormReduce(image Tensor x, out Tensor sum, out Tensor squareSum)",
    "nn/batch_norm_reduce",
    {"x": _SUMMED, "sum squareSum": _FLOAT},
    results=lambda x: [(DType.FLOAT, (x.shape[_channel_axis(x)],))] * 2,
    step=Step("BNTrainingReduce", Core.AICORE),
)
def batch_norm_reduce(call: Composer, x: Operand, *outputs: Operand) -> None:
    """Each channel's sum, and its sum of squares."""
    if any(each.is_empty for each in (x, *outputs)):
        return clear(call, *outputs)
    checks.require_supported(call, _SUMMED, x)
    checks.require_supported(call, _FLOAT, *outputs)
    checks.require_format(x, Format.NCHW, Format.NHWC)
    checks.require_rank(x, 4)
    axis = _channel_axis(x)
    for out in outputs:
        checks.require_format(out, Format.ND)
        checks.require_shape(out, (x.shape[axis],))
    if x.dtype is DType.BF16 and call.chip.is_before_a2:
        raise step_failed(f"{call.chip.name} has no BNTrainingReduce kernel for DT_BF16")
    values = call.read(x)
    for out, terms in zip(outputs, (values, values * values), strict=True):
        call.write(out, terms.sum([other for other in range(4) if other != axis]))


@operator(
    "BatchNormElemt(Tensor input, Tensor? weight, Tensor? bias, mut Tensor mean, mut Tensor invstd, double eps = 1e-5, "
    "out Tensor output)",
    "nn/batch_norm_elemt",
    SHORT_FLOATS,
    step=None,
)
def batch_norm_elemt(
    call: Composer,
    x: Operand,
    weight: Operand | None,
    bias: Operand | None,
    mean: Operand,
    rstd: Operand,
    epsilon: float,
    out: Operand,
) -> None:
    """`(input - mean) * invstd * weight + bias`, by channel.

    A card turns `invstd` into a variance and back, so that `eps` only changes its rounding. Here it is not used.
    """
    checks.require_supported(call, SHORT_FLOATS, *present(x, weight, bias, mean, rstd, out))
    checks.require_same_format(out, x)
    channels = _channels(call, x, weight, bias, mean, rstd)
    checks.require_shape(out, x.shape)
    if x.is_empty:
        return
    weights, biases = channels.read(weight, 1), channels.read(bias)
    values = (call.read(x) - channels.read(mean)) * (abs(channels.read(rstd)) * weights) + biases
    result = call.step(Step("BatchNormV3" if call.chip.is_950 else "BNInfer"), values, x.dtype)
    require_copyable(result, out)
    call.write(out, result)


@operator(
    "BatchNormGatherStatsWithCounts(Tensor input, Tensor mean, Tensor invstd, inout Tensor? runningMean = null, "
    "inout Tensor? runningVar = null, double momentum = 0.1, double eps = 1e-5, Tensor counts, out Tensor meanAll, "
    "out Tensor invstdAll)",
    "nn/batch_norm_gather_stats_with_counts",
    SHORT_FLOATS,
    results=_two_vectors,
    step=None,
)
def gather_stats(
    call: Composer,
    x: Operand,
    means: Operand,
    rstds: Operand,
    running_mean: Operand | None,
    running_variance: Operand | None,
    momentum: float,
    epsilon: float,
    counts: Operand,
    mean_out: Operand,
    rstd_out: Operand,
) -> None:
    """Joins the BatchNormStats of several parts of a batch, a row for each, and moves the running statistics.

    `counts` has the number of values in a channel of each part. Only the shape of `input` is used.
    """
    vectors = present(running_mean, running_variance, mean_out, rstd_out)
    checks.require_supported(call, SHORT_FLOATS, x, means, rstds, counts, *vectors)
    channels = Channels(call, x)
    channels.require_one_each(*vectors)
    checks.require_rank(counts, 1)
    for each in (means, rstds):
        checks.require_shape(each, (counts.size, channels.count))
    if means.is_empty:
        return fill_for_empty_rows(call, mean_out, rstd_out)
    if running_mean and not running_variance:
        raise step_failed("runningVar is null, but a tensor is required beside runningMean")
    sizes = call.read(counts, DType.FLOAT).unsqueezed(1)
    centres, scales, total = call.read(means, DType.FLOAT), call.read(rstds, DType.FLOAT), sizes.sum(0).stored()
    mean = (where(sizes.equals(0), 0, centres * sizes).sum(0) / total).stored()
    spreads = 1 / (scales * scales) - epsilon + (centres - mean) * (centres - mean)
    squares = where(sizes.equals(0), 0, spreads * sizes).sum(0).stored()  # an empty part has NaN
    step = Step("SyncBatchNormGatherStatsFused" if call.chip.is_950 else "SyncBatchNormGatherStatsWithCounts")
    call.write(rstd_out, call.step(step, 1 / sqrt(squares / total + epsilon)), DType.FLOAT)
    call.write(mean_out, mean, DType.FLOAT)
    if running_mean:
        channels.update(running_mean, mean.reshape(channels.shape), momentum)
        channels.update(running_variance, (squares / (total - 1)).reshape(channels.shape), momentum)


def _reduce_results(grad: Operand, x: Operand, mean: object, rstd: object, weight: object, *mask: bool) -> Results:
    return masked_results((mask[0], *mask), *[(DType.FLOAT, x.shape[1:2])] * 4)


@operator(
    "BatchNormReduceBackward(Tensor gradOut, Tensor input, Tensor mean, Tensor invstd, Tensor? weight, "
    "bool inputG = true, bool weightG = true, bool biasG = true, out Tensor? sumDy, out Tensor? sumDyXmu, "
    "out Tensor? gradWeight, out Tensor? gradBias)",
    "nn/batch_norm_backward_reduce",
    SHORT_FLOATS,
    results=_reduce_results,
    step=Step("SyncBatchNormBackwardReduce"),
)
def reduce_backward(
    call: Composer, grad: Operand, x: Operand, mean: Operand, rstd: Operand, weight: Operand | None, *rest: Any
) -> None:
    """Each channel's sums for BatchNormElemtBackward, and the gradients of its weight and bias.

    `weight` is not read.
    """
    named = dict(zip(("sumDy", "sumDyXmu", "gradWeight", "gradBias"), rest[3:], strict=True))
    outputs = wanted((rest[0], *rest[:3]), Status.ACLNN_ERR_PARAM_NULLPTR, **named)
    checks.require_one_dtype(call, SHORT_FLOATS, grad, x)
    checks.require_supported(call, SHORT_FLOATS, mean, rstd, *present(*outputs))
    checks.require_same_format(grad, x)
    channels = _channels(call, x, *outputs)
    if any(each.is_empty for each in (grad, x, mean, rstd)):
        return clear(call, *outputs)
    with checks.during_tiling():
        checks.require_shape(grad, x.shape)
        channels.require_one_each(mean, rstd)
    grads = call.read(grad, DType.FLOAT)
    total = grads.sum(channels.others).stored()
    moment = (grads * (call.read(x, DType.FLOAT) - channels.read(mean))).sum(channels.others).stored()
    for out, values in zip(outputs, (total, moment, moment * channels.read(rstd), total), strict=True):
        if out:
            call.write(out, values, DType.FLOAT)


@operator(
    "BatchNormElemtBackward(Tensor gradOut, Tensor input, Tensor mean, Tensor invstd, Tensor? weight, Tensor sumDy, "
    "Tensor sumDyXmu, mut Tensor counter, out Tensor gradInput)",
    "nn/batch_norm_elemt_backward",
    {"gradOut input mean invstd weight sumDy sumDyXmu gradInput": SHORT_FLOATS, "counter": _COUNTS},
    step=None,
)
def elemt_backward(
    call: Composer,
    grad: Operand,
    x: Operand,
    mean: Operand,
    rstd: Operand,
    weight: Operand | None,
    total: Operand,
    moment: Operand,
    counts: Operand,
    out: Operand,
) -> None:
    """The gradient of BatchNorm's input, from BatchNormReduceBackward's sums and the counts of all parts."""
    vectors = present(mean, rstd, weight, total, moment)
    checks.require_supported(call, SHORT_FLOATS, grad, x, *vectors, out)
    checks.require_supported(call, _COUNTS, counts)
    channels = _channels(call, x, *vectors)
    for each in (grad, out):
        checks.require_shape(each, x.shape)
    if x.is_empty:
        return
    weights, scales = channels.read(weight, 1), channels.read(rstd)
    count = call.step(Step("ReduceSum"), call.read(counts, DType.FLOAT).sum(range(counts.rank)).reshape(()).stored())
    drift = (call.read(x, DType.FLOAT) - channels.read(mean)) * (
        scales * scales * channels.read(moment) / count
    ).stored()
    values = (call.read(grad, DType.FLOAT) - (channels.read(total) / count).stored() - drift) * (scales * weights)
    call.write(out, call.step(Step("SyncBatchNormBackwardElemt"), values), DType.FLOAT)
