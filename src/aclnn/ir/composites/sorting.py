"""Sorting along an axis. Equal elements keep their order, and NaN counts as the largest."""

from dataclasses import dataclass

from aclnn.core.dtypes import DType
from aclnn.core.spec import resized
from aclnn.ir import structure
from aclnn.ir.array import Array, computed_in
from aclnn.ir.composites.node import Composite, Kinds


@dataclass(frozen=True, eq=False)
class Sort(Composite):
    """Gives the keys in order, and the index that each had."""

    keys: Array
    axis: int
    descending: bool

    def kinds(self) -> Kinds:
        return [(dtype, self.keys.shape) for dtype in (self.keys.dtype, DType.INT64)]

    def lowered(self) -> list[Array]:
        order = _order(self.keys, self.axis, self.descending)
        return [structure.gather(self.keys, self.axis, order), order]


@dataclass(frozen=True, eq=False)
class TopK(Composite):
    """The first `count` of each result of a `Sort`, which is at least one."""

    keys: Array
    axis: int
    descending: bool
    count: int

    def kinds(self) -> Kinds:
        return [(dtype, resized(self.keys.shape, self.axis, self.count)) for dtype in (self.keys.dtype, DType.INT64)]

    def lowered(self) -> list[Array]:
        order = _order(self.keys, self.axis, self.descending).sliced(self.axis, 0, self.count)
        return [structure.gather(self.keys, self.axis, order), order]


def _order(keys: Array, axis: int, descending: bool) -> Array:
    whole = keys.to(computed_in(keys.dtype)).moved(axis, -1)
    rows = whole.squeezed(other for other, size in enumerate(whole.shape[:-1]) if size == 1)  # NumPy sorts 32 axes
    if descending:  # reversing before as well as after leaves equal elements in their order
        order = rows.shape[-1] - 1 - structure.argsort(rows.flipped(-1)).flipped(-1)
    else:
        order = structure.argsort(rows)
    return order.reshape(whole.shape).moved(-1, axis)
