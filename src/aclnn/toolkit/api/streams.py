"""Streams, events and every way of waiting for them."""

from aclnn.core.chips import Family
from aclnn.core.status import unsupported
from aclnn.device.commands import HostFunction
from aclnn.device.contexts import ContextStream, current_context, find_stream, own_stream
from aclnn.device.devices import process_chip
from aclnn.device.events import Event, events, seconds_of
from aclnn.toolkit.api.refusals import require, require_chip, require_feature, require_live, require_value
from aclnn.toolkit.c_types import FLAGS
from aclnn.toolkit.declaration import runtime_api
from aclnn.toolkit.pointers import store_float, store_int32, store_pointer, store_uint64
from aclnn.toolkit.server.host_functions import host_thread
from aclnn.toolkit.status_codes import STATUS_CODES

_WITH_DEVICE_ONLY_USE = (Family.ASCEND310P, Family.A2, Family.A3, Family.ASCEND950)

_STREAM_FLAGS = sum(bit for name, bit in FLAGS.items() if name.startswith("ACL_STREAM_"))  # others are ignored
_DEVICE_ONLY_STREAM = FLAGS["ACL_STREAM_DEVICE_USE_ONLY"]
_NOT_RUN_WHEN_SUBMITTED = ("ACL_STREAM_PERSISTENT", "ACL_STREAM_CPU_SCHEDULE", "ACL_STREAM_DEVICE_USE_ONLY")
_MOST_STREAMS = {Family.ASCEND310B: 512, Family.ASCEND310P: 1024, Family.ASCEND910: 2048}
_USUAL_MOST_STREAMS = 1984

_EVENT_FLAGS = {bit: name for name, bit in FLAGS.items() if name.startswith("ACL_EVENT_")}
_SYNC, _PROGRESS, _TIME_LINE, _DEVICE_ONLY, _EXTERNAL, _IPC = _EVENT_FLAGS
_PLAIN_SYNC = 4  # it has no public name: aclrtCreateEvent's kind of ACL_EVENT_SYNC
_COMBINABLE = _SYNC | _PROGRESS | _PLAIN_SYNC | _TIME_LINE
_SCARCE = _SYNC | _EXTERNAL  # such an event holds one of the device's own for as long as it lives
_MOST_SCARCE = {Family.ASCEND310P: 1023, Family.ASCEND910: 65535}
_USUAL_MOST_SCARCE = 65536


@runtime_api("aclError aclrtCreateStream(aclrtStream* stream)", not_null="stream")
@runtime_api(
    "aclError aclrtCreateStreamWithConfig(aclrtStream* stream, uint32_t priority, uint32_t flag)", not_null="stream"
)
def create_stream(stream: int, priority: int = 0, flag: int = 0) -> None:
    chip = process_chip()
    require_chip(not flag & FLAGS["ACL_STREAM_HUGE"] or chip.family is not Family.ASCEND310P, "ACL_STREAM_HUGE")
    if flag & _DEVICE_ONLY_STREAM:
        require_value(flag & _STREAM_FLAGS == _DEVICE_ONLY_STREAM, "ACL_STREAM_DEVICE_USE_ONLY goes with no other flag")
    context = current_context()
    if flag & _DEVICE_ONLY_STREAM:
        require_chip(chip.family in _WITH_DEVICE_ONLY_USE, "ACL_STREAM_DEVICE_USE_ONLY")
    most = _MOST_STREAMS.get(chip.family, _USUAL_MOST_STREAMS)
    require(
        sum(len(each.streams) for each in context.open_device.contexts.copy()) < most,
        f"{chip.name} has only {most} streams, default ones included, and all are in use",
        STATUS_CODES["ACL_ERROR_RT_NO_STREAM_RESOURCE"],
    )
    for name in _NOT_RUN_WHEN_SUBMITTED:
        if flag & FLAGS[name]:
            raise unsupported(f"a stream with {name}")
    store_pointer(stream, ContextStream(context).handle)


@runtime_api("aclError aclrtDestroyStream(aclrtStream stream)", not_null="stream")
def destroy_stream(handle: int, *, waits: bool = True) -> None:
    stream = own_stream(handle)
    require_value(stream is not stream.context.default_stream, "a default stream is destroyed only with its context")
    stream.destroy(waits=waits)


@runtime_api("aclError aclrtDestroyStreamForce(aclrtStream stream)", not_null="stream")
def destroy_stream_by_force(handle: int) -> None:
    destroy_stream(handle, waits=False)


@runtime_api("aclError aclrtCtxGetCurrentDefaultStream(aclrtStream* stream)", not_null="stream", is_steady=True)
def get_default_stream(stream: int) -> None:
    store_pointer(stream, current_context().default_stream.handle)


