"""How much boxes overlap: the intersection over the union, and the losses of detectors that build on it."""

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

from aclnn.core.dtypes import DType
from aclnn.ir.array import Array
from aclnn.ir.formulas import atan, maximum, minimum, where
from aclnn.ir.structure import concatenate
from aclnn.toolkit.api.single_operators.declaration import Declined, Job, single

_TINY = 1e-9  # keeps a quotient finite for boxes without area


@single('Iou(Tensor bboxes, Tensor gtboxes, out Tensor overlap, char* mode = "iou", float eps = 1.0)')
def every_pair(job: Job, boxes: Array, truths: Array, mode: str, eps: float) -> Array:
    """Each row has two corners. `eps` lengthens the sides of the boxes, but not those of their intersection."""
    if mode not in ("iou", "iof") or {boxes.shape[1:], truths.shape[1:]} != {(4,)} or job.chip.is_950:
        raise Declined(f"mode is {mode!r} on {job.chip.name}, for shapes {list(boxes.shape)} and {list(truths.shape)}")
    pair = _Pair(*(_corners(x.to(DType.FLOAT).moved(1, 0).unsqueezed(axis)) for x, axis in ((boxes, 1), (truths, 2))))
    own, true = (_area(box.sides + eps) for box in pair)
    return pair.shared / (true if mode == "iof" else own + true - pair.shared)


def _across(x: Array) -> Array:
    """The first axis has a value for x and one for y. This swaps them."""
    return x.flipped(0)


def _area(sides: Array) -> Array:
    return sides.sliced(0, 0, 1) * sides.sliced(0, 1, 2)


def _square(sides: Array) -> Array:
    return (sides * sides).sum(0)


class _Box(NamedTuple):
    low: Array
    high: Array

    @property
    def sides(self) -> Array:
        return self.high - self.low


def _corners(x: Array) -> _Box:
    return _Box(x.sliced(0, 0, 2), x.sliced(0, 2, 4))


def _centred(x: Array) -> _Box:
    centre, sides = _corners(x)
    return _Box(centre - sides / 2, centre + sides / 2)


class _Pair(NamedTuple):
    own: _Box
    other: _Box

    @property
    def inner(self) -> Array:
        return maximum(minimum(self.own.high, self.other.high) - maximum(self.own.low, self.other.low), 0)

    @property
    def outer(self) -> Array:
        return maximum(self.own.high, self.other.high) - minimum(self.own.low, self.other.low)

    @property
    def offset(self) -> Array:
        return (self.own.low + self.own.high - self.other.low - self.other.high) / 2

    @property
    def shared(self) -> Array:
        return _area(self.inner)

    @property
    def union(self) -> Array:
        return _area(self.own.sides) + _area(self.other.sides) - self.shared + _TINY


def _pair(boxes: Array, truths: Array, is_centred: bool) -> _Pair:
    if boxes.rank != 2 or boxes.shape[0] != 4 or truths.shape != boxes.shape:
        raise Declined(f"the boxes have shapes {list(boxes.shape)} and {list(truths.shape)}, and not one of 4 rows")
    return _Pair(*((_centred if is_centred else _corners)(x.to(DType.FLOAT)) for x in (boxes, truths)))


def _generalised(pair: _Pair) -> Array:
    return pair.shared / pair.union + pair.union / (_area(pair.outer) + _TINY) - 1


def _by_distance(pair: _Pair) -> Array:
    return pair.shared / pair.union - _square(pair.offset) / (_square(pair.outer) + _TINY)


def _complete(pair: _Pair) -> Sequence[Array]:
    own, other = (atan(box.sides.sliced(0, 0, 1) / (box.sides.sliced(0, 1, 2) + _TINY)) for box in pair)
    mismatch = (other - own) * (other - own) * (4 / math.pi**2)
    return _by_distance(pair) - mismatch * mismatch / (1 - pair.shared / pair.union + mismatch + _TINY), other - own


class _Slopes(NamedTuple):
    """Of a measure: by the union, by the sides of the enclosing box, and by the offset of the centres."""

    union: Array | float
    outer: Array
    offset: Array | float


def _generalised_slopes(pair: _Pair) -> _Slopes:
    hull = _area(pair.outer) + _TINY
    return _Slopes(1 / hull, -pair.union / (hull * hull) * _across(pair.outer), 0)


def _distance_slopes(pair: _Pair) -> _Slopes:
    diagonal = _square(pair.outer) + _TINY
    return _Slopes(0, 2 * _square(pair.offset) / (diagonal * diagonal) * pair.outer, -2 * pair.offset / diagonal)


def _share_beyond(x: Array, other: Array) -> Array:
    """As in PyTorch, equal edges get half each."""
    return where(x.equals(other), 0.5, (x > other).to(DType.FLOAT))


def _by_own_box(pair: _Pair, slopes: _Slopes) -> Array:
    """By its centre, and then by its sides."""
    own, other = pair
    by_union = slopes.union - pair.shared / (pair.union * pair.union)
    by_inner = where(pair.inner > 0, (1 / pair.union - by_union) * _across(pair.inner), 0)
    by_high, by_low = (
        beyond * slopes.outer + (1 - beyond) * by_inner
        for beyond in (_share_beyond(own.high, other.high), _share_beyond(other.low, own.low))
    )
    return concatenate([by_high - by_low + slopes.offset, (by_high + by_low) / 2 + by_union * _across(own.sides)], 0)


def _gradients(slopes_of: Callable[[_Pair], _Slopes], job: Job, grad: Array, *boxes: Array) -> Sequence[Array]:
    own, other = _pair(boxes[0], boxes[1], True)
    weights = grad.to(DType.FLOAT).reshape((1, boxes[0].shape[1]))
    return [weights * _by_own_box(pair, slopes_of(pair)) for pair in (_Pair(own, other), _Pair(other, own))]


_BOXES = "Tensor bboxes, Tensor gtboxes"
_ONLY: dict[str, Any] = {"is_cross": False, "mode": "iou"}

single(f"GIoU({_BOXES}, out Tensor overlap, bool trans = false)", **_ONLY)(lambda job, *x: _generalised(_pair(*x)))
single(f"DIoU({_BOXES}, out Tensor overlap, bool trans = false)", **_ONLY)(lambda job, *x: _by_distance(_pair(*x)))
single(f"CIoU({_BOXES}, out Tensor overlap, out Tensor atan_sub, bool trans = false)", atan_sub_flag=None, **_ONLY)(
    lambda job, *x: _complete(_pair(*x))
)
for _name, _slopes in ("GIoU", _generalised_slopes), ("DIoU", _distance_slopes):
    _signature = f"{_name}Grad(Tensor dy, {_BOXES}, out Tensor dbboxes, out Tensor dgtboxes)"
    single(_signature, trans=True, **_ONLY)(partial(_gradients, _slopes))
