"""Seeded inputs. They rest on PCG64's raw bits and on IEEE's basic operations, so no CPU and no NumPy changes them."""

import math
import operator
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from aclnn.core.dtypes import COMPLEX_PART, DType, DTypeLike, Kind, is_integer, numpy_dtype
from aclnn.core.formats import FloatFormat
from aclnn.core.spec import ShapeLike, Spec, make_spec
from aclnn.core.tensor import Tensor, make_tensor, memory_of
from aclnn.testing.number_line import Reals, nearest

_AT_ONCE = 1 << 16  # even, for the 4-bit types
_USUAL_REACH = 5  # as in CANN's precision standard
_LN2 = 0.6931471805599453

Bounds = tuple[float, float]
Words = NDArray[np.uint64]


def random(
    dtype: DTypeLike,
    shape: ShapeLike,
    seed: int,
    name: str = "",
    *,
    range: Bounds | None = None,
    normal: Bounds | None = None,
) -> Any:
    """Values that are uniform over `range`, ends included, or `normal` with that mean and deviation.

    With a parameter's `name`, they are what `aclnn run --random SEED` gives that parameter. The result is a NumPy
    array, or a `Tensor` where NumPy and ml_dtypes lack the dtype.
    """
    tensor = random_tensor(make_spec(dtype, shape), seed, name, range, normal)
    return tensor if numpy_dtype(tensor.dtype) is None else tensor.numpy()


def usual_range(dtype: DType) -> Bounds:
    lowest, highest = _limits(COMPLEX_PART.get(dtype, dtype))
    return (0.25, 4.0) if dtype is DType.FLOAT8_E8M0 else (max(lowest, -_USUAL_REACH), min(highest, _USUAL_REACH))


def random_tensor(spec: Spec, seed: int, name: str, bounds: Bounds | None, normal: Bounds | None) -> Tensor:
    """A view's whole storage is filled."""
    if operator.index(seed) < 0:
        raise ValueError(f"the seed is {seed}, but must not be negative")
    if bounds and normal:
        raise ValueError("give either range or normal")
    dtype = COMPLEX_PART.get(spec.dtype, spec.dtype)
    bits = np.random.PCG64(np.random.SeedSequence(seed, spawn_key=tuple(name.encode())))
    chunks = _normal(dtype, bits, *normal) if normal else _uniform(dtype, bits, *(bounds or usual_range(dtype)))
    content = np.empty(max(spec.offset_bytes + spec.byte_reach[1], 0), np.uint8)
    memory = memory_of(content)
    memory.require_holds(spec)
    filled = 0
    while filled < content.size:
        piece = _encoded(dtype, next(chunks))[: content.size - filled]
        content[filled : filled + piece.size] = piece
        filled += piece.size
    if dtype.bits == 4 and spec.size % 2 and spec.is_contiguous:
        content[-1] &= 15
    return make_tensor(spec, memory)


def _limits(dtype: DType) -> Bounds:
    if dtype.format:
        return -dtype.format.largest, dtype.format.largest
    if dtype is DType.FLOAT8_E8M0:
        return 2.0**-127, 2.0**127
    if dtype.kind is Kind.OPAQUE:
        raise ValueError(f"{dtype} values can only come from a file")
    lowest = -(1 << dtype.bits - 1) if dtype.kind is Kind.SIGNED else 0
    return lowest, 1 if dtype is DType.BOOL else lowest + (1 << dtype.bits) - 1


def _forever(draw: Callable[[Words], NDArray[Any]], bits: np.random.PCG64) -> Iterator[NDArray[Any]]:
    while True:
        yield draw(bits.random_raw(_AT_ONCE))


def _fractions(words: Words) -> Reals:
    return np.asarray((words >> np.uint64(11)).astype(np.float64) * 2.0**-53)


def _uniform(dtype: DType, bits: np.random.PCG64, low: float, high: float) -> Iterator[NDArray[Any]]:
    lowest, highest = _limits(dtype)
    if not lowest <= low <= high <= highest:
        raise ValueError(f"the range is {low} to {high}, but must ascend, and lie within {lowest:g} to {highest:g}")
    if dtype.format:

        def reals(words: Words) -> Reals:
            return np.clip(low * (1 - _fractions(words)) + high * _fractions(words), low, high)

        return _forever(reals, bits)
    if dtype is DType.FLOAT8_E8M0:  # its codes are the exponents plus 127
        mantissa, exponent = math.frexp(low)
        first, last = exponent + 126 + (mantissa > 0.5), math.frexp(high)[1] + 126
    else:
        first, last = math.ceil(low), math.floor(high)
    if first > last:
        raise ValueError(f"no value of {dtype} lies from {low} to {high}")
    count, start = last - first + 1, np.uint64(first % (1 << 64))
    return _forever(lambda words: words if count >> 64 else words % np.uint64(count) + start, bits)


def _normal(dtype: DType, bits: np.random.PCG64, mean: float, deviation: float) -> Iterator[NDArray[Any]]:
    if not dtype.format:
        raise ValueError(f"normal values need a floating-point dtype; give {dtype} a range")
    largest = dtype.format.largest
    if not (abs(mean) <= largest and 0 <= deviation <= largest):
        raise ValueError(f"the mean is {mean} and the deviation {deviation}, but {dtype} allows 0 to {largest:g}")

    def polar(words: Words) -> Reals:
        """Marsaglia's method, which makes a pair of each point in the unit disc."""
        points = (2 * _fractions(words) - 1).reshape(-1, 2)
        squares = points[:, 0] * points[:, 0] + points[:, 1] * points[:, 1]
        points, squares = (x[(squares > 0) & (squares < 1)] for x in (points, squares))
        unit = points * np.sqrt(-2 * _log(squares) / squares)[:, None]
        return np.asarray(np.clip(unit.reshape(-1) * deviation + mean, -largest, largest))

    return _forever(polar, bits)


def _log(x: Reals) -> Reals:
    """NumPy's differs in the last place from one CPU to the next."""
    mantissa, exponent = np.frexp(x)
    ratio, series = (mantissa - 1) / (mantissa + 1), np.zeros_like(x)
    for odd in range(35, 0, -2):
        series = series * (ratio * ratio) + 1 / odd
    return np.asarray(2 * ratio * series + exponent * _LN2)


def _encoded(dtype: DType, values: NDArray[Any]) -> NDArray[np.uint8]:
    if not dtype.format:
        codes = values.astype(f"u{max(dtype.bits // 8, 1) if is_integer(dtype) else 1}")
    elif (stored := numpy_dtype(dtype)) is not None:
        codes = nearest(dtype.format, values).astype(stored)
    else:
        codes = _codes(dtype.format, nearest(dtype.format, values))
    return np.asarray(codes[::2] & 15 | codes[1::2] << 4 if dtype.bits == 4 else codes.view(np.uint8))


def _codes(form: FloatFormat, values: Reals) -> NDArray[np.uint8]:
    table = np.array([form.value(code) for code in range(1 << form.bits)])
    order = np.argsort(table, kind="stable")
    return order[np.searchsorted(table[order], values)].astype(np.uint8)
