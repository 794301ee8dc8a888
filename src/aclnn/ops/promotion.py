"""CANN's rules for the common dtype of operands, and for the casts that it makes unasked."""

from functools import reduce

from aclnn.core.dtypes import COMPLEX_PART, DType, Kind, dtypes, is_integer, log_name
from aclnn.core.scalar import Scalar
from aclnn.core.status import invalid
from aclnn.level0.composer import Operand

_ORDINARY = dtypes("BOOL UINT8 INT8 INT16 INT32 INT64 FLOAT16 BF16 FLOAT DOUBLE COMPLEX32 COMPLEX64 COMPLEX128")
_WIDE_UNSIGNED = dtypes("UINT16 UINT32 UINT64")
_CATEGORY = {Kind.BOOL: 0, Kind.UNSIGNED: 1, Kind.SIGNED: 1, Kind.FLOAT: 2, Kind.COMPLEX: 3, Kind.OPAQUE: -1}
_COMPLEX_OF = {part: whole for whole, part in COMPLEX_PART.items()} | {DType.BF16: DType.COMPLEX64}


def is_floating(dtype: DType) -> bool:
    return dtype.kind is Kind.FLOAT


def is_complex(dtype: DType) -> bool:
    return dtype.kind is Kind.COMPLEX


def is_integral(dtype: DType) -> bool:
    """BOOL included."""
    return dtype is DType.BOOL or is_integer(dtype)


def promote(*types: DType) -> DType:
    """DT_UNDEFINED where there is no common dtype."""
    return reduce(_promote_pair, types)


def _promote_pair(a: DType, b: DType) -> DType:
    if a is b:
        return a
    low, high = sorted((a, b), key=lambda dtype: (_CATEGORY[dtype.kind], dtype.bits))
    if low in _WIDE_UNSIGNED and high in (DType.COMPLEX64, DType.COMPLEX128):
        return DType.COMPLEX128 if low.bits == 64 else high
    if not {a, b} <= _ORDINARY:
        return DType.DT_UNDEFINED
    if is_complex(high) and is_floating(low):
        return _COMPLEX_OF[_promote_pair(low, COMPLEX_PART[high])]
    if _CATEGORY[low.kind] == _CATEGORY[high.kind] and low.bits == high.bits:
        return DType.FLOAT if is_floating(low) else DType.INT16
    return high


def promote_with_scalar(tensor: DType, scalar: DType) -> DType:
    """A scalar decides only when it is of a higher category: boolean, integer, floating, complex."""
    if _CATEGORY[scalar.kind] <= _CATEGORY[tensor.kind]:
        return tensor
    if is_complex(scalar):
        return _COMPLEX_OF.get(tensor, DType.DT_UNDEFINED if is_floating(tensor) else DType.COMPLEX64)
    return promote(tensor, DType.FLOAT if is_floating(scalar) else scalar)


def can_cast(source: DType, target: DType) -> bool:
    if is_complex(source) or target is DType.BOOL:
        return source.kind is target.kind
    return not (is_floating(source) and is_integer(target))


def common_dtype(*operands: Operand) -> DType:
    dtype = promote(*(x.dtype for x in operands))
    if dtype is DType.DT_UNDEFINED:
        given = " and ".join(f"{x.name} is {log_name(x.dtype)}" for x in operands)
        raise invalid(f"{given}, which have no common dtype")
    return dtype


def require_result_fits(dtype: DType, out: Operand) -> None:
    if not can_cast(dtype, out.dtype):
        raise invalid(f"the result is {log_name(dtype)}, which cannot be cast to {out.name}, {log_name(out.dtype)}")


def require_scalar_fits(name: str, scalar: Scalar, dtype: DType) -> None:
    if not can_cast(scalar.dtype, dtype):
        raise invalid(f"{name} is {log_name(scalar.dtype)}, which cannot be cast to {log_name(dtype)}")
