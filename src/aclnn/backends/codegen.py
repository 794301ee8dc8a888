"""Runs LLVM on the IR that the back ends write."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

import llvmlite
import llvmlite.binding as llvm

from aclnn.backends.machine import Machine
from aclnn.core.undisturbed import undisturbed

_OPTIMISATION = 2

# The loops are already vectorised and unrolled, so a few passes do all that is left. Combining instructions is the
# dearest, so it comes once, after the duplicates have gone.
_PASSES = ("sroa", "simplify_cfg", "loop_rotate", "new_gvn", "instruction_combine", "simplify_cfg")


def identity(source: str, machine: Machine) -> bytes:
    """All that the compiled code depends on."""
    compiler = llvmlite.__version__, _OPTIMISATION, _PASSES
    return repr((compiler, machine.triple, machine.cpu, machine.features, source)).encode()


def object_code(source: str, machine: Machine) -> bytes:
    with _parsed(source) as module:
        return bytes(_target_machine(machine).emit_object(_optimised(module, machine)))


def assembly(source: str, machine: Machine) -> str:
    with _parsed(source) as module:
        return str(_target_machine(machine).emit_assembly(_optimised(module, machine)))


@contextmanager
def _parsed(source: str) -> Iterator[Any]:
    """Not left to the garbage collector, which may free the context before its module, and crash."""
    with undisturbed(), llvm.create_context() as context, llvm.parse_assembly(source, context) as module:
        yield module


@cache
def _target_machine(machine: Machine) -> Any:
    llvm.initialize_all_targets()
    llvm.initialize_all_asmprinters()
    return llvm.Target.from_triple(machine.triple).create_target_machine(
        cpu=machine.cpu, features=machine.features, opt=_OPTIMISATION, reloc="pic", codemodel="small", jit=True
    )


def _optimised(module: Any, machine: Machine) -> Any:
    target = _target_machine(machine)
    module.triple, module.data_layout = machine.triple, str(target.target_data)
    module.verify()
    passes = llvm.create_new_module_pass_manager()
    for name in _PASSES:
        getattr(passes, f"add_{name}_pass")()
    passes.run(module, llvm.create_pass_builder(target, llvm.create_pipeline_tuning_options(_OPTIMISATION)))
    return module
