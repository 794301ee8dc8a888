"""Reading at places that a tensor of indices names."""

from aclnn.ir import structure
from aclnn.ops import Composer, Operand, Step, checks, invalid, step_failed
from aclnn.ops.movement.common import BASIC, mover, with_an_axis
from aclnn.ops.movement.indices import checked_places, front, require_rank_of, require_within
from aclnn.ops.terms import COMPLEX, INDICES, WIDE_UNSIGNED, ByChip, Shape, resized

_TAKEN = ByChip(f"{BASIC} DOUBLE {COMPLEX}", from_a2="BF16", on_950="UINT16")
_SELECTED = ByChip(f"{BASIC} DOUBLE {WIDE_UNSIGNED} {COMPLEX}", from_a2="BF16")
_GATHERED = ByChip(f"{BASIC} DOUBLE {WIDE_UNSIGNED}", from_a2="BF16", on_950="FLOAT8_E5M2 FLOAT8_E4M3FN FLOAT8_E8M0")
_PARAMS = "(Tensor self, int64_t dim, Tensor index, out Tensor out)"


def _taken_shape(x: Operand, dim: int, index: Operand) -> Shape:
    axis = checks.axis_of("dim", dim, x)
    return resized(x.shape, axis, *index.shape or (1,)) if x.rank else ()


def _take(call: Composer, step: str, x: Operand, dim: int, index: Operand, out: Operand, *, from_end: bool) -> None:
    if not (x.is_empty or index.is_empty):
        axis = dim % max(x.rank, 1)
        table, places = call.view(x), checked_places(call, index, x, axis, from_end=from_end)
        call.write(out, call.step(Step(step), structure.take(table, axis, places) if x.rank else table))
    elif not out.is_empty:
        empty = x if x.is_empty else index
        call.warnings.append(f"out has {out.size} elements, but a card sets none, as {empty.name} is empty")


@mover(f"GatherV2{_PARAMS}", "nn/gather_v2", _TAKEN, _taken_shape)
def gather_v2(call: Composer, x: Operand, dim: int, index: Operand, out: Operand) -> None:
    """The slices along the axis `dim` that `index` names. The axes of `index` take that axis's place.

    A negative index counts from the end. An `index` without axes counts as having shape [1]. A `self` without axes is
    copied, however many indices name it.
    """
    checks.require_supported(call, INDICES, index)
    checks.require_rank_at_most(call, checks.MOST_AXES, x, index)
    checks.require_shape(out, _taken_shape(x, dim, index))
    _take(call, "GatherV2", x, dim, index, out, from_end=True)


@mover(f"IndexSelect{_PARAMS}", "nn/index_select", _SELECTED, _taken_shape)
def index_select(call: Composer, x: Operand, dim: int, index: Operand, out: Operand) -> None:
    """The slices along the axis `dim` that the vector `index` names."""
    checks.require_supported(call, INDICES, index)
    checks.require_plain_format(x, index, out)
    checks.require_rank_at_most(call, checks.MOST_AXES, x)
    shape = _taken_shape(x, dim, index)
    checks.require_rank(index, 0, 1)
    if not (x.rank and (x.is_empty or index.is_empty)):
        checks.require_shape(out, shape)
    if not x.rank and index.size > 1:
        raise step_failed(f"index has {index.size} elements, but must have one, as self has no axes")
    _take(call, "GatherV2" if call.chip.is_950 else "GatherV3", x, dim, index, out, from_end=False)


@mover(f"Gather{_PARAMS}", "nn/gather", _GATHERED, lambda x, dim, index: index.shape, "GatherElements")
def gather(call: Composer, x: Operand, dim: int, index: Operand, out: Operand) -> None:
    """For each index, the element of `self` at the index's own position, but at that place along the axis `dim`.

    A negative index counts from the end.
    """
    if not index.is_empty:
        checks.require_supported(call, INDICES, index)
    require_rank_of(x, index)
    checks.require_rank_at_most(call, checks.MOST_AXES, x)
    checks.require_shape(out, index.shape)
    axis = checks.axis_of("dim", dim, x)
    if index.is_empty:
        return
    require_within(index, x, axis)
    if x.is_empty:
        raise invalid(f"self has shape {list(x.shape)}, with nothing along axis {axis} for index to name")
    places = checked_places(call, index, x, axis, from_end=True)
    call.write(out, structure.gather(front(with_an_axis(call, x), places.shape, axis), axis, places))
