"""aclnnMultilabelMarginLoss."""

from aclnn.ir.array import full
from aclnn.ir.formulas import maximum, where
from aclnn.ir.graph import Op
from aclnn.ir.structure import gather, scatter
from aclnn.ops import Composer, Core, Operand, Step, checks, invalid, operator
from aclnn.ops.loss.reductions import NONE, reduced, reduced_shape, require_one_element, supply_for_no_losses
from aclnn.ops.terms import INDICES, SHORT_FLOATS, DType


@operator(
    "MultilabelMarginLoss(Tensor self, Tensor target, int64_t reduction = 1, out Tensor out, out Tensor isTarget)",
    "nn/multilabel_margin_loss",
    {"self out isTarget": SHORT_FLOATS, "target": INDICES},
    results=lambda x, target, reduction: [(x.dtype, reduced_shape(x.shape[:-1], reduction)), (x.dtype, target.shape)],
    step=None,
)
def multilabel_margin_loss(
    call: Composer, x: Operand, target: Operand, reduction: int, out: Operand, marks_out: Operand
) -> None:
    """For each row, the sum of `max(0, 1 - self[t] + self[i])` over its targets `t` and all other `i`, over its length.

    A row's targets end at the first -1. `reduction` 0 keeps the rows, 1 takes their mean and any other their sum.
    `isTarget` is 1 at the targets and 0 elsewhere. The time grows as the square of a row's length.
    Of no rows, the mean is NaN and the sum 0; a card leaves `out` unwritten.
    """
    checks.require_one_dtype(call, SHORT_FLOATS, x, out, marks_out)
    checks.require_supported(call, INDICES, target)
    if x.rank > 2 or x.shape[-1:] == (0,):
        raise invalid(f"self has shape {list(x.shape)}, but must have at most 2 axes, of which the last is not empty")
    if x.rank == 2 or target.rank > 1 or target.size != x.size:
        checks.require_shape(target, x.shape)
    if reduction == NONE and x.rank == 2:
        checks.require_shape(out, x.shape[:1])
    else:
        require_one_element(out, 1)
    if not (x.is_empty and marks_out.is_empty and marks_out.rank <= 2):
        checks.require_shape(marks_out, target.shape)
    if x.is_empty:
        return supply_for_no_losses(call, out, reduction)
    call.check_indices(target, x, max(x.rank - 1, 0), ignored=-1)
    shape = x.shape if x.rank == 2 else (1, x.size)
    scores, labels = call.read(x).reshape(shape), call.read(target, DType.INT32).reshape(shape).to(DType.INT64)
    is_listed = labels.scan(Op.MINIMUM, 1) >= 0
    marks = scatter(full(shape, 0, DType.FLOAT), 1, maximum(labels, 0), is_listed.to(DType.FLOAT), Op.ADD).stored() > 0
    margins = maximum(1 - gather(scores, 1, labels).stored().unsqueezed(2) + scores.unsqueezed(1), 0)
    losses = where(is_listed.unsqueezed(2) & ~marks.unsqueezed(1), margins, 0).sum((1, 2)) / shape[1]
    call.write(
        out,
        call.step(Step("MultilabelMarginLoss", Core.AICORE, keeps_format=True), reduced(losses, reduction), x.dtype),
    )
    marks_dtype = x.dtype if call.chip.is_950 else DType.INT32
    call.write(marks_out, marks.to(marks_dtype), marks_dtype)
