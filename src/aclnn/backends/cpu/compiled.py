"""A program that is ready to run: compiled stages, and the numbers to call them with."""

import ctypes
import os
import struct
import sys
import threading
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from functools import lru_cache, partial
from itertools import pairwise
from typing import Any, NamedTuple

from aclnn.backends import helpers
from aclnn.backends.builder import Module
from aclnn.backends.cpu import jit, routines, slabs
from aclnn.backends.cpu.compact_loops import schedule_compaction
from aclnn.backends.cpu.counting import schedule_guard
from aclnn.backends.cpu.library import run_routine
from aclnn.backends.cpu.map_loops import schedule_map
from aclnn.backends.cpu.panels.schedule import schedule_panels
from aclnn.backends.cpu.pool import native_code, run_tasks
from aclnn.backends.cpu.product_loops import schedule_product
from aclnn.backends.cpu.reduce_schedule import schedule_reduction
from aclnn.backends.cpu.rooms import Rooms
from aclnn.backends.cpu.row_loops import schedule_rows
from aclnn.backends.cpu.scan_loops import schedule_scan
from aclnn.backends.cpu.scatter_loops import schedule_scatter
from aclnn.backends.cpu.schedule import STREAM_FROM_BYTES, Form, Schedule
from aclnn.backends.cpu.target import Target, host_target
from aclnn.backends.cpu.tile_loops import schedule_tiles
from aclnn.backends.cpu.tuned.schedules import schedule_tuned
from aclnn.ir import kernels
from aclnn.ir.kernels import LibraryCall, Pass
from aclnn.ir.overwrites import copied_slots
from aclnn.ir.program import Place, Program

STAGE = ctypes.CFUNCTYPE(ctypes.c_int64, ctypes.c_char_p, ctypes.c_char_p, ctypes.c_void_p, ctypes.c_void_p)
arenas = Rooms()

_SCHEDULERS: dict[type, Callable[[Any, Target], Schedule]] = {
    kernels.GuardKernel: schedule_guard,
    kernels.MapKernel: lambda kernel, target: schedule_tiles(kernel, target) or schedule_map(kernel, target),
    kernels.ScatterKernel: schedule_scatter,
    kernels.CompactKernel: schedule_compaction,
    kernels.ReduceKernel: schedule_reduction,
    kernels.ScanKernel: schedule_scan,
    kernels.RowKernel: schedule_rows,
    kernels.ProductKernel: schedule_product,
    kernels.PanelKernel: schedule_panels,
    kernels.TunedPass: schedule_tuned,
}


def _module(form: Form, target: Target) -> Module:
    module = Module(f'"min-legal-vector-width"="{target.register_bits}" "prefer-vector-width"="{target.register_bits}"')
    form.emit(module, target)
    return module


def kernel_source(kernel: Pass, target: Target | None = None) -> str:
    target = target or host_target()
    module = _module(_SCHEDULERS[type(kernel)](kernel, target).form, target)
    while lacked := routines.lacked_by(module):
        lacked[0].emit(module, target)
    return str(module)


_Functions = dict[str, tuple[int, Callable[..., int]]]
_forms: dict[tuple[Form, Target], _Functions] = {}
"""Needs no bound: there are only so many formulas, dtypes and kinds of layout."""
_under_way: "dict[Form, threading.RLock]" = {}
os.register_at_fork(after_in_child=_under_way.clear)


def _compiled(form: Form, target: Target) -> _Functions:
    if (functions := _forms.get(key := (form, target))) is None:
        with _under_way.setdefault(form, threading.RLock()) if helpers.at_once else nullcontext():
            functions = _forms.get(key) or _forms.setdefault(key, _load(form, target))
        _under_way.pop(form, None)
    return functions


def _load(form: Form, target: Target) -> _Functions:
    module = _module(form, target)
    imports = {each.name: _compiled(each, target)[each.name][0] for each in routines.lacked_by(module)}
    loaded = jit.load(str(module), module.function_names, imports)
    return {name: (address, STAGE(address)) for name, address in loaded.items()}


_Stage = tuple[int, Callable[..., int], bytes, int]  # its code as an address and as a function, its params, its tasks
_Call = tuple[Callable[..., int], Any, Any, Any]
"""A function, and what it takes after the addresses. It is plain data, so that a template can make one."""


def _schedule(each: Pass) -> Schedule | None:
    return None if isinstance(each, LibraryCall) else _SCHEDULERS[type(each)](each, host_target())


def _compile_pass(each: Pass, schedule: Schedule | None = None) -> _Call:
    if isinstance(each, LibraryCall):
        return run_routine, each.routine, each.accesses, None
    form, scheduled, scratch_bytes, is_private = schedule or _SCHEDULERS[type(each)](each, host_target())
    functions = _compiled(form, host_target())
    stages = tuple((*functions[name], params.packed(each.accesses), tasks) for name, params, tasks in scheduled)
    if is_private or any(tasks != 1 for _, _, tasks in scheduled):
        native_code()  # now, so that running needs no LLVM
    if is_private:
        return run_with_private_scratch, stages[0], scratch_bytes, None
    if len(stages) > 1 or scratch_bytes:
        return run_stages, stages, scratch_bytes, None
    # Most kernels are one stage, and every layer shows in a small call.
    ((address, function, block, tasks),) = stages
    return (function, block, None, None) if tasks == 1 else (run_shared, address, block, tasks)


