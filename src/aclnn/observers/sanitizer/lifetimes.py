"""The history of descriptors and executors: who made each, and who ended it."""

import os
from collections import Counter, deque

from aclnn.observers.sanitizer.findings import Kind, report
from aclnn.observers.sanitizer.sites import Call, describe_call, thread

_MOST_ENDED = 1024


class History:
    """Of one table of handles. Each step is atomic by itself, so the hot ones take no lock."""

    def __init__(self, kind: str, misuse: Kind) -> None:
        self._kind, self._misuse = kind, misuse
        self._makers: dict[int, Call] = {}
        self._ended: deque[tuple[int, Call | None, Call]] = deque(maxlen=_MOST_ENDED)
        os.register_at_fork(after_in_child=self._makers.clear)  # those are the parent's to destroy

    def note_made(self, handle: int) -> None:
        self._makers[handle] = thread.call

    def note_ended(self, handle: int) -> None:
        self._ended.append((handle, self._makers.pop(handle, None), thread.call))

    def report_stale(self, handle: int) -> None:
        report(self._misuse, thread.call, self._kind, lambda: f"the {self._kind} {handle:#x} {self._fate(handle)}")

    def _fate(self, handle: int) -> str:
        for ended, made_by, ended_by in list(self._ended):
            if ended == handle:
                origin = f"from {describe_call(made_by)} " if made_by else ""
                how = "destroyed" if ended_by[0].startswith("aclDestroy") else "consumed"
                return f"{origin}was already {how} by {describe_call(ended_by)}"
        return "ended long ago"

    def report_leaks(self) -> None:
        """One finding for each place that makes them."""
        for call, count in Counter(list(self._makers.values())).items():
            self._report_leak(call, count)

    def _report_leak(self, call: Call, count: int) -> None:
        subject = f"an {self._kind} was" if count == 1 else f"{count} of {self._kind} were"
        ending = "neither consumed by phase 2 nor destroyed" if self._misuse is Kind.EXECUTOR else "never destroyed"
        report(Kind.LEAK, call, None, lambda: f"{subject} {ending}")
