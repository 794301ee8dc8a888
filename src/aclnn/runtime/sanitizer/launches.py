"""What a launch reads and writes, and the checks that C and Python share."""

from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import NamedTuple

from aclnn.ir.kernels import CompactKernel, Element, Expr, Kernel, Lookup, ReduceKernel, elements, subexpressions
from aclnn.runtime.program import CACHED_PLANS, Program
from aclnn.runtime.sanitizer.accesses import WORKSPACE, Touch, Use
from aclnn.runtime.sanitizer.findings import Kind, report
from aclnn.runtime.sanitizer.footprints import rows_footprint, share_bytes, view_footprint
from aclnn.runtime.sanitizer.sites import Call, thread


class TensorUse(NamedTuple):
    use: Use
    slot: int
    low: int  # from the first element to the lowest byte
    rows_from: int | None  # the slot of the indices, if only the rows that they name are read
    kept_by: int | None  # the slot of the mask, if only the elements that it keeps matter


@lru_cache(maxsize=CACHED_PLANS)
def tensor_uses(program: Program) -> tuple[TensorUse, ...]:
    """Reads before writes. A tensor that no kernel touches is left out."""
    whole: set[int] = set()
    first_only: set[int] = set()
    tables: dict[int, int] = {}
    masked: dict[int, int] = {}
    for kernel in program.fused:
        for part in (part for expr in _expressions(kernel) for part in subexpressions(expr)):
            if isinstance(part, Lookup):
                tables[part.element.slot] = elements(part.index)[0].slot
            elif isinstance(part, Element):
                (whole if _moves(kernel, part) else first_only).add(part.slot)
        if isinstance(kernel, CompactKernel):
            mask = elements(kernel.keep)[0].slot
            masked |= {element.slot: mask for element in elements(kernel.value) if element.slot != mask}
    reads = [(slot, False) for slot in sorted(whole | first_only)]
    uses = []
    for slot, writes in (*reads, *((slot, True) for slot in program.written_slots)):
        spec = program.specs[slot]
        if not (writes or slot in whole or slot in tables):
            spec = spec._replace(shape=(), strides=())
        if program.specs[slot].size:
            use = Use(program.operator.tensors[slot].name, view_footprint(spec), writes)
            uses.append(TensorUse(use, slot, spec.byte_reach[0], tables.get(slot), masked.get(slot)))
    return tuple(uses)


def _expressions(kernel: Kernel) -> list[Expr]:
    if isinstance(kernel, ReduceKernel):
        return [kernel.value, kernel.term]
    return [kernel.value, kernel.keep] if isinstance(kernel, CompactKernel) else [kernel.value]


def _moves(kernel: Kernel, element: Element) -> bool:
    nest = kernel.nest + kernel.inner if isinstance(kernel, ReduceKernel) else kernel.nest
    return any(axis.strides[element.counter] for axis in nest)


def claim_workspace(call: Call, program: Program, start: int, tensors: Sequence[Touch]) -> Use:
    """A card's kernels write all over it, though ours never do."""
    workspace = Use(WORKSPACE, rows_footprint(program.workspace_size), True)
    for use, tensor_start, _ in tensors:
        if share_bytes(workspace.footprint, start, use.footprint, tensor_start):
            _report_overlap(call, workspace, start, use, tensor_start)
    return workspace


def _report_overlap(call: Call, workspace: Use, start: int, use: Use, tensor_start: int) -> None:
    mine, theirs = workspace.footprint.describe(start), use.footprint.describe(tensor_start)
    report(Kind.WORKSPACE, call, use.name, lambda: f"the workspace, {mine}, overlaps {use.name}, {theirs}")


def report_short_workspace(call: Call, program: Program, start: int, size: int) -> None:
    given = f"has {size} bytes at {start:#x}" if start else "is null"
    report(Kind.WORKSPACE, call, "size", lambda: f"the workspace {given}, but needs {program.workspace_size} bytes")


def attributed(call: Call, job: Callable[[], object]) -> Callable[[], None]:
    """The job, such that a fault in its data is laid at this call's door on whichever thread it runs."""

    def run() -> None:
        thread.launch = call
        try:
            job()
        finally:
            thread.launch = None

    return run
