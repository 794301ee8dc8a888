"""A kernel that is ready to run: compiled stages, and the numbers to call them with."""

import ctypes
import struct
from collections.abc import Callable, Sequence
from functools import cache

from aclnn.backends.builder import Module
from aclnn.backends.cpu import jit
from aclnn.backends.cpu.compact_loops import schedule_compaction
from aclnn.backends.cpu.map_loops import schedule_map
from aclnn.backends.cpu.pool import run_tasks
from aclnn.backends.cpu.reduce_schedule import schedule_reduction
from aclnn.backends.cpu.schedule import Form, Role, Schedule
from aclnn.backends.cpu.target import Target, host_target
from aclnn.backends.cpu.tile_loops import schedule_tiles
from aclnn.ir.kernels import CompactKernel, Kernel, MapKernel, ReduceKernel

_GUARD, _COUNT = Role.GUARD, Role.COUNT  # looking up an Enum member is slow
_STAGE = ctypes.CFUNCTYPE(ctypes.c_int64, ctypes.c_char_p, ctypes.c_char_p, ctypes.c_void_p, ctypes.c_void_p)


def _schedule(kernel: Kernel, target: Target) -> Schedule:
    if isinstance(kernel, ReduceKernel):
        return schedule_reduction(kernel)
    if isinstance(kernel, CompactKernel):
        return schedule_compaction(kernel)
    assert isinstance(kernel, MapKernel)
    return schedule_tiles(kernel, target) or schedule_map(kernel, target)


def _module(form: Form, target: Target) -> Module:
    module = Module(f'"min-legal-vector-width"="{target.register_bits}" "prefer-vector-width"="{target.register_bits}"')
    form.emit(module, target)
    return module


def kernel_source(kernel: Kernel, target: Target | None = None) -> str:
    target = target or host_target()
    return str(_module(_schedule(kernel, target).form, target))


@cache
def _compiled(form: Form) -> dict[str, tuple[int, Callable[..., int]]]:
    """Needs no bound: there are only so many dtypes and kinds of layout."""
    module = _module(form, host_target())
    return {name: (address, _STAGE(address)) for name, address in jit.load(str(module), module.function_names).items()}


class Launch:
    def __init__(self, kernel: Kernel, ends: tuple[int, ...]) -> None:
        """`ends` gives, for each slot, the bytes from the tensor's first element to the end of its span."""
        form, stages, scratch_bytes = _schedule(kernel, host_target())
        functions = _compiled(form)
        self.kernel = kernel
        self._stages = [
            (*functions[stage.function], stage.params.packed(ends), stage.tasks, stage.role) for stage in stages
        ]
        self._pack = struct.Struct(f"{len(ends)}Q").pack
        self._scratch_bytes = scratch_bytes

    def run(self, addresses: Sequence[int], allocate: Callable[[int], int] | None = None) -> int:
        """Gives a compaction's length, -1 if the guard found a bad index, and else 0.

        `allocate` gives the target's address once that length is known.
        """
        packed, length = self._pack(*addresses), 0
        scratch = (ctypes.c_char * (1 << self._scratch_bytes.bit_length()))() if self._scratch_bytes else None
        for address, function, params, tasks, role in self._stages:
            result = (
                function(packed, params, scratch, None)
                if tasks == 1
                else run_tasks(address, packed, params, scratch, tasks)
            )
            if role is _GUARD and result:
                return -1
            if role is _COUNT:
                length = result
                if allocate:
                    slot = self.kernel.target.slot
                    packed = self._pack(*addresses[:slot], allocate(length), *addresses[slot + 1 :])
        return length
