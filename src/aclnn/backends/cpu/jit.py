"""Compiles LLVM IR and loads it into this process."""

import ctypes
from collections.abc import Callable, Iterable, Mapping
from functools import cache
from itertools import count
from typing import Any

import llvmlite
import llvmlite.binding as llvm

from aclnn.backends.cpu import disk_cache
from aclnn.backends.cpu.target import Target, host_target
from aclnn.backends.cpu.threads import llvm_lock

_OPTIMISATION = 2

_library_numbers = count()


@cache
def _machine(target: Target) -> Any:
    llvm.initialize_all_targets()
    llvm.initialize_all_asmprinters()
    return llvm.Target.from_triple(target.triple).create_target_machine(
        cpu=target.cpu, features=target.features, opt=_OPTIMISATION, reloc="pic", codemodel="small", jit=True
    )


@cache
def linker() -> Any:
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    engine = llvm.create_lljit_compiler(use_jit_link=True)
    # Workers may still be inside loaded code while the interpreter shuts down, so it is never unloaded.
    ctypes.pythonapi.Py_IncRef(ctypes.py_object(engine))
    return engine


def _optimised(source: str, target: Target) -> Any:
    machine = _machine(target)
    module = llvm.parse_assembly(source, llvm.create_context())
    module.triple, module.data_layout = target.triple, str(machine.target_data)
    module.verify()
    # The loops are already vectorised and unrolled, so a few passes do all that is left, and quickly.
    passes = llvm.create_new_module_pass_manager()
    passes.add_sroa_pass()
    passes.add_instruction_combine_pass()
    passes.add_simplify_cfg_pass()
    passes.add_loop_rotate_pass()
    passes.add_new_gvn_pass()
    passes.add_instruction_combine_pass()
    passes.add_simplify_cfg_pass()
    passes.run(module, llvm.create_pass_builder(machine, llvm.create_pipeline_tuning_options(_OPTIMISATION)))
    return module


def object_code(source: str, target: Target) -> bytes:
    with llvm_lock:
        return bytes(_machine(target).emit_object(_optimised(source, target)))


compiler: Callable[[str, Target], bytes] = object_code
"""What `load` compiles with. A host that outlives LLVM, as a C program does while it exits, puts its own here."""


def assembly(source: str, target: Target) -> str:
    with llvm_lock:
        return str(_machine(target).emit_assembly(_optimised(source, target)))


def load(source: str, functions: Iterable[str], imports: Mapping[str, int] | None = None) -> dict[str, int]:
    """The addresses of `functions`, valid until the process ends."""
    target = host_target()
    identity = (llvmlite.__version__, _OPTIMISATION, target.triple, target.cpu, target.features, source)
    key = disk_cache.digest(repr(identity).encode()).hex()[:40]
    code = disk_cache.load(key)
    if code is None:
        code = compiler(source, target)
        disk_cache.store(key, code)
    library = llvm.JITLibraryBuilder().add_object_img(code).add_current_process()
    for name, address in (imports or {}).items():
        library.import_symbol(name, address)
    names = list(functions)
    for name in names:
        library.export_symbol(name)
    with llvm_lock:
        loaded = library.link(linker(), f"kernel{next(_library_numbers)}")
        loaded.detach()
    return {name: loaded[name] for name in names}
