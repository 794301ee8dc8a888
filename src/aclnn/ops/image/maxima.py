"""The largest element of each window with its place, and the way back. A place counts through the last axes."""

import math
from collections.abc import Callable, Sequence

from aclnn.core.dtypes import DType
from aclnn.core.spec import Shape, dense_spec
from aclnn.ir.array import Array, computed_in, full, identity
from aclnn.ir.formulas import iota, is_nan, minimum, where
from aclnn.ir.graph import Op
from aclnn.ir.structure import gather, scatter, take
from aclnn.ir.windows import Window, slide
from aclnn.level0.composer import Composer
from aclnn.level0.operand import Operand
from aclnn.ops.image.averages import adaptive_bounds
from aclnn.ops.image.spatial import flattened
from aclnn.ops.image.taps import folded
from aclnn.ops.terms import LARGEST_INT32

_LONGEST_UNROLLED = 27


def window_maxima(x: Array, windows: Sequence[Window], counts: Shape) -> tuple[Array, Array]:
    axes = len(windows)
    return _maxima(x, axes, lambda each, fill: slide(each, each.rank - axes, windows, counts, fill))


def adaptive_maxima(x: Array, counts: Shape) -> tuple[Array, Array]:
    pairs = list(zip(x.shape[-len(counts) :], counts, strict=True))
    if not any(size % count for size, count in pairs):
        return window_maxima(x, [Window(size // count, size // count) for size, count in pairs], counts)

    def in_windows(each: Array, fill: float) -> Array:
        for axis, (size, count) in enumerate(pairs, each.rank - len(counts)):
            first, stop, most = adaptive_bounds(size, count)
            places = minimum(first + iota((most, 1), 0), stop - 1)  # a short window repeats its last element
            each = take(each, axis, places.stored()).moved(axis, -1)
        return each

    return _maxima(x, len(counts), in_windows)


def _maxima(x: Array, axes: int, in_windows: Callable[[Array, float], Array]) -> tuple[Array, Array]:
    """Of equal elements the first is taken, and of NaNs the last, as in PyTorch. Values keep their bits."""
    sizes = x.shape[-axes:]
    dtype = DType.INT32 if math.prod(sizes) < LARGEST_INT32 else DType.INT64
    nowhere = identity(Op.MINIMUM, dtype)
    places = in_windows(iota((math.prod(sizes),), 0).to(dtype).reshape(sizes), nowhere)
    values = in_windows(x, -math.inf).to(computed_in(x.dtype))
    largest = folded(Op.MAXIMUM, values, axes, _LONGEST_UNROLLED)
    is_largest = values.equals(largest.reshape(largest.shape + (1,) * axes))
    ranks = where(is_largest, places, where(is_nan(values), -1 - places, nowhere))
    best = folded(Op.MINIMUM, ranks, axes, _LONGEST_UNROLLED)
    found = where(best < 0, -1 - best, best).stored()
    chosen = gather(flattened(x, axes), -1, flattened(found, axes)).reshape(found.shape)
    is_void = found.equals(nowhere)  # a dilated window can straddle the whole tensor
    return where(is_void, -math.inf, chosen), where(is_void, 0, found)


def check_places(call: Composer, indices: Operand, image: Operand, sizes: Shape) -> None:
    flat = Operand(f"a flattened image of {image.name}", dense_spec(image.dtype, (math.prod(sizes),)), image.slot)
    call.check_indices(indices, flat, 0)


def placed(values: Array, places: Array, sizes: Shape, op: Op | None = None) -> Array:
    """Zeros whose last axes have these sizes, with `values` at `places`."""
    leading = values.shape[: -len(sizes)]
    zeros = full((*leading, math.prod(sizes)), 0, values.dtype)
    places, values = (flattened(each, len(sizes)) for each in (places, values))
    return scatter(zeros, -1, places, values, op).reshape(leading + sizes)
