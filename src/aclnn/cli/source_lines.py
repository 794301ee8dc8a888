"""The text of the lines that a trace names.

A trace may come from anyone, and a report goes to others. So only source files within the current folder are read.
"""

import os
from collections.abc import Iterable
from contextlib import suppress
from itertools import islice
from pathlib import Path

from aclnn.observers.places import Place

_SUFFIXES = (".py", ".c", ".cc", ".cpp", ".cxx", ".h", ".hpp")
_LONGEST = 200


def source_lines(places: Iterable[Place], trace: str) -> dict[Place, str]:
    """A file that has changed since the trace was written gives none, since its lines may have moved."""
    by_path: dict[str, dict[int, list[Place]]] = {}
    for place in places:
        if place.line and place.line > 0:
            by_path.setdefault(place.path, {}).setdefault(place.line, []).append(place)
    texts: dict[Place, str] = {}
    for name, wanted in by_path.items() if trace != "-" else ():
        with suppress(OSError, ValueError, RuntimeError):  # no such file, no possible name, or a loop of links
            path = Path(name).resolve()
            is_own = path.suffix in _SUFFIXES and path.is_relative_to(Path.cwd().resolve()) and path.is_file()
            if is_own and path.stat().st_mtime <= os.stat(trace).st_mtime:
                with open(path, encoding="utf-8-sig", errors="replace") as file:
                    for number, text in enumerate(islice(file, max(wanted)), 1):
                        texts |= dict.fromkeys(wanted.get(number, ()), " ".join(text.split())[:_LONGEST])
    return texts
