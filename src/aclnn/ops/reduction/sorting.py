"""aclnnArgsort and aclnnSort. Equal elements always keep their order, and NaN counts as the largest."""

import math

from aclnn.ir.array import Array, full
from aclnn.ir.composites.sorting import Sort
from aclnn.level0.conversion import cast_value
from aclnn.level0.moves import contiguous, reshaped, swapped
from aclnn.ops import Composer, Interim, Operand, checks, invalid, kernels, operator, undefined
from aclnn.ops.failures import failing_as_null
from aclnn.ops.movement.common import fill
from aclnn.ops.reduction import sort_routes
from aclnn.ops.reduction.axes import length_along
from aclnn.ops.reduction.routes import copy, write_made
from aclnn.ops.reduction.sort_routes import Pair
from aclnn.ops.terms import INTEGERS, WIDE_UNSIGNED, ByChip, DType, Family

_COMMON = f"FLOAT FLOAT16 {INTEGERS}"
_KEYS = ByChip(_COMMON, from_a2="BF16", on_950=WIDE_UNSIGNED)
_SORTED = ByChip(f"{_COMMON} BF16 BOOL", on_950=WIDE_UNSIGNED)
_SORTED_OUT = ByChip(f"{_COMMON} BF16 BOOL DOUBLE", on_950=WIDE_UNSIGNED, not_on_950="DOUBLE")
_INDICES = ByChip("INT64")
_MOST_AXES_OF_A_SHAPE = 25


@operator(
    "Argsort(Tensor self, int64_t dim = -1, bool descending = false, out Tensor out)",
    "math/argsort",
    {"self": _KEYS, "out": _INDICES},
    results=lambda x, dim, descending: [(DType.INT64, x.shape)],
    step=None,
)
def argsort(call: Composer, x: Operand, dim: int, descending: bool, out: Operand) -> None:
    """The indices that would sort the elements along `dim`.

    Equal elements keep their order here, which a card does not promise. Before the 950, integers go to the AI CPU.
    """
    axis = checks.axis_of("dim", dim, x)
    length = length_along(x, axis)
    if length >= 2**31:
        raise invalid(f"self has {length} elements along dim, but must have fewer than 2**31")
    if x.rank and length == 1 and x.dtype is DType.BF16 and not call.chip.is_950:
        raise invalid(f"self has 1 element along dim; {call.chip.name} needs more to sort DT_BF16")
    checks.require_supported(call, _KEYS, x)
    checks.require_supported(call, _INDICES, out)
    checks.require_plain_format(x, out)
    checks.require_rank_at_most(call, checks.MOST_AXES, x)
    checks.require_shape(out, x.shape)
    if x.is_empty:
        return
    held, is_inner = contiguous(call, x), axis < x.rank - 1
    _, made = sort_routes.sort(call, swapped(call, held, axis, -1) if is_inner else held)
    _, order = Sort(Array(x.node).reshape(x.shape or (1,)), axis, descending).results()
    write_made(call, out, order, swapped(call, made, axis, -1) if is_inner else made)


@operator(
    "Sort(Tensor self, bool stable = false, int64_t dim = -1, bool descending = false, "
    "out Tensor valuesOut, out Tensor indicesOut)",
    "math/sort",
    {"self": _SORTED, "valuesOut": _SORTED_OUT, "indicesOut": _INDICES},
    results=lambda x, stable, dim, descending: [(x.dtype, x.shape), (DType.INT64, x.shape)],
    step=None,
)
def sort(
    call: Composer, x: Operand, stable: bool, dim: int, descending: bool, values: Operand, indices: Operand
) -> None:
    """Sorts the elements along `dim`, and gives the index that each had.

    Equal elements keep their order here even without `stable`. The 910A rounds FLOAT and BF16 elements to FLOAT16
    first. Before the 950, integers go to the AI CPU; on the 310B, so do a stable ascending sort and an axis beyond
    100,000.
    """
    checks.require_supported(call, _SORTED, x)
    checks.require_supported(call, _SORTED_OUT, values)
    checks.require_supported(call, _INDICES, indices)
    axis = checks.axis_of("dim", dim, x)
    checks.require_shape(values, x.shape)
    checks.require_shape(indices, x.shape)
    if x.is_empty:
        return
    if x.rank > _MOST_AXES_OF_A_SHAPE:
        raise undefined(f"self has {x.rank} axes, and a shape holds only {_MOST_AXES_OF_A_SHAPE}")
    if not x.rank:
        held = contiguous(call, x)
        zero = call.record(kernels.ZEROS_LIKE, held)
        write_made(call, values, Array(x.node), held)
        return write_made(call, indices, full((), 0, x.dtype), zero)
    if x.shape[axis] == 1:
        call.make_contiguous(x)
        with failing_as_null():
            copy(call, x, values)
        return fill(call, indices, 0)
    with failing_as_null():
        keys, held = Array(x.node), contiguous(call, x)
        if x.dtype is DType.BOOL or (x.dtype is DType.BF16 and not call.chip.is_950):
            dtype = DType.UINT8 if x.dtype is DType.BOOL else DType.FLOAT
            keys, held = Array(cast_value(keys.node, dtype, call.chip)), call.record_cast(held, dtype)
        made = _route(call, held, axis, stable and not descending)
        keys = Array(cast_value(keys.node, made[0].dtype, call.chip))
        # The values go first: they leave the order in memory, where the indices find it without a second sort.
        for out, result, interim in zip((values, indices), Sort(keys, axis, descending).results(), made, strict=True):
            write_made(call, out, result, interim)


def _route(call: Composer, keys: Interim, axis: int, is_stable_ascending: bool) -> Pair:
    def sort_rows(rows: Interim) -> Pair:
        if rows.dtype is DType.FLOAT and call.chip.family is Family.ASCEND910:
            rows = call.record_cast(rows, DType.FLOAT16)
        return sort_routes.sort(call, rows, is_stable_ascending=is_stable_ascending, index=DType.INT64)

    shape = keys.shape
    if len(shape) <= checks.MOST_AXES:
        is_direct = sort_routes.needs_no_transpose(call, keys, axis)
        return sort_rows(keys) if is_direct else sort_routes.along(call, keys, axis, sort_rows)
    inner = (math.prod(shape[axis + 1 :]),) if axis < len(shape) - 1 else ()
    values, order = sort_routes.along(
        call, reshaped(keys, (math.prod(shape[:axis]), shape[axis], *inner)), 1, sort_rows
    )
    return reshaped(values, shape), reshaped(order, shape)
