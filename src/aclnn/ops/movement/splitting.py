"""Cutting a tensor into parts, and dealing parts out in another order."""

import math
from itertools import accumulate

from aclnn.ir import structure
from aclnn.ir.array import Array, full
from aclnn.ir.formulas import iota
from aclnn.level0 import moves
from aclnn.ops import (
    Composer,
    Core,
    Interim,
    Operand,
    Results,
    Step,
    checks,
    invalid,
    kernel_refused,
    kernels,
    operator,
    require_copyable,
    step_failed,
    undefined,
)
from aclnn.ops.failures import lacks_kernel
from aclnn.ops.indexing.places import added_at, along
from aclnn.ops.movement.common import BASIC, deliver, mover
from aclnn.ops.movement.joining import in_batches
from aclnn.ops.terms import COMPLEX, WIDE_UNSIGNED, ByChip, Chip, DType, Format, Shape, Spec, resized

_SPLIT = ByChip(f"{BASIC} DOUBLE BF16 {COMPLEX}", on_950=WIDE_UNSIGNED)
_CHUNKED = ByChip("", from_a2="FLOAT FLOAT16 BF16")
_SHUFFLED = ByChip(f"{BASIC} DOUBLE BF16 {COMPLEX}")
_GRADIENTS = ByChip("FLOAT FLOAT16 BF16")
_CHUNK_CAT = Step("ChunkCat", Core.AICORE)
_UNFOLD_GRAD = Step("UnfoldGrad", Core.AICORE)


def _split_step(chip: Chip, x: Operand, axis: int, count: int) -> tuple[Step, int]:
    """The kernel, and the most parts that one launch makes."""
    is_wide = axis > 0 and x.size > 65536 and math.prod(x.shape[:axis]) <= 256 // x.dtype.bits
    if chip.is_a2_or_a3 and x.dtype in _CHUNKED[chip] and 32 < count <= 64 and is_wide:
        return Step("SplitV", Core.AICORE, "SplitV2"), count
    is_limited = not chip.is_950 and (count > 512 or kernels.SPLIT.core(chip, x.dtype) is Core.AICORE)
    return kernels.SPLIT, 32 if is_limited else 512


def _split_results(x: Operand, sizes: Shape, dim: int) -> Results:
    return [[(x.dtype, resized(x.shape, checks.axis_of("dim", dim, x), size)) for size in sizes]]


@operator(
    "SplitWithSize(Tensor self, IntArray splitSize, int64_t dim = 0, out TensorList out)",
    "math/split_with_size",
    _SPLIT,
    results=_split_results,
    step=None,
)
def split(call: Composer, x: Operand, sizes: Shape, dim: int, outs: tuple[Operand, ...]) -> None:
    """Copies consecutive parts along the axis `dim`, of the sizes `splitSize`, into the tensors of `out`."""
    checks.require_supported(call, _SPLIT, x, *outs)
    checks.require_rank_at_most(call, checks.MOST_AXES, x, *outs)
    axis = checks.real_axis_of("dim", dim, x)
    if sum(sizes) != x.shape[dim]:
        raise invalid(f"splitSize adds up to {sum(sizes)}, but axis {dim} of self has size {x.shape[dim]}")
    if len(sizes) != len(outs):
        raise invalid(f"splitSize has {len(sizes)} entries, but out has {len(outs)} tensors")
    if x.is_empty:
        return
    if len(outs) == 1:
        checks.require_result_shape(outs[0], x.shape, step_failed)
        return call.write(outs[0], call.view(x), x.dtype)
    whole, starts = moves.contiguous(call, x), [0, *accumulate(sizes)]
    step, most = _split_step(call.chip, x, axis, len(outs))
    is_batched = len(outs) > most
    for place, (out, size) in enumerate(zip(outs, sizes, strict=True)):
        start, shape = starts[place], resized(x.shape, axis, size)
        if place % most == 0:
            call.finish()  # a batch is copied out before the next is cut
            length = sum(sizes[place : place + most])
            call.launch(step, x.dtype, moves.sliced(call, whole, axis, start, length) if is_batched else whole)
        checks.require_result_shape(out, shape, step_failed if is_batched else invalid)
        deliver(call, out, Array(x.node).sliced(axis, start, start + size), call.record_result(x.dtype, shape))


