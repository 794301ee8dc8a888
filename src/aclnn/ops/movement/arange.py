"""Evenly spaced numbers."""

import math
from fractions import Fraction

from aclnn.core.chips import ByChip
from aclnn.core.dtypes import DType, is_integer, log_name
from aclnn.core.scalar import Scalar, make_scalar
from aclnn.core.status import invalid
from aclnn.ir.formulas import iota
from aclnn.level0.composer import Composer
from aclnn.level0.operand import Operand
from aclnn.ops import checks
from aclnn.ops.declaration import Results
from aclnn.ops.first_declarations import operator, output, scalar
from aclnn.ops.movement.common import BASIC
from aclnn.ops.promotion import is_integral

_BOUNDS = ByChip(f"{BASIC} DOUBLE", from_a2="BF16")
_VALUES = ByChip("FLOAT FLOAT16 DOUBLE INT32 INT64", from_a2="BF16")
_NAMES = "start", "end", "step"


def _count(start: float, end: float, step: float) -> int:
    distance = end - start
    steps = Fraction(distance, step) if isinstance(distance, int) and isinstance(step, int) else distance / step
    return math.ceil(max(min(steps, 2**63), 0))


def _single(value: float) -> float:
    return float(make_scalar(value, DType.FLOAT).value)


def _results(*bounds: Scalar) -> Results:
    dtype = DType.INT64 if all(is_integral(each.dtype) for each in bounds) else DType.FLOAT
    if not all(isinstance(each.value, int | float) for each in bounds):
        return [(dtype, (0,))]
    return [(dtype, (_count(*(each.value for each in bounds)),))]


@operator(
    "Arange",
    *(scalar(name, _BOUNDS) for name in _NAMES),
    output("out", _VALUES),
    header="aclnn_arange.h",
    library="math",
    results=_results,
)
def arange(call: Composer, start: Scalar, end: Scalar, step: Scalar, out: Operand) -> None:
    """The numbers from `start` up to `end`, which is left out, `step` apart.

    `out` may have any shape, and its size decides how many numbers are made. Beyond ceil((end - start) / step) of them,
    a card's are undefined; here they go on, with a warning. For an integer `out`, the scalars are truncated first.
    """
    given = start.value, end.value, step.value
    for name, bound in zip(_NAMES, (start, end, step), strict=True):
        checks.require_dtype_in(call, name, bound.dtype, _BOUNDS)
    checks.require_supported(call, _VALUES, out)
    described = "start is {}, end is {} and step is {}".format(*given)
    if not all(map(math.isfinite, given)):
        raise invalid(f"{described}, but all must be finite")
    is_whole = is_integer(out.dtype)
    first, last, stride = map(int if is_whole else float if out.dtype is DType.DOUBLE else _single, given)
    if stride == 0 or (first > last if stride > 0 else first < last):
        raise invalid(f"{described}; for {log_name(out.dtype)}, step must not be 0, and must lead from start to end")
    count = _count(*given)
    if out.size > count + 1:  # one more can come of counting in FLOAT, which CANN advises
        call.warnings.append(f"out has {out.size} elements, but a card sets only {count}, as {described}")
    places = iota((out.size,), 0)
    call.write(out, places * stride + first if is_whole else places.to(DType.DOUBLE) * step.value + start.value)
