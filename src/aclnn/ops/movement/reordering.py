"""Elements in another order, or a regular part of them."""

from collections import Counter
from functools import reduce

from aclnn.ir.array import Array
from aclnn.level0 import moves
from aclnn.ops import Composer, Core, Interim, Operand, Step, checks, invalid, step_failed
from aclnn.ops.failures import lacks_kernel
from aclnn.ops.movement.common import BASIC, moved_as, mover, rejoined, with_an_axis
from aclnn.ops.terms import COMPLEX, FP8, WIDE_UNSIGNED, ByChip, DType, Family, Shape

_PERMUTED = ByChip(f"{BASIC} DOUBLE {WIDE_UNSIGNED} {COMPLEX} {FP8}", from_a2="BF16")
_SLICED = ByChip("FLOAT FLOAT16 INT8 INT32 INT64 UINT8 BOOL", from_a2="BF16")
_FLIPPED = ByChip(f"{BASIC} DOUBLE {COMPLEX}", from_a2="BF16", on_950=WIDE_UNSIGNED)
_ROLLED = ByChip("FLOAT FLOAT16 INT8 INT32 INT64 UINT8 UINT32 BOOL", from_a2="BF16 INT16", on_950="COMPLEX64")
_REVERSE = Step(
    "ReverseV2", ByChip("FLOAT FLOAT16 INT16 INT32 INT64", on_950=f"{BASIC} BF16 DOUBLE COMPLEX64 {WIDE_UNSIGNED}")
)
_ROLL = Step("Roll", Core.AICORE, keeps_format=True)


def _permuted_shape(x: Operand, dims: Shape) -> Shape:
    if len(dims) != x.rank:
        raise invalid(f"dims is {list(dims)}, but must name each of the {x.rank} axes of self")
    return tuple(x.shape[axis] for axis in checks.axes_of("dims", dims, x))


@mover("Permute(Tensor self, IntArray dims, out Tensor out)", "math/permute", _PERMUTED, _permuted_shape)
def permute(call: Composer, x: Operand, dims: Shape, out: Operand) -> None:
    """Copies `self` with its axes in the order `dims`."""
    checks.require_rank(out, x.rank)
    checks.require_rank_at_most(call, checks.MOST_AXES, x)
    shape = _permuted_shape(x, dims)
    if not x.is_empty:
        values, order = call.view(x), [dim % x.rank for dim in dims]
        checks.require_shape(out, shape)
        call.write(out, values.permute(order), made=moves.transposed(call, values, order))
    elif not out.is_empty:
        raise step_failed(f"out has shape {list(out.shape)}, but must be empty, as self is")


def _sliced_shape(x: Operand, dim: int, start: int, end: int, step: int) -> Shape:
    axis = checks.real_axis_of("dim", dim, x)
    if step <= 0:
        raise invalid(f"step is {step}, but must be positive")
    if Array(x.node).sliced(axis, start, end).shape[axis] + step > 2**63:
        raise invalid(f"step is {step}, which overflows 64 bits when CANN adds it to the length of the slice")
    return Array(x.node).sliced(axis, start, end, step).shape


@mover(
    "Slice(Tensor self, int64_t dim = 0, int64_t start = 0, int64_t end = 9223372036854775807, "
    "int64_t step = 1, out Tensor out)",
    "math/slice",
    _SLICED,
    _sliced_shape,
    Step("StridedSliceV3", Core.AICORE, keeps_format=True),
)
def slice_(call: Composer, x: Operand, dim: int, start: int, end: int, step: int, out: Operand) -> None:
    """Copies `start:end:step` of the axis `dim`, by Python's rules for a positive step."""
    checks.require_rank_at_most(call, checks.MOST_AXES, x)
    checks.require_shape(out, _sliced_shape(x, dim, start, end, step))
    if not out.is_empty:
        call.write(out, call.view(x).sliced(dim, start, end, step))


@mover("Flip(Tensor self, IntArray dims, out Tensor out)", "nn/flip", _FLIPPED, step=_REVERSE)
def flip(call: Composer, x: Operand, dims: Shape, out: Operand) -> None:
    """Reverses the axes `dims`."""
    checks.require_shape(out, x.shape)
    checks.require_rank_at_most(call, checks.MOST_AXES, x)
    axes = checks.axes_of("dims", dims, x)
    if not x.is_empty:
        call.write(out, reduce(Array.flipped, axes, with_an_axis(call, x)))


def _record_roll(call: Composer, x: Operand, axes: list[int]) -> Interim:
    """Before the 950, each axis is brought to the front and rolled by a kernel of its own."""
    made = moves.contiguous(call, x)
    made = call.record_cast(made, DType.INT8) if x.dtype is DType.BOOL else made
    if call.chip.is_950 and x.dtype is DType.INT16:
        lacks_kernel(call, "Roll", x.dtype)
    is_one_row = x.rank == 2 and x.shape[0] == 1 and 1 in axes
    step = _ROLL.only_if(call.chip.family is not Family.ASCEND310B)
    for axis in [0] if call.chip.is_950 or is_one_row or not axes else axes:
        made = call.record(step, moves.swapped(call, made, 0, axis) if axis else made)
        made = moves.swapped(call, made, 0, axis) if axis else made
    return made


@mover("Roll(Tensor x, IntArray shifts, IntArray dims = [], out Tensor out)", "math/roll", _ROLLED)
def roll(call: Composer, x: Operand, shifts: Shape, dims: Shape, out: Operand) -> None:
    """Rotates each axis in `dims` by its shift. With empty `dims`, one shift rotates the flattened tensor."""
    checks.require_shape(out, x.shape)
    if len(shifts) != (len(dims) or 1):
        raise invalid(f"shifts has {len(shifts)} entries, but must have {len(dims) or 1}, as dims is {list(dims)}")
    checks.require_rank_at_most(call, checks.MOST_AXES, x)
    if x.is_empty:
        return
    if not x.rank:
        if dims:
            raise invalid(f"dims is {list(dims)}, but must be empty, as x has no axes")
        return call.write(out, call.view(x))
    axes = checks.axes_of("dims", dims, x, may_repeat=True)
    totals: Counter[int] = Counter()
    for axis, shift in zip(axes or [0], shifts, strict=True):
        totals[axis] += shift
    made, values = _record_roll(call, x, axes), Array(x.node).reshape(x.shape if dims else (x.size,))
    splits = [(axis, -shift % values.shape[axis]) for axis, shift in totals.items()]
    call.write(
        out, rejoined(values, [(axis, [(at, None, 1), (0, at, 1)]) for axis, at in splits]), moved_as(x), made=made
    )
