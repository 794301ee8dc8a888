"""aclnnNLLLoss, aclnnNLLLoss2d and their gradients. The classes lie along axis 1, or along the only one."""

import math

from aclnn.ir.array import Array
from aclnn.ir.formulas import iota, where
from aclnn.ir.structure import gather, take
from aclnn.ops import Composer, Core, Operand, Results, Step, checks, invalid, operator, undefined
from aclnn.ops.loss.reductions import (
    MEAN,
    NONE,
    SUM,
    fill_for_no_losses,
    fill_one,
    reduced,
    reduced_shape,
    require_one_element,
    require_reduction,
)
from aclnn.ops.promotion import require_result_fits
from aclnn.ops.terms import SHORT_FLOATS, ByChip, DType, Family, Shape
from aclnn.ops.training import clear

_TARGETS = ByChip("INT64 INT32 UINT8")
_LOSS, _GRADIENT = Step("NLLLoss", Core.AICORE), Step("NLLLossGrad", Core.AICORE, keeps_format=True)
_INPUTS = "Tensor self, Tensor target, Tensor weight, int64_t reduction = 1, int64_t ignoreIndex = -100"
_BAD_TARGETS = "\n\nA target that is neither a class nor `ignoreIndex` faults the run."


def _class_axis(x: Operand) -> int:
    return min(x.rank - 1, 1)


def _sample_shape(x: Operand) -> Shape:
    return x.shape[: _class_axis(x)] + x.shape[2:]


def _check_inputs(call: Composer, x: Operand, target: Operand, weight: Operand, reduction: int, *ranks: int) -> None:
    checks.require_one_dtype(call, SHORT_FLOATS, x, weight)
    checks.require_supported(call, _TARGETS, target)
    require_reduction(reduction)
    checks.require_rank(x, *ranks)


def _first_size(x: Operand) -> int:
    """CANN reads 0 where there are no axes."""
    return x.shape[0] if x.rank else 0


def _require_matching(x: Operand, target: Operand, weight: Operand) -> None:
    """What the looser checks of some of these operators let through."""
    for each, size in (target, math.prod(_sample_shape(x))), (weight, x.shape[_class_axis(x)]):
        if each.size != size:
            raise undefined(f"{each.name} has shape {list(each.shape)}, but its size must be {size}")


def _check_losses(losses: Operand, x: Operand, reduction: int, most_axes: int | None) -> None:
    if reduction == NONE and x.rank > 1:
        checks.require_shape(losses, _sample_shape(x))
    else:
        require_one_element(losses, most_axes)


def _kernel_dtype(call: Composer, x: Operand) -> DType:
    return DType.FLOAT if x.dtype is DType.FLOAT16 and not call.chip.is_950 else x.dtype


def _labels(call: Composer, x: Operand, target: Operand, ignored: int, narrows: bool) -> Array:
    """The targets, with an axis of size 1 for the classes."""
    call.check_indices(target, x, _class_axis(x), ignored=ignored)
    labels = call.read(target, DType.INT32 if narrows and not call.chip.is_950 else None)
    return labels.to(DType.INT64).reshape(_sample_shape(x)).unsqueezed(_class_axis(x))


def _weights_of(labels: Array, weights: Array) -> Array:
    return take(weights.reshape((weights.size,)), 0, labels).to(DType.FLOAT)


def _results(x: Operand, target: Operand, weight: Operand, reduction: int, ignored: int) -> Results:
    return [(x.dtype, reduced_shape(target.shape, reduction)), (x.dtype, ())]


