"""Replacing the slices that indices name. In place, nothing else is touched."""

from aclnn.ir import structure
from aclnn.ir.array import Array
from aclnn.level0 import moves
from aclnn.level0.conversion import cast_value
from aclnn.level0.layouts import needs_no_copy
from aclnn.ops import Composer, Core, Operand, Step, checks, declare_in_place, invalid, kernels, operator
from aclnn.ops.failures import unchecked
from aclnn.ops.movement.common import BASIC, constant, deliver, elements, filled, gathered, mover
from aclnn.ops.movement.indices import Route, checked_places, launched, require_rank_of
from aclnn.ops.promotion import is_complex
from aclnn.ops.terms import COMPLEX, INDICES, ByChip, DType, Scalar, Shape, log_name, resized

_COPIED = ByChip(f"{BASIC} DOUBLE {COMPLEX}", from_a2="BF16", on_950="UINT32 UINT64")
_FILLED = ByChip("FLOAT FLOAT16 INT32 INT64 BOOL", from_a2="BF16", on_950="DOUBLE INT8 INT16 UINT8")
INDEX_FILL = Step("IndexFill", Core.AICORE)
INDEX_PUT = Step("IndexPutV2", Core.AICORE)


def _with_slices(background: Array, axis: int, places: Array, slices: Array) -> Array:
    along_axis = places.reshape(resized((1,) * background.rank, axis, places.size))
    return structure.scatter(background, axis, along_axis, slices)


def _record_copy(call: Composer, x: Operand, axis: int, index: Operand, source: Operand, out: Operand) -> Route:
    table, places, slices = (
        moves.reshaped(moves.contiguous(call, each), each.shape or (1,)) for each in (x, index, source)
    )
    if axis and not (call.chip.is_950 and x.dtype is not DType.COMPLEX128):
        table, slices = moves.swapped(call, table, 0, axis), moves.swapped(call, slices, 0, axis)
        made, core = launched(call, kernels.SCATTER_UPDATE, table, places, slices)
        return Route(moves.swapped(call, made, 0, axis), core)
    table = moves.copied(call, table) if out is not x and needs_no_copy(x.spec) else table
    return launched(call, INDEX_PUT if axis else kernels.SCATTER_UPDATE, table, places, slices)


@operator(
    "IndexCopy(mut Tensor selfRef, int64_t dim, Tensor index, Tensor source, out Tensor outRef)",
    "nn/index_copy",
    {"selfRef source outRef": _COPIED, "index": INDICES},
    step=None,
)
def index_copy(call: Composer, x: Operand, dim: int, index: Operand, source: Operand, out: Operand) -> None:
    """`selfRef`, with the slices along the axis `dim` that the vector `index` names replaced by those of `source`.

    Where an index repeats, the last slice stays; CANN promises no order. With an empty `index`, a card leaves `outRef`
    unwritten; here it is a copy of `selfRef`, with a warning.
    """
    checks.require_one_dtype(call, _COPIED, x, source, out)
    checks.require_supported(call, INDICES, index)
    checks.require_rank_at_most(call, checks.MOST_AXES, x, source)
    checks.require_rank(index, 0, 1)
    checks.require_shape(out, x.shape)
    axis = checks.axis_of("dim", dim, x)
    if x.rank or not source.rank:
        require_rank_of(x, source)
        checks.require_result_shape(source, resized(x.shape, axis, index.size))
    else:
        checks.require_shape(source, resized(source.shape, dim % source.rank, index.size))
    checks.require_same_format(out, x)
    if x.is_empty or (index.is_empty and out is x):
        return
    if index.is_empty:
        call.depart("index is empty, so a card leaves outRef unwritten instead of copying selfRef")
        return call.write(out, Array(x.node))
    made, core = _record_copy(call, x, axis, index, source, out)
    with unchecked():
        require_rank_of(x, source)
    places = checked_places(call, index, x, axis, from_end=False, core=core)
    call.write(out, _with_slices(elements(x), axis, places, elements(source)), made=made)


@mover(
    "IndexFillTensor(Tensor self, int64_t dim, IntArray index, Scalar value, out Tensor out)",
    "nn/index_fill_tensor",
    _FILLED,
)
def index_fill(call: Composer, x: Operand, dim: int, index: Shape, value: Scalar, out: Operand) -> None:
    """`self`, with the slices along the axis `dim` that `index` names set to `value`.

    A negative index counts from the end. Before the 950, `value` is rounded to FLOAT, and then cast by the chip.
    """
    if is_complex(value.dtype):
        raise invalid(f"value is {log_name(value.dtype)}, but must be real")
    if not x.is_empty:
        checks.require_shape(out, x.shape)
        checks.require_rank_at_most(call, checks.MOST_AXES, x)
        axis = checks.axis_of("dim", dim, x)
    if not index:
        return deliver(call, out, Array(x.node), moves.as_given(x))
    if x.is_empty:
        return
    background = elements(x)
    size = background.shape[axis]
    if min(index) < -size or max(index) >= size:
        place = next(place for place, entry in enumerate(index) if not -size <= entry < size)
        raise invalid(f"index[{place}] is {index[place]}, but must be from {-size} to {size - 1} for axis {axis}")
    places = structure.integers(sorted({entry % size for entry in index}))
    if call.chip.is_950:
        made, filler = call.record(INDEX_FILL, gathered(call, x)), filled((), value, x.dtype)
    else:  # the host makes a mask and the values, each as large as the tensor
        aids = [
            call.record_cast(call.record_move("CopyToNpu", constant(DType.FLOAT), x.shape), x.dtype) for _ in range(2)
        ]
        made = call.record(Step("IndexFillD", Core.AICORE), gathered(call, x), *aids)
        filler = Array(cast_value(filled((), value, DType.FLOAT).node, x.dtype, call.chip))
    slices = filler.broadcast_to(resized(background.shape, axis, 1))
    call.write(out, _with_slices(background, axis, places, slices), made=made)


declare_in_place(index_copy)
declare_in_place(index_fill)
