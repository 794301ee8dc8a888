"""Both phases of every operator, derived from its declaration."""

from collections.abc import Callable
from functools import partial
from typing import Any

from aclnn.core.dtypes import DType
from aclnn.core.spec import Spec
from aclnn.core.status import AclnnError, Status, invalid
from aclnn.device.addressing import checked_run
from aclnn.device.contexts import ContextStream, own_stream
from aclnn.device.devices import process_chip
from aclnn.device.observer import Misuse, announce_refusal
from aclnn.ops.declaration import Operator
from aclnn.ops.kinds import Item
from aclnn.ops.signature import Param
from aclnn.plans.launch import Launch
from aclnn.plans.plan import Plan
from aclnn.plans.planning import plan_call
from aclnn.toolkit.api.descriptors import DTYPES, TABLES, scalars, tensors
from aclnn.toolkit.api.executors import PlannedCall, executors
from aclnn.toolkit.declaration import CFunction, operator_api
from aclnn.toolkit.messages import Level, log, log_level
from aclnn.toolkit.pointers import store_pointer, store_uint64

_LARGEST_WORKSPACE = 2**64 - 1


def _tensor(param: Param, handle: int, handles: list[int]) -> Spec | None:
    if not handle:
        return None
    spec = tensors[handle].spec
    handles.append(handle)
    return param.as_on_a_card(spec)


_TABLES = {table.kind + "*": table for table in TABLES}


def _item(param: Param, value: Any, handles: list[int]) -> Any:
    match param.kind.item:
        case Item.TENSOR:
            return _tensor(param, value, handles)
        case Item.SCALAR:
            return scalars[value] if value else None
        case Item.TEXT:
            return value if value is None else value.decode(errors="replace")
        case Item.DTYPE:
            return DTYPES.get(value, DType.DT_UNDEFINED)
    return bool(value) if param.kind.item is Item.TRUTH else value


def _from_c(param: Param, value: Any, handles: list[int]) -> Any:
    """What `plan_call` takes. Tensors add their handles, in order of slots."""
    if not param.kind.is_sequence:
        return _item(param, value, handles)
    items = _TABLES[param.kind.c_type][value] if value else None
    return tuple([_item(param, item, handles) for item in items]) if items and param.kind.letter == "P" else items


def phases(operator: Operator) -> tuple[CFunction, CFunction]:
    api = operator_api(operator.header, operator.library)
    params = "".join(f"{param.c_declaration}, " for param in operator.params)
    name = f"aclnnStatus aclnn{operator.name}"
    first = f"{name}GetWorkspaceSize({params}uint64_t* workspaceSize, aclOpExecutor** executor)"
    second = f"{name}(void* workspace, uint64_t workspaceSize, aclOpExecutor* executor, aclrtStream stream)"
    return CFunction(first, api, _planner(operator), operator.summary), CFunction(second, api, partial(_run, operator))


def _planner(operator: Operator) -> Callable[..., None]:
    params = list(enumerate(operator.params))

    def plan(*given: Any) -> None:
        *arguments, workspace_size, executor = given
        if not (workspace_size and executor):
            raise AclnnError(Status.ACLNN_ERR_PARAM_NULLPTR, "workspaceSize or executor is null")
        handles: list[int] = []
        for place, param in params:
            try:
                arguments[place] = _from_c(param, given[place], handles)
            except AclnnError as error:
                raise invalid(f"{param.name}: {error.reason}") from None
        plan = plan_call(operator, process_chip(), tuple(arguments))
        for slot, spec in plan.relabelled.items():
            tensors[handles[slot]].spec = spec
        if log_level() <= Level.WARNING:
            _log_plan(plan)
        store_uint64(workspace_size, min(plan.workspace_size, _LARGEST_WORKSPACE))
        store_pointer(executor, executors.add(PlannedCall(plan, handles)))

    return plan


def _log_plan(plan: Plan) -> None:
    for warning in plan.warnings:
        log(Level.WARNING, warning)
    kernels = ", ".join(f"{name} ({core.value})" for name, core in plan.kernels) or "none"
    log(Level.INFO, f"{plan.name} on {plan.chip.name}: kernels {kernels}; workspace {plan.workspace_size}")
    log(Level.DEBUG, f"{plan.name}: steps {', '.join(plan.steps) or 'none'}")


def _run(operator: Operator, workspace: int, workspace_size: int, executor: int, stream_handle: int) -> None:
    call = executors[executor]
    plan = call.plan
    lacks_workspace = workspace_size and not workspace
    if lacks_workspace or not call.is_repeatable:
        executors.remove(executor)
    if lacks_workspace:
        reason = f"the workspace is null, but workspaceSize is {workspace_size}"
        announce_refusal(Misuse.WORKSPACE, "size", reason)
        raise AclnnError(Status.ACLNN_ERR_PARAM_NULLPTR, reason)
    if plan.operator is not operator:
        reason = f"the executor was made by {plan.name}GetWorkspaceSize"
        announce_refusal(Misuse.EXECUTOR, "maker", reason)
        raise invalid(reason)
    if workspace_size < plan.workspace_size and workspace_size != _LARGEST_WORKSPACE:
        reason = f"the workspace has {workspace_size} bytes, but needs {plan.workspace_size}"
        announce_refusal(Misuse.WORKSPACE, "size", reason)
        raise invalid(reason)
    bases = call.addresses()
    try:
        stream = own_stream(stream_handle)
    except AclnnError as error:
        raise _runtime_error(error) from None
    run = checked_run(plan.in_saturation_mode if stream.saturates else plan, bases, workspace)
    try:
        stream.submit(run)
    except AclnnError as error:
        raise _runtime_error(error) from None
    if plan.shrinking_slot is not None:
        _shrink_outputs(call, run.launch, stream)


def _shrink_outputs(call: PlannedCall, launch: Launch, stream: ContextStream) -> None:
    """As on a card, phase 2 waits, so that the descriptors have their lengths when it returns."""
    on_ai_cpu = call.plan.chip.is_before_a2
    try:
        stream.synchronize()
    except AclnnError as error:
        raise _runtime_error(error) if on_ai_cpu else error from None
    if not launch.lengths:
        raise AclnnError(Status.ACLNN_ERR_RUNTIME_ERROR, "the launch was dropped, or another thread took its fault")
    for slot, length in launch.lengths.items():
        out, shape = tensors[call.tensor_handles[slot]], (length,)
        out.spec = out.spec._replace(shape=shape, storage_shape=shape, strides=out.spec.strides if on_ai_cpu else (1,))


def _runtime_error(error: AclnnError) -> AclnnError:
    return AclnnError(Status.ACLNN_ERR_RUNTIME_ERROR, f"{error.reason} (runtime status {error.status})")
