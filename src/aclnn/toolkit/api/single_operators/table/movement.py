"""Operators that only move elements. Formats change on the way in and out, so `Identity` has nothing left to do."""

from collections.abc import Sequence

from aclnn.core.spec import Shape
from aclnn.ir.array import Array, full
from aclnn.toolkit.api.single_operators.declaration import Declined, Job, single

_X_TO_Y = "Tensor x, out Tensor y"


@single(f"Identity({_X_TO_Y})", None)
@single(f"TransData({_X_TO_Y})", None, src_format=None, dst_format=None, groups=1)
def identity(job: Job, x: Array) -> Array:
    return x


single(f"Cast({_X_TO_Y})", None, dst_type=None)(lambda job, x: job.borrow("Cast", x, job.outputs[0].dtype))
single(f"ZerosLike({_X_TO_Y})", None)(lambda job, x: full(x.shape, 0, x.dtype))
single(f"OnesLike({_X_TO_Y})", None)(lambda job, x: full(x.shape, 1, x.dtype))
single("Fill(IntArray dims, Tensor value, out Tensor y)", None)(lambda job, shape, x: x.reshape(()).broadcast_to(shape))
single("BroadcastTo(Tensor x, IntArray shape, out Tensor y)", None)(lambda job, x, shape: x.broadcast_to(shape))


@single("Transpose(Tensor x, IntArray perm, out Tensor y)", None)
def transpose(job: Job, x: Array, order: Shape) -> Array:
    permuted: Array = job.borrow("Permute", x, order)[0]
    return permuted


@single(f"ConfusionTransposeD({_X_TO_Y}, IntArray perm, IntArray shape, bool transpose_first)", None)
def reshape_and_transpose(job: Job, x: Array, order: Shape, shape: Shape, is_first: bool) -> Array:
    return transpose(job, x, order).reshape(shape) if is_first else transpose(job, x.reshape(shape), order)


@single("Slice(Tensor x, IntArray offsets, IntArray size, out Tensor y)", None)
def box(job: Job, x: Array, corner: Shape, shape: Shape) -> Array:
    for axis, start, size in zip(range(x.rank), corner, shape, strict=True):
        x = x.sliced(axis, start, None if size == -1 else start + size)
    return x


@single(
    """StridedSlice(Tensor x, IntArray begin, IntArray end, IntArray strides, out Tensor y, int64_t begin_mask = 0,
    int64_t end_mask = 0, int64_t ellipsis_mask = 0, int64_t new_axis_mask = 0, int64_t shrink_axis_mask = 0)""",
    None,
)
def subscript(job: Job, x: Array, starts: Shape, stops: Shape, steps: Shape, *masks: int) -> Array:
    """Each mask has a bit for each entry of the subscript. Axes of size 1 are left to the output's own shape."""
    entries = [[mask >> place & 1 for mask in masks] for place in range(len(starts))]
    axis, sliced_axes = 0, sum(not (is_ellipsis or is_new) for _, _, is_ellipsis, is_new, _ in entries)
    if sliced_axes > x.rank or masks[2].bit_count() > 1:
        raise Declined(f"the subscript has too many entries for x of shape {list(x.shape)}")
    for start, stop, step, entry in zip(starts, stops, steps, entries, strict=True):
        is_open_before, is_open_after, is_ellipsis, is_new, is_index = entry
        if is_ellipsis:
            axis += x.rank - sliced_axes
        elif not is_new:
            bounds = (None if is_open_before else start), (None if is_open_after else stop)
            x = x.sliced(axis, start, start + 1 or None) if is_index else x.sliced(axis, *bounds, step)
            axis += 1
    return x


@single("Pad(Tensor x, IntArray paddings, out Tensor y)", None)
def pad(job: Job, x: Array, widths: Shape) -> Sequence[Array]:
    """It has the first axis first, and aclnnConstantPadNd the last."""
    pairs = list(zip(widths[::2], widths[1::2], strict=True))
    return job.borrow("ConstantPadNd", x, [width for pair in reversed(pairs) for width in pair], 0)


@single("OneHotD(Tensor x, Tensor on_value, Tensor off_value, out Tensor y, int64_t depth, int64_t axis = -1)", None)
def one_hot(job: Job, x: Array, on: Array, off: Array, depth: int, axis: int) -> Sequence[Array]:
    return job.borrow("OneHot", x, depth, on, off, axis)


single("OneHot(Tensor x, IntArray depth, Tensor on_value, Tensor off_value, out Tensor y, int64_t axis = -1)", None)(
    lambda job, x, depth, on, off, axis: one_hot(job, x, on, off, depth[0], axis)
)