def _compile_among(program: Program, tensors: int) -> tuple[_Call, ...]:
    """A scatter first copies its table to its result, which in place is the table itself."""
    passes, target, schedules = program.passes, host_target(), [*map(_schedule, program.passes)]
    are_slabs: dict[int, bool] = {}  # by the number of each map that comes before a scatter
    for number, (fill, scatter) in enumerate(pairwise(passes)):
        if isinstance(fill, kernels.MapKernel) and isinstance(scatter, kernels.ScatterKernel):
            scattering = None if program.shrinking else schedules[number + 1]  # those go by their passes' numbers
            by_slabs = scattering and slabs.schedule_fill(fill, scatter, scattering, target)
            are_slabs[number] = bool(by_slabs)
            # A table that is needed next is worth a larger share of the caches.
            schedules[number] = (
                by_slabs or schedule_tiles(fill, target) or schedule_map(fill, target, 2 * STREAM_FROM_BYTES)
            )
    for later in schedules[1:] if helpers.at_once else ():
        if later and (later.form, target) not in _forms:
            helpers.begin(_compiled, later.form, target)
    calls = [*map(_compile_pass, passes, schedules)]
    for number in reversed(are_slabs):
        copied = copied_slots(passes[number])
        slots = copied if copied and max(copied) < tensors else ()
        if are_slabs[number]:
            (_, *filling, tasks), (_, *scattering_call, _) = calls[number], calls.pop(number + 1)
            stage, _ = _compiled(slabs.fill_and_scatter, target)[slabs.fill_and_scatter.name]
            calls[number] = run_shared, stage, slabs.joined(*filling, *scattering_call, *slots), tasks
        elif slots:
            calls[number] = _run_unless_in_place, calls[number], *slots
    return tuple(calls)


def _run_unless_in_place(addresses: bytes, copy: _Call, target: int, source: int) -> int:
    words = memoryview(addresses).cast("Q")
    return 0 if words[target] == words[source] else copy[0](addresses, *copy[1:])


def run_shared(addresses: bytes, stage: int, params: bytes, tasks: int) -> int:
    return run_tasks(stage, addresses, params, None, tasks)


def run_with_private_scratch(addresses: bytes, stage: _Stage, scratch_bytes: int, unused: None) -> int:
    return run_tasks(stage[0], addresses, stage[2], None, stage[3], scratch_bytes)


def run_stages(
    addresses: bytes, stages: tuple[_Stage, ...], scratch_bytes: int, between: Callable[[int], bytes] | None
) -> int:
    """Gives what the first stage counted. `between` is told that, and gives the addresses for the others."""
    scratch = (ctypes.c_char * (1 << scratch_bytes.bit_length()))() if scratch_bytes else None
    counted = None
    for address, function, params, tasks in stages:
        if tasks == 1:
            result = function(addresses, params, scratch, None)
        else:
            result = run_tasks(address, addresses, params, scratch, tasks)
        if counted is None:
            counted = result
            if between:
                addresses = between(result)
    return counted or 0


class CompiledProgram(NamedTuple):
    guards: tuple[_Call, ...]
    passes: tuple[_Call, ...]
    pack: Callable[..., bytes]  # the addresses of all slots
    own_slots: tuple[bytes | int, ...]
    arena_bytes: int
    shrinking: dict[int, int]  # as the program's

    def run(self, addresses: Sequence[int], place: Place | None = None) -> int | None:
        """Gives the number of a guard that found a bad index. Without `place`, no tensor may shrink."""
        if not self.own_slots:
            return self._run(addresses, place)
        arena = arenas.borrow(self.arena_bytes)
        own_slots = [arena.address + own if isinstance(own, int) else address_of(own) for own in self.own_slots]
        guard = self._run([*addresses, *own_slots], place)
        arenas.give_back(arena)
        return guard

    def bound(self, addresses: Sequence[int]) -> list[Callable[[], object]] | None:
        """Its passes as calls that take nothing, if a run is no more than those."""
        if self.guards or self.own_slots or self.shrinking:
            return None
        packed = self.pack(*addresses)
        return [partial(function, packed, *rest) for function, *rest in self.passes]

    def _run(self, addresses: Sequence[int], place: Place | None) -> int | None:
        guards, passes, pack, _, _, shrinking = self
        packed = pack(*addresses)
        for guard in guards:
            if guard[0](packed, *guard[1:]):
                return guards.index(guard)
        if place is None:
            for function, first, second, third in passes:
                function(packed, first, second, third)
            return None

        for number, (function, first, second, third) in enumerate(passes):
            if number in shrinking:
                third = partial(_placed, pack, addresses, place, shrinking[number])
            function(packed, first, second, third)
        return None


def _placed(pack: Callable[..., bytes], addresses: Sequence[int], place: Place, slot: int, count: int) -> bytes:
    return pack(*addresses[:slot], place(slot, count), *addresses[slot + 1 :])


def compile_program(program: Program, tensors: int) -> CompiledProgram:
    can_run = program.arena_bytes < sys.maxsize  # else its numbers fit no word, and the run will find no memory
    return CompiledProgram(
        tuple(map(_compile_pass, program.guards)),
        _compile_among(program, tensors) if can_run else (),
        _address_packer(tensors + len(program.own_slots)),
        program.own_slots,
        program.arena_bytes,
        program.shrinking,
    )


@lru_cache(maxsize=256)
def _address_packer(slots: int) -> Callable[..., bytes]:
    return struct.Struct(f"{slots}Q").pack


def address_of(content: bytes) -> int:
    return ctypes.c_void_p.from_buffer(ctypes.c_char_p(content)).value or 0
