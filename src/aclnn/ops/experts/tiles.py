"""Products by groups of rows whose sizes are device data.

Each group is cut into tiles of one height, so one batched product serves them all. Its size is known in phase 1, and
grows with the rows: each tile reads its group's weight where that lies, and a group without rows has no tile.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from aclnn.core.symbolic.symbols import opaque
from aclnn.ir.array import Array
from aclnn.ir.formulas import iota, minimum
from aclnn.ir.graph import Map, Op
from aclnn.ir.structure import matmul, picked_matrices, scatter, take
from aclnn.ops.experts.rows import group_ends, kept
from aclnn.ops.indexing.places import owners
from aclnn.ops.matmul.weights import Weight

ENDS, SIZES, SPARSE = 0, 1, 2  # groupListType
_ROWS_WORTH_A_WEIGHT = 16  # reading a weight once more costs about as much as multiplying so many rows by it
_HEIGHTS = (1, 2, 4, 8, *range(12, 1537, 12))

Formula = Callable[..., Array] | None


class Groups(NamedTuple):
    """Runs of rows, one after another. A list that runs backwards or past the rows is clamped."""

    ends: Array
    owners: Array  # by run: whose weight it takes
    runs: Array  # by row. One after the last run has their number

    @classmethod
    def of(cls, listed: Array, list_type: int, rows: int) -> "Groups":
        numbers = iota(listed.shape[:1], 0)
        if list_type == SPARSE:
            numbers, listed = (listed.sliced(1, column, column + 1).squeezed(1) for column in range(2))
        ends = group_ends(listed, list_type != ENDS, rows)
        return cls(ends, numbers.stored(), owners(ends, rows))

    @property
    def starts(self) -> Array:
        places = iota(self.ends.shape, 0)
        return kept(places > 0, take(self.ends, 0, places - 1)).stored()

    def by_row(self, values: Array) -> Array:
        """From values by group."""
        return take(values, 0, take(self.owners, 0, self.runs).stored())

    def masked(self, values: Array) -> Array:
        """With zeros after the last run."""
        return kept(self.runs < self.ends.size, values)


class Tiles:
    def __init__(self, groups: Groups, height: int = 0) -> None:
        rows, count, starts = groups.runs.size, groups.ends.size, groups.starts
        height = height or _best_height(rows, count)
        needed, total = (groups.ends - starts + (height - 1)) / height, _tile_count(rows, count, height)
        tile_ends = needed.scan(Op.ADD, 0).stored()
        shifts = ((tile_ends - needed) * height - starts).stored()  # from a row to its place among those of all tiles
        runs = owners(tile_ends, total)
        sources = iota((total * height,), 0).reshape((total, height)) - take(shifts, 0, runs).unsqueezed(1)
        self.groups, self._sources = groups, sources.stored()
        self._is_used = self._sources < take(groups.ends, 0, runs).unsqueezed(1)
        # Spare tiles repeat the last weight that is needed, which is then in a cache.
        last = take(groups.runs, 0, groups.ends.sliced(0, -1, None) - 1)
        self._owners = take(groups.owners, 0, minimum(runs, last)).stored()
        self._places = (iota((rows,), 0) + take(shifts, 0, groups.runs)).stored()

    def times(
        self, left: Array, weight: Weight, formula: Formula = None, factors: Sequence[Array] = (), group: int = 0
    ) -> Array:
        """As `Weight.times`, where the weight and each factor have a first axis for the groups."""
        own = weight._replace(strips=picked_matrices(weight.strips, self._owners))
        factors = [take(each, 0, self._owners).stored() for each in factors]
        sums = own.times(self._tiled(left), formula, factors, group).stored()
        return take(sums.reshape((self._sources.size, weight.columns)), 0, self._places)

    def summed_into(self, totals: Array, left: Array, right: Array) -> Array:
        """`totals`, with each group's `left.T @ right` added to its own matrix."""
        left, right = (kept(self._is_used, take(each, 0, self._sources)).stored() for each in (left, right))
        sums = matmul(left.to(totals.dtype).moved(1, 2), right.to(totals.dtype)).stored()
        return scatter(totals, 0, self._owners.reshape((self._owners.size, 1, 1)), sums, Op.ADD)

    def _tiled(self, left: Array) -> Array:
        """Bytes are widened only by the product, which can then multiply several at once."""
        narrow = Array(left.node.operands[0]) if isinstance(left.node, Map) and left.node.op is Op.CONVERT else left
        return take(narrow, 0, self._sources).stored().to(left.dtype)


def tiles_along_depth(groups: Groups) -> Tiles:
    """For `summed_into`, where each tile costs a whole result: there are at most twice as many as groups."""
    return Tiles(groups, -(-groups.runs.size // groups.ends.size))


@opaque
def _tile_count(rows: int, groups: int, height: int) -> int:
    """The most that any sizes need."""
    return (rows + min(groups, rows) * (height - 1)) // height


@opaque
def _best_height(rows: int, groups: int) -> int:
    """Low tiles read weights more often, and high ones are filled up with more rows."""
    heights = [rows, *(each for each in _HEIGHTS if each < rows)]
    return min(heights, key=lambda height: _tile_count(rows, groups, height) * (height + _ROWS_WORTH_A_WEIGHT))
