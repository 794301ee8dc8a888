"""How a card gathers and scatters strided views. It shows in the workspace, and in the dtypes that may have strides."""

import math
from itertools import pairwise

from aclnn.core.chips import ByChip, Chip
from aclnn.core.dtype_groups import COMPLEX, FP8, INTEGRAL, WIDE_UNSIGNED
from aclnn.core.dtypes import dtypes, log_name
from aclnn.core.spec import BLOCKED_FORMATS, Spec, describe_view, reach
from aclnn.core.symbolic.symbols import opaque_call
from aclnn.level0.operand import Operand
from aclnn.level0.steps import step_failed

_Axes = list[tuple[int, int]]  # stride and size

_ON_AI_CPU = f"FLOAT FLOAT16 BF16 DOUBLE {INTEGRAL} {COMPLEX}"
_GATHERED_FROM_ANY_VIEW = ByChip(f"{_ON_AI_CPU} {WIDE_UNSIGNED} COMPLEX32", on_950=FP8)
_SCATTERED_TO_ANY_VIEW = ByChip(_ON_AI_CPU, on_950=f"{WIDE_UNSIGNED} {FP8}")
_SCATTERED_BY_AI_CORE_ALONE = dtypes(WIDE_UNSIGNED)
_BLOCK_BYTES, _BUFFER_BYTES = 32, 192 * 1024


def needs_no_copy(spec: Spec) -> bool:
    """CANN does not look at the strides of a tensor in a blocked format."""
    return spec.is_contiguous or spec.format in BLOCKED_FORMATS


def require_readable(chip: Chip, x: Operand) -> None:
    """Fails as the Contiguous step does. What is stored one to a byte is no card's tensor, and may have any strides."""
    spec = x.spec
    if needs_no_copy(spec):
        return
    low, high = (spec.offset + bound for bound in reach(spec.shape, spec.strides))
    if low < 0 or high >= math.prod(spec.storage_shape):
        raise step_failed(
            f"{x.name} is {describe_view(spec)}, which reaches elements {low} to {high}, "
            f"outside its storage of shape {list(spec.storage_shape)}"
        )
    if x.dtype not in _GATHERED_FROM_ANY_VIEW[chip] and not spec.unpacked and copies_before_broadcast(spec) is None:
        raise step_failed(
            f"{x.name} is {describe_view(spec)}, in a storage of shape {list(spec.storage_shape)}; {chip.name} reads "
            f"{log_name(x.dtype)} only from forward slices of whole rows, their transpositions and their broadcasts"
        )


def is_writable(chip: Chip, spec: Spec) -> bool:
    if spec.dtype in _SCATTERED_TO_ANY_VIEW[chip] or spec.unpacked or needs_no_copy(spec) or is_dense_permutation(spec):
        return True
    return spec.dtype in _SCATTERED_BY_AI_CORE_ALONE and (_has_regular_runs(spec) or _is_small_transposition(spec))


def require_writable(chip: Chip, out: Operand) -> None:
    """Fails as the ViewCopy step does."""
    spec = out.spec
    if is_writable(chip, spec):
        return
    allowed = "be contiguous, or a transposition of a contiguous tensor"
    if out.dtype in _SCATTERED_BY_AI_CORE_ALONE:
        allowed += ", or lie in ascending runs: evenly spaced, or of at least 32 elements with up to three spacings"
    raise step_failed(
        f"{out.name} has strides {list(spec.strides)}; on {chip.name} a {log_name(out.dtype)} output must {allowed}"
    )


def _has_regular_runs(spec: Spec) -> bool:
    """Axes of size 1 count too, with whatever strides they have."""
    run, extent, spacings = 1, 1, []
    for stride, size in zip(reversed(spec.strides), reversed(spec.shape), strict=True):
        if stride != extent:
            spacings.append(stride)
        run, extent = run if spacings else run * size, stride * size
    return min(spacings) >= run and len(spacings) <= (3 if run >= 32 else 1)


def _is_small_transposition(spec: Spec) -> bool:
    """Two patterns of three axes that fit the AI Core's buffer, and in which no two pieces share a block."""
    if spec.rank != 3 or spec.strides[1] != 1:
        return False
    (planes, rows, columns), (plane_stride, _, column_stride) = spec.shape, spec.strides
    width = spec.dtype.bits // 8

    def fits(piece: int, spacing: int, buffered: int) -> bool:
        is_apart = piece * width % _BLOCK_BYTES == 0 or (spacing - piece) * width >= _BLOCK_BYTES
        return is_apart and buffered * width < _BUFFER_BYTES

    if columns == 2 and column_stride == rows and fits(2 * rows, plane_stride, 4 * rows):
        return True
    return planes == plane_stride == 1 and fits(rows, column_stride, rows * (columns + 1))


def _moving_axes(spec: Spec) -> _Axes:
    return [(stride, size) for stride, size in zip(spec.strides, spec.shape, strict=True) if stride and size != 1]


def _is_dense(axes: _Axes) -> bool:
    return all(outer == stride * size for (outer, _), (stride, size) in pairwise([*axes, (1, 1)]))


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
    by_stride += [(1, 1)] * (len(axes) == 1)
    strides = [stride for stride, _ in by_stride]
    pitches = [*strides[:-2], opaque_call(math.gcd, *strides[:-1]), 1]
    # AsStrided moves whole aligned rows well enough to replace a Transpose and a Slice that has no steps.
    if transposes and pitches == strides and spec.strides[-1] == 1 and spec.shape[-1] % 64 == 0:
        return None
    return transposes + 1 if _is_slice(by_stride, pitches, spec) else None


def _is_slice(axes: _Axes, pitches: list[int], spec: Spec) -> bool:
    """Whether the view is a box, perhaps with steps, in its storage seen as an array with these strides."""
    if any(outer % inner for outer, inner in pairwise(pitches)) or math.prod(axes[-1]) > pitches[-2]:
        return False
    offset = spec.offset
    for (stride, size), (outer, pitch) in zip(axes, pairwise([math.prod(spec.storage_shape), *pitches]), strict=True):
        start, offset = divmod(offset, pitch)
        if start + (size - 1) * (stride // pitch) >= outer // pitch:
            return False
    return True
