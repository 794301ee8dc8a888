"""A vector norm with a dtype, a sum that skips NaN, and the sum of a diagonal."""

from aclnn.ir.array import computed_in
from aclnn.ir.formulas import is_nan, where
from aclnn.ir.graph import Op
from aclnn.ops import Composer, Operand, Step, checks, invalid, operator, promotion
from aclnn.ops.binary.elementwise import REAL_OR_COMPLEX
from aclnn.ops.movement.diagonals import diagonal
from aclnn.ops.reduction.axes import Axes, fill, read_with_an_axis, reduced_axes, reduced_shape
from aclnn.ops.reduction.magnitudes import norm
from aclnn.ops.terms import INTEGRAL, WIDE_UNSIGNED, ByChip, DType, Scalar, log_name

_MEASURED = ByChip(
    f"FLOAT FLOAT16 BF16 DOUBLE {INTEGRAL} {WIDE_UNSIGNED}", not_on_950=f"DOUBLE {INTEGRAL} {WIDE_UNSIGNED}"
)
_WITH_NANS = ByChip("", from_a2=f"FLOAT FLOAT16 BF16 {INTEGRAL}", not_on_950=INTEGRAL)


@operator(
    "LinalgVectorNorm(Tensor self, Scalar ord = 2.0, IntArray dims = [], bool keepDims = false, DataType dtype, "
    "out Tensor out)",
    "nn/linalg_vector_norm",
    {"self dtype out": _MEASURED},
    results=lambda x, p, dims, keep, dtype: [(dtype, reduced_shape(x, dims, keep))],
    step=None,
)
def vector_norm(call: Composer, x: Operand, p: Scalar, dims: Axes, keep: bool, dtype: DType, out: Operand) -> None:
    """Norm, as `dtype`, and for real numbers only.

    On the 950, `dtype` is FLOAT or that of `self`. Before it, CANN has no list of dtypes; those beyond the ones here
    are not implemented.
    """
    checks.require_same_dtype(out, "dtype", dtype)
    for each in (x, out):
        if promotion.is_complex(each.dtype):
            raise invalid(f"{each.name} is {log_name(each.dtype)}, but must be real")
    if call.chip.is_950 and dtype is not DType.FLOAT:
        checks.require_same_dtype(x, "dtype", dtype)
    norm.compose(call, x, p, dims, keep, out)


@operator(
    "ReduceNansum(Tensor self, IntArray dim = [], bool keepDim = false, DataType dtype, out Tensor out)",
    "math/reduce_nansum",
    {"self dtype out": _WITH_NANS},
    results=lambda x, dims, keep, dtype: [(dtype, reduced_shape(x, dims, keep))],
)
def nan_sum(call: Composer, x: Operand, dims: Axes, keep: bool, dtype: DType, out: Operand) -> None:
    """Adds the elements along `dim`, or all if that is empty, after converting them to `dtype`. NaN counts as 0."""
    checks.require_supported(call, _WITH_NANS, x, out)
    checks.require_same_dtype(out, "dtype", dtype)
    promotion.require_result_fits(x.dtype, out)
    axes = reduced_axes("dim", dims, x)
    checks.require_rank_at_most(call, checks.MOST_AXES, x, out)
    if x.is_empty:
        return fill(call, out, 0)
    checks.require_result_shape(out, reduced_shape(x, dims, keep))
    values = read_with_an_axis(call, x, dtype)
    if promotion.is_floating(x.dtype):
        return call.write(out, where(is_nan(values), 0, values).sum(axes))
    step, op = (Step("ReduceAny"), Op.OR) if dtype is DType.BOOL else (Step("ReduceSumOp", kernel="ReduceSum"), Op.ADD)
    call.write(out, call.step(step, values.reduce(op, axes), dtype))


def _trace_dtype(x: Operand) -> DType:
    return DType.INT64 if promotion.is_integral(x.dtype) else x.dtype


@operator(
    "Trace(Tensor self, out Tensor out)", "math/trace", REAL_OR_COMPLEX, results=lambda x: [(_trace_dtype(x), ())]
)
def trace(call: Composer, x: Operand, out: Operand) -> None:
    """The sum of a matrix's diagonal, for integers as INT64."""
    checks.require_rank(x, 2)
    checks.require_rank(out, 0)
    checks.require_supported(call, REAL_OR_COMPLEX, x)
    checks.require_same_dtype(out, "the sum", _trace_dtype(x))
    if x.is_empty:
        return fill(call, out, 0)
    wide = computed_in(out.dtype)
    cast = None if wide is out.dtype else wide
    call.write(out, diagonal(call.read(x, cast)).to(wide).sum(0), cast)
