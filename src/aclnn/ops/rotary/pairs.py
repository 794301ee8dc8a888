"""Rotating pairs of elements along the last axis."""

from collections.abc import Callable
from enum import IntEnum

from aclnn.ir.array import Array
from aclnn.ir.structure import concatenate


class Mode(IntEnum):
    HALF = 0
    INTERLEAVE = 1
    QUARTER = 2
    INTERLEAVE_HALF = 3  # reads neighbours, and writes halves

    @property
    def step(self) -> int:
        """The last axis is a multiple of this."""
        return 4 if self is Mode.QUARTER else 2


Members = tuple[Array, Array]
"""The first and the second element of each pair, with the last axis as (runs, 1, length of a run)."""

Rounder = Callable[[Array], Array]


def in_pairs(x: Array, mode: Mode) -> Array:
    runs = x.shape[-1] // 2 if mode == Mode.INTERLEAVE else 2 if mode == Mode.QUARTER else 1
    return x.split(-1, (runs, 2, x.shape[-1] // (2 * runs)))


def members(x: Array, mode: Mode) -> Members:
    pairs = in_pairs(x, mode)
    return pairs.sliced(-2, 0, 1), pairs.sliced(-2, 1, 2)


def sources(x: Array, mode: Mode) -> Members:
    """As `members`, for what is rotated."""
    if mode != Mode.INTERLEAVE_HALF:
        return members(x, mode)
    a, b = members(x, Mode.INTERLEAVE)
    return a.moved(-3, -1), b.moved(-3, -1)


def turned(x: Members, cos: Members, sin: Members, finish: Rounder, narrow: Rounder = lambda x: x) -> Array:
    """In the shape of `in_pairs`. `narrow` rounds each product, and `finish` each sum."""
    a, b = x
    sums = narrow(a * cos[0]) - narrow(b * sin[0]), narrow(b * cos[1]) + narrow(a * sin[1])
    return concatenate([finish(each) for each in sums], -2)


def rotated(x: Array, cos: Array, sin: Array, mode: Mode, finish: Rounder, narrow: Rounder = lambda x: x) -> Array:
    """`cos` and `sin` have a value for each element."""
    return turned(sources(x, mode), members(cos, mode), members(sin, mode), finish, narrow)
