"""Finding values in a sorted sequence, or among other values."""

from aclnn.core.scalar import rounded
from aclnn.ir import structure, views
from aclnn.ir.array import Array, computed_in, full
from aclnn.ir.formulas import where
from aclnn.ir.graph import Op
from aclnn.ops import (
    AclnnError,
    Composer,
    Core,
    Operand,
    Status,
    Step,
    checks,
    invalid,
    kernels,
    operator,
    promotion,
    step_failed,
)
from aclnn.ops.binary import rules
from aclnn.ops.binary.elementwise import Computation, elementwise, number, truth_dtype
from aclnn.ops.movement.common import clear, fill, stored_size, taken_as
from aclnn.ops.movement.indices import checked_places
from aclnn.ops.terms import INDICES, INTEGERS, NUMBERS, WIDE_UNSIGNED, ByChip, Chip, DType, Scalar, dtypes, log_name

_SORTED = ByChip(NUMBERS)
_BUCKETED = ByChip("", on_950=f"FLOAT FLOAT16 BF16 {INTEGERS}")
_MEMBERS = ByChip(NUMBERS, from_a2="BF16")
_TRUTHS, _ORDER = ByChip("BOOL"), ByChip("INT64")
_SEARCH = Step("SearchSorted", Core.AICPU)
_CONVERTIBLE = dtypes(f"{NUMBERS} BF16 BOOL {WIDE_UNSIGNED}")
_OPTIONS = "bool outInt32 = false, bool right = false"


def _place_dtype(is_narrow: bool) -> DType:
    return DType.INT32 if is_narrow else DType.INT64


def _insertion_places(sequence: Array, values: Array, right: bool) -> Array:
    """A binary search along the last axis: each step settles one bit of the result."""
    sequence = sequence.reshape((1,) * (values.rank - sequence.rank) + sequence.shape)
    length, strides = sequence.shape[-1], [1]
    while 2 * strides[-1] <= length:
        strides.append(2 * strides[-1])
    table, found = Array(views.in_memory(sequence.node)), full(values.shape, 0, DType.INT64)
    for stride in reversed(strides):
        further = found + stride
        probe = structure.gather(table, -1, further - 1)
        found = where((further > length) | (probe > values if right else probe >= values), found, further)
    return found


def _require_search(call: Composer, sequence: Operand, is_narrow: bool, sorter: Operand | None, out: Operand) -> None:
    checks.require_supported(call, _SORTED, sequence)
    checks.require_same_dtype(out, "what outInt32 asks for", _place_dtype(is_narrow))
    checks.require_rank_at_most(call, checks.MOST_AXES, sequence)
    if sorter:
        checks.require_supported(call, _ORDER, sorter)
        checks.require_shape(sorter, sequence.shape)


def _read(call: Composer, x: Operand, dtype: DType) -> Array:
    return call.read(x, dtype).reshape(x.shape or (1,))


def _in_order(call: Composer, sequence: Operand, values: Array, sorter: Operand | None) -> Array:
    if sorter is None:
        return values
    call.view(sorter)
    places = checked_places(call, sorter, sequence, values.rank - 1, from_end=False, core=Core.AICPU)
    return structure.gather(values, -1, places)


@operator(
    f"SearchSorted(Tensor sortedSequence, Tensor self, {_OPTIONS}, Tensor? sorter, out Tensor out)",
    "math/searchsorted",
    {"sortedSequence self": _SORTED, "sorter": _ORDER, "out": INDICES},
    results=lambda sequence, x, is_narrow, *others: [(_place_dtype(is_narrow), x.shape)],
    step=_SEARCH,
)
def search_sorted(
    call: Composer, sequence: Operand, x: Operand, is_narrow: bool, right: bool, sorter: Operand | None, out: Operand
) -> None:
    """For each element of `self`, the first place in a row of `sortedSequence` where it would keep the order.

    With `right`, the last such place. `sorter` gives the indices that sort a sequence which is not sorted itself.
    """
    _require_search(call, sequence, is_narrow, sorter, out)
    checks.require_supported(call, _SORTED, x)
    checks.require_rank_at_most(call, checks.MOST_AXES, x)
    checks.require_shape(out, x.shape)
    if sequence.rank != 1 and (sequence.rank, sequence.shape[:-1]) != (x.rank, x.shape[:-1]):
        shapes = f"sortedSequence has shape {list(sequence.shape)} and self {list(x.shape)}"
        raise invalid(f"{shapes}; only their last axes may differ, unless the sequence is a vector")
    if sequence.is_empty or x.is_empty:
        return clear(call, out)
    dtype = promotion.promote(sequence.dtype, x.dtype)
    table, values = _read(call, sequence, dtype), _read(call, x, dtype)
    call.write(out, _insertion_places(_in_order(call, sequence, table, sorter), values, right))


