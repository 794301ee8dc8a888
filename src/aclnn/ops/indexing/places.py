"""Turning masks and counts into places, and adding at places."""

from aclnn.core.spec import dense_spec
from aclnn.ir import structure
from aclnn.ir.array import Array, computed_in, full
from aclnn.ir.graph import Op
from aclnn.ops import Operand
from aclnn.ops.terms import DType, Shape, resized


def flat(x: Array) -> Array:
    return x.reshape((x.size,))


def as_limits(x: Operand, shape: Shape) -> Operand:
    """For checking indices that pick less than whole slices of `x`. Without a slot, no slice counts as read."""
    return Operand(x.name, dense_spec(x.dtype, shape), -1)


def along(vector: Array, axis: int, rank: int) -> Array:
    return vector.reshape(resized((1,) * rank, axis, vector.size))


def ranks(mask: Array) -> Array:
    """For each true element, how many come before it in row-major order."""
    return (flat(mask).to(DType.INT64).scan(Op.ADD, 0).stored() - 1).reshape(mask.shape)


def tally(places: Array, length: int, weights: Array | None = None) -> Array:
    """For each place below `length`, how often it is named, or the sum of its weights. Others count for the nearest."""
    weights = full((1,), 1, DType.INT64) if weights is None else flat(weights)
    return structure.scatter(full((length,), 0, weights.dtype), 0, flat(places), weights, Op.ADD)


def owners(ends: Array, length: int) -> Array:
    """For each place below `length`, the number of the run that holds it. Each run stops before its end."""
    return tally(ends, length + 1).sliced(0, 0, length).scan(Op.ADD, 0).stored()


def added(a: Array, b: Array) -> Array:
    """Of stored elements. Truths are joined by OR."""
    a, b = for_arithmetic(a), for_arithmetic(b)
    return a | b if a.dtype is DType.BOOL else a + b


def added_at(background: Array, axis: int, places: Array, values: Array) -> Array:
    """A scatter that works as `added` does."""
    op = Op.OR if background.dtype is DType.BOOL else Op.ADD
    return structure.scatter(for_arithmetic(background), axis, places, for_arithmetic(values), op)


def for_arithmetic(x: Array) -> Array:
    return x.to(DType.UINT8).to(DType.BOOL) if x.dtype is DType.BOOL else x.to(computed_in(x.dtype))
