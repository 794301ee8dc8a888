"""aclnnProd and aclnnProdDim."""

from aclnn.ir.array import Array, computed_in, full
from aclnn.ir.graph import Op
from aclnn.ops import Composer, Operand, Step, checks, imply, kernels, operator, require_copyable
from aclnn.ops.implied import ACCUMULATED
from aclnn.ops.reduction.axes import reduced_shape
from aclnn.ops.terms import COMPLEX, NUMBERS, ByChip, DType, Format

_FACTORS = ByChip(f"{NUMBERS} BOOL {COMPLEX}", from_a2="BF16")
_FILLABLE = ByChip(f"{NUMBERS} BOOL BF16")
_PRODUCT = Step("ReduceProd", ByChip("FLOAT FLOAT16 BF16 INT8 UINT8 INT64", from_a2="INT32", on_950="BOOL"))


@operator(
    "Prod(Tensor self, DataType dtype, out Tensor out)",
    "math/prod",
    {"self": _FACTORS},
    step=None,
    results=lambda x, dtype: [(dtype, ())],
)
def prod(call: Composer, x: Operand, dtype: DType, out: Operand) -> None:
    """Multiplies all elements, after converting them to `dtype`."""
    _check(call, x, dtype, out)
    _multiply(call, x, tuple(range(x.rank)), False, out)


@operator(
    "ProdDim(Tensor self, int64_t dim, bool keepDim = false, DataType dtype, out Tensor out)",
    "math/prod",
    {"self": _FACTORS},
    step=None,
    results=lambda x, dim, keep_dim, dtype: [(dtype, reduced_shape(x, [dim], keep_dim))],
)
def prod_dim(call: Composer, x: Operand, dim: int, keep_dim: bool, dtype: DType, out: Operand) -> None:
    """Multiplies the elements along one axis, after converting them to `dtype`."""
    _check(call, x, dtype, out)
    _multiply(call, x, (checks.axis_of("dim", dim, x),), keep_dim, out)


imply(prod, dtype=ACCUMULATED)
imply(prod_dim, dtype=ACCUMULATED)


def _check(call: Composer, x: Operand, dtype: DType, out: Operand) -> None:
    checks.require_supported(call, _FACTORS, x)
    checks.require_same_dtype(out, "dtype", dtype)
    checks.require_rank_at_most(call, checks.MOST_AXES, x, out)


def _multiply(call: Composer, x: Operand, axes: tuple[int, ...], keep_axes: bool, out: Operand) -> None:
    if x.is_empty:
        checks.require_dtype_in(call, "self is empty and out", out.dtype, _FILLABLE)
        if not out.is_empty:
            call.write(out, call.step(kernels.FILL, full(out.shape, 1, out.dtype)))
        return
    product = _product(call, _factors(call, x, out.dtype), axes, keep_axes)
    if not product.size == out.size == 1:
        checks.require_shape(out, product.shape)
    product = call.cast(product, out.dtype)
    require_copyable(product, out, Format.ND if x.rank else x.spec.format)
    call.write(out, product)


def _factors(call: Composer, x: Operand, dtype: DType) -> Array:
    """The input, in the dtype in which this chip multiplies it."""
    if x.dtype is dtype is DType.FLOAT16 or (dtype is DType.BOOL and not call.chip.is_950):
        return call.view(x, DType.FLOAT)
    if call.chip.is_950 and x.dtype in (DType.FLOAT16, DType.BF16) and dtype is DType.FLOAT:
        return call.view(x)
    if x.dtype is DType.UINT8 and dtype is DType.BOOL:
        return call.cast(call.view(x), dtype, x.name, kernel_reads=DType.INT8)
    return call.view(x, dtype)


def _product(call: Composer, x: Array, axes: tuple[int, ...], keep_axes: bool) -> Array:
    if x.rank == 0:
        call.skip(_PRODUCT.name)
        return x
    if x.dtype is DType.BOOL:
        product = x.to(DType.UINT8).to(DType.BOOL).to(DType.UINT8).reduce(Op.AND, axes)
    else:  # low bits do not depend on high ones, and CPUs multiply nothing narrower than 16 bits
        wide = computed_in(x.dtype)
        product = x.to(DType.INT16 if wide.bits < 16 else wide).reduce(Op.MULTIPLY, axes)
    return call.step(_PRODUCT, product if keep_axes else product.squeezed(axes), x.dtype)
