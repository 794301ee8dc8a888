"""The end of the process: leaks, the summary and, in strict mode, the exit code."""

import ctypes
import os
import sys

from aclnn.device.work_queue import finish_queued_work
from aclnn.observers.sanitizer import findings
from aclnn.observers.sanitizing import STRICT

STRICT_EXIT_CODE = 66  # as ThreadSanitizer's

# For on_exit. Python never tells its own handlers the exit code, and is gone by the time the C library does.
_FAIL_IF_SUCCESSFUL = f"""
define void @fail_if_successful(i32 %status, ptr %exit) {{
  %code = and i32 %status, 255
  %successful = icmp eq i32 %code, 0
  br i1 %successful, label %fail, label %keep
fail:
  call void %exit(i32 {STRICT_EXIT_CODE})
  unreachable
keep:
  ret void
}}
"""


def conclude() -> int:
    """Gives the exit code that is to replace 0."""
    return STRICT_EXIT_CODE if findings.summarize() and STRICT else 0


def conclude_python() -> None:
    finish_queued_work()  # it may yet have findings
    if not conclude():
        return
    library = ctypes.CDLL(None) if os.name == "posix" else None
    if library and hasattr(library, "on_exit"):
        library.on_exit(ctypes.c_void_p(_compile_handler()), library.exit)
        return
    sys.stdout.flush()  # outside glibc there is no learning the program's own code
    if library:
        library.fflush(None)
    os._exit(STRICT_EXIT_CODE)


def _compile_handler() -> int:
    from llvmlite import binding

    binding.initialize_native_target()
    binding.initialize_native_asmprinter()
    machine = binding.Target.from_default_triple().create_target_machine()
    engine = binding.create_mcjit_compiler(binding.parse_assembly(_FAIL_IF_SUCCESSFUL), machine)
    engine.finalize_object()
    address = int(engine.get_function_address("fail_if_successful"))
    engine.detach()  # never freed, since the code must outlive the interpreter
    return address
