"""The gradients of Softmax, LogSoftmax, LayerNorm, RmsNorm and GroupNorm."""

import math
from collections.abc import Callable, Sequence
from typing import Any

from aclnn.ir.array import Array, full
from aclnn.ir.formulas import exp
from aclnn.ops import AclnnError, Composer, Operand, Results, Status, Step, checks, invalid, operator, step_failed
from aclnn.ops.declaration import Result
from aclnn.ops.norm.rows import statistic_shape
from aclnn.ops.reduction.axes import fill
from aclnn.ops.terms import SHORT_FLOATS, ByChip, DType, Family, Shape
from aclnn.ops.training import clear, present

_ANY_FLOAT = ByChip("FLOAT FLOAT16 BF16")
_RMS = ByChip("FLOAT FLOAT16", from_a2="BF16", not_on_310b="FLOAT FLOAT16")
_FLOAT = ByChip("FLOAT")
_MOST_CHANNELS_IN_A_GROUP, _MOST_CHANNELS = 8000, 240000  # on the A2 and A3
MASK = "BoolArray outputMask = [true, true, true]"


def masked_results(mask: Sequence[bool], *results: Result) -> Results:
    return [result if is_set else None for result, is_set in zip(results, (*mask, False, False), strict=False)]


def wanted(mask: Sequence[bool], status: Status, **outputs: Operand | None) -> list[Operand | None]:
    """The outputs, with None for those that the mask leaves out. `status` is for one that is wanted but null."""
    for (name, out), is_set in zip(outputs.items(), mask, strict=False):
        if is_set and not out:
            raise AclnnError(status, f"{name} is null, but is asked for")
    return [out if is_set else None for out, is_set in zip(outputs.values(), (*mask, False, False), strict=False)]


def require_three(mask: Sequence[bool], status: Status = Status.ACLNN_ERR_PARAM_INVALID) -> None:
    if len(mask) != 3:
        raise AclnnError(status, f"outputMask has {len(mask)} items, but must have 3")


def require_float_or_like(x: Operand, *others: Operand | None) -> None:
    for each in present(*others):
        if each.dtype is not DType.FLOAT:
            checks.require_same_dtype(each, x.name, x.dtype)


def _require_size(size: int, *operands: Operand | None) -> None:
    for x in present(*operands):
        if x.size != size:
            raise invalid(f"{x.name} has shape {list(x.shape)}, but must have {size} elements")


def _declare_softmax(name: str, formula: Callable[[Array, Array, int], Array]) -> None:
    @operator(
        f"{name}Backward(Tensor gradOutput, Tensor output, int64_t dim = -1, out Tensor out)",
        f"nn/{name.lower()}_backward",
        {"gradOutput output": SHORT_FLOATS},
        step=Step(f"{name}Grad"),
        doc=f"The gradient of {name}, from its result.",
    )
    def compose(call: Composer, grad: Operand, y: Operand, dim: int, out: Operand) -> None:
        if (grad.is_empty or y.is_empty) and not call.chip.is_950:
            return
        checks.require_one_dtype(call, SHORT_FLOATS, grad, y)
        axis = checks.axis_of("dim", dim, grad)
        checks.require_rank_at_most(call, checks.MOST_AXES, grad)
        for each in (y, out):
            checks.require_shape(each, grad.shape)
        if not y.is_empty:
            grads, values = (call.read(each).reshape(y.shape or (1,)) for each in (grad, y))
            call.write(out, formula(grads, values, axis), y.dtype)


_declare_softmax("Softmax", lambda grad, y, axis: y * (grad - (grad * y).sum(axis)))
_declare_softmax("LogSoftmax", lambda grad, y, axis: grad - exp(y) * grad.sum(axis))


def _layer_results(
    grad: Operand, x: Operand, row: Shape, mean: object, rstd: object, weight: Operand, bias: object, mask: list[bool]
) -> Results:
    return masked_results(mask, (x.dtype, x.shape), *[((weight or x).dtype, row)] * 2)


