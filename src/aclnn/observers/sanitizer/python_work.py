"""Checks the Python API: executors on streams, and the array functions and `Tensor.numpy` as the host's accesses."""

import weakref
from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import numpy as np

from aclnn.core.spec import Spec
from aclnn.core.tensor import Memory, Tensor
from aclnn.device.commands import Run
from aclnn.device.observer import Watch
from aclnn.observers.origins import python_site
from aclnn.observers.sanitizer import order
from aclnn.observers.sanitizer.accesses import Owner, Touch, Use
from aclnn.observers.sanitizer.buffers import RESIZABLE, buffer_owner
from aclnn.observers.sanitizer.findings import Kind, lock, report
from aclnn.observers.sanitizer.footprints import view_footprint
from aclnn.observers.sanitizer.launches import attributed, claim_workspace, tensor_uses
from aclnn.observers.sanitizing import THOROUGH, busy
from aclnn.plans.launch import Launch
from aclnn.plans.plan import Plan

# A launch's tensors never move, so what they touch is worked out once.
_touches: weakref.WeakKeyDictionary[Launch, list[Touch]] = weakref.WeakKeyDictionary()


def check_run(run: Run, stream: order.Timeline | None) -> Watch | None:
    launch, workspace = run.launch, run.workspace if stream or THOROUGH else None
    if not (stream or busy or workspace):
        return None
    plan = launch.plan
    call, touches = (plan.name, python_site()), _touches.get(launch) or _find_touches(launch)
    if workspace:
        use = claim_workspace(call, plan, workspace.address, touches)
        touches = [*touches, (use, workspace.address, _owner(workspace, launch))]
    if stream is None:
        order.check(call, touches, plan)
        return None
    stream.queue(call, touches, plan)
    return attributed(call) if plan.pickings else None


def _find_touches(launch: Launch) -> list[Touch]:
    touches = _touches[launch] = [
        (use, launch.addresses[slot] + low, _owner(launch.memories[slot], launch))
        for use, slot, low, _ in tensor_uses(launch.plan)
    ]
    return touches


def _owner(memory: Memory, launch: Launch) -> Owner:
    """A weak reference to the longest-lived object that is known to keep the bytes where they are."""
    holder: Any = memory.owner
    if hasattr(holder, "data_ptr"):
        return _storage_owner(holder)
    base = getattr(holder, "base", None)
    if isinstance(base, memoryview) and isinstance(base.obj, RESIZABLE):  # the array only wraps a given buffer
        return buffer_owner(base.obj)
    owner: Owner = weakref.ref(launch)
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


def check_array_call(plan: Plan, addresses: Sequence[int], fresh: Sequence[int]) -> None:
    touches: list[Touch] = []
    for use, slot, low, _ in tensor_uses(plan):
        if slot not in fresh:
            touches.append((use, addresses[slot] + low, None))
    _check_host(plan.name, touches, plan)


def check_tensor_read(method: str, tensor: Tensor) -> None:
    if busy and tensor._memory and tensor._spec.size:
        use, offset = _reading(tensor._spec)
        _check_host(method, [(use, tensor._memory.address + offset, None)], None)


def _check_host(name: str, touches: Sequence[Touch], plan: Plan | None) -> None:
    with lock:
        if order.conflicts(touches, plan):  # only then is the site worth finding
            order.check((name, python_site()), touches, plan)


@lru_cache(maxsize=1024)
def _reading(spec: Spec) -> tuple[Use, int]:
    return Use("the tensor", view_footprint(spec), False), spec.offset_bytes + spec.byte_reach[0]


def report_short_workspace(plan: Plan, workspace: Memory) -> None:
    problem = f"the workspace has {workspace.size} bytes, but needs {plan.workspace_size}"
    report(Kind.WORKSPACE, (plan.name, python_site()), "size", lambda: problem)


def report_view_outside(caller: str, problem: str) -> None:
    report(Kind.OUT_OF_BOUNDS, (caller, python_site()), None, lambda: problem)
