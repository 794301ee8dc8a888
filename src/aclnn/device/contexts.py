"""Contexts and their streams: where all device work is queued, and where it is waited for."""

import itertools
import os
import threading
import time
from collections.abc import Callable

from aclnn.core.status import AclnnError, Status
from aclnn.device.devices import Device, find_device
from aclnn.device.handles import Handles
from aclnn.device.work_queue import WorkQueue
from aclnn.observers.sanitizing import SANITIZING

if SANITIZING:
    from aclnn.observers.sanitizer import findings, order, sites

contexts: "Handles[Context]" = Handles("aclrtContext", Status.ACL_ERROR_INVALID_PARAM, Status.ACL_ERROR_RT_CONTEXT_NULL)
streams: "Handles[DeviceStream]" = Handles(
    "aclrtStream", Status.ACL_ERROR_INVALID_PARAM, Status.ACL_ERROR_RT_INVALID_HANDLE
)
_default_contexts: "dict[int, Context]" = {}
_implicit_device: int | None = None
_running_host_functions: list[object] = []
_stream_ids = itertools.count()
_lock = threading.RLock()
os.register_at_fork(before=_lock.acquire, after_in_parent=_lock.release, after_in_child=_lock._at_fork_reinit)  # type: ignore[attr-defined]


class DeviceStream:
    def __init__(self, context: "Context") -> None:
        self.context, self.id = context, next(_stream_ids)
        self.queue = WorkQueue(may_be_stuck=lambda: bool(_running_host_functions))  # a client's may never return
        self.has_failure_mode = False
        self.timeline = order.Timeline(f"stream {self.id}") if SANITIZING else None
        with _lock:
            self.handle = streams.add(self)
            context.streams.append(self)

    def submit(self, job: Callable[[], object], *, is_small: bool = False) -> int:
        """Every launch, asynchronous copy and event passes here. Gives the job's number on this stream."""
        if self.context.stopped_by:
            self.context.raise_if_stopped()
        return self.queue.submit(job, may_run_inline=is_small)

    def call_on_host(self, function: Callable[[], object]) -> None:
        moment = self.timeline.now() if self.timeline else None

        def job() -> None:
            if moment:  # the function may tell any thread that the stream has come this far
                moment.reach()
            _running_host_functions.append(function)
            try:
                function()
            finally:
                _running_host_functions.remove(function)

        self.submit(job)

    def wait(self, timeout: float | None = None) -> bool:
        """Every wait and query of the client's passes here. False if the time ran out."""
        moment = self.timeline.now() if self.timeline else None
        has_finished = self.queue.wait(timeout)
        if moment and has_finished:
            moment.reach()
        return has_finished

    def synchronize(self, timeout: float | None = None) -> None:
        if not self.wait(timeout):
            raise AclnnError(Status.ACL_ERROR_RT_STREAM_SYNC_TIMEOUT, f"stream {self.id} did not finish in time")
        self.context.raise_if_stopped()
        self.queue.raise_fault()

    def set_failure_mode(self, *, stops: bool) -> None:
        if self.has_failure_mode:
            raise AclnnError(Status.ACL_ERROR_RT_PARAM_INVALID, "a stream's failure mode can be set only once")
        self.has_failure_mode = True
        self.queue.on_fault = self.context.stop if stops else None

    def destroy(self, *, waits: bool = True) -> None:
        if waits:
            self.wait()
        elif self.timeline:
            self.timeline.abandon()
        with _lock:
            streams.remove(self.handle)
            self.context.streams.remove(self)
            self.context.unreported = self.context.unreported or self.queue.fault
        self.queue.drops_jobs = True


