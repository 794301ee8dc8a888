"""What the operators that move elements share."""

import math
from collections.abc import Callable, Sequence

from aclnn.core.scalar import make_scalar
from aclnn.core.spec import dense_spec
from aclnn.ir.array import Array, full
from aclnn.ir.structure import concatenate
from aclnn.level0 import moves
from aclnn.ops import (
    Composer,
    Interim,
    Operand,
    Operator,
    Results,
    Step,
    checks,
    kernel_refused,
    kernels,
    operator,
    step_failed,
    unsupported,
)
from aclnn.ops.signature import Takes
from aclnn.ops.terms import INDICES, INTEGRAL, WIDE_UNSIGNED, ByChip, DType, Kind, Scalar, Shape, dtypes, log_name

BASIC = f"FLOAT FLOAT16 {INTEGRAL}"

Span = tuple[int, int | None, int]
"""Start, stop and step, as in a slice."""


def mover(
    signature: str,
    source: str,
    values: ByChip,
    shape: Callable[..., Shape] | None = None,
    step: Step | None = None,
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

        return operator(signature, source, takes, results=results, step=step, doc=doc or move.__doc__ or "")(compose)

    return declare


def with_an_axis(call: Composer, x: Operand) -> Array:
    return call.view(x).reshape(x.shape or (1,))


def elements(x: Operand) -> Array:
    """With at least one axis, for an operator that records a card's steps apart from its values."""
    return Array(x.node).reshape(x.shape or (1,))


def gathered(call: Composer, x: Operand) -> Interim:
    """Where a card has `elements(x)` after Contiguous."""
    return moves.with_shape(moves.contiguous(call, x), x.shape or (1,))


def constant(dtype: DType) -> Interim:
    """One element that the host has put into a tensor."""
    return moves.as_given(Operand("a constant", dense_spec(dtype, (1,)), -1))


def deliver(call: Composer, out: Operand, values: Array, made: Interim) -> None:
    """Writes values that a card has in `made`, which ViewCopy refuses in another shape.

    Where only the card has widened them, its Cast back is only recorded.
    """
    checks.require_result_shape(out, made.shape, step_failed)
    if made.dtype is not values.dtype and made.dtype is not out.dtype:
        made = call.record_cast(made, out.dtype)
    call.write(out, values, None if made.dtype is out.dtype else made.dtype, made=made)


def taken_as(call: Composer, name: str, scalar: Scalar, dtype: DType) -> Scalar:
    """To CANN's host code, a complex scalar is 0 in any real dtype."""
    if scalar.dtype.kind is not Kind.COMPLEX or dtype.kind is Kind.COMPLEX:
        return scalar
    call.depart(f"{name} is complex, so it counts as 0 in {log_name(dtype)}")
    return make_scalar(0)


def stored_size(x: Operand) -> int:
    """Some checks count the elements of the storage, where they mean those of the view."""
    return math.prod(x.spec.storage_shape)


def require_fill(call: Composer, x: Operand) -> None:
    if call.chip.is_950 and x.dtype in dtypes(WIDE_UNSIGNED):
        raise kernel_refused(f"{x.name} is {log_name(x.dtype)}, for which {call.chip.name} has no Fill kernel")


def fill(call: Composer, out: Operand, value: float) -> None:
    if not out.is_empty:
        call.write(out, call.step(kernels.FILL, full(out.shape, value, out.dtype)))


def clear(call: Composer, out: Operand) -> None:
    """By ZerosLike, which reads what it overwrites."""
    if not out.is_empty:
        call.write(out, call.step(kernels.ZEROS_LIKE, full(call.view(out).shape, 0, out.dtype)))


def moved_as(x: Operand) -> DType | None:
    """Several kernels lack BOOL, so CANN casts it to INT8 and back."""
    return DType.INT8 if x.dtype is DType.BOOL else None


def filled(shape: Shape, value: Scalar, dtype: DType) -> Array:
    """A scalar is converted on the host, not by the chip's Cast."""
    number = value.value
    if dtype is DType.FLOAT8_E8M0:
        fraction, exponent = math.frexp(number)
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
