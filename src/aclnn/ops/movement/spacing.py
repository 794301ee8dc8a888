"""Numbers from one end to the other, both included."""

from aclnn.core.scalar import rounded
from aclnn.ir.array import Array, full
from aclnn.ir.formulas import iota, where
from aclnn.ops import Composer, Operand, Results, Step, checks, invalid, kernels, operator, promotion, step_failed
from aclnn.ops.binary.elementwise import number
from aclnn.ops.movement.arange import arange
from aclnn.ops.movement.common import filled
from aclnn.ops.terms import ByChip, DType, Scalar

_FIRST = "FLOAT FLOAT16 DOUBLE INT8 INT32 UINT8"
_EVEN = ByChip(_FIRST, from_a2="BF16 INT16 INT64", not_on_310b=_FIRST)
_LINSPACE = Step("Linspace", ByChip("FLOAT FLOAT16 INT8 INT32 UINT8", from_a2="BF16 INT16"), "LinSpace")
_POWERS = ByChip("FLOAT FLOAT16 BF16")
_ENDS = "unchecked Scalar start, unchecked Scalar end"


def _spaced(call: Composer, start: Scalar, end: Scalar, steps: int, dtype: DType) -> Array:
    """The Linspace step. Each half counts from its own end, so that both ends are exact."""
    first, last = (number(call, each, dtype).to(DType.DOUBLE) for each in (start, end))
    places, stride = iota((steps,), 0).to(DType.DOUBLE), (last - first) / max(steps - 1, 1)
    values = where(places < max(steps // 2, 1), first + stride * places, last - stride * (steps - 1 - places))
    return call.step(_LINSPACE, values, dtype)


@operator(
    f"Linspace({_ENDS}, int64_t steps, out unchecked Tensor out)",
    "math/linspace",
    _EVEN,
    results=lambda start, end, steps: [(DType.FLOAT, (steps,))],
    step=None,
)
def linspace(call: Composer, start: Scalar, end: Scalar, steps: int, out: Operand) -> None:
    """`steps` evenly spaced numbers from `start` to `end`.

    The two are first converted to the dtype of `out`. INT64 is computed in FLOAT, and truncated.
    """
    for name, bound in (("start", start), ("end", end)):
        promotion.require_scalar_fits(name, bound, DType.DOUBLE)
    checks.require_supported(call, _EVEN, out)
    if out.size != steps:
        raise invalid(f"out has {out.size} elements, but steps is {steps}")
    if steps == 1:
        call.write(out, call.step(kernels.FILL, filled((1,), start, out.dtype)))
    elif steps:
        checks.require_result_shape(out, (steps,), step_failed)
        dtype = DType.FLOAT if out.dtype is DType.INT64 else out.dtype
        call.write(out, _spaced(call, start, end, steps, dtype), dtype)


@operator(
    f"LogSpace({_ENDS}, int64_t steps, double base = 10.0, out const unchecked Tensor result)",
    "math/logspace",
    _POWERS,
    results=lambda start, end, steps, base: [(DType.FLOAT, (steps,))],
    step=None,
)
def log_space(call: Composer, start: Scalar, end: Scalar, steps: int, base: float, out: Operand) -> None:
    """`base` to the power of each of `steps` evenly spaced numbers from `start` to `end`.

    The base and the exponents are rounded to the dtype of `result`.
    """
    checks.require_supported(call, _POWERS, out)
    if steps < 0:
        raise invalid(f"steps is {steps}, but must not be negative")
    if not steps:
        return
    checks.require_result_shape(out, (steps,), step_failed)
    dtype = DType.FLOAT if {start.dtype, end.dtype} == {DType.FLOAT16, DType.BF16} else out.dtype
    exponents = _spaced(call, start, end, steps, dtype)
    powers = full((), rounded(rounded(base, DType.FLOAT), dtype), DType.FLOAT) ** exponents.to(DType.FLOAT)
    call.write(out, call.step_in_place(kernels.POW, powers, exponents), dtype)


def _range_results(*bounds: Scalar) -> Results:
    start, end, step = (each.value.real for each in bounds)
    return [(DType.FLOAT, (int(min(max((end - start) / step + 1, 0), 2**62)) if step else 0,))]


@operator(
    f"Range({_ENDS}, unchecked Scalar step = 1, out unchecked Tensor out)",
    "math/range",
    {param.name: param.dtypes for param in arange.params if param.dtypes},
    results=_range_results,
    step=arange.step,
)
def closed_range(call: Composer, start: Scalar, end: Scalar, step: Scalar, out: Operand) -> None:
    """Arange, but with `end` included. A scalar that is not finite is not implemented."""
    if not out.rank:
        raise invalid("out has no axes, but must have one")
    arange.compose(call, start, end, step, out)
