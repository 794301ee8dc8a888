"""Writing along a diagonal."""

import math

from aclnn.core.scalar import make_scalar, rounded
from aclnn.ir import views
from aclnn.ir.array import Array, identity
from aclnn.ir.formulas import fmod, iota, where
from aclnn.ir.graph import Op
from aclnn.level0 import moves
from aclnn.ops import Composer, Core, Operand, Step, checks, imply, invalid, kernels, operator, promotion
from aclnn.ops.implied import Implied
from aclnn.ops.movement.common import BASIC, filled
from aclnn.ops.terms import ByChip, DType, Scalar, is_integer, log_name

_IDENTITIES = ByChip(BASIC, from_a2="BF16")
_FILLED = ByChip(f"{BASIC} DOUBLE", from_a2="BF16")
_LARGEST = {DType.FLOAT16: 65504, DType.FLOAT: (2 - 2**-23) * 2**127}


def diagonal(x: Array) -> Array:
    """The elements whose indices are all alike."""
    return Array(views.view(x.node, (min(x.shape),), [views.along(0)] * x.rank))


@operator(
    "Eye(int64_t n, int64_t m, out Tensor out)",
    "math/eye",
    _IDENTITIES,
    results=lambda rows, columns: [(DType.FLOAT, (rows, columns))],
    step=kernels.EYE,
)
def eye(call: Composer, rows: int, columns: int, out: Operand) -> None:
    """A matrix of `n` rows and `m` columns, with 1 on its diagonal and 0 elsewhere."""
    checks.require_supported(call, _IDENTITIES, out)
    checks.require_shape(out, (rows, columns))
    if not out.is_empty:
        made = None if call.chip.is_950 else moves.in_place(call, kernels.EYE, moves.as_given(out))
        call.write(out, iota(out.shape, 0).equals(iota(out.shape, 1)), made=made)


imply(eye, m=Implied("`n`", lambda given: given.n))


def _overflows(scalar: Scalar, dtype: DType) -> bool:
    value = scalar.value
    if dtype is DType.UINT8 and isinstance(value, int):  # a negative one may wrap
        value = abs(value)
    if is_integer(dtype):
        highest = identity(Op.MINIMUM, dtype)
        if not isinstance(value, int):  # the limit is rounded for the comparison
            highest = rounded(highest, DType.DOUBLE if scalar.dtype is DType.DOUBLE else DType.FLOAT)
        return not identity(Op.MAXIMUM, dtype) <= value <= highest
    return bool(_LARGEST.get(dtype, math.inf) < abs(value) < math.inf)


@operator(
    "InplaceFillDiagonal(inout Tensor selfRef, Scalar fillValue, bool wrap = false)",
    "math/fill_diagonal",
    _FILLED,
    step=Step("FillDiagonal", Core.AICPU, keeps_format=True),
)
def fill_diagonal(call: Composer, x: Operand, value: Scalar, wrap: bool) -> None:
    """Sets the elements whose indices are all alike to `fillValue`.

    With `wrap`, the diagonal of a tall matrix starts again after skipping a row. `fillValue` is first rounded to FLOAT.
    """
    checks.require_supported(call, _FILLED, x)
    checks.require_rank_at_most(call, checks.MOST_AXES, x)
    if x.rank < 2 or (x.rank > 2 and min(x.shape) != max(x.shape)):
        raise invalid(f"selfRef has shape {list(x.shape)}, but must have two axes, or more of one size")
    promotion.require_scalar_fits("fillValue", value, DType.FLOAT)
    if _overflows(value, x.dtype):
        raise invalid(f"fillValue is {value.value}, which {log_name(x.dtype)} cannot hold")
    if x.is_empty:
        return
    kept, value = call.view(x), make_scalar(rounded(value.value, DType.FLOAT))
    if wrap and x.shape[0] > x.shape[1] + 1:
        is_filled = fmod(iota(x.shape, 0), x.shape[1] + 1).equals(iota(x.shape, 1))
        return call.write(x, where(is_filled, filled((), value, x.dtype), kept))
    part = diagonal(Array(x.node))
    call.write_part(x, part, filled(part.shape, value, x.dtype))
