"""Writing at places that indices name. In place, nothing else is touched."""

from collections.abc import Callable

from aclnn.core.chips import ByChip
from aclnn.core.dtype_groups import COMPLEX
from aclnn.core.dtypes import DType, Kind, log_name
from aclnn.core.scalar import Scalar
from aclnn.core.spec import Shape, resized
from aclnn.core.status import invalid, unsupported
from aclnn.ir import structure
from aclnn.ir.array import Array, computed_in, full
from aclnn.ir.graph import Op
from aclnn.level0.composer import Composer
from aclnn.level0.operand import Operand
from aclnn.level0.steps import step_failed
from aclnn.ops import checks
from aclnn.ops.declaration import like_first
from aclnn.ops.first_declarations import attribute, declare_in_place, int_array, operator, output, scalar, tensor
from aclnn.ops.movement import indices
from aclnn.ops.movement.common import BASIC, filled, with_an_axis
from aclnn.ops.movement.indices import INDICES, checked_places
from aclnn.ops.promotion import is_complex
from aclnn.ops.signature import Param

_COPIED = ByChip(f"{BASIC} DOUBLE {COMPLEX}", from_a2="BF16", on_950="UINT32 UINT64")
_FILLED = ByChip("FLOAT FLOAT16 INT32 INT64 BOOL", from_a2="BF16", on_950="DOUBLE INT8 INT16 UINT8")
_SCATTERED = ByChip(f"{BASIC} DOUBLE {COMPLEX}", from_a2="BF16")
_MEAN = 5
_REDUCTIONS = {1: Op.ADD, 2: Op.MULTIPLY, 3: Op.MAXIMUM, 4: Op.MINIMUM, _MEAN: Op.ADD}
_ON_TRUTHS = {Op.ADD: Op.OR, Op.MULTIPLY: Op.AND, Op.MAXIMUM: Op.OR, Op.MINIMUM: Op.AND}


def _with_slices(background: Array, axis: int, places: Array, slices: Array) -> Array:
    along_axis = places.reshape(resized((1,) * background.rank, axis, places.size))
    return structure.scatter(background, axis, along_axis, slices)


@operator(
    "IndexCopy",
    tensor("selfRef", _COPIED, const=False),
    attribute("int64_t dim"),
    tensor("index", INDICES),
    tensor("source", _COPIED),
    output("outRef", _COPIED),
    header="aclnn_index_copy.h",
    library="nn",
    results=like_first,
)
def index_copy(call: Composer, x: Operand, dim: int, index: Operand, source: Operand, out: Operand) -> None:
    """`selfRef`, with the slices along the axis `dim` that the vector `index` names replaced by those of `source`.

    Where an index repeats, the last slice stays; CANN promises no order. With an empty `index`, `selfRef` is still
    copied to `outRef`, which CANN's host code leaves unwritten.
    """
    checks.require_one_dtype(call, _COPIED, x, source, out)
    checks.require_supported(call, INDICES, index)
    checks.require_rank_at_most(call, checks.MOST_AXES, x, source)
    checks.require_rank(index, 0, 1)
    checks.require_shape(out, x.shape)
    axis = checks.axis_of("dim", dim, x)
    indices.require_rank_of(x, source)
    checks.require_result_shape(source, resized(x.shape, axis, index.size))
    checks.require_same_format(out, x)
    if not x.is_empty:
        places = checked_places(call, index, x, axis, from_end=False)
        call.write(out, _with_slices(with_an_axis(call, x), axis, places, with_an_axis(call, source)))


@operator(
    "IndexFillTensor",
    tensor("self", _FILLED),
    attribute("int64_t dim"),
    int_array("index"),
    scalar("value"),
    output("out", _FILLED),
    header="aclnn_index_fill_tensor.h",
    library="nn",
    results=like_first,
)
def index_fill(call: Composer, x: Operand, dim: int, index: Shape, value: Scalar, out: Operand) -> None:
    """`self`, with the slices along the axis `dim` that `index` names set to `value`.

    A negative index counts from the end. Before the 950, `value` is rounded to FLOAT first.
    """
    checks.require_one_dtype(call, _FILLED, x, out)
    if is_complex(value.dtype):
        raise invalid(f"value is {log_name(value.dtype)}, but must be real")
    if x.is_empty:
        return
    checks.require_shape(out, x.shape)
    checks.require_rank_at_most(call, checks.MOST_AXES, x)
    axis = checks.axis_of("dim", dim, x)
    background = with_an_axis(call, x)
    size = background.shape[axis]
    for place, entry in enumerate(index):
        if not -size <= entry < size:
            raise invalid(f"index[{place}] is {entry}, but must be from {-size} to {size - 1} for axis {axis}")
    places = structure.integers(sorted({entry % size for entry in index}))
    values = filled(resized(background.shape, axis, 1), value, x.dtype if call.chip.is_950 else DType.FLOAT)
    call.write(out, _with_slices(background, axis, places, values.to(x.dtype)))


