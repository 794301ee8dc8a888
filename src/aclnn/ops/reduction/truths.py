"""aclnnAll and aclnnAny."""

from aclnn.ir.graph import Op
from aclnn.ops import Composer, Operand, Results, Step, checks, operator
from aclnn.ops.reduction.axes import Axes, fill, read_with_an_axis, reduced_axes, reduced_shape
from aclnn.ops.terms import NUMBERS, ByChip, DType

_TAKES = {"self": ByChip(f"{NUMBERS} BOOL", from_a2="BF16"), "out": ByChip("BOOL UINT8")}
_PARAMS = "(Tensor self, IntArray dim = [], bool keepdim = false, out Tensor out)"
_FLOATS = "FLOAT FLOAT16 BF16"
_READ_WITHOUT_CAST = {Op.AND: ByChip("", from_a2=_FLOATS), Op.OR: ByChip("", from_a2=_FLOATS, not_on_950=_FLOATS)}


def _results(x: Operand, dims: Axes, keep: bool) -> Results:
    return [(DType.BOOL, reduced_shape(x, dims, keep))]


@operator(f"All{_PARAMS}", "math/all", _TAKES, results=_results, step=Step("ReduceAll"))
def all_true(call: Composer, x: Operand, dims: Axes, keep: bool, out: Operand) -> None:
    """Whether no element is zero along `dim`, or at all if that is empty."""
    _check(call, x, out)
    checks.require_plain_format(x)
    axes = reduced_axes("dim", dims, x)
    checks.require_shape(out, reduced_shape(x, dims, keep))
    _fold(call, Op.AND, x, axes, out)


@operator(f"Any{_PARAMS}", "math/any", _TAKES, results=_results, step=Step("ReduceAny"))
def any_true(call: Composer, x: Operand, dims: Axes, keep: bool, out: Operand) -> None:
    """Whether some element is not zero along `dim`, or at all if that is empty."""
    _check(call, x, out)
    axes = reduced_axes("dim", dims, x, may_repeat=True)
    if not x.is_empty:
        checks.require_result_shape(out, reduced_shape(x, dims, keep))
    _fold(call, Op.OR, x, axes, out)


def _check(call: Composer, x: Operand, out: Operand) -> None:
    checks.require_supported(call, _TAKES["self"], x)
    checks.require_supported(call, _TAKES["out"], out)
    checks.require_rank_at_most(call, checks.MOST_AXES, x, out)


def _fold(call: Composer, op: Op, x: Operand, axes: Axes, out: Operand) -> None:
    if x.is_empty:
        return fill(call, out, op is Op.AND)
    values = read_with_an_axis(call, x, None if x.dtype in _READ_WITHOUT_CAST[op][call.chip] else DType.BOOL)
    call.write(out, values.to(DType.BOOL).reduce(op, axes), DType.BOOL)
