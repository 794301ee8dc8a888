"""What the norms share: a row is the last few axes, and has one value of each statistic."""

import math

from aclnn.ir.array import Array
from aclnn.ir.formulas import maximum, sqrt
from aclnn.ops import Composer, Operand
from aclnn.ops.norm.common import fill
from aclnn.ops.terms import DType, Shape


def statistic_shape(x: Operand, row_rank: int) -> Shape:
    return tuple(size if axis < x.rank - row_rank else 1 for axis, size in enumerate(x.shape))


def inverse_rms(values: Array, row_rank: int, epsilon: float, *, refined: bool = False) -> Array:
    """`refined` is rounded just once, as the Newton steps of the 950's quantising kernels all but achieve."""
    squares = (values * values).mean(range(-row_rank, 0)) + epsilon
    return (1 / sqrt(squares.to(DType.DOUBLE))).to(values.dtype) if refined else 1 / sqrt(squares)


def standardised(values: Array, row_rank: int, epsilon: float) -> tuple[Array, Array, Array]:
    """With each row's mean and variance. Centring first keeps a small variance beside a large mean."""
    axes = range(-row_rank, 0)
    mean = values.mean(axes)
    centred = values - mean
    # The mean's own rounding, which the scale would magnify in a row of nearly equal values.
    rest = centred.mean(axes)
    variance = maximum((centred * centred).mean(axes) - rest * rest, 0)
    return (centred - rest) * (1 / sqrt(variance + epsilon)), mean, variance


def fill_for_empty_rows(call: Composer, mean: Operand | None, rstd: Operand | None) -> None:
    fill(call, mean, 0)
    fill(call, rstd, math.nan)
