"""aclnnTriangularSolve."""

from dataclasses import replace

from aclnn.core.chips import ByChip
from aclnn.core.dtypes import DType, log_name
from aclnn.core.spec import Shape, broadcast_shapes
from aclnn.core.status import Status, invalid
from aclnn.ir import structure
from aclnn.ir.formulas import from_parts, iota, where
from aclnn.level0.composer import Composer
from aclnn.level0.operand import Operand
from aclnn.ops import checks
from aclnn.ops.declaration import Results
from aclnn.ops.first_declarations import attribute, operator, optional, output, tensor
from aclnn.ops.promotion import is_complex
from aclnn.ops.signature import Param

_VALUES = ByChip("FLOAT DOUBLE COMPLEX64 COMPLEX128")


def _required(param: Param) -> Param:
    return replace(param, null_status=Status.ACLNN_ERR_INNER_NULLPTR)


def _shapes(b: Operand, a: Operand) -> tuple[Shape, Shape]:
    """Those of `xOut` and `mOut`."""
    given = f"self has shape {list(b.shape)} and A has shape {list(a.shape)}"
    if min(a.rank, b.rank) < 2 or a.shape[-2:] != (b.shape[-2],) * 2:
        raise invalid(f"{given}, but A must hold square matrices, with as many rows as those of self")
    if (batch := broadcast_shapes(a.shape[:-2], b.shape[:-2])) is None:
        raise invalid(f"{given}, whose batches do not broadcast")
    return batch + b.shape[-2:], batch + a.shape[-2:]


def _results(b: Operand, a: Operand, *_: bool) -> Results:
    return [(b.dtype, shape) for shape in _shapes(b, a)]


@operator(
    "TriangularSolve",
    _required(tensor("self", _VALUES)),
    _required(tensor("A", _VALUES)),
    attribute("bool upper"),
    attribute("bool transpose"),
    attribute("bool unitriangular"),
    _required(output("xOut", _VALUES)),
    optional(output("mOut", _VALUES)),
    header="aclnn_triangular_solve.h",
    library="math",
    results=_results,
)
def triangular_solve(
    call: Composer, b: Operand, a: Operand, upper: bool, transpose: bool, unit: bool, x: Operand, copy: Operand | None
) -> None:
    """Solves `A @ xOut = self`, reading one triangle of `A`.

    `mOut` is all of `A`, broadcast. For complex numbers, `transpose` conjugates too, unlike PyTorch's.
    `unitriangular` needs FLOAT. A singular `A` gives infinities or NaN.
    """
    operands = [b, a, x, *([copy] if copy else [])]
    checks.require_supported(call, _VALUES, *operands)
    for other in operands:
        checks.require_same_dtype(other, b.name, b.dtype)
    checks.require_rank_at_most(call, checks.MOST_AXES, *operands)
    for out, shape in zip(operands[2:], _shapes(b, a), strict=False):
        checks.require_shape(out, shape)
    if a.is_empty or b.is_empty:
        return
    if unit and a.dtype is not DType.FLOAT:
        raise invalid(f"A is {log_name(a.dtype)}, but unitriangular needs FLOAT")

    matrix, sides = call.read(a), call.read(b)
    if unit:
        matrix = where(iota(matrix.shape, -2).equals(iota(matrix.shape, -1)), 1, matrix)
    if transpose:
        matrix = (from_parts(matrix.real, -matrix.imag) if is_complex(a.dtype) else matrix).moved(-1, -2)
    if upper == transpose:
        call.write(x, structure.solve_lower(matrix, sides))
    else:  # with its unknowns and its equations in reverse, the system is a lower one
        call.write(x, structure.solve_lower(matrix.flipped(-2).flipped(-1).stored(), sides.flipped(-2)).flipped(-2))
    if copy:
        call.write(copy, call.view(a))
