"""aclnnLinalgCross."""

from aclnn.ir.structure import concatenate
from aclnn.level0.composer import Value
from aclnn.level0.moves import expanded
from aclnn.ops import Composer, Core, Operand, Step, checks, invalid, kernel_refused, operator
from aclnn.ops.terms import ByChip

_INTEGERS = "INT8 INT16 INT32 UINT8"
_VALUES = ByChip(f"FLOAT FLOAT16 DOUBLE {_INTEGERS} INT64 COMPLEX64 COMPLEX128", from_a2="BF16")
_CROSS = Step("Cross", ByChip(f"FLOAT FLOAT16 {_INTEGERS}", from_a2="BF16", not_on_950=_INTEGERS))
_CROSS_V2 = Step("Cross", Core.AICORE, "CrossV2")
_SUITS_V2 = ByChip("", from_a2="FLOAT FLOAT16 BF16 INT16 INT32", not_on_950="FLOAT FLOAT16 BF16 INT16 INT32")


@operator(
    "LinalgCross(Tensor self, Tensor other, int64_t dim = -1, out Tensor out)",
    "math/linalg_cross",
    _VALUES,
    results=lambda x, y, dim: [(x.dtype, checks.broadcast_shape(x, y))],
    step=None,
)
def linalg_cross(call: Composer, x: Operand, y: Operand, dim: int, out: Operand) -> None:
    """The cross products of the vectors along the axis `dim` of `self`, which has size 3. The operands broadcast.

    Before the 950, they may broadcast along that axis too. The 950's AI Core needs operands of one rank.
    """
    checks.require_one_dtype(call, _VALUES, x, y, out)
    checks.require_rank_at_most(call, checks.MOST_AXES, x, y, out)
    checks.require_shape(out, checks.broadcast_shape(x, y))
    axis = checks.real_axis_of("dim", dim, x) - x.rank
    if out.is_empty:
        return
    left, right = call.read(x), call.read(y)
    if (size := (x if call.chip.is_950 else out).shape[axis]) != 3:
        raise invalid(f"the vectors along dim {dim} have {size} elements, but must have 3")
    step = _CROSS_V2 if x.dtype in _SUITS_V2[call.chip] else _CROSS
    reads: list[Value] = [left, right]
    if not call.chip.is_950:
        reads = reads if x.shape == y.shape else [expanded(call, each, out.shape) for each in reads]
    elif step.core(call.chip, x.dtype) is Core.AICORE and (y.rank != x.rank or y.shape[axis] != 3):
        given = f"self has shape {list(x.shape)} and other {list(y.shape)}"
        raise kernel_refused(f"{given}; {call.chip.name} needs one rank, and 3 elements of each along dim")
    made = call.record(step, *reads, shape=out.shape)
    left, right = left.broadcast_to(out.shape), right.broadcast_to(out.shape)
    a, b = ([each.sliced(axis, place, place + 1) for place in range(3)] for each in (left, right))
    parts = [call.round(a[i] * b[j] - a[j] * b[i], out.dtype) for i, j in ((1, 2), (2, 0), (0, 1))]
    call.write(out, concatenate(parts, axis), made=made)
