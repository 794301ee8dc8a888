"""The arguments of the quantised products, and how CANN describes them anew before it checks them."""

from typing import NamedTuple

from aclnn.core.spec import row_major
from aclnn.ops import Operand, invalid
from aclnn.ops.matmul.layouts import is_blocked, is_transposed, is_turned, swapped
from aclnn.ops.matmul.weights import unpacked_shape
from aclnn.ops.quant.scaling import BYTE_FLOATS
from aclnn.ops.terms import DType, Shape, broadcast_shapes

Groups = tuple[int, int, int]
"""The rows, columns and depth that share a scale."""


class Arguments(NamedTuple):
    left: Operand
    right: Operand
    left_scale: Operand | None
    right_scale: Operand
    out_scale: Operand | None
    left_offset: Operand | None
    right_offset: Operand | None
    out_offset: Operand | None
    bias: Operand | None
    swaps_left: bool
    swaps_right: bool
    group_size: int
    out: Operand

    def are(self, left: DType, right: DType | None = None) -> bool:
        return self.left.dtype is left and self.right.dtype is (right or left)

    def have_scales(self, dtype: DType) -> bool:
        return bool(self.left_scale and self.left_scale.dtype is self.right_scale.dtype is dtype)

    @property
    def are_byte_floats(self) -> bool:
        return {self.left.dtype, self.right.dtype} <= BYTE_FLOATS or self.are(DType.HIFLOAT8)

    @property
    def has_mixed_floats(self) -> bool:
        return self.left.dtype in BYTE_FLOATS and self.right.dtype is DType.FLOAT4_E2M1

    @property
    def is_micro(self) -> bool:
        return self.have_scales(DType.FLOAT8_E8M0)

    @property
    def have_matrix_scales(self) -> bool:
        return min(self.left_scale.rank if self.left_scale else 0, self.right_scale.rank) > 1

    @property
    def is_by_block(self) -> bool:
        is_bytes = self.are_byte_floats or self.are(DType.INT8)
        return is_bytes and self.have_scales(DType.FLOAT) and self.have_matrix_scales

    @property
    def groups(self) -> Groups:
        return groups_of(self.group_size)

    @property
    def left_shape(self) -> Shape:
        return shape_of(self.left, self.swaps_left)

    @property
    def right_shape(self) -> Shape:
        return shape_of(self.right, self.swaps_right)

    def as_stored(self) -> "Arguments":
        """What is transposed in memory has its axes exchanged, and an operand's flag says so. A scale has no flag."""
        turns_left, turns_right = _is_turned(self.left), _is_turned(self.right)
        pairs = int(self.is_micro)
        return self._replace(
            left=_stored(self.left),
            right=_stored(self.right),
            left_scale=self.left_scale and _stored(self.left_scale, pairs),
            right_scale=_stored(self.right_scale, pairs),
            right_offset=self.right_offset and _stored(self.right_offset),
            bias=self.bias and _stored(self.bias),
            swaps_left=self.swaps_left != turns_left,
            swaps_right=self.swaps_right != turns_right,
        )

    def unpacked(self) -> "Arguments":
        """An INT32 operand holds eight INT4 in each element."""
        left, right = (unpacked(x, DType.INT4) if x.dtype is DType.INT32 else x for x in (self.left, self.right))
        return self._replace(left=left, right=right)


def groups_of(group_size: int) -> Groups:
    return group_size >> 32 & 0xFFFF, group_size >> 16 & 0xFFFF, group_size & 0xFFFF


def shape_of(x: Operand, is_swapped: bool) -> Shape:
    return swapped(x.shape) if is_swapped else x.shape


def multiplied_shape(x: Operand, is_swapped: bool) -> Shape:
    """Of an argument as it is given, whose words may be packed."""
    return swapped(unpacked_shape(x)) if is_swapped != is_turned(x.spec) else unpacked_shape(x)


def product_shape(left: Shape, right: Shape) -> Shape:
    batch = broadcast_shapes(left[:-2], right[:-2])
    if batch is None or left[-1] != right[-2]:
        raise invalid(f"x1 and x2 are multiplied with the shapes {list(left)} and {list(right)}, which do not match")
    return (*batch, left[-2], right[-1])


def unpacked(x: Operand, dtype: DType) -> Operand:
    return x.described_as(x.spec._replace(dtype=dtype, shape=(*x.shape[:-1], 8 * x.shape[-1])))


def _is_turned(x: Operand) -> bool:
    if is_blocked(x):
        return x.rank > 1 and x.spec.strides[-2:] == (1, x.shape[-2])
    return is_transposed(x.spec) and x.shape[-2:] != (1, 1) and swapped(x.spec.strides) == row_major(swapped(x.shape))


def _stored(x: Operand, pairs: int = 0) -> Operand:
    """With `pairs`, the last axis stays where it is."""
    shape, strides = x.shape[: x.rank - pairs], x.spec.strides[: x.rank - pairs]
    width = x.shape[-1] if pairs and x.rank and x.shape[-1] else 1
    if not _is_turned(x.described_as(x.spec._replace(shape=shape, strides=tuple(each // width for each in strides)))):
        return x
    return x.described_as(x.spec._replace(shape=swapped(shape) + x.shape[len(shape) :]))