@runtime_api("aclError aclrtStreamGetId(aclrtStream stream, int32_t* streamId)", not_null="streamId", is_steady=True)
def get_stream_id(stream: int, stream_id: int) -> None:
    store_int32(stream_id, find_stream(stream).id)


@runtime_api("aclError aclrtSetStreamFailureMode(aclrtStream stream, uint64_t mode)")
def set_failure_mode(handle: int, mode: int) -> None:
    stream, stops = _seen_from_a_context(handle), bool(mode & FLAGS["ACL_STOP_ON_FAILURE"])
    if stops != stream.was_set_to_stop:
        require_feature(stops, "a stream that stops on a failure cannot be set to continue again")
        own_stream(handle).was_set_to_stop = stream.context.stops_on_fault = True


@runtime_api("aclError aclrtLaunchHostFunc(aclrtStream stream, aclrtHostFunc fn, void* args)")
def launch_host_function(stream: int, function: int, argument: int) -> None:
    require_live(stream)
    require_value(function != 0, "fn is null")
    chosen = own_stream(stream)
    chosen.submit(HostFunction(host_thread(chosen.id).call, function, argument))


@runtime_api("aclError aclrtStreamQuery(aclrtStream stream, aclrtStreamStatus* status)", not_null="status")
def query_stream(handle: int, is_not_ready: int) -> None:
    stream = _seen_from_a_context(handle)
    stream.context.raise_if_stopped()
    store_int32(is_not_ready, not stream.query())


@runtime_api("aclError aclrtSynchronizeStream(aclrtStream stream)")
@runtime_api("aclError aclrtSynchronizeStreamWithTimeout(aclrtStream stream, int32_t timeout)")
def synchronize_stream(handle: int, timeout: int = -1) -> None:
    _require_timeout(timeout)
    require_live(handle)
    patience = _seconds(timeout)
    _seen_from_a_context(handle).synchronize(patience)


@runtime_api("aclError aclrtSynchronizeDevice(void)")
@runtime_api("aclError aclrtSynchronizeDeviceWithTimeout(int32_t timeout)")
def synchronize_device(timeout: int = -1) -> None:
    _require_timeout(timeout)
    patience = _seconds(timeout)
    current_context().synchronize(patience)


def _seen_from_a_context(handle: int) -> ContextStream:
    """The thread needs a context, though it may be another than the stream's."""
    stream = find_stream(handle)
    current_context()
    return stream


def _require_timeout(milliseconds: int) -> None:
    """The outer layer's check, which comes before that of any handle."""
    require_value(milliseconds >= -1, f"timeout is {milliseconds}, but must be -1 or more than 0")


def _seconds(milliseconds: int) -> float | None:
    require_value(milliseconds != 0, "timeout is 0, but must be -1 or more than 0; a query function does not wait")
    return None if milliseconds == -1 else milliseconds / 1000


@runtime_api("aclError aclrtCreateEvent(aclrtEvent* event)", not_null="event")
@runtime_api("aclError aclrtCreateEventWithFlag(aclrtEvent* event, uint32_t flag)", not_null="event")
def create_event(event: int, flags: int = _PROGRESS | _PLAIN_SYNC | _TIME_LINE) -> None:
    _require_flags(flags, _DEVICE_ONLY, _EXTERNAL)
    context = current_context()
    family = context.device.chip.family
    require_chip(flags != _DEVICE_ONLY or family in _WITH_DEVICE_ONLY_USE, _EVENT_FLAGS[_DEVICE_ONLY])
    made = Event(context, flags, is_timed=bool(flags & _TIME_LINE), is_extended=False)
    if flags & _SCARCE:
        held, most = context.open_device.scarce_events, _MOST_SCARCE.get(family, _USUAL_MOST_SCARCE)
        reason = f"{context.device.chip.name} has only {most} events for ACL_EVENT_SYNC, and all are in use"
        require(len(held) < most, reason, STATUS_CODES["ACL_ERROR_RT_NO_EVENT_RESOURCE"])
        held.add(made)
    store_pointer(event, events.add(made))


@runtime_api("aclError aclrtCreateEventExWithFlag(aclrtEvent* event, uint32_t flag)", not_null="event")
def create_extended_event(event: int, flags: int) -> None:
    _require_flags(flags, _IPC)
    require_chip(flags != _IPC or not process_chip().is_before_a2, _EVENT_FLAGS[_IPC])
    made = Event(current_context(), flags, is_timed=bool(flags & _TIME_LINE), is_extended=True)
    store_pointer(event, events.add(made))


def _require_flags(flags: int, *only_alone: int) -> None:
    combinable = ", ".join(name for bit, name in _EVENT_FLAGS.items() if bit & _COMBINABLE)
    alone = " or ".join(_EVENT_FLAGS[bit] for bit in only_alone)
    reason = f"flag is {flags:#x}, but must be one or more of {combinable}, or else {alone} alone"
    require_value(0 < flags <= _COMBINABLE or flags in only_alone, reason)


