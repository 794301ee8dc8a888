"""Cutting a tensor into parts, and dealing parts out in another order."""

import math
from itertools import accumulate

from aclnn.ir import structure
from aclnn.ir.array import full
from aclnn.ir.formulas import iota
from aclnn.ops import Composer, Operand, Results, Step, checks, invalid, operator, require_copyable, step_failed
from aclnn.ops.indexing.places import added_at, along
from aclnn.ops.movement.common import BASIC, mover
from aclnn.ops.terms import COMPLEX, WIDE_UNSIGNED, ByChip, DType, Format, Shape, resized

_SPLIT = ByChip(f"{BASIC} DOUBLE BF16 {COMPLEX}", on_950=WIDE_UNSIGNED)
_CHUNKED = ByChip("", from_a2="FLOAT FLOAT16 BF16")
_SHUFFLED = ByChip(f"{BASIC} DOUBLE BF16 {COMPLEX}")
_GRADIENTS = ByChip("FLOAT FLOAT16 BF16")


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
    whole = call.view(x) if len(outs) == 1 else call.step(Step("SplitV"), call.view(x))
    for out, size, end in zip(outs, sizes, accumulate(sizes), strict=True):
        checks.require_result_shape(out, resized(x.shape, axis, size), invalid if len(outs) > 1 else step_failed)
        call.write(out, whole.sliced(dim, end - size, end), x.dtype)


def _chunk_length(x: Operand, chunks: int) -> int:
    return -(-x.shape[0] // chunks) * math.prod(x.shape[1:])


@operator(
    "ChunkCat(TensorList tensors, int64_t dim, int64_t numChunks, out Tensor out)",
    "math/chunk_cat",
    _CHUNKED,
    results=lambda xs, dim, chunks: [(xs[0].dtype, (chunks, sum(_chunk_length(x, chunks) for x in xs)))],
)
def chunk_cat(call: Composer, tensors: tuple[Operand, ...], dim: int, chunks: int, out: Operand) -> None:
    """Cuts each tensor into `numChunks` along its first axis, padded with zeros. Row `i` joins every chunk `i`."""
    if dim != 0:
        raise invalid(f"dim is {dim}, but must be 0")
    if not tensors:
        return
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
        raise step_failed(f"numChunks is {chunks}, but must be positive")
    checks.require_result_shape(out, (chunks, sum(_chunk_length(x, chunks) for x in filled)))
    padded = (structure.padded(call.view(x), 0, 0, -x.shape[0] % chunks) for x in filled)
    call.write(out, structure.concatenate([x.reshape((chunks, x.size // chunks)) for x in padded], 1))


@mover(
    "ChannelShuffle(Tensor self, int64_t groups, out Tensor out)", "math/channel_shuffle", _SHUFFLED, step="Transpose"
)
def channel_shuffle(call: Composer, x: Operand, groups: int, out: Operand) -> None:
    """Cuts the second axis into `groups`, and takes a channel from each in turn."""
    checks.require_rank(x, *range(3, checks.MOST_AXES))
    if groups <= 0 or x.shape[1] % groups:
        raise invalid(f"groups is {groups}, but must be positive and divide the {x.shape[1]} channels")
    checks.require_shape(out, x.shape)
    if not x.is_empty:
        call.write(out, call.view(x).split(1, (groups, x.shape[1] // groups)).moved(1, 2))


@operator(
    "UnfoldGrad(unchecked Tensor gradOut, unchecked IntArray inputSizes, int64_t dim, int64_t size, int64_t step, "
    "out const unchecked Tensor gradIn)",
    "math/unfold_grad",
    _GRADIENTS,
    results=lambda grad, shape, *window: [(grad.dtype, shape)],
)
def unfold_backward(call: Composer, grad: Operand, shape: Shape, dim: int, size: int, step: int, out: Operand) -> None:
    """The gradient of PyTorch's `unfold`: adds each window, of `size` elements and `step` from the last, to its place.

    `dim` must not be negative. The chips before A2 have no kernel.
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
    if call.chip.is_before_a2:
        raise step_failed(f"{call.chip.name} has no kernel for this operator, which needs an A2 or a later chip")
    count = (shape[dim] - size) // step + 1
    with checks.during_tiling():
        checks.require_shape(grad, (*resized(shape, dim, count), size))
    places = iota((count, size), 0) * step + iota((count, size), 1)
    windows = call.read(grad).moved(-1, dim + 1).reshape(resized(shape, dim, places.size))
    sums = added_at(full(shape, 0, DType.FLOAT), dim, along(places, dim, out.rank), windows).to(grad.dtype)
    require_copyable(sums, out)
    call.write(out, sums)
