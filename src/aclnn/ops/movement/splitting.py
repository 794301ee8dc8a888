"""Cutting a tensor into parts, and dealing parts out in another order."""

from itertools import accumulate

from aclnn.ops import Composer, Operand, Results, Step, checks, invalid, operator, step_failed
from aclnn.ops.movement.common import BASIC
from aclnn.ops.terms import COMPLEX, WIDE_UNSIGNED, ByChip, Shape, resized

_SPLIT = ByChip(f"{BASIC} DOUBLE BF16 {COMPLEX}", on_950=WIDE_UNSIGNED)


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
