"""Both phases of every operator, derived from its declaration."""

from collections.abc import Callable
from functools import partial
from typing import Any

from aclnn.core.dtypes import DType
from aclnn.core.spec import Spec
from aclnn.core.status import AclnnError, Status, invalid
from aclnn.ops.declaration import Operator, Param, ParamKind
from aclnn.runtime.contexts import DeviceStream, own_stream
from aclnn.runtime.device_launch import DeviceLaunch
from aclnn.runtime.devices import process_chip
from aclnn.runtime.handles import Handles
from aclnn.runtime.program import Program, plan_program
from aclnn.runtime.sanitizing import SANITIZING
from aclnn.toolkit.api.descriptors import DTYPES, int_arrays, scalars, tensor_lists, tensors
from aclnn.toolkit.api.executors import PlannedCall, executors
from aclnn.toolkit.declaration import CFunction, operator_api
from aclnn.toolkit.messages import Level, log, log_level
from aclnn.toolkit.pointers import store_pointer, store_uint64

if SANITIZING:
    from aclnn.runtime.sanitizer import device_work

_LARGEST_WORKSPACE = 2**64 - 1


def _tensor(param: Param, handle: int, handles: list[int]) -> Spec | None:
    if not handle:
        return None
    spec = tensors[handle].spec
    handles.append(handle)
    return param.as_on_a_card(spec)


def _looked_up(table: Handles[Any]) -> Callable[[Param, int, list[int]], Any]:
    return lambda param, handle, handles: table[handle] if handle else None


_FROM_C: dict[ParamKind, Callable[[Param, Any, list[int]], Any]] = {
    ParamKind.TENSOR: _tensor,
    ParamKind.TENSOR_LIST: lambda param, handle, handles: (
        tuple([_tensor(param, member, handles) for member in tensor_lists[handle]]) if handle else None
    ),
    ParamKind.SCALAR: _looked_up(scalars),
    ParamKind.INT_ARRAY: _looked_up(int_arrays),
    ParamKind.STRING: lambda param, text, handles: text if text is None else text.decode(errors="replace"),
    ParamKind.DTYPE: lambda param, number, handles: DTYPES.get(number, DType.DT_UNDEFINED),
    ParamKind.BOOL: lambda param, value, handles: bool(value),
}
"""From what C passes to what `plan_program` takes, where they differ. Tensors add their handles, in order of slots."""


def phases(operator: Operator) -> tuple[CFunction, CFunction]:
    api = operator_api(operator.header, operator.library)
    params = "".join(f"{param.c_declaration}, " for param in operator.params)
    name = f"aclnnStatus aclnn{operator.name}"
    first = f"{name}GetWorkspaceSize({params}uint64_t* workspaceSize, aclOpExecutor** executor)"
    second = f"{name}(void* workspace, uint64_t workspaceSize, aclOpExecutor* executor, aclrtStream stream)"
    return CFunction(first, api, _planner(operator), operator.summary), CFunction(second, api, partial(_run, operator))


def _planner(operator: Operator) -> Callable[..., None]:
    converters = [(place, _FROM_C[p.kind], p) for place, p in enumerate(operator.params) if p.kind in _FROM_C]

    def plan(*given: Any) -> None:
        *arguments, workspace_size, executor = given
        if not (workspace_size and executor):
            raise AclnnError(Status.ACLNN_ERR_PARAM_NULLPTR, "workspaceSize or executor is null")
        handles: list[int] = []
        for place, convert, param in converters:
            try:
                arguments[place] = convert(param, given[place], handles)
            except AclnnError as error:
                raise invalid(f"{param.name}: {error.reason}") from None
        program = plan_program(operator, process_chip(), tuple(arguments))
        for slot, spec in program.relabelled.items():
            tensors[handles[slot]].spec = spec
        if log_level() <= Level.WARNING:
            _log_plan(program)
        store_uint64(workspace_size, min(program.workspace_size, _LARGEST_WORKSPACE))
        store_pointer(executor, executors.add(PlannedCall(program, handles)))

    return plan


def _log_plan(program: Program) -> None:
    for warning in program.warnings:
        log(Level.WARNING, warning)
    kernels = ", ".join(f"{name} ({core.value})" for name, core in program.kernels) or "none"
    log(Level.INFO, f"{program.name} on {program.chip.name}: kernels {kernels}; workspace {program.workspace_size}")
    log(Level.DEBUG, f"{program.name}: steps {', '.join(program.steps) or 'none'}")


def _run(operator: Operator, workspace: int, workspace_size: int, executor: int, stream_handle: int) -> None:
    call = executors[executor]
    program = call.program
    if SANITIZING:
        device_work.check_phase_two(program, operator, workspace, workspace_size)
    lacks_workspace = workspace_size and not workspace
    if lacks_workspace or not call.is_repeatable:
        executors.remove(executor)
    if lacks_workspace:
        raise AclnnError(Status.ACLNN_ERR_PARAM_NULLPTR, f"workspace is null, but workspaceSize is {workspace_size}")
    if program.operator is not operator:
        raise invalid(f"the executor was made by {program.name}GetWorkspaceSize")
    if workspace_size < program.workspace_size and workspace_size != _LARGEST_WORKSPACE:
        raise invalid(f"the workspace has {workspace_size} bytes, but needs {program.workspace_size}")
    bases = call.addresses()
    launch = DeviceLaunch(program, bases, workspace)
    try:
        stream = own_stream(stream_handle)
        job = device_work.check_launch(launch, bases, workspace, stream) if SANITIZING else launch.run
        # ggml never waits for its weights' conversion, which a card is quick enough to have finished.
        stream.submit(job, is_small=program.is_small or bool(program.relabelled))
    except AclnnError as error:
        raise _runtime_error(error) from None
    if program.shrinking_slot is not None:
        _shrink_output(call, program.shrinking_slot, launch, stream)


def _shrink_output(call: PlannedCall, slot: int, launch: DeviceLaunch, stream: DeviceStream) -> None:
    """As on a card, phase 2 waits, so that the descriptor has its length when it returns."""
    on_ai_cpu = call.program.chip.is_before_a2
    try:
        stream.synchronize()
    except AclnnError as error:
        raise _runtime_error(error) if on_ai_cpu else error from None
    if launch.length is None:
        raise AclnnError(Status.ACLNN_ERR_RUNTIME_ERROR, "the launch was dropped, or another thread took its fault")
    out, shape = tensors[call.tensor_handles[slot]], (launch.length,)
    out.spec = out.spec._replace(shape=shape, storage_shape=shape, strides=out.spec.strides if on_ai_cpu else (1,))


def _runtime_error(error: AclnnError) -> AclnnError:
    return AclnnError(Status.ACLNN_ERR_RUNTIME_ERROR, f"{error.reason} (runtime status {error.status})")
