"""A program that is ready to run: compiled stages, and the numbers to call them with."""

import ctypes
import struct
import sys
from collections.abc import Callable, Sequence
from functools import cache
from typing import Any

import numpy as np

from aclnn.backends.builder import Module
from aclnn.backends.cpu import jit
from aclnn.backends.cpu.compact_loops import schedule_compaction
from aclnn.backends.cpu.counting import schedule_guard
from aclnn.backends.cpu.library import LibraryPass
from aclnn.backends.cpu.map_loops import schedule_map
from aclnn.backends.cpu.pool import native_code, run_tasks
from aclnn.backends.cpu.product_loops import schedule_product
from aclnn.backends.cpu.reduce_schedule import schedule_reduction
from aclnn.backends.cpu.row_loops import schedule_rows
from aclnn.backends.cpu.scan_loops import schedule_scan
from aclnn.backends.cpu.scatter_loops import schedule_scatter
from aclnn.backends.cpu.schedule import Form, Schedule
from aclnn.backends.cpu.target import Target, host_target
from aclnn.backends.cpu.tile_loops import schedule_tiles
from aclnn.ir import kernels
from aclnn.ir.kernels import CompactKernel, Kernel, LibraryCall
from aclnn.ir.program import Program

_STAGE = ctypes.CFUNCTYPE(ctypes.c_int64, ctypes.c_char_p, ctypes.c_char_p, ctypes.c_void_p, ctypes.c_void_p)

_SCHEDULERS: dict[type, Callable[[Any, Target], Schedule]] = {
    kernels.GuardKernel: schedule_guard,
    kernels.MapKernel: lambda kernel, target: schedule_tiles(kernel, target) or schedule_map(kernel, target),
    kernels.ScatterKernel: schedule_scatter,
    kernels.CompactKernel: schedule_compaction,
    kernels.ReduceKernel: schedule_reduction,
    kernels.ScanKernel: schedule_scan,
    kernels.RowKernel: schedule_rows,
    kernels.ProductKernel: schedule_product,
}


def _module(form: Form, target: Target) -> Module:
    module = Module(f'"min-legal-vector-width"="{target.register_bits}" "prefer-vector-width"="{target.register_bits}"')
    form.emit(module, target)
    return module


def kernel_source(kernel: Kernel, target: Target | None = None) -> str:
    target = target or host_target()
    return str(_module(_SCHEDULERS[type(kernel)](kernel, target).form, target))


@cache
def _compiled(form: Form) -> dict[str, tuple[int, Callable[..., int]]]:
    """Needs no bound: there are only so many formulas, dtypes and kinds of layout."""
    module = _module(form, host_target())
    return {name: (address, _STAGE(address)) for name, address in jit.load(str(module), module.function_names).items()}


class _CompiledKernel:
    def __init__(self, kernel: Kernel) -> None:
        form, stages, self._scratch_bytes = _SCHEDULERS[type(kernel)](kernel, host_target())
        functions = _compiled(form)
        self._stages = [(*functions[name], params.packed(kernel.accesses), tasks) for name, params, tasks in stages]
        if any(tasks != 1 for _, _, tasks in stages):
            native_code()  # now, so that running needs no LLVM

    def simplified(self) -> Callable[[bytes], int]:
        """The quickest way to call it. Most kernels are one stage, and every layer shows in a small call."""
        if len(self._stages) > 1 or self._scratch_bytes:
            return self
        ((address, function, params, tasks),) = self._stages
        if tasks == 1:
            return lambda addresses: function(addresses, params, None, None)
        return lambda addresses: run_tasks(address, addresses, params, None, tasks)

    def __call__(self, addresses: bytes, between: Callable[[int], bytes] | None = None) -> int:
        """Gives what the first stage counted. `between` is told that, and gives the addresses for the others."""
        scratch = (ctypes.c_char * (1 << self._scratch_bytes.bit_length()))() if self._scratch_bytes else None
        counted = None
        for address, function, params, tasks in self._stages:
            if tasks == 1:
                result = function(addresses, params, scratch, None)
            else:
                result = run_tasks(address, addresses, params, scratch, tasks)
            if counted is None:
                counted = result
                if between:
                    addresses = between(result)
        return counted or 0


class CompiledProgram:
    def __init__(self, program: Program, tensors: int) -> None:
        self._guards = [_CompiledKernel(guard).simplified() for guard in program.guards]
        self._steps: list[Callable[..., int]] = [
            LibraryPass(step) if isinstance(step, LibraryCall) else _CompiledKernel(step).simplified()  # type: ignore[arg-type]
            for step in program.passes
        ]
        self._pack = struct.Struct(f"{tensors + len(program.own_slots)}Q").pack
        self._own_slots, self._arena_bytes = program.own_slots, program.arena_bytes
        compactions = (step for step in program.passes if isinstance(step, CompactKernel))
        self._shrinking = next((step.accesses[step.target.counter] for step in compactions), None)

    def run(self, addresses: Sequence[int], allocate: Callable[[int], int] | None = None) -> int:
        """Gives a compaction's length, `~n` if guard `n` found a bad index, and else 0.

        `allocate` gives the address of a compaction's target once its length is known.
        """
        if self._own_slots:
            arena = np.empty(min(self._arena_bytes + 64, sys.maxsize), np.uint8)  # more would be a ValueError
            start = arena.__array_interface__["data"][0] + 63 & -64
            addresses = [
                *addresses,
                *(start + own if isinstance(own, int) else _address(own) for own in self._own_slots),
            ]
        packed, length = self._pack(*addresses), 0
        for guard in self._guards:
            if guard(packed):
                return ~self._guards.index(guard)
        if allocate and self._shrinking:
            slot = self._shrinking.slot
            return self._steps[0](packed, lambda n: self._pack(*addresses[:slot], allocate(n), *addresses[slot + 1 :]))
        for step in self._steps:
            length = step(packed)
        return length


def _address(content: bytes) -> int:
    return int(np.frombuffer(content, np.uint8).__array_interface__["data"][0])
