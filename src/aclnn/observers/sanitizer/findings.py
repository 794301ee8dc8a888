"""Prints each finding once, and counts its repeats."""

import os
import sys
import threading
from collections import Counter
from collections.abc import Callable, Hashable
from contextlib import suppress
from enum import Enum

from aclnn.observers.origins import Call
from aclnn.observers.sanitizing import THOROUGH
from aclnn.observers.sites import describe_site, lacks_python_line

_MOST_PRINTED = 1000


class Kind(Enum):
    OUT_OF_BOUNDS = "out-of-bounds"
    USE_AFTER_FREE = "use-after-free"
    MISSING_SYNC = "missing-sync"
    STREAM_RACE = "stream-race"
    UNINITIALIZED_READ = "uninitialized-read"
    WORKSPACE = "workspace"
    EXECUTOR = "executor"
    WRONG_DEVICE = "wrong-device"
    LEAK = "leak"


lock = threading.RLock()
"""Guards all the sanitizer's state. Nothing waits for a stream while it holds this."""

_printed: set[tuple[Kind, Hashable]] = set()
_advised: set[str] = set()
counts: Counter[Kind] = Counter()


def report(kind: Kind, call: Call, subject: Hashable, explain: Callable[[], str]) -> None:
    """Findings of one kind, call and subject are repeats of each other."""
    report_as(kind, (call, subject), call, explain)


def report_as(kind: Kind, identity: Hashable, call: Call, explain: Callable[[], str], *also_named: Call) -> None:
    with lock:
        counts[kind] += 1
        if (kind, identity) not in _printed and len(_printed) < _MOST_PRINTED:
            _printed.add((kind, identity))
            _print(f"aclnn: sanitizer: {kind.value} in {call[0]} at {describe_site(call[1])}: {explain()}")
            if (words := advice(call, *also_named)) and words not in _advised:
                _advised.add(words)
                _print(f"aclnn: sanitizer:{words}")


def advice(*calls: Call) -> str:
    """How to learn the Python line of a call that has none. It starts with a space."""
    if not any(lacks_python_line(site) for _, site in calls):
        return ""
    if not THOROUGH:
        return " For the Python line, run with `aclnn exec --sanitize 1`."
    has_queue = os.environ.get("TASK_QUEUE_ENABLE") != "0"
    return " For the Python line, set TASK_QUEUE_ENABLE=0." if has_queue else ""


def summarize() -> bool:
    """Whether there was any finding."""
    with lock:
        if total := counts.total():
            kinds = ", ".join(f"{count} {kind.value}" for kind, count in counts.items())
            unprinted = f"; {total - len(_printed)} not printed again" if total > len(_printed) else ""
            _print(f"aclnn: sanitizer summary: {total} finding{'s' * (total > 1)} ({kinds}){unprinted}")
        return bool(total)


def _print(line: str) -> None:
    with suppress(OSError, ValueError, AttributeError):  # stderr may be closed, or missing
        sys.stderr.write(line + "\n")
        sys.stderr.flush()


def _start_afresh() -> None:
    lock._at_fork_reinit()  # type: ignore[attr-defined]
    _printed.clear()
    counts.clear()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=lock.acquire, after_in_parent=lock.release, after_in_child=_start_afresh)
