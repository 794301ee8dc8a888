"""aclnnMm, aclnnBatchMatMul, aclnnMatmul and aclnnMv."""

import math
from collections.abc import Callable

from aclnn.ir.array import Array, full
from aclnn.ops import Composer, Operand, Operator, Results, checks, invalid, kernels, operator, step_failed
from aclnn.ops.matmul import strided
from aclnn.ops.matmul.cube import FLOAT_RESULT
from aclnn.ops.matmul.layouts import is_blocked
from aclnn.ops.matmul.multiplying import (
    batch_product,
    gathered,
    given,
    matrix_product,
    product_shape,
    refuse_fractal_nz,
    require_cube_dtypes,
    require_unblocked,
    zeros,
)
from aclnn.ops.matmul.routes import types_of
from aclnn.ops.matmul.vectors import DOT
from aclnn.ops.promotion import promote
from aclnn.ops.terms import SHORT_FLOATS, DType, Shape, log_name

_NOTES = """

`cubeMathType` 2 rounds FLOAT operands to FLOAT16; from A2 on, it rounds their product to FLOAT16 too. 1 and 3 round
them to HF32, which has 11 bits of fraction on A2 and A3, and 10 on the 950, unless each sum has one term and the Mul
kernel takes over. Earlier chips take FLOAT operands only with 1 or 2, and round them to FLOAT16. Before the 950, -1 is
as 0, with a product in FLOAT. Sums are taken in FLOAT. On A2 and A3 the kernel `MatMul` or `BatchMatMul` stands for its
V2 or its V3, where CANN's choice is not public."""
_WEIGHT_NOTES = """ `mat2` may be in FRACTAL_NZ, in strips of 32 bytes, or a transposed view of that. Other blocked
operands are not implemented."""


def write_product(call: Composer, out: Operand, product: Array) -> None:
    require_unblocked(out)
    call.write(out, product, product.dtype)


def batch_shape(left: Operand, right: Operand) -> Shape:
    """CANN takes the larger batch, even beside an empty one."""
    return max(left.shape[0], right.shape[0]), *product_shape(left, right)[1:]


def empty_batch_product(call: Composer, left: Operand, right: Operand, out: Operand) -> Array:
    """Zeros, but only for each matrix of `left`."""
    checks.require_result_shape(out, (*left.shape[:2], right.shape[2]), step_failed)
    return zeros(call, out.shape, left.dtype)


def leave_unwritten(call: Composer, out: Operand, empty: Operand) -> None:
    if not out.is_empty:
        call.depart(f"{empty.name} is empty, so a card leaves {out.name} as it is")


def require_batches(left: Operand, right: Operand, out: Operand) -> None:
    for x in (left, right):
        checks.require_rank(x, 3)
    if is_blocked(right) and 1 in right.shape[1:]:
        raise invalid(f"mat2 has shape {list(right.shape)}, but in FRACTAL_NZ needs more than one row and column")
    checks.require_shape(out, batch_shape(left, right))


def refuse_two_narrow_dtypes(left: Operand, right: Operand) -> None:
    if is_blocked(right) and {left.dtype, right.dtype} == {DType.FLOAT16, DType.BF16}:
        raise invalid(f"self is {log_name(left.dtype)}, but mat2 is {log_name(right.dtype)} in FRACTAL_NZ")


def _results(left: Operand, right: Operand, cube_math_type: int) -> Results:
    return [(promote(left.dtype, right.dtype), product_shape(left, right))]


def _product(name: str, source: str, summary: str, right: str = "mat2") -> Callable[[Callable[..., None]], Operator]:
    signature = f"{name}(Tensor self, Tensor {right}, out Tensor out, int8_t cubeMathType = 0)"
    doc = summary + _NOTES + _WEIGHT_NOTES * (right == "mat2")
    return operator(signature, source, SHORT_FLOATS, results=_results, step=None, doc=doc)


