"""Where a launch's tensors lie, counted from the addresses of their storage."""

from functools import lru_cache
from typing import Any, NamedTuple

from aclnn.core.spec import Spec, require_addressable
from aclnn.core.status import AclnnError
from aclnn.plans.plan import Plan

_SURELY_ADDRESSABLE = 1 << 56  # for a count of elements, of whatever size
_MOST_SHARED_SLOTS = 16


class Extent(NamedTuple):
    """In bytes."""

    offset: int  # of the first element
    low: int  # the reach, from that element
    high: int
    is_dense: bool  # the view has every byte in between, in row-major order
    problem: str  # what rules any launch out


@lru_cache(maxsize=4096)
def extent_of(spec: Spec) -> Extent:
    """One quick pass for a contiguous view, since a call with a new length comes here."""
    size, shape, strides, offset = 1, spec.shape, spec.strides, spec.offset
    for axis in range(len(shape) - 1, -1, -1):
        if strides[axis] != size and (shape[axis] != 1 or not 0 <= strides[axis] < _SURELY_ADDRESSABLE):
            break
        size *= shape[axis]
    else:
        width, odd_bits = divmod(spec.stored_bits, 8)
        counts = size, offset, *spec.storage_shape
        if size and not odd_bits and min(counts) >= 0 and max(counts) < _SURELY_ADDRESSABLE:
            return tuple.__new__(Extent, (offset * width, 0, size * width, True, ""))
    try:
        require_addressable(spec)
    except AclnnError as error:
        return Extent(spec.offset_bytes, *spec.byte_reach, False, error.reason)
    return Extent(spec.offset_bytes, *spec.byte_reach, False, "")


class Extents:
    """Plans that differ only in their scalars share this, and so all that is derived from it."""

    __slots__ = ("by_slot", "derived", "problem")

    def __init__(self, names: tuple[str, ...], specs: tuple[Spec, ...], written: tuple[int, ...], picks: bool) -> None:
        self.by_slot = [*map(extent_of, specs)]
        self.problem = ""
        self.derived: dict[object, Any] = {}
        for name, extent in zip(names, self.by_slot, strict=True):
            if extent.problem:
                self.problem = f"{name}: {extent.problem}"
        if not (written or picks):  # the shortcut for empty inputs launches nothing, so no address matters
            self.by_slot = [Extent(extent.offset, 0, 0, False, "") for extent in self.by_slot]


_shared_extents = lru_cache(maxsize=1024)(Extents)


def extents_of(plan: Plan) -> Extents:
    if len(plan.specs) <= _MOST_SHARED_SLOTS:
        return _shared_extents(plan.names, plan.specs, plan.written_slots, bool(plan.pickings))
    if Extents not in plan.derived:
        plan.derived[Extents] = Extents(plan.names, plan.specs, plan.written_slots, bool(plan.pickings))
    kept: Extents = plan.derived[Extents]
    return kept
