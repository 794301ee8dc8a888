"""The history of descriptors and executors. The client keeps it: who made each, and who ended it."""

from collections import Counter
from collections.abc import Iterable

from aclnn.device.handles import EXECUTOR
from aclnn.observers.origins import Call
from aclnn.observers.sanitizer.findings import Kind, report
from aclnn.observers.sites import describe_call


def report_stale(call: Call, kind: str, handle: int, history: tuple[Call, Call] | None) -> None:
    def explain() -> str:
        if history is None:
            return f"the {kind} {handle:#x} ended long ago"
        made_by, ended_by = history
        how = "destroyed" if ended_by[0].startswith("aclDestroy") else "consumed"
        return f"the {kind} {handle:#x} from {describe_call(made_by)} was already {how} by {describe_call(ended_by)}"

    report(Kind.EXECUTOR if kind == EXECUTOR else Kind.USE_AFTER_FREE, call, kind, explain)


def report_leaks(alive: Iterable[tuple[str, Call]]) -> None:
    """From the kind and the maker of each. One finding for each place that makes them."""
    for (kind, call), count in Counter(alive).items():
        _report_leak(kind, call, count)


def _report_leak(kind: str, call: Call, count: int) -> None:
    subject = f"an {kind} was" if count == 1 else f"{count} of {kind} were"
    ending = "neither consumed by phase 2 nor destroyed" if kind == EXECUTOR else "never destroyed"
    report(Kind.LEAK, call, None, lambda: f"{subject} {ending}")
