"""A language model's last product and its cross entropy, where each device has some rows of the vocabulary.

Between the first two operators, the caller combines the devices' statistics.
"""

from typing import Any

from aclnn.core.status import AclnnError, Status
from aclnn.ir.array import Array, full
from aclnn.ir.formulas import exp, iota, log, where
from aclnn.ir.structure import gather, matmul, padded, take
from aclnn.ops import Composer, Core, Operand, Results, Step, checks, invalid, operator, require_copyable, undefined
from aclnn.ops.terms import FLOAT_ALONE, HALF_FLOATS, INDICES, ByChip, DType, Format, Shape
from aclnn.ops.training import clear, present

_LOGITS = ByChip("FLOAT FLOAT16 BF16")
_BYTES, _MASKS = ByChip("UINT8"), ByChip("BOOL UINT8")
_LONGEST_FEATURES = 65534
_FEWEST_WORDS_WITH_SOFTMAX = 128


def _no_kernel(call: Composer, chips: str = "an A2 or A3") -> str:
    return f"{call.chip.name} has no kernel for this operator, which needs {chips}"


def _require_no_smoothing(smoothing: float) -> None:
    if smoothing != 0:
        raise invalid(f"labelSmoothing is {smoothing}, but must be 0")


def _softmax(logits: Array, largest: Array, total: Array) -> Array:
    return exp(logits - largest.unsqueezed(1)) / total.unsqueezed(1)


