"""Checks the launches, copies and fills of the C API as they are submitted."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager

from aclnn.device import memory
from aclnn.device.addressing import WORKSPACE
from aclnn.device.commands import Accessing, Copy, Fill, Posted, Run
from aclnn.device.contexts import ContextStream
from aclnn.device.extents import extents_of
from aclnn.device.observer import Watch
from aclnn.device.signals import WORD_BYTES, Word
from aclnn.observers.origins import Call, thread
from aclnn.observers.sanitizer import blocks, order, pinned
from aclnn.observers.sanitizer.accesses import Touch, Use
from aclnn.observers.sanitizer.blocks import Block
from aclnn.observers.sanitizer.findings import Kind, counts, lock, report
from aclnn.observers.sanitizer.footprints import rows_footprint
from aclnn.observers.sanitizer.launches import attributed, claim_workspace, parts, tensor_uses
from aclnn.observers.sanitizer.unwritten import check_input
from aclnn.observers.sanitizing import THOROUGH
from aclnn.plans.launch import Launch
from aclnn.plans.plan import Plan


def check_launch(run: Run, stream: ContextStream, timeline: order.Timeline) -> Watch | None:
    call, launch = thread.call, run.launch
    plan, touches, later = launch.plan, run.derived, []
    if run.problem:
        _report_strays(run)
        _note_targets(run)  # one mistake, one finding
        return None
    if touches is None or THOROUGH:
        with lock:
            touches = touches or _checked_touches(call, run, stream)
            later = _follow_writes(call, run) if THOROUGH else []
    timeline.queue(call, touches, plan)
    return _watch_data(call, launch, later) if plan.pickings or plan.shrinking else None


class BurstBatch(order.Batch):
    """Only a burst's order is left to check. Its touches are worked out only if something asks about them."""

    __slots__ = ("_launches",)

    def __init__(self, launches: Iterable[Posted]) -> None:
        self._launches = launches

    def launches(self) -> order.Batch:
        posted, self._launches = self._launches, ()
        for call, plan, bases, workspace in posted:
            uses, claim = plan.derived.get(BurstBatch) or _uses_from_bases(call, plan)
            touches: list[Touch] = [(use, bases[slot] + distance, None) for use, slot, distance in uses]
            if claim:
                touches.append((claim, workspace, None))
            self.append((touches, call, plan))
        return self


def _uses_from_bases(call: Call, plan: Plan) -> tuple[list[tuple[Use, int, int]], Use | None]:
    """Each tensor's use, its slot and how far into its storage it starts; and the workspace's use."""
    extents = extents_of(plan)
    uses = [(use, slot, extents.by_slot[slot].offset + low) for use, slot, low, _ in tensor_uses(plan, extents)]
    found = plan.derived[BurstBatch] = uses, claim_workspace(call, plan, 0, ()) if plan.workspace_size else None
    return found


def _checked_touches(call: Call, run: Run, stream: ContextStream) -> list[Touch]:
    """If all is as it should be, they are kept with the run, whose next submission then needs none of these checks."""
    plan, addresses, allocations, extents = run.launch.plan, run.launch.addresses, run.allocations, run.extents
    assert extents
    device, is_plain = stream.context.device.id, True
    touches: list[Touch] = []
    for use, slot, low, _ in tensor_uses(plan, extents):
        start, allocation = addresses[slot] + low, allocations[slot]
        assert allocation
        base = addresses[slot] - extents.by_slot[slot][0]
        if not 0 <= base - allocation.address <= allocation.size and _is_in_another(base, allocation):
            blocks.report_stray(use.name, base, start, start + use.footprint.span)  # its offset has carried it over
            is_plain = False
            continue
        if allocation.device and allocation.device.id != device and (block := blocks.live.get(allocation.address)):
            for part in parts(plan, use, start)[:1]:
                _check_device(call, *part, block, stream)
            is_plain = False
        touches.append((use, start, None))
    if run.workspace:
        findings, workspace = counts[Kind.WORKSPACE], run.workspace.address
        use = claim_workspace(call, plan, workspace, touches)
        touches.append((use, workspace, None))
        is_plain &= counts[Kind.WORKSPACE] == findings
        if (block := _block_at(workspace)) and block.device != device:
            _check_device(call, use, workspace, block, stream)
            is_plain = False
    if is_plain:
        run.derived = touches
    return touches


def _is_in_another(base: int, allocation: memory.Allocation) -> bool:
    block = _block_at(base)
    return block is not None and block.address != allocation.address


def _block_at(address: int) -> Block | None:
    return blocks.live.get(address) or blocks.live.get(memory.block_at(address))


def _follow_writes(call: Call, run: Run) -> list[Callable[[], None]]:
    """Notes what it writes, and checks that what it reads has been written. Gives the checks that need the data."""
    plan, addresses, later = run.launch.plan, run.launch.addresses, []
    for tensor in tensor_uses(plan):
        use, slot, low, _ = tensor
        allocation = run.allocations[slot]
        block = blocks.live.get(allocation.address) if allocation else None
        if block is None or block.written.is_complete:
            continue
        if not use.writes:
            if check := check_input(call, plan, addresses, tensor, block):
                later.append(check)
        elif slot not in plan.shrinking:
            block.written.add(use.footprint, addresses[slot] + low - block.address)
    if not plan.written_slots or plan.shrinking:
        _note_targets(run)
    return later


