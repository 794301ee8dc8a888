"""A sum that skips NaN, and the sum of a diagonal."""

from aclnn.ir.array import computed_in, full
from aclnn.ir.formulas import is_nan, where
from aclnn.ir.graph import Op
from aclnn.level0.moves import from_host
from aclnn.ops import Composer, Core, Operand, Step, checks, imply, kernels, operator, promotion
from aclnn.ops.binary.elementwise import REAL_OR_COMPLEX
from aclnn.ops.implied import ACCUMULATED
from aclnn.ops.movement.common import fill
from aclnn.ops.movement.diagonals import diagonal
from aclnn.ops.reduction.axes import Axes, read_with_an_axis, reduced_axes, reduced_shape
from aclnn.ops.reduction.routes import write_made
from aclnn.ops.terms import INTEGRAL, ByChip, DType

_NAN_SUM = Step("ReduceNansum", Core.AICORE)
_TRACE = Step("Trace", ByChip("FLOAT"))
_WITH_NANS = ByChip("", from_a2=f"FLOAT FLOAT16 BF16 {INTEGRAL}", not_on_950=INTEGRAL)


@operator(
    "ReduceNansum(Tensor self, IntArray dim = [], bool keepDim = false, DataType dtype, out Tensor out)",
    "math/reduce_nansum",
    {"self dtype out": _WITH_NANS},
    results=lambda x, dims, keep, dtype: [(dtype, reduced_shape(x, dims, keep))],
    step=None,
)
def nan_sum(call: Composer, x: Operand, dims: Axes, keep: bool, dtype: DType, out: Operand) -> None:
    """Adds the elements along `dim`, or all if that is empty, after converting them to `dtype`. NaN counts as 0.

    A `self` without axes is only converted, so its NaN stays.
    """
    checks.require_supported(call, _WITH_NANS, x, out)
    checks.require_same_dtype(out, "dtype", dtype)
    promotion.require_result_fits(x.dtype, out)
    axes = reduced_axes("dim", dims, x)
    checks.require_rank_at_most(call, checks.MOST_AXES, x, out)
    if x.is_empty:
        return fill(call, out, 0)
    values = read_with_an_axis(call, x, dtype)
    checks.require_result_shape(out, reduced_shape(x, dims, keep))
    if not promotion.is_floating(x.dtype):
        step, op = (kernels.REDUCE_ANY, Op.OR) if dtype is DType.BOOL else (kernels.REDUCE_SUM, Op.ADD)
        call.write(out, call.step(step, values.reduce(op, axes), dtype))
    elif x.rank:
        call.write(out, call.step(_NAN_SUM, where(is_nan(values), 0, values).sum(axes), dtype))
    else:
        write_made(call, out, values, call.record_cast(values, dtype))


imply(nan_sum, dtype=ACCUMULATED)


def _trace_dtype(x: Operand) -> DType:
    return DType.INT64 if promotion.is_integral(x.dtype) else x.dtype


@operator(
    "Trace(Tensor self, out Tensor out)",
    "math/trace",
    REAL_OR_COMPLEX,
    results=lambda x: [(_trace_dtype(x), ())],
    step=None,
)
def trace(call: Composer, x: Operand, out: Operand) -> None:
    """The sum of a matrix's diagonal, for integers as INT64."""
    checks.require_rank(x, 2)
    checks.require_rank(out, 0)
    checks.require_supported(call, REAL_OR_COMPLEX, x)
    checks.require_same_dtype(out, "the sum", _trace_dtype(x))
    if x.is_empty:
        return call.write(out, full((), 0, out.dtype), made=from_host(out.dtype))
    wide = computed_in(out.dtype)
    cast = None if wide is out.dtype else wide
    call.write(out, call.step(_TRACE, diagonal(call.read(x, cast)).to(wide).sum(0), by=cast or x.dtype), cast)
