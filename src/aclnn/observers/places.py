"""A place in a program's text, as traces, reports and findings name it."""

import os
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
