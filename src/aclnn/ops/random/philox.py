"""Philox 4x32-10 (Salmon and others, 2011), and the distributions that are drawn from it.

The key is the seed. Half of the counter is the offset, and the other half is an element's place in row-major order.
So calls with different offsets share no counter, however large they are and however little the offset has advanced.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

from aclnn.core.dtypes import DType
from aclnn.core.spec import Shape
from aclnn.ir import graph
from aclnn.ir.array import Array
from aclnn.ir.formulas import cos, iota, log, minimum, sqrt

_ROUNDS = 10
_MULTIPLIERS = 0xD2511F53, 0xCD9E8D57
_KEY_STEPS = 0x9E3779B9, 0xBB67AE85


def philox(counter: Sequence[Array], key: Sequence[Array]) -> tuple[Array, ...]:
    """Four random words, from the four of a counter and the two of a key. All are UINT32."""
    a, b, c, d = counter
    for _ in range(_ROUNDS):
        (low_a, high_a), (low_c, high_c) = (
            _halves(word.to(DType.UINT64) * _built_in(by, DType.UINT64))
            for word, by in zip((a, c), _MULTIPLIERS, strict=True)
        )
        a, b, c, d = high_c ^ b ^ key[0], low_c, high_a ^ d ^ key[1], low_a
        key = [word + _built_in(step, DType.UINT32) for word, step in zip(key, _KEY_STEPS, strict=True)]
    return a, b, c, d


def places(shape: Shape) -> Array:
    """Each element's number in row-major order."""
    return iota((math.prod(shape),), 0).reshape(shape)


class Draws(NamedTuple):
    """The random numbers of one call. The seed and the offset are UINT64, without axes."""

    seed: Array
    offset: Array

    def words(self, place: Array) -> tuple[Array, ...]:
        return philox((*_halves(place.to(DType.UINT64)), *_halves(self.offset)), _halves(self.seed))

    def bits(self, shape: Shape) -> Array:
        """UINT64."""
        return _joined(*self.words(places(shape))[:2])

    def below(self, shape: Shape, limit: Array) -> Array:
        """UINT64, from 0 to just under `limit`: the high half of its product with 64 random bits."""
        x, y = (word.to(DType.UINT64) for word in self.words(places(shape))[:2])
        low, high = (half.to(DType.UINT64) for half in _halves(limit))
        middle = y * low + _shifted(x * low, 32)
        return y * high + _shifted(middle, 32) + _shifted(x * high + middle.rounded(DType.UINT32).to(x.dtype), 32)

    def uniform(self, shape: Shape, dtype: DType) -> Array:
        """FLOAT or DOUBLE, from 0 to just under 1."""
        return self.uniform_at(places(shape), dtype)

    def uniform_at(self, place: Array, dtype: DType) -> Array:
        return _fraction(self.words(place)[:2], dtype)

    def exponential(self, shape: Shape, dtype: DType) -> Array:
        """Of rate 1. It is neither zero nor infinite."""
        return _exponential(self.words(places(shape))[:2], dtype)

    def normal(self, shape: Shape, dtype: DType) -> Array:
        """By Box and Muller's transform."""
        words = self.words(places(shape))
        return sqrt(2 * _exponential(words[:2], dtype)) * cos(_fraction(words[2:], dtype) * (2 * math.pi))


def _fraction(words: Sequence[Array], dtype: DType) -> Array:
    if dtype is DType.FLOAT:
        return _shifted(words[1], 8).to(DType.INT32).to(dtype) * 2.0**-24
    return _shifted(_joined(*words), 11).to(DType.INT64).to(dtype) * 2.0**-53


def _exponential(words: Sequence[Array], dtype: DType) -> Array:
    """FLOAT takes more bits than it holds, so that the tail goes on to 22."""
    if dtype is DType.FLOAT:
        return -log(minimum((_shifted(words[1], 1).to(DType.INT32).to(dtype) + 0.5) * 2.0**-31, 1 - 2.0**-24))
    return -log(minimum(_fraction(words, dtype) + 2.0**-54, 1 - 2.0**-53))


def _built_in(value: int, dtype: DType) -> Array:
    """Known to the compiler, which can then use the narrow multiplications."""
    return Array(graph.Constant(dtype, (), value))


def _shifted(x: Array, bits: int) -> Array:
    return x >> _built_in(bits, x.dtype)


def _halves(x: Array) -> tuple[Array, Array]:
    return x.to(DType.UINT32), _shifted(x, 32).to(DType.UINT32)


def _joined(low: Array, high: Array) -> Array:
    return low.to(DType.UINT64) | high.to(DType.UINT64) << _built_in(32, DType.UINT64)
