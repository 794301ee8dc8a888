"""aclnnNLLLoss, aclnnNLLLoss2d and their gradients. The classes lie along axis 1, or along the only one."""

from aclnn.ir.array import Array
from aclnn.ir.formulas import iota, where
from aclnn.ir.structure import gather, take
from aclnn.ops import Composer, Operand, Results, Step, checks, invalid, operator
from aclnn.ops.loss.reductions import (
    MEAN,
    NONE,
    SUM,
    fill_for_no_losses,
    reduced,
    reduced_shape,
    require_one_element,
    require_reduction,
)
from aclnn.ops.promotion import require_result_fits
from aclnn.ops.reduction.axes import fill
from aclnn.ops.terms import SHORT_FLOATS, ByChip, DType, Shape
from aclnn.ops.training import clear

_TARGETS = ByChip("INT64 INT32 UINT8")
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
    checks.require_shape(target, _sample_shape(x))
    is_column = x.rank == 4 and weight.rank > 1 and weight.size == x.shape[1]
    if not is_column:
        checks.require_shape(weight, (x.shape[_class_axis(x)],))


def _check_losses(losses: Operand, x: Operand, reduction: int, most_axes: int | None) -> None:
    if reduction == NONE and x.rank > 1:
        checks.require_shape(losses, _sample_shape(x))
    else:
        require_one_element(losses, most_axes)


def _kernel_dtype(call: Composer, x: Operand) -> DType:
    return DType.FLOAT if x.dtype is DType.FLOAT16 and not call.chip.is_950 else x.dtype


def _labels(
    call: Composer, x: Operand, target: Operand, weight: Operand, ignored: int, narrows: bool
) -> tuple[Array, Array]:
    """The targets, with an axis of size 1 for the classes, and the weight of each."""
    axis, dtype = _class_axis(x), _kernel_dtype(call, x)
    call.view(x, dtype)
    call.check_indices(target, x, axis, ignored=ignored)
    labels = call.read(target, DType.INT32 if narrows and not call.chip.is_950 else None)
    labels = labels.to(DType.INT64).unsqueezed(axis)
    return labels, take(call.view(weight, dtype).reshape((weight.size,)), 0, labels).to(DType.FLOAT)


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
        for each in (out, total_out):
            require_result_fits(x.dtype, each)
        _check_losses(out, x, reduction, None if x.rank == 4 else 1)
        require_one_element(total_out)
        if x.is_empty and x.rank < 4 and not target.is_empty:
            raise invalid(f"self has shape {list(x.shape)}, but must have a class for the targets to name")
        if reduction == NONE:
            clear(call, total_out)
        if x.is_empty:
            fill_for_no_losses(call, out, reduction)
            return None if reduction == NONE else fill(call, total_out, 0)
        labels, weights = _labels(call, x, target, weight, ignored, target.dtype is DType.UINT8)
        picked = gather(Array(x.node), _class_axis(x), labels).to(DType.FLOAT)
        losses = where(labels.equals(ignored), 0, -picked * weights)
        dtype = _kernel_dtype(call, x)
        if reduction == NONE:
            return call.write(out, call.step(Step("NLLLoss"), losses, dtype), dtype)
        losses, total = reduced(losses, SUM), reduced(where(labels.equals(ignored), 0, weights), SUM)
        call.write(out, call.step(Step("NLLLoss"), losses / total if reduction == MEAN else losses, dtype), dtype)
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
        for each in (grad, total, out) if x.rank == 4 else (grad, total):
            checks.require_same_dtype(each, "self", x.dtype)
        require_result_fits(x.dtype, out)
        _check_losses(grad, x, reduction, 1)
        require_one_element(total)
        checks.require_shape(out, x.shape)
        if x.is_empty:
            return
        dtype = _kernel_dtype(call, x)
        labels, weights = _labels(call, x, target, weight, ignored, narrows=True)
        shares = call.read(grad, dtype).reshape(labels.shape if reduction == NONE else ())
        shares = shares / call.read(total, dtype).reshape(()) if reduction == MEAN else shares
        shares = where(labels.equals(ignored), 0, -shares * weights).stored()
        values = where(iota(x.shape, _class_axis(x)).equals(labels.stored()), shares, 0)
        call.write(out, call.step(Step("NLLLossGrad"), values, dtype), dtype)


_declare_loss(
    "NLLLoss",
    "nll_loss",
    (1, 2),
    "For each sample, minus the element of its target class, times that class's weight. The mean is by those weights.",
)
_declare_loss("NLLLoss2d", "nll_loss2d", (4,), "NLLLoss for each pixel of images [N, C, H, W].")
_declare_gradient("NLLLoss", "nll_loss", (1, 2), "")
_declare_gradient("NLLLoss2d", "nll_loss2d", (4,), "mut ")
