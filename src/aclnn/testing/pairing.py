"""Settles the dtype and the shape of a comparison from what its two sides say, or names what is ambiguous."""

import math
import os
from dataclasses import replace
from typing import Any, NamedTuple

from aclnn.core.dtypes import DType, Kind, as_dtype, dtypes, is_integer
from aclnn.core.spec import Shape, make_spec
from aclnn.testing.sides import Raw, Side, blaming, opened, side_of

_WITHOUT_VALUES = dtypes("FLOAT6_E3M2 FLOAT6_E2M3 UINT1 STRING DT_UNDEFINED")


class ShapesDiffer(ValueError):
    pass


class Pair(NamedTuple):
    got: Side
    want: Side
    dtype: DType  # whose tolerance and ulp hold


def paired(got: Any, want: Any, dtype: DType | None, shape: Shape | None) -> Pair:
    given = [side_of(got, "got"), side_of(want, "want")]
    sides = [side for side, _ in given]
    shapes = [side.spec.shape if isinstance(side, Side) else side.fields.get("shape") for side in sides]
    for place, (side, named) in enumerate(given):
        if named and isinstance(side, Side):
            with blaming(side.label):
                sides[place] = _as_named(side, as_dtype(named), shapes[1 - place] if shape is None else shape)
    dtypes_said = [_dtype_said_by(side) for side in sides]
    if shape is None and shapes == [None, None] and (dtype or any(dtypes_said)) and not all(dtypes_said):
        _require_one_length(*(side.label for side in sides))
    # WANT goes first, so that GOT is measured against it; and a raw file goes after a side that has a shape.
    first = 0 if shapes[1] is None and shapes[0] is not None else 1
    one = _settled(sides[first], dtype, dtypes_said[1 - first], shapes[1 - first] if shape is None else shape)
    other = _settled(sides[1 - first], dtype, dtypes_said[first], one.spec.shape if shape is None else shape)
    a, b = (other, one) if first else (one, other)
    for side in (a, b):
        if side.spec.dtype in _WITHOUT_VALUES:
            raise ValueError(f"{side.label}: {side.spec.dtype} has no values to compare; compare its bytes as uint8")
    judged = dtype or _narrower(a, b)
    if len({x.kind is Kind.COMPLEX for x in (judged, a.spec.dtype, b.spec.dtype)}) > 1:
        raise ValueError(f"{_both(a, b)}, and cannot be compared as {judged.numpy_name}")
    shape = _common_shape(a, b) if shape is None else shape
    return Pair(_reshaped(a, shape), _reshaped(b, shape), judged)


def _require_one_length(got: str, want: str) -> None:
    """Of two raw files with no shape, nothing tells which has the wrong size."""
    if (a := os.path.getsize(got)) != (b := os.path.getsize(want)):
        advice = f"if their dtypes differ, name each, as in {got}:float16 {want}:float32"
        raise ValueError(f"{got} has {a:,} bytes and {want} has {b:,}; {advice}")


def _dtype_said_by(side: Side | Raw) -> DType | None:
    if isinstance(side, Raw):
        return as_dtype(side.fields["dtype"]) if side.fields else None
    return None if side.is_untyped else side.spec.dtype


def _settled(side: Side | Raw, dtype: DType | None, others: DType | None, shape: Shape | None) -> Side:
    if isinstance(side, Raw):
        return opened(side, dtype or others, shape)
    if side.is_named:
        return side
    if side.is_untyped:
        # NumPy names its own types, so the bytes are of none of those, whatever the other side holds.
        dtype = dtype or (others if others in _SAVED_UNTYPED else None)
        if not dtype or max(dtype.bits, 8) != side.spec.dtype.bits:
            size = side.spec.dtype.bits // 8
            raise ValueError(f"{side.label} does not say what its {size}-byte items are; {_naming(size)}")
    return (dtype and _as_bits(side, dtype, shape)) or side


_SAVED_UNTYPED = dtypes("BF16 HIFLOAT8 FLOAT8_E5M2 FLOAT8_E4M3FN FLOAT8_E8M0 FLOAT4_E2M1 FLOAT4_E1M2 INT4 COMPLEX32")


def _naming(item_bytes: int) -> str:
    return f"give the dtype, such as {({1: 'float8_e4m3fn', 2: 'bfloat16'}).get(item_bytes, 'float32')}"


