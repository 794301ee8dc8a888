"""aclnnCumsum and aclnnCumprod."""

from aclnn.ir.graph import Op
from aclnn.ops import Composer, Core, Operand, Step, checks, operator
from aclnn.ops.reduction.axes import read_with_an_axis
from aclnn.ops.terms import COMPLEX, INDICES, NUMBERS, WIDE_UNSIGNED, ByChip, DType, Kind, Scalar

_SUMS = ByChip(f"{NUMBERS} {COMPLEX}", from_a2="BF16")
_FACTORS = ByChip(f"{NUMBERS} BF16 {WIDE_UNSIGNED}")
_TAKES = {"input": _FACTORS, "dim": INDICES}
_PRODUCTS = Step("Cumprod", Core.AICPU)

# A running total rounds once for every element before it, so FLOAT would drift on a long axis.
_ACCUMULATOR = {Kind.FLOAT: DType.DOUBLE, Kind.COMPLEX: DType.COMPLEX128}


@operator(
    "Cumsum(Tensor self, int64_t dim, DataType dtype, out Tensor out)",
    "math/cumsum",
    {"dtype out": _SUMS},
    results=lambda x, dim, dtype: [(dtype, x.shape)],
)
def cumsum(call: Composer, x: Operand, dim: int, dtype: DType, out: Operand) -> None:
    """The running sums along `dim`, after converting the elements to `dtype`."""
    checks.require_supported(call, _SUMS, out)
    _scan(call, Op.ADD, x, dim, dtype, out)


@operator(
    'Cumprod(Tensor input, Scalar dim, DataType dtype = "DT_UNDEFINED", out Tensor out)',
    "math/cumprod",
    _TAKES | {"out": _FACTORS},
    results=lambda x, dim, dtype: [(x.dtype if dtype is DType.DT_UNDEFINED else dtype, x.shape)],
    step=_PRODUCTS,
)
def cumprod(call: Composer, x: Operand, dim: Scalar, dtype: DType, out: Operand) -> None:
    """The running products along `dim`, after converting the elements to `dtype`.

    DT_UNDEFINED stands for the dtype of `out`. Every chip runs it on the AI CPU, so FLOAT16 does not saturate.
    """
    checks.require_supported(call, _FACTORS, x, out)
    checks.require_dtype_in(call, "dim", dim.dtype, INDICES)
    _scan(call, Op.MULTIPLY, x, dim.value, out.dtype if dtype is DType.DT_UNDEFINED else dtype, out)


@operator("InplaceCumprod(inout Tensor input, Scalar dim)", "math/cumprod", _TAKES, step=_PRODUCTS)
def in_place_cumprod(call: Composer, x: Operand, dim: Scalar) -> None:
    """Cumprod, written back to `input`."""
    cumprod.compose(call, x, dim, x.dtype, x)


def _scan(call: Composer, op: Op, x: Operand, dim: int, dtype: DType, out: Operand) -> None:
    checks.require_same_dtype(out, "dtype", dtype)
    checks.require_shape(out, x.shape)
    checks.require_rank_at_most(call, checks.MOST_AXES, x)
    axis = checks.axis_of("dim", dim, x)
    if not x.is_empty:
        call.write(out, read_with_an_axis(call, x, dtype).to(_ACCUMULATOR.get(dtype.kind, dtype)).scan(op, axis))