class Context:
    def __init__(self, device: Device) -> None:
        self.device = device
        self.streams: list[DeviceStream] = []
        self.stopped_by: AclnnError | None = None
        self.unreported: AclnnError | None = None  # the fault of a stream that was destroyed before a synchronise
        self.references = 0  # of a default context: calls of aclrtSetDevice that are not yet undone
        self.default_stream = DeviceStream(self)
        self.handle = contexts.add(self)

    def synchronize(self, timeout: float | None = None) -> None:
        """Waits for every stream before it reports the first of their faults."""
        deadline = None if timeout is None else time.monotonic() + timeout
        waited = list(self.streams)
        for stream in waited:
            if not stream.wait(None if deadline is None else max(0.0, deadline - time.monotonic())):
                raise AclnnError(Status.ACL_ERROR_RT_STREAM_SYNC_TIMEOUT, f"stream {stream.id} did not finish in time")
        self.raise_if_stopped()
        faults, self.unreported = [self.unreported] if self.unreported else [], None
        for stream in waited:
            try:
                stream.queue.raise_fault()
            except AclnnError as fault:
                faults.append(fault)
        if faults:
            raise AclnnError(faults[0].status, "; ".join(fault.reason for fault in faults))

    def stop(self, fault: AclnnError) -> None:
        self.stopped_by = self.stopped_by or fault
        for stream in list(self.streams):
            stream.queue.drops_jobs = True

    def raise_if_stopped(self) -> None:
        if self.stopped_by:
            raise AclnnError(self.stopped_by.status, f"this context has stopped on a fault: {self.stopped_by.reason}")

    def destroy(self) -> None:
        contexts.remove(self.handle)
        for stream in list(self.streams):
            stream.destroy()


class _Thread(threading.local):
    context: Context | None = None


_thread = _Thread()


def current_context() -> Context:
    context = _thread.context
    if context and context.handle in contexts:
        return context
    if _implicit_device is not None:
        return set_device(_implicit_device)
    why = "this thread's context has been destroyed" if context else "this thread has no context"
    reason = f"{why}; each thread must call aclrtSetDevice or aclrtSetCurrentContext for itself"
    raise AclnnError(Status.ACL_ERROR_RT_CONTEXT_NULL, reason)


def make_current(context: Context) -> Context:
    _thread.context = context
    return context


def find_stream(handle: int) -> DeviceStream:
    return streams[handle] if handle else current_context().default_stream


def own_stream(handle: int) -> DeviceStream:
    """A stream that this thread may queue work on or destroy."""
    context = current_context()
    stream = streams[handle] if handle else context.default_stream
    if stream.context is not context:
        reason = (
            f"stream {stream.id} belongs to a context on device {stream.context.device.id}, "
            f"but this thread is in another, on device {context.device.id}"
        )
        if SANITIZING and stream.context.device != context.device:
            findings.report(findings.Kind.WRONG_DEVICE, sites.thread.call, "stream", lambda: reason)
        raise AclnnError(Status.ACL_ERROR_RT_STREAM_CONTEXT, reason)
    return stream


def set_implicit_device(device_id: int | None) -> None:
    """The device of threads that never chose one."""
    global _implicit_device
    _implicit_device = device_id


def set_device(device_id: int) -> Context:
    device = find_device(device_id)
    with _lock:
        context = _default_contexts[device_id] = _default_contexts.get(device_id) or Context(device)
        context.references += 1
    return make_current(context)


def reset_device(device_id: int, *, force: bool = False) -> None:
    find_device(device_id)
    with _lock:
        context = _default_contexts.get(device_id)
        if context is None:
            reason = f"device {device_id} was never set, or has already been reset"
            raise AclnnError(Status.ACL_ERROR_RT_CONTEXT_RELEASE_ERROR, reason)
        context.references -= 1
        if context.references and not force:
            return
        del _default_contexts[device_id]
    context.destroy()


def destroy_context(context: Context) -> None:
    if _default_contexts.get(context.device.id) is context:
        reason = "this is the device's default context, which only aclrtResetDevice destroys"
        raise AclnnError(Status.ACL_ERROR_RT_CONTEXT_NULL, reason)
    context.destroy()