def _statistics_results(x: Operand, weight: Operand, target: Operand, *bounds: int) -> list[tuple[DType, Shape]]:
    rows = x.shape[0]
    mask, logits = (DType.UINT8, ((rows + 7) // 8,)), (x.dtype, (rows, weight.shape[0]))
    return [*[(DType.FLOAT, (rows,))] * 3, mask, (target.dtype, (rows,)), logits]


@operator(
    """FusedLinearOnlineMaxSum(Tensor input, Tensor weight, Tensor target, int64_t vocabStartIndex,
    int64_t vocabEndIndex, out Tensor logitsMaxLocalOut, out Tensor sumExpLogitsLocalOut,
    out Tensor predictedLogitsLocalOut, out Tensor targetMaskOut, out Tensor maskedTargetOut,
    out Tensor? vocabParallelLogitsOutOptional)""",
    "nn/fused_linear_online_max_sum",
    {"input weight": HALF_FLOATS, "target maskedTargetOut": INDICES},
    results=_statistics_results,
    step=None,
)
def statistics(call: Composer, x: Operand, weight: Operand, target: Operand, start: int, end: int, *rest: Any) -> None:
    """For each row of `input @ weight.T`: its maximum and, less that, its sum of exponentials and its target's logit.

    Needs an A2 or A3. The rows of `weight` are the words from `vocabStartIndex` up to, but without, `vocabEndIndex`.
    Any other target sets its bit of `targetMaskOut`, lowest bit first, and gives zeros. Other chips pass phase 1
    without a kernel, which `aclnn check` reports.
    """
    *per_row, mask, local_target, logits_out = rest
    checks.require_one_dtype(call, HALF_FLOATS, x, *present(weight, logits_out))
    checks.require_one_dtype(call, INDICES, target, local_target)
    checks.require_supported(call, FLOAT_ALONE, *per_row)
    checks.require_supported(call, _BYTES, mask)
    checks.require_rank(x, 2)
    checks.require_rank(weight, 2)
    (rows, features), words = x.shape, weight.shape[0]
    if not words or features > _LONGEST_FEATURES:
        limits = f"at least one row, and at most {_LONGEST_FEATURES} columns"
        raise invalid(f"input @ weight.T is {[rows, features]} @ {[features, words]}, but weight must have {limits}")
    checks.require_shape(weight, (words, features))
    checks.require_shape(target, (rows,))
    for out, (_, shape) in zip(rest, _statistics_results(x, weight, target), strict=True):
        if out:
            checks.require_shape(out, shape)
    if not 0 <= start <= end:
        raise invalid(f"vocabStartIndex is {start}, but must be from 0 to vocabEndIndex, which is {end}")
    if not rows:
        return
    if call.chip.is_before_a2 or call.chip.is_950:
        call.depart(f"{_no_kernel(call)}, though phase 1 does not say so")
    for out in present(*rest):
        require_copyable(full(out.shape, 0, out.dtype), out, (x if out is logits_out else target).spec.format)

    logits = matmul(call.read(x), call.read(weight).moved(0, 1))
    labels = call.read(target).to(DType.INT64)
    call.launch(Step("FusedLinearOnlineMaxSum", Core.AICORE), x.dtype)
    if logits_out:
        call.write(logits_out, logits)
        logits = call.round(logits, x.dtype).to(DType.FLOAT)
    else:
        call.record_result(x.dtype, (0,))
    is_elsewhere = (labels < start) | (labels >= end)
    places, largest = where(is_elsewhere, 0, labels - start), logits.max(1)
    predicted = (gather(logits, 1, places.unsqueezed(1)) - largest).squeezed(1)
    results = largest, exp(logits - largest).sum(1), where(is_elsewhere | (places >= words), 0, predicted)
    for out, values in zip(per_row, results, strict=True):
        call.write(out, values)
    bits = padded(is_elsewhere.to(DType.INT64), 0, 0, mask.size * 8 - rows, 1).reshape((mask.size, 8))
    call.write(mask, (bits << iota((1, 8), 1)).sum(1))
    call.write(local_target, places)


def _loss_results(largest: Operand, *others: Any) -> Results:
    return [(DType.FLOAT, largest.shape), (DType.FLOAT, others[-1].shape if others[-1] else (0,))]


@operator(
    """FusedCrossEntropyLossWithMaxSum(Tensor logitsMax, Tensor sumExpLogits, Tensor predictedLogits,
    float labelSmoothing = 0.0, Tensor? inputOptional = null, Tensor? weightOptional = null,
    Tensor? vocabParallelLogitsOptional = null, out Tensor lossOut, out Tensor? softMaxOutOptional)""",
    "nn/fused_cross_entropy_loss_with_max_sum",
    {"logitsMax sumExpLogits predictedLogits lossOut": FLOAT_ALONE, "vocabParallelLogitsOptional": _LOGITS},
    results=_loss_results,
    step=None,
)
def loss(call: Composer, largest: Operand, total: Operand, predicted: Operand, smoothing: float, *rest: Any) -> None:
    """The cross entropy of each row from the statistics of FusedLinearOnlineMaxSum; given the logits, also the softmax.

    Needs an A2 or later; older chips pass phase 1 without a kernel, which `aclnn check` reports. `inputOptional` and
    `weightOptional` are not read.
    """
    _, _, logits, out, softmax = rest
    if logits and not softmax:
        raise AclnnError(Status.ACLNN_ERR_PARAM_NULLPTR, "softMaxOutOptional is null, but the logits are given")
    checks.require_supported(call, FLOAT_ALONE, largest, total, predicted, out)
    checks.require_rank(largest, 1)
    for each in (total, predicted, out):
        checks.require_shape(each, largest.shape)
    if logits:
        checks.require_supported(call, _LOGITS, logits)
        checks.require_supported(call, FLOAT_ALONE, softmax)
        checks.require_rank(logits, 2)
        checks.require_shape(softmax, logits.shape)
    _require_no_smoothing(smoothing)
    if call.chip.is_before_a2:
        call.depart(f"{_no_kernel(call, 'an A2 or later')}, though phase 1 does not say so")
    if logits and logits.shape[0] != largest.size:
        raise undefined(f"{logits.name} has {logits.shape[0]} rows, but must have {largest.size}")
    shifts, totals, picked = map(call.read, (largest, total, predicted))
    chances = _softmax(call.read(logits), shifts, totals) if logits else None
    call.launch(Step("FusedCrossEntropyLossWithMaxSum", Core.AICORE), DType.FLOAT)
    losses_made, softmax_made = (
        call.record_result(DType.FLOAT, each.shape if each else (0,)) for each in (out, logits)
    )
    if chances is not None:
        call.write(softmax, chances, made=softmax_made)
    call.write(out, log(totals) - picked, made=losses_made)


def _is_set(call: Composer, mask: Operand, rows: int) -> Array:
    if mask.dtype is DType.BOOL:
        return call.read(mask)
    row = iota((rows,), 0)
    return (take(call.view(mask), 0, row >> 3).to(DType.INT64) >> (row & 7) & 1).equals(1)


@operator(
    """FusedLinearCrossEntropyLossGrad(Tensor grad, Tensor input, Tensor weight, Tensor targetMask, Tensor maskedTarget,
    float labelSmoothing = 0.0, Tensor? logitsMaxOptional = null, Tensor? sumExpLogitsOptional = null,
    Tensor? softmaxOptional = null, out Tensor inputGradOut, out Tensor weightGradOut)""",
    "nn/fused_linear_cross_entropy_loss_grad",
    {
        "grad": FLOAT_ALONE,
        "input weight inputGradOut weightGradOut": HALF_FLOATS,
        "targetMask": _MASKS,
        "maskedTarget": INDICES,
    },
    results=lambda grad, x, weight, *others: [(x.dtype, x.shape), (x.dtype, weight.shape)],
    step=Step("FusedLinearCrossEntropyLossGrad", Core.AICORE),
)
def gradients(call: Composer, grad: Operand, x: Operand, weight: Operand, mask: Operand, *rest: Any) -> None:
    """The gradients of FusedCrossEntropyLossWithMaxSum's loss by the `input` and `weight` of FusedLinearOnlineMaxSum.

    Needs an A2 or A3. Without `softmaxOptional`, the softmax is computed again from the two statistics.
    """
    target, smoothing, largest, total, softmax, by_x, by_weight = rest
    if not (softmax or (largest and total)):
        reason = "softmaxOptional is null, and so is logitsMaxOptional or sumExpLogitsOptional"
        raise AclnnError(Status.ACLNN_ERR_PARAM_NULLPTR, reason)
    saved = [softmax] if softmax else [largest, total]
    checks.require_supported(call, FLOAT_ALONE, grad, *saved)
    checks.require_one_dtype(call, HALF_FLOATS, x, weight, by_x, by_weight)
    checks.require_supported(call, _MASKS, mask)
    checks.require_supported(call, INDICES, target)
    for each in (grad, x, weight, mask, target, *saved, by_x, by_weight):
        checks.require_format(each, Format.ND)
    _require_no_smoothing(smoothing)
    for each, rank in (x, 2), (weight, 2), (mask, 1):
        checks.require_rank(each, rank)
    (rows, features), words = x.shape, weight.shape[0]
    if softmax and words < _FEWEST_WORDS_WITH_SOFTMAX:
        raise invalid(f"weight has {words} rows, but must have {_FEWEST_WORDS_WITH_SOFTMAX} or more beside a softmax")
    if mask.dtype is DType.UINT8 and mask.size * 8 < rows:
        raise invalid(f"targetMask has {mask.size * 8} bits, but must have one for each of the {rows} rows")
    for each in (grad, target, *([] if softmax else saved), *([mask] if mask.dtype is DType.BOOL else [])):
        checks.require_shape(each, (rows,))
    for each, shape in (
        (weight, (words, features)),
        (softmax, (rows, words)),
        (by_x, x.shape),
        (by_weight, weight.shape),
    ):
        if each:
            checks.require_shape(each, shape)
    if x.is_empty or weight.is_empty:
        return clear(call, by_x, by_weight)
    if call.chip.is_before_a2 or call.chip.is_950:
        raise AclnnError(Status.ACLNN_ERR_RUNTIME_ERROR, _no_kernel(call))

    inputs, weights = call.read(x), call.read(weight)
    if softmax:
        chances = call.read(softmax)
    else:
        chances = _softmax(matmul(inputs, weights.moved(0, 1)), call.read(largest), call.read(total))
    labels = where(_is_set(call, mask, rows), -1, call.read(target).to(DType.INT64)).unsqueezed(1)
    slopes = where(iota((1, words), 1).equals(labels), chances - 1, chances) * call.read(grad).unsqueezed(1)
    slopes = call.round(slopes, x.dtype).to(DType.FLOAT).stored()
    call.write(by_x, matmul(slopes, weights))
    call.write(by_weight, matmul(slopes.moved(0, 1), inputs))
