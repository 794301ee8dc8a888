"""What the operators that move elements share."""

import math
from collections.abc import Callable, Sequence

from aclnn.ir.array import Array, full
from aclnn.ir.structure import concatenate
from aclnn.ops import Composer, Operand, Operator, Results, Step, checks, operator, unsupported
from aclnn.ops.signature import Takes
from aclnn.ops.terms import INDICES, INTEGRAL, ByChip, DType, Kind, Scalar, Shape, log_name

BASIC = f"FLOAT FLOAT16 {INTEGRAL}"

Span = tuple[int, int | None, int]
"""Start, stop and step, as in a slice."""


def mover(
    signature: str,
    source: str,
    values: ByChip,
    shape: Callable[..., Shape] | None = None,
    step: str = "",
    doc: str = "",
) -> Callable[[Callable[..., None]], Operator]:
    """Declares an operator whose one result has the dtype of its first tensor, which it checks before all else.

    `shape` takes the inputs; without it the result has the first tensor's. Without a `step`, it takes its own.
    """
    takes: Takes = {"index": INDICES, "self out": values} if "Tensor index" in signature else values

    def results(x: Operand, *others: object) -> Results:
        return [(x.dtype, shape(x, *others) if shape else x.shape)]

    def declare(move: Callable[..., None]) -> Operator:
        def compose(call: Composer, x: Operand, *others: Operand) -> None:
            checks.require_one_dtype(call, values, x, others[-1])
            move(call, x, *others)

        own, text = Step(step) if step else None, doc or move.__doc__ or ""
        return operator(signature, source, takes, results=results, step=own, doc=text)(compose)

    return declare


def with_an_axis(call: Composer, x: Operand) -> Array:
    return call.view(x).reshape(x.shape or (1,))


def moved_as(x: Operand) -> DType | None:
    """Several kernels lack BOOL, so CANN casts it to INT8 and back."""
    return DType.INT8 if x.dtype is DType.BOOL else None


def filled(shape: Shape, value: Scalar, dtype: DType) -> Array:
    """A scalar is converted on the host, not by the chip's Cast."""
    number = value.value
    if dtype is DType.FLOAT8_E8M0:
        fraction, exponent = math.frexp(number.real)
        if number != 0 and not (fraction == 0.5 and -126 < exponent <= 128):
            raise unsupported(f"a value other than 0 or a power of two for {log_name(dtype)}")
        return full(shape, exponent + 126 if number else 0, DType.UINT8).reinterpreted(dtype)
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
