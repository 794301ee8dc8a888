"""A planned call, bound to its tensors."""

from collections.abc import Sequence
from functools import partial
from typing import Any

from aclnn.core.status import AclnnError, invalid
from aclnn.core.tensor import Memory, Tensor, memory_of
from aclnn.device.stream import Stream
from aclnn.level0.steps import Core
from aclnn.observers.sanitizing import SANITIZING
from aclnn.plans.gpu import GpuRun, runner_for
from aclnn.plans.plan import Plan

if SANITIZING:
    from aclnn.observers.sanitizer.python_work import WatchedRuns, watch_tensors

    watch_tensors()


class Executor:
    """What `plan` returns. It keeps its tensors alive, and may be run any number of times."""

    def __init__(self, plan: Plan, tensors: Sequence[Tensor]) -> None:
        self._plan, self._tensors = plan, tuple(tensors)
        self._runner = runner_for(plan, [tensor._memory for tensor in self._tensors])
        self._watched = WatchedRuns(plan, self._tensors) if SANITIZING else None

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
        """The output tensors. This is where MaskedSelect's length shows when `out` was given as an array."""
        params = self._plan.params
        return tuple(tensor for param, tensor in zip(params, self._tensors, strict=True) if param.is_output)

    def source(self, target: str = "cpu") -> list[str]:
        """The code of each fused kernel: LLVM IR for "cpu", and PTX for "cuda", which needs no GPU."""
        if target == "cpu":
            from aclnn.backends.cpu.compiled import kernel_source

            return [kernel_source(kernel) for kernel in self._plan.fused]
        if target != "cuda":
            raise invalid(f"there is no back end {target!r}; there are 'cpu' and 'cuda'")
        from aclnn.backends.cuda import ptx
        from aclnn.backends.cuda.target import DEFAULT_GPU

        gpu = self._runner.device.gpu if isinstance(self._runner, GpuRun) else DEFAULT_GPU
        try:
            return [ptx.form_ptx(ptx.schedule(step).form, gpu) for step in self._plan.gpu_program.passes]
        except AclnnError as error:
            raise error.reworded(f"{self._plan.name}: {error.reason}.") from None

    def run(self, workspace: Any = None, stream: Stream | None = None) -> None:
        """Phase 2. Without a stream it returns when done; with one, a fault is raised by the next synchronize."""
        if stream is not None and not isinstance(stream, Stream):
            raise TypeError(f"stream must be an aclnn.Stream, not {type(stream).__name__}")
        memory = None if workspace is None else self._check_workspace(workspace)
        for slot in self._plan.written_slots:
            if written := self._tensors[slot]._memory:
                written.note_written()
        # The caller's CUDA stream is the current one of this thread, not of a stream's own.
        run_now = partial(self._run_now, self._runner.stream()) if isinstance(self._runner, GpuRun) else self._run_now
        if stream is None:
            if self._watched:
                self._watched.check(run_now, memory, None)
            return run_now()
        self._addresses()  # what is known to be wrong now is raised now
        job = self._watched.check(run_now, memory, stream._timeline) if self._watched else run_now
        stream._queue.submit(job, may_run_inline=self._plan.is_small)
        if self._plan.shrinking_slot is not None:
            stream.synchronize()  # as on a card: the length must be known when phase 2 returns

    def _run_now(self, cuda_stream: int | None = None) -> None:
        if isinstance(self._runner, GpuRun):
            length = self._runner.run_on(cuda_stream, self._addresses(), may_alias=True, waits=True)
        else:
            length = self._plan.run(self._addresses())
        slot = self._plan.shrinking_slot
        if slot is not None:
            self._tensors[slot]._spec = self._plan.specs[slot]._replace(shape=(length,), storage_shape=(length,))

    def _addresses(self) -> list[int]:
        addresses = []
        for name, tensor, spec in zip(self._plan.names, self._tensors, self._plan.specs, strict=True):
            try:
                addresses.append(tensor._require_memory().address + spec.offset_bytes)
            except AclnnError as error:
                raise invalid(f"{self._plan.name}: {name}: {error.reason}") from None
        return addresses

    def _check_workspace(self, workspace: Any) -> Memory:
        is_on_gpu = getattr(workspace, "is_cuda", False) or hasattr(workspace, "__cuda_array_interface__")
        memory = Memory(0, workspace.nbytes, True, None) if is_on_gpu else memory_of(workspace)  # no kernel uses it
        if self._watched:
            self._watched.check_workspace_size(memory)
        if memory.size < self.workspace_size:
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
