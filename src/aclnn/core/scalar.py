"""A number with a dtype, as `aclScalar` is."""

import math
import struct
from collections.abc import Callable
from ctypes import c_float
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from aclnn.core.dtypes import DType, Kind, as_dtype, dtypes, log_name, numpy_dtype
from aclnn.core.formats import BinaryFormat
from aclnn.core.status import invalid, shown
from aclnn.core.symbolic.symbols import argument_behind, opaque, opaque_call, type_of

NO_SCALAR = dtypes("STRING INT4 UINT1 COMPLEX32 DT_UNDEFINED")
_LETTERS = {DType.DOUBLE: "d", DType.FLOAT: "f", DType.FLOAT16: "e", DType.BOOL: "?"} | {
    DType[f"{prefix}INT{8 << place}"]: letter
    for prefix, letters in (("", "bhiq"), ("U", "BHIQ"))
    for place, letter in enumerate(letters)
}
_pack_double, _pack_int64 = struct.Struct("<d").pack, struct.Struct("<q").pack
_EXACT_PACKERS = {DType.DOUBLE: _pack_double, DType.INT64: _pack_int64}


class Scalar(NamedTuple):
    """Held as bytes, so that NaN equals itself in a cache key, and 0.0 differs from -0.0."""

    dtype: DType
    content: bytes

    @property
    def value(self) -> Any:
        """A Python bool, int, float or complex."""
        if (pack := _EXACT_PACKERS.get(self.dtype)) and (number := argument_behind(self.content, pack)) is not None:
            return number
        return opaque_call(_decoder(self.dtype), self.content)


@cache
def _decoder(dtype: DType) -> Callable[[bytes], Any]:
    if dtype in _LETTERS:
        unpack = struct.Struct(f"<{_LETTERS[dtype]}").unpack
        return lambda content: unpack(content)[0]
    if dtype.kind is Kind.COMPLEX:
        return lambda content: complex(*struct.unpack("<2f" if dtype.bits == 64 else "<2d", content))
    if format := dtype.format:
        return lambda content: format.value(int.from_bytes(content, "little") % (1 << dtype.bits))
    return lambda content: math.nan


def make_scalar(value: Any, dtype: DType | None = None) -> Scalar:
    """Python's numbers are BOOL, INT64, DOUBLE and COMPLEX128, as in torch_npu. NumPy's keep their dtype."""
    kind = type_of(value)
    if dtype is None and kind is float:
        return Scalar(DType.DOUBLE, opaque_call(_pack_double, value))
    if dtype is None and kind is int:
        if -(2**63) <= value < 2**63:
            return Scalar(DType.INT64, opaque_call(_pack_int64, value))
        dtype = DType.UINT64
    dtype = dtype or as_dtype(kind)
    if numpy_dtype(dtype) is None or dtype in NO_SCALAR:
        raise invalid(f"a scalar of {log_name(dtype)} cannot be made from a number")
    return Scalar(dtype, _encoded(value, dtype))


@opaque
def _encoded(value: Any, dtype: DType) -> bytes:
    try:
        with np.errstate(all="ignore"):
            return np.array(value, numpy_dtype(dtype)).tobytes()
    except (OverflowError, ValueError, TypeError):
        raise invalid(f"{log_name(dtype)} cannot hold {shown(value)}") from None


def rounded(value: float, dtype: DType) -> float:
    """The nearest value of a floating-point dtype, as a scalar of it would hold."""
    result: float = opaque_call(_rounder(dtype), value)
    return result


@cache
def _rounder(dtype: DType) -> Callable[[float], float]:
    """Each new scalar of a call passes here, and NumPy would take longer than all the rest of that call."""
    if dtype is DType.DOUBLE:
        return float
    if dtype is DType.FLOAT:
        return lambda value: c_float(value).value
    if dtype not in (DType.FLOAT16, DType.BF16):
        return lambda value: float(make_scalar(float(value), dtype).value)
    assert isinstance(dtype.format, BinaryFormat)
    digits, largest = dtype.format.mantissa_bits + 1, dtype.format.largest
    finest = 2 - dtype.format.bias - digits

    def to_nearest_even(value: float) -> float:
        if not -2 * largest < value < 2 * largest:
            return value * math.inf
        step = math.ldexp(1, max(math.frexp(value)[1] - digits, finest))
        nearest = round(value / step) * step
        return nearest if 0 < abs(nearest) <= largest else math.copysign(nearest and math.inf, value)

    return to_nearest_even
