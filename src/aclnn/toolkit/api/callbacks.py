"""Callbacks that a thread of the client's own runs, inside aclrtProcessReport. client/callbacks.c is the other half."""

import os
import struct
import threading
from queue import Empty, SimpleQueue
from typing import NamedTuple

from aclnn.core.status import AclnnError, Status
from aclnn.device.commands import HostFunction
from aclnn.device.contexts import ContextStream, find_stream, own_stream, streams
from aclnn.toolkit.api.refusals import require, require_live, require_value
from aclnn.toolkit.declaration import runtime_api

_REQUEST = struct.Struct("8xQi4xQ")
_DUE = struct.Struct("QQ")


class _Callback(NamedTuple):
    function: int
    argument: int
    returned: threading.Event


class _Subscriber:
    """One thread of the client's."""

    def __init__(self, thread: int) -> None:
        self.thread = thread
        self.due: SimpleQueue[_Callback] = SimpleQueue()

    def call(self, function: int, argument: int, blocks: bool) -> None:
        if _subscriber_of(self.thread) is not self:
            reason = "the thread of this callback has been unsubscribed from all its streams"
            raise AclnnError(Status.ACL_ERROR_RT_THREAD_SUBSCRIBE, reason)
        self.due.put(callback := _Callback(function, argument, threading.Event()))
        if blocks:
            callback.returned.wait()


_by_stream: dict[int, _Subscriber] = {}
_busy = threading.local()  # `running`: the callbacks that the client's thread is in, the innermost last
_lock = threading.Lock()
os.register_at_fork(before=_lock.acquire, after_in_parent=_lock.release, after_in_child=_lock.release)
os.register_at_fork(after_in_child=_by_stream.clear)


def _subscriber_of(thread: int) -> _Subscriber | None:
    return next(
        (each for stream, each in _by_stream.copy().items() if each.thread == thread and stream in streams), None
    )


def _subscriber_to(stream: ContextStream, status: Status) -> _Subscriber:
    if subscriber := _by_stream.get(stream.handle):
        return subscriber
    raise AclnnError(status, f"no thread has been subscribed to stream {stream.id} by aclrtSubscribeReport")


@runtime_api("aclError aclrtSubscribeReport(uint64_t threadId, aclrtStream stream)")
def subscribe(thread: int, handle: int) -> None:
    stream = find_stream(handle)
    with _lock:
        reason = f"a thread has been subscribed to stream {stream.id} already"
        require(stream.handle not in _by_stream, reason, Status.ACL_ERROR_RT_STREAM_SUBSCRIBE)
        _by_stream[stream.handle] = _subscriber_of(thread) or _Subscriber(thread)


@runtime_api("aclError aclrtUnSubscribeReport(uint64_t threadId, aclrtStream stream)")
def unsubscribe(thread: int, handle: int) -> None:
    stream = find_stream(handle)
    with _lock:
        is_theirs = _subscriber_to(stream, Status.ACL_ERROR_RT_STREAM_SUBSCRIBE).thread == thread
        require(is_theirs, f"another thread is subscribed to stream {stream.id}", Status.ACL_ERROR_RT_THREAD_SUBSCRIBE)
        del _by_stream[stream.handle]


@runtime_api(
    "aclError aclrtLaunchCallback(aclrtCallback fn, void* userData, aclrtCallbackBlockType blockType, "
    "aclrtStream stream)"
)
def launch_callback(function: int, argument: int, blocks: int, handle: int) -> None:
    require(blocks in (0, 1), f"blockType is {blocks}, but must be ACL_CALLBACK_NO_BLOCK or ACL_CALLBACK_BLOCK")
    require_live(handle)
    require_value(function != 0, "fn is null")
    stream = own_stream(handle)
    subscriber = _subscriber_to(stream, Status.ACL_ERROR_RT_STREAM_NO_CB_REG)
    stream.submit(HostFunction(subscriber.call, function, argument, bool(blocks)))


def _process_report(message: bytes) -> bytes | None:
    """The client asks for a callback, runs it, and then says that it has returned."""
    thread, timeout, has_returned = _REQUEST.unpack(message)
    running: list[_Callback] = vars(_busy).setdefault("running", [])
    if has_returned:
        running.pop().returned.set()
        return None
    require(timeout == -1 or timeout > 0, f"timeout is {timeout}, but must be -1 or more than 0")
    subscriber = _subscriber_of(thread)
    if subscriber is None:
        raise AclnnError(Status.ACL_ERROR_RT_THREAD_SUBSCRIBE, "this thread is subscribed to no stream")
    try:
        running.append(subscriber.due.get(timeout=None if timeout < 0 else timeout / 1000))
    except Empty:
        raise AclnnError(Status.ACL_ERROR_RT_REPORT_TIMEOUT, f"no callback came due in {timeout} ms") from None
    return _DUE.pack(*running[-1][:2])


runtime_api.in_client("aclError aclrtProcessReport(int32_t timeout)", "process_report", asks=_process_report)
