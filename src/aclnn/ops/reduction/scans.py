"""aclnnCumsum and aclnnCumprod."""

from aclnn.core.dtypes import log_names
from aclnn.ir.array import Array
from aclnn.ir.graph import Op
from aclnn.ops import Composer, Core, Operand, Step, checks, imply, invalid, kernels, operator, undefined
from aclnn.ops.implied import ACCUMULATED
from aclnn.ops.reduction.axes import read_with_an_axis
from aclnn.ops.terms import (
    COMPLEX,
    INDICES,
    NUMBERS,
    WIDE_UNSIGNED,
    ByChip,
    Chip,
    DType,
    Kind,
    Scalar,
    Spec,
    dtypes,
    log_name,
)

_SUMS = ByChip(f"{NUMBERS} {COMPLEX}", from_a2="BF16")
_FACTORS = ByChip(f"{NUMBERS} BF16 {WIDE_UNSIGNED}")
_TAKES = {"input": _FACTORS, "dim": INDICES}
_PRODUCTS = Step("Cumprod", Core.AICPU)
_ON_CUBE = Step("CumsumCube", Core.AICORE)
_CUBE_DTYPES = dtypes("FLOAT FLOAT16 BF16")

# A running total rounds once for every element before it, so FLOAT would drift on a long axis.
_ACCUMULATOR = {Kind.FLOAT: DType.DOUBLE, Kind.COMPLEX: DType.COMPLEX128}


@operator(
    "Cumsum(Tensor self, int64_t dim, DataType dtype, out Tensor out)",
    "math/cumsum",
    {"dtype out": _SUMS},
    results=lambda x, dim, dtype: [(dtype, x.shape)],
    step=None,
)
def cumsum(call: Composer, x: Operand, dim: int, dtype: DType, out: Operand) -> None:
    """The running sums along `dim`, after converting the elements to `dtype`."""
    checks.require_supported(call, _SUMS, out)
    checks.require_same_dtype(out, "dtype", dtype)
    checks.require_shape(out, x.shape)
    checks.require_rank_at_most(call, checks.MOST_AXES, x)
    axis = checks.axis_of("dim", dim, x)
    if not x.is_empty:
        step = _ON_CUBE if _suits_cube(call, out, axis) else kernels.CUMSUM
        call.write(out, call.step(step, _scanned(call, Op.ADD, x, axis, dtype), dtype))


imply(cumsum, dtype=ACCUMULATED)


def _suits_cube(call: Composer, out: Operand, axis: int) -> bool:
    if not call.chip.is_a2_or_a3 or out.dtype not in _CUBE_DTYPES or axis != out.rank - 1:
        return False
    length = out.shape[-1]
    return length >= 512 and out.size >= 12_800 * length and all(size <= 50_000_000 for size in out.shape)


def _require_factors(chip: Chip, x: Spec | None, dim: Scalar | None, *others: object) -> None:
    """CANN finds a null `out` only when it comes to its dtype."""
    if x is not None and dim is not None and x.dtype not in _FACTORS[chip]:
        raise invalid(f"input is {log_name(x.dtype)}; {chip.name} takes {log_names(_FACTORS[chip])}")


@operator(
    'Cumprod(Tensor input, Scalar dim, DataType dtype = "DT_UNDEFINED", out Tensor out)',
    "math/cumprod",
    _TAKES | {"out": _FACTORS},
    results=lambda x, dim, dtype: [(x.dtype if dtype is DType.DT_UNDEFINED else dtype, x.shape)],
    step=_PRODUCTS,
    before_nulls=_require_factors,
)
def cumprod(call: Composer, x: Operand, dim: Scalar, dtype: DType, out: Operand) -> None:
    """The running products along `dim`, after converting the elements to `dtype`.

    DT_UNDEFINED stands for the dtype of `out`. Every chip runs it on the AI CPU, so FLOAT16 does not saturate.
    """
    checks.require_supported(call, _FACTORS, x, out)
    checks.require_dtype_in(call, "dim", dim.dtype, INDICES)
    narrowed = (dim.value + 2**31) % 2**32 - 2**31  # CANN checks it as INT32
    axis = checks.axis_of("dim", narrowed, x)
    checks.require_shape(out, x.shape)
    if dtype not in (DType.DT_UNDEFINED, out.dtype):  # CANN reports success, and gives no executor
        raise undefined(f"out is {log_name(out.dtype)}, which does not match dtype, {log_name(dtype)}")
    if not x.is_empty:
        if narrowed != dim.value:
            raise undefined(f"dim is {dim.value}, but input has {x.rank} axes")
        call.write(out, _scanned(call, Op.MULTIPLY, x, axis, out.dtype))


@operator("InplaceCumprod(inout Tensor input, Scalar dim)", "math/cumprod", _TAKES, step=_PRODUCTS)
def in_place_cumprod(call: Composer, x: Operand, dim: Scalar) -> None:
    """Cumprod, written back to `input`."""
    cumprod.compose(call, x, dim, x.dtype, x)


def _scanned(call: Composer, op: Op, x: Operand, axis: int, dtype: DType) -> Array:
    return read_with_an_axis(call, x, dtype).to(_ACCUMULATOR.get(dtype.kind, dtype)).scan(op, axis)
