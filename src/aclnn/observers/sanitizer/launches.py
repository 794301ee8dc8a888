"""What a launch reads and writes, and the checks that C and Python share."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import NamedTuple

from aclnn.core.spec import broadcast_shapes
from aclnn.device.addressing import WORKSPACE
from aclnn.device.extents import Extents, extents_of
from aclnn.ir.expressions import Apply, Element, Expr, counters_of, elements
from aclnn.ir.graph import Op
from aclnn.ir.kernels import CompactKernel, MapKernel, Pass
from aclnn.observers.origins import Call, thread
from aclnn.observers.sanitizer.accesses import Touch, Use
from aclnn.observers.sanitizer.findings import Kind, advice, report
from aclnn.observers.sanitizer.footprints import rows_footprint, share_bytes, view_footprint
from aclnn.observers.sanitizing import THOROUGH
from aclnn.observers.sites import describe_site
from aclnn.plans.faults import IndexFault
from aclnn.plans.plan import Plan


class Selection(NamedTuple):
    """The data decides which elements matter."""

    slot: int | None  # of the indices or the mask; None where we cannot tell what is picked
    axis: int | None  # along which the indices name whole rows; None for a mask
    is_moved: bool = False  # instead, all are only copied or converted into an output


class TensorUse(NamedTuple):
    use: Use
    slot: int
    low: int  # from the first element to the lowest byte
    selection: Selection | None


def tensor_uses(plan: Plan, extents: Extents | None = None) -> tuple[TensorUse, ...]:
    """Reads before writes. By default whole arguments, which need no program; `parts` narrows them for a finding."""
    if THOROUGH:
        return _exact_uses(plan)
    extents = extents or extents_of(plan)
    uses: tuple[TensorUse, ...] | None = extents.derived.get(_whole_uses)
    if uses is None:
        uses = extents.derived[_whole_uses] = _whole_uses(plan, extents)
    return uses


def parts(plan: Plan | None, use: Use, start: int) -> list[tuple[Use, int]]:
    """What is really touched, writes first."""
    if plan is None or use.whole_slot is None:
        return [(use, start)]
    first = start - plan.specs[use.whole_slot].byte_reach[0]
    exact = reversed(_exact_uses(plan))
    return [(each.use, first + each.low) for each in exact if each.slot == use.whole_slot]


def _whole_uses(plan: Plan, extents: Extents) -> tuple[TensorUse, ...]:
    reads: list[TensorUse] = []
    writes: list[TensorUse] = []
    written = set(plan.written_slots)
    for slot, (_, low, high, is_dense, _) in enumerate(extents.by_slot):
        if low < high:
            footprint = rows_footprint(high) if is_dense else view_footprint(plan.specs[slot])
            use = Use(plan.names[slot], footprint, slot in written, slot)
            (writes if use.writes else reads).append(tuple.__new__(TensorUse, (use, slot, low, None)))
    return (*reads, *writes)


def _exact_uses(plan: Plan) -> tuple[TensorUse, ...]:
    if _exact_uses not in plan.derived:
        plan.derived[_exact_uses] = _find_exact_uses(plan)
    uses: tuple[TensorUse, ...] = plan.derived[_exact_uses]
    return uses


def _find_exact_uses(plan: Plan) -> tuple[TensorUse, ...]:
    """What no pass touches is left out."""
    uses, program = {}, plan.program
    for step in (*program.guards, *program.passes):
        for counter, access in enumerate(step.accesses):
            if access and access.slot < len(plan.specs) and access.view.size:
                slot, view, writes, _ = access
                footprint, low = view_footprint(view), view.offset_bytes + view.byte_reach[0]
                use = Use(plan.names[slot], footprint, writes)
                uses[slot, footprint, low, writes] = TensorUse(use, slot, low, _selection(plan, step, counter))
    return tuple(sorted(uses.values(), key=lambda each: (each.use.writes, each.slot)))


def _selection(plan: Plan, step: Pass, counter: int) -> Selection | None:
    access = step.accesses[counter]
    if not access or access.writes:
        return None
    if isinstance(step, CompactKernel):
        masks = [step.accesses[part.counter] for part in elements(step.keep)]
        if any(mask is access for mask in masks):
            return None
        mask = masks[0] if _is_plain(step.keep) and not access.is_picked else None
        return Selection(mask.slot if mask and _masks_elements(plan, mask.slot, access.slot) else None, None)
    if not access.is_picked:
        return _passage(plan, step, counter) if isinstance(step, MapKernel) else None
    picking = next((each for each in plan.pickings if each.table_slot == access.slot), None)
    if picking and isinstance(step, MapKernel) and isinstance(slot := picking.check.indices.base, int):
        others = [number for number, other in enumerate(step.accesses) if other and other.slot == slot]
        if not any(axis.strides[counter] and axis.strides[other] for axis in step.nest for other in others):
            return Selection(slot, picking.axis)
    return Selection(None, None)


def _passage(plan: Plan, step: MapKernel, counter: int) -> Selection | None:
    """For elements that nothing computes with, such as those that a masked fill keeps or replaces."""
    pending, seen, is_chosen = list(step.values), set(), False
    while pending:
        if (part := pending.pop()) in seen or not isinstance(part, Apply):
            continue
        seen.add(part)
        used = part.operands[: {Op.CONVERT: 0, Op.SELECT: 1}.get(part.op)]
        if counter in counters_of(*used):
            return None
        is_chosen |= part.op is Op.SELECT
        pending += part.operands[len(used) :]
    if is_chosen:  # but a value that is broadcast, as OneHot's are, is there to be used
        return Selection(None, None) if all(axis.strides[counter] or axis.size == 1 for axis in step.nest) else None
    targets = (step.accesses[target.counter] for target in step.targets)
    return Selection(None, None, True) if all(each and each.slot < len(plan.specs) for each in targets) else None


def _is_plain(keep: Expr) -> bool:
    """Whether it holds just where an element is not 0."""
    return _is_plain(keep.operands[0]) if isinstance(keep, Apply) and keep.op is Op.CONVERT else type(keep) is Element


def _masks_elements(plan: Plan, mask: int, values: int) -> bool:
    """Whether the mask is an argument that broadcasts with the values, and picks no rows or planes of them."""
    if mask >= len(plan.specs) or any(len(each.longest) > 1 for each in plan.shrinking.values()):
        return False
    return broadcast_shapes(plan.specs[mask].shape, plan.specs[values].shape) is not None


def claim_workspace(call: Call, plan: Plan, start: int, tensors: Sequence[Touch]) -> Use:
    """A card's kernels write all over it, though ours never do."""
    workspace = Use(WORKSPACE, rows_footprint(plan.workspace_size), True)
    for use, tensor_start, _ in tensors:
        if share_bytes(workspace.footprint, start, use.footprint, tensor_start):
            for part, part_start in parts(plan, use, tensor_start):
                if share_bytes(workspace.footprint, start, part.footprint, part_start):
                    _report_overlap(call, workspace, start, part, part_start)
    return workspace


def _report_overlap(call: Call, workspace: Use, start: int, use: Use, tensor_start: int) -> None:
    mine, theirs = workspace.footprint.describe(start), use.footprint.describe(tensor_start)
    report(Kind.WORKSPACE, call, use.name, lambda: f"the workspace, {mine}, overlaps {use.name}, {theirs}")


@contextmanager
def attributed(call: Call) -> Iterator[None]:
    """A fault in a launch's data is laid at this call's door, on whichever thread that runs."""
    thread.launch = call
    try:
        yield
    except IndexFault as fault:
        raise fault.reworded(f"{fault.reason} It was launched at {describe_site(call[1])}.{advice(call)}") from None
    finally:
        thread.launch = None
