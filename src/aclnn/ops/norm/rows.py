"""What the norms share: a row is the last few axes, and has one value of each statistic."""

from collections.abc import Iterable

from aclnn.core.spec import Shape
from aclnn.ir.array import Array
from aclnn.ir.formulas import maximum, sqrt
from aclnn.level0.operand import Operand


def statistic_shape(x: Operand, row_rank: int) -> Shape:
    return tuple(size if axis < x.rank - row_rank else 1 for axis, size in enumerate(x.shape))


def inverse_rms(values: Array, row_rank: int, epsilon: float) -> Array:
    return 1 / sqrt((values * values).mean(_last(row_rank)) + epsilon)


def standardised(values: Array, row_rank: int, epsilon: float) -> tuple[Array, Array, Array]:
    """With each row's mean and inverse deviation. Centring first keeps a small variance beside a large mean."""
    mean = values.mean(_last(row_rank))
    centred = values - mean
    # The mean's own rounding, which the scale would magnify in a row of nearly equal values.
    rest = centred.mean(_last(row_rank))
    scale = 1 / sqrt(maximum((centred * centred).mean(_last(row_rank)) - rest * rest, 0) + epsilon)
    return (centred - rest) * scale, mean, scale


def _last(count: int) -> Iterable[int]:
    return range(-count, 0)