@operator(
    f"SearchSorteds(Tensor sortedSequence, Scalar self, {_OPTIONS}, Tensor? sorter, out Tensor out)",
    "math/searchsorted",
    {"sortedSequence": _SORTED, "sorter": _ORDER, "out": INDICES},
    results=lambda sequence, x, is_narrow, *others: [(_place_dtype(is_narrow), ())],
    step=_SEARCH,
)
def search_for_scalar(
    call: Composer, sequence: Operand, x: Scalar, is_narrow: bool, right: bool, sorter: Operand | None, out: Operand
) -> None:
    """SearchSorted for one scalar, in a vector.

    The scalar is rounded to FLOAT and then converted to the sequence's dtype, which truncates it for integers.
    """
    if sequence.dtype not in _CONVERTIBLE:
        raise step_failed(f"sortedSequence is {log_name(sequence.dtype)}, to which the host cannot convert self")
    if out.is_empty:
        raise invalid("out is empty, but must have an element")
    _require_search(call, sequence, is_narrow, sorter, out)
    checks.require_rank(sequence, 1)
    out = call.reinterpret(out, out.dtype, (1,)) if out.size > 1 else out
    if sequence.is_empty:
        return clear(call, out)
    value = full((1,), rounded(taken_as(call, "self", x, DType.FLOAT).value, DType.FLOAT), sequence.dtype).to(
        computed_in(sequence.dtype)
    )
    call.write(out, _insertion_places(_in_order(call, sequence, call.read(sequence), sorter), value, right))


def _require_950(chip: Chip, *arguments: object) -> None:
    if not chip.is_950:
        raise AclnnError(Status.ACLNN_ERR_INNER, f"{chip.name} does not have this operator, which needs a 950")


@operator(
    f"Bucketize(Tensor self, Tensor boundaries, {_OPTIONS}, out Tensor out)",
    "nn/bucketize",
    {"self boundaries": _BUCKETED, "out": INDICES},
    results=lambda x, boundaries, is_narrow, right: [(_place_dtype(is_narrow), x.shape)],
    step=Step("BucketizeV2", Core.AICORE),
    before_nulls=_require_950,
)
def bucketize(call: Composer, x: Operand, boundaries: Operand, is_narrow: bool, right: bool, out: Operand) -> None:
    """For each element, how many of the ascending `boundaries` lie below it, or with `right` not above it."""
    checks.require_supported(call, _BUCKETED, x, boundaries)
    checks.require_same_dtype(out, "what outInt32 asks for", _place_dtype(is_narrow))
    checks.require_rank_at_most(call, checks.MOST_AXES, x)
    checks.require_shape(out, x.shape)
    checks.require_rank(boundaries, 1)
    if x.is_empty or boundaries.is_empty:
        return fill(call, out, 0)
    dtype = promotion.common_by_rank(call.chip, x, boundaries)
    values = _read(call, x, dtype)
    call.write(out, _insertion_places(call.read(boundaries, dtype), values, right))


@elementwise(
    "IsInTensorScalar(Tensor element, Scalar testElement, bool assumeUnique = false, bool invert = false, "
    "out Tensor out)",
    "isin_tensor_scalar",
    {"element testElement": _MEMBERS, "out": _TRUTHS},
    gives=truth_dtype,
    rules=rules.USUAL,
)
def is_scalar(call: Composer, x: Operand, test: Scalar, is_unique: bool, invert: bool, out: Operand) -> Computation:
    """Whether each element equals the scalar, or with `invert` differs from it."""
    step, formula = (kernels.NOT_EQUAL, Array.differs) if invert else (kernels.EQUAL, Array.equals)
    return Computation(step, formula, promotion.common_with_scalar(call.chip, x, test), (x, test))


@operator(
    "IsInScalarTensor(Scalar element, Tensor testElements, bool assumeUnique = false, bool invert = false, "
    "out Tensor out)",
    "math/isin",
    {"element testElements": _MEMBERS, "out": _TRUTHS},
    results=lambda *inputs: [(DType.BOOL, ())],
    step=None,
)
def is_among(call: Composer, x: Scalar, tests: Operand, is_unique: bool, invert: bool, out: Operand) -> None:
    """Whether the scalar equals any of `testElements`, or with `invert` none.

    From ten elements in their storage on, they are compared in the wider of the two dtypes, so a DOUBLE 0.1 is not the
    FLOAT 0.1.
    """
    checks.require_dtype_in(call, "element", x.dtype, _MEMBERS)
    checks.require_supported(call, _MEMBERS, tests)
    checks.require_supported(call, _TRUTHS, out)
    checks.require_rank_at_most(call, checks.MOST_AXES, tests)
    checks.require_rank(out, 0)
    if tests.is_empty or x.value != x.value:
        return fill(call, out, invert)
    dtype = (promotion.promote if stored_size(tests) >= 10 else promotion.promote_by_category)(tests.dtype, x.dtype)
    matches = call.step(kernels.EQUAL, call.read(tests, dtype).equals(number(call, x, dtype)), by=dtype)
    found = call.step(kernels.REDUCE_ANY, matches.reduce(Op.OR, range(tests.rank)))
    call.write(out, call.step(kernels.LOGICAL_NOT, ~found) if invert else found)
