"""Checks the launches, copies and fills of the C API as they are submitted."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

from aclnn.device import memory
from aclnn.device.addressing import extents_of
from aclnn.device.commands import Copy, Fill, Run
from aclnn.device.contexts import ContextStream
from aclnn.device.observer import Watch
from aclnn.observers.origins import Call, thread
from aclnn.observers.sanitizer import blocks, order
from aclnn.observers.sanitizer.accesses import Touch, Use
from aclnn.observers.sanitizer.blocks import Block
from aclnn.observers.sanitizer.findings import Kind, lock, report
from aclnn.observers.sanitizer.footprints import rows_footprint
from aclnn.observers.sanitizer.launches import attributed, claim_workspace, parts, tensor_uses
from aclnn.observers.sanitizer.unwritten import check_input
from aclnn.observers.sanitizing import THOROUGH
from aclnn.plans.launch import Launch
from aclnn.plans.plan import Plan


def check_launch(run: Run, stream: ContextStream, timeline: order.Timeline) -> Watch | None:
    call, plan, addresses = thread.call, run.launch.plan, run.launch.addresses
    workspace = run.workspace.address if run.workspace else 0
    bases = [address - extent[1] for address, extent in zip(addresses, extents_of(plan)[0], strict=False)]
    if run.problem:
        _report_strays(plan, (*bases, workspace))
        _note_targets(plan, bases)  # one mistake, one finding
        return None
    device = stream.context.device.id
    touches: list[Touch] = []
    later = []
    depends_on_data = bool(plan.shrinking or plan.pickings)
    with lock:
        for tensor in tensor_uses(plan):
            use, slot, low, _ = tensor
            start = addresses[slot] + low
            base = bases[slot]
            block = blocks.live.get(base) or _block_behind(base, start, run)
            if block is None:  # another thread has just freed it
                _report_strays(plan, (*bases, workspace))
                continue
            if not 0 <= start - block.address < block.size:  # its offset has carried it into another allocation
                blocks.report_stray(use.name, base, start, start + use.footprint.span)
                continue
            if block.device != device:
                for part in parts(plan, use, start)[:1]:
                    _check_device(call, *part, block, stream)
            touches.append((use, start, None))
            if block.written.is_complete:
                continue
            if not use.writes:
                if check := check_input(call, plan, addresses, tensor, block):
                    later.append(check)
            elif slot not in plan.shrinking:
                block.written.add(use.footprint, start - block.address)
        if plan.workspace_size:
            use = claim_workspace(call, plan, workspace, touches)
            touches.append((use, workspace, None))
            if block := blocks.live.get(memory.block_at(workspace)):
                _check_device(call, use, workspace, block, stream)
        if not plan.written_slots or plan.shrinking:
            _note_targets(plan, bases)
        timeline.queue(call, touches, plan)
    return _watch_data(call, run.launch, later) if depends_on_data else None


def _block_behind(base: int, start: int, run: Run) -> Block | None:
    for allocation in run.allocations:  # quicker than asking the arena
        if 0 <= base - allocation.address < allocation.size:
            return blocks.live.get(allocation.address)
    return blocks.live.get(memory.block_at(base)) or blocks.live.get(memory.block_at(start))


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


def _note_targets(plan: Plan, bases: Sequence[int]) -> None:
    """An output that a launch may leave unwritten can still be copied back."""
    for param, base in zip(plan.params, bases, strict=True):
        if param.is_output and (block := blocks.live.get(memory.block_at(base))):
            block.was_target = True


def _report_strays(plan: Plan, bases: Sequence[int]) -> None:
    extents, problem = extents_of(plan)
    if problem:
        report(Kind.OUT_OF_BOUNDS, thread.call, "size", lambda: problem)
        return
    for base, (name, offset, low, high) in zip(bases, extents, strict=True):
        if low < high and not memory.holding(base + offset + low, base + offset + high):
            blocks.report_stray(name, base, base + offset + low, base + offset + high)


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
        if len(on_device) == 2:
            _carry_written(*on_device[0], *on_device[1])
        elif on_device:
            use, start, block = on_device[0]
            if use.writes:
                block.written.add(use.footprint, start - block.address)
            else:
                _check_copy_to_host(call, use, start, block)


def _carry_written(read: Use, source_start: int, source: Block, write: Use, start: int, target: Block) -> None:
    """Copying unwritten bytes is no mistake, but they stay unwritten, whatever they replace."""
    target.was_target |= source.was_target or not target.written.is_empty  # it is not wholly untouched
    target.written.copy(
        write.footprint, start - target.address, source.written, read.footprint, source_start - source.address
    )


def _check_copy_to_host(call: Call, use: Use, start: int, block: Block) -> None:
    """Padding may come along unwritten, so only an allocation that is wholly untouched is suspect."""
    if block.written.is_empty and not block.was_target:
        report(
            Kind.UNINITIALIZED_READ, call, use.name, lambda: f"it {use.describe(start)}, but nothing wrote to {block}"
        )
