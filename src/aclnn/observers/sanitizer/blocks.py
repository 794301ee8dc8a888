"""The history of each device and pinned allocation: who made it, what wrote it and who freed it."""

import os
from collections import OrderedDict, deque

from aclnn.device import memory
from aclnn.device.addressing import WORKSPACE
from aclnn.observers.origins import Call, thread
from aclnn.observers.sanitizer import order
from aclnn.observers.sanitizer.findings import Kind, lock, report
from aclnn.observers.sanitizer.footprints import describe_range
from aclnn.observers.sanitizer.written import Written
from aclnn.observers.sanitizing import THOROUGH
from aclnn.observers.sites import describe_call, is_by_framework

_MOST_FREED = 4096
_QUARANTINED_BELOW = 16 << 10
_NOT_TRACKED = Written(0, is_complete=True)


class Block:
    __slots__ = ("address", "device", "is_inherited", "made_by", "size", "was_target", "written")

    def __init__(self, allocation: memory.Allocation, made_by: Call) -> None:
        self.address, self.size, self.made_by = allocation.address, allocation.size, made_by
        self.device = allocation.device.id if allocation.device else None
        # The CPU writes pinned memory without a call, so all of it counts as written.
        self.written = Written(self.size, is_complete=self.device is None) if THOROUGH else _NOT_TRACKED
        self.was_target = self.is_inherited = False

    def __str__(self) -> str:
        return _describe(self.address, self.size, self.made_by)


live: dict[int, Block] = {}
_freed: OrderedDict[int, tuple[int, Call, Call]] = OrderedDict()  # size, maker and freer
_quarantine: deque[memory.Allocation] = deque(maxlen=1024)  # while held, an address is not given out again


def _describe(address: int, size: int, made_by: Call) -> str:
    return f"the allocation of {size} {describe_range(address, address + size)} from {describe_call(made_by)}"


def note_allocated(allocation: memory.Allocation) -> None:
    with lock:
        live[allocation.address] = Block(allocation, thread.call)
        _freed.pop(allocation.address, None)


def note_mapped(reservation: memory.Allocation) -> None:
    """It is now on the device of its physical memory."""
    assert reservation.device
    with lock:
        live[reservation.address].device = reservation.device.id


def note_shared(allocation: memory.Allocation) -> None:
    with lock:
        if block := live.get(allocation.address):
            block.written = Written(block.size, is_complete=True)


def note_unmapping(reservation: memory.Allocation, address: int, size: int) -> None:
    with lock:
        for queued in order.take_queued(address, size):
            _report_early_free(thread.call, live[reservation.address], queued)


def note_freeing(address: int, *, on_device: bool) -> None:
    call, allocation = thread.call, memory.live.get(address)
    with lock:
        block = live.get(address)
        if not (block and allocation):
            if address in _freed:
                report(Kind.USE_AFTER_FREE, call, "again", lambda: f"it frees {_describe_freed(address)}")
        elif on_device == (block.device is not None):  # else the call is refused
            for queued in order.take_queued(address, block.size):
                _report_early_free(call, block, queued)
            del live[address]
            _freed[address] = block.size, block.made_by, call
            if len(_freed) > _MOST_FREED:
                _freed.popitem(last=False)
            if block.size < _QUARANTINED_BELOW:
                _quarantine.append(allocation)


def _report_early_free(call: Call, block: Block, queued: order.Queued) -> None:
    report(
        Kind.WORKSPACE if queued.use.name == WORKSPACE else Kind.USE_AFTER_FREE,
        call,
        (queued.call, queued.use.name),
        lambda: f"it frees {block}, but {queued}, which has not been synchronised",
    )


def describe(address: int) -> str:
    """Of the start of a block."""
    with lock:
        return str(live[address]) if address in live else _describe_freed(address)


def _describe_freed(address: int) -> str:
    if address not in _freed:
        return "memory that was freed long ago, or never given out"
    size, made_by, freed_by = _freed[address]
    return f"{_describe(address, size, made_by)}, already freed by {describe_call(freed_by)}"


def report_stray(name: str, pointer: int, start: int, end: int) -> None:
    """For bytes that the allocation behind the client's pointer does not hold."""
    address = memory.block_at(pointer)

    def explain() -> str:
        needs = f"{name} needs {end - start} {describe_range(start, end)}"
        if address in live:
            is_reserved = (found := memory.live.get(address)) and found.mapped is not None
            return f"{needs}, which leaves {'what is mapped of ' if is_reserved else ''}{live[address]}"
        if address:
            return f"{needs}, in {_describe_freed(address)}"
        return f"{needs}, which no allocation from aclrtMalloc or aclrtMallocHost holds"

    with lock:
        kind = Kind.USE_AFTER_FREE if address and address not in live else Kind.OUT_OF_BOUNDS
        report(Kind.WORKSPACE if name == WORKSPACE else kind, thread.call, name, explain)


def report_leaks() -> None:
    """One finding for each place that allocates."""
    by_maker: dict[Call, list[Block]] = {}
    for block in live.copy().values():
        if not (block.is_inherited or is_by_framework(block.made_by[1])):  # torch_npu frees nothing at exit
            by_maker.setdefault(block.made_by, []).append(block)
    for call, blocks in by_maker.items():
        _report_leak(call, blocks)


def _report_leak(call: Call, blocks: list[Block]) -> None:
    first, total = describe_range(blocks[0].address, blocks[0].address + blocks[0].size), sum(b.size for b in blocks)
    if len(blocks) == 1:
        text = f"an allocation of {total} {first} was never freed"
    else:
        text = f"{len(blocks)} allocations, {total} bytes in all, were never freed; the first is {first}"
    report(Kind.LEAK, call, None, lambda: text)


def _leave_to_parent() -> None:
    for block in live.values():
        block.is_inherited = True


os.register_at_fork(after_in_child=_leave_to_parent)
