"""The products that add a tensor: aclnnAddmm, aclnnBaddbmm, aclnnAddbmm, and their in-place forms."""

from collections.abc import Callable
from typing import Any

from aclnn.ir import structure
from aclnn.ir.array import Array, full
from aclnn.level0 import moves
from aclnn.ops import (
    Composer,
    Core,
    Operand,
    Operator,
    Results,
    Step,
    checks,
    declare_in_place,
    invalid,
    kernels,
    operator,
    require_copyable,
)
from aclnn.ops.matmul import multiplying, routes, strided, sums
from aclnn.ops.matmul.cube import CubeMath, as_multiplied
from aclnn.ops.matmul.layouts import is_blocked
from aclnn.ops.matmul.multiplying import given, product_shape, require_cube_dtypes, require_unblocked, stored, zeros
from aclnn.ops.matmul.products import leave_unwritten
from aclnn.ops.promotion import promote
from aclnn.ops.terms import SHORT_FLOATS, DType, broadcast_shapes

_FUSED = Step("FusedMatMul", Core.AICORE)


def _adding(name: str, left: str, right: str) -> Callable[[Callable[..., None]], Operator]:
    def results(x: Operand, left: Operand, right: Operand, *_: object) -> Results:
        return [(promote(x.dtype, left.dtype, right.dtype), product_shape(left, right)[name == "Addbmm" :])]

    signature = f"""{name}(Tensor self, Tensor {left}, Tensor {right}, Scalar beta = 1, Scalar alpha = 1,
    out Tensor out, int8_t cubeMathType = 0)"""
    return operator(signature, f"nn/{name.lower()}", SHORT_FLOATS, results=results, step=None)


def _not_broadcast(x: Operand, *shape: int) -> Exception:
    return invalid(f"{x.name} has shape {list(x.shape)}, which does not broadcast to the product's, {list(shape)}")


def _require_mode(call: Composer, mode: int) -> None:
    if mode >= CubeMath.USE_FP32_ADD and call.chip.is_before_a2:
        raise invalid(f"cubeMathType is {mode}, but {call.chip.name} has neither 4 (USE_FP32_ADD) nor any above it")


def _require_alike_empty(x: Operand, *shape: int) -> None:
    if x.is_empty != (0 in shape):
        wanted = "must not be empty, as the product is not" if x.is_empty else "must be empty, as the product is"
        raise invalid(f"{x.name} has shape {list(x.shape)}, but {wanted}")


def require_matrices(call: Composer, x: Operand, left: Operand, right: Operand, out: Operand) -> None:
    for matrix in (left, right):
        checks.require_rank(matrix, 2)
    shape = product_shape(left, right)
    multiplying.refuse_fractal_nz(x)
    checks.require_rank_at_most(call, 2, x)
    if not x.spec.storage_shape:
        raise invalid(f"{x.name} has a storage shape without axes, but must have one, if only of size 1")
    if broadcast_shapes(x.shape, shape) is None:
        raise _not_broadcast(x, *shape)
    if not (out.is_empty if 0 in shape else out.shape[:2] == shape):
        checks.require_shape(out, shape)


@_adding("Addmm", "mat1", "mat2")
def addmm(call: Composer, x: Operand, left: Operand, right: Operand, *rest: Any) -> None:
    """`beta * self + alpha * (mat1 @ mat2)`, for two matrices.

    `cubeMathType` is as for `aclnnMm`. A term whose factor is within 2^-23 of zero is left out, with any NaN in it; but
    without the product, `self` is always multiplied. The product's kernel adds a single row whose factors are 1. Any
    other term is rounded before the sum, and so is the product, unless A2 or A3 keep it in FLOAT.
    """
    (beta, alpha), (out, mode) = sums.real_factors(call, *rest[:2]), rest[2:]
    chip = call.chip
    require_cube_dtypes(call, mode, left, right, x, out)
    require_matrices(call, x, left, right, out)
    _require_mode(call, mode)
    if x.is_empty or 0 in (left.shape[0], right.shape[1]):
        return leave_unwritten(call, out, x)
    if left.is_empty or sums.is_negligible(call, "alpha", alpha):
        require_unblocked(x)
        return sums.write_total(call, out, sums.spread(call, sums.scaled(call, call.view(x), beta), out))
    is_narrow, has_no_term = routes.are_narrow(chip, left.dtype, right.dtype), sums.is_negligible(call, "beta", beta)
    is_wide = is_narrow and (out.dtype is DType.FLOAT or mode == CubeMath.USE_FP32_ADD)

    def product(dtype: DType, bias: Operand | None = None) -> Array:
        types = routes.types_of(chip, mode, left.dtype, right.dtype, dtype, bias.dtype if bias else None)
        return multiplying.matrix_product(call, mode, given(left), given(right), types, bias)

    if has_no_term and sums.suits_gemm(chip, mode, x, left, right):
        return sums.write_total(call, out, sums.gemm(call, x, left, right, beta, alpha, x.dtype))
    if has_no_term:
        total = sums.scaled(call, product(DType.FLOAT if is_wide else out.dtype), alpha, in_place=True)
        return sums.write_total(call, out, total)
    require_unblocked(x)
    widens_on_a2 = chip.is_a2_or_a3 and is_narrow and out.dtype is DType.FLOAT
    if sums.is_bias(chip, x, left, right, beta, alpha) and not widens_on_a2:
        total = product(out.dtype, x)
    elif x is out and sums.is_near(alpha, 1) and sums.is_near(beta, 1) and _accumulates(call, mode, x, left, right):
        total = _accumulate(call, mode, x, left, right)
    elif sums.suits_gemm(chip, mode, x, left, right, out):
        total = sums.gemm(call, x, left, right, beta, alpha, DType.FLOAT if widens_on_a2 else x.dtype)
    else:
        term = sums.scaled(call, call.view(x, DType.FLOAT if is_wide else None), beta)
        is_wide = is_wide or (chip.is_a2_or_a3 and is_narrow and mode in (CubeMath.KEEP_DTYPE, CubeMath.USE_HF32))
        total = sums.added(call, term, product(DType.FLOAT if is_wide else out.dtype), alpha, in_place=x is not out)
    return sums.write_total(call, out, total)


