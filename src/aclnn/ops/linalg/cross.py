"""aclnnLinalgCross."""

from aclnn.ir.structure import concatenate
from aclnn.ops import Composer, Operand, Step, checks, invalid, operator
from aclnn.ops.terms import ByChip

_INTEGERS = "INT8 INT16 INT32 UINT8"
_VALUES = ByChip(f"FLOAT FLOAT16 DOUBLE {_INTEGERS} INT64 COMPLEX64 COMPLEX128", from_a2="BF16")


@operator(
    "LinalgCross(Tensor self, Tensor other, int64_t dim = -1, out Tensor out)",
    "math/linalg_cross",
    _VALUES,
    results=lambda x, y, dim: [(x.dtype, checks.broadcast_shape(x, y))],
    step=Step("Cross", ByChip(f"FLOAT FLOAT16 {_INTEGERS}", from_a2="BF16", not_on_950=_INTEGERS)),
)
def linalg_cross(call: Composer, x: Operand, y: Operand, dim: int, out: Operand) -> None:
    """The cross products of the vectors along the axis `dim` of `self`, which has size 3. The operands broadcast.

    Before the 950, `self` may broadcast along that axis too.
    """
    checks.require_one_dtype(call, _VALUES, x, y, out)
    checks.require_rank_at_most(call, checks.MOST_AXES, x, y, out)
    checks.require_shape(out, checks.broadcast_shape(x, y))
    axis = checks.real_axis_of("dim", dim, x) - x.rank
    if out.is_empty:
        return
    if (size := (x if call.chip.is_950 else out).shape[axis]) != 3:
        raise invalid(f"the vectors along dim {dim} have {size} elements, but must have 3")
    left, right = (call.read(each).broadcast_to(out.shape) for each in (x, y))
    a, b = ([each.sliced(axis, place, place + 1) for place in range(3)] for each in (left, right))
    parts = [call.round(a[i] * b[j] - a[j] * b[i], out.dtype) for i, j in ((1, 2), (2, 0), (0, 1))]
    call.write(out, concatenate(parts, axis))
