"""aclnnMm, aclnnBatchMatMul, aclnnMatmul and aclnnMv, and what they share with the products that add."""

import math
from collections.abc import Callable

from aclnn.core.chips import ByChip
from aclnn.core.dtypes import DType, log_name
from aclnn.core.spec import Shape, broadcast_shapes
from aclnn.core.status import invalid, unsupported
from aclnn.ir import structure
from aclnn.ir.array import Array, full
from aclnn.level0.composer import Composer
from aclnn.level0.operand import Operand
from aclnn.level0.steps import step_failed
from aclnn.ops import checks
from aclnn.ops.declaration import Operator, Results
from aclnn.ops.first_declarations import attribute, operator, output, tensor
from aclnn.ops.matmul.cube import cube_dtype, cube_operands, product_dtype
from aclnn.ops.matmul.layouts import is_blocked, strips_of, times_strips, without_copy
from aclnn.ops.promotion import promote

FLOATS = ByChip("FLOAT FLOAT16", from_a2="BF16")

_NOTES = """

`cubeMathType` 2 rounds FLOAT operands to FLOAT16; from A2 on, it rounds their product to FLOAT16 too. 1 and 3 round
them to HF32, which has 11 bits of fraction on A2 and A3, and 10 on the 950. The 310P and the 910A take FLOAT operands
only with 1 or 2, and round them to FLOAT16. Sums are taken in FLOAT."""
_WEIGHT_NOTES = """ A FLOAT16 or BF16 `mat2` may be in FRACTAL_NZ, as `aclnnTransMatmulWeight` leaves it, or transposed.
A FLOAT one in that format is not implemented."""


def require_cube_dtypes(call: Composer, cube_math_type: int, left: Operand, right: Operand, *others: Operand) -> None:
    checks.require_supported(call, FLOATS, left, right, *others)
    cube_dtype(call, cube_math_type, left, right)


def product_shape(left: Operand, right: Operand) -> Shape:
    """As `numpy.matmul` gives."""
    given = f"{left.name} has shape {list(left.shape)} and {right.name} has shape {list(right.shape)}"
    if not (left.rank and right.rank):
        raise invalid(f"{given}, but each must have an axis")
    if left.shape[-1] != right.shape[-min(right.rank, 2)]:
        raise invalid(f"{given}, but the columns of one must match the rows of the other")
    if (batch := broadcast_shapes(left.shape[:-2], right.shape[:-2])) is None:
        raise invalid(f"{given}, whose batches do not broadcast")
    return batch + left.shape[-2:-1] + right.shape[1:][-1:]


def cube_product(call: Composer, cube_math_type: int, left: Operand, right: Operand) -> Array:
    """In FLOAT, with an axis of size 1 for an operand that is a vector. Neither is empty."""
    checks.require_plain_format(left)
    if is_blocked(right):
        _require_blocked_weight(left, right)
    else:
        checks.require_plain_format(right)
    stored = strips_of(call, right) if is_blocked(right) else without_copy(right)
    dtype = cube_dtype(call, cube_math_type, left, right)
    a, b = cube_operands(call, cube_math_type, dtype, without_copy(left), stored)
    a = a.unsqueezed(0) if left.rank == 1 else a
    if is_blocked(right):
        return times_strips(a, b, right.spec)
    return structure.matmul(a, b.unsqueezed(1) if right.rank == 1 else b)


def _require_blocked_weight(left: Operand, right: Operand) -> None:
    if right.rank < 2:
        raise invalid(f"{right.name} has shape {list(right.shape)}, but FRACTAL_NZ needs at least 2 axes")
    if right.dtype is DType.FLOAT:
        raise unsupported(f"a FLOAT {right.name} in FRACTAL_NZ")
    if left.dtype not in (DType.FLOAT, right.dtype):
        raise invalid(
            f"{left.name} is {log_name(left.dtype)}, but {right.name} is {log_name(right.dtype)} in FRACTAL_NZ"
        )


def _write_product(call: Composer, left: Operand, right: Operand, out: Operand, cube_math_type: int) -> None:
    checks.require_plain_format(out)
    if left.is_empty or right.is_empty:
        call.write(out, full((), 0, out.dtype))
    else:
        values = cube_product(call, cube_math_type, left, right)
        call.write(out, values, product_dtype(call, cube_math_type, left, right, out))


def _results(left: Operand, right: Operand, cube_math_type: int) -> Results:
    return [(promote(left.dtype, right.dtype), product_shape(left, right))]


def _product(name: str, header: str, summary: str, right: str = "mat2") -> Callable[[Callable[..., None]], Operator]:
    params = tensor("self", FLOATS), tensor(right, FLOATS), output("out", FLOATS), attribute("int8_t cubeMathType")
    doc = summary + _NOTES + _WEIGHT_NOTES * (right == "mat2")
    return operator(name, *params, header=header, library="nn", results=_results, doc=doc)


@_product("Mm", "aclnn_mm.h", "The product of two matrices.")
def mm(call: Composer, left: Operand, right: Operand, out: Operand, cube_math_type: int) -> None:
    require_cube_dtypes(call, cube_math_type, left, right, out)
    for x in (right, left):
        checks.require_rank(x, 2)
    checks.require_shape(out, product_shape(left, right))
    _write_product(call, left, right, out, cube_math_type)


@_product("BatchMatMul", "aclnn_batch_matmul.h", "The products of two batches of matrices. A batch of one broadcasts.")
def batch_mat_mul(call: Composer, left: Operand, right: Operand, out: Operand, cube_math_type: int) -> None:
    require_cube_dtypes(call, cube_math_type, left, right, out)
    for x in (left, right):
        checks.require_rank(x, 3)
    if is_blocked(right) and 1 in right.shape[1:]:
        raise invalid(f"mat2 has shape {list(right.shape)}, but in FRACTAL_NZ needs more than one row and column")
    checks.require_shape(out, product_shape(left, right))
    _write_product(call, left, right, out, cube_math_type)


@_product("Matmul", "aclnn_matmul.h", "The product of vectors, matrices or batches of them, as `numpy.matmul` gives.")
def matmul(call: Composer, left: Operand, right: Operand, out: Operand, cube_math_type: int) -> None:
    require_cube_dtypes(call, cube_math_type, left, right, out)
    checks.require_rank_at_most(call, 6, left, right)
    shape = product_shape(left, right)
    # A card reshapes the result to fit `out`, and fills any `out` with zeros for empty operands.
    if out.size != math.prod(shape) and not (left.is_empty or right.is_empty):
        raise step_failed(f"out has shape {list(out.shape)}, which cannot hold the product of shape {list(shape)}")
    if left.rank == right.rank == 1:  # two vectors do not go to the Cube unit
        checks.require_plain_format(left, right, out)
        dtype = promote(left.dtype, right.dtype)
        call.write(out, (call.read(left, dtype) * call.read(right, dtype)).sum(0).squeezed(0), dtype)
    else:
        _write_product(call, left, right, out, cube_math_type)


@_product("Mv", "aclnn_mv.h", "The product of a matrix and a vector.", right="vec")
def mv(call: Composer, matrix: Operand, vector: Operand, out: Operand, cube_math_type: int) -> None:
    checks.require_same_dtype(out, vector.name, vector.dtype)
    if not matrix.is_empty:
        checks.require_same_dtype(vector, matrix.name, matrix.dtype)
    require_cube_dtypes(call, cube_math_type, matrix, vector, out)
    checks.require_rank(matrix, 2)
    checks.require_rank(vector, 1)
    checks.require_shape(out, product_shape(matrix, vector))
    _write_product(call, matrix, vector, out, cube_math_type)