@runtime_api("aclError aclrtDestroyEvent(aclrtEvent event)")
def destroy_event(handle: int) -> None:
    event = events.remove(handle)
    event.context.open_device.scarce_events.discard(event)


@runtime_api("aclError aclrtRecordEvent(aclrtEvent event, aclrtStream stream)")
def record_event(event: int, stream: int) -> None:
    _for_streams(event, stream).record(own_stream(stream))


@runtime_api("aclError aclrtResetEvent(aclrtEvent event, aclrtStream stream)")
def reset_event(handle: int, stream: int) -> None:
    event = _for_streams(handle, stream)
    _require_waitable(event)
    _refuse_extended(event)
    event.reset(own_stream(stream))


@runtime_api("aclError aclrtStreamWaitEvent(aclrtStream stream, aclrtEvent event)")
def wait_for_event(stream: int, handle: int) -> None:
    event = _for_streams(handle, stream)
    _require_waitable(event)
    waiting = own_stream(stream)
    if event.latest is None and not event.is_extended:
        advice = "one from aclrtCreateEventExWithFlag needs no record"
        require_value(event.was_recorded or bool(event.flags & _SCARCE), f"the event has never been recorded; {advice}")
        raise unsupported(f"a wait that comes before its record (a card's stream stands still until then; {advice})")
    event.hold_back(waiting)


@runtime_api("aclError aclrtSynchronizeEvent(aclrtEvent event)")
@runtime_api("aclError aclrtSynchronizeEventWithTimeout(aclrtEvent event, int32_t timeout)")
def synchronize_event(handle: int, timeout: int = -1) -> None:
    _require_timeout(timeout)
    event, patience = events[handle], _seconds(timeout)
    _refuse_flags(event, _EXTERNAL)
    event.synchronize(patience)


@runtime_api("aclError aclrtQueryEventStatus(aclrtEvent event, aclrtEventRecordedStatus* status)", not_null="status")
def query_event(handle: int, is_complete: int) -> None:
    store_int32(is_complete, _for_queries(handle).is_complete)


@runtime_api("aclError aclrtQueryEvent(aclrtEvent event, aclrtEventStatus* status)", not_null="status")
def query_event_reversed(handle: int, is_not_ready: int) -> None:
    _refuse_extended(events[handle])
    store_int32(is_not_ready, _for_queries(handle).is_pending)


@runtime_api("aclError aclrtQueryEventWaitStatus(aclrtEvent event, aclrtEventWaitStatus* status)", not_null="status")
def query_event_waits(handle: int, is_not_ready: int) -> None:
    _refuse_extended(events[handle])
    store_int32(is_not_ready, _for_queries(handle).is_waited_for)


@runtime_api(
    "aclError aclrtEventElapsedTime(float* ms, aclrtEvent startEvent, aclrtEvent endEvent)",
    not_null="ms startEvent endEvent",
)
def elapsed_time(milliseconds: int, start: int, end: int) -> None:
    first, last = _seconds_of(events[start], events[end])
    store_float(milliseconds, (last - first) * 1000)


@runtime_api("aclError aclrtEventGetTimestamp(aclrtEvent event, uint64_t* timestamp)", not_null="timestamp event")
def get_timestamp(handle: int, microseconds: int) -> None:
    store_uint64(microseconds, round(_seconds_of(events[handle])[0] * 1e6))


def _seconds_of(*asked: Event) -> list[float]:
    for event in asked:
        _refuse_flags(event, _EXTERNAL, _IPC)
    return seconds_of(*asked)


def _for_streams(handle: int, stream: int) -> Event:
    event = events[handle]
    require_live(stream)
    require_value(event.flags != _DEVICE_ONLY, f"the host cannot use an event made with {_EVENT_FLAGS[_DEVICE_ONLY]}")
    return event


def _for_queries(handle: int) -> Event:
    event = events[handle]
    _refuse_flags(event, _EXTERNAL)
    event.context.raise_if_stopped()
    return event


def _require_waitable(event: Event) -> None:
    is_waitable = event.flags & (_SCARCE | _PLAIN_SYNC | _IPC)
    require_feature(bool(is_waitable), "a stream cannot wait for, or reset, an event made without ACL_EVENT_SYNC")


def _refuse_extended(event: Event) -> None:
    require_feature(not event.is_extended, "CANN does not take an event from aclrtCreateEventExWithFlag here")


def _refuse_flags(event: Event, *flags: int) -> None:
    for flag in flags:
        require_feature(event.flags != flag, f"CANN does not take an event made with {_EVENT_FLAGS[flag]} here")
