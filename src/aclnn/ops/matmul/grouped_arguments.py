"""The arguments of the grouped products, in one form for all their versions."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from aclnn.ops import AclnnError, Operand, Status, checks, invalid
from aclnn.ops.matmul.layouts import swapped
from aclnn.ops.matmul.weights import NIBBLES_OF, unpacked_shape
from aclnn.ops.terms import DType, Format, Shape

Operands = Sequence[Operand]
Given = Sequence[Operand | None]  # a list as the caller passes it
APART, BY_ROWS, BY_DEPTH = -1, 0, 2  # groupType
WEIGHT_BLOCKS = [each for each in Format if each.name.startswith("FRACTAL_NZ")]


class Arguments(NamedTuple):
    """An optional list that is not `present` is empty here."""

    x: Operands
    weight: Operands
    bias: Operands
    scale: Operands
    offset: Operands
    weight_scale: Operands
    weight_offset: Operands
    row_scale: Operands
    groups: Operand | None
    unused: Operands  # those for an activation
    split_item: int
    group_type: int
    list_type: int
    activation: int
    tuning: Sequence[int]
    out: Operands
    version: str  # the end of the operator's name

    @property
    def needs_blocks(self) -> bool:
        return self.version == "WeightNz"

    def is_in_strips(self, weight: Operand) -> bool:
        """The WeightNz form takes any weight for one."""
        return self.needs_blocks or weight.spec.format in WEIGHT_BLOCKS

    def are(self, left: DType, right: DType) -> bool:
        return self.x[0].dtype is left and self.weight[0].dtype is right

    @property
    def is_single(self) -> bool:
        return len(self.x) == len(self.weight) == len(self.out) == 1

    @property
    def is_stacked(self) -> bool:
        """Whether one tensor has the weights of all groups."""
        return self.group_type == BY_ROWS and len(self.weight) == 1

    @property
    def group_count(self) -> int:
        longest = max(len(self.x), len(self.weight), len(self.out))
        return self.groups.shape[0] if self.groups and longest == 1 else longest

    @property
    def is_by_block(self) -> bool:
        return bool(self.row_scale) and (self.scale[0].rank, self.row_scale[0].rank) == (3, 2)


def required(**lists: Given) -> list[Operands]:
    if not all(lists.values()):
        raise AclnnError(Status.ACLNN_ERR_PARAM_NULLPTR, f"{', '.join(lists)} must each have a tensor")
    return [members(name, listed) for name, listed in lists.items()]


def members(name: str, listed: Given | None) -> Operands:
    tensors = [each for each in listed or () if each]
    if listed and len(tensors) < len(listed):
        raise invalid(f"{name}[{listed.index(None)}] is null, but a tensor is required")
    return tensors


def present(listed: Given | None) -> Operands:
    """CANN ignores an optional list that begins with null, or has only an empty vector."""
    if not listed or listed[0] is None or (len(listed) == 1 and listed[0].shape == (0,)):
        return ()
    return members(listed[0].name.removesuffix("[0]"), listed)


def present_scales(listed: Given | None) -> Operands:
    """CANN reads the dtype of each scale before it looks for null, and crashes."""
    return present(members("scaleOptional", listed))


def unpacked(listed: Operands, takes_floats: bool = False) -> Operands:
    """For the checks, where INT32 holds eight INT4 in each element, and perhaps FLOAT eight FLOAT4_E2M1."""
    if listed[0].dtype is not DType.INT32 and not (takes_floats and listed[0].dtype is DType.FLOAT):
        return listed
    for each in listed:
        checks.require_rank(each, *range(2, 7))
    return [_as_nibbles(each) if each.dtype is listed[0].dtype else each for each in listed]


def _as_nibbles(x: Operand) -> Operand:
    spec = x.spec._replace(dtype=NIBBLES_OF[x.dtype], shape=unpacked_shape(x)).densified()
    return x.described_as(
        spec._replace(shape=swapped(spec.shape), strides=swapped(spec.strides)) if is_turned(x) else spec
    )


def lies_transposed(x: Operand) -> bool:
    """As these operators tell it: even a batch of one must have its stride, and a single element counts."""
    if x.rank < 2 or x.spec.strides[-2:] != (1, x.shape[-2]):
        return False
    return all(stride == math.prod(x.shape[axis + 1 :]) for axis, stride in enumerate(x.spec.strides[:-2]))


def is_turned(x: Operand) -> bool:
    return lies_transposed(x) and x.shape[-2:] != (1, 1)


def stored_shape(x: Operand) -> Shape:
    return swapped(x.shape) if lies_transposed(x) else x.shape


def result_shapes(x: Operands, weight: Operands, group_type: int, groups: Operand | None) -> list[Shape]:
    if group_type == APART:
        return [(*left.shape[:-1], right.shape[-1]) for left, right in zip(x, weight, strict=True)]
    if group_type == BY_DEPTH and len(weight) > 1:
        return [(x[0].shape[0], each.shape[-1]) for each in weight]
    shape = sum(each.shape[0] for each in x), weight[0].shape[-1]
    return [(groups.shape[0], *shape) if groups and group_type == BY_DEPTH else shape]
