"""The products that add a tensor: aclnnAddmm, aclnnBaddbmm, and their in-place forms."""

from collections.abc import Callable

from aclnn.ir.array import full
from aclnn.ops import Composer, Operand, Operator, Results, Step, checks, declare_in_place, invalid, operator
from aclnn.ops.matmul import products
from aclnn.ops.matmul.cube import CubeMath, product_dtype
from aclnn.ops.matmul.layouts import is_blocked
from aclnn.ops.promotion import promote
from aclnn.ops.terms import SHORT_FLOATS, DType, Scalar, Shape, broadcast_shapes

_NEGLIGIBLE = 2.0**-23  # a factor up to FLOAT's epsilon counts as zero


def _results(x: Operand, left: Operand, right: Operand, *_: object) -> Results:
    return [(promote(x.dtype, left.dtype, right.dtype), products.product_shape(left, right))]


def _adding(name: str, left: str, right: str, step: str) -> Callable[[Callable[..., None]], Operator]:
    signature = f"""{name}(Tensor self, Tensor {left}, Tensor {right}, Scalar beta = 1, Scalar alpha = 1,
    out Tensor out, int8_t cubeMathType = 0)"""
    return operator(signature, f"nn/{name.lower()}", SHORT_FLOATS, results=_results, step=Step(step))


@_adding("Addmm", "mat1", "mat2", "MatMul")
def addmm(
    call: Composer, x: Operand, left: Operand, right: Operand, beta: Scalar, alpha: Scalar, out: Operand, mode: int
) -> None:
    """`beta * self + alpha * (mat1 @ mat2)`, for two matrices.

    `cubeMathType` is as for `aclnnMm`. A term whose factor is within 2^-23 of zero is left out, with any NaN in it.
    A FLOAT `mat2` in FRACTAL_NZ is not implemented.
    """
    products.require_cube_dtypes(call, mode, left, right, x, out)
    for matrix in (left, right):
        checks.require_rank(matrix, 2)
    shape = products.product_shape(left, right)
    products.refuse_fractal_nz(x)
    checks.require_rank_at_most(call, 2, x)
    if 0 in shape and out.is_empty and broadcast_shapes(x.shape, shape) is not None:
        return _require_mode(call, mode)
    _require_shapes(x, out, shape)
    _write_sum(call, x, left, right, _factor(call, "beta", beta), _factor(call, "alpha", alpha), out, mode)


@_adding("Baddbmm", "batch1", "batch2", "BatchMatMul")
def baddbmm(
    call: Composer, x: Operand, left: Operand, right: Operand, beta: Scalar, alpha: Scalar, out: Operand, mode: int
) -> None:
    """`beta * self + alpha * (batch1 @ batch2)`, for two batches of matrices.

    `cubeMathType` is as for `aclnnMm`. A `beta` within 2^-23 of zero leaves `self` out, with any NaN in it. A batch of
    one broadcasts in `batch2`, but not in `batch1`. A FLOAT `batch2` in FRACTAL_NZ is not implemented.
    """
    products.require_cube_dtypes(call, mode, left, right, x, out)
    for batch in (left, right):
        checks.require_rank(batch, 3)
    shape = products.product_shape(left, right)
    if shape[0] != left.shape[0]:
        raise invalid(f"batch1 holds one matrix, but must hold as many as batch2, which holds {shape[0]}")
    if 0 in shape and not x.is_empty:
        raise invalid(f"{x.name} has shape {list(x.shape)}, but must be empty, as the product is")
    _require_shapes(x, out, shape)
    for other in (right, out):
        if not (is_blocked(left) or is_blocked(other)):
            checks.require_same_format(other, left)
    _write_sum(call, x, left, right, _factor(call, "beta", beta), alpha.value.real, out, mode)


declare_in_place(addmm, "const Tensor selfRef")
declare_in_place(baddbmm, "const Tensor selfRef")


def _factor(call: Composer, name: str, given: Scalar) -> float | None:
    """None leaves its term out."""
    factor: float = given.value.real
    if not abs(factor) <= _NEGLIGIBLE:
        return factor
    if factor:
        call.depart(f"{name} is {factor}, which a card takes for 0")
    return None


def _require_shapes(x: Operand, out: Operand, shape: Shape) -> None:
    if broadcast_shapes(x.shape, shape) != shape:
        raise invalid(f"{x.name} has shape {list(x.shape)}, which does not broadcast to the product's, {list(shape)}")
    checks.require_shape(out, shape)


def _require_mode(call: Composer, mode: int) -> None:
    if mode == CubeMath.USE_FP32_ADD and call.chip.is_before_a2:
        raise invalid(f"cubeMathType is 4 (USE_FP32_ADD), which {call.chip.name} does not have")


def _write_sum(
    call: Composer, x: Operand, a: Operand, b: Operand, beta: float | None, alpha: float | None, out: Operand, mode: int
) -> None:
    _require_mode(call, mode)
    products.require_unblocked(x, out)
    if out.is_empty:
        return
    if alpha is None or a.is_empty:
        scaled = full(out.shape, 0, DType.FLOAT) if beta is None else (call.read(x) * beta).broadcast_to(out.shape)
        return call.write(out, call.step(Step("Fill" if beta is None else "Muls"), scaled, out.dtype))
    product, dtype = products.cube_product(call, mode, a, b), product_dtype(call, mode, a, b, out)
    is_bias = x.rank == 1 and alpha == beta == 1  # which the product's kernel adds before it rounds
    if dtype is not out.dtype or (call.saturates and not is_bias):
        product = call.round(product, dtype).to(DType.FLOAT)
    call.write(out, product * alpha if beta is None else product * alpha + call.read(x) * beta)
