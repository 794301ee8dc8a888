"""Inputs and reference results. The data keeps to values on which every peer follows CANN's rules."""

import math
from dataclasses import dataclass
from typing import Any, Literal

import en_dtypes
import ml_dtypes
import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
Shape = tuple[int, ...]
Layout = Literal["dense", "transposed", "sliced", "stepped"]

TYPES = {
    "f16": np.float16,
    "f32": np.float32,
    "f64": np.float64,
    "bf16": ml_dtypes.bfloat16,
    "e4m3": ml_dtypes.float8_e4m3fn,
    "e5m2": ml_dtypes.float8_e5m2,
    "hif8": en_dtypes.hifloat8,
    "e2m1": ml_dtypes.float4_e2m1fn,
    "e1m2": en_dtypes.float4_e1m2,
    "i4": ml_dtypes.int4,
    "i8": np.int8,
    "u8": np.uint8,
    "i32": np.int32,
    "i64": np.int64,
}
SLICES = {"sliced": slice(3, -5, 1), "stepped": slice(0, 2**62, 2)}
_PERIOD = 262_139  # a prime, and far more than a branch predictor can learn


@dataclass
class Case:
    operator: str
    inputs: tuple[Array, ...]
    expected: Array
    out: Array | None  # shared by all contestants, so that none gets better pages; None asks for a fresh one
    moved: int  # bytes read plus bytes written
    axis: int | None = None
    layout: Layout = "dense"

    @property
    def first(self) -> Array:
        """The first input as the operator sees it."""
        return _view(self.inputs[0], self.layout)


def empty(shape: Shape, dtype: Any) -> Array:
    """Starts on a cache line, as PyTorch's tensors do, and has all its pages."""
    size = math.prod(shape) * np.dtype(dtype).itemsize
    buffer = np.ones(size + 64, np.uint8)
    return buffer[-buffer.ctypes.data % 64 :][:size].view(dtype).reshape(shape)


def raw(array: Array) -> Array:
    return array.reshape(-1).view(np.uint8)


def is_4_bit(array: Array) -> bool:
    return array.dtype.name.startswith(("int4", "float4"))


def packed(array: Array) -> Array:
    """Two elements to a byte, from the one to a byte that ml_dtypes and en_dtypes keep."""
    codes, pairs = raw(array), empty((array.size // 2,), np.uint8)
    return np.bitwise_or(codes[0::2] & 15, codes[1::2] << 4, out=pairs)


def cast(source: str, target: str, shape: Shape, layout: Layout = "dense", fresh: bool = False) -> Case:
    block = sample(source, target)
    x = tiled(block, shape)
    expected = np.ascontiguousarray(_view(tiled(block.astype(TYPES[target]), shape), layout))
    out = None if fresh else empty(expected.shape, expected.dtype)
    # A step of two still brings in every cache line.
    read = _stored_bytes(x if layout == "stepped" else _view(x, layout))
    return Case("cast", (x,), expected, out, read + _stored_bytes(expected), layout=layout)


def embedding(dtype: str, table: Shape, index_type: str, count: int) -> Case:
    weight = tiled(sample(dtype, dtype), table)
    indices = _random().integers(0, table[0], count, TYPES[index_type])
    expected = weight[indices]
    out = empty(expected.shape, expected.dtype)
    return Case("embedding", (weight, indices), expected, out, indices.nbytes + 2 * out.nbytes)


def masked_select(dtype: str, shape: Shape, percent: int, mask_shape: Shape | None = None) -> Case:
    x = tiled(sample(dtype, dtype), shape)
    mask = tiled(_random().random(_PERIOD) < percent / 100, mask_shape or shape)
    expected = x[np.broadcast_to(mask, shape)]
    return Case("masked_select", (x, mask), expected, empty((x.size,), x.dtype), x.nbytes + mask.size + expected.nbytes)


def one_hot(dtype: str, count: int, classes: int, axis: int) -> Case:
    labels = _random().integers(0, classes, count)
    hits = labels[:, None] == np.arange(classes) if axis else np.arange(classes)[:, None] == labels
    out = empty(hits.shape, TYPES[dtype])
    return Case("one_hot", (labels,), hits.astype(out.dtype), out, labels.nbytes + out.nbytes, axis)


def prod(dtype: str, shape: Shape, axis: int | None) -> Case:
    """Factors are 1 or -1, but for three along the axis, so the product is exact in any order and precision."""
    random = _random()
    x = tiled(random.choice([-1, 1], _PERIOD).astype(np.int8), shape)
    lanes = x.reshape(-1, 1) if axis is None else np.moveaxis(x, axis, 0)
    for place in (0, len(lanes) // 2, -1):
        lanes[place] *= random.integers(1, 4, lanes.shape[1:], np.int8)
    expected = np.asarray(x.prod(axis, np.int8)).astype(TYPES[dtype])
    factors = empty(shape, expected.dtype)
    factors[...] = x
    return Case(
        "prod", (factors,), expected, empty(expected.shape, expected.dtype), factors.nbytes + expected.nbytes, axis
    )


def _random() -> np.random.Generator:
    return np.random.default_rng(0)


def sample(source: str, target: str) -> Array:
    values = _random().standard_normal(_PERIOD, np.float32)
    if target == "i4":
        values = (values * 3).clip(-8, 7)
    elif any(np.issubdtype(TYPES[name], np.integer) for name in (source, target)):
        values = (values * 30).clip(-127, 127)
        values = abs(values) if "u8" in (source, target) else values
    elif target in ("e2m1", "e1m2"):
        values = values.astype(ml_dtypes.bfloat16).astype(np.float32)  # CANN rounds to BF16 first; the peers do not
    return values.astype(TYPES[source])


def tiled(block: Array, shape: Shape) -> Array:
    array = empty(shape, block.dtype)
    target, source = raw(array), raw(block)
    for start in range(0, target.size, source.size):
        target[start : start + source.size] = source[: target.size - start]
    return array


def _view(array: Array, layout: Layout) -> Array:
    if layout in SLICES:
        return array[:, SLICES[layout]]
    return array.T if layout == "transposed" else array


def _stored_bytes(array: Array) -> int:
    return array.size // 2 if is_4_bit(array) else array.nbytes
