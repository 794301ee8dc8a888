"""Results that do not depend on the CPU."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from aclnn.backends.cpu.target import host_target, must_fuse
from aclnn.functions.eager import forget_calls
from aclnn.plans.planning import forget_plans


@contextmanager
def reproducible() -> Iterator[None]:
    """Calls that are planned and run inside give the same bytes on every CPU. It holds for the whole process.

    It changes something only on a CPU without fused multiply-add, which then does that slowly, in software.
    """
    _retarget(lambda: must_fuse.append(None))
    try:
        yield
    finally:
        _retarget(must_fuse.pop)


def _retarget(change: Callable[[], object]) -> None:
    before = host_target()
    change()
    if host_target() is not before:  # kept plans hold compiled code
        forget_plans()
        forget_calls()
