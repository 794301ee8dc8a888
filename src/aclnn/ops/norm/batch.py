"""aclnnBatchNorm, and aclnnBatchNormElemt, which takes the same way."""

from typing import Any, NamedTuple

from aclnn.ir.array import Array
from aclnn.ir.formulas import sqrt
from aclnn.ops import Composer, Interim, Operand, Results, Status, checks, invalid, operator
from aclnn.ops.norm import batch_kernels
from aclnn.ops.norm.batch_kernels import Channels, Source, Vector, channel_axis, variance_of
from aclnn.ops.norm.common import deliver, wanted
from aclnn.ops.norm.rows import fill_for_empty_rows
from aclnn.ops.terms import SHORT_FLOATS, ByChip, Chip, DType, Format
from aclnn.ops.training import present

_NORMALISED = ByChip("FLOAT FLOAT16", from_a2="BF16", not_on_310b="FLOAT FLOAT16")
_FEWEST_FOR_V3 = 64  # channels, on the A2 and A3
_FIRST = Format.NCHW, Format.NCDHW


class Launched(NamedTuple):
    """The weight, the bias and the two running statistics as a kernel has read them, and what it has made."""

    vectors: list[Vector]
    result: Interim
    statistics: list[Interim]
    is_rearranged: bool = False


def require_volume_format(call: Composer, x: Operand) -> None:
    if x.rank == 5:
        checks.require_format(x, Format.NCDHW, *([Format.NDHWC] if call.chip.is_950 else []))


def require_channel(channels: Channels) -> None:
    if not channels.count:
        raise invalid(f"{channels.x.name} has shape {list(channels.x.shape)}, but must have a channel")


def _results(x: Operand, *others: object, chip: Chip) -> Results:
    statistic = (DType.FLOAT, (x.shape[channel_axis(x, chip)],)) if others[4] else None
    return [(x.dtype, x.shape), statistic, statistic]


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
    require_volume_format(call, x)
    channels = Channels(call, x, channel_axis(x, call.chip))
    checks.require_shape(out, x.shape)
    channels.require_one_each(*vectors)
    values = call.read(x)
    launched = _launch(channels, values, weight, bias, running_mean, running_variance, training=training)
    weights, biases, *running = (each.values for each in launched.vectors)
    centred, mean, variance = channels.moments(values) if training else (values - running[0], *running)
    rstd = 1 / sqrt(variance + epsilon)
    result = centred * (rstd * weights).stored() + biases
    channels.write(out, result, launched.result, is_rearranged=launched.is_rearranged)
    if not training:
        return None
    deliver(call, mean_out, mean, launched.statistics[0])
    deliver(call, spread_out, rstd if call.chip.is_950 else variance, launched.statistics[1])
    latest = mean, variance * channels.samples / max(channels.samples - 1, 1)
    for each, old, new in zip((running_mean, running_variance), launched.vectors[2:], latest, strict=True):
        if each:
            made = call.record_cast(old.held, old.dtype)  # it is changed in place
            deliver(call, each, old.values * (1 - momentum) + new * momentum, channels.unblocked(made, is_vector=True))
    return None


def _launch(channels: Channels, values: Array, *given: Source | None, training: bool) -> Launched:
    """`given` has the weight, the bias, the mean and the variance."""
    chip, dtype = channels.call.chip, channels.x.dtype
    filled = dtype if chip.is_950 else DType.FLOAT
    running = [channels.or_filled(each, value, filled) for each, value in zip(given[2:], (0, 1), strict=True)]
    learned = [channels.or_filled(each, value, filled) for each, value in zip(given[:2], (1, 0), strict=True)]
    is_wide = channels.count >= _FEWEST_FOR_V3 and channels.kernel_format in _FIRST
    if not (chip.is_950 or (training and is_wide and not chip.is_before_a2)):
        return _launch_in_float(channels, values, [*learned, *running], training=training)
    of_learned = dtype if all(each.dtype is dtype for each in learned) else DType.FLOAT
    of_running = of_learned if chip.is_950 and all(each.dtype is dtype for each in running) else DType.FLOAT
    vectors = [channels.take(each, of_learned) for each in learned] + [
        channels.take(each, of_running) for each in running
    ]
    channels.require_format_of_v3(*_FIRST, *((Format.NHWC, Format.NDHWC, Format.ND) if chip.is_950 else ()))
    result = channels.call.record(batch_kernels.V3, values, *(each.held for each in vectors))
    statistics = [channels.record_vector() for _ in range(2)]
    for made, like in zip(statistics, running, strict=True):
        made.held.format = like.spec.format if isinstance(like, Operand) else Format.ND
    return Launched(vectors, result, statistics)


def _launch_in_float(channels: Channels, values: Array, sources: list[Source], *, training: bool) -> Launched:
    call = channels.call
    if not training:
        is_folded = channels.needs_blocks  # then the depth joins the batch
        batch = call.record_move("Transpose", values) if is_folded else values
        vectors = [channels.take(each) for each in sources]
        result = call.record(batch_kernels.INFER, batch, *(each.held for each in vectors))
        return Launched(vectors, call.record_move("Transpose", result) if is_folded else result, [], is_folded)
    vectors = [each._replace(held=channels.blocked(each.held)) for each in map(channels.take, sources)]
    batch = channels.blocked(values)
    sums = channels.record_vector(channels.in_training(batch_kernels.REDUCE), batch), channels.record_vector()
    result = call.record(channels.in_training(batch_kernels.UPDATE), batch, *sums, *(each.held for each in vectors))
    statistics = [channels.record_vector() for _ in range(2)]
    result = channels.unblocked(result)
    return Launched(vectors, result, [channels.unblocked(each, is_vector=True) for each in statistics])


def _refuse_nulls(chip: Chip, x: object, weight: object, bias: object, *others: Any) -> None:
    mean, rstd, _, out = others
    for name, each in (("input", x), ("mean", mean), ("invstd", rstd), ("output", out)):
        if each is None:
            raise invalid(f"{name} is null, but a tensor is required")


@operator(
    "BatchNormElemt(Tensor input, Tensor? weight, Tensor? bias, mut Tensor mean, mut Tensor invstd, double eps = 1e-5, "
    "out Tensor output)",
    "nn/batch_norm_elemt",
    SHORT_FLOATS,
    step=None,
    before_nulls=_refuse_nulls,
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

    A card turns `invstd` into a variance, in its own dtype, and back. So its sign is lost, and `eps` only changes its
    rounding.
    """
    checks.require_supported(call, SHORT_FLOATS, *present(x, weight, bias, mean, rstd, out))
    checks.require_same_format(out, x)
    channels = Channels(call, x)
    require_channel(channels)
    channels.require_one_each(weight, bias, mean, rstd)
    checks.require_shape(out, x.shape)
    if x.is_empty:
        return
    if x.shape[channel_axis(x, call.chip)] == channels.count:
        channels = Channels(call, x, channel_axis(x, call.chip))
    values, learned = call.read(x), (channels.or_filled(weight, 1), channels.or_filled(bias, 0))
    held = variance_of(call, call.read(rstd), rstd.dtype, epsilon)
    variance = Vector(held.to(DType.FLOAT).reshape(channels.shape), held, rstd.dtype)
    launched = _launch(channels, values, *learned, mean, variance, training=False)
    weights, biases, means, variances = (each.values for each in launched.vectors)
    result = (values - means) * (weights / sqrt(variances + epsilon)).stored() + biases
    channels.write(out, result, launched.result, is_rearranged=launched.is_rearranged)
