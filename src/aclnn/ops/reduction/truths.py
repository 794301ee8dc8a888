"""aclnnAll and aclnnAny."""

from functools import partial

from aclnn.core.chips import ByChip
from aclnn.core.dtypes import DType
from aclnn.ir.graph import Op
from aclnn.level0.composer import Composer
from aclnn.level0.operand import Operand
from aclnn.ops import checks
from aclnn.ops.first_declarations import attribute, int_array, operator, output, tensor
from aclnn.ops.reduction.axes import Axes, fill, read_with_an_axis, reduced_axes, reduced_shape

_VALUES = ByChip("FLOAT FLOAT16 DOUBLE INT8 INT16 INT32 INT64 UINT8 BOOL", from_a2="BF16")
_TRUTHS = ByChip("BOOL UINT8")

_declare = partial(
    operator,
    library="math",
    results=lambda x, dims, keep: [(DType.BOOL, reduced_shape(x, dims, keep))],
)
_PARAMS = tensor("self", _VALUES), int_array("dim"), attribute("bool keepdim"), output("out", _TRUTHS)


@_declare("All", *_PARAMS, header="aclnn_all.h")
def all_true(call: Composer, x: Operand, dims: Axes, keep: bool, out: Operand) -> None:
    """Whether no element is zero along `dim`, or at all if that is empty."""
    _check(call, x, out)
    checks.require_plain_format(x)
    axes = reduced_axes("dim", dims, x)
    checks.require_shape(out, reduced_shape(x, dims, keep))
    call.write(out, read_with_an_axis(call, x, DType.BOOL).reduce(Op.AND, axes))


@_declare("Any", *_PARAMS, header="aclnn_any.h")
def any_true(call: Composer, x: Operand, dims: Axes, keep: bool, out: Operand) -> None:
    """Whether some element is not zero along `dim`, or at all if that is empty."""
    _check(call, x, out)
    axes = reduced_axes("dim", dims, x, may_repeat=True)
    if x.is_empty:
        return fill(call, out, False)
    checks.require_result_shape(out, reduced_shape(x, dims, keep))
    call.write(out, read_with_an_axis(call, x, DType.BOOL).reduce(Op.OR, axes))


def _check(call: Composer, x: Operand, out: Operand) -> None:
    checks.require_supported(call, _VALUES, x)
    checks.require_supported(call, _TRUTHS, out)
    checks.require_rank_at_most(call, checks.MOST_AXES, x, out)
