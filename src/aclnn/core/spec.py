"""Everything about a tensor except its memory: all that phase 1 may look at."""

import math
import operator
from collections.abc import Iterable
from enum import Enum
from typing import NamedTuple, SupportsIndex

from aclnn.core.dtypes import DType, DTypeLike, as_dtype
from aclnn.core.status import invalid

Shape = tuple[int, ...]
ShapeLike = Iterable[SupportsIndex] | SupportsIndex

LARGEST_SIZE = 2**63 - 1
LARGEST_RANK = 64


class Format(Enum):
    """`aclFormat`."""

    UNDEFINED = -1
    NCHW = 0
    NHWC = 1
    ND = 2
    NC1HWC0 = 3
    FRACTAL_Z = 4
    NC1HWC0_C04 = 12
    HWCN = 16
    NDHWC = 27
    FRACTAL_NZ = 29
    NCDHW = 30
    NDC1HWC0 = 32
    FRACTAL_Z_3D = 33
    NC = 35
    NCL = 47
    FRACTAL_NZ_C0_16 = 50
    FRACTAL_NZ_C0_32 = 51
    FRACTAL_NZ_C0_2 = 52
    FRACTAL_NZ_C0_4 = 53
    FRACTAL_NZ_C0_8 = 54

    __hash__ = object.__hash__  # as for DType: Enum's own hash is slow


BLOCKED_FORMATS = frozenset(format for format in Format if "C1" in format.name or format.name.startswith("FRACTAL"))
CHANNELS_FIRST = {3: Format.NCL, 4: Format.NCHW, 5: Format.NCDHW}
"""By rank."""


class Spec(NamedTuple):
    """Strides, offset and storage shape count elements, also in the types that pack two to a byte."""

    dtype: DType
    shape: Shape
    strides: Shape
    offset: int
    format: Format
    storage_shape: Shape
    unpacked: bool = False  # a type narrower than a byte that is stored one to a byte, as ml_dtypes does

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def rank(self) -> int:
        return len(self.shape)

    @property
    def stored_bits(self) -> int:
        return 8 if self.unpacked else self.dtype.bits

    @property
    def is_contiguous(self) -> bool:
        if self.strides == row_major(self.shape) or self.size == 0:
            return True
        pairs = zip(self.shape, self.strides, row_major(self.shape), strict=True)
        return all(size == 1 or stride == dense for size, stride, dense in pairs)

    @property
    def offset_bytes(self) -> int:
        """From the storage's base to the first element. An odd offset of a 4-bit type rounds down, as in CANN."""
        return self.offset * self.stored_bits // 8 if self.offset and self.size else 0

    @property
    def byte_reach(self) -> tuple[int, int]:
        """The half-open range of bytes that holds the view, counted from its first element."""
        if self.size == 0:
            return 0, 0
        low, high = reach(self.shape, self.strides)
        return low * self.stored_bits // 8, -(-(high + 1) * self.stored_bits // 8)

    def densified(self) -> "Spec":
        return self._replace(strides=row_major(self.shape))


def row_major(shape: Shape) -> Shape:
    strides = [1] * len(shape)
    for axis in range(len(shape) - 1, 0, -1):
        strides[axis - 1] = strides[axis] * max(shape[axis], 1)
    return tuple(strides)


def reach(shape: Shape, strides: Shape) -> tuple[int, int]:
    """The lowest and the highest element that a non-empty view touches, counted from its first."""
    spans = [(size - 1) * stride for size, stride in zip(shape, strides, strict=True)]
    return sum(span for span in spans if span < 0), sum(span for span in spans if span > 0)


def resized(shape: Shape, axis: int, *sizes: int) -> Shape:
    """With `sizes` in place of one axis."""
    return (*shape[:axis], *sizes, *shape[axis + 1 :])


