"""Repeating a tensor, or each of its elements. Each is a broadcast, written with the repeats as axes of their own."""

from functools import partial
from itertools import chain

from aclnn.ops import AclnnError, Composer, Operand, Status, Step, checks, invalid, step_failed
from aclnn.ops.movement.common import BASIC, moved_as, mover
from aclnn.ops.terms import COMPLEX, FP8, WIDE_UNSIGNED, ByChip, DType, Shape, broadcast_shapes, resized

_TILED = ByChip(f"{BASIC} DOUBLE BF16 UINT32 UINT64 {COMPLEX}", on_310p="UINT16", from_a2="UINT16", on_950=FP8)
INTERLEAVED = ByChip(BASIC, from_a2="BF16", on_950=WIDE_UNSIGNED)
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


@mover("Repeat(Tensor self, IntArray repeats, out Tensor out)", "math/repeat", _TILED, _tiled_shape, "Tile")
def repeat(call: Composer, x: Operand, repeats: Shape, out: Operand) -> None:
    """Tiles `self`, `repeats[i]` times along axis `i`. Extra entries at the front add axes."""
    tiles, shape = _tiles(x, repeats), _tiled_shape(x, repeats)
    if 0 in shape or out.is_empty:
        return
    if repeats:
        checks.require_shape(out, shape)
        if x.dtype is DType.BF16 and call.chip.is_before_a2:  # CANN ignores the failed lookup until phase 2
            raise AclnnError(Status.ACLNN_ERR_INNER, f"self is DT_BFLOAT16; {call.chip.name} has no Tile kernel for it")
    checks.require_result_shape(out, shape, step_failed)
    one_tile = call.view(x).reshape(chain.from_iterable((1, size) for _, size in tiles))
    call.write(out, one_tile.broadcast_to(chain.from_iterable(tiles)))


def _interleaved_shape(x: Operand, repeats: int, *others: int) -> Shape:
    """`others` is outputSize, with any dim before it."""
    if repeats < 0:
        raise invalid(f"repeats is {repeats}, but must not be negative")
    if len(others) == 1:
        return (x.size * repeats,)
    axis = checks.real_axis_of("dim", others[0], x)
    return resized(x.shape, axis, x.shape[axis] * repeats)


def _interleave(call: Composer, x: Operand, repeats: int, dim: Shape, output_size: int, out: Operand) -> None:
    """Without a `dim`, `x` is flattened."""
    shape = _interleaved_shape(x, repeats, *dim, output_size)
    checks.require_rank_at_most(call, checks.MOST_AXES, x)
    if x.is_empty or (output_size == 0 if dim else out.is_empty):
        return
    if repeats == 1:  # a plain copy, which never looks at outputSize
        checks.require_result_shape(out, shape, step_failed)
        return call.write(out, call.view(x))
    if output_size != (length := shape[dim[0] if dim else 0]):
        raise invalid(f"outputSize is {output_size}, but repeating {repeats} times gives {length}")
    checks.require_shape(out, shape)
    after = dim[0] % x.rank + 1 if dim else x.rank
    spread = call.view(x, moved_as(x)).unsqueezed(after).broadcast_to((*x.shape[:after], repeats, *x.shape[after:]))
    call.write(out, call.step(Step("RepeatInterleave"), spread), moved_as(x))


_interleaver = partial(mover, source="nn/repeat_interleave", values=INTERLEAVED, shape=_interleaved_shape)


@_interleaver("RepeatInterleaveInt(Tensor self, int64_t repeats, int64_t outputSize, out Tensor out)")
def repeat_interleave(call: Composer, x: Operand, repeats: int, output_size: int, out: Operand) -> None:
    """Flattens `self`, and repeats each element `repeats` times. `outputSize` is the length of the result."""
    _interleave(call, x, repeats, (), output_size, out)


@_interleaver(
    "RepeatInterleaveIntWithDim(Tensor self, int64_t repeats, int64_t dim, int64_t outputSize, out Tensor out)"
)
def repeat_interleave_along(call: Composer, x: Operand, repeats: int, dim: int, output_size: int, out: Operand) -> None:
    """Repeats each slice along the axis `dim` `repeats` times. `outputSize` is that axis's new size.

    With an `outputSize` of 0, nothing is written.
    """
    _interleave(call, x, repeats, (dim,), output_size, out)


def _expanded_shape(x: Operand, size: Shape) -> Shape:
    if min(size, default=0) < 0 or broadcast_shapes(x.shape, size) != size:
        raise invalid(f"size is {list(size)}, but must be a shape that self, of shape {list(x.shape)}, broadcasts to")
    return size


@mover("Expand(Tensor self, IntArray size, out Tensor out)", "math/expand", _EXPANDED, _expanded_shape, "Expand")
def expand(call: Composer, x: Operand, size: Shape, out: Operand) -> None:
    """Copies `self`, broadcast to the shape `size`.

    Unlike PyTorch, it does not take -1 for an axis that keeps its size.
    """
    checks.require_shape(out, _expanded_shape(x, size))
    checks.require_rank_at_most(call, checks.MOST_AXES, out)
    if not out.is_empty:
        call.write(out, call.view(x).broadcast_to(size))
