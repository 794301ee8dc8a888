"""aclnnLayerNormBackward."""

import math
from collections.abc import Sequence

from aclnn.ir.array import Array, full
from aclnn.ir.composites.norm_gradient import NormGradient, norm_gradients
from aclnn.level0.composer import Value
from aclnn.ops import (
    AclnnError,
    Composer,
    Core,
    Interim,
    Operand,
    Results,
    Status,
    Step,
    checks,
    invalid,
    kernels,
    operator,
    undefined,
)
from aclnn.ops.failures import fails_unnoticed
from aclnn.ops.norm.common import MASK, fill, masked_results, require_float_or_like, require_size, require_three, wanted
from aclnn.ops.norm.rows import statistic_shape
from aclnn.ops.terms import SHORT_FLOATS, ByChip, DType, Shape
from aclnn.ops.training import present

_ANY_FLOAT = ByChip("FLOAT FLOAT16 BF16")
_WHOLE = Step("LayerNormGradV3", Core.AICORE)
_OF_INPUT, _OF_LEARNED = Step("LayerNormXBackpropV3", Core.AICORE), Step("LayerNormBetaGammaBackpropV2", Core.AICORE)


def _results(
    grad: Operand, x: Operand, row: Shape, mean: object, rstd: object, weight: Operand, bias: object, mask: list[bool]
) -> Results:
    return masked_results(mask, (x.dtype, x.shape), *[((weight or x).dtype, row)] * 2)


@operator(
    "LayerNormBackward(Tensor gradOut, Tensor input, IntArray normalizedShape, Tensor mean, Tensor rstd, "
    f"Tensor? weightOptional, Tensor? biasOptional, {MASK}, out Tensor? gradInputOut, out Tensor? gradWeightOut, "
    "out Tensor? gradBiasOut)",
    "nn/layer_norm_backward",
    SHORT_FLOATS,
    results=_results,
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
    """The gradients of LayerNorm's input, weight and bias: those that `outputMask` asks for.

    Phase 1 passes for BF16 before the A2, and for a `gradWeightOut` or `gradBiasOut` of the right size and another
    shape than `normalizedShape`. A card then writes nothing there, which `aclnn check` reports.
    """
    require_three(mask)
    named = dict(zip(("gradInputOut", "gradWeightOut", "gradBiasOut"), outputs, strict=True))
    x_out, weight_out, bias_out = wanted(mask, Status.ACLNN_ERR_PARAM_NULLPTR, **named)
    checks.require_supported(call, _ANY_FLOAT, *present(grad, mean, rstd, bias, *outputs))
    checks.require_same_dtype(x, "gradOut", grad.dtype)
    require_float_or_like(x, weight)
    checks.require_rank_at_most(call, checks.MOST_AXES, *present(x, mean, weight_out, bias_out))
    first = x.rank - len(row)
    if not row or first < 0 or row[first:] != x.shape[2 * first :]:  # CANN skips as many sizes as it should not
        raise invalid(f"normalizedShape is {list(row)}, but must be one or more last sizes of input, {list(x.shape)}")
    for each, shape in ((grad, x.shape), (x_out, x.shape), (weight, row), (bias, row), (rstd, mean.shape)):
        if each:
            checks.require_shape(each, shape)
    require_size(math.prod(x.shape[:first]), mean)
    require_size(math.prod(x.shape[first:]), weight_out, bias_out)
    if mean.is_empty:
        for out in (weight_out, bias_out):
            fill(call, out, 0)
    if x.is_empty or not any(mask):
        return
    if row != x.shape[first:]:
        raise undefined(f"normalizedShape is {list(row)}, but input has shape {list(x.shape)}")
    grads, values, means, scales = (call.read(each) for each in (grad, x, mean, rstd))
    weights = call.read(weight) if weight else call.record(kernels.FILL, dtype=x.dtype, shape=row)
    learned = (weight or x).dtype
    if call.chip.is_before_a2:
        is_widened = mean.dtype is not rstd.dtype or learned is DType.FLOAT
        statistics = [call.view(each, DType.FLOAT if is_widened else None) for each in (mean, rstd)]
        made = _record_in_two(call, row, grads, values, *statistics, weights)
    else:
        statistics = [call.view(each, DType.FLOAT) for each in (rstd, mean)]
        is_direct = call.chip.is_950 and all(out.dtype is learned for out in present(weight_out, bias_out))
        made = [call.record(_WHOLE, grads, values, *statistics, weights)]
        made += [call.record_result(learned if is_direct else DType.FLOAT, row) for _ in range(2)]
    if x.dtype not in SHORT_FLOATS[call.chip]:
        fails_unnoticed(call, f"{call.chip.name} has no kernel for DT_BFLOAT16")

    means, scales = (each.reshape(statistic_shape(x, len(row))) for each in (means, scales))
    if x_out and weight_out and bias_out and x.spec.is_contiguous and grad.spec.is_contiguous:
        rows, width = math.prod(x.shape[:first]), math.prod(row)
        factors = weights.reshape((1, width)) if isinstance(weights, Array) else full((1, width), 1, grads.dtype)
        means, scales = (each.reshape((rows, 1)) for each in (means, scales))
        standard = (values.reshape((rows, width)) - means) * scales
        results = NormGradient(grads.reshape((rows, width)), standard, factors, scales).results()
        gradients = [each.reshape(shape) for each, shape in zip(results, (x.shape, row, row), strict=True)]
    else:
        weighted = grads * weights if isinstance(weights, Array) else grads
        gradients = norm_gradients(grads, (values - means) * scales, weighted, scales, first)
    for out, gradient, interim in zip((x_out, weight_out, bias_out), gradients, made, strict=True):
        if out:
            _copy_unchecked(call, out, gradient, interim)


def _record_in_two(call: Composer, row: Shape, grads: Array, *others: Value) -> list[Interim]:
    of_input = call.record(_OF_INPUT, grads, *others)
    standard = call.record_result(DType.FLOAT, grads.shape)
    of_weight = call.record(_OF_LEARNED, grads, standard, dtype=DType.FLOAT, shape=row)
    return [of_input, of_weight, call.record_result(DType.FLOAT, row)]


def _copy_unchecked(call: Composer, out: Operand, values: Array, made: Interim) -> None:
    try:
        call.write(out, values, made.dtype, made=made)
    except AclnnError as error:
        return fails_unnoticed(call, error.reason)
    if out.shape != made.shape and not out.size == made.size == 1:
        fails_unnoticed(call, f"{out.name} has shape {list(out.shape)}, but the result has shape {list(made.shape)}")
    return None
