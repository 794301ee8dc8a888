"""Elements in another order, or a regular part of them."""

from collections import Counter

from aclnn.core.chips import ByChip
from aclnn.core.dtype_groups import COMPLEX, FP8, WIDE_UNSIGNED
from aclnn.core.spec import Shape, resized
from aclnn.core.status import invalid
from aclnn.level0.composer import Composer
from aclnn.level0.operand import Operand
from aclnn.level0.steps import step_failed
from aclnn.ops import checks
from aclnn.ops.declaration import like_first
from aclnn.ops.first_declarations import attribute, int_array, operator, output, tensor
from aclnn.ops.movement import common
from aclnn.ops.movement.common import BASIC

_PERMUTED = ByChip(f"{BASIC} DOUBLE {WIDE_UNSIGNED} {COMPLEX} {FP8}", from_a2="BF16")
_SLICED = ByChip("FLOAT FLOAT16 INT8 INT32 INT64 UINT8 BOOL", from_a2="BF16")
_FLIPPED = ByChip(f"{BASIC} DOUBLE {COMPLEX}", from_a2="BF16", on_950=WIDE_UNSIGNED)
_ROLLED = ByChip("FLOAT FLOAT16 INT8 INT32 INT64 UINT8 UINT32 BOOL", from_a2="BF16 INT16", on_950="COMPLEX64")


def _permuted_shape(x: Operand, dims: Shape) -> Shape:
    if len(dims) != x.rank:
        raise invalid(f"dims is {list(dims)}, but must name each of the {x.rank} axes of self")
    return tuple(x.shape[axis] for axis in checks.axes_of("dims", dims, x))


@operator(
    "Permute",
    tensor("self", _PERMUTED),
    int_array("dims"),
    output("out", _PERMUTED),
    header="aclnn_permute.h",
    library="math",
    results=lambda x, dims: [(x.dtype, _permuted_shape(x, dims))],
)
def permute(call: Composer, x: Operand, dims: Shape, out: Operand) -> None:
    """Copies `self` with its axes in the order `dims`."""
    checks.require_one_dtype(call, _PERMUTED, x, out)
    checks.require_rank(out, x.rank)
    checks.require_rank_at_most(call, checks.MOST_AXES, x)
    shape = _permuted_shape(x, dims)
    if not x.is_empty:
        checks.require_shape(out, shape)
        call.write(out, call.view(x).permute(dims))
    elif not out.is_empty:
        raise step_failed(f"out has shape {list(out.shape)}, but must be empty, as self is")


def _sliced_shape(x: Operand, dim: int, start: int, end: int, step: int) -> Shape:
    if not x.rank:
        raise invalid("self has no axes, but must have one to be sliced along")
    axis = checks.axis_of("dim", dim, x)
    if step <= 0:
        raise invalid(f"step is {step}, but must be positive")
    return resized(x.shape, axis, len(range(x.shape[axis])[start:end:step]))


@operator(
    "Slice",
    tensor("self", _SLICED),
    *(attribute(f"int64_t {name}") for name in ("dim", "start", "end", "step")),
    output("out", _SLICED),
    header="aclnn_slice.h",
    library="math",
    results=lambda x, *span: [(x.dtype, _sliced_shape(x, *span))],
)
def slice_(call: Composer, x: Operand, dim: int, start: int, end: int, step: int, out: Operand) -> None:
    """Copies `start:end:step` of the axis `dim`, by Python's rules for a positive step."""
    checks.require_one_dtype(call, _SLICED, x, out)
    checks.require_rank_at_most(call, checks.MOST_AXES, x)
    checks.require_shape(out, _sliced_shape(x, dim, start, end, step))
    if not out.is_empty:
        call.write(out, call.view(x).sliced(dim, start, end, step))


@operator(
    "Flip",
    tensor("self", _FLIPPED),
    int_array("dims"),
    output("out", _FLIPPED),
    header="aclnn_flip.h",
    library="nn",
    results=like_first,
)
def flip(call: Composer, x: Operand, dims: Shape, out: Operand) -> None:
    """Reverses the axes `dims`."""
    checks.require_one_dtype(call, _FLIPPED, x, out)
    checks.require_shape(out, x.shape)
    checks.require_rank_at_most(call, checks.MOST_AXES, x)
    axes = checks.axes_of("dims", dims, x)
    if not x.is_empty:
        values = common.with_an_axis(call, x)
        for axis in axes:
            values = values.flipped(axis)
        call.write(out, values)


@operator(
    "Roll",
    tensor("x", _ROLLED),
    int_array("shifts"),
    int_array("dims"),
    output("out", _ROLLED),
    header="aclnn_roll.h",
    library="math",
    results=like_first,
)
def roll(call: Composer, x: Operand, shifts: Shape, dims: Shape, out: Operand) -> None:
    """Rotates each axis in `dims` by its shift. With empty `dims`, one shift rotates the flattened tensor."""
    checks.require_one_dtype(call, _ROLLED, x, out)
    checks.require_shape(out, x.shape)
    if len(shifts) != (len(dims) or 1):
        raise invalid(f"shifts has {len(shifts)} entries, but must have {len(dims) or 1}, as dims is {list(dims)}")
    checks.require_rank_at_most(call, checks.MOST_AXES, x)
    if x.is_empty:
        return
    if dims and not x.rank:
        raise invalid(f"dims is {list(dims)}, but must be empty, as x has no axes")
    totals: Counter[int] = Counter()
    for place, (dim, shift) in enumerate(zip(dims or (0,), shifts, strict=True)):
        totals[checks.axis_of(f"dims[{place}]", dim, x)] += shift
    values = call.view(x) if dims else call.view(x).reshape((x.size,))
    cuts = []
    for axis, shift in totals.items():
        size = values.shape[axis]
        cuts.append((axis, [(-shift % size, size, 1), (0, -shift % size, 1)]))
    call.write(out, common.rejoined(values, cuts))
