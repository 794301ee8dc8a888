"""aclnnOneHot."""

from aclnn.core.chips import ByChip
from aclnn.core.spec import Format, Shape
from aclnn.core.status import invalid
from aclnn.level0 import indexing
from aclnn.level0.composer import Composer, Operand
from aclnn.level0.movement import contiguous, reformat, view_copy
from aclnn.ops import checks
from aclnn.ops.declaration import attribute, operator, output, tensor

_LABELS = ByChip("INT32 INT64", on_950="UINT8")
_VALUES = ByChip("FLOAT FLOAT16 INT32 INT64", on_950="INT8 UINT8")


def _with_classes(shape: Shape, classes: int, axis: int) -> Shape:
    place = len(shape) if axis < 0 else axis
    return (*shape[:place], max(classes, 0), *shape[place:])


@operator(
    "OneHot",
    tensor("self", _LABELS),
    attribute("int numClasses"),
    tensor("onValue", _VALUES),
    tensor("offValue", _VALUES),
    attribute("int64_t axis"),
    output("out", _VALUES),
    header="aclnn_one_hot.h",
    library="math",
    results=lambda labels, classes, on, off, axis: [(on.dtype, _with_classes(labels.shape, classes, axis))],
    replayed=True,
)
def one_hot(call: Composer, labels: Operand, classes: int, on: Operand, off: Operand, axis: int, out: Operand) -> None:
    """Adds an axis that holds `onValue` at each label and `offValue` elsewhere."""
    checks.require_supported(call, _LABELS, labels)
    checks.require_supported(call, _VALUES, out, on, off)
    checks.require_same_dtype(on, "out", out.dtype)
    checks.require_same_dtype(off, "out", out.dtype)
    checks.require_rank_at_most(call, checks.MOST_AXES - call.chip.is_950, labels)
    checks.require_rank_at_most(call, checks.MOST_AXES, on, off, out)
    if labels.is_empty and classes < 1:
        raise invalid(f"numClasses is {classes}, but must be at least 1 when self is empty")
    if classes < 0:
        raise invalid(f"numClasses is {classes}, but must not be negative")
    checks.require_in_range("axis", axis, -1, labels.rank, labels)
    checks.require_shape(out, _with_classes(labels.shape, classes, axis))
    if not out.is_empty:
        labels = reformat(call, contiguous(call, labels), Format.ND)
        view_copy(call, indexing.one_hot(call, labels, out.shape, axis % out.rank, on, off), out)