def _chunk_length(x: Operand | Interim, chunks: int) -> int:
    return -(-x.shape[0] // chunks) * math.prod(x.shape[1:])


def _has_no_chunks(chip: Chip, tensors: tuple[Spec | None, ...] | None, dim: int, *others: object) -> bool:
    if dim != 0:
        raise invalid(f"dim is {dim}, but must be 0")
    return tensors == ()


@operator(
    "ChunkCat(TensorList tensors, int64_t dim, int64_t numChunks, out Tensor out)",
    "math/chunk_cat",
    _CHUNKED,
    results=lambda xs, dim, chunks: [(xs[0].dtype, (chunks, sum(_chunk_length(x, chunks) for x in xs)))],
    step=None,
    before_nulls=_has_no_chunks,
)
def chunk_cat(call: Composer, tensors: tuple[Operand, ...], dim: int, chunks: int, out: Operand) -> None:
    """Cuts each tensor into `numChunks` along its first axis, padded with zeros. Row `i` joins every chunk `i`."""
    checks.require_one_dtype(call, _CHUNKED, *tensors)
    checks.require_supported(call, _CHUNKED, out)
    if tensors[0].dtype is DType.FLOAT:
        checks.require_same_dtype(out, "the tensors", DType.FLOAT)
    checks.require_plain_format(*tensors, out)
    for x in tensors:
        checks.require_rank(x, *range(1, checks.MOST_AXES + 1))
    if not (filled := [x for x in tensors if not x.is_empty]):
        return
    if chunks <= 0:
        raise kernel_refused(f"numChunks is {chunks}, but must be positive")

    def join(batch: list[Interim]) -> Interim:
        shape = (chunks, sum(_chunk_length(x, chunks) for x in batch))
        return call.record(_CHUNK_CAT, *batch, dtype=out.dtype, shape=shape)

    joined = in_batches([moves.contiguous(call, x) for x in filled], 512, join)
    while len(joined) > 1:
        joined = in_batches(joined, 512, join)
    checks.require_result_shape(out, joined[0].shape)
    padded = (structure.padded(Array(x.node), 0, 0, -x.shape[0] % chunks) for x in filled)
    call.write(out, structure.concatenate([x.reshape((chunks, x.size // chunks)) for x in padded], 1), made=joined[0])


@mover("ChannelShuffle(Tensor self, int64_t groups, out Tensor out)", "math/channel_shuffle", _SHUFFLED)
def channel_shuffle(call: Composer, x: Operand, groups: int, out: Operand) -> None:
    """Cuts the second axis into `groups`, and takes a channel from each in turn."""
    checks.require_rank(x, *range(3, checks.MOST_AXES))
    if groups <= 0 or x.shape[1] % groups:
        raise invalid(f"groups is {groups}, but must be positive and divide the {x.shape[1]} channels")
    checks.require_shape(out, x.shape)
    if not x.is_empty:
        grouped = Array(x.node).split(1, (groups, x.shape[1] // groups))
        made = moves.swapped(call, moves.reshaped(moves.contiguous(call, x), grouped.shape), 1, 2)
        call.write(out, grouped.moved(1, 2), made=made)


@operator(
    "UnfoldGrad(unchecked Tensor gradOut, unchecked IntArray inputSizes, int64_t dim, int64_t size, int64_t step, "
    "out const unchecked Tensor gradIn)",
    "math/unfold_grad",
    _GRADIENTS,
    results=lambda grad, shape, *window: [(grad.dtype, shape)],
    step=None,
)
def unfold_backward(call: Composer, grad: Operand, shape: Shape, dim: int, size: int, step: int, out: Operand) -> None:
    """The gradient of PyTorch's `unfold`: adds each window, of `size` elements and `step` from the last, to its place.

    `dim` must not be negative. Short windows along the last two axes go to the AI Core, for which the chips before A2
    have no kernel.
    """
    checks.require_supported(call, _GRADIENTS, grad, out)
    checks.require_rank_at_most(call, checks.MOST_AXES, grad)
    checks.require_rank(grad, len(shape) + 1)
    checks.require_shape(out, shape)
    checks.require_in_range("dim", dim, 0, out.rank - 1, out)
    if size <= 0 or step <= 0 or grad.spec.format is Format.FRACTAL_NZ:
        raise invalid(f"size is {size} and step is {step}; both must be positive, and gradOut must not be FRACTAL_NZ")
    if grad.is_empty or out.is_empty:
        return
    longest = (49088, 88) if grad.dtype is DType.FLOAT else (32720, 72)  # for the last axis, and the one before it
    is_short = dim >= out.rank - 2 and max(size, step) <= longest[out.rank - 1 - dim]
    made = call.record(_UNFOLD_GRAD.only_if(is_short), moves.contiguous(call, grad), shape=shape)
    moves.require_label_fits(out, shape)
    require_copyable(made, out)
    if is_short and call.chip.is_before_a2:
        lacks_kernel(call, "UnfoldGrad", grad.dtype)
    count = (shape[dim] - size) // step + 1
    if grad.shape != (windowed := (*resized(shape, dim, count), size)):
        raise undefined(f"gradOut has shape {list(grad.shape)}, but the windows have shape {list(windowed)}")
    places = iota((count, size), 0) * step + iota((count, size), 1)
    windows = Array(grad.node).moved(-1, dim + 1).reshape(resized(shape, dim, places.size))
    call.write(out, added_at(full(shape, 0, DType.FLOAT), dim, along(places, dim, out.rank), windows), made=made)
