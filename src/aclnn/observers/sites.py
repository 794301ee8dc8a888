"""A call's site as places in the program's text, and in words. For machine code that takes a run of addr2line."""

import os
import shutil
import subprocess
from functools import lru_cache

from aclnn.observers.origins import Call, Code, Role, Site, role_of
from aclnn.observers.places import Place, Places

_PATIENCE = 20  # seconds, for addr2line on a large program
_MOST_INLINED = 4


def places_of(site: Site) -> Places:
    """The innermost and the outermost of those that can tell a user anything."""
    places: list[Place] = []
    for part in site or ():
        if part.path and role_of(part.path) is not Role.FRAMEWORK:
            places += [part] if isinstance(part, Place) else _places_in(part)
    return (*places[:1], *places[1:][-1:])


def is_by_framework(site: Site) -> bool:
    """Whether a library such as torch_npu made the call."""
    return bool(site and isinstance(site[0], Code) and site[0].is_framework)


def lacks_python_line(site: Site) -> bool:
    return is_by_framework(site) and not _telling(site)


def _telling(site: Site) -> tuple[Code | Place, ...]:
    return (site or ())[is_by_framework(site) :]


def describe_site(site: Site) -> str:
    return " called from ".join(map(_describe, _telling(site) or site or ())) or "an unknown place"


def describe_call(call: Call) -> str:
    return f"{call[0]} at {describe_site(call[1])}"


def _describe(part: Code | Place) -> str:
    if isinstance(part, Place):
        return str(part)
    if not part.path:
        return f"{part.offset:#x}"
    if part.is_framework:
        return Place(part.path, None, offset=part.offset).brief
    return " inlined in ".join(map(str, _places_in(part)[:_MOST_INLINED]))


@lru_cache(maxsize=4096)
def _places_in(code: Code) -> Places:
    """Several where functions were inlined."""
    places = []
    frames = [("" if function == "??" else function, at) for function, at in _source_frames(code.path, code.offset)]
    for function, position in frames:
        path, _, line = position.rpartition(":")
        if not (line.isdecimal() and int(line)):
            break
        places.append(Place(path, int(line), function))
    return tuple(places) or (Place(code.path, None, (frames and frames[0][0]) or code.exported, code.offset),)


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
