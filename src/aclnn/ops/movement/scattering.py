"""Writing single elements at places that indices name. In place, nothing else is touched."""

from aclnn.core.scalar import NO_SCALAR
from aclnn.ir import structure
from aclnn.ir.array import Array, full, identity
from aclnn.ir.formulas import maximum, where
from aclnn.ir.graph import Op
from aclnn.level0 import moves
from aclnn.ops import (
    AclnnError,
    Composer,
    Core,
    Operand,
    Status,
    checks,
    declare_in_place,
    invalid,
    kernel_refused,
    operator,
    require_copyable,
    step_failed,
    undefined,
    unsupported,
)
from aclnn.ops.indexing.places import added_at, for_arithmetic
from aclnn.ops.movement.common import BASIC, constant, deliver, elements, filled, gathered
from aclnn.ops.movement.indices import checked_places, front, require_rank_of, require_within, rounded_at
from aclnn.ops.movement.scatter_routes import SCATTER_ADD, record_scatter, step_for_rows
from aclnn.ops.movement.touched import at_touched, is_sparse, is_widened
from aclnn.ops.promotion import is_complex, is_floating
from aclnn.ops.terms import COMPLEX, INDICES, ByChip, DType, Scalar, log_name

SCATTERED = ByChip(f"{BASIC} DOUBLE {COMPLEX}", from_a2="BF16")
MEAN = 5
_NAMES = {1: "add", 2: "mul", 3: "max", 4: "min", MEAN: "mean"}
_REDUCTIONS = {1: Op.ADD, 2: Op.MULTIPLY, 3: Op.MAXIMUM, 4: Op.MINIMUM, MEAN: Op.ADD}
_ON_TRUTHS = {Op.ADD: Op.OR, Op.MULTIPLY: Op.AND, Op.MAXIMUM: Op.OR, Op.MINIMUM: Op.AND}


def _require_places(
    call: Composer, x: Operand, dim: int, index: Operand, source: Operand | Scalar, out: Operand
) -> int:
    """Gives the axis. Beside a tensor without axes, the 950 compares no sizes."""
    checks.require_rank_at_most(call, checks.MOST_AXES, x)
    require_rank_of(x, index, scalar_is_vector=call.chip.is_950)
    if out.rank:
        checks.require_shape(out, x.shape)
    axis = checks.axis_of("dim", dim, x)
    require_within(index, x, axis)
    if isinstance(source, Operand):
        require_rank_of(x, source, scalar_is_vector=call.chip.is_950)
        if source.rank and index.rank:
            require_within(index, source)
    return axis


def scatter_elements(
    call: Composer,
    x: Operand,
    dim: int,
    index: Operand,
    source: Operand | Scalar,
    reduce: int,
    out: Operand,
    *,
    with_self: bool = True,
) -> None:
    """Without `with_self`, an element of `x` counts only where no index points."""
    if isinstance(source, Operand):
        checks.require_one_dtype(call, SCATTERED, x, source, out)
    elif not index.is_empty:  # else CANN copies any dtype
        checks.require_one_dtype(call, SCATTERED, x, out)
    if index.is_empty:
        table = gathered(call, x)
        if isinstance(source, Operand):
            gathered(call, source)
        require_copyable(table, out)
        return call.write(out, Array(x.node), made=table)
    checks.require_supported(call, INDICES, index)
    shape, reduction = index.shape or (1,), _NAMES.get(reduce, "none")
    if isinstance(source, Operand):
        table, updates, placed = gathered(call, x), gathered(call, source), elements(source)
    else:
        updates = moves.expanded(call, constant(x.dtype), shape) if x.rank else constant(x.dtype)
        table, placed = gathered(call, x), filled(updates.shape, source, x.dtype)
    axis = _require_places(call, x, dim, index, source, out)
    made, core = record_scatter(call, table, dim, index, updates, reduction, with_self=with_self, is_in_place=out is x)
    if placed.size < index.size:
        failure = kernel_refused if core is Core.AICORE else undefined
        raise failure(f"index has shape {list(index.shape)}, but there is only one value to place")
    checks.require_result_shape(out, x.shape, step_failed)
    if (reduce == MEAN and x.dtype is DType.BOOL) or (reduce in (3, 4, MEAN) and is_complex(x.dtype)):
        raise unsupported(f"reduce {reduce} for {log_name(x.dtype)}")
    if not with_self and step_for_rows(call, table, dim, index, updates, reduction) is SCATTER_ADD:
        call.depart(f"index is broadcast along rows, so {call.chip.name} adds to {x.name} whatever includeSelf says")
        with_self = True
    background, places = elements(x), checked_places(call, index, x, axis, from_end=True, core=core)
    if reduce not in _REDUCTIONS:
        return deliver(call, out, structure.scatter(background, axis, places, front(placed, shape)), made)

    def update(table: Array, at: Array) -> Array:
        result = (_reduced if with_self else _reduced_without)(table, axis, at, front(placed, shape), reduce)
        is_choice = reduce in (3, 4)  # which never saturates
        return result.to(x.dtype) if is_choice else rounded_at(call, core, table, axis, at, result)

    if (is_widened(x.dtype) or reduce == MEAN or not with_self) and is_sparse(background, shape):
        return deliver(call, out, at_touched(background, axis, places, shape, update), made)
    deliver(call, out, update(background, places), made)


