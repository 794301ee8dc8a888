"""Writing at places that indices name. In place, nothing else is touched."""

from collections.abc import Callable

from aclnn.core.status import invalid, unsupported
from aclnn.ir import structure
from aclnn.ir.array import Array, computed_in, full
from aclnn.ir.graph import Op
from aclnn.ops import Composer, Core, Operand, Step, checks, declare_in_place, operator, require_copyable, step_failed
from aclnn.ops.movement.common import BASIC, filled, mover, with_an_axis
from aclnn.ops.movement.indices import checked_places, front, require_rank_of, require_within
from aclnn.ops.promotion import is_complex
from aclnn.ops.terms import COMPLEX, INDICES, ByChip, Chip, DType, Family, Kind, Scalar, Shape, log_name, resized

_COPIED = ByChip(f"{BASIC} DOUBLE {COMPLEX}", from_a2="BF16", on_950="UINT32 UINT64")
_FILLED = ByChip("FLOAT FLOAT16 INT32 INT64 BOOL", from_a2="BF16", on_950="DOUBLE INT8 INT16 UINT8")
_SCATTERED = ByChip(f"{BASIC} DOUBLE {COMPLEX}", from_a2="BF16")
_SCATTERED_BY_ROWS = ByChip("FLOAT FLOAT16 INT8 INT32 UINT8")
MEAN = 5
REDUCTIONS = {1: Op.ADD, 2: Op.MULTIPLY, 3: Op.MAXIMUM, 4: Op.MINIMUM, MEAN: Op.ADD}
ON_TRUTHS = {Op.ADD: Op.OR, Op.MULTIPLY: Op.AND, Op.MAXIMUM: Op.OR, Op.MINIMUM: Op.AND}


def _with_slices(background: Array, axis: int, places: Array, slices: Array) -> Array:
    along_axis = places.reshape(resized((1,) * background.rank, axis, places.size))
    return structure.scatter(background, axis, along_axis, slices)


