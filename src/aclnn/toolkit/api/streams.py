"""Streams, and what the host and other streams can wait for on them besides events."""

from aclnn.core.chips import Family
from aclnn.core.status import unsupported
from aclnn.device.capture import lane_of
from aclnn.device.commands import HostFunction
from aclnn.device.contexts import ContextStream, current_context, find_stream, own_stream
from aclnn.device.devices import process_chip
from aclnn.device.memory import whereabouts
from aclnn.device.signals import Comparison, WaitValue, Word, WriteValue, word_at
from aclnn.toolkit.api.refusals import require, require_chip, require_feature, require_live, require_value
from aclnn.toolkit.c_types import FLAGS
from aclnn.toolkit.declaration import runtime_api
from aclnn.toolkit.pointers import store_int32, store_pointer
from aclnn.toolkit.server.host_functions import host_thread
from aclnn.toolkit.status_codes import STATUS_CODES

WITH_DEVICE_ONLY_USE = (Family.ASCEND310P, Family.A2, Family.A3, Family.ASCEND950)

_STREAM_FLAGS = sum(bit for name, bit in FLAGS.items() if name.startswith("ACL_STREAM_"))  # others are ignored
_DEVICE_ONLY_STREAM = FLAGS["ACL_STREAM_DEVICE_USE_ONLY"]
_NOT_RUN_WHEN_SUBMITTED = ("ACL_STREAM_PERSISTENT", "ACL_STREAM_CPU_SCHEDULE", "ACL_STREAM_DEVICE_USE_ONLY")
_MOST_STREAMS = {Family.ASCEND310B: 512, Family.ASCEND310P: 1024, Family.ASCEND910: 2048}
_USUAL_MOST_STREAMS = 1984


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
        require_chip(chip.family in WITH_DEVICE_ONLY_USE, "ACL_STREAM_DEVICE_USE_ONLY")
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
    stream.require_uncaptured("destroy it")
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
    lane = lane_of(chosen)  # a graph may be replayed on any stream, so it has a thread of its own
    chosen.submit(HostFunction(host_thread(lane.capture.graph if lane else chosen).call, function, argument))


@runtime_api(
    "aclError aclrtValueWrite(void* devAddr, uint64_t value, uint32_t flag, aclrtStream stream)", not_null="devAddr"
)
def write_value(address: int, value: int, flag: int, stream: int) -> None:
    word = _word(address, stream)
    require_value(flag == 0, f"flag is {flag}, but is reserved and must be 0")
    own_stream(stream).submit(WriteValue(word, value))


@runtime_api(
    "aclError aclrtValueWait(void* devAddr, uint64_t value, uint32_t flag, aclrtStream stream)", not_null="devAddr"
)
def wait_for_value(address: int, value: int, flag: int, stream: int) -> None:
    word = _word(address, stream)
    require_value(flag < len(Comparison), f"flag is {flag}, but must be one of ACL_STREAM_WAIT_VALUE_*")
    own_stream(stream).submit(WaitValue(word, value, Comparison(flag)))


def _word(address: int, stream: int) -> Word:
    require_chip(not process_chip().is_before_a2, "a stream's writes of, and waits for, a value")
    require_live(stream)
    word = word_at(address)
    require_value(word is not None, f"devAddr must hold 8 bytes of device memory, but is {whereabouts(address)}")
    assert word
    return word


@runtime_api("aclError aclrtStreamQuery(aclrtStream stream, aclrtStreamStatus* status)", not_null="status")
def query_stream(handle: int, is_not_ready: int) -> None:
    stream = _seen_from_a_context(handle)
    stream.require_uncaptured("query it")
    stream.context.raise_if_stopped()
    store_int32(is_not_ready, not stream.query())


@runtime_api("aclError aclrtSynchronizeStream(aclrtStream stream)")
@runtime_api("aclError aclrtSynchronizeStreamWithTimeout(aclrtStream stream, int32_t timeout)")
def synchronize_stream(handle: int, timeout: int = -1) -> None:
    patience = None
    if timeout != -1:
        require_timeout(timeout)
        require_live(handle)
        patience = in_seconds(timeout)
    _seen_from_a_context(handle).synchronize(patience)


@runtime_api("aclError aclrtSynchronizeDevice(void)")
@runtime_api("aclError aclrtSynchronizeDeviceWithTimeout(int32_t timeout)")
def synchronize_device(timeout: int = -1) -> None:
    require_timeout(timeout)
    patience = in_seconds(timeout)
    current_context().synchronize(patience)


def _seen_from_a_context(handle: int) -> ContextStream:
    """The thread needs a context, though it may be another than the stream's."""
    stream = find_stream(handle)
    current_context()
    return stream


def require_timeout(milliseconds: int) -> None:
    """The outer layer's check, which comes before that of any handle."""
    require_value(milliseconds >= -1, f"timeout is {milliseconds}, but must be -1 or more than 0")


def in_seconds(milliseconds: int) -> float | None:
    require_value(milliseconds != 0, "timeout is 0, but must be -1 or more than 0; a query function does not wait")
    return None if milliseconds == -1 else milliseconds / 1000
