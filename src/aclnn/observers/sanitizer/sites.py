"""Where a call was made. Capturing a site is cheap; putting it into words waits until there is a finding."""

import ctypes
import os
import shutil
import subprocess
import sys
import threading
from functools import lru_cache

Site = int | tuple[str, int, str]
"""A return address in C, or a Python file, line and function."""

Call = tuple[str, Site]
"""The name of what was called, and from where."""

_RTLD_DL_LINKMAP = 2
_PATIENCE = 20  # seconds, for addr2line on a large program
_MOST_INLINED = 4


class _Thread(threading.local):
    call: Call = ("a call", 0)  # the C function that this thread is in
    launch: Call | None = None  # the phase 2 whose kernels this thread is running


thread = _Thread()


def python_site() -> Site:
    """The nearest line outside this package, or 0 if there is none."""
    frame = sys._getframe(1)
    while frame.f_globals.get("__name__", "").startswith("aclnn."):
        if frame.f_back is None:
            return 0
        frame = frame.f_back
    return frame.f_code.co_filename, frame.f_lineno, frame.f_code.co_name


def describe_site(site: Site) -> str:
    if isinstance(site, tuple):
        return "{2} ({0}:{1})".format(*site)
    return _describe_address(site) if site else "an unknown place"


def describe_call(call: Call) -> str:
    return f"{call[0]} at {describe_site(call[1])}"


class _Symbol(ctypes.Structure):  # Dl_info
    _fields_ = (
        ("path", ctypes.c_char_p),
        ("base", ctypes.c_size_t),
        ("name", ctypes.c_char_p),
        ("address", ctypes.c_size_t),
    )


class _Module(ctypes.Structure):  # the front of link_map
    _fields_ = (("bias", ctypes.c_size_t), ("path", ctypes.c_char_p))


def _locate(address: int) -> tuple[str, int, str] | None:
    """The module's file, the address as that file counts it, and the exported function around it."""
    symbol, module = _Symbol(), ctypes.POINTER(_Module)()
    find = getattr(ctypes.CDLL(None), "dladdr1", None)
    if not (find and find(ctypes.c_void_p(address), ctypes.byref(symbol), ctypes.byref(module), _RTLD_DL_LINKMAP)):
        return None
    path = os.fsdecode(module.contents.path) or os.path.realpath("/proc/self/exe")
    return path, address - module.contents.bias, os.fsdecode(symbol.name or b"")


@lru_cache(maxsize=4096)
def is_in_libffi(address: int) -> bool:
    """Such a caller is ctypes or cffi, and the Python line says more."""
    found = _locate(address)
    return bool(found and os.path.basename(found[0]).startswith(("libffi", "_ctypes", "_cffi_backend")))


@lru_cache(maxsize=4096)
def _describe_address(return_address: int) -> str:
    found = _locate(return_address - 1)  # the return address may already belong to the next line
    if found is None:
        return f"{return_address:#x}"
    path, offset, exported = found
    frames = _source_frames(path, offset)
    if frames and frames[0][1].rpartition(":")[2] not in ("?", "0"):
        return " inlined in ".join(f"{function} ({line})" for function, line in frames[:_MOST_INLINED])
    function = frames[0][0] if frames and frames[0][0] != "??" else exported
    place = f"{os.path.basename(path)}+{offset:#x}"
    return f"{function} ({place})" if function else place


def _source_frames(path: str, offset: int) -> list[tuple[str, str]]:
    """Each function and its `file:line`, the innermost first."""
    # With DWARF 5, that of binutils 2.40 can put a header's line in the file that includes it.
    tool = shutil.which("llvm-addr2line") or shutil.which("addr2line")
    if tool is None:
        return []
    command = [tool, "-f", "-C", "-i", "-e", path, hex(offset)]
    try:  # with no environment, so that it preloads nothing and asks no debuginfod server
        done = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, env={}, timeout=_PATIENCE)
    except (OSError, subprocess.SubprocessError):
        return []
    lines = [line.partition(" (discriminator")[0] for line in os.fsdecode(done.stdout).splitlines()]
    return list(zip(lines[::2], lines[1::2], strict=False))
