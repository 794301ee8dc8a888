"""A place in a program's text, as traces, reports and findings name it."""

import os
from collections.abc import Collection
from typing import NamedTuple


class Place(NamedTuple):
    path: str  # of a source file; without a line, of a binary
    line: int | None
    function: str = ""
    offset: int = 0  # in that binary

    @property
    def brief(self) -> str:
        """Such as `model.py:17`, or `app+0x11c4`."""
        name = os.path.basename(self.path)
        return f"{name}+{self.offset:#x}" if self.line is None else f"{name}:{self.line}"

    def __str__(self) -> str:
        position = self.brief if self.line is None else f"{self.path}:{self.line}"
        return f"{self.function} ({position})" if self.function else position


Places = tuple[Place, ...]
"""Where a call was made, the innermost first. The last is the nearest to the user's own code."""


def brief_names(places: Collection[Place]) -> dict[Place, str]:
    """Where files share a name, each keeps as many of its folders as tell it from the others."""
    namesakes: dict[str, set[str]] = {}
    for place in places:
        namesakes.setdefault(os.path.basename(place.path), set()).add(place.path)
    folders: dict[str, str] = {}
    for name, paths in namesakes.items():
        depth = 1
        while len({tuple(path.split("/")[-depth:]) for path in paths}) < len(paths):
            depth += 1
        folders |= {path: "/".join(path.split("/")[-depth:]).removesuffix(name) for path in paths}
    return {place: folders[place.path] + place.brief for place in places}
