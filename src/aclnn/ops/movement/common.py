"""What the operators that move elements share."""

from collections.abc import Sequence

from aclnn.core.dtype_groups import INTEGRAL
from aclnn.core.dtypes import DType, Kind, log_name
from aclnn.core.scalar import Scalar
from aclnn.core.spec import Shape
from aclnn.core.status import unsupported
from aclnn.ir.array import Array, full
from aclnn.ir.structure import concatenate
from aclnn.level0.composer import Composer
from aclnn.level0.operand import Operand

BASIC = f"FLOAT FLOAT16 {INTEGRAL}"

Span = tuple[int, int, int]
"""Start, stop and step, as in a slice."""


def require_whole_bytes(x: Operand) -> None:
    if x.dtype.bits < 8:
        raise unsupported(f"{x.name} of {log_name(x.dtype)}")


def with_an_axis(call: Composer, x: Operand) -> Array:
    return call.view(x).reshape(x.shape or (1,))


def converted(call: Composer, x: Operand, *dtypes: DType) -> Array:
    """Cast to each dtype in turn, which the chip must have kernels for. Where it has them already, its bits."""
    values = call.view(x)
    for dtype in dtypes:
        if dtype is not values.dtype:
            values = call.cast(values, dtype, x.name)
    return values


def filled(shape: Shape, value: Scalar, dtype: DType) -> Array:
    """A scalar is converted on the host, not by the chip's Cast."""
    number = value.value
    if dtype is DType.FLOAT8_E8M0:
        if number != 0:
            raise unsupported(f"a value other than 0 for {log_name(dtype)}")
        return full(shape, 0, DType.UINT8).reinterpreted(dtype)
    if dtype is DType.BOOL and value.dtype.kind is Kind.FLOAT:
        number = abs(number) >= (2.0**-52 if value.dtype is DType.DOUBLE else 2.0**-23)
    return full(shape, number, dtype)


def rejoined(x: Array, cuts: Sequence[tuple[int, Sequence[Span]]]) -> Array:
    """Each named axis made anew of these spans of it. Every block goes straight from `x` to its place."""
    if not cuts:
        return x
    (axis, spans), *others = cuts
    parts = (x.sliced(axis, *span) for span in spans)
    return concatenate([rejoined(part, others) for part in parts if part.size], axis)
