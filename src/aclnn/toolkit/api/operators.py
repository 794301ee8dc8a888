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
from aclnn.runtime.program import Program, plan_program
from aclnn.runtime.sanitizing import SANITIZING
from aclnn.toolkit.api.descriptors import DTYPES, tensors
from aclnn.toolkit.api.executors import PlannedCall, executors
from aclnn.toolkit.declaration import Api, CFunction
from aclnn.toolkit.messages import Level, log, log_level
from aclnn.toolkit.pointers import store_pointer, store_uint64

if SANITIZING:
    from aclnn.runtime.sanitizer import device_work

_LARGEST_WORKSPACE = 2**64 - 1


def _tensor_argument(param: Param, handle: int) -> Spec | None:
    if not handle:
        return None
    try:
        spec = tensors[handle].spec
    except AclnnError as error:
        raise invalid(f"{param.name}: {error.reason}") from None
    return param.as_on_a_card(spec)


_FROM_C: dict[ParamKind, Callable[[Param, Any], Any]] = {
    ParamKind.TENSOR: _tensor_argument,
    ParamKind.DTYPE: lambda param, number: DTYPES.get(number, DType.DT_UNDEFINED),
    ParamKind.BOOL: lambda param, value: bool(value),
    ParamKind.INT32: lambda param, value: value,
    ParamKind.INT64: lambda param, value: value,
}
"""From what C passes for each kind of parameter to what `plan_program` takes."""


def phases(operator: Operator) -> tuple[CFunction, CFunction]:
    api = Api(f"aclnnop/{operator.header}", (f"opapi_{operator.library}", "opapi"))
    params = "".join(f"{'const ' * param.is_const}{param.kind.value} {param.name}, " for param in operator.params)
    name = f"aclnnStatus aclnn{operator.name}"
    first = f"{name}GetWorkspaceSize({params}uint64_t* workspaceSize, aclOpExecutor** executor)"
    second = f"{name}(void* workspace, uint64_t workspaceSize, aclOpExecutor* executor, aclrtStream stream)"
    return CFunction(first, api, _planner(operator), operator.summary), CFunction(second, api, partial(_run, operator))


def _planner(operator: Operator) -> Callable[..., None]:
    converters = [(place, _FROM_C[param.kind], param) for place, param in enumerate(operator.params)]
    tensor_places = [operator.params.index(param) for param in operator.tensors]

    def plan(*given: Any) -> None:
        workspace_size, executor = given[-2:]
        if not (workspace_size and executor):
            raise AclnnError(Status.ACLNN_ERR_PARAM_NULLPTR, "workspaceSize or executor is null")
        arguments = tuple([convert(param, given[place]) for place, convert, param in converters])
        program = plan_program(operator, process_chip(), arguments)
        if log_level() <= Level.WARNING:
            _log_plan(program)
        store_uint64(workspace_size, min(program.workspace_size, _LARGEST_WORKSPACE))
        store_pointer(executor, executors.add(PlannedCall(program, [given[place] for place in tensor_places])))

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
        stream.submit(job, is_small=program.is_small)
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