def _declare_loss(name: str, stem: str, ranks: tuple[int, ...], summary: str) -> None:
    @operator(
        f"{name}({_INPUTS}, out Tensor out, out Tensor totalWeightOut)",
        f"nn/{stem}",
        {"self weight": SHORT_FLOATS, "target": _TARGETS},
        results=_results,
        step=None,
        doc=f"{summary}{_BAD_TARGETS} With reduction 0, `totalWeightOut` is 0; a card does not write it.",
    )
    def loss(
        call: Composer,
        x: Operand,
        target: Operand,
        weight: Operand,
        reduction: int,
        ignored: int,
        out: Operand,
        total_out: Operand,
    ) -> None:
        _check_inputs(call, x, target, weight, reduction, *ranks)
        checks.require_shape(target, _sample_shape(x))
        if x.rank < 4 or _first_size(weight) != x.shape[1]:
            checks.require_shape(weight, (x.shape[_class_axis(x)],))
        for each in (out, total_out):
            require_result_fits(x.dtype, each)
        _check_losses(out, x, reduction, None if x.rank == 4 else 1)
        require_one_element(total_out)
        if x.is_empty and x.rank < 4 and not target.is_empty:
            raise invalid(f"self has shape {list(x.shape)}, but must have a class for the targets to name")
        if reduction == NONE:
            clear(call, total_out)
        if x.is_empty or weight.is_empty:
            fill_for_no_losses(call, out, reduction)
            return None if reduction == NONE else fill_one(call, total_out, 0)
        _require_matching(x, target, weight)
        scores = call.view(x, dtype := _kernel_dtype(call, x))
        if x.rank == 4:
            call.make_contiguous(target)
            table = call.view(weight, dtype)
            if x.shape[1] != 1 and not call.chip.is_950:
                call.record_move("Transpose", scores)
        labels = _labels(call, x, target, ignored, narrows=target.dtype is DType.UINT8)
        weights = _weights_of(labels, table if x.rank == 4 else call.view(weight, dtype))
        picked = gather(Array(x.node), _class_axis(x), labels).to(DType.FLOAT)
        losses = where(labels.equals(ignored), 0, -picked * weights)
        if reduction == NONE:
            call.write(out, call.step(_LOSS, losses, dtype), dtype)
            call.record_result(dtype, ())
            return
        losses, total = reduced(losses, SUM), reduced(where(labels.equals(ignored), 0, weights), SUM)
        call.write(out, call.step(_LOSS, losses / total if reduction == MEAN else losses, dtype), dtype)
        call.write(total_out, total, dtype)


def _declare_gradient(name: str, stem: str, ranks: tuple[int, ...], total_mark: str) -> None:
    @operator(
        f"{name}Backward(Tensor gradOutput, {_INPUTS}, {total_mark}Tensor totalWeight, out Tensor out)",
        f"nn/{stem}_backward",
        {"gradOutput self weight totalWeight": SHORT_FLOATS, "target": _TARGETS},
        results=lambda grad, x, *others: [(x.dtype, x.shape)],
        step=None,
        doc=f"The gradient of {name}.{_BAD_TARGETS}",
    )
    def gradient(
        call: Composer,
        grad: Operand,
        x: Operand,
        target: Operand,
        weight: Operand,
        reduction: int,
        ignored: int,
        total: Operand,
        out: Operand,
    ) -> None:
        _check_inputs(call, x, target, weight, reduction, *ranks)
        if x.rank == 4 or target.rank > 1 or ((x.rank, target.rank) != (1, 0) and _first_size(target) != x.shape[0]):
            checks.require_shape(target, _sample_shape(x))
        if x.rank < 4 or weight.size != x.shape[1]:
            checks.require_shape(weight, (x.shape[_class_axis(x)],))
        for each in (grad, total, out) if x.rank == 4 else (grad, total):
            checks.require_same_dtype(each, "self", x.dtype)
        require_result_fits(x.dtype, out)
        _check_losses(grad, x, reduction, 1)
        require_one_element(total)
        checks.require_shape(out, x.shape)
        if x.is_empty:
            return
        _require_matching(x, target, weight)
        dtype, is_transposed = _kernel_dtype(call, x), x.rank == 4 and not call.chip.is_950
        grads, scores, table = call.read(grad, dtype), call.view(x, dtype), call.view(weight, dtype)
        if x.rank == 4:
            divisor = call.read(total, dtype)
        source = call.record_move("Transpose", scores, (x.size,)) if is_transposed else scores
        labels = _labels(call, x, target, ignored, narrows=True)
        divisor = divisor if x.rank == 4 else call.read(total, dtype)
        shares = grads.reshape(labels.shape if reduction == NONE else ())
        shares = shares / divisor.reshape(()) if reduction == MEAN else shares
        shares = where(labels.equals(ignored), 0, -shares * _weights_of(labels, table)).stored()
        values = where(iota(x.shape, _class_axis(x)).equals(labels.stored()), shares, 0)
        step = _GRADIENT._replace(kernel="NLLLossGrad310p") if call.chip.family is Family.ASCEND310P else _GRADIENT
        result = call.step(step, values, dtype, reads=[source, grads, table, divisor, labels])
        call.write(out, result, dtype, made=call.record_move("Transpose", result) if is_transposed else None)


_declare_loss(
    "NLLLoss",
    "nll_loss",
    (1, 2),
    "For each sample, minus the element of its target class, times that class's weight. The mean is by those weights.",
)
_declare_loss("NLLLoss2d", "nll_loss2d", (4,), "NLLLoss for each pixel of images [N, C, H, W].")
_declare_gradient("NLLLoss", "nll_loss", (1, 2), "")
_declare_gradient("NLLLoss2d", "nll_loss2d", (4,), "mut ")