@operator(
    "LayerNormBackward(Tensor gradOut, Tensor input, IntArray normalizedShape, Tensor mean, Tensor rstd, "
    f"Tensor? weightOptional, Tensor? biasOptional, {MASK}, out Tensor? gradInputOut, out Tensor? gradWeightOut, "
    "out Tensor? gradBiasOut)",
    "nn/layer_norm_backward",
    SHORT_FLOATS,
    results=_layer_results,
    step=None,
)
def layer_norm_backward(
    call: Composer,
    grad: Operand,
    x: Operand,
    row: Shape,
    mean: Operand,
    rstd: Operand,
    weight: Operand | None,
    bias: Operand | None,
    mask: Sequence[bool],
    *outputs: Operand | None,
) -> None:
    """The gradients of LayerNorm's input, weight and bias: those that `outputMask` asks for."""
    require_three(mask)
    named = dict(zip(("gradInputOut", "gradWeightOut", "gradBiasOut"), outputs, strict=True))
    x_out, weight_out, bias_out = wanted(mask, Status.ACLNN_ERR_PARAM_NULLPTR, **named)
    checks.require_supported(call, _ANY_FLOAT, *present(grad, mean, rstd, bias, *outputs))
    checks.require_same_dtype(x, "gradOut", grad.dtype)
    require_float_or_like(x, weight)
    checks.require_rank_at_most(call, checks.MOST_AXES, *present(x, mean, weight_out, bias_out))
    if not 1 <= len(row) <= x.rank:
        raise invalid(f"normalizedShape is {list(row)}, but must have from 1 to {x.rank} sizes, as input has")
    first = x.rank - len(row)
    for each, shape in ((grad, x.shape), (x_out, x.shape), (weight, row), (bias, row), (rstd, mean.shape)):
        if each:
            checks.require_shape(each, shape)
    _require_size(math.prod(x.shape[:first]), mean)
    _require_size(math.prod(x.shape[first:]), weight_out, bias_out)
    if x.is_empty or not any(mask):
        for out in present(weight_out, bias_out):
            fill(call, out, 0)
        return
    if x.dtype not in SHORT_FLOATS[call.chip]:
        raise step_failed(f"{call.chip.name} has no kernel for DT_BFLOAT16")
    if row != x.shape[first:]:
        raise checks.tiling_failed(f"normalizedShape is {list(row)}, but input has shape {list(x.shape)}")
    weights = call.read(weight) if weight else call.step(Step("Fill"), full(row, 1, x.dtype)).to(DType.FLOAT)
    wide = None if call.chip.is_before_a2 else DType.FLOAT
    means, scales = (call.read(each, wide).reshape(statistic_shape(x, len(row))) for each in (mean, rstd))
    grads, standard = call.read(grad), (call.read(x) - means) * scales
    weighted, axes = grads * weights, range(first, x.rank)
    result = scales * (weighted - weighted.mean(axes) - standard * (weighted * standard).mean(axes))
    result = call.step(Step("LayerNormXBackpropV3" if call.chip.is_before_a2 else "LayerNormGradV3"), result, x.dtype)
    sums = (grads * standard).sum(range(first)), grads.sum(range(first))
    if call.chip.is_before_a2:
        call.step(Step("LayerNormBetaGammaBackpropV2"), sums[0])
    if x_out:
        call.write(x_out, result, x.dtype)
    for each, total in zip((weight_out, bias_out), sums, strict=True):
        if each:
            is_direct = call.chip.is_950 and each.dtype is (weight or x).dtype
            call.write(each, total, each.dtype if is_direct else DType.FLOAT)


@operator(
    "RmsNormGrad(Tensor dy, Tensor x, Tensor rstd, Tensor gamma, out const Tensor dxOut, out const Tensor dgammaOut)",
    "nn/rms_norm_grad",
    {"dy x gamma dxOut": _RMS, "rstd dgammaOut": _FLOAT},
    results=lambda grad, x, rstd, gamma: [(x.dtype, x.shape), (DType.FLOAT, gamma.shape)],
)
def rms_norm_grad(
    call: Composer, grad: Operand, x: Operand, rstd: Operand, gamma: Operand, x_out: Operand, gamma_out: Operand
) -> None:
    """The gradients of RmsNorm's `x` and `gamma`.

    From the A2 on, `gamma` may be FLOAT whatever `x` is. The 310B has no kernel.
    """
    checks.require_kernel(call, _RMS, "a chip other than the 310B")
    checks.require_one_dtype(call, _RMS, x, grad, x_out, *([gamma] if call.chip.is_before_a2 else []))
    require_float_or_like(x, gamma)
    checks.require_supported(call, _FLOAT, rstd, gamma_out)
    first = x.rank - gamma.rank
    with checks.during_tiling():
        checks.require_rank_at_most(call, checks.MOST_AXES, x)
        for each, shape in ((grad, x.shape), (x_out, x.shape), (gamma, x.shape[-gamma.rank :] or (1,))):
            checks.require_shape(each, shape)
        checks.require_shape(gamma_out, gamma.shape)
        _require_size(math.prod(x.shape[:first]), rstd)
    if x.is_empty:
        return clear(call, gamma_out)
    scales = call.read(rstd).reshape(statistic_shape(x, gamma.rank))
    grads, unit = call.read(grad), call.read(x) * scales
    weighted = grads * call.read(gamma)
    call.write(x_out, scales * (weighted - unit * (weighted * unit).mean(range(first, x.rank))))
    call.write(gamma_out, (grads * unit).sum(range(first)))


