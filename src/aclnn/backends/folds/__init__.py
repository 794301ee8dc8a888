"""How a long sum or product of floats stays close to the exact result.

Each lane folds a short *run* of terms in the cheapest way that is safe. The run then goes into a *total*, which has
digits and range to spare. Runs and totals are tuples of vectors, called words.
"""

from aclnn.backends.folds import products, sums
from aclnn.backends.folds.fold import Fold, Words, bytes_of
from aclnn.backends.folds.tally import Tally, Variables
from aclnn.core.dtypes import DType, Kind
from aclnn.ir.graph import Op

__all__ = ["Fold", "Tally", "Variables", "Words", "bytes_of", "long_sum", "way_to_fold", "way_to_try"]

_WITH_FLOAT_PARTS = DType.FLOAT, DType.COMPLEX64
_MOST_TRIED = 256  # a longer product of ordinary data often leaves the range, and would be made twice


def way_to_fold(op: Op, dtype: DType, terms: int, in_turn: int, stored_as: DType | None = None) -> type[Fold]:
    """No lane takes more than `in_turn` of the terms."""
    if dtype.kind not in (Kind.FLOAT, Kind.COMPLEX):
        return Fold
    if op is Op.ADD and in_turn > sums.TERMS_IN_A_RUN:
        return long_sum(dtype)
    if op is not Op.MULTIPLY or terms <= products.FLOATS_IN_A_DOUBLE:
        return Fold
    if dtype not in _WITH_FLOAT_PARTS:
        return products.CompensatedProduct
    if terms <= 2 * products.FLOATS_IN_A_DOUBLE:
        return products.ShortProduct
    is_coarse = dtype is DType.FLOAT and stored_as is not None and stored_as.bits <= 16
    return products.CoarseProduct if is_coarse else products.WideProduct


def way_to_try(way: type[Fold], terms: int) -> type[Fold] | None:
    """A cheaper one with a single run, which most data allows: its `is_sound` tells afterwards."""
    return products.ShortProduct if way is products.WideProduct and terms <= _MOST_TRIED else None


def long_sum(dtype: DType) -> type[Fold]:
    if dtype.kind is Kind.SIGNED:
        return sums.IntegerSum
    return sums.WideSum if dtype in _WITH_FLOAT_PARTS else sums.CompensatedSum
