"""Keeps calls working while a C program exits.

Exit handlers run newest first, so LLVM's destructors come before those of the client's static objects, and LLVM crashes
if it compiles after that. Our handler therefore stays ahead of LLVM's, and later kernels are compiled by a child.
"""

import ctypes
import sys
import threading

from aclnn.backends import codegen
from aclnn.backends.cpu import jit
from aclnn.backends.cpu.target import Target
from aclnn.core.status import AclnnError, Status
from aclnn.core.undisturbed import lock as llvm_lock
from aclnn.device import work_queue

_CHILD = """
import pickle, sys
sys.path[:] = sys.argv[1:]
from aclnn.backends import codegen
sys.stdout.buffer.write(codegen.object_code(*pickle.load(sys.stdin.buffer)))
"""

_register = ctypes.CFUNCTYPE(ctypes.c_int, *[ctypes.c_void_p] * 3)(("__cxa_atexit", ctypes.CDLL(None)))
_has_begun = threading.Event()


def watch_exit(handler: int) -> None:
    """`handler` is the address of the loader's function that calls `begin_exit`."""

    def object_code(source: str, target: Target) -> bytes:
        with llvm_lock:
            if _has_begun.is_set():
                return _compile_in_child(source, target)
            code = codegen.object_code(source, target)
            _register(handler, None, None)  # compiling registers more destructors
            return code

    jit.compiler = object_code
    _register(handler, None, None)
    # A client's LeakSanitizer must not count what LLVM keeps for good. The loader covers the client's threads.
    if ignore_leaks := getattr(ctypes.CDLL(None), "__lsan_disable", None):
        work_queue.on_thread_start.append(ignore_leaks)


def begin_exit() -> None:
    if not _has_begun.is_set():
        with llvm_lock:
            _has_begun.set()
            jit.linker()  # a destructor's first launch could no longer set it up
        work_queue.finish_queued_work()


def stop_compiling() -> None:
    """For an exit that interrupts a call, when queued work cannot be finished: no stream enters LLVM again."""
    llvm_lock.acquire()


def conclude_sanitizing() -> int:
    """After the client's last destructor. Gives the exit code that is to replace 0."""
    from aclnn.observers.sanitizer.verdict import conclude

    return conclude()


def _compile_in_child(source: str, target: Target) -> bytes:
    import pickle
    import subprocess

    command = [sys.executable, "-I", "-c", _CHILD, *sys.path]
    done = subprocess.run(command, input=pickle.dumps((source, target)), capture_output=True)
    if done.returncode or not done.stdout:
        raise AclnnError(Status.ACLNN_ERR_INNER, "a new kernel could not be compiled while the process exits")
    return done.stdout
