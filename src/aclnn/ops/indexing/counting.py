"""Counting how often each number, or each range of numbers, occurs."""

import math

from aclnn.core.scalar import rounded
from aclnn.ir.formulas import minimum, where
from aclnn.ops import Composer, Operand, Step, checks, invalid, operator, promotion, step_failed
from aclnn.ops.binary.elementwise import number
from aclnn.ops.indexing.places import flat, tally
from aclnn.ops.reduction.axes import fill
from aclnn.ops.terms import INTEGERS, NUMBERS, ByChip, DType, Scalar, is_integer, log_name

_NUMBERS = ByChip(INTEGERS)
_WEIGHTS = ByChip(f"{NUMBERS} BOOL")
_COUNTS = ByChip("FLOAT DOUBLE INT32 INT64")
_BINNED = ByChip(f"FLOAT FLOAT16 {INTEGERS}")


def _count_dtype(weights: Operand | None) -> DType:
    if weights is None:
        return DType.INT64
    return DType.FLOAT if weights.dtype is DType.FLOAT else DType.DOUBLE


@operator(
    "Bincount(Tensor self, Tensor? weights, int64_t minlength, out Tensor out)",
    "math/bincount",
    {"self": _NUMBERS, "weights": _WEIGHTS, "out": _COUNTS},
    results=lambda x, weights, length: [(_count_dtype(weights), (max(length, 0),))],
)
def bincount(call: Composer, x: Operand, weights: Operand | None, least: int, out: Operand) -> None:
    """How often each number from 0 on occurs in the vector `self`, or the sum of its `weights`.

    `out` must have a place for each number, and at least `minlength`. An `out` that is left to us has `minlength`.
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
    if x.dtype is not DType.UINT8 or length <= 128:  # indices are checked as signed numbers
        call.check_indices(x, out, 0)
    places, dtype = call.read(x, DType.INT32), _count_dtype(weights)
    counts = tally(places, length + 1, call.read(weights, dtype).to(DType.DOUBLE) if weights else None)
    call.write(out, counts.sliced(0, 0, length), dtype)


@operator(
    "Histc(Tensor self, int64_t bins = 100, Scalar min = 0, Scalar max = 0, out Tensor out)",
    "math/histc",
    _BINNED,
    results=lambda x, bins, lowest, highest: [(x.dtype, (bins,))],
    step=Step("Histogram"),
)
def histogram(call: Composer, x: Operand, bins: int, lowest: Scalar, highest: Scalar, out: Operand) -> None:
    """How many elements lie in each of `bins` equal parts of the range from `min` to `max`, both included.

    The two are first converted to the dtype of `self`. If they are equal, the range is that of the elements; and if
    those are all equal, it reaches 1 further each way.
    """
    checks.require_supported(call, _BINNED, x, out)
    first, last = (rounded(each.value.real, DType.FLOAT) for each in (lowest, highest))
    if first != last and not (abs(first) < math.inf and abs(last) < math.inf):
        raise invalid(f"min is {first} and max is {last}, but both must be finite")
    if is_integer(x.dtype) and first != last:
        first, last = int(first), int(last)
    if bins <= 0 or first > last:
        raise invalid(f"bins is {bins}, min is {first} and max is {last}; bins must be positive, and min at most max")
    if not promotion.can_cast(out.dtype, x.dtype):
        raise invalid(f"out is {log_name(out.dtype)}, which cannot be cast to self, {log_name(x.dtype)}")
    checks.require_shape(out, (bins,))
    checks.require_rank_at_most(call, checks.MOST_AXES, x)
    if x.is_empty:
        return fill(call, out, 0)
    values = flat(call.read(x)).to(DType.DOUBLE)
    if first == last or (last - first < 1e-6 and not call.chip.is_before_a2):
        low, high = values.min(0).stored(), values.max(0).stored()
    else:
        low, high = (number(call, each, x.dtype).to(DType.DOUBLE) for each in (lowest, highest))
    margin = low.equals(high).to(DType.DOUBLE)
    low, high = low - margin, high + margin
    places = minimum(((values - low) * bins / (high - low)).to(DType.INT64), bins - 1)
    call.write(out, tally(where((values >= low) & (values <= high), places, bins), bins + 1).sliced(0, 0, bins))
