"""Where a call was made. Capturing a site is cheap; putting it into words waits until there is a finding."""

import os
import shutil
import subprocess
import sys
from functools import lru_cache

from aclnn.observers.origins import Call, Code, Site

_PATIENCE = 20  # seconds, for addr2line on a large program
_MOST_INLINED = 4


def python_site() -> Site:
    """The nearest line outside this package, or None if there is none."""
    frame = sys._getframe(1)
    while frame.f_globals.get("__name__", "").startswith("aclnn."):
        if frame.f_back is None:
            return None
        frame = frame.f_back
    return frame.f_code.co_filename, frame.f_lineno, frame.f_code.co_name


def describe_site(site: Site) -> str:
    if isinstance(site, tuple):
        return "{2} ({0}:{1})".format(*site)
    return _describe_code(site) if site else "an unknown place"


def describe_call(call: Call) -> str:
    return f"{call[0]} at {describe_site(call[1])}"


@lru_cache(maxsize=4096)
def _describe_code(code: Code) -> str:
    path, offset, exported = code.path, code.offset, code.exported
    if not path:
        return f"{offset:#x}"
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
