"""Loads compiled IR into this process."""

import ctypes
from collections.abc import Iterable, Mapping
from functools import cache
from itertools import count
from typing import Any

import llvmlite.binding as llvm

from aclnn.backends import codegen, disk_cache
from aclnn.backends.cpu.target import host_target
from aclnn.core.undisturbed import undisturbed

_library_numbers = count()


@cache
def linker() -> Any:
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    engine = llvm.create_lljit_compiler(use_jit_link=True)
    # Workers may still be inside loaded code while the interpreter shuts down, so it is never unloaded.
    ctypes.pythonapi.Py_IncRef(ctypes.py_object(engine))
    return engine


def load(source: str, functions: Iterable[str], imports: Mapping[str, int] | None = None) -> dict[str, int]:
    """The addresses of `functions`, valid until the process ends."""
    target = host_target()
    code = disk_cache.cached(codegen.identity(source, target), lambda: codegen.object_code(source, target))
    library = llvm.JITLibraryBuilder().add_object_img(code).add_current_process()
    for name, address in (imports or {}).items():
        library.import_symbol(name, address)
    names = list(functions)
    for name in names:
        library.export_symbol(name)
    with undisturbed():
        loaded = library.link(linker(), f"kernel{next(_library_numbers)}")
        loaded.detach()
    return {name: loaded[name] for name in names}
