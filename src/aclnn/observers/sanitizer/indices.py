"""An index outside its table, which only the running kernel can find."""

from aclnn.core.spec import Spec
from aclnn.observers.origins import python_site, thread
from aclnn.observers.sanitizer.findings import Kind, report
from aclnn.observers.sanitizer.footprints import view_footprint
from aclnn.observers.sanitizing import THOROUGH


def report_bad_index(where: str, problem: str, indices: Spec, first: int) -> None:
    """`where` is the operator and the argument, with a colon between them."""
    if not (thread.launch or THOROUGH):  # the caller is about to get the exception
        return
    operator, _, name = where.partition(": ")
    held = view_footprint(indices).describe(first + indices.byte_reach[0])
    call = thread.launch or (operator, python_site())
    report(Kind.OUT_OF_BOUNDS, call, (name, "value"), lambda: f"{name}{problem}; {name} is {held}")
