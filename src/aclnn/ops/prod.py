"""aclnnProd and aclnnProdDim."""

from aclnn.core.chips import ByChip
from aclnn.core.dtypes import DType
from aclnn.core.spec import Shape
from aclnn.level0.cast import cast
from aclnn.level0.composer import Composer, Operand
from aclnn.level0.movement import contiguous, view_copy
from aclnn.level0.reduction import fill, reduce_prod
from aclnn.ops import checks
from aclnn.ops.declaration import attribute, dtype_param, operator, output, tensor

_REAL = "FLOAT FLOAT16 DOUBLE INT8 INT16 INT32 INT64 UINT8 BOOL"
_FACTORS = ByChip(f"{_REAL} COMPLEX64 COMPLEX128", from_a2="BF16")
_FILLABLE = ByChip(f"{_REAL} BF16")


def _reduced_shape(shape: Shape, dim: int, keep_dim: bool) -> Shape:
    if not shape:
        return shape
    axis = dim % len(shape)
    return shape[:axis] + (1,) * keep_dim + shape[axis + 1 :]


@operator(
    "Prod",
    tensor("self", _FACTORS),
    dtype_param("dtype"),
    output("out"),
    header="aclnn_prod.h",
    library="math",
    results=lambda x, dtype: [(dtype, ())],
    replayed=True,
)
def prod(call: Composer, x: Operand, dtype: DType, out: Operand) -> None:
    """Multiplies all elements, after converting them to `dtype`."""
    _check(call, x, dtype, out)
    _multiply(call, x, tuple(range(x.rank)), False, out)


@operator(
    "ProdDim",
    tensor("self", _FACTORS),
    attribute("int64_t dim"),
    attribute("bool keepDim"),
    dtype_param("dtype"),
    output("out"),
    header="aclnn_prod.h",
    library="math",
    results=lambda x, dim, keep_dim, dtype: [(dtype, _reduced_shape(x.shape, dim, keep_dim))],
    replayed=True,
)
def prod_dim(call: Composer, x: Operand, dim: int, keep_dim: bool, dtype: DType, out: Operand) -> None:
    """Multiplies the elements along one axis, after converting them to `dtype`."""
    _check(call, x, dtype, out)
    _multiply(call, x, (checks.axis_of("dim", dim, x),), keep_dim, out)


def _check(call: Composer, x: Operand, dtype: DType, out: Operand) -> None:
    checks.require_supported(call, _FACTORS, x)
    checks.require_same_dtype(out, "dtype", dtype)
    checks.require_rank_at_most(call, checks.MOST_AXES, x, out)


def _multiply(call: Composer, x: Operand, axes: tuple[int, ...], keep_axes: bool, out: Operand) -> None:
    if x.is_empty:
        checks.require_dtype_in(call, "self is empty and out", out.dtype, _FILLABLE)
        if not out.is_empty:
            view_copy(call, fill(call, out.dtype, out.shape, 1), out)
        return
    product = reduce_prod(call, _factors(call, contiguous(call, x), out.dtype), axes, keep_axes)
    if not product.size == out.size == 1:
        checks.require_shape(out, product.shape)
    view_copy(call, cast(call, product, out.dtype), out)


def _factors(call: Composer, x: Operand, dtype: DType) -> Operand:
    """The input, in the dtype in which this chip multiplies it."""
    if x.dtype is dtype is DType.FLOAT16 or (dtype is DType.BOOL and not call.chip.is_950):
        return cast(call, x, DType.FLOAT)
    if call.chip.is_950 and x.dtype in (DType.FLOAT16, DType.BF16) and dtype is DType.FLOAT:
        return x
    if x.dtype is DType.UINT8 and dtype is DType.BOOL:
        return cast(call, x, dtype, kernel_reads=DType.INT8)
    return cast(call, x, dtype)