def _accumulates(call: Composer, mode: int, x: Operand, left: Operand, right: Operand) -> bool:
    """Whether a large product is added straight into a FLOAT `selfRef`."""
    chip, (rows, depth), columns = call.chip, left.shape, right.shape[1]
    if x.dtype is not DType.FLOAT or is_blocked(right) or min(rows, columns) < 512 or depth <= 256:
        return False
    has_kernel = chip.is_950 or routes.are_narrow(chip, left.dtype, right.dtype)
    return has_kernel and not strided.splits_sums(chip, left.dtype, mode, rows, depth, columns)


def _accumulate(call: Composer, mode: int, x: Operand, left: Operand, right: Operand) -> Array:
    dtype, factors = (
        multiplying.older_types(call, mode, left.dtype, right.dtype, x.dtype).factors,
        (given(left), given(right)),
    )
    a, b = (call.cast(stored(call, each), dtype, each.x.name) for each in factors)
    term = call.view(x)
    return call.step_in_place(sums.GEMM, multiplying.sums_of(call, mode, *factors, a, b) + term, term, a, b)


def _require_batches(call: Composer, mode: int, x: Operand, left: Operand, right: Operand, out: Operand) -> None:
    require_cube_dtypes(call, mode, left, right, x, out)
    for batch in (left, right):
        checks.require_rank(batch, 3)
    product_shape(left, right)


@_adding("Baddbmm", "batch1", "batch2")
def baddbmm(call: Composer, x: Operand, left: Operand, right: Operand, *rest: Any) -> None:
    """`beta * self + alpha * (batch1 @ batch2)`, for two batches of matrices.

    `cubeMathType` is as for `aclnnMm`. A `beta` within 2^-23 of zero leaves `self` out, with any NaN in it. A batch of
    one broadcasts in `batch2`, but not in `batch1`. Each term is rounded before the sum, but on A2 and A3 we keep the
    product in FLOAT, as one of their two kernels does.
    """
    (beta, alpha), (out, mode) = sums.real_factors(call, *rest[:2]), rest[2:]
    chip = call.chip
    _require_batches(call, mode, x, left, right, out)
    shape = (*left.shape[:2], right.shape[2])
    _require_alike_empty(x, *shape)
    whole = broadcast_shapes(x.shape, shape)
    if whole is None or any(size == 1 != wanted for size, wanted in zip(shape, whole, strict=False)):
        raise _not_broadcast(x, *shape)
    checks.require_shape(out, whole)
    for other in (right, out):
        checks.require_same_format(other, left)
    _require_mode(call, mode)
    if 0 in shape:
        return require_copyable(call.record_cast(moves.as_given(left)._replace(shape=shape), out.dtype), out)
    has_no_term = sums.is_negligible(call, "beta", beta)
    is_wide = routes.are_narrow(chip, left.dtype, right.dtype) and out.dtype is DType.FLOAT and not has_no_term

    def product() -> Array:
        if left.is_empty or right.is_empty:
            return zeros(call, shape, left.dtype)
        types = routes.types_of(chip, mode, left.dtype, right.dtype, out.dtype)
        return multiplying.batch_product(call, mode, given(left), given(right), types, is_added=True)

    require_unblocked(*([] if has_no_term else [x]))
    if sums.suits_gemm(chip, mode, x, left, right, None if has_no_term else out):
        total = sums.gemm(call, x, left, right, beta, alpha, DType.FLOAT if is_wide else x.dtype)
    elif has_no_term:
        total = sums.times(call, product(), alpha, in_place=True)
    elif sums.is_near(alpha, 1) and sums.is_near(beta, 1) and _is_fused(call, mode, x, left, right):
        factors = given(left), given(right)
        b, a = stored(call, factors[1], in_place=True), stored(call, factors[0])
        total = call.step(_FUSED, multiplying.sums_of(call, mode, *factors, a, b) + call.view(x))
    else:
        term = sums.times(call, call.view(x, DType.FLOAT if is_wide else None), beta)
        total = product()
        total = sums.added(call, term, total, alpha, in_place=x is not out and total.shape == out.shape)
    return sums.write_total(call, out, total)


