"""aclnnTriangularSolve."""

from aclnn.ir import structure
from aclnn.ir.formulas import from_parts, iota, where
from aclnn.ops import Composer, Operand, Results, checks, invalid, operator
from aclnn.ops.promotion import is_complex
from aclnn.ops.terms import ByChip, DType, Shape, broadcast_shapes, log_name

_VALUES = ByChip("FLOAT DOUBLE COMPLEX64 COMPLEX128")


def _shapes(b: Operand, a: Operand) -> tuple[Shape, Shape]:
    """Those of `xOut` and `mOut`."""
    batch = broadcast_shapes(a.shape[:-2], b.shape[:-2])
    if batch is None or min(a.rank, b.rank) < 2 or a.shape[-2:] != (b.shape[-2],) * 2:
        problem = "their batches do not broadcast" if batch is None else "A must hold square matrices of as many rows"
        raise invalid(f"self has shape {list(b.shape)} and A {list(a.shape)}, but {problem}")
    return batch + b.shape[-2:], batch + a.shape[-2:]


def _results(b: Operand, a: Operand, *_: bool) -> Results:
    return [(b.dtype, shape) for shape in _shapes(b, a)]


@operator(
    """TriangularSolve(unchecked Tensor self, unchecked Tensor A, bool upper = true, bool transpose = false,
    bool unitriangular = false, out unchecked Tensor xOut, out Tensor? mOut)""",
    "math/triangular_solve",
    _VALUES,
    results=_results,
)
def triangular_solve(
    call: Composer, b: Operand, a: Operand, upper: bool, transpose: bool, unit: bool, x: Operand, copy: Operand | None
) -> None:
    """Solves `A @ xOut = self`, reading one triangle of `A`.

    `mOut` is all of `A`, broadcast; also for an empty `self`, where CANN returns before writing it. For complex
    numbers, `transpose` conjugates too, which `aclnn check` reports. `unitriangular` needs FLOAT. A singular `A` gives
    infinities or NaN.
    """
    operands = [b, a, x, *([copy] if copy else [])]
    checks.require_one_dtype(call, _VALUES, *operands)
    checks.require_rank_at_most(call, checks.MOST_AXES, *operands)
    for out, shape in zip(operands[2:], _shapes(b, a), strict=False):
        checks.require_shape(out, shape)
    if copy and not copy.is_empty:
        call.write(copy, call.view(a))
    if a.is_empty or b.is_empty:
        return
    if unit and a.dtype is not DType.FLOAT:
        raise invalid(f"A is {log_name(a.dtype)}, but unitriangular needs FLOAT")

    matrix, sides = call.read(a), call.read(b)
    if unit:
        matrix = where(iota(matrix.shape, -2).equals(iota(matrix.shape, -1)), 1, matrix)
    if transpose and is_complex(a.dtype):
        call.depart("A is complex, so a card takes transpose for the conjugate transpose")
        matrix = from_parts(matrix.real, -matrix.imag)
    matrix = matrix.moved(-1, -2) if transpose else matrix
    if upper == transpose:
        call.write(x, structure.solve_lower(matrix, sides))
    else:  # with its unknowns and its equations in reverse, the system is a lower one
        call.write(x, structure.solve_lower(matrix.flipped(-2).flipped(-1).stored(), sides.flipped(-2)).flipped(-2))
