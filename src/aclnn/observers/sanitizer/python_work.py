"""Checks the Python API: executors on streams, and the array functions and `Tensor.numpy` as the host's accesses."""

import sys
import weakref
from collections.abc import Callable, Sequence
from functools import lru_cache, wraps
from typing import Any

import numpy as np

from aclnn.core.spec import Spec
from aclnn.core.status import AclnnError
from aclnn.core.tensor import Memory, Tensor, memory_of
from aclnn.observers.sanitizer import order
from aclnn.observers.sanitizer.accesses import Owner, Touch, Use
from aclnn.observers.sanitizer.buffers import RESIZABLE, buffer_owner
from aclnn.observers.sanitizer.findings import Kind, lock, report
from aclnn.observers.sanitizer.footprints import view_footprint
from aclnn.observers.sanitizer.launches import attributed, claim_workspace, report_short_workspace, tensor_uses
from aclnn.observers.sanitizer.sites import python_site
from aclnn.observers.sanitizing import busy
from aclnn.plans.plan import CACHED_PLANS, Plan


class WatchedRuns:
    """Of one executor. Its tensors never move, so what they touch is worked out once."""

    def __init__(self, plan: Plan, tensors: Sequence[Tensor]) -> None:
        self._plan, self._tensors = plan, tensors
        self._touches: list[Touch] | None = None

    def check_workspace_size(self, workspace: Memory) -> None:
        if workspace.size < self._plan.workspace_size:
            call = self._plan.name, python_site()
            report_short_workspace(call, self._plan, workspace.address, workspace.size)

    def check(
        self, job: Callable[[], None], workspace: Memory | None, stream: order.Timeline | None
    ) -> Callable[[], None]:
        """Gives the job to run in place of the executor's own."""
        plan = self._plan
        uses_workspace = workspace and plan.workspace_size
        if not (stream or uses_workspace or busy) or not all(tensor._memory for tensor in self._tensors):
            return job
        call, touches = (plan.name, python_site()), self._touches or self._find_touches()
        if workspace and uses_workspace:
            use = claim_workspace(call, plan, workspace.address, touches)
            touches = [*touches, (use, workspace.address, self._owner(workspace))]
        if stream is None:
            order.check(call, touches)
            return job
        stream.queue(call, touches)
        return attributed(call, job)

    def _find_touches(self) -> list[Touch]:
        touches = []
        for use, slot, low, _ in tensor_uses(self._plan):
            memory = self._tensors[slot]._memory
            assert memory
            touches.append((use, memory.address + self._plan.specs[slot].offset_bytes + low, self._owner(memory)))
        self._touches = touches
        return touches

    def _owner(self, memory: Memory) -> Owner:
        """A weak reference to the longest-lived object that is known to keep the bytes where they are."""
        holder: Any = memory.owner
        if hasattr(holder, "data_ptr"):
            return _storage_owner(holder)
        base = getattr(holder, "base", None)
        if isinstance(base, memoryview) and isinstance(base.obj, RESIZABLE):  # the array only wraps a given buffer
            return buffer_owner(base.obj)
        owner: Owner = weakref.ref(self)
        while holder is not None:
            try:
                owner = weakref.ref(holder)
            except TypeError:  # bytes and bytearrays, for instance
                break
            holder = holder.base if isinstance(holder, np.ndarray) else None
        return owner


def _storage_owner(storage: Any) -> Owner:
    """PyTorch can also move a storage that is still alive."""
    reference, address = weakref.ref(storage), storage.data_ptr()
    return lambda: True if (alive := reference()) is not None and alive.data_ptr() == address else None


def check_array_call(plan: Plan, addresses: Sequence[int], fresh: Sequence[int] = ()) -> None:
    """Nothing can be queued on the results in the `fresh` slots."""
    touches: list[Touch] = []
    for use, slot, low, _ in tensor_uses(plan):
        if slot not in fresh:
            touches.append((use, addresses[slot] + low, None))
    _check_host(plan.name, touches)


def _check_host(name: str, touches: Sequence[Touch]) -> None:
    with lock:
        if order.conflicts(touches):  # only then is the site worth finding
            order.check((name, python_site()), touches)


@lru_cache(maxsize=CACHED_PLANS)
def _reading(spec: Spec) -> tuple[Use, int]:
    return Use("the tensor", view_footprint(spec), False), spec.offset_bytes + spec.byte_reach[0]


def _as_host_read(method: Callable[[Tensor], Any]) -> Callable[[Tensor], Any]:
    @wraps(method)
    def checked(tensor: Tensor) -> Any:
        # `memory_of` wants only the address, of a tensor that serves as a buffer.
        if busy and tensor._memory and tensor._spec.size and sys._getframe(1).f_code is not memory_of.__code__:
            use, offset = _reading(tensor._spec)
            _check_host(method.__qualname__, [(use, tensor._memory.address + offset, None)])
        return method(tensor)

    return checked


def _as_bounds_check(require_holds: Callable[[Memory, Spec], None]) -> Callable[[Memory, Spec], None]:
    def checked(memory: Memory, spec: Spec) -> None:
        try:
            require_holds(memory, spec)
        except AclnnError as error:
            reason = f"{error.reason} at {memory.address:#x}"
            report(Kind.OUT_OF_BOUNDS, (sys._getframe(1).f_code.co_name, python_site()), None, lambda: reason)
            raise

    return checked


def watch_tensors() -> None:
    """Tensors lie in a layer that may not know of the sanitizer, so their methods are wrapped from here."""
    Tensor.numpy = _as_host_read(Tensor.numpy)  # type: ignore[method-assign, assignment]
    Tensor.raw = _as_host_read(Tensor.raw)  # type: ignore[method-assign, assignment]
    Memory.require_holds = _as_bounds_check(Memory.require_holds)  # type: ignore[method-assign, assignment]
