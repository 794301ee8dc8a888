"""Every `aclDataType`, and the names that users may give for one."""

from enum import Enum, auto
from functools import cache, lru_cache
from typing import Any

import numpy as np

from aclnn.core import formats
from aclnn.core.status import invalid
from aclnn.core.undisturbed import undisturbed


class Kind(Enum):
    BOOL = auto()
    SIGNED = auto()
    UNSIGNED = auto()
    FLOAT = auto()
    COMPLEX = auto()
    OPAQUE = auto()  # can be named, but no operator computes with it


class DType(Enum):
    """An element type. `value` is its `aclDataType` number and `bits` its size."""

    FLOAT = 0, 32, Kind.FLOAT, "float32", formats.SINGLE
    FLOAT16 = 1, 16, Kind.FLOAT, "float16", formats.HALF
    DOUBLE = 11, 64, Kind.FLOAT, "float64", formats.DOUBLE
    BF16 = 27, 16, Kind.FLOAT, "bfloat16", formats.BRAIN
    INT8 = 2, 8, Kind.SIGNED, "int8"
    INT16 = 6, 16, Kind.SIGNED, "int16"
    INT32 = 3, 32, Kind.SIGNED, "int32"
    INT64 = 9, 64, Kind.SIGNED, "int64"
    UINT8 = 4, 8, Kind.UNSIGNED, "uint8"
    UINT16 = 7, 16, Kind.UNSIGNED, "uint16"
    UINT32 = 8, 32, Kind.UNSIGNED, "uint32"
    UINT64 = 10, 64, Kind.UNSIGNED, "uint64"
    BOOL = 12, 8, Kind.BOOL, "bool"
    COMPLEX32 = 33, 32, Kind.COMPLEX, "complex32"
    COMPLEX64 = 16, 64, Kind.COMPLEX, "complex64"
    COMPLEX128 = 17, 128, Kind.COMPLEX, "complex128"
    HIFLOAT8 = 34, 8, Kind.FLOAT, "hifloat8", formats.HIFLOAT8
    FLOAT8_E5M2 = 35, 8, Kind.FLOAT, "float8_e5m2", formats.E5M2
    FLOAT8_E4M3FN = 36, 8, Kind.FLOAT, "float8_e4m3fn", formats.E4M3FN
    FLOAT4_E2M1 = 40, 4, Kind.FLOAT, "float4_e2m1fn", formats.E2M1
    FLOAT4_E1M2 = 41, 4, Kind.FLOAT, "float4_e1m2", formats.E1M2
    INT4 = 29, 4, Kind.SIGNED, "int4"
    FLOAT8_E8M0 = 37, 8, Kind.OPAQUE, "float8_e8m0fnu"
    FLOAT6_E3M2 = 38, 6, Kind.OPAQUE, "float6_e3m2fn"
    FLOAT6_E2M3 = 39, 6, Kind.OPAQUE, "float6_e2m3fn"
    UINT1 = 30, 1, Kind.OPAQUE, "uint1"
    STRING = 13, 8, Kind.OPAQUE, "str"
    DT_UNDEFINED = -1, 8, Kind.OPAQUE, "undefined"

    bits: int
    kind: Kind
    numpy_name: str
    format: formats.FloatFormat | None

    def __new__(cls, number: int, *facts: Any) -> "DType":
        member = object.__new__(cls)
        member._value_ = number
        member.bits, member.kind, member.numpy_name = facts[:3]
        member.format = facts[3] if member.kind is Kind.FLOAT else None
        return member

    # Enum hashes in Python, and a dtype is part of the cache key of every call.
    __hash__ = object.__hash__

    def __str__(self) -> str:
        return self.name

    def __repr__(self) -> str:
        return f"DType.{self.name}"


DTypeLike = Any
"""A `DType`, one of its names, or a NumPy, ml_dtypes, PyTorch or Python type."""

COMPLEX_PART = {DType.COMPLEX32: DType.FLOAT16, DType.COMPLEX64: DType.FLOAT, DType.COMPLEX128: DType.DOUBLE}


def dtypes(names: str) -> frozenset[DType]:
    return frozenset(DType[name] for name in names.split())


def is_integer(dtype: DType) -> bool:
    return dtype.kind is Kind.SIGNED or dtype.kind is Kind.UNSIGNED


def log_name(dtype: DType) -> str:
    """The spelling in CANN's logs, which people search for."""
    return "DT_BFLOAT16" if dtype is DType.BF16 else "DT_" + dtype.name.removeprefix("DT_")


@cache
def log_names(chosen: frozenset[DType]) -> str:
    *others, last = [log_name(dtype) for dtype in DType if dtype in chosen] or ["nothing"]
    return f"{', '.join(others)} or {last}" if others else last


_BY_NAME = {
    **{dtype.name.lower(): dtype for dtype in DType},
    **{dtype.numpy_name: dtype for dtype in DType},
    **dict.fromkeys(("half", "fp16"), DType.FLOAT16),
    **dict.fromkeys(("single", "fp32"), DType.FLOAT),
    **dict.fromkeys(("int", "long"), DType.INT64),
    "fp64": DType.DOUBLE,
    "bool_": DType.BOOL,
    "float4_e2m1fn_x2": DType.FLOAT4_E2M1,
}


def as_dtype(given: DTypeLike) -> DType:
    if type(given) is DType:
        return given
    if isinstance(given, str):
        name = given.lower().removeprefix("acl_").removeprefix("dt_")
    elif type(given).__module__ == "torch" and type(given).__name__ == "dtype":
        name = str(given).removeprefix("torch.")
    elif isinstance(given, np.dtype | type) and given is not object:
        name = _numpy_name(given)
    else:
        raise TypeError(f"expected a dtype, such as 'float16' or numpy.float16, not {type(given).__name__}")
    if name not in _BY_NAME:
        raise invalid(f"{given!r} is not a CANN dtype; those are {', '.join(dtype.name for dtype in DType)}")
    return _BY_NAME[name]


@lru_cache(maxsize=256)  # NumPy works a dtype's name out anew each time, which takes as long as a small call
def _numpy_name(given: "np.dtype[Any] | type") -> str:
    dtype = np.dtype(given)
    if dtype.kind == "O" and isinstance(given, type):
        raise TypeError(f"expected a dtype, such as 'float16' or numpy.float16, not the class {given.__name__}")
    return "str" if dtype.kind in "SUT" else dtype.name


@cache
def numpy_dtype(dtype: DType) -> "np.dtype[Any] | None":
    """The type of NumPy or ml_dtypes that has the same bytes, if there is one."""
    if dtype in dtypes("BF16 FLOAT8_E5M2 FLOAT8_E4M3FN FLOAT8_E8M0"):
        with undisturbed():
            import ml_dtypes  # slow to import, and most programs never need it

        extended: np.dtype[Any] = np.dtype(getattr(ml_dtypes, dtype.numpy_name))
        return extended
    if dtype.bits < 8 or dtype.kind is Kind.OPAQUE or dtype in dtypes("HIFLOAT8 COMPLEX32"):
        return None
    return np.dtype(dtype.numpy_name)
