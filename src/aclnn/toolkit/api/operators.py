"""Both phases of every operator, derived from its declaration. client/executors.c begins them."""

import struct
from collections.abc import Callable
from functools import partial

from aclnn.core.dtypes import DType
from aclnn.core.spec import Spec
from aclnn.core.status import AclnnError, Status, invalid
from aclnn.core.undisturbed import undisturbed
from aclnn.device.contexts import ContextStream, own_stream
from aclnn.device.devices import process_chip
from aclnn.device.observer import Misuse, announce_refusal
from aclnn.level0.steps import Core
from aclnn.ops.declaration import Operator
from aclnn.ops.kinds import Item
from aclnn.ops.signature import Param
from aclnn.plans.launch import Launch
from aclnn.plans.plan import Plan
from aclnn.plans.planning import observers, plan_call
from aclnn.toolkit.api.executors import plans, words_in
from aclnn.toolkit.api.posted_launches import launch_on, run_posted
from aclnn.toolkit.declaration import CFunction, operator_api
from aclnn.toolkit.encoding import DTYPES, Reader, as_read_only, content_reader, decoder, read_spec, relabelling
from aclnn.toolkit.messages import Level, log, log_level

_LARGEST_WORKSPACE = 2**64 - 1
_PLANNED = struct.Struct("QQQ")
_WORD = struct.Struct("Q")
_BYTES_PER_PLAN, _BYTES_PER_KEY_BYTE = 2048, 12  # what a plan weighs in both processes, roughly


def phases(operator: Operator, number: int) -> tuple[CFunction, CFunction]:
    """The client tells operators apart by `number`."""
    api = operator_api(operator.header, operator.library)
    params = "".join(f"{param.c_declaration}, " for param in operator.params)
    name = f"aclnnStatus {operator.c_name}"
    first = f"{name}GetWorkspaceSize({params}uint64_t* workspaceSize, aclOpExecutor** executor)"
    second = f"{name}(void* workspace, uint64_t workspaceSize, aclOpExecutor* executor, aclrtStream stream)"
    return (
        CFunction(first, api, _planner(operator), "phase_one", number, summary=operator.summary),
        CFunction(second, api, partial(_run, operator), "phase_two", number, serve_post=run_posted),
    )


def sizing_phase(sizing: Operator, number: int) -> CFunction:
    first, _ = phases(sizing, number)
    summary = "A workspace size that serves whatever the arrays of lengths hold. Destroy its executor unused."
    return first._replace(prototype=first.prototype.replace("GetWorkspace", "GetMaxWorkspace"), summary=summary)


def _reader(param: Param) -> Reader | None:
    """Where `plan_call` takes something else than a function of the runtime would."""
    kind = param.kind
    if param.is_written_densely:
        return content_reader(kind, lambda layout: param.as_on_a_card(read_spec(layout)))
    if kind.is_sequence:
        return None
    readers: dict[Item, Reader] = {
        Item.TEXT: lambda text: text.decode(errors="replace"),
        Item.DTYPE: lambda number: DTYPES.get(number, DType.DT_UNDEFINED),
        Item.TRUTH: bool,
    }
    return readers.get(kind.item)


def _planner(operator: Operator) -> Callable[[bytes], bytes]:
    readers = {place: reader for place, param in enumerate(operator.params) if (reader := _reader(param))}
    decode = decoder([as_read_only(param.kind.c_type) for param in operator.params], readers)
    is_logged, logs_warnings = log_level() <= Level.INFO, log_level() <= Level.WARNING

    def plan(message: bytes) -> bytes:
        plan = plan_call(operator, process_chip(), tuple(decode(message)), is_kept_by_caller=not observers)
        if plan.groups:
            _require_groups(plan)
        plans[_WORD.unpack(message[-8:])[0]] = plan
        workspace_size, waits = min(plan.workspace_size, _LARGEST_WORKSPACE), bool(plan.shrinking)
        if not (observers or plan.relabelled or is_logged or (logs_warnings and plan.warnings)):
            return _PLANNED.pack(workspace_size, _BYTES_PER_PLAN + _BYTES_PER_KEY_BYTE * len(message), waits)
        # It leaves a mark, so it has no weight: the client is to ask again each time.
        _log_plan(plan)
        return _PLANNED.pack(workspace_size, 0, waits) + relabelling(plan.relabelled)

    return plan


def _require_groups(plan: Plan) -> None:
    with undisturbed():
        from aclnn.device.collectives.fused import require_group

    for group in plan.groups:
        require_group(group)


def _log_plan(plan: Plan) -> None:
    for warning in plan.warnings:
        log(Level.WARNING, warning)
    kernels = ", ".join(f"{name} ({core.value})" for name, core in plan.kernels) or "none"
    log(Level.INFO, f"{plan.name} on {plan.chip.name}: kernels {kernels}; workspace {plan.workspace_size}")
    log(Level.DEBUG, f"{plan.name}: steps {', '.join(plan.steps) or 'none'}")


def _run(operator: Operator, message: bytes) -> bytes:
    """Answers with the stream's own handle, if this thread may post its next launches to it."""
    number, stream_handle, workspace, workspace_size, *bases = words_in(message)
    plan = plans[number]
    if workspace_size and not workspace:
        reason = f"the workspace is null, but workspaceSize is {workspace_size}"
        announce_refusal(Misuse.WORKSPACE, "size", reason)
        raise AclnnError(Status.ACLNN_ERR_PARAM_NULLPTR, reason)
    if plan.operator is not operator:
        is_sizing = plan.operator.name == operator.name
        reason = f"the executor was made by {plan.name}Get{'Max' * is_sizing}WorkspaceSize"
        announce_refusal(Misuse.EXECUTOR, "maker", reason)
        raise invalid(reason)
    if workspace_size < plan.workspace_size and workspace_size != _LARGEST_WORKSPACE:
        reason = f"the workspace has {workspace_size} bytes, but needs {plan.workspace_size}"
        announce_refusal(Misuse.WORKSPACE, "size", reason)
        raise invalid(reason)
    try:
        stream = own_stream(stream_handle)
        stream.submit(run := launch_on(plan, stream, bases, workspace))
    except AclnnError as error:
        raise _runtime_error(error) from None
    shrunk = _shrunk_outputs(plan, run.launch, stream) if plan.shrinking else {}
    takes_posts = stream.diversion is None  # a capture or an update may refuse any launch
    stream.takes_posts |= takes_posts
    return _WORD.pack(stream.handle * takes_posts) + relabelling(shrunk)


def _shrunk_outputs(plan: Plan, launch: Launch, stream: ContextStream) -> dict[int, Spec]:
    """As on a card, phase 2 waits, so that the descriptors have their lengths when it returns."""
    on_ai_cpu = any(each.core is Core.AICPU for each in plan.shrinking.values())
    try:
        stream.require_uncaptured("learn the shape of this output, which depends on the data")
        stream.synchronize()
    except AclnnError as error:
        raise _runtime_error(error) if on_ai_cpu else error from None
    if len(launch.shrunk) < len(plan.shrinking):
        raise AclnnError(Status.ACLNN_ERR_RUNTIME_ERROR, "the launch was dropped, or another thread took its fault")
    return {  # the AI CPU leaves a descriptor's own strides
        slot: spec._replace(strides=()) if on_ai_cpu and spec.rank == plan.specs[slot].rank else spec
        for slot, spec in launch.shrunk.items()
    }


def _runtime_error(error: AclnnError) -> AclnnError:
    return AclnnError(Status.ACLNN_ERR_RUNTIME_ERROR, f"{error.reason} (runtime status {error.status})")
