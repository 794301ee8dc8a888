"""A tensor as a few lines of characters, each of which shows the worst in its part."""

import math

import numpy as np

from aclnn.core.spec import Shape
from aclnn.testing.patterns import Indices
from aclnn.testing.tolerances import FAR

_MOST_LINES, _MOST_COLUMNS = 16, 64

DIFFERENT, FAR_OFF, OUTSIDE, NOT_FINITE = range(4)
_MEANINGS = {
    ".": "equal",
    "-": "within tolerance",
    "o": f"within, but over {FAR} ulp",
    "x": "some outside",
    "#": "most outside",
    "!": "NaN or infinity",
}


def _power_for(length: int, most: int) -> int:
    """A power of two, so that the edges of cells are those of tiles."""
    return 1 << (max(-(-length // most), 1) - 1).bit_length()


class Picture:
    """Rows are all axes but the last. Where they are few or short, the elements fill the lines in row order."""

    def __init__(self, shape: Shape) -> None:
        self._size = math.prod(shape)
        self._width = next((size for size in shape[::-1] if size > 1), 1)
        self._is_matrix = self._width >= 8 and self._size >= 4 * self._width
        if not self._is_matrix:
            self._width = _MOST_COLUMNS * _power_for(self._size, _MOST_LINES * _MOST_COLUMNS)
        self._rows = -(-self._size // self._width)
        self._cell = _power_for(self._rows, _MOST_LINES), _power_for(self._width, _MOST_COLUMNS)
        self._grid = -(-self._rows // self._cell[0]), -(-self._width // self._cell[1])
        self._counts = np.zeros((4, math.prod(self._grid)), np.int64)

    def add(self, places: Indices, grades: Indices) -> None:
        rows, columns = np.divmod(places, self._width)
        cells = rows // self._cell[0] * self._grid[1] + columns // self._cell[1]
        found = np.bincount(grades * self._counts.shape[1] + cells, minlength=self._counts.size)
        self._counts += found.reshape(self._counts.shape)

    def lines(self) -> list[str]:
        (height, width), counts = self._cell, self._counts.T.reshape(*self._grid, 4).tolist()
        drawn = {}
        for top, line in zip(range(0, self._rows, height), counts, strict=True):
            sizes = (
                min(height, self._rows - top) * min(width, self._width - left, self._size - top * self._width - left)
                for left in range(0, self._width, width)
            )
            label = top if self._is_matrix else top * self._width
            drawn[f"{label:,}"] = "".join(_glyph(*cell) for cell in zip(line, sizes, strict=True) if cell[1] > 0)
        margin = max(map(len, [*drawn, "row"]))
        if self._is_matrix:
            title = f"{self._rows:,} rows of {self._width:,}; a character is {height:,} x {width:,} elements"
            ruler = "".join(f"{left:<15,} " for left in range(0, self._width, 16 * width))
            heading = [title, f"{'row':>{margin}}  {ruler}".rstrip()]
        else:
            heading = [f"the elements in row order; a character is {width:,} of them"]
        legend = "   ".join(
            f"{glyph} {meaning}" for glyph, meaning in _MEANINGS.items() if glyph in "".join(drawn.values())
        )
        return [*heading, *(f"{label:>{margin}}  {line}" for label, line in drawn.items()), f"{'':{margin}}  {legend}"]


def _glyph(counts: list[int], size: int) -> str:
    if counts[NOT_FINITE]:
        return "!"
    if counts[OUTSIDE]:
        return "#" if 2 * counts[OUTSIDE] > size else "x"
    return "o" if counts[FAR_OFF] else "-" if counts[DIFFERENT] else "."
