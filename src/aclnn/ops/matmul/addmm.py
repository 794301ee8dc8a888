"""The products that add a tensor: aclnnAddmm, aclnnBaddbmm, and their in-place forms."""

from collections.abc import Callable

from aclnn.core.dtypes import DType
from aclnn.core.scalar import Scalar
from aclnn.core.spec import Shape, broadcast_shapes
from aclnn.core.status import invalid
from aclnn.ir.array import full
from aclnn.level0.composer import Composer
from aclnn.level0.operand import Operand
from aclnn.ops import checks
from aclnn.ops.declaration import Operator, Results
from aclnn.ops.first_declarations import attribute, declare_in_place, operator, output, scalar, tensor
from aclnn.ops.matmul.cube import CubeMath, product_dtype
from aclnn.ops.matmul.products import FLOATS, cube_product, product_shape, require_cube_dtypes
from aclnn.ops.promotion import promote

_NEGLIGIBLE = 2.0**-23  # a factor up to FLOAT's epsilon counts as zero


def _results(x: Operand, left: Operand, right: Operand, *_: object) -> Results:
    return [(promote(x.dtype, left.dtype, right.dtype), product_shape(left, right))]


def _adding(name: str, left: str, right: str) -> Callable[[Callable[..., None]], Operator]:
    return operator(
        name,
        *(tensor(each, FLOATS) for each in ("self", left, right)),
        scalar("beta"),
        scalar("alpha"),
        output("out", FLOATS),
        attribute("int8_t cubeMathType"),
        header=f"aclnn_{name.lower()}.h",
        library="nn",
        results=_results,
    )


@_adding("Addmm", "mat1", "mat2")
def addmm(
    call: Composer, x: Operand, left: Operand, right: Operand, beta: Scalar, alpha: Scalar, out: Operand, mode: int
) -> None:
    """`beta * self + alpha * (mat1 @ mat2)`, for two matrices.

    `cubeMathType` is as for `aclnnMm`. A term whose factor is within 2^-23 of zero is left out, with any NaN in it.
    A FLOAT `mat2` in FRACTAL_NZ is not implemented.
    """
    require_cube_dtypes(call, mode, left, right, x, out)
    for matrix in (left, right):
        checks.require_rank(matrix, 2)
    shape = product_shape(left, right)
    checks.require_rank_at_most(call, 2, x)
    if 0 in shape and out.is_empty and broadcast_shapes(x.shape, shape) is not None:
        return _require_mode(call, mode)
    _require_shapes(x, out, shape)
    factor = alpha.value.real
    _write_sum(call, x, left, right, beta.value.real, None if abs(factor) <= _NEGLIGIBLE else factor, out, mode)


@_adding("Baddbmm", "batch1", "batch2")
def baddbmm(
    call: Composer, x: Operand, left: Operand, right: Operand, beta: Scalar, alpha: Scalar, out: Operand, mode: int
) -> None:
    """`beta * self + alpha * (batch1 @ batch2)`, for two batches of matrices.

    `cubeMathType` is as for `aclnnMm`. A `beta` within 2^-23 of zero leaves `self` out, with any NaN in it. A batch of
    one broadcasts in `batch2`, but not in `batch1`. A FLOAT `batch2` in FRACTAL_NZ is not implemented.
    """
    require_cube_dtypes(call, mode, left, right, x, out)
    for batch in (left, right):
        checks.require_rank(batch, 3)
    shape = product_shape(left, right)
    if shape[0] != left.shape[0]:
        raise invalid(f"batch1 holds one matrix, but must hold as many as batch2, which holds {shape[0]}")
    if 0 in shape and not x.is_empty:
        raise invalid(f"{x.name} has shape {list(x.shape)}, but must be empty, as the product is")
    _require_shapes(x, out, shape)
    _write_sum(call, x, left, right, beta.value.real, alpha.value.real, out, mode)


declare_in_place(addmm, const=True)
declare_in_place(baddbmm, const=True)


def _require_shapes(x: Operand, out: Operand, shape: Shape) -> None:
    if broadcast_shapes(x.shape, shape) != shape:
        raise invalid(f"{x.name} has shape {list(x.shape)}, which does not broadcast to the product's, {list(shape)}")
    checks.require_shape(out, shape)


def _require_mode(call: Composer, mode: int) -> None:
    if mode == CubeMath.USE_FP32_ADD and call.chip.is_before_a2:
        raise invalid(f"cubeMathType is 4 (USE_FP32_ADD), which {call.chip.name} does not have")


def _write_sum(
    call: Composer, x: Operand, left: Operand, right: Operand, beta: float, alpha: float | None, out: Operand, mode: int
) -> None:
    """Without `alpha`, the product is left out."""
    checks.require_plain_format(x, out)
    _require_mode(call, mode)
    if out.is_empty:
        return
    if alpha is None or left.is_empty:
        return call.write(out, full(out.shape, 0, DType.FLOAT) if abs(beta) <= _NEGLIGIBLE else call.read(x) * beta)
    product, dtype = cube_product(call, mode, left, right), product_dtype(call, mode, left, right, out)
    product = (product if dtype is out.dtype else product.rounded(dtype)) * alpha
    call.write(out, product if abs(beta) <= _NEGLIGIBLE else product + call.read(x) * beta)
