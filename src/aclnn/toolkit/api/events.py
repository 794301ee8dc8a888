"""Events, on streams and in captures."""

from aclnn.core.chips import Family
from aclnn.core.status import Status, unsupported
from aclnn.device.capture import Lane, captured_lane, lane_of
from aclnn.device.contexts import ContextStream, current_context, find_stream, own_stream
from aclnn.device.devices import process_chip
from aclnn.device.events import Event, events, seconds_of
from aclnn.device.graphs import OuterEvent
from aclnn.device.signals import WaitValue, Word, WriteValue
from aclnn.toolkit.api.refusals import require, require_chip, require_feature, require_live, require_value
from aclnn.toolkit.api.streams import WITH_DEVICE_ONLY_USE, in_seconds, require_timeout
from aclnn.toolkit.c_types import FLAGS
from aclnn.toolkit.declaration import runtime_api
from aclnn.toolkit.pointers import store_float, store_int32, store_pointer, store_uint64
from aclnn.toolkit.status_codes import STATUS_CODES

_EVENT_FLAGS = {bit: name for name, bit in FLAGS.items() if name.startswith("ACL_EVENT_")}
_SYNC, _PROGRESS, _TIME_LINE, _DEVICE_ONLY, _EXTERNAL, _IPC = _EVENT_FLAGS
_PLAIN_SYNC = 4  # it has no public name: aclrtCreateEvent's kind of ACL_EVENT_SYNC
_COMBINABLE = _SYNC | _PROGRESS | _PLAIN_SYNC | _TIME_LINE
_SCARCE = _SYNC | _EXTERNAL  # such an event holds one of the device's own for as long as it lives
_WAITABLE = _SCARCE | _PLAIN_SYNC | _IPC
_MOST_SCARCE = {Family.ASCEND310P: 1023, Family.ASCEND910: 65535}
_USUAL_MOST_SCARCE = 65536


@runtime_api("aclError aclrtCreateEvent(aclrtEvent* event)", not_null="event")
@runtime_api("aclError aclrtCreateEventWithFlag(aclrtEvent* event, uint32_t flag)", not_null="event")
def create_event(event: int, flags: int = _PROGRESS | _PLAIN_SYNC | _TIME_LINE) -> None:
    _require_flags(flags, _DEVICE_ONLY, _EXTERNAL)
    context = current_context()
    family = context.device.chip.family
    require_chip(flags != _DEVICE_ONLY or family in WITH_DEVICE_ONLY_USE, _EVENT_FLAGS[_DEVICE_ONLY])
    made = Event(context, flags, is_timed=bool(flags & _TIME_LINE), is_extended=False)
    made.word = Word() if flags == _EXTERNAL else None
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
    made.is_shareable = flags == _IPC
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
@runtime_api("aclError aclrtRecordEventWithFlag(aclrtEvent event, aclrtStream stream, uint32_t flag)")
def record_event(handle: int, stream: int, flag: int = 0) -> None:
    event = _for_streams(handle, stream)
    _require_usage(event, stream, "record", flag)
    recording = own_stream(stream)
    if flag:
        _lane_for_outer_event(recording).take_outer(OuterEvent(event, is_record=True))
    elif event.word:
        recording.submit(WriteValue(event.word, 1))
    elif lane := lane_of(recording):
        _require_capturable(event)
        if event.flags & _WAITABLE:
            event.mark = lane.mark()
    else:
        event.record(recording)


@runtime_api("aclError aclrtResetEvent(aclrtEvent event, aclrtStream stream)")
def reset_event(handle: int, stream: int) -> None:
    event = _for_streams(handle, stream)
    _require_waitable(event)
    _refuse_extended(event)
    resetting = own_stream(stream)
    if event.word:
        resetting.submit(WriteValue(event.word, 0))
        return
    if resetting.is_captured:
        _require_capturable(event)
    event.reset(resetting)