@contextmanager
def _watch_data(call: Call, launch: Launch, checks: list[Callable[[], None]]) -> Iterator[None]:
    for check in checks:
        check()
    with attributed(call):
        yield
    for slot, spec in launch.shrunk.items():  # only the front has been written
        start, size = launch.addresses[slot], spec.size * spec.stored_bits // 8
        with lock:
            if size and (block := blocks.live.get(memory.block_at(start))):
                block.written.add(rows_footprint(size), start - block.address)


def _note_targets(run: Run) -> None:
    """An output that a launch may leave unwritten can still be copied back."""
    plan = run.launch.plan
    for param, first, extent in zip(plan.params, run.launch.addresses, extents_of(plan).by_slot, strict=True):
        if param.is_output and (block := _block_at(first - extent.offset)):
            block.was_target = True


def _report_strays(run: Run) -> None:
    plan, room = run.launch.plan, run.workspace
    extents = extents_of(plan)
    if extents.problem:
        report(Kind.OUT_OF_BOUNDS, thread.call, "size", lambda: extents.problem)
        return
    for slot, (offset, low, high, _, _) in enumerate(extents.by_slot):
        if low < high and not run.allocations[slot]:
            first = run.launch.addresses[slot]
            blocks.report_stray(plan.names[slot], first - offset, first + low, first + high)
    if room and not room.owner:
        blocks.report_stray(WORKSPACE, room.address, room.address, room.address + room.size)


def _is_in_reach(block: Block, stream: ContextStream) -> bool:
    return block.device in (None, stream.context.device.id) or block.device in stream.context.open_device.peers


def _check_device(call: Call, use: Use, start: int, block: Block, stream: ContextStream) -> None:
    if not _is_in_reach(block, stream):
        mismatch = f"on stream {stream.id} of device {stream.context.device.id}, but device {block.device} holds"
        report(Kind.WRONG_DEVICE, call, use.name, lambda: f"it {use.describe(start)}, {mismatch} {block}")


def check_transfer(transfer: Copy | Fill, stream: ContextStream | None, timeline: order.Timeline | None) -> None:
    """Without a stream, the host does it at once."""
    call = thread.call
    sides: list[tuple[Use, int, memory.Allocation | None]]
    if isinstance(transfer, Fill):
        sides = [(Use("devPtr", rows_footprint(transfer.count), True), transfer.address, transfer.allocation)]
    else:
        sides = [
            (
                Use(name, rows_footprint(transfer.width, transfer.height, rows.pitch), writes),
                rows.address,
                rows.allocation,
            )
            for name, rows, writes in (("src", transfer.source, False), ("dst", transfer.target, True))
        ]
    with lock:
        held = [(use, start, allocation and blocks.live.get(allocation.address)) for use, start, allocation in sides]
        touches: list[Touch] = [(use, start, None) for use, start, block in held if block]
        on_device = [(use, start, block) for use, start, block in held if block and block.device is not None]
        if stream and on_device and not any(_is_in_reach(block, stream) for _, _, block in on_device):
            _check_device(call, *on_device[0], stream)
        if timeline:
            timeline.queue(call, touches)
        else:
            order.check(call, touches)
        if not THOROUGH:
            return
        if timeline and (isinstance(transfer, Fill) or transfer.height == 1):
            for use, start, block in held:
                if block:
                    pinned.guard(order.Queued(timeline, call, use, start), block)
        if len(on_device) == 2:
            _carry_written(*on_device[0], *on_device[1])
        elif on_device:
            use, start, block = on_device[0]
            if use.writes:
                block.written.add(use.footprint, start - block.address)
            else:
                _check_leaving(call, use, start, block)


def check_accesses(command: Accessing, stream: ContextStream, timeline: order.Timeline) -> None:
    call = thread.call
    touches: list[Touch] = []
    with lock:
        for name, start, size, writes, allocation in command.accesses:
            if not allocation:
                blocks.report_stray(name, start, start, start + size)
            elif block := blocks.live.get(allocation.address):
                touches.append((use := Use(name, rows_footprint(size), writes), start, None))
                _check_device(call, use, start, block, stream)
                if THOROUGH and writes:
                    block.written.add(use.footprint, start - block.address)
                elif THOROUGH:
                    _check_leaving(call, use, start, block)
        timeline.queue(call, touches)


def note_written(word: Word) -> None:
    if THOROUGH and word.allocation and (block := blocks.live.get(word.allocation.address)):
        with lock:
            block.written.add(rows_footprint(WORD_BYTES), word.key - block.address)


def _carry_written(read: Use, source_start: int, source: Block, write: Use, start: int, target: Block) -> None:
    """Copying unwritten bytes is no mistake, but they stay unwritten, whatever they replace."""
    target.was_target |= source.was_target or not target.written.is_empty  # it is not wholly untouched
    target.written.copy(
        write.footprint, start - target.address, source.written, read.footprint, source_start - source.address
    )


def _check_leaving(call: Call, use: Use, start: int, block: Block) -> None:
    """Padding may come along unwritten, so only an allocation that is wholly untouched is suspect."""
    if block.written.is_empty and not block.was_target:
        report(
            Kind.UNINITIALIZED_READ, call, use.name, lambda: f"it {use.describe(start)}, but nothing wrote to {block}"
        )
