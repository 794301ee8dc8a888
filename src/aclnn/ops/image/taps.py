"""Linear maps along one axis, in which each new element is made of a few old ones; and their transposes."""

import math
from collections.abc import Callable, Sequence
from functools import partial, reduce
from itertools import product
from typing import NamedTuple

from aclnn.core.spec import resized
from aclnn.ir.array import Array, apply, full
from aclnn.ir.formulas import where
from aclnn.ir.graph import Op
from aclnn.ir.structure import scatter, take

LONGEST_UNROLLED = 9


class Taps(NamedTuple):
    """Each array has a row for each tap, with an entry for each new element. A place past the end is the last."""

    places: Array
    weights: Array | None = None
    has_gaps: bool = False  # a negative place then stands for nothing, not even 0 times an infinity

    def rows(self) -> list["Taps"]:
        """One for each tap, if they are few enough to spell out."""
        count = self.places.shape[0]
        if count > LONGEST_UNROLLED:
            return [self]
        return [self.changed(partial(Array.sliced, axis=0, start=tap, stop=tap + 1)) for tap in range(count)]

    def changed(self, change: Callable[[Array], Array]) -> "Taps":
        return Taps(change(self.places), None if self.weights is None else change(self.weights), self.has_gaps)

    def weighted(self, values: Array, axis: int) -> Array:
        """`values` has the taps along `axis`, and the new elements along the next."""
        taps = self.changed(lambda each: each.reshape(each.shape + (1,) * (values.rank - axis - 2)))
        values = values if taps.weights is None else values * taps.weights
        return where(taps.places >= 0, values, 0) if self.has_gaps else values


def folded(op: Op, x: Array, axes: int, longest: int = LONGEST_UNROLLED) -> Array:
    """Over the last `axes`, which are dropped. Short folds are spelled out, to run in the lanes of a map."""
    sizes = x.shape[-axes:]
    if math.prod(sizes) > longest:
        return x.reduce(op, range(-axes, 0)).squeezed(range(-axes, 0))

    def at(tap: Sequence[int]) -> Array:
        return reduce(lambda each, place: each.sliced(-1, place, place + 1).squeezed(-1), reversed(tap), x)

    return reduce(partial(apply, op), map(at, product(*map(range, sizes))))


def resampled(x: Array, all_taps: Sequence[Taps | None]) -> Array:
    """Along each of the last axes in turn. None leaves an axis as it is."""
    for axis, taps in _in_turn(x, all_taps, [each.places.shape[1] if each else 0 for each in all_taps]):
        terms = [row.weighted(take(x, axis, row.places), axis) for row in taps.rows()]
        total = reduce(Array.__add__, terms)
        x = (total.sum(axis) if total.shape[axis] > 1 else total).squeezed(axis)
    return x


def spread(grad: Array, all_taps: Sequence[Taps | None], sizes: Sequence[int]) -> Array:
    """The transpose of `resampled`, for a tensor whose last axes had these sizes."""
    for axis, taps in _in_turn(grad, all_taps, sizes):
        total, grad = full(resized(grad.shape, axis, sizes[axis - grad.rank]), 0, grad.dtype), grad.unsqueezed(axis)
        for row in taps.rows():
            count = row.places.size
            values = row.weighted(grad, axis).broadcast_to(resized(grad.shape, axis, row.places.shape[0]))
            places = row.places.reshape(resized((1,) * total.rank, axis, count))
            total = scatter(total, axis, places, values.reshape(resized(total.shape, axis, count)), Op.ADD)
        grad = total
    return grad


def _in_turn(x: Array, all_taps: Sequence[Taps | None], sizes: Sequence[int]) -> list[tuple[int, Taps]]:
    """Only the last axis moves single elements, so its turn comes while the tensor is smallest."""
    first = x.rank - len(all_taps)
    turns = [(axis, taps.changed(Array.stored)) for axis, taps in enumerate(all_taps, first) if taps]
    return turns[::-1] if sizes[-1] > x.shape[-1] else turns


def cubic(distance: Array, sharpness: float) -> Array:
    """Keys' kernel, at a distance from 0 to 2."""
    near = ((sharpness + 2) * distance - (sharpness + 3)) * distance * distance + 1
    return where(distance <= 1, near, sharpness * (distance - 1) * (distance - 2) * (distance - 2))


def cubic_slope(distance: Array, sharpness: float) -> Array:
    near = (3 * (sharpness + 2) * distance - 2 * (sharpness + 3)) * distance
    return where(distance <= 1, near, sharpness * (distance - 2) * (3 * distance - 4))
