"""What gradients, losses and the norms' training forms share."""

from aclnn.ir import graph
from aclnn.ir.array import Array, computed_in, full
from aclnn.ir.formulas import exp, log1p, maximum, where
from aclnn.ops import Composer, Operand, checks
from aclnn.ops.terms import DType, Shape


def present(*operands: Operand | None) -> list[Operand]:
    return [x for x in operands if x]


def require_broadcast_to(out: Operand, call: Composer, *operands: Operand) -> None:
    checks.require_rank_at_most(call, checks.MOST_AXES, *operands)
    checks.require_shape(out, checks.broadcast_shape(*operands))


def read_spread(call: Composer, x: Operand, dtype: DType | None, shape: Shape) -> Array:
    """As `Composer.read`, with a BroadcastTo step where the shape is another."""
    values = call.view(x, dtype)
    return (values if x.shape == shape else call.broadcast(values, shape)).to(computed_in(values.dtype))


def clear(call: Composer, *outputs: Operand | None) -> None:
    """Zeros, as in PyTorch, for results that a card leaves as it found them. This takes no step."""
    for out in present(*outputs):
        if not out.is_empty:
            call.stores.append(graph.Store(out.node, full(out.shape, 0, out.dtype).node))


def sigmoids(x: Array) -> tuple[Array, Array]:
    """Of `x` and of `-x`, neither found as one minus the other."""
    small = exp(-abs(x))
    larger = 1 / (1 + small)
    return where(x < 0, small * larger, larger), where(x < 0, larger, small * larger)


def log_one_plus_exp(x: Array) -> Array:
    return maximum(x, 0) + log1p(exp(-abs(x)))
