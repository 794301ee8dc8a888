"""Updating a large table through a copy of only the places that indices name."""

import math
from collections.abc import Callable

from aclnn.ir.array import Array, computed_in, full
from aclnn.ir.formulas import iota
from aclnn.ir.structure import gather, scatter
from aclnn.ops import Composer, Core
from aclnn.ops.indexing.places import added_at
from aclnn.ops.movement.indices import front, rounded_at
from aclnn.ops.terms import DType, Shape, broadcast_shapes, resized

Update = Callable[[Array, Array], Array]
"""Given a table and places in it, the new table, in its dtype. Each element depends only on what points at it."""

_DIGIT_BITS = 4
_SPARSE = 32  # a table that is this many times as large as the update is worth the detour


def is_widened(dtype: DType) -> bool:
    """Whether arithmetic on a table needs a converted copy."""
    return computed_in(dtype) is not dtype or dtype is DType.BOOL


def is_sparse(table: Array, shape: Shape) -> bool:
    return table.size > _SPARSE * math.prod(shape)


def at_touched(table: Array, axis: int, places: Array, shape: Shape, update: Update) -> Array:
    """What `update` makes of the table, at the cost of the update's `shape` alone. The places have been checked."""
    stand_ins = _stand_ins(places.to(DType.INT64), axis, table.shape[axis])
    changed = update(gather(front(table, shape, axis), axis, places).broadcast_to(shape).stored(), stand_ins)
    return scatter(table, axis, places, gather(changed, axis, stand_ins))


def _stand_ins(places: Array, axis: int, size: int) -> Array:
    """For each place, the position along `axis` of the last that equals it. They are told apart digit by digit."""
    positions, groups, shift = iota(places.shape, axis).to(DType.INT32), full(places.shape, 0, DType.INT32), 0
    room = full(resized(places.shape, axis, places.shape[axis] << _DIGIT_BITS), 0, DType.INT32)
    while shift == 0 or size > 1 << shift:
        keys = (groups.to(DType.INT64) << _DIGIT_BITS) + (places >> shift & (1 << _DIGIT_BITS) - 1)
        groups, shift = gather(scatter(room, axis, keys, positions), axis, keys).stored(), shift + _DIGIT_BITS
    return groups


def summed_at(
    call: Composer, core: Core, table: Array, axis: int, places: Array, values: Array, *, overlaps: bool = False
) -> Array:
    """`table` with `values` added, and each sum rounded once. One that `overlaps` itself is never written whole."""
    shape = broadcast_shapes(places.shape, values.shape)
    assert shape is not None

    def update(part: Array, at: Array) -> Array:
        return rounded_at(call, core, part, axis, at.broadcast_to(shape), added_at(part, axis, at, values))

    if is_widened(table.dtype) and 0 not in shape and (overlaps or is_sparse(table, shape)):
        return at_touched(table, axis, places, shape, update)
    return update(table, places)