@runtime_api("aclError aclrtStreamWaitEvent(aclrtStream stream, aclrtEvent event)")
@runtime_api(
    "aclError aclrtStreamWaitEventWithFlag(aclrtStream stream, aclrtEvent event, uint32_t timeout, uint32_t flag)"
)
def wait_for_event(stream: int, handle: int, timeout: int = 0, flag: int = 0) -> None:
    event = _for_streams(handle, stream)
    _require_waitable(event)
    _require_usage(event, stream, "wait", flag)
    waiting = own_stream(stream)
    if timeout:
        raise unsupported("a timeout for a stream's wait")
    if flag:
        _lane_for_outer_event(waiting).take_outer(OuterEvent(event, is_record=False))
    elif event.word:
        waiting.submit(WaitValue(event.word, 1))
    elif mark := event.captured:
        mark.hold_back(waiting)
    elif waiting.is_captured:
        _require_capturable(event)
        reason = (
            f"stream {waiting.id} is being captured, but the event was recorded outside that capture. Wait before the "
            "capture begins, or use ACL_EVENT_WAIT_EXTERNAL or an event made with ACL_EVENT_EXTERNAL"
        )
        require(not event.was_recorded, reason, Status.ACL_ERROR_RT_CAPTURE_DEPENDENCY)
    else:
        _wait_for_latest_record(waiting, event)


def _wait_for_latest_record(waiting: ContextStream, event: Event) -> None:
    if event.latest is None and not event.is_extended:
        advice = "one from aclrtCreateEventExWithFlag needs no record"
        require_value(event.was_recorded or bool(event.flags & _SCARCE), f"the event has never been recorded; {advice}")
        raise unsupported(f"a wait that comes before its record (a card's stream stands still until then; {advice})")
    event.hold_back(waiting)


@runtime_api("aclError aclrtSynchronizeEvent(aclrtEvent event)")
@runtime_api("aclError aclrtSynchronizeEventWithTimeout(aclrtEvent event, int32_t timeout)")
def synchronize_event(handle: int, timeout: int = -1) -> None:
    require_timeout(timeout)
    event, patience = events[handle], in_seconds(timeout)
    _refuse_flags(event, _EXTERNAL)
    event.require_uncaptured()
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
        event.require_uncaptured()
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
    event.require_uncaptured()
    event.context.raise_if_stopped()
    return event


def _require_waitable(event: Event) -> None:
    reason = "a stream cannot wait for, or reset, an event made without ACL_EVENT_SYNC"
    require_feature(bool(event.flags & _WAITABLE), reason)


def _require_capturable(event: Event) -> None:
    kinds = "from aclrtCreateEventExWithFlag, or made with ACL_EVENT_EXTERNAL"
    require_feature(event.is_extended, f"a stream that is being captured takes only events {kinds}")


def _require_usage(event: Event, stream: int, action: str, flag: int) -> None:
    default, external = (f"ACL_EVENT_{action.upper()}_{kind}" for kind in ("DEFAULT", "EXTERNAL"))
    require_value(flag <= 1, f"flag is {flag}, but must be {default} or {external}")
    lane = lane_of(find_stream(stream)) if stream else None
    require_feature(not (lane and event.flags == _IPC), "an event made with ACL_EVENT_IPC cannot be captured")
    if flag:
        is_fit = event.is_extended and event.flags == _SYNC
        require_feature(is_fit, f"{external} needs an event from aclrtCreateEventExWithFlag with ACL_EVENT_SYNC alone")
    is_as_before = event.usages.setdefault(action, flag) == flag
    require_value(is_as_before, f"one event cannot have both {default} and {external}")
    require_feature(not (flag and lane and lane.capture.graph.parent), f"the body of a branch cannot have {external}")


def _lane_for_outer_event(stream: ContextStream) -> Lane:
    lane = captured_lane(stream)
    require_chip(not process_chip().is_before_a2, "the external records and waits of an event")
    return lane


def _refuse_extended(event: Event) -> None:
    require_feature(not event.is_extended, "CANN does not take an event from aclrtCreateEventExWithFlag here")


def _refuse_flags(event: Event, *flags: int) -> None:
    for flag in flags:
        require_feature(event.flags != flag, f"CANN does not take an event made with {_EVENT_FLAGS[flag]} here")
