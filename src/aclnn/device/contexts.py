"""Contexts and their streams: where all device work is queued, and where it is waited for."""

import itertools
import os
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from typing import Protocol

from aclnn.core.status import AclnnError, Status
from aclnn.device import memory
from aclnn.device.commands import Command, Run
from aclnn.device.devices import Device, find_device
from aclnn.device.handles import Handles
from aclnn.device.observer import Misuse, announce_refusal, observers
from aclnn.device.stream import Stream

contexts: "Handles[Context]" = Handles("aclrtContext", Status.ACL_ERROR_INVALID_PARAM, Status.ACL_ERROR_RT_CONTEXT_NULL)
streams: "Handles[ContextStream]" = Handles(
    "aclrtStream", Status.ACL_ERROR_INVALID_PARAM, Status.ACL_ERROR_RT_INVALID_HANDLE
)
_default_contexts: "dict[int, Context]" = {}
_implicit_device: int | None = None
_open_devices: "dict[Device, OpenDevice]" = {}
_stream_ids = itertools.count()
_lock = threading.RLock()
os.register_at_fork(before=_lock.acquire, after_in_parent=_lock.release, after_in_child=_lock._at_fork_reinit)  # type: ignore[attr-defined]


on_change: list[Callable[[], object]] = []
"""Told when the answers that the client remembers may be void, as when a thread's context changes or a stream ends."""


def announce_change() -> None:
    for listener in on_change:
        listener()


Release = Callable[[], object]


def _allocations_of(device: Device) -> list[Release]:
    owned = [each for each in memory.live.copy().values() if each.device == device and each.mapped is None]
    return [partial(memory.free, each.address, on_device=True) for each in owned]


holdings: list[Callable[[Device], list[Release]]] = [_allocations_of]
"""Each lists one kind of thing that goes with a device's last context."""


@dataclass
class OpenDevice:
    """What lasts from a device's first context to its last."""

    saturates: bool = False  # the streams that are made from now on, though their chip by default does not
    contexts: "list[Context]" = field(default_factory=list)
    scarce_events: set[object] = field(default_factory=set)  # those of which the chip has only so many
    peers: set[int] = field(default_factory=set)  # the devices whose memory it may use


class Diversion(Protocol):
    """Takes a stream's commands in place of its queue: a capture, or the update of a task group."""

    is_capture: bool

    def take(self, command: Command) -> bool:
        """False for one that is to be queued after all."""

    def abandon(self) -> None: ...


class ContextStream(Stream):
    def __init__(self, context: "Context") -> None:
        self.context, self.id = context, next(_stream_ids)
        super().__init__()
        self.saturates = context.open_device.saturates
        self.was_set_to_stop = False
        self.diversion: Diversion | None = None
        self.takes_posts = False  # a client may be launching on it without waiting for an answer
        self.queue.on_fault, self.queue.may_be_held_up = context.note_fault, True
        with _lock:
            self.handle = streams.add(self)
            context.streams.append(self)

    def submit(self, command: Command, at_once: bool = False) -> int:
        context = self.context
        if context.stopped_by:
            context.raise_if_stopped()
        if self.diversion and self.diversion.take(command):
            return 0
        # A program that makes no stream for a launch seldom waits for it, and a card is quick enough to forgive that.
        is_forgiven = self is context.default_stream and type(command) is Run and not command.launch.plan.groups
        return Stream.submit(self, command, at_once or is_forgiven)

    def divert(self, diversion: Diversion | None) -> None:
        self.diversion = diversion
        (self.context.diverted.add if diversion else self.context.diverted.discard)(self)

    @property
    def is_captured(self) -> bool:
        diversion = self.diversion
        return diversion is not None and diversion.is_capture

    def require_uncaptured(self, action: str) -> None:
        if self.is_captured:
            reason = f"stream {self.id} is being captured, so its work does not run, and nothing can {action}"
            raise AclnnError(Status.ACL_ERROR_RT_STREAM_CAPTURED, reason)

    def synchronize(self, timeout: float | None = None) -> None:
        if self.diversion:
            self.require_uncaptured("wait for it")
        if not self.wait(timeout):
            raise AclnnError(Status.ACL_ERROR_RT_STREAM_SYNC_TIMEOUT, f"stream {self.id} did not finish in time")
        self.context.raise_if_stopped()
        self.queue.raise_fault()

    def destroy(self, *, waits: bool = True) -> None:
        if diversion := self.diversion:
            diversion.abandon()
        if waits:
            self.wait()
        else:
            for observer in observers:
                observer.abandoned(self)
        with _lock:
            streams.remove(self.handle)
            self.context.streams.remove(self)
            self.context.unreported = self.context.unreported or self.queue.fault
        self.queue.drops_commands = True
        announce_change()

    def _new_name(self) -> str:
        return f"stream {self.id}"


class Context:
    def __init__(self, device: Device) -> None:
        self.device = device
        self.streams: list[ContextStream] = []
        self.diverted: set[ContextStream] = set()
        self.stops_on_fault = False  # once any of its streams has been set to
        self.stopped_by: AclnnError | None = None
        self.unreported: AclnnError | None = None  # the fault of a stream that was destroyed before a synchronise
        self.references = 0  # of a default context: calls of aclrtSetDevice that are not yet undone
        with _lock:
            self.open_device = _open_devices.setdefault(device, OpenDevice())
            self.open_device.contexts.append(self)
        self.default_stream = ContextStream(self)
        self.handle = contexts.add(self)

    def synchronize(self, timeout: float | None = None) -> None:
        """Waits for every stream before it reports the first of their faults."""
        for stream in self.diverted.copy():
            stream.require_uncaptured("wait for its device")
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

    def note_fault(self, fault: AclnnError) -> None:
        if self.stops_on_fault:
            self.stopped_by = self.stopped_by or fault
            announce_change()
            for stream in list(self.streams):
                stream.queue.drops_commands = True

    def raise_if_stopped(self) -> None:
        if self.stopped_by:
            raise AclnnError(self.stopped_by.status, f"this context has stopped on a fault: {self.stopped_by.reason}")

    def destroy(self) -> None:
        contexts.remove(self.handle)
        announce_change()
        for stream in list(self.streams):
            stream.destroy()
        with _lock:  # listed now, before another thread can open the device anew
            self.open_device.contexts.remove(self)
            if self.open_device.contexts:
                return
            del _open_devices[self.device]
            releases = [release for held_by in holdings for release in held_by(self.device)]
        for release in releases:
            with suppress(AclnnError):  # another thread of the client's came first
                release()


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
    if _thread.context is not context:
        _thread.context = context
        announce_change()
    return context


def find_stream(handle: int) -> ContextStream:
    return streams[handle] if handle else current_context().default_stream


def own_stream(handle: int) -> ContextStream:
    """A stream that this thread may queue work on or destroy."""
    stream, context = find_stream(handle), current_context()
    if stream.context is not context:
        reason = (
            f"stream {stream.id} belongs to a context on device {stream.context.device.id}, "
            f"but this thread is in another, on device {context.device.id}"
        )
        if stream.context.device != context.device:
            announce_refusal(Misuse.DEVICE, "stream", reason)
        raise AclnnError(Status.ACL_ERROR_RT_STREAM_CONTEXT, reason)
    return stream


def set_implicit_device(device_id: int | None) -> None:
    """The device of threads that never chose one."""
    global _implicit_device
    _implicit_device = device_id


def has_default_context(device: Device) -> bool:
    return device.id in _default_contexts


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
