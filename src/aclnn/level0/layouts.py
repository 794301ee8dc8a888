"""How many copies a card makes to gather a strided view. It shows only in the size of the workspace."""

import math
from itertools import pairwise

from aclnn.core.spec import Spec, row_major

_Axes = list[tuple[int, int]]  # stride and size


def _moving_axes(spec: Spec) -> _Axes:
    return [(stride, size) for stride, size in zip(spec.strides, spec.shape, strict=True) if stride and size != 1]


def _is_dense(axes: _Axes) -> bool:
    return tuple(stride for stride, _ in axes) == row_major(tuple(size for _, size in axes))


def is_dense_permutation(spec: Spec) -> bool:
    return 0 not in spec.strides and _is_dense(sorted(_moving_axes(spec), reverse=True))


def copies_before_broadcast(spec: Spec) -> int | None:
    """The number of Slice and Transpose kernels that make a view dense, or None where it takes AsStrided."""
    if min(spec.strides) < 0:
        return None
    axes = _moving_axes(spec)
    by_stride = sorted(axes, key=lambda axis: -axis[0])
    transposes = int(by_stride != axes)
    if _is_dense(by_stride):
        return transposes
    # AsStrided moves whole aligned rows well enough to replace a Slice and a Transpose.
    if transposes and spec.strides[-1] == 1 and spec.shape[-1] % 64 == 0:
        return None
    return transposes + 1 if _is_slice(by_stride, spec.offset, math.prod(spec.storage_shape)) else None


def _is_slice(axes: _Axes, offset: int, storage: int) -> bool:
    """Whether the storage can be seen as a row-major array in which the view is a box, stepped along its last axis."""
    if len(axes) == 1:
        axes = [*axes, (1, 1)]
    pitches = [storage, *(stride for stride, _ in axes[:-1]), 1]
    if any(outer % inner for outer, inner in pairwise(pitches[1:])):
        return False
    for (stride, size), (outer, pitch) in zip(axes, pairwise(pitches), strict=True):
        start, offset = divmod(offset, pitch)
        step = stride // pitch
        if start + (size - 1) * step >= outer // pitch or size * step > outer // pitch:
            return False
    return True
