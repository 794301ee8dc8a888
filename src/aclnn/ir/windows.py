"""Windows that slide along axes of an array."""

from collections.abc import Sequence
from dataclasses import dataclass

from aclnn.core.spec import Shape
from aclnn.core.status import unsupported
from aclnn.ir.array import Array
from aclnn.ir.structure import padded

_MOST_ELEMENTS = 1 << 48


@dataclass(frozen=True)
class Window:
    """Along one axis. `before` and `after` are the padding."""

    size: int
    stride: int = 1
    before: int = 0
    after: int = 0
    dilation: int = 1

    @property
    def span(self) -> int:
        return (self.size - 1) * self.dilation + 1

    def count(self, length: int, rounds_up: bool = False) -> int:
        """With `rounds_up`, the last may overhang the padding, unless it would start beyond the tensor."""
        room = length + self.before + self.after - self.span
        if not rounds_up:
            return room // self.stride + 1
        count = -(-room // self.stride) + 1
        return count - ((count - 1) * self.stride >= length + self.before)


def framed(x: Array, axis: int, start: int, length: int, fill: float = 0) -> Array:
    """`length` elements from `start` on, with `fill` for those outside `x`."""
    require_manageable(x.size // x.shape[axis] * length)
    inside = x.sliced(axis, max(start, 0), max(start + length, 0))
    before = min(max(-start, 0), length)
    after = length - before - inside.shape[axis]
    return padded(inside, axis, before, after, fill) if before or after else inside


def slide(x: Array, axis: int, windows: Sequence[Window], counts: Shape, fill: float = 0) -> Array:
    """The axes from `axis` on count the windows, and new last axes run through each."""
    places = list(enumerate(zip(windows, counts, strict=True), axis))
    for place, (window, count) in places:
        x = framed(x, place, -window.before, (count - 1) * window.stride + window.span, fill)
    for place, (window, count) in places:
        x = x.windows(place, count, window.size, window.stride, window.dilation)
    require_manageable(x.size)
    return x


def require_manageable(elements: int) -> None:
    if elements > _MOST_ELEMENTS:
        raise unsupported(f"work on {elements} elements, padding included,")
