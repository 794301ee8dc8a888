"""aclnnMm, aclnnBatchMatMul, aclnnMatmul and aclnnMv, and what they share with the products that add."""

import math
from collections.abc import Callable

from aclnn.core.status import AclnnError, invalid, unsupported
from aclnn.ir import structure
from aclnn.ir.array import Array
from aclnn.ops import Composer, Operand, Operator, Results, Step, checks, operator, step_failed
from aclnn.ops.matmul.cube import cube_dtype, cube_operands, product_dtype
from aclnn.ops.matmul.layouts import is_blocked, strips_of, times_strips, without_copy
from aclnn.ops.promotion import promote
from aclnn.ops.reduction.axes import fill
from aclnn.ops.terms import SHORT_FLOATS, DType, Shape, broadcast_shapes, log_name

_NOTES = """

`cubeMathType` 2 rounds FLOAT operands to FLOAT16; from A2 on, it rounds their product to FLOAT16 too. 1 and 3 round
them to HF32, which has 11 bits of fraction on A2 and A3, and 10 on the 950. Earlier chips take FLOAT operands
only with 1 or 2, and round them to FLOAT16. Before the 950, -1 is as 0. Sums are taken in FLOAT."""
_WEIGHT_NOTES = """ A FLOAT16 or BF16 `mat2` may be in FRACTAL_NZ, as `aclnnTransMatmulWeight` leaves it, or transposed.
Other blocked operands are not implemented."""


def require_cube_dtypes(call: Composer, cube_math_type: int, left: Operand, right: Operand, *others: Operand) -> None:
    checks.require_supported(call, SHORT_FLOATS, left, right, *others)
    cube_dtype(call, cube_math_type, left, right, is_product=True)


def product_shape(left: Operand, right: Operand) -> Shape:
    """As `numpy.matmul` gives."""
    batch = broadcast_shapes(left.shape[:-2], right.shape[:-2])
    if not (left.rank and right.rank):
        problem = "each must have an axis"
    elif left.shape[-1] != right.shape[-min(right.rank, 2)]:
        problem = "the columns of one must match the rows of the other"
    elif batch is None:
        problem = "their batches do not broadcast"
    else:
        return batch + left.shape[-2:-1] + right.shape[1:][-1:]
    raise invalid(f"{left.name} has shape {list(left.shape)} and {right.name} {list(right.shape)}, but {problem}")


def require_unblocked(*operands: Operand) -> None:
    """Where a card may take a blocked format."""
    for x in operands:
        try:
            checks.require_plain_format(x)
        except AclnnError:
            raise unsupported(f"{x.name} in the format {x.spec.format.name}") from None


def refuse_fractal_nz(*operands: Operand) -> None:
    for x in filter(is_blocked, operands):
        raise invalid(f"{x.name} has format FRACTAL_NZ, which only the right operand may have")


def cube_product(call: Composer, cube_math_type: int, left: Operand, right: Operand) -> Array:
    """In FLOAT, with an axis of size 1 for an operand that is a vector. Neither is empty."""
    require_unblocked(left, *([] if is_blocked(right) else [right]))
    stored = strips_of(call, right) if is_blocked(right) else without_copy(right)
    dtype = cube_dtype(call, cube_math_type, left, right, is_product=True)
    a, b = cube_operands(call, cube_math_type, dtype, without_copy(left), stored)
    a = a.unsqueezed(0) if left.rank == 1 else a
    if is_blocked(right):
        return times_strips(a, b, right.spec)
    return structure.matmul(a, b.unsqueezed(1) if right.rank == 1 else b)


def _write_product(call: Composer, left: Operand, right: Operand, out: Operand, cube_math_type: int) -> None:
    require_unblocked(out)
    if left.is_empty or right.is_empty:
        return fill(call, out, 0)
    values = cube_product(call, cube_math_type, left, right)
    call.write(out, values, product_dtype(call, cube_math_type, left, right, out))


def _results(left: Operand, right: Operand, cube_math_type: int) -> Results:
    return [(promote(left.dtype, right.dtype), product_shape(left, right))]


def _product(name: str, source: str, summary: str, right: str = "mat2") -> Callable[[Callable[..., None]], Operator]:
    signature = f"{name}(Tensor self, Tensor {right}, out Tensor out, int8_t cubeMathType = 0)"
    step = Step("BatchMatMul" if name == "BatchMatMul" else "MatMul")
    doc = summary + _NOTES + _WEIGHT_NOTES * (right == "mat2")
    return operator(signature, source, SHORT_FLOATS, results=_results, step=step, doc=doc)


@_product("Mm", "nn/mm", "The product of two matrices.")
def mm(call: Composer, left: Operand, right: Operand, out: Operand, cube_math_type: int) -> None:
    require_cube_dtypes(call, cube_math_type, left, right, out)
    for x in (right, left):
        checks.require_rank(x, 2)
    checks.require_shape(out, product_shape(left, right))
    _write_product(call, left, right, out, cube_math_type)


@_product("BatchMatMul", "nn/batch_matmul", "The products of two batches of matrices. A batch of one broadcasts.")
def batch_mat_mul(call: Composer, left: Operand, right: Operand, out: Operand, cube_math_type: int) -> None:
    require_cube_dtypes(call, cube_math_type, left, right, out)
    for x in (left, right):
        checks.require_rank(x, 3)
    if is_blocked(right) and 1 in right.shape[1:]:
        raise invalid(f"mat2 has shape {list(right.shape)}, but in FRACTAL_NZ needs more than one row and column")
    refuse_fractal_nz(left, out)
    checks.require_shape(out, product_shape(left, right))
    _write_product(call, left, right, out, cube_math_type)


@_product("Matmul", "nn/matmul", "The product of vectors, matrices or batches of them, as `numpy.matmul` gives.")
def matmul(call: Composer, left: Operand, right: Operand, out: Operand, cube_math_type: int) -> None:
    require_cube_dtypes(call, cube_math_type, left, right, out)
    checks.require_rank_at_most(call, 6, left, right)
    shape = product_shape(left, right)
    refuse_fractal_nz(left, out)
    if is_blocked(right) and {left.dtype, right.dtype} == {DType.FLOAT16, DType.BF16}:
        raise invalid(f"self is {log_name(left.dtype)}, but mat2 is {log_name(right.dtype)} in FRACTAL_NZ")
    # A card reshapes the result to fit `out`, and fills any `out` with zeros for empty operands.
    if out.size != math.prod(shape) and not (left.is_empty or right.is_empty):
        raise step_failed(f"out has shape {list(out.shape)}, which cannot hold the product of shape {list(shape)}")
    if left.rank == right.rank == 1:  # two vectors do not go to the Cube unit
        require_unblocked(left, right, out)
        dtype = promote(left.dtype, right.dtype)
        total = (call.read(left, dtype) * call.read(right, dtype)).sum(0).squeezed(0)
        call.write(out, call.step(Step("Dot"), total, dtype), dtype)
    else:
        _write_product(call, left, right, out, cube_math_type)


@_product("Mv", "nn/mv", "The product of a matrix and a vector.", right="vec")
def mv(call: Composer, matrix: Operand, vector: Operand, out: Operand, cube_math_type: int) -> None:
    checks.require_same_dtype(out, vector.name, vector.dtype)
    if not matrix.is_empty:
        checks.require_same_dtype(vector, matrix.name, matrix.dtype)
    require_cube_dtypes(call, cube_math_type, matrix, vector, out)
    checks.require_rank(matrix, 2)
    checks.require_rank(vector, 1)
    checks.require_shape(out, product_shape(matrix, vector))
    _write_product(call, matrix, vector, out, cube_math_type)
