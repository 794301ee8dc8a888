"""A planned call, bound to its tensors."""

from collections.abc import Sequence
from typing import Any

from aclnn.core.status import AclnnError, invalid
from aclnn.core.tensor import Memory, Tensor, memory_of
from aclnn.level0.composer import Core
from aclnn.runtime.program import Program
from aclnn.runtime.sanitizing import SANITIZING
from aclnn.runtime.stream import Stream

if SANITIZING:
    from aclnn.runtime.sanitizer.python_work import WatchedRuns, watch_tensors

    watch_tensors()


class Executor:
    """What `plan` returns. It keeps its tensors alive, and may be run any number of times."""

    def __init__(self, program: Program, tensors: Sequence[Tensor]) -> None:
        self._program, self._tensors = program, tuple(tensors)
        self._watched = WatchedRuns(program, self._tensors) if SANITIZING else None

    @property
    def workspace_size(self) -> int:
        """The bytes that a card would ask for its intermediates."""
        return self._program.workspace_size

    @property
    def steps(self) -> list[str]:
        """The operator's own level-0 calls, including those that had nothing to do."""
        return list(self._program.steps)

    @property
    def kernels(self) -> list[tuple[str, str]]:
        """The compute kernels that a card would launch, each with its core: AICORE, AICPU or UNKNOWN."""
        return [(name, core.value) for name, core in self._program.kernels]

    @property
    def outputs(self) -> tuple[Tensor, ...]:
        """The output tensors. This is where MaskedSelect's length shows when `out` was given as an array."""
        params = self._program.params
        return tuple(tensor for param, tensor in zip(params, self._tensors, strict=True) if param.is_output)

    def source(self, target: str = "cpu") -> list[str]:
        """The LLVM IR of each fused kernel."""
        if target != "cpu":
            raise invalid(f"there is no back end {target!r}; the only one is 'cpu'")
        from aclnn.backends.cpu.launch import kernel_source

        return [kernel_source(kernel) for kernel in self._program.fused]

    def run(self, workspace: Any = None, stream: Stream | None = None) -> None:
        """Phase 2. Without a stream it returns when done; with one, a fault is raised by the next synchronize."""
        if stream is not None and not isinstance(stream, Stream):
            raise TypeError(f"stream must be an aclnn.Stream, not {type(stream).__name__}")
        memory = None if workspace is None else self._check_workspace(workspace)
        for slot in self._program.written_slots:
            if written := self._tensors[slot]._memory:
                written.note_written()
        if stream is None:
            if self._watched:
                self._watched.check(self._run_now, memory, None)
            return self._run_now()
        self._addresses()  # what is known to be wrong now is raised now
        job = self._watched.check(self._run_now, memory, stream._timeline) if self._watched else self._run_now
        stream._queue.submit(job, may_run_inline=self._program.is_small)
        if self._program.shrinking_slot is not None:
            stream.synchronize()  # as on a card: the length must be known when phase 2 returns

    def _run_now(self) -> None:
        length = self._program.run(self._addresses())
        slot = self._program.shrinking_slot
        if slot is not None:
            self._tensors[slot]._spec = self._program.specs[slot]._replace(shape=(length,), storage_shape=(length,))

    def _addresses(self) -> list[int]:
        addresses = []
        for name, tensor, spec in zip(self._program.names, self._tensors, self._program.specs, strict=True):
            try:
                addresses.append(tensor._require_memory().address + spec.offset_bytes)
            except AclnnError as error:
                raise invalid(f"{self._program.name}: {name}: {error.reason}") from None
        return addresses

    def _check_workspace(self, workspace: Any) -> Memory:
        memory = memory_of(workspace)
        if self._watched:
            self._watched.check_workspace_size(memory)
        if memory.size < self.workspace_size:
            raise invalid(
                f"{self._program.name}: the workspace has {memory.size} bytes, but needs {self.workspace_size}"
            )
        if self.workspace_size and not memory.writable:
            raise invalid(f"{self._program.name}: the workspace is read-only")
        return memory

    def __repr__(self) -> str:
        program = self._program
        on_cpu = [name for name, core in program.kernels if core is Core.AICPU]
        rows = {
            "steps": " -> ".join(program.steps) or "none",
            "kernels": ", ".join(f"{name} ({core})" for name, core in self.kernels) or "none",
            "AI CPU fallbacks": f"{', '.join(on_cpu)} (slow on a card)" if on_cpu else "none",
            "workspace": f"{program.workspace_size} bytes",
        }
        return "\n".join([f"{program.name} on {program.chip.name}", *(f"  {k + ':':18}{v}" for k, v in rows.items())])