@_product("Mm", "nn/mm", "The product of two matrices.")
def mm(call: Composer, left: Operand, right: Operand, out: Operand, mode: int) -> None:
    require_cube_dtypes(call, mode, left, right, out)
    for x in (right, left):
        checks.require_rank(x, 2)
    checks.require_shape(out, product_shape(left, right))
    if out.is_empty:
        return
    if left.is_empty:
        product = zeros(call, out.shape, left.dtype)
        product = call.cast(product, DType.FLOAT) if mode == FLOAT_RESULT and call.chip.is_a2_or_a3 else product
    else:
        types = types_of(call.chip, mode, left.dtype, right.dtype, out.dtype)
        product = matrix_product(call, mode, given(left), given(right), types)
    write_product(call, out, product)


@_product("BatchMatMul", "nn/batch_matmul", "The products of two batches of matrices. A batch of one broadcasts.")
def batch_mat_mul(call: Composer, left: Operand, right: Operand, out: Operand, mode: int) -> None:
    require_cube_dtypes(call, mode, left, right, out)
    require_batches(left, right, out)
    refuse_fractal_nz(left, out)
    if out.is_empty or not left.shape[0]:
        return leave_unwritten(call, out, left)
    if left.is_empty or right.is_empty:
        return write_product(call, out, empty_batch_product(call, left, right, out))
    types = types_of(call.chip, mode, left.dtype, right.dtype, out.dtype)
    return write_product(call, out, batch_product(call, mode, given(left), given(right), types))


@_product("Matmul", "nn/matmul", "The product of vectors, matrices or batches of them, as `numpy.matmul` gives.")
def matmul(call: Composer, left: Operand, right: Operand, out: Operand, mode: int) -> None:
    require_cube_dtypes(call, mode, left, right, out)
    refuse_two_narrow_dtypes(left, right)
    checks.require_rank_at_most(call, 6, left, right)
    shape = product_shape(left, right)
    refuse_fractal_nz(left, out)
    # A card fills any `out` with zeros for empty operands, and reshapes any other result to fit.
    if left.is_empty or right.is_empty:
        return None if out.is_empty else write_product(call, out, zeros(call, out.shape, out.dtype))
    if out.size != math.prod(shape):
        raise step_failed(f"out has shape {list(out.shape)}, which cannot hold the product of shape {list(shape)}")
    if left.rank == right.rank == 1:  # two vectors do not go to the Cube unit
        require_unblocked(left, right)
        dtype = promote(left.dtype, right.dtype)
        a, b = (call.cast(each, dtype).to(DType.FLOAT) for each in (call.view(left), call.view(right)))
        return write_product(call, out, call.step(DOT, (a * b).sum(0).squeezed(0), dtype))
    types, depth = types_of(call.chip, mode, left.dtype, right.dtype, out.dtype), left.shape[-1]
    second = gathered(call, right, (depth, 1)) if right.rank == 1 else given(right)
    if right.rank > 2:
        first = given(left) if left.rank > 2 else gathered(call, left, (1, *left.shape))
        return write_product(call, out, batch_product(call, mode, first, second, types))
    is_direct = left.rank == 2 or strided.is_slice_of_rows(call.chip, left.spec, right.spec, mode)
    first = given(left) if is_direct else gathered(call, left, (left.size // depth, depth))
    return write_product(call, out, matrix_product(call, mode, first, second, types))


@_product("Mv", "nn/mv", "The product of a matrix and a vector.", right="vec")
def mv(call: Composer, matrix: Operand, vector: Operand, out: Operand, mode: int) -> None:
    checks.require_same_dtype(out, vector.name, vector.dtype)
    if not matrix.is_empty:
        checks.require_same_dtype(vector, matrix.name, matrix.dtype)
    require_cube_dtypes(call, mode, matrix, vector, out)
    checks.require_rank(matrix, 2)
    checks.require_rank(vector, 1)
    checks.require_shape(out, product_shape(matrix, vector))
    if out.is_empty:
        return None
    if matrix.is_empty:
        return write_product(call, out, call.step(kernels.ZEROS_LIKE, full(out.shape, 0, out.dtype)))
    types = types_of(call.chip, mode, matrix.dtype, vector.dtype, out.dtype)
    first, second = gathered(call, matrix, matrix.shape), gathered(call, vector, (vector.size, 1))
    return write_product(call, out, matrix_product(call, mode, first, second, types))