def _scatter_params(source: Param) -> tuple[Param, ...]:
    first = tensor("self", _SCATTERED), attribute("int64_t dim"), tensor("index", INDICES)
    return *first, source, attribute("int64_t reduce"), output("out", _SCATTERED)


def _scatter(
    call: Composer, x: Operand, dim: int, index: Operand, values: Callable[[Shape], Array], reduce: int, out: Operand
) -> None:
    """`values` gives what is to be placed, in the shape that it is asked for."""
    if index.is_empty:
        checks.require_result_shape(out, x.shape, step_failed)
        call.write(out, call.view(x))
        return
    checks.require_supported(call, INDICES, index)
    indices.require_rank_of(x, index, scalar_is_vector=call.chip.is_950)
    if out.rank:
        checks.require_shape(out, x.shape)
    checks.require_rank_at_most(call, checks.MOST_AXES, x)
    axis = checks.axis_of("dim", dim, x)
    indices.require_within(index, x, axis)
    placed = values(index.shape or (1,))
    checks.require_result_shape(out, x.shape, step_failed)
    if (reduce == _MEAN and x.dtype.kind is not Kind.FLOAT) or (reduce in (3, 4) and is_complex(x.dtype)):
        raise unsupported(f"reduce {reduce} for {log_name(x.dtype)}")
    places = checked_places(call, index, x, axis, from_end=True)
    call.write(out, _combined(with_an_axis(call, x), axis, places, placed, reduce))


def _combined(background: Array, axis: int, places: Array, placed: Array, reduce: int) -> Array:
    op = _REDUCTIONS.get(reduce)
    if op is None:
        return structure.scatter(background, axis, places, placed)
    if background.dtype is DType.BOOL:
        op, background, placed = _ON_TRUTHS[op], *(x.to(DType.UINT8).to(DType.BOOL) for x in (background, placed))
    wide = computed_in(background.dtype)
    result = structure.scatter(background.to(wide), axis, places, placed.to(wide), op)
    if reduce != _MEAN:
        return result
    own, hits = (full(x.shape, 1, DType.INT64) for x in (background, placed))
    return result / structure.scatter(own, axis, places, hits, Op.ADD).to(wide)


_SCATTER_NOTES = (
    "A negative index counts from the end. `reduce` 1 adds to what is there and 2 multiplies it, for the narrow floats "
    "in FLOAT. CANN's code also has, as experiments, 3 for the maximum, 4 for the minimum and 5 for the mean, all with "
    "`self`'s element; 3 and 4 are implemented only for real numbers, and 5 only for real floats. "
    "Any other value replaces."
)


@operator(
    "Scatter",
    *_scatter_params(tensor("src", _SCATTERED)),
    header="aclnn_scatter.h",
    library="nn",
    results=like_first,
    doc="`self`, with each element of `src` at its own position, but at its index's place along the axis `dim`."
    f"\n\n{_SCATTER_NOTES}",
)
def scatter(call: Composer, x: Operand, dim: int, index: Operand, source: Operand, reduce: int, out: Operand) -> None:
    def values(shape: Shape) -> Array:
        indices.require_rank_of(x, source, scalar_is_vector=call.chip.is_950)
        indices.require_within(index, source)
        return indices.front(with_an_axis(call, source), shape)

    checks.require_one_dtype(call, _SCATTERED, x, source, out)
    _scatter(call, x, dim, index, values, reduce, out)


@operator(
    "ScatterValue",
    *_scatter_params(scalar("value")),
    header="aclnn_scatter.h",
    library="nn",
    results=like_first,
    doc="`self`, with `value` at each index's own position, but at that place along the axis `dim`."
    f"\n\n{_SCATTER_NOTES}",
)
def scatter_value(
    call: Composer, x: Operand, dim: int, index: Operand, value: Scalar, reduce: int, out: Operand
) -> None:
    if is_complex(value.dtype) and not is_complex(x.dtype):
        raise invalid(f"value is {log_name(value.dtype)}, but must be real, as {x.name} is {log_name(x.dtype)}")
    checks.require_one_dtype(call, _SCATTERED, x, out)
    _scatter(call, x, dim, index, lambda shape: filled(shape, value, x.dtype), reduce, out)


for _base in (index_copy, index_fill, scatter, scatter_value):
    declare_in_place(_base)
