"""Graph capture: the functions of CANN's "model running instances" that concern captured ones."""

import json
import os
import struct
from collections.abc import Iterator
from typing import Any

from aclnn.core.chips import Family
from aclnn.core.status import AclnnError, Status
from aclnn.device import capture, replays
from aclnn.device.capture import Capture, Mode, Updater, captured_lane, lane_of
from aclnn.device.commands import Command, Run
from aclnn.device.contexts import ContextStream, current_context, own_stream, streams
from aclnn.device.devices import process_chip
from aclnn.device.graphs import Branch, BranchKind, Condition, Graph, TaskGroup, conditions, graphs, task_groups
from aclnn.toolkit.api.refusals import require, require_chip, require_feature, require_value
from aclnn.toolkit.api.streams import in_seconds, require_timeout
from aclnn.toolkit.declaration import model_api
from aclnn.toolkit.messages import Level, log
from aclnn.toolkit.pointers import read_bytes, store_bytes, store_int32, store_pointer
from aclnn.toolkit.server.channel import client_pid, clients_path

_WITHOUT_GRAPHS = (Family.ASCEND310B, Family.ASCEND910)
_BRANCH = struct.Struct("QiIQ")
_MOST_BODIES = 1 << 16  # a card has no more graphs


def _require_graphs() -> None:
    require_chip(process_chip().family not in _WITHOUT_GRAPHS, "graph capture")


def _mode(number: int) -> Mode:
    require_value(0 <= number < len(Mode), f"mode is {number}, but must be one of ACL_MODEL_RI_CAPTURE_MODE_*")
    return Mode(number)


def _own_stream(handle: int) -> ContextStream:
    _require_graphs()
    return own_stream(handle)


def _capturable_stream(handle: int) -> ContextStream:
    stream = _own_stream(handle)
    require_feature(stream is not stream.context.default_stream, "a default stream cannot be captured")
    return stream


def _own_graph(handle: int) -> Graph:
    graph = graphs[handle]
    reason = f"graph {graph.id} belongs to another context than this thread's"
    require(graph.context is current_context(), reason, Status.ACL_ERROR_RT_MODEL_CONTEXT)
    return graph


def _whole_graph(handle: int) -> Graph:
    require_feature(not graphs[handle].parent, "the body of a branch runs and ends only with its graph")
    graph = _own_graph(handle)
    require(not graph.capture, f"graph {graph.id} is still being captured", Status.ACL_ERROR_RT_MODEL_CAPTURED)
    return graph


@model_api("aclError aclmdlRICaptureBegin(aclrtStream stream, aclmdlRICaptureMode mode)", not_null="stream")
def begin_capture(stream: int, mode: int) -> None:
    _require_graphs()
    chosen = _mode(mode)
    Capture(_capturable_stream(stream), chosen)


@model_api("aclError aclmdlRICaptureEnd(aclrtStream stream, aclmdlRI* modelRI)", not_null="stream")
def end_capture(handle: int, result: int) -> None:
    stream = _capturable_stream(handle)
    ending = captured_lane(stream).capture
    require_value(bool(result or ending.graph.parent), "modelRI is null")
    if not ending.graph.parent:
        store_pointer(result, 0)
    graph = ending.end(stream)
    if result:
        store_pointer(result, graph.handle)


@model_api(
    "aclError aclmdlRICaptureGetInfo(aclrtStream stream, aclmdlRICaptureStatus* status, aclmdlRI* modelRI)",
    not_null="stream",
    is_steady=True,
)
def get_capture_state(stream: int, status: int, result: int) -> None:
    """As in CANN, the streams of a capture that a mistake has invalidated still count as active."""
    _require_graphs()
    lane = lane_of(streams[stream])
    require(bool(status or result), "status and modelRI are both null")
    if status:
        store_int32(status, lane is not None)
    if result:
        store_pointer(result, lane.capture.graph.handle if lane else 0)


@model_api("aclError aclmdlRICaptureThreadExchangeMode(aclmdlRICaptureMode* mode)", not_null="mode")
def exchange_mode(mode: int) -> None:
    _require_graphs()
    chosen = _mode(*struct.unpack("i", read_bytes(mode, 4)))
    current_context()
    store_int32(mode, capture.exchange_mode(chosen))


