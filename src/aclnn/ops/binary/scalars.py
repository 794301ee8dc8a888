"""The value of a scalar argument in the dtype in which an operator computes."""

from typing import Any

from aclnn.core.scalar import rounded
from aclnn.ir.array import Array, computed_in, full
from aclnn.ops.terms import DType, Kind, Scalar

_FLOAT_EPSILON = 2.0**-23


def value_in(number: Scalar, dtype: DType) -> Any:
    """Rounded, if `dtype` is a float."""
    return rounded(number.value.real, dtype) if dtype.kind is Kind.FLOAT else number.value


def constant(number: Scalar, dtype: DType) -> Array:
    """Rounded here, so that no kernel has to. An integer dtype truncates the value, and keeps its low bits."""
    return full((), value_in(number, dtype), computed_in(dtype))


def survives_rounding(number: Scalar, dtype: DType, precision: DType = DType.FLOAT) -> bool:
    """CANN's test of whether a float dtype will do for a scalar. Its margin is absolute, so tiny values pass."""
    return bool(abs(value_in(number, dtype) - value_in(number, precision)) <= _FLOAT_EPSILON)
