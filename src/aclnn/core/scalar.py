"""A number with a dtype, as `aclScalar` is."""

import math
import struct
from typing import Any, NamedTuple

import numpy as np

from aclnn.core.dtypes import DType, Kind, as_dtype, dtypes, log_name, numpy_dtype
from aclnn.core.status import invalid, shown

NO_SCALAR = dtypes("STRING INT4 UINT1 COMPLEX32 DT_UNDEFINED")


class Scalar(NamedTuple):
    """Held as bytes, so that NaN equals itself in a cache key, and 0.0 differs from -0.0."""

    dtype: DType
    content: bytes

    @property
    def value(self) -> Any:
        """A Python bool, int, float or complex."""
        dtype, code = self.dtype, int.from_bytes(self.content, "little", signed=self.dtype.kind is Kind.SIGNED)
        if dtype.kind is Kind.COMPLEX:
            return complex(*struct.unpack("<2f" if dtype.bits == 64 else "<2d", self.content))
        if dtype is DType.DOUBLE:
            return struct.unpack("<d", self.content)[0]
        if dtype.format:
            return dtype.format.value(code % (1 << dtype.bits))
        if dtype.kind is Kind.OPAQUE:
            return math.nan
        return bool(code) if dtype is DType.BOOL else code


def make_scalar(value: Any, dtype: DType | None = None) -> Scalar:
    """Python's numbers are BOOL, INT64, DOUBLE and COMPLEX128, as in torch_npu. NumPy's keep their dtype."""
    if dtype is None and type(value) is int and not -(2**63) <= value < 2**63:
        dtype = DType.UINT64
    dtype = dtype or as_dtype(type(value))
    same_bytes = numpy_dtype(dtype)
    if same_bytes is None or dtype in NO_SCALAR:
        raise invalid(f"a scalar of {log_name(dtype)} cannot be made from a number")
    try:
        with np.errstate(all="ignore"):
            return Scalar(dtype, np.array(value, same_bytes).tobytes())
    except (OverflowError, ValueError, TypeError):
        raise invalid(f"{log_name(dtype)} cannot hold {shown(value)}") from None