@model_api("aclError aclmdlRIExecuteAsync(aclmdlRI modelRI, aclrtStream stream)", not_null="modelRI")
def execute(handle: int, stream: int) -> None:
    graphs[handle]
    chosen = own_stream(stream)
    chosen.require_uncaptured("replay a graph on it")
    replays.replay(_whole_graph(handle), chosen)


@model_api("aclError aclmdlRIExecute(aclmdlRI modelRI, int32_t timeout)", not_null="modelRI")
def execute_and_wait(handle: int, timeout: int) -> None:
    graphs[handle]
    require_timeout(timeout)
    in_seconds(timeout)
    require_value(False, "CANN takes no captured graph here; call aclmdlRIExecuteAsync, and synchronise its stream")


@model_api("aclError aclmdlRIDestroy(aclmdlRI modelRI)", not_null="modelRI")
def destroy(handle: int) -> None:
    graph = _whole_graph(handle)
    replays.await_replays(graph)
    graph.destroy()


@model_api("aclError aclmdlRICaptureTaskGrpBegin(aclrtStream stream)", not_null="stream")
def begin_task_group(stream: int) -> None:
    captured_lane(_own_stream(stream)).begin_group()


@model_api("aclError aclmdlRICaptureTaskGrpEnd(aclrtStream stream, aclrtTaskGrp* handle)", not_null="stream handle")
def end_task_group(stream: int, result: int) -> None:
    lane = captured_lane(_own_stream(stream))
    store_pointer(result, 0)
    store_pointer(result, lane.end_group().handle)


@model_api("aclError aclmdlRICaptureTaskUpdateBegin(aclrtStream stream, aclrtTaskGrp handle)", not_null="stream handle")
def begin_update(stream: int, group: int) -> None:
    Updater(_own_stream(stream), task_groups[group])


@model_api("aclError aclmdlRICaptureTaskUpdateEnd(aclrtStream stream)", not_null="stream")
def end_update(stream: int) -> None:
    capture.end_update(_own_stream(stream))


@model_api(
    "aclError aclmdlRICondHandleCreate(aclmdlRI modelRI, uint32_t defaultLaunchValue, aclmdlRICondHandleFlag flag, "
    "aclmdlRICondHandle* handle)",
    not_null="modelRI handle",
)
def create_condition(handle: int, default: int, assigns_default: int, result: int) -> None:
    require_value(assigns_default in (0, 1), f"flag is {assigns_default}, but must be 0 or 1")
    graph = _own_graph(handle)
    require_value(bool(graph.capture and not graph.capture.why_invalid), f"graph {graph.id} is not being captured")
    require_chip(not process_chip().is_before_a2, "branches in a graph")
    store_pointer(result, Condition(graph, default if assigns_default else None).handle)


@model_api("aclError aclmdlRICondHandleGetCondPtr(aclmdlRICondHandle handle, uint64_t** ptr)", not_null="handle ptr")
def get_condition_address(handle: int, result: int) -> None:
    store_pointer(result, conditions[handle].word.key)


@model_api(
    "aclError aclmdlRIAddCondTask(aclmdlRICondTaskParams params, aclrtStream stream, uint32_t flags)", not_null="stream"
)
def add_branch(params: int, stream: int, flags: int) -> None:
    handle, kind, count, results = _BRANCH.unpack(read_bytes(params, _BRANCH.size))
    require_value(0 <= kind < len(BranchKind), f"type is {kind}, but must be one of ACL_MODEL_RI_COND_TYPE_*")
    require_value(flags == 0, f"flags is {flags}, but is reserved and must be 0")
    require_value(bool(handle and results), "handle or modelRIArray is null")
    condition, kind = conditions[handle], BranchKind(kind)
    require_value(not condition.is_used, "the condition belongs to another branch already")
    lane = captured_lane(_own_stream(stream))
    require_value(lane.capture.graph is condition.graph, "the condition was made for another graph than the stream's")
    most = {BranchKind.IF: 2, BranchKind.WHILE: 1, BranchKind.SWITCH: _MOST_BODIES}[kind]
    require_value(0 < count <= most, f"size is {count}, but must be from 1 to {most} for {kind.name}")
    lane.take(branch := Branch(condition, kind, count))
    condition.is_used = True
    for place, body in enumerate(branch.bodies):
        store_pointer(results + 8 * place, body.handle)