def broadcast_shapes(first: Shape, second: Shape) -> Shape | None:
    rank = max(len(first), len(second))
    pairs = list(zip((1,) * (rank - len(first)) + first, (1,) * (rank - len(second)) + second, strict=True))
    if any(a != b and 1 not in (a, b) for a, b in pairs):
        return None
    return tuple(b if a == 1 else a for a, b in pairs)


def dense_spec(dtype: DType, shape: Shape, format: Format = Format.ND) -> Spec:
    return Spec(dtype, shape, row_major(shape), 0, format, shape)


def make_spec(
    dtype: DTypeLike,
    shape: ShapeLike,
    strides: ShapeLike | None = None,
    offset: SupportsIndex = 0,
    format: str | Format = Format.ND,
    storage_shape: ShapeLike | None = None,
    unpacked: bool = False,
) -> Spec:
    """A spec from a user's words, for a view that memory could hold."""
    storage = None if storage_shape is None else _sizes("storage_shape", storage_shape)
    steps = None if strides is None else _integers("strides", strides)
    spec = raw_spec(as_dtype(dtype), _sizes("shape", shape), steps, operator.index(offset), format, storage)
    spec = spec._replace(unpacked=True) if unpacked else spec
    require_addressable(spec)
    return spec


def raw_spec(
    dtype: DType, shape: Shape, strides: Shape | None, offset: int, format: str | Format, storage_shape: Shape | None
) -> Spec:
    """With any numbers at all, as C allows. The storage defaults to the smallest that holds the view."""
    strides = row_major(shape) if strides is None else strides
    if len(strides) != len(shape):
        raise invalid(f"shape {list(shape)} has {len(shape)} axes, but strides {list(strides)} has {len(strides)}")
    if storage_shape is None and offset == 0 and (0 in shape or strides == row_major(shape)):
        storage_shape = shape
    elif storage_shape is None:
        storage_shape = (max(0, offset if 0 in shape else offset + reach(shape, strides)[1] + 1),)
    return Spec(dtype, shape, strides, offset, _as_format(format), storage_shape)


def require_addressable(spec: Spec) -> None:
    low, high = spec.byte_reach
    counts = (*spec.shape, *spec.strides, *spec.storage_shape, spec.size, spec.offset)
    byte_counts = (spec.size * spec.stored_bits // 8, high - low, spec.offset_bytes + low, spec.offset_bytes + high)
    if any(abs(count) > LARGEST_SIZE for count in (*counts, *byte_counts)):
        raise invalid(f"{describe_view(spec)} has a size beyond 63 bits")


def describe_view(spec: Spec) -> str:
    return f"a {spec.dtype} view of shape {list(spec.shape)}, strides {list(spec.strides)} and offset {spec.offset}"


def _integers(name: str, given: ShapeLike) -> Shape:
    try:
        if isinstance(given, str | bytes):
            raise TypeError
        items = given if isinstance(given, Iterable) else (given,)
        values = tuple(operator.index(item) for item, _ in zip(items, range(LARGEST_RANK + 1), strict=False))
    except TypeError:
        raise TypeError(f"{name} must be a sequence of integers, not {given!r}") from None
    if len(values) > LARGEST_RANK:
        raise invalid(f"{name} has more than {LARGEST_RANK} axes")
    if any(value.bit_length() > 128 for value in values):  # too long even to print
        raise invalid(f"{name} has a size beyond 63 bits")
    return values


def _sizes(name: str, given: ShapeLike) -> Shape:
    sizes = _integers(name, given)
    if any(size < 0 for size in sizes):
        raise invalid(f"{name} {list(sizes)} has a negative size")
    return sizes


def _as_format(given: str | Format) -> Format:
    if isinstance(given, Format):
        return given
    if not isinstance(given, str):
        raise TypeError(f"format must be a name such as 'ND', not {type(given).__name__}")
    name = given.upper().removeprefix("ACL_").removeprefix("FORMAT_")
    if name not in Format.__members__:
        raise invalid(f"{given!r} is not a CANN format; those are {', '.join(Format.__members__)}")
    return Format[name]
