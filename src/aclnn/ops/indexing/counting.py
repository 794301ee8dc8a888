"""Counting how often each number, or each range of numbers, occurs."""

import math

from aclnn.core.scalar import rounded
from aclnn.ir.array import computed_in
from aclnn.ir.formulas import minimum, where
from aclnn.ops import Composer, Core, Operand, Step, checks, invalid, kernels, operator, promotion, step_failed
from aclnn.ops.indexing.places import flat, tally
from aclnn.ops.movement.common import clear, deliver, fill, filled, taken_as
from aclnn.ops.terms import INTEGERS, NUMBERS, ByChip, DType, Family, Scalar, is_integer, log_name

_NUMBERS = ByChip(INTEGERS)
_WEIGHTS = ByChip(f"{NUMBERS} BOOL")
_COUNTS = ByChip("FLOAT DOUBLE INT32 INT64")
_BINNED = ByChip(f"FLOAT FLOAT16 {INTEGERS}")
_BINCOUNT = Step("Bincount", ByChip("", on_950="FLOAT"))


def _count_dtype(weights: Operand | None) -> DType:
    if weights is None:
        return DType.INT64
    return DType.FLOAT if weights.dtype is DType.FLOAT else DType.DOUBLE


@operator(
    "Bincount(Tensor self, Tensor? weights, int64_t minlength, out Tensor out)",
    "math/bincount",
    {"self": _NUMBERS, "weights": _WEIGHTS, "out": _COUNTS},
    results=lambda x, weights, length: [(_count_dtype(weights), (max(length, 0),))],
    step=None,
)
def bincount(call: Composer, x: Operand, weights: Operand | None, least: int, out: Operand) -> None:
    """How often each number from 0 on occurs in the vector `self`, or the sum of its `weights`.

    `out` must have a place for each number, and at least `minlength`. An `out` that is left to us has `minlength`.
    Without `weights`, the 950 counts in FLOAT.
    """
    checks.require_supported(call, _NUMBERS, x)
    checks.require_supported(call, _COUNTS, out)
    checks.require_plain_format(x, out)
    checks.require_rank(x, 1)
    if weights:
        checks.require_supported(call, _WEIGHTS, weights)
        checks.require_same_format(weights, x)
        checks.require_shape(weights, x.shape)
    if x.is_empty:
        return fill(call, out, 0) if least > 0 else None
    if (length := max((*out.shape[:1], least))) >= 2**31:
        raise invalid(f"the result would have {length} elements, but must have fewer than 2**31")
    checks.require_result_shape(out, (length,), step_failed)
    dtype = DType.FLOAT if call.chip.is_950 and not weights else _count_dtype(weights)
    if x.dtype is not DType.UINT8 or length <= 128:  # indices are checked as signed numbers
        call.check_indices(x, out, 0, core=_BINCOUNT.core(call.chip, dtype))
    places = call.read(x, DType.INT32)
    terms = [call.read(weights, dtype)] if weights else []
    ones = [] if weights or call.chip.is_950 else [call.record(kernels.FILL, dtype=dtype, shape=x.shape)]
    made = call.record(_BINCOUNT, places, *terms, *ones, dtype=dtype, shape=(length,), by=dtype)
    counts = tally(places, length + 1, *(each.to(DType.DOUBLE) for each in terms))
    deliver(call, out, counts.sliced(0, 0, length).to(dtype), made)


def _as_int32(bound: Scalar) -> int:
    """As an x86 host converts it."""
    value = bound.value
    if isinstance(value, int):
        return (value + 2**31) % 2**32 - 2**31
    return int(value) if abs(value) < 2**31 else -(2**31)


def _histogram_step(call: Composer, x: Operand, out: Operand) -> tuple[Step, DType]:
    """And the dtype of its counts."""
    if call.chip.family in (Family.ASCEND310B, Family.ASCEND910):
        return Step("Histogram", Core.AICPU), computed_in(x.dtype)
    is_float = call.chip.is_950 and not is_integer(out.dtype)
    return Step("Histogram", Core.AICORE, "HistogramV2"), DType.FLOAT if is_float else DType.INT32


@operator(
    "Histc(Tensor self, int64_t bins = 100, Scalar min = 0, Scalar max = 0, out Tensor out)",
    "math/histc",
    _BINNED,
    results=lambda x, bins, lowest, highest: [(x.dtype, (bins,))],
    step=None,
)
def histogram(call: Composer, x: Operand, bins: int, lowest: Scalar, highest: Scalar, out: Operand) -> None:
    """How many elements lie in each of `bins` equal parts of the range from `min` to `max`, both included.

    The two are first converted to the dtype of `self`. If they are equal, the range is that of the elements; and if
    those are all equal, it reaches 1 further each way.
    """
    checks.require_supported(call, _BINNED, x, out)
    lowest, highest = taken_as(call, "min", lowest, x.dtype), taken_as(call, "max", highest, x.dtype)
    first, last = (rounded(each.value, DType.FLOAT) for each in (lowest, highest))
    if first != last and not (abs(first) < math.inf and abs(last) < math.inf):
        raise invalid(f"min is {first} and max is {last}, but both must be finite")
    if is_integer(x.dtype):
        first, last = _as_int32(lowest), _as_int32(highest)
    if bins <= 0 or first > last:
        raise invalid(f"bins is {bins}, min is {first} and max is {last}; bins must be positive, and min at most max")
    if not promotion.can_cast(out.dtype, x.dtype):
        raise invalid(f"out is {log_name(out.dtype)}, which cannot be cast to self, {log_name(x.dtype)}")
    checks.require_shape(out, (bins,))
    checks.require_rank_at_most(call, checks.MOST_AXES, x)
    if x.is_empty:
        return clear(call, out)
    source = call.read(x)
    values, is_found = flat(source).to(DType.DOUBLE), first == last or last - first < 1e-6
    extremes = (kernels.REDUCE_MIN, kernels.REDUCE_MAX) if is_found and x.rank and not call.chip.is_before_a2 else ()
    ends = [call.record(step, source, shape=()) for step in extremes]
    if first == last or (is_found and not call.chip.is_before_a2):
        low, high = values.min(0).stored(), values.max(0).stored()
    else:
        low, high = (filled((), each, x.dtype).to(DType.DOUBLE) for each in (lowest, highest))
    margin = low.equals(high).to(DType.DOUBLE)
    low, high = low - margin, high + margin
    places = minimum(((values - low) * bins / (high - low)).to(DType.INT64), bins - 1)
    counts = tally(where((values >= low) & (values <= high), places, bins), bins + 1).sliced(0, 0, bins)
    step, dtype = _histogram_step(call, x, out)
    call.write(out, call.step(step, counts, dtype, reads=[source, *ends]), dtype)