@model_api(
    "aclError aclmdlRICaptureToModelRIBegin(aclrtStream stream, aclmdlRI modelRI, aclmdlRICaptureMode mode)",
    not_null="stream modelRI",
)
def begin_capture_of_body(handle: int, graph: int, mode: int) -> None:
    chosen, body = _mode(mode), graphs[graph]
    require_value(body.parent is not None, f"graph {body.id} is not the body of a branch, from aclmdlRIAddCondTask")
    stream = _capturable_stream(handle)
    require(not body.stream_ids, f"graph {body.id} has been captured already", Status.ACL_ERROR_RT_MODEL_CAPTURED)
    Capture(stream, chosen, body)


@model_api("aclError aclmdlRIGetId(aclmdlRI modelRI, uint32_t* modelRIId)", not_null="modelRI modelRIId")
def get_id(handle: int, result: int) -> None:
    store_int32(result, graphs[handle].id)


@model_api("aclError aclmdlRISetName(aclmdlRI modelRI, const char* name)", not_null="modelRI name")
def set_name(handle: int, name: bytes) -> None:
    graphs[handle].name = name


@model_api("aclError aclmdlRIGetName(aclmdlRI modelRI, uint32_t maxLen, char* name)", not_null="modelRI name")
def get_name(handle: int, room: int, result: int) -> None:
    name = graphs[handle].name + b"\0"
    require_value(room > 0, "maxLen is 0")
    require(len(name) <= room, f"maxLen is {room}, but the name needs {len(name)}", Status.ACL_ERROR_RT_INTERNAL_ERROR)
    store_bytes(result, name)


@model_api("aclError aclmdlRIDebugPrint(aclmdlRI modelRI)", not_null="modelRI")
def log_tasks(handle: int) -> None:
    for task in _tasks(_own_graph(handle)):
        log(Level.INFO, f"{task['name']}: " + ", ".join(f"{key} {value}" for key, value in task["args"].items()))


@model_api(
    "aclError aclmdlRIDebugJsonPrint(aclmdlRI modelRI, const char* path, uint32_t flags)", not_null="modelRI path"
)
def write_tasks(handle: int, path: bytes, flags: int) -> None:
    text = json.dumps([*_tasks(_own_graph(handle))], indent=1)
    try:
        with open(clients_path(os.fsdecode(path)), "w") as file:
            file.write(text + "\n")
    except OSError as error:
        reason = f"cannot write {os.fsdecode(path)}: {error.strerror}"
        raise AclnnError(Status.ACL_ERROR_RT_PARAM_INVALID, reason) from None


def _tasks(whole: Graph) -> Iterator[dict[str, Any]]:
    """As events of Chrome's trace format. Their times only give the order."""
    for graph in whole.family():
        awaited, step = {stretch.after for stretch in graph.stretches}, 0
        for stretch in graph.stretches:
            named = [(f"EVENT_WAIT_{stretch.after.number}", "EVENT_WAIT")] if stretch.after else []
            named += [pair for command in stretch.commands for pair in _names_and_types(command)]
            named += [(f"EVENT_RECORD_{stretch.number}", "EVENT_RECORD")] * (stretch in awaited)
            stream = graph.stream_ids[stretch.lane]
            for name, kind in named:
                place = {"pid": f"{client_pid()} aclGraph", "tid": f"stream{stream}", "ts": 10 * step, "dur": 9}
                details = {"Model Id": graph.id, "Stream Id": stream, "Task Id": step, "Task Type": kind}
                yield {"name": name, **place, "ph": "X", "args": details}
                step += 1


def _names_and_types(command: Command) -> list[tuple[str, str]]:
    if isinstance(command, TaskGroup):
        return [pair for run in command.latest for pair in _names_and_types(run)]
    if isinstance(command, Run):
        plan = command.launch.plan
        kernels = [(f"{plan.name}_{name}", f"KERNEL_{core.name}") for name, core in plan.kernels]
        return kernels or [(plan.name, "COPY")] * bool(plan.written_slots)
    return [(type(command).__name__, type(command).__name__.upper())]
