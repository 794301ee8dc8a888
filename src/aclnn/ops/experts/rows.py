"""Which row goes where. Indices are INT64, and no function here costs more than its rows and groups together."""

from aclnn.ir.array import Array, full
from aclnn.ir.formulas import iota, maximum, minimum, where
from aclnn.ir.graph import Op
from aclnn.ir.structure import scatter, take
from aclnn.ops import Composer, Operand
from aclnn.ops.terms import DType


def flat_indices(call: Composer, x: Operand) -> Array:
    return call.read(x).to(DType.INT64).reshape((x.size,))


def is_within(indices: Array, count: int) -> Array:
    return (indices >= 0) & (indices < count)


def placed(count: int, places: Array, values: Array, background: int = 0, op: Op | None = None) -> Array:
    """`count` places along the last axis, with `values` at theirs. A value whose place is outside is left out."""
    spare = full((*places.shape[:-1], count + 1), background, values.dtype)
    return scatter(spare, -1, where(is_within(places, count), places, count), values, op).stored().sliced(-1, 0, count)


def histogram(indices: Array, count: int) -> Array:
    return placed(count, indices, full(indices.shape, 1, DType.INT64), op=Op.ADD)


def inverse(order: Array, count: int) -> Array:
    """Where each of `count` numbers stands in `order`, or -1."""
    return placed(count, order, iota(order.shape, 0), -1)


def group_ends(listed: Array, has_sizes: bool, rows: int) -> Array:
    """From each group's size, or its end. A list that runs backwards or past the rows is clamped."""
    listed = minimum(maximum(listed.to(DType.INT64), 0), rows)
    return minimum(listed.scan(Op.ADD if has_sizes else Op.MAXIMUM, 0), rows).stored()


def kept(is_kept: Array, rows: Array) -> Array:
    """The other rows become zero bits. `is_kept` has the first axes of `rows`."""
    if rows.dtype is DType.FLOAT8_E8M0:
        return kept(is_kept, rows.reinterpreted(DType.UINT8)).reinterpreted(rows.dtype)
    return where(is_kept.reshape(is_kept.shape + (1,) * (rows.rank - is_kept.rank)), rows, 0)


def rows_at(table: Array, indices: Array) -> Array:
    """An index outside the table gives zeros."""
    return kept(is_within(indices, table.shape[0]), take(table, 0, indices))


def summed_into(count: int, places: Array, rows: Array) -> Array:
    """`count` rows, each the sum of those that have its place. One whose place is outside is left out."""
    zeros = full((count, rows.shape[1]), 0, rows.dtype)
    places, is_placed = minimum(maximum(places, 0), count - 1), is_within(places, count)
    return scatter(zeros, 0, places.unsqueezed(1), kept(is_placed, rows), Op.ADD)
