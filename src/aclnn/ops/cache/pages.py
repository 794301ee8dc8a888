"""Paged caches: blocks of tokens, in several layouts. A token's slot is its place among those of all blocks."""

from dataclasses import replace

from aclnn.ir.array import Array
from aclnn.ir.subscripts import Spots, spots
from aclnn.ops import Composer, Core, Operand, unsupported
from aclnn.ops.indexing.places import as_limits
from aclnn.ops.terms import DType, Shape, log_name

STRIP_BITS = 256
"""The last axis of an NZ cache."""


def from_nz(cache: Array) -> Array:
    """As [blocks, tokens of a block, ...], like the plain layout."""
    return cache.moved(-2, 1)


def nz_shape(blocks: int, block_size: int, heads: Shape, size: int, dtype: DType) -> Shape:
    """With no `heads`, `size` is that of all of them together."""
    strip = STRIP_BITS // dtype.bits
    return blocks, *heads, size // strip, block_size, strip


def at_slots(pages: Array, slots: Array) -> Spots:
    slots, size = slots.to(DType.INT64), pages.shape[1]
    blocks = slots / size
    return spots(pages, blocks, slots - blocks * size)


def check_slots(call: Composer, slots: Operand, cache: Operand, capacity: int) -> None:
    """The 950 passes over a slot beyond the cache, where earlier chips write outside it."""
    if not call.chip.is_950:
        call.check_indices(slots, as_limits(cache, (capacity,)), 0, skips_negative=True, core=Core.AICORE)


def in_bytes(x: Operand, like: Operand) -> Array:
    """The elements, for moving. Those of 4 bits go as the bytes that hold them."""
    node = x.node
    if x.dtype.bits >= 8:
        return Array(node)
    if node.unpacked and like.node.unpacked:
        return Array(replace(node, dtype=DType.UINT8, unpacked=False))
    *outer, last = node.strides
    if node.unpacked or like.node.unpacked or last != 1 or any(stride % 2 for stride in outer):
        raise unsupported(f"{log_name(x.dtype)} in {x.name} whose rows are not whole bytes, or that {like.name} lacks")
    shape, strides = (*x.shape[:-1], x.shape[-1] // 2), (*(stride // 2 for stride in outer), 1)
    return Array(replace(node, dtype=DType.UINT8, shape=shape, strides=strides))
