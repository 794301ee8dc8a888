"""BatchNorm in parts, for a batch that is spread over several devices."""

from typing import Any

from aclnn.ir.array import Array, full
from aclnn.ir.formulas import sqrt, where
from aclnn.level0.composer import Value
from aclnn.ops import (
    Composer,
    Core,
    Interim,
    Operand,
    Results,
    Status,
    Step,
    checks,
    kernel_refused,
    kernels,
    operator,
    require_copyable,
    step_failed,
    undefined,
)
from aclnn.ops.failures import fails_unnoticed
from aclnn.ops.norm import batch_kernels
from aclnn.ops.norm.batch import require_channel
from aclnn.ops.norm.batch_kernels import Channels, Vector
from aclnn.ops.norm.common import deliver, fill, masked_results, require_fillable, wanted
from aclnn.ops.norm.rows import fill_for_empty_rows
from aclnn.ops.terms import FLOAT_ALONE, SHORT_FLOATS, ByChip, DType, Format, broadcast_shapes
from aclnn.ops.training import clear, present

_MEASURED = ByChip("FLOAT FLOAT16", on_950="BF16")
_SUMMED = ByChip("FLOAT FLOAT16 BF16")
_COUNTS = ByChip("FLOAT FLOAT16 INT32")
_WEIGHTED_MEAN, _UPDATE = Step("ReduceMeanWithCount", Core.AICORE), Step("SyncBNTrainingUpdate", Core.AICORE)
_GATHER = Step("SyncBatchNormGatherStatsWithCounts", Core.AICORE)
_GATHER_FUSED = Step("SyncBatchNormGatherStatsFused", Core.AICORE)
_REDUCE_BACKWARD = Step("SyncBatchNormBackwardReduce", Core.AICORE)
_ELEMT_BACKWARD = Step("SyncBatchNormBackwardElemt", Core.AICORE)


def _channels(call: Composer, x: Operand, *vectors: Operand | None) -> Channels:
    channels = Channels(call, x)
    require_channel(channels)
    channels.require_one_each(*vectors)
    return channels


def _two_vectors(x: Operand, *others: object) -> Results:
    return [(DType.FLOAT, x.shape[1:2])] * 2


@operator(
    "BatchNormStats(Tensor input, double eps = 1e-5, out Tensor mean, out Tensor invstd)",
    "math/batch_norm_stats",
    {"input": _MEASURED, "mean invstd": FLOAT_ALONE},
    results=_two_vectors,
    step=None,
)
def batch_norm_stats(call: Composer, x: Operand, epsilon: float, mean_out: Operand, rstd_out: Operand) -> None:
    """Each channel's mean, and `1 / sqrt(variance + eps)`."""
    checks.require_supported(call, _MEASURED, x)
    checks.require_supported(call, FLOAT_ALONE, mean_out, rstd_out)
    checks.require_plain_format(mean_out, rstd_out)
    channels = _channels(call, x, mean_out, rstd_out)
    if x.is_empty:
        return fill_for_empty_rows(call, mean_out, rstd_out)
    values = call.read(x, DType.FLOAT)
    _, mean, variance = channels.moments(values)
    if call.chip.is_950:
        variances, means = channels.record_vector(kernels.REDUCE_VAR, values), channels.record_vector()
        scales = call.record(kernels.POW, call.record(kernels.ADD, variances))
    else:
        means = channels.record_vector(kernels.REDUCE_MEAN, values)
        scales = channels.record_vector(
            kernels.REDUCE_STD_WITH_MEAN, values, call.record_move("BroadcastTo", means, x.shape)
        )
    deliver(call, mean_out, mean, means)
    return deliver(call, rstd_out, 1 / sqrt(variance + epsilon), scales)


def _channel_axis(x: Operand) -> int:
    return 3 if x.spec.format is Format.NHWC else 1