def _group_results(
    grad: Operand, x: Operand, mean: Operand, rstd: Operand, gamma: Operand | None, *others: Any
) -> Results:
    _, channels, *_, mask = others
    per_channel = mean.dtype, gamma.shape if gamma else (channels,)
    return masked_results(mask, (x.dtype, x.shape), per_channel, per_channel)


def _check_groups(call: Composer, channels: int, groups: int) -> None:
    if groups <= 0 or channels % groups:
        raise invalid(f"group is {groups}, but must be positive and divide C, which is {channels}")
    is_many = channels // groups > _MOST_CHANNELS_IN_A_GROUP or channels > _MOST_CHANNELS
    if is_many and call.chip.family in (Family.A2, Family.A3):
        most = f"at most {_MOST_CHANNELS} channels, and {_MOST_CHANNELS_IN_A_GROUP} in a group"
        raise invalid(f"C is {channels} and group is {groups}; {call.chip.name} takes {most}")


@operator(
    "GroupNormBackward(Tensor gradOut, Tensor input, Tensor mean, Tensor rstd, Tensor? gamma, int64_t N, int64_t C, "
    f"int64_t HxW, int64_t group, {MASK}, out Tensor? gradInput, out Tensor? gradGammaOut, out Tensor? gradBetaOut)",
    "nn/group_norm_backward",
    SHORT_FLOATS,
    results=_group_results,
    step=Step("GroupNormGrad"),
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
    take many small steps, each rounded; here they compute as the later ones do.
    """
    require_three(mask)
    named = dict(zip(("gradInput", "gradGammaOut", "gradBetaOut"), outputs, strict=True))
    x_out, gamma_out, beta_out = wanted(mask, Status.ACLNN_ERR_PARAM_INVALID, **named)
    checks.require_one_dtype(call, SHORT_FLOATS, *present(grad, x, x_out, None if call.chip.is_950 else mean))
    require_float_or_like(x, mean)
    checks.require_one_dtype(call, SHORT_FLOATS, *present(mean, rstd, gamma, gamma_out, beta_out))
    _check_groups(call, channels, groups)
    checks.require_rank_at_most(call, checks.MOST_AXES, grad)
    _require_size(batch * channels * area, grad, x)
    _require_size(batch * groups, mean, rstd)
    _require_size(channels, gamma)
    for out in present(x_out, gamma_out, beta_out):
        checks.require_shape(out, x.shape if out is x_out else gamma.shape if gamma else (channels,))
    if x.is_empty:
        return clear(call, gamma_out, beta_out)
    shape = batch, groups, channels // groups, area
    means, scales = (call.read(each).reshape((batch, groups, 1, 1)) for each in (mean, rstd))
    grads, standard = call.read(grad).reshape(shape), (call.read(x).reshape(shape) - means) * scales
    weights = call.read(gamma).reshape((*shape[1:3], 1)) if gamma else 1
    totals, moments = grads.sum(3).stored(), (grads * standard).sum(3).stored()  # all other sums are of these
    level, slope = (((each * weights).sum(2) / (shape[2] * area)).stored() for each in (totals, moments))
    result = scales * (grads * weights - level - standard * slope)
    for each, values in ((x_out, result), (gamma_out, moments.sum(0)), (beta_out, totals.sum(0))):
        if each:
            call.write(each, values)
