"""aclnnEmbedding, and its choice among four routes. All four give the same values."""

from aclnn.ir.array import Array
from aclnn.ir.structure import take
from aclnn.ops import Composer, Core, Operand, Step, checks, invalid, kernels, operator, require_copyable, step_failed
from aclnn.ops.terms import INDICES, ByChip, Chip, DType

_WEIGHTS = ByChip("FLOAT FLOAT16 DOUBLE INT8 INT16 INT32 INT64 UINT8 BOOL COMPLEX64 COMPLEX128", from_a2="BF16")
_GATHER_AGAIN = kernels.GATHER._replace(name="GatherV2WithImplMode", kernel="GatherV2")
_EMBEDDING = Step("Embedding", Core.AICORE)


@operator(
    "Embedding(Tensor weight, Tensor indices, out const Tensor out)",
    "nn/embedding",
    {"weight out": _WEIGHTS, "indices": INDICES},
    results=lambda weight, indices: [(weight.dtype, indices.shape + (weight.shape[-1:] or (1,)))],
)
def embedding(call: Composer, weight: Operand, indices: Operand, out: Operand) -> None:
    """Looks up a row of the table for each index."""
    checks.require_supported(call, _WEIGHTS, weight)
    checks.require_same_dtype(out, "weight", weight.dtype)
    checks.require_supported(call, INDICES, indices)
    checks.require_rank_at_most(call, checks.MOST_AXES, weight, indices, out)
    if out.rank == 0 or out.shape[:-1] != indices.shape:
        raise invalid(
            f"out has shape {list(out.shape)}, but must have the shape of indices, {list(indices.shape)}, "
            "and one more axis"
        )
    if weight.is_empty or indices.is_empty:
        return
    # CANN never checks the weight's rank. Only the final copy fails, and not if both sides hold one element.
    if weight.rank == 0 or (weight.rank != 2 and not indices.size * weight.size // weight.shape[0] == out.size == 1):
        raise step_failed(f"weight has shape {list(weight.shape)}, but must have two axes: rows and their width")

    if _reads_views_in_place(call.chip, weight, indices, out):
        step, table, lookups = _EMBEDDING, Array(weight.node), Array(indices.node)
    else:
        step = _GATHER_AGAIN if _rereads_rows(call.chip, weight, indices) else kernels.GATHER
        step = _EMBEDDING if _suits_embedding_kernel(call.chip, weight, indices) else step
        table, lookups = call.view(weight), call.view(indices)
    call.check_indices(indices, weight, 0, core=step.core(call.chip, weight.dtype))
    rows = call.step(step, take(table, 0, lookups))
    require_copyable(rows, out)
    call.write(out, rows)


def _bytes(x: Operand, count: int) -> int:
    return count * x.dtype.bits // 8


def _has_embedding_kernel(chip: Chip, weight: Operand) -> bool:
    return chip.is_950 and weight.rank == 2 and weight.dtype is not DType.COMPLEX128


def _suits_embedding_kernel(chip: Chip, weight: Operand, indices: Operand) -> bool:
    if not _has_embedding_kernel(chip, weight):
        return False
    width = weight.shape[1]
    many_wide_rows = _bytes(weight, width) >= 2048 and indices.size >= 32
    return not many_wide_rows and max(weight.size, indices.size * width) < 2**31


def _rereads_rows(chip: Chip, weight: Operand, indices: Operand) -> bool:
    """A2 and A3 have a mode for aligned rows of a sizeable table that are each read over a hundred times."""
    row_bytes = _bytes(weight, weight.shape[-1])
    return (
        chip.is_a2_or_a3
        and weight.rank > 1
        and row_bytes >= 128
        and row_bytes % 32 == 0
        and _bytes(weight, weight.size) > 96 * 1024
        and indices.size >= 101 * weight.shape[0]
    )


def _reads_views_in_place(chip: Chip, weight: Operand, indices: Operand, out: Operand) -> bool:
    """The 950 skips both copies where runs are long or the job is small, and each core's indices fit its buffer."""
    if not _has_embedding_kernel(chip, weight) or indices.rank != 2 or 0 in indices.spec.strides:
        return False
    if not out.spec.is_contiguous or (weight.spec.is_contiguous and indices.spec.is_contiguous):
        return False
    width = weight.shape[1]
    total = indices.size * width
    has_long_runs = weight.spec.strides[1] == 1 and _bytes(weight, width) >= 128
    is_small = _bytes(weight, total) < chip.vector_cores * 8192
    elements_per_core = -(-total // (chip.vector_cores * 2048)) * 2048
    indices_per_core = -(-elements_per_core // width) + 1
    indices_fit = indices.spec.is_contiguous or _bytes(indices, indices_per_core) <= 120 * 1024
    return (has_long_runs or is_small) and indices_fit
