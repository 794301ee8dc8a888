"""Runs LLVM on the IR that the back ends write."""

from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from functools import cache
from typing import Any

import llvmlite
import llvmlite.binding as llvm

from aclnn.backends import helpers
from aclnn.backends.machine import Machine

_OPTIMISATION = 2

# The loops are already vectorised and unrolled, so a few passes do all that is left. Combining instructions is the
# dearest, so it comes once, after the duplicates have gone.
_PASSES = ("sroa", "simplify_cfg", "loop_rotate", "new_gvn", "instruction_combine", "simplify_cfg")

if helpers.at_once > 1:
    # llvmlite has one lock for all calls. These two take nearly all the time, and touch only what they are given.
    for _function in (llvm.ffi.lib.LLVMPY_RunNewModulePassManager, llvm.ffi.lib.LLVMPY_TargetMachineEmitToMemory):
        _function._lock = nullcontext()


def identity(source: str, machine: Machine) -> bytes:
    """All that the compiled code depends on."""
    compiler = llvmlite.__version__, _OPTIMISATION, _PASSES
    return repr((compiler, machine.triple, machine.cpu, machine.features, source)).encode()


def object_code(source: str, machine: Machine) -> bytes:
    with _parsed(source, machine) as (module, target):
        return bytes(target.emit_object(_optimised(module, target)))


def assembly(source: str, machine: Machine) -> str:
    with _parsed(source, machine) as (module, target):
        return str(target.emit_assembly(_optimised(module, target)))


@contextmanager
def _parsed(source: str, machine: Machine) -> Iterator[tuple[Any, Any]]:
    """Not left to the garbage collector, which may free the context before its module, and crash."""
    with helpers.seat() as seat, llvm.create_context() as context, llvm.parse_assembly(source, context) as module:
        target = _target_machine(machine, seat)
        module.triple, module.data_layout = machine.triple, str(target.target_data)
        yield module, target


@cache
def _target_machine(machine: Machine, seat: int) -> Any:
    """Two threads must not use one at the same time."""
    llvm.initialize_all_targets()
    llvm.initialize_all_asmprinters()
    return llvm.Target.from_triple(machine.triple).create_target_machine(
        cpu=machine.cpu, features=machine.features, opt=_OPTIMISATION, reloc="pic", codemodel="small", jit=True
    )


def _optimised(module: Any, target: Any) -> Any:
    module.verify()
    passes = llvm.create_new_module_pass_manager()
    for name in _PASSES:
        getattr(passes, f"add_{name}_pass")()
    passes.run(module, llvm.create_pass_builder(target, llvm.create_pipeline_tuning_options(_OPTIMISATION)))
    return module