def _as_named(side: Side, dtype: DType, shape: Shape | None) -> Side:
    if side.spec.dtype is dtype and not side.is_untyped:
        return replace(side, is_named=True)
    if read := _as_bits(side, dtype, shape):
        return read
    held = f"items of {side.spec.dtype.bits} bits" if side.is_untyped else side.spec.dtype.numpy_name
    raise ValueError(f"it holds {held}, which cannot be read as {dtype.numpy_name}")


def _as_bits(side: Side, dtype: DType, shape: Shape | None) -> Side | None:
    """Its integers as the bit patterns of `dtype`, if they can be those."""
    spec, read = side.spec, replace(side, is_untyped=False, is_named=True)
    if not is_integer(spec.dtype) or spec.dtype.bits < 8:
        return None
    is_dense = spec.is_contiguous and not (side.is_big_endian or spec.offset)
    count = spec.size if shape is None or side.is_untyped else math.prod(shape)
    if dtype.bits == 4 and shape and is_dense and count != spec.size and -(-count // 2) == spec.byte_reach[1]:
        return replace(read, spec=make_spec(dtype, shape))  # packed
    if max(dtype.bits, 8) != spec.dtype.bits or (is_integer(dtype) and not side.is_untyped):
        return None
    is_narrow = dtype.bits < 8
    holds_nibbles = is_narrow and not side.is_untyped
    return replace(read, spec=spec._replace(dtype=dtype, unpacked=is_narrow), holds_nibbles=holds_nibbles)


def _both(got: Side, want: Side) -> str:
    return f"{got.label} holds {got.spec.dtype.numpy_name} and {want.label} holds {want.spec.dtype.numpy_name}"


def _narrower(got: Side, want: Side) -> DType:
    """The wider side is then a reference of higher precision, or a result that was widened to be saved."""
    a, b = got.spec.dtype, want.spec.dtype
    is_whole = [is_integer(x) or x is DType.BOOL for x in (a, b)]
    if a is b or all(is_whole) or (b is DType.INT64 and not is_whole[0]):
        return a
    if any(is_whole):
        whole = got if is_whole[0] else want
        if whole.is_named:
            return whole.spec.dtype
        problem = f"its integers may be values or bit patterns; {_naming(whole.spec.dtype.bits // 8)}"
        raise ValueError(f"{_both(got, want)}. In {whole.label}, {problem} or {whole.spec.dtype.numpy_name}")
    if a.bits == b.bits:
        raise ValueError(f"{_both(got, want)}; give the dtype whose tolerance holds")
    return a if a.bits < b.bits else b


def _common_shape(got: Side, want: Side) -> Shape:
    """Harnesses flatten, and add or drop axes of one element. Any other difference may be a transposition."""
    a, b = got.spec.shape, want.spec.shape
    long_a, long_b = ([size for size in shape if size != 1] for shape in (a, b))
    shapes = f"{got.label} has shape {list(a)}, but {want.label} has {list(b)}"
    if got.spec.size != want.spec.size:
        raise ShapesDiffer(shapes)
    if long_a != long_b and len(a) > 1 and len(b) > 1:
        raise ShapesDiffer(f"{shapes}; give one shape to compare them in row order")
    return a if len(long_a) > len(long_b) else b


def _reshaped(side: Side, shape: Shape) -> Side:
    spec = side.spec
    if spec.shape == shape:
        return side
    if spec.size != math.prod(shape):
        raise ShapesDiffer(f"{side.label} has shape {list(spec.shape)}, which cannot be read as {list(shape)}")
    strides = None
    if not spec.is_contiguous:
        axes = [(size, stride) for size, stride in zip(spec.shape, spec.strides, strict=True) if size != 1]
        if len(axes) == 1:
            strides = [stride * axes[0][1] for stride in make_spec(spec.dtype, shape).strides]
        elif [size for size, _ in axes] == [size for size in shape if size != 1]:
            strides = [0 if size == 1 else axes.pop(0)[1] for size in shape]
        else:
            raise ValueError(f"{side.label} is not stored in row order, so it cannot be read as {list(shape)}")
    return replace(side, spec=make_spec(spec.dtype, shape, strides, spec.offset, unpacked=spec.unpacked))
