"""Repeating a whole tensor. Each is a broadcast, written with the repeats as axes of their own."""

from itertools import chain

from aclnn.ir.array import Array
from aclnn.level0 import moves
from aclnn.ops import Composer, Operand, Step, checks, invalid, kernels, step_failed
from aclnn.ops.failures import lacks_kernel
from aclnn.ops.movement.common import BASIC, mover
from aclnn.ops.terms import COMPLEX, FP8, WIDE_UNSIGNED, ByChip, DType, Shape, broadcast_shapes

_TILED = ByChip(f"{BASIC} DOUBLE BF16 UINT32 UINT64 {COMPLEX}", on_310p="UINT16", from_a2="UINT16", on_950=FP8)
_NEWER = f"INT8 INT16 UINT8 {WIDE_UNSIGNED}"
_TILE = Step(
    "Tile", ByChip("FLOAT FLOAT16 BF16 INT32 INT64 BOOL", on_310p=_NEWER, from_a2=f"{_NEWER} COMPLEX64", on_950=FP8)
)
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


@mover("Repeat(Tensor self, IntArray repeats, out Tensor out)", "math/repeat", _TILED, _tiled_shape)
def repeat(call: Composer, x: Operand, repeats: Shape, out: Operand) -> None:
    """Tiles `self`, `repeats[i]` times along axis `i`. Extra entries at the front add axes."""
    tiles, shape = _tiles(x, repeats), _tiled_shape(x, repeats)
    if 0 in shape or out.is_empty:
        return
    if not repeats:
        checks.require_result_shape(out, (), step_failed)
        return call.write(out, Array(x.node), made=moves.as_given(x))
    made = moves.contiguous(call, x)
    made = call.record(_TILE, made if x.rank else moves.expanded(call, made, (1,)), shape=shape)
    checks.require_shape(out, shape)
    if x.dtype is DType.BF16 and call.chip.is_before_a2:
        lacks_kernel(call, "Tile", x.dtype)
    one_tile = Array(x.node).reshape(chain.from_iterable((1, size) for _, size in tiles))
    call.write(out, one_tile.broadcast_to(chain.from_iterable(tiles)), made=made)


def _expanded_shape(x: Operand, size: Shape) -> Shape:
    if min(size, default=0) < 0 or broadcast_shapes(x.shape, size) != size:
        raise invalid(f"size is {list(size)}, but must be a shape that self, of shape {list(x.shape)}, broadcasts to")
    return size


@mover("Expand(Tensor self, IntArray size, out Tensor out)", "math/expand", _EXPANDED, _expanded_shape)
def expand(call: Composer, x: Operand, size: Shape, out: Operand) -> None:
    """Copies `self`, broadcast to the shape `size`.

    Unlike PyTorch, it does not take -1 for an axis that keeps its size.
    """
    checks.require_shape(out, _expanded_shape(x, size))
    checks.require_rank_at_most(call, checks.MOST_AXES, out)
    if not out.is_empty:
        values = call.view(x).broadcast_to(size)
        call.write(out, call.step(kernels.EXPAND, values) if size else values)