def _is_fused(call: Composer, mode: int, x: Operand, left: Operand, right: Operand) -> bool:
    if mode != CubeMath.USE_HF32 or not x.dtype is left.dtype is right.dtype is DType.FLOAT:
        return False
    if x.rank > 3 or x.shape[-2:] != (left.shape[1], right.shape[2]) or left.is_empty or right.is_empty:
        return False
    return bool(strided.batch_order(call.chip, right.spec)) and strided.takes_whole_matrices(
        call.chip, left.spec, right.spec
    )


@_adding("Addbmm", "batch1", "batch2")
def addbmm(call: Composer, x: Operand, left: Operand, right: Operand, *rest: Any) -> None:
    """`beta * self + alpha * (batch1 @ batch2).sum(0)`. A batch of one broadcasts.

    `cubeMathType` is as for `aclnnMm`, but we round only the sum of the products, where a card rounds each. A term
    whose factor is 0 is left out, with any NaN in it. Blocked formats are not implemented.
    """
    (beta, alpha), (out, mode) = sums.real_factors(call, *rest[:2]), rest[2:]
    _require_batches(call, mode, x, left, right, out)
    shape = left.shape[1], right.shape[2]
    _require_alike_empty(x, *shape)
    if broadcast_shapes(x.shape, shape) != shape:
        raise _not_broadcast(x, *shape)
    checks.require_shape(out, shape)
    checks.require_same_format(right, left)
    if out.is_empty:
        return require_copyable(full(shape, 0, x.dtype), out)
    require_unblocked(x, left, right)
    has_term, has_product = bool(beta), bool(alpha)
    if not (has_term or has_product):
        return sums.write_total(call, out, zeros(call, shape, out.dtype))
    if not has_term:
        return sums.write_total(call, out, sums.times(call, _summed_products(call, mode, left, right, out), alpha))
    if sums.is_bias(call.chip, x, left, right, beta, alpha):
        return sums.write_total(call, out, _summed_products(call, mode, left, right, out, x))
    total = sums.times(call, call.view(x, DType.FLOAT if x.dtype is DType.BF16 else None), beta)
    if has_product:
        total = sums.added(call, total, _summed_products(call, mode, left, right, out), alpha, in_place=False)
    return sums.write_total(call, out, total if has_product else call.broadcast(total, shape))


def _summed_products(
    call: Composer, mode: int, left: Operand, right: Operand, out: Operand, bias: Operand | None = None
) -> Array:
    count = max(left.shape[0], right.shape[0])
    is_empty = left.is_empty or right.is_empty
    if bias and (count > 1 or is_empty):
        call.depart(f"batch1 holds one matrix, so a card adds {bias.name} to each product that is not empty")
    if is_empty:
        reads = [zeros(call, (left.shape[0], *out.shape), left.dtype)] if left.shape[0] else []
        return call.step(kernels.REDUCE_SUM, full(out.shape, 0, left.dtype), reads=reads)
    types = routes.types_of(call.chip, mode, left.dtype, right.dtype, out.dtype, bias.dtype if bias else None)
    route, *factors = multiplying.batch_factors(call, mode, given(left), given(right), types)
    added = [call.view(bias, types.bias)] if bias else []
    products = multiplying.record_kernel(call, route, left.spec, right.spec, (count, *out.shape), *factors, *added)
    mode = CubeMath.KEEP_DTYPE if route.kernel is kernels.MUL else mode
    a, b = (as_multiplied(call.chip, mode, each, x.dtype) for each, x in zip(factors, (left, right), strict=True))
    a, b = (each.broadcast_to((count, *each.shape[1:])) for each in (a, b))
    total = structure.contract(a.unsqueezed(2), b.moved(1, 2).unsqueezed(1), [0, 3]).squeezed([0, 3])
    total = sum((each.to(DType.FLOAT) * count for each in added), total)
    return call.step(kernels.REDUCE_SUM, total, products.dtype, reads=[products])


declare_in_place(addmm, "const Tensor selfRef")
declare_in_place(baddbmm, "const Tensor selfRef")
declare_in_place(addbmm)
