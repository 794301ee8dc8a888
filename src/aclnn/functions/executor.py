"""A planned call, bound to its tensors."""

from collections.abc import Sequence
from typing import Any

from aclnn.core.status import AclnnError, invalid
from aclnn.core.tensor import Memory, Tensor, memory_of
from aclnn.device.commands import Run
from aclnn.device.stream import Stream, perform
from aclnn.level0.steps import Core
from aclnn.observers.sanitizing import report_short_workspace
from aclnn.plans.gpu import GpuRun, runner_for
from aclnn.plans.launch import Launch
from aclnn.plans.plan import Plan


def _workspace_memory(workspace: Any) -> Memory:
    """No kernel uses it, so it may be on any device."""
    if getattr(workspace, "is_cuda", False):
        return Memory(workspace.data_ptr(), workspace.nbytes, True, workspace)
    if interface := getattr(workspace, "__cuda_array_interface__", None):
        return Memory(interface["data"][0], workspace.nbytes, True, workspace)
    return memory_of(workspace)


class Executor:
    """What `plan` returns. It keeps its tensors alive, and may be run any number of times."""

    def __init__(self, plan: Plan, tensors: Sequence[Tensor]) -> None:
        self._plan, self._tensors = plan, tuple(tensors)
        runner = runner_for(plan, [tensor._memory for tensor in self._tensors])
        self._gpu = runner if isinstance(runner, GpuRun) else None
        self._launch: Launch | None = None  # made by the first run, since a meta tensor has no address

    @property
    def workspace_size(self) -> int:
        """The bytes that a card would ask for its intermediates."""
        return self._plan.workspace_size

    @property
    def steps(self) -> list[str]:
        """The operator's own level-0 calls, including those that had nothing to do."""
        return list(self._plan.steps)

    @property
    def kernels(self) -> list[tuple[str, str]]:
        """The compute kernels that a card would launch, each with its core: AICORE, AICPU or UNKNOWN."""
        return [(name, core.value) for name, core in self._plan.kernels]

    @property
    def outputs(self) -> tuple[Tensor, ...]:
        """The output tensors. A length that depends on the data shows here, when `out` was given as an array."""
        params = self._plan.params
        return tuple(tensor for param, tensor in zip(params, self._tensors, strict=True) if param.is_output)

    def source(self, target: str = "cpu") -> list[str]:
        """The code of each fused kernel: LLVM IR for "cpu", and PTX for "cuda", which needs no GPU."""
        if target == "cpu":
            from aclnn.backends.cpu.compiled import kernel_source

            return [kernel_source(kernel) for kernel in self._plan.generated]
        if target != "cuda":
            raise invalid(f"there is no back end {target!r}; there are 'cpu' and 'cuda'")
        from aclnn.backends.cuda import ptx
        from aclnn.backends.cuda.target import DEFAULT_GPU

        gpu = self._gpu.device.gpu if self._gpu else DEFAULT_GPU
        steps = filter(ptx.is_generated, self._plan.gpu_program.passes)
        return [ptx.form_ptx(ptx.schedule(step).form, gpu) for step in steps]

    def run(self, workspace: Any = None, stream: Stream | None = None) -> None:
        """Phase 2. Without a stream it returns when done; with one, a fault is raised by the next synchronize."""
        if stream is not None and not isinstance(stream, Stream):
            raise TypeError(f"stream must be an aclnn.Stream, not {type(stream).__name__}")
        room = None if workspace is None else self._check_workspace(workspace, stream)
        launch = self._launch or self._make_launch()
        for slot in self._plan.written_slots:
            launch.memories[slot].note_written()
        command = Run(launch, room if self._plan.workspace_size else None)
        try:
            if stream is None:
                return perform(command)
            launch.require_valid()  # what is known to be wrong now is raised now
            stream.submit(command)
            if self._plan.shrinking:
                stream.synchronize()  # as on a card: the lengths must be known when phase 2 returns
        finally:  # the fault may be an earlier launch's
            for slot, spec in launch.shrunk.items():
                self._tensors[slot]._spec = spec

    def _make_launch(self) -> Launch:
        plan, memories = self._plan, []
        for name, tensor in zip(plan.names, self._tensors, strict=True):
            try:
                memories.append(tensor._require_memory())
            except AclnnError as error:
                raise invalid(f"{plan.name}: {name}: {error.reason}") from None
        addresses = [memory.address + spec.offset_bytes for memory, spec in zip(memories, plan.specs, strict=True)]
        self._launch = Launch(plan, addresses, self._gpu, memories)
        return self._launch

    def _check_workspace(self, workspace: Any, stream: Stream | None) -> Memory:
        memory = _workspace_memory(workspace)
        if memory.size < self.workspace_size:
            report_short_workspace(self._plan, memory, is_on_stream=stream is not None)
            raise invalid(f"{self._plan.name}: the workspace has {memory.size} bytes, but needs {self.workspace_size}")
        if self.workspace_size and not memory.writable:
            raise invalid(f"{self._plan.name}: the workspace is read-only")
        return memory

    def __repr__(self) -> str:
        plan = self._plan
        on_cpu = [name for name, core in plan.kernels if core is Core.AICPU]
        rows = {
            "steps": " -> ".join(plan.steps) or "none",
            "kernels": ", ".join(f"{name} ({core})" for name, core in self.kernels) or "none",
            "AI CPU fallbacks": f"{', '.join(on_cpu)} (slow on a card)" if on_cpu else "none",
            "workspace": f"{plan.workspace_size} bytes",
        }
        return "\n".join([f"{plan.name} on {plan.chip.name}", *(f"  {k + ':':18}{v}" for k, v in rows.items())])