def _operation(reduce: int, dtype: DType) -> Op:
    return _ON_TRUTHS[_REDUCTIONS[reduce]] if dtype is DType.BOOL else _REDUCTIONS[reduce]


def _mean(totals: Array, counts: Array) -> Array:
    """One of integers is rounded down."""
    if is_floating(totals.dtype):
        return totals / counts.to(totals.dtype)
    totals = totals.to(DType.INT64)
    return totals / counts - (totals < totals / counts * counts).to(DType.INT64)


def _hits(background: Array, axis: int, places: Array, start: int) -> Array:
    return added_at(full(background.shape, start, DType.INT64), axis, places, full(places.shape, 1, DType.INT64))


def _reduced(background: Array, axis: int, places: Array, placed: Array, reduce: int) -> Array:
    op = _operation(reduce, background.dtype)
    result = structure.scatter(for_arithmetic(background), axis, places, for_arithmetic(placed), op)
    return _mean(result, _hits(background, axis, places, 1)) if reduce == MEAN else result


def _reduced_without(background: Array, axis: int, places: Array, placed: Array, reduce: int) -> Array:
    op, placed = _operation(reduce, background.dtype), for_arithmetic(placed)
    neutral, hits = full(background.shape, identity(op, placed.dtype), placed.dtype), _hits(background, axis, places, 0)
    result = structure.scatter(neutral, axis, places, placed, op)
    result = _mean(result, maximum(hits, 1)) if reduce == MEAN else result
    return where(hits > 0, result, background.to(result.dtype))


_NOTES = (
    "A negative index counts from the end. `reduce` 1 adds to what is there and 2 multiplies it, for the narrow floats "
    "in FLOAT. CANN's code also has, as experiments, 3 for the maximum, 4 for the minimum and 5 for the mean, all with "
    "`self`'s element; a mean of integers is rounded down. Those three are not implemented for complex numbers, nor "
    "5 for BOOL. Any other value replaces."
)


@operator(
    "Scatter(Tensor self, int64_t dim, Tensor index, Tensor src, int64_t reduce = 0, out Tensor out)",
    "nn/scatter",
    {"self src out": SCATTERED, "index": INDICES},
    step=None,
    doc="`self`, with each element of `src` at its own position, but at its index's place along the axis `dim`."
    f"\n\n{_NOTES}",
)
def scatter(call: Composer, x: Operand, dim: int, index: Operand, source: Operand, reduce: int, out: Operand) -> None:
    scatter_elements(call, x, dim, index, source, reduce, out)


@operator(
    "ScatterValue(Tensor self, int64_t dim, Tensor index, Scalar value, int64_t reduce = 0, out Tensor out)",
    "nn/scatter",
    {"self out": SCATTERED, "index": INDICES},
    step=None,
    doc=f"`self`, with `value` at each index's own position, but at that place along the axis `dim`.\n\n{_NOTES}",
)
def scatter_value(
    call: Composer, x: Operand, dim: int, index: Operand, value: Scalar, reduce: int, out: Operand
) -> None:
    if is_complex(value.dtype) and not is_complex(x.dtype):
        raise invalid(f"value is {log_name(value.dtype)}, but must be real, as {x.name} is {log_name(x.dtype)}")
    if x.dtype in NO_SCALAR and not (x.rank or index.is_empty):
        reason = f"{x.name} is {log_name(x.dtype)}, in which CANN cannot make a tensor of value"
        raise AclnnError(Status.ACLNN_ERR_PARAM_NULLPTR, reason)
    scatter_elements(call, x, dim, index, value, reduce, out)


declare_in_place(scatter)
declare_in_place(scatter_value)