@operator(
    "IndexCopy(mut Tensor selfRef, int64_t dim, Tensor index, Tensor source, out Tensor outRef)",
    "nn/index_copy",
    {"selfRef source outRef": _COPIED, "index": INDICES},
    step=Step("ScatterUpdate"),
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
    require_rank_of(x, source)
    checks.require_result_shape(source, resized(x.shape, axis, index.size))
    checks.require_same_format(out, x)
    if x.is_empty or (index.is_empty and out is x):
        return
    if index.is_empty:
        call.depart("index is empty, so a card leaves outRef unwritten instead of copying selfRef")
    places = checked_places(call, index, x, axis, from_end=False)
    call.write(out, _with_slices(with_an_axis(call, x), axis, places, with_an_axis(call, source)))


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
    if x.is_empty:
        return
    checks.require_shape(out, x.shape)
    checks.require_rank_at_most(call, checks.MOST_AXES, x)
    axis = checks.axis_of("dim", dim, x)
    background = with_an_axis(call, x)
    size = background.shape[axis]
    if not index:
        return call.write(out, background)
    if min(index) < -size or max(index) >= size:
        place = next(place for place, entry in enumerate(index) if not -size <= entry < size)
        raise invalid(f"index[{place}] is {index[place]}, but must be from {-size} to {size - 1} for axis {axis}")
    places = structure.integers(sorted({entry % size for entry in index}))
    if call.chip.is_950:
        step, values = Step("IndexFill"), filled(background.shape, value, x.dtype)
    else:
        step, values = Step("IndexFillD"), call.cast(filled(background.shape, value, DType.FLOAT), x.dtype, "value")
    call.write(out, call.step(step, _with_slices(background, axis, places, values.sliced(axis, 0, 1))))


def _scatter_step(chip: Chip, x: Operand, axis: int, index: Operand, reduce: int) -> Step:
    """The 310B has no kernel for its AI Core, and the 310P one for the rows of a matrix."""
    core = Core.AICPU if chip.family in (Family.ASCEND310B, Family.ASCEND310P) else Core.UNKNOWN
    if chip.family is Family.ASCEND310P and x.rank == 2 and axis == 1 and x.shape[1] < 48000 and index.shape[0] >= 3:
        return Step("ScatterElements", core if 2 <= reduce <= MEAN else _SCATTERED_BY_ROWS)
    return Step("ScatterElements", core)


def _scatter(
    call: Composer, x: Operand, dim: int, index: Operand, values: Callable[[Shape], Array], reduce: int, out: Operand
) -> None:
    """`values` gives what is to be placed, in the shape that it is asked for."""
    if index.is_empty:
        require_copyable(Array(x.node), out)
        return call.write(out, call.view(x))
    checks.require_supported(call, INDICES, index)
    require_rank_of(x, index, scalar_is_vector=call.chip.is_950)
    if out.rank:
        checks.require_shape(out, x.shape)
    checks.require_rank_at_most(call, checks.MOST_AXES, x)
    axis = checks.axis_of("dim", dim, x)
    require_within(index, x, axis)
    placed = values(index.shape or (1,))
    checks.require_result_shape(out, x.shape, step_failed)
    if (reduce == MEAN and x.dtype is DType.BOOL) or (reduce in (3, 4, MEAN) and is_complex(x.dtype)):
        raise unsupported(f"reduce {reduce} for {log_name(x.dtype)}")
    background, places = with_an_axis(call, x), checked_places(call, index, x, axis, from_end=True)
    step = _scatter_step(call.chip, x, axis, index, reduce)
    result = call.step(step, _combined(background, axis, places, placed, reduce), x.dtype)
    if x.dtype is DType.FLOAT16 and call.saturates and reduce in (1, 2, MEAN):  # only where an index points
        changed = structure.gather(front(result, places.shape, axis), axis, places)
        result = structure.scatter(background, axis, places, changed)
    call.write(out, result, x.dtype)


def _combined(background: Array, axis: int, places: Array, placed: Array, reduce: int) -> Array:
    op = REDUCTIONS.get(reduce)
    if op is None:
        return structure.scatter(background, axis, places, placed)
    if background.dtype is DType.BOOL:
        op, background, placed = ON_TRUTHS[op], *(x.to(DType.UINT8).to(DType.BOOL) for x in (background, placed))
    wide = computed_in(background.dtype)
    result = structure.scatter(background.to(wide), axis, places, placed.to(wide), op)
    if reduce != MEAN:
        return result.to(background.dtype) if op in (Op.MAXIMUM, Op.MINIMUM) else result  # a choice never saturates
    own, hits = (full(x.shape, 1, DType.INT64) for x in (background, placed))
    counts = structure.scatter(own, axis, places, hits, Op.ADD)
    if wide.kind is Kind.FLOAT:
        return result / counts.to(wide)
    total = result.to(DType.INT64)
    return total / counts - (total < total / counts * counts).to(DType.INT64)  # rounded down


_NOTES = (
    "A negative index counts from the end. `reduce` 1 adds to what is there and 2 multiplies it, for the narrow floats "
    "in FLOAT. CANN's code also has, as experiments, 3 for the maximum, 4 for the minimum and 5 for the mean, all with "
    "`self`'s element; a mean of integers is rounded down. Those three are not implemented for complex numbers, nor "
    "5 for BOOL. Any other value replaces."
)


@operator(
    "Scatter(Tensor self, int64_t dim, Tensor index, Tensor src, int64_t reduce = 0, out Tensor out)",
    "nn/scatter",
    {"self src out": _SCATTERED, "index": INDICES},
    step=None,
    doc="`self`, with each element of `src` at its own position, but at its index's place along the axis `dim`."
    f"\n\n{_NOTES}",
)
def scatter(call: Composer, x: Operand, dim: int, index: Operand, source: Operand, reduce: int, out: Operand) -> None:
    def values(shape: Shape) -> Array:
        require_rank_of(x, source, scalar_is_vector=call.chip.is_950)
        require_within(index, source)
        return front(with_an_axis(call, source), shape)

    checks.require_one_dtype(call, _SCATTERED, x, source, out)
    _scatter(call, x, dim, index, values, reduce, out)


@operator(
    "ScatterValue(Tensor self, int64_t dim, Tensor index, Scalar value, int64_t reduce = 0, out Tensor out)",
    "nn/scatter",
    {"self out": _SCATTERED, "index": INDICES},
    step=None,
    doc=f"`self`, with `value` at each index's own position, but at that place along the axis `dim`.\n\n{_NOTES}",
)
def scatter_value(
    call: Composer, x: Operand, dim: int, index: Operand, value: Scalar, reduce: int, out: Operand
) -> None:
    if is_complex(value.dtype) and not is_complex(x.dtype):
        raise invalid(f"value is {log_name(value.dtype)}, but must be real, as {x.name} is {log_name(x.dtype)}")
    if not index.is_empty:  # else CANN copies any dtype
        checks.require_one_dtype(call, _SCATTERED, x, out)
    _scatter(call, x, dim, index, lambda shape: filled(shape, value, x.dtype), reduce, out)


for _base in (index_copy, index_fill, scatter, scatter_value):
    declare_in_place(_base)