@operator(
    "BatchNormReduce(image Tensor x, out Tensor sum, out Tensor squareSum)",
    "nn/batch_norm_reduce",
    {"x": _SUMMED, "sum squareSum": FLOAT_ALONE},
    results=lambda x: [(DType.FLOAT, (x.shape[_channel_axis(x)],))] * 2,
    step=batch_kernels.REDUCE,
)
def batch_norm_reduce(call: Composer, x: Operand, *outputs: Operand) -> None:
    """Each channel's sum, and its sum of squares. `sum` must be contiguous."""
    if any(each.is_empty for each in (x, *outputs)):
        require_fillable(*outputs)
        for out in outputs:
            fill(call, out, 0)
        return
    checks.require_supported(call, _SUMMED, x)
    checks.require_supported(call, FLOAT_ALONE, *outputs)
    checks.require_format(x, Format.NCHW, Format.NHWC)
    checks.require_rank(x, 4)
    axis = _channel_axis(x)
    for out in outputs:
        checks.require_format(out, Format.ND)
        checks.require_shape(out, (x.shape[axis],))
    if not outputs[0].spec.is_contiguous:
        raise step_failed(f"sum has strides {list(outputs[0].spec.strides)}, but must be contiguous")
    if x.dtype is DType.BF16 and call.chip.is_before_a2:
        raise kernel_refused(f"{call.chip.name} has no BNTrainingReduce kernel for DT_BF16")
    values = call.read(x)
    for out, terms in zip(outputs, (values, values * values), strict=True):
        call.write(out, terms.sum([other for other in range(4) if other != axis]))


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

    `counts` has the number of values in a channel of each part. Only the shape of `input` is used. The 950's
    kernel needs one dtype for `mean`, `invstd` and the running statistics, or `input` where those are null; a
    `momentum` from 0 to 1; and a positive `eps`. Phase 1 does not check these, and `aclnn check` does.
    """
    vectors = present(running_mean, running_variance, mean_out, rstd_out)
    checks.require_supported(call, SHORT_FLOATS, x, means, rstds, counts, *vectors)
    checks.require_plain_format(means, rstds, counts)
    channels = Channels(call, x)
    channels.require_one_each(*vectors)
    checks.require_rank(counts, 1)
    for each in (means, rstds):
        checks.require_shape(each, (counts.size, channels.count))
    if means.is_empty:
        return fill_for_empty_rows(call, mean_out, rstd_out)
    if running_mean and not running_variance:
        raise step_failed("runningVar is null, but a tensor is required beside runningMean")
    outputs = running_mean, running_mean and running_variance, mean_out, rstd_out
    running = [
        channels.take(channels.or_filled(each, 0, x.dtype), None)
        if call.chip.is_950
        else channels.take(channels.or_filled(each, 0))
        for each in (running_mean, running_variance)
    ]
    wide = None if call.chip.is_950 else DType.FLOAT
    centres, scales, sizes = (
        call.read(means, wide),
        call.read(rstds, wide),
        call.read(counts, DType.FLOAT).unsqueezed(1),
    )
    if call.chip.is_950:
        made = [
            channels.record_vector(
                _GATHER_FUSED, centres, scales, sizes, *(each.held for each in running), dtype=means.dtype
            )
        ]
        made += [channels.record_vector(dtype=means.dtype) for _ in range(3)]
        for out in present(*outputs[:2]):
            require_copyable(made[0], out)
        if {rstds.dtype, *(each.dtype for each in running)} != {means.dtype} or not 0 <= momentum <= 1 or epsilon <= 0:
            fails_unnoticed(
                call, f"the kernel of {call.chip.name} needs one dtype, a momentum from 0 to 1 and a positive eps"
            )
    else:
        made = _record_gathering(channels, centres, scales, sizes, running, updates=bool(running_mean))
        call.reformat(made[3], rstds.spec.format)
    total = sizes.sum(0).stored()
    mean = (where(sizes.equals(0), 0, centres * sizes).sum(0) / total).stored()
    spreads = 1 / (scales * scales) - epsilon + (centres - mean) * (centres - mean)
    squares = where(sizes.equals(0), 0, spreads * sizes).sum(0).stored()  # an empty part has NaN
    moved = (
        old.values.reshape(new.shape) * (1 - momentum) + new * momentum
        for old, new in zip(running, (mean, squares / (total - 1)), strict=True)
    )
    for target, values, interim in zip(outputs, (*moved, mean, 1 / sqrt(squares / total + epsilon)), made, strict=True):
        deliver(call, target, values, interim)
    return None


def _record_gathering(
    channels: Channels, means: Array, rstds: Array, counts: Array, running: list[Vector], *, updates: bool
) -> list[Interim]:
    """Gives the two running statistics, the mean and `invstd`."""
    call = channels.call

    def by_part(value: Value) -> Value:
        return call.record_move("BroadcastTo", value, means.shape)

    sizes = by_part(counts)
    total = channels.record_vector(kernels.REDUCE_SUM, sizes)
    mean = channels.record_vector(_WEIGHTED_MEAN, means, sizes, by_part(total))
    rstd = channels.record_vector(_GATHER, means, rstds, sizes, by_part(mean), total, running[1].held)
    variance = channels.record_vector()
    return [channels.record_vector(_UPDATE, mean, running[0].held) if updates else mean, variance, mean, rstd]


def _reduce_results(grad: Operand, x: Operand, mean: object, rstd: object, weight: object, *mask: bool) -> Results:
    return masked_results((mask[0], *mask), *[(DType.FLOAT, x.shape[1:2])] * 4)


@operator(
    "BatchNormReduceBackward(Tensor gradOut, Tensor input, Tensor mean, Tensor invstd, Tensor? weight, "
    "bool inputG = true, bool weightG = true, bool biasG = true, out Tensor? sumDy, out Tensor? sumDyXmu, "
    "out Tensor? gradWeight, out Tensor? gradBias)",
    "nn/batch_norm_backward_reduce",
    SHORT_FLOATS,
    results=_reduce_results,
    step=None,
)
def reduce_backward(
    call: Composer, grad: Operand, x: Operand, mean: Operand, rstd: Operand, weight: Operand | None, *rest: Any
) -> None:
    """Each channel's sums for BatchNormElemtBackward, and the gradients of its weight and bias.

    `weight` is cast, and then not used.
    """
    named = dict(zip(("sumDy", "sumDyXmu", "gradWeight", "gradBias"), rest[3:], strict=True))
    outputs = wanted((rest[0], *rest[:3]), Status.ACLNN_ERR_PARAM_NULLPTR, **named)
    checks.require_one_dtype(call, SHORT_FLOATS, grad, x)
    checks.require_supported(call, SHORT_FLOATS, mean, rstd, *present(*outputs))
    checks.require_same_format(grad, x)
    checks.require_plain_format(mean, rstd, *present(*outputs))
    Channels(call, grad)
    channels = _channels(call, x, *outputs)
    if any(each.is_empty for each in (grad, x, mean, rstd)):
        if not call.chip.is_950:
            return clear(call, *outputs)
        zeros = call.record(kernels.FILL, dtype=DType.FLOAT, shape=(channels.count,))
        for out in outputs:
            deliver(call, out, full(zeros.shape, 0, zeros.dtype), zeros)
        return None
    channels.or_filled(weight, 1)
    call.make_contiguous(*present(grad, x, mean, rstd, weight))
    grads, values, means, scales, *_ = (call.read(each, DType.FLOAT) for each in present(grad, x, mean, rstd, weight))
    if broadcast_shapes(grad.shape, x.shape) is None:
        raise step_failed(f"gradOut has shape {list(grad.shape)} and input {list(x.shape)}, which do not broadcast")
    for out in present(outputs[2]):
        checks.require_result_shape(out, rstd.shape, step_failed)
    if grad.shape != x.shape or not mean.size == rstd.size == channels.count:
        given = ", ".join(f"{each.name} {list(each.shape)}" for each in (grad, x, mean, rstd))
        raise undefined(f"the shapes do not belong to one batch: {given}")
    products = channels.record_vector(kernels.REDUCE_SUM, call.record(kernels.MUL, grads, values))
    totals = channels.record_vector(kernels.REDUCE_SUM, grads)
    moments = channels.record_vector(_REDUCE_BACKWARD, totals, products, means, scales)
    of_weight = call.record_result(DType.FLOAT, rstd.shape)
    call.reformat(of_weight, rstd.spec.format)
    total = grads.sum(channels.others).stored()
    moment = (grads * (values - means.reshape(channels.shape))).sum(channels.others).stored()
    sums = total, moment, moment * scales.reshape(channels.shape), total
    for out, each, made in zip(outputs, sums, (totals, moments, of_weight, totals), strict=True):
        deliver(call, out, each, made)
    return None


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
    checks.require_plain_format(grad, out)
    checks.require_rank_at_most(call, checks.MOST_AXES, counts)
    channels = _channels(call, x, *vectors)
    for each in (grad, out):
        checks.require_shape(each, x.shape)
    if x.is_empty:
        return
    sources = mean, rstd, channels.or_filled(weight, 1), total, moment
    is_half = all(each.dtype is DType.FLOAT16 for each in (grad, x, *sources))
    dtype = DType.FLOAT16 if is_half else DType.FLOAT
    call.make_contiguous(grad, x, *vectors, counts)
    grads, values = call.read(grad, dtype), call.read(x, dtype)
    means, scales, weights, *sums = (channels.take(each, dtype) for each in sources)
    sizes = call.read(counts, DType.FLOAT)
    count = call.step(kernels.REDUCE_SUM, sizes.sum(range(counts.rank)).reshape(()).stored(), reads=[sizes])
    sums = [channels.take(each) for each in sums]
    shares = [call.step(kernels.REAL_DIV, each.values / count, reads=[each.held, count]) for each in sums]
    spread = [
        call.record_move("BroadcastTo", each, x.shape) for each in (means.held, scales.held, weights.held, *shares)
    ]
    spread[3:] = [call.record_cast(each, dtype) for each in spread[3:]]
    made = call.record(_ELEMT_BACKWARD, grads, values, *spread)
    call.reformat(made, x.spec.format)
    level, slope = (call.round(each, dtype).to(DType.FLOAT).stored() for each in shares)
    drift = (values - means.values) * (scales.values * scales.values * slope).stored()
    deliver(call, out, (grads - level - drift) * (scales.values * weights.values), made)
