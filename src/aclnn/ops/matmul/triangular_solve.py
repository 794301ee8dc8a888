"""aclnnTriangularSolve."""

from aclnn.ir import graph, structure
from aclnn.ir.array import Array
from aclnn.ir.formulas import from_parts, iota, where
from aclnn.level0 import moves
from aclnn.ops import (
    Composer,
    Core,
    Interim,
    Operand,
    Results,
    Step,
    checks,
    invalid,
    kernels,
    operator,
    require_copyable,
)
from aclnn.ops.promotion import is_complex
from aclnn.ops.terms import ByChip, DType, Shape, broadcast_shapes, log_name

_VALUES = ByChip("FLOAT DOUBLE COMPLEX64 COMPLEX128")
_SOLVE = Step("TriangularSolve", Core.AICPU, keeps_format=True)


def _shapes(b: Operand, a: Operand) -> tuple[Shape, Shape]:
    """Those of `xOut` and `mOut`."""
    batch = broadcast_shapes(a.shape[:-2], b.shape[:-2])
    if batch is None or min(a.rank, b.rank) < 2 or a.shape[-2:] != (b.shape[-2],) * 2:
        problem = "their batches do not broadcast" if batch is None else "A must hold square matrices of as many rows"
        raise invalid(f"self has shape {list(b.shape)} and A {list(a.shape)}, but {problem}")
    return batch + b.shape[-2:], batch + a.shape[-2:]


def _expanded(call: Composer, held: Interim, shape: Shape) -> Interim:
    call.reformat(held)
    return moves.expanded(call, held, shape)


def _results(b: Operand, a: Operand, *_: bool) -> Results:
    return [(b.dtype, shape) for shape in _shapes(b, a)]


@operator(
    """TriangularSolve(unchecked Tensor self, unchecked Tensor A, bool upper = true, bool transpose = false,
    bool unitriangular = false, out unchecked Tensor xOut, out Tensor? mOut)""",
    "math/triangular_solve",
    _VALUES,
    results=_results,
    step=None,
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
    if a.is_empty or b.is_empty:
        if copy and not copy.is_empty:
            call.stores.append(graph.Store(copy.node, Array(a.node).broadcast_to(copy.shape).node))
        return
    sides, matrix = Array(b.node), Array(a.node)
    held_sides, held = moves.contiguous(call, b), moves.contiguous(call, a)
    held_sides = held_sides if b.shape == x.shape else _expanded(call, held_sides, x.shape)
    held = _expanded(call, held, copy.shape) if copy and a.shape != copy.shape else held
    if copy:
        require_copyable(held, copy, held.held.format)
        call.write(copy, matrix, made=held)
    if unit and a.dtype is not DType.FLOAT:
        raise invalid(f"A is {log_name(a.dtype)}, but unitriangular needs FLOAT")
    if unit:
        eye = call.record(kernels.EYE, dtype=a.dtype, shape=a.shape[-2:])
        others = call.record(kernels.SUB, call.record(kernels.ONES_LIKE, eye), eye)
        held = call.record(kernels.ADD, call.record(kernels.MUL, held, others), eye)
        matrix = where(iota(matrix.shape, -2).equals(iota(matrix.shape, -1)), 1, matrix)
    made = call.record(_SOLVE, held_sides, held)
    if transpose and is_complex(a.dtype):
        call.depart("A is complex, so a card takes transpose for the conjugate transpose")
        matrix = from_parts(matrix.real, -matrix.imag)
    matrix = matrix.moved(-1, -2) if transpose else matrix
    if upper == transpose:
        call.write(x, structure.solve_lower(matrix, sides), made=made)
    else:  # with its unknowns and its equations in reverse, the system is a lower one
        solved = structure.solve_lower(matrix.flipped(-2).flipped(-1).stored(), sides.flipped(-2))
        call.write(x, solved.flipped(-2), made=made)
