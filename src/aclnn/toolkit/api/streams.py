"""Streams, events and every way of waiting for them."""

import ctypes
from functools import partial

from aclnn.core.status import AclnnError, Status
from aclnn.device.contexts import DeviceStream, current_context, find_stream, own_stream
from aclnn.device.events import Event, events, milliseconds_between
from aclnn.toolkit.c_types import FLAGS
from aclnn.toolkit.declaration import runtime_api
from aclnn.toolkit.pointers import store_float, store_int32, store_pointer

_HostFunction = ctypes.CFUNCTYPE(None, ctypes.c_void_p)
_EVENT_FLAGS = sum(bit for name, bit in FLAGS.items() if name.startswith("ACL_EVENT_"))
_TIME_LINE = FLAGS["ACL_EVENT_TIME_LINE"]


@runtime_api("aclError aclrtCreateStream(aclrtStream* stream)", not_null="stream")
@runtime_api(
    "aclError aclrtCreateStreamWithConfig(aclrtStream* stream, uint32_t priority, uint32_t flag)", not_null="stream"
)
def create_stream(stream: int, priority: int = 0, flag: int = 0) -> None:
    store_pointer(stream, DeviceStream(current_context()).handle)


@runtime_api("aclError aclrtDestroyStream(aclrtStream stream)", not_null="stream")
def destroy_stream(handle: int, *, waits: bool = True) -> None:
    stream = own_stream(handle)
    if stream is stream.context.default_stream:
        raise AclnnError(Status.ACL_ERROR_RT_PARAM_INVALID, "a default stream is destroyed only with its context")
    stream.destroy(waits=waits)


@runtime_api("aclError aclrtDestroyStreamForce(aclrtStream stream)", not_null="stream")
def destroy_stream_by_force(handle: int) -> None:
    destroy_stream(handle, waits=False)


@runtime_api("aclError aclrtCtxGetCurrentDefaultStream(aclrtStream* stream)", not_null="stream")
def get_default_stream(stream: int) -> None:
    store_pointer(stream, current_context().default_stream.handle)


@runtime_api("aclError aclrtStreamGetId(aclrtStream stream, int32_t* streamId)", not_null="streamId")
def get_stream_id(stream: int, stream_id: int) -> None:
    store_int32(stream_id, find_stream(stream).id)


@runtime_api("aclError aclrtSetStreamFailureMode(aclrtStream stream, uint64_t mode)")
def set_failure_mode(stream: int, mode: int) -> None:
    if mode > FLAGS["ACL_STOP_ON_FAILURE"]:
        raise AclnnError(Status.ACL_ERROR_RT_PARAM_INVALID, f"mode {mode} is not a failure mode")
    own_stream(stream).set_failure_mode(stops=bool(mode))


@runtime_api("aclError aclrtLaunchHostFunc(aclrtStream stream, aclrtHostFunc fn, void* args)", not_null="fn")
def launch_host_function(stream: int, function: int, argument: int) -> None:
    own_stream(stream).call_on_host(partial(_HostFunction(function), argument))


@runtime_api("aclError aclrtStreamQuery(aclrtStream stream, aclrtStreamStatus* status)", not_null="status")
def query_stream(stream: int, is_not_ready: int) -> None:
    store_int32(is_not_ready, not find_stream(stream).wait(0))


@runtime_api("aclError aclrtSynchronizeStream(aclrtStream stream)")
@runtime_api("aclError aclrtSynchronizeStreamWithTimeout(aclrtStream stream, int32_t timeout)")
def synchronize_stream(stream: int, timeout: int = -1) -> None:
    find_stream(stream).synchronize(_seconds(timeout))


@runtime_api("aclError aclrtSynchronizeDevice(void)")
@runtime_api("aclError aclrtSynchronizeDeviceWithTimeout(int32_t timeout)")
def synchronize_device(timeout: int = -1) -> None:
    current_context().synchronize(_seconds(timeout))


@runtime_api("aclError aclrtSynchronizeEvent(aclrtEvent event)")
@runtime_api("aclError aclrtSynchronizeEventWithTimeout(aclrtEvent event, int32_t timeout)")
def synchronize_event(event: int, timeout: int = -1) -> None:
    events[event].synchronize(_seconds(timeout))


def _seconds(milliseconds: int) -> float | None:
    if milliseconds < -1:
        raise AclnnError(Status.ACL_ERROR_RT_PARAM_INVALID, f"timeout is {milliseconds}, but must be -1 or more")
    return None if milliseconds == -1 else milliseconds / 1000


@runtime_api("aclError aclrtCreateEvent(aclrtEvent* event)", not_null="event")
@runtime_api("aclError aclrtCreateEventWithFlag(aclrtEvent* event, uint32_t flag)", not_null="event")
def create_event(event: int, flag: int = _TIME_LINE, *, starts_complete: bool = False) -> None:
    if flag & ~_EVENT_FLAGS:
        raise AclnnError(Status.ACL_ERROR_RT_PARAM_INVALID, f"flag {flag:#x} is not made of ACL_EVENT_ flags")
    current_context()
    store_pointer(event, events.add(Event(is_timed=bool(flag & _TIME_LINE), starts_complete=starts_complete)))


@runtime_api("aclError aclrtCreateEventExWithFlag(aclrtEvent* event, uint32_t flag)", not_null="event")
def create_complete_event(event: int, flag: int) -> None:
    create_event(event, flag, starts_complete=True)


@runtime_api("aclError aclrtDestroyEvent(aclrtEvent event)")
def destroy_event(event: int) -> None:
    events.remove(event)


@runtime_api("aclError aclrtRecordEvent(aclrtEvent event, aclrtStream stream)")
def record_event(event: int, stream: int) -> None:
    events[event].record(own_stream(stream))


@runtime_api("aclError aclrtResetEvent(aclrtEvent event, aclrtStream stream)")
def reset_event(handle: int, stream: int) -> None:
    events[handle].reset(own_stream(stream))


@runtime_api("aclError aclrtStreamWaitEvent(aclrtStream stream, aclrtEvent event)")
def wait_for_event(stream: int, event: int) -> None:
    events[event].hold_back(own_stream(stream))


@runtime_api("aclError aclrtQueryEventStatus(aclrtEvent event, aclrtEventRecordedStatus* status)", not_null="status")
def query_event(event: int, is_complete: int) -> None:
    store_int32(is_complete, events[event].is_complete)


@runtime_api("aclError aclrtQueryEvent(aclrtEvent event, aclrtEventStatus* status)", not_null="status")
def query_event_reversed(event: int, is_not_ready: int) -> None:
    store_int32(is_not_ready, not events[event].is_complete)


@runtime_api("aclError aclrtQueryEventWaitStatus(aclrtEvent event, aclrtEventWaitStatus* status)", not_null="status")
def query_event_waits(event: int, is_not_ready: int) -> None:
    store_int32(is_not_ready, events[event].is_waited_for)


@runtime_api("aclError aclrtEventElapsedTime(float* ms, aclrtEvent startEvent, aclrtEvent endEvent)", not_null="ms")
def elapsed_time(milliseconds: int, start: int, end: int) -> None:
    store_float(milliseconds, milliseconds_between(events[start], events[end]))
