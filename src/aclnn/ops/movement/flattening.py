"""aclnnFlatten."""

import math

from aclnn.ops import Composer, Core, Operand, Step, checks
from aclnn.ops.movement.common import BASIC, mover
from aclnn.ops.terms import WIDE_UNSIGNED, ByChip, Shape

_VALUES = ByChip(f"{BASIC} {WIDE_UNSIGNED}", from_a2="BF16")
_FLATTEN = Step("Flatten", Core.AICORE)


def _matrix_shape(x: Operand, axis: int) -> Shape:
    first = checks.axis_of("axis", axis, x)
    return math.prod(x.shape[:first]), math.prod(x.shape[first:])


@mover("Flatten(Tensor self, int64_t axis = 1, out Tensor out)", "math/flatten", _VALUES, _matrix_shape)
def flatten(call: Composer, x: Operand, axis: int, out: Operand) -> None:
    """Copies `self` into a matrix, whose rows are the axes before `axis` and whose columns are the others."""
    checks.require_rank_at_most(call, checks.MOST_AXES, x)
    checks.require_shape(out, _matrix_shape(x, axis))
    if not x.is_empty:
        values = call.view(x).reshape(out.shape)
        call.write(out, values if call.chip.is_950 else call.step(_FLATTEN, values))
