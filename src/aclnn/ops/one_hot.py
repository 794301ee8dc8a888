"""aclnnOneHot."""

from aclnn.ir import views
from aclnn.ir.array import Array
from aclnn.ir.formulas import iota, where
from aclnn.ops import Composer, Core, Operand, Step, checks, invalid, kernel_refused, operator, require_copyable
from aclnn.ops.terms import ByChip, DType, Shape

_LABELS = ByChip("INT32 INT64", on_950="UINT8")
_VALUES = ByChip("FLOAT FLOAT16 INT32 INT64", on_950="INT8 UINT8")


def _with_classes(shape: Shape, classes: int, axis: int) -> Shape:
    place = len(shape) if axis < 0 else axis
    return (*shape[:place], max(classes, 0), *shape[place:])


@operator(
    "OneHot(Tensor self, int numClasses, Tensor onValue, Tensor offValue, int64_t axis = -1, out Tensor out)",
    "math/one_hot",
    {"self": _LABELS, "onValue offValue out": _VALUES},
    results=lambda labels, classes, on, off, axis: [(on.dtype, _with_classes(labels.shape, classes, axis))],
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
    if out.is_empty:
        return
    wanted = call.view(labels)
    call.skip("ReFormat")
    for value in (on, off):
        if value.is_empty:
            raise kernel_refused(f"{value.name} has shape {list(value.shape)}; it needs at least one element")
    axis %= out.rank
    # Narrow lanes compare faster, and along the last axis narrowing costs only one step for each row.
    wanted = _as_class(wanted) if axis == out.rank - 1 or labels.dtype is not DType.INT64 else wanted
    is_hot = wanted.unsqueezed(axis).equals(iota(out.shape, axis).to(wanted.dtype))
    choices = (Array(views.first_element(value.node, out.shape)) for value in (on, off))
    hot = call.step(Step("OneHot", Core.AICORE), where(is_hot, *choices))
    require_copyable(hot, out, on.spec.format)
    call.write(out, hot)


def _as_class(labels: Array) -> Array:
    """As INT32, which holds every class. A label that does not fit becomes -1, which is none."""
    narrow = labels.to(DType.INT32)
    return where(narrow.to(labels.dtype).equals(labels), narrow, -1) if labels.dtype is DType.INT64 else narrow
