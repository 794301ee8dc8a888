"""Whether passes read memory before they write it."""

from collections.abc import Sequence

from aclnn.ir.expressions import Element
from aclnn.ir.kernels import Kernel, MapKernel, Pass, RowKernel


def is_in_step(step: Pass, target: int, source: int) -> bool:
    """Whether, if the two counters had one memory, each point would read only the very bytes that it then writes."""
    written, read = step.accesses[target], step.accesses[source]
    assert written and read
    if not isinstance(step, Kernel) or written.is_picked or read.is_picked:
        return False
    if (written.view.stored_bits, written.view.offset) != (read.view.stored_bits, read.view.offset):
        return False
    if isinstance(step, RowKernel) and not all(axis.strides[target] for axis in step.inner):
        return False  # what is stored once for a row may be read for each of its elements
    return all(axis.strides[target] == axis.strides[source] for axis in step.loops)


def copied_slots(step: Pass) -> tuple[int, int] | None:
    """The target and the source of a plain copy that would change nothing if they had one address."""
    if not isinstance(step, MapKernel) or len(step.stores) > 1:
        return None
    ((target, value),) = step.stores
    if not isinstance(value, Element) or not is_in_step(step, target.counter, value.counter):
        return None
    written, read = step.accesses[target.counter], step.accesses[value.counter]
    return (written.slot, read.slot) if written and read else None


def read_too_late(passes: Sequence[Pass], tensors: int) -> set[int]:
    """The slots of the tensors that some pass may read after they have been written."""
    written: set[int] = set()
    late: set[int] = set()
    for each in passes:
        used = [(counter, x) for counter, x in enumerate(each.accesses) if x and x.slot < tensors]
        targets = [(counter, x.slot) for counter, x in used if x.writes]
        for source, read in used:
            own = (target for target, slot in targets if slot == read.slot)
            if not read.writes and (read.slot in written or not all(is_in_step(each, t, source) for t in own)):
                late.add(read.slot)
        written.update(slot for _, slot in targets)
    return late
