"""aclnnGroupNormBackward: one kernel from the A2 on, and many small ones before."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from aclnn.ir.array import Array, full
from aclnn.ir.formulas import sqrt
from aclnn.level0.composer import Value
from aclnn.level0.moves import require_label_fits
from aclnn.ops import (
    Composer,
    Core,
    Operand,
    Results,
    Status,
    Step,
    checks,
    imply,
    invalid,
    kernel_refused,
    kernels,
    operator,
    require_copyable,
    step_failed,
    undefined,
)
from aclnn.ops.norm.batch_kernels import REDUCE_GRAD, UPDATE_GRAD, variance_of
from aclnn.ops.norm.common import (
    MASK,
    deliver,
    masked_results,
    require_float_or_like,
    require_size,
    require_three,
    wanted,
)
from aclnn.ops.norm.group import SIZES_OF_X, require_groups
from aclnn.ops.terms import SHORT_FLOATS, Chip, DType, Format, Shape, broadcast_shapes
from aclnn.ops.training import clear, present

_WHOLE = Step("GroupNormGrad", Core.AICORE)
_MOST_CHANNELS_IN_A_GROUP, _MOST_CHANNELS = 8000, 240000
_EPSILON = 1e-5  # with which the older chips turn `rstd` into a variance and back


class Inputs(NamedTuple):
    """With the axes (N, group, channel of that group, HxW)."""

    grads: Array
    values: Array
    means: Array
    scales: Array
    weights: Value


def _results(grad: Operand, x: Operand, mean: Operand, rstd: Operand, gamma: Operand | None, *others: Any) -> Results:
    _, channels, *_, mask = others
    per_channel = mean.dtype, gamma.shape if gamma else (channels,)
    return masked_results(mask, (x.dtype, x.shape), per_channel, per_channel)


def _refuse_null_mask(chip: Chip, *arguments: object) -> None:
    if None not in arguments[:4] and arguments[9] is None:
        raise invalid("outputMask is null, but an array is required")


@operator(
    "GroupNormBackward(Tensor gradOut, Tensor input, Tensor mean, Tensor rstd, Tensor? gamma, int64_t N, int64_t C, "
    f"int64_t HxW, int64_t group, {MASK}, out Tensor? gradInput, out Tensor? gradGammaOut, out Tensor? gradBetaOut)",
    "nn/group_norm_backward",
    SHORT_FLOATS,
    results=_results,
    step=None,
    before_nulls=_refuse_null_mask,
)
def group_norm_backward(
    call: Composer,
    grad: Operand,
    x: Operand,
    mean: Operand,
    rstd: Operand,
    gamma: Operand | None,
    batch: int,
    channels: int,
    area: int,
    groups: int,
    mask: Sequence[bool],
    *outputs: Operand | None,
) -> None:
    """The gradients of GroupNorm's input, `gamma` and `beta`: those that `outputMask` asks for.

    On the 950, all that belongs to a group or a channel may be FLOAT whatever the input is. The chips before the A2
    take many small steps, and round after each.
    """
    require_three(mask)
    named = dict(zip(("gradInput", "gradGammaOut", "gradBetaOut"), outputs, strict=True))
    x_out, gamma_out, beta_out = wanted(mask, Status.ACLNN_ERR_PARAM_INVALID, **named)
    checks.require_one_dtype(call, SHORT_FLOATS, *present(grad, x, x_out, None if call.chip.is_950 else mean))
    require_float_or_like(x, mean)
    checks.require_one_dtype(call, SHORT_FLOATS, *present(mean, rstd, gamma, gamma_out, beta_out))
    require_groups(channels, groups)
    is_many = channels // groups > _MOST_CHANNELS_IN_A_GROUP
    if call.chip.is_a2_or_a3 and (is_many or channels > _MOST_CHANNELS):
        most = f"at most {_MOST_CHANNELS} channels, and {_MOST_CHANNELS_IN_A_GROUP} in a group"
        raise invalid(f"C is {channels} and group is {groups}; {call.chip.name} takes {most}")
    checks.require_rank_at_most(call, checks.MOST_AXES, grad)
    require_size(batch * channels * area, grad, x)
    require_size(batch * groups, mean, rstd)
    require_size(channels, gamma)
    for out in present(x_out, gamma_out, beta_out):
        checks.require_shape(out, x.shape if out is x_out else gamma.shape if gamma else (channels,))
    if x.is_empty and not call.chip.is_950:
        return clear(call, gamma_out, beta_out)
    if min(batch, channels, area) < 0:
        raise undefined(f"N, C and HxW are {[batch, channels, area]}, of which one is negative")
    shape = batch, groups, channels // groups, area
    grads, values = (call.read(each).reshape(shape) for each in (grad, x))
    means, scales = (call.read(each).reshape((batch, groups, 1, 1)) for each in (mean, rstd))
    weights: Value
    if gamma:
        weights = call.read(gamma).reshape((*shape[1:3], 1))
    else:
        weights = call.record(kernels.FILL, dtype=x.dtype, shape=(channels,))
    inputs = Inputs(grads, values, means, scales, weights)
    if call.chip.is_before_a2:
        return _take_small_steps(call, inputs, x, mean, rstd, x_out, gamma_out, beta_out)
    if not channels:
        return None
    if not gamma and mean.dtype is not x.dtype:
        raise kernel_refused("gamma is null, which needs mean and rstd to have the dtype of input")
    if is_many:
        most = f"at most {_MOST_CHANNELS_IN_A_GROUP} channels in a group"
        raise kernel_refused(f"C is {channels} and group is {groups}; {call.chip.name} takes {most}")
    made = [
        call.record(_WHOLE, *inputs, shape=x.shape),
        *(call.record_result(mean.dtype, (channels,)) for _ in range(2)),
    ]
    if x.is_empty:  # both sums are then copied as they are, whatever the mask says
        for name, each, interim in zip(list(named)[1:], outputs[1:], made[1:], strict=True):
            if not each:
                raise step_failed(f"{name} is null, but {call.chip.name} writes it for an empty input")
            require_copyable(interim, each)
            deliver(call, each, full(each.shape, 0, each.dtype), interim)
        return None
    for each, gradient, interim in zip((x_out, gamma_out, beta_out), _gradients(inputs), made, strict=True):
        if each:
            call.write(each, gradient, made=interim)
    return None


imply(group_norm_backward, **SIZES_OF_X)


def _gradients(inputs: Inputs) -> tuple[Array, Array, Array]:
    grads, values, means, scales, given = inputs
    standard, weights = (values - means) * scales, given if isinstance(given, Array) else 1
    totals, moments = grads.sum(3).stored(), (grads * standard).sum(3).stored()  # all other sums are of these
    count = grads.shape[2] * grads.shape[3]
    level, slope = (((each * weights).sum(2) / count).stored() for each in (totals, moments))
    return scales * (grads * weights - level - standard * slope), moments.sum(0), totals.sum(0)


def _take_small_steps(
    call: Composer, inputs: Inputs, x: Operand, mean: Operand, rstd: Operand, *outputs: Operand | None
) -> None:
    x_out, gamma_out, beta_out = outputs
    grads, values, means, scales, _ = inputs

    def step(kernel: Step, result: Array, *reads: Value) -> Array:
        return call.step(kernel, result, x.dtype, reads=reads).to(DType.FLOAT)

    def by_channel(terms: Array) -> Array:
        by_sample = step(kernels.REDUCE_SUM, terms.sum(3), terms)
        return step(kernels.REDUCE_SUM, by_sample.sum(0), by_sample)

    if x_out:
        _write_as_batch_norm(call, inputs, x, x_out)
    if gamma_out:
        pairs = (mean, means), (rstd, scales)
        spread = [_record_expansion(call, *pair, values.shape[:3], is_flat=mean.rank == 1) for pair in pairs]
        centred = step(kernels.SUB, values - means, values, spread[0])
        standard = step(kernels.MUL, centred * scales, centred, spread[1])
        call.write(gamma_out, by_channel(step(kernels.MUL, grads * standard, grads, standard)))
    if beta_out:
        call.write(beta_out, by_channel(grads))


def _record_expansion(call: Composer, x: Operand, values: Array, shape: Shape, *, is_flat: bool) -> Value:
    """From a statistic for each group to one for each channel. Both are reshaped where the mean `is_flat`."""
    given = (*shape[:2], 1) if is_flat else (*x.shape[:2], 1, *x.shape[2:])
    if (x.rank < 2 and not is_flat) or broadcast_shapes(given, shape) != shape:
        raise step_failed(f"{x.name} has shape {list(x.shape)}, but {call.chip.name} needs [N, group] or [N * group]")
    return call.record(kernels.EXPAND, values, shape=shape)


def _write_as_batch_norm(call: Composer, inputs: Inputs, x: Operand, out: Operand) -> None:
    """Each group of each sample is a channel of BatchNorm's kernels."""
    grads, values, means, scales, weights = inputs
    weighted = grads * weights if isinstance(weights, Array) else grads
    weighted = call.step(kernels.MUL, weighted, x.dtype, reads=[grads, weights]).to(DType.FLOAT)
    variance = variance_of(call, scales, x.dtype, _EPSILON)
    ones, *_ = (call.record(kernels.FILL, dtype=dtype, shape=means.shape) for dtype in (x.dtype, *[DType.FLOAT] * 2))
    weight, *statistics = (call.record_cast(each, DType.FLOAT) for each in (ones, means, variance))
    sums = [call.record(UPDATE_GRAD, weighted, values, *statistics, dtype=DType.FLOAT, shape=means.shape)]
    sums.append(call.record_result(DType.FLOAT, means.shape))
    made = call.record(REDUCE_GRAD, weighted, values, *sums, weight, *statistics)
    if x.rank == 3:
        require_label_fits(x, x.shape)
    call.reformat(made, x.spec.format if x.rank == 3 else Format.ND)
    scales = (1 / sqrt(variance.to(DType.FLOAT) + _EPSILON)).stored()
    call.write(out, _gradients(Inputs(weighted, values, means, scales, ones))[0], made=made)
