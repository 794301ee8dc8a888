"""Repeating a tensor, or each of its elements. Each is a broadcast, written with the repeats as axes of their own."""

from itertools import chain

from aclnn.core.chips import ByChip
from aclnn.core.dtype_groups import COMPLEX, FP8, WIDE_UNSIGNED
from aclnn.core.spec import Shape, broadcast_shapes, resized
from aclnn.core.status import invalid
from aclnn.level0.composer import Composer
from aclnn.level0.operand import Operand
from aclnn.level0.steps import step_failed
from aclnn.ops import checks
from aclnn.ops.declaration import Results
from aclnn.ops.first_declarations import attribute, int_array, operator, output, tensor
from aclnn.ops.movement.common import BASIC

_TILED = ByChip(f"{BASIC} DOUBLE BF16 UINT32 UINT64 {COMPLEX}", on_310p="UINT16", from_a2="UINT16", on_950=FP8)
_INTERLEAVED = ByChip(BASIC, from_a2="BF16", on_950=WIDE_UNSIGNED)
_EXPANDED = ByChip("FLOAT FLOAT16 INT8 INT32 INT64 UINT8 BOOL", from_a2="BF16")


def _tiles(x: Operand, repeats: Shape) -> list[tuple[int, int]]:
    """For each axis of the result, the number of tiles and the size of one."""
    if not x.rank <= len(repeats) <= checks.MOST_AXES:
        needed = f"at least one for each of the {x.rank} axes of self, and at most {checks.MOST_AXES}"
        raise invalid(f"repeats has {len(repeats)} entries, but must have {needed}")
    if min(repeats, default=0) < 0:
        raise invalid(f"repeats is {list(repeats)}, but none may be negative")
    return list(zip(repeats, (1,) * (len(repeats) - x.rank) + x.shape, strict=True))


def _tiled_shape(x: Operand, repeats: Shape) -> Shape:
    return tuple(count * size for count, size in _tiles(x, repeats))


@operator(
    "Repeat",
    tensor("self", _TILED),
    int_array("repeats"),
    output("out", _TILED),
    header="aclnn_repeat.h",
    library="math",
    results=lambda x, repeats: [(x.dtype, _tiled_shape(x, repeats))],
)
def repeat(call: Composer, x: Operand, repeats: Shape, out: Operand) -> None:
    """Tiles `self`, `repeats[i]` times along axis `i`. Extra entries at the front add axes."""
    checks.require_one_dtype(call, _TILED, x, out)
    tiles, shape = _tiles(x, repeats), _tiled_shape(x, repeats)
    if 0 in shape or out.is_empty:
        return
    if repeats:
        checks.require_shape(out, shape)
    checks.require_result_shape(out, shape, step_failed)
    one_tile = call.view(x).reshape(chain.from_iterable((1, size) for _, size in tiles))
    call.write(out, one_tile.broadcast_to(chain.from_iterable(tiles)))


def _check_interleaving(call: Composer, x: Operand, repeats: int, out: Operand) -> None:
    checks.require_one_dtype(call, _INTERLEAVED, x, out)
    if repeats < 0:
        raise invalid(f"repeats is {repeats}, but must not be negative")
    checks.require_rank_at_most(call, checks.MOST_AXES, x)


def _require_interleaved(out: Operand, shape: Shape, axis: int, repeats: int, output_size: int) -> None:
    if repeats == 1:  # a plain copy, which never looks at outputSize
        checks.require_result_shape(out, shape, step_failed)
        return
    if output_size != shape[axis] * repeats:
        raise invalid(f"outputSize is {output_size}, but {shape[axis]} times {repeats} is {shape[axis] * repeats}")
    checks.require_shape(out, resized(shape, axis, output_size))


@operator(
    "RepeatInterleaveInt",
    tensor("self", _INTERLEAVED),
    attribute("int64_t repeats"),
    attribute("int64_t outputSize"),
    output("out", _INTERLEAVED),
    header="aclnn_repeat_interleave.h",
    library="nn",
    results=lambda x, repeats, output_size: [(x.dtype, (x.size * max(repeats, 0),))],
)
def repeat_interleave(call: Composer, x: Operand, repeats: int, output_size: int, out: Operand) -> None:
    """Flattens `self`, and repeats each element `repeats` times. `outputSize` is the length of the result."""
    _check_interleaving(call, x, repeats, out)
    if not (x.is_empty or out.is_empty):
        _require_interleaved(out, (x.size,), 0, repeats, output_size)
        call.write(out, call.view(x).unsqueezed(-1).broadcast_to((*x.shape, repeats)))


def _interleaved_results(x: Operand, repeats: int, dim: int, output_size: int) -> Results:
    axis = checks.axis_of("dim", dim, x)
    return [(x.dtype, resized(x.shape, axis, x.shape[axis] * max(repeats, 0)))]


@operator(
    "RepeatInterleaveIntWithDim",
    tensor("self", _INTERLEAVED),
    *(attribute(f"int64_t {name}") for name in ("repeats", "dim", "outputSize")),
    output("out", _INTERLEAVED),
    header="aclnn_repeat_interleave.h",
    library="nn",
    results=_interleaved_results,
)
def repeat_interleave_along(call: Composer, x: Operand, repeats: int, dim: int, output_size: int, out: Operand) -> None:
    """Repeats each slice along the axis `dim` `repeats` times. `outputSize` is that axis's new size.

    With an `outputSize` of 0, nothing is written.
    """
    _check_interleaving(call, x, repeats, out)
    if not x.rank:
        raise invalid("self has no axes, but must have one to be repeated along")
    axis = checks.axis_of("dim", dim, x)
    if not x.is_empty and output_size != 0:
        _require_interleaved(out, x.shape, axis, repeats, output_size)
        call.write(out, call.view(x).unsqueezed(axis + 1).broadcast_to(resized(x.shape, axis, x.shape[axis], repeats)))


def _expanded_shape(x: Operand, size: Shape) -> Shape:
    if min(size, default=0) < 0 or broadcast_shapes(x.shape, size) != size:
        raise invalid(f"size is {list(size)}, but must be a shape that self, of shape {list(x.shape)}, broadcasts to")
    return size


@operator(
    "Expand",
    tensor("self", _EXPANDED),
    int_array("size"),
    output("out", _EXPANDED),
    header="aclnn_expand.h",
    library="math",
    results=lambda x, size: [(x.dtype, _expanded_shape(x, size))],
)
def expand(call: Composer, x: Operand, size: Shape, out: Operand) -> None:
    """Copies `self`, broadcast to the shape `size`.

    Unlike PyTorch, it does not take -1 for an axis that keeps its size.
    """
    checks.require_one_dtype(call, _EXPANDED, x, out)
    checks.require_shape(out, _expanded_shape(x, size))
    checks.require_rank_at_most(call, checks.MOST_AXES, x, out)
    if not out.is_empty:
        call.write(out, call.view(x).broadcast_to(size))
