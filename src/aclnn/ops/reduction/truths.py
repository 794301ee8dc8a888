"""aclnnAll and aclnnAny."""

from aclnn.ir.array import Array
from aclnn.ir.graph import Op
from aclnn.level0.moves import require_label_fits
from aclnn.ops import Composer, Operand, Results, Step, checks, kernels, operator
from aclnn.ops.movement.common import fill
from aclnn.ops.reduction.axes import Axes, read_with_an_axis, reduced_axes, reduced_shape
from aclnn.ops.reduction.routes import is_folded_where_it_lies, read_for_fold
from aclnn.ops.terms import NUMBERS, ByChip, DType

_TAKES = {"self": ByChip(f"{NUMBERS} BOOL", from_a2="BF16"), "out": ByChip("BOOL UINT8")}
_PARAMS = "(Tensor self, IntArray dim = [], bool keepdim = false, out Tensor out)"
_READ_WITHOUT_CAST = ByChip("", from_a2="FLOAT FLOAT16 BF16")


def _results(x: Operand, dims: Axes, keep: bool) -> Results:
    return [(DType.BOOL, reduced_shape(x, dims, keep))]


@operator(f"All{_PARAMS}", "math/all", _TAKES, results=_results, step=None)
def all_true(call: Composer, x: Operand, dims: Axes, keep: bool, out: Operand) -> None:
    """Whether no element is zero along `dim`, or at all if that is empty."""
    _check(call, x, out)
    checks.require_plain_format(x)
    axes = reduced_axes("dim", dims, x)
    checks.require_shape(out, reduced_shape(x, dims, keep))
    if x.is_empty:
        return fill(call, out, True)
    values = read_with_an_axis(call, x, None if x.dtype in _READ_WITHOUT_CAST[call.chip] else DType.BOOL)
    _write(call, kernels.REDUCE_ALL, x, values.to(DType.BOOL).reduce(Op.AND, axes), out)


@operator(f"Any{_PARAMS}", "math/any", _TAKES, results=_results, step=None)
def any_true(call: Composer, x: Operand, dims: Axes, keep: bool, out: Operand) -> None:
    """Whether some element is not zero along `dim`, or at all if that is empty."""
    _check(call, x, out)
    axes = reduced_axes("dim", dims, x, may_repeat=True)
    if x.is_empty:
        return fill(call, out, False)
    if call.chip.is_950:
        dtype = x.dtype if is_folded_where_it_lies(call, x, axes) else DType.BOOL
    else:
        dtype = x.dtype if x.dtype in _READ_WITHOUT_CAST[call.chip] else DType.BOOL
    values = read_for_fold(call, x, axes, dtype)
    shape = reduced_shape(x, dims, keep)
    checks.require_result_shape(out, shape)
    require_label_fits(out, shape)
    _write(call, kernels.REDUCE_ANY, x, values.reshape(x.shape or (1,)).to(DType.BOOL).reduce(Op.OR, axes), out)


def _check(call: Composer, x: Operand, out: Operand) -> None:
    checks.require_supported(call, _TAKES["self"], x)
    checks.require_supported(call, _TAKES["out"], out)
    checks.require_rank_at_most(call, checks.MOST_AXES, x, out)


def _write(call: Composer, step: Step, x: Operand, truths: Array, out: Operand) -> None:
    """On A2 and A3, the kernel answers floats with floats."""
    dtype = DType.BOOL
    if x.dtype in _READ_WITHOUT_CAST[call.chip] and not call.chip.is_950:
        dtype = DType.FLOAT if x.dtype is DType.BF16 else x.dtype
    call.write(out, call.step(step, truths, dtype), dtype)
