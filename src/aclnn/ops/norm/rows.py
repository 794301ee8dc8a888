"""What the norms share: a row is the last few axes, and has one value of each statistic."""

import math
from collections.abc import Iterable

from aclnn.core.chips import ByChip
from aclnn.core.spec import Shape
from aclnn.ir.array import Array, full
from aclnn.ir.formulas import maximum, sqrt
from aclnn.level0.composer import Composer
from aclnn.level0.operand import Operand
from aclnn.level0.steps import Step

FLOATS = ByChip("FLOAT FLOAT16", from_a2="BF16")


def statistic_shape(x: Operand, row_rank: int) -> Shape:
    return tuple(size if axis < x.rank - row_rank else 1 for axis, size in enumerate(x.shape))


def inverse_rms(values: Array, row_rank: int, epsilon: float) -> Array:
    return 1 / sqrt((values * values).mean(_last(row_rank)) + epsilon)


def standardised(values: Array, row_rank: int, epsilon: float) -> tuple[Array, Array, Array]:
    """With each row's mean and variance. Centring first keeps a small variance beside a large mean."""
    mean = values.mean(_last(row_rank))
    centred = values - mean
    # The mean's own rounding, which the scale would magnify in a row of nearly equal values.
    rest = centred.mean(_last(row_rank))
    variance = maximum((centred * centred).mean(_last(row_rank)) - rest * rest, 0)
    return (centred - rest) * (1 / sqrt(variance + epsilon)), mean, variance


def fill_for_empty_rows(call: Composer, mean: Operand | None, rstd: Operand | None) -> None:
    for out, value in ((mean, 0), (rstd, math.nan)):
        if out and not out.is_empty:
            call.write(out, call.step(Step("Fill"), full(out.shape, value, out.dtype)))


def _last(count: int) -> Iterable[int]:
    return range(-count, 0)
